"""Lanczos on the Gram matrix, where that is cheap to form but too large to diagonalise."""

from dataclasses import dataclass

from dyads._base.arrays import Array
from dyads._base.progress import Meter
from dyads._matrices.dense import Dense
from dyads._matrices.matrix import Matrix


@dataclass(frozen=True)
class Squared(Matrix):
    """Stands for A in a search that only multiplies by A^H A, which is its storage."""

    @staticmethod
    def of(A: Matrix) -> "Squared":
        """Its meter counts steps, which are no passes over the data."""
        A.meter.report("forming the Gram matrix")
        return Squared(Dense(A.gram, eager=True), Meter(), norm=A.norm, cancellation=A.cancellation)

    def gram_product(self, V: Array, *, single: bool = False) -> Array:
        return self.product(V)
