"""The result of `pca`."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, Self

import numpy as np

from dyads._base.arrays import Array
from dyads._base.deferred import deferred
from dyads._base.labels import Labels
from dyads._base.memory import require_memory
from dyads._base.progress import Meter
from dyads._completion.filling import GapModel, dense_with_gaps
from dyads._data.annotated import gene_places, write_pca
from dyads._data.convert import real_numbers_of
from dyads._data.schema import Schema
from dyads._data.table import Table, numeric_names, relabelled, with_columns
from dyads._matrices.dense import Dense
from dyads._matrices.projection import project
from dyads._matrices.protocol import Storage
from dyads._outofcore.arrays import on_host
from dyads._outofcore.places import rows_handed_over
from dyads._pca import description, plots
from dyads._pca.cells import cell_scores
from dyads._pca.mixed import Indicators
from dyads._pca.new_rows import applied_pca, distances, scored
from dyads._pca.outlying import Limits, limits_of
from dyads._read.inputs import in_memory, opened
from dyads._results.charts import Plot, largest
from dyads._results.decomposition import Decomposition
from dyads._results.result import Asked, Needs, Result, Summary
from dyads._results.sampling import above
from dyads._results.stored import Stored, Values, stored_schema
from dyads._results.tables import ResultTable, numbered

_NOT_PRINTED = (
    "weights",
    "limits",
    "level_names",
    "level_scores",
    "supplementary_names",
    "supplementary",
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PCAResult(Result):
    """Principal components: ``X ~ mean + (scores @ components) * scale``, unless whitened.

    Attributes
    ----------
    k : int
        The number of components.
    components : (k, n) array
        Unit rows, which are orthogonal unless rotated or sparse.
    scores : (m, k) array
        The rows' coordinates; of unit variance if whitened. With gaps they are expected values,
        which vary a little less, and NaN for a row with no values.
    variances, standard_deviations : (k,) array
        Of the scores before any whitening, with divisor m - 1.
    variance_ratio : (k,) array
        Each component's share of the total variance.
    later_ratios : array
        The shares of the components that were left out, unchecked. Empty after Lanczos, which
        may also run on a large Gram matrix. Until they are read, the result may hold a Gram
        matrix of up to 8 MB in their place.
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
        Between the scores: the identity, except after promax and for sparse components.
    weights : (m,) array or None
        The rows' relative weights, which are zero for those that a robust fit left out.
    nonzeros : int or None
    robust : bool
    level_names, level_scores : tuple, and an array with k columns or None
        The levels of the categories, supplementary or not, and the mean scores of their rows.
    supplementary_names, supplementary : tuple, and an array with k columns or None
        The supplementary columns' correlations with the scores. A column of categories has its
        correlation ratio, and then a correlation for each level.
    gap_model, indicators, limits
        The model of any gaps, the columns that levels became, and the limits of a model that was
        saved without its rows. Their layout is not public.
    """

    _KIND, _BY_ROW = "pca", "scores t_squared residual weights"
    _MODEL = (
        "k components variances standard_deviations variance_ratio later_ratios rank mean "
        "mean_remainder scale spread projection whiten rotation correlations nonzeros robust "
        "level_names level_scores supplementary_names supplementary limits"
    )

    k: int
    components: Array
    scores: Array
    variances: Array
    standard_deviations: Array
    variance_ratio: Array
    later_ratios: Array = deferred()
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
    weights: Array | None = None
    nonzeros: int | None = None
    robust: bool = False
    level_names: tuple[str, ...] = ()
    level_scores: Array | None = None
    supplementary_names: tuple[Any, ...] = ()
    supplementary: Array | None = None
    gap_model: GapModel | None = None
    indicators: Indicators | None = None
    limits: tuple[float, float] | None = None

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

    @property
    def row_contributions(self) -> Array:
        """(m, k): each row's share of each component. The shares of a component sum to 1."""
        squares = (self.scores / _or_one(1 if self.whiten else self.standard_deviations)) ** 2
        squares = squares if self.weights is None else squares * self.weights[:, None]
        return squares / _or_one(np.nansum(squares, axis=0))

    @property
    def squared_cosines(self) -> Array:
        """(m, k): each component's share of a row's squared distance from the centre."""
        scores = self.scores * self.standard_deviations if self.whiten else self.scores
        with np.errstate(over="ignore", invalid="ignore"):
            return scores**2 / _or_one(self._squared_lengths(scores) + self.residual)[:, None]

    def _squared_lengths(self, scores: Array) -> Array:
        """Of the parts of the rows that these scores, not whitened, stand for."""
        overlaps = self.components @ self.components.T
        return (scores * (scores if self.rotation is None else scores @ overlaps)).sum(1)

    @property
    def outlying(self) -> Array:
        """(m,): whether a row's `t_squared` or its `residual` is above its limit."""
        far = above(self.t_squared, self.t_squared_limit)
        return far | above(self.residual, self.residual_limit)

    @property
    def t_squared_limit(self) -> float:
        """What the `t_squared` of one normal row in a hundred exceeds."""
        return self._limits.t_squared

    @property
    def residual_limit(self) -> float:
        """Likewise for `residual`."""
        return self._limits.residual

    @cached_property
    def _limits(self) -> Limits:
        return Limits(*self.limits) if self.limits else limits_of(vars(self), self.robust)

    def _worst(self, t_squared: Array, residual: Array, outlying: Array) -> Array:
        """The outlying rows, from the farthest."""
        excess = np.fmax(t_squared / self.t_squared_limit, residual / (self.residual_limit or 1))
        return largest(np.where(outlying, excess, -1), int(outlying.sum()))

    def is_outlying(self, X: Any) -> Array:
        """For each new row, whether it is too far from the centre or from the components."""
        fit = self._on_host()
        rows = fit._matched(in_memory(self._new_rows(X), "is_outlying", self._needs().reading()))
        return distances(fit, scored(fit, _real(rows), rows.labels)).outlying

    def annotate(self, anndata: Any) -> None:
        """Write ``obsm["X_pca"]``, ``varm["PCs"]`` and ``uns["pca"]``, as scanpy's PCA does.

        Genes are matched by name, and those that were not used get zeros. Cells other than those of
        the fit are projected on the components.
        """
        fit = self._on_host()
        places = gene_places(anndata, fit.column_names, len(fit.mean))
        own = on_host(fit.scores)
        scores = cell_scores(anndata, fit.row_names, own, lambda X: on_host(fit.transform(X)))
        write_pca(anndata, scores, places, fit.components, fit.variances, fit.variance_ratio)

    def transform(self, X: Any) -> Array:
        """The scores of new rows. A frame's columns are matched by name, if the fit had names.

        A row with gaps gets its expected scores, given the cells that it has.
        """
        with opened(self._new_rows(X), None, self._needs().reading()) as table:
            fit = self._on_host()
            storage = _real(rows := fit._matched(table))
            scores = scored(fit, storage, rows.labels).scores.astype(storage.dtype, copy=False)
            return rows_handed_over(scores, table.values)

    def _matched(self, table: Table) -> Table:
        schema, (_, n) = self._needs().schema, table.shape
        if (flags := table.labels.highly_variable) and len(flags) == n:  # genes may share a name
            chosen = tuple(compress(table.column_names or (), flags))
            table = (
                with_columns(table, np.flatnonzero(flags)) if chosen == schema.columns else table
            )
        unnamed = all(isinstance(c, str) and c.isdecimal() for c in schema.columns or [None])
        if unnamed and table.column_names is None and (n != schema.count or schema.levels):
            table = relabelled(table, column_names=numeric_names(table))  # as in the fit
        return schema.matched(table)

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
        return description.tables(self)

    def _summary(self) -> Summary:
        return description.summary(self)

    def _json(self) -> Values:
        values = {name: x for name, x in super()._json().items() if name not in _NOT_PRINTED}
        values |= self._named("outlying t_squared_limit residual_limit")
        for name, rows in (("levels", self._levels), ("supplementary", self._supplementary)):
            values |= {name: dict(zip(map(str, rows[1]), rows[0], strict=True))} if rows else {}
        return values | ({"components": self.components} if self.nonzeros else {})

    @property
    def _levels(self) -> tuple[Array, tuple[Any, ...]] | None:
        return None if self.level_scores is None else (self.level_scores, self.level_names)

    @property
    def _supplementary(self) -> tuple[Array, tuple[Any, ...]] | None:
        values = self.supplementary
        return None if values is None else (values, self.supplementary_names)

    def _plots(self) -> dict[str, Plot]:
        names, levels, aside = self._component_names(), self._levels, self._supplementary
        parts = Decomposition(
            self, names, self.scores, self.loadings.T, self.variance_ratio, levels=levels
        )
        return {
            "spectrum": partial(plots.spectrum, self),
            **parts.plots(),
            **({"biplot": parts.biplot} if self.k > 1 else {}),
            **({"levels": parts.level_map} if levels else {}),
            **({"supplementary": partial(plots.supplementary, *aside, names)} if aside else {}),
            "error": partial(plots.error_by_rank, self),
            "residuals": partial(plots.outliers, self),
        }

    def _needs(self) -> Needs:
        return Needs(self.indicators or Schema(len(self.mean), self.column_names))

    def _applied(self, table: Table, asked: Asked) -> Result:
        storage = _real(rows := self._matched(table))
        return applied_pca(self, table, scored(self, storage, rows.labels), storage.dtype)

    def _named(self, *lists: str) -> Values:
        """A fit with no weights has one array by row less."""
        values = super()._named(*lists)
        return {name: x for name, x in values.items() if x is not None or name != "weights"}

    def _without_rows(self) -> Self:
        """A level's scores go too: they are those of its rows, which may be a single one."""
        return replace(
            super()._without_rows(),
            limits=(self.t_squared_limit, self.residual_limit),
            level_names=(),
            level_scores=None,
            supplementary_names=(),
            supplementary=None,
        )

    def _stored(self) -> Stored:
        gaps = self.gap_model.stored() if self.gap_model else {}
        levels = stored_schema(self.indicators) if self.indicators else {}
        return super()._stored().adding(gaps | levels)

    @classmethod
    def _fields_from(cls, values: Values) -> Values:
        fields = super()._fields_from(values) | {"gap_model": GapModel.restored(values)}
        if "levels" in values:
            fields["indicators"] = Indicators.of(values.pop("input_columns"), values.pop("levels"))
        return fields


def _or_one(sizes: Any) -> Any:
    return sizes + (sizes == 0)


def _real(table: Table) -> Storage:
    return real_numbers_of(table, "PCA", "centre it and call svd")
