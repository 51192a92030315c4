"""`positive=True` against the enumeration of supports."""

from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import linear_model

import dyads
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._lstsq import certify
from dyads._lstsq.bounds import Hints
from dyads._lstsq.measure import measure
from dyads._lstsq.problem import pose
from dyads._matrices.intake import storage_of
from dyads.estimators import LinearRegression
from support.matrices import rng

pytestmark = pytest.mark.filterwarnings("ignore::dyads.DataWarning")


def least(A, b):
    A = A / np.where(A.any(axis=0), np.linalg.norm(A, axis=0), 1)
    parts = (A[:, np.array(chosen)] for chosen in product([False, True], repeat=A.shape[1]))
    fits = ((part, np.linalg.lstsq(part, b)[0]) for part in parts)
    return min(np.sum((b - part @ x) ** 2) for part, x in fits if (x >= 0).all())


@given(
    st.integers(0, 10**6),
    st.sampled_from([(20, 5), (4, 6), (9, 1)]),
    st.sampled_from(["plain", "copies", "twins", "exact", "degenerate"]),
    st.sampled_from([np.array, sp.csr_array, np.float32]),
    st.sampled_from([0, 0, 0.3]),
    st.booleans(),
)
def test_what_it_claims_is_true(seed, shape, kind, wrap, ridge, intercept):
    g, (m, n) = rng(seed), shape
    A, w = g.normal(size=shape).cumsum(axis=1), g.uniform(0.2, 2, m)
    if kind in ("copies", "twins"):
        A[:, -1] = A[:, 0] + (kind == "twins" and wrap is not np.float32) * 1e-5 * A[:, -1]
    b = A @ np.maximum(g.normal(size=n), 0) + (kind != "exact") * (noise := g.normal(size=m))
    if kind == "degenerate":  # the zeros have no gradient
        b -= A @ np.linalg.lstsq(A * w[:, None] ** 0.5, noise * w**0.5)[0]
    A, b = wrap(A * 2.0 ** g.integers(-4, 5, n)), np.float32(b) if wrap is np.float32 else b
    fit = (dyads.regress if intercept else dyads.lstsq)(A, b, weights=w, ridge=ridge, positive=True)
    x, proof = fit.coef if intercept else fit.x, fit.certificate
    A, b, w = sp.csr_array(A).toarray().astype(float), b.astype(float), w / w.mean()
    objective = w @ (b - A @ x - (fit.intercept if intercept else 0)) ** 2 + ridge * x @ x.astype(
        float
    )
    if intercept:
        A, b = A - w @ A / m, b - w @ b / m
    best = least(np.r_[A * w[:, None] ** 0.5, ridge**0.5 * np.eye(n)], np.r_[b * w**0.5, [0] * n])
    rounding = 1e-13 * w @ b**2
    assert (proof.status, x.min() >= 0) == ("optimal", True)
    assert proof.objective == pytest.approx(objective, rel=1e-6, abs=rounding)
    assert proof.lower_bound <= best + rounding
    assert (
        proof.objective - best <= proof.gap * max(objective, proof.tolerance * w @ b**2) + rounding
    )


@pytest.mark.parametrize("spoiled", ["left out", "negative", "moved"])
def test_a_spoiled_answer_is_rejected(spoiled):
    g = rng(1)
    A = g.normal(size=(30, 3))
    b = A @ [0.1, 0.1, -0.1] + 0.01 * g.normal(size=30)
    chosen = np.array([True, spoiled != "left out", spoiled == "negative"])
    problem = pose(storage_of(A), b[:, None], None, 0.0, False, Labels(), Meter())
    x, K = np.zeros((3, 1)), np.zeros((3, chosen.sum()))
    x[chosen, 0] = np.linalg.lstsq(A[:, chosen], b)[0] * (1 + 0.01 * (spoiled == "moved"))
    K[chosen] = np.linalg.inv(np.linalg.qr((A / problem.lengths)[:, chosen], "r"))
    state = measure(problem, x / problem.units)
    verdict, _ = certify.judge_positive(problem, state, np.zeros(1), chosen, Hints(root=K), 1e-8)
    proof = certify.findings(problem, verdict, 1e-8, "qr")
    assert proof.status == "unfinished"
    assert proof.lower_bound <= least(A, b)


def test_several_targets_and_the_estimator():
    g = rng(2)
    X, Y = g.normal(size=(40, 6)).cumsum(axis=1), g.normal(size=(40, 3))
    ours, theirs = (
        kind(positive=True).fit(X, Y) for kind in (LinearRegression, linear_model.LinearRegression)
    )
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-12)
    fit = dyads.lstsq(X - X.mean(axis=0), Y, positive=True)
    assert_allclose(fit.x.T, theirs.coef_, atol=1e-12)
    assert fit.certificate.objective == pytest.approx(fit.rss.sum())
    first = ours.result_[0]
    assert np.array_equal(np.isnan(first.std_errors), first.coef == 0)
    assert np.isnan(first.p_values).all()


@pytest.mark.parametrize(("b", "method"), [([1j, 0, 0], "auto"), ([1, 0, 0], "cg")])
def test_what_it_cannot_do_is_refused(b, method):
    with pytest.raises(dyads.InputError, match="positive=True needs"):
        dyads.lstsq(np.eye(3), b, positive=True, method=method)
