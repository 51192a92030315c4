"""Refusing work that cannot fit in memory before any of it is done."""

import contextlib
import functools
import math
import os
import sys
from pathlib import Path

from dyads._base.errors import InputError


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
    """The most bytes that this process could hold; infinite where the system does not say."""
    if sys.platform == "win32":
        return _machine_memory()
    import resource

    own = resource.getrlimit(resource.RLIMIT_AS)[0]
    return _machine_memory() if own == resource.RLIM_INFINITY else min(own, _machine_memory())


def size_text(size: float) -> str:
    for unit in ("MB", "GB", "TB"):
        if (size := size / (1e6 if unit == "MB" else 1e3)) < 1000:
            break
    return f"{size:,.1f} {unit}"


def require_memory(size: float, job: str, remedy: str) -> None:
    if size > (limit := memory_limit()):
        raise InputError(
            f"{job} needs about {size_text(size)} of memory, and this machine has "
            f"{size_text(limit)}. {remedy}"
        )
