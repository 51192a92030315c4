"""Running a command: what is printed, and the exit status."""

import dataclasses
import datetime
import json
import math
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Number
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import typer

import dyads
from dyads._base.arrays import library_of, on_host
from dyads._base.errors import ConvergenceWarning, DataWarning, InputError
from dyads._base.labels import Labelled, listing, printable
from dyads._base.progress import Progress, listening
from dyads._base.result import Result
from dyads._base.staging import require_free
from dyads._cli.flags import Shared
from dyads._cli.folder import write_folder
from dyads._cli.placing import is_printable, table_of, worked_out
from dyads._read.options import ReadOptions

BAD_INPUT, UNFINISHED = 2, 3
_SHOWN = "shown_"  # fields that hold another result, such as a forecast
_ABOUT_FRAMES = ("frame_library", "index_names")


class Outcome(NamedTuple):
    """What a command found. The first two fields alone, as a plain tuple, will do."""

    result: Result
    shape: tuple[int, ...]  # of the table that was analysed
    tables: Mapping[str, Any] = {}  # for --out, beside or instead of the result's: see `write_csv`
    fields: Mapping[str, Any] = {}  # for --json, beside the result's


def run(
    shared: Shared,
    analyse: Callable[[Labelled, Progress], tuple[Any, ...]],
    options: ReadOptions | None = None,
    other_inputs: Sequence[Path] = (),
) -> None:
    """Read the file, get an `Outcome` from `analyse`, write it and print it.

    `options` replace the shared reading flags, for a command that adds to them.
    """
    inputs = [shared.file, *other_inputs]
    with refusing():
        if shared.out is not None:
            require_free(shared.out, [])
        elif shared.color is not None:
            raise InputError("--color is for the report. Add --out DIR.")
        with (
            warnings.catch_warnings(record=True) as caught,
            listening(True) as listener,
            ExitStack() as held,
        ):
            warnings.simplefilter("ignore", DataWarning)  # these are in the notes
            warnings.simplefilter("always", ConvergenceWarning)
            if listener:
                listener("reading the file")
            table = held.enter_context(table_of(shared, options or shared.reading))
            result, shape, tables, fields = Outcome(*analyse(table, listener))
            if shared.out is not None or shared.as_json:
                result = worked_out(result)
            printed = _fields(result, shape) if shared.as_json else {}
            if shared.out is not None:
                if listener:
                    listener("writing the files")
                written = write_folder(shared.out, result, tables, inputs, shared.color)
    if shared.as_json:
        more = {name: _plain(value) for name, value in fields.items()}
        print(json.dumps(printed | more, allow_nan=False))
    else:
        print(result)
    for warning in caught:
        print(f"dyads: {printable(warning.message)}", file=sys.stderr)
    if shared.out is not None and not shared.as_json:
        print(f"\nWrote {', '.join(written)} in {shared.out}.")
    if result.certificate.status == "unfinished":
        raise typer.Exit(UNFINISHED)


@contextmanager
def refusing() -> Iterator[None]:
    """Bad input ends the program with a message, and no traceback."""
    try:
        yield
    except (InputError, MemoryError) as error:
        prefix = "Out of memory. " if isinstance(error, MemoryError) else ""
        print(f"dyads: {prefix}{printable(error)}", file=sys.stderr)
        raise typer.Exit(BAD_INPUT) from None


def _fields(result: Result, shape: tuple[int, ...]) -> dict[str, Any]:
    """The result's scalar and one-dimensional fields."""
    certificate = dataclasses.asdict(result.certificate)
    fields = {"shape": shape, "certificate": {name: _plain(x) for name, x in certificate.items()}}
    unprinted = []
    for field in dataclasses.fields(result):
        value = getattr(result, field.name)
        if getattr(value, "ndim", None) == 1 and not is_printable(value):
            unprinted.append(field.name)
            value = None
        if field.name.startswith(_SHOWN):
            fields |= {field.name.removeprefix(_SHOWN): _own_fields(value)} if value else {}
            continue
        simple = value is None or isinstance(value, Number | str | tuple)
        if field.name not in _ABOUT_FRAMES and (simple or getattr(value, "ndim", None) == 1):
            fields[field.name] = _plain(on_host(value) if library_of(value) else value)
    if unprinted:
        note = f"Too long to print, so null: {listing(unprinted)}. --out writes them."
        fields["notes"] = [*result.notes, note]
    return fields


def _own_fields(part: Result) -> dict[str, Any]:
    """What a result that is shown with another adds to it, tables included."""
    common = {field.name for field in dataclasses.fields(Result)} - {"row_names"}
    own = {name: x for name, x in vars(part).items() if name not in common}
    return {name: _plain(x) for name, x in own.items() if getattr(x, "ndim", 0) < 3}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = np.stack([value.real, value.imag], -1) if np.iscomplexobj(value) else value
        return np.ma.masked_invalid(value).tolist()
    if isinstance(value, tuple):
        return list(map(_plain, value))
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    if isinstance(value, dyads.SubsetResult):  # a runner-up, or one size of a path
        own = dataclasses.replace(value, coef=value.coef[value.support], column_names=None)
        fields = _fields(own, ())
        brief = ("k", "support", "support_names", "intercept", "rss", "r2", "certificate")
        return {name: fields[name] for name in brief} | {"support_coef": fields["coef"]}
    if isinstance(value, dyads.Dependency):
        return {"equation": str(value), **dataclasses.asdict(value)}
    return None if isinstance(value, float) and not math.isfinite(value) else value
