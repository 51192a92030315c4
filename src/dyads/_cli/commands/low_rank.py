"""`dyads low-rank`."""

from functools import partial
from typing import Annotated, Any

import dyads
from dyads._cli import flags
from dyads._cli.flags import option
from dyads._cli.models import run_on_table
from dyads._data.set_aside import Job
from dyads._data.table import Table
from dyads._results.result import with_notes

_DEFAULT_ERROR = 0.1


def low_rank(
    shared: flags.LargeData,
    solver: flags.SvdSolver,
    rank: Annotated[int | None, option("--rank", "-k", help="The approximation's rank.")] = None,
    relative_error: Annotated[
        float | None, option(help="Or the smallest rank within this error, such as 0.1.")
    ] = None,
) -> None:
    """The best approximation of a given rank, or the smallest within a given error."""
    fit = partial(dyads.low_rank, rank=rank, relative_error=relative_error)
    chosen = _noting_default if rank is None and relative_error is None else fit
    run_on_table(shared, partial(chosen, **vars(solver)), job=Job.MATRIX)


def _noting_default(table: Table, **arguments: Any) -> dyads.LowRankResult:
    result = dyads.low_rank(table, relative_error=_DEFAULT_ERROR, **arguments)
    note = (
        f"This is the smallest rank within a relative error of {_DEFAULT_ERROR}. Give --rank or "
        "--relative-error for another."
    )
    return with_notes(result, note)
