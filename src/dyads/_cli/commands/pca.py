"""`dyads pca`."""

from functools import partial
from typing import Annotated

import dyads
from dyads._cli import flags
from dyads._cli.flags import option
from dyads._cli.models import run_on_table


def pca(
    shared: flags.LargeData,
    solver: flags.SvdSolver,
    k: Annotated[str, option("-k", "--k", help="How many components.")] = "auto",
    variance: Annotated[
        float | None, option(help="Or as many as explain this share, such as 0.9.")
    ] = None,
    scale: Annotated[bool, option("--scale", help="Standardise the columns.")] = False,
    weights: flags.Weights = None,
    whiten: Annotated[bool, option("--whiten", help="Give the scores unit variance.")] = False,
    rotation: Annotated[str | None, option(help="varimax or promax.")] = None,
) -> None:
    """Principal components."""
    fit = partial(
        dyads.pca, k=flags.number_or_word(k), variance=variance, weights=weights, **vars(solver)
    )
    run_on_table(shared, partial(fit, scale=scale, whiten=whiten, rotation=rotation), weights)
