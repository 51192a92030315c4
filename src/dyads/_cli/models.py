"""What the commands that fit a whole table have in common."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

from dyads._base.progress import Progress
from dyads._cli.flags import Shared, Weights, option
from dyads._cli.output import Outcome, run
from dyads._data.set_aside import Job
from dyads._data.table import Table
from dyads._read.options import ReadOptions
from dyads._results.result import Result


@dataclass(frozen=True)
class Regression:
    target: Annotated[str, option(help="The column to predict.", metavar="COLUMN")]
    categories: Annotated[
        list[str] | None,
        option(help="A column of numbers that are codes for levels. Repeatable.", metavar="COLUMN"),
    ] = None
    weights: Weights = None
    ridge: Annotated[float, option(help="The weight of the squared coefficients.")] = 0.0
    intercept: Annotated[bool, option(help="Whether to fit a constant.")] = True


def run_on_table(shared: Shared, fit: Callable[..., Result], job: Job) -> None:
    """Call ``fit(table, progress=...)``."""

    def analyse(table: Table, progress: Progress) -> Outcome:
        return Outcome(fit(table, progress=progress), table.shape)

    run(shared, analyse, lambda options: replace(options, job=job))


def run_on_target(shared: Shared, model: Regression, fit: Callable[..., Result]) -> None:
    """Call ``fit(table, target, ...)`` with the model's weights, ridge and intercept."""
    fit = partial(fit, weights=model.weights, ridge=model.ridge, intercept=model.intercept)

    def analyse(table: Table, progress: Progress) -> Outcome:
        return Outcome(fit(table, model.target, progress=progress), table.shape)

    def reading(options: ReadOptions) -> ReadOptions:
        options = replace(options, categories=tuple(model.categories or ()))
        return options.for_regression(model.target, model.weights)

    run(shared, analyse, reading)
