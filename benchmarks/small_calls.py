"""Common calls on the small tables that ship with scikit-learn, as ratios to the usual tool."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn import datasets, decomposition, linear_model
from statsmodels.api import OLS, add_constant

import dyads
from benchmarks.speed_map import timed
from benchmarks.timing import heading, row
from dyads import estimators

TABLES = ("iris", "wine", "diabetes", "breast_cancer", "digits")


def pairs(X, y):
    """By name, our call and the peer's."""
    frame = pd.DataFrame(X).add_prefix("x")

    def scores(data, *arguments, kind="PCA", **options):
        def call(home):
            return getattr(home, kind)(*arguments, **options).fit_transform(data)

        return [partial(call, home) for home in (estimators, decomposition)]

    return {
        "`PCA(2)`": scores(X, 2),
        "`PCA(2)` of a frame": scores(frame, 2),
        "`PCA(0.95)`": scores(X, 0.95),
        "`PCA()`": scores(X),
        "`TruncatedSVD(2)`": scores(X, 2, kind="TruncatedSVD"),
        "`LinearRegression`": [
            partial(home.LinearRegression().fit, X, y) for home in (estimators, linear_model)
        ],
        "`regress` of a frame, with p-values": [
            lambda: dyads.regress(frame, y).p_values,
            lambda: OLS(y, add_constant(frame)).fit().pvalues,
        ],
        "`lstsq`": [partial(home.lstsq, X, y) for home in (dyads, np.linalg)],
    }


def common_calls():
    tables = [getattr(datasets, f"load_{name}")(return_X_y=True) for name in TABLES]
    races = [pairs(X, y.astype(float)) for X, y in tables]
    heading("call", *TABLES)
    with warnings.catch_warnings(action="ignore"):
        for name in races[0]:
            rounds = [[[timed(call)[0] for call in race[name]] for race in races] for _ in range(3)]
            row(name, *(f"{peer / own:.2f}" for own, peer in np.min(rounds, axis=0)))
