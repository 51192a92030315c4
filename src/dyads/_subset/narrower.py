"""With groups of dummies, the subsets that fit less closely and yet have a better criterion.

The best subset of a size tends to hold the widest groups, whatever they cost in coefficients. So
each criterion gets a search of its own, under its charge, at the sizes where the path's bounds
leave room for a better value.
"""

import math
from dataclasses import replace

from dyads._kernels import clock
from dyads._subset.criteria import INFORMATION, charging
from dyads._subset.request import Request, SearchOptions
from dyads._subset.solver import SizedFit, SubsetSolution, SubsetSolver

_OWN_SHARE, _OTHER_SHARE = 1 / 4, 1 / 16  # of the time limit
_LEAST_SECONDS = 2  # for all the criteria, whatever the limit


def narrower(
    solver: SubsetSolver, request: Request, path: SubsetSolution, criterion: str, noise: float
) -> tuple[dict[str, list[SizedFit]], list[str]]:
    """What each criterion's search found, and the criteria whose search ended without a proof.

    `criterion` gets its best subset of every size, and so does AIC, which cross-validation goes
    by. The others look only for one that beats the best of all sizes, while time is left.
    """
    usable = [name for name in INFORMATION if name != "cp" or math.isfinite(noise)]
    known, bounds = list(path.found), {one.fit.k: one.bound for one in path.found}
    found, unproven, interrupted = dict[str, list[SizedFit]](), [], path.interrupted
    limit = request.options.time_limit
    deadline = clock.now() + (max(limit / 2, _LEAST_SECONDS) if limit else math.inf)
    for name in dict.fromkeys((criterion, "aic", *usable)):
        problem = charging(path.problem, name, request, noise)
        charge = problem.charge
        assert charge is not None
        ceilings = dict.fromkeys(path.sizes, math.inf)
        if name not in (criterion, "aic"):
            best = min(charge.key(one.objective, one.fit.k, one.rank) for one in known)
            ceilings = {size: max(float(charge.tying(best, size)), 0) for size in path.sizes}
        wanted = dict(ceilings)
        for one in known:
            own = charge.charged(one.objective, one.fit.k, one.rank)
            wanted[one.fit.k] = min(wanted[one.fit.k], own)
        slack = 1 - request.options.tol
        sizes = [size for size, value in wanted.items() if bounds.get(size, 0) < value * slack]
        if not (sizes := [size for size in sizes if size > problem.forced]):
            continue
        proven = False
        if not interrupted and (name == criterion or clock.now() < deadline):
            options = _options(request.options, own=name == criterion)
            more = solver.charged(problem, range(sizes[0], sizes[-1] + 1), options, ceilings)
            found[name], proven, interrupted = list(more.found), more.proven, more.interrupted
            known += more.found
        unproven += [] if proven else [name]
    return found, unproven


def _options(given: SearchOptions, *, own: bool) -> SearchOptions:
    if own:
        return replace(given, time_limit=_OWN_SHARE * given.time_limit, thorough=False)
    return replace(given, time_limit=_OTHER_SHARE * given.time_limit, thorough=False, n_best=1)
