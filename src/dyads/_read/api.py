"""`read`."""

from typing import Any

from dyads._base.staging import path_from
from dyads._data.table import Table
from dyads._read.files import whole_file
from dyads._read.options import ReadOptions


def read(path: Any, **options: Any) -> Table:
    """Read a file as the commands do: find its table, its header, its numbers and its dates.

    Parameters
    ----------
    path : str or path
        Delimited text, a workbook, Parquet, Arrow, .npy, .npz, Matrix Market, HDF5 or Zarr. It may
        be compressed.
    **options
        The commands' flags, such as ``skip_rows=2`` for ``--skip-rows 2`` and ``header=False`` for
        ``--no-header``. Notes and errors call them by their flags. `columns`, `exclude`, `labels`,
        `categories`, `exclude_rows` and `missing` take one item or a list.

    Returns
    -------
    Table
        Every function takes it. Its `notes` give each guess that was made.

    Examples
    --------
    >>> import dyads
    >>> table = dyads.read("examples/elnino.csv", labels="YEAR", columns="JAN:MAR")
    >>> table.shape, table.column_names, table.row_names[0]
    ((61, 3), ('JAN', 'FEB', 'MAR'), '1950')
    """
    return whole_file(path_from(path), ReadOptions.checked(options))
