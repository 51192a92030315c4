"""The flags that several commands share."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from dyads._read.options import OPTIONS, ReadOptions


def option(*names: str, help: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


def _reading(help: str, *names: str, **more: Any) -> Any:
    return option(*names, help=help, panel="Reading the file", **more)


def _data(help: str, metavar: str | None = "COLUMN", *names: str) -> Any:
    return option(*names, help=help, panel="Choosing the data", metavar=metavar)


SOLVER = "Solver"
Weights = Annotated[str | None, option(help="The column of row weights.", metavar="COLUMN")]
Tol = Annotated[float | None, option(help="The largest relative residual.", panel=SOLVER)]
MaxPasses = Annotated[int | None, option(help="Stop after this many passes.", panel=SOLVER)]
Seed = Annotated[int, option(help="For the random starting vectors.", panel=SOLVER)]
_Texts = list[str] | None


@dataclass(frozen=True)
class Shared:
    """The file, and the flags of every command. One that `ReadOptions` also has goes there."""

    file: Annotated[
        Path, typer.Argument(help="Text, xlsx, Parquet, .npy, .npz, .mtx, or - for stdin.")
    ]

    as_json: Annotated[bool, option("--json", help="Print JSON instead of the summary.")] = False
    out: Annotated[
        Path | None, option(help="Write CSV tables, report.html and model.npz here.", metavar="DIR")
    ] = None
    color: Annotated[
        str | None, option(help="The label column that colours the report.", metavar="COLUMN")
    ] = None

    columns: Annotated[_Texts, _data("The data columns: A,B or FIRST:LAST, or repeated.")] = None
    exclude: Annotated[_Texts, _data("Columns to leave out.")] = None
    labels: Annotated[_Texts, _data("Columns that are labels, not data.")] = None
    exclude_rows: Annotated[_Texts, _data("A row to leave out. Repeatable.", "LABEL")] = None
    keep: Annotated[
        _Texts, _data("An id column, total row or code that is data. Repeatable.", "NAME")
    ] = None
    transpose: Annotated[bool, _data("The file's rows are the columns.", None, "--transpose")] = (
        False
    )

    sheet: Annotated[str | None, _reading("A workbook's sheet, or an array in a .npz.")] = None
    table: Annotated[int | None, _reading("Which of several tables, from 1.", metavar="N")] = None
    encoding: Annotated[str | None, _reading("Such as cp1251 or latin-1.")] = None
    separator: Annotated[str | None, _reading("One character, 'tab' or 'space'.")] = None
    decimal: Annotated[str | None, _reading("The decimal mark: . or ,")] = None
    skip_rows: Annotated[int | None, _reading("How many lines are above the table.")] = None
    header: Annotated[bool | None, _reading("Whether the first row is names.")] = None
    header_rows: Annotated[int | None, _reading("How many rows the header has.")] = None
    skip_footer: Annotated[int | None, _reading("How many filled lines are under it.")] = None
    missing: Annotated[_Texts, _reading("A marker of gaps. Repeatable.", metavar="MARKER")] = None
    default_missing: Annotated[bool, _reading("Whether NA, .. and the like mark gaps.")] = True
    strip_flags: Annotated[bool, _reading("Read '78115 b' as 78115.", "--strip-flags")] = False
    dates: Annotated[str | None, _reading("day-first, month-first or none.")] = None

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions.checked({name: getattr(self, name, None) for name in OPTIONS})


def _placing(help: str, metavar: str) -> Any:
    return option(help=help, panel="Large data", metavar=metavar)


@dataclass(frozen=True)
class LargeData(Shared):
    """For the commands whose table need not be in memory."""

    memory: Annotated[str | None, _placing("The most to hold, such as 256MB.", "SIZE")] = None
    workers: Annotated[int | None, _placing("Start a Dask cluster on this machine.", "N")] = None
    scheduler: Annotated[str | None, _placing("Join a Dask cluster.", "ADDRESS")] = None
    device: Annotated[str | None, _placing("Work on a GPU: cuda or cuda:1.", "NAME")] = None


@dataclass(frozen=True)
class SvdSolver:
    """The flags of the commands that rest on the SVD, named as its arguments are."""

    method: Annotated[str, option(help="auto, direct, gram or lanczos.", panel=SOLVER)] = "auto"
    tol: Tol = None
    prove: Annotated[
        bool, option("--prove", help="Prove that no larger value was missed.", panel=SOLVER)
    ] = False
    max_passes: MaxPasses = None
    seed: Seed = 0


def number_or_word(text: str) -> Any:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return text
