"""The result of `regress`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from dyads._base.arguments import choice, fraction
from dyads._base.arrays import Array, on_host
from dyads._base.errors import DataWarning, InputError, warn
from dyads._base.labels import Labelled, Labels, counted, listing
from dyads._base.tables import SideBySide, Table
from dyads._linalg.tall import lengths
from dyads._lstsq.coding import Coding
from dyads._lstsq.result import RankedResult
from dyads._matrices.projection import project
from dyads._matrices.protocol import Storage, is_placed
from dyads._outofcore.anywhere import anywhere
from dyads._regression.equations import Dependency

_SHOWN_COEFFICIENTS, _SHOWN_EQUATIONS = 50, 10
_CELLS_AT_ONCE = 1 << 24
_UNDETERMINED = (
    "The data does not determine the prediction for {}, which break a dependency among the "
    "columns. Other solutions fit as well and predict otherwise."
)


@dataclass(frozen=True)
class Predictor:
    """What new rows need. It works from the means, so that large offsets cost no digits."""

    coding: Coding
    mean: Array
    mean_remainder: Array
    spread: Array
    level: float  # the fit at the means
    probes: Array  # see `Undetermined`
    covariance_root: Array | None  # of `level`, then of the coefficients

    def times(self, storage: Storage, factors: Array) -> Array:
        return project(storage, Labels(), self.mean, self.mean_remainder, self.spread, factors)

    def deviations(self, storage: Storage) -> Array:
        """The standard error of the fit at each row."""
        if (L := self.covariance_root) is None:
            raise InputError("This fit has no standard errors, so no intervals. See its notes.")
        total, width = np.zeros(storage.shape[0]), max(8, _CELLS_AT_ONCE // storage.shape[0])
        for first in range(0, L.shape[1], width):
            part = L[:, first : first + width]
            total = np.hypot(total, lengths(self.times(storage, part[1:]) + part[0], axis=1))
        return total


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RegressionResult(RankedResult):
    """``y ~ intercept + X @ coef``. `rank` is that of the predictors, beside any intercept.

    Attributes
    ----------
    coef : (n,) array
        One for each of `column_names`. Where several fit equally well, the shortest.
    std_errors, p_values : (n,) array
        NaN where a coefficient is not estimable. The test is Student's, two-sided, against zero.
    estimable : (n,) array of bool
        Whether the data determines each coefficient.
    intercept, intercept_std_error, intercept_p_value, intercept_estimable
        The same for the constant. It is 0, with no error, unless `has_intercept`.
    dependencies : tuple of Dependency
        The exact linear relations among the predictors.
    r2, adjusted_r2 : float
        About the mean, or about zero without an intercept.
    rss : float
        The weighted sum of squared residuals, without the ridge.
    sigma : float
        The estimated standard deviation of the error in a row of average weight.
    rows : int
        The complete rows of positive weight.
    degrees_of_freedom : float
        Of the residuals.
    fitted, residuals : array
        Unweighted, for each complete row.
    row_numbers : array
        Those rows' zero-based places in the input.
    robust : str or None
        The kind of robust standard errors, such as "HC1".
    ridge : float
    target : str or None
        The response's name.
    label_columns : mapping
        The text and date columns that are not predictors.
    """

    coef: Array
    std_errors: Array
    p_values: Array
    estimable: Array
    has_intercept: bool
    intercept: float
    intercept_std_error: float
    intercept_p_value: float
    intercept_estimable: bool
    dependencies: tuple[Dependency, ...]
    r2: float
    adjusted_r2: float
    rss: float
    sigma: float
    rows: int
    degrees_of_freedom: float
    fitted: Array
    residuals: Array
    row_numbers: Array
    robust: str | None
    ridge: float
    target: str | None
    predictor: Predictor
    label_columns: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)

    def confidence_intervals(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and the upper end for each coefficient; NaN where it has no p-value."""
        return self._around(self.coef, self.std_errors + 0 * self.p_values, level)

    @anywhere
    def predict(self, X: Any) -> Array:
        """The fit at new rows, and NaN for those with gaps. A frame's columns match by name.

        A row that breaks one of `dependencies` gets a `DataWarning`, since other solutions that
        fit equally well would predict other values for it.
        """
        if isinstance(X, Labelled) and is_placed(X.values):
            return self._outside_memory(X)
        return self._at(X, None)[0]

    def _outside_memory(self, table: Labelled) -> Array:
        model = self.predictor
        storage = model.coding.placed_rows(table)
        product = model.times(storage, np.c_[self.coef, model.probes])
        if model.probes.any() and not self.ridge and np.abs(product[:, 1:]).max() > 1:
            warn(_UNDETERMINED.format("some rows"), DataWarning)
        return (model.level + product[:, 0]).astype(np.result_type(storage.dtype, self.coef))

    def interval(self, X: Any, level: float = 0.95, *, of: str = "value") -> tuple[Array, Array]:
        """The lower and the upper end for each new row.

        ``of="value"`` covers a new response of average weight, and ``of="mean"`` its expectation.
        """
        noise = self.sigma if choice("of", of, ("value", "mean")) == "value" else 0.0
        return self._around(*self._at(X, noise), level)

    def _at(self, X: Any, noise: float | None) -> tuple[Array, Array]:
        model = self.predictor
        storage, complete = model.coding.new_rows(X)
        dtype = self.coef.dtype if storage is None else np.result_type(storage.dtype, self.coef)
        values, deviations = np.full((2, len(complete)), np.nan, dtype)
        if storage is None:
            return values, deviations
        product = model.times(storage, np.c_[self.coef, model.probes])
        values[complete] = model.level + product[:, 0]
        loose = np.flatnonzero(complete)[(np.abs(product[:, 1:]) > 1).any(axis=1)]
        if noise is not None:
            deviations[complete] = np.hypot(model.deviations(storage), noise)
        if loose.size and not self.ridge:
            deviations[loose] = np.nan
            rows = f"{counted(len(loose), 'row')} ({listing(loose.tolist())})"
            warn(_UNDETERMINED.format(rows), DataWarning)
        return values, deviations

    def _around(self, values: Array, errors: Array, level: float) -> tuple[Array, Array]:
        tail = (1 - fraction("level", level)) / 2
        width = -float(scipy.special.stdtrit(self.degrees_of_freedom, tail)) * errors
        return values - width, values + width

    def _coefficients(self) -> Table:
        first, names = int(not self.has_intercept), self.column_names
        names = ("(intercept)", *(names or (f"x{j}" for j in range(len(self.coef)))))[first:]
        values = np.r_[self.intercept, self.coef][first:]
        errors = np.r_[self.intercept_std_error, self.std_errors][first:]
        p = np.r_[self.intercept_p_value, self.p_values][first:]
        headings = ["estimate", "std error", "p value", "95% from", "95% to"]
        cells = np.c_[values, errors, p, *self._around(values, errors + 0 * p, 0.95)]
        return Table("term", names, headings, cells, shown_rows=_SHOWN_COEFFICIENTS)

    def _tables(self) -> dict[str, Table]:
        rows, numbers = self.row_names, self.row_numbers
        if rows is None and on_host(numbers[-1:])[0] >= len(numbers):  # some were left out
            rows = tuple(numbers.tolist())
        return {
            "coefficients": self._coefficients(),
            "residuals": Table(
                "row",
                rows,
                ["fitted", "residual"],
                SideBySide(self.fitted, self.residuals),
                extra=self.label_columns,
                levels=self.index_names,
            ),
        }

    def _summary(self) -> list[str | Table]:
        n, equations = len(self.coef), list(map(str, self.dependencies[:_SHOWN_EQUATIONS]))
        if (more := len(self.dependencies) - len(equations)) > 0:
            equations.append(f"... and {more:,} more")
        subject = "Regression" if self.target is None else f"Regression of {self.target!r}"
        errors = f" The standard errors are robust ({self.robust})." if self.robust else ""
        return [
            f"{subject} on {counted(n, 'predictor')} and {counted(self.rows, 'row')}: R² "
            f"{self.r2:.4f}, adjusted {self.adjusted_r2:.4f}, residual standard deviation "
            f"{self.sigma:.6g}. {self._rank_sentence(n)}{errors}",
            self._coefficients(),
            *(f"Dependency: {equation}" for equation in equations),
        ]
