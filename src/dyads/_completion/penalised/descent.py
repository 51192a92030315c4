"""Minimising ``|residual|^2 / 2 + penalty |L|_*`` over L = U V' and unpenalised offsets.

The nuclear norm is the least ``(|U|^2 + |V|^2) / 2`` over the factorisations of L (Srebro, Rennie
and Jaakkola, 2005). That form is not convex, but a stationary point of it is the global optimum
unless the residual has a singular value above the penalty, and then that dyad is the one to add
(Burer and Monteiro, 2005).

Each round changes the rank, and then takes conjugate gradient steps (Polak and Ribière, 1969). The
objective is a quartic along any line, so each step goes to the exact minimum.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._base.memory import require_memory
from dyads._completion.blocks import widened
from dyads._completion.jacobian import halves, singular_form
from dyads._completion.observed import Observed, Pair
from dyads._completion.residual import leading_triplets

_BATCH = 4
_FIRST_STEPS, _MOST_STEPS = 12, 400  # in a round
_FALL = 0.4  # of the working penalty, from one round to the next
_MOST_IDLE_ROUNDS = 12


class Point(NamedTuple):
    """``U diag(s) V' + a 1' + 1 b'``, with orthonormal U and V."""

    U: Array
    s: Array
    V: Array
    offsets: Pair

    @staticmethod
    def empty(shape: tuple[int, int]) -> "Point":
        m, n = shape
        return Point(np.zeros((m, 0)), np.zeros(0), np.zeros((n, 0)), (np.zeros(m), np.zeros(n)))

    def blocks(self, by_row: Array, by_column: Array, one: float = 1.0) -> Pair:
        """(U, a, 1) and (V, 1, b), with the factors times these weights."""
        (a, b), U, V = self.offsets, self.U * by_row, self.V * by_column
        return np.c_[U, a, np.full(len(a), one)], np.c_[V, np.full(len(b), one), b]

    def values(self, cells: Observed) -> Array:
        return cells.dots(*self.blocks(self.s, np.ones(len(self.s))))


@dataclass
class PenalisedDescent:
    data: Observed
    point: Point
    offsets: bool
    most: int  # dyads
    limit: float  # on the meter's passes
    random: np.random.Generator
    floor: float  # an objective that is all rounding
    effort: int = 3  # Lanczos steps in each look for more dyads
    _next: Array | None = None  # the last look's vectors, which start the next

    @property
    def spent(self) -> bool:
        return self.data.meter.passes >= self.limit

    def largest_penalty(self) -> float:
        """Fit the offsets alone, and return about the least penalty at which no dyad is added."""
        self._descend(0.0, 1e-6, _MOST_STEPS)
        return float(self._candidates(self._residual(), 1)[1][0])

    def leading_vectors(self) -> Array:
        """About the residual's leading right vectors, outside the span of the factors."""
        return self._candidates(self._residual(), min(_BATCH, *self.data.shape))[2]

    def solve(self, penalty: float, tol: float, start: float = 0.0) -> None:
        """Until the gap should be under `tol`. The penalty falls to its value from `start`."""
        working, batch, steps = max(start * _FALL, penalty), _BATCH, _FIRST_STEPS
        best, idle, first = np.inf, 0, True
        while not self.spent and idle < _MOST_IDLE_ROUNDS:
            residual, point = self._residual(), self.point
            slope, gap = self._slope(residual, working)
            settled = working == penalty and gap <= tol
            margin = tol if settled else slope / 4
            added, dropped = self._change_rank(residual, working, batch, margin, not first)
            if settled and not added:
                self.point = point
                return
            self.data.meter.report(f"rank {len(point.s)}, penalty {working:.3g}, slope {slope:.1e}")
            idle = 0 if gap < best or working > penalty or added > dropped else idle + 1
            best = min(best, gap) if working == penalty else best
            growing = added == batch or working > penalty
            batch, steps = (
                max(2 * added, _BATCH),
                _FIRST_STEPS if growing else min(2 * steps, _MOST_STEPS),
            )
            fall = max(0.1 if growing else 0.01 if added else 1e-4, 0.7 * tol / (gap or 1))
            self._descend(working, min(fall, 0.1), steps)
            working, first = max(working * _FALL, penalty), False

    def adapt(self, penalty: float) -> None:
        """Go nearly to the optimum from that of a few more cells, which needs no new dyad."""
        self._descend(penalty, 0.02, _MOST_STEPS)

    def _residual(self) -> Array:
        return self.data.values - self.point.values(self.data)

    def _slope(self, residual: Array, penalty: float) -> tuple[float, float]:
        """How far R V and R' U are from the penalty times U and V, and about what gap is left."""
        data, (U, s, V, _), r = self.data, self.point, len(self.point.s)
        blocks = (widened(np.c_[X, np.ones(len(X))]) for X in (U, V))
        sums = np.concatenate(data.both_sums(residual, *blocks))
        misses = sums[:, :r] / penalty - np.concatenate([U, V])
        slope, term = float(np.linalg.norm(misses, axis=0).max(initial=0)), penalty * s.sum()
        # The offsets' errors count only squared, but they are the slowest to go.
        of_offsets = (
            100
            * self.offsets
            * np.sum(sums[:, r] ** 2 / np.maximum(np.concatenate(data.counts), 1))
        )
        return slope, float(
            (slope * term + of_offsets) / (term + residual @ residual / 2 + self.floor)
        )

    def _candidates(self, residual: Array, count: int) -> tuple[Array, Array, Array]:
        """The leading triplets of the residual, outside the span of the factors."""
        bases = self.point.U, self.point.V

        def outside(axis: int, B: Array) -> Array:
            return B - bases[axis] @ (bases[axis].T @ B)

        found = leading_triplets(
            self.data, residual, count, self.random, outside, self._next, self.effort
        )
        self._next = found[0 if self.data.long_axis else 2]
        return found

    def _change_rank(
        self, residual: Array, penalty: float, batch: int, margin: float, dropping: bool
    ) -> tuple[int, int]:
        """Add dyads above the penalty, and drop those that are best at zero. Returns how many.

        With the others held, the best weight of u v' is ``s + (u'R v - penalty) / |u v'|^2``,
        where the norm is over the observed cells.
        """
        data, (U, s, V, offsets), r = self.data, self.point, len(self.point.s)
        if room := min(batch, self.most - r):
            P, values, Q = self._candidates(residual, room)
            new = values > penalty * (1 + margin)
            U, s, V = np.c_[U, P[:, new]], np.append(s, np.zeros(new.sum())), np.c_[V, Q[:, new]]
        job = f"Rank {len(s):,} for a {len(U):,} x {len(V):,} matrix"
        require_memory(100 * sum(data.shape) * (len(s) + 8), job, "Raise the penalty.")
        pull = np.sum(U * data.sums(0, V, residual)[:, : len(s)], axis=0) - penalty
        seen = np.sum(U**2 * data.sums(0, V**2)[:, : len(s)], axis=0)
        best = s + pull / np.maximum(seen, 1e-300)
        kept = (best > 0) | ((np.arange(len(s)) < r) & (not dropping))
        s = np.append(s[:r], best[r:])
        self.point = Point(U[:, kept], s[kept], V[:, kept], offsets)
        return int(kept[r:].sum()), int(r - kept[:r].sum())

    def _descend(self, penalty: float, fall: float, steps: int) -> None:
        """Until the preconditioned gradient has fallen to this share of itself."""
        data, r, root = self.data, len(self.point.s), np.sqrt(self.point.s)
        X = widened(np.concatenate(self.point.blocks(root, root, float(self.offsets))))
        factors, ridge = (
            halves(data, X),
            widened(np.full((1, r + 2), penalty) * (np.arange(r + 2) < r)),
        )
        curvature = np.concatenate([data.sums(a, factors[1 - a] ** 2) for a in (0, 1)]) + ridge
        inverse = 1 / np.where(curvature > 0, curvature, np.inf)
        inverse[: data.shape[0], r + 1] = inverse[data.shape[0] :, r] = 0  # the ones stay ones
        residual = data.values - data.dots(*factors)
        direction, z, size, first = np.zeros(X.shape), np.zeros(X.shape), np.inf, None
        for _ in range(steps):
            held = X * ridge
            descent = np.concatenate(data.both_sums(residual, *factors))
            descent -= held
            overlap, before = np.vdot(descent, z), size
            size = np.vdot(descent, np.multiply(descent, inverse, out=z))
            first = first or size
            if not size > fall**2 * first or self.spent:
                break
            direction *= max((size - overlap) / before, 0)
            direction += z
            moves = halves(data, direction)
            linear, square = data.changes(factors, moves), data.dots(*moves)
            length = np.vdot(direction, direction) - np.sum(direction[:, r : r + 2] ** 2)
            bend = linear @ linear - 2 * residual @ square + penalty * length
            cross, top = float(linear @ square), float(square @ square)
            t = _least_of_quartic(np.vdot(descent, direction), bend, cross, top)
            X += np.multiply(direction, t, out=held)
            residual -= t * linear + t * t * square
        self.point = self._tidied(*halves(data, X[:, : r + 2]))

    def _tidied(self, A: Array, B: Array) -> Point:
        """The same values at the least penalty. An empty row or column gets the mean offset."""
        r, seen = A.shape[1] - 2, [counts > 0 for counts in self.data.counts]
        U, V, a, b = A[:, :r] * seen[0][:, None], B[:, :r] * seen[1][:, None], A[:, r], B[:, r + 1]
        if self.offsets:
            u, v = U[seen[0]].mean(axis=0), V[seen[1]].mean(axis=0)
            a, b = a + U @ v - u @ v, b + V @ u
            U[seen[0]] -= u
            V[seen[1]] -= v
            level = a[seen[0]].mean()
            a, b = np.where(seen[0], a - level, 0), np.where(seen[1], b, b[seen[1]].mean()) + level
        U, s, V = singular_form(U, V) if r else (U, np.zeros(0), V)
        kept = s > 1e-15 * s.max(initial=0)
        return Point(U[:, kept], s[kept], V[:, kept], (a, b))


def _least_of_quartic(slope: float, bend: float, cross: float, top: float) -> float:
    """The t that minimises ``-slope t + bend t^2 / 2 + cross t^3 + top t^4 / 2``.

    Its turning points are found as 1 / t, which keeps the digits of a short step.
    """
    inverses = np.roots([-slope, bend, 3 * cross, 2 * top]).real
    t = np.append(1 / inverses[np.abs(inverses) > 1e-30 * np.abs(inverses).max(initial=0)], 0)
    return float(t[np.argmin(t * (-slope + t * (bend / 2 + t * (cross + t * top / 2))))])
