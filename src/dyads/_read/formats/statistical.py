"""The files of Stata, SPSS and SAS."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np

from dyads._base.errors import imported
from dyads._data.table import Table, numeric_names
from dyads._read.columnar import columnar_table
from dyads._read.labelling import labelled_table
from dyads._read.options import ReadOptions

_READERS = {b"$FL": "read_sav", b"HEADER RECORD": "read_xport", b"\0" * 12: "read_sas7bdat"}


def read(source: Path | bytes, options: ReadOptions) -> Table:
    content = source.read_bytes() if isinstance(source, Path) else source
    name = next((x for start, x in _READERS.items() if content.startswith(start)), "read_dta")
    reader = getattr(imported("pyreadstat", "stats"), name)
    frame, about = reader(io.BytesIO(content), output_format="polars")
    raw = columnar_table(frame.lazy(), options)
    for column in set(options.named_values) & set(raw.text):
        names = about.variable_value_labels.get(column, {})
        numbers = raw.text[column].str.strip_suffix(".0")
        raw.text[column] = numbers.replace({str(x).removesuffix(".0"): names[x] for x in names})
    table = labelled_table(raw, options)
    # Numbers whose every value has a name are codes, unless the file says that they are amounts.
    value_names = {}
    for j, column in enumerate(numeric_names(table)):
        own, values = about.variable_value_labels.get(column), table.values[:, j]
        named = own and set(np.unique(values[~np.isnan(values)]).tolist()) <= set(own)
        if named and about.variable_measure.get(column) != "scale":
            value_names[column] = {
                float(x): text for x, text in own.items() if not isinstance(x, str)
            }
    return Table(table.values, replace(table.labels, value_names=value_names))
