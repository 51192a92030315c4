"""One small result of each kind. Run as a program, it saves those that the last format lacks.

The files in tests/saved stand for what users have saved. They must open in every later release, so
none is ever written again, and the data below never changes.
"""

import datetime
import functools
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import dyads

SAVED = Path(__file__).parents[1] / "saved"
FORMATS = ("format-1", "format-2")
COLUMNS = ["a", "b", "c", "d"]

_t = np.arange(24.0)
X = np.c_[np.sin(_t / 2), np.cos(_t / 3)] @ [[3, 2, -1, 1], [1, -2, 2, 0.5]] + [10, 0, 5, 1]
X += 0.3 * np.sin(np.outer(_t + 1, [7.1, 11.3, 17.9, 23.7]) ** 2)
Y = X @ [2, 0, -1, 0] + 0.1 * np.cos(_t**2)
GAPPY = np.where(np.arange(X.size).reshape(X.shape) % 11 == 3, np.nan, X)
DATES = [datetime.date(2020 + i // 12, i % 12 + 1, 1) for i in range(len(X))]


def frame(values=X, names=COLUMNS, **labels):
    return pl.DataFrame({**labels, **dict(zip(names, values.T, strict=True))})


_SITES = ["north", "south", "west"] * 8
_RECIPES = {
    "svd": lambda: dyads.svd(frame()),
    "dyad": lambda: next(dyads.iter_dyads(X)),
    "low_rank": lambda: dyads.low_rank(X, 2),
    "pca": lambda: dyads.pca(frame(date=DATES, site=_SITES), 2),
    "pca_with_gaps": lambda: dyads.pca(frame(GAPPY), 2),
    "pca_mixed": lambda: dyads.pca(frame(site=_SITES), 2, categories=True, supplementary="d"),
    "pca_robust": lambda: dyads.pca(frame(), 2, robust=True),
    "robust_low_rank": lambda: dyads.robust_low_rank(frame()),
    "lstsq": lambda: dyads.lstsq(np.c_[X, X[:, 0] + X[:, 1]], Y),
    "regression": lambda: dyads.regress(frame(site=_SITES).with_columns(e=2 * pl.col("a")), Y),
    "subset": lambda: dyads.best_subset(frame(), Y, 2, n_best=2),
    "subset_path": lambda: dyads.subset_path(frame(), Y),
    "completion": lambda: dyads.complete(frame(GAPPY), 2),
    "rank_choice": lambda: dyads.choose_rank(frame()),
    "static_factors": lambda: dyads.factor_model(frame(GAPPY, date=DATES), 2),
    "dynamic_factors": lambda: dyads.factor_model(
        frame(GAPPY, date=DATES), 1, lags=1, noise="ar1", transform={"a": "log_diff"}, starts=1
    ),
    "forecast": lambda: example("dynamic_factors").forecast(3),
    "nowcast": lambda: example("dynamic_factors").nowcast("a"),
    "news": lambda: example("dynamic_factors").news(
        frame(X[:1], date=[datetime.date(2022, 1, 1)]), "a", datetime.date(2022, 2, 1)
    ),
    "backtest": lambda: example("dynamic_factors").backtest(2, origins=3, refit_every=3),
}
KINDS = list(_RECIPES)


@functools.cache
def example(kind):
    with warnings.catch_warnings(action="ignore", category=dyads.DataWarning):
        return _RECIPES[kind]()


if __name__ == "__main__":
    for kind in KINDS:
        if not (path := SAVED / FORMATS[-1] / f"{kind}.npz").exists():
            dyads.save(example(kind), path)
