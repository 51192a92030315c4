"""Outlying rows: their limits, the rows that decide a plain fit, and the robust fit."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import dyads
from dyads._pca.robust.fit import _Refits
from support.matrices import rng, with_gaps


def plane(m=150, n=8, seed=0):
    """Rows near a plane, and three orthonormal directions of which two span it."""
    g = rng(seed)
    Q = np.linalg.qr(g.normal(size=(n, 3)))[0].T * n**0.25
    return g.normal(size=(m, 2)) * [4, 2.5] @ Q[:2] + g.normal(size=(m, n)), Q


def degrees(V, W):
    return np.degrees(scipy.linalg.subspace_angles(V.T, W.T).max())


SPOILERS = {
    "scattered": lambda X, Q, g: 20 * g.normal(size=X.shape),
    "at one point": lambda X, Q, g: 10 * Q[2] + 0.1 * g.normal(size=X.shape),
    "shifted": lambda X, Q, g: X + 8 * Q[2] + 15 * Q[0],
}


@pytest.mark.parametrize("shape", [(150, 8), (50, 200)], ids=str)
@pytest.mark.parametrize("kind", SPOILERS)
def test_a_fifth_of_the_rows_does_not_tilt_the_components(kind, shape):
    (X, Q), bad = plane(*shape), shape[0] // 5
    X[:bad] = SPOILERS[kind](X[:bad], Q, rng(1))
    fit = dyads.pca(X, 2, robust=True)
    assert degrees(fit.components, dyads.pca(X[bad:], 2).components) < 10
    assert fit.outlying[:bad].all()
    assert fit.outlying[bad:].mean() < 0.11
    # The certificate: this is the PCA of rows that are all within the limits.
    kept = X[fit.weights > 0]
    assert fit.certificate.status == "converged"
    assert not fit.outlying[fit.weights > 0].any()
    assert degrees(fit.components, np.linalg.svd(kept - kept.mean(axis=0))[2][:2]) < 1e-5


def test_a_fit_that_keeps_an_outlier_is_not_certified(monkeypatch):
    X = plane()[0]
    X[0] += 10
    monkeypatch.setattr(_Refits, "settled", lambda self, kept, k: self.usable)
    with pytest.warns(dyads.ConvergenceWarning, match="exceed the limits"):
        assert dyads.pca(X, 2, robust=True).certificate.status == "unfinished"


def test_order_units_storage_and_gaps_change_little():
    X = plane(80, 6)[0]
    X[:6] *= 30
    fit = dyads.pca(X, robust=True, scale=True)
    assert fit.k == 2
    assert "did not shape the components" in repr(fit)
    assert_array_equal(dyads.pca(X[::-1], robust=True, scale=True).outlying[::-1], fit.outlying)
    for other in X * 10.0 ** np.arange(6) + 7, sp.csr_array(X), X.astype("f4"):
        assert_array_equal(dyads.pca(other, 2, robust=True, scale=True).outlying, fit.outlying)
    gappy = dyads.pca(with_gaps(X, 0.03), 2, robust=True, scale=True)
    assert degrees(gappy.components, fit.components) < 10


def test_each_limit_leaves_out_one_normal_row_in_a_hundred(tmp_path):
    fit = dyads.pca(plane(20_000)[0], 2)
    assert np.mean(fit.t_squared > fit.t_squared_limit) == pytest.approx(0.01, abs=0.003)
    assert np.mean(fit.residual > fit.residual_limit) == pytest.approx(0.01, abs=0.003)
    assert "outlying row" not in repr(fit)
    dyads.save(fit, tmp_path / "m.npz", rows=False)
    assert dyads.load(tmp_path / "m.npz").residual_limit == fit.residual_limit


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rounding_is_not_outlying(dtype):
    X = (100 + rng(2).normal(size=(500, 2)) @ rng(3).normal(size=(2, 9))).astype(dtype)
    fit = dyads.pca(X, 2)
    assert not (fit.residual > fit.residual_limit).any()


def test_the_summary_names_the_rows_that_decide_a_plain_fit():
    X = pd.DataFrame(plane()[0], [f"r{i}" for i in range(150)])
    X.iloc[[3, 70, 71]] = 60 * rng(4).normal(size=(3, 8))
    for options in {}, {"whiten": True, "scale": True}:
        remark = repr(dyads.pca(X, 2, **options)).split("\n\n")[1]
        assert all(text in remark for text in ("3 outlying", "'r3'", "'r70'", "'r71'", "robust"))
    weights = np.where(np.isin(np.arange(150), [3, 70, 71]), 0, 1)
    assert "decide" not in repr(dyads.pca(X, 2, weights=weights))


def test_the_rows_shares_and_cosines():
    X, weights = plane(30)[0], rng(5).uniform(1, 2, 30)
    centred = X - np.average(X, axis=0, weights=weights)
    T = centred @ np.linalg.svd(centred * np.sqrt(weights)[:, None])[2][:2].T
    for whiten in False, True:
        fit = dyads.pca(X, 2, weights=weights, whiten=whiten)
        assert_allclose(fit.row_contributions, weights[:, None] * T**2 / (weights @ T**2))
        assert_allclose(fit.squared_cosines, T**2 / np.sum(centred**2, axis=1)[:, None])


def test_what_is_refused():
    with pytest.raises(dyads.InputError, match="at least 8 rows"):
        dyads.pca(np.eye(5), 1, robust=True)
    with pytest.raises(dyads.InputError, match="robust needs the table in memory"):
        dyads.pca(da.from_array(plane()[0]), 1, robust=True)
