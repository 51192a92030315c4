"""What a caller asks of the SVD solver, checked before any data is read."""

from dataclasses import dataclass

import numpy as np

from dyads._base.arguments import choice, flag, tolerance, whole_number
from dyads._base.progress import Meter
from dyads._matrices.dense import Dense
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Storage
from dyads._svd import plan


@dataclass(frozen=True)
class SVDOptions:
    method: str
    tol: float
    prove: bool
    max_passes: int | None
    seed: int

    @staticmethod
    def checked(
        dtype: np.dtype,
        method: object,
        tol: object,
        prove: object,
        max_passes: object,
        seed: object,
    ) -> "SVDOptions":
        return SVDOptions(
            choice("method", method, ("auto", *plan.METHODS)),
            tolerance(tol, dtype),
            flag("prove", prove),
            None if max_passes is None else whole_number("max_passes", max_passes),
            whole_number("seed", seed, least=0),
        )


def tall_side(A: Matrix) -> Matrix:
    return A if A.shape[0] >= A.shape[1] or not A.traits.turnable else A.T


def routes(options: SVDOptions) -> set[str]:
    return set(plan.ROUTES) if options.method == "auto" else {options.method}


def require_room(storage: Storage, k: int, options: SVDOptions, remedy: str) -> None:
    """Refuse k triplets that cannot fit in memory, before the data is read."""
    if isinstance(storage, Dense) and storage.is_small:
        return
    plan.choose(tall_side(Matrix(storage, Meter())), k, routes(options), remedy)
