"""The routes that skip the SVD or the set-up, and their way back to the general one."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import dyads
from dyads._base.progress import Meter
from dyads._lstsq import shifted
from dyads.estimators import LinearRegression
from support.matrices import rng, with_spectrum


@pytest.mark.parametrize(("rows", "method"), [(220, "lu"), (250, "gram")])
@pytest.mark.parametrize("dtype", [float, complex])
def test_a_clear_rank_needs_no_svd(rows, method, dtype):
    A = with_spectrum(0, rows, 220, np.geomspace(1, 1e-2, 220), dtype) * np.geomspace(1, 1e6, 220)
    b, sizes = rng(1).normal(size=(rows, 2)), np.linalg.norm(A, axis=0)
    fit = dyads.lstsq(A, b)
    assert (fit.certificate.method, fit.certificate.status, fit.rank) == (method, "optimal", 220)
    assert_allclose(fit.x * sizes[:, None], np.linalg.lstsq(A / sizes, b)[0], atol=1e-10)
    assert_allclose(fit.condition, np.linalg.cond(A / sizes), rtol=0.05)
    assert fit.null_space().shape == (220, 0)


@pytest.mark.parametrize("rows", [110, 130])
def test_a_doubtful_rank_gets_its_svd(rows):
    A, b = with_spectrum(2, rows, 110, np.linspace(2, 1, 109)), rng(3).normal(size=rows)
    fit = dyads.lstsq(A, b)
    assert (fit.rank, fit.certificate.status) == (109, "optimal")
    assert_allclose(fit.x, np.linalg.pinv(A, rtol=1e-10) @ b, atol=1e-10)


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([0, 1e-9, 1e-4, 1]))
def test_the_plain_certificate_bounds_the_excess_of_any_answer(seed, intercept, spoil):
    g = rng(seed)
    A, b, w = g.normal(3, 1, (30, 4)).cumsum(axis=1), g.normal(5, 1, 30), g.uniform(0.5, 1.5, 30)
    M = np.c_[np.ones((30, int(intercept))), A] * w[:, None] ** 0.5
    best = np.linalg.lstsq(M, b * w**0.5)[0]
    x = best * (1 + spoil * g.normal(size=len(best)))
    system = shifted.Shifted(A, b[:, None], w, intercept, Meter())
    verdict = shifted.judge(system, x[-4:], x[0] * intercept, 1e-8)
    assert verdict.excess[0] >= np.linalg.norm(M @ (x - best))
    assert_allclose(verdict.misfit, np.linalg.norm(b * w**0.5 - M @ x))
    assert spoil < 1e-4 or verdict.error > 1e-8
    assert spoil or max(verdict.error, verdict.worst_gap) < 1e-8


@pytest.mark.filterwarnings("ignore::dyads.DataWarning")
@pytest.mark.parametrize("dependent", [False, True])
def test_each_of_many_targets_gets_the_result_that_it_would_alone(dependent):
    g = rng(4)
    X, Y = g.normal(size=(3000, 5)), g.normal(size=(3000, 40)) * np.geomspace(1, 1e6, 40) + 3
    X[:, 4] = X[:, 0] if dependent else X[:, 4]
    model, alone = LinearRegression().fit(X, Y), dyads.regress(X, Y[:, 17].copy())
    Y[:] = 0
    fit = model.result_[17]
    for name in "coef", "std_errors", "fitted", "intercept", "r2", "aic":
        assert_allclose(getattr(fit, name), getattr(alone, name), rtol=1e-10)
    assert_allclose(fit.certificate.objective, alone.rss)
    assert fit.notes == alone.notes
    assert len(pickle.loads(pickle.dumps(LinearRegression().fit(X, Y[:, :2]))).result_) == 2


def test_sparse_rows_of_a_few_entries():
    g, n = rng(5), 17_000
    cells = np.repeat(np.arange(3 * n), 3), g.integers(0, n, 9 * n)
    A = sp.vstack([sp.csr_array((g.normal(size=9 * n), cells), (3 * n, n)), sp.eye_array(n)], "csr")
    b, w = g.normal(size=4 * n), g.uniform(0.5, 2, 4 * n)
    for weights in None, w:
        roots = np.ones(4 * n) if weights is None else w**0.5
        fit = dyads.lstsq(A, b, weights=weights)
        expected = sp.linalg.lsqr(sp.diags_array(roots) @ A, roots * b, 0, 1e-13, 1e-13)[0]
        assert (fit.certificate.status, fit.rank) == ("optimal", n)
        assert np.linalg.norm(fit.x - expected) < 1e-8 * np.linalg.norm(expected)


@pytest.mark.parametrize("shape", [(30, 3), (40, 90), (100, 100), (130, 100)])
@pytest.mark.parametrize("types", ["dD", "fF", "Dd", "DD", "ld", "fd"])
@pytest.mark.parametrize("responses", [(), (9,)])
def test_every_route_takes_mixed_types(shape, types, responses):
    def drawn(size, kind):
        real, imaginary = 9 * np.random.default_rng(len(kind) + sum(size)).normal(size=(2, *size))
        return (real + 1j * imaginary if kind.isupper() else real).astype(kind)

    A, b = drawn(shape, types[0]), drawn((shape[0], *responses), types[1])
    x, exact = dyads.lstsq(A, b).x, np.linalg.lstsq(A.astype(complex), b)[0]
    assert np.linalg.norm(x - exact) <= 1e4 * np.finfo(x.dtype).eps * np.linalg.norm(exact)
