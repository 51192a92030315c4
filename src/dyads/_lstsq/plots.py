"""What the result of `lstsq` draws."""

from typing import TYPE_CHECKING

import numpy as np

from dyads._outofcore.arrays import on_host
from dyads._results.charts import Bars, largest_bars

if TYPE_CHECKING:
    from dyads._lstsq.result import LstsqResult


def solution(fit: "LstsqResult") -> Bars:
    x = on_host(fit.x).reshape(len(fit.x), -1)
    plain = x.shape[1] == 1 and not np.iscomplexobj(x)
    return largest_bars(
        fit.column_names,
        x[:, 0] if plain else np.hypot.reduce(np.abs(x), axis=1),
        title="Solution",
        x_label="x" if plain else "length of the row of x",
        caption="The weight of each column.",
    )
