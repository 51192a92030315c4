"""The results of `best_subset` and `subset_path`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arguments import choice
from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import counted, listing
from dyads._base.progress import Meter
from dyads._base.result import Result
from dyads._base.tables import Table
from dyads._lstsq.coding import Coding
from dyads._lstsq.inputs import table_of
from dyads._matrices.matrix import Matrix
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
    coding : Coding
        How a table's columns become the predictors.
    """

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
    coding: Coding

    def predict(self, X: Any) -> Array:
        """Predictions for new rows; NaN for a row with a gap in a chosen column.

        A frame needs only the chosen columns, by name. An array holds all the predictors.
        """
        coding, used = self.coding, np.arange(len(self.coef))
        table: Any = table_of(X, one_row=len(coding.columns or used) > 1)
        values = table.values
        if coding.columns is not None and table.labels.column_names is not None:
            sources = np.unique(coding.sources[self.support])
            used = np.flatnonzero(np.isin(coding.sources, sources))
            columns = tuple(coding.columns[j] for j in sources)
            levels = {name: own for name, own in coding.levels.items() if name in columns}
            coding = Coding(len(used), columns, levels)
        elif values.shape[1] == coding.count and not hasattr(values, "matvec"):
            used, coding = self.support, Coding(len(self.support), None, {})
            table = (values.tocsr() if sp.issparse(values) else values)[:, used]
        predictions = np.full(values.shape[0], np.nan if len(used) else self.intercept)
        storage, complete = coding.new_rows(table) if len(used) else (None, used)
        if storage is not None:
            product = Matrix(storage, Meter()).product(self.coef[used, None].astype(np.float64))
            predictions[complete] = product[:, 0] + self.intercept
        return predictions.astype(self.coef.dtype)

    def _names(self) -> list[Any]:
        return list(self.support_names or self.support.tolist())

    def _tables(self) -> dict[str, Table]:
        values = np.r_[self.intercept, self.coef[self.support]][:, None]
        tables = {"coefficients": Table("term", ["(intercept)", *self._names()], ["coef"], values)}
        if self.runners_up:
            fits = (self, *self.runners_up)
            figures = np.array([(f.rss, f.r2, f.certificate.gap) for f in fits])
            ranks, extra = range(1, len(fits) + 1), _columns_of(fits)
            tables["subsets"] = Table("rank", ranks, ["rss", "r2", "gap"], figures, extra)
        return tables

    def _summary(self) -> list[str | Table]:
        best = "The best" if self.certificate.status == "optimal" else "The best found"
        parts: list[str | Table] = [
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
    replay: Replay | None = field(default=None, metadata={"saved": False})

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
        return cross_validation(replay.request, self.sizes, replay.lengths, replay.folds, Meter())

    def predict(self, X: Any) -> Array:
        """The predictions of the fit that `criterion` chooses."""
        return self.best().predict(X)

    def _figures(self, names: list[str]) -> Table:
        gaps = [fit.certificate.gap or 0.0 for fit in self.fits]
        values = np.column_stack([*(getattr(self, name) for name in names), gaps])
        return Table("size", self.sizes.tolist(), [*names, "gap"], values, _columns_of(self.fits))

    def _tables(self) -> dict[str, Table]:
        names = ["rss", "r2", "adjusted_r2", "bic", "ebic", "cp", *["cv"] * (self.cv is not None)]
        return {"path": self._figures(names)} | self.best()._tables()

    def _summary(self) -> list[str | Table]:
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


def _columns_of(fits: tuple[SubsetResult, ...]) -> dict[str, list[str]]:
    return {"columns": [", ".join(map(str, fit._names())) for fit in fits]}


def _paged(table: Table) -> list[Table]:
    """A table in parts that print whole. The last part says how many rows it leaves out."""
    assert table.index is not None
    tops = range(0, min(len(table.values), _PAGE * _PAGES), _PAGE)
    parts = [slice(top, None if top == tops[-1] else top + _PAGE) for top in tops]
    return [replace(table, index=table.index[p], values=table.values[p]) for p in parts]
