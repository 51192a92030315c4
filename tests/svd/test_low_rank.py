"""`low_rank` against the Eckart-Young theorem."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator

import dyads
from support.matrices import CONTAINERS, METHODS, rng, with_spectrum

methods = pytest.mark.parametrize("method", METHODS)
containers = pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)


@containers
@methods
@pytest.mark.parametrize("tail", [0.3, 1e-6, 1e-11])
@pytest.mark.parametrize(("shape", "dtype"), [((90, 60), "f8"), ((60, 90), "c16")])
def test_errors_are_the_optimal_ones_even_when_tiny(wrap, method, tail, shape, dtype):
    s = np.r_[3, 2, 1, tail * np.linspace(1, 0.5, 57)]
    A = with_spectrum(0, *shape, s, dtype)
    best = dyads.low_rank(wrap(A), 3, method=method)
    E = A - best.to_array()
    assert_allclose([best.frobenius_error, np.linalg.norm(E)], np.linalg.norm(s[3:]), rtol=1e-4)
    assert_allclose([best.spectral_error, np.linalg.norm(E, 2)], tail, rtol=1e-3)
    assert best.relative_error == pytest.approx(best.frobenius_error / np.linalg.norm(s))


@containers
@methods
@pytest.mark.parametrize("goal", [0.9, 0.1, 1e-3, 3e-7, 3e-11])
def test_the_smallest_rank_within_an_error(wrap, method, goal):
    s = 0.6 ** np.arange(70)
    best = dyads.low_rank(wrap(with_spectrum(1, 100, 70, s)), relative_error=goal, method=method)
    assert best.rank == np.ceil(np.log(goal) / np.log(0.6))
    assert best.relative_error <= goal


def test_a_goal_that_is_met_exactly():
    assert dyads.low_rank(np.eye(4), relative_error=0.5).rank == 3


def test_no_error_at_all_means_the_numerical_rank():
    A = with_spectrum(2, 40, 30, [3.0, 2, 1e-9])
    assert dyads.low_rank(A, relative_error=0).rank == 3
    with pytest.warns(dyads.DataWarning, match="rounding noise"):
        assert dyads.low_rank(A, relative_error=1e-20).rank == 3


def test_the_zero_matrix():
    best = dyads.low_rank(sp.csr_array((5, 4)), relative_error=0.1)
    assert (best.rank, best.frobenius_error, best.relative_error) == (0, 0, 0)
    assert_allclose(best @ np.ones(4), np.zeros(5))


@pytest.mark.parametrize("phase", [1, np.exp(0.7j)])
@pytest.mark.parametrize("shape", [(30_000, 20_000), (20_000, 30_000)])
def test_a_tiny_error_on_a_matrix_too_large_to_visit(phase, shape):
    core = with_spectrum(3, 30, 20, [5.0, 2]) * phase
    A = sp.block_diag([core, 1e-10 * sp.eye_array(400)], format="coo")
    A.resize(shape)
    best = dyads.low_rank(A, 2)
    assert_allclose([best.frobenius_error, best.spectral_error], [2e-9, 1e-10], rtol=1e-5)


def test_float32_errors_include_the_rounding_of_the_factors():
    A = with_spectrum(4, 50, 40, [3.0, 1], "f4")
    best = dyads.low_rank(A, 2)
    assert best.left.dtype == best.right.dtype == np.float32
    true = np.linalg.norm(A - best.left.astype(float) @ best.right)
    assert best.frobenius_error == pytest.approx(true, rel=1e-6)


def test_extreme_units():
    best = dyads.low_rank(np.diag([12.0, 4, 3]) * 1e300, 1)
    assert_allclose([best.left[0, 0], best.frobenius_error], [12e300, 5e300])


def test_products_on_either_side():
    best = dyads.low_rank(rng(5).normal(size=(8, 6)), 2)
    A, X, y = best.to_array(), rng(6).normal(size=(6, 3)), np.arange(8.0)
    assert_allclose(best @ X, A @ X)
    assert_allclose(best @ sp.csr_array(X), A @ X)
    assert_allclose(y @ best, y @ A)
    with pytest.raises(dyads.InputError, match="must be 6"):
        best @ y


def test_an_error_that_needs_most_of_a_sparse_rank_is_foreseen():
    A = sp.random_array((9000, 6000), density=0.001, format="csr", rng=0)
    with pytest.raises(dyads.InputError, match="rank of at least"):
        dyads.low_rank(A, relative_error=0.1)


def test_a_huge_approximation_multiplies_but_refuses_to_be_formed():
    A = sp.coo_array(([3.0, 2], ([0, 5], [1, 7])), shape=(400_000, 400_000))
    best = dyads.low_rank(A, 1)
    assert (best @ np.ones(400_000))[0] == pytest.approx(3)
    with pytest.raises(dyads.InputError, match="TB"):
        best.to_array()


def test_an_unproven_spectral_error_is_said_to_be_so():
    s = np.r_[3, 2, np.linspace(0.01, 0.005, 98)]
    certificate = dyads.low_rank(with_spectrum(7, 150, 100, s), 2, method="lanczos").certificate
    assert certificate.status == "optimal"
    assert "only as a lower bound" in certificate.claim


def test_a_large_operator_is_not_scanned():
    A = aslinearoperator(sp.diags_array(1 / np.arange(1.0, 5001)))
    best = dyads.low_rank(A, 2)
    assert np.isnan(best.frobenius_error)
    assert best.spectral_error == pytest.approx(1 / 3)
    with pytest.raises(dyads.InputError, match="4,096"):
        dyads.low_rank(A, relative_error=0.5)


@pytest.mark.parametrize("seed", range(20))
def test_the_spectral_error_does_not_inherit_cancellation(seed):
    g = np.random.default_rng(seed)
    left, right = np.linalg.qr(g.normal(size=(2, 2, 2)))[0]
    best = dyads.low_rank(left * [1, 0.004] @ right, 1)
    assert abs(best.spectral_error - 0.004) < 2e-15
    assert best.spectral_error <= best.frobenius_error
