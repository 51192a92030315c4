"""Factorisations of ``A^H A + shift I`` for a tall matrix, sparse where that is cheap."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from dyads._base.arrays import EPS, Array
from dyads._base.memory import memory_limit
from dyads._matrices.matrix import Matrix
from dyads._matrices.sparse import Sparse

Solve = Callable[[Array], Array]

_MOST_PAIRS = 2e8  # of entries that share a row
_MOST_SPARSE_WORK = 2e12  # within the envelope, of which a good ordering needs a small part
_SPARSE_SLOWNESS = 50
_LONGEST_DENSE = 12_000


class SparseGram(NamedTuple):
    matrix: Any
    error: float  # a bound on the spectral norm of its rounding


def sparse_gram(A: Matrix) -> SparseGram | None:
    """None unless A is sparse, and the Gram matrix's factors would be too.

    They lie within its envelope in the reverse Cuthill-McKee order (George and Liu, 1981).
    """
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    if not isinstance(A.storage, Sparse):
        return None
    n, pieces = A.shape[1], A.storage.scaled_pieces((0, A.shape[0]), A.adjustment)
    S = sp.vstack([piece for _, piece in pieces], format="csr")
    if np.sum(np.diff(S.indptr).astype(float) ** 2) > min(_MOST_PAIRS, memory_limit() / 100):
        return None
    A.meter.passes += 1
    G = sp.csr_array(S.conj().T @ S)
    places = np.argsort(reverse_cuthill_mckee(G, symmetric_mode=True))
    cells, widths = G.tocoo(), np.zeros(n, int)
    np.maximum.at(widths, places[cells.row], places[cells.row] - places[cells.col].astype(int))
    work = float(np.sum(widths.astype(float) ** 2))
    if work > min(n**3 / _SPARSE_SLOWNESS, _MOST_SPARSE_WORK) or 8 * widths.sum() > memory_limit():
        return None
    sizes, terms = abs(S), np.bincount(S.indices, minlength=n).max()
    return SparseGram(G, (terms + 4) * EPS * float(np.max(sizes.sum(axis=1) @ sizes, initial=0)))


def symmetric_lu(G: Any, shift: float) -> Any:
    """SuperLU's factors of ``G + shift I`` with diagonal pivots, or None if one is zero."""
    from scipy.sparse.linalg import splu

    shifted = sp.csc_array(G + shift * sp.eye_array(G.shape[0]))
    options = {"SymmetricMode": True, "Equil": False}
    try:
        return splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
    except RuntimeError:
        return None


def inverse_of(A: Matrix, sparse: SparseGram | None, largest: float) -> Solve | None:
    """With about the least shift that rounding allows. None if the factors are out of reach."""
    n, shifts = A.shape[1], 16 * A.eps * largest**2 * 100.0 ** np.arange(4)
    if sparse is not None:
        lu = next(filter(None, (symmetric_lu(sparse.matrix, shift) for shift in shifts)), None)
        return None if lu is None else lu.solve
    if n > _LONGEST_DENSE or 10 * n * n * A.working_dtype.itemsize > memory_limit():
        return None
    for shift in shifts:
        try:
            factor = np.linalg.cholesky(A.gram + shift * np.eye(n))
        except np.linalg.LinAlgError:
            continue
        return partial(scipy.linalg.cho_solve, (factor.conj().T, False), check_finite=False)
    return None
