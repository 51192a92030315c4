"""What the result of `pca` prints and tabulates."""

from typing import TYPE_CHECKING

import numpy as np

from dyads._base.arrays import Array
from dyads._base.labels import Labels, counted, listing
from dyads._pca.outlying import deciding, few_of
from dyads._results.charts import largest, names_at
from dyads._results.result import Result, Summary
from dyads._results.sampling import is_held, is_lazy, largest_rows, rows_at, sampled
from dyads._results.tables import ResultTable, SideBySide

if TYPE_CHECKING:
    from dyads._pca.result import PCAResult

_LEADING = 3  # the components that are checked for rows that decide them
_IN_TURN = "Each component was sought in what those before it leave, and is certified given them."
_LEAST_ROWS, _SAMPLED_ROWS = 10, 2000


def tables(fit: "PCAResult") -> dict[str, ResultTable]:
    names, outliers = fit._component_names(), SideBySide(fit.t_squared, fit.residual, fit.outlying)
    found = _small_tables(fit) | {
        "scores": fit._by_row(names, fit.scores),
        "outliers": fit._by_row(["t_squared", "residual", "outlying"], outliers),
    }
    if is_held(fit.scores):
        found["row_contributions"] = fit._by_row(names, fit.row_contributions)
        found["squared_cosines"] = fit._by_row(names, fit.squared_cosines)
    return found


def _small_tables(fit: "PCAResult") -> dict[str, ResultTable]:
    names, ratio, columns = fit._component_names(), fit.variance_ratio, fit.column_names
    variance = np.c_[fit.variances, ratio, np.cumsum(ratio)]
    found = {
        "variance": ResultTable("component", names, ["variance", "share", "cumulative"], variance),
        "components": ResultTable("column", columns, names, fit.components.T),
        "loadings": ResultTable("column", columns, names, fit.loadings),
        "contributions": ResultTable("column", columns, names, fit.contributions),
    }
    if fit.level_names:
        found["levels"] = ResultTable("level", fit.level_names, names, fit.level_scores)
    if others := fit.supplementary_names:
        found["supplementary"] = ResultTable("column", others, names, fit.supplementary)
    return found


def summary(fit: "PCAResult") -> Summary:
    found, loadings = _small_tables(fit), fit.loadings
    parts: Summary = [_finding(fit), *_on_rows(fit), found["variance"]]
    if fit.nonzeros is None:
        parts += ["Loadings:", found["loadings"]]
    else:
        used = list(dict.fromkeys(j for x in np.abs(loadings.T) for j in largest(x, np.sum(x > 0))))
        names, headings = names_at(fit.column_names, used), fit._component_names()
        table = ResultTable("column", names, headings, loadings[used], shown_rows=30)
        parts += ["Loadings of the columns that are used:", table]
        parts += [_IN_TURN] * (fit.k > 1)
    if "supplementary" in found:
        parts += ["Correlations of the supplementary columns:", found["supplementary"]]
    return parts


def _finding(fit: "PCAResult") -> str:
    kind, columns, components = "PCA", len(fit.mean), counted(fit.k, "component")
    if fit.indicators:
        kind = "MCA" if fit.indicators.is_level.all() else "FAMD"
        columns = len(fit.indicators.columns or ())
    if fit.nonzeros is not None:
        components += f" of at most {counted(fit.nonzeros, 'loading')}"
    if fit.rotation is not None:
        components += f", rotated by {fit.rotation},"
    return (
        f"{'Robust ' * fit.robust}{kind} of {counted(fit._row_count(fit.scores), 'row')} and "
        f"{counted(columns, 'column')}: {components} with {fit.variance_ratio.sum():.1%} of the "
        "variance."
    )


def _on_rows(fit: "PCAResult") -> list[str]:
    if fit.fitted_rows is not None or is_lazy(fit.scores):
        return []
    if not fit.robust:
        return _on_deciding_rows(fit) if len(fit.scores) >= _LEAST_ROWS else []
    if not (count := int(fit.outlying.sum())):
        return ["No row is outlying."]
    worst = rows_listed(fit, fit._worst(fit.t_squared, fit.residual, fit.outlying))
    return [f"{counted(count, 'outlying row')} did not shape the components: {worst}."]


def _on_deciding_rows(fit: "PCAResult") -> list[str]:
    m, leading = len(fit.scores), min(fit.rank, _LEADING)
    sample = sampled(fit.scores, _SAMPLED_ROWS)[0][:, :leading]
    used = np.isfinite(sample).all(axis=1)
    if fit.weights is not None:
        used &= sampled(fit.weights, _SAMPLED_ROWS)[0] > 0
    if not leading or (count := round(m * used.mean())) < _LEAST_ROWS:
        return []
    rows = np.union1d(*(largest_rows(x, few_of(m)) for x in (fit.t_squared, fit.residual)))
    weights = np.ones(len(rows)) if fit.weights is None else rows_at(fit.weights, rows)
    deviations = fit.standard_deviations[:leading].astype(float)
    unit = 1 if fit.whiten else np.where(deviations > 0, deviations, 1)
    extreme, residual = rows_at(fit.scores, rows)[:, :leading] / unit, rows_at(fit.residual, rows)
    shares = weights[:, None] * extreme**2 / (count - 1)
    far, held = deciding(extreme, shares, sample[used] / unit)
    if not far.any():
        return []
    # A row that is orthogonal to these components may be next in line to take one over.
    j, lengths = int(np.argmax(held > 0.5)), np.sqrt(weights * residual / (count - 1))
    beyond = residual > 4 * fit.residual_limit
    far |= beyond & (lengths > deviations[j] * np.sqrt(max(1 - held[j], 0)))
    if (named := int(np.sum(far := far & (weights > 0)))) > few_of(m):
        return []
    names = rows_listed(fit, rows[largest(np.where(far, shares.sum(axis=1), -1), named)])
    share = min(float(shares[far, j].sum()), 1)
    remedy = "" if fit.indicators else " If they are errors, use robust=True."
    return [
        f"{counted(named, 'outlying row')} {'decides' if named == 1 else 'decide'} "
        f"{fit._component_names()[j]}, with {share:.0%} of its variance: {names}.{remedy}"
    ]


def rows_listed(fit: Result | Labels, rows: Array) -> str:
    """By their numbers, unless their labels tell them apart."""
    labels = fit.row_names
    if labels is not None and not fit.index_names and len(set(map(str, labels))) < len(labels):
        labels = None
    names = names_at(labels, rows.tolist())
    return listing([x if isinstance(x, int) else str(x) for x in names], 15)
