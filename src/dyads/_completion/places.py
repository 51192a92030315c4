"""From the user's ids, labels or positions to the rows and columns of a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import DataWarning, InputError
from dyads._base.labels import counted, listing
from dyads._base.notes import alert
from dyads._data.ids import Ids, id_array

_NOUNS = ("row", "column")


@dataclass(frozen=True)
class Places:
    shape: tuple[int, int]
    ids: tuple[Ids, Ids]
    by_id: bool  # the fit was of a long table, so a number is an id and not a position

    def of_cells(self, rows: Any, columns: Any) -> tuple[Array, ...]:
        ids = id_array(rows), id_array(columns)
        try:
            np.broadcast_shapes(ids[0].shape, ids[1].shape)
        except ValueError:
            raise InputError(
                f"rows has shape {ids[0].shape} and columns has shape {ids[1].shape}. Give a row "
                "and a column for each cell."
            ) from None
        return np.broadcast_arrays(self.on_axis(0, ids[0]), self.on_axis(1, ids[1]))

    def on_axis(self, axis: int, ids: Array) -> Array:
        """-1 stands for an id that was never seen."""
        noun, size = _NOUNS[axis], self.shape[axis]
        if not self.by_id and ids.dtype.kind in "iu":
            found = np.where((ids >= 0) & (ids < size), ids.astype(np.intp), -1)
        else:
            found = self.ids[axis].positions(ids)
        if not (unknown := list(dict.fromkeys(ids[found < 0].tolist()))):
            return found
        if not self.by_id:
            raise InputError(
                f"There is no single {noun} {unknown[0]!r}. Give whole positions from 0 to "
                f"{size - 1}" + (", or labels." if self.ids[axis].known else ".")
            )
        alert(
            f"The fit has never seen {counted(len(unknown), noun + ' id')} "
            f"({listing(unknown, 5)}). Such a {noun} is taken as a typical one, with a wide "
            "interval.",
            DataWarning,
        )
        return found
