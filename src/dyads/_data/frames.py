"""Splitting a data frame into numbers and labels."""

import sys
from collections import Counter
from decimal import Decimal
from numbers import Number
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import DataWarning, InputError
from dyads._base.labels import Labels, listing
from dyads._base.notes import alert
from dyads._data.pandas_metadata import PandasLayout, period_starts
from dyads._data.table import Table

_LIBRARIES = ("pandas", "polars", "pyarrow")
_PANDAS_INDEX = "__index_level_"  # how pandas names the columns that it saves an index in


def frame_table(data: Any) -> Table | None:
    """None unless this is a pandas, polars or Arrow frame."""
    if isinstance(data, np.ndarray) or not any(name in sys.modules for name in _LIBRARIES):
        return None
    if (numbers := frame_numbers(data)) is not None:
        values, names = numbers
        row_names, index_names = _named_rows(data.index, sys.modules["pandas"]) or (None, ())
        return Table(values, Labels(row_names, names, index_names, order=names, library="pandas"))
    frame = eager_frame(data)
    return None if frame is None else _split(frame)


def frame_numbers(data: Any, mixed: type = np.float64) -> tuple[Array, tuple[Any, ...]] | None:
    """The cells and column names of a pandas frame of NumPy's numbers alone, taken in one step.

    Columns of several types get a common one that is at least `mixed`.
    """
    if type(data) is not getattr(sys.modules.get("pandas"), "DataFrame", None):
        return None
    names, kinds = tuple(data.columns.tolist()), set(data.dtypes.tolist())
    plain = kinds and all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in kinds)
    if not (plain and data.columns.is_unique) or _PANDAS_INDEX in str(names):
        return None
    return data.to_numpy(kinds.pop() if len(kinds) == 1 else np.result_type(mixed, *kinds)), names


def _named_rows(index: Any, library: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]] | None:
    """The labels of an index and the names of its levels, unless it only counts the rows."""
    if index is None or (index.name is None and index.equals(library.RangeIndex(len(index)))):
        return None
    return tuple(index.tolist()), tuple(index.names)


def eager_frame(data: Any) -> Any:
    """The data as a narwhals frame, or None."""
    import narwhals as nw

    try:
        frame = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError:
        names = Counter(data.column_names if hasattr(data, "schema") else data.columns)
        repeated = [name for name, count in names.items() if count > 1]
        raise InputError(f"Column names repeat: {listing(repeated)}. Rename them.") from None
    if isinstance(frame, nw.LazyFrame):
        raise InputError("The frame is lazy. Collect it first.")
    return frame if isinstance(frame, nw.DataFrame) else None


def _split(frame: Any) -> Table:
    import narwhals as nw

    numeric, converted, text, schema = [], {}, {}, frame.schema
    sparse, native = _sparse_columns(frame), frame.to_native()
    layout = PandasLayout.of(
        native.schema.pandas_metadata if frame.implementation.is_pyarrow() else None
    )
    for name, dtype in schema.items():
        if name in layout.periods:
            ordinals = native[name].combine_chunks()
            text[name] = period_starts(
                getattr(ordinals, "storage", ordinals).to_pylist(), layout.periods[name]
            )
        elif name in layout.index or str(name).startswith(_PANDAS_INDEX):
            text[name] = tuple(frame.get_column(name).to_list())
        elif dtype.is_numeric() or dtype == nw.Boolean or name in sparse:
            numeric.append(name)
        elif (numbers := _boxed_numbers(frame.get_column(name))) is not None:
            numeric.append(name)
            converted[name] = numbers
        else:
            text[str(name)] = tuple(frame.get_column(name).to_list())
    declared = _declared(frame, schema)
    doubts = (_numbers_as_text(name, text[name]) for name in text if name not in declared)
    notes = tuple(filter(None, doubts))
    for doubt in notes:
        alert(doubt, DataWarning)
    first_text = next(map(text.get, (*layout.index, *text)), None)
    named = _named_rows(nw.maybe_get_index(frame), frame.__native_namespace__())
    row_names, index_names = named or (first_text, ())
    labels = Labels(
        row_names=row_names,
        column_names=tuple(numeric),
        index_names=index_names,
        label_columns=text,
        order=tuple(frame.columns),
        library=str(frame.implementation),
        notes=notes,
        categories=declared,
        not_categories=frozenset(layout.index),
    )
    if sparse and len(sparse) == len(numeric):
        return Table(frame.to_native()[numeric].sparse.to_coo().tocsc(), labels)
    return Table(_numbers(frame, schema, numeric, converted), labels)


def _declared(frame: Any, schema: Any) -> dict[str, tuple[Any, ...]]:
    """The categorical columns, with the order of their levels. polars keeps one only in an Enum."""
    import narwhals as nw

    declared = {}
    for name, kind in schema.items():
        if isinstance(kind, nw.Categorical | nw.Enum):
            column = frame.get_column(name).to_native()
            if frame.implementation.is_pandas_like():
                levels = getattr(column.dtype, "categories", ())
            elif frame.implementation.is_pyarrow():
                levels = column.combine_chunks().dictionary.to_pylist()
            else:
                levels = getattr(kind, "categories", ())
            declared[str(name)] = tuple(levels)
    return declared


def _sparse_columns(frame: Any) -> set[Any]:
    """The pandas columns that store only their non-zero numbers."""
    if not frame.implementation.is_pandas():
        return set()
    dtypes = frame.to_native().dtypes.items()
    own = ((name, str(dtype)) for name, dtype in dtypes if not isinstance(dtype, np.dtype))
    return {name for name, dtype in own if dtype.endswith((", 0]", ", 0.0]", ", False]"))}


def _numbers(frame: Any, schema: Any, names: list[Any], converted: dict[Any, Array]) -> Array:
    """The named columns as one array, which is a view where the frame holds them as one."""
    import narwhals as nw

    kinds = {schema[name] for name in names}
    if len(names) == len(schema) and kinds in ({nw.Float64()}, {nw.Float32()}):
        values = np.asarray(frame.to_native())
        if values.dtype.kind == "f":
            return values
    columns = [
        converted[name] if name in converted else _column(frame.get_column(name)) for name in names
    ]
    dtypes = {column.dtype for column in columns}
    dtype = dtypes.pop() if len(dtypes) == 1 else np.result_type(np.float64, *dtypes)
    values = np.empty((len(frame), len(names)), dtype, order="F")
    for j, column in enumerate(columns):
        values[:, j] = column
    return values


def _column(series: Any) -> Array:
    import narwhals as nw

    values = None if series.dtype in (nw.Decimal, nw.Int128, nw.UInt128) else series.to_numpy()
    if values is None or values.dtype == object:
        values = _floats(series)
    return np.asarray(values)


def _boxed_numbers(series: Any) -> Array | None:
    """The values of a column that holds numbers under a type that does not say so."""
    import narwhals as nw

    if series.dtype not in (nw.Object, nw.Unknown):
        return None
    values = np.asarray(series.to_native())
    if values.dtype.kind in "fiubc":
        return values
    kinds = set(map(type, series.drop_nulls().to_list()))
    numeric = all(issubclass(kind, Number | Decimal | np.bool_) for kind in kinds)
    return _floats(series) if numeric else None


def _floats(series: Any) -> Array:
    cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
    try:
        return np.array([np.nan if missing else float(value) for value, missing in cells])
    except (TypeError, OverflowError) as error:
        raise InputError(f"Column {series.name!r} does not fit in float64: {error}.") from None


def _numbers_as_text(name: str, cells: tuple[Any, ...]) -> str | None:
    """A warning for a label column that is probably a numeric one with a bad cell."""
    sample = cells[:: max(1, len(cells) // 200)]
    if 2 * sum(map(_reads_as_number, sample)) <= len(sample):
        return None
    odd = next(
        (cell for cell in cells if isinstance(cell, str) and not _reads_as_number(cell)), None
    )
    cause = "" if odd is None else f" (but not {odd!r})"
    return (
        f"Column {name!r} holds text that mostly looks like numbers{cause}, and was taken as "
        "text. Convert it to use it as numbers."
    )


def _reads_as_number(cell: object) -> bool:
    try:
        return bool(np.isfinite(float(cell)))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
