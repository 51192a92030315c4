"""FRED-MD has a row of transforms under its header. FRED-QD has a row of flags above that."""

from dyads._base.errors import InputError
from dyads._data.table import Table, relabelled, with_rows

NOTE = "The Transform: row is not data. Only a factor model applies it."


def without_transform_row(table: Table) -> Table:
    labels, rows = table.labels, table.shape[0]
    for cells in (labels.row_names or (), *labels.label_columns.values()):
        heads = [str(cell).strip(": ").lower() for cell in cells[:2]]
        if heads[:1] == ["transform"] or heads == ["factors", "transform"]:
            above = heads.index("transform") + 1
            if above == rows:
                raise InputError("The table has no dates under its row of transforms.")
            codes = dict(
                zip(table.column_names or (), table.values[above - 1].tolist(), strict=False)
            )
            if labels.library == "pandas" and not labels.index_names:  # its rows keep their numbers
                table = relabelled(table, row_names=tuple(range(rows)), index_names=(None,))
            rest, notes = with_rows(table, range(above, rows)), (*labels.notes, NOTE)
            return relabelled(rest, transform_codes=codes, rows_above=above, notes=notes)
    return table
