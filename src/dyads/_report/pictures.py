"""Choosing one of a result's plots, and checking its options."""

import inspect
from collections.abc import Mapping
from typing import Any

from dyads._base.arguments import choice
from dyads._base.errors import InputError
from dyads._results.charts import Chart, Plot
from dyads._results.result import Result, plots_of


def options_of(plot: Plot) -> list[str]:
    return list(inspect.signature(plot).parameters)


def chart_of(result: Result, kind: object, options: Mapping[str, Any]) -> Chart:
    known = plots_of(result)
    name = next(iter(known)) if kind is None else choice("kind", kind, list(known))
    allowed = options_of(known[name])
    for option in sorted(set(options) - set(allowed)):
        hint = f"It takes {' and '.join(allowed)}." if allowed else "Change the axes instead."
        raise InputError(f"The {name} plot has no option {option!r}. {hint}")
    return known[name](**options)
