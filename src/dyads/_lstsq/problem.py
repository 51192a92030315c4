"""A least-squares problem on columns of unit length, so that nothing depends on their units."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._linalg.orthogonal import gaussian
from dyads._linalg.tall import lengths
from dyads._matrices.centring import (
    Columns,
    centred,
    measure_columns,
    measure_lengths,
    require_divisors,
    standard_responses,
)
from dyads._matrices.dense import Dense
from dyads._matrices.intake import can_scan
from dyads._matrices.matrix import Matrix
from dyads._matrices.operator import Operator
from dyads._matrices.protocol import Storage

_SAMPLES = 16  # products from which a large operator's column lengths are estimated
_MOST_ASSUMED = 1e-3  # of a column's spread: noise beyond its type's own rounding


@dataclass(frozen=True, kw_only=True)
class UnitColumns:
    """Z is the data, weighted, centred if there is an intercept, and divided by `lengths`.

    A column that is not `active` is zero in Z.
    """

    Z: Matrix
    lengths: Array
    active: Array
    ridge: float
    stored: Storage
    weights: Array | None
    columns: Columns | None  # with an intercept
    computed: bool = False  # the entries come from an operator's products, with their rounding
    noise: Array | None = None  # the length of each column's error, if it was computed

    @property
    def penalty(self) -> Array:
        """As a column."""
        return np.asarray(math.sqrt(self.ridge) / self.lengths[:, None])

    @cached_property
    def rows(self) -> int:
        """Those of positive weight."""
        return self.Z.shape[0] if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def mean(self) -> Array:
        return np.zeros(len(self.lengths)) if self.columns is None else self.columns.mean

    @property
    def offsets(self) -> Array:
        """How many times longer each column was before it was centred."""
        return np.hypot(1, np.where(self.active, self.mean, 0) / self.lengths * self.rows**0.5)

    def rounding(self, largest: float, offsets: Any) -> tuple[Any, float]:
        """How far the data's rounding, and that of arithmetic, can have moved a column of Z.

        Z's norm is `largest`. Centring magnifies the first part, which follows the `offsets`. For
        float64 it covers a trip through text with 15 digits.
        """
        short, long = sorted(self.Z.shape)
        arithmetic = EPS * self.Z.cancellation * (8 * math.sqrt(min(long, 1e4)) + short)
        eps = float(np.finfo(self.Z.dtype).eps)
        steps = 32 if eps == EPS else 16 if self.computed else 2
        return steps * eps * largest * offsets, arithmetic * largest

    def noise_floors(self, largest: float) -> Array:
        """For each column, what `rounding` and any `noise` come to."""
        data, arithmetic = self.rounding(largest, self.offsets)
        data = np.minimum(data, _MOST_ASSUMED)
        if self.columns is not None:
            certain = np.where(self.active, self.columns.resolution, 0) / self.lengths
            data = np.maximum(data, certain * self.rows**0.5)
        if self.noise is not None:
            data = data + self.noise * self.active / self.lengths
        return np.asarray(data + arithmetic)


@dataclass(frozen=True, kw_only=True)
class LstsqProblem(UnitColumns):
    """Minimise ``|T - Z Y|^2 + |penalty * Y|^2``, column by column of T.

    T is the responses, weighted and centred as Z is, and divided by `units`. So the user's
    coefficients are ``X * units`` with ``X = Y / lengths``.
    """

    T: Array
    units: Array  # powers of two
    B: Array  # the responses over `units`, but otherwise as they were given
    level: Array  # the mean that T lost

    @cached_property
    def response_lengths(self) -> Array:
        """Of T's columns."""
        return lengths(self.T)

    @property
    def uncentred_lengths(self) -> Array:
        """Of T's columns before they lost their means."""
        return np.asarray(np.hypot(self.response_lengths, self.level * math.sqrt(self.rows)))

    def response(self, j: int) -> "LstsqProblem":
        """The problem of that one alone."""
        one = slice(j, j + 1)
        return replace(
            self, T=self.T[:, one], units=self.units[one], B=self.B[:, one], level=self.level[one]
        )


def pose(
    storage: Storage,
    B: Array,
    weights: Array | None,
    ridge: float,
    intercept: bool,
    labels: Labels,
    meter: Meter,
    *,
    as_array: bool = False,
    noise: Array | None = None,
) -> LstsqProblem:
    """Read the data once, to refuse NaN and infinity and to measure its columns.

    `as_array` replaces an operator by the array of its entries. Columns that were computed come
    with their `noise`, and one that is no longer than that counts as zero.
    """
    computed = storage.traits.opaque
    if isinstance(storage, Operator):
        meter.passes += 2
        storage.probe()
        if as_array:
            storage = _entries(storage, meter)
    columns, (units, B, means, T) = None, standard_responses(B, weights, intercept)
    if intercept:
        columns = measure_columns(storage, weights, labels, meter)
        active = ~columns.constant
        sizes = np.where(active, columns.spread * math.sqrt(columns.count), 1)
        Z = centred(columns, sizes, labels, meter)
    else:
        Z = Matrix(storage, meter)
        sizes = _column_lengths(Z if weights is None else Z.weighted(weights), labels)
        active = sizes > (0 if noise is None else noise)
        sizes[~active] = 1
        require_divisors(sizes, labels)
        Z = Z.with_columns_times(active / sizes)
    if weights is not None:
        Z = Z.weighted(weights)
    return LstsqProblem(
        Z=Z,
        lengths=sizes,
        active=active,
        ridge=ridge,
        stored=storage,
        weights=weights,
        columns=columns,
        computed=computed,
        noise=noise,
        T=T,
        units=units,
        B=B,
        level=means.sum(axis=0),
    )


def _entries(operator: Operator, meter: Meter) -> Dense:
    meter.report("reading the operator's entries")
    meter.passes += 1
    whole = np.empty(operator.shape, operator.dtype)
    for first, block in operator.row_blocks(0, len(whole), len(whole)):
        whole[first : first + len(block)] = block
    return Dense(whole)


def _column_lengths(A: Matrix, labels: Labels) -> Array:
    A.meter.report("measuring the columns")
    return measure_lengths(A, labels) if can_scan(A.storage) else _estimated_lengths(A)


def _estimated_lengths(A: Matrix) -> Array:
    """Those near the typical length are given that one, since their differences are noise."""
    samples = gaussian(np.random.default_rng(0), A.shape[0], _SAMPLES, np.dtype(float))
    sizes = lengths(A.adjoint_product(samples), axis=1) / math.sqrt(_SAMPLES)
    typical = np.median(sizes[sizes > 0]) if sizes.any() else 0
    return np.where((sizes > typical / 4) & (sizes < 3 * typical), typical, sizes)
