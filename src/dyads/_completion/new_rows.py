"""Reading rows that a completion was not fitted to, and what `dyads apply` gives for them."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import DataWarning, InputError
from dyads._base.labels import Labels, counted, listing
from dyads._base.notes import alert
from dyads._base.progress import Meter
from dyads._completion import views
from dyads._completion.categories import as_indicators
from dyads._completion.observed import Observed
from dyads._data.cells import cells_of_long_table, cells_of_table, has_columns, id_columns
from dyads._data.table import Table, relabelled
from dyads._results.applied import LEVEL, applied, predicted
from dyads._results.result import Asked, Result, with_notes

if TYPE_CHECKING:
    from dyads._completion.result import CompletionResult


class NewRows(NamedTuple):
    data: Observed  # in the model's columns
    labels: Labels
    dtype: np.dtype[Any]


def new_rows_of(fit: "CompletionResult", rows: Any) -> NewRows:
    """A long table gives one row for each of its row ids, in sorted order."""
    rows = fit._read(rows)
    if fit.cells is not None and has_columns(rows, fit.cells):
        given = cells_of_long_table(rows, fit.cells)
        cells = given.stored.tocoo()
        j = fit._places.on_axis(1, np.fromiter(given.labels.column_names or (), object))[cells.col]
        stored = sp.coo_array(
            (cells.data[j >= 0], (cells.row[j >= 0], j[j >= 0])), (cells.shape[0], fit.shape[1])
        )
    else:
        given = cells_of_table(as_indicators(rows, fit._columns))
        stored = given.stored
    return NewRows(Observed.of(stored, Meter()), given.labels, given.dtype)


def filled_rows(fit: "CompletionResult", new: NewRows) -> tuple[Array, Array]:
    """With their observed cells kept, and the mask of their gaps."""
    data = new.data
    views.require_dense(data.shape, 17)
    factors = fit.rank if fit.penalty is None else 0
    needed = min(factors + fit.model.columns.means[:, fit.rank].any(), fit.shape[1])
    if (few := np.flatnonzero(data.counts[0] < needed)).size:
        alert(
            f"Too few cells at rank {fit.rank} leave {counted(len(few), 'new row')} "
            f"undetermined, first {new.labels.row(few[0])}. The gaps there lean on what is "
            "typical of the fitted rows.",
            DataWarning,
        )
    whole = fit._limits.clipped(fit.model.whole_rows(fit.model.new_factors(data, fit.shrink)))
    gaps = np.ones(data.shape, bool)
    whole[data.coords(0), data.coords(1)], gaps[data.coords(0), data.coords(1)] = data.values, False
    return whole.astype(new.dtype, copy=False), gaps


def applied_to(fit: "CompletionResult", table: Table, asked: Asked) -> Result:
    if asked.recommend is not None:
        return _recommended(fit, table, asked.recommend)
    if fit.cells is None:
        finding, new = (
            f"Filled the gaps of {counted(table.shape[0], 'row')}.",
            new_rows_of(fit, table),
        )
        shown = views.filled_table(fit, *filled_rows(fit, new), new.labels)
        rows = relabelled(table, label_columns=shown.extra, row_names=new.labels.row_names)
        return applied(fit, rows, "filled", finding, shown.headings, shown.values)
    if not has_columns(table, ids := fit.cells[:2]):
        raise InputError(f"The model needs the columns {listing(ids)}, with the ids to predict.")
    (i, j), level = id_columns(table, ids), asked.level or LEVEL
    result = predicted(
        fit, table, np.c_[fit.predict(i, j), *fit.interval(i, j, level)], level=level
    )
    return with_notes(result, views.mean_sentence(fit, i, j, level))


def _recommended(fit: "CompletionResult", table: Table, count: int) -> Result:
    if fit.cells is not None and not has_columns(table, fit.cells):
        raise InputError(
            f"--recommend needs the columns {listing(fit.cells)}, with what each row has so far."
        )
    new = new_rows_of(fit, table)
    names = new.labels.row_names or range(new.data.shape[0])
    shown = views.recommendation_table(fit, names, fit._best(new, count))
    finding = f"The best {counted(count, 'column')} for each of {counted(len(names), 'row')}."
    labels = Labels(
        tuple(shown.index or ()),
        label_columns={name: tuple(x) for name, x in shown.extra.items()},
        notes=table.notes,
    )
    return applied(
        fit, Table(shown.values, labels), "recommendations", finding, shown.headings, shown.values
    )
