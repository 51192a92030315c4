"""The certificates of `svd`, `iter_dyads` and `low_rank`, recomputed from the returned arrays."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import aslinearoperator

import dyads
from support.matrices import CONTAINERS, METHODS, SPECTRA, rng, with_spectrum
from support.oracles import (
    LAPACK_ERROR,
    TOLERANCES,
    any_of,
    column_lengths,
    departure,
    extended,
    needs_long_double,
    power_of_two,
    quietly,
    singular_values,
)

pytestmark = needs_long_double

SHAPES = [(1, 1), (9, 1), (1, 9), (3, 3), (40, 14), (14, 40), (33, 31), (3000, 4)]


@st.composite
def problems(draw):
    """A matrix, the same in a container, a number of dyads, and the solver's arguments."""
    g = rng(seed := draw(st.integers(0, 2**32)))
    (m, n), dtype = any_of(SHAPES, g), np.dtype(any_of("fdFD", g))
    kind = any_of([*SPECTRA, "two values", "offset"], g)
    if kind in SPECTRA:
        A = with_spectrum(seed, m, n, SPECTRA[kind](max(min(m, n), 12))[: min(m, n)], dtype.char)
    else:
        A = 0.1 + 0.3 * (g.random((m, n)) < 0.5) if kind == "two values" else g.random((m, n)) + 1e3
    limits = np.finfo(dtype)
    size = any_of([1, 1, 1, limits.max / 1e4, limits.tiny / 1e2], g)
    A = (extended(A) / power_of_two(A) * size).astype(dtype)
    storage = any_of(CONTAINERS, g)
    options = {"method": any_of(METHODS, g), "tol": any_of(TOLERANCES, g)}
    return A, CONTAINERS[storage](A), int(g.integers(1, min(m, n, 8) + 1)), options


def check_triplets(A, U, s, Vt, certificate):
    unit = power_of_two(A)
    A, U, s, V = extended(A, unit), extended(U), extended(s, unit), extended(Vt).conj().T
    k, error = len(s), certificate.error
    assert max(departure(U), departure(V)) <= error
    U, V = U[:, :k], V[:, :k]
    for difference in (A @ V - U * s, A.conj().T @ U - V * s):
        assert column_lengths(difference).max() <= error * (s[0] or 1)
    assert (certificate.status == "unfinished") == (error > certificate.tolerance)
    if certificate.status == "optimal":
        allowed = certificate.tolerance + np.sqrt(k) * error + LAPACK_ERROR
        assert (singular_values(A)[:k] - s).max() <= allowed * s[0]


@given(problems(), st.booleans(), st.sampled_from([None, None, 8]))
def test_svd(problem, prove, passes):
    A, given, k, options = problem
    fit = quietly(dyads.svd, given, k, prove=prove, max_passes=passes, **options)
    check_triplets(A, *fit, fit.certificate)


@given(problems().filter(lambda problem: len(problem[0]) < 100))
def test_full_svd(problem):
    A, given, _, options = problem
    fit = quietly(dyads.svd, given, full=True, **options)
    check_triplets(A, *fit, fit.certificate)


@given(problems())
def test_each_dyad_answers_for_those_before_it(problem):
    A, given, k, options = problem
    terms = quietly(list, itertools.islice(dyads.iter_dyads(given, **options), k))
    for count, term in enumerate(terms, 1):
        s, Ut, Vt = map(np.array, zip(*terms[:count], strict=True))
        check_triplets(A, Ut.T, s, Vt, term.certificate)


@given(problems(), st.sampled_from([None, None, 0.3, 1e-3]))
def test_low_rank(problem, goal):
    A, given, k, options = problem
    fit = quietly(dyads.low_rank, given, None if goal else k, relative_error=goal, **options)
    unit, certificate = power_of_two(A), fit.certificate
    A, left, V = extended(A, unit), extended(fit.left, unit), extended(fit.right).conj().T
    values, error = singular_values(A), certificate.error
    assert departure(V) <= error
    assert column_lengths(A @ V - left).max(initial=0) <= error * values[0]
    distance = column_lengths((A - left @ V.conj().T).ravel())
    allowed = (np.sqrt(fit.rank + 1) * error + LAPACK_ERROR) * np.linalg.norm(values)
    assert abs(fit.frobenius_error / unit - distance) <= allowed + 1e-5 * distance
    if certificate.status == "optimal":
        allowed += np.sqrt(fit.rank) * certificate.tolerance * values[0]
        assert distance <= np.linalg.norm(values[fit.rank :]) + allowed


@pytest.mark.parametrize("method", METHODS)
def test_a_zero_matrix_counts_the_rounding_of_its_vectors(method):
    A = np.zeros((11, 5), np.float32)
    fit = dyads.svd(A, 3, method=method)
    check_triplets(A, *fit, fit.certificate)
    with pytest.warns(dyads.ConvergenceWarning, match="precision"):
        assert dyads.svd(A, 3, method=method, tol=1e-9).certificate.status == "unfinished"


def test_the_null_space_of_a_long_matrix_is_covered():
    A = np.full((600, 2), 0.1)
    fit = dyads.svd(A, full=True)
    check_triplets(A, *fit, fit.certificate)


def test_a_left_factor_that_underflows_is_not_optimal():
    """The singular value is a normal number, and the cells of the factor are far from it."""
    A = (rng(0).normal(size=(40_000, 2)) @ [[1, 0.5], [0, 1]] * 1e-42).astype(np.float32)
    with pytest.warns(dyads.ConvergenceWarning, match="precision"):
        fit = dyads.low_rank(A, 1)
    lost = extended(A) @ extended(fit.right).T - extended(fit.left)
    assert 1e-5 < column_lengths(lost)[0] / fit.s[0] <= fit.certificate.error


def test_the_error_of_a_single_precision_operator_is_measured():
    A = with_spectrum(0, 60, 20, [1, 4e-3], np.float32)
    fit = dyads.low_rank(aslinearoperator(A), 1)
    assert fit.frobenius_error == pytest.approx(np.linalg.norm(A - fit.to_array()), rel=1e-4)


def test_a_file(tmp_path):
    A = (0.1 + 0.3 * (rng(1).random((20_000, 6)) < 0.5)).astype(np.float32)
    np.save(tmp_path / "A.npy", A)
    fit = dyads.svd(tmp_path / "A.npy", 3, memory="1MB")
    check_triplets(A, *fit, fit.certificate)
