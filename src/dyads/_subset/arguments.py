"""Checks of what `best_subset` and `subset_path` are given."""

from collections.abc import Hashable, Iterable
from functools import partial
from typing import Any

import numpy as np

from dyads._base.arguments import flag, penalty, seconds, tolerance, whole_number
from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._data.design import Design, design
from dyads._data.names import Lookup
from dyads._data.schema import Schema
from dyads._data.table import Table
from dyads._matrices.intake import require_scan
from dyads._subset.request import QUICKLY_PROVEN, Request, SearchOptions

MOST_RANKED = 1000
_USUAL_SECONDS = 60.0


def checked(
    table: Table,
    y: Any,
    *,
    intercept: object,
    weights: Any,
    ridge: object,
    positive: object,
    force: Any,
    exclude: Any,
    group_dummies: object,
    n_best: object,
    time_limit: Any,
    tol: object,
    seed: object,
) -> tuple[Design, Request]:
    intercept, positive = flag("intercept", intercept), flag("positive", positive)
    if (tuned := isinstance(ridge, str)) and ridge != "auto":
        raise InputError(f"ridge must be a number of at least 0, or 'auto', not {ridge!r}.")
    ridge = 0.0 if tuned else penalty("ridge", ridge)
    if (n_best := whole_number("n_best", n_best)) > MOST_RANKED:
        raise InputError(f"n_best can be at most {MOST_RANKED:,}, not {n_best:,}.")
    usual = isinstance(time_limit, str) and time_limit == "auto"
    time_limit = seconds("time_limit", _USUAL_SECONDS if usual else time_limit)
    force, exclude = _items(force), _items(exclude)
    unused = partial(_excluded, exclude) if exclude else None
    data = design(table, y, weights, intercept=intercept, unused=unused)
    require_scan(data.storage, "Best subset", "Pass an array or a sparse matrix.")
    schema = data.schema
    groups = schema.sources if flag("group_dummies", group_dummies) else np.arange(schema.count)
    forced, excluded = _flags("force", force, schema), _excluded(exclude, schema, data.labels)
    if (both := np.flatnonzero(forced & excluded)).size:
        named = data.labels.columns(both.tolist())
        raise InputError(f"force and exclude both hold {named}. Take each out of one of them.")
    forced = (np.bincount(groups, forced)[groups] > 0) & ~excluded
    seed = whole_number("seed", seed, least=0)
    if usual and tuned and len(np.unique(groups[~(forced | excluded)])) > QUICKLY_PROVEN:
        time_limit = 0  # the aim is to predict, which a long proof does not help
    options = SearchOptions(
        n_best, time_limit, tolerance(tol, data.dtype), seed, bool(time_limit) or not tuned
    )
    return data, Request(
        data.values,
        data.y,
        data.weights,
        intercept,
        ridge,
        tuned,
        positive,
        groups,
        forced,
        excluded,
        options,
    )


def _items(given: Any) -> list[Any]:
    if isinstance(given, np.ndarray):
        return given.ravel().tolist()
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return list(given) if several else [] if given is None else [given]


def _excluded(items: list[Any], schema: Schema, labels: Labels) -> Array:
    """Naming a column of labels is harmless: it is out already."""
    aside = labels.label_columns
    return _flags("exclude", [x for x in items if not (isinstance(x, str) and x in aside)], schema)


def _flags(argument: str, items: list[Any], schema: Schema) -> Array:
    """The predictors that some names or indices stand for. A text column names all its dummies."""
    flags = np.zeros(schema.count, bool)
    if not items:
        return flags
    text = [c for c in schema.columns or () if c in schema.levels]
    lookup = Lookup((*(schema.names or range(schema.count)), *text))
    for item in items:
        if isinstance(item, bool | np.bool_) or not isinstance(item, Hashable):
            raise InputError(
                f"{argument} takes column names or indices, not {item!r}. For a mask, pass "
                "numpy.flatnonzero(mask)."
            )
        if (j := lookup.position_or_index(item, schema.count)) < schema.count:
            flags[j] = True
        else:
            flags[schema.sources == (schema.columns or ()).index(lookup.names[j])] = True
    return flags
