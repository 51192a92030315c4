"""`PCA`."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn import decomposition
from sklearn.utils.validation import check_is_fitted

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.notes import taking_notes
from dyads._data.table import Table
from dyads._linalg.tall import copied
from dyads._pca.api import pca
from dyads._rank.minka import most_probable_rank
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
        changed = check_options(self, (*SHARED, "copy", "whiten", "svd_solver"))
        values = validated_numbers(self, X, least_rows=2)
        table, size, most = named_table(self, X, values), self.n_components, min(values.shape)
        solver = solver_options(self, self.svd_solver)
        if size is None:  # scikit-learn's ARPACK leaves out the last component
            arpack = ("arpack", "auto") if sp.issparse(values) else ("arpack",)
            size = max(most - (self.svd_solver in arpack), 1)
        elif size == "mle":
            size = self._most_probable(table, solver)
        require_count(size, most)
        wanted: Any = {"k": max(size, 1)} if isinstance(size, Integral) else {"variance": size}
        fit = pca(table, **wanted, whiten=self.whiten, **solver)
        self.result_, k = noting_effort(changed, fit), fit.k if size else 0
        self.n_samples_, self.n_components_ = values.shape[0], k
        self.components_, self.mean_ = fit.components[:k].copy(), fit.mean.copy()
        self.explained_variance_ = fit.variances[:k]
        self.explained_variance_ratio_ = fit.variance_ratio[:k]
        self.singular_values_ = fit.standard_deviations[:k] * (self.n_samples_ - 1) ** 0.5
        unexplained = np.nansum(fit.residual) if fit.gap_model else fit.residual.sum()
        left_over = unexplained / (self.n_samples_ - 1) + fit.variances[k:].sum()
        self.noise_variance_ = left_over / (most - k) if k < most else 0.0
        return self

    def _most_probable(self, table: Table, solver: dict[str, Any]) -> int:
        m, n = table.shape
        if m < n:
            raise InputError(
                "n_components='mle' is only supported if n_samples >= n_features. "
                "dyads.choose_rank suggests a count for any shape."
            )
        with taking_notes(warns=False):
            whole = pca(table, n, **solver)
        if whole.rank < n:  # that model has no noise at all
            return max(whole.rank, 1)
        shares = (whole.standard_deviations.astype(float) / whole.standard_deviations[0]) ** 2
        return most_probable_rank(shares, m)

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Find the components of X, and return its scores."""
        return copied(self.fit(X).result_.scores[:, : self.n_components_])

    def transform(self, X: Any) -> Array:
        """The scores of new rows, along `components_` as they now stand."""
        check_is_fitted(self)
        values = validated_numbers(self, X, reset=False)
        fit, axes = self.result_, self.components_.T
        if not axes.size:
            return np.empty((values.shape[0], 0), values.dtype)
        if fit.whiten:
            axes = axes * np.hypot.reduce(fit.projection, axis=0)[: axes.shape[1]]
        return replace(fit, mean=self.mean_, projection=axes).transform(values)
