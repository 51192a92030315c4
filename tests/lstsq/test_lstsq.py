"""`lstsq` against constructions and 60-digit arithmetic."""

import tracemalloc

import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import dyads
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._lstsq import certify
from dyads._lstsq.bounds import Hints
from dyads._lstsq.measure import measure
from dyads._lstsq.problem import pose
from dyads._matrices.intake import storage_of
from support.matrices import CONTAINERS, orthogonality_loss, rng, with_spectrum

METHODS = ["gram", "qr", "cg"]


def deficient(seed, m, n, rank, dtype=float):
    """Unequal columns, so that the shortest solution is not that of the unit columns."""
    return with_spectrum(seed, m, n, np.linspace(3, 1, rank), dtype) * np.geomspace(1, 30, n)


def exact_shortest(B, C, b):
    """The pseudo-inverse of ``B C`` times b, for factors of full rank."""
    with mpmath.workdps(60):
        B, C, b = (mpmath.matrix(X.tolist()) for X in (B, C, b))
        x = C.T * mpmath.lu_solve(C * C.T, mpmath.lu_solve(B.T * B, B.T * b))
        return np.array(x.tolist(), float)[:, 0]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(("m", "n", "rank"), [(60, 12, 12), (60, 12, 7), (12, 40, 12), (12, 40, 7)])
@pytest.mark.parametrize("dtype", [float, complex])
def test_the_shortest_solution(method, container, m, n, rank, dtype):
    A, b = deficient(0, m, n, rank, dtype), rng(1).normal(size=(m, 2))
    fit = dyads.lstsq(CONTAINERS[container](A), b, method=method)
    expected = np.linalg.pinv(A, rtol=1e-10) @ b
    assert_allclose(fit.x, expected, atol=1e-9)
    assert_allclose(fit.rss, np.sum(np.abs(b - A @ expected) ** 2, axis=0), atol=1e-9)
    assert (fit.rank, fit.certificate.status) == (rank, "optimal")
    N = fit.null_space()
    assert N.shape == (n, n - rank)
    assert_allclose(A @ N, 0, atol=1e-8)
    assert n == rank or orthogonality_loss(N) < 1e-12


@pytest.mark.parametrize("seed", range(12))
def test_units_that_span_many_digits(seed):
    g = rng(seed)
    m, n = g.integers(6, 16, 2)
    rank = int(g.integers(1, min(m, n) + 1))
    B = np.vstack([9 * np.eye(rank), g.integers(-4, 5, (m - rank, rank))])
    C = np.hstack([np.eye(rank), g.integers(-1, 2, (rank, n - rank))]) * 2.0 ** g.integers(
        -30, 30, n
    )
    b = g.normal(size=m)
    fit, expected = dyads.lstsq(B @ C, b), exact_shortest(B, C, b)
    assert fit.rank == rank
    assert np.linalg.norm(fit.x - expected) <= 1e-10 * np.linalg.norm(expected)


@pytest.mark.parametrize("method", ["auto", "gram"])
def test_an_ill_conditioned_polynomial_keeps_its_digits(method):
    A, b = np.vander(np.linspace(3, 9, 80), 10), rng(2).normal(size=80)
    fit = dyads.lstsq(A, b, method=method)
    assert_allclose(fit.x, exact_shortest(A, np.eye(10), b), rtol=1e-12)
    unit = A / np.linalg.norm(A, axis=0)
    assert_allclose(fit.condition, np.linalg.cond(unit), rtol=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("m", "n"), [(50, 10), (10, 30)])
@pytest.mark.parametrize("ridge", [0, 1e-9, 2.5])
def test_weights_and_ridge(method, m, n, ridge):
    A, b, w = deficient(3, m, n, 6), rng(4).normal(size=m), rng(5).uniform(0.1, 9, m)
    w[0] = 0
    roots = np.sqrt(w / w[1:].mean())
    U, s, Vt = np.linalg.svd(roots[:, None] * A)
    expected = Vt[:6].T @ (s[:6] / (s[:6] ** 2 + ridge) * (U[:, :6].T @ (roots * b)))
    fit = dyads.lstsq(A, b, weights=1e5 * w, ridge=ridge, method=method)
    assert_allclose(fit.x, expected, atol=1e-8)
    assert_allclose(fit.rss, np.sum((roots * (b - A @ expected)) ** 2))
    assert_allclose(fit.certificate.objective, fit.rss + ridge * expected @ expected)
    assert fit.rows == m - 1


@pytest.mark.parametrize("scale", [1e-280, 1e-150, 1e150, 1e280])
@pytest.mark.parametrize("method", METHODS)
def test_any_scale_and_row_order(scale, method):
    A, b, order = deficient(6, 40, 8, 6), rng(7).normal(size=40), rng(8).permutation(40)
    fit = dyads.lstsq(A[order] * scale, b[order], method=method)
    assert_allclose(fit.x * scale, np.linalg.pinv(A, rtol=1e-10) @ b, atol=1e-9)
    assert fit.rank == 6


def test_zeros_and_a_complex_response():
    A, b = rng(9).normal(size=(9, 4)) * [1, 0, 1, 1], rng(10).normal(size=(9, 2)) @ [1, 1j]
    fit = dyads.lstsq(A, b)
    assert_allclose(fit.x, np.linalg.pinv(A) @ b, atol=1e-12)
    assert_allclose(fit.null_space()[:, 0], [0, 1, 0, 0])
    nothing = dyads.lstsq(np.zeros((3, 2)), [1, 2, 2])
    assert (nothing.rank, nothing.rss, nothing.x.tolist()) == (0, 9, [0, 0])
    assert not dyads.lstsq(A, np.zeros(9)).x.any()


def test_the_rank_decision_is_reported():
    A = with_spectrum(11, 200, 6, [1, 1, 1, 1, 1e-9])
    fit = dyads.lstsq(A, A[:, 0], method="gram")
    assert fit.rank == 5
    assert fit.largest_dropped < fit.cutoff < 1e-11 < fit.smallest_kept < 1e-7
    with pytest.warns(dyads.DataWarning, match="rank is not clear"):
        dyads.lstsq(with_spectrum(11, 200, 6, [1, 1, 1, 1, 1, 2e-13]), A[:, 0])


def test_a_tall_matrix_is_not_copied():
    A = rng(12).normal(size=(60_000, 100))
    A[:, 0] = A[:, 1] - 2 * A[:, 2]
    x = np.r_[0, 2, 1, np.ones(97)]  # orthogonal to the null vector
    b = A @ x
    assert_allclose(dyads.lstsq(A, b).x, x, atol=1e-11)
    tracemalloc.start()
    fit = dyads.lstsq(A, b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (fit.rank, fit.certificate.method) == (99, "gram")
    assert peak < A.nbytes / 4


def two_way_effects(rows, levels):
    cells = rng(13).integers(0, levels, (rows, 2)) + np.array([0, levels])
    starts = np.arange(0, 2 * rows + 1, 2)
    return sp.csr_array((np.ones(2 * rows), cells.ravel(), starts), (rows, 2 * levels))


def test_a_large_sparse_problem_is_iterated():
    A, null = two_way_effects(150_000, 5000), np.repeat([0.01, -0.01], 5000)
    x = rng(14).normal(size=10_000)
    fit = dyads.lstsq(A, A @ x)
    assert (fit.rank, fit.certificate.method, fit.certificate.status) == (9999, "cg", "optimal")
    assert_allclose(fit.x, x - null * (null @ x), atol=1e-8)
    assert_allclose(fit.null_space()[:, 0], null, atol=1e-9)


def test_running_out_of_passes_is_announced():
    A = with_spectrum(15, 200, 80, np.geomspace(1, 1e-4, 80))
    with pytest.warns(dyads.ConvergenceWarning, match="max_passes"):
        fit = dyads.lstsq(A, np.ones(200), method="cg", max_passes=10)
    assert fit.certificate.status == "unfinished"
    assert fit.certificate.error > 1e-8


def least_backward_error(Z, b, y):
    """The formula of Waldén, Karlson and Sun, for the Frobenius norm."""
    r = b - Z @ y
    size = np.linalg.norm(r) / np.linalg.norm(y)
    beside = size * (np.eye(len(r)) - np.outer(r, r) / (r @ r))
    return min(size, np.linalg.svd(np.c_[Z, beside], compute_uv=False)[-1])


@pytest.mark.parametrize("spoil", [1e-6, 1e-3, 1])
@pytest.mark.parametrize("witness", ["none", "good", "random"])
def test_the_certificate_rejects_a_spoiled_answer(spoil, witness):
    g = rng(16)
    A, b = deficient(17, 30, 5, 5), g.uniform(-0.9, 0.9, 30)
    best = np.linalg.lstsq(A, b)[0]
    x, sizes = best * (1 + spoil * g.normal(size=5)), np.linalg.norm(A, axis=0)
    problem = pose(storage_of(A), b[:, None], None, 0.0, False, Labels(), Meter())
    steps = {"good": ((best - x) * sizes)[:, None], "random": g.normal(size=(5, 1))}
    state, hints = measure(problem, x[:, None]), Hints(steps.get(witness))
    verdict = certify.judge(problem, state, np.zeros(1), hints, 1e-8, 2.0**-52)
    proof = certify.findings(problem, verdict, 1e-8, "qr", shortest=True, split=False)
    assert proof.error >= 0.999 * least_backward_error(A / sizes, b, x * sizes) > 1e-8
    assert proof.status == "unfinished"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"b": np.ones(3)}, "4 rows"),
        ({"b": [1, 2, np.inf, 4]}, "inf at row 2"),
        ({"A": [[1, 2], [3, np.nan], [5, 6], [7, 8]]}, "row 1, column 1"),
        ({"weights": [1, -1, 1, 1]}, "row 1"),
        ({"A": 1e300 * np.eye(4, 2)}, "Change its units"),
        ({"ridge": -1}, "ridge"),
        ({"method": "lu"}, "method"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(dyads.InputError, match=message):
        dyads.lstsq(**{"A": np.eye(4, 2), "b": np.ones(4), **arguments})
