"""`dyads subset`."""

import re
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import dyads
from dyads._base.errors import InputError
from dyads._cli import flags
from dyads._cli.flags import SOLVER, number_or_word, option
from dyads._cli.models import Regression, run_on_target
from dyads._data.table import Table

Size = Annotated[int | None, option("-k", "--k", help="How many columns to choose.")]
MaxSize = Annotated[int | None, option(help="Or every size up to this. By default, a path.")]
Criterion = Annotated[
    str | None, option(help="What chooses a path's size: bic, ebic, aic, cp, adjusted_r2 or cv.")
]
Force = Annotated[
    list[str] | None, option(help="Columns that must be in, as A,B or repeated.", metavar="COLUMN")
]
Exclude = Annotated[list[str] | None, option(help="Columns that must be out.", metavar="COLUMN")]
Group = Annotated[bool, option("--group-dummies", help="Count a text column's dummies as one.")]
Ridge = Annotated[
    str, option(help="The weight of the squared coefficients, or auto.", metavar="NUMBER")
]
Positive = Annotated[bool, option("--positive", help="Allow no negative coefficient.")]
TimeLimit = Annotated[
    str,
    option(
        help="Seconds for the proof, usually 60; 0 tries none.", panel=SOLVER, metavar="SECONDS"
    ),
]
Gap = Annotated[float | None, option(help="The relative gap that counts as optimal.", panel=SOLVER)]


def subset(
    shared: flags.LargeData,
    model: Regression,
    k: Size = None,
    max_k: MaxSize = None,
    criterion: Criterion = None,
    folds: Annotated[int, option(help="For the cross-validation of a path.")] = 10,
    ridge: Ridge = "0",
    positive: Positive = False,
    force: Force = None,
    exclude: Exclude = None,
    group_dummies: Group = False,
    n_best: Annotated[int, option(help="How many subsets of a size to rank.")] = 1,
    time_limit: TimeLimit = "auto",
    tol: Gap = None,
    seed: Annotated[int, option(help="For the local search and the folds.", panel=SOLVER)] = 0,
) -> None:
    """The few columns that predict another best, with a proof or a gap."""
    # Whole columns are left to the reader, so that their gaps and bad cells do no harm.
    if exclude and not re.search(r"=|(^|,)\s*\d+\s*(,|$)", ",".join(exclude)):
        shared, exclude = replace(shared, exclude=exclude), None

    def fit(table: Table, target: str, **given: Any) -> Any:
        given["force"] = [name for text in force or () for name in _names(text, table)]
        given["exclude"] = [name for text in exclude or () for name in _names(text, table)]
        given |= {"ridge": number_or_word(ridge), "positive": positive}
        if k is None:
            return dyads.subset_path(
                table, target, max_k, criterion=criterion, folds=folds, **given
            )
        for flag, value in ("--max-k", max_k), ("--criterion", criterion):
            if value is not None:
                raise InputError(f"-k fixes the size, so leave out either it or {flag}.")
        return dyads.best_subset(table, target, k, **given)

    search = partial(fit, time_limit=number_or_word(time_limit), tol=tol, seed=seed)
    run_on_target(shared, model, partial(search, group_dummies=group_dummies, n_best=n_best))


def _names(text: str, table: Table) -> list[str | int]:
    """One name, or several with commas between. A number that names no column is an index."""
    known = set(table.labels.order) or set(map(str, range(table.values.shape[1])))
    if text in known or (text.count("=") == 1 and text.partition("=")[0] in known):
        return [text]
    parts = map(str.strip, text.split(","))
    return [int(part) if part.isdecimal() and part not in known else part for part in parts]
