"""`best_subset` and `subset_path`."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.arguments import choice, whole_number
from dyads._base.certificate import Certificate
from dyads._base.errors import ConvergenceWarning, noted, warn
from dyads._base.labels import counted, listing
from dyads._base.progress import Meter, Progress, listening
from dyads._base.result import common_fields
from dyads._matrices.anywhere import anywhere_to_numpy
from dyads._matrices.intake import refuse_placed
from dyads._subset.arguments import checked
from dyads._subset.criteria import CRITERIA, cross_validation, information
from dyads._subset.result import Replay, SubsetPath, SubsetResult, chosen
from dyads._subset.solver import Solver

_WHOLE_PATH = 64  # with more columns than this, a path stops early unless max_k is given
_DEFAULT_LENGTH = 30


@anywhere_to_numpy
def best_subset(
    X: Any,
    y: Any,
    k: int,
    *,
    intercept: bool = True,
    weights: Any = None,
    ridge: float = 0.0,
    force: Any = (),
    exclude: Any = (),
    group_dummies: bool = False,
    n_best: int = 1,
    time_limit: float | None = 60.0,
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
    intercept, weights, ridge
        As for `regress`. A ridge also brings proofs within reach on wide data.
    force, exclude : names or indices
        Columns that must be in the subset, or out of it. The name of a text column stands for all
        its dummies. An index counts predictors, as `support` does.
    group_dummies : bool
        Let the dummies of a text column enter together, and count as one.
    n_best : int
        How many subsets to rank. All but the first are the `runners_up`.
    time_limit : float or None
        Seconds for the proof. At the limit, or at Ctrl-C, the best subset so far is returned with
        a lower bound. 0 asks for the local search alone, and None sets no limit.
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
    data, request = checked(
        X,
        y,
        intercept=intercept,
        weights=weights,
        ridge=ridge,
        force=force,
        exclude=exclude,
        group_dummies=group_dummies,
        n_best=n_best,
        time_limit=time_limit,
        tol=tol,
        seed=seed,
    )
    with listening(progress) as listener:
        solver = Solver(data, request, Meter(listener))
        (fit,) = solver.solve("k", k, path=False)
    if fit.certificate.status == "unfinished":
        warn(fit.certificate.claim, ConvergenceWarning)
    elif late := [other for other in fit.runners_up if other.certificate.status == "unfinished"]:
        warn(f"The runners-up are not all proven. {late[0].certificate.claim}", ConvergenceWarning)
    return fit


@anywhere_to_numpy
def subset_path(
    X: Any,
    y: Any,
    max_k: int | None = None,
    *,
    intercept: bool = True,
    weights: Any = None,
    ridge: float = 0.0,
    force: Any = (),
    exclude: Any = (),
    group_dummies: bool = False,
    n_best: int = 1,
    criterion: str | None = None,
    folds: int = 10,
    time_limit: float | None = 60.0,
    tol: float | None = None,
    seed: int = 0,
    memory: int | str | None = None,
    progress: Progress = False,
) -> SubsetPath:
    """The best subset of every size up to `max_k`, from one search.

    Parameters
    ----------
    max_k : int, optional
        By default every size for up to 64 columns, and otherwise 30. With no more rows (m) than
        columns (p), the default is also at most m / log(p).
    criterion : {"bic", "ebic", "cp", "adjusted_r2", "cv"}, optional
        What chooses the size: BIC, or extended BIC if there are no more rows than columns.
    folds : int
        For cross-validation, which repeats the search in each fold. The folds share a second
        `time_limit`.

    The others are as for `best_subset`. `time_limit` is for all sizes together.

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
    data, request = checked(
        X,
        y,
        intercept=intercept,
        weights=weights,
        ridge=ridge,
        force=force,
        exclude=exclude,
        group_dummies=group_dummies,
        n_best=n_best,
        time_limit=time_limit,
        tol=tol,
        seed=seed,
    )
    if criterion == "cv":
        refuse_placed(request.values, "Cross-validation")
    with listening(progress) as listener:
        solver = Solver(data, request, meter := Meter(listener))
        problem, rows = solver.standard.problem, solver.rows
        usual = "ebic" if np.count_nonzero(~request.excluded) >= rows else "bic"
        if criterion == "cp" and problem.starts[-1] > 4 * problem.room:
            chosen("cp", np.full(1, np.nan))
        length = max_k or _default_length(problem.count, problem.forced, rows)
        fits = solver.solve("max_k" if max_k else None, length, path=True)
        notes, sizes = list(solver.notes), np.array([fit.k for fit in fits])
        rss, freedom = np.transpose(solver.figures)
        figures: dict[str, Any] = information(
            solver.held, sizes, rss, freedom, rows, solver.standard.y_length
        )
        replay, figures["cv"] = Replay(request, solver.standard.lengths, folds), None
        if criterion == "cv":
            try:
                if not solver.interrupted:
                    figures["cv"] = cross_validation(request, sizes, replay.lengths, folds, meter)
            except KeyboardInterrupt:
                pass
    if criterion in ("cv", "cp") and (
        figures[criterion] is None or np.isnan(figures[criterion]).all()
    ):
        cause = "Cross-validation was interrupted" if criterion == "cv" else "This data gives no Cp"
        notes.append(noted(f"{cause}, so the size was chosen by {usual!r}."))
        criterion = None
    criterion = criterion or usual
    best = fits[chosen(criterion, figures[criterion])]
    if sizes[-1] == length < problem.count:
        if best is fits[-1]:
            notes.append("The chosen size is the largest that was tried. Raise max_k.")
        elif max_k is None:
            notes.append(f"Sizes above {length:,} were not tried. Give max_k to go further.")
    certificate = _path_certificate(fits)
    if any(f.certificate.status == "unfinished" for fit in fits for f in (fit, *fit.runners_up)):
        late = "" if certificate.status == "unfinished" else "The runners-up are not all proven. "
        warn(late + certificate.claim, ConvergenceWarning)
    return SubsetPath(
        fits=fits,
        sizes=sizes,
        rss=np.array([fit.rss for fit in fits]),
        r2=np.array([fit.r2 for fit in fits]),
        **figures,
        criterion=criterion,
        k=best.k,
        support=best.support,
        support_names=best.support_names,
        coef=best.coef,
        intercept=best.intercept,
        replay=replay,
        certificate=certificate,
        **common_fields(data.labels, notes),
    )


def _default_length(count: int, forced: int, rows: int) -> int:
    free = count - forced
    length = free if free <= _WHOLE_PATH else _DEFAULT_LENGTH
    if count >= rows and free > 2:  # beyond this, noise fits so well that every criterion takes it
        length = min(length, max(int((rows - forced) / math.log(free)), 1))
    return max(forced + length, 1)


def _path_certificate(fits: tuple[SubsetResult, ...]) -> Certificate:
    """That of the least certain fit, for the path as a whole."""
    order = ("optimal", "converged", "unfinished")
    worst = max(fits, key=lambda f: (order.index(f.certificate.status), f.certificate.gap))
    certificates, whole = [fit.certificate for fit in fits], worst.certificate
    tolerance = max(c.tolerance for c in certificates)
    claim = f"At each size, no subset has an objective lower by more than {tolerance:.1g} of it."
    if unproven := [fit.k for fit in fits if fit.certificate.status != "optimal"]:
        claim = (
            f"Proven optimal at {len(fits) - len(unproven):,} of {counted(len(fits), 'size')}, but "
            f"not at {listing(unproven)}. The least certain is size {worst.k:,}. {whole.claim}"
        )
    return replace(
        whole,
        claim=claim,
        error=max(c.error for c in certificates),
        tolerance=tolerance,
        method=max((c.method for c in certificates), key=len),
        objective=None,
        lower_bound=None,
        gap=max(c.gap or 0.0 for c in certificates),
    )
