"""What the result of `choose_rank` draws."""

from typing import TYPE_CHECKING

import numpy as np

from dyads._results.charts import Curve

if TYPE_CHECKING:
    from dyads._rank.result import RankChoice


def spectrum(choice: "RankChoice") -> Curve:
    return Curve(
        title="Spectrum",
        x_label="component",
        y_label="% of the variance",
        caption="Each component's share of the variance. A triangle marks each rule's answer.",
        x=np.arange(1, len(choice.variance_ratio) + 1),
        y=100 * choice.variance_ratio,
        scale="log if wide",
        chosen=choice.k,
        marks=choice.by_rule,
    )


def held_out_error(choice: "RankChoice") -> Curve:
    return Curve(
        title="Error against rank",
        x_label="rank",
        y_label="relative error on held-out cells",
        caption="The error rises again once the factors begin to fit noise.",
        x=np.arange(len(choice.held_out_error)),
        y=choice.held_out_error,
        chosen=choice.k,
    )
