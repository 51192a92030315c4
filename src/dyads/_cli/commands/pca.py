"""`dyads pca`."""

from typing import Annotated

import dyads
from dyads._base.progress import Progress
from dyads._cli import flags
from dyads._cli.flags import option
from dyads._cli.output import Outcome, run
from dyads._data.names import Lookup
from dyads._data.table import Table, numeric_names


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
    nonzeros: Annotated[
        int | None, option(help="The most columns that a component may use.", metavar="N")
    ] = None,
    robust: Annotated[
        bool, option("--robust", help="Keep outlying rows from shaping the components.")
    ] = False,
    categories: Annotated[
        bool, option("--categories", help="Take text columns as data: FAMD, or MCA.")
    ] = False,
    codes: Annotated[
        list[str] | None,
        option(help="Likewise, with these numbers as levels. Repeatable.", metavar="COLUMN"),
    ] = None,
    supplementary: Annotated[
        list[str] | None,
        option(help="Correlate this with the components only. Repeatable.", metavar="COLUMN"),
    ] = None,
    highly_variable: Annotated[
        bool, option(help="Use only the genes that an AnnData file flags so.")
    ] = True,
    time_limit: Annotated[
        float, option(help="Seconds for the search of --nonzeros.", panel=flags.SOLVER)
    ] = 60.0,
) -> None:
    """Principal components."""

    def analyse(table: Table, progress: Progress) -> Outcome:
        lookup = Lookup(table.labels.order or numeric_names(table))
        coded, aside = (
            [name for text in given or () for name in lookup.listed(text)]
            for given in (codes, supplementary)
        )
        fit = dyads.pca(
            table,
            flags.number_or_word(k),
            variance=variance,
            scale=scale,
            weights=weights,
            whiten=whiten,
            rotation=rotation,
            nonzeros=nonzeros,
            robust=robust,
            categories=coded or categories,
            supplementary=aside,
            highly_variable=highly_variable,
            time_limit=time_limit,
            progress=progress,
            **vars(solver),
        )
        return Outcome(fit, (table.shape[0], len(fit.mean)))

    named = (weights, *(codes or ()), *(supplementary or ()))
    run(shared, analyse, lambda options: options.with_roles(*named))
