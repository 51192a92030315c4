"""The result of `choose_rank`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from dyads._base.arrays import Array
from dyads._base.labels import counted
from dyads._rank import plots
from dyads._results.charts import Plot
from dyads._results.result import Result, Summary
from dyads._results.tables import ResultTable


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RankChoice(Result):
    """How many factors a table has, by several rules.

    Attributes
    ----------
    k : int
        The recommendation: the rules' median, but no more than cross-validation supports, or than
        they find once the columns' noise is evened out. Parallel analysis can raise it.
    by_rule : mapping
        Each rule's answer, under "bai_ng", "eigenvalue_ratio", "onatski", "gavish_donoho" and
        "cross_validation"; and under "parallel_analysis" where that decides. A rule that the table
        is too small for is left out.
    max_k : int
        How far the rules searched.
    variance_ratio : (max_k,) array
        Each component's share of the variance.
    held_out_error : array
        The squared error on held-out cells with 0, 1, 2, ... factors, relative to the first.
    """

    _KIND, _MODEL = "rank_choice", "k by_rule max_k variance_ratio held_out_error"

    k: int
    by_rule: Mapping[str, int]
    max_k: int
    variance_ratio: Array
    held_out_error: Array

    def _tables(self) -> dict[str, ResultTable]:
        answers = np.array([*self.by_rule.values(), self.k])[:, None]
        curves = np.full((self.max_k + 1, 3), np.nan)
        curves[:, 0] = np.r_[0, self.variance_ratio]
        curves[:, 1] = np.cumsum(curves[:, 0])
        curves[: len(self.held_out_error), 2] = self.held_out_error
        return {
            "rules": ResultTable("rule", [*self.by_rule, "recommended"], ["k"], answers),
            "ranks": ResultTable("k", None, ["share", "cumulative", "held_out_error"], curves),
        }

    def _summary(self) -> Summary:
        finding = counted(self.k, "factor") if self.k else "no factor"
        return [
            f"The table has {finding}, in a search up to {self.max_k}.",
            self._tables()["rules"],
        ]

    def _plots(self) -> dict[str, Plot]:
        error = {"error": partial(plots.held_out_error, self)} if len(self.held_out_error) else {}
        return {"spectrum": partial(plots.spectrum, self), **error}
