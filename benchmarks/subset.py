"""Best subset beside R's leaps, abess and the lasso, and how far proofs reach in a minute."""

import itertools
import shutil
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LassoCV

import dyads
from benchmarks.races import COLUMNS, race
from benchmarks.timing import heading, row, timed

LEAPS = """
fit <- leaps::regsubsets(V1 ~ ., read.table(commandArgs(TRUE)), nvmax = 8, really.big = TRUE)
cat(format(summary(fit)$rss[8], digits = 12))
"""


def diabetes_terms():
    """Ten measurements of 442 patients, their 45 products, and the squares of all but sex."""
    X, y = load_diabetes(return_X_y=True)
    pairs = [p for p in itertools.combinations_with_replacement(range(10), 2) if p != (1, 1)]
    return np.column_stack([X, *(X[:, i] * X[:, j] for i, j in pairs)]), y


def planted(n, p, k, rho, signal_to_noise):
    """Neighbouring columns correlate by rho, and k evenly spaced ones have the coefficient 1."""
    g = np.random.default_rng(0)
    X = g.normal(size=(n, p))
    for j in range(1, p):
        X[:, j] = rho * X[:, j - 1] + (1 - rho**2) ** 0.5 * X[:, j]
    support = np.linspace(0, p - 1, k).astype(int)
    signal = X[:, support].sum(axis=1)
    return X, signal + signal.std() / signal_to_noise**0.5 * g.normal(size=n), support


def against_leaps():
    X, y = diabetes_terms()

    def ours():
        path = dyads.subset_path(X, y, 8)
        return path.rss[-1] if path.certificate.status == "optimal" else np.nan

    least = ours()
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(file := Path(folder, "diabetes.txt"), np.c_[y, X])
        race(
            "`subset_path`, diabetes with 64 terms, sizes 1 to 8, each proven",
            ours,
            {"R leaps": lambda: float(subprocess.check_output(["Rscript", "-e", LEAPS, file]))},
            lambda rss: abs(rss - least) < 1e-8 * least,
            thread_limits=(None,),
        )


def against_abess():
    from abess import LinearRegression

    X, y, support = planted(1000, 20_000, 20, 0.7, 20)
    peer = LinearRegression(support_size=[20], thread=0)
    race(
        "`best_subset`, 1,000 x 20,000, k = 20, no proof",
        lambda: dyads.best_subset(X, y, 20, time_limit=0).support,
        {"abess": lambda: np.flatnonzero(peer.fit(X, y).coef_)},
        lambda found: dyads.regress(X[:, found], y).rss <= dyads.regress(X[:, support], y).rss,
    )


def against_the_lasso():
    """Errors are on 500 new rows, over the variance of the noise."""
    heading("rows x columns, true size", "dyads", "its error", "LassoCV", "its error")
    for n, p, k in (100, 1000, 8), (100, 1000, 40), (300, 10_000, 15), (5000, 200, 20):
        X, y, support = planted(n + 500, p, k, 0.5, 4)
        noise, cells = np.var(y - X[:, support].sum(axis=1)), []
        for fit in partial(dyads.subset_path, ridge="auto"), LassoCV().fit:
            with warnings.catch_warnings(action="ignore"):
                seconds, model = timed(partial(fit, X[:n], y[:n]))
            error = np.mean((model.predict(X[n:]) - y[n:]) ** 2) / noise
            cells += [f"{seconds:.2g} s", f"{error:.2f}"]
        row(f"{n:,} x {p:,}, {k}", *cells)


def races():
    heading(*COLUMNS)
    has_leaps = ["Rscript", "-e", "library(leaps)"]
    if shutil.which("Rscript") and not subprocess.run(has_leaps, capture_output=True).returncode:
        against_leaps()
    else:
        row("`subset_path`", "", "needs R with leaps (r-cran-leaps on Debian)", "", "")
    against_abess()


def proof(name, call):
    """One row: the time of a search under the default limit, and what it proved."""
    with warnings.catch_warnings(action="ignore", category=dyads.ConvergenceWarning):
        seconds, answer = timed(call)
    proven = answer.certificate.status == "optimal"
    row(name, f"{seconds:.2g} s", "optimal" if proven else f"gap {answer.certificate.gap:.1%}")


def reach_cases():
    for k in (12, 16, 20, 22, 24, 26, 28, 32, 40):
        yield f"diabetes with 64 terms, k = {k}", partial(dyads.best_subset, *diabetes_terms(), k)
    for p in (40, 50, 60):
        X, y, _ = planted(500, p, 10, 0.8, 1)
        yield f"500 x {p}, all sizes", partial(dyads.subset_path, X, y)
    for k, ridge in ((5, 3), (10, 30), (10, 10), (10, 5)):
        X, y, _ = planted(100, 1000, k, 0.5, 5)
        name = f"100 x 1,000, k = {k}, ridge {ridge}"
        yield name, partial(dyads.best_subset, X, y, k, ridge=ridge)


def reach():
    X, y, _ = planted(100, 1000, 10, 0.5, 5)
    with warnings.catch_warnings(action="ignore"):  # compiles both kinds of search
        dyads.best_subset(X, y, 10, ridge=10, time_limit=0.5)
        dyads.best_subset(*diabetes_terms(), 8)
    heading("problem", "time", "proven")
    for name, call in reach_cases():
        proof(name, call)


SECTIONS = {"subset": races, "subset-reach": reach, "subset-tuned": against_the_lasso}
