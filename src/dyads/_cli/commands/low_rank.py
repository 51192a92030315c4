"""`dyads low-rank`."""

from functools import partial
from typing import Annotated, Any

import dyads
from dyads._base.errors import InputError
from dyads._cli import flags
from dyads._cli.flags import option
from dyads._cli.models import run_on_table
from dyads._cli.output import refusing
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
    robust: Annotated[
        bool, option("--robust", help="Or split the table into low rank and corrupted cells.")
    ] = False,
    penalty: Annotated[
        float | None, option(help="With --robust: a higher one finds fewer corrupted cells.")
    ] = None,
) -> None:
    """The best approximation of a given rank, or the smallest within a given error."""
    with refusing():
        if robust and (rank, relative_error, solver.method) != (None, None, "auto"):
            raise InputError(
                "--robust finds the rank by a method of its own. Leave out --rank, "
                "--relative-error and --method, and use --penalty to move it."
            )
        if penalty is not None and not robust:
            raise InputError("--penalty is for --robust. Add that, or leave it out.")
    if robust:
        split = partial(dyads.robust_low_rank, penalty=penalty, tol=solver.tol)
        split = partial(split, max_passes=solver.max_passes, seed=solver.seed)
        run_on_table(shared, split, job=Job.MATRIX)
        return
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
