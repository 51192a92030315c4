"""From a solved regression to its statistics and notes."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy

from dyads._base.arrays import Array
from dyads._base.certificate import Certificate
from dyads._base.labels import counted, listing
from dyads._base.notes import caution, note
from dyads._linalg.tall import lengths
from dyads._lstsq.solution import LstsqAnswer
from dyads._matrices.centring import standard_responses
from dyads._regression import inference
from dyads._regression.absorb import Absorbed
from dyads._regression.effects import Effect, effects_of
from dyads._regression.equations import Undetermined, undetermined
from dyads._regression.hat import Hat, Influence, leverage_and_distance, root_weights
from dyads._regression.inference import Covariance
from dyads._regression.model import Model
from dyads._regression.predictor import Predictor
from dyads._regression.restrictions import INTERCEPT
from dyads._regression.result import RegressionResult
from dyads._results.result import common_fields

_ONE = np.ones(1)


def estimates(
    model: Model,
    answer: LstsqAnswer,
    certificate: Certificate,
    positive: bool,
    absorbed: Absorbed | None = None,
    j: int = 0,
) -> RegressionResult:
    """For response j of the answer, which the model's data holds."""
    data, problem, factors, verdict = model.data, answer.problem, answer.factors, answer.verdict
    coef, R, unit = answer.x[:, j], verdict.R[:, j], float(verdict.units[j])
    intercept, misfit, rows = problem.columns is not None, float(verdict.misfit[j]), problem.rows
    names = tuple(each.name for each in model.effects)
    unknown = undetermined(problem, factors, data.labels.column_names, names)
    hat, rank = None, factors.decision.rank
    if factors.root is not None:
        dummies = None if absorbed is None else absorbed.dummies
        hat = Hat(problem, factors.root, factors.decision.condition, dummies)
    used = hat.trace if hat else math.nan if rank is None else rank + intercept
    used += 0 if absorbed is None else _effects_count(model, absorbed)
    freedom = max(rows - used, 0)
    _take_notes(model, answer, unknown, freedom, positive, j)

    if hat and freedom > 0:
        root, errors = _errors(model, hat, answer, freedom, j)
    else:
        root, errors = None, np.full(len(coef) + 1, np.nan)
    if positive or np.count_nonzero(unknown.estimable) < len(coef):
        errors[1:][~unknown.estimable | (positive & (coef == 0))] = np.nan
    if not (intercept and unknown.intercept_estimable):
        errors[0] = np.nan
    sigma = misfit / math.sqrt(freedom or math.nan)
    predictor = _predictor(model, answer, unknown, root, absorbed, sigma * unit, j)
    clusters = tuple(inference.cluster_count(x, problem.weights) for x in model.errors.clusters)
    total, centred = _total(model, answer, hat, j)
    with np.errstate(all="ignore"):
        t = np.abs(np.concatenate([answer.intercept[j : j + 1], coef])) / errors
        tested = (
            math.nan if model.request.restricted else min(clusters) - 1 if clusters else freedom
        )
        p = 2 * scipy.special.stdtr(tested, -t)
        unexplained = float((verdict.misfit[j] / total) ** 2)
        within = math.nan if absorbed is None else (verdict.misfit[j] / absorbed.within_total) ** 2
    residuals = _residuals(model, answer, R * unit, predictor, coef)
    influence = Influence()
    if hat:
        fitted = R, coef.astype(float) / unit, float(verdict.excess[j]), sigma, used
        influence.replay = hat, partial(leverage_and_distance, hat, *fitted, data.dtype)
    return RegressionResult(
        coef=coef,
        std_errors=errors[1:].astype(data.dtype, copy=False),
        p_values=p[1:].astype(data.dtype, copy=False),
        estimable=unknown.estimable,
        has_intercept=intercept,
        intercept=float(answer.intercept[j]) if intercept else 0.0,
        intercept_std_error=float(errors[0]),
        intercept_p_value=float(p[0]),
        intercept_estimable=unknown.intercept_estimable or not intercept,
        dependencies=unknown.listing,  # type: ignore[arg-type]  # a deferred field
        r2=1 - unexplained,
        adjusted_r2=1 - unexplained * (rows - centred) / (freedom or math.nan),
        within_r2=float(1 - within),
        rss=(misfit * unit) * (misfit * unit),
        sigma=sigma * unit,
        loglik=_loglik(misfit, unit, rows, problem.weights),
        rows=rows,
        degrees_of_freedom=freedom,
        fitted=(data.y - residuals).astype(data.dtype, copy=False),
        residuals=residuals.astype(data.dtype, copy=False),
        row_numbers=data.rows,
        robust=model.errors.robust,
        lags=model.errors.lags,
        clusters={each.name: count for each, count in zip(model.clusters, clusters, strict=True)},
        ridge=problem.ridge,
        positive=positive,
        formula=model.request.formula,
        target=data.target,
        predictor=predictor,
        influence=influence,
        label_columns=data.labels.label_columns,
        certificate=certificate,
        **factors.decision.figures,
        **_common_fields(model),
    )


def _common_fields(model: Model) -> dict[str, Any]:
    """Text that the arguments gave a role, or that a formula passed over, needs no note."""
    labels = model.data.labels
    if labels.label_columns:
        keys = {name for each in (*model.effects, *model.clusters) for name in each.columns}
        rest = (
            {} if model.terms else {c: x for c, x in labels.label_columns.items() if c not in keys}
        )
        labels = replace(labels, label_columns=rest)
    return common_fields(labels)


def _effects_count(model: Model, absorbed: Absorbed) -> int:
    """Each effect after the first repeats the constant: once, as fixest has it, or in each set."""
    D = absorbed.dummies
    if (sets := int(D.components.max()) + 1) > 1:
        note(
            f"The levels fall into {sets:,} sets that no rows connect, and effects can be compared "
            "only within a set."
        )
    return D.count - (D.ways - 1) * (sets if model.as_dummies else 1)


def _errors(
    model: Model, hat: Hat, answer: LstsqAnswer, freedom: float, j: int
) -> tuple[Covariance, Array]:
    """In the user's units: the covariance, and the errors of the intercept and the coefficients."""
    problem, R, kind = answer.problem, answer.verdict.R[:, j], model.errors
    L, negative = inference.covariance(hat, R, float(answer.verdict.misfit[j]), freedom, kind)
    units = answer.verdict.units[j] / np.concatenate([_ONE, problem.lengths])
    errors = inference.deviations(hat.from_zero(L), negative) * units
    if kind.robust or kind.clusters:
        names = model.data.labels.column_names or range(len(L) - 1)

        def terms(flags: Array) -> str:
            return listing([(INTERCEPT, *names)[i] for i in np.flatnonzero(flags)])

        lost = np.isnan(errors) & np.append(problem.columns is not None, problem.active)
        if lost.any():
            caution(
                f"Clustering in several ways gives {terms(lost)} a negative variance, so no error."
            )
        share = 1e-7 if model.data.dtype == np.float64 else 3e-5
        tiny = share * answer.verdict.totals[j] / math.sqrt(problem.rows)
        if (blind := inference.resting_on_exact_rows(hat, R, tiny)).any():
            errors[blind] = np.nan
            caution(
                f"No robust error for {terms(blind)}: it rests on a row that is fitted exactly, "
                "such as the only one of a level, and whose variance is so unknown."
            )
    return Covariance(L * units[:, None], negative), errors


def _total(model: Model, answer: LstsqAnswer, hat: Hat | None, j: int) -> tuple[float, bool]:
    """The length that R² is relative to; and whether that is about the mean, as it is if the
    columns span a constant in any way."""
    problem, verdict = answer.problem, answer.verdict
    centred = problem.columns is not None or bool(model.effects)
    if not centred and hat is not None and not problem.ridge:
        along = hat.K.T @ problem.Z.adjoint_product(root_weights(problem)[:, None])
        if np.sum(along**2) > (1 - 1e-9) * problem.rows:
            units, _, _, T = standard_responses(model.data.y[:, None], problem.weights, True)
            return lengths(T)[0] * (units[0] / verdict.units[j]), True
    return verdict.totals[j], centred


def _loglik(misfit: float, unit: float, rows: int, weights: Array | None) -> float:
    """Under normal errors, at the variance that makes it largest."""
    if not misfit:
        return math.inf
    spread = math.log(misfit) + math.log(unit) + math.log(2 * math.pi * math.e / rows) / 2
    heavier = 0 if weights is None else float(np.log(np.where(weights > 0, weights, 1)).sum())
    return heavier / 2 - rows * spread


def _predictor(
    model: Model,
    answer: LstsqAnswer,
    unknown: Undetermined,
    root: Covariance | None,
    absorbed: Absorbed | None,
    sigma: float,
    j: int,
) -> Predictor:
    mean, columns, effects = answer.problem.mean, answer.problem.columns, list[Effect]()
    remainder, spread = (
        (mean, mean) if columns is None else ((columns.shift - mean) + columns.rest, columns.spread)
    )
    if absorbed is not None:
        spread, effects = absorbed.spread, effects_of(model, absorbed, root, sigma)
    level, schema = float(answer.level[j]), model.data.schema
    L, negative = root or (None, 0)
    return Predictor(
        schema,
        mean,
        remainder,
        spread,
        level,
        unknown.probes,
        L,
        negative,
        model.terms,
        tuple(effects),
    )


def _residuals(
    model: Model, answer: LstsqAnswer, R: Array, predictor: Predictor, coef: Array
) -> Array:
    """Unweighted. Rows of little or no weight have lost theirs in R, unless it came row by row."""
    if (weights := answer.problem.weights) is None:
        return R
    if model.effects:
        return np.asarray(R / np.sqrt(weights))
    rest = predictor.times(answer.problem.stored, coef[:, None])[:, 0]
    return (model.data.y - predictor.level) - rest


def caution_about(model: Model, answer: LstsqAnswer) -> None:
    """The warnings that `estimates` would give for the first response of a plain fit."""
    problem, rank = answer.problem, answer.factors.decision.rank or 0
    freedom = max(problem.rows - rank - model.request.intercept, 0)
    factored = answer.factors.root is not None
    if not (factored and rank == len(problem.active) and freedom and answer.verdict.totals[0]):
        unknown = undetermined(problem, answer.factors, model.data.labels.column_names, ())
        _take_notes(model, answer, unknown, freedom, False, 0)


def _take_notes(
    model: Model, answer: LstsqAnswer, unknown: Undetermined, freedom: float, positive: bool, j: int
) -> None:
    K, ridge, labels = answer.factors.root, answer.problem.ridge, model.data.labels
    loose = (~unknown.estimable).nonzero()[0].tolist()
    if loose and K is None and answer.factors.null_samples is None:
        note("Which coefficients the data determines was not established.")
    elif loose:
        choice = "one solution is given" if positive else "the shortest solution is given"
        cause = "Dependent or constant columns"
        if model.effects:
            cause = "Columns that the effects or other columns explain"
        (note if ridge else caution)(
            f"{cause} leave {counted(len(loose), 'coefficient')} not estimable, and "
            f"{'the ridge decides them' if ridge else choice}. The columns: "
            f"{labels.columns(loose)}."
        )
    if unknown.unlisted:
        note(f"{unknown.unlisted:,} dependencies that only the lack of rows causes are not listed.")
    if K is None:
        caution("There are too many columns to factor, so no standard errors.")
    elif not freedom:
        caution("The fit has as many parameters as rows, so no standard errors.")
    elif positive:
        note(
            f"positive=True holds {counted(int(np.sum(answer.x[:, j] == 0)), 'coefficient')} at "
            "zero. The others' errors take that choice as given, so they get no p-values."
        )
    elif ridge:
        note(
            "A ridge biases the coefficients, so they get no p-values or confidence intervals, "
            "and the standard errors leave that bias out."
        )
    if K is not None and freedom and not ridge and not answer.factors.decision.smallest_kept > 0.1:
        note(*inference.near_dependencies(K, labels))
    if not answer.verdict.totals[j]:
        caution("The response is constant, so there is nothing to explain.")
