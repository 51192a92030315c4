"""Running a command: what is printed, and the exit status."""

import dataclasses
import json
import math
import sys
import warnings
from collections.abc import Callable
from numbers import Number
from typing import Any

import numpy as np
import typer

import dyads
from dyads._base.errors import ConvergenceWarning, DataWarning, InputError
from dyads._base.labels import Labelled
from dyads._base.progress import Progress, listening
from dyads._base.result import Result
from dyads._cli.flags import Shared
from dyads._files.options import ReadOptions
from dyads._files.read import read

BAD_INPUT, UNFINISHED = 2, 3
_ABOUT_FRAMES = ("frame_library", "index_names")

Analysis = Callable[[Labelled, Progress], tuple[Result, tuple[int, ...]]]


def run(shared: Shared, analyse: Analysis, options: ReadOptions | None = None) -> None:
    """`analyse` returns the result and the shape of the table that it analysed.

    `options` replace the shared reading flags, for a command that adds to them.
    """
    try:
        with warnings.catch_warnings(record=True) as caught, listening(True) as listener:
            warnings.simplefilter("ignore", DataWarning)  # these are in the notes
            warnings.simplefilter("always", ConvergenceWarning)
            if listener:
                listener("reading the file")
            result, shape = analyse(read(shared.file, options or shared.reading), listener)
    except (InputError, MemoryError) as error:
        prefix = "Out of memory. " if isinstance(error, MemoryError) else ""
        print(f"dyads: {prefix}{error}", file=sys.stderr)
        raise typer.Exit(BAD_INPUT) from None
    print(json.dumps(_fields(result, shape), allow_nan=False) if shared.as_json else result)
    for warning in caught:
        print(f"dyads: {warning.message}", file=sys.stderr)
    if result.certificate.status == "unfinished":
        raise typer.Exit(UNFINISHED)


def _fields(result: Result, shape: tuple[int, ...]) -> dict[str, Any]:
    """The result's scalar and one-dimensional fields."""
    certificate = dataclasses.asdict(result.certificate)
    fields = {"shape": shape, "certificate": {name: _plain(x) for name, x in certificate.items()}}
    for field in dataclasses.fields(result):
        value = getattr(result, field.name)
        simple = value is None or isinstance(value, Number | str | tuple)
        if field.name not in _ABOUT_FRAMES and (simple or getattr(value, "ndim", None) == 1):
            fields[field.name] = _plain(value)
    return fields


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return np.ma.masked_invalid(value).tolist()
    if isinstance(value, tuple):
        return list(map(_plain, value))
    if isinstance(value, dyads.Dependency):
        return {"equation": str(value), **dataclasses.asdict(value)}
    return None if isinstance(value, float) and not math.isfinite(value) else value
