"""Proofs that no larger singular value was missed. No solver is imported.

Each shows, for orthonormal V, that ``|A x| <= limit`` for every unit vector x orthogonal to V. By
the minimax principle A then has no more singular values above `limit` than V has columns. Each
allows for its own rounding.
"""

import math
from typing import Literal

import numpy as np
from scipy.linalg import blas, lapack, solve_banded

from dyads._base.arrays import EPS, Array
from dyads._kernels.threads import sparing_blas
from dyads._linalg.orthogonal import gaussian, remove_span
from dyads._matrices.blocks import gram_depth
from dyads._matrices.matrix import Matrix
from dyads._matrices.rows import squared_lengths
from dyads._svd.certify import Proof, Triplets

FAILURE_PROBABILITY = 1e-10
LIFT = math.sqrt(2)  # times the values: what takes found vectors well out of a Cholesky test
_UNTHREADED, _THREADED = 127, 1200  # sides of a matrix


def by_counting(A: Matrix, triplets: Triplets, limit: float) -> Proof | None:
    """The proofs that need no pass: nothing is left, or too little of the norm is."""
    k, s = len(triplets.s), triplets.s
    if k == min(A.shape):
        return Proof("finding them all")
    if A.norm is None:
        return None
    # |A V|^2 is at least the sum of (u^H A v)^2, which is the sum of s^2 but for these terms.
    captured = np.sum(np.maximum(s - triplets.residual, 0) ** 2) * (
        1 - 2 * k * triplets.orthogonality_loss
    )
    rounding = (sum(A.shape) + 8) * A.eps * A.cancellation * A.norm**2
    left = A.norm**2 - captured + rounding
    return Proof("the Frobenius norm of the rest") if left <= limit**2 else None


def by_gram(A: Matrix, triplets: Triplets, limit: float) -> Proof | None:
    """From the Gram matrix G. If ``limit^2 I - G + V C V^H`` is positive definite for any C, then
    so is ``limit^2 I - G`` on the vectors orthogonal to V."""
    proven = is_below(A.gram, limit**2 - gram_rounding(A), triplets.V * (LIFT * triplets.s))
    return Proof("the Gram matrix") if proven else None


def gram_rounding(A: Matrix) -> float:
    """A bound on the spectral norm of the error of `A.gram`."""
    return (sum(A.shape) + 8) * A.eps * A.cancellation * float(A.gram.trace().real)


def by_rough_gram(A: Matrix, triplets: Triplets, k: int, limit: float) -> Proof | None:
    """For the first k triplets, from a Gram matrix of float32 products.

    Its error can exceed the gap after the k-th value. So it bounds only what is orthogonal to all
    the triplets, by `rest`, and the spare ones are bounded by their measured equations. The two
    parts are coupled by no more than the spare ones' residuals.
    """
    (G, error), V, s = A.rough_gram, triplets.V, triplets.s
    rest = limit**2
    if spare := len(s) - k:
        # With A V = U S + D and A^H U = V S + E, the coupling is E S + A^H D.
        misfit = math.sqrt(spare) * (triplets.residual + 16 * A.eps * s[0])
        stretch = s[k] * (1 + 2 * spare * triplets.orthogonality_loss) + misfit
        if not (room := limit**2 - stretch**2) > 0:
            return None
        rest -= ((s[k] + limit) * misfit) ** 2 / room
    proven = is_below(G, rest - error, V * (LIFT * s))
    return Proof("the Gram matrix") if proven else None


def by_remainder(A: Matrix, triplets: Triplets, limit: float) -> Proof | None:
    """From the Gram matrix of ``A (I - V V^H)``, whose rounding is as small as that remainder."""
    V, Vh = triplets.V, triplets.V.conj().T
    G = A.gram_of(lambda block: block - (block @ V) @ Vh)
    size = float(np.trace(G).real)
    # Errors in block @ V lie along V and do not count. The other product has k terms.
    forming = ((len(Vh) + 2) * EPS + 2 * A.eps) * math.sqrt(np.sum(triplets.s**2) + size)
    bound = (limit - forming) ** 2 - gram_depth(A.storage) * EPS * size
    proven = limit >= forming and (size <= bound or is_below(G, bound))
    return Proof("the Gram matrix of the rest") if proven else None


def is_below(M: Array, bound: float, L: Array | None = None) -> bool:
    """Whether the eigenvalues of ``M - L L^H`` are below `bound`: Cholesky succeeds, with room for
    its error (Rump, 2006). The caller allows for the rounding of ``L L^H``."""
    n, potrf = len(M), lapack.zpotrf if M.dtype.kind == "c" else lapack.dpotrf
    with sparing_blas(_UNTHREADED < n < _THREADED):  # SciPy's threads would spin against NumPy's
        if L is None or M.dtype.kind == "c":
            shifted = np.negative(M if L is None else M - L @ L.conj().T, order="C").T
        else:
            shifted = blas.dsyrk(1.0, L, -1.0, M.T, lower=1)
        diagonal = shifted.T.reshape(-1)[:: n + 1]
        diagonal += bound - (n + 2) * EPS * (np.abs(bound + diagonal).sum() + abs(bound))
        failed = potrf(shifted, lower=1, clean=0, overwrite_a=1)[1]
    return not failed and math.isfinite(diagonal.sum().real)


def by_random_starts(
    A: Matrix,
    V: Array,
    largest: float,
    limit: float,
    random: np.random.Generator,
    deadline: float,
    mirror: float = 0.0,
) -> Proof | Literal["refuted", "undecided"]:
    """From independent Lanczos recurrences on ``M = P A^H A P``, with ``P = I - V V^H``.

    Suppose M had a unit eigenvector x with eigenvalue at least ``B = limit^2``. A recurrence from
    the Gaussian vector g gives ``M Q = Q T + beta q e_last' + F``, with F its rounding. If B is
    above the eigenvalues of T, multiplying by x^H and solving with ``y = (B - T)^-1 e_1`` gives

        |x^H g| / |g|  <=  beta |y_last| + sum over j of |F_j| |y_j|.

    The numbers x^H g are independent standard normals, fixed before the first step. So once these
    bounds make the sum of their squares improbably small, the supposition is rejected, and
    looking at every step costs no probability. Nothing here needs Q to stay orthogonal. Bounds
    from a random start go back to Kuczyński and Woźniakowski (1992).

    With a `mirror`, ``mirror I - A^H A`` stands for A^H A, which bounds the rest from below.
    """
    n, width = A.shape[1], A.traits.width
    freedom = width * (2 if A.dtype.kind == "c" else 1)
    # P(chi-squared <= t) is at most (t / 2)^(freedom / 2) / Gamma(freedom / 2 + 1).
    improbable = 2 * (FAILURE_PROBABILITY * math.gamma(freedom / 2 + 1)) ** (2 / freedom)
    rounding = 16 * A.eps * max(largest, limit) * limit
    Q = gaussian(random, n, width, A.working_dtype)
    for _ in range(2):
        remove_span(V, Q)
    lengths = np.sqrt(squared_lengths(Q, axis=0))
    Q, previous = Q / lengths, np.zeros_like(Q)
    alphas, betas, pivots = [], [np.zeros(width)], np.ones(width)
    broken = np.zeros(width, bool)
    while A.meter.passes < deadline:
        Z = mirror * Q - A.gram_product(Q) if mirror else A.gram_product(Q)
        Z -= previous * betas[-1]
        alphas.append(np.einsum("ij,ij->j", Q.conj(), Z).real)
        Z -= Q * alphas[-1]
        for _ in range(2):
            remove_span(V, Z, A.traits.compiled)
        # These are the pivots of B - T, and are positive while B is above T's eigenvalues.
        pivots = limit**2 - alphas[-1] - betas[-1] ** 2 / pivots
        if not Z.any() and not np.any(alphas):  # the rest is exactly zero on every start
            break
        if (pivots <= 0).any():
            return "refuted"
        beta = np.sqrt(squared_lengths(Z, axis=0))
        broken |= beta == 0
        betas.append(beta)
        previous, Q = Q, Z / np.where(broken, 1, beta)
        if len(alphas) > 64 and len(alphas) % 8:
            continue
        reach, blur = _start_bounds(np.array(alphas), np.array(betas[1:]), limit**2, rounding)
        if np.sum((lengths * (reach + blur)) ** 2) <= improbable:
            break
        if np.sum((lengths * blur) ** 2) > improbable:  # this term only grows
            return "undecided"
        A.meter.report("proving that no larger value was missed")
    else:
        return "undecided"
    return Proof("a randomized test", FAILURE_PROBABILITY)


def _start_bounds(
    alphas: Array, betas: Array, bound: float, rounding: float
) -> tuple[Array, Array]:
    """The two terms of the bound in `by_random_starts`, for each recurrence."""
    first = np.eye(len(alphas), 1)[:, 0]
    reach, blur = [], []
    for alpha, beta in zip(alphas.T / bound, betas.T / bound, strict=True):
        y = np.abs(solve_banded((1, 1), np.array([-np.roll(beta, 1), 1 - alpha, -beta]), first))
        reach.append(beta[-1] * y[-1])
        blur.append(rounding / bound * y.sum())
    return np.array(reach), np.array(blur)
