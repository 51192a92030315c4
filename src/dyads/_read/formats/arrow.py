"""Arrow's file format, also known as Feather."""

from pathlib import Path

import polars as pl

from dyads._data.table import Table
from dyads._read.columnar import columnar_table
from dyads._read.labelling import labelled_table
from dyads._read.options import ReadOptions


def read(source: Path | bytes, options: ReadOptions) -> Table:
    return labelled_table(columnar_table(pl.scan_ipc(source, glob=False), options), options)
