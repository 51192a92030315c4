"""`TruncatedSVD`."""

from typing import Any

import numpy as np
from sklearn import decomposition

from dyads._base.arrays import Array
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._matrices.centring import measure_columns
from dyads._matrices.intake import storage_of
from dyads._svd.api import svd
from dyads.estimators._shell import (
    SHARED,
    Shell,
    check_options,
    named_table,
    noting_effort,
    require_count,
    solver_options,
    validated_numbers,
)


class TruncatedSVD(Shell, decomposition.TruncatedSVD):
    """``sklearn.decomposition.TruncatedSVD``, fitted by `dyads.svd`.

    Attributes
    ----------
    result_ : SVDResult

    Examples
    --------
    >>> from dyads.estimators import TruncatedSVD
    >>> TruncatedSVD(n_components=1).fit([[3, 0], [0, -4], [0, 0]]).singular_values_
    array([4.])
    """

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Find the leading singular vectors of X, and return its coordinates along them."""
        changed = check_options(self, (*SHARED, "algorithm"))
        values = validated_numbers(self, X)
        require_count(self.n_components, values.shape[1])
        k, solver = min(self.n_components, values.shape[0]), solver_options(self, self.algorithm)
        self.result_ = fit = noting_effort(changed, svd(named_table(self, X, values), k, **solver))
        self.components_, self.singular_values_, scores = fit.Vt.copy(), fit.s, fit.U * fit.s
        spread = measure_columns(storage_of(values), None, Labels(), Meter()).spread
        self.explained_variance_ = scores.var(axis=0, dtype=np.float64).astype(scores.dtype)
        self.explained_variance_ratio_ = self.explained_variance_ / (float(spread @ spread) or 1)
        return scores
