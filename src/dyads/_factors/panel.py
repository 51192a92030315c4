"""The panel that a factor model takes: real series, held whole."""

from typing import Any

import numpy as np

from dyads._base.errors import InputError
from dyads._base.memory import require_memory
from dyads._base.progress import Meter
from dyads._data.convert import Vector, real_numbers_of
from dyads._data.long_panel import widened
from dyads._data.series import Series
from dyads._data.table import Table
from dyads._factors.transforms import LOGS, outside_domain
from dyads._matrices.matrix import Matrix
from dyads._read.inputs import in_memory, is_path
from dyads._read.options import ReadOptions


def dense_table(
    data: Any, reading: ReadOptions, cells: tuple[Any, ...] | None, vector: Vector = None
) -> Table:
    """`cells` are the columns of a long table."""
    if cells is not None:
        if is_path(data):
            data = in_memory(data, "A factor model", reading.for_long_table(cells[:2], cells[2]))
        data = widened(data, cells)
    table = in_memory(data, "A factor model", reading, vector)
    storage = real_numbers_of(table, "A factor model", "split it into real and imaginary series")
    periods, series = storage.shape
    job = f"A factor model of {periods:,} dates and {series:,} series"
    require_memory(96.0 * periods * series, job, "Use pca, which leaves the data as it is stored.")
    return Table(
        Matrix(storage, Meter()).to_array().astype(storage.dtype, copy=False), table.labels
    )


def require_domain(series: Series, transform: tuple[str, ...]) -> None:
    for i, j in np.argwhere(outside_domain(series.values, transform))[:1].tolist():
        need = "positive values" if transform[j] in LOGS else "values other than zero"
        raise InputError(
            f"The value of {series.labels.column(j)} at {series.timeline.date(i)} is "
            f"{series.values[i, j]:g}, but the transform {transform[j]} needs {need}. Correct it, "
            "or fit with the transform diff."
        )
