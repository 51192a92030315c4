"""A matrix in chunks of whole rows, on a disk or on a cluster.

Each chunk is an ordinary dense or sparse storage while it is worked on, with the same kernels.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.memory import memory_limit
from dyads._base.progress import Meter
from dyads._matrices import costs
from dyads._matrices.dense import COMPILED_CELLS, Dense
from dyads._matrices.matrix import Matrix, by_chunks
from dyads._matrices.protocol import (
    NOTHING,
    Adjustment,
    Mode,
    RowTerms,
    Storage,
    Sweep,
    Traits,
    answer_dtype,
    centre_gram,
    scaled,
    working_dtype,
)
from dyads._matrices.rows import beside, in_passing
from dyads._matrices.sparse import Sparse
from dyads._outofcore.placed import Placed
from dyads._outofcore.program import SPAN, Function, Node, Place, added, same
from dyads._outofcore.tall import Tall

_SWEEPS_PER_GRAM = 15  # a Gram matrix that costs no more than this beats any iteration


class ChunkPlace(Place, Protocol):
    stores_images: bool  # whether a product with the data is stored, or worked out again
    riders: list[Node] | None  # the next pass over the data works these out too, if it can

    def first(self, node: Node) -> Any:
        """The node's value on the first chunk."""


class _NonFinite(Exception):
    """Ends a pass at a bad cell. Its arguments are the row, the column and the value."""


class _Survey(NamedTuple):
    """What the first pass found for ``B = diag(row_scale) S`` and ``p = diag(row_scale) left``."""

    row_scale: Node | None
    left: Node | None
    gram: Array  # B^H B
    cross: Array  # B' p
    mass: float  # p' p


@dataclass(frozen=True, eq=False)
class Chunked(Placed):
    """The chunks that `data` evaluates to, which are arrays or checked CSR arrays, less `shift`."""

    place: ChunkPlace
    meter: Meter  # the place's count of the passes that it really made
    data: Node
    shape: tuple[int, int]
    stored: np.dtype[Any]
    entries: int | None  # about how many cells are stored, if the chunks are sparse
    turn: Callable[[], "Chunked"] | None  # gives the transpose, if columns can be read cheaply
    turned: bool = False
    shift: Array | None = None
    _bad_cells: list[Any] = field(default_factory=list)  # shared with its shifted copies
    _surveys: list[_Survey] = field(default_factory=list)

    @property
    def dtype(self) -> np.dtype[Any]:
        return answer_dtype(self.stored)

    @cached_property
    def traits(self) -> Traits:
        (m, n), cell = self.shape, working_dtype(self.dtype).itemsize
        # A pass is dear, so blocks are as wide as the memory for the Lanczos basis allows.
        width = next((w for w in (32, 16, 8) if 96 * w * n * cell <= memory_limit()), 4)
        squaring = costs.GRAM_PRODUCT * m * n * n
        if self.entries is None:
            size, sweeping = m * n * self.stored.itemsize, costs.CHUNKED_DENSE_SWEEP * m * n
        else:
            size = self.entries * (self.stored.itemsize + 4)
            sweeping = costs.CHUNKED_SPARSE_SWEEP * self.entries
            by_pairs = costs.CHUNKED_SPARSE_PAIR * self.entries**2 / m
            squaring = min(by_pairs, squaring) + costs.SPARSE_GRAM_CELL * n * n
        reading = costs.DISK_BYTE * size + costs.CHUNKED_PASS
        return self.traits_with(
            width=width,
            sweep_seconds=reading + sweeping * width,
            gram_seconds=reading + squaring,
            compiled=m * n >= COMPILED_CELLS,
            turnable=self.turn is not None,
            gathers=self.turned,
        )

    def transposed(self) -> Any:
        if self.turn is None:  # asked for only by methods that have made room for the whole
            return Dense(np.concatenate(self._total(_whole))).transposed()
        shift = None if self.shift is None else self.shift.T
        return replace(self.turn(), turned=not self.turned, shift=shift)

    def __getitem__(self, index: tuple[slice, Any]) -> Any:
        """One column as a vector, or several as a storage."""
        places = index[1]
        if np.ndim(places) == 0:
            node = Node(np.zeros(1, self.dtype), _column, (self.data, int(places), self.dtype))
            return Tall(self.place, self.shape[0], node).remembered()
        data, shape = Node(None, _columns, (self.data, places)), (self.shape[0], len(places))
        return Chunked(self.place, self.meter, data, shape, self.stored, self.entries, None)

    def passes(self, width: int, mode: Mode) -> int:
        return 1

    def _node(self, values: Any) -> Node | None:
        """Of an array with a row for each row."""
        return None if values is None else beside(self, values).node

    def _chunk(self) -> Node:
        shift: Any = self.shift
        if shift is not None and shift.shape != (1, self.shape[1]):
            shift = self._node(shift)
        return Node(None, _storage, (self.data, shift, self.traits.compiled))

    def _adjustment(self, by: Adjustment) -> Node:
        parts = self._node(by.row_scale), by.column_scale, self._node(by.left), by.right
        return Node(None, _adjustment, parts)

    def _total(self, function: Function, *operands: Any) -> Any:
        node = Node(None, function, (self._chunk(), *operands))
        return self.place.total(node, added, self.shape[0])

    def by_chunks(self, function: Function, like: Array, by: Adjustment, *operands: Any) -> Any:
        """The rows ``function(xp, storage, adjustment, *operands)`` of each chunk."""
        given = (x.node if isinstance(x, Tall) else x for x in operands)
        node = Node(like, function, (self._chunk(), self._adjustment(by), *given))
        return Tall(self.place, self.shape[0], node)

    def rows(self, adjustment: Adjustment) -> Any:
        like = np.zeros((1, self.shape[1]), working_dtype(self.dtype))
        return self.by_chunks(_rows, like, adjustment)

    def sweep(self, block: Array, mode: Mode, terms: RowTerms, single: bool) -> Sweep:
        rest = self._node(terms.scale), self._node(terms.left), terms.offset
        given = self._node(block) if mode is Mode.BACKWARD else block
        if mode in (Mode.BACKWARD, Mode.FUSED):
            return self._swept(self._total(_backward, given, mode, *rest))
        like = np.zeros((1, block.shape[1]), working_dtype(self.dtype))
        forward = Node(like, _forward, (self._chunk(), block, *rest))
        forward.remember = self.place.stores_images
        W = Tall(self.place, self.shape[0], forward)
        if mode is Mode.FORWARD:
            return Sweep(W, NOTHING, NOTHING)  # type: ignore[arg-type]
        if self.place.stores_images:
            both = Node(None, _both, (self._chunk(), block, *rest))
            W.node = Node(like, _image, (both,), remember=True)
        else:  # W comes from the same steps now as whenever it is worked out again
            both = Node(None, _both_from, (self._chunk(), forward, *rest))
        total = Node(None, _totals_and_gram, (both, W.node))
        *totals, W.known_gram = self.place.total(total, added, self.shape[0])
        return self._swept(totals, W)

    @staticmethod
    def _swept(totals: Any, W: Any = NOTHING) -> Sweep:
        return Sweep(W, np.array(totals[0]), totals[1])  # a worker's answer may be read-only

    def moments(self, adjustment: Adjustment) -> tuple[Array, Array]:
        """The first pass over a short side forms its Gram matrix too."""
        n, traits = self.shape[1], self.traits
        survey = (
            adjustment.column_scale is None
            and not (self._surveys or self.turned)
            and n <= self.shape[0]
            and traits.gram_seconds + costs.EIGENVECTORS * n**3
            <= _SWEEPS_PER_GRAM * traits.sweep_seconds
            and 10 * n * n * working_dtype(self.dtype).itemsize <= memory_limit()
        )
        by = self._adjustment(adjustment)
        if (sums := self._scanning(_moments, by, survey)) is None:
            return np.full(n, np.nan), np.full(n, np.nan)
        first, second, gram, mass = sums
        if survey and second.max() < 1e200:
            self._surveys.append(_Survey(by.operands[0], by.operands[2], gram, first, mass))
        return first, second

    def _scanning(self, function: Function, *operands: Any) -> Any:
        """The total of a pass that stops at a bad cell, or None if there is one."""
        if not self._bad_cells:
            try:
                return self._total(function, SPAN, *operands)
            except _NonFinite as found:
                self._bad_cells.append(found.args)
        return None

    def gram(self, adjustment: Adjustment) -> Array:
        by, factors = self._adjustment(adjustment), adjustment.column_scale
        known = self._surveys[0] if self._surveys else None
        if (
            known is None
            or not same(known.row_scale, by.operands[0])
            or (adjustment.right is not None and not same(known.left, by.operands[2]))
            or (factors is not None and np.abs(factors).max() > 1e60)  # squares have underflowed
        ):
            return np.array(self._total(_gram, by))
        G = np.array(known.gram)
        if adjustment.right is not None:
            centre_gram(G, known.cross, known.mass, adjustment.right)
        return G if factors is None else G * np.outer(factors, factors)

    def near_centre(self, weights: Array | None) -> Array | None:
        """From the first chunk. If that lies far from the rest, the first pass shows it."""
        if self.entries is not None:
            return None
        return self.place.first(Node(None, _centre, (self._chunk(), self._node(weights))))

    def shifted(self, shift: Array) -> "Chunked":
        shift = shift[None, :] + (0 if self.shift is None else self.shift)
        return replace(self, shift=shift, _surveys=[])

    def find_non_finite(self) -> tuple[int, int, complex] | None:
        self._scanning(_require_finite)
        return self._bad_cells[0] if self._bad_cells else None


@by_chunks.register
def _by_chunks(storage: Chunked, A: Matrix, function: Callable[..., Array], *blocks: Any) -> Any:
    given = function, A.exponent, A.cancellation, *blocks
    return storage.by_chunks(_on_matrix, np.zeros(1), A.adjustment, *given)


@in_passing.register
def _in_passing(storage: Chunked, make: Callable[[], Tall]) -> Tall | None:
    if storage.place.riders is None:
        return None
    values = make().remembered()
    storage.place.riders.append(values.node)
    return values


# What follows runs on chunks. It is pickled by name on its way to a worker.


def _on_matrix(
    xp: Any,
    storage: Storage,
    by: Adjustment,
    function: Any,
    exponent: int,
    lost: float,
    *blocks: Any,
) -> Array:
    return function(Matrix(storage, Meter(), by, exponent, cancellation=lost), *blocks)


def _storage(xp: Any, chunk: Any, shift: Array | None, compiled: bool) -> Storage:
    if not sp.issparse(chunk):
        return Dense(chunk, shift, eager=compiled, part=True)
    storage = Sparse(chunk, is_sorted=False)
    if shift is None or not shift.any():
        return storage
    if shift.shape == (1, chunk.shape[1]):
        return storage.shifted(shift[0])
    shifted = Sparse(chunk.T, is_sorted=False).shifted(shift[:, 0])
    return Sparse(shifted.data.T.tocsr(), is_sorted=False)


def _adjustment(xp: Any, *parts: Any) -> Adjustment:
    return Adjustment(*parts)


def _column(xp: Any, chunk: Any, j: int, dtype: np.dtype[Any]) -> Array:
    return np.array(chunk[:, [j]].toarray()[:, 0] if sp.issparse(chunk) else chunk[:, j], dtype)


def _columns(xp: Any, chunk: Any, places: Array) -> Any:
    runs = np.split(places, np.flatnonzero(np.diff(places) != 1) + 1)
    if sp.issparse(chunk) or len(runs) > 8:
        return chunk[:, places]
    parts = [chunk[:, run[0] : run[-1] + 1] for run in runs]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def _rows(xp: Any, storage: Storage, by: Adjustment) -> Array:
    m = storage.shape[0]
    return by.apply(next(storage.row_blocks(0, m, m))[1], 0)


def _whole(xp: Any, storage: Storage) -> list[Array]:
    return [np.array(_rows(xp, storage, Adjustment()))]


def _forward(xp: Any, storage: Storage, X: Array, *terms: Any) -> Array:
    return storage.sweep(X, Mode.FORWARD, RowTerms(*terms), False).W


def _backward(
    xp: Any, storage: Storage, block: Array, mode: Mode, *terms: Any
) -> tuple[Array, ...]:
    _, Z, totals = storage.sweep(block, mode, RowTerms(*terms), False)
    return Z, totals


def _both(xp: Any, storage: Storage, X: Array, *terms: Any) -> Sweep:
    return storage.sweep(X, Mode.BOTH, RowTerms(*terms), False)


def _both_from(xp: Any, storage: Storage, W: Array, *terms: Any) -> Sweep:
    return storage.sweep(W, Mode.BACKWARD, RowTerms(*terms), False)


def _image(xp: Any, sweep: Sweep) -> Array:
    return sweep.W


def _totals_and_gram(xp: Any, sweep: Sweep, W: Array) -> tuple[Array, ...]:
    return sweep.Z, sweep.totals, W.conj().T @ W


def _require_finite(xp: Any, storage: Storage, span: range) -> int:
    if (cell := storage.find_non_finite()) is not None:
        raise _NonFinite(span[cell[0]], *cell[1:])
    return 0


def _moments(xp: Any, storage: Storage, span: range, by: Adjustment, survey: bool) -> Any:
    first, second = storage.moments(by)
    if not np.isfinite(second).all():
        _require_finite(xp, storage, span)
    if not survey:
        return first, second, 0, 0
    p = np.zeros(0) if by.left is None else scaled(by.left, by.row_scale)
    return first, second, storage.gram(Adjustment(by.row_scale)), np.sum(p * p)


def _gram(xp: Any, storage: Storage, by: Adjustment) -> Array:
    return storage.gram(by)


def _centre(xp: Any, storage: Storage, weights: Array | None) -> Array | None:
    return storage.near_centre(weights if weights is not None and weights.any() else None)
