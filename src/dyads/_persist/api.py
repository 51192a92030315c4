"""`save` and `load`."""

from functools import partial
from typing import Any

from dyads._base.arguments import flag
from dyads._base.errors import InputError
from dyads._base.staging import path_from, write_file
from dyads._persist.archive import read_model, write_model
from dyads._results.result import without_rows
from dyads._results.stored import is_storable


def save(result: Any, path: Any, *, rows: bool = True) -> None:
    """Write a result to one .npz file, which every later release of dyads can load.

    Nothing is pickled. The file appears whole, or any earlier one stays as it was.

    Parameters
    ----------
    result
        What any function of dyads returned.
    path : str or path
        Used as given. No suffix is added.
    rows : bool
        False writes only what is needed to apply the model: no scores, residuals, row labels or
        notes. The ids of a long table and the history of a panel are part of those models.

    Examples
    --------
    >>> import dyads, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.npz")
    ...     dyads.save(dyads.regress([[0], [1], [2], [3]], [1, 2, 5, 8]), path)
    ...     dyads.load(path).predict([[10]])
    array([24.4])
    """
    if not is_storable(result):
        raise InputError(
            f"save takes a result of dyads and then a path, not a {type(result).__name__}. For an "
            "estimator, pass its result_."
        )
    write_file(path, partial(write_model, result if flag("rows", rows) else without_rows(result)))


def load(path: Any) -> Any:
    """The result that `save`, or a command's ``--out``, wrote to this file.

    No code in the file can run. A file that is damaged, changed or of a newer format raises
    `InputError`.
    """
    source = path_from(path)
    try:
        file = source.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {str(source)!r}: {error.strerror}.") from None
    with file:
        return read_model(file, repr(str(source)))
