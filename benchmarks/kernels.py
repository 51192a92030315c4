"""How fast each kernel reads its matrix, as a share of what memory can deliver."""

from functools import partial

import numpy as np

from benchmarks import workloads
from benchmarks.scaling import size_of
from benchmarks.timing import best_time, heading, row
from dyads._base.progress import Meter
from dyads._kernels.threads import run_each, thread_count
from dyads._matrices.intake import storage_of
from dyads._matrices.matrix import Matrix


def measured_bandwidth():
    """Bytes a second, with every thread reading its share of an array that no cache can hold."""
    shares, x = np.ones((thread_count(), 32_768 // thread_count(), 4000)), np.ones(4000)
    return shares.nbytes / best_time(partial(run_each, lambda share: share @ x, shares), 10)


def bandwidth_shares():
    bandwidth = measured_bandwidth()
    print(f"Memory delivers {bandwidth / 1e9:.0f} GB/s to BLAS's matrix-vector product.\n")
    heading("layout", "vectors", "A V", "Aᵀ U", "fused Aᵀ(A V)")
    for A, forms in (
        (workloads.dense(), workloads.DENSE_LAYOUTS),
        (workloads.documents(), workloads.SPARSE_LAYOUTS),
    ):
        for name, convert in forms.items():
            if "wide" in name:  # solvers transpose it, which gives one of the other rows
                continue
            data = convert(A)
            matrix = Matrix(storage_of(data), Meter())
            width = matrix.traits.width
            U, V = (np.ones((size, width), order="F") for size in data.shape)
            calls = (
                partial(matrix.product, V),
                partial(matrix.adjoint_product, U),
                partial(matrix.gram_product, V, single=True),
            )
            times = (best_time(call, 7) for call in calls)
            row(
                name,
                width,
                *(f"{t * 1e3:.0f} ms, {size_of(data) / t / bandwidth:.0%}" for t in times),
            )
