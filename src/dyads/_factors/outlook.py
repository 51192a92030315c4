"""Forecasts and nowcasts, with their intervals in each series' own units.

The error of a level is a weighted sum of the errors of the series' latent values. Those of the
panel's dates are correlated, and the posterior gives their variance. Later ones add new shocks,
through the impulse responses. The cost is linear in series and steps.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from dyads._base.arrays import Array
from dyads._factors.grid import Grid
from dyads._factors.model import PanelModel
from dyads._factors.preparation import MEANS
from dyads._factors.settings import AUTO
from dyads._factors.state_space.collapse import previous_dates
from dyads._factors.state_space.parameters import aggregated
from dyads._factors.state_space.posterior import Posterior
from dyads._factors.transforms import RELATIVE
from dyads._factors.volatility import next_variance

_CELLS_AT_ONCE = 1 << 21
_LEAST_FREEDOM = 2

Band = tuple[Array, Array, Array]  # the forecast, and the lower and upper ends


@dataclass(frozen=True)
class _Sums:
    """How a level follows from latent values: by their weighted sum, and then running totals."""

    weights: Array
    order: int
    stride: int

    def of(self, x: Array) -> Array:
        return self.totals(aggregated(x, self.weights))

    def totals(self, x: Array) -> Array:
        for _ in range(self.order):
            padded = np.concatenate([x, np.zeros((-len(x) % self.stride, *x.shape[1:]))])
            turns = padded.reshape(len(padded) // self.stride, self.stride, *x.shape[1:])
            x = turns.cumsum(axis=0).reshape(padded.shape)[: len(x)]
        return x

    def differences(self, periods: int) -> sp.csr_array:
        """The inverse of `totals`."""
        D = sp.eye_array(periods, format="csr")
        for _ in range(self.order * (periods > self.stride)):
            D = D - sp.eye_array(periods, k=-self.stride, format="csr") @ D
        return D

    def past(self, seen: Array, dates: Array) -> Array:
        """For the levels at these dates, the weights on all dates' latent errors.

        A fill is the least-squares path through the levels that are `seen`.
        """
        phases = np.arange(len(seen)) % self.stride
        gaps = ~seen & (np.bincount(phases, seen)[phases] >= self.order)
        rows, reach = np.zeros((len(seen), len(dates))), self.order * self.stride
        rows[dates, np.arange(len(dates))] = gaps[dates]
        if self.order and rows.any():
            G = self.differences(len(seen))[reach:][:, gaps]
            system = sp.block_array([[sp.eye_array(G.shape[0]), G], [G.T, None]], format="csc")
            right = np.vstack([np.zeros((G.shape[0], len(dates))), rows[gaps]])
            rows[:reach], rows[reach:] = 0, splu(system).solve(right)[: G.shape[0]]
        return aggregated(rows[::-1], self.weights)[::-1]

    def future(self, seen: Array, steps: int) -> tuple[Array, Array]:
        """The same for the next levels, as a product of two narrow matrices."""
        periods, reach, taps = len(seen), self.order * self.stride, len(self.weights) - 1
        latest = np.arange(max(periods - reach, 0), periods)
        unknown = np.flatnonzero(~seen[latest])
        basis = np.c_[self.past(seen, latest[unknown]), np.eye(periods, taps)[::-1]]
        changes = np.zeros((len(latest) + steps, basis.shape[1]))
        if len(unknown):
            changes[: len(latest), : len(unknown)] = self.differences(len(latest)).toarray()[
                :, unknown
            ]
        for back in range(taps):
            later = self.weights[back + 1 :][:steps]
            changes[len(latest) : len(latest) + len(later), len(unknown) + back] = later
        return basis, self.totals(changes)[len(latest) :].T


@dataclass(frozen=True)
class Outlook:
    """Places are rows of the grid, in rising order. They may lie past its end."""

    model: PanelModel
    grid: Grid

    @cached_property
    def _Z(self) -> Array:
        return self.model.standardised(self.model.preparation.stationary(self.grid))

    @cached_property
    def _posterior(self) -> Posterior:
        return self.model.posterior(self._Z)

    def series(self, places: Array, level: float, chosen: Array | None = None) -> Band:
        model, grid, cells = self.model, self.grid, self.grid.cells(places)
        chosen = np.arange(len(grid.shifts)) if chosen is None else chosen
        mean = model.continued(grid, int(cells[0].max()) + 1, self._posterior)[cells]
        variances = np.zeros(mean.shape)
        for first, group in self._groups(chosen[model.spread[chosen] > 0], places[0]):
            variances[:, group] = self._variances(group, first, cells[0][:, group[0]])
        reach = self._quantiles(level) * np.sqrt(variances) * model.spread
        with np.errstate(over="ignore", invalid="ignore"):
            relative = np.isin(model.preparation.names, RELATIVE)
            ends = [np.where(relative, mean * np.exp(x), mean + x) for x in (-reach, reach)]
        return mean[:, chosen], np.minimum(*ends)[:, chosen], np.maximum(*ends)[:, chosen]

    def factors(self, places: Array, level: float) -> Band:
        posterior, periods = self._posterior, len(self._Z)
        on_state, on_shocks = self._responses(int(places[-1]) + 1 - periods)
        past = posterior.smoothed.ties.band(posterior.smoothed.covariances)[:, 0].diagonal(0, 1, 2)
        later = ((on_state @ posterior.state_covariance) * on_state).sum(axis=2)
        variances = np.vstack([past, later + np.cumsum((on_shocks**2).sum(axis=2), axis=0)])
        mean = posterior.factors(len(variances))[places]
        reach = -scipy.special.ndtri((1 - level) / 2) * np.sqrt(variances[places])
        return mean, mean - reach, mean + reach

    def _quantiles(self, level: float) -> Array | float:
        """Student's, widened by the error of the coefficients (Akaike's final prediction error)."""
        if (counts := self.model.counts) is None:
            return float(-scipy.special.ndtri((1 - level) / 2))
        core, preparation = self._posterior.model, self.model.preparation
        seasons = len(preparation.pattern) / np.array(preparation.periods) - 1
        fitted = np.count_nonzero(core.loadings, axis=1) * core.lags + (core.fisher_z != 0).any()
        fitted = fitted + seasons * (np.array(preparation.seasonal) == MEANS)
        freedom = np.maximum(counts - fitted - 1, _LEAST_FREEDOM)
        widening = (counts + fitted) / freedom
        if AUTO in self.model.settings.transform or self.model.settings.noise == AUTO:
            chosen = np.array(self.model.settings.transform) == AUTO
            unlogged = chosen & ~np.isin(preparation.names, RELATIVE)
            levels = np.where(unlogged, self.grid.values, np.nan)
            widening *= next_variance(self._Z, levels, np.array(preparation.periods))
        return -scipy.special.stdtrit(freedom, (1 - level) / 2) * np.sqrt(widening)

    def _sums(self, j: int) -> _Sums:
        """The level of a slower series moves at every date, as a rolling mean does."""
        preparation = self.model.preparation
        stride = 1 if preparation.periods[j] > 1 else int(preparation.strides[j])
        return _Sums(self.model.settings.frequencies.weights(j), preparation.orders[j], stride)

    def _groups(self, series: Array, place: int) -> list[tuple[int, Array]]:
        """Series that share their weights, with the first date that these can depend on."""
        known, seen, groups = ~np.isnan(self._Z), ~np.isnan(self.grid.values), defaultdict(list)
        periods, frequencies = len(seen), self.model.settings.frequencies
        latest = previous_dates(np.vstack([known, known[:1]]))[-1]
        for j in series.tolist():
            sums, last = self._sums(j), latest[j]
            if sums.stride > 1:
                phases = (known[phase :: sums.stride, j] for phase in range(sums.stride))
                last = min(np.flatnonzero(x).max(initial=0) for x in phases) * sums.stride
            first = min(last - sums.order * sums.stride, periods - self.model.settings.lags)
            first = 0 if frequencies.periods[j] > 1 or place < periods else max(first, 0)
            shape = sums.weights.tobytes(), sums.order, sums.stride, self.grid.shifts[j]
            groups[int(first), seen[first:, j].tobytes(), shape].append(j)
        return [(key[0], np.array(group)) for key, group in groups.items()]

    def _responses(self, steps: int) -> tuple[Array, Array]:
        """Of the factors at each step: to the last dates' factors, and to the next shocks."""
        core = self._posterior.model
        F, k = core.companion, core.k
        powers = np.empty((max(steps, 0) + 1, k, len(F)))
        powers[0] = np.eye(len(F))[-k:]
        for step in range(steps):
            powers[step + 1] = powers[step] @ F
        return powers[1:], powers[:-1, :, -k:] @ core.shocks

    def _variances(self, group: Array, first: int, places: Array) -> Array:
        core, periods, sums = self._posterior.model, len(self._Z), self._sums(group[0])
        seen, ahead = (
            ~np.isnan(self.grid.values[first:, group[0]]),
            places[places >= periods] - periods,
        )
        steps, behind = int(ahead.max(initial=0)) + 1, len(places) - len(ahead)
        on_state, on_shocks = self._responses(steps)
        past = sums.past(seen, places[:behind] - first)
        basis, later = sums.future(seen, steps)
        width = _CELLS_AT_ONCE // (len(seen) * core.k)  # in sums
        count = max(min(width // len(places), _CELLS_AT_ONCE // on_state[:, 0].size), 1)
        variances = np.empty((len(places), len(group)))

        def levels(responses: Array) -> Array:
            return np.pad(sums.of(responses)[ahead], ((behind, 0), (0, 0), (0, 0)))

        for start in range(0, len(group), count):
            part = group[start : start + count]
            L, carried = core.loadings[part], core.persistence[part] ** np.arange(steps)[:, None]
            own = np.stack([carried * core.persistence[part], carried * core.noise[part]], axis=2)
            state = levels(np.concatenate([L @ on_state, own[..., :1]], axis=2)).swapaxes(0, 1)
            present = np.empty((len(places), len(part)))
            for rows in np.array_split(np.arange(len(places)), 1 + len(places) // max(width, 2)):
                old, new = rows[rows < behind], ahead[rows[rows >= behind] - behind]
                weights = np.c_[past[:, old], basis @ later[:, new]], state[:, rows, :-1]
                present[rows] = self._posterior.variances(part, *weights, state[:, rows, -1]).T
            shocks = sums.of(np.concatenate([L @ on_shocks, own[..., 1:]], axis=2))
            sizes = np.zeros((2, len(places), len(part)))
            sizes[0, behind:] = np.cumsum((shocks**2).sum(axis=2), axis=0)[ahead]
            sizes[1, behind:] = np.linalg.norm(np.cumsum(shocks, axis=0)[ahead], axis=2)
            of_mean = self._of_mean(part, places, present, sizes[1])
            variances[:, start : start + count] = present + sizes[0] + of_mean
        return variances

    def _of_mean(
        self, series: Array, places: Array, present: Array, summed: Array
    ) -> Array | float:
        """An error in the mean acts as one more shock, the same at every unseen date, and has the
        variance of the mean of the fit's shocks. For a drift over h steps that is h²/n."""
        if (counts := self.model.counts) is None:
            return 0.0
        seen = ~np.isnan(self.grid.values[:, series])
        dates = np.minimum(places, len(seen) - 1)
        unseen = dates[:, None] - previous_dates(np.vstack([seen, seen[:1]]))[dates + 1]
        span = counts[series] * np.array(self.model.preparation.periods)[series]
        unseen = np.where(self.model.preparation.orders[series] > 0, unseen, unseen > 0)
        return (summed + np.sqrt(present * unseen)) ** 2 / np.maximum(span, 1)
