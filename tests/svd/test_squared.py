"""Lanczos on a Gram matrix that is too large to diagonalise."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import dyads
from dyads._svd import plan
from support.matrices import SPECTRA, orthogonality_loss, residual, rng, with_spectrum


@pytest.fixture
def squared(kernels, monkeypatch):
    """The planner's first choice, even on a small matrix."""
    choose = plan.choose
    monkeypatch.setattr(plan, "squared_allowance", lambda n, k: 1000)
    monkeypatch.setattr(
        plan,
        "choose",
        lambda A, k, allowed, remedy: (
            "squared" if "squared" in allowed else choose(A, k, allowed, remedy)
        ),
    )


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("shape", [(300, 150), (150, 300)])
def test_hard_spectra(squared, spectrum, shape):
    A = with_spectrum(0, *shape, s := SPECTRA[spectrum](150))
    result = dyads.svd(A, 13)
    assert_allclose(result.s, s[:13], rtol=1e-6, atol=1e-14 * s[0])
    assert residual(A, *result) <= result.certificate.error + 1e-15 < 1e-8
    assert max(orthogonality_loss(result.U), orthogonality_loss(result.Vt.T)) < 1e-11


def test_a_slow_search_gives_way(squared, monkeypatch):
    monkeypatch.setattr(plan, "squared_allowance", lambda n, k: 3)
    A = with_spectrum(0, 300, 150, s := SPECTRA["slow"](150))
    assert_allclose(dyads.svd(A, 5).s, s[:5])


def test_the_search_goes_on_when_more_is_asked(squared):
    A = with_spectrum(1, 300, 150, s := 0.8 ** np.arange(150))
    assert_allclose(
        [d.strength for d in itertools.islice(dyads.iter_dyads(A), 100)], s[:100], rtol=1e-5
    )
    assert dyads.low_rank(A, relative_error=0.8**19.5).rank == 20


@pytest.mark.parametrize("options", [{}, {"scale": True, "whiten": True}, {"rotation": "varimax"}])
@pytest.mark.parametrize("wrap", [sp.csr_array, sp.csc_array])
def test_the_components_of_a_sparse_table(squared, options, wrap):
    X = rng(2).poisson(np.exp(with_spectrum(3, 600, 150, 60 / np.arange(1, 9)) - 1.5)) * 1.0
    fit, exact = dyads.pca(wrap(X), 5, **options), dyads.pca(X, 5, method="direct", **options)
    assert (fit.certificate.status, fit.certificate.method) == ("optimal", "gram")
    for name in ("components", "scores", "variances", "t_squared", "residual"):
        assert_allclose(getattr(fit, name), getattr(exact, name), rtol=1e-5, atol=1e-5)


def test_a_tall_sparse_table_is_proven_in_few_passes():
    X = sp.random_array((20_000, 900), density=0.1, format="csr", rng=0)
    X.data *= 1 / np.sqrt(1 + X.indices)
    weights = rng(1).uniform(1, 2, 20_000)
    fit = dyads.pca(X, 20, weights=weights)
    exact = np.linalg.eigvalsh(np.cov(X.toarray().T, aweights=weights, ddof=0))[::-1]
    assert_allclose(fit.variance_ratio, exact[:20] / exact.sum(), rtol=1e-10)
    assert (fit.certificate.status, fit.certificate.method) == ("optimal", "gram")
    assert fit.certificate.passes < 12
