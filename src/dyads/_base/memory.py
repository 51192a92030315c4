"""Refusing work that cannot fit in memory before any of it is done."""

import contextlib
import functools
import math
import os
import re
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from numbers import Real
from pathlib import Path

from dyads._base.errors import InputError

_budget: ContextVar[float] = ContextVar("budget", default=math.inf)
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?")


def budget() -> float:
    """The bytes that the caller's `memory` argument allows."""
    return _budget.get()


@contextlib.contextmanager
def within_budget(memory: object) -> Iterator[None]:
    token = _budget.set(budget() if memory is None else _bytes_in(memory))
    try:
        yield
    finally:
        _budget.reset(token)


def _bytes_in(memory: object) -> float:
    size = float(memory) if isinstance(memory, Real) and not isinstance(memory, bool) else 0.0
    if isinstance(memory, str) and (found := _SIZE.fullmatch(memory.strip().lower())):
        number, prefix, binary = found.groups()
        size = float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " ")
    if not size > 0:
        raise InputError(
            f"memory must be a number of bytes, or a size such as '256MB', not {memory!r}."
        )
    return size


@functools.cache
def _machine_memory() -> float:
    limits = [math.inf]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):  # a container's limit
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def memory_limit() -> float:
    """The most bytes that this call may hold; infinite where nothing says."""
    return min(budget(), _process_memory())


def _process_memory() -> float:
    if sys.platform == "win32":
        return _machine_memory()
    import resource

    own = resource.getrlimit(resource.RLIMIT_AS)[0]
    return _machine_memory() if own == resource.RLIM_INFINITY else min(own, _machine_memory())


def size_text(size: float) -> str:
    for unit in ("kB", "MB", "GB", "TB"):  # noqa: B007
        if (size := size / 1e3) < 1000:
            break
    return f"{size:,.1f} {unit}"


def require_memory(size: float, job: str, remedy: str) -> None:
    if 2 * size > budget():  # the other half is for blocks of the data
        raise InputError(
            f"{job} needs a budget of about {size_text(2 * size)}, and memory is "
            f"{size_text(budget())}. Raise it. {remedy}".rstrip()
        )
    if size > (limit := memory_limit()):
        raise InputError(
            f"{job} needs about {size_text(size)} of memory, and this machine has "
            f"{size_text(limit)}. {remedy}"
        )
