"""`dyads regress`."""

from typing import Annotated

import dyads
from dyads._cli import flags
from dyads._cli.flags import SOLVER, option
from dyads._cli.target import Categories, Columns, Intercept, Ridge, Target, run_on_target


def regress(
    file: flags.File,
    target: Target,
    columns: Columns = None,
    categories: Categories = None,
    weights: flags.Weights = None,
    ridge: Ridge = 0.0,
    intercept: Intercept = True,
    robust: Annotated[
        str | None, option(help="Robust standard errors: HC0, HC1, HC2 or HC3.", metavar="KIND")
    ] = None,
    as_json: flags.Json = False,
    method: Annotated[str, option(help="auto, gram, qr or cg.", panel=SOLVER)] = "auto",
    tol: Annotated[float | None, option(help="The largest backward error.", panel=SOLVER)] = None,
    max_passes: flags.MaxPasses = None,
    seed: flags.Seed = 0,
    encoding: flags.Encoding = "utf-8",
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    header: flags.Header = None,
    labels: flags.LabelColumns = None,
) -> None:
    """Linear regression of one column on the others."""
    run_on_target(dict(locals(), robust=robust or False), dyads.regress)
