"""What the result of `pca` draws, beside scores, loadings and the biplot."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dyads._base.arrays import Array
from dyads._outofcore.arrays import on_host
from dyads._results.charts import BarGrid, Curve, Names, Points, largest, names_at, some
from dyads._results.decomposition import MOST_COMPONENTS
from dyads._results.row_groups import point_names, row_groups

if TYPE_CHECKING:
    from dyads._pca.result import PCAResult

_MOST_LATER = 20


def spectrum(fit: "PCAResult") -> Curve:
    shares, k, level = 100 * _ratios(fit), fit.k, None
    others, kept = min(fit._row_count(fit.scores) - 1, len(fit.mean)) - k, shares[:k].sum()
    caption = f"Each component's share of the variance. Those that were kept hold {kept:.1f}%."
    if others > 0 and len(shares) == k and fit.nonzeros is None:
        level = k + 0.5, k + min(others, max(k // 2, 3)) + 0.5, max(100 - kept, 0) / others
        caption += f" The other {others:,} were not computed. The grey line is their mean."
    return Curve(
        title="Spectrum",
        x_label="component",
        y_label="% of the variance",
        caption=caption,
        x=np.arange(1, len(shares) + 1),
        y=shares,
        scale="from zero",
        chosen=k if others > 0 else None,
        level=level,
    )


def error_by_rank(fit: "PCAResult") -> Curve:
    errors = 100 * np.maximum(1 - np.cumsum(np.append(0, _ratios(fit))), 0)
    return Curve(
        title="Error against rank",
        x_label="rank",
        y_label="% of the variance left",
        caption="What the first components leave unexplained.",
        x=np.arange(len(errors)),
        y=errors,
        scale="log if wide",
        chosen=fit.k,
    )


def _ratios(fit: "PCAResult") -> Array:
    """Those of the kept components, and of enough others to show where the curve levels off."""
    return np.append(fit.variance_ratio, fit.later_ratios[: max(fit.k, _MOST_LATER)])


def outliers(fit: "PCAResult", *, color: Any = None) -> Points:
    groups = row_groups(fit, color, fit.scores.shape[0])
    x, y = np.sqrt(on_host(fit.t_squared)), np.sqrt(on_host(fit.residual))
    across, up = (float(np.sqrt(v)) if np.isfinite(v) else None for v in fit._limits)
    return Points(
        title="Outlier map",
        x_label="distance from the centre (T)",
        y_label="distance from the components",
        caption="Rows beyond a line are outlying. The components describe high rows badly, and "
        "rows on the right are extreme.",
        x=x,
        y=y,
        names=point_names(fit, groups) or (range(len(x)) if fit.robust else None),
        groups=groups,
        rules=(across, up if fit.k < len(fit.mean) else None),
    )


def supplementary(correlations: Array, names: Names, headings: Names) -> BarGrid:
    values = np.nan_to_num(correlations[:, :MOST_COMPONENTS])
    shown = np.sort(largest(np.abs(values).max(axis=1)))
    return BarGrid(
        title="Supplementary columns",
        caption="Their correlations with the components, which they did not shape."
        + some(len(shown), len(values), "strongest"),
        names=names_at(names, shown),
        headings=headings[:MOST_COMPONENTS],
        values=values[shown],
    )
