"""What every storage outside memory shares, with its bodies for the functions that dispatch.

A new kind subclasses `Placed`. Beside the methods of `Storage`, it needs only a place and `rows`.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.progress import Meter
from dyads._linalg.qr import Prepare, factor_by_blocks, r_factor
from dyads._linalg.tall import inner
from dyads._matrices import blocks, costs, rows
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Adjustment, Storage, Traits, constant_column
from dyads._outofcore.program import Place
from dyads._outofcore.tall import Tall, filled, numbered_rows, random_rows

if TYPE_CHECKING:
    _Storage = Storage
else:  # the protocol's properties would hide the fields of the subclasses
    _Storage = object


class Placed(_Storage):
    """A storage whose arrays with a row for each row are `Tall`."""

    place: Place
    shape: tuple[int, int]

    def rows(self, adjustment: Adjustment) -> Any:
        """The adjusted cells, as a `Tall`. Each use of it is a pass."""
        raise NotImplementedError

    def row_blocks(self, first: int, last: int, height: int) -> Any:
        raise TypeError("These rows are not in memory. Use a function that dispatches on them.")

    def traits_with(self, *, gathers: bool = False, **own: Any) -> Traits:
        """The storage's own traits, with those that follow from lying outside memory."""
        m, n = self.shape
        return Traits(
            blocks_seconds=costs.BLOCK_COPY * m * n + costs.PLACED_BLOCKS,
            factoring_sweeps=costs.PLACED_ITERATION,
            merge_depth=self.place.merge_depth(m),
            held_rows=0,
            gathers=gathers,
            wide_blocks=True,
            fuses_residual=False,
            **own,
        )


@constant_column.register
def _constant_column(storage: Placed, value: float = 1.0) -> Any:
    return filled(storage.place, storage.shape[0], value)


@rows.beside.register
def _beside(storage: Placed, block: Any) -> Tall:
    return block if isinstance(block, Tall) else Tall.of(storage.place, block)


@rows.row_numbers.register
def _row_numbers(storage: Placed) -> Any:
    return numbered_rows(storage.place, storage.shape[0])


@rows.gaussian_rows.register
def _gaussian_rows(storage: Placed, random: np.random.Generator, columns: int) -> Tall:
    return random_rows(storage.place, storage.shape[0], random, columns)


@blocks.dense_copy.register
def _dense_copy(storage: Placed, adjustment: Adjustment) -> Array:
    return rows.gathered(storage.rows(adjustment))


@blocks.dense_columns.register
def _dense_columns(storage: Placed, adjustment: Adjustment, columns: Array, meter: Meter) -> Array:
    units = np.zeros((storage.shape[1], len(columns)))
    units[columns, np.arange(len(columns))] = 1
    return rows.gathered(Matrix(storage, meter, adjustment).product(units))


@blocks.for_each_row.register
def _for_each_row(
    storage: Placed, adjustment: Adjustment, function: Callable[..., Array], *others: Any
) -> Any:
    return function(storage.rows(adjustment), *others)


@blocks.gram_by_blocks.register
def _gram_by_blocks(
    storage: Placed, adjustment: Adjustment, prepare: Callable[[Array], Array] = lambda B: B
) -> Array:
    B = prepare(storage.rows(adjustment))
    return inner(B, B)


@blocks.gram_depth.register
def _gram_depth(storage: Placed) -> float:
    return storage.shape[0]  # a library may add in any order


@factor_by_blocks.register
def _factor_by_blocks(
    storage: Placed, adjustment: Adjustment, prepare: Prepare | None, *others: Any
) -> Array:
    B = storage.rows(adjustment)
    return r_factor(B if prepare is None else prepare(B, *others))
