"""EM, accelerated by quasi-Newton corrections (Jamshidian and Jennrich, 1997).

The EM step is an inverse information times the gradient. Limited-memory BFGS (Nocedal, 1980)
corrects that matrix from the last steps taken, and a line search keeps the likelihood from falling.
"""

import contextlib
from collections import deque
from collections.abc import Iterable

import numpy as np

from dyads._base.arrays import Array
from dyads._factors.state_space.likelihood import Evaluation, Likelihood, LikelihoodScore
from dyads._factors.state_space.parameters import Parameters

_MEMORY = 30
_PLAIN_STEPS = 2  # far from the answer the curvature changes too fast to learn
_MOST_SHORTENINGS = 25
# On a flat ridge a small gain can hide a long way still to go. So the search aims this far below
# the tolerance, and gives that up only after as many passes again as the tolerance took.
_MARGIN, _PATIENCE = 1e-5, 200
_ROUGH, _ROUGH_PASSES = 1e-5, 150  # the gain for each cell at which starts are compared
_SAME_PEAK = 30  # rough climbs of one peak end within this many of those gains
_AGREEING = 4  # if the first starts all reach one peak, no more are tried
_HOPE = 40  # a climb is given up if this many steps like its last would not catch the best

History = deque[tuple[Array, Array, float]]


class AcceleratedEM:
    """One climb, which can be paused and taken up again."""

    def __init__(self, likelihood: Likelihood, start: Parameters) -> None:
        self.likelihood, self.point = likelihood, likelihood.at(start)
        self._score, self._history = likelihood.score(self.point), History(maxlen=_MEMORY)
        self._steps, self._rise = 0, np.inf

    def climb(self, gain: float, limit: int, rival: float = -np.inf) -> None:
        """Go on until a step promises less than `gain`, the passes reach `limit`, or the objective
        of `rival` is out of reach."""
        meter = self.likelihood.meter
        while meter.passes < limit and (promised := self._score.gain) > gain:
            if self.point.objective + _HOPE * max(promised, self._rise) < rival:
                return
            meter.report(f"log likelihood {self.point.loglik:,.2f}")
            direction = _direction(self._score, self._history)
            if found := _search(self.likelihood, self.point, self._score, direction, limit):
                self._move(*found)
            elif self._history:
                self._history.clear()
            else:
                return

    def finish(self, tol: float, limit: int) -> None:
        meter, wanted = self.likelihood.meter, tol * self.likelihood.cells
        self.climb(wanted / 2, limit)
        self.climb(_MARGIN * wanted, min(limit, meter.passes + self._steps + _PATIENCE))
        self.climb(wanted / 2, limit)  # the gain does not fall at every step

    def _move(self, point: Evaluation, score: LikelihoodScore) -> None:
        moved = point.model.flat() - self.point.model.flat()
        change = self._score.gradient - score.gradient
        self._steps, self._rise = self._steps + 1, point.objective - self.point.objective
        if self._steps > _PLAIN_STEPS and (curvature := moved @ change) > 0:
            self._history.append((moved, change, 1 / curvature))
        self.point, self._score = point, score


def highest(
    likelihood: Likelihood, starts: Iterable[Parameters], tol: float, limit: int
) -> tuple[Parameters, list[float]]:
    """Climb roughly from each start, and finish the best. Also returns how far each fell short.

    It is for the certificate to say whether the answer is stationary.
    """
    best, heights, meter = None, list[float](), likelihood.meter
    rough, share = _ROUGH * likelihood.cells, meter.passes + (limit - meter.passes) // 2
    for start in starts:
        ascent, rival = AcceleratedEM(likelihood, start), max(heights, default=-np.inf)
        ascent.climb(rough, min(share, meter.passes + _ROUGH_PASSES), rival)
        heights.append(ascent.point.objective)
        best = ascent if best is None or heights[-1] > rival + rough else best
        agreed = len(heights) == _AGREEING and np.ptp(heights) < _SAME_PEAK * rough
        if agreed or meter.passes >= share:
            break
    assert best is not None
    best.finish(tol, limit)
    behind = max(heights) - np.array(heights)
    return best.point.model, np.where(behind > _SAME_PEAK * rough, behind, 0).tolist()


def _direction(score: LikelihoodScore, history: History) -> Array:
    """The two-loop recursion, around the EM step."""
    vector, shares = score.gradient.copy(), []
    for moved, change, weight in reversed(history):
        shares.append(weight * (moved @ vector))
        vector -= shares[-1] * change
    vector = score.step(vector)
    if history:
        _, change, weight = history[-1]
        vector *= np.clip(1 / (weight * (change @ score.step(change))), 0.1, 10)
    for (moved, change, weight), share in zip(history, reversed(shares), strict=True):
        vector += (share - weight * (change @ vector)) * moved
    return vector


def _search(
    likelihood: Likelihood, point: Evaluation, score: LikelihoodScore, direction: Array, limit: int
) -> tuple[Evaluation, LikelihoodScore] | None:
    """Shorten the step until it gains. Where rounding hides the gain, the slope decides."""
    origin, slope, length = point.model.flat(), score.gradient @ direction, 1.0
    for _ in range(_MOST_SHORTENINGS):
        if not slope > 0 or likelihood.meter.passes >= limit:
            break
        shorter = 0.3
        with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            trial = likelihood.at(point.model.like(origin + length * direction))
            gain, promised = trial.objective - point.objective, length * slope
            if gain > -point.rounding:
                new = likelihood.score(trial)
                end = new.gradient @ direction
                if np.isfinite(end) and (
                    gain > 1e-4 * promised + point.rounding or end > -0.9 * slope
                ):
                    return trial, new
            shorter = np.clip(promised / (2 * (promised - gain)), 0.1, 0.5)
        length *= shorter
    return None
