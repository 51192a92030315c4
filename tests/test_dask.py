"""Dask arrays and frames, on the local schedulers and on a cluster of processes on loopback."""

import os
import socket
import sys
import tracemalloc
from functools import partial

import anywhere
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest
from anywhere import Home, assert_triplets, columns_with_text, command, table
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import dyads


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


def test_rows_stay_lazy_and_passes_are_counted():
    X, reads = table(), []

    def read(chunk):
        reads.append(len(chunk))
        return chunk

    found = dyads.pca(da.from_array(X, (300, 24)).map_blocks(read, meta=X[:0]), 3)
    assert "900 rows" in str(found)
    assert all(isinstance(x, da.Array) for x in (found.scores, found.t_squared, found.residual))
    assert sum(reads) // 900 == found.certificate.passes == 2
    reads.clear()
    expected = dyads.pca(X, 3)
    found.components[:] = 0  # the formulas have their own copies
    assert_allclose(found.residual[:5].compute(), expected.residual[:5])
    assert reads == [300]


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
        """The second reading of one chunk ends its worker, which by then holds part of y."""
        if block_id == (2, 0):
            with (folder / "reads").open("a") as reads:
                reads.write(".")
            if (folder / "reads").read_text() == "...":
                os._exit(1)
        return chunk

    X = table(2000, 5)
    y = X[:, 0] + np.sin(np.arange(2000))
    lazy = da.from_array(X, (400, 5)).map_blocks(partial(fatal, tmp_path), meta=X[:0])
    with dask.config.set(scheduler=cluster):
        found = dyads.regress(lazy, y)
        residuals = found.residuals.compute()
    assert len((tmp_path / "reads").read_text()) > max(found.certificate.passes, 3)
    assert found.certificate.status == "optimal"
    assert_allclose(residuals, dyads.regress(X, y).residuals, atol=1e-12)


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
    monkeypatch.setattr("dyads._cli.clients.PATIENCE", 0.2)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        assert "Cannot reach" in command("pca", path, "--scheduler", address, status=2)
    assert "at least 1" in command("pca", path, "--workers", 0, status=2)
    assert "do not go together" in command("pca", path, "--workers=1", "--device=cpu", status=2)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install 'dyads[dask]'" in command("pca", path, "--workers", 1, status=2)
