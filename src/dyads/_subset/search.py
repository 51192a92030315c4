"""The plan: a local search, then whichever proofs are within reach, until the time runs out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dyads._base.memory import require_memory
from dyads._base.progress import Meter
from dyads._base.shortfalls import Shortfall
from dyads._kernels import clock
from dyads._kernels.threads import single_threaded_blas
from dyads._matrices import costs
from dyads._subset.heuristics.local import LocalSearch
from dyads._subset.problem import ColumnView, SubsetProblem, compressed
from dyads._subset.proofs.prover import WIDEST_TREE, Prover
from dyads._subset.ranking import Ranking
from dyads._subset.request import SearchOptions

_LOCAL_SECONDS = 2.0  # the swaps have at least this long, whatever the limit
DENSE_CELLS = 1 << 22  # a copy this small is cheaper than reading the data again
_ALWAYS_COMPRESSED = 512  # columns


@dataclass(frozen=True)
class SearchOutcome:
    problem: SubsetProblem
    rankings: dict[int, Ranking]
    methods: dict[int, str]  # the proof that each size was given
    endings: dict[int, Shortfall]  # why a size may have none
    interrupted: bool
    late: bool  # the swaps' own time ran out


def search(
    problem: SubsetProblem,
    sizes: range,
    options: SearchOptions,
    meter: Meter,
    ceilings: Mapping[int, float] | None = None,
) -> SearchOutcome:
    """A subset that is not below the ceiling of its size is of no interest."""
    start, limit = clock.now(), options.time_limit
    problem = prepared(problem, limit, meter)
    local_limit = max(limit, _LOCAL_SECONDS) if limit else math.inf
    local = LocalSearch(problem, options, start + local_limit, meter)
    prover, interrupted = Prover(local, limit, start + (limit or math.inf), meter), False
    try:
        with single_threaded_blas():  # its idle threads would spin against those of the search
            local.start(sizes)
            for size, ranking in local.rankings.items():
                ranking.cutoff = min(ranking.cutoff, (ceilings or {}).get(size, math.inf))
            local.fill()
            prover.run()
            local.settle()
    except KeyboardInterrupt:
        if not local.rankings:
            raise
        interrupted = True
    prover.publish()
    endings = (
        dict.fromkeys(local.rankings, Shortfall.INTERRUPTED) if interrupted else prover.endings
    )
    late = clock.now() > start + local_limit
    return SearchOutcome(problem, local.rankings, prover.methods, endings, interrupted, late)


def prepared(problem: SubsetProblem, time_limit: float, meter: Meter) -> SubsetProblem:
    """The problem in an array of its own, if it is small or compresses to that in time."""
    Z, (n, p) = problem.Z, problem.Z.shape
    if not isinstance(Z, ColumnView):
        return problem
    if not Z.held_rows:
        require_memory(64 * p * p, f"Compressing the rows of {p:,} columns", "Exclude some.")
    elif n * p <= (DENSE_CELLS if n > p else DENSE_CELLS >> 2):
        return compressed(problem.restricted(np.arange(problem.count)))
    elif p > _ALWAYS_COMPRESSED:
        seconds = Z.A.traits.gram_seconds * (p / Z.A.shape[1]) ** 2 + costs.CHOLESKY * p**3
        if not (p <= WIDEST_TREE and seconds <= max(time_limit / 2, 0.5)):
            return problem
    meter.report("compressing the rows")
    return compressed(problem)
