"""`dyads factors`."""

import csv
import json
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any

import dyads
from dyads._base.arguments import fraction, whole_number
from dyads._base.errors import InputError
from dyads._base.progress import Progress
from dyads._cli import flags
from dyads._cli.flags import SOLVER, option
from dyads._cli.output import Outcome, run
from dyads._completion.bounds import parsed_bounds
from dyads._data.cells import id_columns
from dyads._data.set_aside import Job
from dyads._data.table import Table, numeric_names
from dyads._factors.transforms import NAMES
from dyads._read.options import ReadOptions

_SERIES = "Series"
_SEASONAL = dict.fromkeys(("yes", "true"), True) | dict.fromkeys(("no", "none", "false"), False)


def factors(
    shared: flags.Shared,
    k: Annotated[str, option("-k", "--k", help="How many factors.")] = "auto",
    lags: Annotated[
        int | None, option(help="Of the factors' dynamics. By default 0, or 1 to forecast.")
    ] = None,
    noise: Annotated[str, option(help="Each series' own: auto, white or ar1.")] = "auto",
    forecast: Annotated[
        int | None, option(help="Forecast this many dates.", metavar="STEPS")
    ] = None,
    nowcast: Annotated[
        str | None, option(help="Estimate this series' next value.", metavar="SERIES")
    ] = None,
    date: Annotated[str | None, option(help="Of the nowcast, such as 2016Q4.")] = None,
    level: Annotated[float, option(help="Of the intervals.")] = 0.9,
    backtest: Annotated[
        bool, option("--backtest", help="Score forecasts and fills against simple methods.")
    ] = False,
    transform: Annotated[
        list[str] | None,
        option(
            help=f"For all series, or COLUMN=NAME for one. Repeatable. {', '.join(NAMES)}.",
            metavar="NAME",
            panel=_SERIES,
        ),
    ] = None,
    seasonal: Annotated[
        str, option(help="auto, yes, no, or the dates in a season.", panel=_SERIES)
    ] = "auto",
    outliers: Annotated[
        str, option(help="auto sets extreme values aside, and keep does not.", panel=_SERIES)
    ] = "auto",
    bounds: Annotated[
        list[str] | None,
        option(help="Of the fills: auto, none, LOW:HIGH or COLUMN=LOW:HIGH.", panel=_SERIES),
    ] = None,
    aggregation: Annotated[
        list[str] | None,
        option(
            help="Of all slower series, or COLUMN=NAME for one. Repeatable. mean, last, growth.",
            metavar="NAME",
            panel=_SERIES,
        ),
    ] = None,
    blocks: Annotated[
        Path | None,
        option(help="A CSV or JSON file of each factor's series.", metavar="FILE", panel=_SERIES),
    ] = None,
    cells: Annotated[
        tuple[str, str, str] | None,
        option(help="The columns of a long table.", metavar="DATE SERIES VALUE", panel=_SERIES),
    ] = None,
    center: Annotated[bool, option(help="Subtract each series' mean.")] = True,
    scale: Annotated[bool, option(help="Divide each series by its spread.")] = True,
    starts: Annotated[int, option(help="The most starting points to try.", panel=SOLVER)] = 8,
    tol: flags.Tol = None,
    max_passes: flags.MaxPasses = None,
    seed: flags.Seed = 0,
) -> None:
    """Factors of time series, with gaps filled, forecasts and nowcasts."""

    def analyse(table: Table, progress: Progress) -> Outcome:
        fraction("--level", level)
        if forecast is not None and whole_number("--forecast", forecast) and lags == 0:
            raise InputError("With --lags 0 there are no dynamics to forecast by. Leave it out.")
        if date is not None and nowcast is None:
            raise InputError("--date is that of a nowcast. Add --nowcast SERIES.")
        season = _SEASONAL.get(seasonal.lower(), flags.number_or_word(seasonal))
        dynamic = (
            forecast,
            nowcast,
            blocks,
            aggregation,
            noise == "ar1",
            season != "auto" and season,
        )
        fit = dyads.factor_model(
            table,
            flags.number_or_word(k),
            lags=int(any(dynamic)) if lags is None else lags,
            noise=noise,
            center=center,
            scale=scale,
            transform=_transform(transform or [], table, cells),
            seasonal=season,
            outliers=outliers,
            bounds=parsed_bounds(bounds),
            blocks=None if blocks is None else _blocks(blocks),
            aggregation=_aggregation(aggregation or []),
            cells=cells,
            starts=starts,
            tol=tol,
            max_passes=max_passes,
            seed=seed,
            progress=progress,
        )
        shown: dict[str, Any] = {"forecast": fit.forecast(forecast, level)} if forecast else {}
        if nowcast is not None:
            shown["nowcast"] = fit.nowcast(nowcast, date, level)
        if backtest:
            shown["backtest"] = fit.backtest(forecast or 1, level=level, progress=progress)
        return Outcome(replace(fit, companions=shown), fit.observed.shape)

    def reading(options: ReadOptions) -> ReadOptions:
        if cells is None:
            return replace(options, job=Job.AS_READ)
        return options.for_long_table(cells[:2], cells[2])

    run(shared, analyse, reading, [] if blocks is None else [blocks])


def _named(given: list[str], flag: str) -> tuple[str | None, dict[str, str]]:
    """The name that stands alone, and those that were given as COLUMN=NAME."""
    pairs = [text.rpartition("=") for text in given]
    if len(general := [name for column, _, name in pairs if not column]) > 1:
        raise InputError(f"Give one {flag} for all series, and COLUMN=NAME for the others.")
    return next(iter(general), None), {column: name for column, _, name in pairs if column}


def _transform(given: list[str], table: Table, cells: tuple[str, ...] | None) -> Any:
    """A name alone is for every series that no COLUMN=NAME mentions."""
    general, own = _named(given, "--transform")
    if not (own and general):
        return own or general
    aside = {*table.labels.time_columns, *table.labels.ids, *table.labels.trends}
    series = [name for name in numeric_names(table) if name not in aside]
    return dict.fromkeys(id_columns(table, cells[1:2])[0] if cells else series, general) | own


def _aggregation(given: list[str]) -> Any:
    general, own = _named(given, "--aggregation")
    if own and general:
        raise InputError("Give one --aggregation for all slower series, or COLUMN=NAME for each.")
    return own or general


def _blocks(path: Path) -> Any:
    """A JSON object, or a series a line: beside its block, or with 0 or 1 under each block."""
    try:
        text = path.read_text("utf-8-sig")
        if text.lstrip().startswith("{"):
            return json.loads(text)
        lines = text.strip().splitlines() or [""]
        rows = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count))
        header, *body = ([cell.strip() for cell in row] for row in rows if row)
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"The --blocks file {str(path)!r} cannot be read: {error}") from None
    columns = list(zip_longest(*body, fillvalue=""))
    found = {
        name: [series for series, mark in zip(columns[0], marks, strict=True) if mark == "1"]
        for name, marks in zip(header[1:], columns[1:], strict=False)
        if "1" in marks and set(marks) <= {"0", "1", ""}
    }
    if not found and len(columns) == 2:
        for series, block in zip(
            *columns[:: -1 if header[0].lower() == "block" else 1], strict=True
        ):
            found.setdefault(block, []).append(series)
    if not found:
        raise InputError(
            "The --blocks file needs a header and a line for each series: its name, and then its "
            "block, or a 0 or a 1 under the name of each block."
        )
    return found
