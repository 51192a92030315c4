"""Least squares and regression beside LAPACK, statsmodels and LSMR."""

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


def dense():
    heading(*COLUMNS)
    dense_race("`lstsq`, 300,000 x 300", *tall_problem())
    dense_race("`lstsq`, the same with 5 dependent columns", *tall_problem(dependent=5))
    regression_race("`regress` with standard errors, 200,000 x 100", *tall_problem(200_000, 100))


def sparse():
    heading(*COLUMNS)
    uniform = workloads.scattered(500_000, 100_000, 10)
    sparse_race("`lstsq`, 1,000,000 x 100,000, 10 entries a row", uniform)


SECTIONS = {"lstsq": dense, "lstsq-sparse": sparse}
