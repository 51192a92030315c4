"""The values that each column can take: the rule behind every `bounds` argument."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._base.notes import caution, note
from dyads._matrices.centring import measure_cells
from dyads._results.stored import Values, taken

_SIGN_CELLS = 20  # with fewer, a column may lack negative values by chance
_MOSTLY_SIGNED = 1 / 3  # where more columns than this have negatives, so may any
_HIGHEST_RATING = 10
_COMMON_ENDS = 1, 5  # of yes or no, and of five points, which surveys mix with longer scales
_FULL_MARKS = 1, 10, 100  # where shares, scores and percentages end
# A count thins out towards its highest value. A scale ends abruptly, with many values at its end.
_FEW_AT_END, _MANY_AT_END, _SHARE_AT_END = 5, 50, 0.02
_FORMS = 'Give "auto", None, (lower, upper), or a mapping from columns to such pairs'


@dataclass(frozen=True)
class Bounds:
    """The least and the greatest value of each column. An open end is infinite."""

    lower: Array
    upper: Array

    @staticmethod
    def none(count: int) -> "Bounds":
        return Bounds(np.full(count, -np.inf), np.full(count, np.inf))

    def clipped(self, values: Array, columns: Any = slice(None)) -> Array:
        """A copy within the bounds. The last axis of `values` runs over `columns`."""
        return np.clip(values, self.lower[columns], self.upper[columns]).astype(values.dtype)

    def stored(self) -> Values:
        return {"lower_bounds": self.lower, "upper_bounds": self.upper}

    @staticmethod
    def restored(values: Values, count: int) -> "Bounds":
        """A model that was saved without bounds has none."""
        parts = taken(values, "lower_bounds upper_bounds").values()
        return Bounds(*parts) if parts else Bounds.none(count)


def bounds_of_table(asked: Any, X: Array, labels: Labels) -> Bounds:
    """`chosen_bounds` for a dense table with NaN in its gaps."""
    present = ~np.isnan(X)
    return chosen_bounds(asked, X[present], np.nonzero(present)[1], X.shape[1], labels)


def chosen_bounds(
    asked: Any, values: Array, columns: Array, count: int, labels: Labels, *, guess: bool = True
) -> Bounds:
    """What a `bounds` argument means for these cells of `count` columns, with a note of it.

    It is "auto", None, or a pair whose ends are numbers, None, or one number for each column. A
    mapping gives some columns a pair or None, and leaves the others to "auto". Without `guess`,
    which suits an exact fit, "auto" sets no bound.
    """
    if is_automatic(asked) or isinstance(asked, Mapping):
        found = _possible(values, columns, count) if guess else Bounds.none(count)
        automatic = np.ones(count, bool)
        for name, pair in () if is_automatic(asked) else asked.items():
            j = _position(name, count, labels)
            found.lower[[j]], found.upper[[j]] = _ends(pair, 1)
            automatic[j] = False
        _describe(found, automatic, labels)
        if automatic.all():
            return found
    else:
        found = Bounds(*_ends(asked, count))
    outside = np.flatnonzero(found.clipped(values, columns) != values)
    if outside.size:
        caution(
            f"The data goes outside the bounds, first with {values[outside[0]]:g} in "
            f"{labels.column(columns[outside[0]])}. Observed values are kept as they are."
        )
    return found


def is_automatic(asked: Any) -> bool:
    return isinstance(asked, str) and asked == "auto"


def parsed_bounds(texts: Sequence[str] | None) -> Any:
    """The argument that flags stand for: auto, none, LOW:HIGH, or COLUMN=LOW:HIGH repeated."""

    def pair(text: str) -> tuple[float | None, ...] | None:
        if text.lower() == "none":
            return None
        try:
            low, high = text.replace(",", ":").split(":")
            return tuple(float(end) if end.strip() else None for end in (low, high))
        except ValueError:
            raise InputError(
                f"--bounds cannot read {text!r}. Give auto, none, LOW:HIGH or COLUMN=LOW:HIGH, "
                "where an end may be left empty."
            ) from None

    if not texts or list(texts) == ["auto"]:
        return "auto"
    parts = [text.rpartition("=") for text in texts]
    if all(name for name, _, _ in parts):
        return {name: pair(text) for name, _, text in parts}
    if len(parts) > 1:
        raise InputError(
            "--bounds was given more than once, so each needs the form COLUMN=LOW:HIGH."
        )
    return pair(texts[0])


def _position(name: Any, count: int, labels: Labels) -> int:
    names = labels.column_names or range(count)
    for j, own in enumerate(names):
        if own == name or str(own) == name:
            return j
    raise InputError(
        f"bounds names {name!r}, which is not a column of numbers. Choose from "
        f"{labels.columns(range(count))}."
    )


def _ends(pair: Any, count: int) -> tuple[Array, Array]:
    try:
        if isinstance(pair, str):
            raise TypeError
        low, high = (None, None) if pair is None else pair
        lower = np.full(count, -np.inf if low is None else low, float)
        upper = np.full(count, np.inf if high is None else high, float)
    except (TypeError, ValueError):
        raise InputError(f"bounds cannot be {pair!r}. {_FORMS}.") from None
    if not np.all((lower <= upper) & (lower < np.inf) & (upper > -np.inf)):
        raise InputError(f"bounds of {pair!r} leave no possible value. Give the lower end first.")
    return lower, upper


def _possible(values: Array, columns: Array, count: int) -> Bounds:
    """The whole table may share a scale or a sign, which then holds for columns with few cells."""
    found = Bounds.none(count)
    if not len(values):
        return found
    whole = _by_group(values, None, 1)
    if np.isinf(whole.upper[0]):
        found = _by_group(values, columns, count)
    elif 2 * len(values) >= count * np.bincount(columns).max():  # a table, not a list of ratings
        own = _by_group(values, columns, count)
        shorter = np.isin(own.upper, _COMMON_ENDS) & (own.upper + 1 < whole.upper)
        found.lower[shorter], found.upper[shorter] = own.lower[shorter], own.upper[shorter]
    return Bounds(np.maximum(found.lower, whole.lower), np.minimum(found.upper, whole.upper))


def _by_group(values: Array, groups: Array | None, count: int) -> Bounds:
    def total(flags: Array) -> Array:
        return (
            np.array([flags.sum()]) if groups is None else np.bincount(groups[flags], None, count)
        )

    if groups is None:
        least, most, cells = np.array([[values.min()], [values.max()], [len(values)]])
    else:
        least, most = np.full(count, np.inf), np.full(count, -np.inf)
        np.minimum.at(least, groups, values)
        np.maximum.at(most, groups, values)
        cells = np.bincount(groups, None, count)
    amounts = (least >= 0) & (cells >= _SIGN_CELLS)
    if groups is not None and amounts.any() and np.mean(least[cells > 0] < 0) > _MOSTLY_SIGNED:
        amounts &= _negatives_due(values, groups, cells) > 3 + np.log(count)
    lower = np.where(amounts, 0.0, -np.inf)
    rating = (most <= _HIGHEST_RATING) & (least < most) & (least <= 1)
    rating &= (least >= 0) | (least == -most)
    marks = np.isin(most, _FULL_MARKS) & (least >= 0) & (least < most)
    if not (rating | marks).any():
        return Bounds(lower, np.full(count, np.inf))
    at_end = total(values == most[0 if groups is None else groups])
    abrupt = at_end >= np.clip(_SHARE_AT_END * cells, _FEW_AT_END, _MANY_AT_END)
    rating &= abrupt & (total(np.rint(2 * values) != 2 * values) == 0)
    marks &= abrupt
    lower = np.where(rating, least, np.where(marks, 0.0, lower))
    return Bounds(lower, np.where(rating | marks, most, np.inf))


def _negatives_due(values: Array, groups: Array, cells: Array) -> Array:
    """How many each group would have if it were normal. To have none is then no accident."""
    add_up = partial(np.bincount, groups, minlength=len(cells))
    means, spreads = measure_cells(values, groups, add_up, cells)
    return (
        cells * scipy.special.ndtr(-means / np.where(spreads > 0, spreads, np.inf)) * (spreads > 0)
    )


def _describe(found: Bounds, automatic: Array, labels: Labels) -> None:
    parts, chosen = [], automatic & np.isfinite(found.lower)
    for low, high in np.unique(np.c_[found.lower, found.upper][chosen], axis=0):
        alike = np.flatnonzero(chosen & (found.lower == low) & (found.upper == high)).tolist()
        where = "every column" if len(alike) == len(chosen) else labels.columns(alike)
        where = where if labels.column_names or len(alike) == len(chosen) else f"columns {where}"
        span = f"from {low:g} to {high:g}" if high < np.inf else "at zero or above"
        parts.append(f"{span} in {where}")
    if parts:
        note(f"Values are kept {'; '.join(parts)}, as the data is. --bounds overrides that.")
