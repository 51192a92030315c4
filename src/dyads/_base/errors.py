"""The exception and the warnings that users see."""

import inspect
import warnings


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


def noted(message: str, category: type[Warning] = DataWarning) -> str:
    """Issue a note as a warning too, and return it."""
    warn(message, category)
    return message
