"""Tables with typed columns that are not in memory: Parquet files and Dask data frames.

Numbers are read, and text is left aside. For a regression, text that repeats becomes dummies.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, listing
from dyads._outofcore.disk.sources import Source, reading

_MOST_LEVELS = 2000  # their dummies are dense
_NAMES = 0.8  # a column with about this many different values for each row holds names

Levels = Mapping[Any, tuple[Any, ...]]


def _levels(counts: Mapping[Any, float], rows: int, distinct: Callable[[Any], Any]) -> Levels:
    """The sorted levels of each column of categories. `counts` estimates how many there are."""
    levels = {}
    for name, count in counts.items():
        if count <= _MOST_LEVELS:
            cells = [cell for cell in distinct(name) if str(cell).strip()]
            if len(cells) < rows:
                levels[name] = tuple(sorted(cells))
        elif count < _NAMES * rows:
            raise InputError(
                f"Column {name!r} has about {count:,.0f} levels, and a table that is not in memory "
                f"can have {_MOST_LEVELS:,}. Leave it out, or merge its rare levels."
            )
    return levels


def _plan(
    names: Sequence[Any], numeric: Collection[Any], levels: Levels, library: str
) -> tuple[list[tuple[Any, Any]], Labels]:
    """What each column of the matrix is made from: a name, and a level or None."""
    used = tuple(name for name in names if name in numeric or name in levels)
    plan = [(name, x) for name in used for x in (levels[name][1:] if name in levels else [None])]
    others = [name for name in names if name not in numeric and name not in levels]
    if not plan:
        raise InputError(
            f"The table has no numeric column: {listing(others)} hold text or dates. Convert the "
            "measurements to numbers."
        )
    return plan, Labels(
        column_names=tuple(name if x is None else f"{name}={x}" for name, x in plan),
        order=used,
        levels=levels,
        library=library,
        notes=(f"Taken as labels, and not read: {listing(others)}.",) * bool(others),
    )


class Parquet(Source):
    """Only the pages that a block needs are decoded."""

    def __init__(self, path: Path, plan: Any, levels: Levels, rows: int, dtype: Any) -> None:
        super().__init__((rows, len(plan)), dtype)
        self._path, self._plan, self._levels = path.absolute(), plan, levels
        self._row_bytes *= 2  # the frame, and the array

    @property
    def bytes(self) -> int:
        return super().bytes + self._path.stat().st_size  # for its text

    def frame(self) -> Any:
        """The whole file, with the columns that are not numbers."""
        import polars as pl

        with reading(self._path):
            return pl.read_parquet(self._path, glob=False)

    def read(self, span: range) -> Array:
        import polars as pl

        kind, columns = pl.Float32 if self.dtype == np.float32 else pl.Float64, []
        for j, (name, level) in enumerate(self._plan):
            column = _named(name)
            if level is not None:  # a cell that is no level is a gap
                column = column.cast(pl.String)
                column = pl.when(column.is_in(self._levels[name])).then(column == level)
            columns.append(column.cast(kind).alias(str(j)))
        with reading(self._path, span):
            scan = pl.scan_parquet(self._path, glob=False).slice(span.start, len(span))
            return scan.select(columns).collect().to_numpy()


def _named(name: str) -> Any:
    """polars would take a name between ^ and $ for a pattern."""
    import polars as pl

    return pl.col(f"^{pl.escape_regex(name)}$" if name.startswith("^") else name)


def parquet_names(path: Path) -> list[str]:
    import polars as pl

    with reading(path):
        return list(pl.scan_parquet(path, glob=False).collect_schema())


def open_parquet(
    path: Path,
    dummies: bool,
    names: Iterable[str] | None = None,
    labels: Collection[str] = (),
    codes: Collection[str] = (),
) -> tuple[Parquet, Labels]:
    """Of the columns in `names`, `labels` are not data, and `codes` are text whatever they hold."""
    import polars as pl

    scan = pl.scan_parquet(path, glob=False)
    schema, rows = scan.collect_schema(), scan.select(pl.len()).collect().item()
    names = [name for name in names or schema if not name.startswith("__index_level_")]
    kinds = {name: schema[name] for name in names if name not in labels}
    text = [c for c, kind in kinds.items() if kind in (pl.String, pl.Categorical, pl.Enum)]
    text += codes
    numeric = {c for c, kind in kinds.items() if kind.is_numeric() or kind == pl.Boolean} - {*text}

    def summary(name: str, how: str) -> Any:
        column = getattr(_named(name).cast(pl.String).drop_nulls(), how)()
        return scan.select(column).collect(engine="streaming").to_series()

    counts = {name: summary(name, "approx_n_unique").item() for name in text if dummies}
    levels = _levels(counts, rows, lambda name: summary(name, "unique"))
    plan, labelled = _plan(names, numeric, levels, "polars")
    dtype = np.float32 if {kinds[name] for name in numeric} == {pl.Float32} else np.float64
    return Parquet(path, plan, levels, rows, dtype), labelled


def frame_as_array(frame: Any, dummies: bool) -> tuple[Any, Labels]:
    """A Dask data frame as a Dask array, whose chunks' lengths are not known yet."""
    import dask

    kinds = dict(frame.dtypes.items())
    if len(kinds) < len(frame.columns):
        raise InputError("Column names repeat. Rename them.")
    numeric = {name for name, kind in kinds.items() if kind.kind in "fiub"}
    levels: Levels = {}
    if text := [name for name, kind in kinds.items() if dummies and kind.kind in "OU"]:
        rows, counts = dask.compute(frame.shape[0], {c: frame[c].nunique_approx() for c in text})
        levels = _levels(counts, rows, lambda name: frame[name].dropna().unique().compute())
    plan, labels = _plan(list(kinds), numeric, levels, "pandas")
    single = {(kinds[name].kind, kinds[name].itemsize) for name in numeric} == {("f", 4)}
    numbers = _Numbers(plan, levels, np.dtype(np.float32 if single else np.float64))
    meta = np.empty((0, len(plan)), numbers.dtype)
    return frame[list(labels.order)].map_partitions(numbers, meta=meta), labels


class _Numbers:
    def __init__(self, plan: list[tuple[Any, Any]], levels: Levels, dtype: np.dtype[Any]) -> None:
        self._plan, self._levels, self.dtype = plan, levels, dtype

    def __call__(self, part: Any) -> Array:
        if not self._levels:
            return part.to_numpy(self.dtype, na_value=np.nan)
        values = np.empty((len(part), len(self._plan)), self.dtype, "F")
        for j, (name, level) in enumerate(self._plan):
            if level is None:
                values[:, j] = part[name].to_numpy(self.dtype, na_value=np.nan)
            else:  # a cell that is no level is a gap
                known = part[name].isin(self._levels[name])
                values[:, j] = np.where(known, part[name].isin([level]), np.nan)
        return values
