"""The certificates of `lstsq` and `regress`, recomputed from the returned numbers in 150 digits."""

import warnings
from dataclasses import dataclass

import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import dyads
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._lstsq import certify
from dyads._lstsq.bounds import Hints
from dyads._lstsq.measure import measure
from dyads._lstsq.problem import pose
from dyads._matrices.intake import storage_of
from support.matrices import CONTAINERS, rng, with_spectrum

EPS = 2.0**-52

pytestmark = pytest.mark.filterwarnings("ignore::dyads.DataWarning")


def exact(X):
    """As an array of mpmath's numbers."""
    X = np.asarray(X)
    return np.vectorize(mpmath.mpmathify, [object])(X.astype(np.result_type(X, float)))


def squares(X):
    return sum(abs(value) ** 2 for value in X.ravel())


@dataclass
class Case:
    A: np.ndarray
    b: np.ndarray
    weights: np.ndarray | None = None
    ridge: float = 0.0
    intercept: bool = False
    exactly_dependent: bool = False  # so the cut-off drops nothing that could fit

    def __post_init__(self):
        """The problem as ``min |t - M x|``, with any intercept last in x."""
        m, n = self.A.shape
        with mpmath.workdps(150):
            w = exact(np.ones(m) if self.weights is None else self.weights)
            roots = np.array([[mpmath.sqrt(v * np.count_nonzero(w) / sum(w))] for v in w])
            M = roots * exact(np.c_[self.A, np.ones((m, int(self.intercept)))])
            ridge = exact(np.eye(n if self.ridge else 0, M.shape[1])) * mpmath.sqrt(self.ridge)
            self.M, self.t = np.r_[M, ridge], np.r_[roots[:, 0] * exact(self.b), [0] * len(ridge)]

    def residual(self, x):
        with mpmath.workdps(150):
            return self.t - self.M @ exact(x)

    def objective(self, x):
        return float(squares(self.residual(x)))

    def least(self):
        """By Gram-Schmidt, which skips a column only if nothing is left of it."""
        with mpmath.workdps(150):
            rest = [*self.M.T, self.t]
            for size in map(squares, self.M.T):
                q, *rest = rest
                if (left := squares(q)) > 1e-150 * size:
                    rest = [v - q * (q.conj() @ v / left) for v in rest]
            return float(squares(rest[0]))

    def unit_columns(self):
        M = self.M.astype(complex)
        sizes = np.where(M.any(axis=0), np.linalg.norm(M, axis=0), 1)
        return M / sizes, sizes

    def backward_error(self, x):
        """Karlson and Waldén's estimate, which is at most the least change of the unit columns."""
        (Z, sizes), r = self.unit_columns(), self.residual(x)
        with mpmath.workdps(150):
            gradient = (self.M.conj().T @ r).astype(complex) / sizes
        _, s, Vh = np.linalg.svd(Z, full_matrices=False)
        scale = np.hypot(s * np.linalg.norm(x * sizes), float(squares(r)) ** 0.5)
        return np.linalg.norm(Vh @ gradient / scale) if gradient.any() else 0.0

    def rivals(self):
        Z, sizes = self.unit_columns()
        return np.zeros(len(sizes)), np.linalg.lstsq(Z, self.t.astype(complex))[0] / sizes


@st.composite
def cases(draw, intercept):
    def one_of(*options):
        return draw(st.sampled_from(options))

    g, (m, n) = rng(draw(st.integers(0, 10**6))), one_of((18, 4), (6, 6), (5, 8), (9, 1), (14, 7))
    dtype = np.dtype(one_of("f8", "f4") if intercept else one_of("f8", "f4", "c16", "c8"))

    def normal(*shape):
        return g.normal(size=shape) + (1j * g.normal(size=shape) if dtype.kind == "c" else 0)

    A, kind = normal(m, n), one_of("twins", "plain", "copies", "polynomial")
    if kind == "polynomial":
        A = np.linspace(1, 2, m)[:, None] ** np.arange(1, n + 1) + 0 * A
    elif kind != "plain":
        apart = one_of(1e-10, 1e-3, 1e-5, 1e-8, 1e-12) if kind == "twins" else 0
        A[:, 1::2] = A[:, : n - 1 : 2] + apart * A[:, 1::2]
    b = A @ normal(n) + one_of(1, 0, 1e-4, 1e-8) * normal(m) + one_of(0, 0, 1e3)
    A = (A + one_of(0, 0, 50, 5000)) * 2.0 ** g.integers(0, one_of(1, 12, 40), n)
    weights = one_of(None, None, np.exp(3 * g.normal(size=m)) * (np.arange(m) > 0))
    ridge, clear = one_of(0, 0, 0, 1e-9, 0.5), kind == "copies" and np.finfo(dtype).bits == 64
    return Case(A.astype(dtype), b.astype(dtype), weights, ridge, intercept, clear)


OPTIONS = st.fixed_dictionaries(
    {
        "method": st.sampled_from(["auto", "gram", "qr", "cg"]),
        "tol": st.sampled_from([None, None, 1e-3, 1e-11]),
    }
)
STORAGE = st.sampled_from(sorted(CONTAINERS))


def check(case, fit, x):
    proof, objective, tol = fit.certificate, case.objective(x), fit.certificate.tolerance
    sizes, response = case.unit_columns()[1], float(squares(case.t))
    rounding = 16 * EPS * (np.abs(x) @ sizes + response**0.5)
    assert abs(proof.objective**0.5 - objective**0.5) <= rounding
    assert abs(fit.rss**0.5 - float(squares(case.residual(x)[: len(case.b)])) ** 0.5) <= rounding
    assert case.backward_error(x) <= 1.01 * proof.error
    assert (fit.rank or 0) <= min(case.A.shape)
    assert (proof.status == "unfinished") == (proof.error > tol)
    assert proof.status != "optimal" or proof.gap <= tol
    assert 0 <= proof.lower_bound <= proof.objective

    assert proof.status != "optimal" or objective <= response * (1 + 2 * tol)
    cut = any(words in proof.claim for words in ("kept at", "as constant", "nothing more"))
    if cut and fit.rank != case.A.shape[1] and not case.exactly_dependent:
        return
    least, divisor = case.least(), max(objective, 1.01 * tol * response)
    assert proof.lower_bound <= least
    assert objective - least <= (1.001 * proof.gap + 4 * EPS) * divisor
    if proof.status == "optimal":
        assert objective - min(map(case.objective, case.rivals())) <= tol * divisor


def quietly(function, case, storage, options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dyads.ConvergenceWarning)
        A = CONTAINERS[storage](case.A)
        return function(A, case.b, weights=case.weights, ridge=case.ridge, **options)


MORE = settings(max_examples=2 * settings.default.max_examples)


@MORE
@given(cases(intercept=False), STORAGE, OPTIONS)
def test_what_lstsq_claims_is_true(case, storage, options):
    fit = quietly(dyads.lstsq, case, storage, options)
    check(case, fit, fit.x)


@MORE
@given(cases(intercept=True), STORAGE, OPTIONS)
def test_what_regress_claims_is_true(case, storage, options):
    fit = quietly(dyads.regress, case, storage, options)
    check(case, fit, np.r_[fit.coef.astype(float), fit.intercept])
    with mpmath.workdps(150):
        fitted = (exact(case.A) @ exact(fit.coef) + fit.intercept).astype(float)
    terms = np.abs(case.A.astype(float)) @ np.abs(fit.coef) + abs(fit.intercept)
    cast = np.finfo(case.A.dtype).eps * (np.abs(fitted) + np.abs(case.b))
    allowed = 16 * EPS * terms.max() + cast
    for values in fit.fitted, case.b - fit.residuals.astype(float), fit.predict(case.A):
        assert np.all(np.abs(values - fitted) <= allowed)


def twins(seed, apart, rows=30):
    """Two pairs of nearly equal columns."""
    g = rng(seed)
    A = np.repeat(g.normal(size=(rows, 2)), 2, axis=1) + apart * g.normal(size=(rows, 4))
    return A, g.normal(size=rows)


@pytest.mark.parametrize("method", ["gram", "qr"])
@pytest.mark.parametrize(("apart", "offset"), [(1e-9, 0), (1e-10, 0), (1e-11, 0), (1e-8, 300)])
def test_refinement_converges_with_two_weak_directions(method, apart, offset):
    for seed in range(3):
        A, b = twins(seed, apart)
        fit = dyads.lstsq(A + offset, b, method=method)
        assert (fit.rank, fit.certificate.status) == (4, "optimal")
        assert_allclose(fit.rss, Case(A + offset, b).least(), rtol=1e-8)


def test_the_intercept_and_predictions_belong_to_the_coefficients():
    g = rng(1)
    X, y = 100 + g.random((12, 1)) ** np.arange(1, 25), g.normal(size=12)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dyads.ConvergenceWarning)
        fit = dyads.regress(X, y)
    residuals = Case(X, y, intercept=True).residual(np.r_[fit.coef, fit.intercept]).astype(float)
    assert_allclose(fit.residuals, residuals, atol=1e-10)
    assert_allclose(fit.rss, residuals @ residuals, rtol=1e-8)
    assert_allclose(fit.predict(X), y - residuals, atol=8 * EPS * np.abs(fit.coef).sum())


@pytest.mark.parametrize("function", [dyads.lstsq, dyads.regress])
@pytest.mark.filterwarnings("ignore::dyads.ConvergenceWarning")
def test_iterating_finds_no_more_rank_than_rows(function):
    for seed in range(3):
        A = rng(seed).random((10, 1)) ** np.arange(1, 26)
        assert (function(A, rng(9).normal(size=10), method="cg").rank or 0) <= 10


@pytest.mark.parametrize("method", ["auto", "gram", "qr", "cg"])
@pytest.mark.parametrize("ridge", [0, 1e-8])
def test_a_single_precision_operator_does_as_well_as_its_array(method, ridge):
    g = rng(2)
    A, b = (g.normal(size=(60, 6)) + 300).astype("f4"), g.normal(size=60).astype("f4")
    array, operator = (
        dyads.lstsq(M, b, method=method, ridge=ridge) for M in (A, aslinearoperator(A))
    )
    assert array.certificate.status == operator.certificate.status == "optimal"
    assert_allclose(operator.x, array.x, rtol=1e-4)


@pytest.mark.parametrize("noise", [0, 1e-3, 1])
def test_a_single_precision_operator_too_large_to_read(noise):
    g, n = rng(3), 5000
    A = sp.vstack([sp.eye_array(n), sp.diags_array([1.0, -1], offsets=[0, 1], shape=(n, n))])
    b = (A @ g.normal(size=n) + noise * g.normal(size=2 * n)).astype("f4")
    single = sp.csr_array(A, dtype="f4")
    operator = LinearOperator(A.shape, single.dot, single.T.dot, single.dot, "f4", single.T.dot)
    fit, least = dyads.lstsq(operator, b), sp.linalg.lsqr(A, b.astype(float), 0, 0, 0)[3] ** 2
    assert (fit.certificate.method, fit.certificate.status) == ("cg", "optimal")
    assert fit.certificate.lower_bound <= least


def test_iterating_does_not_overlook_a_weak_direction():
    A, b = with_spectrum(4, 40, 5, [1, 1, 1, 1, 1e-11]), rng(5).normal(size=40)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dyads.ConvergenceWarning)
        proof = dyads.lstsq(A, b, method="cg", tol=1e-4).certificate
    least = Case(A, b).least()
    assert proof.lower_bound <= least
    assert proof.status != "optimal" or proof.objective <= least * (1 + 1e-4)


def test_an_exact_fit_is_optimal():
    A = rng(6).normal(size=(20, 3))
    proof = dyads.lstsq(A, A @ [0.1, 0.2, 0.3]).certificate
    assert (proof.status, proof.lower_bound) == ("optimal", 0)
    assert "nearly exact fit" in proof.claim


def test_coefficients_that_single_precision_cannot_hold_are_not_optimal():
    A = with_spectrum(7, 6, 6, np.geomspace(1, 1e-5, 6)).astype("f4")
    fit = dyads.lstsq(A, rng(8).normal(size=6).astype("f4"))
    assert fit.certificate.status == "converged"
    assert "Pass float64 data" in fit.notes[-1]


def test_each_response_must_close_its_own_gap():
    A = with_spectrum(7, 7, 6, np.geomspace(1, 1e-4, 6)).astype("f4")
    U = np.linalg.svd(A)[0]
    assert dyads.lstsq(A, U[:, 6]).certificate.status == "optimal"
    assert dyads.lstsq(A, np.c_[1e9 * U[:, 6], U[:, 5]]).certificate.status == "converged"


@pytest.mark.parametrize("root", ["good", "small", "blind", "short", "none"])
def test_a_blown_up_answer_is_rejected_whatever_the_solver_offers(root):
    A, b = twins(9, 1e-10)
    b, sizes = b / (1.5 * np.abs(b).max()), np.linalg.norm(A, axis=0)
    _, s, Vt = np.linalg.svd(A / sizes)
    x = np.linalg.lstsq(A, b)[0] + 1e14 * Vt[-1] / sizes
    K = Vt.T / s
    K = {"good": K, "small": 1e-9 * K, "blind": K * [1, 1, 1, 0], "short": K[:, :3]}.get(root)
    problem = pose(storage_of(A), b[:, None], None, 0.0, False, Labels(), Meter())
    state = measure(problem, x[:, None])
    verdict = certify.judge(problem, state, np.zeros(1), Hints(root=K), 1e-8, EPS)
    proof = certify.findings(problem, verdict, 1e-8, "qr", shortest=True, split=False)
    assert proof.error <= 1e-8
    assert proof.status != "optimal"
    assert proof.gap > 0.99
    assert proof.lower_bound <= Case(A, b).least()


def test_weighted_residuals_of_sparse_float32_are_rounded_only_once():
    g = rng(0)
    A, b = g.normal(size=(400, 4)).astype(np.float32), g.normal(size=400).astype(np.float32)
    b += 3 * A[:, 0]
    fit = dyads.regress(sp.csc_array(A), b, weights=g.uniform(0.1, 2, 400))
    exact_residuals = b - (A.astype(float) @ fit.coef.astype(float) + fit.intercept)
    np.testing.assert_allclose(fit.residuals, exact_residuals, rtol=1e-7, atol=1e-13)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(10))
def test_a_bound_at_an_unclear_rank_holds_for_every_storage(seed):
    g = np.random.default_rng(seed)
    X, y = (g.random((30, 1)) ** np.arange(1, 201)).astype("f4").astype(float), g.normal(size=30)
    dense, sparse = (dyads.regress(x, y) for x in (X, sp.csr_array(X)))
    assert dense.rank == sparse.rank
    for one, other in (dense, sparse), (sparse, dense):
        assert one.certificate.lower_bound <= other.rss * (1 + 1e-12)
