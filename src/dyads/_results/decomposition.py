"""The plots of any result that is a sum of dyads: scores, loadings and the biplot."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._outofcore.arrays import on_host
from dyads._results.charts import MOST_BARS, BarGrid, Plot, Points, largest, names_at, some
from dyads._results.result import Result
from dyads._results.row_groups import point_names, row_groups

MOST_COMPONENTS = 8
_MOST_ARROWS, _MOST_LEVELS = 15, 60


@dataclass(frozen=True)
class Decomposition:
    """The two factors of a result. Neither need be in memory, and the real parts are drawn."""

    result: Result
    names: Sequence[str]  # of the k components
    left: Any  # m x k
    right: Any = None  # k x n
    shares: Array | None = None  # of the variance, if the rows were centred
    strengths: Any = None  # to multiply `left` by
    levels: tuple[Array, Sequence[Any]] | None = None  # of categories: their scores and names

    def plots(self) -> dict[str, Plot]:
        return {"scores": self.scores, "loadings": self.loadings} if self.names else {}

    def scores(self, *, color: Any = None, components: Any = None) -> Points:
        chosen = self._chosen(components, 2, pair=True)
        groups, y = row_groups(self.result, color, self.left.shape[0]), self._scores(chosen[-1])
        rules: tuple[float | None, float | None]
        landmarks = None
        if len(chosen) == 1:
            x, x_label, rules = np.arange(len(y)), "row", (None, 0)
            caption = "Each point is a row, in the order of the table."
        else:
            x, x_label = self._scores(chosen[0]), self._title(chosen[0])
            rules = (None, None) if self.shares is None else (0, 0)
            caption = "Each point is a row. Rows that lie close are alike in these two directions."
            if self.levels:
                landmarks = self._outer_levels(chosen, _MOST_ARROWS)
                caption += " A diamond is the mean of a level's rows."
        return Points(
            title="Scores",
            x_label=x_label,
            y_label=self._title(chosen[-1]),
            caption=caption,
            x=x,
            y=y,
            names=point_names(self.result, groups),
            groups=groups,
            rules=rules,
            landmarks=landmarks,
        )

    def level_map(self, *, components: Any = None) -> Points:
        chosen = self._chosen(components, 2, pair=True)
        places, names = self._outer_levels(chosen, _MOST_LEVELS)
        pair, total = len(chosen) == 2, len(self.levels[1]) if self.levels else 0
        return Points(
            title="Levels",
            x_label=self._title(chosen[0]) if pair else "level",
            y_label=self._title(chosen[-1]),
            caption="Each point is the mean of a level's rows. Levels that lie close have like "
            f"rows.{some(len(names), total, 'outermost')}",
            x=places[:, 0] if pair else np.arange(len(names)),
            y=places[:, -1],
            names=names,
            noun="levels",
            rules=(0 if pair else None, 0),
        )

    def _outer_levels(self, chosen: list[int], most: int) -> tuple[Array, list[Any]]:
        assert self.levels is not None
        places = self.levels[0][:, chosen].astype(float)
        sizes = np.hypot.reduce(np.abs(places), axis=1)
        shown = largest(sizes, min(most, int(np.isfinite(sizes).sum())))
        return places[shown], names_at(self.levels[1], shown)

    def biplot(self, *, color: Any = None, components: Any = None) -> Points:
        """Rows of unit spread against loadings: their products give back the approximation."""
        if len(chosen := self._chosen(components, 2, pair=True)) != 2:
            raise InputError("A biplot needs two components.")
        points, tips = np.column_stack([self._scores(j) for j in chosen]), self._loadings(chosen)
        points /= _or_one(np.nanmax(np.abs(points), axis=0))
        points /= _or_one(np.sqrt(np.nanmean(points**2, axis=0)))
        shown, reach = largest(np.hypot(*tips.T), _MOST_ARROWS), min(np.nanmax(np.abs(points)), 3)
        names = names_at(self.result.column_names, shown)
        return Points(
            title="Biplot",
            x_label=f"{self._title(chosen[0])}, standardised",
            y_label=f"{self._title(chosen[1])}, standardised",
            caption="Points are rows and arrows are columns. A row is high in a column that points "
            f"at it.{some(len(shown), len(tips), 'longest arrows')}",
            x=points[:, 0],
            y=points[:, 1],
            groups=row_groups(self.result, color, len(points)),
            rules=(0, 0),
            arrows=(tips[shown] / _or_one(np.abs(tips).max()) * reach, names),
        )

    def loadings(self, *, components: Any = None) -> BarGrid:
        chosen = self._chosen(components, MOST_COMPONENTS)
        values = np.nan_to_num(self._loadings(chosen))
        values = values / _or_one(np.abs(values).max(axis=0))
        # Each component in turn names its largest column, so that none goes unexplained.
        ranked = np.argsort(-np.abs(values), axis=0, kind="stable")[:MOST_BARS].ravel()
        shown = list(dict.fromkeys(ranked.tolist()))[:MOST_BARS]
        if len(shown) == len(values):
            shown.sort()
        else:
            shown.sort(key=lambda i: int(np.argmax(np.abs(values[i]))))
        return BarGrid(
            title="Loadings",
            caption="How much each column takes part in each component, on the component's own "
            "scale: positive to the right, negative to the left."
            + some(len(shown), len(values), "columns with the largest loadings"),
            names=names_at(self.result.column_names, shown),
            headings=names_at(self.names, chosen),
            values=values[shown],
        )

    def _title(self, j: int) -> str:
        return self.names[j] + ("" if self.shares is None else f" ({self.shares[j]:.1%})")

    def _scores(self, j: int) -> Array:
        column = on_host(self.left[:, j]).real.astype(float)
        return column if self.strengths is None else column * on_host(self.strengths)[j]

    def _loadings(self, chosen: list[int]) -> Array:
        return on_host(self.right[chosen]).T.real

    def _chosen(self, components: Any, usual: int, pair: bool = False) -> list[int]:
        k = len(self.names)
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
