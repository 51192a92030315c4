"""Choosing a method by its cost, and refusing work that cannot fit in memory."""

from collections.abc import Collection
from typing import NamedTuple

from dyads._base.memory import memory_limit, require_memory
from dyads._matrices import costs
from dyads._matrices.dense import Dense
from dyads._matrices.matrix import Matrix
from dyads._svd.direct import by_row_blocks
from dyads._svd.krylov import basis_size

METHODS = ("direct", "gram", "lanczos")
ROUTES = (*METHODS, "squared")  # the Gram method has a second form, which only the planner picks

# A method that also proves its answer optimal wins whenever it takes no longer than this.
_INSTANT = {"direct": 2e-4, "gram": 0.05, "lanczos": 0.0, "squared": 0.0}
_SHORT_SIDE, _TINY_WORK = 128, 150_000
ROUGH_COLUMNS = 96  # with fewer, memory and not arithmetic holds a Gram matrix back
_LEAST_SQUARED, SQUARED_WIDTH = 512, 8  # columns, and vectors in a block


class Cost(NamedTuple):
    seconds: float  # rough, on the scale of `costs`
    bytes: float


def lanczos_step_seconds(A: Matrix, k: int) -> float:
    n, traits = A.shape[1], A.traits
    size = basis_size(A, k)
    each = costs.ORTHOGONALISING if traits.compiled else costs.ORTHOGONALISING_UNCOMPILED
    orthogonalising = 0 if traits.holds_basis else each * n * traits.width * (size + 40)
    projecting = costs.LANCZOS_CALLS + costs.LANCZOS_PROJECTION * size**2 * traits.width
    return traits.sweep_seconds + orthogonalising + projecting


def lanczos_side(A: Matrix, k: int) -> Matrix:
    """A tall matrix or its transpose. The long side wins where its layout is much faster."""
    if A.shape[0] > A.traits.held_rows:  # a basis of that length could not be held
        return A
    roomy = 4 * basis_size(A, k) < A.shape[1]
    faster = lanczos_step_seconds(A.T, k) < 0.85 * lanczos_step_seconds(A, k)
    return A.T if roomy and faster else A


def suits_rough_gram(m: int, n: int, k: int) -> bool:
    """Whether float32 halves the larger part of the work, with rows enough to average its noise."""
    return n >= 6 * k + ROUGH_COLUMNS and m >= 16 * n


def rough_gram_pays(A: Matrix, k: int) -> bool:
    return suits_rough_gram(*A.shape, k) and A.has_rough_gram and not A.knows_gram


def estimates(A: Matrix, k: int) -> dict[str, Cost]:
    """What k triplets of a tall matrix take by each method, checking included."""
    (m, n), traits, cell = A.shape, A.traits, A.working_dtype.itemsize
    arithmetic = costs.COMPLEX_FACTORING if A.dtype.kind == "c" else 1
    answer = (2 * m * traits.gathers + 6 * n + 6 * k) * k
    checking = traits.sweep_seconds * k / traits.width / 2
    checking += arithmetic * (costs.CHECK_LONG * m + costs.CHECK_SHORT * k) * k * k
    held = 8 * n * n if by_row_blocks(A) and not traits.opaque else 3 * m * n
    side = lanczos_side(A, k)
    steps = min(14 + 3 * k / traits.width, n / traits.width + 1)
    size = basis_size(side, k)
    factoring = arithmetic * (costs.HOUSEHOLDER * m + costs.SQUARE_SVD * n) * n * n
    each = costs.FEW_EIGENVECTORS if arithmetic == 1 and 4 * k < n else costs.EIGENVECTORS
    diagonalising = arithmetic * each * n**3
    restarting = arithmetic * costs.LANCZOS_PROJECTION * size**3
    squaring = traits.gram_seconds * (costs.SINGLE_GRAM if rough_gram_pays(A, k) else 1)
    squaring *= not (A.knows_gram or (A.knows_rough_gram and rough_gram_pays(A, k)))
    work = {
        "direct": (traits.blocks_seconds + factoring + checking, held + 6 * n * n),
        "gram": (squaring + diagonalising + checking, 5 * n * n),
        "lanczos": (
            steps * lanczos_step_seconds(side, k) + restarting + checking,
            side.shape[1] * (size + 8 * traits.width) + 4 * size * size,
        ),
    }
    if traits.compiled and n >= max(_LEAST_SQUARED, 12 * k):
        iterating = (14 + 4 * k / SQUARED_WIDTH) * _squared_step_seconds(n, k)
        squaring = traits.gram_seconds * (not A.knows_gram) + costs.DEFINITENESS * n**3
        work["squared"] = (squaring + iterating + checking, 5 * n * n)
    return {name: Cost(seconds, cell * (cells + answer)) for name, (seconds, cells) in work.items()}


def _squared_step_seconds(n: int, k: int) -> float:
    size = 2 * k + 10 * SQUARED_WIDTH
    keeping = (costs.ORTHOGONALISING * n + costs.LANCZOS_PROJECTION * size) * size * SQUARED_WIDTH
    return costs.DENSE_SWEEP * n * n + keeping + 2 * costs.LANCZOS_CALLS


def squared_allowance(n: int, k: int) -> float:
    """The steps on a Gram matrix that cost as much as diagonalising it."""
    return costs.FEW_EIGENVECTORS * n**3 / _squared_step_seconds(n, k)


def _obvious(A: Matrix, k: int) -> str:
    """The method for a matrix so small that weighing the costs would be one of them, or ""."""
    (m, n), storage = A.shape, A.storage
    if n > _SHORT_SIDE or not isinstance(storage, Dense) or not storage.is_small:
        return ""
    return "direct" if m * n * n <= _TINY_WORK else "gram"


def choose(A: Matrix, k: int, allowed: Collection[str], remedy: str) -> str:
    """The cheapest of the allowed methods that fits in memory."""
    if (obvious := _obvious(A, k)) in allowed:
        return obvious
    options = {name: cost for name, cost in estimates(A, k).items() if name in allowed}
    least = min(cost.bytes for cost in options.values())
    how = ""
    if len(options) == 1:
        how = f" by the {next(iter(options))} method"
        remedy += ' With method="auto", another method may fit.'
    m, n = A.shape
    require_memory(
        least, f"Finding {k:,} dyads of a matrix with sides {m:,} and {n:,}{how}", remedy
    )
    # Half of the memory is left for the input and for other programs, where that is possible.
    room = max(least, memory_limit() / 2)
    seconds = {name: cost.seconds for name, cost in options.items() if cost.bytes <= room}
    for name, time in seconds.items():
        if time <= _INSTANT[name]:
            return name
    return min(seconds, key=seconds.__getitem__)


def whole_seconds(A: Matrix) -> float:
    """What every triplet takes; infinite if they do not fit."""
    cost = estimates(A, A.shape[1])["direct"]
    return cost.seconds if cost.bytes <= memory_limit() / 2 else float("inf")


def lanczos_allowance(A: Matrix, k: int) -> float:
    """The passes after which Lanczos has spent what a method of fixed cost would take in all."""
    fixed = [cost for name, cost in estimates(A, k).items() if name != "lanczos"]
    seconds = [cost.seconds for cost in fixed if cost.bytes <= memory_limit() / 2]
    steps = min(seconds, default=float("inf")) / lanczos_step_seconds(lanczos_side(A, k), k)
    return max(2 * steps if A.traits.opaque else steps, 30)


def remainder_seconds(A: Matrix, k: int) -> float:
    """What the proof from the Gram matrix of the rest takes; infinite if it does not fit."""
    (m, n), opaque = A.shape, A.traits.opaque
    if A.working_dtype.itemsize * (5 * n * n + opaque * m * n) > memory_limit() / 2:
        return float("inf")
    return (costs.PRODUCT * (n + 4 * k) + costs.BLOCK_COPY) * m * n + opaque * A.traits.gram_seconds
