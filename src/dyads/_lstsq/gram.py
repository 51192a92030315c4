"""A factor F with ``F^H F = Z^H Z`` from the Gram matrix, checked against Z where that is blind.

This is the method of normal equations (Björck, 1996, section 2.2).
"""

import math

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels.threads import batched
from dyads._linalg.factors import descending_eigh, singular_values
from dyads._linalg.qr import r_factor
from dyads._linalg.tall import inner
from dyads._matrices.matrix import Matrix

_SUSPECTS_AT_ONCE = 32
_ROUNDS = 4


def gram_factor(Z: Matrix, active: Array, floor: float) -> tuple[Array, Array] | None:
    """F for the active columns and its singular values, or None if QR is needed.

    Eigenvalues below the square root of the rounding have lost half of their digits, or all: the
    Gram matrix cannot tell a singular value of 1e-9 from zero. Their vectors are multiplied by Z
    itself, and the result takes their place in F. A product below `floor` is noise.
    """
    Z.meter.report("forming the Gram matrix")
    G = Z.gram if active.all() else Z.gram[np.ix_(active, active)]
    squares = np.linalg.eigvalsh(G)[::-1]
    trusted = math.sqrt(Z.eps * Z.cancellation) * squares[0]
    if squares[-1] > trusted:
        return np.linalg.cholesky(G).conj().T, np.sqrt(squares)
    squares, V = descending_eigh(G)
    count = int(np.count_nonzero(squares > trusted))
    s, V, suspects = np.sqrt(squares[:count]), V[:, :count], V[:, count:]
    Z.meter.report("checking the smallest singular values")
    leaks, bottom, values = [V[:0].T], [], [s]
    for part in batched(suspects.shape[1], _SUSPECTS_AT_ONCE):
        found = _examine(Z, active, s, V, suspects[:, part], floor)
        # Groups are not made orthogonal to each other, which is harmless only if they are null.
        if found is None or (suspects.shape[1] > _SUSPECTS_AT_ONCE and _size(found[1]) > floor):
            return None
        leaks.append(found[0])
        bottom.append(found[1] @ suspects[:, part].conj().T)
        values.append(singular_values(found[1]))
    top = s[:, None] * (V + suspects @ np.concatenate(leaks, axis=1).conj().T).conj().T
    return np.concatenate([top, *bottom]), np.sort(np.concatenate(values))[::-1]


def _size(M: Array) -> float:
    return float(np.linalg.norm(M, 2)) if M.size else 0.0


def _examine(
    Z: Matrix, active: Array, s: Array, V: Array, suspects: Array, floor: float
) -> tuple[Array, Array] | None:
    """K that makes ``W = Z (suspects - V K)`` orthogonal to Z V, and R with ``R^H R = W^H W``."""
    K = np.zeros((len(s), suspects.shape[1]), V.dtype)
    block = np.zeros((len(active), suspects.shape[1]), V.dtype)
    for _ in range(_ROUNDS):
        block[active] = suspects - V @ K
        W, H = Z.both_products(block)
        overlap = V.conj().T @ H[active] / s[:, None]
        K = K + overlap / s[:, None]
        squares, P = descending_eigh(inner(W, W))
        if squares[0] <= (floor / 8) ** 2:
            return K, (P * np.sqrt(squares)).conj().T
        if _size(overlap) <= max(floor / 8, 1e-4 * math.sqrt(squares[0])):
            R = r_factor(W)
            if _size(overlap) <= max(floor / 8, 1e-4 * singular_values(R)[-1]):
                return K, R
    return None
