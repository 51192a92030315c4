"""Variational Bayes for noisy data: coordinate ascent on the bound, and the search for the rank.

The learned prior shrinks needless dyads to zero: automatic relevance determination, as in the
variational PCA of Bishop (1999).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.bayes.anderson import Anderson
from dyads._completion.bayes.coordinates import flattened, metric, unflattened
from dyads._completion.bayes.principal import principal_maps, worth_keeping, worth_of
from dyads._completion.bayes.sweep import swept
from dyads._completion.blocks import outer
from dyads._completion.observed import Observed
from dyads._completion.posterior import LEAST_NOISE, Side, Sides, SufficientStatistics
from dyads._completion.residual import ResidualDyads, leading_dyads
from dyads._completion.stitch import stages
from dyads._completion.units import ColumnUnits

_TRIAL_SWEEPS = 12  # before new dyads are judged
_ROUND_SWEEPS = 30  # between two looks for dyads that have faded
_MOST_CHECKS = 12
_STAGE_SWEEPS = 4  # before more rows or columns are let in
_BATCH, _MOST_BATCH = 6, 20
_VERY_LONG = 5000  # rows, from which idle dyads must be dropped on trial
_DECIDED = 0.02  # of the distance from a rival bound: a smaller gain will not change the outcome
_MOST_SWEEPS = 5000  # unless the caller limits the passes
_PATIENCE = 3  # rounds in a row that lower the noise, before a leap is tried
# Sums may be in float32 while the noise, and a sweep's gain for each cell, are above these.
_NOISY, _SINGLE_GAIN = 0.1, 6e-8
_STEP_SHARE = 0.2  # of the gain that counts as settled, for a step in the Fisher metric
_LEAST_START = 0.5  # of the edge of detection, for the size of a new dyad
_LEAP = 2.0  # by which a leap divides the noise


@dataclass
class VariationalAscent:
    """A posterior that is being improved."""

    statistics: SufficientStatistics
    sides: Sides
    limit: float  # on the meter's passes
    sweeps_left: float
    bound: float = -np.inf
    broken: bool = False  # by rounding, so that no sweep can follow

    @staticmethod
    def start(
        data: Observed, units: ColumnUnits, limit: float | None, weights: Array | None = None
    ) -> "VariationalAscent":
        """At rank 0. Row `weights` also give all rows the same noise."""
        data = units.standardised(data)
        shares = _occupied(data)
        shares[0] *= 1 if weights is None else weights

        def side(axis: int, known: float, **more: Any) -> Side:
            mean, variances = np.roll([0.0, known], axis), np.roll([1.0, 0.0], axis)
            means, ones = np.tile(mean, (data.shape[axis], 1)), np.ones(data.shape[axis])
            prior = mean, np.diag(variances)
            return Side(axis, means, outer(means), ones, *prior, shares[axis], ones, **more)

        by_row, by_column = units.has_offsets
        rows = side(0, by_column, own_noise=weights is None, zero_mean=not by_column)
        columns = side(1, by_row, zero_mean=not by_row, slack=float(units.centred))
        return VariationalAscent._from(data, (rows, columns), limit, shares)

    def moved_to(
        self, data: Observed, units: ColumnUnits, limit: float | None
    ) -> "VariationalAscent":
        """Another ascent, on other cells of the same matrix, that starts where this one is."""
        data = units.standardised(data)
        return VariationalAscent._from(data, self.sides, limit, _occupied(data))

    @staticmethod
    def _from(
        data: Observed, sides: Sides, limit: float | None, weights: list[Array]
    ) -> "VariationalAscent":
        limits = (limit, np.inf) if limit else (np.inf, _MOST_SWEEPS)
        ascent = VariationalAscent(SufficientStatistics(data), sides, *limits)
        ascent._weigh(*weights)
        return ascent

    def predictions(self, units: ColumnUnits, cells: Observed) -> Array:
        columns, means = cells.coords(1), (side.means for side in self.sides)
        return units.centre[columns] + units.scale[columns] * cells.dots(*means)

    @property
    def data(self) -> Observed:
        return self.statistics.data

    @property
    def rank(self) -> int:
        return self.sides[0].rank

    @property
    def noise(self) -> float:
        """The root mean square over the rows and columns."""
        return math.prod(
            math.sqrt(np.average(1 / side.precisions, weights=side.weights)) for side in self.sides
        )

    @property
    def typical_noise(self) -> float:
        """Which a few very noisy rows or columns do not sway."""
        return math.prod(side.typical_precision for side in self.sides) ** -0.5

    @property
    def out_of_passes(self) -> bool:
        return self.data.meter.passes >= self.limit or self.sweeps_left <= 0

    @property
    def spent(self) -> bool:
        return self.out_of_passes or self.broken

    def climb(
        self,
        sweeps: int,
        tol: float,
        start: Sides,
        rival: float | None = None,
        *,
        watch: bool = False,
    ) -> bool:
        """Sweep until one gains less than `tol` for each cell, and say whether that happened.

        With a `rival` bound, a gain that is small beside the distance from it is settled too. To
        `watch` is to stop early, once the gains are small, at a dyad that is not worth keeping.
        """
        short = 1 - self.data.long_axis
        point, self.bound = flattened(start, short), -np.inf
        mixer, proposal = None, None
        noisy, cells = self.data.broad and self.typical_noise > _NOISY, max(len(self.data), 1)
        single = noisy
        for _ in range(sweeps):
            self.sweeps_left -= 1
            current = start if proposal is None else unflattened(proposal, self.sides, short)
            sides, bound = swept(self.statistics, current, single)
            if proposal is None and not np.isfinite(bound):
                self.broken = True
                break
            if proposal is not None and not self.bound <= bound < np.inf:
                mixer = None
                point, proposal = flattened(start, short), None
                continue
            decided = 0 if rival is None else _DECIDED * abs(bound - rival)
            gain = (bound - self.bound) / cells
            settled, single = gain <= max(tol, decided / cells), single and gain > _SINGLE_GAIN
            self.sides = start = sides
            self.bound = bound
            self.data.meter.report(f"rank {self.rank}, noise {self.noise:.3g} of the spread")
            if settled or self.spent:
                return settled
            if watch and gain < 1e-5 and not worth_keeping(sides, 1 - short, False).all():
                return False
            image = flattened(sides, short)
            mixer = mixer or Anderson(len(point), metric(sides, short, not noisy))
            proposal = mixer.proposal(point, image)
            # Along a flat ridge, mixing still gains where a plain sweep no longer would.
            if noisy and gain < 1e-6 and mixer.last_step / 2 <= _STEP_SHARE * tol * cells:
                return True
            point = image if proposal is None else proposal
        return False

    def search(self, most: int, forced: bool, random: np.random.Generator) -> None:
        """Add dyads in batches while the bound keeps them. If `forced`, all that live are kept."""
        weights = [side.weights for side in self.sides]
        for done, masks in enumerate(stages(self.data) if most > self.rank else ()):
            if self.spent:
                break
            # Rows and columns of no weight are fitted to the others, but do not shape them.
            self._weigh(weights[0] * masks[0], weights[1] * masks[1])
            if done:
                self.climb(_STAGE_SWEEPS, 1e-4, self.sides)
            else:
                self._add_dyads(most, forced, random)
        self._weigh(*weights)
        self._add_dyads(most, forced, random)

    def _weigh(self, *weights: Array) -> None:
        data = self.data
        counts = [
            data.counts[a]
            if np.all(other[data.counts[1 - a] > 0] == 1)
            else data.totals(a, other[data.coords(1 - a)])
            for a, other in enumerate(weights[::-1])
        ]
        rows, columns = (
            replace(side, weights=weights[side.axis], counts=counts[side.axis])
            for side in self.sides
        )
        self.sides = rows, columns

    def _add_dyads(self, most: int, forced: bool, random: np.random.Generator) -> None:
        batch, most = _BATCH, min(most, *(int(np.sum(side.weights > 0)) - 1 for side in self.sides))
        broad, more = self.data.broad, True
        self._set_slack()
        self.climb(_TRIAL_SWEEPS, 1e-4, self.sides)
        while (
            self.rank < most and len(self.data) and not self.spent and self.noise > 3 * LEAST_NOISE
        ):
            before, found = replace(self), self._candidates(batch, most, random)
            count = min(max(batch, found.clear), len(found.s))
            # After the first batch, the spectrum says which dyads are worth a trial. Once some
            # have failed it must say so clearly, unless a trial costs very little.
            if broad and self.rank and not forced:
                count = min(count, found.likely if more or self.rank < 2 else found.clear)
            if not count:
                break
            self.climb(_TRIAL_SWEEPS, 1e-5, self._grown(found, count), before.bound)
            if not (broad and worth_keeping(self.sides, self.data.long_axis, forced).all()):
                self._settle(_TRIAL_SWEEPS, 1e-4, forced)
            if max(self.data.shape) > _VERY_LONG and not (forced or broad):
                self._shed()
            if self.rank <= before.rank:
                if not self.bound > before.bound:
                    self.sides, self.bound = before.sides, before.bound
                if self.noise > 0.8 * before.noise:
                    break
            elif not (forced or self.bound > before.bound):
                break  # dyads at the margin predict no worse, but no more of them are sought
            # Once a batch has had more dyads than were needed, a small one looks for the last.
            more = self.rank - before.rank == count
            if not more or (broad and count < batch):
                batch = _BATCH // 2
            else:
                batch = min(2 * self.rank, _MOST_BATCH) if broad else max(_BATCH, self.rank // 2)

    def finish(
        self, tol: float, forced: bool, measure: Callable[[SufficientStatistics, Sides], float]
    ) -> float:
        """Go on to a stationary point, and return the gain that `measure` finds there."""
        if not len(self.data):  # every column is constant, so there is nothing to fit
            return 0.0
        aim = (6 if self.data.broad else 1 / 4) * tol  # a sweep gains more than its blocks alone
        for _ in range(_MOST_CHECKS):
            self._settle(_ROUND_SWEEPS, aim, forced)
            to_rows, to_columns = principal_maps(self.sides)
            self.sides = self.sides[0].mapped(to_rows), self.sides[1].mapped(to_columns)
            self._set_slack()
            if (gain := measure(self.statistics, self.sides)) <= tol or self.spent:
                break
            aim /= 4
        return gain

    def _settle(self, sweeps: int, tol: float, forced: bool) -> None:
        falls, patience, settled, broad = 0, _PATIENCE, False, self.data.broad
        while not self.spent:
            self._set_slack()
            maps, noise = principal_maps(self.sides), self.typical_noise
            kept = np.append(worth_keeping(self.sides, self.data.long_axis, forced), [True, True])
            if broad and settled and kept.all():
                return
            start = self._start(maps[0][kept], maps[1][kept])
            settled = self.climb(sweeps, tol, start, watch=broad and not forced)
            if settled and kept.all():
                return
            falls = falls + 1 if kept.all() and self.typical_noise < noise else 0
            if falls >= patience and not self._leap(tol):
                falls, patience = 0, 2 * patience

    def _shed(self) -> None:
        """Drop the dyad of least worth for as long as that raises the bound.

        With very many rows, a dyad that only takes over some of a column's noise seems to have
        evidence, and would take thousands of sweeps to fade.
        """
        while self.rank and not self.spent:
            before, maps = replace(self), principal_maps(self.sides)
            worth = worth_of(self.sides, self.data.long_axis)[0]
            kept = np.arange(self.rank + 2) != np.argmin(worth)
            self.climb(_TRIAL_SWEEPS, 1e-6, self._start(maps[0][kept], maps[1][kept]), before.bound)
            if not self.bound > before.bound:
                self.sides, self.bound, self.broken = before.sides, before.bound, False
                return

    def _leap(self, tol: float) -> bool:
        """Lower the noise and every variance that goes with it, and keep that if the bound rises.

        On data without noise the bound is nearly linear in the log of the noise, down to its floor.
        With few cells to spare a sweep moves along that ridge by a tiny step, since the noise, the
        posterior variances and those of the offsets each hold up the others.
        """
        if self.spent or self.typical_noise < _LEAP * LEAST_NOISE:
            return False
        before, share, sides = replace(self), _LEAP**-2, []
        for side in self.sides:
            squares, covariance = outer(side.means), side.prior_covariance.copy()
            if side.slack < 1 and not self.sides[1 - side.axis].zero_mean:
                # 1 / P[o, o] is the part of the offsets' variance that the factors do not explain.
                place = side.offset, side.offset
                covariance[place] -= (1 - share) / side.prior[0][place]
            moments = squares + share * (side.moments - squares)
            sides.append(replace(side, moments=moments, prior_covariance=covariance))
        self.sides = sides[0], replace(sides[1], precisions=sides[1].precisions / share)
        self._set_slack()
        self.climb(_TRIAL_SWEEPS, tol, self.sides)
        if not (risen := self.bound > before.bound):
            self.sides, self.bound, self.broken = before.sides, before.bound, False
        return risen

    def _start(self, *maps: Array) -> Sides:
        """The sides in another basis, for a sweep to start from."""
        rows, columns = (
            (side.without_posteriors() if side.axis == self.data.long_axis else side).mapped(T)
            for side, T in zip(self.sides, maps, strict=True)
        )
        return rows, columns

    def _candidates(self, batch: int, most: int, random: np.random.Generator) -> ResidualDyads:
        """The residual's leading dyads, no larger than it: one on no cells could be any size."""
        data, r = self.data, self.rank
        residual = data.values - data.dots(self.sides[0].means, self.sides[1].means)
        weights = [side.precisions * side.weights for side in self.sides]
        # A first batch that is too precise falls on a few heavy-tailed rows.
        precise = data.broad and r > 0
        count = min(batch + 2 if precise else 2 * batch, most - r)
        found = leading_dyads(data, residual, count, random, weights, precise)
        sizes = [np.sqrt(np.mean(X**2, axis=0)) + 1e-150 for X in (found.U, found.V)]
        largest = max(np.abs(residual).max(), LEAST_NOISE)
        # A dyad that starts far below the edge of detection fades, even if it is a true one.
        edge = self.typical_noise * math.prod(data.extent) ** 0.25 / math.sqrt(len(data))
        least = max(_LEAST_START * edge if data.broad else 0, LEAST_NOISE)
        s = np.clip(found.s * sizes[0] * sizes[1], least, largest)
        return found._replace(U=found.U / sizes[0], s=s, V=found.V / sizes[1])

    def _grown(self, found: ResidualDyads, count: int) -> Sides:
        """A start with this many of the candidates."""
        r, (U, s, V) = self.rank, (X[..., :count] for X in (found.U, found.s, found.V))
        T, new = np.insert(np.eye(r + 2), [r] * len(s), 0, axis=0), np.arange(r, r + len(s))
        sides = self._start(T, T)
        for side, X, spread in zip(sides, (U, V), (np.ones(count), s), strict=True):
            side.prior_covariance[new, new] = spread**2
            if len(side.means):
                side.moments[:] -= outer(side.means)
                side.means[:, new] = X * spread
                side.moments[:] += outer(side.means)
        return sides

    def _set_slack(self) -> None:
        """Keep the offsets' variance above a four-hundredth of the noise in a row's mean."""
        cells, (rows, columns) = max(len(self.data), 1), self.sides
        slack = [self.typical_noise**2 * size / cells / 400 for size in self.data.extent]
        self.sides = (
            rows if columns.zero_mean else replace(rows, slack=slack[0]),
            columns if columns.slack == 1 or rows.zero_mean else replace(columns, slack=slack[1]),
        )


def _occupied(data: Observed) -> list[Array]:
    """Weights without the empty rows and columns, which would slow the learning of the priors."""
    return [1.0 * ((counts > 0) | (not len(data))) for counts in data.counts]
