"""What the commands that predict one column from the others have in common."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Annotated, Any

from dyads._base.labels import Labelled, Labels, as_spelled
from dyads._base.progress import Progress
from dyads._base.result import Result
from dyads._cli.flags import Shared, Weights, option
from dyads._cli.output import run
from dyads._read.options import ReadOptions


@dataclass(frozen=True)
class Model:
    target: Annotated[str, option(help="The column to predict.", metavar="COLUMN")]
    categories: Annotated[
        list[str] | None,
        option(help="A column of numbers that are codes for levels. Repeatable.", metavar="COLUMN"),
    ] = None
    weights: Weights = None
    ridge: Annotated[float, option(help="The weight of the squared coefficients.")] = 0.0
    intercept: Annotated[bool, option(help="Whether to fit a constant.")] = True


def run_on_target(shared: Shared, model: Model, fit: Callable[..., Result]) -> None:
    """Call ``fit(table, target, ...)`` with the model's weights, ridge and intercept."""
    roles = (model.target,) if model.weights is None else (model.target, model.weights)
    only = (*roles, *shared.columns) if shared.columns else ()
    codes = tuple(model.categories or ())
    options = replace(shared.reading, keep_text=codes, only=only, roles=roles, dummies=True)
    fit = partial(fit, ridge=model.ridge, intercept=model.intercept)

    def analyse(table: Labelled, progress: Progress) -> Any:
        table = replace(table, labels=_without_names(table.labels, options))
        target, weights = [*as_spelled(roles, table.labels.order), None][:2]
        return fit(table, target, weights=weights, progress=progress), table.values.shape

    run(shared, analyse, options)


def _without_names(labels: Labels, options: ReadOptions) -> Labels:
    """Text in `order` becomes dummies, so take out that of --labels, and dates in any spelling."""
    if not (names := list(labels.label_columns)):
        return labels
    from dyads._files.dates import mostly_dates  # loads polars
    from dyads._read.columns import named

    aside, coded = (named(x, names, lenient=True) for x in (options.labels, options.keep_text))
    if options.dates != "none":
        aside |= ~coded & [mostly_dates(cells) for cells in labels.label_columns.values()]
    gone = set(compress(names, aside))
    return replace(labels, order=tuple(name for name in labels.order if name not in gone))
