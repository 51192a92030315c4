"""Exact dependencies as equations in the user's names, and what they leave undetermined."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._linalg.tall import lengths
from dyads._lstsq.cg import involved_in
from dyads._lstsq.problem import UnitColumns
from dyads._lstsq.relations import Relations
from dyads._lstsq.solution import Factors

_FEW_ENTRIES = 100_000  # a larger table of relations is not rearranged, and lists only short ones
_SHOWN_TERMS = 12
_SOUND_PIVOT = 1e-4


@dataclass(frozen=True, repr=False)
class Dependency:
    """``sum(coefficients[i] * columns[i]) = constant`` on every row. It prints as an equation.

    Attributes
    ----------
    columns : tuple
        Names, or zero-based indices for an array.
    coefficients : tuple of float
    constant : float
    effects : tuple of str
        If there are any, the sum is not a constant but a sum of these absorbed effects.
    """

    columns: tuple[Any, ...]
    coefficients: tuple[float, ...]
    constant: float
    effects: tuple[str, ...] = ()

    def __repr__(self) -> str:
        names = [c if isinstance(c, str) else f"x{c}" for c in self.columns]
        names = [f"[{name}]" if set(name) & set(" +-=") else name for name in names]
        values, count = np.array(self.coefficients), len(names)
        if self.effects:
            total = written_sum(values / values[0], names, 0)
            return f"{total} = a sum of the effects of {' and '.join(self.effects)}"
        alone = [i for i in range(count) if np.sum(np.sign(values) == np.sign(values[i])) == 1]
        if count == 1 or (len(alone) == 0 and np.all(values * values[0] > 0)):
            unit = values[np.argmin(np.abs(values))]
            return f"{written_sum(values / unit, names, 0)} = {self.constant / unit + 0:.6g}"
        # One column equals a sum of the others. Of two, it is the one that avoids a fraction.
        i = min(alone[::-1], key=lambda i: float(f"{abs(values[i]):.6g}"), default=count - 1)
        others = -np.delete(values, i) / values[i]
        rest = written_sum(others, names[:i] + names[i + 1 :], self.constant / values[i])
        return f"{names[i]} = {rest}"


def written_sum(values: Array, names: list[str], constant: float) -> str:
    factors = (f"{value:+.6g} " for value in values[:_SHOWN_TERMS])
    terms = [(f[0] if f[1:] == "1 " else f) + name for f, name in zip(factors, names, strict=False)]
    terms += [f"+{len(names) - _SHOWN_TERMS:,} more terms"] * (len(names) > _SHOWN_TERMS)
    terms += [f"{constant:+.6g}"] * bool(constant)
    return " ".join([terms[0].removeprefix("+"), *(f"{t[0]} {t[1:]}" for t in terms[1:])])


class Undetermined(NamedTuple):
    """What the dependencies mean for a fit."""

    dependencies: tuple[Dependency, ...]
    unlisted: int  # relations that hold only because there are too few rows
    estimable: Array
    intercept_estimable: bool
    probes: Array  # a centred row breaks a dependency if its product with one of these exceeds 1


def undetermined(
    problem: UnitColumns, factors: Factors, names: Any, effects: tuple[str, ...]
) -> Undetermined:
    """A constant column gets no coefficient, so it leaves the intercept as it would be without.

    With absorbed `effects`, the columns are what those leave, and new rows cannot be probed.
    """
    n, mean, table = len(problem.active), problem.mean, factors.relations
    estimable, probes = problem.active.copy(), np.zeros((n, 2))
    if table is not None and not table.free.size and np.count_nonzero(estimable) == n:
        return Undetermined((), 0, estimable, True, probes)
    random, constant = np.random.default_rng(0), np.flatnonzero(~estimable)
    name = (lambda j: j) if names is None else names.__getitem__
    found = [Dependency((name(j),), (1.0,), float(mean[j])) for j in constant.tolist()]
    unlisted, shifted = 0, False
    typical = math.sqrt(problem.rows)  # a unit column's entries are about the inverse of this
    if table is None:
        samples, cutoff = factors.null_samples, factors.decision.cutoff
        estimable &= samples is not None and ~involved_in(samples, cutoff)
        if samples is not None:
            probes = samples * typical / problem.lengths[:, None] / (10 * math.sqrt(cutoff))
        shifted |= samples is None or bool(np.any(np.abs(mean @ probes) > 1))
    elif table.free.size:
        table = _in_column_order(table).without_noise()
        estimable[table.basic] = estimable[table.free] = False
        constants = _constants(problem, table)
        shifted |= bool(constants.any())
        terms = np.count_nonzero(table.C, axis=0)
        listed = (terms < problem.rows - 1) | (table.C.size <= _FEW_ENTRIES)
        unlisted = int(np.count_nonzero(~listed))
        for j in np.flatnonzero(listed)[np.argsort(table.free[listed])].tolist():
            found.append(_dependency(problem, table, j, float(constants[j]), name))
        mix = random.standard_normal((len(table.free), 2)) / _slack(problem, table)[:, None]
        mix *= typical / max(1, math.sqrt(len(table.free)) / 10)
        probes[table.free], probes[table.basic] = mix, -table.C @ mix
        probes /= problem.lengths[:, None]
    steps = 1e3 * np.spacing(np.abs(mean[constant]).astype(problem.Z.dtype)).astype(float)
    probes[constant] = (
        random.uniform(1, 2, probes[constant].shape) / np.maximum(steps, 1e-100)[:, None]
    )
    named = tuple(replace(each, effects=effects) for each in found)
    return Undetermined(named, unlisted, estimable, not shifted, probes * (not effects))


def _in_column_order(table: Relations) -> Relations:
    """The reduced echelon form, which gives each column in terms of those before it."""
    while 0 < table.C.size <= _FEW_ENTRIES:
        sizes = np.abs(table.C)
        sound = sizes >= _SOUND_PIVOT * np.maximum(sizes.max(axis=0), 1)
        later = np.where(sound & (table.basic[:, None] > table.free), table.basic[:, None], -1)
        if later.max() < 0:
            break
        table = table.exchanged(*divmod(int(later.argmax()), len(table.free)))
    return table


def _slack(problem: UnitColumns, table: Relations) -> Array:
    """By how much a relation can miss on a new row and still hold, for columns of unit spread."""
    floors = np.maximum(30 * problem.noise_floors(1), max(1e-6, 10 * table.noise))
    return np.asarray(np.hypot(lengths(table.C * floors[table.basic, None]), floors[table.free]))


def _constants(problem: UnitColumns, table: Relations) -> Array:
    """Each relation's value at the means, over the length of its free column."""
    centre = problem.mean / problem.lengths
    values = centre[table.free] - centre[table.basic] @ table.C
    sizes = np.abs(centre) + 1 / math.sqrt(problem.rows)
    noise = table.noise * (sizes[table.free] + sizes[table.basic] @ np.abs(table.C))
    return np.where(np.abs(values) > noise, values, 0)


def _dependency(
    problem: UnitColumns, table: Relations, j: int, value: float, name: Any
) -> Dependency:
    used, size = np.flatnonzero(table.C[:, j]), problem.lengths[table.free[j]]
    places = np.r_[table.basic[used], table.free[j]]
    coefficients = np.r_[-table.C[used, j] * size / problem.lengths[table.basic[used]], 1]
    order = np.argsort(places)
    columns = tuple(map(name, places[order].tolist()))
    return Dependency(columns, tuple(coefficients[order].tolist()), float(value * size))
