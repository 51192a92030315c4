"""Results of data that is not in memory: handing over their arrays, and reading them back."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from dyads._data.table import Table
from dyads._matrices.protocol import is_placed
from dyads._outofcore.arrays import library_of, map_of, read_rows, row_ranges
from dyads._outofcore.places import handed_over, passes_made, persisted
from dyads._results.result import Result, public_values

Answer = TypeVar("Answer", bound=Result)


def delivered(result: Answer, table: Table) -> Answer:
    """With its arrays as the place of the table gives them out, such as lazy Dask arrays."""
    if not is_placed(table.values):
        return result
    changes = handed_over(public_values(result), table.values)
    if (passes := passes_made(table.values)) is not None:
        changes["certificate"] = replace(result.certificate, passes=passes)
    return replace(result, **changes) if changes else result


def worked_out(result: Answer) -> Answer:
    """Ready to be read several times: fetched from a device, or stored on the workers."""
    return replace(result, **persisted(public_values(result)))._on_host()


def thinned(result: Result, most: int) -> tuple[Result, int]:
    """With one row in so many, if the rows are not in memory and have no labels; and that step."""
    arrays = result._named(result._BY_ROW)
    away = [x for x in arrays.values() if library_of(x) or map_of(x) is not None]
    if not away or result.row_names or result.label_columns:
        return result, 1
    step, few = -(-len(away[0]) // most), dict[str, Any]()
    for name, x in arrays.items():
        runs = (slice(-(-run.start // step) * step, run.stop, step) for run in row_ranges(x.shape))
        few[name] = np.concatenate([read_rows(x, run) for run in runs])
    return replace(result, **few), step
