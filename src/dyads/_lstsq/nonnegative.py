"""Least squares with no negative coefficient.

The active-set method of Lawson and Hanson (1974) runs on a small factor F with ``F' F = Z' Z``.
Its answer is refined on its support with residuals from the data.
"""

from collections.abc import Callable

import numpy as np
import scipy

from dyads._base.arrays import Array
from dyads._linalg.factors import dense_svd
from dyads._lstsq import certify, direct
from dyads._lstsq.bounds import Hints
from dyads._lstsq.measure import Measured, measure
from dyads._lstsq.problem import LstsqProblem
from dyads._lstsq.rank import Decision
from dyads._lstsq.relations import NO_RELATIONS
from dyads._lstsq.solution import Factors, LstsqSolution
from dyads._lstsq.verdict import Verdict

_ROUNDS, _WIDENINGS = 3, 4

Rounding = Callable[[LstsqProblem, Array], Array]  # of coefficients, to the type of the answer


def solve(
    problem: LstsqProblem, method: str, tol: float, rounded: Rounding
) -> tuple[LstsqSolution, Verdict]:
    """The root is that of the last response's support."""
    n, active = len(problem.active), problem.active
    F, decision, relations = np.zeros((1, n)), Decision(0, np.nan, 0.0), NO_RELATIONS
    if active.any():
        factor, decision, method = direct.factored(problem, method)
        relations, F = direct.relations_in(problem, factor, decision), np.zeros((len(factor), n))
        F[:, active] = factor
    if problem.ridge:
        F = np.vstack([F, np.diag(problem.penalty[:, 0] * active)])
    cutoff = 0 if problem.ridge else decision.cutoff
    search = _Search(F, cutoff, direct.wants_precision(problem, decision), tol, rounded)
    found = [search.run(problem.response(j)) for j in range(problem.T.shape[1])]
    states, verdicts = zip(*found, strict=True)
    state = states[0]
    if len(states) > 1:
        state = measure(problem, np.hstack([each.X for each in states]))
    factors = Factors(decision, search.root(state.X[:, -1] > 0), relations)
    return LstsqSolution(method, state, 0 * state.Y, factors), Verdict.joined(verdicts)


class _Search:
    def __init__(
        self, F: Array, cutoff: float, precise: bool, tol: float, rounded: Rounding
    ) -> None:
        self._F, self._cutoff, self._precise = F, cutoff, precise
        self._tol, self._rounded = tol, rounded
        self._last: tuple[Array, Array] | None = None
        self._whole = self.root(np.count_nonzero(F, axis=0) > 0)

    def root(self, chosen: Array) -> Array:
        """K, with F K an orthonormal basis of these columns."""
        if self._last is None or not np.array_equal(chosen, self._last[0]):
            K = np.zeros((len(chosen), 0))
            if chosen.any():
                _, s, V = dense_svd(self._F[:, chosen])
                K = np.zeros((len(chosen), np.count_nonzero(s > self._cutoff)))
                K[chosen] = V[:, : K.shape[1]] / s[: K.shape[1]]
            self._last = chosen, K
        return self._last[1]

    def run(self, problem: LstsqProblem) -> tuple[Measured, Verdict]:
        """Each round poses the small problem about the last answer, so its errors shrink."""
        F, K, sizes = self._F, self._whole, problem.lengths[:, None]
        state, best = measure(problem, np.zeros((F.shape[1], 1))), None
        for _ in range(_ROUNDS):
            problem.Z.meter.report("choosing the positive coefficients")
            target = F @ (state.Y + K @ (K.T @ state.G))
            Y = scipy.optimize.nnls(F, target[:, 0], maxiter=50 * F.shape[1])[0][:, None]
            state, own = measure(problem, Y / sizes, self._precise), self.root(Y[:, 0] > 0)
            X = np.maximum(state.X + own @ (own.T @ state.G) / sizes, 0)
            state = measure(problem, self._rounded(problem, X), self._precise)
            verdict = self._judged(problem, state)
            worst = max(verdict.error, verdict.worst_gap)
            if best is None or worst < best[0]:
                best = worst, state, verdict
            if worst <= self._tol:
                break
        assert best is not None
        return best[1:]

    def _judged(self, problem: LstsqProblem, state: Measured) -> Verdict:
        """A column that is zero by a narrow margin must be set free for the proof."""
        free, intercept = state.X[:, 0] > 0, state.intercept[0] + state.intercept[1]
        for _ in range(_WIDENINGS):
            hints = Hints(root=self.root(free), cutoff=self._cutoff)
            verdict, wanted = certify.judge_positive(
                problem, state, intercept, free, hints, self._tol
            )
            if verdict.worst_gap <= self._tol or np.array_equal(wanted, free):
                break
            free = wanted
        return verdict
