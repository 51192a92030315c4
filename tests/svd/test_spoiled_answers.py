"""Each certificate must reject a spoiled answer, and claim only what it measured."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import dyads
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._matrices.intake import scanned, storage_of
from dyads._svd import certify, prove
from dyads._svd.lanczos import Lanczos
from dyads._svd.leading import LeadingVectors
from support.matrices import orthonormal, residual, rng, with_spectrum

TOL = 1e-8


def problem(s, dtype=float):
    g = rng(0)
    U, V = orthonormal(g, 150, len(s), dtype), orthonormal(g, 100, len(s), dtype)
    return scanned(storage_of((U * s) @ V.conj().T), Labels(), Meter()), U, np.array(s), V


def randomized(A, triplets, limit, seed=0):
    deadline = A.meter.passes + 3000
    verdict = prove.by_random_starts(A, triplets.V, triplets.s[0], limit, rng(seed), deadline)
    return verdict if isinstance(verdict, certify.Proof) else None


PROOFS = [prove.by_counting, prove.by_gram, prove.by_remainder, randomized]


def attempt(proof, A, U, s, V, chosen, **options):
    triplets = certify.measure(A, U[:, chosen], s[chosen], V[:, chosen])
    assert certify.relative_error(A, triplets, triplets.s[0]) < 1e-13
    return proof(A, triplets, triplets.s[-1] + TOL * triplets.s[0], **options)


SPOILERS = {
    "a value": lambda U, s, V: (U, s * [1, 1 + 1e-6, 1], V),
    "a sign": lambda U, s, V: (U * [1, -1, 1], s, V),
    "a left vector": lambda U, s, V: (U + 1e-7 * (np.arange(150) == 9)[:, None], s, V),
    "a right vector": lambda U, s, V: (U, s, V + 1e-7 * (np.arange(100) == 9)[:, None]),
    "a repeated triplet": lambda U, s, V: (U[:, [0, 0, 1]], s[[0, 0, 1]], V[:, [0, 0, 1]]),
    "lengths": lambda U, s, V: (U / 2, s, V / 2),
    "NaN": lambda U, s, V: (U * [1, np.nan, 1], s, V),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_spoiled_triplets_are_rejected(spoiler):
    A, U, s, V = problem(np.linspace(2, 1, 100))
    triplets = certify.measure(A, *SPOILERS[spoiler](U[:, :3], s[:3], V[:, :3]))
    assert not certify.relative_error(A, triplets, 2) <= TOL


@pytest.mark.parametrize("other", [1, 50])
def test_spoiled_right_vectors_are_rejected(other):
    A, _, _, V = problem(np.linspace(2, 1, 100))
    angle = 1e-4
    turned = V.copy()
    turned[:, [0, other]] = V[:, [0, other]] @ [
        [np.cos(angle), -np.sin(angle)],
        [np.sin(angle), np.cos(angle)],
    ]
    assert certify.relative_error(A, certify.from_right_vectors(A, V[:, :3]), 2) < 1e-13
    assert certify.relative_error(A, certify.from_right_vectors(A, turned[:, :3]), 2) > TOL


@pytest.mark.parametrize("proof", PROOFS)
@pytest.mark.parametrize("dtype", [float, complex])
def test_true_triplets_that_are_not_the_largest_get_no_proof(proof, dtype):
    data = problem(0.5 ** np.arange(100), dtype)
    assert attempt(proof, *data, [0, 1, 2]) is not None
    for chosen in ([1, 2, 3], [0, 1, 3], [0, 1, 20]):
        assert attempt(proof, *data, chosen) is None


@pytest.mark.parametrize("proof", PROOFS)
@pytest.mark.parametrize("size", [1, 1e-4, 1e-7])
def test_a_value_missed_by_twice_the_tolerance_gets_no_proof(proof, size):
    data = problem([1, size / 2 + 2 * TOL, size / 2])
    assert attempt(proof, *data, [0, 2]) is None


def test_the_randomized_proof_sees_a_value_just_above_a_crowd():
    data = problem(np.r_[2, 1 + 1e-6, 1, np.linspace(1 - 1e-6, 0, 97)])
    assert not any(attempt(randomized, *data, [0, 2], seed=seed) for seed in range(20))
    assert all(attempt(randomized, *data, [0, 1], seed=seed) for seed in range(5))


def test_the_randomized_proof_fails_no_more_often_than_it_says(monkeypatch):
    """With the stated probability made large, false proofs can be counted."""
    monkeypatch.setattr(prove, "FAILURE_PROBABILITY", 0.1)
    data = problem(np.r_[2, 1.001, 1, np.linspace(0.9, 0, 97)])
    false = sum(bool(attempt(randomized, *data, [0, 2], seed=seed)) for seed in range(300))
    assert false <= 30


def test_prove_recovers_from_a_solver_that_missed_a_value(monkeypatch):
    honest, calls = Lanczos.leading, []

    def careless(self, k, deadline):
        calls.append(k)
        if len(calls) > 1:
            return honest(self, k, deadline)
        found = honest(self, k + 1, deadline)
        return LeadingVectors(found.A, found.values[1:], found.V[:, 1:])

    monkeypatch.setattr(Lanczos, "leading", careless)
    A = with_spectrum(1, 200, 150, 1 / np.sqrt(np.arange(1, 151)))
    missed = dyads.svd(A, 3, method="lanczos")
    assert missed.s[0] < 0.9
    assert missed.certificate.status == "converged"
    calls.clear()
    proven = dyads.svd(A, 3, method="lanczos", prove=True)
    assert proven.s[0] == pytest.approx(1)
    assert proven.certificate.status == "optimal"
    assert "1e-10" in proven.certificate.claim


def test_a_tie_at_the_last_value_can_be_proven():
    A = sp.diags_array(np.r_[3, 2, 2, 2, np.linspace(1, 0, 20_000)], format="csr")
    assert dyads.svd(A, 2, prove=True).certificate.status == "optimal"


@pytest.mark.parametrize("function", [dyads.svd, dyads.low_rank, dyads.pca])
@pytest.mark.parametrize("limit", [1, 4, 9])
def test_running_out_of_passes_is_reported(function, limit):
    A = rng(2).normal(size=(300, 200))
    with pytest.warns(dyads.ConvergenceWarning, match="max_passes") as caught:
        result = function(A, 30, method="lanczos", max_passes=limit)
    assert caught[0].filename == __file__
    assert result.certificate.status == "unfinished"
    if function is dyads.svd:
        assert result.certificate.passes <= max(limit, 3) + 2
        assert result.certificate.error == pytest.approx(residual(A, *result), rel=1e-6)


def test_a_proof_that_runs_out_of_passes_is_not_claimed():
    A = aslinearoperator(with_spectrum(3, 300, 200, np.r_[9, np.linspace(8.9, 0, 199)]))
    needed = dyads.svd(A, 1, method="lanczos").certificate.passes
    with pytest.warns(dyads.ConvergenceWarning, match="proof"):
        result = dyads.svd(A, 1, method="lanczos", prove=True, max_passes=needed + 4)
    assert result.certificate.status == "converged"


@pytest.mark.parametrize("method", ["direct", "gram", "lanczos"])
@pytest.mark.parametrize(("dtype", "tol"), [("f8", 1e-19), ("f4", 1e-10)])
def test_a_tolerance_beyond_the_precision_is_not_claimed(method, dtype, tol):
    A = rng(4).normal(size=(90, 60)).astype(dtype)
    with pytest.warns(dyads.ConvergenceWarning, match="precision"):
        result = dyads.svd(A, 3, method=method, tol=tol)
    assert result.certificate.status == "unfinished"
    assert math.isfinite(result.certificate.error)
