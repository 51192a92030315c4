"""Generated inputs, so that the benchmarks need no data files."""

import numpy as np
import scipy.sparse as sp


def dense(rows=20_000, columns=4000):
    """400 factors of falling strength, under noise."""
    g = np.random.default_rng(1)
    A = g.normal(scale=2, size=(rows, columns))
    A += g.normal(size=(rows, 400)) @ (g.normal(size=(columns, 400)) * np.arange(1, 401) ** -0.5).T
    return A


def _log_counts(g, rows, profiles, shares, draws):
    """Each row draws items from one of the profiles; `draws` says how many."""
    group, blocks = g.choice(len(profiles), rows, p=shares / shares.sum()), []
    for index, profile in enumerate(profiles):
        owners = np.repeat(np.flatnonzero(group == index), draws[group == index])
        items = np.searchsorted(np.cumsum(profile), g.random(len(owners)) * profile.sum())
        blocks.append(np.array([owners, items.clip(max=len(profile) - 1)], np.int32))
    cells = np.hstack(blocks)
    counts = sp.csr_array((np.ones(cells.shape[1]), tuple(cells)), (rows, profiles.shape[1]))
    return counts.log1p()


def documents(rows=100_000, words=20_000):
    """Documents of 250 words, on 100 topics that each bend a Zipf vocabulary."""
    g = np.random.default_rng(2)
    profiles = g.lognormal(size=(100, words)) / np.arange(20, words + 20)
    return _log_counts(g, rows, profiles, 1 / np.arange(1, 101), np.full(rows, 250))


def cells(rows=3800, genes=17_000):
    """Like single-cell counts: a dozen cell types, and most of the top 50 values in the noise."""
    g = np.random.default_rng(3)
    profiles = g.lognormal(sigma=2.4, size=genes) * g.lognormal(sigma=0.5, size=(12, genes))
    return _log_counts(g, rows, profiles, np.ones(12), g.lognormal(7, 0.4, rows).astype(int))


def tall(rows=400_000, columns=300):
    """Columns of falling spread, away from the origin."""
    return np.random.default_rng(4).normal(1, 1 / np.arange(1, columns + 1), (rows, columns))


def scattered(rows, columns, per_row):
    """Entries placed uniformly at random: no column is popular enough to stay in cache."""
    return sp.random_array((rows, columns), density=per_row / columns, format="csr", rng=5)


def with_wide_indices(A):
    return type(A)((A.data, A.indices.astype(np.int64), A.indptr.astype(np.int64)), A.shape)


DENSE_LAYOUTS = {
    "C": lambda A: A,
    "Fortran": np.asfortranarray,
    "C, wide": lambda A: np.ascontiguousarray(A.T),
    "C, float32": lambda A: A.astype(np.float32),
    "Fortran, float32": lambda A: A.astype(np.float32, order="F"),
}
SPARSE_LAYOUTS = {
    "CSR": lambda A: A,
    "CSC": lambda A: A.tocsc(),
    "CSR, wide": lambda A: A.T.tocsr(),
    "CSR, float32": lambda A: A.astype(np.float32),
    "CSR, 64-bit indices": with_wide_indices,
}
