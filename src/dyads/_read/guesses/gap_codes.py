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
_FILLS = [1e20, 1e30, 9.96921e36, 9.969209968386869e36, 3.4028235e38, 3.4028234663852886e38]
_OTHERS = [-777, -888, -7777, -8888, -999.25, -32767, -32768]
_ONLY_ASKED = -9  # a survey's code, but as often a value
_CODES = np.array([*_NINES, *_FILLS, *np.negative([*_NINES, *_FILLS]), *_OTHERS, _ONLY_ASKED])
_RARE = 999  # a code of this size is seldom a value
_LEAST_VALUES = 5
_NEAR = 0.25  # of the code's size, as the year 95 is to 99
_CLEAR, _DOUBTFUL = 3, 1  # distances from the other values, in units of their range

Codes = Mapping[str, tuple[float, ...]]  # by column


def without_gap_codes(
    table: RawTable, options: ReadOptions, skipped: Sequence[str]
) -> tuple[RawTable, Codes]:
    """First a fit's codes, and then the table's own, one of which can hide another."""
    values, places = table.values, {name: j for j, name in enumerate(table.numeric)}
    met: dict[str, set[float]] = {}

    def blank(codes: Codes) -> bool:
        nonlocal values
        changed = False
        for name, code in ((name, x) for name, own in codes.items() for x in own):
            if (gaps := values[:, places[name]] == values.dtype.type(code)).any():
                values = values if values.flags.writeable else values.copy(order="F")
                values[gaps, places[name]], changed = np.nan, True
                met.setdefault(name, set()).add(code)
        return changed

    def guessed() -> Codes:
        ends = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
        return gap_codes(table.numeric, ends, lambda x: values[:, places[x]], options, skipped)

    blank(earlier := _of_the_fit(table.numeric, options))
    while blank(guessed()):
        pass
    if met:
        shown = ", ".join(f"{code:g}" for code in sorted(set().union(*met.values())))
        table.notes.append(
            f"Read as a code for gaps: {shown}, in {listing(list(met))}. --keep overrides that."
        )
    codes = {x: tuple(sorted({*earlier.get(x, ()), *met.get(x, ())})) for x in (*earlier, *met)}
    return replace(table, values=values), codes


def _of_the_fit(names: Sequence[str], options: ReadOptions) -> Codes:
    """One such as -999 also holds in the columns that had no gap at the time."""
    general = {x for own in options.gap_codes.values() for x in own if x <= -_RARE}
    codes = {
        name: tuple(
            x for x in {*options.gap_codes.get(name, ()), *general} if not _kept(name, x, options)
        )
        for name in (names if options.gap_codes else ())
    }
    return {name: own for name, own in codes.items() if own}


def _kept(name: str, code: float, options: ReadOptions) -> bool:
    return bool({name, f"{code:g}", f"{code:.0f}"} & set(options.keep))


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
    # Any negative round number will do, if several columns end in it. The diagonal of a matrix
    # has it only once in each.
    shared = [
        x
        for x, count in Counter(ends[0].tolist()).items()
        if count > 1 and x <= -100 and x % 100 == 0
        if any(np.sum(column(names[j]) == x) > 1 for j in np.flatnonzero(ends[0] == x).tolist())
    ]
    suspects = [
        (names[j], float(end[j]))
        for end, sign in zip(ends, (-1, 1), strict=True)
        for j in np.flatnonzero(np.isin(end, [*known, *shared]) & (sign * end > 0)).tolist()
        if names[j] not in skipped and not _kept(names[j], end[j], options)
    ]
    found = [(name, code, *_isolation(column(name), code)) for name, code in suspects]
    clear = {code for _, code, distance, _ in found if distance >= _CLEAR}
    codes: dict[str, tuple[float, ...]] = {}
    earlier = {x for own in options.gap_codes.values() for x in own}
    for name, code, distance, cells in found:
        # A model's new rows are too few to show that the 99 which it never met is no value.
        new = bool(options.needed) and 0 < code < _RARE and code not in earlier
        if not new and (distance >= _CLEAR or (code in clear and distance >= _DOUBTFUL / 2)):
            codes[name] = (*codes.get(name, ()), *np.unique(cells).tolist())
        elif distance >= _CLEAR or (distance >= _DOUBTFUL and len(cells) > 1):
            raise InputError(
                f"Column {name!r} has {code:g} in {counted(len(cells), 'row')}, far from its other "
                f"values. Add --missing={code:g} if that marks a gap, or --keep={code:g} if it is "
                "a value."
            )
    return codes


def _isolation(column: Array, code: float) -> tuple[float, Array]:
    """How far the code is from the true values, and the cells that have it.

    Surveys use 97 and 98, or 77 and 88, beside 99, for other kinds of no answer.
    """
    column = column[np.isfinite(column)]
    kin = [code]
    if code % 1 == 0 and abs(code) < _FILLS[0]:
        kin += [code - np.sign(code), code - 2 * np.sign(code)]
        kin += [code / 9 * 8, code / 9 * 7] if code in _NINES else []
    flags = np.isin(column, np.array(kin, column.dtype))
    others = column[~flags & ~np.isin(column, _CODES[_CODES < _ONLY_ASKED].astype(column.dtype))]
    enough = len(others) >= (1 if code <= -999 else _LEAST_VALUES)
    if enough and code < _ONLY_ASKED and others.min() >= 0:  # an amount, which is never negative
        return np.inf, column[column == code]
    if len(others) < _LEAST_VALUES or not (span := float(np.ptp(others))):
        return 0.0, column[flags]
    last_digits = np.round(others * (1 if code % 1 == 0 else 100)) % 10
    prices = code > 0 and np.mean(last_digits == 9) > 0.5
    distance = float(np.abs(others - code).min())
    ranges = 0.0 if prices or distance < _NEAR * abs(code) else distance / span
    return min(ranges, _DOUBTFUL) if code == _ONLY_ASKED else ranges, column[flags]
