"""What the results of `svd` and `low_rank` draw, beside their scores and loadings."""

import numpy as np

from dyads._base.arrays import Array
from dyads._outofcore.arrays import on_host
from dyads._results.charts import Curve


def spectrum(s: Array, rank: int, left_out: float = 0) -> Curve:
    """`left_out` is the largest singular value that is not in s, if that is known."""
    s, caption = on_host(s), "Each value is the strength of one dyad."
    if left_out > 0:
        s = np.append(s, left_out)
        caption += " The last is the strongest that was left out."
    elif rank < len(s):
        caption += " Those to the right of the line are rounding noise."
    return Curve(
        title="Spectrum",
        x_label="dyad",
        y_label="singular value",
        caption=caption,
        x=np.arange(1, len(s) + 1),
        y=s,
        scale="log if wide",
        chosen=rank if rank < len(s) else None,
    )


def error_by_rank(s: Array, rest: float, chosen: int | None = None) -> Curve:
    """`rest` is the Frobenius norm of what s leaves out, or NaN if that is not known."""
    s = on_host(s)
    if np.isnan(rest):
        errors, norm, unit = s, "spectral", "over the largest value"
    else:
        errors = np.hypot.accumulate(np.append(s, rest)[::-1])[::-1]
        norm, unit = "Frobenius", "as a share of the matrix"
    return Curve(
        title="Error against rank",
        x_label="rank",
        y_label=f"relative {norm} error",
        caption=f"The error of the best approximation of each rank, {unit}.",
        x=np.arange(len(errors)),
        y=errors / (float(errors[0]) or 1),
        scale="log if wide",
        chosen=chosen,
    )
