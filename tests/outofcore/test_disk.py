"""Files that are read a block at a time."""

import itertools
import sys
import threading
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import dyads
from dyads._outofcore.disk import place
from dyads._outofcore.disk.sources import Mapped
from dyads._report import page
from support import anywhere
from support.anywhere import Home, assert_triplets, columns_with_text, sparse_table, table
from support.commands import command
from support.matrices import rng


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(place, "LARGEST_BLOCK", 80_000)


def write_h5ad(path, A):
    """The parts of AnnData's layout that dyads reads."""
    with h5py.File(path, "w") as file:
        file.attrs["encoding-type"] = "anndata"
        file.create_group("var").attrs["_index"] = "gene"
        file["var/gene"] = [f"g{j}" for j in range(A.shape[1])]
        file.create_group("X").attrs.update(
            {"encoding-type": f"{A.format}_matrix", "shape": A.shape}
        )
        for name in ("data", "indices", "indptr"):
            file["X"][name] = getattr(A, name)
    return path


@pytest.fixture
def home(tmp_path):
    numbers = itertools.count()

    def put(X):
        path = tmp_path / str(next(numbers))
        if sp.issparse(X):
            return write_h5ad(path.with_suffix(".h5ad"), X)
        np.save(path, X)
        return np.load(path.with_suffix(".npy"), mmap_mode="r")

    return Home(put)


@pytest.mark.parametrize("check", [*anywhere.DENSE, anywhere.sparse_data])
def test_answers_are_those_in_memory(home, check):
    check(home)


def test_every_format_and_layout(tmp_path):
    X = table()
    np.save(tmp_path / "columns.npy", np.asfortranarray(X))
    np.save(tmp_path / "padded.npy", np.c_[X, table(columns=900)].astype(">f8"))
    pl.DataFrame(X).write_parquet(tmp_path / "x.parquet", row_group_size=500)
    zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(100, 7))
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("run/wide", data=X.T, chunks=(5, 64), compression="gzip")
        file["run/tall"] = X
    view = np.load(tmp_path / "padded.npy", mmap_mode="r")[:, :24]
    paths = [tmp_path / name for name in ("columns.npy", "x.parquet", "x.zarr", "x.h5/run/tall")]
    for data in (*paths, view, zarr.open(tmp_path / "x.zarr")):
        found = dyads.svd(data, 3, memory="2MB")
        assert_triplets(X, found, 3)
        assert found.certificate.passes == 2
    with h5py.File(tmp_path / "x.h5") as file:
        assert_triplets(X.T, dyads.svd(file["run/wide"], 3), 3)
    with pytest.raises(dyads.InputError, match="'run/tall', 'run/wide'"):
        dyads.svd(tmp_path / "x.h5")


def test_large_blocks_use_the_kernels(home, kernels):
    anywhere.assert_same_pca(home, table() + 1e3, 3)


def test_passes_are_counted_and_read_ahead(home, monkeypatch):
    X, reads, read = home.put(table(3000)), [], Mapped.read

    def counting(source, span):
        reads.append((len(span), threading.current_thread() is threading.main_thread()))
        return read(source, span)

    monkeypatch.setattr(Mapped, "read", counting)
    for function in (dyads.svd, dyads.pca):  # one pass fits the model, and one checks it
        reads.clear()
        assert function(X, 3).certificate.passes == sum(rows for rows, _ in reads) // 3000 == 2
        assert sum(waited for _, waited in reads) <= 1  # PCA first peeks at one block


@pytest.mark.parametrize("function", [dyads.pca, dyads.regress, dyads.best_subset])
def test_memory_stays_within_the_budget(home, function):
    X = home.put(table(100_000, 4))
    y = home.put(X[:, 0] + rng(1).normal(size=len(X)))
    arguments = {dyads.pca: (3,), dyads.regress: (y,), dyads.best_subset: (y, 2)}[function]
    expected = function(np.array(X), *arguments)
    tracemalloc.start()
    try:
        found = function(X, *arguments, memory="700kB")  # less than one column
        text, peak = str(found), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 700_000
    assert text.splitlines()[:5] == str(expected).splitlines()[:5]
    for name in {"scores", "residuals"} & set(vars(found)):
        assert isinstance(getattr(found, name), np.memmap)
        assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-9)


def test_a_small_budget_turns_to_lanczos(home):
    A = table(1000, 400)
    found = dyads.svd(home.put(A), 2, memory="2MB")
    assert found.certificate.method == "lanczos"
    assert_triplets(A, found, 2)


def test_a_file_within_one_block_keeps_its_gaps_and_text(tmp_path):
    frame = pl.DataFrame(columns_with_text(50)).with_columns(pl.col("x").shift())
    frame.write_parquet(tmp_path / "x.parquet")
    assert dyads.pca(tmp_path / "x.parquet", 2).row_names == tuple(frame["name"])


def test_parquet_text_becomes_dummies(tmp_path):
    frame, path = pl.DataFrame(columns_with_text()), tmp_path / "x.parquet"
    frame.write_parquet(path)
    found, expected = dyads.regress(path, "y", memory="1MB"), dyads.regress(frame, "y")
    assert found.column_names == ("x", "kind=b", "kind=c", "flag", "count")
    assert_allclose(found.coef, expected.coef)
    assert_allclose(found.predict(frame), expected.fitted)
    assert "'name', 'kind'" in dyads.pca(path, 2, memory="1MB").notes[0]
    flags = ["--target", "y", "-k", 2, "--group-dummies", "--exclude", "count"]
    assert command("subset", path, *flags, "--memory", "1MB")["support_names"] == [
        "x",
        "kind=b",
        "kind=c",
    ]
    flags = ["--target", "y", "--columns", "x,flag", "--categories", "flag"]
    streamed, whole = (command("regress", path, *flags, *more) for more in (["--memory=1MB"], []))
    assert streamed["column_names"] == whole["column_names"]
    assert_allclose(streamed["coef"], whole["coef"])


def test_outputs_are_written_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "DRAWN_ROWS", 1000)
    X, out = table(9000, 6), tmp_path / "out"
    np.save(tmp_path / "x.npy", X)
    printed = command("pca", tmp_path / "x.npy", "-k", 2, "--memory", "400kB", "--out", out)
    assert printed["residual"] is None
    assert "Too long to print" in printed["notes"][-1]
    scores = dyads.pca(X, 2).scores
    assert_allclose(pl.read_csv(out / "scores.csv"), np.c_[np.arange(9000), scores], atol=1e-10)
    assert dyads.load(out / "model.npz").fitted_rows == len(scores)
    assert "one row in 9" in (out / "report.html").read_text("utf-8")


def test_flags_choose_columns_of_a_stream(tmp_path):
    A = sparse_table()
    printed = command("svd", write_h5ad(tmp_path / "x.h5ad", A), "--columns=g3:g7", "--memory=1MB")
    assert printed["column_names"] == ["g3", "g4", "g5", "g6", "g7"]
    assert_allclose(printed["s"], np.linalg.svd(A[:, 3:8].toarray(), compute_uv=False))
    np.save(path := tmp_path / "x.npy", table().T)
    printed = command("regress", path, "--transpose", "--target", 2, "--memory", "1MB")
    assert_allclose(printed["coef"], dyads.regress(table(), "2").coef)


def test_damaged_files(tmp_path):
    X = table(3000)
    np.save(tmp_path / "x.npy", X)
    pl.DataFrame(X).write_parquet(tmp_path / "x.parquet")
    write_h5ad(tmp_path / "x.h5ad", sp.csr_array(X))
    zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(500, 24))
    for name in ("x.npy", "x.parquet", "x.h5ad", "x.zarr/c/4/0"):
        file, out = tmp_path / name, tmp_path / "out"
        file.write_bytes(file.read_bytes()[:-999])
        path = tmp_path / name.partition("/")[0]
        message = command("pca", path, "--memory=1MB", "--out", out, status=2)
        assert "whole" in message
        assert not out.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="a mapped file cannot be cut there")
def test_a_file_cut_while_it_is_read(tmp_path):
    np.save(path := tmp_path / "x.npy", table())
    with pytest.raises(dyads.InputError, match="cut short"):
        dyads.svd(path, 2, memory="2MB", progress=lambda x: "answer" in x and path.write_bytes(b""))


def test_a_bad_cell_ends_the_pass(home, monkeypatch):
    X, tops, read = table(5000), [], Mapped.read
    X[1000, 7] = np.inf
    monkeypatch.setattr(Mapped, "read", lambda self, span: tops.append(span[0]) or read(self, span))
    with pytest.raises(dyads.InputError, match="row 1000, column 7 is inf"):
        dyads.pca(home.put(X), 2)
    assert max(tops) < 1500


def test_broken_sparse_files(tmp_path):
    A, path = sparse_table(), tmp_path / "x.h5ad"
    with pytest.raises(dyads.InputError, match="by columns"):
        dyads.pca(write_h5ad(path, A.tocsc()), 2, memory=A.data.nbytes // 2)
    A.indices[-1] = 60
    with pytest.raises(dyads.InputError, match="column index 60"):
        dyads.pca(write_h5ad(path, A), 2)
    A.indptr[700] = 5
    with pytest.raises(dyads.InputError, match="broken at row 699"):
        dyads.pca(write_h5ad(path, A), 2)


def test_budgets_that_cannot_work(home, tmp_path):
    X = home.put(table(1000, 400))
    for memory, message in (
        (256, "Reading a 1,000 x 400 matrix in blocks needs a budget of about 100.0 kB"),
        ("0.2 MB", "Finding 50 dyads .* needs a budget"),
        ("lots", "such as '256MB'"),
        (-1, "such as '256MB'"),
    ):
        with pytest.raises(dyads.InputError, match=message):
            dyads.svd(X, 50, memory=memory)
    np.savetxt(tmp_path / "x.csv", table(), delimiter=",")
    assert "Convert it" in command("pca", tmp_path / "x.csv", "--memory=200kB", status=2)
    assert "--missing does not" in command(
        "pca", X.filename, "--memory=1MB", "--missing=0", status=2
    )


def test_what_needs_memory_says_so(home, tmp_path, monkeypatch):
    X, stored = table(), zarr.create_array({}, data=table())
    for function in (dyads.complete, dyads.iter_dyads):
        with pytest.raises(dyads.InputError, match="needs the data in memory"):
            function(stored)
    with pytest.raises(dyads.InputError, match="Cross-validation needs the data in memory"):
        dyads.subset_path(home.put(X), X[:, 0], 2, criterion="cv")
    assert_array_equal(dyads.subset_path(home.put(X), X[:, 4] + X[:, 9], 2).fits[1].support, [4, 9])
    monkeypatch.setitem(sys.modules, "h5py", None)
    (tmp_path / "x.h5").touch()
    assert "pip install 'dyads[stores]'" in command("pca", tmp_path / "x.h5", status=2)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the resident pages from /proc")
def test_describing_a_fit_leaves_its_rows_on_disk(tmp_path):
    def mapped_kb():
        lines = Path("/proc/self/status").read_text().splitlines()
        return sum(int(x.split()[1]) for x in lines if x.startswith(("RssFile", "RssShmem")))

    X = rng(0).normal(size=(1_000_000, 6)) / np.arange(1, 7)
    np.save(tmp_path / "x.npy", X)
    whole, fit = dyads.pca(X, 5), dyads.pca(tmp_path / "x.npy", 5, memory="32MB")
    expected = str(whole).splitlines()[0], whole.outlying
    before = mapped_kb()
    assert str(fit).splitlines()[0] == expected[0]
    assert_array_equal(fit.outlying, expected[1])
    assert mapped_kb() - before < 8000  # the row results take 56 MB
