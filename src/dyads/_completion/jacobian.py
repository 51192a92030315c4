"""The normal equations of the observed cells of U V', by preconditioned conjugate gradients.

A step (dU, dV) is one widened array, with the rows' part on top.
"""

from collections.abc import Callable

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.blocks import inverses, outer, times
from dyads._completion.observed import Observed, Pair
from dyads._kernels.buffers import round_up

Map = Callable[[Array], Array]


def freedom(shape: tuple[int, int], rank: int) -> int:
    """The dimension of the matrices of this rank."""
    return rank * (sum(shape) - rank)


def halves(data: Observed, X: Array) -> Pair:
    return X[: data.shape[0]], X[data.shape[0] :]


def normal_product(data: Observed, X: Array, step: Array) -> Array:
    return np.concatenate(data.normal_product(halves(data, X), halves(data, step)))


def line_inverses(data: Observed, X: Array, ridge: Array) -> Array:
    """The inverses of the diagonal blocks of ``J'J + diag(ridge)``: one for each line."""
    U, V = halves(data, X[:, : len(ridge)])
    blocks = np.concatenate([data.sums(0, outer(V)), data.sums(1, outer(U))])
    return inverses(blocks, ridge, data.compiled)


def preconditioner(data: Observed, X: Array, ridge: Array) -> Map:
    r = len(ridge)
    matrices = np.zeros((len(X), r, round_up(r, 8)))
    matrices[:, :, :r] = line_inverses(data, X, ridge)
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
