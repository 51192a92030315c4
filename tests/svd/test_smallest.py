"""`svd(smallest=True)` against LAPACK and known spectra, and its proofs against spoiled answers."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator

import dyads
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._matrices.intake import scanned, storage_of
from dyads._svd import certify, prove, prove_smallest
from dyads._svd.shifted_gram import sparse_gram
from support.matrices import METHODS, orthogonality_loss, rng, with_spectrum


def differences(n):
    """Its values are ``2 sin(j pi / 2n)``, from j = 0."""
    D = sp.diags_array([-np.ones(n), np.ones(n - 1)], offsets=[0, 1], shape=(n - 1, n))
    return sp.vstack([D, D]).tocsr() / 2**0.5


def check(result, A, values):
    """`values` are all the true ones, in descending order."""
    (U, s, Vt), proof = result, result.certificate
    gaps = A @ Vt.conj().T - U * s, A.conj().T @ U - Vt.conj().T * s
    assert max(np.linalg.norm(x, axis=0).max() for x in gaps) <= 1.01 * proof.error * values[0]
    assert max(orthogonality_loss(U), orthogonality_loss(Vt.conj().T)) <= proof.error + 1e-15
    assert proof.error <= proof.tolerance
    assert_allclose(s, values[-len(s) :], rtol=0, atol=2 * proof.tolerance * values[0])


@given(
    st.integers(0, 999),
    st.sampled_from(METHODS),
    st.sampled_from([(70, 50), (50, 70), (50, 50)]),
    st.sampled_from([np.array, sp.csr_array, aslinearoperator]),
    st.sampled_from([(), (0,), (0, 0, 0, 0, 0), (1e-3, 1e-3, 1e-3), (1e-2, 1e-5, 1e-11)]),
    st.sampled_from(["f8", "f8", "c16", "f4"]),
)
def test_against_known_values(seed, method, shape, wrap, tail, dtype):
    values = np.r_[np.linspace(3, 1, 50 - len(tail)), tail]
    A = with_spectrum(seed, *shape, values, dtype)
    result = dyads.svd(wrap(A), 1 + seed % 4, smallest=True, method=method)
    check(result, A.astype(complex), values)
    assert result.U.dtype == dtype


@pytest.mark.parametrize("unit", [1, 1e-200])
def test_a_long_path_is_factored_sparsely_and_proven(unit, tmp_path):
    A, values = differences(8000), 2 * np.sin(np.arange(7999, -1, -1) * np.pi / 16_000)
    result = dyads.svd(A * unit, 4, smallest=True)
    assert_allclose(result.s / unit, values[-4:], rtol=1e-8, atol=1e-12)
    assert (result.certificate.status, result.rank) == ("optimal", 3)
    assert "no smaller value" in result.certificate.claim
    dyads.save(result, tmp_path / "m.npz")
    assert "1 of the 4 smallest" in " ".join(str(dyads.load(tmp_path / "m.npz")).split())


@pytest.mark.parametrize("n", [3000, 4096, 5001])
@pytest.mark.parametrize("seed", [0, 1])
def test_repeated_rows_leave_a_null_value_its_left_vector(n, seed):
    A = differences(n)
    U, s, Vt = result = dyads.svd(A, 2, smallest=True, seed=seed)
    assert result.certificate.status == "optimal"
    assert np.abs(A.T @ U - Vt.T * s).max() < 1e-8


def test_products_alone_prove_only_on_request():
    A = aslinearoperator(with_spectrum(0, 90, 60, np.linspace(3, 1, 60)))
    for asked, status in ((False, "converged"), (True, "optimal")):
        result = dyads.svd(A, 2, smallest=True, method="lanczos", prove=asked)
        assert result.certificate.status == status
    with pytest.warns(dyads.ConvergenceWarning, match="max_passes"):
        dyads.svd(A, 2, smallest=True, method="lanczos", max_passes=22)


@pytest.mark.parametrize("chosen", [[-3, -2, -1], [-4, -3, -2], [-4, -2, -1], [-4, -3, -1]])
def test_true_triplets_that_are_not_the_smallest_get_no_proof(chosen):
    U, s, Vt = np.linalg.svd(differences(40).toarray(), full_matrices=False)
    A = scanned(storage_of(differences(40)), Labels(), Meter())
    triplets = certify.measure(A, U[:, chosen], s[chosen], Vt[chosen].T)
    floor, last = triplets.s[0] - 2e-8, triplets.s[0]
    points = last + 0.02, last - 1e-8
    proofs = [prove_smallest.by_inertia(sparse_gram(A), triplets, floor, x) for x in points]
    proofs.append(prove_smallest.by_gram(A, triplets, floor, 2))
    proofs.append(prove.by_random_starts(A, triplets.V, 4, (8 - floor**2) ** 0.5, rng(0), 999, 8))
    assert [isinstance(x, certify.Proof) for x in proofs] == [chosen == [-3, -2, -1]] * 4


def test_blocks_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((20_000, 20)))
    with pytest.raises(dyads.InputError, match="in memory"):
        dyads.svd(tmp_path / "a.npy", 2, smallest=True, memory="2MB")
