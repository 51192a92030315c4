"""`dyads regress`."""

from functools import partial
from typing import Annotated

import dyads
from dyads._cli import flags
from dyads._cli.flags import SOLVER, option
from dyads._cli.models import Regression, run_on_target


def regress(
    shared: flags.LargeData,
    model: Regression,
    robust: Annotated[
        str | None, option(help="Robust standard errors: HC0, HC1, HC2 or HC3.", metavar="KIND")
    ] = None,
    method: Annotated[str, option(help="auto, gram, qr or cg.", panel=SOLVER)] = "auto",
    tol: Annotated[float | None, option(help="The largest backward error.", panel=SOLVER)] = None,
    max_passes: flags.MaxPasses = None,
    seed: flags.Seed = 0,
) -> None:
    """Linear regression of one column on the others."""
    fit = partial(dyads.regress, method=method, tol=tol, max_passes=max_passes, seed=seed)
    run_on_target(shared, model, partial(fit, robust=robust or False))
