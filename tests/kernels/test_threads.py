"""Concurrent callers, forks, thread limits, the compilation cache, and what start-up loads."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import dyads
from dyads._kernels import threads
from support.matrices import rng

SPARSE = "A = scipy.sparse.random_array((3000, 500), density=0.4, format='csr', rng=0)"


def blas_threads():
    return [info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"]


@pytest.mark.parametrize("wrap", [np.array, sp.csr_array])
def test_concurrent_callers_agree_and_restore_blas(wrap):
    A = wrap(rng(0).normal(size=(2200, 500)) / np.arange(1, 501))
    before, alone = blas_threads(), dyads.svd(A, 5, method="lanczos")
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: dyads.svd(A, 5, method="lanczos"), range(8)):
            assert_array_equal(result.s, alone.s)
            assert_array_equal(result.U, alone.U)
    assert blas_threads() == before


def test_the_callers_limits_are_respected(monkeypatch):
    with threadpool_limits(1):
        assert threads.thread_count() == 1
        with threads.single_threaded_blas():
            pass
        assert set(blas_threads()) == {1}
    free = threads.thread_count()
    with threads.single_threaded_blas():
        assert threads.thread_count() == free
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert threads.thread_count() == 1


def test_a_failing_task_raises_in_the_caller_and_restores_blas():
    before = blas_threads()
    with pytest.raises(ZeroDivisionError):
        threads.run_each(lambda part: 1 / part, [3, 2, 1, 0, 4], threads=3)
    assert blas_threads() == before


@pytest.mark.parametrize(("total", "count", "rounds"), [(1000, 2, 4), (5, 8, 3), (7, 1, 9)])
def test_shares_cover_every_row_once(total, count, rounds):
    shares = threads.tapering(total, count, rounds)
    assert [i for share in shares for i in range(*share)] == list(range(total))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_while_another_thread_holds_blas(python):
    program = f"""
        import multiprocessing, threading, scipy.sparse, dyads
        from threadpoolctl import threadpool_info
        from dyads._kernels.threads import single_threaded_blas
        {SPARSE}
        def work(_=None):
            largest = dyads.svd(A, 2, method="lanczos").s[0]
            return largest, sorted(info["num_threads"] for info in threadpool_info())
        first, held, stop = work(), threading.Event(), threading.Event()
        def hold():
            with single_threaded_blas():
                held.set()
                stop.wait()
        threading.Thread(target=hold).start()
        held.wait()
        try:
            with multiprocessing.get_context("fork").Pool(2) as pool:
                print(pool.map_async(work, range(4)).get(100) == [first] * 4)
        finally:
            stop.set()
    """
    assert python(program) == "True"


def test_a_damaged_cache(python, tmp_path):
    program = """
        import numpy as np
        from dyads._kernels import moments
        print(moments.of_dense(np.full((3, 2), 2.0), None, (None, None, None))[1])
    """
    python(program, NUMBA_CACHE_DIR=str(tmp_path))
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    assert python(program, NUMBA_CACHE_DIR=str(tmp_path)) == "[12. 12.]"


def test_a_call_at_interpreter_exit(python):
    program = f"""
        import atexit, scipy.sparse, dyads
        {SPARSE}
        first = dyads.svd(A, 2, method="lanczos").s[0]
        atexit.register(lambda: print(dyads.svd(A, 2, method="lanczos").s[0] == first))
    """
    assert python(program) == "True"


@pytest.mark.parametrize("failing", ["tempfile.TemporaryFile", "os.replace"])
def test_no_writable_cache(python, tmp_path, failing):
    """Permissions do not bind root, so the calls that numba writes with are made to fail."""
    program = f"""
        import os, tempfile, numpy as np, numba, dyads
        def refuse(*_, **__):
            raise PermissionError
        from dyads._kernels import moments
        {failing} = refuse
        print(moments.of_dense(np.full((3, 2), 2.0), None, (None, None, None))[1])
    """
    assert python(program, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == "[12. 12.]"
    assert not list(tmp_path.rglob("*.nbi"))


def test_small_problems_load_no_compiler(python):
    program = """
        import sys, numpy as np, scipy.sparse, dyads
        heavy = {"numba", "llvmlite", "polars", "pandas", "narwhals", "rich", "typer"}
        assert "threadpoolctl" not in sys.modules
        X = np.random.default_rng(0).normal(size=(500, 40))
        for data in (X, scipy.sparse.csr_array(X)):
            for method in ("auto", "gram", "lanczos"):
                str(dyads.pca(data, 3, method=method, prove=True))
                dyads.low_rank(data, relative_error=1e-9, method=method)
        print(heavy & set(sys.modules))
    """
    assert python(program) == "set()"
