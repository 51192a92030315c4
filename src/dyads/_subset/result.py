"""The results of `best_subset` and `subset_path`."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from dyads._base.arguments import choice
from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import counted, listing
from dyads._base.progress import Meter
from dyads._data.incomplete import on_complete_rows
from dyads._data.schema import Schema
from dyads._data.table import Table
from dyads._matrices.matrix import Matrix
from dyads._outofcore.places import refuse_placed
from dyads._read.inputs import in_memory
from dyads._results.applied import predicted
from dyads._results.charts import Plot
from dyads._results.result import Asked, Needs, Result, Summary
from dyads._results.stored import (
    Stored,
    Values,
    restored,
    restored_schema,
    stored_form,
    stored_schema,
)
from dyads._results.tables import ResultTable
from dyads._subset import plots
from dyads._subset.criteria import CRITERIA, chosen, cross_validation
from dyads._subset.request import Request

TITLES = {
    "bic": "BIC",
    "ebic": "Extended BIC",
    "cp": "Cp",
    "adjusted_r2": "Adjusted R²",
    "cv": "Cross-validation",
}
_SELECTION = (
    "Ordinary p-values and confidence intervals do not hold after selection: these columns were "
    "chosen because they fit these rows."
)
_PAGE, _PAGES = 12, 6  # rows in one printed table, and how many such tables


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SubsetResult(Result):
    """A regression on a subset of the columns: ``y ~ intercept + X @ coef``.

    Attributes
    ----------
    k : int
        The size of the subset, in which a group of dummies counts once.
    support : array of int
        The places of the chosen predictors in `coef` and `column_names`, in ascending order.
    support_names : tuple or None
        Their names, if the input had any.
    coef : (p,) array
        Zero off the support.
    intercept, rss, r2 : float
        `rss` is weighted and leaves the ridge penalty out. Without an intercept, `r2` compares
        the fit with zero, not with the mean.
    runners_up : tuple of SubsetResult
        The next best subsets of this size, in order.
    rows : int
        How many rows of positive weight were used.
    target : str or None
        The name of y.
    schema : Schema
        How a table's columns become the predictors.
    """

    _KIND, _MODEL = "subset", "k support support_names coef intercept rss r2 rows target"

    k: int
    support: Array
    support_names: tuple[Any, ...] | None
    coef: Array
    intercept: float
    rss: float
    r2: float
    runners_up: tuple["SubsetResult", ...] = ()
    rows: int
    target: str | None
    schema: Schema

    def predict(self, X: Any) -> Array:
        """Predictions for new rows; NaN for a row with a gap in a chosen column.

        A frame needs only the chosen columns, by name. An array holds all the predictors.
        """
        table = in_memory(
            self._new_rows(X), "Predicting", self._needs().reading(), self.schema.vector
        )
        used = np.arange(len(self.coef)) if hasattr(table.values, "matvec") else self.support
        rows, coef = self.schema.matched(table, used), self.coef[used, None].astype(np.float64)
        if not len(used):
            return np.full(table.shape[0], self.intercept, self.coef.dtype)
        product = on_complete_rows(rows, lambda X: Matrix(X, Meter()).product(coef), 1)
        return (product[:, 0] + self.intercept).astype(self.coef.dtype)

    def _names(self) -> list[Any]:
        return list(self.support_names or self.support.tolist())

    def _tables(self) -> dict[str, ResultTable]:
        values = np.r_[self.intercept, self.coef[self.support]][:, None]
        tables = {
            "coefficients": ResultTable("term", ["(intercept)", *self._names()], ["coef"], values)
        }
        if self.runners_up:
            fits = (self, *self.runners_up)
            figures = np.array([(f.rss, f.r2, f.certificate.gap) for f in fits])
            ranks, extra = range(1, len(fits) + 1), _columns_of(fits)
            tables["subsets"] = ResultTable("rank", ranks, ["rss", "r2", "gap"], figures, extra)
        return tables

    def _summary(self) -> Summary:
        best = "The best" if self.certificate.status == "optimal" else "The best found"
        parts: Summary = [
            f"{best} subset of size {self.k:,} among {counted(len(self.coef), 'column')}, for "
            f"{self.target or 'y'} on {counted(self.rows, 'row')}: RSS {self.rss:.7g}, "
            f"R² {self.r2:.4f}.",
            *_paged(self._tables()["coefficients"]),
        ]
        for rank, other in enumerate(self.runners_up[:9], 2):
            enters = [name for name in other._names() if name not in self._names()]
            leaves = [name for name in self._names() if name not in other._names()]
            parts.append(
                f"Number {rank} has RSS {other.rss:.7g}, with {listing(enters)} in place of "
                f"{listing(leaves)}."
            )
        if (more := len(self.runners_up) - 9) > 0:
            parts.append(f"... and {more:,} more.")
        return [*parts, _SELECTION]

    def _json(self) -> Values:
        return super()._json() | {"runners_up": tuple(fit._brief() for fit in self.runners_up)}

    def _brief(self) -> Values:
        """As a runner-up, or as one size of a path."""
        figures = self._named("k support support_names intercept rss r2 certificate")
        return figures | {"support_coef": self.coef[self.support]}

    def _plots(self) -> dict[str, Plot]:
        ranked = partial(plots.members, (self, *self.runners_up), 1, "rank")
        more = {"subsets": ranked} if self.runners_up else {}
        return {"coefficients": partial(plots.coefficients, self), **more}

    def _needs(self) -> Needs:
        return Needs(self.schema.behind(self.support))

    def _applied(self, table: Table, asked: Asked) -> Result:
        return predicted(self, table, self.predict(table)[:, None], target=self.target)

    def _without_rows(self) -> Self:
        others = tuple(fit._without_rows() for fit in self.runners_up)
        return replace(super()._without_rows(), runners_up=others)

    def _stored(self) -> Stored:
        others = {"runners_up": tuple(map(stored_form, self.runners_up))}
        return super()._stored().adding(stored_schema(self.schema) | others)

    @classmethod
    def _fields_from(cls, values: Values) -> Values:
        fields = super()._fields_from(values)
        return fields | {
            "schema": restored_schema(values, len(fields["coef"])),
            "runners_up": tuple(map(restored, values.pop("runners_up"))),
        }


@dataclass(frozen=True, eq=False)
class Replay:
    """What cross-validation needs. X is not copied, so its columns' lengths vouch for it."""

    request: Request
    lengths: Array
    folds: int


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SubsetPath(Result):
    """The best subset of each size, with figures that choose among them.

    Attributes
    ----------
    fits : tuple of SubsetResult
        In order of size, from 1 or from the number of forced columns. Each has its certificate.
    sizes, rss, r2, adjusted_r2, bic, ebic, cp : arrays
        An entry for each fit. A figure that the data cannot give is NaN.
    cv : array or None
        The mean squared error on held-out rows, if the criterion was "cv".
    criterion : str
        What `best` goes by, unless it is told otherwise.
    k, support, support_names, coef, intercept
        Those of the fit that `criterion` chooses.
    """

    _KIND = "subset_path"
    _MODEL = (
        "sizes rss r2 adjusted_r2 bic ebic cp cv criterion k support support_names coef intercept"
    )

    fits: tuple[SubsetResult, ...]
    sizes: Array
    rss: Array
    r2: Array
    adjusted_r2: Array
    bic: Array
    ebic: Array
    cp: Array
    cv: Array | None
    criterion: str
    k: int
    support: Array
    support_names: tuple[Any, ...] | None
    coef: Array
    intercept: float
    replay: Replay | None = None  # is not saved

    def best(self, criterion: str | None = None) -> SubsetResult:
        """The fit that "bic", "ebic", "cp", "adjusted_r2" or "cv" chooses.

        Unless `cv` is known already, the first call with "cv" repeats the search in each fold.
        """
        name = self.criterion if criterion is None else choice("criterion", criterion, CRITERIA)
        return self.fits[chosen(name, self._errors if name == "cv" else getattr(self, name))]

    @cached_property
    def _errors(self) -> Array:
        if self.cv is not None:
            return self.cv
        if (replay := self.replay) is None:
            raise InputError(
                "Cross-validation needs the data, which a saved path or an estimator does not "
                "keep. Fit again with criterion='cv'."
            )
        refuse_placed(replay.request.values, "Cross-validation")
        return cross_validation(replay.request, self.sizes, replay.lengths, replay.folds, Meter())

    def predict(self, X: Any) -> Array:
        """The predictions of the fit that `criterion` chooses."""
        return self.best().predict(X)

    def _figures(self, names: list[str]) -> ResultTable:
        gaps = [fit.certificate.gap or 0.0 for fit in self.fits]
        values = np.column_stack([*(getattr(self, name) for name in names), gaps])
        return ResultTable(
            "size", self.sizes.tolist(), [*names, "gap"], values, _columns_of(self.fits)
        )

    def _tables(self) -> dict[str, ResultTable]:
        names = ["rss", "r2", "adjusted_r2", "bic", "ebic", "cp", *["cv"] * (self.cv is not None)]
        return {"path": self._figures(names)} | self.best()._tables()

    def _summary(self) -> Summary:
        best, usual = self.best(), ["rss", "r2", self.criterion, "bic", "cp", "adjusted_r2", "ebic"]
        known = [name for name in dict.fromkeys(usual) if not np.isnan(getattr(self, name)).all()]
        table = self._figures(known[:5])
        proven = [fit.certificate.status == "optimal" for fit in self.fits]
        table.values[proven, -1] = 0
        return [
            f"Subsets of sizes {self.sizes[0]:,} to {self.sizes[-1]:,} among "
            f"{counted(len(self.coef), 'column')}, for {best.target or 'y'} on "
            f"{counted(best.rows, 'row')}. {TITLES[self.criterion]} chooses size {self.k:,}.",
            *_paged(table),
            *_paged(best._tables()["coefficients"]),
            _SELECTION,
        ]

    def _json(self) -> Values:
        return super()._json() | {"fits": tuple(fit._brief() for fit in self.fits)}

    def _plots(self) -> dict[str, Plot]:
        values, title = getattr(self, self.criterion), TITLES[self.criterion]
        return {
            "path": partial(plots.criterion_by_size, self, values, title),
            "subsets": partial(plots.members, self.fits, int(self.sizes[0]), "size"),
            "error": partial(plots.error_by_size, self),
            "coefficients": partial(plots.coefficients, self),
        }

    def _needs(self) -> Needs:
        return self.best()._needs()

    def _applied(self, table: Table, asked: Asked) -> Result:
        return self.best()._applied(table, asked)

    def _without_rows(self) -> Self:
        return replace(
            super()._without_rows(), fits=tuple(fit._without_rows() for fit in self.fits)
        )

    def _stored(self) -> Stored:
        return super()._stored().adding({"fits": tuple(map(stored_form, self.fits))})

    @classmethod
    def _fields_from(cls, values: Values) -> Values:
        return super()._fields_from(values) | {"fits": tuple(map(restored, values.pop("fits")))}


def _columns_of(fits: tuple[SubsetResult, ...]) -> dict[str, list[str]]:
    return {"columns": [", ".join(map(str, fit._names())) for fit in fits]}


def _paged(table: ResultTable) -> list[ResultTable]:
    """A table in parts that print whole. The last part says how many rows it leaves out."""
    assert table.index is not None
    tops = range(0, min(len(table.values), _PAGE * _PAGES), _PAGE)
    parts = [slice(top, None if top == tops[-1] else top + _PAGE) for top in tops]
    return [replace(table, index=table.index[p], values=table.values[p]) for p in parts]
