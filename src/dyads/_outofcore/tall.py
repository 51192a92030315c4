"""Arrays with a row for each row of data that is on a disk, on a cluster or on a device.

Solvers write the same NumPy expressions for these as for arrays in memory. An operation within
rows gives another `Tall`; one over the rows gives a NumPy array. Anything else is a TypeError,
so that the rows are never fetched by accident.
"""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from dyads._base.arrays import Array
from dyads._matrices.powers import halves, times_power
from dyads._matrices.rows import first_flagged, first_in_span, gathered, real_parts, remembered
from dyads._outofcore.program import SPAN, Function, Node, Place, added

_STANDARD_NAMES = {"absolute": "abs", "invert": "bitwise_invert", "power": "pow"}


class Tall(NDArrayOperatorsMixin):
    """A formula and the place of its rows. Changing one in place gives it a new formula."""

    def __init__(self, place: Place, rows: int, node: Node) -> None:
        self.place, self.rows, self.node = place, rows, node
        self.known_gram: Array | None = None  # measured in the pass that made the values
        self.name: str | None = None

    @staticmethod
    def of(place: Place, values: Any, dtype: Any = None) -> "Tall":
        """A NumPy array, or one of the place's own library with NumPy's name for its type."""
        like = np.zeros((1, *values.shape[1:]), values.dtype if dtype is None else dtype)
        return Tall(place, values.shape[0], Node(like, held=place.hold(values)))

    @staticmethod
    def made(place: Place, rows: int, function: Function, *operands: Any) -> "Tall":
        """``function(xp, span, *operands)``, which gives the rows of a span as a NumPy array."""
        node = Node(function(np, range(1), *operands), function, (SPAN, *operands))
        return Tall(place, rows, place.settle(node, rows))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows, *self.node.like.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.node.like.dtype

    @property
    def ndim(self) -> int:
        return self.node.like.ndim

    @property
    def size(self) -> int:
        return self.rows * self.node.like.size

    def __len__(self) -> int:
        return self.rows

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("These rows are not in memory. Use gathered() to fetch them.")

    __iter__ = __bool__ = __array__

    def own(self, values: Any) -> "Tall":
        """An array with as many rows as this one, in the same place."""
        return values if isinstance(values, Tall) else Tall.of(self.place, values)

    def mapped(self, function: Function, *operands: Any) -> "Tall":
        """``function(xp, self, *operands)`` within each row. Only a `Tall` is cut into chunks."""
        given = _nodes((self, *operands))
        with np.errstate(all="ignore"):
            like = function(np, *(x.like if isinstance(x, Node) else x for x in given))
        node = Node(like, function, given)
        return Tall(self.place, self.rows, self.place.settle(node, self.rows))

    def reduced(self, function: Function, *operands: Any, merge: Function = added) -> Any:
        """``function(xp, self, *operands)`` on each chunk, and the answers merged in pairs."""
        return self.place.total(Node(None, function, _nodes((self, *operands))), merge, self.rows)

    def remembered(self) -> "Tall":
        """Ask that the values be stored, where they are, when they are first worked out."""
        self.node.remember = self.node.function is not None
        return self

    def rebind(self, other: "Tall") -> "Tall":
        self.node, self.known_gram = other.node, other.known_gram
        return self

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any
    ) -> Any:
        if method != "__call__" or options or (out and not isinstance(out[0], Tall)):
            return NotImplemented
        result = self._product(*inputs) if ufunc is np.matmul else self._each(ufunc, inputs)
        return out[0].rebind(result) if out else result

    def _each(self, function: Any, inputs: tuple[Any, ...]) -> "Tall":
        """Apply a function of single cells, with NumPy's rules for shapes and types."""
        ndim = max(getattr(x, "ndim", 0) for x in inputs)
        given = [
            self.own(x) if getattr(x, "ndim", 0) == ndim and len(x) == self.rows else x
            for x in inputs
        ]
        if any(isinstance(x, Tall) and x.ndim < ndim for x in given):
            raise TypeError("Rows that are not in memory cannot be laid along columns.")
        numbers = given[1:] if function is np.where else given
        dtype = np.result_type(*(x.dtype if isinstance(x, Tall) else x for x in numbers))
        name = _STANDARD_NAMES.get(function.__name__, function.__name__)
        given = [np.asarray(x, dtype) if isinstance(x, int | float | complex) else x for x in given]
        return self.mapped(_cells, name, dtype.name, *given)

    def _product(self, left: Any, right: Any) -> Any:
        dtype = np.result_type(left.dtype, right.dtype).name
        if left is self and self.ndim == 2:
            return self.mapped(_times, right, dtype)
        return self.own(left).reduced(_times, self.own(right), dtype)[()]

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.where:
            return self._each(function, arguments)
        if function not in _FUNCTIONS:
            return NotImplemented
        return _FUNCTIONS[function](self, *arguments, **options)

    def __getitem__(self, index: tuple[Any, ...]) -> "Tall":
        if index[0] != slice(None):
            raise TypeError("Only whole columns can be taken from rows that are not in memory.")
        return self.mapped(_indexed, index)

    def __setitem__(self, index: Any, values: Any) -> None:
        """For a leaf on a device. It also changes the columns that were taken from it earlier."""
        self.node.held[index] = self.own(values).node.held

    def astype(self, dtype: Any, copy: bool = True) -> "Tall":
        return self.copy() if dtype == self.dtype else self.mapped(cast, np.dtype(dtype).name)

    def copy(self) -> "Tall":
        return Tall(self.place, self.rows, self.node).rebind(self)

    def conj(self) -> "Tall":
        return self.mapped(_conjugate) if self.dtype.kind == "c" else self

    def sum(self, axis: int | None = None) -> Any:
        totals = self.astype(np.int64 if self.dtype == bool else self.dtype).reduced(_sums)
        return totals.sum() if axis is None else totals[()]

    def max(self, axis: int | None = None, initial: Any = None, keepdims: bool = False) -> Any:
        if axis:
            raise TypeError("Rows that are not in memory have maxima only over the rows.")
        largest = self.reduced(_maxima, merge=_larger)
        largest = largest if initial is None else np.maximum(largest, initial)
        return largest.max() if axis is None else largest[None if keepdims else ()]

    def any(self) -> bool:
        return bool((self != 0).sum())

    def all(self) -> bool:
        return not (self == 0).sum()


def filled(place: Place, rows: int, value: float) -> Any:
    return Tall.made(place, rows, _constant, float(value))


def numbered_rows(place: Place, rows: int) -> Any:
    return Tall.made(place, rows, _numbers)


def random_rows(place: Place, rows: int, random: np.random.Generator, columns: int) -> Tall:
    """Real standard normal numbers."""
    return Tall.made(place, rows, _gaussian, int(random.integers(2**63)), columns).remembered()


remembered.register(Tall, Tall.remembered)


@gathered.register
def _gathered(X: Tall) -> Array:
    return np.concatenate(X.reduced(_listed))


@times_power.register
def _times_power(X: Tall, exponent: int) -> Any:
    return math.prod(halves(exponent), start=X) if exponent else X


@first_flagged.register
def _first_flagged(flags: Tall, values: Any) -> tuple[int, int, Any] | None:
    return flags.reduced(first_in_span, values, SPAN, merge=_earlier)[0]


@real_parts.register
def _real_parts(B: Tall) -> Tall:
    return B.mapped(_side_by_side)


def _nodes(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(x.node if isinstance(x, Tall) else x for x in operands)


# What follows runs on chunks, in any library. It is pickled by name on its way to a worker.


def cast(xp: Any, X: Any, dtype: str) -> Any:
    return xp.astype(X, getattr(xp, dtype), copy=False)


def _cells(xp: Any, _: Any, name: str, dtype: str, *inputs: Any) -> Any:
    flags = inputs[: name == "where"]
    return getattr(xp, name)(
        *flags, *(cast(xp, xp.asarray(x), dtype) for x in inputs[len(flags) :])
    )


def _times(xp: Any, X: Any, M: Any, dtype: str) -> Any:
    return cast(xp, X, dtype) @ cast(xp, M, dtype)


def inner_product(xp: Any, X: Any, Y: Any, dtype: str) -> Any:
    return _times(xp, (xp.conj(X) if "complex" in dtype else X).T, Y, dtype)


def _indexed(xp: Any, X: Any, index: tuple[Any, ...]) -> Any:
    return X[index]


def _conjugate(xp: Any, X: Any) -> Any:
    return xp.conj(X)


def _sums(xp: Any, X: Any) -> Any:
    return xp.sum(X, axis=0)


def _maxima(xp: Any, X: Any) -> Any:
    return xp.max(X, axis=0)


def _larger(xp: Any, a: Any, b: Any) -> Any:
    return xp.maximum(a, b)


def _joined(xp: Any, _: Any, dtype: str, *parts: Any) -> Any:
    return xp.concat([cast(xp, part, dtype) for part in parts], axis=1)


def _listed(xp: Any, X: Any) -> list[Any]:
    return [xp.asarray(X, copy=True)]  # the chunk's memory may be used again


def _constant(xp: Any, span: range, value: float) -> Array:
    return np.broadcast_to(value, len(span))


def _numbers(xp: Any, span: range) -> Array:
    return np.arange(span.start, span.stop)


def _gaussian(xp: Any, span: range, seed: int, columns: int) -> Array:
    return np.random.default_rng([seed, span.start]).standard_normal((len(span), columns))


def _side_by_side(xp: Any, B: Any) -> Any:
    return xp.reshape(xp.stack([xp.real(B), xp.imag(B)], axis=2), (B.shape[0], -1))


def _earlier(xp: Any, a: list[Any], b: list[Any]) -> list[Any]:
    return b if a == [None] else a


def _hstack(X: Tall, parts: list[Any]) -> Tall:
    dtype = np.result_type(*(part.dtype for part in parts)).name
    return X.mapped(_joined, dtype, *map(X.own, parts))


def _average(_: Tall, X: Any, axis: int | None = None, weights: Any = None) -> Any:
    return X.sum(axis) / len(X) if weights is None else (weights @ X) / weights.sum()


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.average: _average,
    np.count_nonzero: lambda X, _: int((X != 0).sum()),
    np.hstack: _hstack,
    np.iscomplexobj: lambda X, _: X.dtype.kind == "c",
    np.mean: _average,
    np.outer: lambda X, _, row: X[:, None] @ row[None, :],
    np.sum: lambda X, _, axis=None: X.sum(axis),
}
