"""The .npz file around a result's description and arrays."""

import json
import zipfile
import zlib
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.memory import require_memory
from dyads._outofcore.arrays import map_of, on_host, read_rows, row_ranges
from dyads._persist import format_1
from dyads._persist.description import Builder, Describer
from dyads._results.stored import Storable, Stored, UnknownNameError, restored, stored_form

FORMAT = 2
_FORMAT, _DESCRIPTION, _CHECKSUM = "dyads_format", "description", "checksum"
_NEWER = "It was saved by a newer dyads: upgrade."


def write_model(result: Storable, file: BinaryIO) -> None:
    describer = Describer()
    description = describer.describe(stored_form(result), "")
    text = json.dumps(description, allow_nan=False, separators=(",", ":"))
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


def read_model(file: BinaryIO, source: str) -> Any:
    """`source` is how a message names the file."""
    try:
        with zipfile.ZipFile(file) as archive:
            return restored(_read_stored(archive, source))
    except InputError:
        raise
    except UnknownNameError as unknown:
        message = f"{source} holds {unknown} that this release does not know. {_NEWER}"
    except Exception as error:  # zipfile, NumPy and json raise a dozen kinds
        message = (
            f"{source} is damaged, or is not a model that dyads saved "
            f"({str(error).rstrip('.') or type(error).__name__}). Give a whole copy of what "
            "dyads.save or --out wrote."
        )
    raise InputError(message)


def _read_stored(archive: zipfile.ZipFile, source: str) -> Stored:
    if f"{_FORMAT}.npy" not in archive.namelist():
        raise ValueError("it has no format number")
    size = sum(member.file_size for member in archive.infolist())
    require_memory(size, f"Loading {source}", "Read single arrays from it with numpy.load.")
    read = partial(_read_array, archive)
    if (version := int(read(_FORMAT))) > FORMAT:
        raise InputError(
            f"{source} has format {version}, and this release reads formats up to {FORMAT}. "
            + _NEWER
        )
    if int(read(_CHECKSUM)) != _checksum(archive):
        raise ValueError("its contents have changed since it was saved")
    description = json.loads(read(_DESCRIPTION).item())
    if version == 1:
        return format_1.upgraded(Builder(read).build(description, "result"))
    return Builder(read).build(description, "")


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
