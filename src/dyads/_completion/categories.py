"""Columns of categories as indicators, and the way back from filled indicators to levels."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import listing
from dyads._base.notes import note
from dyads._data.categories import levels_in
from dyads._data.dates import shown
from dyads._data.schema import Schema
from dyads._data.table import Table, relabelled

_MOST_LEVELS = 200
_LEAST_CHANCE = 0.01  # shared among a column's levels, so that none is ruled out


def schema_with_categories(table: Table) -> Schema | None:
    """None if no column holds categories."""
    labels, levels = table.labels, levels_in(table.labels)
    if many := [name for name, own in levels.items() if len(own) > _MOST_LEVELS]:
        note(f"Left as labels for having over {_MOST_LEVELS} levels: {listing(many)}.")
    levels = {name: own for name, own in levels.items() if name not in many}
    if not any(len(own) > 1 for own in levels.values()):
        note("No column holds categories: text or a declared category, with levels that repeat.")
        return None
    numbers = set(table.column_names or ())
    columns = [
        c if c in numbers else str(c) for c in labels.order if c in numbers or str(c) in levels
    ]
    schema = Schema.of(columns, levels)
    if len(set(schema.names or ())) < schema.count:
        raise InputError("Two columns, or a column and a level, would share a name. Rename one.")
    return schema


def as_indicators(table: Table, schema: Schema) -> Table:
    """Every level but the first gets a column of zeros and ones, with NaN for a gap."""
    coded = schema.matched(table)
    if not schema.levels:
        return coded
    values = coded.values.toarray() if sp.issparse(coded.values) else np.array(coded.values)
    for places in _places(schema).values():
        values[:, places] += 0 * values[:, places].sum(axis=1, keepdims=True)
    labels = coded.labels
    text = {name: x for name, x in labels.label_columns.items() if name not in schema.levels}
    names = labels.row_names if labels.index_names else next(iter(text.values()), None)
    return relabelled(Table(values, labels), row_names=names, label_columns=text)


def indicator_columns(schema: Schema) -> Array:
    flags = np.zeros(schema.count, bool)
    for places in _places(schema).values():
        flags[places] = True
    return flags


def probabilities(filled: Array, gaps: Array, schema: Schema) -> dict[Any, Array]:
    """For each column of categories, rows x levels. An indicator's mean is its level's chance."""
    found = {}
    for name, places in _places(schema).items():
        chances = np.c_[1 - filled[:, places].sum(axis=1), filled[:, places]]
        least = _LEAST_CHANCE / chances.shape[1] * gaps[:, places].any(axis=1, keepdims=True)
        chances = np.maximum(chances, least)
        found[name] = chances / chances.sum(axis=1, keepdims=True)
    return found


def level_names(schema: Schema) -> list[str]:
    return [f"{name}={shown(level)}" for name, own in schema.levels.items() for level in own]


def decoded(filled: Array, gaps: Array, schema: Schema) -> dict[Any, Any]:
    """The table's own columns: arrays of numbers, and lists of the likeliest levels."""
    chances, sources = probabilities(filled, gaps, schema), schema.sources
    return {
        name: [schema.levels[name][k] for k in chances[name].argmax(axis=1)]
        if name in chances
        else filled[:, np.searchsorted(sources, j)]
        for j, name in enumerate(schema.columns or ())
    }


def _places(schema: Schema) -> dict[Any, Array]:
    sources, columns = schema.sources, schema.columns or ()
    return {c: np.flatnonzero(sources == j) for j, c in enumerate(columns) if c in schema.levels}
