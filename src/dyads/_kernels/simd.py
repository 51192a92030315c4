"""Explicit SIMD for kernels.

A value is a small stack of vectors that lives in registers. A size that the compiler must know
(how many lanes, how many vectors) is given as the length of a tuple, since that is part of its
type. Positions are element offsets into a contiguous array of any dimension: one integer for one
vector, a tuple for a stack. LLVM splits vectors that are wider than the processor's registers.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

_TRIPLE, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES.split(",") else 16
REGISTERS = 32 if REGISTER_BYTES == 64 or _TRIPLE.startswith(("aarch64", "arm64")) else 16

_I32 = ir.IntType(32)
_Typed = tuple[Any, Callable[..., Any]]


class Vectors(types.Type):
    """The numba type of `count` vectors, each of `lanes` floating-point numbers."""

    def __init__(self, dtype: Any, lanes: int, count: int) -> None:
        self.dtype, self.lanes, self.count = dtype, lanes, count
        super().__init__(f"Vectors({dtype}x{lanes}x{count})")

    def stack_of(self, count: int) -> "Vectors":
        return Vectors(self.dtype, self.lanes, count)


@register_model(Vectors)
class _VectorsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vectors) -> None:
        vector = ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes)
        super().__init__(manager, kind, ir.ArrayType(vector, kind.count))


def _count(at: Any) -> int:
    return len(at) if isinstance(at, types.BaseTuple) else 1


def _parts(builder: Any, stack: Any) -> list[Any]:
    return list(cgutils.unpack_tuple(builder, stack))


def _pointers(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """The addresses of ``array[at]``, from the arguments (array, at)."""
    base = context.make_array(kinds[0])(context, builder, values[0]).data
    if isinstance(kinds[1], types.BaseTuple):
        return [builder.gep(base, [offset]) for offset in _parts(builder, values[1])]
    return [builder.gep(base, [context.cast(builder, values[1], kinds[1], types.intp)])]


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """A scalar or a vector of `source` numbers, as the floating-point type `target`."""
    if source == target:
        return value
    wanted = context.get_value_type(target)
    if isinstance(value.type, ir.VectorType):
        wanted = ir.VectorType(wanted, value.type.count)
    if isinstance(source, types.Integer):
        return (builder.sitofp if source.signed else builder.uitofp)(value, wanted)
    return (builder.fpext if source.bitwidth < target.bitwidth else builder.fptrunc)(value, wanted)


def _broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, scalar, _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, lanes), None))


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    most = ir.Constant(count.type, lanes)
    count = builder.select(builder.icmp_signed("<", count, most), count, most)
    limit = _broadcast(builder, builder.trunc(count, _I32), lanes)
    return builder.icmp_signed("<", ir.Constant(limit.type, list(range(lanes))), limit)


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.{_suffix(a.type)}", a.type, a, b, c)


@intrinsic
def zeros(_: Any, array: Any, lanes: Any, count: Any) -> _Typed:
    """``len(count)`` vectors of ``len(lanes)`` zeros, in the precision of `array`."""
    result = Vectors(array.dtype, len(lanes), len(count))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(result), None)

    return result(array, lanes, count), generate


@intrinsic
def width(_: Any, vectors: Any) -> _Typed:
    """The number of lanes."""
    return types.intp(vectors), lambda context, *_: context.get_constant(types.intp, vectors.lanes)


@intrinsic
def spaced(_: Any, steps: Any, first: Any, last: Any, stride: Any, offset: Any) -> _Typed:
    """The tuple ``min(first + step, last) * stride + offset`` over the given steps."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        steps, first, last, stride, offset = arguments
        indices = [builder.add(first, step) for step in _parts(builder, steps)]
        indices = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in indices]
        return cgutils.pack_array(
            builder, [builder.add(builder.mul(i, stride), offset) for i in indices]
        )

    return steps(steps, *[types.intp] * 4), generate


@intrinsic
def moved(_: Any, at: Any, offset: Any) -> _Typed:
    """The tuple `at` with `offset` added to every position."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        positions = _parts(builder, arguments[0])
        return cgutils.pack_array(builder, [builder.add(p, arguments[1]) for p in positions])

    return at(at, types.intp), generate


@intrinsic
def grid(_: Any, rows: Any, columns: Any) -> _Typed:
    """The tuple of every ``rows[i] + columns[j]``, in row-major order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows, columns = (_parts(builder, argument) for argument in arguments)
        return cgutils.pack_array(builder, [builder.add(i, j) for i in rows for j in columns])

    return types.UniTuple(types.intp, len(rows) * len(columns))(rows, columns), generate


@intrinsic
def load(_: Any, array: Any, at: Any, like: Any, valid: Any) -> _Typed:
    """The vectors that start at `at`, converted to the precision and width of `like`.

    Unless `valid` is None, only that many lanes are read and the others are zero.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), like.lanes)
        pointers = _pointers(context, builder, signature.args, arguments)
        pointers = [builder.bitcast(p, stored.as_pointer()) for p in pointers]
        if valid == types.none:
            vectors = [builder.load(p, align=1) for p in pointers]
        else:
            mask = _first_lanes(builder, arguments[3], like.lanes)
            name, rest = f"llvm.masked.load.{_suffix(stored)}.p0", ir.Constant(stored, None)
            vectors = [_call(builder, name, stored, p, _I32(1), mask, rest) for p in pointers]
        return cgutils.pack_array(
            builder, [_convert(context, builder, v, array.dtype, like.dtype) for v in vectors]
        )

    return like.stack_of(_count(at))(array, at, like, valid), generate


@intrinsic
def splat(_: Any, array: Any, at: Any, like: Any) -> _Typed:
    """Vectors like `like` that hold ``array[at]`` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scalars = [builder.load(p) for p in _pointers(context, builder, signature.args, arguments)]
        scalars = [_convert(context, builder, s, array.dtype, like.dtype) for s in scalars]
        return cgutils.pack_array(builder, [_broadcast(builder, s, like.lanes) for s in scalars])

    return like.stack_of(_count(at))(array, at, like), generate


@intrinsic
def splat_run(_: Any, array: Any, at: Any, count: Any, like: Any) -> _Typed:
    """`splat` of ``len(count)`` neighbours from `at` on, which are converted together."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (first,) = _pointers(context, builder, signature.args, arguments)
        if array.dtype == like.dtype:
            scalars = [builder.load(builder.gep(first, [_I32(i)])) for i in range(len(count))]
        else:
            stored = ir.VectorType(context.get_data_type(array.dtype), len(count))
            run = builder.load(builder.bitcast(first, stored.as_pointer()), align=1)
            run = _convert(context, builder, run, array.dtype, like.dtype)
            scalars = [builder.extract_element(run, _I32(i)) for i in range(len(count))]
        return cgutils.pack_array(builder, [_broadcast(builder, s, like.lanes) for s in scalars])

    return like.stack_of(len(count))(array, at, count, like), generate


@intrinsic
def store(_: Any, array: Any, at: Any, vectors: Any) -> _Typed:
    """Write the vectors at `at`, in the precision of `array`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _pointers(context, builder, signature.args, arguments)
        for pointer, part in zip(pointers, _parts(builder, arguments[2]), strict=True):
            vector = _convert(context, builder, part, vectors.dtype, array.dtype)
            builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(array, at, vectors), generate


@intrinsic
def store_some(_: Any, array: Any, at: Any, vector: Any, valid: Any) -> _Typed:
    """Write the first `valid` lanes of one vector, which is in the precision of `array`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (pointer,) = _pointers(context, builder, signature.args, arguments)
        (part,) = _parts(builder, arguments[2])
        pointer = builder.bitcast(pointer, part.type.as_pointer())
        valid, name = arguments[3], f"llvm.masked.store.{_suffix(part.type)}.p0"
        # Before AVX-512, AMD's masked stores take dozens of cycles.
        with builder.if_else(builder.icmp_signed("<", valid, valid.type(vector.lanes))) as branches:
            with branches[0]:
                mask = _first_lanes(builder, valid, vector.lanes)
                _call(builder, name, ir.VoidType(), part, pointer, _I32(1), mask)
            with branches[1]:
                builder.store(part, pointer, align=1)
        return context.get_dummy_value()

    return types.none(array, at, vector, types.intp), generate


@intrinsic
def cast(_: Any, vectors: Any, array: Any) -> _Typed:
    """The vectors in the precision of `array`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = _parts(builder, arguments[0])
        return cgutils.pack_array(
            builder, [_convert(context, builder, v, vectors.dtype, array.dtype) for v in parts]
        )

    return Vectors(array.dtype, vectors.lanes, vectors.count)(vectors, array), generate


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> _Typed:
    """Ask for the cache lines at `at` to be brought near. They may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        read, second_level, data = _I32(0), _I32(2), _I32(1)
        for pointer in _pointers(context, builder, signature.args, arguments):
            address = builder.bitcast(pointer, cgutils.voidptr_t)
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, second_level, data)
        return context.get_dummy_value()

    return types.none(array, at), generate


def _lanewise(operation: Callable[..., Any], *kinds: Vectors) -> _Typed:
    """Apply `operation` vector by vector. A stack of one pairs with every vector of the others."""
    result = max(kinds, key=lambda kind: kind.count)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stacks = [_parts(builder, argument) for argument in arguments]
        stacks = [stack * (result.count // len(stack)) for stack in stacks]
        return cgutils.pack_array(
            builder, [operation(builder, *parts) for parts in zip(*stacks, strict=True)]
        )

    return result(*kinds), generate


@intrinsic
def add(_: Any, a: Any, b: Any) -> _Typed:
    return _lanewise(ir.IRBuilder.fadd, a, b)


@intrinsic
def subtract(_: Any, a: Any, b: Any) -> _Typed:
    return _lanewise(ir.IRBuilder.fsub, a, b)


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> _Typed:
    return _lanewise(ir.IRBuilder.fmul, a, b)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> _Typed:
    """``a * b + c``."""
    return _lanewise(_fma, a, b, c)


@intrinsic
def outer_add(_: Any, tile: Any, a: Any, b: Any) -> _Typed:
    """``tile[i, j] + a[i] * b[j]``, where the tile is a stack in row-major order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        tile, a, b = (_parts(builder, argument) for argument in arguments)
        # The shorter stack stays in registers while the longer one passes through a single one.
        cells = [(i, j) for i in range(len(a)) for j in range(len(b))]
        for i, j in cells if len(b) <= len(a) else sorted(cells, key=lambda cell: cell[1]):
            tile[i * len(b) + j] = _fma(builder, a[i], b[j], tile[i * len(b) + j])
        return cgutils.pack_array(builder, tile)

    return tile(tile, a, b), generate


@intrinsic
def mix_into(_: Any, array: Any, at: Any, tile: Any, a: Any) -> _Typed:
    """Add ``sum over i of a[i] * tile[i, j]`` to the vector at ``at[j]``, through one register."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _pointers(context, builder, signature.args, arguments)
        tile, a = (_parts(builder, argument) for argument in arguments[2:])
        for j, pointer in enumerate(pointers):
            place = builder.bitcast(pointer, a[0].type.as_pointer())
            total = builder.load(place, align=1)
            for x, weight in zip(a, tile[j :: len(pointers)], strict=True):
                total = _fma(builder, x, weight, total)
            builder.store(total, place, align=1)
        return context.get_dummy_value()

    return types.none(array, at, tile, a), generate


@intrinsic
def fold(_: Any, vectors: Any) -> _Typed:
    """The sum of a stack, as one vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.pack_array(builder, [reduce(builder.fadd, _parts(builder, arguments[0]))])

    return vectors.stack_of(1)(vectors), generate


def _unzip(builder: Any, a: Any, b: Any) -> list[Any]:
    """The even lanes and the odd lanes of a and b laid end to end."""
    lanes = a.type.count
    picks = (ir.Constant(ir.VectorType(_I32, lanes), list(range(i, 2 * lanes, 2))) for i in (0, 1))
    return [builder.shuffle_vector(a, b, pick) for pick in picks]


@intrinsic
def transpose(_: Any, square: Any) -> _Typed:
    """The transpose of a stack with as many vectors as lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = _parts(builder, arguments[0])
        for _ in range(square.lanes.bit_length() - 1):
            halves = [_unzip(builder, a, b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
            parts = [even for even, _ in halves] + [odd for _, odd in halves]
        return cgutils.pack_array(builder, parts)

    return square(square), generate


@intrinsic
def store_sums(_: Any, array: Any, at: Any, vectors: Any) -> _Typed:
    """Write the sum over the lanes of each vector to consecutive cells, starting at `at`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (first,) = _pointers(context, builder, signature.args, arguments)
        parts, lanes = _parts(builder, arguments[2]), vectors.lanes
        # Each round adds neighbouring lanes and packs two vectors into one.
        for _ in range(lanes.bit_length() - 1):
            parts += parts[-1:] * (len(parts) % 2)
            parts = [
                builder.fadd(*_unzip(builder, a, b))
                for a, b in zip(parts[::2], parts[1::2], strict=True)
            ]
        for index in range(vectors.count):
            total = builder.extract_element(parts[index // lanes], _I32(index % lanes))
            total = _convert(context, builder, total, vectors.dtype, array.dtype)
            builder.store(total, builder.gep(first, [_I32(index)]))
        return context.get_dummy_value()

    return types.none(array, at, vectors), generate


@intrinsic
def exact_multiply_add(_: Any, a: Any, b: Any, c: Any) -> _Typed:
    """``a * b + c`` for scalars, rounded once on every processor."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "llvm.fma.f64", ir.DoubleType(), *arguments)

    return types.float64(*[types.float64] * 3), generate
