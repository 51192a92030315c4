"""Bad input gets an InputError that names the place."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

import dyads
from support.matrices import rng

A = rng(0).normal(size=(60, 40))
TAKE_GAPS = [lambda X: dyads.pca(X, 2), lambda X: dyads.pca(A, 2).transform(X)]
FUNCTIONS = [
    lambda X: dyads.svd(X, 2),
    lambda X: dyads.low_rank(X, 2),
    *TAKE_GAPS,
    dyads.iter_dyads,
]
functions = pytest.mark.parametrize("call", FUNCTIONS)


@pytest.mark.parametrize(
    ("call", "bad"),
    [(call, bad) for call in FUNCTIONS for bad in (np.inf, -np.inf)]
    + [(call, np.nan) for call in FUNCTIONS if call not in TAKE_GAPS],
)
@pytest.mark.parametrize("wrap", [np.array, np.asfortranarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("i", "j"), [(37, 21), (59, 39)])
def test_a_bad_cell(call, wrap, bad, compiled, i, j, request):
    if compiled:
        request.getfixturevalue("kernels")
    X = A.copy()
    X[i, j] = bad
    with pytest.raises(dyads.InputError, match=f"row {i}, column {j}"):
        call(wrap(X))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.empty((0, 3)), "empty"),
        (sp.csr_array((3, 0)), "empty"),
        (pd.DataFrame(), "empty"),
        (np.ones(5), "reshape"),
        (np.ones((2, 2, 2)), "two dimensions"),
        ([[1, 2], [3]], "different lengths"),
        ([["a", "b"]], "must be numbers"),
        ("table.csv", "Cannot read"),
        (np.array([[1, "x"]], object), "row 0, column 1"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 3), "row 1, column 0 is missing"),
        (pd.DataFrame({"a": ["x", "y"]}), "no numeric column"),
        (pd.DataFrame(A[:, :2], columns=["a", "a"]), "repeat: 'a'"),
        (pl.LazyFrame({"a": [1.0]}), "Collect"),
    ],
)
def test_not_a_matrix(data, message):
    with pytest.raises(dyads.InputError, match=message):
        dyads.svd(data)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        *((dyads.svd, {"k": k}, "k must be") for k in (0, -1, 2.5, True, "3")),
        (dyads.svd, {"k": 41}, "40 or fewer"),
        (dyads.svd, {"k": 3, "full": True}, "combined"),
        (dyads.svd, {"method": "arpack"}, "auto, direct, gram, lanczos"),
        *((dyads.svd, {"tol": tol}, "tol must be") for tol in (0, 1, np.nan, "small")),
        (dyads.svd, {"max_passes": 0}, "max_passes"),
        (dyads.svd, {"seed": -1}, "seed"),
        (dyads.svd, {"progress": "yes"}, "progress"),
        (dyads.pca, {"scale": "false"}, "True or False"),
        (dyads.low_rank, {}, "either"),
        (dyads.low_rank, {"rank": 2, "relative_error": 0.1}, "either"),
        (dyads.low_rank, {"relative_error": 10}, "below 1"),
        (dyads.pca, {"k": 0.9}, "variance=0.9"),
        (dyads.pca, {"k": 2, "variance": 0.9}, "either"),
        (dyads.pca, {"variance": 90}, "at most 1"),
        (dyads.pca, {"rotation": "oblimin"}, "varimax, promax"),
        (dyads.pca, {"weights": np.ones(3)}, "60 rows"),
        (dyads.pca, {"weights": np.r_[np.ones(59), -1]}, "row 59"),
        (dyads.pca, {"weights": np.zeros(60)}, "Every weight"),
        (dyads.pca, {"weights": np.eye(60)[0]}, "two rows"),
    ],
)
def test_a_bad_argument(function, arguments, message):
    with pytest.raises(dyads.InputError, match=message):
        function(A, **arguments)


def test_pca_refuses_complex_data_and_the_wrong_width():
    with pytest.raises(dyads.InputError, match="real data"):
        dyads.pca(A + 1j)
    with pytest.raises(dyads.InputError, match="40 columns"):
        dyads.pca(A, 2).transform(A[:, :5])
    with pytest.raises(dyads.InputError, match="2 columns"):
        dyads.pca(A, 2).inverse_transform(A[:, :5])


@pytest.mark.parametrize(
    ("kind", "part", "place", "value", "message"),
    [
        ("csr", "indices", 85, 40, "row 2.*column index 40"),
        ("csr", "indices", 85, -1, "row 2.*column index -1"),
        ("csc", "indices", 61, 10**9, "column 1.*row index 1000000000"),
        ("csr", "indptr", 7, 5, "row 6"),
        ("csr", "indptr", 60, 10**8, "row 59"),
        ("csr", "indptr", 0, 1, "row 0"),
        ("coo", "row", 3, 60, "Entry 3.*row index 60"),
        ("bsr", "indices", 0, 10**6, "block row 0"),
    ],
)
def test_broken_sparse_indices(kind, part, place, value, message):
    X = sp.csr_array(A).asformat(kind)
    getattr(X, part)[place] = value
    with pytest.raises(dyads.InputError, match=message):
        dyads.svd(X, 2)


ONE_CELL_OFF = A + 1e-3 * np.outer(np.eye(60)[5], np.eye(40)[7])
C = A + 1j * A[::-1]


@pytest.mark.parametrize(
    ("forward", "adjoint", "dtype", "message"),
    [
        (A.__matmul__, (2 * A.T).__matmul__, float, "not the adjoint"),
        (A.__matmul__, ONE_CELL_OFF.T.__matmul__, float, "not the adjoint"),
        (C.__matmul__, C.T.__matmul__, complex, "conjugate"),
        (A.__matmul__, lambda y: y, float, "must return 40 numbers"),
        (A.__matmul__, None, float, "no rmatvec"),
        (lambda x: A @ x * np.nan, A.T.__matmul__, float, "nan at index 0"),
        (C.__matmul__, C.conj().T.__matmul__, float, "complex128"),
    ],
)
def test_a_bad_operator(forward, adjoint, dtype, message):
    with pytest.raises(dyads.InputError, match=message):
        dyads.svd(LinearOperator(A.shape, forward, adjoint, dtype=dtype), 2)


@pytest.mark.parametrize(
    ("function", "arguments", "remedy"),
    [
        (dyads.svd, {}, "k=10"),
        (dyads.svd, {"full": True}, "Leave out full"),
        (dyads.svd, {"k": 3, "method": "direct"}, 'method="auto"'),
        (dyads.pca, {"k": 500_000}, "fewer components"),
        (dyads.low_rank, {"relative_error": 0.01, "method": "lanczos"}, "larger relative error"),
    ],
)
def test_work_that_cannot_fit_is_refused(function, arguments, remedy):
    with pytest.raises(dyads.InputError, match=f"TB of memory.*{remedy}"):
        function(sp.eye_array(600_000, format="csr"), **arguments)
