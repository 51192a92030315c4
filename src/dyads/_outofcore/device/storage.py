"""What dense and sparse matrices on a device share."""

from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._matrices import costs
from dyads._matrices.blocks import gram_by_blocks
from dyads._matrices.protocol import (
    Adjustment,
    Mode,
    RowTerms,
    Sweep,
    Traits,
    scaled,
    sweep_by_products,
    working_dtype,
)
from dyads._matrices.rows import beside, empty_basis, gathered
from dyads._outofcore.device.place import WIDTH, Device
from dyads._outofcore.placed import Placed
from dyads._outofcore.tall import Tall, cast


class OnDevice(Placed):
    """Its blocks of vectors stay on the device too."""

    place: Device
    dtype: np.dtype[Any]

    def cells(self) -> Any:
        """The matrix as dense rows in the working type, which are made a piece at a time."""
        raise NotImplementedError

    def forward(self, X: Tall, single: bool) -> Any:
        raise NotImplementedError

    def adjoint(self, W: Tall, single: bool) -> Any:
        raise NotImplementedError

    def traits_for(self, size: float, single: bool = False) -> Traits:
        """`size` is the bytes that one product moves."""
        (m, n), slowness = self.shape, self.place.slowness
        each_cell = costs.DEVICE_GRAM_CELL + costs.DEVICE_GRAM_PRODUCT * n
        return self.traits_with(
            width=WIDTH,
            sweep_seconds=costs.DEVICE_CALL + slowness * size * costs.DEVICE_BYTE,
            gram_seconds=costs.DEVICE_CALL + slowness * each_cell * m * n,
            single=single,
            holds_basis=True,
        )

    def passes(self, width: int, mode: Mode) -> int:
        return 1 if mode in (Mode.FORWARD, Mode.BACKWARD) else 2

    def sweep(self, block: Any, mode: Mode, terms: RowTerms, single: bool) -> Sweep:
        dtype, stays = working_dtype(self.dtype), mode is Mode.FUSED and isinstance(block, Tall)

        def product(function: Any, X: Any) -> Any:
            image = cast(self.place.xp, function(beside(self, X), single), dtype.name)
            return Tall.of(self.place, image, dtype)

        W, Z, totals = sweep_by_products(
            lambda X: product(self.forward, X),
            lambda W: product(self.adjoint, W),
            block,
            mode,
            terms,
        )
        return Sweep(W, Z if stays else gathered(Z), totals)

    def rows(self, adjustment: Adjustment) -> Any:
        B, by = self.cells(), adjustment
        if by.left is not None and by.right is not None:
            B = B - B.own(by.left)[:, None] @ by.right[None, :]
        return scaled(B if by.column_scale is None else B * by.column_scale, by.row_scale)

    def gram(self, adjustment: Adjustment) -> Array:
        return gram_by_blocks(self, adjustment)

    def near_centre(self, weights: Array | None) -> None:
        return None


@empty_basis.register
def _empty_basis(storage: OnDevice, count: int) -> Tall:
    """Only small matrices of coordinates then come back from the device."""
    return storage.place.empty((storage.shape[1], count), working_dtype(storage.dtype))
