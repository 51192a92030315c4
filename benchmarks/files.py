"""Reading a clean CSV file of 1 GB, against polars alone."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import dyads
from benchmarks.timing import heading, row, timed

_BLOCK_CELLS = 1_000_000


def _numbers(columns):
    values = np.random.default_rng(0).standard_normal((_BLOCK_CELLS // columns, columns))
    return pl.DataFrame(values, [f"x{j}" for j in range(columns)])


def _labelled():
    frame = _numbers(40)
    days = np.datetime64("1990-01-01") + np.arange(len(frame)) % 9000
    names = pl.format("site {}", pl.int_range(pl.len()))
    gaps = pl.when(pl.all() > -1.6).then(pl.all().round(6))
    return frame.select(names.alias("name"), pl.Series("date", days), gaps)


TABLES = {
    "50 columns, every digit": lambda: _numbers(50),
    "5 columns, 4 decimals": lambda: _numbers(5).select(pl.all().round(4)),
    "5,000 columns, 4 decimals": lambda: _numbers(5000).select(pl.all().round(4)),
    "names, dates and 40 columns with gaps": _labelled,
}


def write_repeated(frame, path, size):
    block = frame.write_csv(include_header=False).encode()
    with path.open("wb") as file:
        file.write(frame.clear().write_csv().encode())
        while file.tell() < size:
            file.write(block)


def reading(size=10**9, tables=TABLES):
    """dyads' time includes making one array of the numbers, and Python objects of the labels."""
    heading("file", "polars", "dyads", "dyads / polars")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name in tables:
            write_repeated(TABLES[name](), path, size)
            calls = lambda: len(pl.read_csv(path)), lambda: len(dyads.read(path).values)
            runs = np.array([[timed(call) for call in calls] for _ in range(2)])
            assert len(set(runs[:, :, 1].flat)) == 1, "the numbers of rows differ"
            theirs, ours = runs[:, :, 0].min(axis=0)
            row(name, f"{theirs:.2f} s", f"{ours:.2f} s", f"{ours / theirs:.2f}")
