"""A fitted model of either kind, in the units of the transformed series."""

from dataclasses import dataclass

import numpy as np

from dyads._base.arrays import Array
from dyads._factors.dynamic import fit as dynamic
from dyads._factors.settings import Settings
from dyads._factors.state_space.parameters import Parameters
from dyads._factors.static import Components
from dyads._factors.transforms import restored, transformed


@dataclass(frozen=True)
class PanelModel:
    """A transformed series is ``mean + spread * z``, and `core` describes the z of those used."""

    settings: Settings
    mean: Array  # NaN for an empty series
    spread: Array  # zero for a constant one
    used: Array
    core: Components | Parameters

    @property
    def offset(self) -> Array | float:
        """The z of a date whose factors are zero."""
        return self.core.offset if isinstance(self.core, Components) else 0.0

    def standardised(self, Y: Array) -> Array:
        return (Y[:, self.used] - self.mean[self.used]) / self.spread[self.used]

    def factors(self, Z: Array) -> tuple[Array, float | None]:
        """And the log likelihood of the panel, as the settings standardise it."""
        if isinstance(self.core, Components):
            return self.core.factors(Z), None
        point, counts = dynamic.evaluated(self.core, Z), (~np.isnan(Z)).sum(axis=0)
        units = 0 if self.settings.scale else counts @ np.log(self.spread[self.used])
        return point.smoothed.means, float(point.loglik - units)

    def filled(self, X: Array, factors: Array | None = None) -> Array:
        """X with its gaps filled, in its own units."""
        Y = transformed(X, self.settings.transform)
        Z, means = self.standardised(Y), np.tile(self.mean, (len(Y), 1))
        factors = self.factors(Z)[0] if factors is None else factors
        if isinstance(self.core, Components):
            Z = self.core.offset + factors @ self.core.loadings.T
        else:
            Z = dynamic.expected(self.core, Z, factors)
        means[:, self.used] += Z * self.spread[self.used]
        return restored(X, np.where(np.isnan(Y), means, Y), self.settings.transform)

    def by_series(self, values: Array, otherwise: float) -> Array:
        """Values of the used series, spread over all."""
        whole = np.full((len(self.used), *values.shape[1:]), otherwise, float)
        whole[self.used] = values
        return whole
