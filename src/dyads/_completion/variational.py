"""Variational Bayes for noisy data: coordinate ascent on the bound, and the search for the rank."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.anderson import Anderson
from dyads._completion.blocks import outer, pack, solve_lines, unpack
from dyads._completion.certify import remaining_gain
from dyads._completion.observed import Observed
from dyads._completion.posterior import LEAST_NOISE, NOISE_CELLS, Evidence, Side, Sides
from dyads._completion.residual import leading_dyads
from dyads._completion.units import Units
from dyads._linalg.factors import descending_eigh
from dyads._linalg.signs import sign_factors

_TRIAL_SWEEPS = 12  # before new dyads are judged
_ROUND_SWEEPS = 30  # between two looks for dyads that have faded
_MOST_CHECKS = 12


@dataclass
class Ascent:
    """A posterior that is being improved."""

    evidence: Evidence
    sides: Sides
    limit: float  # on the meter's passes
    bound: float = -np.inf

    @staticmethod
    def start(data: Observed, units: Units, limit: float, weights: Array | None = None) -> "Ascent":
        """At rank 0. Row `weights` also give all rows the same noise."""
        m, n = data.shape

        def side(axis: int, known: float, weights: Array, **more: bool) -> Side:
            mean, variances = np.roll([0.0, known], axis), np.roll([1.0, 0.0], axis)
            means, ones = np.tile(mean, (len(weights), 1)), np.ones(len(weights))
            return Side(axis, means, outer(means), ones, mean, np.diag(variances), weights, **more)

        rows = side(0, 1, np.ones(m) if weights is None else weights, own_noise=weights is None)
        columns = side(1, units.shared, np.ones(n), zero_mean=not units.shared)
        columns = replace(columns, slack=float(units.centred))
        return Ascent(Evidence(units.standardised(data)), (rows, columns), limit)

    @property
    def data(self) -> Observed:
        return self.evidence.data

    @property
    def rank(self) -> int:
        return self.sides[0].rank

    @property
    def noise(self) -> float:
        """The typical standard deviation."""
        return (self.sides[0].typical_precision * self.sides[1].typical_precision) ** -0.5

    @property
    def spent(self) -> bool:
        return self.data.meter.passes >= self.limit

    def climb(self, sweeps: int, tol: float) -> bool:
        """Sweep until one gains less than `tol` for each cell, and say whether that happened."""
        point = self._flattened(self.sides)
        mixer, proposal = Anderson(len(point)), None
        for _ in range(sweeps):
            start = self.sides if proposal is None else self._unflattened(proposal)
            sides, bound = self._sweep(start)
            if proposal is None and np.isnan(bound):  # rounding has broken the model: stop here
                self.limit = 0
                break
            if proposal is not None and not bound >= self.bound:
                mixer.forget()
                point, proposal = self._flattened(self.sides), None
                continue
            settled = bound - self.bound <= tol * max(len(self.data), 1)
            self.sides, self.bound = sides, bound
            self.data.meter.report(f"rank {self.rank}, noise {self.noise:.3g} of the spread")
            if settled or self.spent:
                return settled
            image = self._flattened(sides)
            proposal = mixer.proposal(point, image)
            point = image if proposal is None else proposal
        return False

    def search(self, most: int, forced: bool, random: np.random.Generator) -> None:
        """Add dyads in batches while the bound keeps them. If `forced`, all that live are kept."""
        most = min(most, min(self.data.shape) - 1)
        self._set_slack()
        self.climb(_TRIAL_SWEEPS, 1e-4)
        while self.rank < most and not self.spent and self.noise > 3 * LEAST_NOISE:
            before = replace(self)
            self._grow(min(max(6, self.rank // 2), most - self.rank), random)
            self.climb(_TRIAL_SWEEPS, 1e-5)
            self._settle(_TRIAL_SWEEPS, 1e-4, forced)
            if self.rank <= before.rank:
                if not self.bound > before.bound:
                    self.sides, self.bound = before.sides, before.bound
                if self.noise > 0.8 * before.noise:
                    break

    def finish(self, tol: float, forced: bool) -> float:
        """Go on to a stationary point, and return the gain that is measured to remain."""
        aim = tol / 4
        for _ in range(_MOST_CHECKS):
            self._settle(_ROUND_SWEEPS, aim, forced)
            self.sides = principal(self.sides)
            if (gain := remaining_gain(self.evidence, self.sides)) <= tol or self.spent:
                break
            aim /= 4
        return gain

    def _settle(self, sweeps: int, tol: float, forced: bool) -> None:
        while True:
            pruned, settled = self._prune(forced), self.climb(sweeps, tol)
            if self.spent or (settled and not pruned):
                return

    def _prune(self, forced: bool) -> bool:
        """Turn to the principal basis, drop the dyads that lower the bound, and say if any did.

        A dyad's worth is the evidence for it on the long axis (the Savage-Dickey ratio), less
        what its posterior costs on the short one.
        """
        self._set_slack()
        sides, r = principal(self.sides), self.rank
        worth, alive = np.zeros(r), np.ones(r, bool)
        for side in sides:
            prior, squares = side.prior_covariance.diagonal()[:r], side.means[:, :r] ** 2
            own = side.moments[:, np.cumsum(np.arange(1, r + 1)) - 1] - squares
            own = np.maximum(own, 1e-15 * squares + 1e-300)
            terms = np.log(own / prior) + (side.axis == self.data.long_axis) * squares / own
            worth += side.weights @ terms / 2
            alive &= side.weights @ squares > 1e-3 * prior * side.weights.sum()
        kept = alive & (forced | (worth > 0))
        if (alive & ~kept).any():  # once the weakest have gone, the others may be worth more
            kept |= alive & (worth > 0.5 * worth[alive].min())
        if kept.all():
            self.sides = sides
            return False
        T = np.eye(r + 2)[np.append(kept, [True, True])]
        self.sides, self.bound = (sides[0].mapped(T), sides[1].mapped(T)), -np.inf
        return True

    def _grow(self, count: int, random: np.random.Generator) -> None:
        data, r = self.data, self.rank
        residual = data.values - data.dots(self.sides[0].means, self.sides[1].means)
        trust = [side.precisions * side.weights for side in self.sides]
        U, s, V, _ = leading_dyads(data, residual, count, random, trust)
        T, new = np.insert(np.eye(r + 2), [r] * len(s), 0, axis=0), np.arange(r, r + len(s))
        sizes = [np.sqrt(np.mean(X**2, axis=0)) + 1e-150 for X in (U, V)]
        spreads = np.ones(len(s)), np.maximum(s * sizes[0] * sizes[1], LEAST_NOISE)

        def grown(side: Side, X: Array) -> Side:
            side = side.mapped(T)
            side.moments[:] -= outer(side.means)
            side.means[:, new] = X / sizes[side.axis] * spreads[side.axis]
            side.moments[:] += outer(side.means)
            side.prior_covariance[new, new] = spreads[side.axis] ** 2
            return side

        self.sides, self.bound = (grown(self.sides[0], U), grown(self.sides[1], V)), -np.inf

    def _set_slack(self) -> None:
        """Keep the offsets' variance above a four-hundredth of the noise in a line's mean."""
        cells, (rows, columns) = max(len(self.data), 1), self.sides
        slack = [self.noise**2 * lines / cells / 400 for lines in self.data.shape]
        self.sides = (
            rows if columns.zero_mean else replace(rows, slack=slack[0]),
            columns if columns.slack == 1 else replace(columns, slack=slack[1]),
        )
        self.bound = -np.inf

    def _sweep(self, start: Sides) -> tuple[Sides, float]:
        """Update the long side, then the short one. The bound is NaN if the start was no model."""
        data, sides, bound = self.data, list(start), 0.0
        for axis in data.long_axis, 1 - data.long_axis:
            side, other = sides[axis], sides[1 - axis]
            G, h, q = self.evidence.sums(other)
            counts = self.evidence.counts(other)
            with np.errstate(all="ignore"):
                found = solve_lines((G, h), side.precisions, side.prior, data.compiled, side.known)
                errors = np.maximum(q + found.misfits, 0)
                precisions = side.best_precisions(errors, counts)
                side = replace(
                    side, means=found.means, moments=found.moments, precisions=precisions
                )
                mean, covariance = side.best_prior()
                sides[axis] = side = replace(side, prior_mean=mean, prior_covariance=covariance)
                sign, log_det = np.linalg.slogdet(covariance[np.ix_(side.free, side.free)])
                terms = (counts + NOISE_CELLS) * np.log(precisions) - found.log_dets - log_det
                terms -= NOISE_CELLS * np.log(side.typical_precision)
                bound += side.weights @ terms / 2
            if not (sign > 0 and np.isfinite(bound)):
                return start, np.nan
        return (sides[0], sides[1]), bound - (side.weights * precisions) @ errors / 2

    def _flattened(self, sides: Sides) -> Array:
        """All that the next sweep depends on, as one vector."""
        short = sides[1 - self.data.long_axis]
        parts = [short.means, short.moments - outer(short.means)]
        for side in sides:
            parts += [np.log(side.precisions), side.prior_mean, pack(side.prior_covariance)]
        return np.concatenate([part.ravel() for part in parts])

    def _unflattened(self, vector: Array) -> Sides:
        def take(*shape: int) -> Array:
            nonlocal vector
            part, vector = np.split(vector, [np.prod(shape)])
            return part.reshape(shape)

        short, d = self.sides[1 - self.data.long_axis], self.rank + 2
        means = take(*short.means.shape)
        moments = take(*short.moments.shape) + outer(means)
        sides = []
        for side in self.sides:
            precisions = np.exp(np.clip(take(len(side.weights)), -200, 200))
            mean, covariance = take(d), unpack(take(d * (d + 1) // 2), d)
            mean[side.known[0]] = side.known[1]
            more: dict[str, Any] = {"means": means, "moments": moments} if side is short else {}
            prior: dict[str, Any] = {"prior_mean": mean, "prior_covariance": covariance}
            sides.append(replace(side, precisions=precisions, **prior, **more))
        return sides[0], sides[1]


def principal(sides: Sides) -> Sides:
    """The same posterior, with factors that are centred, uncorrelated and strongest first.

    The rows' factors have unit variance, and their offsets average zero. x becomes ``T x``,
    and z becomes ``T^-T z``.
    """
    (rows, columns), r = sides, sides[0].rank
    shift_rows, shift_columns, turn = np.eye(r + 2), np.eye(r + 2), np.eye(r + 2)
    shift_rows[: r + 1, r + 1] = -rows.prior_mean[: r + 1]
    shift_columns[r, :r] = columns.prior_mean[:r]
    if r:
        values, Q = descending_eigh(rows.prior_covariance[:r, :r])
        root = Q * np.sqrt(np.maximum(values, 1e-15 * values[0]))
        Q = descending_eigh(root.T @ columns.prior_covariance[:r, :r] @ root)[1]
        signs = sign_factors((columns.means - columns.prior_mean)[:, :r] @ root @ Q)
        turn[:r, :r] = np.linalg.inv(root @ Q) * signs[:, None]
    T = turn @ shift_columns @ shift_rows
    return rows.mapped(T), columns.mapped(np.linalg.inv(T).T)
