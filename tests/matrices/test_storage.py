"""Every storage, order and index width against NumPy, on every operation of the protocol."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.sparse.linalg import LinearOperator

from dyads._base.progress import Meter
from dyads._kernels import compressed, sparse_gram, threads
from dyads._matrices import costs
from dyads._matrices import sparse as sparse_storage
from dyads._matrices.intake import storage_of
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Adjustment
from support.matrices import rng, unsorted, wide_indices

# Each is also tested transposed, which turns C into Fortran order and CSR into CSC.
LAYOUTS = {
    "float64": np.array,
    "float32": lambda A: A.astype("f4"),
    "int16": lambda A: A.astype("i2"),
    "part of a wider array": lambda A: np.pad(A, 3, constant_values=np.nan)[3:-3, 3:-3],
    "every other column": lambda A: A.repeat(2, axis=1)[:, ::2],
    "reversed": lambda A: A[::-1].copy()[::-1],
    "big-endian": lambda A: A.astype(">f8"),
    "float16": lambda A: A.astype("f2"),
    "csr": sp.csr_array,
    "csr float32": lambda A: sp.csr_array(A.astype("f4")),
    "csr int64 indices": lambda A: wide_indices(sp.csr_array(A)),
    "csr unsorted": lambda A: unsorted(sp.csr_array(A)),
    "operator": lambda A: LinearOperator(A.shape, A.__matmul__, A.T.__matmul__, dtype=float),
}
SHAPES = [(131, 37), (19, 1100), (2, 3), (9, 1)]


def small_integers(shape):
    """Exact in every type, with empty rows and columns."""
    g = rng(0)
    A = g.integers(-9, 10, shape) * (g.random(shape) < 0.4)
    A[5::7], A[:, 4::9], A[0, 0] = 0, 0, 3
    return A.astype(float)


def check(matrix, B):
    g, (m, n) = rng(1), B.shape
    close = {"atol": 1e-12 * np.abs(B).max() ** 2 * (m + n), "rtol": 0}
    for width in (1, 4, 11, 33):
        V, U = g.normal(size=(n, width)), g.normal(size=(m, width))
        assert_allclose(matrix.product(V), B @ V, **close)
        assert_allclose(matrix.adjoint_product(U), B.T @ U, **close)
        assert_allclose(matrix.gram_product(V), B.T @ (B @ V), **close)
        W, Z = matrix.both_products(V)
        assert_allclose(W, B @ V, **close)
        assert_allclose(Z, B.T @ W, **close)
    V = g.normal(size=(n, 8))
    exact = B.T @ (B @ V)
    assert_allclose(matrix.gram_product(V, single=True), exact, atol=1e-5 * np.abs(exact).max())
    assert_allclose(matrix.column_squares(), (B**2).sum(axis=0), **close)
    assert_allclose(matrix.to_array(), B, **close)
    if n < 200:
        assert_allclose(matrix.gram, B.T @ B, **close)


def check_plain_and_adjusted(storage, A):
    g, (m, n) = rng(2), A.shape
    r, c, p, q = g.random(m), g.random(n), g.normal(size=m), g.normal(size=n)
    plain = Matrix(storage, Meter())
    adjusted = replace(plain, adjustment=Adjustment(r, c, p, q))
    for matrix, B in ((plain, A), (adjusted, r[:, None] * (A - np.outer(p, q)) * c)):
        check(matrix, B)
        check(matrix.T, B.T)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("compiled", [False, True])
def test_operations(layout, compiled, request):
    if compiled:
        request.getfixturevalue("kernels")
    for shape in SHAPES:
        A = small_integers(shape)
        check_plain_and_adjusted(storage_of(LAYOUTS[layout](A)), A)


@pytest.mark.parametrize("wrap", [np.array, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_shift_is_subtracted_before_anything_can_cancel(wrap, compiled, request):
    if compiled:
        request.getfixturevalue("kernels")
    A, shift = small_integers((131, 37)), 1e15 + np.arange(37)
    check_plain_and_adjusted(storage_of(wrap(A + shift)).shifted(shift), A)


def test_many_tiles_batches_and_shares(kernels, monkeypatch):
    for name, size in {"TILE_ROWS": 50, "ENTRIES_PER_VISIT": 1, "FUSED_COLUMNS": 8}.items():
        monkeypatch.setattr(compressed, name, size)
    monkeypatch.setattr(compressed, "CACHED_CELLS", 1)
    monkeypatch.setattr(sparse_storage, "PIECE_ENTRIES", 100)
    monkeypatch.setattr(threads, "thread_count", lambda: 5)
    A = small_integers((1500, 23))
    for data in (sp.csr_array(A), sp.csc_array(A), A, np.asfortranarray(A)):
        check_plain_and_adjusted(storage_of(data), A)


def test_the_gram_matrix_of_very_sparse_rows(kernels):
    A = sp.random_array((3000, 150), density=0.004, format="csr", rng=3)
    for data in (A, A.tocsc(), unsorted(A)):
        check_plain_and_adjusted(storage_of(data), A.toarray())


@pytest.mark.parametrize("shape", [(1300, 70), (90, 32), (3, 33)])
def test_the_gram_matrix_of_long_sparse_rows(kernels, monkeypatch, shape):
    for name in ("PANEL_CELL", "PANEL_GRAM_CELL"):
        monkeypatch.setattr(costs, name, 0)
    monkeypatch.setattr(sparse_gram, "_GROUP_ENTRIES", 1000)
    monkeypatch.setattr(sparse_storage, "PIECE_ENTRIES", 3000)
    monkeypatch.setattr(sparse_storage, "_SAMPLE_RUN", 8)
    A, g = small_integers(shape) * (rng(1).random(shape) < np.linspace(0, 1.2, shape[1])), rng(2)
    r, c, p, q = (g.random(size) for size in 2 * shape)
    for data in (sp.csr_array(A), sp.csc_array(A), unsorted(sp.csr_array(A))):
        for by, B in [((), A), ((r, c, p, q), r[:, None] * (A - np.outer(p, q)) * c)]:
            assert_allclose(storage_of(data).gram(Adjustment(*by)), B.T @ B, rtol=0, atol=1e-9)


@pytest.mark.parametrize("wrap", [np.array, sp.csr_array])
def test_long_float32_sums_keep_their_digits(wrap):
    A = np.full((400_000, 4), 0.1, "f4")
    Z = Matrix(storage_of(wrap(A)), Meter()).gram_product(np.ones((4, 8)), single=True)
    assert_allclose(Z, 1.6e6 * float(A[0, 0]) ** 2, rtol=1e-4)


def test_narrower_processors_get_the_same_answers(python):
    program = """
        import numpy as np, dyads
        from dyads._kernels import simd
        X = np.random.default_rng(0).normal(size=(12001, 101)) / np.arange(1, 102) + 5
        exact = np.linalg.eigvalsh(np.cov(X.T))[::-1][:3]
        for method in ("gram", "lanczos"):
            assert np.allclose(dyads.pca(X, 3, method=method).variances, exact, rtol=1e-10)
        print(simd.REGISTER_BYTES)
    """
    assert python(program, NUMBA_CPU_NAME="generic") == "16"
