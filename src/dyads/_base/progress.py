"""Counting passes over the data, and telling the user about them."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dyads._base.errors import InputError

Progress = bool | Callable[[str], object] | None


class Meter:
    """Counts the passes of one call, and hands its reports to a listener."""

    def __init__(self, listener: Callable[[str], object] | None = None) -> None:
        self.passes = 0
        self.listener = listener

    def report(self, message: str) -> None:
        if self.listener is not None:
            self.listener(f"{message} (pass {self.passes:,})")


@contextmanager
def listening(progress: Progress) -> Iterator[Callable[[str], object] | None]:
    """The listener for a `progress` argument. True draws on standard error, if it is a terminal."""
    if callable(progress):
        yield progress
    elif not isinstance(progress, bool | None):
        raise InputError(f"progress must be True, False or a function, not {progress!r}.")
    elif progress and sys.stderr is not None and sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("starting") as status:
            yield lambda message: status.update(Text(message))
    else:
        yield None
