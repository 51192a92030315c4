"""Dynamic factor models against statsmodels, their growth, and the cost of choosing the rank."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from statsmodels.tsa.api import DynamicFactorMQ

import dyads
from benchmarks import workloads
from benchmarks.timing import best_time, heading, row, timed


def panel(periods, series, k=4):
    """Persistent factors and noise, with late starts, a ragged end and 1% of cells missing."""
    g = np.random.default_rng(0)
    factors = lfilter([1], [1, -0.6, -0.15], g.normal(size=(periods, k)), axis=0)
    noise = lfilter([1], [1, -0.3], g.normal(size=(periods, series)), axis=0)
    X = factors @ g.normal(size=(k, series)) + noise * g.uniform(1, 4, series)
    X[g.random(X.shape) < 0.01] = X[: periods // 5, ::20] = X[-1, ::3] = np.nan
    return X


def peer_loglik(X, noise):
    monthly = pd.DataFrame(X, pd.period_range("1960-01", periods=len(X), freq="M"))
    options = {"factor_multiplicities": 4, "factor_orders": 2, "idiosyncratic_ar1": noise == "ar1"}
    with warnings.catch_warnings(action="ignore"):
        return DynamicFactorMQ(monthly.rename(columns=str), **options).fit(disp=False).llf


def against_statsmodels():
    """The peer runs once, on one thread, which suits it best. It also fits its initial state,
    which is worth a little likelihood: most with AR(1) noise, where each series has a state."""
    heading("k = 4, lags = 2", "dyads", "DynamicFactorMQ", "ratio", "log likelihoods")
    for noise, periods, series in ("white", 670, 134), ("ar1", 670, 60):
        X = panel(periods, series)
        ours = partial(dyads.factor_model, X, 4, lags=2, noise=noise)
        own, (seconds, loglik) = best_time(ours), timed(partial(peer_loglik, X, noise), 1)
        times = f"{own:.2f} s", f"{seconds:.1f} s", f"{seconds / own:.0f}x"
        row(f"{noise}, {periods} x {series}", *times, f"{ours().loglik:,.0f} and {loglik:,.0f}")


def growth():
    heading("k = 4, lags = 2", "670 x 134", "10 times the series", "10 times the dates")
    for noise in "white", "ar1":
        fit = partial(dyads.factor_model, k=4, lags=2, noise=noise)
        shapes = (670, 134), (670, 1340), (6700, 134)
        base, *more = (best_time(partial(fit, panel(*shape)), 2) for shape in shapes)
        row(noise, f"{base:.2f} s", *(f"{seconds / base:.1f}x" for seconds in more))


def rank():
    heading("table", "`choose_rank`", "k", "over `pca` at that k")
    for name, X in {
        "dense 670 x 134": np.nan_to_num(panel(670, 134)),
        "dense 100,000 x 300": workloads.tall(100_000),
        "sparse 100,000 x 20,000": workloads.documents(),
    }.items():
        k = max(dyads.choose_rank(X).k, 1)
        own, plain = timed(partial(dyads.choose_rank, X))[0], best_time(partial(dyads.pca, X, k), 1)
        row(name, f"{own:.2f} s", k, f"{own / plain:.1f}x")


SECTIONS = {"factors": against_statsmodels, "factors-growth": growth, "rank": rank}
