"""`dyads apply`."""

from pathlib import Path
from typing import Annotated

import typer

import dyads
from dyads._base.arguments import fraction
from dyads._base.errors import InputError
from dyads._base.progress import Progress
from dyads._cli import flags
from dyads._cli.flags import option
from dyads._cli.output import Outcome, refusing, run
from dyads._data.table import Table
from dyads._results.applied import apply_model
from dyads._results.result import Asked, needs_of


def apply(
    model: Annotated[Path, typer.Argument(help="A model.npz from --out or from dyads.save.")],
    shared: flags.Shared,
    level: Annotated[
        float | None, option(help="The intervals' chance of holding a value. By default 0.9.")
    ] = None,
    forecast: Annotated[
        int | None, option(help="Forecast from an updated factor model.", metavar="STEPS")
    ] = None,
    revise: Annotated[
        bool, option("--revise", help="Let rows replace dates that a factor model has.")
    ] = False,
    recommend: Annotated[
        int | None, option(help="Each row's best columns, from a completion.", metavar="N")
    ] = None,
    nowcast: Annotated[
        str | None, option(help="A factor model's nowcast, with its news.", metavar="SERIES")
    ] = None,
    date: Annotated[str | None, option(help="Of the nowcast, such as 2016Q4.")] = None,
) -> None:
    """Use a saved model on new data: scores, predictions, filled gaps or an update."""
    with refusing():
        if level is not None:
            fraction("--level", level)
        needs = needs_of(fit := dyads.load(model))
        if not needs.dated and (revise or (forecast, nowcast, date) != (None,) * 3):
            raise InputError(
                "--forecast, --revise, --nowcast and --date are for factor models. Leave them out."
            )
        if recommend is not None:
            if needs.recommends is None:
                raise InputError("--recommend is for a model from `dyads complete`. Leave it out.")
            needs = needs._replace(schema=needs.recommends)

    def analyse(table: Table, progress: Progress) -> Outcome:
        asked = Asked(level, forecast, revise, recommend, nowcast, date)
        return Outcome(apply_model(fit, table, asked), table.shape)

    run(shared, analyse, needs.reading, [model], fit)
