"""From a checked request to certified fits in the user's units."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from dyads._base.certificate import Certificate
from dyads._base.errors import ConvergenceWarning, InputError
from dyads._base.labels import counted
from dyads._base.memory import require_memory
from dyads._base.notes import alert, caution, note
from dyads._base.progress import Meter
from dyads._base.shortfalls import Shortfall
from dyads._data.design import Design
from dyads._kernels.threads import single_threaded_blas
from dyads._results.result import common_fields
from dyads._subset.certify import Candidate, Measurement, Rivals, certificate, measured
from dyads._subset.fit import SubsetScore, refit, span
from dyads._subset.heuristics.local import LocalSearch
from dyads._subset.problem import SubsetProblem, Terms
from dyads._subset.request import Request, SearchOptions
from dyads._subset.result import SubsetResult
from dyads._subset.search import SearchOutcome, prepared, search
from dyads._subset.standard import standardised

LARGEST_SUBSET = 1000  # not counting forced columns
OUT_OF_REACH = "A proof is out of reach, so none was tried."


class SizedFit(NamedTuple):
    """The best subset of a size, with figures on the standard problem."""

    fit: SubsetResult
    terms: Terms
    objective: float
    rss: float  # before the coefficients are rounded
    rank: int
    freedom: float  # the trace of the hat matrix
    bound: float  # on the scores of all subsets of this size


@dataclass(frozen=True)
class SubsetSolution:
    found: tuple[SizedFit, ...]  # in order of size
    sizes: range  # as planned; the columns may run out first
    problem: SubsetProblem  # as the search held it
    proven: bool
    interrupted: bool


class SubsetSolver:
    def __init__(self, data: Design, request: Request, meter: Meter) -> None:
        self._data, self._request, self._meter = data, request, meter
        self.standard = standardised(request, data.storage, data.labels, meter)
        self.rows = self.standard.problem.room + request.intercept

    def solve(self, name: str | None, k: int, *, path: bool, most: int = 0) -> SubsetSolution:
        """`name` is the argument that set the size, if the user did.

        A path goes on towards `most` for as long as further terms clearly gain.
        """
        problem, options = self.standard.problem, self._request.options
        sizes = self._sizes(name, k, path)
        self._note_data()
        if most > k:
            problem = prepared(problem, options.time_limit, self._meter)
            with single_threaded_blas():
                local = LocalSearch(problem, options, math.inf, self._meter)
                k = local.past_clear_gains(k, most, self.rows)
            sizes = self._sizes(name, k, path)
        outcome = search(problem, sizes, options, self._meter)
        self._note_search(outcome, sizes[-1], name, k)
        return self._certified(outcome, sizes, sorted(outcome.rankings))

    def charged(
        self,
        problem: SubsetProblem,
        sizes: range,
        options: SearchOptions,
        ceilings: dict[int, float],
    ) -> SubsetSolution:
        """Only the best subsets that are below the ceilings and have a criterion."""
        assert problem.charge is not None
        outcome, most = search(problem, sizes, options, self._meter, ceilings), problem.charge.most
        kept = [
            size
            for size, ranking in sorted(outcome.rankings.items())
            if (best := ranking.scores[0]).objective < ceilings[size] * (1 - options.tol)
            and len(span(problem, best.terms).columns) <= most
        ]
        return self._certified(outcome, sizes, kept)

    def _certified(
        self, outcome: SearchOutcome, planned: range, sizes: list[int]
    ) -> SubsetSolution:
        problem, rankings, found = outcome.problem, outcome.rankings, []
        with single_threaded_blas():  # as in the search, whose threads share out the passes
            ranked = [
                [self._candidate(problem, x) for x in rankings[size].scores] for size in sizes
            ]
            figures = iter(measured(self.standard, problem, ranked))
        for size, candidates in zip(sizes, ranked, strict=True):
            own, first, ranking = (
                list(islice(figures, len(candidates))),
                candidates[0],
                rankings[size],
            )
            rivals = _rivals(outcome, candidates, own, self._request.options.tol)
            best, *others = map(self._result, candidates, own, rivals)
            bound = min(ranking.bound, ranking.cutoff, ranking.scores[0].least)
            fit, (objective, terms, _) = replace(best, runners_up=tuple(others)), first.score
            rank = len(first.columns)
            found.append(SizedFit(fit, terms, objective, own[0].rss, rank, first.freedom, bound))
        proven = all(one.proven for one in rankings.values()) and not outcome.interrupted
        return SubsetSolution(tuple(found), planned, problem, proven, outcome.interrupted)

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
        held = self.standard.view.held_rows if p > 512 else 0  # else rows are compressed
        require_memory(32 * columns * (p + held), job, "Ask for fewer.")
        return range(problem.forced if path else most, most + 1)

    def _note_data(self) -> None:
        standard, labels = self.standard, self._data.labels
        left_out = {
            "as constant" if self._request.intercept else "as all zero": standard.constant,
            "as copies of other columns, up to their units": standard.copies,
        }
        for why, columns in left_out.items():
            if columns.size:
                note(f"Left out {why}: {labels.columns(columns.tolist())}.")
        if self._request.tuned:
            note(f"Cross-validation chose a ridge of {self._request.ridge:.4g}.")
        if not standard.y_length:
            caution("y is constant, so every subset fits it equally well.")

    def _note_search(self, outcome: SearchOutcome, planned: int, name: str | None, k: int) -> None:
        rankings, n_best = outcome.rankings, self._request.options.n_best
        if (reached := max(rankings)) < planned and outcome.interrupted:
            note(f"The search was interrupted before the sizes above {reached:,}.")
        elif reached < k and name:
            note(
                f"{name}={k:,} was capped at {reached:,}, the number of usable columns: no other "
                f"adds anything to these{' with a positive sign' * self._request.positive}."
            )
        if any(len(one.scores) < n_best and not one.proven for one in rankings.values()):
            note(f"The search ended before it had ranked n_best={n_best:,} subsets.")

    def _candidate(self, problem: SubsetProblem, score: SubsetScore) -> Candidate:
        fit = refit(problem, score.terms)
        coef, intercept = self.standard.model(fit.columns, fit.x, self._data.dtype)
        shrunk = float(problem.penalty[fit.columns] @ np.sum(fit.W**2, axis=1))
        score = score._replace(objective=fit.objective) if problem.charge else score
        return Candidate(score, fit.columns, fit.x, coef, intercept, len(fit.columns) - shrunk)

    def _result(self, candidate: Candidate, found: Measurement, rivals: Rivals) -> SubsetResult:
        data, standard, length = self._data, self.standard, self.standard.y_length
        support, names = standard.support(candidate.score.terms), data.labels.column_names
        notes = []
        used = candidate.columns[candidate.x > 0] if self._request.positive else candidate.columns
        if len(support) > len(used):
            idle = np.setdiff1d(support, standard.view.columns[used])
            named = data.labels.columns(idle.tolist())
            notes.append(f"In the subset with coefficient 0, as they add nothing: {named}.")
        tol, passes, returned = self._request.options.tol, self._meter.passes, found.returned
        rivals = replace(rivals, copied=standard.copy_distance * float(np.abs(candidate.x).sum()))
        proof = certificate(
            found.score, rivals, unit=length, tol=tol, passes=passes, returned=returned
        )
        if proof.status != "optimal" and rivals.ending in (Shortfall.NO_BOUND, Shortfall.TOO_WIDE):
            notes.append(f"{OUT_OF_REACH} {rivals.ending.remedy}.")
        return SubsetResult(
            k=len(candidate.score.terms),
            support=support,
            support_names=None if names is None else tuple(names[j] for j in support),
            coef=candidate.coef,
            intercept=candidate.intercept,
            rss=returned.rss * length * length,
            r2=1 - returned.rss if length else math.nan,
            ridge=self._request.ridge,
            positive=self._request.positive,
            rows=self.rows,
            target=data.target,
            schema=data.schema,
            certificate=proof,
            **common_fields(data.labels, *notes),
        )


def _rivals(
    outcome: SearchOutcome, candidates: list[Candidate], figures: list[Measurement], tol: float
) -> Iterator[Rivals]:
    """For each of the ranked subsets of a size."""
    size = len(candidates[0].score.terms)
    problem, ranking = outcome.problem, outcome.rankings[size]
    ending = Shortfall.ROUNDING if ranking.proven else outcome.endings.get(size, Shortfall.ROUNDING)
    bound = min(ranking.bound, ranking.cutoff) * (1 - problem.drift)
    challengers = [ranking.challenger]  # from the last rank back to the first
    for score in ranking.scores[:0:-1]:
        known = challengers[-1]
        challengers.append(score if known is None or score.least < known.least else known)
    method = outcome.methods.get(size, "local search")
    for rank, (one, (*_, gain, doubt)) in enumerate(zip(candidates, figures, strict=True)):
        # A better neighbour is left over where the clock stopped the swaps.
        stopped = outcome.late and gain > tol and not ending.cut_short
        cause = Shortfall.TIME if stopped else ending
        # A rival with no more coefficients is charged no more, so its score bounds its objective.
        plain = partial(problem.uncharged, size=size, rank=len(one.columns))
        if (rival := challengers.pop()) is not None:
            rival = rival._replace(objective=float(plain(rival.objective)))
        narrow = problem.charge is not None
        yield Rivals(
            rank, gain, rival, float(plain(bound)), cause, method, problem.positive, narrow, doubt
        )


def warn_if_unfinished(certificate: Certificate, fits: Iterable[SubsetResult]) -> None:
    """Once for the whole answer, which holds these fits."""
    late = [x for fit in fits for x in fit.runners_up if x.certificate.status == "unfinished"]
    if certificate.status == "unfinished":
        alert(certificate.claim, ConvergenceWarning)
    elif late:
        alert(f"The runners-up are not all proven. {late[0].certificate.claim}", ConvergenceWarning)
