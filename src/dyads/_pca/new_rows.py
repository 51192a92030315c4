"""Rows that a fit has not seen: their scores, and whether they are outlying."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted
from dyads._base.progress import Meter
from dyads._completion.filling import GapModel, dense_with_gaps
from dyads._data.table import Table
from dyads._linalg.factors import descending_eigh
from dyads._matrices.dense import Dense
from dyads._matrices.projection import centred_at, project
from dyads._matrices.protocol import Storage
from dyads._pca.description import rows_listed
from dyads._pca.gaps import caution_unscored
from dyads._pca.outlying import if_taken_in, new_t_squared_limit
from dyads._results.applied import Applied, applied
from dyads._results.charts import largest
from dyads._results.stored import Values
from dyads._results.tables import ResultTable, SideBySide

if TYPE_CHECKING:
    from dyads._pca.result import PCAResult


class Scored(NamedTuple):
    scores: Array
    filled: Storage  # the rows, with no gaps


class Distances(NamedTuple):
    t_squared: Array
    residual: Array
    outlying: Array


def scored(fit: "PCAResult", storage: Storage, labels: Labels) -> Scored:
    factors = fit.projection / fit.scale.astype(np.float64)[:, None]
    terms = np.where(np.isnan(fit.mean), 0, fit.mean), fit.mean_remainder, fit.spread, factors
    try:
        return Scored(project(storage, labels, *terms), storage)
    except InputError:
        if (X := dense_with_gaps(storage, labels, Meter())) is None:
            raise
    caution_unscored(empty := np.asarray(np.isnan(X).all(axis=1)), labels)
    (fit.gap_model or _implied_model(fit)).fill(X)
    scores = project(filled := Dense(X), labels, *terms)
    scores[empty] = np.nan
    return Scored(scores, filled)


def _implied_model(fit: "PCAResult") -> GapModel:
    values, vectors = descending_eigh(fit.correlations.astype(float))
    loadings = fit.loadings @ (vectors * np.sqrt(values))
    scale, spread = fit.scale.astype(float), fit.spread.astype(float)
    return GapModel.implied(fit.mean + fit.mean_remainder, scale, spread, loadings)


def distances(fit: "PCAResult", rows: Scored) -> Distances:
    """The limits are wider than for the fitted rows, which have drawn the components their way."""
    deviations, m = fit.standard_deviations.astype(float), fit._row_count(fit.scores)
    scores = rows.scores * (deviations if fit.whiten else 1.0)
    signal = largest(deviations, fit.rank)
    standard = scores[:, signal] / deviations[signal]
    inverse = np.linalg.pinv(fit.correlations[np.ix_(signal, signal)].astype(float), 1e-12)
    t_squared = np.sum(standard @ inverse * standard, axis=1)

    A = centred_at(rows.filled, np.nan_to_num(fit.mean), fit.mean_remainder, fit.spread)
    lengths = A.with_columns_times((fit.spread > 0) / fit.scale.astype(float)).row_squares()
    residual = lengths - fit._squared_lengths(scores)
    residual[residual < max(100 * float(np.finfo(fit.mean.dtype).eps), 1e-10) * lengths] = 0

    far = t_squared > max(fit.t_squared_limit, new_t_squared_limit(m, fit.rank))
    apart = if_taken_in(residual, t_squared, m, fit.rank) > fit.residual_limit
    return Distances(t_squared, residual, far | apart)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class AppliedPCA(Applied):
    distances: Distances

    def _tables(self) -> dict[str, ResultTable]:
        outliers = self._by_row(Distances._fields, SideBySide(*self.distances))
        return super()._tables() | {"outliers": outliers}

    def _json(self) -> Values:
        return super()._json() | self.distances._asdict()


def applied_pca(fit: "PCAResult", table: Table, rows: Scored, dtype: np.dtype) -> AppliedPCA:
    found = distances(fit, rows)
    finding = f"Scores of {counted(table.shape[0], 'row')} on {counted(fit.k, 'component')}."
    if count := int(found.outlying.sum()):
        worst = rows_listed(table.labels, fit._worst(*found))
        finding += f" {count:,} {'is' if count == 1 else 'are'} outlying: {worst}."
    base = applied(fit, table, "scores", finding, fit._component_names(), rows.scores.astype(dtype))
    return AppliedPCA(**vars(base), distances=found)
