"""Arrow's file format, also known as Feather."""

import json
from pathlib import Path

import polars as pl

from dyads._data.pandas_metadata import PandasLayout
from dyads._data.table import Table
from dyads._read.columnar import columnar_table
from dyads._read.labelling import labelled_table
from dyads._read.options import ReadOptions

_SCHEMA_BYTES = 1 << 24


def read(source: Path | bytes, options: ReadOptions) -> Table:
    table = columnar_table(pl.scan_ipc(source, glob=False), options, _layout(source))
    return labelled_table(table, options)


def _layout(source: Path | bytes) -> PandasLayout:
    """polars does not give the schema's metadata, which is plain JSON near the start."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            source = file.read(_SCHEMA_BYTES)
    if (start := source.find(b'{"index_columns": ', 0, _SCHEMA_BYTES)) < 0:
        return PandasLayout()
    text = source[start : source.find(b"\0", start)].decode()
    return PandasLayout.of(json.JSONDecoder().raw_decode(text)[0])
