"""Parquet and Arrow files, whose columns come with their types."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from dyads._base.errors import InputError
from dyads._data.pandas_metadata import PandasLayout, period_starts
from dyads._read.columns import RawTable, choice
from dyads._read.names import ROW_NAMES, distinct
from dyads._read.numbers import plain_numbers
from dyads._read.options import ReadOptions


def is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)


def declared_in(kinds: Mapping[str, Any], layout: PandasLayout) -> dict[str, tuple[Any, ...]]:
    """The columns of categories, with the order of their levels where the file has one."""
    return {
        name: tuple(kind.categories) if kind == pl.Enum else layout.levels.get(name, ())
        for name, kind in kinds.items()
        if kind in (pl.Categorical, pl.Enum) or name in layout.categorical
    }


def columnar_table(
    lazy: pl.LazyFrame, options: ReadOptions, layout: PandasLayout | None = None
) -> RawTable:
    layout = layout or PandasLayout()
    schema = lazy.collect_schema()
    names = distinct(schema)
    wanted, forced, _ = choice(names, options, before_transposing=options.transpose)
    numeric, text = {}, {}
    for j, (stored, dtype) in enumerate(schema.items()):
        if stored in layout.periods:
            text[names[j]] = pl.nth(j).ext.storage() if hasattr(dtype, "ext_storage") else pl.nth(j)
        elif dtype.is_nested() or dtype in (pl.Binary, pl.Object):
            if wanted[j]:
                raise InputError(
                    f"Column {names[j]!r} holds {dtype}, which is neither numbers nor labels. "
                    "Leave it out with --exclude."
                )
        elif (
            forced[j] or not is_number(dtype) or stored in ROW_NAMES or layout.holds_labels(stored)
        ):
            column = pl.nth(j) if dtype.is_temporal() else pl.nth(j).cast(pl.String).fill_null("")
            text[names[j]] = column.alias(names[j])
        elif wanted[j]:
            numeric[names[j]] = (pl.nth(j).alias(names[j]), dtype)
    single = all(dtype == pl.Float32 for _, dtype in numeric.values())
    numbers = [column.cast(pl.Float32 if single else pl.Float64) for column, _ in numeric.values()]
    frame = lazy.select(*numbers, *text.values()).collect()
    if not len(frame):
        raise InputError("The file holds no table: it is empty.")
    values = frame[list(numeric)].to_numpy() if numeric else np.empty((len(frame), 0))
    labels = {name: frame[name] for name in text}
    for name, frequency in layout.periods.items():
        labels[name] = pl.Series(period_starts(labels[name].to_list(), frequency))
    notes = [
        f"Column {name!r} is stored as text but looks like numbers. Convert it to use it as data."
        for name, cells in labels.items()
        if schema.get(name) == pl.String
        and not forced[names.index(name)]
        and np.isfinite(plain_numbers(cells[:200])).mean() > 0.5
    ]
    kinds = dict(zip(names, schema.dtypes(), strict=True))
    declared = declared_in({name: kinds[name] for name in text}, layout)
    return RawTable(
        names, list(numeric), values, labels, None, notes, declared=declared, index=layout.index
    )
