"""From a solved regression to its statistics and notes."""

import math
from dataclasses import asdict

import numpy as np
import scipy

from dyads._base.arrays import Array
from dyads._base.certificate import Certificate
from dyads._base.labels import Labels, counted
from dyads._base.notes import caution, note
from dyads._data.design import Design
from dyads._linalg.tall import lengths
from dyads._lstsq.problem import LstsqProblem
from dyads._lstsq.solver import LstsqAnswer
from dyads._regression import inference
from dyads._regression.equations import Undetermined, undetermined
from dyads._regression.result import Predictor, RegressionResult
from dyads._results.result import common_fields


def estimates(
    data: Design,
    problem: LstsqProblem,
    answer: LstsqAnswer,
    certificate: Certificate,
    robust: str | None,
) -> RegressionResult:
    solution, (unit,), coef = answer.solution, problem.units, answer.x[:, 0]
    K, R, intercept = solution.root, answer.verdict.R[:, 0], problem.columns is not None
    unknown = undetermined(problem, solution, data.labels.column_names)
    rank = solution.decision.rank
    used = (
        (math.nan if rank is None else rank + intercept)
        if K is None
        else inference.used_freedom(problem, K)
    )
    freedom = max(problem.rows - used, 0)
    _take_notes(problem, answer, unknown, freedom, data.labels)

    L, errors = None, np.full(len(coef) + 1, np.nan)
    if K is not None and freedom > 0:
        L = inference.covariance_root(problem, K, R, freedom, robust, solution.decision.condition)
        L *= np.r_[unit, unit / problem.lengths][:, None]
        errors = lengths(np.vstack([L[0] - problem.mean @ L[1:], L[1:]]), axis=1)
    errors[~np.r_[intercept and unknown.intercept_estimable, unknown.estimable]] = np.nan
    predictor = _predictor(data, problem, float(answer.level[0]), unknown.probes, L)
    with np.errstate(all="ignore"):
        t = np.abs(np.r_[answer.intercept, coef]) / errors
        p = 2 * scipy.special.stdtr(math.nan if problem.ridge else freedom, -t)
        unexplained = (answer.verdict.misfit / problem.response_lengths)[0] ** 2
        per_freedom = np.float64(1) / (freedom or math.nan)
    residuals = _residuals(data, problem, R * unit, predictor, coef)
    return RegressionResult(
        coef=coef,
        std_errors=errors[1:].astype(data.dtype),
        p_values=p[1:].astype(data.dtype),
        estimable=unknown.estimable,
        has_intercept=intercept,
        intercept=float(answer.intercept[0]) if intercept else 0.0,
        intercept_std_error=float(errors[0]),
        intercept_p_value=float(p[0]),
        intercept_estimable=unknown.intercept_estimable or not intercept,
        dependencies=unknown.dependencies,
        r2=float(1 - unexplained),
        adjusted_r2=float(1 - unexplained * (problem.rows - intercept) * per_freedom),
        rss=float(answer.rss[0]),
        sigma=float(answer.verdict.misfit[0] * unit * np.sqrt(per_freedom)),
        rows=problem.rows,
        degrees_of_freedom=freedom,
        fitted=(data.y - residuals).astype(data.dtype),
        residuals=residuals.astype(data.dtype),
        row_numbers=data.rows,
        robust=robust,
        ridge=problem.ridge,
        target=data.target,
        predictor=predictor,
        label_columns=data.labels.label_columns,
        certificate=certificate,
        **asdict(solution.decision),
        **common_fields(data.labels),
    )


def _predictor(
    data: Design, problem: LstsqProblem, level: float, probes: Array, L: Array | None
) -> Predictor:
    mean, columns = problem.mean, problem.columns
    remainder, spread = (
        (mean, mean) if columns is None else ((columns.shift - mean) + columns.rest, columns.spread)
    )
    return Predictor(data.schema, mean, remainder, spread, level, probes, L)


def _residuals(
    data: Design, problem: LstsqProblem, R: Array, predictor: Predictor, coef: Array
) -> Array:
    """Unweighted. Rows of little or no weight have lost theirs in R."""
    if problem.weights is None:
        return R
    return (data.y - predictor.level) - predictor.times(problem.stored, coef[:, None])[:, 0]


def _take_notes(
    problem: LstsqProblem,
    answer: LstsqAnswer,
    unknown: Undetermined,
    freedom: float,
    labels: Labels,
) -> None:
    K = answer.solution.root
    loose = np.flatnonzero(~unknown.estimable).tolist()
    if loose and K is None and answer.solution.null_samples is None:
        note("Which coefficients the data determines was not established.")
    elif loose:
        choice = "the ridge decides them" if problem.ridge else "the shortest solution is given"
        (note if problem.ridge else caution)(
            f"Dependent or constant columns leave {counted(len(loose), 'coefficient')} not "
            f"estimable, and {choice}. The columns: {labels.columns(loose)}."
        )
    if unknown.unlisted:
        note(f"{unknown.unlisted:,} dependencies that only the lack of rows causes are not listed.")
    if K is None:
        caution("There are too many columns to factor, so no standard errors.")
    elif not freedom:
        caution("The fit has as many parameters as rows, so no standard errors.")
    elif problem.ridge:
        note(
            "A ridge biases the coefficients, so they get no p-values or confidence intervals, "
            "and the standard errors leave that bias out."
        )
    if K is not None and freedom and not problem.ridge:
        note(*inference.near_dependencies(K, labels))
    if not problem.T.any():
        caution("The response is constant, so there is nothing to explain.")
