"""Numbers that stand for a gap, such as -999, or 99 among ratings from -10 to 10."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import counted, listing
from dyads._read.columns import RawTable
from dyads._read.options import ReadOptions

_NINES = [10**digits - tail for digits in range(2, 10) for tail in (1, 0.1, 0.01)]
_CODES = np.array([*_NINES, *np.negative(_NINES), -32767, -32768])
_LEAST_VALUES = 5
_NEAR = 0.25  # of the code's size, as the year 95 is to 99
_CLEAR, _DOUBTFUL = 3, 1  # distances from the other values, in units of their range

Codes = Mapping[str, tuple[float, ...]]  # by column


def without_gap_codes(
    table: RawTable, options: ReadOptions, skipped: Sequence[str]
) -> tuple[RawTable, Codes]:
    values, places = table.values, {name: j for j, name in enumerate(table.numeric)}
    ends = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    codes = gap_codes(table.numeric, ends, lambda name: values[:, places[name]], options, skipped)
    codes = {**{name: own for name, own in options.gap_codes.items() if name in places}, **codes}
    gaps = {
        name: np.isin(values[:, places[name]], np.array(own, values.dtype))
        for name, own in codes.items()
    }
    if names := [name for name, flags in gaps.items() if flags.any()]:
        values = values if values.flags.writeable else values.copy(order="F")
        for name in names:
            values[gaps[name], places[name]] = np.nan
        shown = ", ".join(
            f"{code:g}" for code in sorted({x for name in names for x in codes[name]})
        )
        table.notes.append(
            f"Read as a code for gaps: {shown}, in {listing(names)}. --keep overrides that."
        )
    return replace(table, values=values), codes


def gap_codes(
    names: Sequence[str],
    ends: tuple[Array, Array],
    column: Callable[[str], Array],
    options: ReadOptions,
    skipped: Sequence[str],
) -> dict[str, tuple[float, ...]]:
    """From each column's least and largest value. A code is at one end, far from true values."""
    if not options.default_missing:
        return {}
    known = _CODES.astype(ends[0].dtype)
    # Any negative round number will do, if several columns end in it.
    shared = [
        x
        for x, count in Counter(ends[0].tolist()).items()
        if count > 1 and x <= -100 and x % 100 == 0
    ]
    suspects = [
        (names[j], float(end[j]))
        for end, sign in zip(ends, (-1, 1), strict=True)
        for j in np.flatnonzero(np.isin(end, [*known, *shared]) & (sign * end > 0)).tolist()
        if not {names[j], f"{end[j]:g}", f"{end[j]:.0f}"} & {*options.keep, *skipped}
    ]
    found = [(name, code, *_isolation(column(name), code)) for name, code in suspects]
    clear = {code for _, code, distance, _ in found if distance >= _CLEAR}
    codes: dict[str, tuple[float, ...]] = {}
    for name, code, distance, cells in found:
        if distance >= _CLEAR or (code in clear and distance >= _DOUBTFUL / 2):
            codes[name] = (*codes.get(name, ()), *np.unique(cells).tolist())
        elif distance >= _DOUBTFUL and len(cells) > 1:
            raise InputError(
                f"Column {name!r} has {code:g} in {counted(len(cells), 'row')}, far from its other "
                f"values. Add --missing={code:g} if that marks a gap, or --keep={code:g} if it is "
                "a value."
            )
    return codes


def _isolation(column: Array, code: float) -> tuple[float, Array]:
    """How far the code is from the true values, and the cells that have it.

    Surveys use 97 and 98 beside 99, for other kinds of no answer.
    """
    column = column[np.isfinite(column)]
    flags = (
        np.isin(column, code - np.arange(3) * np.sign(code)) if code % 1 == 0 else column == code
    )
    others = column[~flags]
    enough = len(others) >= (1 if code <= -999 else _LEAST_VALUES)
    if enough and code < 0 <= others.min():  # an amount that is otherwise never negative
        return np.inf, column[column == code]
    if len(others) < _LEAST_VALUES or not (span := float(np.ptp(others))):
        return 0.0, column[flags]
    last_digits = np.round(others * (1 if code % 1 == 0 else 100)) % 10
    prices = code > 0 and np.mean(last_digits == 9) > 0.5
    distance = float(np.abs(others - code).min())
    return 0.0 if prices or distance < _NEAR * abs(code) else distance / span, column[flags]
