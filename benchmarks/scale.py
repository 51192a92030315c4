"""Files on disk and Dask clusters: speed against the peers, and memory against the rows.

The files are written to a temporary folder, and take 6 GB at most.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import dyads
from benchmarks import workloads
from benchmarks.timing import best_time, heading, row, timed

_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def streaming():
    """PCA with scores of a cached 960 MB file, within 256 MB."""
    from sklearn.decomposition import IncrementalPCA

    X = workloads.tall()
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "x.npy"), X)
        streamed = partial(dyads.pca, path, 10, memory="256MB")
        times = [
            [best_time(call, 2) for call in (streamed, partial(dyads.pca, X, 10))] for _ in "ab"
        ]
        own, in_memory = np.min(times, axis=0)
        exact, peers = streamed().variances, []
        for batch in (None, 10_000):
            model = IncrementalPCA(10, batch_size=batch)
            seconds = timed(partial(model.fit_transform, np.load(path, mmap_mode="r")))[0]
            peers.append((seconds, np.abs(model.explained_variance_ / exact - 1).max()))
    peer, error = min(peers)
    heading("streamed", "in memory", "ratio", "IncrementalPCA", "its error", "over streamed")
    cells = f"{own:.2f} s", f"{in_memory:.2f} s", f"{own / in_memory:.2f}", f"{peer:.1f} s"
    row(*cells, f"{error:.0e}", f"{peer / own:.0f}x")


def flat_memory():
    """The whole process, with the interpreter and the compiler."""
    heading("rows", "file", "`pca -k 10`", "`pca -k 10 --out`", "`regress`")
    block = workloads.tall(500_000, 100)
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            path, shape = Path(folder, "x.npy"), (copies * len(block), block.shape[1])
            file = np.lib.format.open_memmap(path, "w+", float, shape)
            file.reshape(copies, *block.shape)[:] = block
            del file
            commands = "pca -k 10", f"pca -k 10 --out {folder}", "regress --target 0"
            peaks = (_peak([*command.split(), path, "--memory", "256MB"]) for command in commands)
            row(f"{shape[0]:,}", f"{path.stat().st_size / 1e9:.1f} GB", *peaks)


def _peak(arguments):
    command = [sys.executable, "-c", _PEAK, sys.executable, "-m", "dyads", *arguments]
    return f"{int(subprocess.check_output(command)) * 1024 / 1e6:.0f} MB"  # Linux counts in KiB


def cluster():
    """The top 20 triplets, with U stored on two workers, as the matrix is."""
    import dask.array as da
    from distributed import Client, wait

    def stored(U, s, Vt):
        U, s, Vt = client.persist([da.asarray(x) for x in (U[:, :20], s[:20], Vt[:20])])
        wait([U, s, Vt])
        return U, s.compute(), Vt.compute()

    def is_accurate(U, s, Vt):
        sides = A @ Vt.T - U * s, A.T @ U - Vt.T * s
        squares = da.compute(*((side**2).sum(axis=0).max() for side in sides))
        return max(squares) ** 0.5 <= 1e-8 * s[0]

    def seconds_if_accurate(solve):
        seconds, answer = timed(lambda: stored(*solve()))
        return seconds if is_accurate(*answer) else np.inf

    def compressed(patience):
        """The fewest steps that are accurate, unless the exact method has won by then."""
        best = np.inf
        for spare in (40, 100):
            for steps in (4, 8, 12, 18):
                solve = partial(da.linalg.svd_compressed, A, 20, "QR", steps, spare, seed=0)
                seconds, answer = timed(lambda solve=solve: stored(*solve()))
                if accurate := is_accurate(*answer):
                    best = min(best, seconds)
                if accurate or seconds > min(best, patience):
                    break
        return best

    heading("matrix", "dyads", "`svd`", "`svd_compressed`", "over the fastest")
    quiet = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", **quiet) as client:
        rows, columns = 200_000, 400
        noise = da.random.default_rng(0).standard_normal((rows, columns), chunks=(25_000, columns))
        wait(A := (noise / np.arange(1, columns + 1) ** 0.5).persist())
        own = min(seconds_if_accurate(partial(dyads.svd, A, 20)) for _ in range(3))
        exact = seconds_if_accurate(partial(da.linalg.svd, A))
        peers = exact, compressed(exact)
        cells = (f"{x:.2f} s" if x < np.inf else "slower, or inaccurate" for x in (own, *peers))
        row(f"{rows:,} x {columns:,}", *cells, f"{min(peers) / own:.1f}x")


SECTIONS = {"streaming": streaming, "flat-memory": flat_memory, "cluster": cluster}
