"""The results of `best_subset` and `subset_path`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from dyads._base.arguments import choice
from dyads._base.arrays import Array
from dyads._base.errors import InputError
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
from dyads._subset import display, plots
from dyads._subset.criteria import CRITERIA, aic_from, chosen
from dyads._subset.validation import Replay, Validation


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
    ridge : float or None
        As given, or as ``ridge="auto"`` chose it. None in a model that was saved without it.
    positive : bool
        Whether negative coefficients were ruled out.
    rows : int
        How many rows of positive weight were used.
    target : str or None
        The name of y.
    schema : Schema
        How a table's columns become the predictors.
    """

    _KIND = "subset"
    _MODEL = "k support support_names coef intercept rss r2 ridge positive rows target"

    k: int
    support: Array
    support_names: tuple[Any, ...] | None
    coef: Array
    intercept: float
    rss: float
    r2: float
    runners_up: tuple["SubsetResult", ...] = ()
    ridge: float | None = None
    positive: bool = False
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

    def _tables(self) -> dict[str, ResultTable]:
        return display.fit_tables(self)

    def _summary(self) -> Summary:
        return display.fit_summary(self)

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


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SubsetPath(Result):
    """The best subset of each size, with figures that choose among them.

    Attributes
    ----------
    fits : tuple of SubsetResult
        In order of size, from 1 or from the number of forced columns. Each has its certificate.
    sizes, rss, r2, adjusted_r2, aic, bic, ebic, cp : arrays
        An entry for each fit. A figure that the data cannot give is NaN.
    cv : array or None
        The mean squared error of each size on held-out rows, if the path was cross-validated.
    other_fits : tuple of SubsetResult
        What else a criterion may choose: size 0, and with groups of dummies the subsets that do
        better than those in `fits` for their number of coefficients.
    other_figures : mapping
        "rss", "bic" and the rest, with an entry for each of those.
    criterion : str
        What `best` goes by, unless it is told otherwise.
    k, support, support_names, coef, intercept, ridge
        Those of the fit that `criterion` chooses. `k` may be 0.
    """

    _KIND = "subset_path"
    _MODEL = (
        "sizes rss r2 adjusted_r2 aic bic ebic cp cv other_figures criterion "
        "k support support_names coef intercept ridge"
    )

    fits: tuple[SubsetResult, ...]
    sizes: Array
    rss: Array
    r2: Array
    adjusted_r2: Array
    aic: Array
    bic: Array
    ebic: Array
    cp: Array
    cv: Array | None
    other_fits: tuple[SubsetResult, ...] = ()
    other_figures: Mapping[str, Array] = field(default_factory=dict)
    criterion: str
    k: int
    support: Array
    support_names: tuple[Any, ...] | None
    coef: Array
    intercept: float
    ridge: float | None = None
    known_frequency: Array | None = None  # if the folds have been run
    replay: Replay | None = None  # is not saved

    def best(self, criterion: str | None = None) -> SubsetResult:
        """The fit that "aic", "bic", "ebic", "cp", "adjusted_r2" or "cv" chooses.

        Unless `cv` is known already, the first call with "cv" repeats the search in each fold.
        """
        name = self.criterion if criterion is None else choice("criterion", criterion, CRITERIA)
        return self._candidates[self._best_among(slice(None), name)]

    @cached_property
    def selection_frequency(self) -> Array | None:
        """For each predictor, the share of the folds whose subset of size `k` holds it.

        Unless the path was cross-validated, the first use repeats the search in each fold. That
        needs the data, so a path that was saved without `cv` gives None.
        """
        if self.known_frequency is not None or self.replay is None:
            return self.known_frequency
        return self._validation(range(self.k, self.k + 1)).frequency(self.k, len(self.coef))

    def predict(self, X: Any) -> Array:
        """The predictions of the fit that `criterion` chooses."""
        return self.best().predict(X)

    @property
    def _candidates(self) -> tuple[SubsetResult, ...]:
        return (*self.fits, *self.other_fits)

    def _figure(self, name: str) -> Array:
        """For each candidate."""
        if name == "sizes":
            return np.array([fit.k for fit in self._candidates])
        if name == "cv" and self.cv is None:
            return self._errors
        return np.r_[getattr(self, name), self.other_figures.get(name, [])]

    def _best_among(self, places: Any, name: str) -> int:
        return chosen(name, *(self._figure(x)[places] for x in (name, "sizes", "aic")))

    @cached_property
    def _errors(self) -> Array:
        sizes = self._figure("sizes")
        return self._validation(range(min(sizes), max(sizes) + 1)).errors_at(sizes)

    def _validation(self, sizes: range) -> Validation:
        if self.replay is None:
            raise InputError(
                "Cross-validation needs the data, which a saved path or an estimator does not "
                "keep. Fit again with criterion='cv'."
            )
        refuse_placed(self.replay.request.values, "Cross-validation")
        return self.replay.validation(sizes)

    @cached_property
    def _preferred(self) -> list[int]:
        """For each size, the place of the candidate that `criterion` prefers."""
        sizes, name = self._figure("sizes"), self.criterion
        groups = (np.flatnonzero(sizes == size) for size in np.unique(sizes))
        return [int(at[self._best_among(at, name) if len(at) > 1 else 0]) for at in groups]

    def _tables(self) -> dict[str, ResultTable]:
        return display.path_tables(self)

    def _summary(self) -> Summary:
        return display.path_summary(self)

    def _json(self) -> Values:
        lists = self._named("fits other_fits")
        briefs = {name: tuple(fit._brief() for fit in fits) for name, fits in lists.items()}
        return super()._json() | briefs | {"selection_frequency": self.known_frequency}

    def _plots(self) -> dict[str, Plot]:
        return plots.of_path(self)

    def _needs(self) -> Needs:
        return self.best()._needs()

    def _applied(self, table: Table, asked: Asked) -> Result:
        return self.best()._applied(table, asked)

    def _without_rows(self) -> Self:
        fits, others = (tuple(f._without_rows() for f in x) for x in (self.fits, self.other_fits))
        return replace(super()._without_rows(), fits=fits, other_fits=others, replay=None)

    def _stored(self) -> Stored:
        lists = self._named("fits other_fits")
        stored = {name: tuple(map(stored_form, fits)) for name, fits in lists.items()}
        return super()._stored().adding(stored | {"selection_frequency": self.known_frequency})

    @classmethod
    def _fields_from(cls, values: Values) -> Values:
        fields = super()._fields_from(values)
        fields |= {
            name: tuple(map(restored, values.pop(name, ()))) for name in ("fits", "other_fits")
        }
        if "aic" not in fields:
            fields["aic"] = aic_from(fields["bic"], fields["rss"], fields["fits"][0].rows)
        return fields | {"known_frequency": values.pop("selection_frequency", None)}
