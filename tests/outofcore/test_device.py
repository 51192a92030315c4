"""torch tensors and CuPy arrays. Those on a GPU are tested where there is one."""

import sys
from dataclasses import fields

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import dyads
from dyads._outofcore.arrays import on_host
from dyads._outofcore.device import place
from support import anywhere
from support.anywhere import Home, assert_triplets, sparse_table, table
from support.commands import command
from support.matrices import SPECTRA, with_spectrum

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse:UserWarning")  # torch calls them beta
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def tensor(X):
    if not sp.issparse(X):
        return torch.asarray(X, device=DEVICE)
    parts = (torch.asarray(x, device=DEVICE) for x in (X.indptr, X.indices, X.data))
    return torch.sparse_csr_tensor(*parts, X.shape, check_invariants=False)


def cupy_array(X):
    cupy, sparse = (pytest.importorskip(name) for name in ("cupy", "cupyx.scipy.sparse"))
    return sparse.csr_matrix(sp.csr_matrix(X)) if sp.issparse(X) else cupy.asarray(X)


@pytest.fixture(params=[tensor, cupy_array])
def home(request, monkeypatch):
    monkeypatch.setattr(place, "CELLS", 8000)  # so that pieces are joined
    return Home(request.param)


@pytest.mark.parametrize("check", [*anywhere.DENSE, anywhere.sparse_data])
def test_answers_are_those_in_memory(home, check):
    check(home)


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_hard_spectra(home, spectrum):
    A = with_spectrum(0, 260, 230, SPECTRA[spectrum](230))
    assert_triplets(A, home(dyads.svd, A, 22, method="lanczos"), 22)


def test_results_come_back_in_the_library(home, tmp_path):
    X = home.put(table().astype(np.float32))
    fit = dyads.pca(X, 2)
    for result in (dyads.svd(X, 2), dyads.low_rank(X, 2), dyads.lstsq(X, X[:, 0]), fit):
        arrays = [x for f in fields(result) if getattr(x := getattr(result, f.name), "ndim", 0)]
        assert {(type(x), str(x.device)) for x in arrays} == {(type(X), str(X.device))}
        assert arrays[0].dtype == X.dtype
        assert "optimal" in str(result)
    assert (dyads.low_rank(X, 2) @ X[0]).shape == (900,)
    dyads.save(fit, tmp_path / "model.npz")
    assert_allclose(dyads.load(tmp_path / "model.npz").scores, on_host(fit.scores))


def test_tables_are_fetched(home):
    tables = [dyads.pca(X, 2).tables()["outliers"] for X in (home.put(table()), table())]
    assert_allclose(*tables)


def test_long_blocks_stay_on_the_device(home, monkeypatch):
    fetched = []
    monkeypatch.setattr(place, "on_host", lambda x: fetched.append(x.shape) or on_host(x))
    A = table(3000, 500)
    home(dyads.svd, A, 3, method="lanczos")
    assert sum(shape[0] == 500 for shape in fetched) == 3  # the lengths, V, and its check
    home(dyads.pca, A, 3)
    home(dyads.lstsq, A[:, :20], home.put(A[:, 30]))
    assert not [shape for shape in fetched if len(shape) == 2 and 3000 in shape]


def test_short_products_do_not_spoil_the_answer():
    A = table(2000, 300).astype(np.float32)
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(DEVICE):
            found = [dyads.svd(tensor(A), 3, method=method) for method in ("gram", "lanczos")]
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision(before)
    for result in found:
        assert_triplets(A, result, 3, 1e-5)


def test_other_tensors():
    A = tensor(table())
    for X in (A.bfloat16(), A.clone().requires_grad_(), A.to_sparse(), A.to_sparse_csc(), A > 0):
        assert_triplets(on_host(X.to_dense()), dyads.svd(X, 2), 2, 1e-5)


def test_bad_sparse_tensors():
    A = sparse_table()
    A.data[-1] = np.inf
    with pytest.raises(dyads.InputError, match=f"row 899, column {A.indices[-1]} is inf"):
        dyads.svd(tensor(A), 2)
    for index, message in ((A.indices[-2], "stores a cell twice"), (60, "do not fit")):
        A.indices[-1] = index
        with pytest.raises(dyads.InputError, match=message):
            dyads.svd(tensor(A), 2)
    with pytest.raises(dyads.InputError, match="needs the data in memory"):
        dyads.complete(tensor(sparse_table()))


def test_the_command_line(tmp_path, monkeypatch):
    A = sparse_table()
    sp.save_npz(sparse := tmp_path / "a.npz", A)
    np.save(dense := tmp_path / "a.npy", A.toarray())
    for path in (sparse, dense):
        printed = command("pca", path, "-k", 2, "--device", DEVICE)
        assert_allclose(printed["residual"], dyads.pca(A, 2).residual)
    printed = command("regress", dense, "--target", 1, "--device", DEVICE)
    assert_allclose(printed["coef"], dyads.regress(A, "1").coef)
    assert "no device 'cuda:99'" in command("svd", dense, "--device", "cuda:99", status=2)
    assert "must be cuda" in command("svd", dense, "--device", "gpu", status=2)
    monkeypatch.setitem(sys.modules, "array_api_compat", None)
    assert "pip install 'dyads[gpu]'" in command("svd", dense, "--device", DEVICE, status=2)
