"""The result of `pca`."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted
from dyads._base.memory import require_memory
from dyads._base.progress import Meter
from dyads._completion.filling import GapModel, dense_with_gaps
from dyads._data.convert import real_numbers_of
from dyads._data.schema import Schema
from dyads._data.table import Table
from dyads._matrices.dense import Dense
from dyads._matrices.projection import project
from dyads._matrices.protocol import Storage
from dyads._outofcore.places import rows_handed_over
from dyads._pca import plots
from dyads._pca.gaps import caution_unscored
from dyads._read.inputs import opened
from dyads._results.applied import applied
from dyads._results.charts import Plot
from dyads._results.decomposition import Decomposition
from dyads._results.result import Asked, Needs, Result, Summary
from dyads._results.stored import Stored, Values
from dyads._results.tables import ResultTable, SideBySide, numbered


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
    """

    _KIND, _BY_ROW = "pca", "scores t_squared residual"
    _MODEL = (
        "k components variances standard_deviations variance_ratio later_ratios rank mean "
        "mean_remainder scale spread projection whiten rotation correlations"
    )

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

    def transform(self, X: Any) -> Array:
        """The scores of new rows. A frame's columns are matched by name, if the fit had names.

        A row with gaps gets its expected scores, given the cells that it has.
        """
        with opened(self._new_rows(X), None, self._needs().reading()) as table:
            fit = self._on_host()
            storage = _real(rows := fit._needs().schema.matched(table))
            scores = fit._scores_of(storage, rows.labels).astype(storage.dtype, copy=False)
            return rows_handed_over(scores, table.values)

    def _scores_of(self, storage: Storage, labels: Labels) -> Array:
        factors = self.projection / self.scale.astype(np.float64)[:, None]
        terms = np.nan_to_num(self.mean), self.mean_remainder, self.spread, factors
        try:
            return project(storage, labels, *terms)
        except InputError:
            if (X := dense_with_gaps(storage, labels, Meter())) is None:
                raise
        caution_unscored(empty := np.asarray(np.isnan(X).all(axis=1)), labels)
        (self.gap_model or self._implied_model()).fill(X)
        scores = project(Dense(X), labels, *terms)
        scores[empty] = np.nan
        return scores

    def _implied_model(self) -> GapModel:
        loadings = self.loadings @ np.linalg.cholesky(self.correlations.astype(float))
        scale, spread = self.scale.astype(float), self.spread.astype(float)
        return GapModel.implied(self.mean + self.mean_remainder, scale, spread, loadings)

    def inverse_transform(self, scores: Any) -> Array:
        """The rows that these scores stand for, in the columns' own units."""
        with opened(scores) as table:
            names = self._component_names()
            by_name = set(names) <= set(table.column_names or ())
            storage = _real(rows := Schema(self.k, names if by_name else None).matched(table))
            values = self._on_host()._rows_of(storage, rows.labels)
            return rows_handed_over(values.astype(storage.dtype, copy=False), table.values)

    def _rows_of(self, storage: Storage, labels: Labels) -> Array:
        m, n, origin = storage.shape[0], len(self.mean), np.zeros(self.k)
        axes = (self.loadings.T if self.whiten else self.components) * self.scale.astype(np.float64)
        size = 12 * min(m, storage.traits.held_rows) * n
        require_memory(size, f"A dense {m:,} x {n:,} array", "Pass fewer rows at a time.")
        if (given := dense_with_gaps(storage, labels, Meter())) is not None:
            blank: Any = np.isnan(given).all(axis=1)  # the scores of a row with no values
            storage = Dense(np.where(blank[:, None], 0, given))
        rows = project(storage, labels, origin, origin, origin, axes)
        if given is not None:
            rows[blank] = np.nan
        rows += self.mean_remainder
        rows += self.mean
        return rows

    def _component_names(self) -> tuple[str, ...]:
        return tuple(numbered("PC" if self.rotation is None else "RC", self.k))

    def _tables(self) -> dict[str, ResultTable]:
        names, outliers = self._component_names(), SideBySide(self.t_squared, self.residual)
        return {
            **self._small_tables(),
            "scores": self._by_row(names, self.scores),
            "outliers": self._by_row(["t_squared", "residual"], outliers),
        }

    def _small_tables(self) -> dict[str, ResultTable]:
        names = self._component_names()
        ratio, columns = self.variance_ratio, self.column_names
        variance = np.c_[self.variances, ratio, np.cumsum(ratio)]
        return {
            "variance": ResultTable(
                "component", names, ["variance", "share", "cumulative"], variance
            ),
            "components": ResultTable("column", columns, names, self.components.T),
            "loadings": ResultTable("column", columns, names, self.loadings),
            "contributions": ResultTable("column", columns, names, self.contributions),
        }

    def _summary(self) -> Summary:
        tables = self._small_tables()
        rotated = "" if self.rotation is None else f", rotated by {self.rotation},"
        return [
            f"PCA of {counted(self._row_count(self.scores), 'row')} and "
            f"{counted(len(self.mean), 'column')}: "
            f"{counted(self.k, 'component')}{rotated} with {self.variance_ratio.sum():.1%} of the "
            "variance.",
            tables["variance"],
            "Loadings:",
            tables["loadings"],
        ]

    def _plots(self) -> dict[str, Plot]:
        names = self._component_names()
        parts = Decomposition(self, names, self.scores, self.loadings.T, self.variance_ratio)
        return {
            "spectrum": partial(plots.spectrum, self),
            **parts.plots(),
            **({"biplot": parts.biplot} if self.k > 1 else {}),
            "error": partial(plots.error_by_rank, self),
            "residuals": partial(plots.outliers, self),
        }

    def _needs(self) -> Needs:
        return Needs(Schema(len(self.mean), self.column_names))

    def _applied(self, table: Table, asked: Asked) -> Result:
        finding = f"Scores of {counted(table.shape[0], 'row')} on {counted(self.k, 'component')}."
        names, scores = self._component_names(), self.transform(table)
        return applied(self, table, "scores", finding, names, scores)

    def _stored(self) -> Stored:
        return super()._stored().adding(self.gap_model.stored() if self.gap_model else {})

    @classmethod
    def _fields_from(cls, values: Values) -> Values:
        return super()._fields_from(values) | {"gap_model": GapModel.restored(values)}


def _real(table: Table) -> Storage:
    return real_numbers_of(table, "PCA", "centre it and call svd")
