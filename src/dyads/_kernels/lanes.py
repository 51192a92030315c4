"""SIMD operations for searches: comparing and counting lanes. Each takes a stack of one vector."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dyads._kernels.simd import _broadcast, _lanewise, _parts, _Typed


@intrinsic
def every(_: Any, value: Any, like: Any) -> _Typed:
    """A vector like `like` with the value in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.pack_array(builder, [_broadcast(builder, arguments[0], like.lanes)])

    return like(types.float64, like), generate


@intrinsic
def divide(_: Any, a: Any, b: Any) -> _Typed:
    return _lanewise(ir.IRBuilder.fdiv, a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def larger(_: Any, a: Any, b: Any) -> _Typed:
    """The larger of each pair, or b where either is NaN."""
    return _lanewise(_larger, a, b)


@intrinsic
def peak(_: Any, vector: Any) -> _Typed:
    """The largest lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (part,), index = _parts(builder, arguments[0]), ir.IntType(32)
        while half := part.type.count // 2:
            picks = (
                ir.Constant(ir.VectorType(index, half), [*range(i, i + half)]) for i in (0, half)
            )
            part = _larger(builder, *(builder.shuffle_vector(part, part, pick) for pick in picks))
        return builder.extract_element(part, index(0))

    return types.float64(vector), generate


@intrinsic
def not_below(_: Any, a: Any, b: Any) -> _Typed:
    """An integer with a bit set for each lane where ``a < b`` is false."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.fcmp_unordered(">=", *(_parts(builder, x)[0] for x in arguments))
        return builder.zext(builder.bitcast(flags, ir.IntType(a.lanes)), ir.IntType(64))

    return types.int64(a, b), generate


@intrinsic
def bit_count(_: Any, bits: Any) -> _Typed:
    return types.int64(types.int64), lambda _, builder, __, given: builder.ctpop(given[0])


@intrinsic
def highest_bit(_: Any, bits: Any) -> _Typed:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(ir.IntType(64)(63), builder.ctlz(arguments[0], cgutils.false_bit))

    return types.int64(types.int64), generate
