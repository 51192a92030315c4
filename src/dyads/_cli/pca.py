"""`dyads pca`."""

from typing import Annotated

import dyads
from dyads._cli import flags
from dyads._cli.flags import option
from dyads._cli.table import run_on_table


def pca(
    file: flags.File,
    k: Annotated[str, option("-k", "--k", help="How many components.")] = "auto",
    variance: Annotated[
        float | None, option(help="Or as many as explain this share, such as 0.9.")
    ] = None,
    scale: Annotated[bool, option("--scale", help="Standardise the columns.")] = False,
    weights: flags.Weights = None,
    whiten: Annotated[bool, option("--whiten", help="Give the scores unit variance.")] = False,
    rotation: Annotated[str | None, option(help="varimax or promax.")] = None,
    as_json: flags.Json = False,
    method: flags.Method = "auto",
    tol: flags.Tol = None,
    prove: flags.Prove = False,
    max_passes: flags.MaxPasses = None,
    seed: flags.Seed = 0,
    encoding: flags.Encoding = "utf-8",
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    header: flags.Header = None,
    labels: flags.LabelColumns = None,
) -> None:
    """Principal components."""
    run_on_table(dict(locals(), k=flags.number_or_word(k)), dyads.pca, weights)
