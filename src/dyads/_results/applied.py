"""What a model gives for new rows, as `dyads apply` prints and writes it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import (
    concerning,
)
from dyads._base.errors import DataWarning
from dyads._base.labels import counted
from dyads._base.progress import Meter
from dyads._data.convert import numbers_of
from dyads._data.table import Table, relabelled
from dyads._matrices.intake import scanned
from dyads._results.charts import MOST_BARS, Bars, Chart, Plot, Points, largest, names_at
from dyads._results.decomposition import Decomposition
from dyads._results.result import Asked, Result, Summary, needs_of, with_notes
from dyads._results.stored import Values
from dyads._results.tables import ResultTable

LEVEL = 0.9  # of intervals, unless another is asked for
BANDS = ("prediction", "lower", "upper")

_ABOUT_THE_FIT = "That concerns the fit, and says nothing of these rows."


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Applied(Result):
    """One table with a row for each new row. The certificate is that of the fit."""

    finding: str
    name: str  # of the table; "scores" and "predictions" have plots
    headings: tuple[str, ...]
    values: Array

    def _summary(self) -> Summary:
        return [self.finding, self._tables()[self.name]]

    def _tables(self) -> dict[str, ResultTable]:
        return {self.name: self._by_row(self.headings, self.values)}

    def _json(self) -> Values:
        values: Values = {self.name: self.values}
        if self.headings[:1] == BANDS[:1]:
            values = dict(zip(self.headings, self.values.T, strict=True))
        return {"finding": self.finding, "table": self.name, "headings": self.headings, **values}

    def _plots(self) -> dict[str, Plot]:
        if self.name == "scores" and self.headings:
            return {"scores": Decomposition(self, self.headings, self.values).scores}
        return {"predictions": self._ranked} if self.name == "predictions" else {}

    def _ranked(self) -> Chart:
        values, unit = self.values.real, self.headings[0]
        order = largest(values[:, 0], len(values))
        caption = "The rows, from the highest prediction down."
        if len(values) > MOST_BARS:
            return Points(
                title="Predictions",
                x_label="rank of the row",
                y_label=unit,
                caption=caption,
                x=np.arange(1, len(values) + 1),
                y=values[order, 0],
            )
        return Bars(
            title="Predictions",
            x_label=unit,
            caption=f"{caption} Any lines are the intervals.",
            names=names_at(self.row_names, order),
            values=values[order, 0],
            errors=values[order, 2] - values[order, 0] if self.headings == BANDS else None,
        )


def apply_model(fit: Result, table: Table, asked: Asked) -> Result:
    """With a note for each warning that the model gives about these rows."""
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
        result = fit._applied(table, asked)
    notes, schema = [str(each.message) for each in caught or ()], needs_of(fit).schema
    if (schema.columns or table.column_names) and not schema.goes_by_name(table):
        notes.append(
            "The model or the file has no column names, so columns were matched by position."
        )
    return with_notes(result, *notes)


def product(rows: Table, factors: Array) -> Array:
    """The rows times a model's factors, for a model that takes no gaps."""
    A = scanned(storage := numbers_of(rows), rows.labels, Meter())
    if np.iscomplexobj(factors) and storage.dtype.kind != "c":
        parts = A.product(np.ascontiguousarray(factors, complex).view(float))
        return A.in_user_units(np.ascontiguousarray(parts).view(complex))
    return A.in_user_units(A.product(factors.astype(A.working_dtype)))


def applied(
    fit: Result, rows: Table, name: str, finding: str, headings: Sequence[Any], values: Array
) -> Applied:
    notes = rows.notes
    if empty := np.flatnonzero(np.isnan(values[:, :1])).tolist():
        first = rows.labels.row(empty[0])
        notes += (f"Gaps leave {counted(len(empty), 'row')} with no answer, first {first}.",)
    return Applied(
        finding=finding,
        name=name,
        headings=tuple(map(str, headings)),
        values=values,
        label_columns=rows.labels.label_columns,
        row_names=rows.row_names,
        column_names=rows.column_names,
        certificate=concerning(fit.certificate, _ABOUT_THE_FIT),
        notes=notes,
    )


def predicted(
    fit: Result,
    rows: Table,
    values: Array,
    *,
    target: str | None = None,
    level: float | None = None,
    headings: Sequence[str] | None = None,
) -> Applied:
    """From a column of predictions and, if there is a `level`, the two ends of their intervals."""
    if rows.column_names and target and target.isdecimal():
        note = f"The columns are numbered as in the fit, where the target was column {target}."
        rows = relabelled(rows, notes=(*rows.notes, note))
    subject = f"Predictions of {target!r}" if target else "Predictions"
    bands = "" if level is None else f", with {100 * level:g}% intervals"
    finding = f"{subject} for {counted(len(values), 'row')}{bands}."
    return applied(fit, rows, "predictions", finding, headings or BANDS[: values.shape[1]], values)
