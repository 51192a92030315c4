"""What other solvers take from the SVD: warm truncations, and a bound on the norm."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from dyads._svd import bound
from dyads._svd.warm import matrix_of, truncated_svd


def planted(seed, m, n, s):
    random = np.random.default_rng(seed)
    U, V = (np.linalg.qr(random.normal(size=(size, len(s))))[0] for size in (m, n))
    return U * s @ V.T


@pytest.mark.parametrize("shape", [(200, 150), (150, 200), (30, 20)])
@pytest.mark.parametrize("wrap", [np.array, sp.csr_array])
def test_a_threshold_decides_the_count(shape, wrap):
    s = 0.9 ** np.arange(min(shape))
    A = planted(0, *shape, s)
    U, found, V = truncated_svd(wrap(A), 2, above=0.3)
    assert_allclose(found[:-1], s[s > 0.3])
    assert found[-1] <= 0.3
    assert_allclose(A.T @ U[:, :-1], V[:, :-1] * found[:-1], atol=1e-7)


def test_a_start_saves_products():
    A = planted(1, 200, 150, np.linspace(2, 1, 150))
    cold, warm = matrix_of(A), matrix_of(A + 1e-9)
    truncated_svd(warm, 5, truncated_svd(cold, 5).V)
    assert 2 * warm.meter.passes < cold.meter.passes


@pytest.mark.parametrize("gram_seconds", [0, 1])
@pytest.mark.parametrize("known", [0, 2, 6])
def test_the_norm_is_never_understated(monkeypatch, gram_seconds, known):
    monkeypatch.setattr(bound, "_GRAM_SECONDS", gram_seconds)
    A = planted(2, 150, 120, np.r_[1.001, np.ones(5), np.linspace(0.8, 0, 114)])
    V = np.linalg.svd(A)[2][6 - known : 6].T  # fewer than six miss the largest
    found = bound.norm_bound(matrix_of(A), V).value
    assert found >= 1.001
    assert found <= 1.001 * (1 + 1e-8) or (known < 6 and not gram_seconds)
