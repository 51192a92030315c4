"""`best_subset` and `subset_path`."""

from dataclasses import replace
from typing import Any, NamedTuple

from dyads._base.arguments import choice, whole_number
from dyads._base.progress import Meter, Progress, listening
from dyads._outofcore.places import refuse_placed
from dyads._read.inputs import opened_with
from dyads._read.options import ReadOptions
from dyads._results.delivery import delivered
from dyads._subset.arguments import checked
from dyads._subset.criteria import CRITERIA
from dyads._subset.path import path
from dyads._subset.result import SubsetPath, SubsetResult
from dyads._subset.solver import SubsetSolver, warn_if_unfinished
from dyads._subset.tuning import tuned

_FOLDS = 10


class _SharedArguments(NamedTuple):
    intercept: bool
    ridge: float | str
    positive: bool
    force: Any
    exclude: Any
    group_dummies: bool
    n_best: int
    time_limit: float | str | None
    tol: float | None
    seed: int


def best_subset(
    X: Any,
    y: Any,
    k: int,
    *,
    intercept: bool = True,
    weights: Any = None,
    ridge: float | str = 0.0,
    positive: bool = False,
    force: Any = (),
    exclude: Any = (),
    group_dummies: bool = False,
    n_best: int = 1,
    time_limit: float | str | None = "auto",
    tol: float | None = None,
    seed: int = 0,
    memory: int | str | None = None,
    progress: Progress = False,
) -> SubsetResult:
    """Least squares on the best `k` columns, with a proof or a true gap.

    Parameters
    ----------
    X : array, sparse matrix or data frame
        Read as in `regress`: text columns become dummies, and rows with gaps are left out.
    y : (m,) array, or the name of a column of X
    k : int
        How many columns, the forced ones included. The intercept does not count.
    intercept, weights
        As for `regress`.
    ridge : float or "auto"
        The weight of the squared coefficients. It helps predictions and proofs on wide data.
        "auto" chooses it by cross-validation in ten folds.
    positive : bool
        Allow no negative coefficient. The intercept stays free.
    force, exclude : names or indices
        Columns that must be in the subset, or out of it. The name of a text column stands for all
        its dummies. An index counts predictors, as `support` does. Gaps in an excluded column
        cost no rows.
    group_dummies : bool
        Let the dummies of a text column enter together, and count as one.
    n_best : int
        How many subsets to rank. All but the first are the `runners_up`.
    time_limit : float, "auto" or None
        Seconds for the proof. At the limit, or at Ctrl-C, the best subset so far is returned with
        a lower bound. 0 asks for the local search alone, and None sets no limit. "auto" is 60,
        or 0 where the ridge is tuned among more than 32 columns.
    tol : float, optional
        The relative gap at which a subset counts as optimal: 1e-8, or 1e-5 for float32 data.
    seed : int
        For the random steps of the local search.
    memory : int or str, optional
        As for `svd`, which also lists the kinds of X that need not be in memory.
    progress : bool or callable
        True shows the gap on a terminal. A function is called with each report.

    Returns
    -------
    SubsetResult

    Examples
    --------
    >>> import dyads
    >>> X = [[1, 0, 2], [0, 1, 2], [2, 1, 7], [3, 5, 9], [4, 1, 8]]
    >>> fit = dyads.best_subset(X, [1.1, -1, 1, -2, 2.9], 2)
    >>> fit.support, fit.certificate.status
    (array([0, 1]), 'optimal')
    """
    k = whole_number("k", k, least=0)
    shared = _SharedArguments(
        intercept, ridge, positive, force, exclude, group_dummies, n_best, time_limit, tol, seed
    )
    reading = ReadOptions().for_regression(y, weights)
    with (
        opened_with(X, memory, reading, "column", y=y, weights=weights) as (table, y, weights),
        listening(progress) as listener,
    ):
        data, request = checked(table, y, weights=weights, **shared._asdict())
        meter = Meter(listener)
        if request.tuned:
            refuse_placed(request.values, "Cross-validation")
            request = replace(request, ridge=tuned(request, k, True, _FOLDS, meter)[0])
        fit = SubsetSolver(data, request, meter).solve("k", k, path=False).found[0].fit
        warn_if_unfinished(fit.certificate, [fit])
        return delivered(fit, table)._on_host()


def subset_path(
    X: Any,
    y: Any,
    max_k: int | None = None,
    *,
    intercept: bool = True,
    weights: Any = None,
    ridge: float | str = 0.0,
    positive: bool = False,
    force: Any = (),
    exclude: Any = (),
    group_dummies: bool = False,
    n_best: int = 1,
    criterion: str | None = None,
    folds: int = _FOLDS,
    time_limit: float | str | None = "auto",
    tol: float | None = None,
    seed: int = 0,
    memory: int | str | None = None,
    progress: Progress = False,
) -> SubsetPath:
    """The best subset of every size up to `max_k`, from one search.

    Other arguments are as for `best_subset`, and `time_limit` is for all sizes together.

    Parameters
    ----------
    max_k : int, optional
        By default every size for up to 64 columns, and otherwise 30, or up to 200 while further
        columns clearly gain. With no more rows (m) than columns (p), the default is also at most
        m / log(p). With a tuned ridge, the folds try 40 sizes, and then up to m / 2 or 100 if the
        best is near the end.
    ridge : float or "auto"
        "auto" chooses the ridge and the size together, by cross-validation.
    criterion : {"bic", "ebic", "aic", "cp", "adjusted_r2", "cv"}, optional
        What chooses the size, which may be 0. By default BIC, or extended BIC if there are no more
        rows than columns, or "cv" for a tuned ridge. Every dummy of a group counts in it.
    folds : int
        For cross-validation, which repeats the search in each fold. The folds share a second
        `time_limit`.

    Returns
    -------
    SubsetPath

    Examples
    --------
    >>> import dyads
    >>> X = [[1, 0, 2], [0, 1, 2], [2, 1, 7], [3, 5, 9], [4, 1, 8]]
    >>> path = dyads.subset_path(X, [1.1, -1, 1, -2, 2.9], 2)
    >>> [fit.support for fit in path.fits], path.best("bic").k
    ([array([1]), array([0, 1])], 2)
    """
    max_k = None if max_k is None else whole_number("max_k", max_k)
    criterion = None if criterion is None else choice("criterion", criterion, CRITERIA)
    folds = whole_number("folds", folds, least=2)
    shared = _SharedArguments(
        intercept, ridge, positive, force, exclude, group_dummies, n_best, time_limit, tol, seed
    )
    reading = ReadOptions().for_regression(y, weights)
    with (
        opened_with(X, memory, reading, "column", y=y, weights=weights) as (table, y, weights),
        listening(progress) as listener,
    ):
        data, request = checked(table, y, weights=weights, **shared._asdict())
        if criterion == "cv" or request.tuned:
            refuse_placed(request.values, "Cross-validation")
        found = path(data, request, max_k, criterion, folds, Meter(listener))
        return delivered(found, table)._on_host()
