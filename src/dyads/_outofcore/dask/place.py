"""Rows in a Dask collection: a pass is one task for each chunk, and a tree that merges them."""

import uuid
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.memory import memory_limit
from dyads._base.progress import Meter
from dyads._kernels.threads import on_threads
from dyads._matrices.sparse_intake import sparse_storage
from dyads._outofcore.arrays import library_of
from dyads._outofcore.chunked import Chunked, ChunkPlace
from dyads._outofcore.dask.snapshot import active_client
from dyads._outofcore.program import Function, Job, Node, Program

_CELLS = 1 << 24  # the most that a task makes at once, and that joining chunks may give
_BRANCHES = 4
_BOXES = np.empty(0, object)


def with_known_shape(array: Any) -> Any:
    """A Dask array or series. Counting the rows of its chunks may take a pass."""
    if not isinstance(array, da.Array):
        nullable = array.dtype.kind in "fiub" and not isinstance(array.dtype, np.dtype)
        array = (array.astype(float) if nullable else array).to_dask_array()
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


def on_cluster(array: Any, meter: Meter) -> Chunked:
    """`array` has two dimensions, of known lengths, and the same values in every evaluation."""
    if (library := library_of(array._meta)) is not None:
        raise InputError(
            f"The Dask array's chunks are {library} arrays. Convert them to NumPy or SciPy arrays "
            "with map_blocks."
        )
    (m, n), sparse = array.shape, hasattr(array._meta, "nnz")
    given, array = array.chunks[0], _without_empty_chunks(array)
    if not sparse and array.numblocks[1] > 1 and array.chunksize[0] * n > _CELLS:
        array = array.rechunk({0: max(_CELLS // n, 1)})
        given = array.chunks[0]
    place, data = Cluster(given, meter), Node(None, held=array, is_data=True)
    storage = Chunked(
        place, meter, data, (m, n), array.dtype, None, lambda: on_cluster(_turned(array), meter)
    )
    if not sparse:
        return storage
    return replace(storage, entries=int(m * place.first(Node(None, _entries_per_row, (data,)))))


def _without_empty_chunks(array: Any) -> Any:
    for axis, sizes in enumerate(array.chunks):
        if 0 in sizes:
            array = array.blocks[(slice(None),) * axis + (np.flatnonzero(sizes).tolist(),)]
    return array


def _turned(array: Any) -> Any:
    """Dask's own transpose passes axes, which SciPy's sparse chunks refuse."""
    return da.blockwise(np.transpose, "ji", array, "ij", dtype=array.dtype, meta=array._meta)


class Cluster(ChunkPlace):
    """Whichever scheduler is active. Products with the data stay formulas, and take no room."""

    library, stores_images, riders = "dask", False, None

    def __init__(self, heights: tuple[int, ...], meter: Meter) -> None:
        self._given, self._meter = heights, meter
        self._heights = tuple(filter(None, heights))  # no task runs on an empty chunk
        self._cuts = [0, *np.cumsum(self._heights).tolist()]

    def hold(self, values: Any) -> Any:
        chunks = (self._heights, *values.shape[1:])
        if isinstance(values, da.Array):
            return _without_empty_chunks(values).rechunk(chunks)
        return da.from_array(np.asarray(values), chunks, name=False)

    def settle(self, node: Node, rows: int) -> Node:
        return node

    def total(self, node: Node, merge: Function, rows: int) -> Any:
        job = Job([], node, merge, partial(_worth_keeping, rows))
        self._meter.passes += job.reads_data
        boxes, merging = self._boxes(job), partial(_merged, merge)
        tree = da.reduction(
            boxes, _total, merging, keepdims=True, dtype=object, split_every=_BRANCHES, meta=_BOXES
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # the block of vectors
            if job.kept:
                kept = [self._kept(boxes, i, x.like) for i, x in enumerate(job.kept)]
                tree, *arrays = dask.persist(tree, *kept)
                for made, array in zip(job.kept, arrays, strict=True):
                    made.become(array)
            return tree.compute()[0]

    def first(self, node: Node) -> Any:
        return self._boxes(Job([], node)).blocks[0].compute()[0][1]

    def deliver(self, nodes: Sequence[Node], rows: int) -> list[Any]:
        """With the input's empty chunks, so that the chunks match a frame's partitions."""
        arrays = [self._kept(self._boxes(Job([node])), 0, node.like) for node in nodes]
        return [x.rechunk({0: self._given}) for x in arrays]

    def native(self, values: Any) -> Any:
        return values

    def _boxes(self, job: Job) -> Any:
        """For each chunk, an array of one object: the program's kept arrays and its total."""
        name = f"dyads-{uuid.uuid4().hex}"
        # As a task of its own, the program and its blocks reach each worker only once.
        task = dask.delayed(_Task(job.program, self._cuts), name=f"{name}-program", traverse=False)
        inputs = [task, None, da.arange(len(self._heights), chunks=1), (0,)]
        for number, leaf in enumerate(job.leaves, 1):
            inputs += [leaf.held, (0, number)[: leaf.held.ndim]]
        ones = {0: (1,) * len(self._heights)}
        return da.blockwise(
            _Task.run, (0,), *inputs, name=name, adjust_chunks=ones, align_arrays=False, meta=_BOXES
        )

    def _kept(self, boxes: Any, number: int, like: Array) -> Any:
        return da.blockwise(
            partial(_unboxed, number),
            "ij"[: like.ndim],
            boxes,
            "i",
            new_axes=dict(zip("j", like.shape[1:], strict=False)),
            adjust_chunks={"i": self._heights},
            meta=np.empty((0,) * like.ndim, like.dtype),
        )


def _worth_keeping(rows: int, node: Node) -> bool:
    """A cluster's workers can spill to disk, but a local scheduler keeps all in this process."""
    return active_client() is not None or rows * node.like.nbytes <= memory_limit() / 16


class _Task:
    """Not a tuple or a dataclass, so that Dask does not look inside it."""

    def __init__(self, program: Program, cuts: list[int]) -> None:
        self._program, self._cuts = program, cuts

    def run(self, number: Array, *chunks: Any) -> Array:
        span = range(self._cuts[number[0]], self._cuts[number[0] + 1])
        # The scheduler runs chunks side by side, unless there is only one.
        with on_threads(1) if len(self._cuts) > 2 else nullcontext():
            values = [_joined(x, span) if isinstance(x, list) else x for x in chunks]
            return _boxed(self._program(np, _CELLS, span, values))


def _joined(chunks: list[Any], span: range) -> Any:
    """The chunks that hold the same rows, as one array or one checked CSR array."""
    chunks = [x.to_scipy_sparse() if hasattr(x, "to_scipy_sparse") else x for x in chunks]
    if any(x.shape[0] != len(span) for x in chunks):
        raise InputError(
            f"The chunk at row {span.start} has {chunks[0].shape[0]:,} rows, but the Dask array "
            f"declares {len(span):,}. Correct its chunks."
        )
    if not any(map(sp.issparse, chunks)):
        chunks = [x.astype(float).filled(np.nan) if np.ma.is_masked(x) else x for x in chunks]
        return np.asarray(chunks[0] if len(chunks) == 1 else np.concatenate(chunks, axis=1))
    parts = [sparse_storage(x if sp.issparse(x) else sp.csr_array(x)).data.tocsr() for x in chunks]
    return parts[0] if len(parts) == 1 else sp.hstack(parts, format="csr")


def _boxed(value: Any) -> Array:
    box = np.empty(1, object)
    box[0] = value
    return box


def _unboxed(number: int, box: Array) -> Array:
    return np.asarray(box[0][0][number])


def _total(box: Array, **_: Any) -> Array:
    return _boxed(box[0][1]) if box.size else box


def _merged(merge: Function, boxes: Array, **_: Any) -> Array:
    with np.errstate(all="ignore"):
        return _boxed(reduce(partial(merge, np), boxes)) if boxes.size else boxes


def _entries_per_row(xp: Any, chunk: Any) -> float:
    return float(chunk.size / chunk.shape[0])
