"""The routes that skip the SVD or the set-up, and their way back to the general one."""

import pickle

import mpmath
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
from support.oracles import quietly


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


@given(st.integers(0, 10**6), st.sampled_from([0, 1e-9, 1e-4, 1]))
def test_and_so_it_does_with_dependent_and_constant_columns(seed, spoil):
    g = rng(seed)
    A = np.c_[g.normal(3, 1, (30, 2)), np.eye(3)[np.arange(30) % 3], np.full(30, 0.1)]
    M, b = np.c_[np.ones(30), A], g.normal(5, 1, 30)
    best = np.linalg.pinv(M, rtol=1e-10) @ b
    x = best * (1 + spoil * g.normal(size=len(best)))
    x[0], x[-1] = x[0] + 0.1 * x[-1], 0
    system = shifted.Shifted(A, b[:, None], None, True, Meter())
    verdict = shifted.judge(system, x[1:], x[0], 1e-8, 1e-13)
    assert verdict.excess[0] >= np.linalg.norm(M @ (x - best))
    assert verdict.cutoff == 1e-13
    assert spoil < 1e-4 or verdict.error > 1e-8
    assert spoil or max(verdict.error, verdict.worst_gap) < 1e-8
    assert shifted.judge(system, x[1:], x[0], 1e-8).worst_gap == 1  # no cut-off was declared


@pytest.mark.parametrize("condition", [80, 900, 5000])
@pytest.mark.parametrize(("rows", "weighted"), [(25, False), (60, True)])
def test_nearly_dependent_columns_keep_their_digits(condition, rows, weighted):
    g = rng(condition)
    X = with_spectrum(1, rows, 4, np.geomspace(1, 1 / condition, 4)) * [1, 30, 1e3, 0.1] + 2
    y, w = X @ [3, -1, 0.01, 7] + 1e-3 * g.normal(size=rows), g.uniform(0.5, 2, rows) ** weighted
    fit = dyads.regress(X, y, weights=w if weighted else None)
    with mpmath.workdps(60):
        M, W = mpmath.matrix(np.c_[np.ones(rows), X].tolist()), mpmath.diag(w.tolist())
        inverse = (M.T * W * M) ** -1
        exact = inverse * (M.T * W * mpmath.matrix(y.tolist()))
        r = mpmath.matrix(y.tolist()) - M * exact
        errors = [float((inverse[j, j] * (r.T * W * r)[0] / (rows - 5)) ** 0.5) for j in range(5)]
    assert (fit.certificate.method, fit.certificate.status) == ("gram", "optimal")
    assert_allclose([fit.intercept, *fit.coef], list(map(float, exact)), rtol=2e-13)
    assert_allclose([fit.intercept_std_error, *fit.std_errors], errors, rtol=1e-11)


def test_blocks_of_rows_keep_those_digits_for_each_response():
    """Whole numbers, with residuals that cancel in pairs of equal rows."""
    g = rng(6)
    half = g.integers(-1000, 1000, (15_000, 1)) + g.integers(0, 2, (15_000, 3)) + 5000.0
    X, noise = np.r_[half, half], g.integers(-9, 9, (15_000, 2))
    coef = np.array([[3.0, -2, 1], [1, 40, -7]])
    model = LinearRegression().fit(X, X @ coef.T + [2, -1] + np.r_[noise, -noise])
    assert (model.result_[0].certificate.method, model.result_[0].condition > 1e3) == ("gram", True)
    assert_allclose(np.c_[model.intercept_, model.coef_], np.c_[[2, -1], coef], rtol=1e-14)


@pytest.mark.parametrize("rows", [90, 9000])
def test_dummies_and_constants_take_the_short_route(rows):
    g = rng(7)
    X = np.c_[g.normal(9, 1, (rows, 2)), np.eye(3)[np.arange(rows) % 3], np.full(rows, 0.1)]
    y = X[:, 0] + X[:, 2] + g.normal(size=rows)
    with pytest.warns(dyads.DataWarning, match="4 coefficients not estimable"):
        model = LinearRegression().fit(X, y)
    fit, centred = model.result_, X[:, :5] - X[:, :5].mean(axis=0)
    assert (fit.certificate.method, fit.certificate.status, fit.rank) == ("gram", "optimal", 4)
    assert fit.certificate.passes < 6
    assert "directions kept at a cut-off" in fit.certificate.claim
    assert list(map(str, fit.dependencies)) == ["x5 = 0.1", "x2 + x3 + x4 = 1"]
    assert_allclose(fit.coef, [*np.linalg.pinv(centred, rtol=1e-10) @ y, 0], atol=1e-12)
    assert pickle.loads(pickle.dumps(fit)).dependencies == fit.dependencies


def test_a_column_that_varies_in_one_row_is_not_constant():
    X, y = np.c_[rng(8).normal(size=500), np.full(500, 1e6)], rng(9).normal(size=500)
    X[7, 1] += 1e-1
    assert dyads.regress(X, y).rank == 2


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}])
def test_a_result_that_waits_is_that_of_the_data_as_it_was(options):
    X, y = np.c_[rng(8).normal(size=50), np.arange(50) % 2], rng(9).normal(size=50)
    X = np.c_[X, 1 - X[:, 1]] if options else X
    expected = dyads.regress(X, y, intercept=not options)
    model = LinearRegression(**options).fit(X, y)
    X[:], y[:] = rng(10).normal(size=X.shape), 0
    for name in "r2", "residuals", "fitted", "std_errors":
        assert_allclose(getattr(model.result_, name), getattr(expected, name), rtol=1e-12)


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
    U, s, Vt = dyads.svd(A, 3)
    assert_allclose(s, sp.linalg.svds(A, 3, rng=0)[1][::-1], rtol=1e-9)
    assert_allclose(A @ Vt.T, U * s, atol=1e-12)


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


@pytest.mark.parametrize("seed", range(40, 80))
def test_every_coefficient_that_is_not_estimable_has_its_equation(seed):
    g = rng(seed)
    X = g.standard_normal((50, 3)) * 10.0 ** g.integers(-9, 9, 3)
    X = np.c_[X, X[:, 0] + X[:, 1]][:, g.permutation(4)]
    fit = quietly(dyads.regress, X, g.standard_normal(50))
    assert {j for each in fit.dependencies for j in each.columns} == set(np.r_[:4][~fit.estimable])


def test_constant_weighted_responses_raise_no_numerical_warning():
    g = rng(1)
    X, w = g.normal(size=(40, 4)), g.uniform(1, 2, (3, 40))
    for weights in w:
        with pytest.warns(dyads.DataWarning):
            model = LinearRegression().fit(X, np.full((40, 2), 2.0), weights)
        assert_allclose(model.intercept_, 2)
