"""Dask arrays and frames, on the local schedulers and on a cluster of processes on loopback."""

import itertools
import os
import socket
import sys
import tempfile
import tracemalloc
from functools import partial

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import dyads
from dyads._outofcore.dask import client as dask_client
from support import anywhere
from support.anywhere import Home, assert_triplets, columns_with_text, table
from support.commands import command


@pytest.fixture(autouse=True)
def local_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def cluster():
    quiet = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def in_chunks(X):
    """Two uneven runs of rows, and two of columns."""
    chunks = [(size - size // 3, size // 3) if size > 2 else size for size in X.shape]
    return da.from_array(X, tuple(chunks), asarray=False)


@pytest.mark.parametrize("check", [*anywhere.DENSE, anywhere.sparse_data])
def test_answers_are_those_in_memory(check):
    check(Home(in_chunks))


def test_chunks_of_any_shape():
    A = table(60, 9)
    X = da.from_array(A, ((1, 0, 50, 9), (0, 4, 5)))
    with dask.config.set(scheduler="threads"):
        assert_triplets(A, dyads.svd(X, 2), 2)
        unknown = X[X[:, 1] > 0]
        assert_triplets(A[A[:, 1] > 0], dyads.svd(unknown, 2), 2)
    assert np.isnan(unknown.shape[0])


def test_rows_stay_lazy_and_passes_are_counted(tmp_path, request):
    X, reads = table(), []

    class Watched(h5py.Dataset):
        def __getitem__(self, index):
            reads.append(len(chunk := super().__getitem__(index)))
            return chunk

    request.addfinalizer((file := h5py.File(tmp_path / "x.h5", "w")).close)
    stored = Watched(file.create_dataset("X", data=X).id)
    found = dyads.pca(da.from_array(stored, (300, 24)), 3)
    assert "900 rows" in str(found)
    assert all(isinstance(x, da.Array) for x in (found.scores, found.t_squared, found.residual))
    assert sum(reads) // 900 == found.certificate.passes == 2
    reads.clear()
    expected = dyads.pca(X, 3)
    found.components[:] = 0  # the formulas have their own copies
    assert_allclose(found.residual[:5].compute(), expected.residual[:5])
    assert reads == [300]


def line(rows=240):
    """y is exactly 2 a + b where the weight is positive, and `key` has ties."""
    a, b, row = *table(rows, 2).T, np.arange(rows)
    w = (row % 4).astype(float)
    return pd.DataFrame({"a": a, "b": b, "y": 2 * a + b + 5 * (w == 0), "w": w, "key": row % 7})


def restless(change):
    """A function of blocks that calls ``change(block, random)`` with other numbers each time."""
    seeds = itertools.count()
    return lambda block: change(block, np.random.default_rng(next(seeds)))


def permuted(block, random):
    order = random.permutation(block.shape[0])
    return block.iloc[order] if hasattr(block, "iloc") else block[order]


def thinned(block, random):
    return block[random.random(len(block)) < 0.7]


def halved(block, random):
    return permuted(block, random)[: len(block) // 2]


def changing(change, frame=None):
    frame = line() if frame is None else frame
    return dd.from_pandas(frame, 3).map_partitions(restless(change), meta=frame[:0])


def merged():
    keys = pd.DataFrame({"key": range(7), "z": np.cos(np.arange(7))})
    return dd.from_pandas(line(), 3).merge(dd.from_pandas(keys, 3), on="key", broadcast=False)


def assert_rows_agree(fit):
    """The results, computed one at a time, are of the same rows of `line`."""
    assert_allclose(fit.coef, [2, 1])
    fitted, residuals = fit.fitted.compute(), fit.residuals.compute()
    truth = line()
    rows = np.abs(fitted[:, None] - (2 * truth.a + truth.b).to_numpy()).argmin(axis=1)
    assert len(set(rows)) == len(rows)
    assert_allclose(fitted + residuals, truth.y[rows], atol=1e-10)
    assert_allclose(fit.fitted.compute(), fitted, atol=1e-12)


@pytest.mark.parametrize(
    "make",
    [
        partial(changing, permuted),
        partial(changing, thinned),
        merged,
        lambda: dd.from_pandas(line(), 3).sort_values("key"),
    ],
    ids=["permuted", "thinned", "merged", "sorted"],
)
def test_a_frame_with_no_stable_rows(make):
    frame = make()
    with dask.config.set(scheduler="threads"):
        assert_rows_agree(dyads.regress(frame[["a", "b"]], frame.y, weights=frame.w))
    found = dyads.best_subset(frame[["a", "b", "key", "y", "w"]], "y", 2, weights="w")
    assert_allclose(found.coef, [2, 1, 0], atol=1e-10)


@pytest.mark.parametrize("change", [permuted, thinned])
def test_an_array_with_no_stable_rows(change):
    chunks = ((np.nan,) * 3, (5,)) if change is thinned else None
    A = da.from_array(line().to_numpy(), (80, 5))
    A = A.map_blocks(restless(change), chunks=chunks, meta=np.empty((0, 0)))
    assert_rows_agree(dyads.regress(A[:, :2], A[:, 2], weights=A[:, 3]))
    assert_allclose(dyads.lstsq(A[:, :2], A[:, 0] - A[:, 1]).x, [1, -1])


def test_fresh_random_numbers():
    base, seen = table(240, 3), []

    def noisy(block, random):
        seen.append(block + random.normal(size=block.shape))
        return seen[-1]

    X = da.from_array(base).map_blocks(restless(noisy), meta=base[:0])
    U, s, Vt = found = dyads.svd(X, 3)
    assert_allclose(U.compute() * s @ Vt, seen[0], atol=1e-10)
    fit = dyads.pca(X, 3)
    assert_allclose(fit.scores.compute() @ fit.components + fit.mean, seen[1], atol=1e-10)
    predicted = dyads.regress(base, base[:, 0]).predict(X)
    assert_allclose(predicted.compute(), seen[2][:, 0], atol=1e-10)
    assert (len(seen), found.certificate.status) == (3, "optimal")

    # The rows stay in their places, so they can be paired with a response from elsewhere.
    fit = dyads.regress(X, base[:, 0], intercept=False)
    assert any(np.allclose(fit.coef, np.linalg.lstsq(x, base[:, 0])[0]) for x in seen[3:])
    assert_allclose(fit.fitted.compute() + fit.residuals.compute(), base[:, 0], atol=1e-10)


def test_a_random_choice_of_dask_is_not_taken_for_repeatable():
    X = da.random.default_rng(0).choice(np.linspace(0, 1, 999), size=(200, 2), chunks=(100, 2))
    found = dyads.svd(X, 2)
    assert_allclose(found.U.compute().T @ found.U.compute(), np.eye(2), atol=1e-10)


def test_levels_are_those_of_the_rows_that_are_fitted():
    def relabelled(part, random):
        kind = np.where(part.key < 3, "common", f"rare{random.integers(10**9)}")
        return part.assign(kind=kind, y=part.a + (part.key >= 3))

    frame = changing(relabelled, line().assign(kind="")).astype({"kind": "string"})
    assert_allclose(dyads.regress(frame[["a", "kind", "y"]], "y").coef, [1, 1, 1, 1])


def test_rows_that_cannot_be_paired_are_refused():
    truth, moving, joined = line(), changing(permuted), merged()
    X, y = truth[["a", "b"]].to_numpy(), truth.y.to_numpy()

    def blocks(values, change):
        lazy = da.from_array(values, (120, 2), asarray=False)
        return lazy.map_blocks(restless(change), meta=values[:0])

    for data, response, weights in (
        (moving[["a", "b"]], y, None),
        (moving[["a", "b"]].reset_index(drop=True), y, None),
        (moving[["a", "b", "y"]], "y", truth.w.to_numpy()),
        (moving[["a", "b"]], changing(permuted, line()[["y"]]).y, None),
        (X, moving.y, None),
        (joined[["a", "b"]], y, None),
        (joined[["a", "b"]], dd.from_pandas(truth, 3).y, None),
        (joined[["a", "b"]].values, joined.y.values, None),  # each has a merge of its own
        (dd.from_pandas(truth, 3).sort_values("key")[["a", "b"]], y, None),
        (blocks(X, permuted), y, None),
        (blocks(X, halved), y[:120], None),
        (blocks(sp.csr_array(X), permuted), y, None),
    ):
        with pytest.raises(dyads.InputError, match=r"cannot be paired|in another order"):
            dyads.regress(data, response, weights=weights)


def test_a_stable_order_is_paired_by_position():
    lazy, ordered = dd.from_pandas(line(), 3), line().sort_values("a")
    for frame in (
        lazy.sort_values("a"),
        dd.from_pandas(ordered, 3, sort=False).map_partitions(abs),
    ):
        y = (frame.a - frame.b).compute().to_numpy()
        assert_allclose(dyads.regress(frame[["a", "b"]], y).coef, [1, -1])


def test_results_line_up_with_a_persisted_frame():
    frame = merged().shuffle("key", npartitions=9).persist()  # some partitions are empty
    fit = dyads.regress(frame[["a", "b"]], frame.y, weights=frame.w)
    rows = frame.assign(residual=fit.residuals).compute()
    assert_allclose(rows.residual, 5 * (rows.w == 0), atol=1e-10)


def test_a_copy_is_made_in_bounded_memory_and_only_where_needed(monkeypatch, tmp_path):
    X = da.random.default_rng(0).random((200_000, 20), chunks=(5000, 20))  # 32 MB
    moving = X.map_blocks(restless(permuted), meta=X._meta)
    dyads.lstsq(X, X[:, 0])  # loads the kernels
    tracemalloc.start()
    try:
        found = dyads.lstsq(moving[:, 1:], moving[:, 1], memory="8MB")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(found.x, np.eye(19)[0], atol=1e-10)
    assert peak < X.nbytes / 3

    line(9000).to_parquet(tmp_path / "x.parquet")
    line(9000).to_csv(tmp_path / "x.csv")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    for plain in (
        dd.read_parquet(tmp_path / "x.parquet").dropna(),
        dd.read_csv(tmp_path / "x.csv")[["a", "b"]],
        changing(permuted, line(9000)).persist(),
        np.log1p(X[:9000, [0, 3]] - X[:9000, :2].mean(axis=0) / 2).rechunk(3000),
    ):
        dyads.svd(plain, 1, memory="200kB")
    with pytest.raises(dyads.InputError, match="set TMPDIR"):
        dyads.svd(moving, 1, memory="200kB")


def test_a_copy_can_go_to_another_process():
    U = dyads.svd(changing(permuted), 2).U
    assert_allclose(cloudpickle.loads(cloudpickle.dumps(U)).compute(), U.compute())


def test_frames():
    frame = pd.DataFrame(columns_with_text()).astype({"count": "Int64"})
    lazy = dd.from_pandas(frame, npartitions=3)
    expected = dyads.regress(frame, "y")
    for found in (dyads.regress(lazy, "y"), dyads.regress(lazy.drop(columns="y"), lazy.y)):
        assert (found.column_names, found.target) == (expected.column_names, "y")
        assert_allclose(found.coef, expected.coef)
    fit = dyads.pca(lazy, 2, scale=True)
    assert_allclose(fit.tables()["scores"], dyads.pca(frame, 2, scale=True).scores)
    frame.loc[2500, "count"] = None
    with pytest.raises(dyads.InputError, match="row 2500, column 'count' is missing"):
        dyads.pca(dd.from_pandas(frame, npartitions=3), 2)


def test_what_is_refused():
    for data, message in (
        (da.ones(5), "two dimensions"),
        (da.ones((0, 3)), "empty"),
        (da.from_array(np.array([["a"]])), "must be numbers"),
    ):
        with pytest.raises(dyads.InputError, match=message):
            dyads.svd(data)
    with pytest.raises(dyads.InputError, match="needs the data in memory"):
        dyads.complete(da.ones((5, 3)))


def test_only_small_arrays_reach_the_client(cluster):
    X = da.random.default_rng(0).random((1_000_000, 3), chunks=(500_000, 3)) / [1, 2, 3]
    y = X[:, 0] - X[:, 2] + da.random.default_rng(1).random(len(X), chunks=500_000)
    with dask.config.set(scheduler=cluster):
        tracemalloc.start()
        try:
            fit, peak = dyads.regress(X, y), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert_allclose(fit.coef, [1, 0, -1], atol=0.01)
    assert peak < 8 * len(X) / 2


def test_unstable_rows_on_a_cluster(cluster):
    def shaken(block):
        return np.random.default_rng().permutation(block)  # a worker cannot import this module

    with dask.config.set(scheduler=cluster):
        frame = merged()
        assert_rows_agree(dyads.regress(frame[["a", "b"]], frame.y, weights=frame.w))
        with pytest.raises(dyads.InputError, match="cannot be paired"):
            dyads.regress(frame[["a", "b"]], line().y.to_numpy())
        A = da.from_array(line().to_numpy(), (80, 5)).map_blocks(shaken, meta=np.empty((0, 0)))
        earlier = cluster.persist(A[:, :2])  # the cluster has X from another evaluation
        earlier.sum().compute()
        assert_rows_agree(dyads.regress(A[:, :2], A[:, 2], weights=A[:, 3]))
        del earlier


def test_the_command_line_joins_a_cluster(cluster, tmp_path):
    X, out, address = table(6000), tmp_path / "out", cluster.scheduler.address
    np.save(tmp_path / "x.npy", X)
    with dask.config.set(scheduler=None):
        printed = command("svd", tmp_path / "x.npy", "-k2", "--scheduler", address, "--out", out)
    expected = dyads.svd(X, 2)
    assert_allclose(printed["s"], expected.s)
    assert_allclose(pl.read_csv(out / "left.csv")[:, 1:], expected.U, atol=1e-12)


def test_a_worker_is_killed_in_mid_run(cluster, tmp_path):
    def fatal(folder, chunk, block_id=None):
        """The first reading of one chunk ends its worker."""
        if block_id == (2, 0) and not (folder / "killed").exists():
            (folder / "killed").touch()
            os._exit(1)
        return chunk

    X = table(2000, 5)
    y = X[:, 0] + np.sin(np.arange(2000))
    lazy = da.from_array(X, (400, 5)).map_blocks(partial(fatal, tmp_path), meta=X[:0])
    with dask.config.set(scheduler=cluster):
        found = dyads.regress(lazy, y)
        residuals = found.residuals.compute()
    assert (tmp_path / "killed").exists()
    assert found.certificate.status == "optimal"
    assert_allclose(residuals, dyads.regress(X, y).residuals, atol=1e-12)


def test_lost_rows_come_back_the_same_or_not_at_all(cluster):
    def shaken(block):
        return np.random.default_rng().permutation(block)  # a worker cannot import this module

    X = table(300, 3)
    lazy = da.from_array(X, (100, 3))
    with dask.config.set(scheduler=cluster):
        steady = dyads.svd(lazy.map_blocks(lambda x: x, meta=X[:0]), 2)
        moving = lazy.map_blocks(shaken, meta=X[:0])
        changed = dyads.svd(moving, 2), dyads.svd(moving.persist(), 2)
    cluster.restart_workers(list(cluster.nthreads()))  # a new worker copies the configuration
    with dask.config.set(scheduler=cluster):
        assert_triplets(X, steady, 2)
        for found in changed:
            with pytest.raises(dyads.InputError, match="A worker was lost"):
                found.U.compute()


def test_workers_start_on_loopback_and_end(tmp_path, monkeypatch):
    def listening():
        me = psutil.Process()
        sockets = (s for process in (me, *me.children(True)) for s in process.net_connections())
        return {s.laddr for s in sockets if s.status == psutil.CONN_LISTEN}

    def watched(*arguments, **options):
        during.update(listening())
        return svd(*arguments, **options)

    before, during, svd = listening(), set(), dyads.svd
    monkeypatch.setattr(dyads, "svd", watched)
    np.savetxt(tmp_path / "x.csv", table(50, 3), delimiter=",")
    with dask.config.set(scheduler=None):
        printed = command("svd", tmp_path / "x.csv", "--workers", 1)
    assert_allclose(printed["s"], svd(table(50, 3)).s)
    assert {address.ip for address in during - before} == {"127.0.0.1"}
    assert not (during - before) & listening()


def test_a_cluster_that_cannot_be_had(tmp_path, monkeypatch):
    np.save(path := tmp_path / "x.npy", table())
    monkeypatch.setattr(dask_client, "PATIENCE", 0.2)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        assert "Cannot reach" in command("pca", path, "--scheduler", address, status=2)
    assert "at least 1" in command("pca", path, "--workers", 0, status=2)
    assert "do not go together" in command("pca", path, "--workers=1", "--device=cpu", status=2)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install 'dyads[dask]'" in command("pca", path, "--workers", 1, status=2)
