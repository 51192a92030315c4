"""The bodies that the operations on tall, thin arrays have for a `Tall`."""

from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._linalg import tall
from dyads._linalg.factors import dense_svd
from dyads._linalg.orthogonal import reveal_rank
from dyads._linalg.qr import r_factor
from dyads._matrices.rows import squared_lengths
from dyads._outofcore.tall import Tall, inner_product, random_rows

_EPS = float(np.finfo(np.float64).eps)


@squared_lengths.register
def _squared_lengths(X: Tall, axis: int) -> Any:
    return X.mapped(_squares, 1) if axis else X.reduced(_squares, 0)


@tall.coordinates.register
def _coordinates(Y: Tall, X: Any) -> Array:
    if not X.size:
        return np.zeros((0, Y.shape[1]), Y.dtype)
    if X is Y and Y.known_gram is not None:
        return Y.known_gram
    return Y.own(X).reduced(inner_product, Y, np.result_type(X.dtype, Y.dtype).name)


@tall.times.register
def _times(X: Tall, M: Array, out: Tall | None = None) -> Any:
    if out is None or out is X:
        return X @ M if out is None else X.rebind(X @ M)
    out[:] = X @ M
    return out


@tall.scale_columns.register
def _scale_columns(X: Tall, factors: Array) -> None:
    X *= factors


@tall.copy_rows.register
def _copy_rows(target: Tall, source: Any) -> None:
    target[:] = source


@tall.scaled_row_squares.register
def _scaled_row_squares(X: Tall, factors: Array) -> Any:
    return squared_lengths(X * factors, axis=1)


@tall.column_distances.register
def _column_distances(X: Tall, Y: Any, factors: Array) -> Array:
    return np.sqrt(squared_lengths(X - Y * factors, axis=0))


@r_factor.register
def _r_factor(X: Tall) -> Array:
    return X.reduced(_stacked_r_factor, merge=_stacked_r_factor)


@reveal_rank.register
def _reveal_rank(
    W: Tall, width: int, size: float, random: np.random.Generator
) -> tuple[Any, Array]:
    """Q is not formed: the next rounds of `extend` make ``W Y / s`` orthonormal."""
    _, s, Y = dense_svd(r_factor(W))
    s, Y, kept = s[:width], Y[:, :width], s[:width] > 4 * _EPS * size
    N = W @ (Y * np.divide(1, s, out=np.zeros(width), where=kept))
    if not kept.all():
        N += random_rows(W.place, W.rows, random, int(np.sum(~kept))) @ np.eye(width)[~kept]
    return N.remembered(), (Y * (s * kept)).conj().T


# What follows runs on chunks, in any library. It is pickled by name on its way to a worker.


def _squares(xp: Any, X: Any, axis: int) -> Any:
    if xp is np and X.dtype.kind == "f":  # NumPy's norm makes a copy, and is slow along rows
        return squared_lengths(X, axis)
    return xp.linalg.vector_norm(X, axis=axis) ** 2


def _stacked_r_factor(xp: Any, *stack: Any) -> Any:
    X = xp.concat(stack)
    return r_factor(X) if xp is np else xp.linalg.qr(X)[1]
