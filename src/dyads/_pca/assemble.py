"""From the axes to the fields of the result, in the user's units and precision."""

from functools import partial
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.labels import counted
from dyads._base.notes import caution, note
from dyads._linalg.tall import scale_columns
from dyads._matrices.matrix import Matrix
from dyads._pca.components import Axes
from dyads._pca.standardised import Standardised


def component_fields(
    data: Standardised, axes: Axes, outliers: tuple[Array, Array], spectrum: Array, whiten: bool
) -> dict[str, Any]:
    """`spectrum` is that of the solver."""
    A, columns, filling, (t_squared, residual) = data.A, data.columns, data.filling, outliers
    dtype, rows, k = data.plain.dtype, columns.count, len(axes.signal)
    with np.errstate(over="ignore", under="ignore"):
        scores, projection = _scores(A, axes, whiten)
        deviations = A.in_user_units(axes.deviations)
        standard_deviations, variances = deviations.astype(dtype), (deviations**2).astype(dtype)
        spread = data.deviations.astype(dtype)
        residual = A.in_user_units(A.in_user_units(residual)).astype(dtype, copy=False)
    if standard_deviations[0] and not np.finfo(dtype).tiny <= variances[0] < np.inf:
        caution(f"The variances do not fit in {dtype}. Use standard_deviations.")
    mean = columns.mean.astype(dtype)
    remainder = (columns.shift - mean) + columns.rest
    if filling:
        empty = filling.empty_rows
        scores[empty] = t_squared[empty] = residual[empty] = mean[filling.empty_columns] = np.nan
    return {
        "k": k,
        "components": np.ascontiguousarray(axes.components.T, dtype),
        "scores": scores.astype(dtype, copy=False),
        "variances": variances,
        "standard_deviations": standard_deviations,
        "variance_ratio": (axes.shares * (rows - 1) / (A.norm or 1) ** 2).astype(dtype),
        "later_ratios": partial(shares_of, spectrum, slice(k, rows - 1), (A.norm or 1) ** 2),
        "rank": int(axes.signal.sum()),
        "mean": mean,
        "mean_remainder": remainder,
        "scale": data.scales,
        "spread": spread,
        "projection": projection,
        "t_squared": t_squared.astype(dtype, copy=False),
        "residual": residual,
        "whiten": whiten,
        "rotation": axes.rotation,
        "correlations": axes.correlations.astype(dtype),
        "gap_model": filling.model if filling else None,
    }


def shares_of(spectrum: Array, places: slice, total: float) -> Array:
    """Of some descending eigenvalues, which may still have to be taken from their Gram matrix."""
    squares = spectrum if spectrum.ndim == 1 else np.linalg.eigvalsh(spectrum)[::-1]
    return np.asarray(np.maximum(squares[places], 0) / total)


def note_noise(count: int) -> None:
    if count:
        note(f"Of these components, {count:,} had no variance above rounding.")


def _scores(A: Matrix, axes: Axes, whiten: bool) -> tuple[Array, Array]:
    """The scores in the user's units, and the projection that gives them."""
    noise = int(np.count_nonzero(~axes.signal))
    if not whiten:
        note_noise(noise)
        return A.in_user_units(axes.scores).astype(A.dtype, copy=False), axes.projection.copy()
    if noise:
        caution(f"Whitening gave zero scores to {counted(noise, 'component')} with no variance.")
    factors = axes.whitening
    scale_columns(axes.scores, factors)
    return axes.scores.astype(A.dtype, copy=False), np.ldexp(axes.projection * factors, -A.exponent)
