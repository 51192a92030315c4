"""The summary and the tables of a completion."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import DataWarning
from dyads._base.labels import Labels, counted
from dyads._base.memory import require_memory
from dyads._completion.categories import decoded, level_names, probabilities
from dyads._results.result import Summary
from dyads._results.tables import ResultTable, numbered

if TYPE_CHECKING:
    from dyads._completion.result import CompletionResult


def require_dense(shape: tuple[int, int], size: int) -> None:
    job = f"A dense {shape[0]:,} x {shape[1]:,} array"
    require_memory(size * shape[0] * shape[1], job, "Ask for fewer cells, with predict.")


def summary(fit: "CompletionResult") -> Summary:
    (m, n), cells = fit.shape, len(fit.observed)
    kind = "by least squares"
    if fit.penalty is not None:
        kind = f"under a penalty of {fit.penalty:.4g}"
    elif fit.shrink:
        kind = "with offsets and shrinkage" if fit.column_offsets.any() else "with shrinkage"
    exact = fit.certificate.status == "optimal" and not fit.shrink
    apart = fit.mixed_units and not exact
    noise = ", an exact fit" if exact else "" if apart else f", and noise of {fit.noise:.3g}"
    unique = " No nearby matrix of this rank fits as it does." if fit.identifiable else ""
    source = f" from {counted(cells, 'cell')} ({100 * cells / (m * n):.3g}%)" if cells else ""
    finding = f"Completion of {counted(m, 'row')} and {counted(n, 'column')}{source}"
    finding += f": rank {fit.rank} {kind}{noise}.{unique}"
    if not fit.held_out_cells:
        unknown = "No cells were held out, so the error in the gaps was not estimated."
        return [finding, unknown, *([by_column(fit)] if apart else [])]
    held = counted(fit.held_out_cells, "held-out cell") + (
        ", in blocks like the gaps" if fit.blockwise else ""
    )
    if apart:
        return [
            finding,
            f"In each column's units, the noise and the error on {held}:",
            by_column(fit),
        ]
    return [finding, f"Error on {held}:", held_out(fit)]


def mean_sentence(fit: "CompletionResult", rows: Any, columns: Any, level: float) -> str:
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # of ids, said elsewhere
        mean, lower, upper = fit.mean_interval(rows, columns, level)
    return (
        f"The mean of the {counted(len(rows), 'predicted cell')} is {mean:.6g}, with a "
        f"{100 * level:g}% interval from {lower:.6g} to {upper:.6g}."
    )


def held_out(fit: "CompletionResult") -> ResultTable:
    errors = np.array([[fit.held_out_error], [fit.offsets_error], [fit.column_means_error]])
    return ResultTable(
        "prediction", ["this model", "offsets only", "column means"], ["RMSE"], errors
    )


def by_column(fit: "CompletionResult") -> ResultTable:
    figures = np.c_[fit.noise_by_column, fit.error_by_column, fit.baseline_by_column]
    headings = ["noise", "RMSE", "RMSE of its mean"][: 3 if fit.held_out_cells else 1]
    return ResultTable("column", fit.column_names, headings, figures[:, : len(headings)])


def tables(fit: "CompletionResult") -> dict[str, ResultTable]:
    names = [*numbered("factor", fit.rank), "offset"]
    found = {
        "held_out": held_out(fit),
        "errors": by_column(fit),
        "rows": fit._by_row(names, np.c_[fit.left, fit.row_offsets]),
        "columns": ResultTable(
            "column", fit.column_names, names, np.c_[fit.right.T, fit.column_offsets]
        ),
    }
    if fit.dense and fit.fitted_rows is None:
        whole, gaps = fit.filled(), gaps_of(fit)
        found["filled"] = filled_table(fit, whole, gaps, fit._labels())
        if fit.schema is not None:
            chances = np.hstack(list(probabilities(whole, gaps, fit.schema).values()))
            found["probabilities"] = fit._by_row(level_names(fit.schema), chances)
    if fit.cells is not None:  # its rows are ids, and not those of the frame
        found["rows"] = replace(found["rows"], positions=None)
    return found


def gaps_of(fit: "CompletionResult") -> Array:
    gaps = np.ones(fit.shape, bool)
    gaps[*fit.observed[:, :2].T.astype(np.intp)] = False
    return gaps


def filled_table(fit: "CompletionResult", whole: Array, gaps: Array, labels: Labels) -> ResultTable:
    """Of the fitted rows or of new ones, with each category's likeliest level."""
    headings, text = fit.column_names or [str(j) for j in range(fit.shape[1])], labels.label_columns
    if fit.schema is not None:
        columns = decoded(whole, gaps, fit.schema)
        text = {**text, **{name: tuple(columns.pop(name)) for name in fit.schema.levels}}
        headings, whole = list(columns), np.reshape(list(columns.values()), (-1, len(whole))).T
    rows = replace(
        fit, row_names=labels.row_names, index_names=labels.index_names, label_columns=text
    )
    return rows._by_row(headings, whole)


def recommendation_table(
    fit: "CompletionResult", rows: Sequence[Any], lists: Iterable[tuple[Array, Array]]
) -> ResultTable:
    """A line for each row and each of its best columns."""
    columns, values = zip(*lists, strict=True)
    names, headings = fit.column_names or range(fit.shape[1]), fit.cells or ("row", "column")
    index = tuple(row for row, own in zip(rows, columns, strict=True) for _ in own)
    text = {
        str(headings[0]): index,
        str(headings[1]): tuple(names[j] for j in np.concatenate(columns)),
    }
    places = np.concatenate([np.arange(len(own)) + 1 for own in columns])
    return ResultTable(
        "row", index, ["rank", "prediction"], np.c_[places, np.concatenate(values)], text
    )
