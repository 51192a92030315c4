"""`save` and `load`: the .npz file around a result's description and arrays."""

import json
import zipfile
import zlib
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from dyads._base.arrays import Array, map_of, on_host, read_rows, row_ranges
from dyads._base.errors import InputError
from dyads._base.memory import require_memory
from dyads._base.staging import path_from, write_file
from dyads._files.description import RESULTS, Builder, Describer

FORMAT = 1
_FORMAT, _DESCRIPTION, _CHECKSUM, _ROOT = "dyads_format", "description", "checksum", "result"


def save(result: Any, path: Any) -> None:
    """Write a result to one .npz file, which every later release of dyads can load.

    Nothing is pickled. The file appears whole, or any earlier one stays as it was.

    Parameters
    ----------
    result
        What any function of dyads returned.
    path : str or path
        Used as given. No suffix is added.

    Examples
    --------
    >>> import dyads, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.npz")
    ...     dyads.save(dyads.regress([[0], [1], [2], [3]], [1, 2, 5, 8]), path)
    ...     dyads.load(path).predict([[10]])
    array([24.4])
    """
    if type(result) not in RESULTS.values():
        raise InputError(
            f"save takes a result of dyads and then a path, not a {type(result).__name__}. For an "
            "estimator, pass its result_."
        )
    write_file(path, partial(write_model, result))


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
    try:
        with file, zipfile.ZipFile(file) as archive:
            return _read_model(archive, repr(str(source)))
    except InputError:
        raise
    except Exception as error:  # zipfile, NumPy and json raise a dozen kinds
        raise InputError(
            f"{str(source)!r} is damaged, or is not a model that dyads saved "
            f"({str(error).rstrip('.') or type(error).__name__}). Give a whole copy of what "
            "dyads.save or --out wrote."
        ) from None


def write_model(result: Any, file: BinaryIO) -> None:
    describer = Describer()
    text = json.dumps(describer.describe(result, _ROOT), allow_nan=False, separators=(",", ":"))
    with zipfile.ZipFile(file, "w") as archive:
        _write_array(archive, _FORMAT, np.array(FORMAT))
        _write_array(archive, _DESCRIPTION, np.array(text.encode()), zipfile.ZIP_DEFLATED)
        for name, array in describer.arrays.items():
            _write_array(archive, name, array)
        _write_array(archive, _CHECKSUM, np.array(_checksum(archive)))


def _write_array(
    archive: zipfile.ZipFile, name: str, array: Any, compression: int = zipfile.ZIP_STORED
) -> None:
    """One that is not in memory goes through it a block of rows at a time."""
    member = zipfile.ZipInfo(f"{name}.npy")  # with no date, so that equal results give equal files
    member.compress_type = compression
    with archive.open(member, "w", force_zip64=True) as file:
        if isinstance(array, np.ndarray) and map_of(array) is None:
            np.lib.format.write_array(file, array, allow_pickle=False)
            return
        layout = {"descr": on_host(array[:0]).dtype.str, "fortran_order": False}
        np.lib.format.write_array_header_1_0(file, layout | {"shape": tuple(array.shape)})
        for rows in row_ranges(array.shape):
            file.write(read_rows(array, rows).tobytes())


def _read_model(archive: zipfile.ZipFile, source: str) -> Any:
    if f"{_FORMAT}.npy" not in archive.namelist():
        raise ValueError("it has no format number")
    size = sum(member.file_size for member in archive.infolist())
    require_memory(size, f"Loading {source}", "Read single arrays from it with numpy.load.")
    read = partial(_read_array, archive)
    if (version := int(read(_FORMAT))) > FORMAT:
        raise InputError(
            f"{source} has format {version}, and this release reads formats up to {FORMAT}. It "
            "was saved by a newer dyads: upgrade."
        )
    if int(read(_CHECKSUM)) != _checksum(archive):
        raise ValueError("its contents have changed since it was saved")
    description = json.loads(read(_DESCRIPTION).item())
    try:
        return Builder(read).build(description, _ROOT)
    except InputError as unknown:
        raise InputError(
            f"{source} holds {unknown} that this release does not know. It was saved by a newer "
            "dyads: upgrade."
        ) from None


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(f"{name}.npy") as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
        if file.read(1):  # only at its end is a member checked against its CRC
            raise ValueError(f"{name} is longer than its header says")
    return array


def _checksum(archive: zipfile.ZipFile) -> int:
    """A member's CRC shows damage to it. This one, of them all, shows a member replaced."""
    members = (m for m in archive.infolist() if m.filename != f"{_CHECKSUM}.npy")
    return zlib.crc32("".join(sorted(f"{m.filename} {m.CRC}\n" for m in members)).encode())
