"""The top triplets on a GPU, against torch and CuPy at equal accuracy.

    python -m benchmarks.gpu

Each peer is tuned on the very matrix that it is timed on, and its fastest accurate setting counts.
"""

import importlib.util
import time
import warnings
from functools import partial

import dyads
from benchmarks import workloads
from benchmarks.timing import heading, row

_PATIENCE = 1.0  # seconds: after an inaccurate call this slow, no dearer one is tried
_WHOLE_SVD_CELLS = 1e8  # beyond this, torch.linalg.svd takes minutes and cannot be the fastest


def dense(rows, columns, dtype="float64"):
    """`workloads.dense`, made on the device."""
    import torch

    normal = partial(torch.randn, generator=torch.Generator("cuda").manual_seed(1), device="cuda")
    strengths = torch.arange(1, 401, device="cuda") ** -0.5
    A = 2 * normal(rows, columns) + normal(rows, 400) @ (normal(columns, 400) * strengths).T
    return A.to(getattr(torch, dtype))


def documents():
    import torch

    A = workloads.documents()
    parts = (torch.asarray(x, device="cuda") for x in (A.indptr, A.indices, A.data))
    return torch.sparse_csr_tensor(*parts, A.shape)


WORKLOADS = {
    "20,000 x 4,000, k = 20": (partial(dense, 20_000, 4000), 20),
    "200,000 x 4,000, k = 20": (partial(dense, 200_000, 4000), 20),
    "200,000 x 4,000, float32, k = 20": (partial(dense, 200_000, 4000, "float32"), 20),
    "2,000,000 x 500, k = 20": (partial(dense, 2_000_000, 500), 20),
    "sparse 100,000 x 20,000, k = 50": (documents, 50),
}


def timed(call):
    import torch

    torch.cuda.synchronize()
    start = time.perf_counter()
    answer = call()
    torch.cuda.synchronize()
    return time.perf_counter() - start, answer


def is_accurate(A, answer, expected):
    """The residual that dyads certifies, and the same values."""
    import torch

    U, s, Vt = (torch.as_tensor(x, device="cuda").double() for x in answer)
    order = s.argsort(descending=True)[: len(expected)]
    U, s, V, tol = U[:, order], s[order], Vt[order].T, 1e-5 if A.dtype == torch.float32 else 1e-8
    A = A.double()
    residual = max(X.norm(dim=0).max() for X in (A @ V - U * s, A.t() @ U - V * s))
    return bool(residual <= tol * s[0] and (s - expected).abs().max() <= tol * s[0])


def first_accurate(calls, accurate, patience=_PATIENCE):
    """The best time of the first of ever dearer calls to be accurate."""
    for call in calls:
        seconds, answer = timed(call)
        if accurate(answer):
            return min([seconds, *(timed(call)[0] for _ in range(3 if seconds < 2 else 0))])
        if seconds > patience:
            break
    return float("inf")


def randomized(A, k, accurate):
    import torch

    def call(q, steps):
        U, s, V = torch.svd_lowrank(A, q, steps)
        return U[:, :k], s[:k], V[:, :k].T

    call(2 * k, 1)
    best, steps = float("inf"), [*range(1, 12), *(round(12 * 1.15**i) for i in range(20))]
    for q in (q for q in (256, 128, 64, 32) if q > k):
        best = min(
            best,
            first_accurate((partial(call, q, n) for n in steps), accurate, min(best, _PATIENCE)),
        )
    return best


def whole(A, k, accurate):
    import torch

    if A.layout != torch.strided or A.numel() > _WHOLE_SVD_CELLS * (10 if A.shape[1] < 1000 else 1):
        return float("inf")

    def call(driver):
        U, s, Vt = torch.linalg.svd(A, full_matrices=False, driver=driver)
        return U[:, :k], s[:k], Vt[:k]

    return first_accurate((partial(call, driver) for driver in ("gesvda", "gesvd")), accurate)


def lanczos(A, k, accurate):
    import cupy
    import torch
    from cupyx.scipy.sparse import csr_matrix
    from cupyx.scipy.sparse.linalg import svds

    if A.layout == torch.strided:
        B = cupy.from_dlpack(A)
    else:
        parts = map(cupy.from_dlpack, (A.values(), A.col_indices(), A.crow_indices()))
        B = csr_matrix(tuple(parts), shape=tuple(A.shape))
    # Its tolerance is absolute, on the squares of the values.
    square = float(svds(B, 1, return_singular_vectors=False, maxiter=20)[0]) ** 2
    calls = (partial(svds, B, k, tol=square * 10.0**-digits) for digits in range(3, 13))
    return first_accurate(calls, accurate)


PEERS = {"`torch.linalg.svd`": whole, "`torch.svd_lowrank`": randomized, "CuPy `svds`": lanczos}


def races():
    if not all(map(importlib.util.find_spec, ("torch", "cupy"))):
        print("Skipped: this needs torch, CuPy and a GPU.")
        return
    import cupy
    import torch

    print(f"{torch.cuda.get_device_name()}; torch {torch.__version__}, CuPy {cupy.__version__}\n")
    warnings.filterwarnings("ignore", "Sparse")
    heading("matrix", "dyads", *PEERS, "over the fastest")
    for name, (make, k) in WORKLOADS.items():
        A = make()
        ours = partial(dyads.svd, A, k)
        accurate = partial(is_accurate, A, expected=ours().s.double())
        own = first_accurate([ours], accurate)
        peers = [peer(A, k, accurate) for peer in PEERS.values()]
        cells = (f"{1000 * x:,.0f} ms" if x < float("inf") else "-" for x in (own, *peers))
        row(name, *cells, f"{min(peers) / own:.1f}x")


if __name__ == "__main__":
    races()
