"""The ratio to the fastest accurate peer by shape, k and precision, as a table and a picture."""

import time
from functools import cache, partial
from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from PIL import Image
from scipy.sparse.linalg import svds
from sklearn import decomposition

import dyads
from benchmarks.timing import heading, row
from dyads import estimators

SHAPES = [
    (10, 10),
    (100, 20),
    (1000, 50),
    (200, 200),
    (10_000, 100),
    (300, 5000),
    (1000, 1000),
    (20_000, 400),
    (200_000, 50),
    (1_000_000, 10),
]
COUNTS = (1, 10, "all")
CALLS = ("svd", "pca", "TruncatedSVD", "PCA")
PICTURE = Path(__file__).parents[1] / "docs" / "speed-map.png"


def timed(call):
    """The best of as many runs as fit in a moment, and the answer."""
    times = []
    time.sleep(0.12)  # until the last call's BLAS threads have stopped spinning
    while not times or (sum(times) < 0.06 and len(times) < 50):
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
    return min(times), answer


def table(m, n, dtype):
    """Factors of falling strength, under noise."""
    g, r = np.random.default_rng(0), min(m, n, 40)
    signal = g.standard_normal((m, r)) / np.arange(1, r + 1) ** 0.5 @ g.standard_normal((r, n))
    return (signal + g.standard_normal((m, n))).astype(dtype)


def fastest(peers, k, exact):
    """Each peer gives singular values. One counts if they are within our tolerance."""
    tol, found = 1e-5 if exact.dtype == np.float32 else 1e-8, [np.inf]
    for seconds, values in (peer() for peer in peers):
        if np.abs(np.sort(values)[::-1][:k] - exact[:k]).max() <= tol * exact[0]:
            found.append(seconds)
    return min(found)


def fitted(kind, A, k, **options):
    model = kind(k, **options)
    model.fit_transform(A)
    return model.singular_values_


def ratios(A, k, whole):
    """One for each of CALLS. `whole` times NumPy's SVD."""
    few, tall = k < min(A.shape), len(A) >= 10 * A.shape[1]
    svd, pca = (partial(fitted, getattr(decomposition, x), A, k) for x in ("TruncatedSVD", "PCA"))
    arpack = [lambda: svds(A, k, tol=1e-4, rng=0)[1]] * few
    solvers = ["auto"] + ["arpack"] * (few and not tall)
    peers = [
        [whole, *(partial(timed, x) for x in arpack)],
        [cache(partial(timed, partial(pca, svd_solver=x))) for x in solvers],
        [partial(timed, partial(svd, algorithm=x)) for x in ["randomized"] + ["arpack"] * few],
    ]
    ours = [
        lambda: dyads.svd(A, k).s,
        lambda: dyads.pca(A, k).standard_deviations * (len(A) - 1) ** 0.5,
        partial(fitted, estimators.TruncatedSVD, A, k),
        partial(fitted, estimators.PCA, A, k),
    ]
    found = []
    for call, rivals in zip(ours, [*peers, peers[1]], strict=True):
        call()  # compiles
        seconds, values = timed(call)
        found.append(fastest(rivals, k, values) / seconds)
    return found


def speed_map():
    heading("shape", "type", "k", *(f"`{name}`" for name in CALLS))
    grid = np.zeros((len(CALLS), len(SHAPES), 2 * len(COUNTS)))
    for i, (m, n) in enumerate(SHAPES):
        for t, dtype in enumerate(("float64", "float32")):
            A = table(m, n, dtype)
            whole = cache(partial(timed, lambda A=A: np.linalg.svd(A, full_matrices=False)[1]))
            for j, k in enumerate(COUNTS):
                count = min(m, n) if k == "all" else k
                grid[:, i, t * len(COUNTS) + j] = found = ratios(A, count, whole)
                row(f"{m:,} x {n:,}", dtype, k, *(f"{x:.2g}" for x in found))
    draw(grid).savefig(PICTURE, dpi=62)
    Image.open(PICTURE).convert("RGB").quantize().save(PICTURE)  # a third of the size


def draw(grid):
    figure = Figure(figsize=(12, 4.6), layout="constrained")
    figure.suptitle("The time of the fastest accurate peer, over that of dyads")
    columns = [f"{k}\nf{bits}" for bits in (64, 32) for k in COUNTS]
    for axes, name, cells in zip(figure.subplots(1, 4, sharey=True), CALLS, grid, strict=True):
        axes.imshow(cells.clip(max=99), cmap="RdBu", norm=LogNorm(1 / 16, 16), aspect="auto")
        for (i, j), x in np.ndenumerate(cells):
            text = "-" if x == np.inf else f"{x:.0f}" if x >= 10 else f"{x:.1f}"
            shade = "black" if 0.2 < x < 5 else "white"
            axes.text(j, i, text, ha="center", va="center", color=shade)
        axes.set(title=name, xlabel="k and precision")
        axes.set_xticks(range(len(columns)), columns)
        axes.set_yticks(range(len(SHAPES)), [f"{m:,} x {n:,}" for m, n in SHAPES])
    return figure
