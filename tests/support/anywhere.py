"""Checks that data outside memory gives the answers that NumPy gives, whatever holds it.

Each takes a `Home`, so that test_disk.py, test_dask.py and test_device.py can all run it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import dyads
from dyads._outofcore.arrays import on_host
from dyads._rank import validation
from support.matrices import SPECTRA, orthogonality_loss, residual, rng, with_spectrum


@dataclass
class Home:
    put: Callable  # from a NumPy or SciPy array
    options: dict = field(default_factory=dict)

    def __call__(self, function, X, *arguments, **options):
        return function(self.put(X), *arguments, **self.options, **options)


def table(rows=900, columns=24):
    return rng(0).normal(size=(rows, columns)) * 0.85 ** np.arange(columns)


def sparse_table(rows=900, columns=60):
    A = sp.random_array((rows, columns), density=0.3, format="csr", rng=rng(1))
    return sp.csr_array(A * 0.95 ** np.arange(columns))


def assert_triplets(A, found, k, tol=1e-8):
    U, s, Vt = map(on_host, found)
    exact = np.linalg.svd(A.astype(np.result_type(A, float)), compute_uv=False)
    assert_allclose(s, exact[:k], rtol=0, atol=tol * exact[0])
    measured = max(residual(A, U, s, Vt), orthogonality_loss(U), orthogonality_loss(Vt.conj().T))
    assert measured <= found.certificate.error + 1e-14 <= tol


def svd_by_each_method(home):
    A = table(columns=70)
    for method in ("auto", "direct", "lanczos"):
        found = home(dyads.svd, A, 4, method=method, prove=True)
        assert_triplets(A, found, 4)
        assert found.certificate.status == "optimal"
        assert_allclose(on_host(found.U), dyads.svd(A, 4).U, atol=1e-7)


def svd_of_a_wide_complex_matrix(home):
    A = with_spectrum(2, 20, 700, SPECTRA["slow"](20), complex)
    found = home(dyads.svd, A, 3)
    assert_triplets(A, found, 3)
    assert_allclose(on_host(found.Vt), dyads.svd(A, 3).Vt, atol=1e-8)


def svd_past_the_rank(home):
    for name, rank in (("rank 3", 3), ("zero", 0), ("cliff", 14)):
        A = with_spectrum(3, 1200, 14, SPECTRA[name](14))
        found = home(dyads.svd, A)
        assert_triplets(A, found, 14)
        assert found.rank == rank


def svd_in_other_types_and_units(home):
    A = table()
    for data, tol in ((A.astype(np.float32), 1e-5), ((9 * A).astype(np.int16), 1e-8)):
        found = home(dyads.svd, data, 3, method="lanczos")
        assert_triplets(data, found, 3, tol)
        assert on_host(found.U).dtype == dyads.svd(data, 3).U.dtype
    for unit in (1e-200, 1e200):
        assert_allclose(on_host(home(dyads.svd, A * unit, 2).s) / unit, dyads.svd(A, 2).s)


def low_rank_with_a_tiny_error(home):
    A = with_spectrum(4, 1500, 12, np.r_[3, 2, np.full(10, 1e-6)])
    found = home(dyads.low_rank, A, relative_error=1e-4)
    assert (found.rank, found.certificate.status) == (2, "optimal")
    assert found.frobenius_error == pytest.approx(10**0.5 * 1e-6)
    assert np.linalg.norm(A - on_host(found.to_array())) == pytest.approx(10**0.5 * 1e-6)
    assert "1,500 x 12" in str(found)


def assert_same_pca(home, X, *arguments, **options):
    found, expected = home(dyads.pca, X, *arguments, **options), dyads.pca(X, *arguments, **options)
    for name in ("variances", "components", "scores", "t_squared", "residual", "mean", "loadings"):
        assert_allclose(
            on_host(getattr(found, name)), getattr(expected, name), 1e-7, 1e-7, True, name
        )
    assert (found.notes, found.certificate.status) == (expected.notes, "optimal")
    return found, expected


def pca_far_from_zero(home):
    X = table() + 1e6
    X[:, 5] = 7
    found, expected = assert_same_pca(home, X, 3)
    assert_allclose(on_host(found.transform(home.put(X))), expected.scores, atol=1e-7)
    back = on_host(found.inverse_transform(found.scores))
    assert_allclose(back, expected.inverse_transform(expected.scores), rtol=1e-12)
    assert str(found).splitlines()[:5] == str(expected).splitlines()[:5]


def pca_with_every_option(home):
    X, weights = table() + np.arange(900)[:, None] / 50, rng(5).integers(0, 4, 900)
    weights[:400] = 0
    assert_same_pca(home, X, variance=0.9, weights=weights, scale=True, whiten=True)
    assert_same_pca(home, X, 3, rotation="varimax")


def pca_chooses_its_rank(home):
    X = table(1500, 3) @ rng(13).normal(size=(3, 16)) + rng(14).normal(size=(1500, 16)) / 3
    assert assert_same_pca(home, X)[0].k == 3
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(validation, "SORTED_ROWS", 100)
        assert home(dyads.pca, X).k == 3


def pca_of_a_wide_table(home):
    assert_same_pca(home, table(700, 30).T + 5, 3, weights=np.arange(30))


def sparse_data(home):
    A = sparse_table()
    assert_triplets(A.toarray(), home(dyads.svd, A, 3, method="lanczos"), 3)
    assert_triplets(A.T.toarray(), home(dyads.svd, A.T.tocsr(), 3), 3)
    assert_same_pca(home, sp.hstack([A, 1e4 + table(columns=1)], format="csr"), 3)
    b = rng(6).normal(size=900)
    assert_allclose(on_host(home(dyads.lstsq, A, b).x), np.linalg.lstsq(A.toarray(), b)[0], 1e-8)


def lstsq_with_dependent_columns(home):
    A, B = table(2000, 8), rng(7).normal(size=(2000, 2))
    A[:, 7] = A[:, 0] - A[:, 1]
    for method in ("gram", "qr", "cg"):
        found = home(dyads.lstsq, A, home.put(B), method=method)
        assert_allclose(on_host(found.x), np.linalg.lstsq(A, B)[0], atol=1e-9)
        assert (found.rank, found.certificate.status) == (7, "optimal")
    assert_allclose(A @ on_host(found.null_space()), 0, atol=1e-6)


def lstsq_of_other_shapes(home):
    A, b = table(), rng(8).normal(size=900) * (1 + 2j)
    assert_allclose(on_host(home(dyads.lstsq, A, b).x), np.linalg.lstsq(A, b)[0], 1e-9)
    shortest = np.linalg.lstsq(A[:, :8].T, b.real[:8])[0]
    assert_allclose(on_host(home(dyads.lstsq, A[:, :8].T, b.real[:8]).x), shortest, atol=1e-11)


def regression(home):
    X, weights = table(2000, 8) + 1e4, rng(9).integers(0, 3, 2000)
    y = X[:, :3].sum(axis=1) + rng(10).normal(size=2000)
    for options in ({}, {"weights": weights, "robust": "HC3"}):
        found, expected = (
            home(dyads.regress, X, home.put(y), **options),
            dyads.regress(X, y, **options),
        )
        for name in ("coef", "std_errors", "r2", "rss", "fitted", "residuals", "row_numbers"):
            assert_allclose(on_host(getattr(found, name)), getattr(expected, name), 1e-8, 1e-8)
    assert_allclose(on_host(found.predict(home.put(X))), expected.fitted)
    assert str(found).splitlines()[:8] == str(expected).splitlines()[:8]


def subsets(home):
    X = table(2000, 10)
    X[:, 9] = 2 * X[:, 1]
    y = X[:, 1] - X[:, 4] + rng(11).normal(size=2000)
    found, expected = home(dyads.best_subset, X, home.put(y), 2), dyads.best_subset(X, y, 2)
    assert_array_equal(found.support, [1, 4])
    assert_allclose([*found.coef, found.rss], [*expected.coef, expected.rss], 1e-9)
    assert (found.notes, found.certificate.status) == (expected.notes, "optimal")


def subsets_of_a_table_that_is_wide_only_by_its_copies(home):
    X, y = np.tile(table(120, 8), 15), rng(15).normal(size=120)
    found, expected = home(dyads.best_subset, X, home.put(y), 2), dyads.best_subset(X, y, 2)
    assert_allclose([*found.coef, found.rss], [*expected.coef, expected.rss], 1e-9)
    assert found.certificate.status == "optimal"


def bad_cells(home):
    X, y = table(), np.ones(900)
    with pytest.raises(dyads.InputError, match="data has 900 rows"):
        home(dyads.lstsq, X, y[1:])
    y[800] = np.nan
    with pytest.raises(dyads.InputError, match="y is nan at row 800"):
        home(dyads.regress, X, home.put(y))
    with pytest.raises(dyads.InputError, match="weight of row 800 is nan"):
        home(dyads.pca, X, 2, weights=y)
    X[870, 3] = np.nan
    for function in (dyads.svd, dyads.pca):
        with pytest.raises(dyads.InputError, match=r"row 870, column 3 is missing"):
            home(function, X, 2)


DENSE = [
    svd_by_each_method,
    svd_of_a_wide_complex_matrix,
    svd_past_the_rank,
    svd_in_other_types_and_units,
    low_rank_with_a_tiny_error,
    pca_far_from_zero,
    pca_with_every_option,
    pca_chooses_its_rank,
    pca_of_a_wide_table,
    lstsq_with_dependent_columns,
    lstsq_of_other_shapes,
    regression,
    subsets,
    subsets_of_a_table_that_is_wide_only_by_its_copies,
    bad_cells,
]


def columns_with_text(rows=3000):
    """A response, predictors of three types, categories and names."""
    g, X = rng(12), table(rows, 3)
    kind = g.choice(["b", "a", "c"], rows)
    y = X[:, 0] + 2 * (kind == "c") + g.normal(size=rows)
    columns = {"name": [f"r{i}" for i in range(rows)], "x": X[:, 0], "kind": kind, "y": y}
    return columns | {"flag": X[:, 1] > 0, "count": (9 * X[:, 2]).astype(int)}
