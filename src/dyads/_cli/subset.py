"""`dyads subset`."""

from typing import Annotated, Any

import dyads
from dyads._base.errors import InputError
from dyads._base.labels import Labelled
from dyads._cli import flags
from dyads._cli.flags import SOLVER, option
from dyads._cli.target import Categories, Columns, Intercept, Ridge, Target, run_on_target

Size = Annotated[int | None, option("-k", "--k", help="How many columns to choose.")]
MaxSize = Annotated[int | None, option(help="Or every size up to this. By default, a path.")]
Criterion = Annotated[
    str | None, option(help="What chooses a path's size: bic, ebic, cp, adjusted_r2 or cv.")
]
Force = Annotated[
    list[str] | None, option(help="Columns that must be in, as A,B or repeated.", metavar="COLUMN")
]
Exclude = Annotated[list[str] | None, option(help="Columns that must be out.", metavar="COLUMN")]
Group = Annotated[bool, option("--group-dummies", help="Count a text column's dummies as one.")]
TimeLimit = Annotated[float, option(help="Seconds for the proof; 0 tries none.", panel=SOLVER)]
Gap = Annotated[float | None, option(help="The relative gap that counts as optimal.", panel=SOLVER)]


def subset(
    file: flags.File,
    target: Target,
    k: Size = None,
    max_k: MaxSize = None,
    criterion: Criterion = None,
    folds: Annotated[int, option(help="For --criterion cv.")] = 10,
    columns: Columns = None,
    categories: Categories = None,
    force: Force = None,
    exclude: Exclude = None,
    group_dummies: Group = False,
    n_best: Annotated[int, option(help="How many subsets of a size to rank.")] = 1,
    weights: flags.Weights = None,
    ridge: Ridge = 0.0,
    intercept: Intercept = True,
    as_json: flags.Json = False,
    time_limit: TimeLimit = 60.0,
    tol: Gap = None,
    seed: Annotated[int, option(help="For the local search and the folds.", panel=SOLVER)] = 0,
    encoding: flags.Encoding = "utf-8",
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    header: flags.Header = None,
    labels: flags.LabelColumns = None,
) -> None:
    """The few columns that predict another best, with a proof or a gap."""
    run_on_target(dict(locals()), _fit)


def _fit(table: Labelled, target: str, **given: Any) -> Any:
    for flag in ("force", "exclude"):
        given[flag] = [name for text in given[flag] or () for name in _names(text, table)]
    if (k := given.pop("k")) is None:
        return dyads.subset_path(table, target, **given)
    given.pop("folds")
    for flag in ("max_k", "criterion"):
        if given.pop(flag) is not None:
            raise InputError(
                f"-k fixes the size, so leave out either it or --{flag.replace('_', '-')}."
            )
    return dyads.best_subset(table, target, k, **given)


def _names(text: str, table: Labelled) -> list[str | int]:
    """One name, or several with commas between. A number that names no column is an index."""
    known = set(table.labels.order) or set(map(str, range(table.values.shape[1])))
    if text in known or (text.count("=") == 1 and text.partition("=")[0] in known):
        return [text]
    parts = map(str.strip, text.split(","))
    return [int(part) if part.isdecimal() and part not in known else part for part in parts]
