"""The one standardiser: the means and spreads of columns, and the matrix that they adjust.

Means are taken twice, the second time of what the first left over (the corrected two-pass
algorithm of Chan, Golub and LeVeque, 1983), or once after a shift that makes that needless.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._kernels import sums
from dyads._matrices.dense import Dense
from dyads._matrices.intake import refuse_non_finite
from dyads._matrices.matrix import Matrix
from dyads._matrices.powers import power_below, powers_above, rescue_exponents
from dyads._matrices.protocol import Adjustment, Storage, constant_column, scaled

# Subtracting the mean after a product loses the digits by which it exceeds the spread. Past this
# ratio the storage subtracts it from every number first. A sparse column that far from zero has
# almost no zeros, so shifting it keeps the matrix sparse.
_LARGEST_OFFSET = 100
_LEAST_SQUARES = 2.0**-400
_WIDEST_SCALE = 290  # as a power of ten


def resolution(mean: Array, dtype: Any = np.float64) -> Array:
    """The spread that rounding alone can give a column with this mean. No more is constant.

    That is half a unit in the last place of its type, or two for float64, in which the values
    were probably computed.
    """
    size = np.abs(mean)
    return np.maximum(0.51 * np.spacing(size.astype(dtype)), 2 * np.spacing(size))


@dataclass(frozen=True)
class Columns:
    """A storage, shifted to lie near its mean, and the statistics of its columns."""

    storage: Storage
    shift: Array  # what the storage has subtracted
    rest: Array  # the mean of what is left
    spread: Array  # the root mean square about the mean
    weights: Array | None
    varying: Array | None = None  # columns that are not constant, however small their spread
    products: Array | None = None  # the storage's Gram matrix, if the same pass formed it

    @cached_property
    def mean(self) -> Array:
        return self.shift + self.rest

    @cached_property
    def count(self) -> int:
        """The rows of positive weight."""
        return (
            self.storage.shape[0] if self.weights is None else int(np.count_nonzero(self.weights))
        )

    @cached_property
    def resolution(self) -> Array:
        return resolution(self.mean, self.storage.dtype)

    @cached_property
    def constant(self) -> Array:
        flat = self.spread <= self.resolution
        return flat if self.varying is None else flat & ~self.varying

    @property
    def late_mean(self) -> Array:
        """What is subtracted only after a product. An operator's are rounded before any shift."""
        return self.mean if self.storage.traits.opaque else self.rest

    def sizes(self, centre: bool) -> Array:
        """The root mean squares, about the means if `centre` and otherwise about zero."""
        return self.spread if centre else np.hypot(self.spread, self.mean)

    def unused(self, centre: bool) -> Array:
        """The columns that have nothing left: constant ones if `centre`, and otherwise zeros."""
        return self.constant if centre else self.sizes(centre) == 0

    def unshifted(self, storage: Storage) -> "Columns":
        """The same statistics, for the storage as it was given."""
        shift = np.zeros(len(self.shift))
        return replace(self, storage=storage, shift=shift, rest=self.mean, products=None)

    @cached_property
    def errors(self) -> tuple[Array, Array]:
        """Bounds on the rounding of `rest` and of `spread`, as shares of the spread.

        Each sum, that of the weights too, is off by at most g times the sum of its terms' sizes.
        With ``r = |rest| / spread`` and ``q = sqrt(1 + r^2)``, the mean is then off by g (q + r)
        spreads, and the variance, a difference of two moments, by g q^2 + 2 r g (q + r) of itself.
        """
        # Forming a term takes a few roundings more.
        depth = sums.depth(self.storage.shape[0]) + 4 + self.storage.traits.merge_depth
        g = depth * EPS / 2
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
    with_gram: bool = False,
) -> Columns:
    """Usually one pass; another when a mean dwarfs its spread, or squares leave the range.

    `centre` is a row to subtract first, in place of the one that the storage suggests.
    `with_gram` says that the Gram matrix will be wanted, so the same pass had better form it.
    """
    (m, n), raw, products = storage.shape, storage, None

    def moments(column_scale: Array | None = None) -> tuple[Array, Array]:
        row_scale, ones = None if weights is None else np.sqrt(weights), constant_column(storage)
        return storage.moments(Adjustment(row_scale, column_scale, ones, np.zeros(n)))

    total = m if weights is None else weights.sum()
    shift, move = np.zeros(n), storage.near_centre(weights) if centre is None else centre
    meter.report("measuring the columns")
    for _ in range(3):
        if move is not None:
            shift = (shift + move).astype(raw.dtype).astype(np.float64)  # exact in the kernels
            storage = raw.shifted(shift)
        meter.passes += 1
        if with_gram and weights is None and isinstance(storage, Dense) and storage.is_scored:
            products, first, second = storage.gram_and_moments()
        else:
            first, second = moments()
        # A column of zeros may have underflowed, unless its cells are at hand and say otherwise.
        doubtful = second < _LEAST_SQUARES
        if doubtful.any() and isinstance(storage, Dense) and storage.cells is not None:
            doubtful[doubtful] = storage.cells[:, doubtful].any(axis=0)
        if second.max() < 1 / _LEAST_SQUARES and not doubtful.any():
            rest = first / total
            spread = np.sqrt(np.maximum(second / total - rest**2, 0))
            if not far_from_zero(rest, spread).any():
                break
        exponents = rescue_exponents(second)
        if exponents.any():
            meter.passes += 1
            first, second = moments(np.ldexp(1.0, -exponents))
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
    return Columns(storage, shift, rest, spread, weights, products=products)


def measure_lengths(A: Matrix, labels: Labels) -> Array:
    """The length of each column about zero, which needs no mean and allows complex numbers."""
    with np.errstate(all="ignore"):
        squares = A.column_squares()
        if (exponents := rescue_exponents(squares)).any():
            squares = A.with_columns_times(np.ldexp(1.0, -exponents)).column_squares()
        sizes = np.ldexp(np.sqrt(squares), exponents)
    if not np.isfinite(sizes).all():
        refuse_non_finite(A.storage, labels)
    return np.asarray(sizes)


def measure_cells(
    values: Array, columns: Array, add_up: Callable[[Array], Array], totals: Array, shares: Any = 1
) -> tuple[Array, Array]:
    """Each column's mean and spread, from its observed cells. A constant's spread is zero.

    The cells have these `values`, `columns` and weights (`shares`). `add_up` sums a number for each
    cell by column, and `totals` is that sum of the weights.
    """
    totals = np.where(totals > 0, totals, 1)
    means = add_up(shares * values) / totals
    means += add_up(shares * (values - means[columns])) / totals
    deviations = np.abs(values - means[columns])
    sizes = add_up(shares * deviations) / totals  # so that no square leaves the range
    deviations /= np.where(sizes > 0, sizes, 1)[columns]
    spreads = sizes * np.sqrt(add_up(shares * deviations**2) / totals)
    return means, np.where(spreads > resolution(means), spreads, 0)


def measure_with_gaps(X: Array) -> tuple[Array, Array]:
    """Likewise for an array with NaN in its gaps. An empty column's mean is NaN."""
    seen, units = ~np.isnan(X), power_below(np.fmax.reduce(np.abs(X)))  # sums stay in range
    columns, counts = np.nonzero(seen)[1], seen.sum(axis=0)
    add_up = partial(np.bincount, columns, minlength=X.shape[1])
    means, spreads = measure_cells((X / units)[seen], columns, add_up, counts)
    return np.where(counts > 0, means * units, np.nan), spreads * units


def require_divisors(scale: Array, labels: Labels) -> None:
    for j in np.flatnonzero(np.abs(np.log10(scale)) > _WIDEST_SCALE)[:1].tolist():
        raise InputError(
            f"The spread of {labels.column(j)} is {scale[j]:.1e}, too close to the limits of "
            "float64 to divide by. Change its units."
        )


def standardised(
    columns: Columns, scale: Array | None, labels: Labels, meter: Meter, centre: bool = True
) -> Matrix:
    """``(X - mean) diag(1 / scale)`` without the weights, and with zeros for the unused columns.

    Unless `centre`, zero stands for the mean.
    """
    unused, factors = columns.unused(centre), None
    if scale is not None:
        require_divisors(scale, labels)
    if scale is not None or columns.sizes(centre)[unused].any():
        factors = np.where(unused, 0.0, 1 if scale is None else 1 / scale)
    by = Adjustment(None, factors)
    if centre or columns.shift.any():
        offset = columns.rest if centre else -columns.shift
        by = Adjustment(None, factors, constant_column(columns.storage), offset)
    return Matrix(columns.storage, meter, by)


def centred(
    columns: Columns, scale: Array | None, labels: Labels, meter: Meter, centre: bool = True
) -> Matrix:
    """The `standardised` matrix in moderate units, with its cancellation and its norm.

    That is the norm that it has once the columns' weights are applied.
    """
    A = standardised(columns, scale, labels, meter, centre)
    factors = A.adjustment.column_scale
    sizes, late = (scaled(x, factors) for x in (columns.sizes(centre), columns.late_mean * centre))
    A = A.moderated(float(sizes.max()))
    size, offset = (math.sqrt(sums.dot(x, x)) for x in np.ldexp([sizes, late], -A.exponent))
    cancellation = math.hypot(1, offset / size) if size else 1.0
    norm = size * math.sqrt(columns.count)
    A = Matrix(A.storage, meter, A.adjustment, A.exponent, norm, cancellation)
    if centre and not A.exponent and (G := _centred_gram(columns, factors)) is not None:
        A.remember_gram(G)
    return A


def _centred_gram(columns: Columns, factors: Array | None) -> Array | None:
    """From the storage's own, unless a product in it overflowed, or mattered and underflowed."""
    S, rest = columns.products, columns.rest
    if S is None or not S.diagonal().max() < 1 / _LEAST_SQUARES:
        return None
    G = S - columns.count * np.outer(rest, rest)
    if factors is None:
        return np.asarray(G)
    return G * np.outer(factors, factors) if factors.max() < _LEAST_SQUARES**-0.5 else None


class StandardResponses(NamedTuple):
    """Each field has a column or an entry for each response."""

    units: Array  # powers of two
    B: Array  # the responses over their units, with zeros in the rows of weight zero
    means: Array  # of B, in two rows whose sum has more digits than one number holds
    T: Array  # B less its means, times the roots of the weights


def standard_responses(B: Array, weights: Array | None, centre: bool) -> StandardResponses:
    B = B if weights is None else np.where((weights > 0)[:, None], B, 0)
    units = powers_above(B, most=1000)  # a coefficient near 1 must stay normal when divided by one
    T = B = B / units
    means = np.zeros((2, B.shape[1]))
    for mean in means if centre else ():
        mean[:] = np.average(T, axis=0, weights=weights)
        T = T - mean
    if centre and weights is not None:  # the rounding of the second mean is no variation
        T = np.where(np.abs(T) > 1e-10 * np.abs(means[1]), T, 0)
    return StandardResponses(units, B, means, T if weights is None else scaled(T, np.sqrt(weights)))
