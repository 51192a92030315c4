"""From the user's units to the standard problem, and back."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._kernels.threads import batched
from dyads._linalg.tall import lengths as column_lengths
from dyads._matrices import centring
from dyads._matrices.protocol import Storage
from dyads._matrices.rows import gathered, gaussian_rows
from dyads._subset.problem import ColumnView, SubsetProblem, Terms
from dyads._subset.request import Request

_HIGHEST_FLOOR = 1e-4  # a column with fewer digits than this is taken at face value beyond them
_NEAR_ZERO = 8  # a mean of this many spreads costs one digit
_COPY_DISTANCE = 1e-11
_RESIDUAL_CELLS = 1 << 23
_PROBES = 8  # columns ten times further apart than copies pass them all with probability 2e-9


@dataclass(frozen=True)
class Standardisation:
    problem: SubsetProblem  # on the data itself
    view: ColumnView
    lengths: Array  # what each predictor was divided by
    centres: Array  # in two rows, whose sum has more digits than one number holds
    y_length: float
    y_centre: Fraction
    rows: int
    constant: Array  # the predictors that are left out as constant
    copies: Array  # those left out as multiples of an earlier one
    copy_distance: float  # the farthest that one of them is from it, at unit length

    def support(self, terms: Terms) -> Array:
        return np.sort(self.view.columns[self.problem.columns_of(terms)])

    @property
    def y_rounding(self) -> float:
        """The length of the residual that one unit in the last place of y's centre leaves."""
        return EPS * abs(float(self.y_centre)) / (self.y_length or 1) * math.sqrt(self.rows)

    def model(self, columns: Array, x: Array, dtype: Any = float) -> tuple[Array, float]:
        """A coefficient for each predictor, and the intercept that suits them once rounded."""
        used, coef = self.view.columns[columns], np.zeros(len(self.lengths), dtype)
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            coef[used] = x * self.y_length / self.lengths[used]
        try:
            return coef, float(self._intercept(used, coef))
        except (OverflowError, ValueError):  # it is out of range, or a coefficient is
            return coef, math.nan

    def inverse_model(self, columns: Array, coef: Array, intercept: float) -> tuple[Array, float]:
        """The x of a model, and the length that its intercept's error adds to the residual."""
        used, length = self.view.columns[columns], self.y_length or 1
        if not math.isfinite(intercept):
            return np.full(len(used), np.nan), math.nan
        error = float(Fraction(intercept) - self._intercept(used, coef))
        return coef[used] * self.lengths[used] / length, error / length * math.sqrt(self.rows)

    def _intercept(self, used: Array, coef: Array) -> Fraction:
        """Exactly, since the terms can cancel to far less than their own rounding."""
        terms = zip(*self.centres[:, used].tolist(), coef[used].tolist(), strict=True)
        return self.y_centre - sum((Fraction(a) + Fraction(b)) * Fraction(c) for a, b, c in terms)

    def residual_squares(self, fits: list[tuple[Array, Array]]) -> list[float]:
        """For each pair of columns and coefficients, on the data itself, where y has length 1."""
        squares: list[float] = []
        held = max(self.view.held_rows, self.view.A.shape[1])
        for part in batched(len(fits), int(np.clip(_RESIDUAL_CELLS // held, 1, 64))):
            batch = fits[part]
            coefs = np.zeros((len(self.lengths), len(batch)))
            for coef, (columns, x) in zip(coefs.T, batch, strict=True):
                coef[self.view.columns[columns]] = x
            residuals = self.view.A.product(coefs) - self.problem.y[:, None]
            squares += (column_lengths(residuals) ** 2).tolist()
        return squares


def standardised(
    request: Request, storage: Storage, labels: Labels, meter: Meter
) -> Standardisation:
    weights, intercept = request.weights, request.intercept
    columns = centring.measure_columns(storage, weights, labels, meter)
    rows, size = columns.count, columns.sizes(centre=False)
    spread, constant = columns.sizes(intercept), columns.unused(intercept)
    with np.errstate(over="ignore"):
        lengths = np.hypot(spread * math.sqrt(rows), math.sqrt(request.ridge))
    lengths[constant] = 1
    # Data that is stored as BLAS wants it, and lies near zero, is centred after each product.
    plain, offsets = request.values, np.abs(columns.mean[~constant] / spread[~constant])
    if not (
        isinstance(plain, np.ndarray)
        and plain.dtype == np.float64
        and plain.flags.forc
        and offsets.max(initial=0) <= _NEAR_ZERO
    ):
        plain = None
    read = columns if intercept and plain is None else columns.unshifted(storage)
    A = centring.standardised(read, lengths, labels, meter, intercept)
    # Each column's floor must allow for its own cancellation, so the worst one counts.
    worst = np.abs(read.late_mean[~constant] / spread[~constant]).max(initial=0) * intercept
    A = replace(A if weights is None else A.weighted(weights), cancellation=math.hypot(1, worst))
    stored, eps = float(np.finfo(storage.dtype).eps) * size / lengths * math.sqrt(rows), A.eps
    floor = np.minimum(stored, _HIGHEST_FLOOR) + (16 + math.sqrt(rows)) * eps

    forced, groups = request.forced, request.groups
    kept = forced | ~(constant | request.excluded)
    order = np.r_[np.flatnonzero(forced), np.flatnonzero(kept & ~forced)]
    y, y_centre, y_length = _response(request.y, weights, intercept)
    y = y if len(y) > len(order) + 1 else gathered(y)  # a wide search holds columns in memory
    correlations = ColumnView(A, np.arange(len(kept)), plain).cross(y[:, None])[0]
    copies, apart = np.zeros(len(kept), bool), 0.0
    if not request.ridge:  # under a ridge, two copies share the penalty and do better than one
        alone = order[(np.bincount(groups)[groups] == 1)[order] & ~constant[order]]
        single = ColumnView(A, alone, plain)
        later, apart = _later_copies(single, correlations[alone], floor[alone], request.positive)
        copies[later] = True
        copies &= ~forced
        order = order[~copies[order]]
    starts = np.r_[np.flatnonzero(np.diff(groups[order], prepend=-1)), len(order)]
    problem = SubsetProblem(
        Z=(view := ColumnView(A, order, plain)),
        y=y,
        penalty=np.where(constant, 0, math.sqrt(request.ridge) / lengths)[order] ** 2,
        floor=floor[order],
        starts=starts,
        forced=request.forced_terms,
        room=rows - intercept,
        grouped=len(starts) <= len(order),
        correlations=correlations[order],
        eps=eps,
        positive=request.positive,
    )
    centres = np.array([columns.shift, columns.rest]) * intercept
    left_out = np.flatnonzero(~kept & ~request.excluded), np.flatnonzero(copies), apart
    return Standardisation(problem, view, lengths, centres, y_length, y_centre, rows, *left_out)


def _response(y: Array, weights: Array | None, intercept: bool) -> tuple[Array, Fraction, float]:
    """y centred, weighted and at length 1; its centre; and its length before that."""
    units, _, means, T = centring.standard_responses(y[:, None], weights, intercept)
    y, unit, centre = T[:, 0], float(units[0]), sum(map(Fraction, means[:, 0]), Fraction(0))
    if np.abs(y).max() <= EPS * abs(centre):
        return 0 * y, centre * Fraction(unit), 0.0
    length = float(column_lengths(T)[0])
    return y / length, centre * Fraction(unit), length * unit


def _later_copies(
    Z: ColumnView, correlations: Array, floor: Array, signed: bool
) -> tuple[Array, float]:
    """The columns that equal an earlier one to within rounding, or unless `signed` its negative.

    Also a bound on how far they are from it, beyond the rounding of this test.
    """
    near = np.minimum(floor, _COPY_DISTANCE)
    if not (np.diff(np.sort(np.abs(correlations))) <= 2 * near.max(initial=0)).any():
        return Z.columns[:0], 0.0
    marks = Z.cross(gaussian_rows(Z.A.storage, np.random.default_rng(0), _PROBES)).T
    marks = marks if signed else marks * np.sign(marks[:, :1])
    order = np.argsort(marks[:, 0])
    marks, near = marks[order], near[order]
    apart = np.abs(np.diff(marks, axis=0)).max(axis=1) > near[1:] + near[:-1]
    starts = np.flatnonzero(np.r_[True, apart])
    spread = (np.maximum.reduceat(marks, starts) - np.minimum.reduceat(marks, starts)).max()
    distance = 10 * max(float(spread) - 16 * Z.A.eps, 0)
    return np.delete(Z.columns, np.minimum.reduceat(order, starts)), distance
