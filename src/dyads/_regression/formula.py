"""From a table to the matrix of a formula, in two steps around the usual design.

First the variables, such as ``log(x)``, become a table. Its categories get their dummies and its
gaps are left out, as for any table. Then the terms are products of that matrix's columns.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import listing
from dyads._base.memory import require_memory
from dyads._data.categories import GAP
from dyads._data.dates import shown
from dyads._data.ids import UNKNOWN, Ids
from dyads._data.schema import Schema, is_dense
from dyads._data.table import Table
from dyads._matrices.protocol import answer_dtype
from dyads._regression.expressions import column_named, columns_in, evaluated, tree_of
from dyads._regression.groups import column_of, grouped
from dyads._regression.parsing import Term, Variable

Piece = tuple[
    tuple[str, bool], ...
]  # a product of variables, each with whether its baseline counts


@dataclass(frozen=True)
class Terms:
    """What a model keeps of its formula."""

    variables: tuple[tuple[str, str, bool], ...]  # the name, the source, and whether categorical
    pieces: tuple[Piece, ...]

    @property
    def columns(self) -> dict[str, bool]:
        """Those that it reads, each with whether it is compared with text."""
        return {c: x for _, source, _ in self.variables for c, x in columns_in(source).items()}

    def table(self, given: Table) -> Table:
        """The variables, for new rows."""
        return variables_table(given, [Variable(*each) for each in self.variables], new=True)

    def _levels(self, schema: Schema, piece: Piece) -> list[list[str]]:
        """For each variable, the names of its columns."""
        return [
            [f"{name}={shown(x)}" for x in schema.levels[name][not full :]]
            if name in schema.levels
            else [name]
            for name, full in piece
        ]

    def names(self, schema: Schema) -> tuple[str, ...]:
        return tuple(
            ":".join(parts) for own in self.pieces for parts in product(*self._levels(schema, own))
        )

    def widths(self, schema: Schema) -> list[int]:
        return [math.prod(map(len, self._levels(schema, piece))) for piece in self.pieces]

    def matrix(self, schema: Schema, coded: Any) -> Any:
        """From the schema's matrix. A piece has at most one entry in a row."""
        m, widths = coded.shape[0], self.widths(schema)
        require_memory(100 * sum(widths), f"A formula of {sum(widths):,} columns", "Absorb some.")
        sources, known = schema.sources, {}
        for j, name in enumerate(schema.columns or ()):  # a number, or the number of a level
            own = np.flatnonzero(sources == j)
            known[name] = coded[:, own] @ np.arange(1.0, len(own) + 1)
        places, values = np.zeros((len(widths), m), np.intp), np.ones((len(widths), m))
        for p, piece in enumerate(self.pieces):
            for name, full in piece:
                if name not in schema.levels:
                    values[p] *= known[name]
                    continue
                level = known[name] - (not full)
                values[p] *= np.where(np.isnan(level), np.nan, level >= 0)
                places[p] *= len(schema.levels[name]) - (not full)
                places[p] += np.fmax(level, 0).astype(np.intp)
            places[p] += sum(widths[:p])
        pieces, rows = np.nonzero(values * (np.array(widths) > 0)[:, None])
        entries, shape = values[pieces, rows].astype(answer_dtype(coded.dtype)), (m, sum(widths))
        matrix = sp.coo_array((entries, (rows, places[pieces, rows])), shape)
        return matrix.toarray("F") if is_dense(shape, len(widths)) else matrix.tocsr()


def typed(table: Table, terms: Sequence[Term]) -> list[Term]:
    """A bare column of text holds categories. Variables that share a name are told apart."""
    kinds: dict[Variable, Variable] = {}
    for each in (each for term in terms for each in term):
        own = each
        if each.column is not None:
            name, cells = column_of(table, each.column)
            text = not isinstance(cells, np.ndarray) or name in table.labels.value_names
            own = each._replace(name=name, categorical=each.categorical or text)
        kinds[each] = own
    numeric = {own.name for own in kinds.values() if not own.categorical}
    baselines = {own.name: own.baseline for own in kinds.values() if own.baseline is not None}
    for each, own in kinds.items():
        if own.categorical:
            name = f"C({own.name})" if own.name in numeric else own.name
            kinds[each] = own._replace(name=name, baseline=baselines.get(own.name))
    first = {own.name: own for own in reversed(kinds.values())}
    return [tuple(dict.fromkeys(first[kinds[each].name] for each in term)) for term in terms]


def coded(terms: Sequence[Term], intercept: bool) -> Terms:
    """With as many dummies as the terms span, and no more. This is the coding of patsy.

    A term spans a part for each subset of its categories, made of their contrasts. Parts that
    earlier terms span are left out, and two that differ by one category merge into all its levels.
    """
    spanned: set[frozenset[str]] = {frozenset()} if intercept else set()
    pieces: list[Piece] = []
    for term in terms:
        numbers = [each.name for each in term if not each.categorical]
        text = [each.name for each in term if each.categorical]
        parts: list[dict[str, bool]] = []
        for subset in (own for size in range(len(text) + 1) for own in combinations(text, size)):
            if (key := frozenset((*numbers, *subset))) not in spanned:
                spanned.add(key)
                _merge(parts, dict.fromkeys(key, False))
        pieces += [tuple((x.name, part[x.name]) for x in term if x.name in part) for part in parts]
    variables = dict.fromkeys(each[:3] for term in terms for each in term)
    return Terms(tuple(variables), tuple(pieces))


def _merge(parts: list[dict[str, bool]], new: dict[str, bool]) -> None:
    for old in parts:
        extra = new.keys() - old.keys()
        if len(extra) == 1 and old.items() <= new.items() and not new[name := extra.pop()]:
            parts.remove(old)
            return _merge(parts, new | {name: True})
    return parts.append(new)


def variables_table(given: Table, variables: Sequence[Variable], *, new: bool = False) -> Table:
    """The given text stays, to label the rows."""
    labels, numbers = given.labels, {}
    text, levels = dict(labels.label_columns), {}
    for each in variables:
        if not each.categorical:
            numbers[each.name] = _numbers(given, each)
            text.pop(each.name, None)
            continue
        column = column_named(tree_of(each.source))
        name, cells = column_of(given, column) if column else (each.name, _numbers(given, each))
        groups = grouped(name, cells, labels)
        text[each.name] = tuple(map((*groups.levels, None).__getitem__, groups.codes.tolist()))
        if not new:
            levels[each.name] = _from_baseline(each, groups.levels, groups.codes)
    values = np.empty((given.shape[0], len(numbers)), answer_dtype(given.values.dtype), "F")
    for j, own in enumerate(numbers.values()):
        values[:, j] = own
    labels = replace(
        labels,
        column_names=tuple(numbers),
        label_columns=text,
        order=tuple(each.name for each in variables),
        categories=levels,
        not_categories=frozenset(text.keys() - levels.keys()),
        value_names={},
    )
    return Table(values, labels)


def _from_baseline(variable: Variable, levels: tuple[Any, ...], codes: Array) -> tuple[Any, ...]:
    if len(levels) == np.count_nonzero(codes != GAP):
        raise InputError(
            f"No two rows share a level of {variable.name!r}, so it cannot be a category. Convert "
            "it to numbers, or leave it out."
        )
    if variable.baseline is None:
        return levels
    if (first := Ids(levels).position(variable.baseline)) == UNKNOWN:
        raise InputError(
            f"The baseline {variable.baseline!r} is not a level of {variable.name!r}. Its levels "
            f"are {listing(levels)}."
        )
    return levels[first], *levels[:first], *levels[first + 1 :]


def _numbers(table: Table, variable: Variable) -> Array:
    gaps = np.zeros(table.shape[0], bool)

    def read(column: str, text: str | None) -> Array:
        name, cells = column_of(table, column)
        if text is not None:
            groups = grouped(name, cells, table.labels)
            same = np.array([shown(level) == text for level in groups.levels] + [np.nan])
            cells = same[groups.codes]
        elif not isinstance(cells, np.ndarray):
            groups = grouped(name, cells, table.labels)
            try:
                cells = np.array([*map(float, groups.levels), np.nan])[groups.codes]
            except (TypeError, ValueError):
                raise InputError(
                    f"{variable.name!r} needs numbers, but column {name!r} holds text."
                ) from None
        np.logical_or(gaps, np.isnan(cells), out=gaps)
        return np.asarray(cells, float)

    values = np.broadcast_to(evaluated(variable.source, read), len(gaps))
    for i in np.flatnonzero(~np.isfinite(values) & ~gaps)[:1].tolist():
        raise InputError(
            f"{variable.name!r} is {values[i]} at {table.labels.row(i)}. Drop such rows, or "
            "change the term."
        )
    return values
