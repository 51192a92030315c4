"""One thread pool for all kernels, and the hold on BLAS threads while it works.

numba's own parallel loops are not used: one of their back ends aborts under two calling threads,
and the other kills forked children.
"""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the libraries are listed)

Part = TypeVar("Part")
Answer = TypeVar("Answer")

# Waking a thread costs about as much as this many multiply-adds.
WORK_PER_THREAD = 1 << 18


class _Shared:
    """What all calling threads share. A forked child starts with a new one."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.blas_threads: list[int] = []  # each library's limit before the first holder came
        self.pool = ThreadPoolExecutor(os.cpu_count(), "dyads")


_shared = _Shared()
_share = ContextVar("share", default=0)


def _after_fork() -> None:
    global _shared
    if _shared.holders:
        _restore_blas(_shared)
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@functools.cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _restore_blas(shared: _Shared) -> None:
    for library, threads in zip(_blas_libraries(), shared.blas_threads, strict=True):
        if library.num_threads == 1:  # otherwise the caller has set a new limit meanwhile
            library.set_num_threads(threads)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The last of any overlapping holders restores the limits."""
    shared = _shared
    with shared.lock:
        if not shared.holders:
            shared.blas_threads = [library.num_threads for library in _blas_libraries()]
            for library in _blas_libraries():
                library.set_num_threads(1)
        shared.holders += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.holders -= 1
            if not shared.holders:
                _restore_blas(shared)


def sparing_blas(wanted: bool) -> AbstractContextManager[None]:
    """`single_threaded_blas`, if wanted.

    One threaded call leaves OpenBLAS's threads spinning for a tenth of a second, in which the
    kernels run at half speed. So small products between kernels must not wake them.
    """
    return single_threaded_blas() if wanted else nullcontext()


@contextmanager
def on_threads(most: int) -> Iterator[None]:
    """Limit this thread's kernels, for a caller that runs several such threads."""
    token = _share.set(most)
    try:
        with single_threaded_blas():
            yield
    finally:
        _share.reset(token)


def thread_count() -> int:
    """The cores this process may use, within the caller's limits on BLAS, OpenMP and numba."""
    if share := _share.get():
        return share
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with _shared.lock:
        held = _shared.holders > 0
        blas = _shared.blas_threads if held else [lib.num_threads for lib in _blas_libraries()]
    settings = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    return max(1, min([cores or 1, *blas, *(int(text) for text in settings if text.isdecimal())]))


def threads_for(work: float) -> int:
    """How many threads a job of `work` multiply-adds can keep busy."""
    useful = int(work // WORK_PER_THREAD)
    return min(useful, thread_count()) if useful > 1 else 1


def split(total: int, parts: int) -> list[tuple[int, int]]:
    """At most `parts` nearly equal ranges that cover ``range(total)``."""
    if (parts := min(parts, total)) <= 1:
        return [(0, total)]
    return list(pairwise(total * part // parts for part in range(parts + 1)))


def batched(total: int, size: int, first: int = 0) -> list[slice]:
    """Slices that cover ``range(first, total)``, all of this size but the last."""
    return [slice(top, min(top + size, total)) for top in range(first, total, size)]


def tapering(total: int, threads: int, rounds: int) -> list[tuple[int, int]]:
    """Ranges that cover ``range(total)``: one for each thread in a round, halving each round.

    Threads that take these in order finish together, even on cores of unequal speed.
    """
    if threads == 1 and total:
        return [(0, total)]
    rounds = max(rounds, 1)
    marks = [total - (total >> done) for done in range(rounds)] + [total]
    return [
        (top + first, top + last)
        for top, end in pairwise(marks)
        for first, last in split(end - top, threads)
        if last > first
    ]


def run_each(
    task: Callable[[Part], Answer], parts: Sequence[Part], threads: int | None = None
) -> list[Answer]:
    """``[task(part) for part in parts]`` on several threads, by default one for each part.

    Which thread takes which part varies, so a part's answer must depend on the part alone.
    Tasks must not call this function.
    """
    threads = min(threads or len(parts), len(parts))
    if threads <= 1:
        return [task(part) for part in parts]
    waiting, answers = deque(enumerate(parts)), {}

    def work() -> None:
        try:
            while True:
                try:
                    index, part = waiting.popleft()
                except IndexError:
                    return
                answers[index] = task(part)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others stop too

    futures = []
    with single_threaded_blas():
        # Pools close when the main thread ends. This thread then does all the work.
        with suppress(RuntimeError):
            for _ in range(threads - 1):
                futures.append(_shared.pool.submit(work))
        try:
            work()
        finally:
            started = [future for future in futures if not future.cancel()]
            wait(started)
    for future in started:
        future.result()
    return [answers[index] for index in range(len(parts))]


def added(parts: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
    """The threads' tuples of arrays, summed into the first in an order that never varies."""
    for part in parts[1:]:
        for total, more in zip(parts[0], part, strict=True):
            total += more
    return parts[0]
