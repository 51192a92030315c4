"""A criterion's price for the coefficients of wide terms, so that a search can minimise it.

Among subsets of single columns, the least objective of a size also has the best criterion. A group
of dummies costs more coefficients than one. Its subset is therefore ranked by the objective that a
subset of single columns would need to tie with it. That is never less than its own, so every lower
bound on the objective still holds.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.special


def log_choices(count: int, picks: Any) -> Any:
    return -math.log(count + 1) - scipy.special.betaln(picks + 1, count - picks + 1)


@dataclass(frozen=True)
class Charge:
    """The methods take numbers or arrays. A rank counts the independent columns of a subset."""

    criterion: str
    rows: int
    room: int
    most: float  # a fit of a higher rank has no criterion, and counts as explaining nothing
    noise: float  # the variance in Cp
    count: int  # of terms
    forced: int
    paid: int  # the rank of the forced terms less their number, which every subset has

    def key(self, objective: Any, size: Any, rank: Any) -> Any:
        """A figure that orders subsets as the criterion does."""
        slope, level = self._line(size, rank)
        return slope * np.where(rank <= self.most, objective, 1) + level

    def tying(self, key: Any, size: Any, rank: Any = 0) -> Any:
        """The objective that has this key, by default for single columns."""
        slope, level = self._line(size, rank)
        return (key - level) / slope

    def charged(self, objective: Any, size: Any, rank: Any) -> Any:
        (slope, level), own = self._line(size, 0), self._line(size, rank)[1]
        return (self.key(objective, size, rank) - own) / slope + (own - level) / slope

    def uncharged(self, charged: Any, size: Any, rank: Any) -> Any:
        """The objective below which a subset's charged one is below this."""
        slope, level = self._line(size, 0)
        objective = self.tying(slope * charged + level, size, rank)
        return np.where((rank <= self.most) | (objective > 1), objective, 0)

    def _line(self, size: Any, rank: Any) -> tuple[Any, Any]:
        """The key is linear in the objective: its slope and its value at zero."""
        used = np.minimum(np.maximum(rank, size + self.paid), self.room)
        if self.criterion == "cp":
            return 1.0, 2 * self.noise * used
        if self.criterion == "adjusted_r2":
            return 1 / np.maximum(self.room - used, 1), 0.0
        price = used * (2 if self.criterion == "aic" else math.log(self.rows))
        if self.criterion == "ebic":
            free = self.count - self.forced
            price = price + 2 * log_choices(free, np.clip(size - self.forced, 0, free))
        return np.exp(np.minimum(price / self.rows, 200)), 0.0
