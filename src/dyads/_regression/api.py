"""`regress`."""

from typing import Any

from dyads._base.arguments import choice, flag
from dyads._base.progress import Meter, Progress, listening
from dyads._data.design import design
from dyads._lstsq.problem import pose
from dyads._lstsq.solver import LstsqOptions, certificate_of, reads_whole, solve
from dyads._matrices.intake import require_scan
from dyads._read.inputs import opened_with
from dyads._read.options import ReadOptions
from dyads._regression.estimates import estimates
from dyads._regression.inference import ROBUST
from dyads._regression.result import RegressionResult
from dyads._results.delivery import delivered


def regress(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    weights: Any = None,
    ridge: float = 0.0,
    robust: bool | str = False,
    method: str = "auto",
    tol: float | None = None,
    max_passes: int | None = None,
    seed: int = 0,
    memory: int | str | None = None,
    progress: Progress = False,
) -> RegressionResult:
    """Linear regression that names its dependent columns.

    Parameters
    ----------
    X : array, sparse matrix or data frame
        Rows are observations; those with gaps are left out. A text column becomes a dummy for each
        level but the first in sorted order, unless all its values differ.
    y : (m,) array, or the name of a column of X
    intercept : bool
        Whether to fit a constant. It is never penalised.
    weights : (m,) array, or the name of a column of X, optional
        Relative weights of the rows' squared errors.
    ridge : float
        Adds ``ridge * |coef|^2``, in the columns' own units.
    robust : bool or {"HC0", "HC1", "HC2", "HC3"}
        Use standard errors that allow each row its own variance. True means "HC1".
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
    intercept = flag("intercept", intercept)
    if isinstance(robust, str):
        kind: str | None = choice("robust", robust.upper(), ROBUST)
    else:
        kind = "HC1" if flag("robust", robust) else None
    reading = ReadOptions().for_regression(y, weights)
    with (
        opened_with(X, memory, reading, "column", y=y, weights=weights) as (table, y, weights),
        listening(progress) as listener,
    ):
        data = design(table, y, weights, intercept=intercept, whole=not ridge)
        storage = data.storage
        require_scan(storage, "Regression", "Pass an array or a sparse matrix, or call lstsq.")
        options = LstsqOptions.checked(
            storage,
            data.dtype,
            ridge=ridge,
            method=method,
            tol=tol,
            max_passes=max_passes,
            seed=seed,
        )
        B, meter, whole = data.y[:, None], Meter(listener), reads_whole(storage, options)
        problem = pose(
            storage, B, data.weights, options.ridge, intercept, data.labels, meter, as_array=whole
        )
        answer = solve(problem, options, for_regression=True)
        fit = estimates(data, problem, answer, certificate_of(answer, options), kind)
        return delivered(fit, table)._on_host()
