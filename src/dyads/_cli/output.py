"""Running a command: what is printed, and the exit status."""

import json
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import typer

from dyads._base.errors import ConvergenceWarning, DataWarning, InputError
from dyads._base.labels import printable
from dyads._base.progress import Progress, listening
from dyads._base.staging import require_free
from dyads._cli.flags import Shared
from dyads._cli.folder import write_folder
from dyads._cli.placing import table_of
from dyads._data.set_aside import for_job
from dyads._data.table import Table
from dyads._read.inherited import read_like
from dyads._read.options import ReadOptions
from dyads._results.delivery import worked_out
from dyads._results.json import json_of
from dyads._results.result import Result, needs_of

BAD_INPUT, UNFINISHED = 2, 3


class Outcome(NamedTuple):
    """What a command found."""

    result: Result
    shape: tuple[int, ...]  # of the table that was analysed
    tables: Mapping[str, Any] = {}  # for --out, beside or instead of the result's: see `write_csv`


def run(
    shared: Shared,
    analyse: Callable[[Table, Progress], Outcome],
    reading: Callable[[ReadOptions], ReadOptions] = lambda options: options,
    other_inputs: Sequence[Path] = (),
    model: Result | None = None,
) -> None:
    """Read the file, get an `Outcome` from `analyse`, write it and print it.

    `reading` adds what the command asks of the file to the user's flags. `model` is the
    one that is being applied, if any.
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
            options = reading(shared.reading)
            if model is None:
                table = for_job(
                    held.enter_context(table_of(shared, options)), options.job, options.roles
                )
            else:
                table = read_like(shared.file, options, model.reading, needs_of(model).schema)
                table = for_job(table, options.job)
            result, shape, tables = analyse(table, listener)
            if shared.out is not None or shared.as_json:
                result = worked_out(result)
            printed = {"shape": shape, **json_of(result)} if shared.as_json else {}
            if shared.out is not None:
                if listener:
                    listener("writing the files")
                written = write_folder(
                    shared.out, result, tables, inputs, shared.color, model is not None
                )
    if shared.as_json:
        print(json.dumps(printed, allow_nan=False))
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
