"""From a checked request to certified fits in the user's units."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from dyads._base.arrays import Array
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
from dyads._subset.fit import SubsetScore, refit
from dyads._subset.problem import SubsetProblem
from dyads._subset.request import Request
from dyads._subset.result import SubsetResult
from dyads._subset.search import SearchOutcome, search
from dyads._subset.standard import standardised

LARGEST_SUBSET = 1000  # not counting forced columns
OUT_OF_REACH = "A proof is out of reach, so none was tried."


@dataclass(frozen=True)
class SubsetSolution:
    fits: tuple[SubsetResult, ...]  # in order of size
    rss: Array  # of each one's least-squares fit, on the standard problem
    freedom: Array  # the trace of its hat matrix
    problem: SubsetProblem  # as the search held it
    interrupted: bool


class SubsetSolver:
    def __init__(self, data: Design, request: Request, meter: Meter) -> None:
        self._data, self._request, self._meter = data, request, meter
        self.standard = standardised(request, data.storage, data.labels, meter)
        self.rows = self.standard.problem.room + request.intercept

    def solve(self, name: str | None, k: int, *, path: bool) -> SubsetSolution:
        """`name` is the argument that set the size, if the user did."""
        sizes = self._sizes(name, k, path)
        self._note_data()
        outcome = search(self.standard.problem, sizes, self._request.options, self._meter)
        self._note_search(outcome, sizes[-1], name, k)
        rankings = dict(sorted(outcome.rankings.items()))
        with single_threaded_blas():  # as in the search, whose threads share out the passes
            ranked = [
                [self._candidate(outcome.problem, score) for score in ranking.scores]
                for ranking in rankings.values()
            ]
            candidates = ([one for one, _ in ranking] for ranking in ranked)
            figures = iter(measured(self.standard, outcome.problem, candidates))
        fits, rss, tol = [], [], self._request.options.tol
        for size, ranking in zip(rankings, ranked, strict=True):
            found = list(islice(figures, len(ranking)))
            rivals = _rivals(outcome, size, [one.gain for one in found], tol)
            best, *others = (
                self._result(one, own, known)
                for (one, _), own, known in zip(ranking, found, rivals, strict=True)
            )
            fits.append(replace(best, runners_up=tuple(others)))
            rss.append(found[0].rss)
        freedom = np.array([ranking[0][1] for ranking in ranked])
        return SubsetSolution(
            tuple(fits), np.array(rss), freedom, outcome.problem, outcome.interrupted
        )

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
        return range(min(max(problem.forced, 1), most) if path else most, most + 1)

    def _note_data(self) -> None:
        standard, labels = self.standard, self._data.labels
        left_out = {
            "as constant" if self._request.intercept else "as all zero": standard.constant,
            "as copies of other columns, up to their units": standard.copies,
        }
        for why, columns in left_out.items():
            if columns.size:
                note(f"Left out {why}: {labels.columns(columns.tolist())}.")
        if not standard.y_length:
            caution("y is constant, so every subset fits it equally well.")

    def _note_search(self, outcome: SearchOutcome, planned: int, name: str | None, k: int) -> None:
        rankings, n_best = outcome.rankings, self._request.options.n_best
        if (reached := max(rankings)) < planned and outcome.interrupted:
            note(f"The search was interrupted before the sizes above {reached:,}.")
        elif reached < k and name:
            note(
                f"{name}={k:,} was capped at {reached:,}, the number of usable columns: no other "
                "adds anything to these."
            )
        if any(len(one.scores) < n_best and not one.proven for one in rankings.values()):
            note(f"The search ended before it had ranked n_best={n_best:,} subsets.")

    def _candidate(self, problem: SubsetProblem, score: SubsetScore) -> tuple[Candidate, float]:
        """A subset with the coefficients to return, and the trace of its hat matrix."""
        fit = refit(problem, score.terms)
        coef, intercept = self.standard.model(fit.columns, fit.x, self._data.dtype)
        shrunk = float(problem.penalty[fit.columns] @ np.sum(fit.W**2, axis=1))
        return Candidate(score, fit.columns, fit.x, coef, intercept), len(fit.columns) - shrunk

    def _result(self, candidate: Candidate, found: Measurement, rivals: Rivals) -> SubsetResult:
        data, standard, length = self._data, self.standard, self.standard.y_length
        support, names = standard.support(candidate.score.terms), data.labels.column_names
        notes = []
        if len(support) > len(candidate.columns):
            idle = np.setdiff1d(support, standard.view.columns[candidate.columns])
            named = data.labels.columns(idle.tolist())
            notes.append(f"In the subset with coefficient 0, as they add nothing: {named}.")
        tol, passes, returned = self._request.options.tol, self._meter.passes, found.returned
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
            rows=self.rows,
            target=data.target,
            schema=data.schema,
            certificate=proof,
            **common_fields(data.labels, *notes),
        )


def _rivals(outcome: SearchOutcome, size: int, gains: list[float], tol: float) -> Iterator[Rivals]:
    """For each of the ranked subsets of a size."""
    problem, ranking = outcome.problem, outcome.rankings[size]
    ending = Shortfall.ROUNDING if ranking.proven else outcome.endings.get(size, Shortfall.ROUNDING)
    bound = min(ranking.bound, ranking.cutoff) * (1 - problem.drift)
    challengers = [ranking.challenger]  # from the last rank back to the first
    for score in ranking.scores[:0:-1]:
        known = challengers[-1]
        challengers.append(score if known is None or score.least < known.least else known)
    method = outcome.methods.get(size, "local search")
    for rank, gain in enumerate(gains):
        # A better neighbour is left over where the clock stopped the swaps.
        stopped = outcome.late and gain > tol and not ending.cut_short
        cause = Shortfall.TIME if stopped else ending
        yield Rivals(rank, gain, challengers.pop(), bound, cause, method)


def warn_if_unfinished(certificate: Certificate, fits: Iterable[SubsetResult]) -> None:
    """Once for the whole answer, which holds these fits."""
    late = [x for fit in fits for x in fit.runners_up if x.certificate.status == "unfinished"]
    if certificate.status == "unfinished":
        alert(certificate.claim, ConvergenceWarning)
    elif late:
        alert(f"The runners-up are not all proven. {late[0].certificate.claim}", ConvergenceWarning)
