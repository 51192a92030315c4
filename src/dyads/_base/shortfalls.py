"""Every way in which an answer can fall short of a proven optimum, each with its remedy."""

from enum import Enum
from typing import Any

import numpy as np


class Shortfall(Enum):
    # Why the error can miss the tolerance.
    PASSES = "the passes ran out", "Raise max_passes or tol"
    PRECISION = "this precision gives no more", "Raise tol"
    SINGLE_PRECISION = "the precision of float32 gives no more", "Pass float64 data, or raise tol"
    STALLED = "the steps stalled", "Lower the rank, or use shrink=True if the data is noisy"
    FLAT_LIKELIHOOD = "no step raises the likelihood", "Use fewer factors or lags, or raise tol"
    CANCELLATION = "the terms of the fit cancel", "Centre the columns, or add a ridge"
    FEW_ROWS = "too few rows would be left", "Ask for fewer components, or leave out robust"
    RANGE = "the coefficients overflow", "Change the units of X or y"

    # Why a search can end before its proof. These leave the answer unfinished.
    TIME = "the time limit ran out", "Raise time_limit"
    INTERRUPTED = "the search was interrupted", "Run it again"
    UNSETTLED = "the swaps ended early", "Raise time_limit, or try another seed"

    # Why an answer that meets the optimality conditions can lack a proof.
    MISSED_VALUE = "the proof found a larger one", "Try another seed or method"
    UNDECIDED = "the proof ran out of passes or of precision", "Raise max_passes or tol"
    DEPENDENT = "some columns are nearly dependent", "Drop one of them, or add a ridge"
    ITERATING = "iterating could not close the gap", 'Use method="qr", or add a ridge'
    NOT_TRIED = "no proof was tried, since time_limit is 0", "Raise time_limit"
    NO_BOUND = (
        "with more columns than rows, a proof is out of reach without a strong enough ridge",
        "Add a ridge or raise it, which gives a bound at any width, or ask for a smaller k",
    )
    TOO_WIDE = (
        "a proof is out of reach with so many columns",
        "Add a ridge or raise it, ask for a smaller k, leave out columns, or raise time_limit",
    )
    MANY_COLUMNS = (
        "a proof is out of reach among so many columns",
        "Lower nonzeros, or leave out columns",
    )
    ROUNDING = "rounding in the fits is too large for a proof", "Add a ridge, or raise tol"

    def __init__(self, reason: str, remedy: str) -> None:
        self.reason, self.remedy = reason, remedy

    @property
    def cut_short(self) -> bool:
        return self in (Shortfall.TIME, Shortfall.INTERRUPTED, Shortfall.UNSETTLED)


def passes_or_precision(out_of_passes: bool, dtype: np.dtype[Any]) -> Shortfall:
    """Why an iteration missed its tolerance. More passes help only if those ran out."""
    if out_of_passes:
        return Shortfall.PASSES
    return Shortfall.SINGLE_PRECISION if np.finfo(dtype).bits == 32 else Shortfall.PRECISION
