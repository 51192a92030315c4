"""The same call with either import: `dyads.estimators` against scikit-learn's own classes."""

import numpy as np
from sklearn import decomposition, linear_model

from benchmarks import workloads
from benchmarks.timing import best_time, heading, row, timed
from dyads import estimators


def race(name, kind, home, arguments, *data):
    ours, theirs = (getattr(module, kind)(**arguments) for module in (estimators, home))
    own, peer = best_time(lambda: ours.fit(*data), 2), timed(lambda: theirs.fit(*data))[0]
    attribute = "coef_" if kind == "LinearRegression" else "singular_values_"
    found, expected = getattr(ours, attribute), getattr(theirs, attribute)
    difference = np.abs(found - expected).max() / np.abs(found).max()
    row(name, f"{own:.2f} s", f"{peer:.2f} s", f"{peer / own:.1f}x", f"{difference:.0e}")


def against_scikit_learn():
    heading("fit", "dyads", "scikit-learn", "ratio", "largest relative difference")
    random = np.random.default_rng(0)
    X = random.standard_normal((400_000, 100)) * np.geomspace(10, 1, 100)
    y = X @ random.standard_normal(100) + random.standard_normal(len(X))
    race("`LinearRegression()`, 400,000 x 100", "LinearRegression", linear_model, {}, X, y)
    race("`PCA(10)`, 400,000 x 100", "PCA", decomposition, {"n_components": 10}, X)
    X = workloads.dense()
    race("`PCA(20)`, 20,000 x 4,000", "PCA", decomposition, {"n_components": 20}, X)
    X, arguments = workloads.documents(), {"n_components": 50}
    race("`TruncatedSVD(50)`, sparse 100,000 x 20,000", "TruncatedSVD", decomposition, arguments, X)
