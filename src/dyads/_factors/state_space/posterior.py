"""What a dynamic model says of a panel: the means of its cells, and the errors of sums of them."""

from dataclasses import replace

import numpy as np

from dyads._base.arrays import Array
from dyads._base.progress import Meter
from dyads._factors.state_space.autoregression import from_band
from dyads._factors.state_space.likelihood import Likelihood
from dyads._factors.state_space.noise import Precision, bridged
from dyads._factors.state_space.parameters import Parameters, Structure, aggregated
from dyads._kernels.threads import single_threaded_blas


class Posterior:
    """A series' latent values are ``loadings f + e``. Those of a slower series are never seen."""

    def __init__(self, model: Parameters, structure: Structure, Z: Array) -> None:
        seen = {j: w for j, w in structure.weights.items() if not np.isnan(Z[:, j]).all()}
        shape = model.k, model.lags, model.fisher_z.size > 0
        with single_threaded_blas():
            likelihood = Likelihood(Z, *shape, Meter(), replace(structure, weights=seen))
            point = likelihood.at(model)
        self.model, self.structure, self.loglik = model, structure, point.loglik
        self.smoothed, self.latent, self.slow = point.smoothed, likelihood.fast, likelihood.slow
        self._on_noise = {j: self.slow.on_noise(model, j) for j in seen} if self.slow else {}

    @property
    def state_covariance(self) -> Array:
        """Of the last `lags` dates' factors."""
        lags = self.model.lags
        return from_band(self.smoothed.ties.band(self.smoothed.covariances)[-lags:, :lags])

    def factors(self, periods: int) -> Array:
        """Their means over the panel's dates, and on into the future."""
        known, model, F = self.smoothed.means, self.model, self.model.companion
        later, state = np.empty((periods - len(known), model.k)), known[-model.lags :].ravel()
        for step in range(len(later)):
            later[step] = (state := F @ state)[-model.k :]
        return np.vstack([known, later])

    def expected(self, periods: int) -> Array:
        """The means of all cells. A slower series gets its sum over the period up to each date."""
        model, known = self.model, len(self.latent)
        Z = self.factors(periods) @ model.loadings.T
        noise = np.full(Z.shape, np.nan)
        noise[:known] = self.latent - Z[:known]
        for j, on_noise in self._on_noise.items():
            pull = -on_noise.T @ self.smoothed.multipliers.ravel()[: on_noise.shape[0]]
            own = self._precision([j], known)
            noise[:known, j] = own.covariances(pull[None, :, None], np.ones((1, known), bool)).flat
        Z += bridged(noise, model.persistence)
        for j, w in self.structure.weights.items():
            Z[:, j] = aggregated(Z[:, j], w)
        return Z

    def variances(self, series: Array, on_values: Array, on_state: Array, on_noise: Array) -> Array:
        """Of the errors in weighted sums, as series x sums.

        `on_values` weighs each series' latent values on the last dates, and is dates x sums.
        `on_state` weighs the last `lags` dates' factors, and is series x sums x (lags k).
        `on_noise` weighs each series' last noise, and is series x sums.
        """
        first, lags = len(self.latent) - len(on_values), self.model.lags
        C, own, _ = self._on_nodes(series, on_values, on_noise)
        state = on_state.transpose(2, 0, 1).reshape(lags, -1, *own.shape)
        C[len(on_values) - lags : len(on_values)] += state
        common = self.smoothed.forms(C.reshape(*C.shape[:2], -1), first)
        return np.maximum(own + common.reshape(own.shape), 0)

    def influence(self, j: int, on_values: Array) -> Array:
        """How the mean of a weighted sum of series j's latent values moves with each cell."""
        model, periods, gaps = self.model, len(self.latent), np.isnan(self.latent)
        C, _, direct = self._on_nodes(np.array([j]), on_values[:, None], np.zeros((1, 1)))
        x = self.smoothed.solved(C[:, :, 0, 0])
        common = bridged(np.where(gaps, np.nan, x[:periods] @ model.loadings.T), model.persistence)
        weights = self._precision(slice(None), periods).times(common.T[:, :, None])[:, :, 0].T
        weights[:, j] += direct[0, :, 0]
        weights[gaps] = 0
        if slow := self.slow:
            on_changes = x[periods:].ravel()[: len(slow.dates)]
            weights[slow.dates, slow.series[slow.owners]] = slow.on_values(model).T @ on_changes
        return weights

    def _on_nodes(self, series: Array, on_values: Array, on_noise: Array) -> tuple[Array, ...]:
        """The sums' weights on the filter's nodes, the variance that these leave, and the weights
        on the series' seen cells, which give its noise once the factors are known."""
        count, k = len(on_values), self.model.k
        a = np.tile(on_values, (len(series), 1, 1))
        a[:, -1] += on_noise
        Q = self._precision(series, count)
        u = Q.covariances(a, np.isnan(self.latent[-count:, series]).T)
        direct = a - Q.times(u)
        C = np.einsum("ntc,na->tanc", on_values - direct, self.model.loadings[series])
        if slower := [(i, j) for i, j in enumerate(series.tolist()) if j in self._on_noise]:
            border = np.zeros((self.smoothed.multipliers.size, *on_noise.shape))
            for i, j in slower:  # such a sum spans all the dates
                border[: self._on_noise[j].shape[0], i] = -self._on_noise[j] @ u[i]
            C = np.concatenate([C, border.reshape(-1, k, *on_noise.shape)])
        return C, np.einsum("ntc,ntc->nc", a, u), direct

    def _precision(self, series: Array | list[int] | slice, periods: int) -> Precision:
        return Precision(self.model.persistence[series], self.model.noise[series], periods)
