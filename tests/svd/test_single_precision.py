"""Searches in float32 on float64 data, and the routes for whole and for small matrices."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import dyads
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._matrices.intake import scanned, storage_of
from dyads._svd import certify, lanczos, prove, relaxation
from support.matrices import orthogonality_loss, residual, rng, with_spectrum
from support.oracles import quietly

SPECTRA = {
    "falling": 1 / np.arange(1, 61),
    "flat": np.linspace(1, 0.9, 60),
    "tied": np.r_[2, np.ones(4), np.linspace(0.5, 0, 55)],
    "cliff": np.r_[1, 0.9, np.linspace(1e-6, 0, 58)],
}


def check(result, A, s):
    assert_allclose(result.s, s[: len(result.s)], rtol=1e-6, atol=1e-14)
    assert residual(A, *result) <= result.certificate.error + 1e-15
    assert result.certificate.error <= result.certificate.tolerance
    assert max(orthogonality_loss(result.U), orthogonality_loss(result.Vt.T)) < 1e-11


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("tol", [1e-8, 1e-12])
def test_a_float32_gram_matrix_ends_in_a_float64_proof(kernels, spectrum, tol):
    A = with_spectrum(0, 1100, 60, SPECTRA[spectrum])
    result = dyads.svd(A, 3, method="gram", tol=tol)
    check(result, A, SPECTRA[spectrum])
    assert result.certificate.status == "optimal"


def test_the_float32_gram_matrix_proves_nothing_false(kernels):
    s = np.r_[2, 1 + 3e-8, 1, np.linspace(0.5, 0, 57)]
    cells = with_spectrum(1, 1100, 60, s)
    (U, _, Vt), A = np.linalg.svd(cells, False), scanned(storage_of(cells), Labels(), Meter())
    assert np.linalg.norm(A.rough_gram[0] - cells.T @ cells, 2) <= A.rough_gram[1]
    for chosen, true in (
        ([0, 1, 2], True),
        ([0, 2], False),
        ([0, 2, 1], False),
        ([0, 2, 3], False),
    ):
        triplets = certify.measure(A, U[:, chosen], s[chosen], Vt[chosen].T)
        assert bool(prove.by_rough_gram(A, triplets, 2, triplets.s[1] + 2e-8)) == true
    low = np.array(
        [2, 1, 1 - 1e-6]
    )  # the spare value is understated, which only its residual shows
    triplets = certify.measure(A, U[:, [0, 2, 1]], low, Vt[[0, 2, 1]].T)
    assert not prove.by_rough_gram(A, triplets, 2, 1 + 2e-8)


@pytest.mark.parametrize("cell", [0.1, 0.3, 0.7])
def test_the_norm_of_equal_cells_is_as_accurate_as_the_proofs_assume(cell):
    A = scanned(storage_of(np.full((1000, 1000), cell)), Labels(), Meter())
    assert A.norm**2 == pytest.approx(1e6 * cell**2, rel=2008 * A.eps, abs=0)


@pytest.mark.parametrize("wrap", [np.array, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("share", [0.75, 1e3], ids=["as planned", "far too bold"])
def test_float32_steps_cost_no_accuracy(kernels, monkeypatch, wrap, share):
    monkeypatch.setattr(lanczos, "_RELAXED_SECONDS", 0)
    monkeypatch.setattr(relaxation, "NOISE_SHARE", share)
    for s in (1 / np.arange(1, 201), np.r_[np.linspace(1, 0.5, 44), np.linspace(1e-6, 0, 156)]):
        A = with_spectrum(2, 300, 200, s)
        check(dyads.svd(wrap(A), 46, method="lanczos"), A, s)


@pytest.mark.parametrize("small", [0, 20, 110])
@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_a_whole_square_matrix_keeps_its_small_values(small, dtype):
    s = np.r_[np.linspace(1, 0.1, 150 - small), np.geomspace(1e-2, 1e-13, small)]
    A = with_spectrum(3, 150, 150, s, dtype)
    result = dyads.svd(A)
    assert_allclose(result.s, s, rtol=0, atol=1e-13)
    assert residual(A, *result) <= result.certificate.error < 1e-11
    assert result.certificate.method == ("direct" if small > 75 else "gram")


def test_spoiled_square_factors_are_rejected():
    cells = rng(4).normal(size=(120, 120))
    (U, s, Vt), A = np.linalg.svd(cells), scanned(storage_of(cells), Labels(), Meter())
    V = Vt.T.copy()
    V[:, [0, 119]] = V[:, [0, 119]] @ [[1, -1e-9], [1e-9, 1]]
    s = np.linalg.norm(cells @ V, axis=0)
    U = cells @ V / s  # so that only the second equation fails
    true = np.linalg.norm(cells.T @ U - V * s, axis=0).max()
    assert certify.measure(A, U, s, V).residual == pytest.approx(true, rel=1e-3)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_the_short_route_of_a_small_table_changes_nothing(scale, dtype):
    X = (rng(5).normal(size=(200, 40)) / np.arange(1, 41) + 3).astype(dtype)
    X[:, 7] = 0
    short, general = (dyads.pca(X, 3, scale=scale, method=x) for x in ("auto", "gram"))
    assert (short.notes, short.certificate.status) == (general.notes, "optimal")
    for name, value in vars(general).items():
        if isinstance(value, np.ndarray):
            assert getattr(short, name).dtype == value.dtype
            assert_allclose(getattr(short, name), value, atol=1e-9 if dtype == "f8" else 1e-4)


def test_a_second_search_that_runs_out_of_passes_leaves_the_first_answer(kernels, monkeypatch):
    monkeypatch.setattr(lanczos, "_RELAXED_SECONDS", 0)
    monkeypatch.setattr(lanczos, "_MENDING", np.inf)
    monkeypatch.setattr(relaxation, "NOISE_SHARE", 1e3)
    A = sp.csr_array(with_spectrum(2, 300, 200, np.linspace(1, 0.5, 200)))
    run = partial(quietly, dyads.svd, A, 3, method="lanczos", tol=1e-9)
    limits = range(5, run().certificate.passes, 3)
    errors = np.array([run(max_passes=limit).certificate.error for limit in limits])
    assert errors[np.argmax(errors < 1e-6) :].max() < 1e-5
