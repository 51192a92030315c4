"""What the result of `regress` prints, and its tables."""

import re
from typing import TYPE_CHECKING

import numpy as np
import scipy

from dyads._base.arrays import Array
from dyads._base.labels import counted
from dyads._regression.inference import deviations
from dyads._regression.restrictions import combined, contrasts, term_names, without_error
from dyads._results.result import Summary
from dyads._results.tables import ResultTable

if TYPE_CHECKING:
    from dyads._regression.result import RegressionResult

_SHOWN_COEFFICIENTS, _SHOWN_EQUATIONS = 50, 10
_HEADINGS = ("estimate", "std error", "p value", "95% from", "95% to")


def summary(fit: "RegressionResult") -> Summary:
    n, equations = len(fit.coef), list(map(str, fit.dependencies[:_SHOWN_EQUATIONS]))
    if (more := len(fit.dependencies) - len(equations)) > 0:
        equations.append(f"... and {more:,} more")
    subject = "Regression" if fit.target is None else f"Regression of {fit.target!r}"
    within = absorbed = ""
    if effects := fit.predictor.effects:
        within = f", within {fit.within_r2:.4f}"
        levels = (f"{each.name!r} ({counted(len(each.levels), 'level')})" for each in effects)
        absorbed = f" The effects of {' and '.join(levels)} are absorbed."
    parts: Summary = [
        f"{subject} on {counted(n, 'predictor')} and {counted(fit.rows, 'row')}: R² "
        f"{fit.r2:.4f}, adjusted {fit.adjusted_r2:.4f}{within}, residual standard deviation "
        f"{fit.sigma:.6g}.{absorbed} {fit._rank_sentence(n)}{_about_errors(fit)}",
        coefficients(fit),
        *(f"Dependency: {equation}" for equation in equations),
    ]
    if (table := contrast_table(fit)) is not None:
        parts += ["These combinations of their coefficients can be estimated:", table]
    return parts + ([str(fit.test(*fit.restrictions))] if fit.restrictions else [])


def _about_errors(fit: "RegressionResult") -> str:
    if fit.clusters:
        ways = (f"{name!r} ({count:,} clusters)" for name, count in fit.clusters.items())
        return f" The standard errors are clustered by {' and '.join(ways)}."
    if fit.lags is not None:
        return f" The standard errors are Newey and West's, with {counted(fit.lags, 'lag')}."
    return f" The standard errors are robust ({fit.robust})." if fit.robust else ""


def _estimates(fit: "RegressionResult", values: Array, errors: Array, p: Array) -> Array:
    return np.asarray(np.c_[values, errors, p, *fit._around(values, errors + 0 * p, 0.95)])


def coefficients(fit: "RegressionResult") -> ResultTable:
    """If not all can be shown, the columns with the fewest dummies come first."""
    order = np.arange(int(not fit.has_intercept), len(fit.coef) + 1)
    if len(order) > _SHOWN_COEFFICIENTS:
        order = order[np.argsort(np.append(1, fit.predictor.widths())[order], kind="stable")]
    names, cells = (
        term_names(fit),
        _estimates(
            fit,
            np.append(fit.intercept, fit.coef),
            np.append(fit.intercept_std_error, fit.std_errors),
            np.append(fit.intercept_p_value, fit.p_values),
        ),
    )
    index = tuple(names[j] for j in order)
    return ResultTable("term", index, _HEADINGS, cells[order], shown_rows=_SHOWN_COEFFICIENTS)


def contrast_table(fit: "RegressionResult") -> ResultTable | None:
    if fit.predictor.covariance_root is None or fit.ridge or fit.positive:
        return None
    names, C = contrasts(fit)
    if not names:
        return None
    values, L, sizes = combined(fit, C)
    errors = sizes * deviations(L, fit.predictor.negative)
    errors[C @ without_error(fit) != 0] = np.nan
    with np.errstate(all="ignore"):
        p = 2 * scipy.special.stdtr(fit._tested_freedom, -np.abs(values) / errors)
    return ResultTable("contrast", names, _HEADINGS, _estimates(fit, values, errors, p))


def effect_tables(fit: "RegressionResult") -> dict[str, ResultTable]:
    """Their names become those of files."""
    tables = {}
    for each in fit.predictor.effects:
        name = "effects_" + re.sub(r"\W+", "_", each.name)[:60]
        while name in tables:
            name += "_"
        sets = {"set": each.sets.tolist()} if each.sets.any() else {}
        tables[name] = ResultTable(each.name, each.levels, ["effect"], each.values[:, None], sets)
    return tables
