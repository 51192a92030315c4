"""`dyads factors`."""

from dataclasses import replace
from typing import Annotated, Any

import dyads
from dyads._base.arguments import fraction, whole_number
from dyads._base.errors import InputError
from dyads._base.progress import Progress
from dyads._cli import flags
from dyads._cli.flags import SOLVER, option
from dyads._cli.output import Outcome, run
from dyads._data.set_aside import Job
from dyads._data.table import Table, numeric_names
from dyads._factors.transforms import NAMES


def factors(
    shared: flags.Shared,
    k: Annotated[str, option("-k", "--k", help="How many factors.")] = "auto",
    lags: Annotated[
        int | None, option(help="Of the factors' dynamics. By default 0, or 1 to forecast.")
    ] = None,
    noise: Annotated[str, option(help="Each series' own: white or ar1.")] = "white",
    forecast: Annotated[
        int | None, option(help="Forecast this many dates.", metavar="STEPS")
    ] = None,
    level: Annotated[float, option(help="Of the forecasts' intervals.")] = 0.9,
    backtest: Annotated[
        bool, option("--backtest", help="Score forecasts and fills against simple methods.")
    ] = False,
    transform: Annotated[
        list[str] | None,
        option(
            help=f"For all series, or COLUMN=NAME for one. Repeatable. {', '.join(NAMES)}.",
            metavar="NAME",
        ),
    ] = None,
    center: Annotated[bool, option(help="Subtract each series' mean.")] = True,
    scale: Annotated[bool, option(help="Divide each series by its spread.")] = True,
    starts: Annotated[int, option(help="The most starting points to try.", panel=SOLVER)] = 8,
    tol: flags.Tol = None,
    max_passes: flags.MaxPasses = None,
    seed: flags.Seed = 0,
) -> None:
    """Factors of time series, with gaps filled and forecasts."""

    def analyse(table: Table, progress: Progress) -> Outcome:
        fraction("--level", level)
        if forecast is not None and whole_number("--forecast", forecast) and lags == 0:
            raise InputError("With --lags 0 there are no dynamics to forecast by. Leave it out.")
        fit = dyads.factor_model(
            table,
            flags.number_or_word(k),
            lags=int(bool(forecast) or noise == "ar1") if lags is None else lags,
            noise=noise,
            center=center,
            scale=scale,
            transform=_transform(transform or [], table),
            starts=starts,
            tol=tol,
            max_passes=max_passes,
            seed=seed,
            progress=progress,
        )
        shown: dict[str, Any] = {"forecast": fit.forecast(forecast, level)} if forecast else {}
        if backtest:
            shown["backtest"] = fit.backtest(forecast or 1, level=level, progress=progress)
        return Outcome(replace(fit, companions=shown), fit.observed.shape)

    run(shared, analyse, lambda options: replace(options, job=Job.AS_READ))


def _transform(given: list[str], table: Table) -> Any:
    """A name alone is for every series that no COLUMN=NAME mentions."""
    pairs = [text.rpartition("=") for text in given]
    general = [name for column, _, name in pairs if not column]
    if len(general) > 1:
        raise InputError("Give one --transform for all series, and COLUMN=NAME for the others.")
    own = {column: name for column, _, name in pairs if column}
    if not (own and general):
        return own or next(iter(general), None)
    aside = {*table.labels.time_columns, *table.labels.ids, *table.labels.trends}
    series = [name for name in numeric_names(table) if name not in aside]
    return dict.fromkeys(series, general[0]) | own
