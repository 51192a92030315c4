"""Arguments with a value for each row of a table: responses, weights and colours."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted
from dyads._data.alignment import require_aligned
from dyads._data.convert import as_table, is_plain
from dyads._data.names import Lookup
from dyads._data.table import Table, without_column
from dyads._matrices.protocol import answer_dtype
from dyads._matrices.rows import first_flagged
from dyads._outofcore.tall import Tall


class Paired(NamedTuple):
    table: Table  # without the column, if the argument named one
    values: Array  # a row for each of the table's, with NaN for gaps
    name: str | None


def paired(table: Table, argument: str, given: Any) -> Paired:
    """Numbers that were passed beside the table, or the column of it that they name."""
    if isinstance(given, str) or (isinstance(given, tuple) and given in (table.column_names or ())):
        table, column, name = without_column(
            table, given, "target" if argument == "y" else argument
        )
        return Paired(table, column[:, None], str(name))
    title = getattr(given, "name", None)
    name = title if isinstance(title, str) and title else None
    if isinstance(given, Tall):
        return Paired(table, given if given.ndim == 2 else given[:, None], name)  # type: ignore[arg-type]
    if (above := table.labels.rows_above) and len(given) == table.shape[0] + above:
        given = getattr(given, "iloc", given)[above:]
    try:
        own = as_table(given, "column")
    except InputError as error:
        raise InputError(f"{argument} cannot be used. {error}") from None
    if own.labels.label_columns and not own.shape[1]:
        cells = next(iter(own.labels.label_columns.values()))
        odd = next((cell for cell in cells if not str(cell)[-1:].isdigit()), cells[0])
        raise InputError(f"{argument} must be numbers, but holds {odd!r}. Convert it.")
    if own.shape[0] != table.shape[0] or not own.shape[1]:
        raise InputError(
            f"{argument} has shape {np.shape(given)}, but the data has {table.shape[0]:,} rows. "
            "Give one value for each row."
        )
    require_aligned(argument, given, table.labels, table.shape[0])
    values = own.values.toarray() if sp.issparse(own.values) else np.asarray(own.values)
    return Paired(table, values, name)


def paired_vector(table: Table, argument: str, given: Any) -> Paired:
    """Like `paired`, for one real number in each row."""
    if is_plain(given, 1) and len(given) == table.shape[0] and given.dtype.kind != "c":
        return Paired(table, given, None)
    table, values, name = paired(table, argument, given)
    if values.shape[1] != 1 or values.dtype.kind == "c":
        raise InputError(
            f"{argument} must be one column of real numbers, not {values.shape[1]} of "
            f"{values.dtype}." + " lstsq takes several, and complex ones." * (argument == "y")
        )
    return Paired(table, values[:, 0], name)


def require_finite(argument: str, values: Array, labels: Labels, *, gaps: bool = False) -> None:
    """`gaps` allows NaN."""
    if found := first_flagged(np.isinf(values) if gaps else ~np.isfinite(values), values):
        i, j, value = found
        place = labels.row(i) + (f", column {j}" if values.shape[1:] > (1,) else "")
        raise InputError(f"{argument} is {value} at {place}. Replace it, or drop that row.")


def common_dtype(data: np.dtype[Any], response: np.dtype[Any]) -> np.dtype[Any]:
    """The type of answers. A response of integers leaves that to the data."""
    return np.result_type(data, answer_dtype(response)) if response.kind in "fc" else data


def weighted(table: Table, weights: Any) -> tuple[Table, Array | None]:
    """The table and its `relative_weights`, from the argument of that name."""
    if weights is None:
        return table, None
    table, values, _ = paired_vector(table, "weights", weights)
    return table, relative_weights(values, table.labels)


def relative_weights(weights: Array, labels: Labels) -> Array:
    """Rescaled to average 1 over the rows where they are positive."""
    values = weights.astype(float)
    if bad := first_flagged(~np.isfinite(values) | (values < 0), values):
        raise InputError(
            f"The weight of {labels.row(bad[0])} is {bad[2]}. "
            "Weights must be finite and not negative."
        )
    if not values.any():
        raise InputError("Every weight is zero. Give some rows a positive weight.")
    values /= values.max()
    return values * (np.count_nonzero(values) / values.sum())


def colours(color: Any, labels: Labels, rows: int) -> tuple[str, Sequence[Any]]:
    """A title and a label for each row, from the name of a label column or from those labels."""
    if not isinstance(color, str):
        if not hasattr(color, "__len__") or len(color) != rows:
            raise InputError(f"color must name a label column, or hold {counted(rows, 'label')}.")
        require_aligned("color", color, labels, rows)
        return str(getattr(color, "name", None) or ""), list(color)
    if not labels.label_columns or color in (labels.column_names or ()):
        raise InputError(
            f"The result has no label column {color!r} to colour by. Give a label for each "
            "row, or on the command line name a column of --labels."
        )
    return list(labels.label_columns.items())[Lookup(labels.label_columns).position(color)]
