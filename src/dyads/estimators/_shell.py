"""What the estimators have in common."""

import io
import math
from collections.abc import Collection
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.validation import check_random_state, validate_data

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._data.convert import as_array, is_plain
from dyads._data.frames import frame_numbers
from dyads._data.pairing import weighted
from dyads._data.table import Table
from dyads._persist.archive import read_model, write_model
from dyads._results.result import Result, with_notes, without_rows

Answer = TypeVar("Answer", bound=Result)

_FLOATS = [np.dtype(np.float64), np.dtype(np.float32)]
NUMBERS = {"dtype": _FLOATS, "accept_sparse": ("csr", "csc")}
_METHODS = {"full": "direct", "covariance_eigh": "gram", "arpack": "lanczos"}
_EFFORT = ("n_iter", "iterated_power", "n_oversamples")
SHARED = ("n_components", "tol", "random_state", "power_iteration_normalizer", *_EFFORT)
_REMEDIES = {
    "tol": "On dense data it would drop small singular values, and dyads drops only rounding "
    "noise. Leave it out, or shrink with dyads.regress(X, y, ridge=...).",
}


class Shell:
    _gaps, _sparse = False, True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.array_api_support = False
        tags.input_tags.allow_nan, tags.input_tags.sparse = self._gaps, self._sparse
        if tags.transformer_tags is not None:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """The result is pickled as a saved model without its rows, which later releases load."""
        state = dict(super().__getstate__())  # type: ignore[call-overload]
        if (fit := state.get("result_")) is not None:
            state["result_"] = tuple(map(_saved, fit)) if isinstance(fit, tuple) else _saved(fit)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (fit := state.get("result_")) is not None:
            fit = tuple(map(_loaded, fit)) if isinstance(fit, tuple) else _loaded(fit)
            state = state | {"result_": fit}
        super().__setstate__(state)  # type: ignore[misc]


def _saved(fit: Result) -> bytes:
    write_model(without_rows(fit), file := io.BytesIO())
    return file.getvalue()


def _loaded(content: bytes) -> Any:
    return read_model(io.BytesIO(content), "The pickled estimator")


def check_options(estimator: Any, honoured: Collection[str]) -> dict[str, Any]:
    """The options that are not at their defaults. Any that dyads does not know is refused."""
    defaults, rules = _defaults(estimator.__class__), estimator._parameter_constraints
    own = vars(estimator).items()
    given = {name: x for name, x in own if name in rules and x is not defaults.get(name, rules)}
    validate_parameter_constraints(rules, given, type(estimator).__name__)
    changed = {name: value for name, value in given.items() if value != defaults.get(name, value)}
    for name in changed:
        if name not in honoured:
            raise refusal(estimator, name)
    return changed


@cache
def _defaults(kind: type) -> dict[str, Any]:
    original = next(base for base in kind.__mro__ if base.__module__ == __package__)
    return dict(original().get_params())


def refusal(estimator: Any, name: str) -> InputError:
    remedy = _REMEDIES.get(name, "Leave it out.")
    return InputError(f"dyads cannot honour {name}={getattr(estimator, name)!r}. {remedy}")


def require_count(count: float, most: int) -> None:
    if count > most:
        raise InputError(
            f"n_components={count} is more than this data has. Ask for {most} or fewer."
        )


def solver_options(estimator: Any, solver: str) -> dict[str, Any]:
    method, seed = _METHODS.get(solver, "auto"), seed_from(estimator.random_state)
    return {"method": method, "tol": estimator.tol or None, "seed": seed}


def noting_effort(changed: dict[str, Any], fit: Answer) -> Answer:
    """These options buy accuracy, and a converged answer has all that they could buy."""
    asked = [f"{name}={value}" for name, value in changed.items() if name in _EFFORT]
    if not asked:
        return fit
    note = (
        f"The accuracy that {' and '.join(asked)} would buy was met by solving to the tolerance "
        f"{fit.certificate.tolerance:g}."
    )
    return with_notes(fit, note)


def seed_from(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, Integral):
        return int(random_state or 0)
    return int(check_random_state(random_state).randint(2**31 - 1))


def named_table(estimator: Any, X: Any, values: Any) -> Table:
    """The checked numbers, with the feature names and the frame library for `result_`."""
    if not hasattr(estimator, "feature_names_in_"):
        return Table(values, Labels())
    library = type(X).__module__.partition(".")[0]
    names, known = tuple(estimator.feature_names_in_), library in ("pandas", "polars", "pyarrow")
    return Table(values, Labels(column_names=names, library=library if known else None))


def checked_weights(sample_weight: Any, rows: int) -> Array | None:
    """Checked, but not rescaled."""
    if sample_weight is None:
        return None
    weights = (
        np.ma.filled(sample_weight, np.nan) if np.ma.is_masked(sample_weight) else sample_weight
    )
    weights = np.asarray(weights)
    weights = weights if weights.ndim else np.full(rows, weights)
    weighted(Table(np.empty((rows, 0))), weights)
    return np.asarray(weights, np.float64)


def ready(estimator: Any, X: Any, *, reset: bool = True, least_rows: int = 1) -> Array | None:
    """The numbers of an array or a pandas frame that scikit-learn's checks would simply pass.

    On a small table those take longer than the fit. NaN is not looked for.
    """
    values, names = X, None
    if type(X) is not np.ndarray and (numbers := frame_numbers(X, np.bool_)) is not None:
        values, names = numbers
        if {*map(type, names)} != {str}:
            return None
    if not (is_plain(values, 2) and values.dtype in _FLOATS):
        return None
    if not values.size or len(values) < least_rows:
        return None
    if reset:
        estimator.n_features_in_ = values.shape[1]
        vars(estimator).pop("feature_names_in_", None)
        if names:
            estimator.feature_names_in_ = np.array(names, object)
    known = getattr(estimator, "feature_names_in_", None)
    same = names == (None if known is None else tuple(known))
    return values if same and values.shape[1] == getattr(estimator, "n_features_in_", 0) else None


def all_finite(*arrays: Any) -> bool:
    """For arrays of floats, by sums, which can also overflow."""
    with np.errstate(all="ignore"):
        plain = (type(x) is np.ndarray and x.dtype in _FLOATS for x in arrays)
        return all(plain) and math.isfinite(sum(x.sum() for x in arrays))


def validated_numbers(estimator: Any, X: Any, *, reset: bool = True, least_rows: int = 1) -> Any:
    """X in float64 or float32, unchecked for NaN."""
    if (values := ready(estimator, X, reset=reset, least_rows=least_rows)) is not None:
        return values
    rules = {"ensure_all_finite": False, "ensure_min_samples": least_rows, "reset": reset}
    return validated(estimator, X, **NUMBERS, **rules)


def validated(estimator: Any, *data: Any, **options: Any) -> Any:
    """scikit-learn's checks would drop a mask, and read the numbers under it."""
    unmasked = (as_array(x) if np.ma.is_masked(x) else x for x in data)
    return validate_data(estimator, *unmasked, **options)
