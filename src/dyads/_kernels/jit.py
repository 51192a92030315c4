"""The decorators that compile kernels."""

import contextlib
import functools
import hashlib
import inspect
import os
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

from dyads._kernels import clock

# No reference counting: kernels allocate nothing, and the counts are atomic operations that
# threads would contend for. No fastmath: it would let the compiler assume that NaN never occurs.
_OPTIONS: dict[str, Any] = {"nogil": True, "_nrt": False, "error_model": "numpy"}

_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked in mid-compilation would inherit numba's lock, held for ever.
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


def step(function: Callable[..., Any]) -> Any:
    """Compile a piece of a kernel, to be inlined where it is called."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(**_OPTIONS, **options)(function)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function on its first call with each kind of arguments, and cache it on disk.

    The result releases the GIL and checks no bounds.
    """
    variants: dict[object, Callable[..., Any]] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        kinds = tuple(map(_kind, arguments))
        if kinds not in variants:
            with _compiling, clock.stopped():
                if kinds not in variants:
                    variants[kinds] = _compile(function, tuple(map(numba.typeof, arguments)))
        return variants[kinds](*arguments)

    return call


def _kind(argument: object) -> object:
    """What decides the numba type of an argument, at a fraction of the cost of ``typeof``."""
    if isinstance(argument, np.ndarray):
        flags = argument.flags
        return argument.dtype, argument.ndim, flags.c_contiguous, flags.writeable
    if isinstance(argument, tuple):
        return tuple(map(_kind, argument))
    return type(argument)


def _compile(function: Any, signature: tuple[Any, ...]) -> Callable[..., Any]:
    # numba names cache files after the function, and notices edits to that function's file alone.
    # A name that covers the signature and every kernel source cannot go stale, and keeps two
    # processes that compile different variants from writing to the same file.
    identity = f"{_sources(inspect.getfile(function))}{signature}"
    variant = types.FunctionType(function.__code__, function.__globals__)
    variant.__qualname__ = (
        f"{function.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    )
    dispatcher = numba.njit(**_OPTIONS, no_cfunc_wrapper=True)(variant)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in every process
        dispatcher.enable_caching()
    try:
        dispatcher.compile(signature)
    except Exception:  # a damaged cache or a full disk; a fault in the kernel is raised again
        dispatcher = numba.njit(signature, **_OPTIONS)(variant)
    compiled: Callable[..., Any] = dispatcher
    return compiled


@functools.cache
def _sources(home: str) -> str:
    files = [Path(home), *sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
