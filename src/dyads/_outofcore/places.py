"""The kinds of storage outside memory: opening data where it lies, and handing back arrays."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from dyads._base.errors import InputError, imported
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._matrices.intake import require_matrix
from dyads._matrices.protocol import answer_dtype, is_placed
from dyads._outofcore.arrays import is_stored, library_of, map_of, on_host
from dyads._outofcore.chunked import Chunked
from dyads._outofcore.device.dense import DenseOnDevice
from dyads._outofcore.device.place import Device, numpy_dtype
from dyads._outofcore.device.sparse import sparse_on_device
from dyads._outofcore.disk.place import Disk, block_bytes, on_disk
from dyads._outofcore.disk.sources import Mapped, Source
from dyads._outofcore.disk.stores import open_store
from dyads._outofcore.tall import Tall, cast


class Located(NamedTuple):
    values: Any  # a storage, or an array that turned out to fit in memory
    labels: Labels = Labels()


def _source_of(values: Any) -> tuple[Source, Labels] | None:
    if isinstance(values, np.memmap) and map_of(values) is not None:
        return Mapped(values), Labels()
    return open_store(getattr(values, "group", values)) if is_stored(values) else None


def _on_disk(values: Any, files: ExitStack, meter: Meter) -> Located | None:
    if (found := _source_of(values)) is None:
        return None
    source, labels = found
    require_matrix(source.shape, source.dtype)
    return Located(
        on_disk(source) if source.streams and source.bytes > block_bytes() else source.whole(),
        labels,
    )


def _on_cluster(values: Any, files: ExitStack, meter: Meter) -> Located | None:
    if library_of(values) != "dask":
        return None
    from dyads._outofcore.dask.place import on_cluster, with_known_shape

    array = with_known_shape(values)
    meter.passes += array is not values
    require_matrix(array.shape, array.dtype)
    return Located(on_cluster(array, meter))


def _on_device(values: Any, files: ExitStack, meter: Meter) -> Located | None:
    if (library := library_of(values)) not in ("cupy", "torch"):
        return None
    if library == "cupy":  # it works on the current device, wherever its operands are
        files.enter_context((values.data if hasattr(values, "tocsr") else values).device)
    array = values.detach() if library == "torch" else values
    require_matrix(tuple(array.shape), numpy_dtype(array))
    if hasattr(array, "tocsr") or "sparse" in str(getattr(array, "layout", "")):
        return Located(sparse_on_device(array))
    return Located(DenseOnDevice(Device(array), array))


# Each kind of storage, by the function that opens its arrays and gives None for others.
_KINDS: tuple[Callable[[Any, ExitStack, Meter], Located | None], ...] = (
    _on_disk,
    _on_cluster,
    _on_device,
)


def placed(values: Any, files: ExitStack, meter: Meter) -> Located | None:
    """None for what is in memory. `files` closes what is opened, and `meter` counts passes."""
    if type(values) is np.ndarray:
        return None
    return next(filter(None, (kind(values, files, meter) for kind in _KINDS)), None)


def steady(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], set[str]]:
    """Arguments with the same rows, such that every pass sees the same; and which were copied."""
    if "dask" not in map(library_of, arguments.values()):
        return dict(arguments), set()
    from dyads._outofcore.dask.snapshot import steadied

    changed, copied = steadied(arguments)
    return {**arguments, **changed}, copied


def refuse_placed(values: Any, job: str = "This") -> None:
    """For functions that need their data in memory, and must not fetch it unasked."""
    plain_tensor = str(getattr(values, "device", "")) == "cpu" and "strided" in str(
        getattr(values, "layout", "")
    )
    if is_placed(values) or is_stored(values) or (library_of(values) and not plain_tensor):
        raise InputError(
            f"{job} needs the data in memory, and not on a disk, in Dask or on a device. If it "
            "fits, load it first, with X[:], X.compute(), X.cpu().numpy() or X.get(). The "
            "functions svd, low_rank, pca, lstsq, regress and best_subset take it where it is."
        )


def beside(storage: Any, name: str, values: Any, as_array: Callable[[Any], Any]) -> Any:
    """An argument with a value for each row, in the place of the rows."""
    if isinstance(values, Tall):
        return values
    place = storage.place if is_placed(storage) else None
    title = values.name if hasattr(values, "to_frame") else None
    if (found := _source_of(values)) is not None:
        values = found[0] if isinstance(place, Disk) else found[0].whole()
    if library_of(values) not in (None, place and place.library):
        values = on_host(values)
    if place is None:
        return values
    if library_of(values) == "dask":
        from dyads._outofcore.dask.place import with_known_shape

        values = with_known_shape(values)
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


def handed_over(arrays: Mapping[str, Any], storage: Any) -> dict[str, Any]:
    """Those of these values that are arrays, as the place of the storage gives them to the user."""
    if not is_placed(storage):
        return {}
    place, rows = storage.place, storage.shape[0]
    given = {name: place.native(x) for name, x in arrays.items() if isinstance(x, np.ndarray)}
    if tall := {name: x.node for name, x in arrays.items() if isinstance(x, Tall)}:
        given |= zip(tall, place.deliver(list(tall.values()), rows), strict=True)
    return given


def rows_handed_over(rows: Any, storage: Any) -> Any:
    return handed_over({"rows": rows}, storage).get("rows", rows)


def passes_made(storage: Any) -> int | None:
    """If the storage knows better than a solver, whose products it often fuses."""
    return storage.meter.passes if isinstance(storage, Chunked) else None


def like(array: Any, values: Any) -> Any:
    """A NumPy array in the library, and on the device, of another array."""
    return Device(array).hold(values) if library_of(array) else values


def persisted(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Those of these values that are lazy, worked out and stored where they are."""
    lazy = {name: x for name, x in arrays.items() if library_of(x) == "dask"}
    return dict(imported("dask", "dask").persist(lazy)[0]) if lazy else {}
