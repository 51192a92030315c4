"""Rows on a disk: the next block is read while this one is worked on."""

import tempfile
import threading
import weakref
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from itertools import pairwise
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.memory import budget, memory_limit, require_memory
from dyads._base.progress import Meter
from dyads._kernels.threads import on_threads, sparing_blas, thread_count
from dyads._outofcore.chunked import Chunked, ChunkPlace
from dyads._outofcore.disk.sources import Source, array_source
from dyads._outofcore.program import Function, Job, Node

LARGEST_BLOCK = 64 << 20
_NARROW = 32  # wider steps run on BLAS, and not on the kernels
_LEAST_BUDGET = 100_000
_BLOCK_SHARE = 8  # of the budget: two blocks, and what is made from one, stay within half of it


def block_bytes() -> int:
    return int(min(memory_limit() / _BLOCK_SHARE, LARGEST_BLOCK))


def no_room(error: OSError) -> InputError:
    return InputError(
        f"Cannot write rows that do not fit in memory to {tempfile.gettempdir()!r} ({error}). "
        "Free some space there, or set TMPDIR to another folder."
    )


def on_disk(source: Source, meter: Meter | None = None) -> Chunked:
    (m, n), meter = source.shape, meter or Meter()
    least = max(_LEAST_BUDGET, _BLOCK_SHARE * source.least_bytes)
    require_memory(least / 2, f"Reading a {m:,} x {n:,} matrix in blocks", "")
    other = source.transposed()
    return Chunked(
        place=Disk(source.cuts(block_bytes()), n, meter),
        meter=meter,
        data=Node(None, held=source, is_data=True),
        shape=(m, n),
        stored=source.dtype,
        entries=source.entries,
        turn=None if other is None else lambda: on_disk(other, meter),
    )


class Disk(ChunkPlace):
    """Arrays with a row for each row stay in memory while they are small, and then go to files."""

    library, stores_images = None, True

    def __init__(self, cuts: Sequence[int], columns: int, meter: Meter) -> None:
        self._spans, self._meter = [range(*ends) for ends in pairwise(cuts)], meter
        self.riders: list[Node] = []
        self._cells = block_bytes() // 64
        # Two blocks are worked on at once only if there is ample room for a Gram matrix for each.
        self._in_pairs, self._turn = 320 * columns**2 <= memory_limit(), threading.Lock()
        self._room = [min(budget() / _BLOCK_SHARE, memory_limit() / 4)]

    def merge_depth(self, rows: int) -> float:
        return len(self._spans)  # the blocks' totals are added one after another

    def hold(self, values: Any) -> Source:
        return values if isinstance(values, Source) else array_source(values)

    def settle(self, node: Node, rows: int) -> Node:
        return node

    def total(self, node: Node, merge: Function, rows: int) -> Any:
        riders, self.riders = (self.riders, []) if node.reads_data else ([], self.riders)
        waiting = [rider for rider in riders if rider.function is not None]
        return self._run(Job(waiting, node, merge, lambda node: True), rows)[1]

    def first(self, node: Node) -> Any:
        return self._part(Job([], node), self._spans[0])[1]

    def deliver(self, nodes: Sequence[Node], rows: int) -> list[Any]:
        return self._run(Job(nodes), rows)[0]

    def native(self, values: Any) -> Any:
        return values

    def _run(self, job: Job, rows: int) -> tuple[list[Array], Any]:
        self._meter.passes += job.reads_data
        outputs, total = [self._output(node.like, rows) for node in job.kept], None
        # Between kernels, idle BLAS threads would spin against them. Wide steps are BLAS's own.
        narrow = job.reads_data and job.program.width <= _NARROW
        with sparing_blas(narrow), closing(self._parts(job)) as made:
            for span, (parts, part) in zip(self._spans, made, strict=True):
                total = job.program.merged(np, total, part)
                for output, rows_made in zip(outputs, parts, strict=True):
                    output.write(span, rows_made)
        arrays = [output.finished() for output in outputs]
        for node, array in zip(job.kept, arrays, strict=True):
            node.become(array_source(array))
        return arrays, total

    def _parts(self, job: Job) -> Generator[tuple[list[Array], Any]]:
        """The answer for each span in order, with two under way: one reads as the other works."""
        if not job.reads_data:
            yield from (self._part(job, span) for span in self._spans)
            return
        with ThreadPoolExecutor(2, "dyads-disk") as pool:
            started = (pool.submit(copy_context().run, self._part, job, x) for x in self._spans)
            current = next(started)
            for following in started:
                yield current.result()
                current = following
            yield current.result()

    def _part(self, job: Job, span: range) -> tuple[list[Array], Any]:
        values = [leaf.held.read(span) for leaf in job.leaves]
        # Threads that keep to their own block never wait for those of the other.
        paired = self._in_pairs and job.reads_data and job.program.width <= _NARROW
        with on_threads(-(-thread_count() // 2)) if paired else self._turn:
            answer = job.program(np, self._cells, span, values)
        for leaf in job.leaves:
            leaf.held.release(span)
        return answer

    def _output(self, like: Array, rows: int) -> "_InMemory | _InFile":
        shape, size = (rows, *like.shape[1:]), rows * like.nbytes
        if size > sum(self._room):
            return _InFile(shape, like.dtype)
        array = np.empty(shape, like.dtype)
        self._room.append(-size)
        weakref.finalize(array, self._room.remove, -size)
        return _InMemory(array)


class _InMemory:
    def __init__(self, array: Array) -> None:
        self._array = array

    def write(self, span: range, values: Array) -> None:
        self._array[span.start : span.stop] = values

    def finished(self) -> Array:
        return self._array


class _InFile:
    """A file with no name, which the system removes when its last array is gone."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._shape, self._dtype = shape, dtype
        self._file = tempfile.TemporaryFile(prefix="dyads-", buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write(self, span: range, values: Array) -> None:
        try:
            np.ascontiguousarray(values, self._dtype).tofile(self._file)
        except OSError as error:
            raise no_room(error) from None

    def finished(self) -> Array:
        return np.memmap(self._file, self._dtype, "r+", shape=self._shape)
