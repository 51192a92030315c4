"""What a saved model gives for new rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dyads._base.arrays import Array
from dyads._base.result import Result
from dyads._base.tables import Table


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Applied(Result):
    """One table, which `dyads apply` prints and writes. The certificate is that of the fit."""

    finding: str
    table: str  # its name
    headings: tuple[str, ...]
    values: Array
    label_columns: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)

    def _tables(self) -> dict[str, Table]:
        return {self.table: self._by_row(self.headings, self.values, extra=self.label_columns)}

    def _summary(self) -> list[str | Table]:
        return [self.finding, self._tables()[self.table]]
