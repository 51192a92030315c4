"""What the commands that predict one column from the others have in common."""

from dataclasses import replace
from typing import Annotated, Any

from dyads._base.labels import Labelled, positions_of
from dyads._base.progress import Progress
from dyads._cli.flags import option
from dyads._cli.output import run
from dyads._cli.table import take_file_flags

Target = Annotated[str, option(help="The column to predict.", metavar="COLUMN")]
Columns = Annotated[
    list[str] | None,
    option(help="The predictors, as A,B or repeated. By default all others.", metavar="COLUMN"),
]
Categories = Annotated[
    list[str] | None,
    option(help="A column of numbers that are codes for levels. Repeatable.", metavar="COLUMN"),
]
Ridge = Annotated[float, option(help="The weight of the squared coefficients.")]
Intercept = Annotated[bool, option(help="Whether to fit a constant.")]


def run_on_target(given: dict[str, Any], function: Any) -> None:
    """Call ``function(table, target, ...)`` with every flag that is not about reading or printing.

    `given` has the flags `target`, `columns`, `categories` and `weights`, and those for files.
    """
    file, options, as_json = take_file_flags(given)
    target, chosen = given.pop("target"), given.pop("columns") or []
    roles = [target] if given["weights"] is None else [target, given["weights"]]
    only = (*roles, *chosen) if chosen else ()
    options = replace(options, keep_text=tuple(given.pop("categories") or ()), only=only)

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
        return function(table, target, **given, progress=progress), shape

    run(file, options, as_json, analyse)
