"""`dyads complete`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np

import dyads
from dyads._base.arguments import fraction
from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labelled, Labels, counted, listing
from dyads._base.progress import Progress
from dyads._cli import flags
from dyads._cli.flags import option
from dyads._cli.output import run
from dyads._files.options import ReadOptions
from dyads._files.read import read

_MOST_WRITTEN = 20_000_000  # cells of a filled table that the input did not already hold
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
    options, out = shared.reading, shared.out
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

    def analyse(table: Labelled, progress: Progress) -> Any:
        fraction("--level", level)
        if predict is not None and (out is None or cells is None):
            raise InputError("--predict needs --cells ROW COLUMN VALUE and --out DIR.")
        if predict is not None and cells is not None:
            pairs = _pairs(predict, options, cells)
        elif out is not None:
            _require_writable_size(table, cells)
        result, tables = fit(table, progress=progress), {}
        if out is not None and predict is None:
            tables = _whole(result, table.labels, level)
        elif out is not None:
            tables = {_PREDICTIONS: _asked(result, pairs, pairs, level)}
            result = replace(result, notes=(*result.notes, *_unseen(result, pairs)))
        return result, result.shape, tables

    if cells is not None:
        options = replace(options, keep_text=cells[:2], only=cells)
    run(shared, analyse, options, [] if predict is None else [predict])


def _pairs(path: Path, options: ReadOptions, cells: tuple[str, ...]) -> list[Any]:
    """The row ids and the column ids, under the same headings as in the data."""
    try:
        own = ReadOptions(
            options.encoding, header=options.header, keep_text=cells[:2], only=cells[:2]
        )
        table = read(path, own)
    except InputError as error:
        raise InputError(
            f"In the --predict file, which needs the columns {listing(cells[:2])}: {error}"
        ) from None
    pairs = [table.labels.label_columns[name] for name in cells[:2]]
    for name, ids in zip(cells, pairs, strict=False):
        if "" in ids:
            place = table.labels.row(ids.index(""))
            raise InputError(
                f"In the --predict file, the id at {place}, column {name!r} is missing."
            )
    return pairs


def _require_writable_size(table: Labelled, cells: tuple[str, ...] | None) -> None:
    shape, ids = np.shape(table.values), table.labels.label_columns
    if cells is not None:
        shape = tuple(len(set(ids.get(name, ()))) for name in cells[:2])
    elif isinstance(table.values, np.ndarray):
        return
    if np.prod(shape, dtype=float) > _MOST_WRITTEN:
        raise InputError(
            f"The filled table would be {shape[0]:,} x {shape[1]:,}, and the limit is "
            f"{_MOST_WRITTEN:,} cells. Give the data as a long table with --cells, and list the "
            "cells that you need with --predict."
        )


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
        if new := sorted(set(ids) - set(known or ())):
            notes.append(
                f"The data never had {counted(len(new), noun)} that --predict asks for "
                f"({listing(new, 5)}). Those cells get typical values and wide intervals."
            )
    return notes
