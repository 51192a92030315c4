"""`BestSubsetRegression`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import base
from sklearn.utils.validation import check_is_fitted

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._subset.api import best_subset, subset_path
from dyads.estimators._shell import (
    NUMBERS,
    Shell,
    checked_weights,
    named_table,
    seed_from,
    validated,
)


class BestSubsetRegression(Shell, base.RegressorMixin, base.BaseEstimator):
    """Least squares on the best few features, by `dyads.best_subset` or `dyads.subset_path`.

    Parameters
    ----------
    k : int, optional
        How many features. By default `criterion` chooses among the sizes up to `max_k`.
    fit_intercept : bool
    max_k, criterion, ridge, force, exclude, time_limit, tol
        As for `dyads.subset_path`.
    random_state : int or RandomState, optional
        None means the seed 0.

    Attributes
    ----------
    coef_ : (n_features,) array
        Zero off the support.
    intercept_ : float
    support_ : (n_features,) array of bool
        Which features were chosen.
    result_ : SubsetResult, or SubsetPath if `k` is None

    Examples
    --------
    >>> from dyads.estimators import BestSubsetRegression
    >>> X = [[1, 0, 2], [0, 1, 2], [2, 1, 7], [3, 5, 9], [4, 1, 8]]
    >>> BestSubsetRegression(k=2).fit(X, [1.1, -1, 1, -2, 2.9]).support_
    array([ True,  True, False])
    """

    def __init__(
        self,
        k: int | None = None,
        *,
        max_k: int | None = None,
        criterion: str | None = None,
        fit_intercept: bool = True,
        ridge: float = 0.0,
        force: Any = (),
        exclude: Any = (),
        time_limit: float | None = 60.0,
        tol: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.k, self.max_k, self.criterion = k, max_k, criterion
        self.fit_intercept, self.ridge = fit_intercept, ridge
        self.force, self.exclude = force, exclude
        self.time_limit, self.tol, self.random_state = time_limit, tol, random_state

    def fit(self, X: Any, y: Any, weights: Any = None) -> Self:
        """Choose the features and fit them.

        `weights` are relative. Unlike a ``sample_weight`` of 2, a weight of 2 does not count as
        two rows when the size is chosen.
        """
        values, y = validated(self, X, y, **NUMBERS, y_numeric=True, ensure_min_samples=2)
        table, given = named_table(self, X, values), self.get_params()
        k, path = given.pop("k"), {name: given.pop(name) for name in ("max_k", "criterion")}
        given["intercept"] = given.pop("fit_intercept")
        given["seed"] = seed_from(given.pop("random_state"))
        given["weights"] = checked_weights(weights, len(y))
        if k is None:
            fit: Any = replace(subset_path(table, y, **path, **given), replay=None)
        elif unused := [name for name, value in path.items() if value is not None]:
            raise InputError(f"k fixes the size, so leave out either it or {unused[0]}.")
        else:
            fit = best_subset(table, y, k, **given)
        self.result_, self.coef_, self.intercept_ = fit, fit.coef, fit.intercept
        self.support_ = np.isin(np.arange(len(fit.coef)), fit.support)
        return self

    def predict(self, X: Any) -> Array:
        """The fit at new rows."""
        check_is_fitted(self)
        return self.result_.predict(validated(self, X, **NUMBERS, reset=False))
