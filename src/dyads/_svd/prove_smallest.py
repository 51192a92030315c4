"""Proofs that no smaller singular value was missed. No solver is imported.

Each shows that a tall A has no singular value below `floor` but those found, and allows for its own
rounding.
"""

import math

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import EPS
from dyads._matrices.matrix import Matrix
from dyads._svd.certify import Proof, Triplets
from dyads._svd.prove import gram_rounding, is_below
from dyads._svd.shifted_gram import SparseGram, symmetric_lu


def by_gram(A: Matrix, triplets: Triplets, floor: float, largest: float) -> Proof | None:
    """If ``G + V C V^H - floor^2 I`` is positive definite, so is ``G - floor^2 I`` beside V."""
    lift = (triplets.V * largest**2) @ triplets.V.conj().T
    rounding = gram_rounding(A) + (len(triplets.s) + 2) * EPS * float(np.trace(lift).real)
    return Proof("the Gram matrix") if is_below(-A.gram - lift, -(floor**2) - rounding) else None


def by_inertia(G: SparseGram, triplets: Triplets, floor: float, point: float) -> Proof | None:
    """By Sylvester's law, from ``G - point^2 I = L D L^H + E``.

    No more squared values lie below ``point^2 - |E|`` than D has negative entries. The triplets
    that are clearly below that each stand for one of them. Without pivoting E may be large, so it
    is bounded from the computed factors (Higham, 2002, theorem 9.3).
    """
    lu = symmetric_lu(G.matrix, -(point**2))
    if lu is None or not np.array_equal(lu.perm_r, lu.perm_c):
        return None
    L, U, s = sp.csr_array(lu.L), sp.csr_array(lu.U), triplets.s
    pivots, ones = U.diagonal().real, np.ones(L.shape[0])
    rounding = 2 * (np.diff(L.indptr).max() + 4) * EPS
    L, F = abs(L), rounding * abs(U) + abs(sp.diags_array(pivots) @ L.conj().T - U)
    error = G.error + max(np.max(L @ (F @ ones)), np.max((ones @ L) @ F))
    if not (square := point**2 - error) >= floor**2:
        return None
    reach = 2 * math.sqrt(len(s)) * (triplets.residual + s[0] * triplets.orthogonality_loss)
    found = np.count_nonzero(s + reach < math.sqrt(square))
    proven = np.count_nonzero(~(pivots > 0)) <= found
    return Proof("counting the negative pivots of the shifted Gram matrix") if proven else None
