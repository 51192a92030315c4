"""Linear combinations of the coefficients: tests of restrictions, and contrasts."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import listing
from dyads._data.names import Lookup
from dyads._linalg.tall import lengths
from dyads._regression.equations import written_sum

if TYPE_CHECKING:
    from dyads._regression.result import RegressionResult

INTERCEPT = "(intercept)"
_MOST_CONTRASTS = 200
_NUMBER = r"(?<![\w.])(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


@dataclass(frozen=True, repr=False)
class WaldTest:
    """The F test that some linear restrictions all hold.

    Attributes
    ----------
    restrictions : tuple of str
    statistic, p_value : float
    degrees_of_freedom : (int, float)
        The number of independent restrictions, and that of the errors.
    """

    restrictions: tuple[str, ...]
    statistic: float
    p_value: float
    degrees_of_freedom: tuple[int, float]

    def __repr__(self) -> str:
        count, freedom = self.degrees_of_freedom
        return (
            f"Test of {', '.join(self.restrictions)}: F({count:,}, {freedom:,.0f}) = "
            f"{self.statistic:.6g}, p = {self.p_value:.3g}."
        )


def term_names(fit: "RegressionResult") -> list[Any]:
    return [INTERCEPT, *(fit.column_names or (f"x{j}" for j in range(len(fit.coef))))]


def combined(fit: "RegressionResult", C: Array) -> tuple[Array, Array, Array]:
    """For combinations of the intercept and the coefficients: their values, their rows of the
    covariance's root over their lengths, and those lengths."""
    root = fit.predictor.covariance_root
    assert root is not None
    L = np.hstack([C[:, :1], C[:, 1:] - C[:, :1] * fit.predictor.mean]) @ root
    sizes = np.where(L.any(axis=1), lengths(L, axis=1), 1)
    return C @ np.append(fit.intercept, fit.coef), L / sizes[:, None], sizes


def _null_vectors(fit: "RegressionResult") -> Any:
    """A row for each dependency. That of a constant column leaves out the intercept."""
    places = {name: j for j, name in enumerate(fit.column_names or range(len(fit.coef)), 1)}
    N = scipy.sparse.lil_array((len(fit.dependencies), len(places) + 1))
    for i, each in enumerate(fit.dependencies):
        N[i, [places[name] for name in each.columns]] = each.coefficients
        N[i, 0] = -each.constant * (len(each.columns) > 1)
    return N.tocsr()


def without_error(fit: "RegressionResult") -> Array:
    """The intercept and the coefficients that the data determines, but that have no error."""
    determined = np.append(fit.intercept_estimable, fit.estimable)
    return np.asarray(determined & np.isnan(np.append(fit.intercept_std_error, fit.std_errors)))


def contrasts(fit: "RegressionResult") -> tuple[list[str], Array]:
    """The combinations that stand for dependent columns: the coefficients that the others would
    have if the last column of each dependency were dropped. Returns their names and weights."""
    uses = Counter(name for each in fit.dependencies for name in each.columns)
    if not len(fit.dependencies) < len(uses) <= len(fit.dependencies) + _MOST_CONTRASTS:
        return [], np.empty((0, len(fit.coef) + 1))
    N, names = _null_vectors(fit)[:, 1:].tocsr(), term_names(fit)[1:]
    counts = np.bincount(N.indices, minlength=N.shape[1])
    own = [row[counts[row] == 1].max() for row in np.split(N.indices, N.indptr[1:-1])]
    kept = np.setdiff1d(np.flatnonzero(counts), own)
    C = np.zeros((len(kept), len(names)))
    C[np.arange(len(kept)), kept] = 1
    C[:, own] = -N[:, kept].toarray().T / N[np.arange(len(own)), own]
    used = ([j, *np.setdiff1d(np.flatnonzero(row), j)] for j, row in zip(kept, C, strict=True))
    labels = [
        written_sum(row[places], [str(names[j]) for j in places], 0)
        for row, places in zip(C, used, strict=True)
    ]
    return labels, np.hstack([np.zeros((len(C), 1)), C])


def wald_test(fit: "RegressionResult", restrictions: Sequence[Any], freedom: float) -> WaldTest:
    if not restrictions or not all(isinstance(each, str) for each in restrictions):
        raise InputError("test takes restrictions as text, such as 'a = b' or 'a + 2 * b = 1'.")
    if fit.predictor.covariance_root is None or fit.ridge or fit.positive:
        raise InputError("This fit has no p-values, and so no tests. See its notes.")
    names = term_names(fit)
    rows = np.vstack([_equations(text, names) for text in restrictions])
    C, N = rows[:, :-1], _null_vectors(fit)
    if not C.any(axis=1).all():
        raise InputError("A restriction holds no coefficient.")
    loose = np.abs(N @ C.T) > 1e-5 * (abs(N) @ np.abs(C.T))
    for i in np.flatnonzero(loose.any(axis=1))[:1].tolist():
        raise InputError(
            f"The data cannot tell whether that holds, since {fit.dependencies[i]}. Test one of "
            "the contrasts in the summary, or drop a column."
        )
    if (blind := np.flatnonzero(without_error(fit) & C.any(axis=0))).size:
        raise InputError(f"{listing([names[j] for j in blind])} has no standard error to test by.")
    values, L, sizes = combined(fit, C)
    values = (values + rows[:, -1]) / sizes
    count = int(np.linalg.matrix_rank(C / lengths(C, axis=1)[:, None]))
    signs = np.where(np.arange(L.shape[1]) < L.shape[1] - fit.predictor.negative, 1, -1)
    variances, V = (x[..., -count:] for x in np.linalg.eigh((L * signs) @ L.T))
    if not variances[0] > 1e-13 * variances[-1] > 0:
        raise InputError(
            f"The covariance cannot carry {count:,} restrictions, as happens with few clusters. "
            "Test fewer."
        )
    if np.linalg.matrix_rank(rows / lengths(rows, axis=1)[:, None]) > count:
        raise InputError("The restrictions contradict each other.")
    statistic = float(np.sum((V.T @ values) ** 2 / variances) / count)
    p_value = float(scipy.special.fdtrc(count, freedom, statistic))
    return WaldTest(tuple(restrictions), statistic, p_value, (count, freedom))


def _equations(text: str, names: Sequence[Any]) -> Array:
    """Rows c with ``c @ [intercept, coef, 1] = 0``. A text column stands for all its dummies."""
    whole = re.sub(r"\s*=\s*0$", "", text.strip())
    dummies = [j for j, x in enumerate(names) if re.fullmatch(f"{re.escape(whole)}=[^:]*", str(x))]
    if dummies and whole not in names:
        return np.eye(len(names) + 1)[dummies]
    rows = []
    for part in _with_stand_ins(text, names).split(","):
        sides = [_linear(side, names, text) for side in re.split("==?", part)]
        sides += [0 * sides[0]] * (len(sides) == 1)
        rows += [side - sides[-1] for side in sides[:-1]]
    return np.array(rows)


def _with_stand_ins(text: str, names: Sequence[Any]) -> str:
    """Each name becomes ``__j``. One that reads as a number needs backticks."""
    places = {str(name).replace(" ", ""): j for j, name in enumerate(names)}
    places |= {"intercept": places.get("intercept", 0), "Intercept": places.get("Intercept", 0)}
    squeezed = text.replace(" ", "")
    present = [x for x in places if x in squeezed and not re.fullmatch(_NUMBER, x)]
    patterns = (" *".join(map(re.escape, x)) for x in sorted(present, key=len, reverse=True))
    pattern = "|".join(["`[^`]*`", *(rf"(?<![\w.]){x}(?![\w.])" for x in patterns)])

    def stand_in(found: re.Match[str]) -> str:
        name = found[0].strip("`")
        j = places.get(name.replace(" ", ""))
        return f" __{Lookup(names).position(name) if j is None else j} "

    return re.sub(rf"({_NUMBER}) +(?=__)", r"\1 * ", re.sub(pattern, stand_in, text))


def _linear(side: str, names: Sequence[Any], text: str) -> Array:
    unread = InputError(
        f"The restriction {text!r} cannot be read. Write sums of the terms and of their multiples, "
        f"such as 'a + 2 * b = 1'. The terms are {listing(names)}."
    )

    def value(node: ast.expr) -> Array:
        unit = np.zeros(len(names) + 1)
        match node:
            case ast.Name(name):
                own = re.fullmatch(r"__(\d+)", name)
                unit[int(own[1]) if own else Lookup(names).position(name)] = 1
                return unit
            case ast.Constant(int() | float() as number):
                unit[-1] = number
                return unit
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return value(operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
                return value(left) + value(right) * (-1 if isinstance(sign, ast.Sub) else 1)
            case ast.BinOp(left, ast.Mult() | ast.Div() as op, right):
                a, b = value(left), value(right)
                a, b = (b, a) if isinstance(op, ast.Mult) and b[:-1].any() else (a, b)
                if not b[:-1].any() and (b[-1] or isinstance(op, ast.Mult)):
                    return np.asarray(a * b[-1] if isinstance(op, ast.Mult) else a / b[-1])
        raise unread

    try:
        return value(ast.parse(side.strip(), mode="eval").body)
    except (SyntaxError, IndexError, OverflowError):
        raise unread from None
