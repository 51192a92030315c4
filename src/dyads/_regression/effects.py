"""Absorbed effects as a model keeps them: their values, and the errors that intervals need.

The fit at a row with dummies d and columns x is the effects' fit of the response, plus
``(x - the effects' fit of x) @ coef``. The two parts are uncorrelated under equal variances, and
the first has the variance ``sigma^2 d' (D' W D)^+ d``.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import DataWarning, InputError
from dyads._base.labels import counted
from dyads._base.notes import alert
from dyads._data.categories import GAP
from dyads._data.ids import UNKNOWN, Ids
from dyads._data.table import Table
from dyads._regression.absorb import Absorbed
from dyads._regression.groups import groups_in
from dyads._regression.inference import Covariance
from dyads._regression.model import Model

_MOST_OTHERS = 100  # levels beside the largest effect, for intervals
_MOST_UNASKED = 2000  # the same, if the effects were absorbed unasked
_MOST_CELLS = 1 << 23  # those times all the levels


@dataclass(frozen=True)
class Effect:
    """An absorbed effect. Its arrays have an entry for each level."""

    columns: tuple[str, ...]
    levels: tuple[Any, ...]
    values: Array
    sets: Array  # effects can be compared only within one of these connected sets
    alone: Array  # whether the level has one row
    root: Array | None = None  # added to a row's root of the covariance; then columns of its own
    deviations: Array | None = None  # the part of the error that no other level shares

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @cached_property
    def _known(self) -> Ids:
        return Ids(self.levels)

    def without_rows(self) -> "Effect":
        """`root` holds the means of a level's columns, which must not be those of one row."""
        if self.root is None:
            return self
        return replace(self, root=np.where(self.alone[:, None], np.nan, self.root))

    def places(self, table: Table) -> Array:
        """Each row's level, or `GAP`."""
        try:
            groups = groups_in(table, self.columns)
        except InputError as error:
            raise InputError(f"New rows need their level of {self.name!r}. {error}") from None
        places = np.array([*map(self._known.position, groups.levels), GAP])[groups.codes]
        if (new := np.flatnonzero((places == UNKNOWN) & (groups.codes != GAP))).size:
            level = groups.levels[groups.codes[new[0]]]
            alert(
                f"The fit has no effect of {self.name!r} for {counted(len(new), 'row')} (first the "
                f"level {level!r}, at {table.labels.row(new[0])}), so no prediction for them.",
                DataWarning,
            )
        return np.asarray(places)


def effects_of(
    model: Model, absorbed: Absorbed, covariance: Covariance | None, sigma: float
) -> list[Effect]:
    """With their errors, unless those would take longer than the fit."""
    D = absorbed.dummies
    whole, others = [absorbed.effects, D.components, D.alone], D.count - D.first
    few = others <= (_MOST_UNASKED if model.as_dummies else _MOST_OTHERS)
    if covariance is not None and few and others * D.count <= _MOST_CELLS:
        L = covariance.root[1:, : covariance.root.shape[1] - covariance.negative]
        deviations = np.append(sigma / np.sqrt(D.totals[: D.first]), np.zeros(others))
        shared = sigma * D.completed(D.inverse_root())
        whole += [np.hstack([-(absorbed.of_columns @ L), shared]), deviations]
    return [
        Effect(each.columns, each.levels, *(x[D.spans[e]] for x in whole))
        for e, each in enumerate(model.effects)
    ]
