"""Matrix Market files.

SciPy builds the matrix, but only after every line has been checked: its parser stops silently at
the first odd character of a number, and can crash on a last line that is cut short.
"""

import io
from pathlib import Path
from typing import Any

import polars as pl
import scipy.io

from dyads._base.errors import InputError
from dyads._data.table import Table
from dyads._read.matrices import chosen_matrix
from dyads._read.options import ReadOptions

_INTEGER = r"[-+]?[0-9]+"
_REAL = r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)([ed][-+]?[0-9]+)?|nan|inf|infinity)"
_VALUES = {"integer": [_INTEGER], "complex": [_REAL, _REAL], "pattern": []}


def read(source: Path | bytes, options: ReadOptions) -> Table:
    return chosen_matrix(Table(matrix_in(source)), options)


def matrix_in(source: Path | bytes) -> Any:
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        head = []
        for line in file:  # the banner, comments, and the line of sizes
            head.append(line.removeprefix(b"\xef\xbb\xbf").strip() + b"\n")
            if head[-1][:1] not in b"%\n":
                break
        body = file.read() + b"\n"
    m, n, entries, layout, field, symmetry = scipy.io.mminfo(io.BytesIO(b"".join(head)))
    if not m * n:
        raise InputError(f"The matrix is empty: it has {m} rows and {n} columns.")
    if symmetry != "general" and m != n:
        raise ValueError(f"a {symmetry} matrix must be square, not {m} x {n}")
    if layout == "array" and symmetry != "general":
        entries = n * (n - 1 if symmetry == "skew-symmetric" else n + 1) // 2
    fields = [_INTEGER] * (2 if layout == "coordinate" else 0) + _VALUES.get(field, [_REAL])
    _check(body, fields, entries, len(head), f"{field} {layout}")
    plain = body.translate(bytes.maketrans(b"dD", b"ee"), b"+")  # Fortran's spellings
    return scipy.io.mmread(io.BytesIO(b"".join([*head, plain])), spmatrix=False)


def _check(body: bytes, fields: list[str], entries: int, offset: int, kind: str) -> None:
    lines = pl.Series([body.decode("latin-1")]).str.split("\n").explode().str.strip_chars(" \t\r")
    pattern = "(?i)^" + r"[ \t]+".join(fields) + "$"
    if len(bad := ((lines != "") & ~lines.str.contains(pattern)).arg_true()):
        raise ValueError(
            f"line {offset + bad[0] + 1} is {lines[bad[0]][:80]!r}, not a {kind} entry"
        )
    if (found := (lines != "").sum()) != entries:
        raise ValueError(f"its header promises {entries:,} entries, but it has {found:,}")
