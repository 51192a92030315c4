"""From a checked request to certified fits in the user's units."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError, noted
from dyads._base.labels import counted
from dyads._base.memory import require_memory
from dyads._base.progress import Meter
from dyads._base.result import common_fields
from dyads._base.tall import Tall
from dyads._lstsq.design import Design
from dyads._subset.certify import Ending, Evidence, certificate, swap_gain
from dyads._subset.fit import Score, refit
from dyads._subset.problem import Problem
from dyads._subset.request import Request
from dyads._subset.result import SubsetResult
from dyads._subset.search import Outcome, search
from dyads._subset.standard import Standard, standardised

LARGEST_SUBSET = 1000  # not counting forced columns


class Answer(NamedTuple):
    """A ranked subset on the standard problem."""

    score: Score
    columns: Array  # those with a coefficient
    x: Array
    rss: float
    freedom: float  # the trace of the hat matrix


@dataclass(frozen=True)
class Solution:
    fits: tuple[SubsetResult, ...]  # in order of size
    answers: list[Answer]  # one for each fit
    problem: Problem  # as the search held it
    notes: list[str]
    interrupted: bool


class Solver:
    def __init__(self, data: Design, request: Request, meter: Meter) -> None:
        self._data, self._request, self._meter = data, request, meter
        self.standard = standardised(request, data.storage, data.labels, meter)
        self.rows = self.standard.problem.room + request.intercept

    def solve(self, name: str | None, k: int, *, path: bool) -> Solution:
        """`name` is the argument that set the size, if the user did."""
        sizes = self._sizes(name, k, path)
        notes = self._data_notes()
        outcome = search(self.standard.problem, sizes, self._request.options, self._meter)
        notes += self._search_notes(outcome, sizes[-1], name, k)
        rankings = dict(sorted(outcome.rankings.items()))
        scores = [score for ranking in rankings.values() for score in ranking.scores]
        answers = iter(_answers(self.standard, outcome.problem, scores))
        ranked = [list(islice(answers, len(ranking.scores))) for ranking in rankings.values()]
        evidence = [list(_evidence(outcome, size)) for size in rankings]
        fits = []
        for pairs in map(zip, ranked, evidence):
            best, *others = (self._result(answer, known, notes) for answer, known in pairs)
            fits.append(replace(best, runners_up=tuple(others)))
        firsts = [answers[0] for answers in ranked]
        return Solution(tuple(fits), firsts, outcome.problem, notes, outcome.interrupted)

    def _sizes(self, name: str | None, k: int, path: bool) -> range:
        problem = self.standard.problem
        if problem.forced > k:
            raise InputError(
                f"{name}={k} is less than the {counted(problem.forced, 'forced column')}, which "
                f"it includes. Raise it to {problem.forced:,} or force fewer."
            )
        most = min(k, problem.count)
        if not self._request.ridge:
            most = min(most, problem.forced + problem.room)
        if most - problem.forced > LARGEST_SUBSET:
            raise InputError(
                f"{name}={k:,} is above the limit of {LARGEST_SUBSET:,} chosen columns. Ask for "
                "fewer, or call regress with a ridge."
            )
        (n, p), columns = problem.Z.shape, int(np.sort(problem.widths)[::-1][:most].sum())
        job = f"Choosing {most:,} of {p:,} columns on {n:,} rows"
        held = n if p > 512 and not isinstance(problem.y, Tall) else 0  # else rows are compressed
        require_memory(32 * columns * (p + held), job, "Ask for fewer.")
        return range(min(max(problem.forced, 1), most) if path else most, most + 1)

    def _data_notes(self) -> list[str]:
        standard, labels = self.standard, self._data.labels
        left_out = {
            "as constant" if self._request.intercept else "as all zero": standard.constant,
            "as copies of other columns, up to their units": standard.copies,
        }
        notes = [
            f"Left out {why}: {labels.columns(columns.tolist())}."
            for why, columns in left_out.items()
            if columns.size
        ]
        if not standard.y_length:
            notes.append(noted("y is constant, so every subset fits it equally well."))
        return notes

    def _search_notes(self, outcome: Outcome, planned: int, name: str | None, k: int) -> list[str]:
        notes, rankings = [], outcome.rankings
        if (reached := max(rankings)) < planned and outcome.interrupted:
            notes.append(f"The search was interrupted before the sizes above {reached:,}.")
        elif reached < k and name:
            notes.append(
                f"{name}={k:,} was capped at {reached:,}, the number of usable columns: no other "
                "adds anything to these."
            )
        n_best = self._request.options.n_best
        if any(len(one.scores) < n_best and not one.proven for one in rankings.values()):
            notes.append(f"The search ended before it had ranked n_best={n_best:,} subsets.")
        endings = {ending for size, ending in outcome.endings.items() if not rankings[size].proven}
        if endings & {Ending.NO_BOUND, Ending.TOO_WIDE}:
            ridge = "A larger ridge" if self._request.ridge else "A ridge"
            notes.append(
                f"A proof is out of reach, so none was tried. {ridge} gives a bound at any width; "
                "a smaller k, fewer columns or a longer time_limit can also help."
            )
        return notes

    def _result(self, answer: Answer, evidence: Evidence, notes: list[str]) -> SubsetResult:
        data, standard, length = self._data, self.standard, self.standard.y_length
        support, names = standard.support(answer.score.units), data.labels.column_names
        coef, intercept = standard.model(answer.columns, answer.x)
        if len(support) > len(answer.columns):
            idle = np.setdiff1d(support, standard.view.columns[answer.columns])
            named = data.labels.columns(idle.tolist())
            notes = [*notes, f"In the subset with coefficient 0, as they add nothing: {named}."]
        with np.errstate(over="ignore", under="ignore"):
            coef = coef.astype(data.dtype, copy=False)
        tol, passes = self._request.options.tol, self._meter.passes
        common: dict[str, Any] = common_fields(data.labels, notes)
        return SubsetResult(
            k=len(answer.score.units),
            support=support,
            support_names=None if names is None else tuple(names[j] for j in support),
            coef=coef,
            intercept=intercept,
            rss=answer.rss * length * length,
            r2=1 - answer.rss if length else math.nan,
            rows=self.rows,
            target=data.target,
            coding=data.coding,
            certificate=certificate(answer.score, evidence, unit=length, tol=tol, passes=passes),
            **common,
        )


def _answers(standard: Standard, problem: Problem, scores: list[Score]) -> list[Answer]:
    """The coefficients of each subset, and the objective that they reach on the data itself."""
    answers = []
    for score in scores:
        fit = refit(problem, score.units)
        rss = float(np.sum(fit.residual[: len(problem.y)] ** 2))
        shrunk = float(problem.penalty[fit.columns] @ np.sum(fit.W**2, axis=1))
        answers.append(Answer(score, fit.columns, fit.x, rss, len(fit.columns) - shrunk))
    squares = [answer.rss for answer in answers]
    if len(problem.y) < len(standard.problem.y):  # the search saw the rows only compressed
        squares = standard.residual_squares([(answer.columns, answer.x) for answer in answers])
    measured = []
    for answer, rss in zip(answers, squares, strict=True):
        objective = rss + float(problem.penalty[answer.columns] @ answer.x**2)
        rss, objective = (rss, objective) if answer.score.objective else (0.0, 0.0)
        measured.append(answer._replace(score=answer.score._replace(objective=objective), rss=rss))
    return measured


def _evidence(outcome: Outcome, size: int) -> Iterator[Evidence]:
    """For each of the ranked subsets of a size."""
    problem, ranking = outcome.problem, outcome.rankings[size]
    ending = Ending.ROUNDING if ranking.proven else outcome.endings.get(size, Ending.ROUNDING)
    bound = min(ranking.bound, ranking.cutoff) * (1 - problem.drift)
    challengers = [ranking.challenger]  # from the last rank back to the first
    for score in ranking.scores[:0:-1]:
        known = challengers[-1]
        challengers.append(score if known is None or score.least < known.least else known)
    above = set()
    for rank, score in enumerate(ranking.scores):
        above.add(score.units)
        gain = swap_gain(problem, outcome.neighbours, score, above)
        method = outcome.methods.get(size, "local search")
        yield Evidence(rank, gain, challengers.pop(), bound, ending, method)
