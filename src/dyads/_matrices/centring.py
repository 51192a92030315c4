"""Column means and spreads, and the centred matrix as a lazy view."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._kernels import sums
from dyads._matrices.intake import moderated, refuse_non_finite, rescue_exponents
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Adjustment, Storage, constant_column

# Subtracting the mean after a product loses the digits by which it exceeds the spread. Past this
# ratio the storage subtracts it from every number first. A sparse column that far from zero has
# almost no zeros, so shifting it keeps the matrix sparse.
_LARGEST_OFFSET = 100
_WIDEST_SCALE = 290  # as a power of ten


@dataclass(frozen=True)
class Columns:
    """A storage, shifted to lie near its mean, and the statistics of its columns."""

    storage: Storage
    shift: Array  # what the storage has subtracted
    rest: Array  # the mean of what is left
    spread: Array  # the root mean square about the mean
    weights: Array | None
    varying: Array | None = None  # columns that are not constant, however small their spread

    @property
    def mean(self) -> Array:
        return self.shift + self.rest

    @property
    def count(self) -> int:
        """The rows of positive weight."""
        return (
            self.storage.shape[0] if self.weights is None else int(np.count_nonzero(self.weights))
        )

    @property
    def resolution(self) -> Array:
        """The spread that rounding alone can give a column as far from zero as this one.

        That is half a unit in the last place of its type, or two for float64, in which the values
        were probably computed.
        """
        size = np.abs(self.mean)
        stored = np.spacing(size.astype(self.storage.dtype))
        return np.maximum(0.51 * stored, 2 * np.spacing(size))

    @property
    def constant(self) -> Array:
        flat = self.spread <= self.resolution
        return flat if self.varying is None else flat & ~self.varying

    @property
    def errors(self) -> tuple[Array, Array]:
        """Bounds on the rounding of `rest` and of `spread`, as shares of the spread.

        Each sum, that of the weights too, is off by at most g times the sum of its terms' sizes.
        With ``r = |rest| / spread`` and ``q = sqrt(1 + r^2)``, the mean is then off by g (q + r)
        spreads, and the variance, a difference of two moments, by g q^2 + 2 r g (q + r) of itself.
        """
        m, place = self.storage.shape[0], self.storage.traits.place
        depth = sums.depth(m) + 4  # forming a term takes a few roundings more
        if place is not None:  # where a library chooses the order, errors grow like a random walk
            depth += getattr(place, "depth", math.sqrt(m))
        g = depth * float(np.finfo(np.float64).eps) / 2
        r = np.abs(self.rest) / np.where(self.constant, np.inf, self.spread)
        q = np.hypot(1, r)
        return g * (q + r), g * (q**2 / 2 + r * (q + r))


def far_from_zero(mean: Array, spread: Array) -> Array:
    return np.abs(mean) > _LARGEST_OFFSET * spread


def measure_columns(
    storage: Storage,
    weights: Array | None,
    labels: Labels,
    meter: Meter,
    centre: Array | None = None,
) -> Columns:
    """Usually one pass; another when a mean dwarfs its spread, or squares leave the range.

    `centre` is a row to subtract first, in place of the one that the storage suggests.
    """
    (m, n), raw, ones = storage.shape, storage, constant_column(storage)
    by = Adjustment(None if weights is None else np.sqrt(weights), None, ones, np.zeros(n))
    total = m if weights is None else weights.sum()
    shift, move = np.zeros(n), storage.near_centre(weights) if centre is None else centre
    meter.report("measuring the columns")
    for _ in range(3):
        if move is not None:
            shift = (shift + move).astype(raw.dtype).astype(np.float64)  # exact in the kernels
            storage = raw.shifted(shift)
        meter.passes += 1
        first, second = storage.moments(by)
        exponents = rescue_exponents(second)
        if exponents.any():
            meter.passes += 1
            first, second = storage.moments(replace(by, column_scale=np.ldexp(1.0, -exponents)))
        if not np.isfinite(second).all():
            refuse_non_finite(raw, labels)
        rest = first / total
        spread = np.sqrt(np.maximum(second / total - rest**2, 0))
        far = far_from_zero(rest, spread)
        least = (spread > 0) * np.finfo(np.float64).smallest_subnormal  # zero means no variation
        rest, spread = np.ldexp(rest, exponents), np.maximum(np.ldexp(spread, exponents), least)
        if not far.any():
            break
        move = np.where(far, rest, 0)
    return Columns(storage, shift, rest, spread, weights)


def require_divisors(scale: Array, labels: Labels) -> None:
    for j in np.flatnonzero(np.abs(np.log10(scale)) > _WIDEST_SCALE)[:1].tolist():
        raise InputError(
            f"The spread of {labels.column(j)} is {scale[j]:.1e}, too close to the limits of "
            "float64 to divide by. Change its units."
        )


def centred(columns: Columns, scale: Array | None, labels: Labels, meter: Meter) -> Matrix:
    """``(X - mean) diag(1 / scale)``, with zeros for the constant columns.

    Its `norm` is the one that it has once the columns' weights are applied.
    """
    spread, rest, factors = columns.spread, columns.rest, None
    if scale is not None:
        require_divisors(scale, labels)
    if scale is not None or spread[columns.constant].any():
        factors = np.where(columns.constant, 0.0, 1 if scale is None else 1 / scale)
        spread, rest = spread * factors, rest * factors
    adjustment = Adjustment(None, factors, constant_column(columns.storage), columns.rest)
    A = moderated(Matrix(columns.storage, meter, adjustment), float(spread.max()))
    if columns.storage.traits.opaque:  # its products were rounded before any shift
        rest = columns.mean * (1 if factors is None else factors)
    size, offset = (float(np.linalg.norm(np.ldexp(x, -A.exponent))) for x in (spread, rest))
    cancellation = float(np.hypot(1, offset / size)) if size else 1.0
    return replace(A, norm=size * np.sqrt(columns.count), cancellation=cancellation)
