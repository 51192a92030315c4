"""The options of a least-squares solver, and what its methods would cost."""

import math
from typing import Any, NamedTuple

import numpy as np

from dyads._base.arguments import choice, flag, penalty, tolerance, whole_number
from dyads._base.errors import InputError
from dyads._base.memory import memory_limit, require_memory
from dyads._matrices import costs
from dyads._matrices.intake import can_scan, require_scan
from dyads._matrices.protocol import Storage

_DEFAULT_PASSES = 20_000
_SMALL_OPERATOR = 1 << 24  # cells
_QR_WORK = 2e7  # up to this many multiply-adds, QR takes no time to speak of

# Rough seconds that a factorisation of sparse data may take: when iterating would do as well, when
# it alone can find the rank, and when it alone can give standard errors or an answer at all.
QUICK, FOR_RANK, FOR_ERRORS = 2, 30, 300


class LstsqOptions(NamedTuple):
    ridge: float
    method: str
    tol: float
    max_passes: int
    seed: int
    positive: bool
    dtype: np.dtype[Any]  # of answers

    @staticmethod
    def checked(storage: Storage, dtype: np.dtype[Any], **given: Any) -> "LstsqOptions":
        """Also refuses a forced method that cannot fit, before the data is read."""
        limit = given["max_passes"]
        options = LstsqOptions(
            penalty("ridge", given["ridge"]),
            choice("method", given["method"], ("auto", "gram", "qr", "cg")),
            tolerance(given["tol"], storage.dtype),
            _DEFAULT_PASSES if limit is None else whole_number("max_passes", limit),
            whole_number("seed", given["seed"], least=0),
            flag("positive", given["positive"]),
            dtype,
        )
        if options.positive:
            _require_factor_for_positive(storage, options)
        if options.method in ("gram", "qr"):
            (m, n), remedy = storage.shape, 'Use method="auto" or "cg".'
            require_scan(storage, f"The {options.method} method", remedy)
            require_memory(_direct_bytes(storage), f"Factoring a {m:,} x {n:,} matrix", remedy)
        return options


def _require_factor_for_positive(storage: Storage, options: LstsqOptions) -> None:
    if options.dtype.kind == "c":
        raise InputError("positive=True needs real numbers, and the data is complex.")
    if options.method == "cg":
        raise InputError('positive=True needs a factorisation. Use method="auto".')
    if direct_seconds(storage) > FOR_ERRORS:
        raise InputError(
            f"positive=True needs a factorisation, and {storage.shape[1]:,} columns are too many "
            "for one. Leave some out, or drop the constraint."
        )


def _direct_bytes(storage: Storage) -> float:
    m, n = storage.shape
    cells = 6 * m * n if m < n else 8 * n * n + storage.traits.opaque * m * n
    return cells * (16 if storage.dtype.kind == "c" else 8)


def direct_seconds(storage: Storage) -> float:
    """Infinite if it does not fit."""
    m, n = storage.shape
    if not can_scan(storage) or _direct_bytes(storage) > 0.5 * memory_limit():
        return math.inf
    if m < n:
        return (costs.WIDE_PRODUCTS * m + costs.WIDE_CELL) * m * n + costs.WIDE_SQUARE * m**3
    return storage.traits.gram_seconds + costs.NORMAL_EQUATIONS * n**3


def reads_whole(storage: Storage, options: LstsqOptions) -> bool:
    """Whether to replace a single-precision operator by the array of its entries.

    Its products keep seven digits, too few for a residual that cancels, while an array's are
    summed in float64. Its products with unit vectors, which measure the columns anyway, lose none.
    """
    if not storage.traits.opaque or np.finfo(storage.dtype).bits != 32:
        return False
    if options.method in ("gram", "qr") or options.positive:
        return True
    seconds = direct_seconds(storage)
    small = math.prod(storage.shape) <= _SMALL_OPERATOR and seconds < math.inf
    return small or (options.method == "auto" and seconds <= FOR_RANK)


def direct_method(storage: Storage, method: str) -> str:
    short, long = sorted(storage.shape)
    return method if method != "auto" else "qr" if long * short**2 <= _QR_WORK else "gram"
