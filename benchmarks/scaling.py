"""Peak memory, growth with the rows, and the time to a first answer."""

import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import dyads
from benchmarks import workloads
from benchmarks.timing import best_time, heading, row

JOBS = {
    "`svd`, dense, k = 20": (workloads.dense, 20_000, dyads.svd, 20),
    "`svd`, sparse, k = 50": (workloads.documents, 100_000, dyads.svd, 50),
    "`pca`, sparse, k = 50": (workloads.documents, 100_000, dyads.pca, 50),
    "`pca`, tall, k = 10": (workloads.tall, 400_000, dyads.pca, 10),
}


def size_of(A):
    return A.nbytes if hasattr(A, "nbytes") else A.data.nbytes + A.indices.nbytes + A.indptr.nbytes


def memory():
    """Kernels allocate nothing themselves, so tracemalloc sees every array."""
    heading("workload", "method", "input", "peak beyond it", "over 8 (m + n) k bytes")
    for name, (make, rows, function, k) in JOBS.items():
        A = make(rows)
        method = function(A, k).certificate.method
        tracemalloc.start()
        function(A, k)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        sizes = (f"{size / 1e6:.0f} MB" for size in (size_of(A), peak))
        row(name, method, *sizes, f"{peak / (8 * sum(A.shape) * k):.1f}")


def growth():
    heading("workload", "rows", "time", "with ten times the rows", "ratio")
    for name, (make, rows, function, k) in JOBS.items():
        sizes = rows // 4, rows * 10 // 4
        few, many = (best_time(partial(function, make(size), k)) for size in sizes)
        row(name, f"{sizes[0]:,}", f"{few:.2f} s", f"{many:.2f} s", f"{many / few:.1f}")


def startup():
    table = Path(__file__).parents[1] / "examples" / "elnino.csv"
    command = [sys.executable, "-m", "dyads", "pca", table]
    seconds = best_time(partial(subprocess.run, command, check=True, capture_output=True))
    print(f"`dyads pca examples/elnino.csv`, from start to exit: {seconds:.2f} s")
