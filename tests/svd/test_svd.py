"""`svd` and `iter_dyads` against matrices built from known singular values."""

import pickle
import tracemalloc
from itertools import islice

import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import dyads
from dyads._svd import plan
from support.matrices import (
    CONTAINERS,
    METHODS,
    SPECTRA,
    orthogonality_loss,
    residual,
    rng,
    with_spectrum,
)

methods = pytest.mark.parametrize("method", METHODS)
containers = pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)


def check(result, A, s, tol=1e-8):
    k = len(result.s)
    assert_allclose(result.s, s[:k], rtol=1e-4, atol=1e-14 * s[0])
    assert_allclose(result.s, s[:k], rtol=0, atol=tol * s[0])
    assert (np.diff(result.s) <= 0).all()
    assert residual(A, *result) <= result.certificate.error + 1e-15
    assert result.certificate.error <= tol
    assert max(orthogonality_loss(result.U), orthogonality_loss(result.Vt.T)) < tol / 1000


@methods
@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize(("shape", "k"), [((170, 110), 45), ((90, 140), 12)])
def test_hard_spectra(method, spectrum, shape, k):
    s = SPECTRA[spectrum](min(shape))
    A = with_spectrum(0, *shape, s)
    result = dyads.svd(A, k, method=method, prove=True)
    check(result, A, s)
    assert result.certificate.status == "optimal"
    assert result.rank == np.count_nonzero(s[:k] > 4e-14 * s[0])


@containers
@methods
@pytest.mark.parametrize("shape", [(120, 70), (70, 120)])
@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_every_container(wrap, method, shape, dtype):
    s = 1 / np.arange(1, 71)
    A = with_spectrum(1, *shape, s, dtype)
    check(dyads.svd(wrap(A), 6, method=method), A, s)


@containers
@methods
@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_single_precision_stays_single(wrap, method, dtype, kernels):
    s = np.pad(0.7 ** np.arange(20), (0, 50))
    A = with_spectrum(2, 120, 70, s, dtype)
    result = dyads.svd(wrap(A), 24, method=method)
    assert (result.U.dtype, result.s.dtype, result.Vt.dtype) == (dtype, "f4", dtype)
    assert (result.rank, result.certificate.tolerance) == (20, 1e-5)
    assert residual(A, *result) <= result.certificate.error <= 1e-5


def test_the_rank_of_tall_float32_data_is_not_lost_in_its_length():
    A = with_spectrum(3, 200_000, 4, [1, 1e-2, 1e-4], "f4")
    assert dyads.svd(A).rank == 3


@containers
@methods
@pytest.mark.parametrize("exponent", [-1000, -500, 500, 1020])
def test_any_scale(wrap, method, exponent):
    s = np.linspace(2, 1, 40)
    A = with_spectrum(4, 60, 40, s)
    result = dyads.svd(wrap(np.ldexp(A, exponent)), 3, method=method)
    assert residual(A, result.U, np.ldexp(result.s, -exponent), result.Vt) <= 1e-8
    assert_allclose(result.s, np.ldexp(s[:3], exponent), rtol=1e-10)


def test_values_that_the_type_cannot_hold():
    with pytest.raises(dyads.InputError, match="float64 can hold"):
        dyads.svd(np.full((4, 4), 1e308))
    with pytest.warns(dyads.ConvergenceWarning):  # a subnormal keeps only a few digits
        assert dyads.svd(np.full((2, 1), 1e-322)).certificate.status == "unfinished"


def test_against_fifty_digits():
    A = 1 / (1 + np.add.outer(np.arange(9), np.arange(7)))
    with mpmath.workdps(50):
        exact = [float(x) for x in mpmath.svd_r(mpmath.matrix(A), compute_uv=False)]
    for method in METHODS:
        assert_allclose(dyads.svd(A, method=method).s, exact, rtol=1e-7)


@methods
@pytest.mark.parametrize("shape", [(7, 5), (5, 7), (1, 4), (4, 1), (1, 1)])
def test_full_factors(method, shape):
    s = [3.0, 2][: min(shape)]
    A = with_spectrum(5, *shape, s)
    U, found, Vt = result = dyads.svd(A, full=True, method=method)
    assert (U.shape, Vt.shape, result.rank) == (shape[:1] * 2, shape[1:] * 2, len(s))
    assert max(orthogonality_loss(U), orthogonality_loss(Vt)) < 1e-14
    assert_allclose(U.T @ A @ Vt.T, np.eye(*shape) * np.pad(found, (0, 7))[: shape[1]], atol=1e-14)


def test_tall_data_is_factored_by_row_blocks():
    s = 10.0 ** -np.arange(10)
    A = with_spectrum(6, 110_000, 10, s)
    check(dyads.svd(sp.csc_array(A), 9, method="direct"), A, s)


@pytest.mark.parametrize("copies", [5, 8, 9, 33])
def test_values_repeated_beyond_the_block(copies):
    A = sp.block_diag([with_spectrum(7, 20, 15, np.linspace(10, 1, 15))] * copies, format="csr")
    s = dyads.svd(A, copies + 2, method="lanczos").s
    assert_allclose(s, [10] * copies + [10 - 9 / 14] * 2, rtol=1e-9)


def test_gram_hands_over_and_says_so():
    s = 10.0 ** -np.arange(12)
    result = dyads.svd(with_spectrum(8, 300, 100, s), 10, method="gram")
    assert_allclose(result.s, s[:10], rtol=1e-6)
    assert result.certificate.method != "gram"
    assert "took over" in result.notes[0]


@pytest.mark.parametrize(
    ("shape", "k", "method"),
    [
        ((60, 40), 3, "direct"),
        ((20_000, 100), 5, "gram"),
        ((2500, 2000), 3, "lanczos"),
    ],
)
def test_the_method_follows_the_cost(shape, k, method):
    A = rng(9).normal(size=shape) / np.arange(1, shape[1] + 1)
    assert dyads.svd(A, k).certificate.method == method


def test_lanczos_runs_on_the_long_side_where_that_is_the_fast_layout(monkeypatch):
    monkeypatch.setattr(plan, "lanczos_side", lambda A, k: A.T)
    s = SPECTRA["cliff"](200)
    A = with_spectrum(10, 300, 200, s)
    check(dyads.svd(A, 14, method="lanczos", prove=True), A, s)


@pytest.mark.parametrize("seed", range(4))
def test_the_answer_ignores_order_storage_and_seed(seed):
    g = rng(seed)
    A = with_spectrum(seed, 80, 50, np.linspace(3, 1, 50))
    order, first = g.permutation(80), dyads.svd(A, 4)
    for wrap in CONTAINERS.values():
        other = dyads.svd(wrap(-3 * A[order]), 4, method="lanczos", seed=seed, tol=1e-11)
        assert_allclose(other.s, 3 * first.s)
        assert_allclose(other.Vt, first.Vt, atol=1e-8)
        assert_allclose(other.U, -first.U[order], atol=1e-8)


def test_duplicates_add_up_and_inputs_are_left_alone(kernels):
    A = sp.csr_array(([1.0, 2, 3, 4], [1, 0, 1, 1], [0, 3, 4]), shape=(2, 2))
    before = [part.copy() for part in (A.data, A.indices, A.indptr)]
    assert_allclose(dyads.svd(A).s, np.linalg.svd([[2, 4], [0, 4]])[1])
    for part, copy in zip((A.data, A.indices, A.indptr), before, strict=True):
        assert_array_equal(part, copy)


@pytest.mark.parametrize("kind", ["coo", "bsr", "lil", "dok", "dia"])
def test_other_sparse_formats(kind):
    A = np.triu(np.arange(24).reshape(4, 6))
    assert_allclose(dyads.svd(sp.csr_array(A).asformat(kind)).s, np.linalg.svd(A)[1])


def test_an_operator_written_for_vectors_only():
    d = np.linspace(1, 2, 300) ** 8
    A = LinearOperator((300, 300), lambda x: d * x, lambda x: d * x, dtype=float)
    assert_allclose(dyads.svd(A, 3).s, d[:-4:-1])


@pytest.mark.parametrize("wrap", [np.array, np.asfortranarray, sp.csr_array, sp.csc_array])
def test_lanczos_never_copies_the_data(wrap):
    A = wrap(rng(11).normal(size=(3000, 1500)) / np.arange(1, 1501))
    for function in (dyads.svd, dyads.pca):
        function(A, 5, method="lanczos")  # compiles
        tracemalloc.start()
        function(A, 5, method="lanczos")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 3000 * 1500 * 8 / 6


def test_results_print_pickle_and_report_progress():
    messages = []
    A = with_spectrum(12, 90, 80, np.linspace(2, 1, 80))
    result = dyads.svd(A, 3, method="lanczos", progress=messages.append)
    assert any("of 3 triplets" in message for message in messages)
    assert "rank is at least 3" in str(result)
    assert_array_equal(pickle.loads(pickle.dumps(result)).s, result[1])


@methods
@pytest.mark.parametrize("spectrum", ["slow", "flat", "zero", "rank 3", "plateaus", "cliff"])
@pytest.mark.parametrize(("shape", "dtype"), [((70, 45), "f8"), ((45, 70), "c16")])
def test_dyads_come_in_order_and_sum_to_the_matrix(method, spectrum, shape, dtype):
    s = SPECTRA[spectrum](45)
    A = with_spectrum(13, *shape, s, dtype)
    terms = list(dyads.iter_dyads(A, method=method))
    assert_allclose([term.strength for term in terms], s[s > 0], rtol=1e-4)
    total = sum((strength * np.outer(left, right) for strength, left, right in terms), 0 * A)
    assert_allclose(total, A, atol=1e-8)
    if terms:
        assert orthogonality_loss(np.array([term.left for term in terms]).T) < 1e-11
        assert orthogonality_loss(np.array([term.right for term in terms]).T) < 1e-11


def test_dyads_are_computed_only_as_they_are_taken():
    """The fourth value lies in a dense bulk, and would take hundreds of passes."""
    A = sp.diags_array(np.r_[9, 7, 5, np.linspace(1, 0, 30_000)], format="csr")
    terms = list(islice(dyads.iter_dyads(A), 3))
    assert_allclose([term.strength for term in terms], [9, 7, 5])
    assert terms[-1].certificate.passes <= dyads.svd(A, 3).certificate.passes + 3


@pytest.mark.parametrize("shape", [(90, 40), (40, 90), (60, 60)])
def test_lanczos_may_run_on_the_long_side(shape, monkeypatch):
    monkeypatch.setattr(plan, "lanczos_side", lambda A, k: A.T)
    A = with_spectrum(5, *shape, 0.8 ** np.arange(40))
    U, s, Vt = np.linalg.svd(A)
    best = U[:, :3] * s[:3] @ Vt[:3]
    found = dyads.svd(A, 3, method="lanczos", prove=True)
    assert_allclose(found.U * found.s @ found.Vt, best, atol=1e-7)
    assert_allclose(dyads.low_rank(A, 3, method="lanczos").to_array(), best, atol=1e-7)
    terms = list(dyads.iter_dyads(A, method="lanczos"))
    assert_allclose(sum(s * np.outer(u, v) for s, u, v in terms), A, atol=1e-7)
    by_each = [dyads.pca(A, 3, method=method).scores for method in ("lanczos", "direct")]
    assert_allclose(*by_each, atol=1e-6)


@pytest.mark.parametrize("tol", [1e-8, 1e-13])
@pytest.mark.parametrize(
    "values",
    [np.arange(1, 61) ** -0.5, np.repeat([9.0, 4, 1], 20), np.logspace(0, -14, 60), np.ones(7)],
    ids=["slow", "tied", "graded", "low rank"],
)
def test_a_compiled_search_keeps_its_vectors_orthogonal(values, tol):
    g = np.random.default_rng(0)
    left, right = (np.linalg.qr(g.normal(size=(size, len(values))))[0] for size in (1100, 1027))
    fit = dyads.svd(left * values @ right.T, 25, method="lanczos", tol=tol)
    assert fit.certificate.status != "unfinished"
    assert np.abs(fit.s - np.pad(values, (0, 25))[:25]).max() <= tol * values[0]
    for Q in fit.U, fit.Vt.T:
        assert np.abs(Q.T @ Q - np.eye(25)).max() <= min(tol, 1e-12)


@pytest.mark.filterwarnings("ignore::dyads.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(8))
def test_dyads_stay_in_order_where_float32_cannot_tell_them_apart(seed):
    g = np.random.default_rng(seed)
    left, right = (np.linalg.qr(g.normal(size=(size, 30)))[0] for size in (30, 200))
    A = (left * np.r_[50, 1 + 1e-7 * g.random(29)] @ right.T).astype(np.float32)
    terms = list(dyads.iter_dyads(aslinearoperator(A), tol=1e-10, method="lanczos"))
    s = np.array([term.strength for term in terms])
    assert (np.diff(s) <= 0).all()
    for strength, u, v in terms:
        misfit = np.linalg.norm(A.astype(float) @ v - strength * u.astype(float))
        assert misfit <= terms[-1].certificate.error * s[0]
