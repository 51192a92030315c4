"""Where a command's table goes: into memory, block by block, to a cluster or to a device."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from dyads._base.arrays import library_of, map_of
from dyads._base.errors import InputError, imported
from dyads._base.labels import Labelled, Labels
from dyads._base.memory import budget, memory_limit, size_text, within_budget
from dyads._base.result import Result
from dyads._cli.flags import Placed, Shared
from dyads._matrices.intake import require_matrix, storage_of
from dyads._outofcore.device.upload import uploaded
from dyads._outofcore.disk.place import block_bytes, on_disk
from dyads._outofcore.disk.sources import Source, reading
from dyads._outofcore.disk.stores import PARQUET, open_path, store_file
from dyads._outofcore.tabular import Parquet, open_parquet, parquet_names
from dyads._read.api import read
from dyads._read.options import ReadOptions, flag

_WHOLE_SHARE = 8  # with no budget, a file within this part of the memory is read whole
_PRINTED_BYTES = 256  # for each row, as Python floats and as text, over all the vectors
_FOR_ARRAYS = ("columns", "only", "roles", "exclude", "dummies", "transpose")
_FOR_PARQUET = ("columns", "only", "roles", "exclude", "dummies", "labels", "keep_text")


@contextmanager
def table_of(shared: Shared, options: ReadOptions) -> Iterator[Labelled]:
    """The budget, any cluster and the open file last until the block ends."""
    if not isinstance(shared, Placed):
        yield read(shared.file, options)
        return
    given = [x for x in ("device", "scheduler", "workers") if getattr(shared, x) is not None]
    if len(given) > 1 or (shared.device is not None and shared.memory is not None):
        first, second = (*given, "memory")[:2]
        raise InputError(f"--{first} and --{second} do not go together. Give one of them.")
    with within_budget(shared.memory), ExitStack() as held:
        yield _table(shared, options, held)


def _table(shared: Placed, options: ReadOptions, held: ExitStack) -> Labelled:
    path = shared.file
    clients: Any = None
    if shared.scheduler is not None or shared.workers is not None:
        imported("distributed", "dask")
        clients = imported("dyads._cli.clients", "dask")
    largest = memory_limit() / _WHOLE_SHARE if shared.memory is None else block_bytes()
    largest = 0 if clients else largest if shared.device is None else np.inf
    if (found := _source(path, options, largest, held)) is None:
        table = _whole(path, options)
        if clients:
            storage_of(table)
            return replace(table, values=clients.joined(shared, held).spread(table.values))
    else:
        source, labels = found
        if clients:
            values = clients.joined(shared, held).reading(source, path, options.transpose)
        else:
            values = on_disk(source) if source.bytes > largest else source.whole()
        table = Labelled(values, labels)
        table = table if isinstance(source, Parquet) else _chosen(table, options)
    if shared.device is None:
        return table
    return replace(table, values=uploaded(table.values, shared.device))


def _source(
    path: Path, options: ReadOptions, largest: float, held: ExitStack
) -> tuple[Source, Labels] | None:
    """None for a file that the ordinary readers take: one of theirs that is not over `largest`."""
    suffix, is_store = path.suffix.lower(), store_file(path) is not None
    if not is_store and not (suffix in (".npy", *PARQUET) and path.is_file()):
        return None
    try:
        source, labels = open_path(path, held)
        require_matrix(source.shape, source.dtype)
    except InputError:
        if is_store or path.stat().st_size > largest:
            raise
        return None
    if not is_store and source.bytes <= largest:
        return None
    allowed = _FOR_PARQUET if suffix in PARQUET else _FOR_ARRAYS
    for name in (field.name for field in fields(options) if field.name not in allowed):
        if getattr(options, name) != getattr(ReadOptions, name):
            raise InputError(f"{flag(name)} does not apply to a file that is read in blocks.")
    if suffix in PARQUET:
        return _parquet(path, options)
    if not options.transpose:
        return source, labels
    if (turned := source.transposed()) is None:
        raise InputError("--transpose does not apply to a sparse matrix that is read in blocks.")
    return turned, Labels(row_names=labels.column_names)


def _parquet(path: Path, options: ReadOptions) -> tuple[Source, Labels]:
    from dyads._read.columns import choice, named
    from dyads._read.names import ROW_NAMES  # loads polars

    names = parquet_names(path)
    wanted = list(compress(names, choice(names, options)[0]))
    labels, codes = (
        [name for name in compress(names, named(given, names)) if name in wanted]
        for given in (options.labels, options.keep_text)
    )
    with reading(path):
        return open_parquet(path, options.dummies, wanted, [*labels, *ROW_NAMES], codes)


def _chosen(table: Labelled, options: ReadOptions) -> Labelled:
    """Columns with no names go by their numbers, from 0."""
    if not (options.columns or options.only or options.exclude):
        return table
    from dyads._read.columns import choice  # loads polars

    names = table.labels.column_names or tuple(map(str, range(table.values.shape[1])))
    places = np.flatnonzero(choice(names, options)[0])
    labels = replace(table.labels, column_names=tuple(names[j] for j in places))
    return Labelled(table.values[:, places], labels)


def _whole(path: Path, options: ReadOptions) -> Labelled:
    if path.is_file() and (size := path.stat().st_size) > budget():
        raise InputError(
            f"{str(path)!r} takes {size_text(size)}, which is more than --memory, and only .npy, "
            "Parquet, HDF5 and Zarr are read in blocks. Convert it, or raise --memory."
        )
    table = read(path, options)
    values: Any = table.values  # as a memory map, the library would read it in blocks
    return replace(table, values=np.asarray(values)) if isinstance(values, np.memmap) else table


def worked_out(result: Result) -> Result:
    """Ready to be read several times: fetched from a device, or stored on the workers."""
    given = {field.name: getattr(result, field.name) for field in fields(result)}
    if not (lazy := {name: x for name, x in given.items() if library_of(x) == "dask"}):
        return result._on_host()
    return replace(result, **imported("dask", "dask").persist(lazy)[0])


def is_printable(vector: Any) -> bool:
    """Whether its JSON fits in the budget, or in 1 GB if the vector is not in memory."""
    away = library_of(vector) or map_of(vector) is not None
    return len(vector) * _PRINTED_BYTES <= min(budget(), 1e9 if away else np.inf)
