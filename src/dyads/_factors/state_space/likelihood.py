"""The likelihood of a standardised panel under a dynamic model, and its gradient.

For the gradient from one pass of the smoother, see Koopman and Shephard (1992).
"""

from dataclasses import dataclass

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.memory import require_memory
from dyads._base.progress import Meter
from dyads._factors.state_space.aggregates import Aggregates
from dyads._factors.state_space.autoregression import Autoregression, FactorScore
from dyads._factors.state_space.collapse import SeriesScore, reach_of, runs_of
from dyads._factors.state_space.kalman import Smoothed, Ties, envelope, smooth
from dyads._factors.state_space.parameters import FLOOR, Parameters, Structure

_MOST_WORK = 2e10  # multiply-adds in one pass of the filter
_EASY_WORK = 1e9
_LEAST_SHARE = 1e-5
_PLAIN, _NO_DATES = Structure(), np.zeros(0, int)


@dataclass(frozen=True)
class Evaluation:
    model: Parameters
    prior: Autoregression
    smoothed: Smoothed
    loglik: float
    objective: float  # less the penalty that floors the variances
    rounding: float  # of those two


class Likelihood:
    """Holds what depends only on the data."""

    def __init__(
        self, Z: Array, k: int, lags: int, ar1: bool, meter: Meter, structure: Structure = _PLAIN
    ) -> None:
        self.members, self.meter, self.fast, self.slow = structure.members, meter, Z, None
        if structure.weights:
            self.fast, self.slow = Z.copy(), Aggregates(Z, structure.weights, k, ar1)
            self.fast[:, self.slow.series] = np.nan
        reach, after = (self.slow.reach, self.slow.after) if self.slow else (_NO_DATES, _NO_DATES)
        places, counts = envelope(np.r_[reach_of(self.fast, ar1), reach], lags, after)
        _require_room(_states(counts), Z.shape, k, lags)
        self.ties = Ties.of(places, counts, len(Z), lags)
        self.runs = runs_of(self.fast, self.ties, ar1)
        if self.slow:
            self.slow.place(self.ties)
        self.counts = np.count_nonzero(~np.isnan(Z), axis=0)
        self.cells = int(np.sum(self.counts))

    def at(self, model: Parameters) -> Evaluation:
        """One pass of the filter and smoother. Raises LinAlgError if the model is not one.

        With the factors' prior covariance P, and their precision H and information vector b given
        the data, -2 loglik is ``log det P + log det H - b' H^-1 b`` plus the series' own terms.
        """
        ties, k = self.ties, model.k
        self.meter.passes += 1
        prior = Autoregression(model, ties.periods)
        H, b = np.zeros((ties.size, k, k)), np.zeros((len(ties.places), k))
        prior.precision(ties.band(H))
        own = sum(runs.collapse(model, H, b[: ties.periods]) for runs in self.runs)
        own += self.slow.collapse(model, H, b) if self.slow else 0
        smoothed = smooth(ties, H, b)
        loglik = -(own + prior.log_det + smoothed.log_det - smoothed.explained) / 2
        if not np.isfinite(loglik):
            raise np.linalg.LinAlgError("The filter met a variance that is not positive.")
        weight = sum(float(runs.counts @ runs.errors(model)[1]) for runs in self.runs)
        weight += self.slow.precision(model).sum() if self.slow else 0
        penalty = prior.penalty + FLOOR * weight / 2
        rounding = 16 * np.finfo(float).eps * (penalty / FLOOR + self.cells)
        return Evaluation(model, prior, smoothed, float(loglik), loglik - penalty, rounding)

    def score(self, point: Evaluation) -> "LikelihoodScore":
        """By Fisher's identity, the gradient is that of the expected complete log likelihood."""
        series = SeriesScore(*point.model.loadings.shape)
        for runs in self.runs:
            runs.score(point.model, point.smoothed, series)
        if self.slow:
            self.slow.score(point.model, point.smoothed, series)
        factors = point.prior.score(point.smoothed)
        if self.members is not None:
            factors = _within_blocks(series, factors, self.members)
        return LikelihoodScore(point, series, factors, self.counts)


def _within_blocks(series: SeriesScore, factors: FactorScore, members: Array) -> FactorScore:
    """Take the fixed zeros out of the gradient and the information, so that no step moves them."""
    own = np.eye(k := members.shape[1])
    lags = len(factors.lagged) // k
    series.by_loadings *= members
    series.of_loadings *= members[:, :, None] & members[:, None]
    series.of_loadings += own * ~members[:, None]
    return FactorScore(
        factors.by_transition * np.tile(own, lags),
        factors.by_shocks * own,
        factors.lagged * np.tile(own, (lags, lags)),
        factors.leverage * own,
    )


class LikelihoodScore:
    """The gradient of the objective, and the step that EM makes of a gradient.

    EM divides by the information that known factors would give. Where the factors merely follow
    one series, or the data says little about one shock, that is far too much, and EM crawls.
    Each block is therefore reduced to the share that is really learnt: one less its leverage.
    """

    def __init__(self, point: Evaluation, series: SeriesScore, factors: FactorScore, counts: Array):
        self.model = model = point.model
        self.ar1, self.windows, self.counts = model.fisher_z.size > 0, point.prior.windows, counts
        self.gradient = Parameters(
            series.by_loadings,
            2 * series.by_variance / model.noise,
            series.by_fisher_z if self.ar1 else model.fisher_z,
            factors.by_transition,
            factors.by_shocks,
        ).flat()
        self.share = np.maximum(1 - series.leverage / counts, _LEAST_SHARE)
        self.loadings = np.linalg.inv(series.of_loadings) / self.share[:, None, None]
        self.coupling = series.of_both / (counts / 2)  # of log variance with artanh persistence
        self.fisher_z = np.maximum(series.of_fisher_z - self.coupling * series.of_both, 0) + 1
        values, vectors = np.linalg.eigh(factors.leverage)
        root = model.shocks @ vectors / np.sqrt(np.maximum(1 - values, _LEAST_SHARE))
        self.shocks, self.lagged = root @ root.T, np.linalg.inv(factors.lagged)

    def step(self, vector: Array) -> Array:
        """The inverse information times a flat gradient."""
        g, half = self.model.like(vector), self.model.noise / 2
        log_variance, fisher_z = g.noise * half / (self.counts / 2), g.fisher_z
        if self.ar1:
            fisher_z = (g.fisher_z - self.coupling * g.noise * half) / self.fisher_z
            log_variance = log_variance - self.coupling * fisher_z
            fisher_z = fisher_z / self.share
        return Parameters(
            np.einsum("nab,nb->na", self.loadings, g.loadings),
            log_variance * half / self.share,
            fisher_z,
            self.shocks @ g.transition @ self.lagged,
            self.shocks @ g.shocks / (2 * self.windows),
        ).flat()

    @property
    def gain(self) -> float:
        """What that step would add to the objective, if the information were its curvature."""
        return abs(float(self.gradient @ self.step(self.gradient))) / 2


def affords_ar1(Z: Array, k: int, lags: int) -> bool:
    """Whether the gaps that AR(1) noise must bridge leave a pass of the filter quick."""
    counts = envelope(reach_of(Z, True), lags, _NO_DATES)[1]
    return _work(_states(counts), k, lags) < _EASY_WORK


def _states(counts: Array) -> Array:
    """How many blocks the filter holds at each node."""
    nodes = np.arange(len(counts))
    return (np.cumsum(np.bincount(nodes + 1 - counts, minlength=len(nodes))) - nodes).astype(float)


def _work(states: Array, k: int, lags: int) -> float:
    return float((states @ states + 30.0 * lags**3) * (k + -k % 4) ** 2 * k)


def _require_room(states: Array, shape: tuple[int, ...], k: int, lags: int) -> None:
    remedy = 'Use fewer factors, lags or slower series, or noise="white" if long gaps overlap.'
    job = f"A dynamic model of {k:,} factors over {shape[0]:,} dates"
    if _work(states, k, lags) > _MOST_WORK:
        raise InputError(
            f"{job} needs up to {int(states.max() - 1) * k:,} states at once, which is more than "
            f"the filter's limit of {_MOST_WORK:.0e} operations a pass allows. {remedy}"
        )
    require_memory(96.0 * (states.sum() * (k + -k % 4) ** 2 + shape[1] * k * k), job, remedy)
