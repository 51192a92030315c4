"""`dyads svd` and `dyads low-rank`."""

from dataclasses import replace
from typing import Annotated, Any

import dyads
from dyads._base.labels import Labelled
from dyads._cli import flags
from dyads._cli.flags import option
from dyads._cli.table import run_on_table

_DEFAULT_ERROR = 0.1


def svd(
    file: flags.File,
    k: Annotated[int | None, option("-k", "--k", help="How many values. By default all.")] = None,
    full: Annotated[bool, option("--full", help="Make U and Vt square.")] = False,
    as_json: flags.Json = False,
    method: flags.Method = "auto",
    tol: flags.Tol = None,
    prove: flags.Prove = False,
    max_passes: flags.MaxPasses = None,
    seed: flags.Seed = 0,
    encoding: flags.Encoding = "utf-8",
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    header: flags.Header = None,
    labels: flags.LabelColumns = None,
) -> None:
    """The singular values, or the k largest."""
    run_on_table(dict(locals()), dyads.svd)


def low_rank(
    file: flags.File,
    rank: Annotated[int | None, option("--rank", "-k", help="The approximation's rank.")] = None,
    relative_error: Annotated[
        float | None, option(help="Or the smallest rank within this error, such as 0.1.")
    ] = None,
    as_json: flags.Json = False,
    method: flags.Method = "auto",
    tol: flags.Tol = None,
    prove: flags.Prove = False,
    max_passes: flags.MaxPasses = None,
    seed: flags.Seed = 0,
    encoding: flags.Encoding = "utf-8",
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    header: flags.Header = None,
    labels: flags.LabelColumns = None,
) -> None:
    """The best approximation of a given rank, or the smallest within a given error."""
    given = dict(locals())
    if rank is None and relative_error is None:
        run_on_table(given | {"relative_error": _DEFAULT_ERROR}, _noting_default)
    else:
        run_on_table(given, dyads.low_rank)


def _noting_default(table: Labelled, **arguments: Any) -> dyads.LowRankResult:
    result = dyads.low_rank(table, **arguments)
    note = (
        f"This is the smallest rank within a relative error of {_DEFAULT_ERROR}. Give --rank or "
        "--relative-error for another."
    )
    return replace(result, notes=(*result.notes, note))
