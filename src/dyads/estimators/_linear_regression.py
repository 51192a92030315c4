"""`LinearRegression`."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from joblib import effective_n_jobs
from sklearn import linear_model
from threadpoolctl import threadpool_limits

from dyads._base.arrays import Array
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._data.pairing import relative_weights
from dyads._linalg.factors import descending_eigh
from dyads._linalg.qr import triangular_factor
from dyads._matrices.centring import centred, measure_columns
from dyads._matrices.intake import scanned, storage_of
from dyads._regression.api import regress
from dyads.estimators._shell import (
    NUMBERS,
    Shell,
    check_options,
    checked_weights,
    named_table,
    refusal,
    validated,
)

_GRAM_CONDITION = 1e4  # up to here, a Gram matrix gives the smallest singular value to 8 digits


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
        changed = check_options(self, ("fit_intercept", "copy_X", "tol", "n_jobs"))
        values, y = validated(self, X, y, **NUMBERS, y_numeric=True, multi_output=True)
        dense, tol = not sp.issparse(values), self.tol if "tol" in changed else 0
        if dense and tol and tol > type(self)().tol:
            raise refusal(self, "tol")
        weights = checked_weights(sample_weight, values.shape[0])
        given: Any = {"intercept": self.fit_intercept, "tol": None if dense else tol or None}
        table, targets = named_table(self, X, values), y.toarray() if sp.issparse(y) else y
        with threadpool_limits(self.n_jobs and effective_n_jobs(self.n_jobs)):
            fits = tuple(
                regress(table, target, weights=weights, **given)
                for target in targets.reshape(len(targets), -1).T
            )
            self._factor = self._square_root(values, weights, fits[0].condition) if dense else None
        self.result_, self.rank_ = fits if len(fits) > 1 else fits[0], fits[0].rank
        coef: Array = np.array([fit.coef for fit in fits], values.dtype)
        levels = np.array([fit.intercept for fit in fits], values.dtype)
        self.coef_: Array = coef[0] if y.ndim == 1 else coef
        self.intercept_ = (levels[0] if y.ndim == 1 else levels) if self.fit_intercept else 0.0
        return self

    @property
    def singular_(self) -> Array:
        """Of the centred and weighted X, if it was dense. Those past `rank_` are zero."""
        if getattr(self, "_factor", None) is None:
            raise AttributeError("singular_ is known only after a fit to dense data.")
        values = np.linalg.svdvals(np.asarray(self._factor)).astype(self.coef_.dtype)
        values[self.rank_ :] = 0
        return values

    def _square_root(self, X: Array, weights: Array | None, condition: float) -> Array:
        """A small square matrix with the singular values of the centred and weighted X."""
        storage, labels = storage_of(X), Labels()
        relative = None if weights is None else relative_weights(weights, labels)
        if self.fit_intercept:
            A = centred(measure_columns(storage, relative, labels, Meter()), None, labels, Meter())
        else:
            A = scanned(storage, labels, Meter())
        A = A if weights is None else A.weighted(weights)
        if len(X) < X.shape[1] or not condition < _GRAM_CONDITION:
            return A.in_user_units(triangular_factor(A if len(X) >= X.shape[1] else A.T))
        lengths = np.sqrt(A.gram.diagonal())  # taken out, so that a small column keeps its digits
        divisors = np.where(lengths > 0, lengths, 1)
        values, vectors = descending_eigh(A.gram / np.outer(divisors, divisors))
        values[values < values[0] / (4 * _GRAM_CONDITION**2)] = 0
        return A.in_user_units((vectors * np.sqrt(values)).T * lengths)
