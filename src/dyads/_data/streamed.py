"""Tables with typed columns that are read in blocks: Parquet files and Dask data frames.

Numbers are read, and text is left aside. For a regression, categories become dummies, by the rules
and the code that serve a table in memory.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, listing
from dyads._data.categories import level_codes, levels_of
from dyads._data.dates import mostly_dates
from dyads._data.schema import Schema

_MOST_LEVELS = 2000  # their dummies are dense
_SAMPLE = 40


class LazyFrame(Protocol):
    library: str
    names: list[Any]  # of the columns that are wanted
    numeric: list[Any]
    text: list[Any]  # those that may hold categories
    declared: dict[Any, tuple[Any, ...]]  # and those of them that are said to, with any set order
    dtype: np.dtype[Any]
    notes: list[str]

    def census(self, names: Sequence[Any]) -> tuple[int, Mapping[Any, float]]:
        """The number of rows, and about how many different values each of these columns has."""

    def counts(self, name: Any) -> Mapping[Any, int]:
        """How often each value occurs in a column, a gap included."""

    def sample(self, name: Any, count: int) -> Sequence[Any]: ...


@dataclass(frozen=True)
class Coder:
    """Turns a block, which is a pandas or polars frame, into the rows of the matrix."""

    schema: Schema
    dtype: np.dtype[Any]

    def __call__(self, block: Any) -> Array:
        levels = self.schema.levels
        numbers = block[[c for c in self.schema.columns or () if c not in levels]]
        if hasattr(numbers, "iloc"):
            numbers = numbers.to_numpy(self.dtype, na_value=np.nan)
        else:
            numbers = (
                numbers.to_numpy().reshape(len(block), numbers.width).astype(self.dtype, copy=False)
            )
        codes = {c: level_codes(c, block[c].to_list(), levels[c], Labels()) for c in levels}
        return self.schema.matrix(numbers, codes, dense=True)


def planned(frame: LazyFrame, dummies: bool) -> tuple[Coder, Labels]:
    levels = _levels(frame) if dummies and frame.text else {}
    numeric = set(frame.numeric)
    used = [name for name in frame.names if name in numeric or name in levels]
    others = [name for name in frame.names if name not in numeric and name not in levels]
    if not (schema := Schema.of(used, levels)).count:
        raise InputError(
            f"The table has no numeric column: {listing(others)} hold text or dates. Convert the "
            "measurements to numbers."
        )
    labels = Labels(None, schema.names, order=tuple(used), levels=levels, library=frame.library)
    notes = (*frame.notes,) + (f"Taken as labels, and not read: {listing(others)}.",) * bool(others)
    return Coder(schema, frame.dtype), replace(labels, notes=notes, streamed=True)


def _levels(frame: LazyFrame) -> dict[Any, tuple[Any, ...]]:
    (rows, distinct), levels = frame.census(frame.text), {}
    declared = Labels(categories=frame.declared)
    for name, count in distinct.items():
        if count <= _MOST_LEVELS:
            if own := levels_of(name, frame.counts(name), declared):
                levels[name] = own
        elif 2 * count <= rows and not mostly_dates(frame.sample(name, _SAMPLE)):
            raise InputError(
                f"Column {name!r} has about {count:,.0f} levels, and a table that is not in memory "
                f"can have {_MOST_LEVELS:,}. Leave it out, or merge its rare levels."
            )
    return levels
