"""What a kind of storage must provide."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache, singledispatch
from typing import Any, NamedTuple, Protocol

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels.threads import sparing_blas

_SMALL_SIDE = 600
_FEW_CELLS = 1 << 15  # no kernel serves these, and their traits are not worth working out


@dataclass(frozen=True)
class Adjustment:
    """Stands for ``diag(row_scale) (S - left right') diag(column_scale)``, given the stored S.

    That covers weights, centring, standardising and a change of units. None leaves a part out.
    """

    row_scale: Array | None = None
    column_scale: Array | None = None
    left: Array | None = None
    right: Array | None = None

    def transposed(self) -> "Adjustment":
        return Adjustment(self.column_scale, self.row_scale, self.right, self.left)

    def on_columns(self, columns: Array) -> "Adjustment":
        right, scale = (None if x is None else x[columns] for x in (self.right, self.column_scale))
        return Adjustment(self.row_scale, scale, self.left, right)

    def moment_terms(self) -> tuple[Array | None, Array | None, Array | None]:
        """The two scales, and the scaled `left`."""
        left = None if self.left is None else scaled(self.left, self.row_scale)
        return self.row_scale, self.column_scale, left

    def apply(self, block: Array, first: int) -> Array:
        """Adjust the dense rows that start at row `first`, in place if they are writeable."""
        rows = slice(first, first + len(block))
        if self.left is not None and self.right is not None:
            left = self.left[rows, None]
            term = self.right if (left == 1).all() else left * self.right
            block = np.subtract(block, term, out=block if block.flags.writeable else None)
        row_scale = None if self.row_scale is None else self.row_scale[rows, None]
        for scale in (row_scale, self.column_scale):
            if scale is not None:
                block = np.multiply(block, scale, out=block if block.flags.writeable else None)
        return block


def scaled(block: Array, scale: Array | None) -> Array:
    """``diag(scale) block``, for a block or a vector."""
    if scale is None:
        return block
    return block * (scale if block.ndim == 1 else scale[:, None])


def centre_gram(G: Array, cross: Array, mass: float, q: Array) -> None:
    """Turn ``G = B'B`` into that of ``B - p q'``, in place, given ``B'p`` and ``p'p``."""
    term = np.outer(cross - mass / 2 * q, q)
    G -= term + term.T


class Mode(Enum):
    """Which of ``W = diag(scale) (S X - left offset')`` and ``Z = S^H diag(scale) W`` to return."""

    FORWARD = "W from X"
    BACKWARD = "Z from W"
    FUSED = "Z from X"
    BOTH = "W and Z from X"


class RowTerms(NamedTuple):
    """The part of an adjustment that a sweep applies between its two products."""

    scale: Array | None
    left: Array | None
    offset: Array


class Sweep(NamedTuple):
    """The answer of a sweep. What was not asked for is empty."""

    W: Array
    Z: Array
    totals: Array  # left' diag(scale) W


@dataclass(frozen=True)
class Traits:
    """What planning needs to know. Times are on the scale of `costs`."""

    width: int  # the number of vectors that one sweep handles best
    sweep_seconds: float  # for a fused sweep of that width
    gram_seconds: float
    blocks_seconds: float  # for handing every cell to LAPACK, and again to a proof
    factoring_sweeps: float = 0  # a factorisation that takes no more sweeps beats iterating
    merge_depth: float = 0  # additions that a term of `moments` goes through beyond `sums.depth`
    gram_depth: float = math.inf  # that a term of `gram` goes through, if fewer than the rows
    held_rows: float = math.inf  # longer arrays with a row for each row stay out of memory
    gathers: bool = True  # the left singular vectors come to memory in the end
    holds_basis: bool = False  # a Krylov basis lies with the data, and is orthogonalised there
    turnable: bool = True  # the transpose can be read as cheaply
    wide_blocks: bool = False  # a block of any width is best multiplied in one sweep
    fuses_residual: bool = True  # b - A x and its product are cheaper in one sweep than in two
    precise_residuals: bool = False  # visiting every cell in extended precision is affordable
    compiled: bool = False  # products run on the kernels, so the compiler is loaded anyway
    single: bool = False  # products are faster in float32, on request
    waits_for_memory: bool = False  # but not a sweep of `width` vectors, which memory holds back
    opaque: bool = False  # only products exist: the user's code, in the data's own precision


class Storage(Protocol):
    """A stored matrix S. Blocks go in and come out in float64 or complex128."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of answers: float32, float64, complex64 or complex128."""

    @property
    def traits(self) -> Traits: ...

    def transposed(self) -> "Storage":
        """The transpose, without conjugation and without a copy."""

    def sweep(self, block: Array, mode: Mode, terms: RowTerms, single: bool) -> Sweep:
        """Products with a block of vectors. `single` allows float32 arithmetic."""

    def passes(self, width: int, mode: Mode) -> int:
        """How often a sweep reads the data."""

    def row_blocks(self, first: int, last: int, height: int) -> Iterator[tuple[int, Array]]:
        """Rows first to last as (first row, dense block). A block is read-only or a free copy.

        A storage outside memory has none, and registers its own bodies for those in `blocks`.
        """

    def moments(self, adjustment: Adjustment) -> tuple[Array, Array]:
        """For B = diag(row_scale) S diag(column_scale): ``B' diag(row_scale) left``, which is zero
        without `left`, and the squared length of each column of B.

        With `left`, the sums are as accurate as `sums.depth` and `Traits.merge_depth` state.
        """

    def gram(self, adjustment: Adjustment) -> Array:
        """B^H B for the adjusted matrix B."""

    def near_centre(self, weights: Array | None) -> Array | None:
        """A row close to the column means, if subtracting one costs this storage nothing."""

    def shifted(self, shift: Array) -> "Storage":
        """S less the row `shift`, subtracted from each number before anything else is done."""

    def find_non_finite(self) -> tuple[int, int, complex] | None:
        """The row, column and value of a cell that is NaN or infinite."""


def between_kernels(storage: Storage) -> AbstractContextManager[None]:
    """`sparing_blas`, where the short side is too small for BLAS threads to repay waking them."""
    m, n = storage.shape
    return sparing_blas(min(m, n) <= _SMALL_SIDE and m * n > _FEW_CELLS and storage.traits.compiled)


def is_placed(values: Any) -> bool:
    """Whether this is a storage outside memory."""
    return isinstance(getattr(values, "traits", None), Traits) and hasattr(values, "place")


@singledispatch
def constant_column(storage: Storage, value: float = 1.0) -> Array:
    """The value for each row, in the place of the rows."""
    return np.full(storage.shape[0], float(value))


@lru_cache
def answer_dtype(stored: np.dtype[Any]) -> np.dtype[Any]:
    if stored.kind == "c":
        return np.dtype(np.complex64 if stored.itemsize == 8 else np.complex128)
    return np.dtype(np.float32 if stored.kind == "f" and stored.itemsize <= 4 else np.float64)


def working_dtype(stored: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.complex128 if stored.kind == "c" else np.float64)


def has_kernels(stored: np.dtype[Any]) -> bool:
    return stored.isnative and (stored.kind in "iub" or stored.char in "fd")


NOTHING: Array = np.empty((0, 0))


def sweep_by_products(
    forward: Callable[[Array], Array],
    adjoint: Callable[[Array], Array],
    block: Array,
    mode: Mode,
    terms: RowTerms,
) -> Sweep:
    """A sweep made of two ordinary products."""
    if mode is Mode.FORWARD:
        return Sweep(_adjusted(forward(block), terms), NOTHING, NOTHING)
    W, weighted, totals = (
        turned(block, terms, False) if mode is Mode.BACKWARD else turned(forward(block), terms)
    )
    return Sweep(W if mode is Mode.BOTH else NOTHING, adjoint(weighted), totals)


def turned(W: Array, terms: RowTerms, plain: bool = True) -> tuple[Array, Array, Array]:
    """W, ``diag(scale) W`` and the totals. A `plain` product is overwritten on its way to W."""
    W = _adjusted(W, terms) if plain else W
    weighted = scaled(W, terms.scale)
    return W, weighted, np.zeros(W.shape[1]) if terms.left is None else terms.left @ weighted


def _adjusted(product: Array, terms: RowTerms) -> Array:
    if terms.left is not None:
        product -= np.outer(terms.left, terms.offset)
    return scaled(product, terms.scale)


def sweep_by_kernel(
    run: Callable[..., tuple[Array, Array]], rows: int, order: Any, block: Array, mode: Mode
) -> Sweep:
    """A sweep by ``run(X, W, backward=...)``, a kernel that holds W in the given memory order."""
    if mode is Mode.BACKWARD:
        return Sweep(NOTHING, *run(None, np.asarray(block, np.float64, order), backward=True))
    W = None if mode is Mode.FUSED else np.empty((rows, block.shape[1]), order=order)
    return Sweep(NOTHING if W is None else W, *run(block, W, backward=mode is not Mode.FORWARD))
