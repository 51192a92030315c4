"""What each column is for: data, categories, supplementary, or a label."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from dyads._data.table import Table
from dyads._pca.mixed import Category, Indicators, names_in, with_categories, with_indicators
from dyads._pca.supplementary import Aside, described, set_aside


class Roles(NamedTuple):
    shown: Mapping[str, tuple[Any, ...]]  # beside the scores
    indicators: Indicators | None
    categories: Mapping[Any, Category]
    aside: Aside

    def fields(self, fit: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the result, given the fields of the fit."""
        fields = {"label_columns": self.shown, "indicators": self.indicators}
        if not (self.categories or self.aside):
            return fields
        return fields | described(fit["scores"], fit["weights"], self.categories, self.aside)


def columns_named(categories: Any, supplementary: Any) -> tuple[list[Any] | None, list[Any]]:
    """The columns of codes, or None if categories are not data; and the supplementary ones."""
    if isinstance(categories, bool | np.bool_ | None):
        return [] if categories else None, _listed(supplementary)
    return _listed(categories), _listed(supplementary)


def _listed(given: Any) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return list(given) if several else [] if given is None else [given]


def roles_in(table: Table, codes: list[Any] | None, chosen: list[Any]) -> tuple[Table, Roles]:
    """The table of the numbers that shape the components, and what became of the rest."""
    if codes is None and not chosen:
        return table, Roles(table.labels.label_columns, None, {}, {})
    names = names_in(table, chosen)  # before any column moves
    if codes is not None:
        table = with_categories(table, codes)
    shown = dict(table.labels.label_columns)
    table, aside = set_aside(table, names)
    shown |= {str(c): tuple(x.tolist()) for c, x in aside.items() if not isinstance(x, Category)}
    if codes is None:
        return table, Roles(shown, None, {}, aside)
    table, indicators, categories = with_indicators(table)
    return table, Roles(shown, indicators, categories, aside)
