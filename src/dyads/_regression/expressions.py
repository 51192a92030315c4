"""The arithmetic inside a formula's terms.

It has Python's syntax, but is never run as Python: this file walks the syntax tree, and knows only
columns, numbers, operators and the functions below. So a saved formula can do nothing else.
"""

import ast
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError

_NAMES = "log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos"
_FUNCTIONS: dict[str, Any] = {name: getattr(np, name) for name in _NAMES} | {"I": np.positive}
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Invert: np.logical_not,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_QUOTED = re.compile(r"""('[^']*'|"[^"]*")|`([^`]*)`""")

# A column's numbers; or with a text, whether each cell is that text. A gap is NaN.
Reader = Callable[[str, str | None], Array]


def tree_of(source: str) -> ast.expr:
    """A name between backticks is a column."""
    text = _QUOTED.sub(lambda found: found[1] or quoted(found[2]), source)
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            f"The term {source!r} cannot be read. Put a name between backticks if it is not a "
            "plain word, or is one of Python's own."
        ) from None


def quoted(column: str) -> str:
    return f"Q({column!r})"


def column_named(node: ast.expr) -> str | None:
    """If the node is just a column. Its name may have dots."""
    match node:
        case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            return name
        case ast.Attribute(ast.Name() | ast.Attribute() as left, right) if own := column_named(
            left
        ):
            return f"{own}.{right}"
    return None


def columns_in(source: str) -> dict[str, bool]:
    """Each with whether it is compared with text. Refuses all that `evaluated` would."""
    found = {}

    def read(name: str, text: str | None) -> Array:
        found[name] = text is not None
        return np.empty(0)

    evaluated(source, read)
    return found


def evaluated(source: str, read: Reader) -> Array:
    try:
        with np.errstate(all="ignore"):
            return _value(tree_of(source), read)
    except RecursionError:
        raise InputError("A term of the formula is nested too deeply.") from None


def _value(node: ast.expr, read: Reader) -> Array:
    if (name := column_named(node)) is not None:
        return read(name, None)
    match node:
        case ast.Constant(int() | float() as number) if abs(number) < 1e308:
            return np.asarray(float(number))
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as op], [ast.Constant(str(text))]) if (
            name := column_named(left)
        ) is not None:
            return read(name, text) if isinstance(op, ast.Eq) else 1 - read(name, text)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
            type(op) in _OPERATORS
        ):
            return _applied(_OPERATORS[type(op)], _value(left, read), _value(right, read))
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _applied(_OPERATORS[type(op)], _value(operand, read))
        case ast.Call(function, [argument], []) if (
            name := re.sub(r"^(np|numpy)\.", "", column_named(function) or "")
        ) in _FUNCTIONS:
            return _applied(_FUNCTIONS[name], _value(argument, read))
    raise InputError(
        f"A formula cannot hold {ast.unparse(node)!r}. It may use columns, numbers, arithmetic "
        f"(with ** for powers), comparisons, C() and {', '.join(_FUNCTIONS)}. Compute anything "
        "else as a column first."
    )


def _applied(function: Any, *operands: Array) -> Array:
    """A gap stays a gap, also in a comparison."""
    result = np.asarray(function(*operands), float)
    for operand in operands:
        result = np.where(np.isnan(operand), np.nan, result)
    return result
