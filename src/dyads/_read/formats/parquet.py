"""Parquet files. In blocks, only the pages that a block needs are decoded."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dyads._base.arrays import Array
from dyads._data.streamed import Coder, planned
from dyads._data.table import Table
from dyads._outofcore.disk.sources import Source, reading
from dyads._read.columnar import CATEGORICAL, columnar_table, is_number
from dyads._read.columns import RawTable, choice, named
from dyads._read.labelling import labelled_table, numbers_that_are_dates
from dyads._read.names import ROW_NAMES
from dyads._read.options import ReadOptions
from dyads._read.stream import Stream

_SAMPLED_ROWS = 1000


def read(source: Path | bytes, options: ReadOptions) -> Table:
    return labelled_table(columnar_table(pl.scan_parquet(source, glob=False), options), options)


def size(path: Path) -> int:
    """Its numbers as float64, and its text as it is stored."""
    scan = pl.scan_parquet(path, glob=False)
    width = sum(map(is_number, scan.collect_schema().dtypes()))
    return 8 * width * scan.select(pl.len()).collect().item() + path.stat().st_size


def stream(path: Path, options: ReadOptions, files: ExitStack) -> Stream:
    frame = _Columns(path, options)
    coder, labels = planned(frame, options.dummies)
    source = _Blocks(path, coder, frame.rows)
    return Stream(source, replace(labels, library=None), partial(_itself, source))


def _itself(source: Source, files: ExitStack) -> Source:
    return source


def _column(name: str) -> pl.Expr:
    """polars would take a name between ^ and $ for a pattern."""
    return pl.col(f"^{pl.escape_regex(name)}$" if name.startswith("^") else name)


class _Columns:
    """What each column is for, as it would be if the file were read whole."""

    library = "polars"

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._scan = scan = pl.scan_parquet(path, glob=False)
        kinds, self.rows = scan.collect_schema(), scan.select(pl.len()).collect().item()
        every: list[Any] = list(kinds)
        wanted, forced, _ = choice(every, options)
        self.names = [c for c in compress(every, wanted) if not c.startswith("__index_level_")]
        codes = set(compress(every, named(options.categories, every)))
        aside = {*compress(every, forced), *ROW_NAMES} - codes
        free = [name for name in self.names if name not in aside]
        self.declared = [c for c in free if c in codes or kinds[c] in CATEGORICAL]
        self.text = [c for c in free if c in self.declared or kinds[c] == pl.String]
        numeric = [c for c in free if c not in self.text and is_number(kinds[c])]
        self.numeric = self._data_among(numeric, options)
        single = {kinds[name] for name in self.numeric} == {pl.Float32}
        self.dtype = np.dtype(np.float32 if single else np.float64)

    def _data_among(self, names: list[Any], options: ReadOptions) -> list[Any]:
        """Without the columns that are empty, or that hold dates."""
        first = self._scan.select(_column(c).cast(pl.Float64) for c in names).head(_SAMPLED_ROWS)
        values = first.collect().to_numpy() if names else np.empty((1, 0))
        dates = numbers_that_are_dates(RawTable(names, names, values, {}, None, []), options)[0]
        kept = named(options.only + options.roles, names, lenient=True) | ~np.isnan(values).all(0)
        return [
            name
            for name, filled in zip(names, kept, strict=True)
            if name not in dates and (filled or self._has_values(name))
        ]

    def _has_values(self, name: str) -> bool:
        return bool(self._total(_column(name).cast(pl.Float64).is_not_nan().any()).item())

    def _total(self, column: pl.Expr) -> pl.Series:
        return self._scan.select(column).collect(engine="streaming").to_series()

    def census(self, names: Sequence[Any]) -> tuple[int, Mapping[Any, float]]:
        return self.rows, {c: self._total(_text(c).approx_n_unique()).item() for c in names}

    def counts(self, name: Any) -> Mapping[Any, int]:
        groups = self._scan.select(_text(name).alias("level")).group_by("level").len()
        return dict(groups.collect(engine="streaming").rows())

    def sample(self, name: Any, count: int) -> Sequence[Any]:
        return self._total(_text(name).drop_nulls().head(count)).to_list()


def _text(name: str) -> pl.Expr:
    return _column(name).cast(pl.String)


class _Blocks(Source):
    def __init__(self, path: Path, coder: Coder, rows: int) -> None:
        super().__init__((rows, coder.schema.count), coder.dtype)
        self._path, self._coder = path, coder
        self._row_bytes *= 2  # the frame, and the array

    def read(self, span: range) -> Array:
        schema, kind = self._coder.schema, pl.Float32 if self.dtype == np.float32 else pl.Float64
        columns = [
            _text(c) if c in schema.levels else _column(c).cast(kind) for c in schema.columns or ()
        ]
        with reading(self._path, span):
            scan = pl.scan_parquet(self._path, glob=False).slice(span.start, len(span))
            block = scan.select(columns).collect()
        return self._coder(block)
