"""`dyads svd`."""

from pathlib import Path
from typing import Annotated

import dyads
from dyads._base.progress import Progress
from dyads._cli import flags
from dyads._cli.flags import option
from dyads._cli.models import run_on_table
from dyads._data.set_aside import Job
from dyads._data.table import Table


def svd(
    shared: flags.LargeData,
    solver: flags.SvdSolver,
    k: Annotated[int | None, option("-k", "--k", help="How many values. By default all.")] = None,
    full: Annotated[bool, option("--full", help="Make U and Vt square.")] = False,
    smallest: Annotated[bool, option("--smallest", help="The k smallest instead.")] = False,
    start: Annotated[
        Path | None, option(help="The model.npz of an earlier run, to start from.", metavar="MODEL")
    ] = None,
) -> None:
    """The singular values, or the k largest or smallest."""

    def fit(table: Table, progress: Progress) -> dyads.SVDResult:
        earlier = None if start is None else dyads.load(start)
        return dyads.svd(
            table, k, full=full, smallest=smallest, start=earlier, progress=progress, **vars(solver)
        )

    run_on_table(shared, fit, job=Job.MATRIX)
