"""From the triplets of the centred data to components, scores and outlier scores.

Rows are scored by the T² of Hotelling (1931), and by the squared residual, which is the Q of
Jackson and Mudholkar (1979).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import ConvergenceWarning
from dyads._base.notes import caution, note
from dyads._linalg.rank import noise_floor
from dyads._linalg.signs import sign_factors
from dyads._linalg.tall import rests, scale_columns, scaled_row_squares, times
from dyads._matrices.centring import Columns
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import constant_column, scaled
from dyads._pca.rotation import promax, varimax
from dyads._svd.certify import Triplets
from dyads._svd.remainder import is_affordable, row_remainders

# A row's residual is its squared length less its scores', unless many rows keep less than this.
CANCELLING, MOST_CANCELLED = 1e-7, 0.01
_COLLAPSED = (
    "Promax would make the components nearly coincide, so varimax was used. Columns of very "
    "unequal spread do that: try scale=True."
)


@dataclass(frozen=True)
class Axes:
    """Components and scores in the units of the centred matrix, before any whitening."""

    components: Array  # n x k
    projection: Array  # n x k
    scores: Array
    deviations: Array
    shares: Array  # the parts of the total variance, which add up even for correlated scores
    correlations: Array
    signal: Array  # which components are above the noise floor
    rotation: str | None = None

    @property
    def whitening(self) -> Array:
        """The factors that give the scores unit variance, or zero where they are noise."""
        return np.asarray(self.signal / np.where(self.signal, self.deviations, 1))


def principal_axes(A: Matrix, rows: Matrix, columns: Columns, triplets: Triplets) -> Axes:
    """`rows` is A without its weights. This takes over the memory of the triplets."""
    s, V = triplets.s, triplets.V
    if columns.weights is not None:
        scores = rows.product(V)
    elif triplets.AV is not None:
        scores = triplets.AV
    else:
        scores = triplets.U
        scale_columns(scores, s)
    # The data's own rounding is proportional to its distance from zero, which centring hides.
    steps = scaled(np.where(columns.constant, 0, columns.resolution), rows.adjustment.column_scale)
    if rows.adjustment.row_scale is not None:  # the other half of a change of units
        steps = steps * rows.adjustment.row_scale.max()
    rounding = (np.sqrt(columns.count) + np.sqrt(len(V))) * np.linalg.norm(V.T * steps, axis=1)
    signal = s > np.maximum(noise_floor(A, s[0]), rounding)
    deviations = s / np.sqrt(columns.count - 1)
    projection = np.where(columns.constant[:, None], 0, V)
    return Axes(V, projection, scores, deviations, deviations**2, np.eye(len(s)), signal)


def outlier_scores(
    rows: Matrix, axes: Axes, lengths: Array | None = None, spanned: bool = False
) -> tuple[Array, Array]:
    """Hotelling's T² and the squared residual of each row, from unrotated axes.

    `lengths` holds the rows' squared lengths, if they are known. `spanned` says that the
    components leave nothing of any row.
    """
    scores = axes.scores
    t_squared = scaled_row_squares(scores, axes.whitening)
    if spanned or scores.shape[1] == rows.shape[1]:
        return t_squared, constant_column(rows.storage, 0.0)
    if lengths is not None:
        return t_squared, _residuals(rows, scores, axes.components, lengths)
    return t_squared, rows.by_chunks(_residuals, scores, axes.components)


def _residuals(rows: Matrix, scores: Array, components: Array, known: Any = None) -> Array:
    lengths = rows.row_squares() if known is None else known
    residual, cancelled = rests(lengths, scores, CANCELLING)
    if cancelled > MOST_CANCELLED and is_affordable(rows):
        return row_remainders(rows, scores, components.T)
    return residual


def rotated(axes: Axes, rotation: str) -> Axes:
    """Rotate the loadings of the components that carry signal, and sort those by variance."""
    chosen = np.flatnonzero(axes.signal)
    if len(chosen) < 2:
        note("There are fewer than two components, so the rotation changes nothing.")
        return replace(axes, rotation=rotation)
    V, deviations = axes.components[:, chosen], axes.deviations[chosen]
    T, settled = varimax(V * deviations)
    if rotation == "promax":
        if (oblique := promax(V * deviations @ T)) is not None:
            T = T @ oblique
        else:
            rotation = "varimax"
            caution(_COLLAPSED)
    if not settled:
        caution("The rotation had not settled at its limit.", ConvergenceWarning)
    # The loadings become V diag(deviations) T, and the standardised scores are turned by T^-T.
    lengths = np.linalg.norm(T * deviations[:, None], axis=0)
    order = np.argsort(-lengths, kind="stable")
    T, lengths = T[:, order], lengths[order]
    T = T * sign_factors((V * deviations) @ T)
    block, k = np.ix_(chosen, chosen), len(axes.signal)
    to_components, to_scores, correlations = np.eye(k), np.eye(k), np.eye(k)
    to_components[block] = T * deviations[:, None] / lengths
    # The inverse transpose, by its formula: unequal deviations make the matrix ill conditioned.
    to_scores[block] = np.linalg.inv(T).T / deviations[:, None] * lengths
    if rotation == "promax":
        correlations[block] = np.linalg.inv(T.T @ T)
    new_deviations = axes.deviations.copy()
    new_deviations[chosen] = lengths
    loadings = to_components * new_deviations
    return Axes(
        components=axes.components @ to_components,
        projection=axes.projection @ to_scores,
        scores=times(axes.scores, to_scores),
        deviations=new_deviations,
        shares=np.diag(correlations @ loadings.T @ loadings),
        correlations=correlations,
        signal=axes.signal,
        rotation=rotation,
    )
