"""Rows in a torch tensor or a CuPy array, worked on through the array API where they lie."""

import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from dyads._base.errors import InputError, imported
from dyads._matrices import costs
from dyads._outofcore.arrays import library_of, on_host
from dyads._outofcore.program import Function, Job, Node, Place, added
from dyads._outofcore.tall import Tall

CELLS = 1 << 25  # the most that is made from the data at once
_PLAIN_TYPES = {np.dtype(code).name for code in "?bhiqBHIQefdFD"}  # other packages add bfloat16
WIDTH = 16  # so many vectors cost a GPU no more than one does


def numpy_dtype(array: Any) -> np.dtype[Any]:
    """The type's name in NumPy. The short floats that it lacks count as float16."""
    name = str(array.dtype).removeprefix("torch.")
    if name not in _PLAIN_TYPES and "float" not in name:
        raise InputError(f"The data must be numbers of a plain type, not {array.dtype}.")
    return np.dtype(name if name in _PLAIN_TYPES else np.float16)


class Device(Place):
    """Formulas are worked out at once, unless that would copy the data or spread a block out."""

    def __init__(self, array: Any) -> None:
        self.xp = imported("array_api_compat", "gpu").array_namespace(array)
        self.library, self.device = library_of(array), array.device
        kind = getattr(self.device, "type", "cuda")
        if kind in ("mps", "meta"):
            raise InputError(f"Sums are kept in float64, which {kind} lacks. Call .cpu() first.")
        self.slowness = costs.CPU_DEVICE_SLOWNESS if kind == "cpu" else 1

    def hold(self, values: Any) -> Any:
        if library_of(values):
            return self.xp.asarray(values, device=self.device)
        if values.ndim == 1 and values.strides == (0,):
            return self.xp.tile(self.hold(np.array(values[:1])), values.shape)
        return self.xp.asarray(np.array(values, order="C"), device=self.device)

    native = hold

    def empty(self, shape: tuple[int, int], dtype: np.dtype[Any]) -> Tall:
        array = self.xp.empty(shape, dtype=getattr(self.xp, dtype.name), device=self.device)
        return Tall.of(self, array, dtype)

    def settle(self, node: Node, rows: int) -> Node:
        node.operands = self._uploaded(node.operands)
        widths = [x.like.size for x in node.operands if isinstance(x, Node) and x.like is not None]
        if node.reads_data or 0 < max(widths, default=0) < node.like.size:
            return node
        return Node(node.like, held=self.value(node, rows))

    def _uploaded(self, operands: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(
            self.hold(x) if isinstance(x, np.ndarray | np.generic) else x for x in operands
        )

    def _run(self, job: Job, rows: int) -> tuple[list[Any], Any]:
        cells = CELLS if job.reads_data else sys.maxsize
        return job.program(self.xp, cells, range(rows), [leaf.held for leaf in job.leaves])

    def value(self, node: Node, rows: int) -> Any:
        if node.function is None:
            return node.held
        (values,) = self._run(Job([node]), rows)[0]
        return self.hold(values) if isinstance(values, np.ndarray) else values

    def merged(self, node: Node, rows: int, merge: Function = added) -> Any:
        """The total, left on the device."""
        node.operands = self._uploaded(node.operands)
        return self._run(Job([], node, merge), rows)[1]

    def total(self, node: Node, merge: Function, rows: int) -> Any:
        total = self.merged(node, rows, merge)
        if isinstance(total, list):
            return [on_host(x) if library_of(x) else x for x in total]
        return tuple(map(on_host, total)) if isinstance(total, tuple) else on_host(total)

    def deliver(self, nodes: Sequence[Node], rows: int) -> list[Any]:
        return [self.value(node, rows) for node in nodes]

    @cached_property
    def keeps_float32(self) -> bool:
        """Whether float32 products keep their digits. TF32 and autocast would drop half."""
        block = self.hold(np.full((256, 256), 1 + 2.0**-20, np.float32))
        return float((block @ self.hold(np.eye(256, WIDTH, dtype=np.float32)))[0, 0]) > 1
