"""What a regression keeps in order to predict."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._data.schema import Schema
from dyads._data.table import Table, numeric_names, relabelled
from dyads._kernels.threads import batched
from dyads._linalg.tall import lengths
from dyads._matrices.projection import project
from dyads._matrices.protocol import Storage
from dyads._regression.effects import Effect
from dyads._regression.formula import Terms
from dyads._results.result import Needs
from dyads._results.stored import Values, restored_schema, stored_schema, taken

_CELLS_AT_ONCE = 1 << 24
_MANY_DUMMIES = 20
_STORED = {
    "mean": "mean",
    "mean_remainder": "mean_remainder",
    "spread": "spread",
    "fit_at_mean": "level",
    "null_space_probes": "probes",
    "covariance_root": "covariance_root",
    "negative_directions": "negative",
}


class Predictor(NamedTuple):
    """It works from the means, so that large offsets cost no digits."""

    schema: Schema  # of the table, or of a formula's variables
    mean: Array
    mean_remainder: Array
    spread: Array
    level: float  # the fit at the means
    probes: Array  # see `Undetermined`
    covariance_root: Array | None  # of `level`, then of the coefficients
    negative: int = 0  # see `Covariance`
    terms: Terms | None = None
    effects: tuple[Effect, ...] = ()

    def needs(self) -> Needs:
        if self.terms is None and not self.effects:
            return Needs(self.schema)
        levels, own = self.schema.levels, dict.fromkeys(self.schema.columns or (), False)
        columns = own if self.terms is None else self.terms.columns
        for effect in self.effects:
            columns |= {name: columns.get(name, False) for name in effect.columns}
            levels = {**levels, **dict.fromkeys(effect.columns, effect.levels)}
        text = [c for c in columns if columns[c] or isinstance(levels.get(c, [0])[0], str)]
        return Needs(Schema(len(columns), tuple(columns)), text)

    def matrix(self, table: Table) -> Table:
        """New rows as the model's columns, with NaN for the gaps."""
        if self.terms is not None:
            rows = self.schema.matched(self.terms.table(table))
            values = self.terms.matrix(self.schema, rows.values)
            return relabelled(
                Table(values, rows.labels), column_names=self.terms.names(self.schema)
            )
        if self.effects:  # the columns of an array go by their numbers
            table = relabelled(table, column_names=numeric_names(table))
        return self.schema.matched(table)

    def effects_at(self, levels: Sequence[Array]) -> tuple[Array, Array]:
        """Each row's sum of effects, and whether it joins levels that no rows connected."""
        total, sets = np.zeros(len(levels[0])), []
        for effect, places in zip(self.effects, levels, strict=True):
            total += np.append(effect.values, np.nan)[places]
            sets.append(effect.sets[places])
        return total, (np.ptp(sets, axis=0) > 0) & ~np.isnan(total)

    def times(self, storage: Storage, factors: Array) -> Array:
        return project(storage, Labels(), self.mean, self.mean_remainder, self.spread, factors)

    @property
    def has_intervals(self) -> bool:
        return self.covariance_root is not None and all(x.root is not None for x in self.effects)

    def deviations(self, storage: Storage, levels: Sequence[Array]) -> Array:
        """The standard error of the fit at each row, or more if some directions are negative.

        `levels` has the rows' places in each effect.
        """
        if (L := self.covariance_root) is None:
            raise InputError("This fit has no standard errors, so no intervals. See its notes.")
        if not self.has_intervals:
            raise InputError(
                "There are too many levels beside the largest effect for errors of the effects, so "
                "no intervals. Absorb fewer, and make the others text columns."
            )
        L = L[:, : L.shape[1] - self.negative]
        total, width = np.zeros(storage.shape[0]), max(8, _CELLS_AT_ONCE // storage.shape[0])
        roots = []
        for effect, places in zip(self.effects, levels, strict=True):
            assert effect.root is not None
            assert effect.deviations is not None
            total = np.hypot(total, np.append(effect.deviations, np.nan)[places])
            roots.append((effect.root, places))
        if roots:
            L = np.pad(L, ((0, 0), (0, roots[0][0].shape[1] - L.shape[1])))
        for part in batched(L.shape[1], width):
            block = self.times(storage, L[1:, part]) + L[0, part]
            total = np.hypot(total, lengths(sum((x[at, part] for x, at in roots), block), axis=1))
        return total

    def without_rows(self) -> "Predictor":
        return self._replace(effects=tuple(each.without_rows() for each in self.effects))

    def widths(self) -> Array:
        """For each coefficient, how many its column or its term has."""
        if self.terms is None:
            return np.bincount(sources := self.schema.sources)[sources]
        return np.repeat(widths := self.terms.widths(self.schema), widths)

    def leading(self) -> Array:
        """The coefficients that are not among many dummies, if there are any."""
        few = self.widths() <= _MANY_DUMMIES
        return np.flatnonzero(few | ~few.any())

    def stored(self) -> Values:
        return {name: getattr(self, own) for name, own in _STORED.items()} | {
            **stored_schema(self.schema),
            "terms": None if self.terms is None else astuple(self.terms),
            "effects": tuple(
                (x.columns, x.levels, x.values, x.sets, x.alone, x.root, x.deviations)
                for x in self.effects
            ),
        }

    @staticmethod
    def restored(values: Values, count: int) -> "Predictor":
        schema, terms = restored_schema(values, count), values.pop("terms", None)
        predictor = Predictor(
            schema,
            **{_STORED[name]: x for name, x in taken(values, *_STORED).items()},
            effects=tuple(Effect(*each) for each in values.pop("effects", ())),
        )
        if terms is None:
            return predictor
        schema = Schema.of(schema.columns or (), schema.levels)
        return predictor._replace(schema=schema, terms=Terms(*terms))
