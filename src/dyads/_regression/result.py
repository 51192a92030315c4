"""The result of `regress`."""

from dataclasses import asdict, astuple, dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from dyads._base.arguments import choice, fraction
from dyads._base.arrays import Array
from dyads._base.errors import DataWarning, InputError
from dyads._base.labels import Labels, counted
from dyads._base.notes import alert
from dyads._data.incomplete import on_complete_rows
from dyads._data.schema import Schema
from dyads._data.table import Table
from dyads._linalg.tall import lengths
from dyads._lstsq.result import RankedResult
from dyads._matrices.projection import project
from dyads._matrices.protocol import Storage, answer_dtype
from dyads._matrices.rows import first_flagged
from dyads._outofcore.arrays import on_host
from dyads._outofcore.places import rows_handed_over
from dyads._read.inputs import in_memory, opened
from dyads._regression import plots
from dyads._regression.equations import Dependency
from dyads._results.applied import LEVEL, predicted
from dyads._results.charts import Plot
from dyads._results.result import Asked, Needs, Result, Summary
from dyads._results.stored import Stored, Values, restored_schema, stored_schema, taken
from dyads._results.tables import ResultTable, SideBySide

_SHOWN_COEFFICIENTS, _SHOWN_EQUATIONS = 50, 10
_CELLS_AT_ONCE = 1 << 24
_PREDICTOR = "mean mean_remainder spread fit_at_mean null_space_probes covariance_root"  # as stored
_UNDETERMINED = (
    "The data does not determine the prediction for {}, which break a dependency among the "
    "columns. Other solutions fit as well and predict otherwise."
)


class Predictor(NamedTuple):
    """What new rows need. It works from the means, so that large offsets cost no digits."""

    schema: Schema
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
    """

    _KIND, _BY_ROW = "regression", "fitted residuals row_numbers"
    _MODEL = (
        f"{RankedResult._MODEL} coef std_errors p_values estimable has_intercept intercept "
        "intercept_std_error intercept_p_value intercept_estimable r2 adjusted_r2 rss sigma rows "
        "degrees_of_freedom robust ridge target"
    )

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

    def confidence_intervals(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and the upper end for each coefficient; NaN where it has no p-value."""
        return self._around(self.coef, self.std_errors + 0 * self.p_values, level)

    def predict(self, X: Any) -> Array:
        """The fit at new rows, and NaN for those with gaps. A frame's columns match by name.

        A row that breaks one of `dependencies` gets a `DataWarning`, since other solutions that
        fit equally well would predict other values for it.
        """
        schema = self.predictor.schema
        with opened(self._new_rows(X), None, self._needs().reading(), schema.vector) as table:
            values = self._at(schema.matched(table), None)[0]
            return rows_handed_over(values, table.values)

    def interval(self, X: Any, level: float = 0.95, *, of: str = "value") -> tuple[Array, Array]:
        """The lower and the upper end for each new row.

        ``of="value"`` covers a new response of average weight, and ``of="mean"`` its expectation.
        """
        noise = self.sigma if choice("of", of, ("value", "mean")) == "value" else 0.0
        schema = self.predictor.schema
        table = in_memory(self._new_rows(X), "An interval", self._needs().reading(), schema.vector)
        return self._around(*self._at(schema.matched(table), noise), level)

    def _at(self, rows: Table, noise: float | None) -> tuple[Array, Array]:
        """The fit, and its standard error with this much noise."""
        model, factors = self.predictor, np.c_[self.coef, self.predictor.probes]
        dtype = np.result_type(answer_dtype(rows.values.dtype), self.coef.dtype)
        product = on_complete_rows(rows, partial(model.times, factors=factors), factors.shape[1])
        deviations = np.zeros(0)
        if noise is not None:
            errors = on_complete_rows(rows, lambda X: model.deviations(X)[:, None], 1)
            deviations = np.hypot(errors[:, 0], noise)
        if model.probes.any() and not self.ridge:
            broken = (np.abs(product[:, 1:]) > 1).astype(float) @ np.ones((factors.shape[1] - 1, 1))
            if first := first_flagged(loose := broken[:, 0] > 0, broken[:, 0]):
                count = counted(int(np.count_nonzero(loose)), "row")
                alert(
                    _UNDETERMINED.format(f"{count} (first {rows.labels.row(first[0])})"),
                    DataWarning,
                )
                deviations = deviations if noise is None else np.where(loose, np.nan, deviations)
        return (model.level + product[:, 0]).astype(dtype), deviations.astype(dtype)

    def _around(self, values: Array, errors: Array, level: float) -> tuple[Array, Array]:
        tail = (1 - fraction("level", level)) / 2
        width = -float(scipy.special.stdtrit(self.degrees_of_freedom, tail)) * errors
        return values - width, values + width

    def _coefficients(self) -> ResultTable:
        first, names = int(not self.has_intercept), self.column_names
        names = ("(intercept)", *(names or (f"x{j}" for j in range(len(self.coef)))))[first:]
        values = np.r_[self.intercept, self.coef][first:]
        errors = np.r_[self.intercept_std_error, self.std_errors][first:]
        p = np.r_[self.intercept_p_value, self.p_values][first:]
        headings = ["estimate", "std error", "p value", "95% from", "95% to"]
        cells = np.c_[values, errors, p, *self._around(values, errors + 0 * p, 0.95)]
        return ResultTable("term", names, headings, cells, shown_rows=_SHOWN_COEFFICIENTS)

    def _tables(self) -> dict[str, ResultTable]:
        numbers, values = self.row_numbers, SideBySide(self.fitted, self.residuals)
        left_out = len(numbers) and on_host(numbers[-1:])[0] >= len(numbers)
        return {
            "coefficients": self._coefficients(),
            "residuals": self._by_row(
                ["fitted", "residual"], values, numbers if left_out else None
            ),
        }

    def _summary(self) -> Summary:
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

    def _json(self) -> Values:
        equations = tuple({"equation": str(one), **asdict(one)} for one in self.dependencies)
        return super()._json() | {"dependencies": equations}

    def _plots(self) -> dict[str, Plot]:
        return {
            "residuals": partial(plots.residuals, self),
            "coefficients": partial(plots.effects, self),
            "fit": partial(plots.observed_against_fitted, self),
            "quantiles": partial(plots.quantiles, self),
        }

    def _needs(self) -> Needs:
        return Needs(self.predictor.schema)

    def _applied(self, table: Table, asked: Asked) -> Result:
        if self.predictor.covariance_root is None:
            return predicted(self, table, self.predict(table)[:, None], target=self.target)
        level = asked.level or LEVEL
        values = np.c_[self.predict(table), *self.interval(table, level)]
        return predicted(self, table, values, target=self.target, level=level)

    def _stored(self) -> Stored:
        schema, *parts = self.predictor
        model = dict(zip(_PREDICTOR.split(), parts, strict=True)) | stored_schema(schema)
        return (
            super()
            ._stored()
            .adding(model | {"dependencies": tuple(map(astuple, self.dependencies))})
        )

    @classmethod
    def _fields_from(cls, values: Values) -> Values:
        fields = super()._fields_from(values)
        schema = restored_schema(values, len(fields["coef"]))
        return fields | {
            "predictor": Predictor(schema, *taken(values, _PREDICTOR).values()),
            "dependencies": tuple(Dependency(*one) for one in values.pop("dependencies")),
        }
