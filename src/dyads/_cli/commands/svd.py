"""`dyads svd`."""

from functools import partial
from typing import Annotated

import dyads
from dyads._cli import flags
from dyads._cli.flags import option
from dyads._cli.models import run_on_table
from dyads._data.set_aside import Job


def svd(
    shared: flags.LargeData,
    solver: flags.SvdSolver,
    k: Annotated[int | None, option("-k", "--k", help="How many values. By default all.")] = None,
    full: Annotated[bool, option("--full", help="Make U and Vt square.")] = False,
) -> None:
    """The singular values, or the k largest."""
    run_on_table(shared, partial(dyads.svd, k=k, full=full, **vars(solver)), job=Job.MATRIX)
