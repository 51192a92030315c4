"""Reading new rows as the file of a fit was read."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dyads._base.errors import InputError
from dyads._data.schema import Schema
from dyads._data.table import Table
from dyads._read.files import whole_file
from dyads._read.options import ReadOptions

_LEARNT = ("gap_codes", "units", "usual_decimal", "named_values")
_MEANING = ("missing", "default_missing", "strip_flags", "dates", "decimal", "keep", *_LEARNT)
_LAYOUT = (
    "encoding",
    "separator",
    "sheet",
    "table",
    "skip_rows",
    "header",
    "header_rows",
    "transpose",
)


def read_like(
    path: Path, options: ReadOptions, earlier: Mapping[str, Any], schema: Schema
) -> Table:
    """What a cell means is as it was. So is the layout, unless that fails to find the columns.

    Options that are given now come first.
    """

    def inheriting(names: tuple[str, ...]) -> ReadOptions:
        said = options.given
        values = {name: earlier[name] for name in names if name in earlier and name not in said}
        if "missing" in earlier:
            values["missing"] = (*earlier["missing"], *options.missing)
        return replace(options, **values, inherited=tuple(set(values) - set(said)))

    if any(name in earlier for name in _LAYOUT) and path.is_file():
        try:
            table = whole_file(path, inheriting((*_MEANING, *_LAYOUT)))
            if (
                set(map(str, schema.columns or ())) <= set(table.labels.order)
                or not table.labels.order
            ):
                return table
        except InputError:
            pass
    return whole_file(path, inheriting(_MEANING))
