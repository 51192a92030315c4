"""Checks of what `best_subset` and `subset_path` are given."""

import math
from collections.abc import Hashable, Iterable
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from dyads._base.arguments import flag, penalty, tolerance, whole_number
from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, position_of
from dyads._lstsq.coding import Coding
from dyads._lstsq.design import Design, design
from dyads._matrices.intake import require_scan
from dyads._subset.request import Options, Request

MOST_RANKED = 1000


def checked(
    X: Any,
    y: Any,
    *,
    intercept: object,
    weights: Any,
    ridge: object,
    force: Any,
    exclude: Any,
    group_dummies: object,
    n_best: object,
    time_limit: Any,
    tol: object,
    seed: object,
) -> tuple[Design, Request]:
    intercept, ridge = flag("intercept", intercept), penalty("ridge", ridge)
    if (n_best := whole_number("n_best", n_best)) > MOST_RANKED:
        raise InputError(f"n_best can be at most {MOST_RANKED:,}, not {n_best:,}.")
    time_limit = math.inf if time_limit is None else time_limit
    is_number = isinstance(time_limit, Real) and not isinstance(time_limit, bool)
    if not (is_number and time_limit >= 0):
        raise InputError(
            f"time_limit must be at least 0 seconds, or None for no limit, not {time_limit!r}."
        )
    force, exclude = _items(force), _items(exclude)
    unused = partial(_excluded, exclude) if exclude else None
    data = design(X, y, weights, intercept=intercept, unused=unused)
    require_scan(data.storage, "Best subset", "Pass an array or a sparse matrix.")
    coding = data.coding
    groups = coding.sources if flag("group_dummies", group_dummies) else np.arange(coding.count)
    forced, excluded = _flags("force", force, coding), _excluded(exclude, coding, data.labels)
    if (both := np.flatnonzero(forced & excluded)).size:
        named = data.labels.columns(both.tolist())
        raise InputError(f"force and exclude both hold {named}. Take each out of one of them.")
    forced = (np.bincount(groups, forced)[groups] > 0) & ~excluded
    seed = whole_number("seed", seed, least=0)
    options = Options(n_best, float(time_limit), tolerance(tol, data.dtype), seed)
    return data, Request(
        data.values, data.y, data.weights, intercept, ridge, groups, forced, excluded, options
    )


def _items(given: Any) -> list[Any]:
    if isinstance(given, np.ndarray):
        return given.ravel().tolist()
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return list(given) if several else [] if given is None else [given]


def _excluded(items: list[Any], coding: Coding, labels: Labels) -> Array:
    """Naming a column of labels is harmless: it is out already."""
    aside = labels.label_columns
    return _flags("exclude", [x for x in items if not (isinstance(x, str) and x in aside)], coding)


def _flags(argument: str, items: list[Any], coding: Coding) -> Array:
    """The predictors that some names or indices stand for. A text column names all its dummies."""
    flags = np.zeros(coding.count, bool)
    if not items:
        return flags
    places: dict[Any, Any] = {name: j for j, name in enumerate(coding.names or ())}
    places |= {
        c: coding.sources == j for j, c in enumerate(coding.columns or ()) if c in coding.levels
    }
    for item in items:
        if isinstance(item, bool | np.bool_) or not isinstance(item, Hashable):
            raise InputError(
                f"{argument} takes column names or indices, not {item!r}. For a mask, pass "
                "numpy.flatnonzero(mask)."
            )
        if item in places:
            flags[places[item]] = True
        elif isinstance(item, Integral) and -coding.count <= int(item) < coding.count:
            flags[int(item)] = True
        elif places and not isinstance(item, Integral):
            position_of(item, list(places))
        else:
            raise InputError(
                f"There is no column {item!r} to {argument}. Give an index from 0 to "
                f"{coding.count - 1:,}{', or a name' if places else ''}."
            )
    return flags
