"""Letting a function take data that is on a disk, in a Dask collection or on a device."""

import functools
import inspect
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from dyads._base.arrays import is_stored, library_of, map_of, on_host
from dyads._base.errors import InputError
from dyads._base.labels import Labelled, Labels
from dyads._base.memory import within_budget
from dyads._base.progress import Meter
from dyads._base.result import Result
from dyads._matrices.intake import as_array, require_matrix
from dyads._matrices.protocol import answer_dtype, is_placed
from dyads._outofcore.chunked import Chunked
from dyads._outofcore.device.dense import DenseOnDevice
from dyads._outofcore.device.place import Device, numpy_dtype
from dyads._outofcore.device.sparse import sparse_on_device
from dyads._outofcore.disk.place import Disk, block_bytes, on_disk
from dyads._outofcore.disk.sources import Mapped, Source
from dyads._outofcore.disk.stores import open_path, open_store
from dyads._outofcore.tabular import Parquet, frame_as_array
from dyads._outofcore.tall import Tall, cast

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

_BY_ROW = ("b", "y", "weights")  # the arguments with a value for each row


def anywhere(function: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
    """Open the first argument where it lies, obey `memory`, and leave the answer in that place.

    The function then sees a storage and `Tall` arrays. A method sees its model in NumPy arrays.
    """
    return _wrapped(function, lambda answer: answer)


def anywhere_to_numpy(function: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
    """Likewise, for a statistical model: it is worked out on a device, but does not stay there."""
    return _wrapped(function, lambda x: x._on_host() if isinstance(x, Result) else x)


def _wrapped(
    function: Callable[Arguments, Answer], finish: Callable[[Any], Any]
) -> Callable[Arguments, Answer]:
    signature = inspect.signature(function)
    name = next(name for name in signature.parameters if name != "self")

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Answer:
        bound = signature.bind(*arguments, **options)
        given = bound.arguments
        if "self" in given:
            given["self"] = given["self"]._on_host()
        with within_budget(given.get("memory")), ExitStack() as files:
            given[name], meter = _without_annotations(given[name]), Meter()
            _steady(given, name, meter)
            given[name] = opened(given[name], files, "y" in given, meter)
            storage = given[name].values if isinstance(given[name], Labelled) else None
            for other in _BY_ROW:
                if given.get(other) is not None:
                    given[other] = _beside(storage, other, given[other], files)
            answer = function(*bound.args, **bound.kwargs)
            return finish(_delivered(answer, storage)) if is_placed(storage) else answer

    return call


def _without_annotations(data: Any) -> Any:
    if hasattr(type(data), "var_names") and hasattr(type(data), "X"):  # an AnnData object
        return Labelled(data.X, Labels(column_names=tuple(data.var_names)))
    return data


def _steady(given: dict[str, Any], name: str, meter: Meter) -> None:
    """Put Dask collections that give the same rows every time in place of those given."""
    data = given[name]
    rows = {name: data.values if isinstance(data, Labelled) else data}
    rows |= {x: given[x] for x in _BY_ROW if not isinstance(given.get(x), str | None)}
    if "dask" not in map(library_of, rows.values()):
        return
    from dyads._outofcore.dask.snapshot import steadied

    steady, copied = steadied(rows)
    meter.passes += name in copied
    given |= steady
    if isinstance(data, Labelled) and name in steady:
        given[name] = replace(data, values=steady[name])


def opened(data: Any, files: ExitStack, dummies: bool, meter: Meter) -> Any:
    """A labelled storage, or else something that is in memory.

    `files` closes what is opened. `dummies` says that a table's text is to become predictors.
    `meter` counts the passes over a Dask collection.
    """
    values, labels = (data.values, data.labels) if isinstance(data, Labelled) else (data, Labels())
    if (library := library_of(values)) == "dask":
        from dyads._outofcore.dask.place import on_cluster

        array, own = _from_dask(values, meter, dummies)
        require_matrix(array.shape, array.dtype)
        return Labelled(on_cluster(array, meter), own or labels)
    if library == "cupy":  # it works on the current device, wherever its operands are
        files.enter_context((values.data if hasattr(values, "tocsr") else values).device)
    if library is not None:
        return Labelled(_on_device(values), labels)
    if (found := _source(values, files, dummies)) is None:
        return data
    source, labels = found[0], labels if isinstance(data, Labelled) else found[1]
    require_matrix(source.shape, source.dtype)
    if source.bytes > block_bytes():
        return Labelled(on_disk(source), labels)
    # What fits in one block is an ordinary table, with its gaps and its text.
    return source.frame() if isinstance(source, Parquet) else Labelled(source.whole(), labels)


def _from_dask(values: Any, meter: Meter, dummies: bool = False) -> tuple[Any, Labels | None]:
    from dyads._outofcore.dask.place import with_known_shape

    is_frame = hasattr(values, "columns") and values.ndim == 2
    array, labels = frame_as_array(values, dummies) if is_frame else (values, None)
    known = with_known_shape(array)
    meter.passes += known is not array
    return known, labels


def _source(values: Any, files: ExitStack, dummies: bool = False) -> tuple[Source, Labels] | None:
    if isinstance(values, str | os.PathLike):
        return open_path(Path(values).expanduser(), files, dummies)
    if isinstance(values, np.memmap) and map_of(values) is not None:
        return Mapped(values), Labels()
    return open_store(getattr(values, "group", values)) if is_stored(values) else None


def _on_device(array: Any) -> Any:
    array = array.detach() if hasattr(array, "detach") else array
    require_matrix(tuple(array.shape), numpy_dtype(array))
    if hasattr(array, "tocsr") or "sparse" in str(getattr(array, "layout", "")):
        return sparse_on_device(array)
    return DenseOnDevice(Device(array), array)


def _beside(storage: Any, name: str, values: Any, files: ExitStack) -> Any:
    """An argument with a value for each row, in the place of the rows."""
    if isinstance(values, str | Tall):  # a column's name, or the column
        return values
    place = storage.place if is_placed(storage) else None
    title = values.name if hasattr(values, "to_frame") else None
    if (found := _source(values, files)) is not None:
        values = found[0] if isinstance(place, Disk) else found[0].whole()
    if library_of(values) not in (None, place and place.library):
        values = on_host(values)
    if place is None:
        return values
    if library_of(values) == "dask":
        values = _from_dask(values, Meter())[0]
    elif library_of(values):
        values = values.detach() if hasattr(values, "detach") else values
    elif not isinstance(values, Source):
        values = as_array(values)
    shape, rows = tuple(values.shape), storage.shape[0]
    dtype = numpy_dtype(values) if library_of(values) == "torch" else values.dtype
    if len(shape) not in (1, 2) or shape[0] != rows or 0 in shape or dtype.kind not in "fiubc":
        raise InputError(
            f"{name} holds {dtype} in the shape {shape}, but the data has {rows:,} rows. Give one "
            "number for each row."
        )
    kind = answer_dtype(dtype).name if dtype.kind in "fc" else "int64"
    column = Tall.of(place, values, dtype).mapped(cast, kind)
    column.name = title
    return column if isinstance(place, Disk) else column.remembered()


def _delivered(answer: Any, storage: Any) -> Any:
    """A result or an array, with its rows as the place gives them out."""
    place, rows = storage.place, storage.shape[0]
    if isinstance(answer, Tall):
        return place.deliver([answer.node], rows)[0]
    given = {field.name: getattr(answer, field.name) for field in fields(answer)}
    tall = {name: x.node for name, x in given.items() if isinstance(x, Tall)}
    changes = {name: place.native(x) for name, x in given.items() if isinstance(x, np.ndarray)}
    if tall:
        changes |= dict(zip(tall, place.deliver(list(tall.values()), rows), strict=True))
    if isinstance(storage, Chunked):  # solvers count what they ask for, which is often fused
        changes["certificate"] = replace(answer.certificate, passes=storage.meter.passes)
    return replace(answer, **changes)
