"""The normal equations of the observed cells of U V', by preconditioned conjugate gradients.

The iteration is that of Hestenes and Stiefel (1952), with a block Jacobi preconditioner.
A step (dU, dV) is one widened array, with the rows' part on top.
"""

from collections.abc import Callable

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.blocks import chunks, inverses, outer, times, unpack
from dyads._completion.observed import Observed, Pair
from dyads._kernels.buffers import round_up
from dyads._linalg.factors import dense_svd

Map = Callable[[Array], Array]


def freedom(shape: tuple[int, int], rank: int) -> int:
    """The dimension of the matrices of this rank."""
    return rank * (sum(shape) - rank)


def testable_rank(data: Observed) -> int:
    """The highest rank that leaves cells to spare, without which an exact fit shows nothing."""
    ranks = np.arange(min(data.extent) + 1)
    return int(np.sum(ranks * (sum(data.extent) - ranks) < len(data))) - 1


def singular_form(U: Array, V: Array) -> tuple[Array, Array, Array]:
    """The thin SVD of U V'."""
    (P, A), (Q, B) = np.linalg.qr(U), np.linalg.qr(V)
    left, s, right = dense_svd(A @ B.T)
    return P @ left, s, Q @ right


def halves(data: Observed, X: Array) -> Pair:
    return X[: data.shape[0]], X[data.shape[0] :]


def normal_product(data: Observed, X: Array, step: Array) -> Array:
    return np.concatenate(data.normal_product(halves(data, X), halves(data, step)))


def preconditioner(data: Observed, X: Array, ridge: Array) -> Map:
    """The inverses of the diagonal blocks of ``J'J + diag(ridge)``: one for each row and column."""
    r = len(ridge)
    factors, matrices = halves(data, X[:, :r]), np.zeros((len(X), r, round_up(r, 8)))
    for axis, own in enumerate(halves(data, matrices)):
        packed = inverses(data.sums(axis, outer(factors[1 - axis])), ridge, data.compiled)
        for part in chunks(len(own), r * r):
            own[part, :, :r] = unpack(packed[part], r)
    return lambda step: times(matrices, step, data.compiled)


def conjugate_gradients(product: Map, precondition: Map, b: Array, tol: float, steps: int) -> Array:
    """Reduce the preconditioned residual by `tol`. Stops where the curvature is not positive."""
    x, residual = np.zeros(b.shape), b.copy()
    direction = precondition(residual)
    size = first = np.vdot(residual, direction)
    for done in range(steps):
        if not size > tol**2 * first:
            break
        image = product(direction)
        if not (curvature := np.vdot(direction, image)) > 0:
            return x if done else direction
        x += size / curvature * direction
        residual -= size / curvature * image
        z = precondition(residual)
        size, before = np.vdot(residual, z), size
        direction *= size / before
        direction += z
    return x
