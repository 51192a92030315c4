"""From the text of a formula to its terms (Wilkinson and Rogers, 1973).

formulaic expands the operators. It can run Python, so it sees only a stand-in for each variable.
"""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dyads._base.errors import InputError, imported
from dyads._regression.expressions import column_named, columns_in, quoted, tree_of

_TREATMENT = ("Treatment", "contr.treatment")
_BASELINE = ("base", "ref", "reference")


class Variable(NamedTuple):
    name: str
    source: str  # for `expressions`
    categorical: bool = False  # it was said to be, by C()
    baseline: Any = None

    @property
    def column(self) -> str | None:
        """If it is just one."""
        return column_named(tree_of(self.source))


Term = tuple[Variable, ...]


@dataclass(frozen=True)
class Parsed:
    response: Variable
    terms: tuple[Term, ...]
    intercept: bool
    effects: tuple[tuple[str, ...], ...]  # the columns of each

    @property
    def columns(self) -> list[str]:
        variables = [self.response, *(each for term in self.terms for each in term)]
        named = [name for each in variables for name in columns_in(each.source)]
        return list(dict.fromkeys([*named, *(name for own in self.effects for name in own)]))


def parsed(formula: Any, available: Sequence[str] = ()) -> Parsed:
    """A dot stands for the `available` columns that are not in the response or the effects."""
    if not isinstance(formula, str):
        raise InputError(f"formula must be text such as 'y ~ a + b', not {formula!r}.")
    formulaic = imported("formulaic", "formula")
    try:
        text, variables = _with_stand_ins(formula, available)
        whole = formulaic.Formula(text)
    except formulaic.errors.FormulaicError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"The formula {formula!r} cannot be read. {reason}") from None
    left, right = getattr(whole, "lhs", ()), getattr(whole, "rhs", ())
    right, *others = right if isinstance(right, tuple) and right else [right]
    if isinstance(left, tuple) or len(left) != 1 or len(left[0].factors) != 1 or len(others) > 1:
        raise InputError(
            f"The formula {formula!r} must have one response, then ~ and the terms, and after at "
            "most one | the effects to absorb."
        )

    def terms_of(part: Any) -> tuple[Term, ...]:
        try:
            return tuple(
                tuple(variables[factor.expr] for factor in term.factors)
                for term in part
                if str(term) != "1"
            )
        except KeyError as number:
            raise InputError(f"The formula has the number {number} in a term. Use I().") from None

    effects = tuple(
        tuple(x.column or "" for x in term) for part in others for term in terms_of(part)
    )
    if not all(map(all, effects)) or not terms_of(left):
        raise InputError(f"The formula {formula!r} needs columns before ~ and after any |.")
    return Parsed(terms_of(left)[0][0], terms_of(right), "1" in map(str, right), effects)


def _with_stand_ins(formula: str, available: Sequence[str]) -> tuple[str, dict[str, Variable]]:
    from formulaic.parser.algos.tokenize import tokenize

    keys: dict[Variable, str] = {}
    words, side, elsewhere = list[str](), "", set[str]()

    def key(variable: Variable) -> str:
        return keys.setdefault(variable, f"v{len(keys)}")

    for token in tokenize(formula):
        word, kind = token.token, token.kind.value
        if kind in ("name", "python") and word != ".":
            variable = Variable(word, quoted(word)) if kind == "name" else _variable(word)
            word, used = key(variable), columns_in(variable.source)
            if not used:
                raise InputError(f"The term {variable.name!r} holds no column.")
            elsewhere.update(() if side == "~" else used)
        elif kind == "operator":
            side = next((mark for mark in "|~" if mark in word), side)
            if side == "~" and word in ("**", "^") and words[-1] in keys.values():
                name = next(each.name for each, own in keys.items() if own == words[-1])
                raise InputError(
                    f"In a formula, {word} crosses terms, and would leave {name!r} as it is. For a "
                    f"power, write I({name}**2)."
                )
            word = "%in%" if word == "in" else word.replace("^", ":" if side == "|" else "^")
        words.append(word)
    rest = " + ".join(key(Variable(x, quoted(x))) for x in available if x not in elsewhere)
    text = " ".join(f"({rest or key(Variable('.', '1'))})" if x == "." else x for x in words)
    return text, {name: variable for variable, name in keys.items()}


def _variable(source: str) -> Variable:
    match tree := tree_of(source):
        case ast.Call(ast.Name("C"), [inner, *rest], keywords):
            name = column_named(inner) or _as_typed(inner)
            return Variable(name, ast.unparse(inner), True, _baseline(source, rest, keywords))
    return Variable(column_named(tree) or _as_typed(tree), ast.unparse(tree))


def _as_typed(tree: ast.expr) -> str:
    class Unquoted(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> Any:
            return ast.Name(name) if (name := column_named(node)) else self.generic_visit(node)

    return ast.unparse(Unquoted().visit(tree_of(ast.unparse(tree)))).replace(" ** ", "**")


def _baseline(source: str, arguments: list[ast.expr], keywords: list[ast.keyword]) -> Any:
    match [*arguments, *(x.value for x in keywords if x.arg in (*_BASELINE, "contrasts"))]:
        case given if len(given) != len(arguments) + len(keywords):
            pass
        case []:
            return None
        case [ast.Constant(level)]:
            return level
        case [ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number))]:
            return -number
        case [ast.Call(function, inner, named)] if column_named(function) in _TREATMENT:
            return _baseline(source, inner, named)
    raise InputError(
        f"A formula cannot hold {source!r}. C() takes a column and a baseline, as in "
        "C(region, base='west')."
    )
