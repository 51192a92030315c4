"""From a checked request to certified fits in the user's units."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.errors import InputError, noted
from dyads._base.labels import counted
from dyads._base.memory import require_memory
from dyads._base.progress import Meter
from dyads._base.result import common_fields
from dyads._base.tall import Tall
from dyads._lstsq.design import Design
from dyads._subset.certify import Ending, certificate, swap_gain
from dyads._subset.fit import Fit, refit
from dyads._subset.request import Request
from dyads._subset.result import SubsetResult
from dyads._subset.search import Outcome, search
from dyads._subset.standard import standardised

LARGEST_SUBSET = 1000  # not counting forced columns


class Solver:
    def __init__(self, data: Design, request: Request, meter: Meter) -> None:
        self._data, self._request, self._meter = data, request, meter
        self.standard = standardised(request, data.storage, data.labels, meter)
        self.held, self.interrupted = self.standard.problem, False
        self.rows = self.held.room + request.intercept
        self.figures: list[tuple[float, float]] = []  # each size's rss and degrees of freedom
        self.notes: list[str] = []
        for columns, what in (
            (self.standard.constant, "as constant" if request.intercept else "as all zero"),
            (self.standard.copies, "as copies of other columns, up to their units"),
        ):
            if columns.size:
                self.notes.append(f"Left out {what}: {data.labels.columns(columns.tolist())}.")
        if not self.standard.y_length:
            self.notes.append(noted("y is constant, so every subset fits it equally well."))

    def solve(self, name: str | None, k: int, *, path: bool) -> tuple[SubsetResult, ...]:
        """`name` is the argument that set the size, if the user did."""
        sizes = self._sizes(name, k, path)
        outcome = search(self.standard.problem, sizes, self._request.options, self._meter)
        self.held, self.interrupted = outcome.problem, outcome.interrupted
        if (reached := max(outcome.rankings)) < sizes[-1] and outcome.interrupted:
            self.notes.append(f"The search was interrupted before the sizes above {reached:,}.")
        elif reached < k and name:
            self.notes.append(
                f"{name}={k:,} was capped at {reached:,}, the number of usable columns: no other "
                "adds anything to these."
            )
        self._advise(outcome)
        return tuple(self._ranked(outcome, size) for size in sorted(outcome.rankings))

    def _sizes(self, name: str | None, k: int, path: bool) -> range:
        problem = self.standard.problem
        if problem.forced > k:
            raise InputError(
                f"{name}={k} is less than the {counted(problem.forced, 'forced column')}, which "
                f"it includes. Raise it to {problem.forced:,} or force fewer."
            )
        most = min(k, problem.count)
        if not self._request.ridge:
            most = min(most, problem.forced + problem.room)
        if most - problem.forced > LARGEST_SUBSET:
            raise InputError(
                f"{name}={k:,} is above the limit of {LARGEST_SUBSET:,} chosen columns. Ask for "
                "fewer, or call regress with a ridge."
            )
        (n, p), columns = problem.Z.shape, int(np.sort(problem.widths)[::-1][:most].sum())
        job = f"Choosing {most:,} of {p:,} columns on {n:,} rows"
        held = n if p > 512 and not isinstance(problem.y, Tall) else 0  # else rows are compressed
        require_memory(32 * columns * (p + held), job, "Ask for fewer.")
        return range(min(max(problem.forced, 1), most) if path else most, most + 1)

    def _advise(self, outcome: Outcome) -> None:
        endings = {e for size, e in outcome.endings.items() if not outcome.rankings[size].proven}
        if endings & {Ending.NO_BOUND, Ending.TOO_WIDE}:
            ridge = "A larger ridge" if self._request.ridge else "A ridge"
            self.notes.append(
                f"A proof is out of reach, so none was tried. {ridge} gives a bound at any width; "
                "a smaller k, fewer columns or a longer time_limit can also help."
            )

    def _ranked(self, outcome: Outcome, size: int) -> SubsetResult:
        """The best fit of a size, with its runners-up."""
        problem, ranking, standard = outcome.problem, outcome.rankings[size], self.standard
        ending = Ending.ROUNDING if ranking.proven else outcome.endings.get(size, Ending.ROUNDING)
        unranked, results = min(ranking.bound, ranking.cutoff), []
        for rank, score in enumerate(ranking.scores):
            fit, above = refit(problem, score.units), {s.units for s in ranking.scores[:rank]}
            shrinkage = problem.penalty[fit.columns]
            rss = objective = 0.0
            if score.objective:
                rss = float(np.sum(fit.residual[: len(problem.y)] ** 2))
                if len(problem.y) < len(standard.problem.y):
                    rss = standard.residual_squares(fit)
                objective = rss + float(shrinkage @ fit.x**2)
            if not rank:
                freedom = len(fit.columns) - float(shrinkage @ np.sum(fit.W**2, axis=1))
                self.figures.append((rss, freedom))
            rivals = f"subset of size {size:,}"
            proof = certificate(
                objective=objective,
                lower=min(unranked, *(s.objective for s in ranking.scores[rank:])),
                unit=standard.y_length,
                gain=swap_gain(problem, outcome.neighbours, score, above),
                rounding=score.rounding,
                tol=self._request.options.tol,
                ending=ending,
                rivals=f"{rivals} but the {rank:,} ranked above" if rank else rivals,
                method=outcome.methods.get(size, "local search"),
                passes=self._meter.passes,
            )
            results.append(SubsetResult(**self._fields(fit, rss), certificate=proof))
        return replace(results[0], runners_up=tuple(results[1:]))

    def _fields(self, fit: Fit, rss: float) -> dict[str, Any]:
        data, standard, notes = self._data, self.standard, list(self.notes)
        support, (coef, intercept) = standard.support(fit), standard.model(fit)
        if (idle := np.setdiff1d(support, standard.view.columns[fit.columns])).size:
            named = data.labels.columns(idle.tolist())
            notes.append(f"In the subset with coefficient 0, as they add nothing to it: {named}.")
        names, length = data.labels.column_names, standard.y_length
        with np.errstate(over="ignore", under="ignore"):
            coef = coef.astype(data.dtype, copy=False)
        return {
            "k": len(fit.score.units),
            "support": support,
            "support_names": None if names is None else tuple(names[j] for j in support),
            "coef": coef,
            "intercept": intercept,
            "rss": rss * length * length,
            "r2": 1 - rss if length else math.nan,
            "rows": self.rows,
            "target": data.target,
            "coding": data.coding,
            **common_fields(data.labels, notes),
        }
