"""`dyads complete`."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np

import dyads
from dyads._base.arguments import fraction
from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted, listing
from dyads._base.progress import Progress
from dyads._cli import flags
from dyads._cli.flags import option
from dyads._cli.output import Outcome, run
from dyads._data.cells import id_columns
from dyads._data.ids import UNKNOWN, Ids
from dyads._data.table import Table
from dyads._read.files import whole_file
from dyads._read.options import ReadOptions
from dyads._results.result import with_notes

MOST_WRITTEN = 10_000_000  # cells of a filled table that the input did not already hold
_TOO_LARGE = (
    f"The filled table would have more than {MOST_WRITTEN:,} cells, so it and its intervals were "
    "not written. For a long table, list the cells that you need with --predict."
)
_FILLED, _INTERVALS, _PREDICTIONS = "filled", "intervals", "predictions"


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
    predict: Annotated[
        Path | None, option(help="Write only the cells that this file lists.", metavar="PAIRS")
    ] = None,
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
        holdout=holdout,
        tol=tol,
        max_passes=max_passes,
        seed=seed,
    )

    def analyse(table: Table, progress: Progress) -> Outcome:
        fraction("--level", level)
        if predict is not None and (out is None or cells is None):
            raise InputError("--predict needs --cells ROW COLUMN VALUE and --out DIR.")
        pairs = _pairs(predict, shared.reading, cells) if predict and cells else None
        result, tables, notes = fit(table, progress=progress), {}, []
        if pairs is not None:
            tables = {_PREDICTIONS: _asked(result, pairs, pairs, level)}
            notes = _unseen(result, pairs)
        elif out is not None and (result.dense or math.prod(result.shape) <= MOST_WRITTEN):
            tables = _whole(result, table.labels, level)
        elif out is not None:
            notes = [_TOO_LARGE]
        return Outcome(with_notes(result, *notes), result.shape, tables)

    def reading(options: ReadOptions) -> ReadOptions:
        return options if cells is None else options.for_long_table(cells[:2], cells[2])

    run(shared, analyse, reading, [] if predict is None else [predict])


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
    names = [
        np.arange(size) if given is None else np.array(given, object)
        for given, size in zip((result.row_names, result.column_names), result.shape, strict=True)
    ]
    columns = [*zip(map(str, names[1]), result.filled().T, strict=True)]
    if result.cells is not None:
        columns.insert(0, (result.cells[0], names[0]))
    elif labels.order:
        by_name = dict(columns) | dict(labels.label_columns)
        columns = [(name, by_name[name]) for name in labels.order]
    gaps = np.ones(result.shape, bool)
    gaps[*result.observed[:, :2].T.astype(np.intp)] = False
    i, j = np.nonzero(gaps)
    shown = [names[0][i], names[1][j]]
    intervals = _asked(result, [i, j] if result.cells is None else shown, shown, level)
    return {_FILLED: columns, _INTERVALS: intervals}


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
