"""What the user asked for, checked. A backtest fits by the same settings."""

from dataclasses import dataclass

NOISES = ("white", "ar1")


@dataclass(frozen=True)
class Settings:
    k: int | None  # None leaves it to choose_rank
    lags: int
    noise: str
    center: bool
    scale: bool
    transform: tuple[str, ...]
    starts: int
    tol: float
    max_passes: int | None
    seed: int
    eps: float  # of the cells as they were stored

    @property
    def single(self) -> bool:
        """Whether the panel, and so the answer, is in float32."""
        return self.eps > 1e-10
