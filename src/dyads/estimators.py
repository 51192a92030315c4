"""scikit-learn estimators over the functions of dyads. Each keeps the whole answer in `result_`.

`PCA`, `TruncatedSVD` and `LinearRegression` extend scikit-learn's classes of the same names and
replace the fitting, so they have its arguments, attributes and methods.
"""

from collections.abc import Collection
from dataclasses import replace
from numbers import Integral
from typing import Any, Self, TypeVar

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from dyads._base.arguments import row_weights
from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labelled, Labels
from dyads._base.progress import Meter
from dyads._base.result import Result
from dyads._completion.api import complete
from dyads._linalg.factors import descending_eigh
from dyads._linalg.qr import triangular_factor
from dyads._lstsq.api import regress
from dyads._matrices.centring import centred, measure_columns
from dyads._matrices.intake import scanned, storage_of
from dyads._pca.api import pca
from dyads._subset.api import best_subset, subset_path
from dyads._svd.api import svd

try:
    from joblib import effective_n_jobs
    from sklearn import base, decomposition, linear_model
    from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data
except ImportError as error:
    raise ImportError("dyads.estimators needs scikit-learn 1.7 or later. Install it.") from error

__all__ = ["PCA", "BestSubsetRegression", "LinearRegression", "LowRankImputer", "TruncatedSVD"]

Answer = TypeVar("Answer", bound=Result)

_NUMBERS = {"dtype": [np.float64, np.float32], "accept_sparse": ("csr", "csc")}
_METHODS = {"full": "direct", "covariance_eigh": "gram", "arpack": "lanczos"}
_EFFORT = ("n_iter", "iterated_power", "n_oversamples")
_SHARED = ("n_components", "tol", "random_state", "power_iteration_normalizer", *_EFFORT)
_REMEDIES = {
    "n_components": "Give a count or a share of the variance. dyads.choose_rank suggests a count.",
    "power_iteration_normalizer": "dyads always orthogonalises, as 'QR' does. Leave it out.",
    "positive": "Use scikit-learn's LinearRegression, or scipy.optimize.nnls.",
    "tol": "On dense data it would drop small singular values, and dyads drops only rounding "
    "noise. Leave it out, or shrink with dyads.regress(X, y, ridge=...).",
}
_GRAM_CONDITION = 1e4  # up to here, a Gram matrix gives the smallest singular value to 8 digits


class _Shell:
    """What the five have in common."""

    _gaps, _sparse = False, True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.array_api_support = False
        tags.input_tags.allow_nan, tags.input_tags.sparse = self._gaps, self._sparse
        if tags.transformer_tags is not None:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class PCA(_Shell, decomposition.PCA):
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
        _check_options(self, (*_SHARED, "copy", "whiten", "svd_solver"))
        if self.n_components in ("mle", 0):
            raise _refusal(self, "n_components")
        values = validate_data(self, X, **_NUMBERS, ensure_all_finite=False, ensure_min_samples=2)
        size, most = self.n_components, min(values.shape)
        if size is None:  # scikit-learn's ARPACK leaves out the last component
            arpack = ("arpack", "auto") if sp.issparse(values) else ("arpack",)
            size = max(most - (self.svd_solver in arpack), 1)
        _require_count(size, most)
        wanted: Any = {"k": size} if isinstance(size, Integral) else {"variance": size}
        solver = _solver_options(self, self.svd_solver)
        fit = pca(_named(self, X, values), **wanted, whiten=self.whiten, **solver)
        self.result_ = _noting_effort(self, fit)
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
        values = validate_data(self, X, **_NUMBERS, ensure_all_finite=False, reset=False)
        fit, axes = self.result_, self.components_.T
        if fit.whiten:
            axes = axes * np.hypot.reduce(fit.projection, axis=0)[: axes.shape[1]]
        return replace(fit, mean=self.mean_, projection=axes).transform(values)


class TruncatedSVD(_Shell, decomposition.TruncatedSVD):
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
        _check_options(self, (*_SHARED, "algorithm"))
        values = validate_data(self, X, **_NUMBERS, ensure_all_finite=False)
        _require_count(self.n_components, values.shape[1])
        k, solver = min(self.n_components, values.shape[0]), _solver_options(self, self.algorithm)
        self.result_ = fit = _noting_effort(self, svd(_named(self, X, values), k, **solver))
        self.components_, self.singular_values_, scores = fit.Vt.copy(), fit.s, fit.U * fit.s
        spread = measure_columns(storage_of(values)[0], None, Labels(), Meter()).spread
        self.explained_variance_ = scores.var(axis=0, dtype=np.float64).astype(scores.dtype)
        self.explained_variance_ratio_ = self.explained_variance_ / (float(spread @ spread) or 1)
        return scores


class LinearRegression(_Shell, linear_model.LinearRegression):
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
        changed = _check_options(self, ("fit_intercept", "copy_X", "tol", "n_jobs"))
        values, y = validate_data(self, X, y, **_NUMBERS, y_numeric=True, multi_output=True)
        dense, tol = not sp.issparse(values), self.tol if "tol" in changed else 0
        if dense and tol and tol > type(self)().tol:
            raise _refusal(self, "tol")
        weights = _weights(sample_weight, values.shape[0])
        given: Any = {"intercept": self.fit_intercept, "tol": None if dense else tol or None}
        table, targets = _named(self, X, values), y.toarray() if sp.issparse(y) else y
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
        storage, labels = storage_of(X)
        relative = None if weights is None else row_weights(weights, len(X), labels)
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


class BestSubsetRegression(_Shell, base.RegressorMixin, base.BaseEstimator):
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
        values, y = validate_data(self, X, y, **_NUMBERS, y_numeric=True, ensure_min_samples=2)
        table, given = _named(self, X, values), self.get_params()
        k, path = given.pop("k"), {name: given.pop(name) for name in ("max_k", "criterion")}
        given["intercept"] = given.pop("fit_intercept")
        given["seed"] = _seed(given.pop("random_state"))
        given["weights"] = _weights(weights, len(y))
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
        return self.result_.predict(validate_data(self, X, **_NUMBERS, reset=False))


class LowRankImputer(_Shell, base.OneToOneFeatureMixin, base.TransformerMixin, base.BaseEstimator):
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
        table, given = _named(self, X, self._values(X, reset=True)), self.get_params()
        self.result_ = complete(table, seed=_seed(given.pop("random_state")), **given)
        self.rank_ = self.result_.rank
        return self

    def transform(self, X: Any) -> Array:
        """X with its gaps filled. Each row is filled from its own cells and the fitted columns."""
        check_is_fitted(self)
        values = self._values(X, reset=False)
        return self.result_.transform(values) if np.isnan(values).any() else values.copy()

    def _values(self, X: Any, reset: bool) -> Array:
        dtype = _NUMBERS["dtype"]
        return validate_data(self, X, dtype=dtype, ensure_all_finite="allow-nan", reset=reset)


def _check_options(estimator: Any, honoured: Collection[str]) -> dict[str, Any]:
    """The options that are not at their defaults. Any that dyads does not know is refused."""
    estimator._validate_params()
    changed = _changed(estimator)
    for name, value in changed.items():
        if name not in honoured or (name == "power_iteration_normalizer" and value != "QR"):
            raise _refusal(estimator, name)
    return changed


def _changed(estimator: Any) -> dict[str, Any]:
    original = next(kind for kind in type(estimator).__mro__ if kind.__module__ == __name__)
    defaults = original().get_params()
    values = {name: getattr(estimator, name) for name in defaults}
    return {name: value for name, value in values.items() if value != defaults[name]}


def _refusal(estimator: Any, name: str) -> InputError:
    remedy = _REMEDIES.get(name, "Leave it out.")
    return InputError(f"dyads cannot honour {name}={getattr(estimator, name)!r}. {remedy}")


def _require_count(count: float, most: int) -> None:
    if count > most:
        raise InputError(
            f"n_components={count} is more than this data has. Ask for {most} or fewer."
        )


def _solver_options(estimator: Any, solver: str) -> dict[str, Any]:
    method, seed = _METHODS.get(solver, "auto"), _seed(estimator.random_state)
    return {"method": method, "tol": estimator.tol or None, "seed": seed}


def _noting_effort(estimator: Any, fit: Answer) -> Answer:
    """These options buy accuracy, and a converged answer has all that they could buy."""
    asked = [f"{name}={value}" for name, value in _changed(estimator).items() if name in _EFFORT]
    if not asked:
        return fit
    note = (
        f"The accuracy that {' and '.join(asked)} would buy was met by solving to the tolerance "
        f"{fit.certificate.tolerance:g}."
    )
    return replace(fit, notes=(*fit.notes, note))


def _seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, Integral):
        return int(random_state or 0)
    return int(check_random_state(random_state).randint(2**31 - 1))


def _named(estimator: Any, X: Any, values: Any) -> Labelled:
    """The checked numbers, with the feature names and the frame library for `result_`."""
    if not hasattr(estimator, "feature_names_in_"):
        return Labelled(values, Labels())
    library = type(X).__module__.partition(".")[0]
    names, known = tuple(estimator.feature_names_in_), library in ("pandas", "polars", "pyarrow")
    return Labelled(values, Labels(column_names=names, library=library if known else None))


def _weights(sample_weight: Any, rows: int) -> Array | None:
    """Checked, but not rescaled."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight)
    weights = weights if weights.ndim else np.full(rows, weights)
    row_weights(weights, rows, Labels())
    return np.asarray(weights, np.float64)
