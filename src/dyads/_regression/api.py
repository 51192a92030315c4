"""`regress`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.notes import note, notes_taken, taking_notes
from dyads._base.progress import Meter, Progress, listening
from dyads._data.table import Table
from dyads._kernels.threads import sparing_blas
from dyads._lstsq.plan import LstsqOptions
from dyads._lstsq.solution import LstsqAnswer
from dyads._lstsq.solver import certificate_of, solve
from dyads._matrices.intake import require_scan
from dyads._matrices.protocol import between_kernels, is_placed
from dyads._outofcore.places import refuse_placed
from dyads._read.inputs import opened_with
from dyads._read.options import ReadOptions
from dyads._regression.absorb import solve_absorbed
from dyads._regression.estimates import caution_about, estimates
from dyads._regression.model import Model, Request, prepared
from dyads._regression.result import RegressionResult
from dyads._results.delivery import delivered

_ARRAYS = ReadOptions().for_regression()
_MANY_COLUMNS = 20  # from which products with them repay the threads of BLAS


def regress(
    X: Any,
    y: Any = None,
    *,
    formula: str | None = None,
    absorb: Any = (),
    intercept: bool = True,
    weights: Any = None,
    ridge: float = 0.0,
    positive: bool = False,
    robust: bool | str = False,
    cluster: Any = None,
    lags: int | None = None,
    method: str = "auto",
    tol: float | None = None,
    max_passes: int | None = None,
    seed: int = 0,
    memory: int | str | None = None,
    progress: Progress = False,
) -> RegressionResult:
    """Linear regression, with fixed effects and robust errors, that names its dependent columns.

    Parameters
    ----------
    X : array, sparse matrix or data frame
        Rows are observations; those with gaps are left out. A text column becomes a dummy for each
        level but the first, unless it names the rows.
    y : (m,) array, or the name of a column of X
    formula : str, optional
        In place of y, such as ``"log(wage) ~ educ * female + C(region) | firm + year"``.
    absorb : a column's name, a label for each row, or a list of those
        Fixed effects, which get no dummies. Text with over 500 levels is absorbed unasked, unless
        this is False.
    intercept : bool
        Whether to fit a constant. It is never penalised.
    weights : (m,) array, or the name of a column of X, optional
        Relative weights of the rows' squared errors.
    ridge : float
        Adds ``ridge * |coef|^2``, in the columns' own units.
    positive : bool
        Allow no negative coefficient. The intercept stays free.
    robust : bool or {"HC0", "HC1", "HC2", "HC3", "HAC"}
        Use standard errors that allow each row its own variance. True means "HC1". "HAC" also
        allows correlation between rows that are up to `lags` apart.
    cluster : like `absorb`
        Use standard errors that allow any correlation within these groups, one way or several.
    lags : int, optional
        For "HAC". By default ``4 * (rows / 100) ** (2 / 9)``, rounded down.
    method, tol, max_passes, seed, memory, progress
        As for `lstsq`.

    Returns
    -------
    RegressionResult

    Examples
    --------
    >>> import dyads
    >>> fit = dyads.regress([[0], [1], [2], [3]], [1, 2, 5, 8])
    >>> round(fit.intercept, 6), fit.coef, fit.std_errors.round(3)
    (0.4, array([2.4]), array([0.346]))
    >>> fit.predict([[10]])
    array([24.4])
    """
    solver = {"ridge": ridge, "positive": positive, "method": method, "tol": tol}
    solver |= {"max_passes": max_passes, "seed": seed}
    request = Request.checked(
        y,
        formula,
        absorb,
        cluster,
        intercept=intercept,
        robust=robust,
        lags=lags,
        restricted=not (np.isscalar(ridge) and ridge == 0) or positive,
    )
    roles = [name for name in (y, weights, *request.columns) if isinstance(name, str)]
    reading = ReadOptions().for_regression(*roles) if roles else _ARRAYS
    with (
        opened_with(X, memory, reading, "column", y=y, weights=weights) as (table, y, weights),
        listening(progress) as listener,
    ):
        if is_placed(table.values) and request.needs_memory:
            refuse_placed(table.values, f"Regression with {request.needs_memory}")
        model, meter = prepared(table, y, weights, request), Meter(listener)
        options, absorbed = _options(model, solver), None
        if model.effects:
            with sparing_blas(model.data.storage.shape[1] < _MANY_COLUMNS):
                answer, absorbed = solve_absorbed(model.data, model.effects, options, meter)
        else:
            answer = _solved(model, model.data.y[:, None], options, meter)
        certificate = certificate_of(answer, options)
        with between_kernels(model.data.storage):
            fit = estimates(model, answer, certificate, options.positive, absorbed)
        meter.listener = None  # leverage may read the data later
        return delivered(fit, table)._on_host() if is_placed(table.values) else fit


def regress_each(
    table: Table, Y: Array, weights: Array | None, intercept: bool, tol: float | None
) -> tuple[LstsqAnswer, Callable[[], tuple[RegressionResult, ...]]]:
    """One factorisation for all columns of Y; and a function that gives their results.

    The table and Y hold only finite numbers. The function keeps Y, and has nothing to warn of.
    """
    solver = {"ridge": 0.0, "positive": False, "method": "auto", "max_passes": None, "seed": 0}
    with taking_notes():
        model = prepared(table, Y[:, 0], weights, Request(intercept))
        options = _options(model, solver | {"tol": tol})
        answer = _solved(model, Y, options, Meter())
        shared = certificate_of(answer, options), notes_taken()
        caution_about(model, answer)
    return answer, partial(_results, model, Y, answer, *shared)


def _results(
    model: Model, Y: Array, answer: LstsqAnswer, whole: Any, notes: tuple[str, ...]
) -> tuple[RegressionResult, ...]:
    """The claim holds for each response."""

    def result(j: int) -> RegressionResult:
        with taking_notes(warns=False):
            note(*notes)
            own = model._replace(data=replace(model.data, y=Y[:, j].astype(float)))
            certificate = replace(whole, **answer.verdict.figures[j]._asdict())
            return estimates(own, answer, certificate, False, j=j)

    return tuple(map(result, range(Y.shape[1])))


def _options(model: Model, solver: dict[str, Any]) -> LstsqOptions:
    data = model.data
    if not isinstance(data.values, np.ndarray):
        require_scan(data.storage, "Regression", "Pass an array or a sparse matrix, or call lstsq.")
    return LstsqOptions.checked(data.storage, data.dtype, **solver)


def _solved(model: Model, B: Array, options: LstsqOptions, meter: Meter) -> LstsqAnswer:
    data, intercept = model.data, model.request.intercept
    arrays = data.values, data.storage, B, data.weights
    return solve(*arrays, options, data.labels, meter, intercept=intercept, for_regression=True)
