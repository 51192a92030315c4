"""Exact dependencies as equations in the user's names, and what they leave undetermined."""

import math
from collections.abc import Callable
from dataclasses import dataclass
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


class Listing(NamedTuple):
    """What it takes to write the dependencies down. That can cost more than the fit does."""

    table: Relations | None
    constant: Array  # the places of constant columns
    mean: Array
    lengths: Array
    rows: int
    names: Any
    effects: tuple[str, ...]

    def written(self) -> tuple[Dependency, ...]:
        found = [self._named([j], [1.0], self.mean[j]) for j in self.constant.tolist()]
        if self.table is not None and self.table.free.size:
            table = _in_column_order(self.table).without_noise(same_columns=True)
            values, listed = self.values(table), self.listed(table)
            for j in np.flatnonzero(listed)[np.argsort(table.free[listed])].tolist():
                used, size = np.flatnonzero(table.C[:, j]), self.lengths[table.free[j]]
                places = np.append(table.basic[used], table.free[j])
                factors = np.append(-table.C[used, j] * size / self.lengths[places[:-1]], 1)
                order = np.argsort(places)
                terms = places[order].tolist(), factors[order].tolist()
                found.append(self._named(*terms, values[j] * size))
        return tuple(found)

    def _named(self, places: list[int], factors: list[float], value: float) -> Dependency:
        columns = places if self.names is None else [self.names[j] for j in places]
        return Dependency(tuple(columns), tuple(factors), float(value), self.effects)

    def listed(self, table: Relations) -> Array:
        """The others hold only because there are too few rows."""
        if table.C.size <= _FEW_ENTRIES:
            return np.ones(len(table.free), bool)
        return np.asarray(np.count_nonzero(table.C, axis=0) < self.rows - 1)

    def values(self, table: Relations) -> Array:
        """Each relation's value at the means, over the length of its free column."""
        centre = self.mean / self.lengths
        values = centre[table.free] - centre[table.basic].dot(table.C)
        sizes = np.abs(centre) + 1 / math.sqrt(self.rows)
        noise = table.noise * (sizes[table.free] + sizes[table.basic].dot(np.abs(table.C)))
        return np.asarray(values * (np.abs(values) > noise) + 0)


class Undetermined(NamedTuple):
    """What the dependencies mean for a fit."""

    listing: Callable[[], tuple[Dependency, ...]]
    unlisted: int  # relations that the listing leaves out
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
        return Undetermined(tuple, 0, estimable, True, probes)
    random, constant = np.random.default_rng(0), (~estimable).nonzero()[0]
    table = table.without_noise() if table is not None and table.free.size else table
    listing = Listing(table, constant, mean, problem.lengths, problem.rows, names, effects)
    unlisted, shifted = 0, False
    typical = math.sqrt(problem.rows)  # a unit column's entries are about the inverse of this
    if table is None:
        samples, cutoff = factors.null_samples, factors.decision.cutoff
        estimable &= samples is not None and ~involved_in(samples, cutoff)
        if samples is not None:
            probes = samples * typical / problem.lengths[:, None] / (10 * math.sqrt(cutoff))
        shifted |= samples is None or bool(np.any(np.abs(mean @ probes) > 1))
    elif table.free.size:
        estimable[table.basic] = estimable[table.free] = False
        shifted |= bool(np.count_nonzero(listing.values(table)))
        unlisted = len(table.free) - int(np.count_nonzero(listing.listed(table)))
        mix = random.standard_normal((len(table.free), 2)) / _slack(problem, table)[:, None]
        mix *= typical / max(1, math.sqrt(len(table.free)) / 10)
        probes[table.free], probes[table.basic] = mix, -table.C @ mix
        probes /= problem.lengths[:, None]
    if constant.size:
        steps = 1e3 * np.spacing(np.abs(mean[constant]).astype(problem.Z.dtype)).astype(float)
        steps = np.maximum(steps, 1e-100)[:, None]
        probes[constant] = random.uniform(1, 2, probes[constant].shape) / steps
    return Undetermined(listing.written, unlisted, estimable, not shifted, probes * (not effects))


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
