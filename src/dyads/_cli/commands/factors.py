"""`dyads factors`."""

from dataclasses import replace
from typing import Annotated, Any

import dyads
from dyads._base.arguments import fraction, whole_number
from dyads._base.errors import InputError
from dyads._base.labels import Labelled
from dyads._base.progress import Progress
from dyads._cli import flags
from dyads._cli.flags import SOLVER, option
from dyads._cli.output import Outcome, run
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

    def analyse(table: Labelled, progress: Progress) -> Outcome:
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
        if forecast:
            fit = replace(fit, shown_forecast=fit.forecast(forecast, level))
        if backtest:
            trial = fit.backtest(forecast or 1, level=level, progress=progress)
            fit = replace(fit, shown_backtest=trial)
        return Outcome(fit, fit.observed.shape)

    run(shared, analyse, replace(shared.reading, dated=True))


def _transform(given: list[str], table: Labelled) -> Any:
    """A name alone is for every series that no COLUMN=NAME mentions."""
    pairs = [text.rpartition("=") for text in given]
    general = [name for column, _, name in pairs if not column]
    if len(general) > 1:
        raise InputError("Give one --transform for all series, and COLUMN=NAME for the others.")
    names = table.labels.column_names
    own = {
        column if names else flags.number_or_word(column): name
        for column, _, name in pairs
        if column
    }
    if not own:
        return general[0] if general else None
    return (
        dict.fromkeys(names or range(table.values.shape[-1]), general[0]) if general else {}
    ) | own
