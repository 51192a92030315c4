"""`LinearRegression`."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from joblib import effective_n_jobs
from sklearn import linear_model
from threadpoolctl import threadpool_limits

from dyads._base.arrays import Array
from dyads._data.alignment import require_same_index
from dyads._data.table import Table
from dyads._lstsq.solution import LstsqAnswer
from dyads._regression.api import regress, regress_each
from dyads.estimators._shell import (
    NUMBERS,
    Shell,
    all_finite,
    check_options,
    checked_weights,
    named_table,
    ready,
    refusal,
    validated,
)


class LinearRegression(Shell, linear_model.LinearRegression):
    """``sklearn.linear_model.LinearRegression``, fitted by `dyads.regress`.

    Attributes
    ----------
    result_ : RegressionResult
        A tuple of them, one for each target, if y has several columns.

    Examples
    --------
    >>> from dyads.estimators import LinearRegression
    >>> model = LinearRegression().fit([[0], [1], [2], [3]], [1, 2, 5, 8])
    >>> model.coef_, model.result_.std_errors.round(3)
    (array([2.4]), array([0.346]))
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the weighted squared error. Of several solutions, take the shortest."""
        changed = check_options(self, ("fit_intercept", "copy_X", "tol", "n_jobs", "positive"))
        kinds = NUMBERS | {"accept_sparse": False} if self.positive else NUMBERS
        require_same_index(X, y=y, sample_weight=sample_weight)
        values: Any = ready(self, X)
        y = y.to_numpy() if hasattr(y, "iloc") and y.ndim == 1 and y.dtype == float else y
        if not (
            all_finite(values, y) and y.size and y.shape[:1] == values.shape[:1] and y.ndim < 3
        ):
            values, y = validated(self, X, y, **kinds, y_numeric=True, multi_output=True)
        dense, tol = not sp.issparse(values), self.tol if "tol" in changed else 0
        if dense and tol and tol > type(self)().tol:
            raise refusal(self, "tol")
        weights, table = (
            checked_weights(sample_weight, values.shape[0]),
            named_table(self, X, values),
        )
        targets = (y.toarray() if sp.issparse(y) else np.array(y)).reshape(values.shape[0], -1)
        for name in "result_", "_results", "_inverse_factor":
            self.__dict__.pop(name, None)
        with threadpool_limits(effective_n_jobs(self.n_jobs)) if self.n_jobs else nullcontext():
            if self.positive:
                coef, levels = self._fit_positive(table, targets, weights)
            else:
                coef, levels = self._fit_free(
                    table, targets, weights, None if dense else tol or None
                )
        coef, levels = np.array(coef, values.dtype, order="C"), np.array(levels, values.dtype)
        self.coef_: Array = coef[0] if y.ndim == 1 else coef
        self.intercept_ = (levels[0] if y.ndim == 1 else levels) if self.fit_intercept else 0.0
        return self

    def predict(self, X: Any) -> Any:
        """``X @ coef_.T + intercept_``."""
        if hasattr(self, "coef_") and all_finite(values := ready(self, X, reset=False)):
            return values @ self.coef_.T + self.intercept_
        return super().predict(X)

    def _fit_positive(self, table: Table, targets: Array, weights: Array | None) -> tuple[Any, Any]:
        fit = partial(regress, table, weights=weights, intercept=self.fit_intercept, positive=True)
        fits = tuple(map(fit, targets.T))
        self.result_, self.rank_ = fits if len(fits) > 1 else fits[0], fits[0].rank
        return [each.coef for each in fits], [each.intercept for each in fits]

    def _fit_free(
        self, table: Table, targets: Array, weights: Array | None, tol: float | None
    ) -> tuple[Any, Any]:
        answer, results = regress_each(table, targets, weights, self.fit_intercept, tol)
        self.rank_ = answer.factors.decision.rank
        self._results: Callable[[], tuple[Any, ...]] = results
        if weights is not None or not self.fit_intercept:  # these read X, which may change later
            _ = self.result_
        if not sp.issparse(table.values) and answer.factors.root is not None:
            self._inverse_factor = _inverse_factor(answer, weights), min(table.shape)
        return answer.x.T, answer.intercept

    def __getattr__(self, name: str) -> Any:
        """The statistics can take longer than the fit, so they wait until read."""
        if name != "result_" or "_results" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        fits = self._results()
        self.result_ = fits if len(fits) > 1 else fits[0]
        self.__dict__.pop("_results", None)
        return self.result_

    def __getstate__(self) -> dict[str, Any]:
        getattr(self, "result_", None)
        return super().__getstate__()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self.positive
        return tags

    @property
    def singular_(self) -> Array:
        """Of the centred and weighted X, if it was dense. Those past `rank_` are zero."""
        K, count = self._inverse_factor
        values = np.zeros(count, self.coef_.dtype)
        values[: K.shape[1]] = 1 / np.linalg.svdvals(np.asarray(K))[::-1]
        return values


def _inverse_factor(answer: LstsqAnswer, weights: Array | None) -> Array:
    """K with X K orthonormal, whose singular values are the reciprocals of X's.

    Its longest rows come first, which keeps the digits of the small values.
    """
    assert answer.factors.root is not None
    K = answer.factors.root / answer.problem.lengths[:, None]
    K /= 1 if weights is None else np.sqrt(weights[weights > 0].mean())
    return K[np.argsort(-np.abs(K).max(axis=1, initial=0))]
