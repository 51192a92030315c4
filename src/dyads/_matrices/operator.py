"""A SciPy LinearOperator: a matrix known only through its products."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._matrices import costs
from dyads._matrices.blocks import moments_by_blocks, row_moments_by_blocks
from dyads._matrices.protocol import (
    Adjustment,
    Mode,
    RowTerms,
    Sweep,
    Traits,
    answer_dtype,
    scaled,
    sweep_by_products,
    working_dtype,
)

Product = Callable[[Array], Array]

LONGEST_SCAN = 4096  # a short side of this length takes as many products to read every cell
_SLAB = 32  # unit vectors multiplied at a time
_WIDTH = 4


class Operator:
    """The matrix whose product is `forward` and whose conjugate transpose's is `adjoint`."""

    def __init__(
        self, shape: tuple[int, int], dtype: np.dtype[Any], forward: Product, adjoint: Product
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self._forward, self._adjoint = forward, adjoint
        m, n = shape
        each = costs.OPERATOR_CALL + costs.OPERATOR_VECTORS * (m + n)
        self.traits = Traits(_WIDTH, _WIDTH * each, n * each, 2 * n * each, opaque=True)

    def transposed(self) -> "Operator":
        return Operator(
            self.shape[::-1],
            self.dtype,
            lambda X: self._adjoint(X.conj()).conj(),
            lambda W: self._forward(W.conj()).conj(),
        )

    def passes(self, width: int, mode: Mode) -> int:
        return 1 if mode in (Mode.FORWARD, Mode.BACKWARD) else 2

    def sweep(self, block: Array, mode: Mode, terms: RowTerms, single: bool) -> Sweep:
        return sweep_by_products(self._forward, self._adjoint, block, mode, terms)

    def row_blocks(self, first: int, last: int, height: int) -> Iterator[tuple[int, Array]]:
        m, n = self.shape
        if m > n:  # fewer products give the whole matrix than give its rows
            whole = np.empty((m, n), working_dtype(self.dtype), "F")
            for j, units in _unit_vectors(n, 0, n):
                whole[:, j : j + _SLAB] = self._forward(units)
            for top in range(first, last, height):
                yield top, whole[top : min(top + height, last)]
        else:
            for top, units in _unit_vectors(m, first, last):
                yield top, self._adjoint(units).conj().T

    def moments(self, adjustment: Adjustment) -> tuple[Array, Array]:
        if self.shape[0] <= self.shape[1]:
            return moments_by_blocks(self, adjustment)
        return row_moments_by_blocks(self.transposed(), adjustment)

    def gram(self, adjustment: Adjustment) -> Array:
        n, by = self.shape[1], adjustment
        right = np.zeros(n) if by.right is None else by.right
        G = np.empty((n, n), working_dtype(self.dtype))
        for j, units in _unit_vectors(n, 0, n):
            X = scaled(units, by.column_scale)
            _, Z, totals = self.sweep(
                X, Mode.FUSED, RowTerms(by.row_scale, by.left, right @ X), False
            )
            G[:, j : j + _SLAB] = scaled(Z - np.outer(right, totals), by.column_scale)
        return (G + G.conj().T) / 2

    def near_centre(self, weights: Array | None) -> None:
        return None

    def shifted(self, shift: Array) -> "Operator":
        """The shift comes after the user's product, so it cannot undo that product's rounding."""
        return Operator(
            self.shape,
            self.dtype,
            lambda X: self._forward(X) - shift @ X,
            lambda W: self._adjoint(W) - np.outer(shift, W.sum(axis=0)),
        )

    def find_non_finite(self) -> None:
        return None  # every product is checked as it is made

    def probe(self) -> float:
        """Check the adjoint on random vectors, and return the size of a typical product."""
        (m, n), random = self.shape, np.random.default_rng(0)
        X, Y = (_gaussian(random, size, self.dtype) / np.sqrt(size) for size in (n, m))
        AX, AhY = self._forward(X), self._adjoint(Y)
        size = float(max(np.abs(AX).max(), np.abs(AhY).max()))
        if size < np.finfo(self.dtype).tiny:
            return size
        AX, AhY = AX / size, AhY / size
        # For an adjoint that is off by E, this ratio is about |E| / |A| in the Frobenius norm.
        error = np.linalg.norm(Y.conj().T @ AX - AhY.conj().T @ X)
        mismatch = error / (np.linalg.norm(AX) / np.sqrt(m) + np.linalg.norm(AhY) / np.sqrt(n))
        if mismatch > max(1e-8, 1000 * np.finfo(self.dtype).eps):
            raise InputError(
                "The operator's rmatvec is not the adjoint (conjugate transpose) of its matvec: "
                f"for random x and y, <y, A x> and <A^H y, x> differ by {mismatch:.1e} of their "
                "size. Correct rmatvec, or declare dtype=float32 if it computes in that precision."
            )
        return size


def operator_storage(A: Any) -> Operator:
    shape, dtype = (int(A.shape[0]), int(A.shape[1])), answer_dtype(np.dtype(A.dtype))
    forward = _checked(A, "matvec", "matmat", shape[0], dtype)
    return Operator(shape, dtype, forward, _checked(A, "rmatvec", "rmatmat", shape[1], dtype))


def _checked(A: Any, by_vector: str, by_block: str, rows: int, dtype: np.dtype[Any]) -> Product:
    # With no block product of the user's, SciPy would hand their function n x 1 arrays, and
    # functions written for vectors broadcast those wrongly.
    vectors_only = getattr(A, f"_CustomLinearOperator__{by_block}_impl", True) is None

    def product(block: Array) -> Array:
        block = block.astype(dtype)  # a copy, which the user's code may overwrite
        try:
            if vectors_only:
                image = np.array([np.array(getattr(A, by_vector)(x)) for x in block.T.copy()]).T
            else:
                image = np.asarray(getattr(A, by_block)(block))
        except ValueError as error:
            if "reshape" not in str(error):  # SciPy's word for a product of the wrong length
                raise
            raise InputError(
                f"The operator's {by_vector} must return {rows} numbers ({error})."
            ) from None
        except (NotImplementedError, TypeError) as error:
            if isinstance(error, TypeError) and "NoneType" not in str(error):
                raise
            raise InputError(
                "The operator has no rmatvec. An SVD needs products with both the matrix and its "
                "adjoint: give the LinearOperator matvec and rmatvec."
            ) from error
        if image.shape != (rows, block.shape[1]) or (image.dtype.kind == "c" and dtype.kind != "c"):
            raise InputError(
                f"The operator's {by_vector} returned {image.dtype} of shape {image.shape}, not "
                f"{dtype} of shape {(rows, block.shape[1])}. Correct its shape or dtype."
            )
        if not (finite := np.isfinite(image)).all():
            i, j = np.argwhere(~finite)[0]
            raise InputError(
                f"The operator's {by_vector} returned {image[i, j]} at index {i}. "
                "Its products must be finite."
            )
        return image.astype(working_dtype(dtype))

    return product


def _gaussian(random: np.random.Generator, size: int, dtype: np.dtype[Any]) -> Array:
    parts = random.standard_normal((2, size, 2))
    return np.asarray(parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0])


def _unit_vectors(size: int, first: int, last: int) -> Iterator[tuple[int, Array]]:
    for j in range(first, last, _SLAB):
        yield j, np.eye(size, min(_SLAB, last - j), -j)
