"""The colours, text and lines that all drawings share."""

from typing import Any

import matplotlib
from matplotlib.ticker import MaxNLocator

from dyads._base.labels import shortened

# The first seven are Okabe and Ito's, which stay distinct with common kinds of colour blindness.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"),
    *("#882255", "#8bc34a", "#6a3fc4", "#8c6239", "#e4002b"),
)
MAIN, ACCENT, FAINT, INK = COLOURS[0], COLOURS[1], "#b4bac2", "#444b54"


def text(label: object, most: int = 28) -> str:
    """A user's label, as it is drawn."""
    return untypeset(shortened(label, most))


def untypeset(words: str) -> str:
    """matplotlib would take what lies between dollar signs for a formula."""
    return words.replace("$", r"\$") if matplotlib.rcParams["text.parse_math"] else words


def rule(ax: Any, x: float | None = None, y: float | None = None) -> None:
    """Faint lines behind the data."""
    for draw, place in (ax.axvline, x), (ax.axhline, y):
        if place is not None:
            draw(place, color=FAINT, linewidth=0.8, zorder=0)


def whole_numbers(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
