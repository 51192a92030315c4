"""The result of `pca`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.frames import labelled
from dyads._base.labels import counted
from dyads._base.memory import require_memory
from dyads._base.progress import Meter
from dyads._base.result import Result
from dyads._base.tables import SideBySide, Table, numbered
from dyads._matrices.dense import Dense
from dyads._matrices.matrix import Matrix
from dyads._matrices.projection import project
from dyads._matrices.protocol import is_placed
from dyads._outofcore.anywhere import anywhere
from dyads._pca.gaps import GapModel, gappy_table, implied_model, unscored
from dyads._pca.new_rows import matching_rows


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PCAResult(Result):
    """Principal components: ``X ~ mean + (scores @ components) * scale``, unless whitened.

    Attributes
    ----------
    k : int
        The number of components.
    components : (k, n) array
        Unit rows, which are orthogonal unless rotated.
    scores : (m, k) array
        The rows' coordinates; of unit variance if whitened. With gaps they are expected values,
        which vary a little less, and NaN for a row with no values.
    variances, standard_deviations : (k,) array
        Of the scores before any whitening, with divisor m - 1.
    variance_ratio : (k,) array
        Each component's share of the total variance.
    later_ratios : array
        The shares of the components that were left out, unchecked. Empty after Lanczos.
    rank : int
        How many components are above the noise floor.
    mean, scale : (n,) array
        What was subtracted from the columns, and what they were divided by. `scale` is float64
        if a value of it lies outside the normal range of float32.
    spread : (n,) array
        The columns' standard deviations.
    mean_remainder : (n,) array
        What rounding left out of `mean`. It matters when a mean dwarfs its column's spread.
    projection : (n, k) array
        The scores are ``((X - mean) / scale) @ projection``.
    t_squared : (m,) array
        Hotelling's T²: each row's squared distance from the centre within the components, in
        standard deviations.
    residual : (m,) array
        Each row's squared distance from the components' span, after scaling.
    whiten : bool
    rotation : str or None
    correlations : (k, k) array
        Between the scores: the identity, except after promax.
    gap_model : GapModel or None
        What `transform` fills gaps with, if the fitted table had any. Its layout is not public.
    label_columns : mapping
        The frame's text and date columns.
    """

    k: int
    components: Array
    scores: Array
    variances: Array
    standard_deviations: Array
    variance_ratio: Array
    later_ratios: Array
    rank: int
    mean: Array
    mean_remainder: Array
    scale: Array
    spread: Array
    projection: Array
    t_squared: Array
    residual: Array
    whiten: bool
    rotation: str | None
    correlations: Array
    gap_model: GapModel | None = None
    label_columns: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)

    @property
    def loadings(self) -> Array:
        """(n, k): the components times their standard deviations.

        With ``scale=True`` and no promax, these are the correlations of columns with scores.
        """
        return self.components.T * self.standard_deviations

    @property
    def contributions(self) -> Array:
        """(n, k): each column's share of each component. The shares of a component sum to 1."""
        return self.components.T**2

    @anywhere
    def transform(self, X: Any) -> Array:
        """The scores of new rows. A frame's columns are matched by name, if the fit had names.

        A row with gaps gets its expected scores, given the cells that it has.
        """
        storage, labels = matching_rows(X, self.column_names, len(self.mean))
        factors = self.projection / self.scale.astype(np.float64)[:, None]
        terms = np.nan_to_num(self.mean), self.mean_remainder, self.spread, factors
        try:
            return project(storage, labels, *terms).astype(storage.dtype, copy=False)
        except InputError:
            if (table := gappy_table(storage, labels, Meter())) is None:
                raise
        (self.gap_model or self._implied_model()).fill(*table)
        scores = project(Dense(table[0]), labels, *terms)
        unscored(empty := table[1].counts[0] == 0, labels)
        scores[empty] = np.nan
        return scores.astype(storage.dtype, copy=False)

    def _implied_model(self) -> GapModel:
        loadings = self.loadings @ np.linalg.cholesky(self.correlations.astype(float))
        scale, spread = self.scale.astype(float), self.spread.astype(float)
        return implied_model(self.mean + self.mean_remainder, scale, spread, loadings)

    @anywhere
    def inverse_transform(self, scores: Any) -> Array:
        """The rows that these scores stand for, in the columns' own units."""
        table, names = labelled(scores), self._component_names()
        by_name = set(names) <= set(table.labels.column_names or ())
        storage, labels = matching_rows(table, names if by_name else None, self.k, "scores")
        m, n = storage.shape[0], len(self.mean)
        axes = (self.loadings.T if self.whiten else self.components) * self.scale.astype(np.float64)
        origin = np.zeros(self.k)
        if is_placed(storage):
            rows = project(storage, labels, origin, origin, origin, axes) + self.mean_remainder
            return (rows + self.mean).astype(storage.dtype)
        require_memory(12 * m * n, f"A dense {m:,} x {n:,} array", "Pass fewer rows at a time.")
        blank: Any = np.zeros(m, bool)
        if isinstance(storage, Dense) and storage.find_non_finite() is not None:
            given = Matrix(storage, Meter()).to_array()
            blank = np.isnan(given).all(axis=1)  # the scores of a row with no values
            storage = Dense(np.where(blank[:, None], 0, given).astype(storage.dtype))
        rows = project(storage, labels, origin, origin, origin, axes)
        rows[blank] = np.nan
        rows += self.mean_remainder
        rows += self.mean
        return rows.astype(storage.dtype, copy=False)

    def _component_names(self) -> tuple[str, ...]:
        return tuple(numbered("PC" if self.rotation is None else "RC", self.k))

    def _tables(self) -> dict[str, Table]:
        names, outliers = self._component_names(), SideBySide(self.t_squared, self.residual)
        return {
            **self._small_tables(),
            "scores": self._by_row(names, self.scores, extra=self.label_columns),
            "outliers": self._by_row(["t_squared", "residual"], outliers, extra=self.label_columns),
        }

    def _small_tables(self) -> dict[str, Table]:
        names = self._component_names()
        ratio, columns = self.variance_ratio, self.column_names
        variance = np.c_[self.variances, ratio, np.cumsum(ratio)]
        return {
            "variance": Table("component", names, ["variance", "share", "cumulative"], variance),
            "components": Table("column", columns, names, self.components.T),
            "loadings": Table("column", columns, names, self.loadings),
            "contributions": Table("column", columns, names, self.contributions),
        }

    def _summary(self) -> list[str | Table]:
        tables = self._small_tables()
        rotated = "" if self.rotation is None else f", rotated by {self.rotation},"
        return [
            f"PCA of {counted(len(self.scores), 'row')} and {counted(len(self.mean), 'column')}: "
            f"{counted(self.k, 'component')}{rotated} with {self.variance_ratio.sum():.1%} of the "
            "variance.",
            tables["variance"],
            "Loadings:",
            tables["loadings"],
        ]
