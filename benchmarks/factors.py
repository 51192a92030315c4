"""Dynamic factor models against statsmodels and simple methods."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from statsmodels.tsa.api import DynamicFactorMQ

import dyads
from benchmarks.panels import PANELS
from benchmarks.timing import best_time, heading, row, timed

PLAIN = {"transform": "level", "seasonal": False, "outliers": "keep"}  # so that likelihoods compare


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
        ours = partial(dyads.factor_model, X, 4, lags=2, noise=noise, **PLAIN)
        own, (seconds, loglik) = best_time(ours), timed(partial(peer_loglik, X, noise), 1)
        times = f"{own:.2f} s", f"{seconds:.1f} s", f"{seconds / own:.0f}x"
        row(f"{noise}, {periods} x {series}", *times, f"{ours().loglik:,.0f} and {loglik:,.0f}")


def mixed():
    """Monthly series and two quarterly growth rates, in three blocks, with AR(1) noise."""
    X = pd.DataFrame(panel(384, 25, 3), pd.period_range("1985-01", periods=384, freq="M"))
    X, slower = X.rename(columns=str), ["1", "14"]
    sums = lfilter([1, 2, 3, 2, 1], 3, X[slower].fillna(0), axis=0)
    X[slower] = np.where((X.index.month % 3 == 0)[:, None], sums, np.nan)
    blocks = {"all": list(X), "first": list(X)[:12], "second": list(X)[12:]}
    options = {"noise": "ar1", "blocks": blocks, "aggregation": "growth", **PLAIN}
    ours = partial(dyads.factor_model, X, lags=1, **options)

    def peer():
        members = {name: [block for block in blocks if name in blocks[block]] for name in X}
        quarters = X[slower].groupby(X.index.asfreq("Q")).last()
        model = DynamicFactorMQ(X.drop(columns=slower), endog_quarterly=quarters, factors=members)
        with warnings.catch_warnings(action="ignore"):
            return model.fit(disp=False).llf

    heading("mixed frequencies", "dyads", "DynamicFactorMQ", "ratio", "log likelihoods")
    own, (seconds, loglik) = best_time(ours), timed(peer, 1)
    times = f"{own:.2f} s", f"{seconds:.1f} s", f"{seconds / own:.0f}x"
    row("384 x 25, 3 blocks", *times, f"{ours().loglik:,.0f} and {loglik:,.0f}")


def growth():
    heading("k = 4, lags = 2", "670 x 134", "10 times the series", "10 times the dates")
    for noise in "white", "ar1":
        fit = partial(dyads.factor_model, k=4, lags=2, noise=noise)
        shapes = (670, 134), (670, 1340), (6700, 134)
        base, *more = (best_time(partial(fit, panel(*shape)), 2) for shape in shapes)
        row(noise, f"{base:.2f} s", *(f"{seconds / base:.1f}x" for seconds in more))


def simple_forecasts(past, steps, season):
    """Worked out here, so that they owe nothing to `backtest`."""
    h, x, mean = np.arange(1, steps + 1)[:, None], past.ffill().to_numpy(), past.mean().to_numpy()
    first = past.notna().to_numpy().argmax(axis=0)
    slope = (x[-1] - past.bfill().to_numpy()[0]) / (len(x) - 1 - first)
    pairs = [pd.concat([s.shift(), s], axis=1).dropna().to_numpy().T for _, s in past.items()]
    (r, constant), path = np.transpose([np.polyfit(*pair, 1) for pair in pairs]), [x[-1]]
    for _ in range(steps):
        path.append(constant + r * path[-1])
    made = {"last value": x[-1] + 0 * h, "mean": mean + 0 * h, "drift": x[-1] + h * slope}
    made["AR(1)"] = np.array(path[1:])
    return made | ({"last season": x[(h[:, 0] - 1) % season - season]} if season > 1 else {})


def scored(panel, season, steps, fits=4):
    """The default's error over each simple method's for the median series, and its coverage.

    The origins cover the last third of the dates, and the model is fitted four times on the way.
    """
    span = np.arange(len(panel) - len(panel) // 3, len(panel) - steps + 1)
    origins = span[np.unique(np.linspace(0, len(span) - 1, 24).astype(int))]
    errors, inside = {}, []
    for group in np.array_split(origins, min(fits, len(origins))):
        model = dyads.factor_model(panel.iloc[: group[0]], lags=1)
        for origin in group:
            later = panel.iloc[group[0] : origin]
            ahead = (model.update(later) if len(later) else model).forecast(steps)
            truth = panel.to_numpy(float)[origin : origin + steps]
            made = {"dyads": ahead.mean} | simple_forecasts(panel.iloc[:origin], steps, season)
            for name, values in made.items():
                errors.setdefault(name, []).append(values - truth)
            inside.append(((ahead.lower <= truth) & (truth <= ahead.upper))[~np.isnan(truth)])
    sizes = {name: np.sqrt(np.nanmean(np.square(x), axis=(0, 1))) for name, x in errors.items()}
    own = sizes.pop("dyads")
    return {name: np.median(own / x) for name, x in sizes.items()}, np.concatenate(inside).mean()


def defaults():
    methods = "last value", "mean", "drift", "AR(1)", "last season"
    heading("panel", "dates x series", "steps", *methods, "the best", "90% intervals cover")
    for name, (load, season, steps) in PANELS.items():
        with warnings.catch_warnings(action="ignore"):
            ratios, coverage = scored(table := load(), season, steps)
        cells = [f"{ratios[method]:.2f}" if method in ratios else "" for method in methods]
        shape = "{:,} x {}".format(*table.shape)
        row(name, shape, steps, *cells, f"{max(ratios.values()):.2f}", f"{coverage:.0%}")


SECTIONS = {
    "factors": against_statsmodels,
    "factors-defaults": defaults,
    "factors-mixed": mixed,
    "factors-growth": growth,
}
