"""The flags that several commands share."""

import contextlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

import typer

from dyads._files.options import ReadOptions


def option(*names: str, help: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


def _reading(help: str, *names: str, **more: Any) -> Any:
    return option(*names, help=help, panel="Reading the file", **more)


SOLVER = "Solver"
Weights = Annotated[str | None, option(help="The column of row weights.", metavar="COLUMN")]
Tol = Annotated[float | None, option(help="The largest relative residual.", panel=SOLVER)]
MaxPasses = Annotated[int | None, option(help="Stop after this many passes.", panel=SOLVER)]
Seed = Annotated[int, option(help="For the random starting vectors.", panel=SOLVER)]
_Texts = list[str] | None


@dataclass(frozen=True)
class Shared:
    """The file, and the flags of every command. One that `ReadOptions` also has goes there."""

    file: Annotated[Path, typer.Argument(help="CSV, .npy, sparse .npz or Matrix Market.")]

    as_json: Annotated[bool, option("--json", help="Print JSON instead of the summary.")] = False
    out: Annotated[
        Path | None, option(help="Write CSV tables, report.html and model.npz here.", metavar="DIR")
    ] = None

    encoding: Annotated[str, _reading("Such as cp1252 or utf-16.")] = "utf-8"
    separator: Annotated[str | None, _reading("One character, or 'tab'.")] = None
    decimal: Annotated[str | None, _reading("The decimal mark: . or ,")] = None
    header: Annotated[bool | None, _reading("Whether the first row is names.")] = None
    labels: Annotated[_Texts, _reading("Columns that are not data.", metavar="COLUMN")] = None

    @property
    def reading(self) -> ReadOptions:
        given = {field.name: getattr(self, field.name, None) for field in fields(ReadOptions)}
        said: dict[str, Any] = {
            name: tuple(x) if isinstance(x, list) else x
            for name, x in given.items()
            if x is not None
        }
        return ReadOptions(**said)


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
