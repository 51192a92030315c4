"""The table whose rank is chosen, and its leading singular values at the least cost."""

from dataclasses import dataclass

import numpy as np

from dyads._base.arrays import Array
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._linalg.rank import noise_floor
from dyads._matrices.centring import Columns, centred
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Mode
from dyads._matrices.rows import gathered
from dyads._svd.leading import LeadingVectors
from dyads._svd.solver import SVDSolver

WHOLE_SPECTRUM = 500  # up to this short side, every eigenvalue is found
WIDE_GAP = 2  # the ratio of two eigenvalues, which uneven noise does not explain
_SQUARED_FLOOR = 1e-7
_UNCHECKED_RANGE = 1e-3  # smaller values are measured on the data, since they may be rounding
_NEAR_EDGE = 1.5  # times the largest eigenvalue of even noise
_SETTLED, _ROUGHLY, _PASSES_BETWEEN = 0.015, 0.08, 2


@dataclass(frozen=True)
class StandardisedTable:
    """A table without gaps, centred and scaled as asked."""

    A: Matrix
    rows: float  # that the weights and centring leave, in effect
    columns: int  # that are not constant
    size: int  # the most eigenvalues that can be above zero
    rounding: Array  # of each column's cells, in the units of A
    squares: Array  # the columns' squared lengths
    centred: bool
    advice: tuple[str, ...]

    @staticmethod
    def of(
        columns: Columns,
        labels: Labels,
        meter: Meter,
        center: bool,
        scale: bool,
        A: Matrix | None = None,
    ) -> "StandardisedTable":
        """`A` is that matrix, up to a factor, if the caller has it already."""
        count, weights = columns.count, columns.weights
        sizes, used = columns.sizes(center), ~columns.unused(center)
        divisors = np.where(used & scale, sizes, 1)
        if A is None:
            A = centred(columns, divisors if scale else None, labels, meter, center)
            A = A if weights is None else A.weighted(weights)
        rows = count if weights is None else count**2 / (weights @ weights)
        squares = np.ldexp(used * sizes / divisors, -A.exponent) ** 2
        spreads = np.sort(columns.spread[~columns.constant])
        unlike = not scale and len(spreads) and spreads[-1] > 30 * spreads[len(spreads) // 2]
        advice = "The columns' spreads differ widely. If their units differ, use scale=True."
        return StandardisedTable(
            A,
            max(rows - center, 1),
            int(used.sum()),
            min(count - center, int(used.sum())),
            np.ldexp(used * np.minimum(columns.resolution, 1e-3 * sizes) / divisors, -A.exponent),
            squares * ((A.norm or 0) ** 2 / (squares.sum() or 1)),
            center,
            (advice,) if unlike else (),
        )

    def rank(self, values: Array) -> int:
        """How many of these singular values are above rounding."""
        cells = np.sqrt(self.A.shape[0]) * self.rounding.max() + np.linalg.norm(self.rounding)
        floor = max(noise_floor(self.A, values[0]), cells)
        return int(np.count_nonzero(values[: self.size] > floor))


def method_for(A: Matrix) -> str:
    return "gram" if min(A.shape) <= WHOLE_SPECTRUM else "auto"


def leading_values(solver: SVDSolver, count: int, size: int) -> tuple[Array, LeadingVectors]:
    """The first `count`, and all the others of a small table, of which `size` can be above zero."""
    solver.pauses, whole = True, min(solver.A.shape) <= WHOLE_SPECTRUM
    if solver.tall is solver.A and (rough := solver.rough(count)) is not None:
        values = rough.values if whole else rough.values[:count]
        if values[max(count - 1, whole * size // 2)] > _UNCHECKED_RANGE * values[0]:
            return values, rough
    leading = _settled(solver, count)
    values = leading.values[:count]
    if values[-1] < _UNCHECKED_RANGE * values[0]:
        values, leading = solver.solve(count).triplets.s, solver.leading(count, only=True)
    if not whole or solver.method == "lanczos":
        return values, leading
    others = np.minimum(leading.values[count:], values[-1])
    lost = (others < _SQUARED_FLOOR * values[0]) & (solver.method == "gram")
    return np.concatenate([values, np.where(lost, 0, others)]), leading


def _settled(solver: SVDSolver, count: int) -> LeadingVectors:
    """An iteration pauses once the values have settled, long before those in the noise converge.

    The solver can go on from there.
    """
    A, limit, before, seen = solver.A, solver.limit, np.zeros(1), -1
    solver.limit = A.meter.passes + count // A.traits.width + 2 + A.storage.passes(count, Mode.BOTH)
    try:
        while not (leading := solver.leading(count, only=True)).finished and solver.limit < limit:
            if A.meter.passes > seen and _have_settled(A, leading.values[:count], before):
                break
            before, seen = leading.values[:count], A.meter.passes
            solver.limit += _PASSES_BETWEEN
    finally:
        solver.limit = limit
    return leading


def _have_settled(A: Matrix, values: Array, before: Array) -> bool:
    """Past a wide gap only the first value is needed closely, and no other if that one is noise."""
    gaps = np.flatnonzero(values[:-1] ** 2 > WIDE_GAP * values[1:] ** 2)
    if not gaps.size:
        return bool((values <= before * (1 + _SETTLED)).all())
    k, (m, n) = gaps[-1] + 1, A.shape
    edge = ((A.norm or 0) ** 2 - values[:k] @ values[:k]) * (m**-0.5 + n**-0.5) ** 2
    later = _ROUGHLY if values[k] ** 2 > _NEAR_EDGE * edge else np.inf
    rises = np.where(np.arange(len(values)) <= k, _SETTLED, later)
    return bool((values / (1 + rises) <= before).all())


def right_vectors(solver: SVDSolver, leading: LeadingVectors, k: int) -> Array:
    """Those of the table, whichever side the method worked on."""
    if leading.A.flipped == solver.A.flipped:
        return leading.V[:, :k]
    values = leading.values[:k]
    if k and values[-1] > _UNCHECKED_RANGE * values[0]:
        return np.asarray(gathered(leading.A.product(leading.V[:, :k] / values)))
    return solver.oriented(leading.A, solver.finish(leading, k)).V
