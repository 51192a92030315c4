"""The pass that checks a large dense matrix, put to use as the first step of Lanczos."""

import math

import numpy as np

from dyads._base.arrays import Array
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._linalg.orthogonal import gaussian
from dyads._matrices.dense import Dense
from dyads._matrices.intake import MODERATE_SQUARES, scanned
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Storage
from dyads._svd import plan
from dyads._svd.options import SVDOptions

LEAST_CELLS = 1 << 23  # a smaller matrix is read from a cache


def first_pass(
    storage: Storage, k: int, options: SVDOptions, labels: Labels, meter: Meter
) -> tuple[Matrix, Array | None]:
    """The `scanned` matrix, and ``A'A`` times a random block if the same pass could give that."""
    A, (m, n) = Matrix(storage, meter), storage.shape
    large = isinstance(storage, Dense) and m >= n and m * n >= LEAST_CELLS
    if large and A.traits.waits_for_memory and _iterates_on(A, k, options.method):
        assert isinstance(storage, Dense)
        meter.report("checking the data")
        meter.passes += 1
        X = gaussian(np.random.default_rng([options.seed, 2]), n, A.traits.width, A.working_dtype)
        Z, squares = storage.gram_product_and_norm(X)
        if MODERATE_SQUARES[0] < squares < MODERATE_SQUARES[1]:
            return Matrix(storage, meter, norm=math.sqrt(squares)), Z
    return scanned(storage, labels, meter), None


def _iterates_on(A: Matrix, k: int, method: str) -> bool:
    route = plan.choose(A, k, plan.ROUTES, "") if method == "auto" else method
    return route == "lanczos" and plan.lanczos_side(A, k) is A
