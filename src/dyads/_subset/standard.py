"""From the user's units to the standard problem, and back."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._base.tall import Tall, gathered
from dyads._linalg.tall import lengths as column_lengths
from dyads._matrices.centring import measure_columns
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Adjustment, Storage, constant_column
from dyads._subset.problem import EPS, Problem, Units, View
from dyads._subset.request import Request

_HIGHEST_FLOOR = 1e-4  # a column with fewer digits than this is taken at face value beyond them
_NEAR_ZERO = 8  # a mean of this many spreads costs one digit
_COPY_DISTANCE = 1e-11
_RESIDUAL_CELLS = 1 << 23
_PROBES = 8  # columns ten times further apart than copies pass them all with probability 2e-9


@dataclass(frozen=True)
class Standard:
    problem: Problem  # on the data itself
    view: View
    lengths: Array  # what each predictor was divided by
    centres: Array
    y_length: float
    y_centre: float
    constant: Array  # the predictors that are left out as constant
    copies: Array  # those left out as multiples of an earlier one

    def support(self, units: Units) -> Array:
        return np.sort(self.view.columns[self.problem.columns_of(units)])

    def model(self, columns: Array, x: Array) -> tuple[Array, float]:
        """A coefficient for each predictor, and the intercept, in the user's units."""
        used, coef = self.view.columns[columns], np.zeros(len(self.lengths))
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            coef[used] = x * self.y_length / self.lengths[used]
            return coef, float(self.y_centre - self.centres[used] @ coef[used])

    def residual_squares(self, fits: list[tuple[Array, Array]]) -> list[float]:
        """For each pair of columns and coefficients, on the data itself, where y has length 1."""
        squares: list[float] = []
        n, p = self.view.A.shape
        held = p if isinstance(self.problem.y, Tall) else max(n, p)  # rows that are in memory
        step = int(np.clip(_RESIDUAL_CELLS // held, 1, 64))
        for first in range(0, len(fits), step):
            batch = fits[first : first + step]
            coefs = np.zeros((len(self.lengths), len(batch)))
            for coef, (columns, x) in zip(coefs.T, batch, strict=True):
                coef[self.view.columns[columns]] = x
            residuals = self.view.A.product(coefs) - self.problem.y[:, None]
            squares += (column_lengths(residuals) ** 2).tolist()
        return squares


def standardised(request: Request, storage: Storage, labels: Labels, meter: Meter) -> Standard:
    weights, intercept = request.weights, request.intercept
    columns = measure_columns(storage, weights, labels, meter)
    rows, size = columns.count, np.hypot(columns.mean, columns.spread)
    spread, constant = (columns.spread, columns.constant) if intercept else (size, size == 0)
    with np.errstate(over="ignore"):
        lengths = np.hypot(spread * math.sqrt(rows), math.sqrt(request.ridge))
    lengths[constant] = 1
    for j in np.flatnonzero(np.abs(np.log10(lengths)) > 290)[:1]:
        raise InputError(
            f"The values of {labels.column(j)} are too close to the limits of float64. "
            "Change its units."
        )
    # Data that is stored as BLAS wants it, and lies near zero, is centred after each product.
    plain, offsets = request.values, np.abs(columns.mean[~constant] / spread[~constant])
    if not (
        isinstance(plain, np.ndarray)
        and plain.dtype == np.float64
        and plain.flags.forc
        and offsets.max(initial=0) <= _NEAR_ZERO
    ):
        plain = None
    roots = None if weights is None else np.sqrt(weights)
    by, cancellation = Adjustment(roots, np.where(constant, 0, 1 / lengths)), 1.0
    if intercept:
        storage, rest = (
            (columns.storage, columns.rest) if plain is None else (storage, columns.mean)
        )
        by = replace(by, left=constant_column(storage), right=rest)
        if not storage.traits.opaque:  # an operator's products are rounded before any shift
            offsets = np.abs(rest[~constant] / spread[~constant])
        cancellation = math.hypot(1, offsets.max(initial=0))
    A = Matrix(storage, meter, by, cancellation=cancellation)
    stored, eps = float(np.finfo(storage.dtype).eps) * size / lengths * math.sqrt(rows), A.eps
    floor = np.minimum(stored, _HIGHEST_FLOOR) + (16 + math.sqrt(rows)) * eps

    forced, groups = request.forced, request.groups
    kept = forced | ~(constant | request.excluded)
    order = np.r_[np.flatnonzero(forced), np.flatnonzero(kept & ~forced)]
    y, y_centre, y_length = _response(request.y, weights, intercept)
    y = y if len(y) > len(order) + 1 else gathered(y)  # a wide search holds columns in memory
    correlations = View(A, np.arange(len(kept)), plain).cross(y[:, None])[0]
    copies = np.zeros(len(kept), bool)
    if not request.ridge:  # under a ridge, two copies share the penalty and do better than one
        alone = order[(np.bincount(groups)[groups] == 1)[order] & ~constant[order]]
        copies[_later_copies(View(A, alone, plain), correlations[alone], floor[alone])] = True
        copies &= ~forced
        order = order[~copies[order]]
    starts = np.r_[np.flatnonzero(np.diff(groups[order], prepend=-1)), len(order)]
    problem = Problem(
        Z=(view := View(A, order, plain)),
        y=y,
        penalty=np.where(constant, 0, math.sqrt(request.ridge) / lengths)[order] ** 2,
        floor=floor[order],
        starts=starts,
        forced=len(np.unique(groups[forced])),
        room=rows - intercept,
        grouped=len(starts) <= len(order),
        correlations=correlations[order],
        eps=eps,
    )
    centres = columns.mean * intercept
    left_out = (np.flatnonzero(flags) for flags in (~kept & ~request.excluded, copies))
    return Standard(problem, view, lengths, centres, y_length, y_centre, *left_out)


def _response(y: Array, weights: Array | None, intercept: bool) -> tuple[Array, float, float]:
    """y centred, weighted and at length 1; its centre; and its length before that."""
    y = y if weights is None else np.where(weights > 0, y, 0)
    unit = math.ldexp(1, math.frexp(float(np.abs(y).max()))[1] - 1)
    y, centre = y / unit, 0.0
    for _ in range(2 * intercept):
        mean = float(np.average(y, weights=weights))
        y, centre = y - mean, centre + mean
    y = y if weights is None else y * np.sqrt(weights)
    if np.abs(y).max() <= EPS * abs(centre):
        return 0 * y, centre * unit, 0.0
    length = float(column_lengths(y[:, None])[0])
    return y / length, centre * unit, length * unit


def _later_copies(Z: View, correlations: Array, floor: Array) -> Array:
    """Those of the columns that equal an earlier one, or its negative, to within rounding."""
    near = np.minimum(floor, _COPY_DISTANCE)
    if not (np.diff(np.sort(np.abs(correlations))) <= 2 * near.max(initial=0)).any():
        return Z.columns[:0]
    random, ones = np.random.default_rng(0), constant_column(Z.A.storage)
    if isinstance(ones, Tall):
        marks = Z.cross(ones.gaussian(random, _PROBES)).T
    else:
        marks = Z.cross(random.standard_normal((Z.shape[0], _PROBES))).T
    order = np.argsort(np.abs(marks[:, 0]))
    marks, near = marks[order] * np.sign(marks[order, :1]), near[order]
    apart = np.abs(np.diff(marks, axis=0)).max(axis=1) > near[1:] + near[:-1]
    firsts = np.minimum.reduceat(order, np.flatnonzero(np.r_[True, apart]))
    return np.delete(Z.columns, firsts)
