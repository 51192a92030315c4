"""Time as a ratio to the fastest peer that reaches the same accuracy, in the same run."""

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import svds
from sklearn.decomposition import PCA

import dyads
from benchmarks import workloads
from benchmarks.timing import heading, row, timed

COLUMNS = ("workload", "dyads", "fastest peer", "its time", "ratio")


def race(name, ours, peers, accurate, thread_limits=(1, None)):
    """Our runs alternate with the peers', so that both meet the same state of the machine."""
    if not accurate(ours()):
        raise SystemExit(f"{name}: the answer of dyads is not accurate enough")
    own, rivals = [timed(ours)[0]], []
    for peer, call in peers.items():
        for threads in thread_limits:
            seconds, answer = timed(call, threads)
            rivals += [(seconds, peer)] * bool(accurate(answer))
            own.append(timed(ours)[0])
    if not rivals:
        row(name, f"{min(own):.2f} s", "none was accurate enough", "", "")
        return
    seconds, peer = min(rivals)
    row(name, f"{min(own):.2f} s", peer, f"{seconds:.2f} s", f"{seconds / min(own):.1f}x")


def svd_race(name, A, k, **options):
    tol = 1e-5 if A.dtype == np.float32 else 1e-8

    def accurate(answer):
        U, s, Vt = (np.asarray(part, float) for part in answer)
        gaps = A @ Vt.T - U * s, A.T @ U - Vt.T * s
        return max(np.linalg.norm(gap, axis=0).max() for gap in gaps) <= tol * s.max()

    peers = {
        "SciPy ARPACK": lambda: svds(A, k, tol=tol**0.5, rng=0),  # it squares its tolerance
        "SciPy PROPACK": lambda: svds(A, k, tol=tol, solver="propack", maxiter=1000, rng=0),
    }
    race(name, lambda: dyads.svd(A, k), peers, accurate, **options)


def pca_race(name, X, k):
    variances = PCA(k).fit(X).explained_variance_
    race(
        name,
        lambda: dyads.pca(X, k).scores,
        {"scikit-learn": lambda: PCA(k).fit_transform(X)},
        lambda scores: np.allclose(scores.var(axis=0, ddof=1), variances, rtol=1e-8),
    )


def headline():
    heading(*COLUMNS)
    svd_race("`svd`, dense 20,000 x 4,000, k = 20", workloads.dense(), 20)
    svd_race("`svd`, sparse 100,000 x 20,000, k = 50", workloads.documents(), 50)
    pca_race("`pca`, sparse 3,800 x 17,000, k = 50", workloads.cells(), 50)
    pca_race("`pca`, dense 400,000 x 300, k = 10", workloads.tall(), 10)
    pca_race("`pca`, dense 2,000,000 x 20, k = 3", workloads.tall(2_000_000, 20), 3)


def layouts():
    heading(*COLUMNS)
    for kind, A, k, forms in (
        ("dense", workloads.dense(), 20, workloads.DENSE_LAYOUTS),
        ("sparse", workloads.documents(), 50, workloads.SPARSE_LAYOUTS),
    ):
        for name, convert in list(forms.items())[1:]:
            svd_race(f"{kind}: {name}", convert(A), k, thread_limits=(None,))


def others():
    """Cases that suit block methods less, and whole decompositions."""
    heading(*COLUMNS)
    g = np.random.default_rng(0)
    svd_race("pure noise, dense 10,000 x 2,000, k = 10", g.normal(size=(10_000, 2000)), 10)
    A = workloads.scattered(1_000_000, 300_000, 3).multiply(np.arange(1, 300_001) ** -0.3).tocsr()
    svd_race("3 entries a row, 1,000,000 x 300,000, k = 3", A, 3)
    for m, n in ((200_000, 100), (1500, 1500)):
        A = g.normal(size=(m, n))
        race(
            f"every triplet, dense {m:,} x {n:,}",
            lambda A=A: dyads.svd(A),
            {"LAPACK": lambda A=A: scipy.linalg.svd(A, full_matrices=False)},
            lambda answer, A=A: np.allclose(answer[0] * answer[1] @ answer[2], A),
        )
