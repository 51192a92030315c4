"""`LowRankImputer`."""

from typing import Any, Self

import numpy as np
from sklearn import base
from sklearn.utils.validation import check_is_fitted

from dyads._base.arrays import Array
from dyads._completion.api import complete
from dyads.estimators._shell import NUMBERS, Shell, named_table, seed_from, validated


class LowRankImputer(Shell, base.OneToOneFeatureMixin, base.TransformerMixin, base.BaseEstimator):
    """Fill the NaN of a dense table with `dyads.complete`. Observed cells are kept.

    Parameters
    ----------
    rank, shrink, tol, max_passes
        As for `dyads.complete`.
    holdout : float
        The share of cells on which a second fit estimates the error. By default none.
    random_state : int or RandomState, optional
        None means the seed 0.

    Attributes
    ----------
    rank_ : int
    result_ : CompletionResult

    Examples
    --------
    >>> from dyads.estimators import LowRankImputer
    >>> nan = float("nan")
    >>> imputer = LowRankImputer().fit([[1, 2, 3], [2, 4, nan], [3, nan, 9]])
    >>> imputer.transform([[nan, 10, 15]]).round(6)
    array([[ 5., 10., 15.]])
    """

    _gaps, _sparse = True, False

    def __init__(
        self,
        rank: int | str = "auto",
        *,
        shrink: bool | str = "auto",
        holdout: float = 0.0,
        tol: float | None = None,
        max_passes: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.rank, self.shrink, self.holdout = rank, shrink, holdout
        self.tol, self.max_passes, self.random_state = tol, max_passes, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns' factors from X. `y` is not used."""
        table, given = named_table(self, X, self._values(X, reset=True)), self.get_params()
        self.result_ = complete(table, seed=seed_from(given.pop("random_state")), **given)
        self.rank_ = self.result_.rank
        return self

    def transform(self, X: Any) -> Array:
        """X with its gaps filled. Each row is filled from its own cells and the fitted columns."""
        check_is_fitted(self)
        values = self._values(X, reset=False)
        return self.result_.transform(values) if np.isnan(values).any() else values.copy()

    def _values(self, X: Any, reset: bool) -> Array:
        dtype = NUMBERS["dtype"]
        return validated(self, X, dtype=dtype, ensure_all_finite="allow-nan", reset=reset)
