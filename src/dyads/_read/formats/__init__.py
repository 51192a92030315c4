"""The one list of the kinds of file, each of which has a module here.

A module has ``read(source, options) -> Table``, where the source is a path or bytes. One that can
be read in blocks also has ``size(path)``, the bytes that it would take in memory, and
``stream(path, options, files) -> Stream``. It is imported on first use,
since an array needs no polars.
"""

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dyads._read.options import ABOUT_CELLS, ABOUT_LABELS, ABOUT_NUMBERS, ABOUT_TEXT


@dataclass(frozen=True)
class Format:
    name: str
    module: str
    suffixes: tuple[str, ...]
    options: tuple[str, ...]  # those that apply
    signature: bytes | None = None  # its first bytes
    zip_member: str | None = None  # or else a pattern for a name in its zip archive
    stream_options: tuple[str, ...] | None = None  # those that apply in blocks, if it can stream
    nested: bool = False  # it is known by its suffix alone, and a path may go on inside it
    in_folder: str | None = None  # a pattern for a file by which a folder is known

    @property
    def reader(self) -> Any:
        return importlib.import_module(f"{__name__}.{self.module}")


_TYPED = (*ABOUT_NUMBERS, *ABOUT_LABELS)
_SHEET = (*_TYPED, *ABOUT_CELLS, "sheet")
_ARRAY_BLOCKS = ("columns", "exclude", "transpose")
_TYPED_BLOCKS = ("columns", "exclude", "labels", "categories", "keep", "default_missing")

TEXT = Format("text", "delimited", (), (*_TYPED, *ABOUT_CELLS, *ABOUT_TEXT))
FORMATS = (
    TEXT,
    Format(
        "Excel",
        "workbook",
        (".xlsx", ".xlsm", ".ods"),
        _SHEET,
        b"\xd0\xcf\x11\xe0",
        zip_member=r"\[Content_Types\]\.xml|content\.xml",
    ),
    Format(
        "Parquet",
        "parquet",
        (".parquet", ".pq"),
        _TYPED,
        b"PAR1\x15",
        stream_options=_TYPED_BLOCKS,
        in_folder="**/*.parquet",
    ),
    Format(
        "Stata, SPSS, SAS", "statistical", (".dta", ".sav", ".zsav", ".sas7bdat", ".xpt"), _TYPED
    ),
    Format("Cell Ranger", "cell_ranger", (), ABOUT_NUMBERS, in_folder="*matrix.mtx*"),
    Format("Arrow", "arrow", (), _TYPED, b"ARROW1\0"),
    Format(".npy", "npy", (".npy",), ABOUT_NUMBERS, b"\x93NUMPY", None, _ARRAY_BLOCKS),
    Format(".npz", "npz", (".npz",), (*ABOUT_NUMBERS, "sheet"), zip_member=r".*\.npy"),
    Format("Matrix Market", "matrix_market", (".mtx", ".mm"), ABOUT_NUMBERS, b"%%MatrixMarket"),
    Format(
        "HDF5", "stores", (".h5", ".hdf5", ".h5ad"), ABOUT_NUMBERS, None, None, _ARRAY_BLOCKS, True
    ),
    Format("Zarr", "stores", (".zarr",), ABOUT_NUMBERS, None, None, _ARRAY_BLOCKS, True),
)
BY_SUFFIX = {suffix: kind for kind in FORMATS for suffix in kind.suffixes}


def store_of(path: Path) -> tuple[Format, Path] | None:
    """The HDF5 file or Zarr folder that a path names, or goes on inside: ``data.h5/group/X``."""
    for part in (path, *path.parents):
        kind = BY_SUFFIX.get(part.suffix.lower())
        if kind and kind.nested and (part == path or part.is_file() or _is_folder_store(part)):
            return kind, part
    return None


def _is_folder_store(path: Path) -> bool:
    return path.suffix.lower() == ".zarr" and path.is_dir()
