"""Parquet files. In blocks, only the pages that a block needs are decoded."""

import importlib.util
import io
import json
import re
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
from dyads._base.errors import InputError
from dyads._data.pandas_metadata import PandasLayout
from dyads._data.set_aside import Job
from dyads._data.streamed import Coder, planned
from dyads._data.table import Table
from dyads._outofcore.disk.sources import Source, reading
from dyads._read.columnar import columnar_table, declared_in, is_number
from dyads._read.columns import RawTable, choice, named
from dyads._read.guesses.gap_codes import gap_codes
from dyads._read.guesses.ids import SAMPLED_ROWS, ids_and_trends
from dyads._read.guesses.totals import ONLY_TOTAL
from dyads._read.labelling import labelled_table, numbers_that_are_dates
from dyads._read.names import ROW_NAMES
from dyads._read.options import ReadOptions
from dyads._read.stream import Stream


def read(source: Path | bytes, options: ReadOptions) -> Table:
    return labelled_table(columnar_table(_scan(source), options, _layout(source)), options)


def size(path: Path) -> int:
    """Its numbers as float64, and its text as it is stored."""
    scan = _scan(path)
    width, rows = sum(map(is_number, scan.collect_schema().dtypes())), scan.select(pl.len())
    return 8 * width * rows.collect().item() + sum(part.stat().st_size for part in _parts(path))


def stream(path: Path, options: ReadOptions, files: ExitStack) -> Stream:
    frame = _Columns(path, options)
    coder, labels = planned(frame, options.job is Job.REGRESSION)
    source = _Blocks(path, coder, frame.rows)
    return Stream(source, replace(labels, library=None), partial(_itself, source))


def _parts(path: Path) -> list[Path]:
    """Those of a folder in the order of their numbers, so that part.10 follows part.9."""

    def numbers(part: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part))

    found = (x for x in path.glob("**/*.parquet") if x.is_file() and x.name[0] not in "._")
    return sorted(found, key=numbers) if path.is_dir() else [path]


def _scan(source: Path | bytes) -> pl.LazyFrame:
    if isinstance(source, Path) and source.is_dir():
        parts = _parts(source)
        by_folder = "=" in str(parts[0].parent.relative_to(source))  # as in year=2024/
        return pl.scan_parquet(parts, glob=False, hive_partitioning=by_folder)
    return pl.scan_parquet(source, glob=False)


def _layout(source: Path | bytes) -> PandasLayout:
    first: Any = _parts(source)[0] if isinstance(source, Path) else io.BytesIO(source)
    with open(first, "rb") if isinstance(first, Path) else first as file:
        layout = PandasLayout.of(json.loads(pl.read_parquet_metadata(file).get("pandas", "null")))
        # polars drops the order of the categories. pandas wrote them through pyarrow.
        if not layout.categorical or importlib.util.find_spec("pyarrow") is None:
            return layout
        parquet = importlib.import_module("pyarrow.parquet").ParquetFile(file)
        names = [name for name in parquet.schema_arrow.names if name in layout.categorical]
        group = parquet.read_row_group(0, names) if parquet.num_row_groups else {}
    columns = {name: group[name].combine_chunks() for name in names if group}
    levels = {
        c: tuple(map(str, x.dictionary.to_pylist()))
        for c, x in columns.items()
        if hasattr(x, "dictionary")
    }
    return replace(layout, levels=levels)


def _itself(source: Source, files: ExitStack) -> Source:
    return source


def _column(name: str) -> pl.Expr:
    """polars would take a name between ^ and $ for a pattern."""
    return pl.col(f"^{pl.escape_regex(name)}$" if name.startswith("^") else name)


class _Columns:
    """What each column is for, as it would be if the file were read whole."""

    library = "polars"

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._scan, layout, self.notes = _scan(path), _layout(path), list[str]()
        kinds, self.rows = self._scan.collect_schema(), self._scan.select(pl.len()).collect().item()
        every: list[Any] = list(kinds)
        wanted, forced, _ = choice(every, options)
        self.names = [c for c in compress(every, wanted) if not c.startswith("__index_level_")]
        codes = set(compress(every, named(options.categories, every)))
        aside = {*compress(every, forced), *ROW_NAMES, *layout.index, *layout.periods} - codes
        free = {name: kinds[name] for name in self.names if name not in aside}
        self.declared = dict.fromkeys(codes & set(free), ()) | declared_in(free, layout)
        self.text = [c for c in free if c in self.declared or kinds[c] == pl.String]
        numeric = [c for c in free if c not in self.text and is_number(kinds[c])]
        self._leave_out_total(options)
        self.numeric = self._data_among(numeric, options) if numeric else []
        single = {kinds[name] for name in self.numeric} == {pl.Float32}
        self.dtype = np.dtype(np.float32 if single else np.float64)

    def _leave_out_total(self, options: ReadOptions) -> None:
        last = self._scan.slice(self.rows - 1).select(map(_text, self.text)).collect()
        for name in last.row(0) if self.text and self.rows else ():
            if re.search(ONLY_TOTAL, name or "") and name not in options.keep:
                self.notes.append(f"Left out as a total: {name!r}. --keep overrides that.")
                self.rows -= 1
                self._scan = self._scan.head(self.rows)
                break

    def _data_among(self, names: list[Any], options: ReadOptions) -> list[Any]:
        """Without the columns that are empty, or that hold dates, ids or trends."""
        numbers = self._scan.select(_column(c).cast(pl.Float64).fill_nan(None) for c in names)
        first = RawTable(
            self.names, names, numbers.head(SAMPLED_ROWS).collect().to_numpy(), {}, None, []
        )
        ids, trends = ids_and_trends(first, options)
        aside = {*numbers_that_are_dates(first, options)[0], *ids}
        aside |= set() if options.job in (Job.REGRESSION, Job.LINEAR_SYSTEM) else set(trends)
        both = pl.collect_all([numbers.min(), numbers.max()], engine="streaming")
        least, most = (ends.to_numpy()[0] for ends in both)
        for name, codes in gap_codes(
            names, (least, most), self._values, options, [*ids, *trends]
        ).items():
            raise InputError(
                f"Column {name!r} has {codes[0]:g}, which looks like a code for gaps, and a table "
                f"that is read in blocks can have none. Leave it out, or add --keep={codes[0]:g}."
            )
        filled = named(options.only + options.roles, names, lenient=True) | ~np.isnan(least)
        return [name for name in compress(names, filled) if name not in aside]

    def _values(self, name: str) -> Array:
        """Enough of a column to judge a code by: the ends of each of its narrow ranges."""
        column = _column(name).cast(pl.Float64).fill_nan(None).drop_nulls()
        groups = (
            self._scan.select(column.alias("x"))
            .group_by(pl.col("x").round_sig_figs(4))
            .agg(pl.col("x").min().alias("low"), pl.col("x").max().alias("high"))
        )
        return groups.select("low", "high").collect(engine="streaming").to_numpy().ravel()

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
            scan = _scan(self._path).slice(span.start, len(span))
            block = scan.select(columns).collect()
        return self._coder(block)
