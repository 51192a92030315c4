"""`LowRankImputer`."""

from typing import Any, Self

import narwhals as nw
import numpy as np
from sklearn import base
from sklearn.utils.validation import check_is_fitted

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._completion.api import complete
from dyads._completion.categories import decoded
from dyads._completion.new_rows import filled_rows, new_rows_of
from dyads._data.convert import as_table
from dyads._data.frames import eager_frame
from dyads.estimators._shell import NUMBERS, Shell, named_table, seed_from, validated


class LowRankImputer(Shell, base.OneToOneFeatureMixin, base.TransformerMixin, base.BaseEstimator):
    """Fill the NaN of a dense table with `dyads.complete`. Observed cells are kept.

    Parameters
    ----------
    rank, shrink, bounds, penalty, offsets, tol, max_passes
        As for `dyads.complete`.
    categories : bool
        Whether a frame may have text and categorical columns. They are used and filled, and such
        a frame comes back as a frame.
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
        categories: bool = True,
        bounds: Any = "auto",
        penalty: float | str | None = None,
        offsets: bool = True,
        holdout: float = 0.0,
        tol: float | None = None,
        max_passes: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.rank, self.shrink, self.holdout = rank, shrink, holdout
        self.categories, self.bounds, self.penalty, self.offsets = (
            categories,
            bounds,
            penalty,
            offsets,
        )
        self.tol, self.max_passes, self.random_state = tol, max_passes, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns' factors from X. `y` is not used."""
        given = self.get_params() | {"categories": self._has_text(X)}
        if given["categories"]:
            table = validated(self, X, skip_check_array=True)
        else:
            table = named_table(self, X, self._values(X, reset=True))
        self.result_ = complete(table, seed=seed_from(given.pop("random_state")), **given)
        self.rank_ = self.result_.rank
        return self

    def transform(self, X: Any) -> Any:
        """X with its gaps filled. Each row is filled from its own cells and the fitted columns."""
        check_is_fitted(self)
        if self.result_.schema is not None or self._has_text(X):
            return self._filled_frame(X)
        values = self._values(X, reset=False)
        return self.result_.transform(values) if np.isnan(values).any() else values.copy()

    def _has_text(self, X: Any) -> bool:
        frame = eager_frame(X) if self.categories and hasattr(X, "columns") else None
        return frame is not None and bool(as_table(X).labels.label_columns)

    def _filled_frame(self, X: Any) -> Any:
        """Each column keeps its place, and a category its type."""
        if (frame := eager_frame(X) if hasattr(X, "columns") else None) is None:
            raise InputError(
                "This imputer was fitted to a frame with categories. Pass one like it."
            )
        validated(self, X, skip_check_array=True, reset=False)
        fit, schema = self.result_, self.result_._columns
        own = {str(name): name for name in frame.columns}
        for name, cells in decoded(*filled_rows(fit, new_rows_of(fit, X)), schema).items():
            column = frame.get_column(own[str(name)])
            frame = frame.with_columns(_with_cells(column, cells, name in schema.levels))
        return frame.to_native()

    def _values(self, X: Any, reset: bool) -> Array:
        dtype = NUMBERS["dtype"]
        return validated(self, X, dtype=dtype, ensure_all_finite="allow-nan", reset=reset)


def _with_cells(column: Any, cells: Any, category: bool) -> Any:
    """A declared category keeps its levels and their order, if those include every cell."""
    backend, native = column.implementation, column.to_native()
    filled = nw.new_series(column.name, cells, backend=backend)
    if not category or column.dtype not in (nw.Categorical, nw.Enum):
        return filled
    if not backend.is_pandas_like():
        return filled.cast(column.dtype)
    known = set(cells) <= set(native.cat.categories)
    return nw.from_native(
        filled.to_native().astype(native.dtype if known else "category"), series_only=True
    )
