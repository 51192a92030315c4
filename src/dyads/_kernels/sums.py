"""Long sums whose rounding does not grow with their length. Nothing here needs the compiler.

Adding m numbers one after another can be off by m u times the sum of their sizes, where u is the
unit roundoff, and data with few distinct values comes close to that. So terms are added in short
runs, and the runs in pairs or with compensation (Higham, Accuracy and Stability of Numerical
Algorithms, 2002, chapter 4).
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from dyads._base.arrays import Array

RUN = 16  # terms that are added one after another, as in NumPy's own pairwise sum
SINGLE_RUN = 128  # the most in a Gram matrix from float32 products


def depth(count: int) -> float:
    """A sum of so many terms is off by at most this many u times the sum of their sizes."""
    return min(count, RUN + 4 + math.log2(count))


def dot(x: Array, y: Array) -> float:
    """``x @ y`` for real vectors, without waking the threads of BLAS (see `sparing_blas`)."""
    return float(np.einsum("i,i->", x, y))


def pairwise(terms: Any) -> Any:
    """The sum along the first axis of any library's array. `terms` is overwritten."""
    while (count := len(terms)) > 1:
        terms[: count // 2] += terms[count - count // 2 :]
        terms = terms[: count - count // 2]
    return terms[0]


def compensated(terms: Iterable[Array], shape: tuple[int, ...]) -> Array:
    """Kahan's sum, for terms that come one at a time."""
    total, carry = np.zeros(shape), np.zeros(shape)
    for term in terms:
        carry += term
        total, before = total + carry, total
        carry -= total - before
    return total


def by_extraction(values: Any, add_up: Callable[[Any], Any], groups: Any) -> Any:
    """The sum of each group of values, in whatever order `add_up` takes them.

    ``(x + sigma) - sigma`` rounds x to a grid on which every partial sum is exact, once sigma is
    well above the sum of the sizes. What is left of x is of the order of u sigma, so its own sum's
    rounding is of second order (the error-free extraction of Rump, Ogita and Oishi, 2008).
    """
    sigma = 4 * add_up(abs(values))[groups]
    high = (values + sigma) - sigma
    return add_up(high) + add_up(values - high)
