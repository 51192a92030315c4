"""The exception and the warnings that users see."""

import importlib
import inspect
import warnings
from typing import Any


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the place and the remedy."""


class ConvergenceWarning(UserWarning):
    """A limit ran out. The best answer so far was returned, and its certificate says how good."""


class DataWarning(UserWarning):
    """Something about the data changes what the answer means."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line of the user's program that called into dyads."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "dyads":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def imported(module: str, extra: str) -> Any:
    """A module that comes with one of the extras."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"This needs {module}, which is not installed. Run: pip install 'dyads[{extra}]'"
        ) from None
