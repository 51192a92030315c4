"""From whatever a function was given to its `Table`. Every public function starts here."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from dyads._base.labels import Labels
from dyads._base.memory import within_budget
from dyads._base.notes import taking_notes
from dyads._base.progress import Meter
from dyads._base.staging import path_from
from dyads._data.alignment import misaligned, require_aligned
from dyads._data.annotated import unwrapped
from dyads._data.convert import Vector, as_array, as_table, is_plain
from dyads._data.set_aside import Job, for_job
from dyads._data.streamed import planned
from dyads._data.table import Table
from dyads._outofcore.arrays import library_of
from dyads._outofcore.disk.sources import reading
from dyads._outofcore.places import beside, placed, refuse_placed, steady
from dyads._read.files import file_table, whole_file
from dyads._read.options import ReadOptions

_USUAL = ReadOptions()
_DATA = "the data"


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def in_memory(data: Any, job: str, options: ReadOptions = _USUAL, vector: Vector = None) -> Table:
    """For a `job` that cannot work on blocks. A file is read whole, and nothing else is fetched."""
    if is_path(data):
        data = whole_file(path_from(data), options)
    refuse_placed(data.values if isinstance(data, Table) else unwrapped(data)[0], job)
    return for_job(as_table(data, vector), options.job, options.roles)


@contextmanager
def opened(
    data: Any, memory: object = None, options: ReadOptions = _USUAL, vector: Vector = None
) -> Iterator[Table]:
    """The table, left where it lies. The budget, the notes and any open file last for the block."""
    with opened_with(data, memory, options, vector) as (table,):
        yield table


@contextmanager
def opened_with(
    data: Any, memory: object, options: ReadOptions, vector: Vector = None, **by_row: Any
) -> Iterator[tuple[Any, ...]]:
    """Like `opened`, followed by the arguments that have a value for each row, in the same place.

    One that is None, or the name of a column, stays as it is.
    """
    cells = data.values if type(data) is Table else data
    if is_plain(cells, 2) and all(x is None or is_plain(x, 1) for x in by_row.values()):
        with within_budget(memory), taking_notes():
            yield for_job(as_table(data), options.job, options.roles), *by_row.values()
        return
    with within_budget(memory), taking_notes(), ExitStack() as files:
        values, labels = (data.values, data.labels) if isinstance(data, Table) else unwrapped(data)
        arrays = {name: x for name, x in by_row.items() if not isinstance(x, str | None)}
        _require_same_dask_index(data, arrays)
        arrays, copied = steady({_DATA: values, **arrays})
        meter = Meter()
        meter.passes += _DATA in copied
        if is_path(values := arrays.pop(_DATA)):
            table = file_table(path_from(values), options, files)
        else:
            values, own = _as_lazy_array(values, options.job is Job.REGRESSION)
            if (found := placed(values, files, meter)) is None:
                table = as_table(data, vector)
            else:
                named = isinstance(data, Table) or labels.column_names
                table = Table(found.values, own or (labels if named else found.labels))
        table = for_job(table, options.job, options.roles)
        for name, x in arrays.items():
            require_aligned(name, x, table.labels, table.shape[0])
            x = _vector_at(x) if is_path(x) else x
            by_row[name] = beside(table.values, name, _as_lazy_array(x, False)[0], as_array)
        yield table, *by_row.values()


def _require_same_dask_index(data: Any, arrays: dict[str, Any]) -> None:
    for name, x in arrays.items():
        if "dask" in (library_of(data), library_of(x)) and all(
            hasattr(y, "loc") for y in (data, x)
        ):
            from dyads._outofcore.dask.frames import same_index

            if same_index(data, x) is False:
                raise misaligned(name)


def _vector_at(path: Any) -> Any:
    """A .npy file may hold a vector, and is mapped."""
    if (file := path_from(path)).suffix.lower() != ".npy":
        return whole_file(file, _USUAL).values
    with reading(file):
        return np.lib.format.open_memmap(file, mode="r")


def _as_lazy_array(values: Any, dummies: bool) -> tuple[Any, Labels | None]:
    """A Dask frame as a Dask array, with its labels. Anything else stays as it is."""
    if not (library_of(values) == "dask" and hasattr(values, "columns") and values.ndim == 2):
        return values, None
    from dyads._outofcore.dask.frames import DaskFrame

    coder, labels = planned(frame := DaskFrame(values), dummies)
    return frame.as_array(labels.order, coder, coder.schema.count), labels
