"""`dyads complete`."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np

import dyads
from dyads._base.arguments import fraction, whole_number
from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted, listing
from dyads._base.progress import Progress
from dyads._cli import flags
from dyads._cli.flags import option
from dyads._cli.output import Outcome, run
from dyads._completion.bounds import parsed_bounds
from dyads._data.cells import id_columns
from dyads._data.ids import UNKNOWN, Ids
from dyads._data.set_aside import Job, for_job
from dyads._data.table import Table
from dyads._read.files import whole_file
from dyads._read.options import ReadOptions
from dyads._results.result import tables_of, with_notes

_WRITTEN_UNASKED = 250_000, 4  # cells of a filled table, or so many for each that was observed
_TOO_LARGE = (
    "The filled table and its intervals would be far larger than the input, so they were not "
    "written. Add --filled to get them, or list the cells that you need with --predict."
)
_FILLED, _INTERVALS, _PREDICTIONS = "filled", "intervals", "predictions"
_RECOMMENDATIONS = "recommendations"


def complete(
    shared: flags.Shared,
    rank: Annotated[str, option("--rank", "-k", help="The most dyads.")] = "auto",
    shrink: Annotated[
        bool | None, option(help="For noisy data, or for exact data. By default the data decides.")
    ] = None,
    cells: Annotated[
        tuple[str, str, str] | None,
        option(help="The columns of a file with one line a cell.", metavar="ROW COLUMN VALUE"),
    ] = None,
    categories: Annotated[
        bool, option("--categories", help="Use and fill the text columns too.")
    ] = False,
    bounds: Annotated[
        list[str] | None,
        option(help="auto, none, LOW:HIGH, or COLUMN=LOW:HIGH repeated.", metavar="RANGE"),
    ] = None,
    penalty: Annotated[str | None, option(help="On the nuclear norm: a number, or auto.")] = None,
    offsets: Annotated[bool, option(help="Whether rows and columns have offsets.")] = True,
    recommend: Annotated[
        int | None, option(help="Write each row's best columns among those it lacks.", metavar="N")
    ] = None,
    predict: Annotated[
        Path | None, option(help="Write only the cells that this file lists.", metavar="PAIRS")
    ] = None,
    filled: Annotated[
        bool, option("--filled", help="Write the filled table, however large.")
    ] = False,
    level: Annotated[float, option(help="The intervals' chance of holding a value.")] = 0.9,
    holdout: Annotated[float, option(help="The share of cells to score on; 0 skips that.")] = 0.1,
    tol: flags.Tol = None,
    max_passes: flags.MaxPasses = None,
    seed: flags.Seed = 0,
) -> None:
    """Fill the gaps of a table, or predict ratings."""
    out = shared.out
    fit = partial(
        dyads.complete,
        rank=flags.number_or_word(rank),
        shrink="auto" if shrink is None else shrink,
        cells=cells,
        categories=categories,
        penalty=penalty and flags.number_or_word(penalty),
        offsets=offsets,
        holdout=holdout,
        tol=tol,
        max_passes=max_passes,
        seed=seed,
    )

    def analyse(table: Table, progress: Progress) -> Outcome:
        fraction("--level", level)
        if predict is not None and (out is None or cells is None):
            raise InputError("--predict needs --cells ROW COLUMN VALUE and --out DIR.")
        if recommend is not None and whole_number("--recommend", recommend) and out is None:
            raise InputError("--recommend writes recommendations.csv. Add --out DIR.")
        pairs = _pairs(predict, shared.reading, cells) if predict and cells else None
        result = fit(table, bounds=parsed_bounds(bounds), progress=progress)
        tables: dict[str, Any] = {}
        notes = _mean_of_block(result, level) if pairs is None else []
        if pairs is not None:
            tables = {_PREDICTIONS: _asked(result, pairs, pairs, level)}
            notes = [*_unseen(result, pairs), result._mean_sentence(pairs[0], pairs[1], level)]
        elif out is not None and (filled or result.dense or _is_small(result)):
            tables = _whole(result, for_job(table, Job.ANALYSIS).labels, level)
        elif out is not None and recommend is None:
            notes.append(_TOO_LARGE)
        if recommend is not None:
            tables[_RECOMMENDATIONS] = result._recommendations(recommend)
        return Outcome(with_notes(result, *notes), result.shape, tables)

    def reading(options: ReadOptions) -> ReadOptions:
        if cells is None:
            return replace(options, job=Job.AS_READ)
        return options.for_long_table(cells[:2], cells[2])

    run(shared, analyse, reading, [] if predict is None else [predict])


def _mean_of_block(result: dyads.CompletionResult, level: float) -> list[str]:
    """What a counterfactual study reports, where the gaps are a block of like values."""
    if not result.blockwise or result.mixed_units or not _is_small(result):
        return []
    rows, columns = _gaps(result, np.ones(result.shape[1], bool))[0]
    return [result._mean_sentence(rows, columns, level)]


def _is_small(result: dyads.CompletionResult) -> bool:
    cells, times = _WRITTEN_UNASKED
    return math.prod(result.shape) <= max(cells, times * len(result.observed))


def _pairs(path: Path, options: ReadOptions, cells: tuple[str, ...]) -> list[Any]:
    """The row ids and the column ids, under the same headings as in the data."""
    own = ReadOptions(options.encoding, header=options.header).for_long_table(cells[:2])
    try:
        return id_columns(whole_file(path, own), cells[:2])
    except InputError as error:
        raise InputError(
            f"In the --predict file, which needs the columns {listing(cells[:2])}: {error}"
        ) from None


def _whole(result: dyads.CompletionResult, labels: Labels, level: float) -> dict[str, Any]:
    """The filled table in the input's layout, and a line for each gap."""
    table = tables_of(result)[_FILLED] if result.dense else None
    headings = list(map(str, result.column_names or range(result.shape[1])))
    numeric = headings if table is None else list(map(str, table.headings))
    columns = [*zip(numeric, (result.filled() if table is None else table.values).T, strict=True)]
    if result.cells is not None:
        columns.insert(0, (result.cells[0], np.array(result.row_names, object)))
    elif table is not None and labels.order:
        by_name = dict(columns) | dict(labels.label_columns) | dict(table.extra)
        columns = [(name, by_name[name]) for name in labels.order]
    return {
        _FILLED: columns,
        _INTERVALS: _asked(result, *_gaps(result, np.isin(headings, numeric)), level),
    }


def _gaps(result: dyads.CompletionResult, columns: Array) -> tuple[list[Any], list[Any]]:
    """The gaps of some columns, as `predict` takes them, and as the user knows them."""
    gaps = np.tile(columns, (result.shape[0], 1))
    gaps[*result.observed[:, :2].T.astype(np.intp)] = False
    places = list(np.nonzero(gaps))
    shown = [
        at if names is None else np.array(names, object)[at]
        for names, at in zip((result.row_names, result.column_names), places, strict=True)
    ]
    return places if result.cells is None else shown, shown


def _asked(
    result: dyads.CompletionResult, pairs: list[Any], shown: list[Any], level: float
) -> list[tuple[str, Array]]:
    headings = [*(result.cells or ("row", "column"))[:2], "prediction", "lower", "upper"]
    columns = [*shown, result.predict(*pairs), *result.interval(pairs[0], pairs[1], level)]
    return list(zip(headings, columns, strict=True))


def _unseen(result: dyads.CompletionResult, pairs: list[Any]) -> list[str]:
    notes = []
    for noun, ids, known in zip(
        ("row id", "column id"), pairs, (result.row_names, result.column_names), strict=True
    ):
        if new := sorted(set(ids[Ids(known or ()).positions(ids) == UNKNOWN].tolist())):
            notes.append(
                f"The data never had {counted(len(new), noun)} that --predict asks for "
                f"({listing(new, 5)}). Those cells get typical values and wide intervals."
            )
    return notes
