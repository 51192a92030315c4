"""The first step of Lanczos, taken while the data is checked."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dyads
from dyads._matrices.dense import Dense
from dyads._svd import first_pass
from support.matrices import SPECTRA, residual, rng, with_spectrum


@pytest.fixture(autouse=True)
def any_size(kernels, monkeypatch):
    monkeypatch.setattr(first_pass, "LEAST_CELLS", 1)


@pytest.mark.parametrize("shape", [(131, 37), (7, 8), (50, 1100), (1, 3)])
def test_the_product_and_the_norm(shape):
    A, X = rng(0).normal(size=shape), rng(1).normal(size=(shape[1], 4))
    Z, squares = Dense(A).gram_product_and_norm(X)
    assert_allclose(Z, A.T @ (A @ X), atol=1e-9)
    assert squares == pytest.approx(np.sum(A**2), rel=1e-14)


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("size", [1, 1e200, 1e-200])
def test_hard_spectra(spectrum, size):
    A = with_spectrum(0, 301, 150, s := SPECTRA[spectrum](150))
    U, found, Vt = result = dyads.svd(A * size, 13, method="lanczos")
    assert_allclose(found / size, s[:13], rtol=1e-6, atol=1e-14 * s[0])
    assert residual(A, U, found / size, Vt) <= result.certificate.error + 1e-15 < 1e-8


def test_a_bad_cell_is_named():
    A = rng(0).normal(size=(301, 150))
    A[300, 149] = np.nan
    with pytest.raises(dyads.InputError, match="row 300, column 149"):
        dyads.svd(A, 3, method="lanczos")
