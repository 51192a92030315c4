"""Pictures of results that are sums of dyads: spectra, errors, scores and loadings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from dyads._base.applied import Applied
from dyads._base.arrays import Array, on_host
from dyads._base.errors import InputError
from dyads._base.labels import counted, position_of
from dyads._base.tables import numbered
from dyads._completion.result import CompletionResult
from dyads._pca.result import PCAResult
from dyads._report import marks
from dyads._svd.result import LowRankResult, SVDResult

_MOST_ARROWS, _MOST_COMPONENTS, _MOST_GROUPS, _MOST_LATER = 15, 8, 50, 20


@dataclass(frozen=True)
class Sides:
    """What scores, loadings and biplots draw."""

    rows: Any  # m x k, which need not be in memory
    columns: Array  # n x k
    names: Sequence[str]
    shares: Array | None = None
    strengths: Array | None = None  # to multiply `rows` by

    def title(self, j: int) -> str:
        return self.names[j] + ("" if self.shares is None else f" ({self.shares[j]:.1%})")

    def scores(self, j: int) -> Array:
        column = on_host(self.rows[:, j]).real.astype(float)
        return column if self.strengths is None else column * self.strengths[j]


def sides_of(result: Any) -> Sides:
    match result:
        case PCAResult():
            names = result._component_names()
            return Sides(result.scores, result.loadings, names, result.variance_ratio)
        case Applied():
            return Sides(result.values, np.zeros((0, 0)), result.headings)
        case SVDResult():
            k, s = len(result.s), on_host(result.s)
            return Sides(result.U, on_host(result.Vt[:k]).T.real, numbered("dyad", k), None, s)
    prefix = "factor" if isinstance(result, CompletionResult) else "dyad"
    return Sides(result.left, on_host(result.right).T.real, numbered(prefix, result.rank))


def singular_values(ax: Any, result: SVDResult | LowRankResult) -> str:
    s, rank = on_host(result.s), result.rank
    caption = "Each value is the strength of one dyad."
    if isinstance(result, LowRankResult) and result.spectral_error > 0:
        s = np.append(s, result.spectral_error)
        caption += " The last is the strongest that was left out."
    elif rank < len(s):
        caption += " Those to the right of the line are rounding noise."
    marks.curve(ax, np.arange(1, len(s) + 1), s, rank if rank < len(s) else None)
    marks.log_if_wide(ax, s)
    marks.titled(ax, "Spectrum", "dyad", "singular value")
    return caption


def variance_shares(ax: Any, result: PCAResult) -> str:
    shares, k = 100 * _ratios(result), result.k
    others = min(result.scores.shape[0] - 1, len(result.mean)) - k
    marks.curve(ax, np.arange(1, len(shares) + 1), shares, k if others > 0 else None)
    kept = shares[:k].sum()
    caption = f"Each component's share of the variance. Those that were kept hold {kept:.1f}%."
    if others > 0 and len(shares) == k:
        level, reach = max(100 - kept, 0) / others, min(others, max(k // 2, 3))
        ax.plot([k + 0.5, k + reach + 0.5], [level, level], color=marks.FAINT, linewidth=3)
        caption += f" The other {others:,} were not computed. The grey line is their mean."
    ax.set_ylim(bottom=0)
    marks.titled(ax, "Spectrum", "component", "% of the variance")
    return caption


def _ratios(result: PCAResult) -> Array:
    """Those of the kept components, and of enough others to show where the curve levels off."""
    return np.append(result.variance_ratio, result.later_ratios[: max(result.k, _MOST_LATER)])


def error_by_rank(ax: Any, result: Any) -> str:
    if isinstance(result, PCAResult):
        errors = 100 * np.maximum(1 - np.cumsum(np.append(0, _ratios(result))), 0)
        unit, caption = "% of the variance left", "What the first components leave unexplained."
    elif (rest := _error_of_all(result)) is None:
        errors = on_host(result.s) / (float(result.s[0]) or 1)
        unit = "relative spectral error"
        caption = "The error of the best approximation of each rank, over the largest value."
    else:
        errors = np.hypot.accumulate(np.append(on_host(result.s), rest)[::-1])[::-1]
        errors, unit = errors / (errors[0] or 1), "relative Frobenius error"
        caption = "The error of the best approximation of each rank, as a share of the matrix."
    chosen = None if isinstance(result, SVDResult) else getattr(result, "k", result.rank)
    marks.curve(ax, np.arange(len(errors)), errors, chosen)
    marks.log_if_wide(ax, errors)
    marks.titled(ax, "Error against rank", "rank", unit)
    return caption


def _error_of_all(result: SVDResult | LowRankResult) -> float | None:
    """The Frobenius norm of what the result leaves out, if that is known."""
    if isinstance(result, LowRankResult):
        return None if np.isnan(result.frobenius_error) else result.frobenius_error
    whole = len(result.s) == min(result.U.shape[0], result.Vt.shape[1])
    return 0.0 if whole or result.rank < len(result.s) else None


def scores(ax: Any, result: Any, *, color: Any = None, components: Any = None) -> str:
    sides = sides_of(result)
    chosen, groups = _chosen(sides, components, 2, pair=True), row_groups(result, color)
    y, names = sides.scores(chosen[-1]), _row_names(result, groups)
    if len(chosen) == 1:
        sample = marks.scatter(ax, np.arange(len(y)), y, names, groups)
        marks.titled(ax, "Scores", "row", sides.title(chosen[0]))
        marks.rule(ax, y=0)
        return "Each point is a row, in the order of the table." + sample
    sample = marks.scatter(ax, sides.scores(chosen[0]), y, names, groups)
    marks.titled(ax, "Scores", *map(sides.title, chosen))
    if isinstance(result, PCAResult):
        marks.rule(ax, 0, 0)
    return "Each point is a row. Rows that lie close are alike in these two directions." + sample


def biplot(ax: Any, result: Any, *, color: Any = None, components: Any = None) -> str:
    sides = sides_of(result)
    chosen, groups = _chosen(sides, components, 2, pair=True), row_groups(result, color)
    if len(chosen) != 2:
        raise InputError("A biplot needs two components.")
    # Rows of unit spread against loadings: their products give back the approximation.
    points, tips = np.column_stack([sides.scores(j) for j in chosen]), sides.columns[:, chosen]
    points /= _or_one(np.nanmax(np.abs(points), axis=0))
    points /= _or_one(np.sqrt(np.nanmean(points**2, axis=0)))
    shown = marks.largest(np.hypot(*tips.T), _MOST_ARROWS)
    tips = tips[shown] / _or_one(np.abs(tips).max()) * min(np.nanmax(np.abs(points)), 3)
    ax.update_datalim(np.vstack([tips * [1.7, 1.15], [0, 0]]))  # with room for the labels
    sample = marks.scatter(ax, points[:, 0], points[:, 1], None, groups, opacity=0.4)
    arrow = {"arrowstyle": "->", "color": marks.INK, "linewidth": 0.9, "shrinkA": 0, "shrinkB": 0}
    for tip in tips:
        ax.annotate("", tip, (0, 0), arrowprops=arrow)
    names = [marks.name_of(result.column_names, j, 18) for j in shown]
    marks.annotate(ax, tips[:, 0], tips[:, 1], names, "black")
    marks.rule(ax, 0, 0)
    marks.titled(ax, "Biplot", *(f"{sides.title(j)}, standardised" for j in chosen))
    caption = "Points are rows and arrows are columns. A row is high in a column that points at it."
    return caption + marks.some(len(shown), len(sides.columns), "longest arrows") + sample


def loadings(ax: Any, result: Any, *, components: Any = None) -> str:
    return loading_grid(ax, sides_of(result), result.column_names, components)


def loading_grid(ax: Any, sides: Sides, names: Sequence[Any] | None, components: Any) -> str:
    chosen = _chosen(sides, components, _MOST_COMPONENTS)
    values = np.nan_to_num(sides.columns[:, chosen])
    values = values / _or_one(np.abs(values).max(axis=0))
    # Each component in turn names its largest column, so that none goes unexplained.
    ranked = np.argsort(-np.abs(values), axis=0, kind="stable")[: marks.MOST_BARS].ravel()
    shown = list(dict.fromkeys(ranked.tolist()))[: marks.MOST_BARS]
    if len(shown) == len(values):
        shown.sort()
    else:
        shown.sort(key=lambda i: int(np.argmax(np.abs(values[i]))))
    for place, column in enumerate(values[shown].T):
        colours = np.where(column < 0, marks.ACCENT, marks.MAIN)
        ax.barh(range(len(shown)), 0.46 * column, 0.7, place, color=colours)
        marks.rule(ax, x=place)
    ax.set_xticks(range(len(chosen)), [sides.names[j] for j in chosen], fontsize="small")
    ax.set_xlim(-0.5, len(chosen) - 0.5)
    marks.name_rows(ax, [marks.name_of(names, i) for i in shown], least=6)
    marks.titled(ax, "Loadings")
    caption = (
        "How much each column takes part in each component, on the component's own scale: "
        "positive to the right, negative to the left."
    )
    return caption + marks.some(len(shown), len(values), "columns with the largest loadings")


def outliers(ax: Any, result: PCAResult, *, color: Any = None) -> str:
    within, away = (np.sqrt(on_host(x)) for x in (result.t_squared, result.residual))
    groups = row_groups(result, color)
    sample = marks.scatter(ax, within, away, _row_names(result, groups), groups)
    marks.titled(ax, "Residuals", "distance from the centre (T)", "distance from the components")
    return "The components describe high rows badly. Rows on the right are extreme." + sample


def row_groups(result: Any, color: Any) -> tuple[str, Sequence[Any]] | None:
    """The title and the cells to colour by. By default, the first label column of a few groups."""
    columns: Mapping[str, Any] = getattr(result, "label_columns", {})
    if color is None:
        for name, cells in (*columns.items(), ("", result.row_names or ())):
            most = min(len(cells) // 2, _MOST_GROUPS)
            if len(set(map(str, cells[:1000]))) <= most and 1 < len(set(map(str, cells))) <= most:
                return name, cells
        return None
    if color is False:
        return None
    if isinstance(color, str):
        if not columns or color in (result.column_names or ()):
            raise InputError(
                f"The result has no label column {color!r} to colour by. Give a label for each "
                "row, or on the command line name a column of --labels."
            )
        return color, list(columns.values())[position_of(color, list(columns))]
    rows = len(result.fitted) if hasattr(result, "fitted") else sides_of(result).rows.shape[0]
    if not hasattr(color, "__len__") or len(color) != rows:
        raise InputError(f"color must name a label column, or hold {counted(rows, 'label')}.")
    return str(getattr(color, "name", None) or ""), list(color)


def _row_names(result: Any, groups: tuple[str, Sequence[Any]] | None) -> Sequence[Any] | None:
    """Names that only repeat the legend are left out."""
    return None if groups and groups[1] is result.row_names else result.row_names


def _chosen(sides: Sides, components: Any, usual: int, pair: bool = False) -> list[int]:
    k = len(sides.names)
    if components is None:
        return list(range(min(k, usual)))
    given = list(components) if np.ndim(components) == 1 else [components]
    known = all(isinstance(j, Integral) and 1 <= int(j) <= k for j in given)
    if not (known and given) or (pair and len(given) > 2):
        count = "one or two numbers" if pair else "numbers"
        raise InputError(f"components must be {count} from 1 to {k:,}, not {components!r}.")
    return [int(j) - 1 for j in given]


def _or_one(sizes: Any) -> Array:
    return np.where(sizes > 0, sizes, 1)
