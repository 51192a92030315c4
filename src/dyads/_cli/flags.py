"""The flags that several commands share."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

import typer


def option(*names: str, help: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


SOLVER, _TEXT = "Solver", "Text files"
File = Annotated[Path, typer.Argument(help="CSV, .npy, sparse .npz or Matrix Market.")]
Json = Annotated[bool, option("--json", help="Print one JSON object instead of the summary.")]
Weights = Annotated[str | None, option(help="The column of row weights.", metavar="COLUMN")]
Method = Annotated[str, option(help="auto, direct, gram or lanczos.", panel=SOLVER)]
Tol = Annotated[float | None, option(help="The largest relative residual.", panel=SOLVER)]
Prove = Annotated[
    bool, option("--prove", help="Prove that no larger value was missed.", panel=SOLVER)
]
MaxPasses = Annotated[int | None, option(help="Stop after this many passes.", panel=SOLVER)]
Seed = Annotated[int, option(help="For the random starting vectors.", panel=SOLVER)]
Encoding = Annotated[str, option(help="Such as cp1252 or utf-16.", panel=_TEXT)]
Separator = Annotated[str | None, option(help="One character, or 'tab'.", panel=_TEXT)]
Decimal = Annotated[str | None, option(help="The decimal mark: . or ,", panel=_TEXT)]
Header = Annotated[bool | None, option(help="Whether the first row is names.", panel=_TEXT)]
LabelColumns = Annotated[
    list[str] | None,
    option(help="A column that is not data. Repeatable.", panel=_TEXT, metavar="COLUMN"),
]


def number_or_word(text: str) -> object:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return text
