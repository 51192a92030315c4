"""The clock for time limits. It stops while a kernel compiles, so a first call gets as far."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_stopped_seconds = 0.0


def now() -> float:
    return time.monotonic() - _stopped_seconds


@contextmanager
def stopped() -> Iterator[None]:
    """For one thread at a time."""
    global _stopped_seconds
    start = time.monotonic()
    try:
        yield
    finally:
        _stopped_seconds += time.monotonic() - start
