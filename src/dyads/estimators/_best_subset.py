"""`BestSubsetRegression`."""

from dataclasses import replace
from typing import Any, Self

import narwhals as nw
import numpy as np
from sklearn import base
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._data.alignment import require_same_index
from dyads._subset.api import best_subset, subset_path
from dyads.estimators._shell import (
    NUMBERS,
    Shell,
    checked_weights,
    named_table,
    seed_from,
    validated,
)


class BestSubsetRegression(Shell, SelectorMixin, base.RegressorMixin, base.BaseEstimator):
    """Least squares on the best few features, by `dyads.best_subset` or `dyads.subset_path`.

    It is also a feature selector, with `get_support` and `transform`. X may be a frame with text
    or categories, which become dummies.

    Parameters
    ----------
    k : int, optional
        How many features. By default `criterion` chooses among the sizes up to `max_k`.
    fit_intercept : bool
    max_k, criterion, ridge, positive, force, exclude, group_dummies, time_limit, tol
        As for `dyads.subset_path`.
    random_state : int or RandomState, optional
        None means the seed 0.

    Attributes
    ----------
    coef_ : array
        One for each number and each dummy, as ``result_.column_names`` lists them. Zero off the
        support.
    intercept_, ridge_ : float
    support_ : (n_features,) array of bool
        Which features were chosen. A text column is, if any of its dummies is.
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
        ridge: float | str = 0.0,
        positive: bool = False,
        force: Any = (),
        exclude: Any = (),
        group_dummies: bool = False,
        time_limit: float | str | None = "auto",
        tol: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.k, self.max_k, self.criterion = k, max_k, criterion
        self.fit_intercept, self.ridge, self.positive = fit_intercept, ridge, positive
        self.force, self.exclude, self.group_dummies = force, exclude, group_dummies
        self.time_limit, self.tol, self.random_state = time_limit, tol, random_state

    def fit(self, X: Any, y: Any, weights: Any = None) -> Self:
        """Choose the features and fit them.

        `weights` are relative. Unlike a ``sample_weight`` of 2, a weight of 2 does not count as
        two rows when the size is chosen.
        """
        require_same_index(X, y=y, weights=weights)
        if mixed := _holds_categories(X):
            table, y = validated(self, X, y, skip_check_array=True)
            y = column_or_1d(y, warn=True)
        else:
            values, y = validated(self, X, y, **NUMBERS, y_numeric=True, ensure_min_samples=2)
            table = named_table(self, X, values)
        given = self.get_params()
        k, path = given.pop("k"), {name: given.pop(name) for name in ("max_k", "criterion")}
        given["intercept"] = given.pop("fit_intercept")
        given["seed"] = seed_from(given.pop("random_state"))
        given["weights"] = checked_weights(weights, len(y))
        if k is None:
            self.result_: Any = replace(subset_path(table, y, **path, **given), replay=None)
        elif unused := [name for name, value in path.items() if value is not None]:
            raise InputError(f"k fixes the size, so leave out either it or {unused[0]}.")
        else:
            self.result_ = best_subset(table, y, k, **given)
        fit = self.result_.best() if k is None else self.result_
        self.coef_, self.intercept_, self.ridge_ = fit.coef, fit.intercept, fit.ridge
        self.support_ = np.isin(np.arange(len(fit.coef)), fit.support)
        if mixed:
            chosen = set(map(str, fit.schema.behind(fit.support).columns))
            self.support_ = np.array([str(name) in chosen for name in nw.from_native(X).columns])
        return self

    def predict(self, X: Any) -> Array:
        """The fit at new rows."""
        check_is_fitted(self)
        fit = self.result_.best() if hasattr(self.result_, "best") else self.result_
        as_given = _holds_categories(X) or bool(fit.schema.levels)
        return fit.predict(validated(self, X, **NUMBERS, reset=False, skip_check_array=as_given))

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_


def _holds_categories(X: Any) -> bool:
    frame = nw.from_native(X, pass_through=True, eager_only=True)
    kinds = frame.schema.dtypes() if isinstance(frame, nw.DataFrame) else ()
    return any(kind in (nw.String, nw.Categorical, nw.Enum) for kind in kinds)
