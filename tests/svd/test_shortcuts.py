"""Steps that a search leaves out, and what happens when that goes wrong."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dyads
from dyads._svd import krylov, lanczos
from support.matrices import SPECTRA, orthogonality_loss, residual, with_spectrum


def check(result, A, s):
    assert_allclose(result.s, s[: len(result.s)], rtol=1e-6, atol=1e-14 * s[0])
    assert residual(A, *result) <= result.certificate.error + 1e-15 < 1e-8
    assert max(orthogonality_loss(result.U), orthogonality_loss(result.Vt.T)) < 1e-11


def test_a_foreseen_step_saves_passes(monkeypatch):
    A, passes = with_spectrum(0, 400, 300, s := 1 / np.arange(1, 301) ** 0.3), []
    for looks in (np.inf, 0):
        monkeypatch.setattr(lanczos, "_DEAR_LOOKS", looks)
        results = [dyads.svd(A, k, method="lanczos") for k in (1, 2, 3, 4)]
        passes.append(sum(result.certificate.passes for result in results))
        for result in results:
            check(result, A, s)
    assert passes[1] < passes[0]


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_a_step_that_is_wrongly_foreseen_costs_no_accuracy(monkeypatch, spectrum):
    monkeypatch.setattr(lanczos, "_DEAR_LOOKS", 0)
    monkeypatch.setattr(krylov, "_DOUBT", 1e-3)
    A = with_spectrum(1, 300, 200, s := SPECTRA[spectrum](200))
    check(dyads.svd(A, 5, method="lanczos"), A, s)
    for dyad in itertools.islice(dyads.iter_dyads(A, method="lanczos"), 5):
        assert dyad.certificate.error <= 1e-8


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("k", [1, 4])
def test_a_few_triplets_of_a_gram_matrix_are_proven(spectrum, k):
    A = with_spectrum(2, 400, 200, s := SPECTRA[spectrum](200))
    check(result := dyads.svd(A, k, method="gram"), A, s)
    assert result.certificate.status == "optimal"


def test_a_repeated_value_is_not_missed_by_steps_on_one_vector():
    A = with_spectrum(3, 400, 200, s := np.r_[1, 1, 1, 0.5 ** np.arange(1, 198)])
    check(dyads.svd(A, 3, method="gram"), A, s)


@pytest.mark.parametrize("doubt", [krylov._DOUBT, 1e-3])
def test_a_missed_guess_does_not_throw_the_search_away(monkeypatch, doubt):
    """The first values lie too close together for a guess."""
    s = np.r_[1 + 1e-6 * np.linspace(1, 0, 9), 0.8 ** np.arange(1, 192)]
    A = with_spectrum(4, 300, 200, s)
    monkeypatch.setattr(lanczos, "_DEAR_LOOKS", np.inf)
    passes = dyads.svd(A, 1, method="lanczos").certificate.passes
    monkeypatch.setattr(lanczos, "_DEAR_LOOKS", 0)
    monkeypatch.setattr(krylov, "_DOUBT", doubt)
    assert dyads.svd(A, 1, method="lanczos").certificate.passes <= passes + 4
    for limit in range(passes, passes + 9):
        check(dyads.svd(A, 1, method="lanczos", max_passes=limit), A, s)
