"""What the commands that predict one column from the others have in common."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

from dyads._base.labels import Labelled, positions_of
from dyads._base.progress import Progress
from dyads._base.result import Result
from dyads._cli.flags import Shared, Weights, option
from dyads._cli.output import run


@dataclass(frozen=True)
class Model:
    target: Annotated[str, option(help="The column to predict.", metavar="COLUMN")]
    columns: Annotated[
        list[str] | None,
        option(help="The predictors, as A,B or repeated. By default all others.", metavar="COLUMN"),
    ] = None
    categories: Annotated[
        list[str] | None,
        option(help="A column of numbers that are codes for levels. Repeatable.", metavar="COLUMN"),
    ] = None
    weights: Weights = None
    ridge: Annotated[float, option(help="The weight of the squared coefficients.")] = 0.0
    intercept: Annotated[bool, option(help="Whether to fit a constant.")] = True


def run_on_target(shared: Shared, model: Model, fit: Callable[..., Result]) -> None:
    """Call ``fit(table, target, ...)`` with the model's weights, ridge and intercept."""
    roles = [model.target] if model.weights is None else [model.target, model.weights]
    only = (*roles, *model.columns) if model.columns else ()
    options = replace(shared.reading, keep_text=tuple(model.categories or ()), only=only)
    fit = partial(fit, weights=model.weights, ridge=model.ridge, intercept=model.intercept)

    def analyse(table: Labelled, progress: Progress) -> Any:
        shape, labels = table.values.shape, table.labels
        if labels.column_names is None and only:  # an array's columns go by their numbers
            numbers = [str(j) for j in range(shape[1])]
            places = sorted(set(positions_of(only, numbers)))
            values = table.values.tocsc() if hasattr(table.values, "tocsc") else table.values
            names = tuple(numbers[j] for j in places)
            table = Labelled(values[:, places], replace(labels, column_names=names))
        aside = positions_of(options.labels, labels.order)
        data = tuple(name for j, name in enumerate(labels.order) if j not in aside)
        table = replace(table, labels=replace(table.labels, order=data))
        return fit(table, model.target, progress=progress), shape

    run(shared, analyse, options)
