"""A file that is open, to be read a block of rows at a time."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from dyads._base.arrays import Array
from dyads._base.labels import Labels
from dyads._data.table import Table, with_columns
from dyads._outofcore.disk.sources import Source


@dataclass(frozen=True)
class Stream:
    source: Source
    labels: Labels
    reopen: Callable[[ExitStack], Source]  # in another process, which sees the same path
    columns: Array | None = None  # those of the source that are wanted, if not all

    def table(self, storage: Any) -> Table:
        """From a storage that reads the source."""
        table = Table(storage, self.labels)
        return table if self.columns is None else with_columns(table, self.columns)
