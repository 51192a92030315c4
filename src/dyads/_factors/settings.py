"""What the user asked for, checked. A backtest fits by the same settings."""

from dataclasses import dataclass

from dyads._base.arrays import Array
from dyads._completion.bounds import Bounds
from dyads._factors.frequencies import Frequencies
from dyads._factors.transforms import ORDERS

AUTO = "auto"
NOISES, OUTLIERS = (AUTO, "white", "ar1"), (AUTO, "keep")


@dataclass(frozen=True)
class Settings:
    k: int | None  # None leaves it to choose_rank
    lags: int
    noise: str
    center: bool
    scale: bool
    transform: tuple[str, ...]  # with AUTO where it is to be chosen
    starts: int
    tol: float
    max_passes: int | None
    seed: int
    eps: float  # of the cells as they were stored
    frequencies: Frequencies
    bounds: Bounds | None  # None leaves them to the data
    seasons: tuple[int, ...] = ()  # the lengths to try
    all_seasonal: bool = False
    outliers: str = "keep"
    members: Array | None = None  # series x blocks
    closes: bool = True  # whether the calendar of the fit has time off; later rows keep to that

    @property
    def single(self) -> bool:
        """Whether the panel, and so the answer, is in float32."""
        return self.eps > 1e-10

    @property
    def timed(self) -> bool:
        return is_timed(self.lags, self.transform)


def is_timed(lags: int, transform: tuple[str, ...]) -> bool:
    """Whether the distance between dates matters."""
    return lags > 0 or any(ORDERS[name] for name in transform)
