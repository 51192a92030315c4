"""Least squares on the observed cells at a bounded rank, by growing the rank dyad by dyad.

At each rank, Gauss-Newton steps on both factors minimise ``|residual|^2 + ridge (|U|^2 + |V|^2)``.
The ridge falls with the residual. Until the fit is nearly exact it stops a dyad from spending
itself on a few cells, which is how the bare problem fails near the information limit.

With J the Jacobian of the observed cells, and X the two factors stacked, a step solves
``(J'J + ridge) dX = J' residual - ridge X``. For Gauss-Newton on both factors at once, see Buchanan
and Fitzgibbon (2005), and Zilber and Nadler (2022).
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.blocks import widened
from dyads._completion.certify import ResidualGoal, gradient_norm
from dyads._completion.identify import spare_cells
from dyads._completion.jacobian import (
    conjugate_gradients,
    freedom,
    halves,
    normal_product,
    preconditioner,
    singular_form,
    testable_rank,
)
from dyads._completion.observed import Observed, Pair
from dyads._completion.problem import NEARLY_EXACT
from dyads._completion.residual import leading_dyads
from dyads._completion.stitch import stitched


class RidgeSchedule(NamedTuple):
    strength: float  # of the ridge, against the residual's norm on a typical row or column
    fall: float  # the least share of the ridge that a step keeps, where cells are scarce
    stall: float  # a step that takes less than this share off the residual ends a descent


# A first attempt, and the more patient ones that follow a stall.
_SCHEDULES = (
    RidgeSchedule(0.25, 0.85, 0.01),
    RidgeSchedule(0.33, 0.93, 0.003),
    RidgeSchedule(0.42, 0.95, 0.002),
    RidgeSchedule(0.15, 0.93, 0.002),
)
_PLENTY = 4  # times the degrees of freedom: with this many cells the ridge may fall freely
_MOST_STEPS = 200
_BATCH = 8
_CHANCE = 1e-4
_PATIENCE = 8  # the rank up to which a search goes on though few dyads have stood out


@dataclass(frozen=True)
class Iterate:
    """Balanced factors, ``U'U = V'V = diag(s)``, stacked and widened."""

    data: Observed
    X: Array
    s: Array
    residual: Array
    size: float  # the residual's norm

    @staticmethod
    def at(data: Observed, U: Array, V: Array) -> "Iterate":
        U, s, V = singular_form(U, V)
        X = widened(np.concatenate([U, V]) * np.sqrt(s))
        residual = data.values - data.dots(*halves(data, X))
        return Iterate(data, X, s, residual, float(np.linalg.norm(residual)))

    @property
    def rank(self) -> int:
        return len(self.s)

    @property
    def factors(self) -> Pair:
        return halves(self.data, self.X[:, : self.rank])

    @property
    def oversampling(self) -> float:
        return len(self.data) / max(freedom(self.data.extent, self.rank), 1)

    def cost(self, ridge: Array) -> float:
        return self.size**2 + 2 * float(ridge @ self.s)


@dataclass
class GaussNewton:
    data: Observed
    goal: ResidualGoal
    limit: float  # on the meter's passes
    random: np.random.Generator
    schedule: RidgeSchedule = _SCHEDULES[0]

    @property
    def spent(self) -> bool:
        return self.data.meter.passes >= self.limit

    def solve(self, rank: int) -> Iterate:
        """The best fit of at most this rank that several attempts find."""
        first = self._from_clusters(lambda inner: inner._regrown(min(rank, *inner.data.shape)))
        if first is not None and first.size <= self.goal.exact:
            return self.trimmed(first)
        return self._regrown(rank, first)

    def search(self, most: int, least: int = 0) -> Iterate:
        """The exact fit of least rank, or else the last whose dyads did more than noise could.

        No rank below `least` is exact, so the search does not give up there.
        """

        def exact(inner: GaussNewton) -> Iterate | None:
            point = inner._grown_while_signal(min(most, max(testable_rank(inner.data), 1)))
            return point if point.size <= inner.goal.exact else None

        first = self._from_clusters(exact)
        if first is not None and first.size <= self.goal.exact:
            return self.trimmed(first)
        return self._grown_while_signal(most, least)

    def _from_clusters(self, fit: Callable[["GaussNewton"], Iterate | None]) -> Iterate | None:
        """An attempt that gets half of the passes that are left."""
        brief = replace(self, limit=(self.limit + self.data.meter.passes) / 2)

        def factors(block: Observed) -> Pair | None:
            share = float(np.linalg.norm(block.values) / (np.linalg.norm(self.data.values) or 1))
            goal = replace(self.goal, norm=self.goal.norm * share, floor=self.goal.floor * share)
            point = None if brief.spent else fit(replace(brief, data=block, goal=goal))
            return None if point is None else point.factors

        if (start := stitched(self.data, factors)) is None:
            return None
        return brief._descend(Iterate.at(self.data, *start), weakening=100)

    def _regrown(self, rank: int, best: Iterate | None = None) -> Iterate:
        """Growths under one schedule after another, until one is exact or two agree."""
        for self.schedule in _SCHEDULES:
            point = deque(self._growth(rank), maxlen=1).pop()
            if point.size > self.goal.exact:
                point = self._descend(point, weakening=100)
            if point.size <= self.goal.exact:
                return self.trimmed(point)
            agreed = best is not None and abs(point.size - best.size) < 1e-3 * best.size
            best = point if best is None or point.size < best.size else best
            if agreed or self.spent or (best.oversampling > _PLENTY and self._is_noise(best)):
                break
        assert best is not None
        return best

    def _grown_while_signal(self, most: int, least: int = 0) -> Iterate:
        """With few cells even true dyads do no more than noise, until the last of them is in."""
        growth = self._growth(most)
        best = before = next(growth)
        for point in growth:
            rounding = best.rank and 0 < best.size <= NEARLY_EXACT * self.goal.norm
            if rounding:
                better = self._beats_rounding(best, before, point)
            else:
                better = point.size <= self.goal.exact or self._is_signal(before, point)
            if better or not best.rank:
                best = point
            elif rounding and self._is_signal(before, point):
                pass  # it may be one of several faint dyads, and the last will tell
            elif point.rank >= max(
                least, best.rank + 2 if best.rank > 2 or rounding else _PATIENCE
            ):
                break
            before = point
        return self.trimmed(best) if best.size <= self.goal.exact else best

    def trimmed(self, point: Iterate) -> Iterate:
        """An exact fit, without the dyads that it can do without."""
        while point.rank > 1:
            U, V = point.factors
            seen = np.sum(U**2 * self.data.sums(0, V**2)[:, : point.rank], axis=0)
            U, V = (np.delete(X, np.argmin(seen), axis=1) for X in (U, V))
            smaller = Iterate.at(self.data, U, V)
            wanted = min(max(self.goal.floor, 3 * point.size), self.goal.exact)
            if smaller.size > wanted and not self.spent:
                smaller = self._descend(smaller)
            if smaller.size > wanted:
                break
            point = smaller
        return point

    def polish(self, point: Iterate) -> Iterate:
        """Damped Newton steps on the bare problem, to a stationary point."""
        none, caution = np.zeros(point.rank), 1.0
        for _ in range(_MOST_STEPS if point.size > self.goal.floor else 0):
            slope = gradient_norm(self.data, point.residual, *point.factors)
            if slope <= max(self.goal.tol * point.size / 4, self.goal.floor) or self.spent:
                break
            accuracy = min(0.1, math.sqrt(slope / point.size))
            point, halvings = self._step(point, none, accuracy, damping=caution * slope)
            caution = caution * 4**halvings if halvings else max(caution / 4, 1e-4)
        return point

    def _growth(self, most: int) -> Iterator[Iterate]:
        """The fits of rising rank, from zero."""
        (m, n), goal = self.data.shape, self.goal
        yield (point := Iterate.at(self.data, np.zeros((m, 0)), np.zeros((n, 0))))
        rounding = min(30 * goal.floor, goal.exact)
        most = min(most, *self.data.extent)
        while point.rank < most and point.size > rounding and not (self.spent and point.rank):
            U, s, V, clear, _ = leading_dyads(self.data, point.residual, _BATCH, self.random)
            new, old = slice(min(max(clear, 1), most - point.rank)), point.factors
            U, V = np.hstack([old[0], (U * s)[:, new]]), np.hstack([old[1], V[:, new]])
            larger = self._descend(Iterate.at(self.data, U, V))
            if point.size <= goal.exact and 3 * larger.size > point.size:
                return  # what is left is the data's own rounding
            yield (point := larger)

    def _is_signal(self, before: Iterate, after: Iterate, enough: float = 0.75) -> bool:
        """Whether the new dyads took more than the largest singular value of noise would.

        In a small table that is nearly everything, and then the share `enough` of the squares does.
        """
        (m, n), r = self.data.extent, before.rank
        spare = max(len(self.data) - freedom((m, n), r), 1)
        edge = (math.sqrt(m - r) + math.sqrt(n - r)) ** 2 / spare
        return after.size**2 < (1 - min(1.3 * edge, enough)) * before.size**2

    def _beats_rounding(self, best: Iterate, before: Iterate, point: Iterate) -> bool:
        """Whether a nearly exact fit was bettered by more than rounding in the data would allow.

        With k cells to spare, noise falls to a share t of its size with a chance of about t^k.
        """
        had, has = (spare_cells(self.data, each.rank) for each in (best, point))
        share = min(point.size / best.size * math.sqrt(had / max(has, 1)), 1)
        return share**has < _CHANCE and (share < 0.1 or self._is_signal(before, point, 0.99))

    def _is_noise(self, point: Iterate) -> bool:
        """A stall leaves its residual on a few rows or columns, or in a dyad. Noise does not."""
        squares = point.residual**2
        if np.mean(squares**2) > 10 * np.mean(squares) ** 2:
            return False
        return not leading_dyads(self.data, point.residual, _BATCH, self.random).clear

    def _descend(self, point: Iterate, weakening: float = 1) -> Iterate:
        """Steps at one rank, until they stall at the schedule's ridge divided by `weakening`."""
        (m, n), (strength, fall, stall) = self.data.extent, self.schedule
        share, density = strength * (m**-0.5 + n**-0.5) / 2, self.data.density
        ridge, rate = share * point.size, 1.0  # the share of the residual that the last step left
        for _ in range(_MOST_STEPS if point.size > self.goal.floor else 0):
            # Strong dyads are held back less, so that their bias does not hide the weak ones.
            before, ridges = point, ridge * np.sqrt((point.s[-1] + 1e-150) / (point.s + 1e-150))
            accuracy = 0.1 if ridge > 1e-3 * density * point.s[-1] else min(0.01, rate**1.5)
            point = self._step(point, ridges, max(accuracy, 0.1 * self.goal.floor / point.size))[0]
            wanted, rate = share * point.size / weakening, point.size / before.size
            stalled = rate > 1 - stall and ridge < 1.2 * wanted
            if point.size <= self.goal.floor or self.spent or stalled:
                break
            if point.oversampling > _PLENTY or ridge < 0.01 * density * point.s[-1]:
                # Once steps work, the ridge must not keep them from converging ever faster.
                ridge = wanted * (min(1 / 30, rate**1.5) if rate < 0.5 else 1)
            else:
                ridge = max(wanted, fall * ridge)
        return point

    def _step(
        self, point: Iterate, ridges: Array, accuracy: float, damping: float = 0
    ) -> tuple[Iterate, int]:
        """The next point, and how often the step was halved. `damping` makes it a Newton step."""
        data, X, r = self.data, point.X, point.rank
        data.meter.report(f"rank {r}, residual {point.size / self.goal.norm:.1e}")

        def by_residual(blocks: Array) -> Array:
            return np.concatenate(data.both_sums(point.residual, *halves(data, blocks)))

        def curvature(step: Array) -> Array:
            image = normal_product(data, X, step)
            image += diagonal * step
            return image - by_residual(step) if damping else image

        diagonal = widened(ridges[None] + damping)
        descent = by_residual(X) - widened(ridges[None]) * X
        precondition = preconditioner(data, X, diagonal[0, :r] + 1e-12 * point.s + 1e-150)
        steps = int(np.clip(self.limit - data.meter.passes, 1, 100))
        step = conjugate_gradients(curvature, precondition, descent, accuracy, steps)
        allowed = point.cost(ridges) + bool(damping) * point.size * self.goal.floor
        for halvings in range(8):
            moved = Iterate.at(data, *halves(data, (X + step / 2**halvings)[:, :r]))
            if moved.cost(ridges) < allowed:
                return moved, halvings
        return point, halvings
