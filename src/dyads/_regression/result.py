"""The result of `regress`."""

import math
from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy

from dyads._base.arguments import choice, fraction
from dyads._base.arrays import Array
from dyads._base.deferred import deferred
from dyads._base.errors import DataWarning, InputError
from dyads._base.labels import counted
from dyads._base.notes import alert
from dyads._data.incomplete import gaps_in, on_complete_rows
from dyads._data.table import Table
from dyads._lstsq.result import RankedResult
from dyads._matrices.protocol import answer_dtype
from dyads._matrices.rows import first_flagged
from dyads._outofcore.arrays import on_host
from dyads._outofcore.places import refuse_placed, rows_handed_over
from dyads._read.inputs import in_memory, opened
from dyads._regression import plots, summary
from dyads._regression.equations import Dependency
from dyads._regression.hat import Influence
from dyads._regression.predictor import Predictor
from dyads._regression.restrictions import WaldTest, wald_test
from dyads._results.applied import LEVEL, predicted
from dyads._results.charts import Plot
from dyads._results.result import Asked, Needs, Result, Summary
from dyads._results.stored import Stored, Values
from dyads._results.tables import ResultTable, SideBySide

_MOST_IN_JSON = 100  # coefficients, for their covariance
_UNDETERMINED = (
    "The data does not determine the prediction for {}, which break a dependency among the "
    "columns or the effects. Other solutions fit as well and predict otherwise."
)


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
        About the mean, or about zero if the model spans no constant.
    within_r2 : float
        The share that the columns explain of what absorbed effects leave. NaN without those.
    loglik : float
        Under normal errors. `aic` and `bic` come from it.
    rss : float
        The weighted sum of squared residuals, without the ridge.
    sigma : float
        The estimated standard deviation of the error in a row of average weight.
    rows : int
        Those that were used, and have a positive weight.
    degrees_of_freedom : float
        Of the residuals.
    fitted, residuals : array
        Unweighted, for each complete row.
    row_numbers : array
        Those rows' zero-based places in the input.
    robust : str or None
        The kind of robust standard errors, such as "HC1".
    lags : int or None
        Of "HAC" errors.
    clusters : mapping
        The number of clusters, for each column that the errors are clustered by.
    ridge, positive, formula
        As they were given.
    target : str or None
        The response's name.
    restrictions : tuple of str
        Those of ``--test``, whose joint test is shown with the fit.
    """

    _KIND, _BY_ROW = "regression", "fitted residuals row_numbers"
    _MODEL = (
        f"{RankedResult._MODEL} coef std_errors p_values estimable has_intercept intercept "
        "intercept_std_error intercept_p_value intercept_estimable r2 adjusted_r2 rss sigma rows "
        "degrees_of_freedom robust ridge target within_r2 loglik lags clusters positive formula "
        "restrictions"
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
    dependencies: tuple[Dependency, ...] = deferred()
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
    within_r2: float = math.nan
    loglik: float = math.nan
    lags: int | None = None
    clusters: Mapping[str, int] = field(default_factory=dict)
    positive: bool = False
    formula: str | None = None
    restrictions: tuple[str, ...] = ()
    influence: Influence = field(default_factory=Influence)

    @property
    def absorbed(self) -> tuple[str, ...]:
        """The names of the absorbed effects. `tables` has their values."""
        return tuple(each.name for each in self.predictor.effects)

    @property
    def covariance(self) -> Array:
        """(n, n): that of `coef`, with NaN for a coefficient that has no standard error."""
        L, n = self.predictor.covariance_root, len(self.coef)
        added, taken = np.hsplit(
            np.zeros((n, 1)) if L is None else L[1:], [-self.predictor.negative or n + 1]
        )
        gaps = 0 * self.std_errors
        return np.asarray(added @ added.T - taken @ taken.T + gaps + gaps[:, None], self.coef.dtype)

    @property
    def leverage(self) -> Array:
        """For each of `fitted`, the weight that its own response has in it."""
        self._require_rows()
        return self.influence.read()[:, 0]

    @property
    def cooks_distance(self) -> Array:
        """For each of `fitted`, how far the fit moves without that row. NaN at a leverage of 1."""
        self._require_rows()
        return self.influence.read()[:, 1]

    @property
    def aic(self) -> float:
        """Akaike's criterion. As in statsmodels, the variance does not count as a parameter."""
        return 2 * (self.rows - self.degrees_of_freedom) - 2 * self.loglik

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with the same count."""
        return math.log(self.rows) * (self.rows - self.degrees_of_freedom) - 2 * self.loglik

    @property
    def _tested_freedom(self) -> float:
        return min(self.clusters.values()) - 1 if self.clusters else self.degrees_of_freedom

    def test(self, *restrictions: str) -> WaldTest:
        """The F test that all of these hold, such as ``"a = b"`` and ``"a + 2 * c = 1"``.

        It uses the fit's own kind of errors. A text column's name stands for all its dummies.
        """
        return wald_test(self, restrictions, self._tested_freedom)

    def confidence_intervals(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and the upper end for each coefficient; NaN where it has no p-value."""
        return self._around(self.coef, self.std_errors + 0 * self.p_values, level)

    def predict(self, X: Any) -> Array:
        """The fit at new rows, and NaN for those with gaps. A frame's columns match by name.

        A row that breaks one of `dependencies` gets a `DataWarning`, since other solutions that
        fit equally well would predict other values for it.
        """
        needs = self._needs()
        with opened(self._new_rows(X), None, needs.reading(), needs.schema.vector) as table:
            return rows_handed_over(self._at(table, None)[0], table.values)

    def interval(self, X: Any, level: float = 0.95, *, of: str = "value") -> tuple[Array, Array]:
        """The lower and the upper end for each new row.

        ``of="value"`` covers a new response of average weight, and ``of="mean"`` its expectation.
        """
        noise = self.sigma if choice("of", of, ("value", "mean")) == "value" else 0.0
        if of == "mean" and self.absorbed and (self.robust or self.clusters):
            raise InputError(
                "Absorbed effects have no robust errors, so there is no interval for the mean. "
                "Make them text columns, and fit with absorb=False."
            )
        needs = self._needs()
        table = in_memory(self._new_rows(X), "An interval", needs.reading(), needs.schema.vector)
        return self._around(*self._at(table, noise), level)

    def _at(self, table: Table, noise: float | None) -> tuple[Array, Array]:
        """The fit, and its standard error with this much noise."""
        model, factors = self.predictor, np.c_[self.coef, self.predictor.probes]
        if model.terms or model.effects:
            refuse_placed(table.values, "Predicting with a formula or absorbed effects")
        rows = model.matrix(table)
        dtype = np.result_type(answer_dtype(rows.values.dtype), self.coef.dtype)
        product = on_complete_rows(rows, partial(model.times, factors=factors), factors.shape[1])
        deviations, levels = np.zeros(0), [each.places(table) for each in model.effects]
        if noise is not None:
            known = [places[~gaps_in(rows)[0]] for places in levels]
            errors = on_complete_rows(rows, lambda X: model.deviations(X, known)[:, None], 1)
            deviations = np.hypot(errors[:, 0], noise)
        values, loose = model.level + product[:, 0], None
        if model.effects:
            effects, loose = model.effects_at(levels)
            values += effects
        elif model.probes.any() and not self.ridge:
            broken = (np.abs(product[:, 1:]) > 1).astype(float) @ np.ones((factors.shape[1] - 1, 1))
            loose = broken[:, 0] > 0
        if loose is not None and (first := first_flagged(loose, values)):
            count = counted(int(np.count_nonzero(loose)), "row")
            alert(_UNDETERMINED.format(f"{count} (first {rows.labels.row(first[0])})"), DataWarning)
            deviations = deviations if noise is None else np.where(loose, np.nan, deviations)
        return values.astype(dtype), deviations.astype(dtype)

    def _around(self, values: Array, errors: Array, level: float) -> tuple[Array, Array]:
        tail = (1 - fraction("level", level)) / 2
        width = -float(scipy.special.stdtrit(self._tested_freedom, tail)) * errors
        return values - width, values + width

    def _tables(self) -> dict[str, ResultTable]:
        numbers, values = self.row_numbers, SideBySide(self.fitted, self.residuals)
        shown = numbers if len(numbers) and on_host(numbers[-1:])[0] >= len(numbers) else None
        tables = {"coefficients": summary.coefficients(self)}
        if (contrasts := summary.contrast_table(self)) is not None:
            tables["contrasts"] = contrasts
        tables |= summary.effect_tables(self)
        tables["residuals"] = self._by_row(["fitted", "residual"], values, shown)
        if (influence := self.influence.at_hand()) is not None:
            tables["influence"] = self._by_row(["leverage", "Cook's distance"], influence, shown)
        return tables

    def _summary(self) -> Summary:
        return summary.summary(self)

    def _json(self) -> Values:
        values = super()._json() | self._named("absorbed aic bic")
        values["dependencies"] = tuple({"equation": str(x), **asdict(x)} for x in self.dependencies)
        values["covariance"] = self.covariance if len(self.coef) <= _MOST_IN_JSON else None
        values["contrasts"] = ()
        if (table := summary.contrast_table(self)) is not None:
            values["contrasts"] = tuple(
                dict(zip(("contrast", "estimate", "std_error", "p_value"), row, strict=True))
                for row in zip(table.index or (), *table.values.T[:3].tolist(), strict=True)
            )
        values["test"] = asdict(self.test(*self.restrictions)) if self.restrictions else None
        return values

    def _plots(self) -> dict[str, Plot]:
        known: dict[str, Plot] = {
            "residuals": partial(plots.residuals, self),
            "coefficients": partial(plots.coefficients, self),
            "fit": partial(plots.observed_against_fitted, self),
            "quantiles": partial(plots.quantiles, self),
        }
        if (influence := self.influence.at_hand()) is not None and len(influence) == len(
            self.fitted
        ):
            known["influence"] = partial(plots.influence, self)
        return known

    def _needs(self) -> Needs:
        return self.predictor.needs()

    def _applied(self, table: Table, asked: Asked) -> Result:
        if not self.predictor.has_intervals:
            return predicted(self, table, self.predict(table)[:, None], target=self.target)
        level = asked.level or LEVEL
        values = np.c_[self.predict(table), *self.interval(table, level)]
        return predicted(self, table, values, target=self.target, level=level)

    def _without_rows(self) -> Self:
        predictor = self.predictor.without_rows()
        return replace(super()._without_rows(), influence=Influence(), predictor=predictor)

    def _stored(self) -> Stored:
        model = self.predictor.stored() | {"dependencies": tuple(map(astuple, self.dependencies))}
        return super()._stored().adding(model, {"influence": self.influence.at_hand()})

    @classmethod
    def _fields_from(cls, values: Values) -> Values:
        fields = super()._fields_from(values)
        return fields | {
            "predictor": Predictor.restored(values, len(fields["coef"])),
            "dependencies": tuple(Dependency(*one) for one in values.pop("dependencies")),
            "influence": Influence(values.pop("influence", None)),
        }
