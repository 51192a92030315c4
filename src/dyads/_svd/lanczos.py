"""The leading singular vectors by block Lanczos, in stages.

One recurrence cannot find more equal values than its block is wide, nor values so small that
squaring drowns them. In either case a stage ends: its vectors are locked, and a new recurrence
starts from fresh random vectors on what is orthogonal to them. For locking, see Parlett (1998).
"""

import math
from dataclasses import replace

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._kernels.threads import single_threaded_blas, sparing_blas
from dyads._linalg.orthogonal import extend, gaussian
from dyads._linalg.rank import noise_floor
from dyads._matrices import costs
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Mode
from dyads._svd.krylov import Krylov, Ritz, basis_size
from dyads._svd.leading import LeadingVectors, resolvable, wanted_residual
from dyads._svd.relaxation import FIRST_STEPS, NOISE_SHARE, Relaxation

_MARGIN = 0.9  # the recurrence's own estimates leave out rounding
_LEAST_STEPS = 3  # a random block can look converged before it has met a slightly larger value
_SINGLE_EPS = float(np.finfo(np.float32).eps)
_SINGLE_RANGE = 1e-2  # float32 products serve stages down to this share of the largest value
_LOOSE = 1e-5
_OVERLAP = 1e-14  # that two vectors of a basis may keep
_RELAXED_SECONDS = 5e-3  # of a sweep; with less, the vectors cost more than float32 can save
_FORESEEN = 1.5  # digits, which is as many as a step that is only foreseen may have to gain
_DEAR_LOOKS = 4  # the cost of a sweep from which that is worth another look
_MENDING = 6  # checks: that of a guess, that of its correction, and room for further steps
_CLEARLY_BELOW = 0.3  # a residual of this share of the distance to the floor
_APART = 0.1  # likewise of the distance to the next value
_FAINT = 0.01  # a random block's part along a given vector, as a share of the usual one


class Lanczos:
    """A search that can be asked for more vectors later, and goes on from where it was."""

    def __init__(
        self,
        A: Matrix,
        tol: float,
        random: np.random.Generator,
        bold: bool,
        width: int,
        known: LeadingVectors | None = None,
        floor: float = 0.0,
    ) -> None:
        """`known` are locked from the start, and its vectors without a value begin the search.

        A `bold` search may multiply in float32, and guess its last step. Of a value below `floor`,
        only that need be sure.
        """
        self._A, self._tol, self._random, self._floor = A, tol, random, floor
        self._guessing, self._single = bold, bold and A.single
        self._rough, self._width = False, width
        self.guessed = False  # the last step of the last answer
        self._values: Array = np.empty(0) if known is None else known.values
        V = np.empty((A.shape[1], 0), A.working_dtype) if known is None else known.V
        self._locked, start = V[:, : len(self._values)], None
        with single_threaded_blas():
            if known is not None:
                fresh = gaussian(random, len(V), width, V.dtype)
                start = np.hstack([V[:, len(self._values) :], fresh])
                start = extend(self._locked, start[:, :width], random)[1]
            self._begin(self._single, start)

    def _begin(self, single: bool, start: Array | None = None) -> None:
        """Start a stage. A loose tolerance allows float32 throughout, and a tight one at times."""
        A, loose = self._A, self._tol >= _LOOSE or self._A.dtype == np.float32
        gains = A.traits.sweep_seconds >= _RELAXED_SECONDS and not A.traits.waits_for_memory
        relaxed = single and not loose and gains
        first = self._width if start is None else start
        overlap = min(_OVERLAP, 1e-4 * self._tol)
        self._stage = Krylov(A, self._locked, self._random, single and loose, first, overlap)
        self._relaxation = Relaxation(A, self._tol) if relaxed else None

    def leading(self, k: int, deadline: float) -> LeadingVectors:
        """At least k vectors, stopping early when the meter reaches `deadline` passes."""
        self.guessed = False
        with sparing_blas(not self._A.traits.opaque):
            while (need := k - len(self._values)) > 0:
                if (answer := self._run_stage(need, deadline)) is not None:
                    return answer
        return self._sorted(self._values, self._locked, finished=True)

    def stop_guessing(self) -> None:
        self._guessing = False

    def _run_stage(self, need: int, deadline: float) -> LeadingVectors | None:
        """Iterate until `need` more vectors are found, or until a new stage begins (None)."""
        stage, meter, relaxation = self._stage, self._A.meter, self._relaxation
        stage.reserve(basis_size(self._A, need))
        pacer = _Pacer(self._A.traits.sweep_seconds)
        if not stage.steps:
            stage.step(relaxation)
        while True:
            late = meter.passes >= deadline
            due = pacer.is_due(stage) or (relaxation is not None and stage.steps == FIRST_STEPS + 1)
            if late or stage.full or stage.exhausted or due:
                ritz = stage.ritz()
                good, goals, verdict = self._judge(ritz, need)
                if verdict is not None and not late and self._drowned(ritz, need):
                    self._begin(single=False)
                    return None
                if verdict == "found":
                    return self._answer(ritz, max(good, need), finished=True)
                if late:
                    return self._answer(ritz, need, finished=False)
                if verdict is not None:
                    self._lock(ritz, good, polish=verdict == "range")
                    return None
                digits = _digits_left(ritz.residuals[: len(goals)], goals)
                if digits < _FORESEEN and (answer := self._foreseen(need, deadline)) is not None:
                    return answer
                pacer.plan(stage, digits, need)
                found = len(self._values) + good
                meter.report(f"Lanczos: {found} of {len(self._values) + need} triplets")
                if relaxation is not None:
                    relaxation.largest = max(math.sqrt(ritz.squares[0]), relaxation.largest)
                    relaxation.weight = ritz.weights[:need].max() if stage.size > need else 1.0
                if stage.full:
                    stage.restart(ritz, need)
            stage.step(relaxation)

    def _foreseen(self, need: int, deadline: float) -> LeadingVectors | None:
        """The answer without its last step, if that is dear and passes remain to mend a miss."""
        A = self._A
        dear = A.traits.sweep_seconds >= _DEAR_LOOKS * _look_seconds(self._stage)
        mending = _MENDING * A.storage.passes(len(self._values) + need, Mode.BOTH)
        if not (self._guessing and dear and A.meter.passes + mending <= deadline):
            return None
        ahead = self._stage.foreseen()
        good, _, verdict = self._judge(ahead, need)
        if verdict != "found" or self._drowned(ahead, need):
            return None
        self.guessed = True
        return replace(self._answer(ahead, max(good, need), finished=True), rough=True)

    @property
    def _noise(self) -> float:
        return 0.0 if self._relaxation is None else self._relaxation.noise

    def _drowned(self, ritz: Ritz, need: int) -> bool:
        """Whether a wanted value has turned out too small for the float32 steps that were taken."""
        return bool(math.sqrt(self._tol) * ritz.squares[:need][-1] < 4 * self._noise)

    def _judge(self, ritz: Ritz, need: int) -> tuple[int, Array, str | None]:
        """How many leading pairs are good, their residual goals, and what that means.

        The verdict is "found", "cluster" or "range" (lock the good pairs, for either reason in the
        module's description), or None to go on.
        """
        A, stage, values = self._A, self._stage, np.sqrt(ritz.squares)
        largest = max(values[0], self._values.max(initial=0))
        eps = _SINGLE_EPS * A.cancellation if stage.single else A.eps
        reach, noise = resolvable(values, largest, self._tol, eps)
        margin = math.sqrt(1 - NOISE_SHARE**2) if self._noise else _MARGIN
        goals = np.maximum(margin * wanted_residual(values[:reach], largest, self._tol), noise)
        if self._floor:
            goals = np.maximum(goals, self._clearly_below(ritz.squares)[:reach])
        # A value that was missed would lie in the last few directions, which cost only one step.
        early = stage.steps < _LEAST_STEPS or stage.nearly_exhausted
        if early and not stage.exhausted and values[0]:
            return 0, goals[:need], None
        if values[0] <= min(noise_floor(A, largest), self._tol * largest) / 8:
            return need, goals, "found"  # all that is left is noise, and any vectors will do
        if out_of_range := reach < min(need, len(values)):
            # What a locked vector misses would pose as a small singular value later.
            goals[:] = noise
        met = ritz.residuals[:reach] <= goals
        good = reach if met.all() else int(np.argmin(met))
        end = 0 if stage.exhausted else _full_cluster(ritz, good, goals, need, self._width)
        if 0 < end < need:
            return end, goals, "cluster"
        good = end or good
        if good >= need:
            return good, goals, "found"
        return good, goals[:need], "range" if out_of_range and good == reach else None

    def _clearly_below(self, squares: Array) -> Array:
        """The residuals at which these values are unlikely to hide one above the floor.

        That one begins with about 1 / sqrt(n) of the block, and grows as a Chebyshev polynomial.
        A value that stands apart from the next began as faint, and has grown more slowly.
        """
        floor = self._floor**2
        rates = np.arccosh(2 * floor / np.clip(squares, EPS * floor, floor) - 1)
        growth = np.cosh(np.minimum((self._stage.steps - 1) * rates, 100))
        grown = _FAINT * growth / math.sqrt(self._A.shape[1]) * (floor - squares)
        apart = _APART * -np.diff(squares, append=squares[-1])
        return np.asarray(np.minimum(np.maximum(grown, apart), _CLEARLY_BELOW * (floor - squares)))

    def _lock(self, ritz: Ritz, count: int, polish: bool) -> None:
        V = self._stage.vectors(ritz, count)
        if polish:
            # One more product removes what rounding in the recurrence left along small values.
            V = extend(self._locked, self._A.gram_product(V), self._random)[1]
        self._locked = np.hstack([self._locked, V])
        self._values = np.r_[self._values, np.sqrt(ritz.squares[:count])]
        following = math.sqrt(ritz.squares[min(count, len(ritz.squares) - 1)])
        single = self._single and following >= _SINGLE_RANGE * self._values[0]
        self._rough |= bool(self._noise)
        self._begin(single)

    def _answer(self, ritz: Ritz, count: int, finished: bool) -> LeadingVectors:
        values = np.sqrt(np.pad(ritz.squares, (0, count))[:count])
        V = self._stage.vectors(ritz, count)
        if len(self._values):
            values, V = np.r_[self._values, values], np.hstack([self._locked, V])
        return self._sorted(values, V, finished)

    def _sorted(self, values: Array, V: Array, finished: bool) -> LeadingVectors:
        if (np.diff(values) > 0).any():
            order = np.argsort(-values, kind="stable")
            values, V = values[order], V[:, order]
        rough = self._rough or bool(self._noise)
        return LeadingVectors(self._A, values, V, finished=finished, rough=rough)


def _full_cluster(ritz: Ritz, good: int, goals: Array, need: int, width: int) -> int:
    """Where the first run of `width` indistinguishable good values ends, or 0 if there is none.

    Such a run may have more members that the recurrence cannot see, and they would displace
    every smaller value.
    """
    if good < width:
        return 0
    squares, goals = ritz.squares[:good], goals[width - 1 : good]
    spread = squares[: good - width + 1] - squares[width - 1 :]
    worst = np.lib.stride_tricks.sliding_window_view(ritz.residuals[:good], width).max(axis=1)
    drop = squares[width - 1 :] - ritz.squares[min(need, len(ritz.squares)) - 1]
    # A member that is nearly equal hides too, if the start happened to be poor in it.
    tight = (spread <= goals) | (spread <= np.minimum(1000 * worst, drop / 100))
    if not tight.any():
        return 0
    first = int(np.argmax(tight))
    return int(np.count_nonzero(squares >= squares[first + width - 1] - goals[first]))


def _digits_left(residuals: Array, goals: Array) -> float:
    return float(np.log10(np.max(residuals / np.maximum(goals, 1e-300), initial=1)))


def _look_seconds(stage: Krylov) -> float:
    return costs.RITZ_CALLS + (costs.RITZ_CELL + costs.RITZ_VALUES * stage.size) * stage.size**2


class _Pacer:
    """Decides when to look at the Ritz values, which can cost more than several products."""

    def __init__(self, sweep_seconds: float) -> None:
        self._sweep_seconds = sweep_seconds
        self._next, self._last = 0, (0, math.inf)

    def is_due(self, stage: Krylov) -> bool:
        return stage.steps >= self._next

    def plan(self, stage: Krylov, digits: float, need: int) -> None:
        steps, earlier = self._last
        rate = max((earlier - digits) / max(stage.steps - steps, 1), 0) if steps else 0
        price = _look_seconds(stage) / (costs.RITZ_CALLS + self._sweep_seconds)
        # Convergence speeds up as it goes, so look again well before the present rate would end.
        soon = digits / max(1.5 * rate, 0.3)
        if stage.steps * stage.block_width > 3 * need:  # the end can come suddenly
            soon = min(soon, max(1.3 * digits, 2))
        worthwhile = max(math.sqrt(2 * stage.steps * price), digits / 2 if stage.steps > 8 else 1)
        self._next = stage.steps + max(1, int(min(soon, worthwhile)))
        self._last = stage.steps, digits
