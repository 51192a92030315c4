"""A fitted model of either kind, in the units of the transformed series."""

from dataclasses import dataclass, replace

import numpy as np

from dyads._base.arrays import Array
from dyads._base.labels import Labels
from dyads._base.notes import taking_notes
from dyads._completion.bounds import bounds_of_table
from dyads._factors.grid import Grid
from dyads._factors.late_starts import backfilled
from dyads._factors.preparation import Preparation
from dyads._factors.settings import AUTO, Settings
from dyads._factors.state_space.parameters import Parameters, Structure, aggregated
from dyads._factors.state_space.posterior import Posterior
from dyads._factors.static import Components


@dataclass(frozen=True)
class PanelModel:
    """A prepared series is ``mean + spread * z``, and `core` describes the z of those used."""

    settings: Settings
    preparation: Preparation
    mean: Array  # NaN for an empty series
    spread: Array  # zero for a constant one
    used: Array
    core: Components | Parameters
    counts: Array | None  # of each series' values in the fit; None takes the parameters as known

    @property
    def offset(self) -> Array | float:
        """The z of a date whose factors are zero."""
        return self.by_series(self.core.offset, 0) if isinstance(self.core, Components) else 0.0

    @property
    def structure(self) -> Structure:
        return structure_of(self.settings, self.preparation, np.ones(len(self.used), bool))

    def standardised(self, Y: Array) -> Array:
        """Of the stationary series. Those that are not used are empty."""
        return (Y - self.mean) / np.where(self.used, self.spread, np.nan)

    def posterior(self, Z: Array) -> Posterior:
        core = self.core
        assert isinstance(core, Parameters)
        whole = replace(
            core,
            loadings=self.by_series(core.loadings, 0),
            noise=self.by_series(core.noise, 1),
            fisher_z=self.by_series(core.fisher_z, 0) if core.fisher_z.size else core.fisher_z,
        )
        return Posterior(whole, self.structure, Z)

    def given(self, grid: Grid) -> Posterior:
        return self.posterior(self.standardised(self.preparation.stationary(grid)))

    def factors(self, Z: Array) -> tuple[Array, float | None]:
        """And the log likelihood of the panel, as the settings standardise it."""
        if isinstance(self.core, Components):
            return self.core.factors(Z[:, self.used]), None
        posterior, counts = self.posterior(Z), (~np.isnan(Z)).sum(axis=0)[self.used]
        units = 0 if self.settings.scale else counts @ np.log(self.spread[self.used])
        return posterior.factors(len(Z)), float(posterior.loglik - units)

    def common(self, factors: Array) -> Array:
        """The part of z that the factors explain."""
        Z = factors @ self.by_series(self.core.loadings, 0).T
        for j, weights in self.structure.weights.items():
            Z[:, j] = aggregated(Z[:, j], weights)
        return Z

    def transformed(self, grid: Grid, Z: Array) -> Array:
        """The transformed series that z stands for."""
        return self.mean + self.preparation.seasons(grid) + self.spread * Z

    def continued(self, grid: Grid, rows: int, posterior: Posterior | None = None) -> Array:
        """At least that many rows in the series' own units, with the gaps filled."""
        longer = grid.until(max(rows, len(grid.ticks)) + max(self.preparation.periods) - 1)
        if isinstance(self.core, Components):
            factors = self.factors(self.standardised(self.preparation.stationary(longer)))[0]
            Z = self.offset + self.common(factors)
        else:
            Z = (posterior or self.given(grid)).expected(len(longer.ticks))
        return self.preparation.restored(longer.values, self.transformed(longer, Z))

    def filled(self, grid: Grid, rows: int) -> Array:
        X, bounds = grid.until(rows).values, self.settings.bounds
        filled = self.continued(grid, rows)[:rows]
        if self.counts is not None:
            filled = backfilled(X, filled, self.preparation)
        if bounds is None:
            with taking_notes():  # the fit has said so
                bounds = bounds_of_table(AUTO, X, Labels())
        return np.where(np.isnan(X), bounds.clipped(filled), X)

    def by_series(self, values: Array, otherwise: float) -> Array:
        """Values of the used series, spread over all."""
        whole = np.full((len(self.used), *values.shape[1:]), otherwise, float)
        whole[self.used] = values
        return whole


def structure_of(settings: Settings, preparation: Preparation, chosen: Array) -> Structure:
    """Of the chosen series, numbered among themselves."""
    frequencies, orders = settings.frequencies, preparation.orders
    weights = {
        i: frequencies.weights(j, orders[j])
        for i, j in enumerate(np.flatnonzero(chosen).tolist())
        if frequencies.aggregation[j]
    }
    members = None if settings.members is None else settings.members[chosen]
    return Structure({i: w for i, w in weights.items() if len(w) > 1}, members)
