"""`PCA`."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn import decomposition
from sklearn.utils.validation import check_is_fitted

from dyads._base.arrays import Array
from dyads._pca.api import pca
from dyads.estimators._shell import (
    NUMBERS,
    SHARED,
    Shell,
    check_options,
    named_table,
    noting_effort,
    refusal,
    require_count,
    solver_options,
    validated,
)


class PCA(Shell, decomposition.PCA):
    """``sklearn.decomposition.PCA``, fitted by `dyads.pca`. It also takes NaN, as a gap.

    Attributes
    ----------
    result_ : PCAResult

    Examples
    --------
    >>> from dyads.estimators import PCA
    >>> model = PCA(n_components=1).fit([[1, 2], [2, 4], [3, 6]])
    >>> model.explained_variance_.round(6), model.result_.certificate.status
    (array([5.]), 'optimal')
    """

    _gaps = True

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of X. `y` is not used."""
        check_options(self, (*SHARED, "copy", "whiten", "svd_solver"))
        if self.n_components in ("mle", 0):
            raise refusal(self, "n_components")
        values = validated(self, X, **NUMBERS, ensure_all_finite=False, ensure_min_samples=2)
        size, most = self.n_components, min(values.shape)
        if size is None:  # scikit-learn's ARPACK leaves out the last component
            arpack = ("arpack", "auto") if sp.issparse(values) else ("arpack",)
            size = max(most - (self.svd_solver in arpack), 1)
        require_count(size, most)
        wanted: Any = {"k": size} if isinstance(size, Integral) else {"variance": size}
        solver = solver_options(self, self.svd_solver)
        fit = pca(named_table(self, X, values), **wanted, whiten=self.whiten, **solver)
        self.result_ = noting_effort(self, fit)
        self.n_samples_, self.n_components_ = values.shape[0], fit.k
        self.components_, self.mean_ = fit.components.copy(), fit.mean.copy()
        self.explained_variance_, self.explained_variance_ratio_ = fit.variances, fit.variance_ratio
        self.singular_values_ = fit.standard_deviations * (self.n_samples_ - 1) ** 0.5
        left_over = np.nansum(fit.residual) / (self.n_samples_ - 1)
        self.noise_variance_ = left_over / (most - fit.k) if fit.k < most else 0.0
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Find the components of X, and return its scores."""
        return self.fit(X).result_.scores.copy()

    def transform(self, X: Any) -> Array:
        """The scores of new rows, along `components_` as they now stand."""
        check_is_fitted(self)
        values = validated(self, X, **NUMBERS, ensure_all_finite=False, reset=False)
        fit, axes = self.result_, self.components_.T
        if fit.whiten:
            axes = axes * np.hypot.reduce(fit.projection, axis=0)[: axes.shape[1]]
        return replace(fit, mean=self.mean_, projection=axes).transform(values)
