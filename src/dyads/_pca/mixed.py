"""Categories as data: FAMD beside numbers (Pagès, 2004), and MCA alone (Benzécri, 1973).

Each level becomes an indicator, which is centred and divided by the root of its share of the rows.
A column of L levels then has the variance of L - 1 standardised numbers, but gives any one
component no more than one of them does.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import listing
from dyads._base.notes import caution, note
from dyads._data.categories import GAP, Levels, level_codes, levels_in, levels_of
from dyads._data.dates import shown
from dyads._data.names import Lookup
from dyads._data.schema import Schema
from dyads._data.set_aside import Job, for_job
from dyads._data.table import Table, numeric_names, relabelled, with_columns
from dyads._matrices.matrix import Matrix
from dyads._pca.standardised import Standardised


@dataclass(frozen=True)
class Indicators(Schema):
    """A schema with a column for every level, the first included."""

    @staticmethod
    def of(columns: Sequence[Any], levels: Levels) -> "Indicators":
        count = sum(len(levels[c]) if c in levels else 1 for c in columns)
        return Indicators(count, tuple(columns), {c: levels[c] for c in columns if c in levels})

    @property
    def _padded(self) -> Schema:
        """Dummies against a first level that no row has."""
        return Schema(self.count, self.columns, {c: (None, *x) for c, x in self.levels.items()})

    @property
    def names(self) -> tuple[Any, ...] | None:
        return self._padded.names

    @property
    def sources(self) -> Array:
        return self._padded.sources

    @property
    def is_level(self) -> Array:
        return np.array([c in self.levels for c in self.columns or ()])[self.sources]

    @property
    def dimensions(self) -> int:
        """The indicators of one column add up to 1."""
        return self.count - len(self.levels)

    @property
    def divisor(self) -> int:
        """Of the variances. MCA's are averages over the columns."""
        varied = sum(len(own) > 1 for own in self.levels.values())
        return max(varied, 1) if self.is_level.all() else 1

    def matrix(self, numbers: Any, codes: Mapping[Any, Array], *, dense: bool = False) -> Any:
        """A missing level makes all of its column's indicators NaN."""
        gaps = {c: own == GAP for c, own in codes.items() if (own == GAP).any()}
        numbers = numbers.toarray() if gaps and sp.issparse(numbers) else numbers
        shifted = {c: own + 1 for c, own in codes.items()}
        values = self._padded.matrix(numbers, shifted, dense=dense or bool(gaps))
        for c, rows in gaps.items():
            values[np.ix_(rows, self.sources == (self.columns or ()).index(c))] = np.nan
        return values


class Category(NamedTuple):
    levels: tuple[Any, ...]
    codes: Array

    def names(self, column: Any) -> list[str]:
        return [f"{column}={shown(level)}" for level in self.levels]


def category_of(table: Table, name: Any) -> Category:
    """A label column that was named, and so holds categories whatever it looks like."""
    labels, cells = table.labels, table.labels.label_columns[name]
    declared = {name: (), **labels.categories}
    labels = replace(labels, categories=declared, not_categories=frozenset())
    if not (levels := levels_of(name, Counter(cells), labels)):
        raise InputError(f"No value of column {name!r} repeats, so it has no levels. Leave it out.")
    return Category(levels, level_codes(name, cells, levels, labels))


def names_in(table: Table, items: Sequence[Any]) -> list[Any]:
    """The columns that some names or indices stand for, as the table spells them."""
    lookup = Lookup((*numeric_names(table), *table.labels.label_columns))
    return [lookup.names[lookup.position_or_index(x, table.shape[1])] for x in items]


def numbers_in(table: Table, j: int) -> Array:
    values = with_columns(table, [j]).values
    return np.asarray(values.toarray() if sp.issparse(values) else values)[:, 0]


def with_categories(table: Table, codes: Sequence[Any]) -> Table:
    """These columns are declared to be categories, as are a file's numbers with named values."""
    codes, table = names_in(table, codes), for_job(table, Job.REGRESSION)
    names, labels = numeric_names(table), table.labels
    moved = {
        str(name): tuple(map(_level, numbers_in(table, j).tolist()))
        for j, name in enumerate(names)
        if name in codes
    }
    declared = dict.fromkeys(map(str, codes), ())
    return relabelled(
        with_columns(table, [j for j, name in enumerate(names) if name not in codes]),
        label_columns={**labels.label_columns, **moved},
        order=labels.order or names,
        categories={**declared, **labels.categories},
        not_categories=labels.not_categories - set(declared),
    )


def _level(code: float) -> float | None:
    return None if code != code else int(code) if float(code).is_integer() else code


def with_indicators(table: Table) -> tuple[Table, Indicators | None, dict[Any, Category]]:
    """Text that holds categories becomes columns of numbers, and is a label no longer."""
    labels, numbers = table.labels, numeric_names(table)
    if not (levels := levels_in(labels)):
        caution(
            "No column holds categories, so this is ordinary PCA. If some numbers are codes, name "
            "their columns: categories=[...], or --codes."
        )
        return table, None, {}
    text = labels.label_columns
    found = {c: Category(x, level_codes(c, text[c], x, labels)) for c, x in levels.items()}
    spelled = {str(c): c for c in (*numbers, *levels)}
    order = [spelled[str(c)] for c in labels.order if str(c) in spelled]
    schema = Indicators.of(list(dict.fromkeys((*order, *spelled.values()))), levels)
    if repeated := [name for name, times in Counter(schema.names).items() if times > 1]:
        raise InputError(f"Levels would repeat the names {listing(repeated)}. Rename a column.")
    kind = "FAMD, with the numbers standardised" if numbers else "MCA"
    note(f"Taken as categories ({kind}): {listing(list(levels))}.")
    values = schema.matrix(table.values, {c: x.codes for c, x in found.items()})
    others = {name: cells for name, cells in text.items() if name not in levels}
    table = relabelled(Table(values, labels), column_names=schema.names, label_columns=others)
    return table, schema, found


def with_level_scales(data: Standardised, schema: Indicators) -> Standardised:
    """From a table whose columns all have unit variance.

    The factor m / (m - 1) makes the components' variances the eigenvalues of the literature.
    """
    columns, count = data.columns, data.columns.count
    level = schema.is_level & ~columns.constant
    wanted = np.sqrt(np.abs(columns.mean) * schema.divisor * count / (count - 1))
    scales = np.where(level, wanted, data.scales).astype(data.scales.dtype)
    factors = np.where(level, data.deviations / scales, 1.0)
    norm = np.sqrt((count - 1) * np.sum(factors[~columns.constant] ** 2))

    def rescaled(A: Matrix) -> Matrix:
        return replace(A.with_columns_times(factors), norm=float(np.ldexp(norm, -A.exponent)))

    return replace(data, scales=scales, plain=rescaled(data.plain), A=rescaled(data.A))
