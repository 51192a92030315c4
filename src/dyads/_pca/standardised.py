"""The table whose SVD gives the components: centred, scaled and weighted."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted
from dyads._base.notes import caution, note
from dyads._base.progress import Meter
from dyads._completion.filling import Filling, measured
from dyads._matrices.centring import Columns, centred, measure_columns
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Storage
from dyads._pca.certify import standardising_error
from dyads._pca.gaps import caution_unscored, with_gap_covariance
from dyads._svd.options import SVDOptions

_WIDEST_SINGLE = 35  # as a power of ten: float32 loses digits below 1e-38
_NEGLIGIBLE = 0.01  # the share of the tolerance that leaving out columns may use
_NEARLY_FULL = 2  # a column whose mean is so many spreads is zero in at most a fifth of its rows


@dataclass(frozen=True)
class Standardised:
    columns: Columns
    filling: Filling | None  # of the gaps, if there are any
    scale: bool
    deviations: Array  # the columns' standard deviations
    scales: Array  # what they were divided by, as the result holds it
    plain: Matrix  # centred and scaled
    A: Matrix  # and weighted, with more rows for the uncertainty of the gaps
    coarse: bool  # some integers were too long for float64


def standardised(
    storage: Storage,
    weights: Array | None,
    labels: Labels,
    scale: bool,
    options: SVDOptions,
    meter: Meter,
    with_gram: bool = False,
) -> Standardised:
    columns, filling = measured(storage, weights, labels, options, meter, with_gram=with_gram)
    if filling is None:
        columns = _to_tolerance(columns, storage, scale, options.tol, labels, meter)
    else:
        cells, share = (
            counted(filling.cells, "missing cell"),
            filling.cells / np.prod(storage.shape),
        )
        factors = counted(filling.model.loadings.shape[1], "factor")
        note(f"The gaps ({cells}, {share:.1%}) were modelled with {factors}.")
        caution_unscored(filling.empty_rows, labels)
    _note_unused(columns, labels, filling)
    coarse, rows = _note_long_integers(columns, labels), columns.count
    deviations = columns.spread * np.sqrt(rows / (rows - 1))
    divisors = np.where(columns.constant | (not scale), 1, deviations)
    _require_operator_range(storage, divisors, labels)
    plain = centred(columns, divisors if scale else None, labels, meter)
    A = plain if columns.weights is None else plain.weighted(columns.weights)
    A = A if filling is None else with_gap_covariance(A, filling, divisors)
    scales = _stored_scales(divisors, storage.dtype)
    return Standardised(columns, filling, scale, deviations, scales, plain, A, coarse)


def _to_tolerance(
    columns: Columns, storage: Storage, scale: bool, tol: float, labels: Labels, meter: Meter
) -> Columns:
    """The columns, such that standardising them uses only a small part of the tolerance.

    The largest singular value is at least the length of the longest column, so shares of the
    largest spread bound shares of that value.
    """
    tol = max(tol, float(np.finfo(storage.dtype).eps))
    columns = _with_varying(columns, scale, tol)
    far = (np.abs(columns.rest) / _NEARLY_FULL > columns.spread) & ~columns.constant
    if not far.any() or sum(standardising_error(columns, scale)[1:]) <= tol / 4:
        return columns
    centre = np.where(far, columns.mean, columns.shift)
    columns = measure_columns(storage, columns.weights, labels, meter, centre)
    return _with_varying(columns, scale, tol)


def _with_varying(columns: Columns, scale: bool, tol: float) -> Columns:
    """Unscaled, a column that varies in its last digit is constant only if the rest dwarfs that."""
    if scale or not (flat := columns.constant & (columns.spread > 0)).any():
        return columns
    share = _NEGLIGIBLE * tol / np.sqrt(np.count_nonzero(flat))
    return replace(columns, varying=columns.spread / columns.spread.max() > share)


def _require_operator_range(storage: Storage, divisors: Array, labels: Labels) -> None:
    """An operator is handed vectors over the scales, and returns their multiples, in its type."""
    if not (storage.traits.opaque and storage.dtype == np.float32):
        return
    for j in np.flatnonzero(np.abs(np.log10(divisors)) > _WIDEST_SINGLE)[:1].tolist():
        raise InputError(
            f"The spread of {labels.column(j)} is {divisors[j]:.1e}, too close to the limits of "
            "float32 for an operator's products to be divided by it. Change its units."
        )


def _stored_scales(divisors: Array, dtype: np.dtype[Any]) -> Array:
    """In the type of answers, unless it cannot hold all their digits."""
    limits = np.finfo(dtype)
    fits = (divisors >= limits.tiny) & (divisors <= limits.max)
    return divisors.astype(dtype) if fits.all() else divisors


def _note_unused(columns: Columns, labels: Labels, filling: Filling | None) -> None:
    constant = columns.constant & ~filling.empty_columns if filling else columns.constant
    if columns.constant.all():
        caution("Every column is constant, so the components mean nothing.")
    else:
        note_constant(np.flatnonzero(constant), labels)


def note_constant(columns: Array, labels: Labels) -> None:
    if len(columns):
        note(f"Constant columns, which no component uses: {labels.columns(columns.tolist())}.")


def _note_long_integers(columns: Columns, labels: Labels) -> bool:
    """Whether there are any, such as timestamps in nanoseconds."""
    size = np.abs(columns.mean)
    coarse = (size > 2.0**53) & (size < 2.0**64) & (columns.spread < 1e8 * columns.resolution)
    if coarse.any():
        note(
            f"Integers above 2**53 are rounded to float64, which can change the variance of "
            f"columns {labels.columns(np.flatnonzero(coarse).tolist())}. Subtract an offset first."
        )
    return bool(coarse.any())
