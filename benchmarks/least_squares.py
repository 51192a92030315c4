"""Least squares and regression beside LAPACK, LSMR, statsmodels, scikit-learn and pyfixest."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import lsmr

import dyads
from benchmarks import workloads
from benchmarks.races import COLUMNS, race
from benchmarks.timing import heading


def close_to(expected, share):
    return lambda x: np.linalg.norm(x - expected) <= share * np.linalg.norm(expected)


def tall_problem(rows=300_000, columns=300, dependent=0):
    g = np.random.default_rng(6)
    A = g.normal(1e-3, np.geomspace(1, 1e-3, columns), (rows, columns))
    A[:, :dependent] = A[:, dependent : 2 * dependent] - A[:, 2 * dependent : 3 * dependent]
    return A, A @ g.normal(size=columns) + g.normal(size=rows)


def dense_race(name, A, b):
    peers = {
        "NumPy gelsd": lambda: np.linalg.lstsq(A, b)[0],
        "SciPy gelsy": lambda: scipy.linalg.lstsq(A, b, 1e-11, lapack_driver="gelsy")[0],
    }
    accurate = close_to(peers["NumPy gelsd"](), 1e-9)
    race(name, lambda: dyads.lstsq(A, b).x, peers, accurate, thread_limits=(None,))


def regression_race(name, X, y):
    import statsmodels.api as sm

    with_constant = sm.add_constant(X)
    peers = {
        f"statsmodels OLS, {method}": lambda method=method: (
            sm.OLS(y, with_constant).fit(method).bse[1:]
        )
        for method in ("pinv", "qr")
    }
    errors = peers["statsmodels OLS, qr"]()
    race(name, lambda: dyads.regress(X, y).std_errors, peers, close_to(errors, 1e-9), (None,))


def sparse_race(name, A):
    """The residual is orthogonal to the columns by construction, so the solution is known."""
    g = np.random.default_rng(7)
    x, noise = g.normal(size=A.shape[1]), g.normal(size=A.shape[0])
    A, b = sp.vstack([A, A], "csr"), np.r_[A @ x + noise, A @ x - noise]
    inverse = 1 / sp.linalg.norm(A, axis=0)
    unit = A @ sp.diags_array(inverse)
    peers = {"SciPy LSMR, unit columns": lambda: inverse * lsmr(unit, b, 0, 1e-10, 1e-10)[0]}
    race(name, lambda: dyads.lstsq(A, b).x, peers, close_to(x, 1e-8))


def targets_race(name, rows, columns, targets):
    from sklearn import linear_model

    from dyads.estimators import LinearRegression

    g = np.random.default_rng(8)
    X, Y = g.normal(size=(rows, columns)), g.normal(size=(rows, targets))
    peers = {"scikit-learn": lambda: linear_model.LinearRegression().fit(X, Y).coef_}
    accurate = close_to(peers["scikit-learn"](), 1e-10)
    race(name, lambda: LinearRegression().fit(X, Y).coef_, peers, accurate)


def small_race(name, X, y, calls):
    import statsmodels.api as sm

    def repeated(call):
        return lambda: [call() for _ in range(calls)][-1]

    def peer():
        return sm.OLS(y, sm.add_constant(X)).fit().pvalues[1:]

    ours = repeated(lambda: dyads.regress(X, y).p_values)
    race(name, ours, {"statsmodels OLS": repeated(peer)}, close_to(peer(), 1e-8), (None,))


def effects_race(name, rows, workers, firms, moving):
    """A worker has a usual firm, and is at any other in this share of the rows."""
    import pandas as pd
    import pyfixest

    g = np.random.default_rng(9)
    worker = g.integers(0, workers, rows)
    firm = np.where(g.random(rows) < moving, g.integers(0, firms, rows), worker % firms)
    data = pd.DataFrame(g.normal(g.normal(size=firms)[firm], size=(3, rows)).T, columns=[*"abc"])
    pay = g.normal(data.a + data.c + g.normal(size=workers)[worker])
    data = data.assign(worker=worker, firm=firm, pay=pay)
    formula, effects = "pay ~ a + b + c | worker + firm", ["worker", "firm"]

    def ours():
        return dyads.regress(data, "pay", absorb=effects, cluster="firm").std_errors

    peers = {"pyfixest": lambda: pyfixest.feols(formula, data, {"CRV1": "firm"}).se().to_numpy()}
    race(name, ours, peers, close_to(peers["pyfixest"](), 1e-4), (None,))


def regression():
    heading(*COLUMNS)
    regression_race("`regress` with standard errors, 200,000 x 100", *tall_problem(200_000, 100))
    X = np.random.default_rng(10).normal(size=(500, 9))
    small_race("`regress` with p-values, 500 x 8, 1,000 times", X[:, 1:], X[:, 0], 1000)
    targets_race("`LinearRegression`, 20,000 x 50, 300 targets", 20_000, 50, 300)
    name = "`regress`, 1,000,000 rows, 100,000 workers and 5,000 firms absorbed, clustered"
    effects_race(name, 1_000_000, 100_000, 5000, moving=0.2)


def dense():
    heading(*COLUMNS)
    dense_race("`lstsq`, 300,000 x 300", *tall_problem())
    dense_race("`lstsq`, the same with 5 dependent columns", *tall_problem(dependent=5))
    for m, n in (2000, 2000), (2200, 2000):
        g = np.random.default_rng(m)
        dense_race(f"`lstsq`, {m:,} x {n:,}", g.normal(size=(m, n)), g.normal(size=m))


def sparse():
    heading(*COLUMNS)
    uniform = workloads.scattered(500_000, 100_000, 10)
    sparse_race("`lstsq`, 1,000,000 x 100,000, 10 entries a row", uniform)


SECTIONS = {"lstsq": dense, "lstsq-sparse": sparse, "regress": regression}
