"""A file's columns of numbers and of text, and the user's choice among them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import counted, listing
from dyads._data.names import Lookup
from dyads._read.names import distinct
from dyads._read.numbers import marker_values
from dyads._read.options import ReadOptions


@dataclass(frozen=True)
class RawTable:
    order: list[str]  # every column's name; one that is in neither list below was not read
    numeric: list[str]
    values: Array
    text: dict[str, pl.Series]
    lines: Sequence[int] | None
    notes: list[str]
    row_names: str | None = None  # the column that the file marks as such
    declared: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)  # as categories
    index: tuple[str, ...] = ()  # the columns that were a pandas index
    transform_codes: Mapping[str, float] = field(default_factory=dict)
    learnt: Mapping[str, Any] = field(default_factory=dict)  # options for a file of new rows

    def with_numeric(self, kept: Array) -> "RawTable":
        if kept.all():
            return self
        names = [name for name, keep in zip(self.numeric, kept, strict=True) if keep]
        return replace(self, numeric=names, values=self.values[:, kept])

    def with_rows(self, kept: Array) -> "RawTable":
        return replace(
            self,
            values=self.values[kept],
            text={name: cells.filter(kept) for name, cells in self.text.items()},
            lines=self.lines and np.asarray(self.lines)[kept].tolist(),
        )

    def with_text(self, names: Sequence[str]) -> "RawTable":
        """Turn these columns of numbers into labels."""
        moved = np.isin(self.numeric, names)
        text = {self.numeric[j]: as_text(self.values[:, j]) for j in np.flatnonzero(moved)}
        text |= self.text
        ordered = {name: text[name] for name in self.order if name in text}
        return replace(self.with_numeric(~moved), text=ordered)


def as_text(numbers: Array) -> pl.Series:
    text = pl.Series(numbers, nan_to_null=True).cast(pl.String)
    return text.str.strip_suffix(".0").fill_null("")


def named(lists: Sequence[str], names: Sequence[str], lenient: bool = False) -> Array:
    """Which columns the texts name. A text is a name, a range FIRST:LAST, or a list of those."""
    lookup, chosen = Lookup(names), np.zeros(len(names), bool)
    for part in (part for text in lists for part in lookup.listed(text)):
        if not lenient or lookup.find(part) is not None:
            chosen[lookup.position(part)] = True
    return chosen


def choice(
    names: Sequence[str], options: ReadOptions, before_transposing: bool = False
) -> tuple[Array, Array, Array]:
    """The columns that are wanted, those that must stay text, and those asked for by name.

    With --transpose a name may be of either side, so it is tried on both.
    """
    asked, excluded, forced = (
        named(lists, names, lenient=before_transposing)
        for lists in (
            options.columns + options.only,
            options.exclude,
            options.labels + options.categories,
        )
    )
    asked |= named(options.needed, names, lenient=True)
    forced |= named(options.needed_text, names, lenient=True)
    return (forced | asked | ~asked.any()) & ~excluded, forced & ~excluded, asked


def selected(table: RawTable, options: ReadOptions) -> RawTable:
    """After --missing, --exclude-rows, --transpose and the flags that choose columns."""
    table = _with_gaps(table, options)
    if options.exclude_rows:
        table = _without_rows(table, options.exclude_rows)
    if options.transpose:
        names = table.order
        table = _transposed(_chosen(table, options, before_transposing=True))
        options = _left_over(options, names, table.order)
    table = _chosen(table, options)
    empty = _empty_columns(table.values) & ~named(
        options.only + options.needed + options.roles, table.numeric, lenient=True
    )
    if empty.any():
        gone = [table.numeric[j] for j in np.flatnonzero(empty)]
        table.notes.append(f"Left out for having no values: {listing(gone)}.")
    return table.with_numeric(~empty)


def _chosen(table: RawTable, options: ReadOptions, before_transposing: bool = False) -> RawTable:
    wanted, forced, _ = choice(table.order, options, before_transposing)
    if table.text and (before_transposing or not options.only):  # something should name the rows
        excluded = named(options.exclude, table.order, lenient=True)
        wanted |= np.isin(table.order, list(table.text)) & ~excluded
    kept = {name for name, keep in zip(table.order, wanted, strict=True) if keep}
    table = table.with_text([table.order[j] for j in np.flatnonzero(forced)])
    table = table.with_numeric(np.array([name in kept for name in table.numeric], bool))
    return replace(table, text={name: text for name, text in table.text.items() if name in kept})


def _left_over(options: ReadOptions, before: list[str], after: list[str]) -> ReadOptions:
    """Without the names that were used up on the file's own columns."""

    def unused(lists: tuple[str, ...]) -> tuple[str, ...]:
        parts = (
            part
            for text in lists
            for part in ([text] if text in after + before else text.split(","))
        )
        return tuple(x for x in parts if x in after or not named([x], before, lenient=True).any())

    lists = ("columns", "only", "exclude", "labels", "categories")
    return replace(options, **{name: unused(getattr(options, name)) for name in lists})  # type: ignore[arg-type]


def _empty_columns(values: Array) -> Array:
    empty = np.asarray(np.isnan(values[:64]).all(axis=0))
    for j in np.flatnonzero(empty):
        empty[j] = np.isnan(values[:, j]).all()
    return empty


def _with_gaps(table: RawTable, options: ReadOptions) -> RawTable:
    if not options.missing:
        return table
    text = {
        name: cells.replace(list(set(options.missing)), "") if cells.dtype == pl.String else cells
        for name, cells in table.text.items()
    }
    return replace(table, values=with_gaps(table.values, options), text=text)


def with_gaps(values: Array, options: ReadOptions) -> Array:
    for marker in marker_values(options):
        values = np.where(values == marker, np.nan, values)
    return values


def _without_rows(table: RawTable, names: tuple[str, ...]) -> RawTable:
    columns = [cells.cast(pl.String) for cells in table.text.values()]
    for name in names:
        if not any((cells == name).any() for cells in columns):
            raise InputError(f"--exclude-rows names {name!r}, but no row has that label.")
    kept = ~np.any([cells.is_in(names).fill_null(False).to_numpy() for cells in columns], axis=0)
    if not kept.any():
        raise InputError("--exclude-rows leaves no row.")
    table.notes.append(f"Left out {counted(int(np.sum(~kept)), 'row')} by name.")
    return table.with_rows(kept)


def _transposed(table: RawTable) -> RawTable:
    """The headings become the rows' names. Labels that tell the rows apart name the columns."""
    if not table.numeric:
        raise InputError("No column holds numbers, so there is nothing to transpose.")
    filled = np.flatnonzero(~_empty_columns(table.values))
    if len(filled):  # an empty date in the middle keeps its place
        inside = (filled[0] <= (j := np.arange(len(table.numeric)))) & (j <= filled[-1])
        if gone := [table.numeric[k] for k in np.flatnonzero(~inside)]:
            table.notes.append(f"Left out for having no values: {listing(gone)}.")
        table = table.with_numeric(inside)
    count = len(table.values)
    columns = [cells.cast(pl.String).fill_null("") for cells in table.text.values()]
    varied = [cells for cells in columns if cells.n_unique() > 1] or columns[:1]
    telling = [cells for cells in varied if cells.n_unique() == count][:1] or varied
    names = [" ".join(parts).strip() for parts in zip(*telling, strict=True)]
    *names, heading = distinct([*(names or map(str, range(1, count + 1))), "row"])
    text = {heading: pl.Series(table.numeric, dtype=pl.String)}
    return RawTable([heading, *names], names, table.values.T, text, None, table.notes, heading)
