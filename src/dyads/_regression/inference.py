"""The covariance of a regression's estimates, and the columns that inflate it.

Robust covariances are the sandwich ``(X'X)^-1 X' V X (X'X)^-1``. V is diagonal with the squared
residuals (HC0: White, 1980), or those corrected for leverage or for the degrees of freedom (HC1 to
HC3: MacKinnon and White, 1985). Or it also has the products of residuals within a cluster (Liang
and Zeger, 1986; several ways: Cameron, Gelbach and Miller, 2011), or a few rows apart (Newey and
West, 1987).
"""

import math
from collections.abc import Iterator
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._base.labels import Labels
from dyads._base.memory import require_memory
from dyads._linalg.tall import lengths
from dyads._matrices.rows import remembered
from dyads._regression.groups import crossed_codes
from dyads._regression.hat import Hat

ROBUST = ("HC0", "HC1", "HC2", "HC3", "HAC")

_INFLATED = 100  # the variance inflation of a column that the others explain to 99%
_SQUARABLE = 1e3  # the condition up to which a Gram matrix may be formed before it is whitened
_MOST_GROUPS = 5
_WHOLE = 1 - 1e-9  # a leverage of 1
_RESTING = 1e-3  # the share of an estimate's variance that is too much to overlook


class Errors(NamedTuple):
    """The kind of standard errors."""

    robust: str | None = None
    clusters: tuple[Array, ...] = ()  # for each way, the rows' codes
    uncounted: int = 0  # the effects that are nested in the clusters
    lags: int | None = None
    order: Array | None = None  # of the rows in time, if that is not the one they have


class Covariance(NamedTuple):
    """``L diag(signs) L'``, for the fit at the means (row 0) and for Y (the other rows)."""

    root: Array
    negative: int = 0  # the number of signs, at the end, that are -1. Only two ways give any.


def covariance(
    hat: Hat, residuals: Array, misfit: float, freedom: float, kind: Errors
) -> Covariance:
    """`misfit` is the length of the weighted residuals.

    In the coordinates that K whitens, a row with u adds its error variance times ``u u'``.
    """
    problem, bread = hat.problem, hat.bread()
    if kind.clusters:
        meat = _clustered(hat, residuals, kind.clusters)
        meat *= (problem.rows - 1) / (freedom + kind.uncounted)
    elif kind.robust == "HAC":
        meat = _newey_west(hat, residuals, kind) * (problem.rows / freedom)
    elif kind.robust:
        variances = residuals**2 * (problem.rows / freedom if kind.robust == "HC1" else 1)
        if kind.robust in ("HC2", "HC3"):
            problem.Z.meter.report("measuring leverage")
            leverage = hat.diagonal()
            variances /= np.where(leverage < _WHOLE, 1 - leverage, np.inf) ** (
                int(kind.robust[2]) - 1
            )
        meat = _by_rows(hat, variances)
    else:
        bread *= misfit / math.sqrt(freedom)
        if not problem.ridge:
            return Covariance(bread)
        meat, taken = np.eye(bread.shape[1]), problem.penalty * hat.K
        meat[1:, 1:] -= taken.T @ taken
    squares, V = (x[..., ::-1] for x in np.linalg.eigh(meat))
    squares = squares if len(kind.clusters) > 1 else np.maximum(squares, 0)
    return Covariance(bread @ (V * np.sqrt(np.abs(squares))), int(np.sum(squares < 0)))


def deviations(L: Array, negative: int) -> Array:
    """The standard errors of the estimates that have these rows of a root, of moderate size."""
    variances = np.vecdot(L, L)
    if negative:
        variances -= 2 * np.vecdot(L[:, -negative:], L[:, -negative:])
        variances[variances <= 0] = np.nan
    return np.asarray(np.sqrt(variances))


def _by_rows(hat: Hat, variances: Array) -> Array:
    (n, rank), K, ones = hat.K.shape, hat.K, hat.constant()
    Z = hat.problem.Z.weighted(remembered(variances))
    meat = np.empty((rank + 1, rank + 1))
    meat[0, 0] = ones**2 @ variances
    cross = hat.problem.Z.adjoint_product((ones * variances)[:, None])[:, 0]
    meat[0, 1:] = meat[1:, 0] = K.T @ cross
    if not hat.condition > _SQUARABLE and n <= Z.shape[0]:
        meat[1:, 1:] = K.T @ Z.gram @ K
    else:
        meat[1:, 1:] = Z.gram_of(lambda block: block @ K)
    return meat


def _scores(hat: Hat, residuals: Array) -> Iterator[Array]:
    """Each whitened column times the residuals."""
    yield hat.constant() * residuals
    for block in hat.whitened():
        yield from block.T * residuals


def _room_for(rows: int, hat: Hat) -> Array:
    shape = hat.K.shape[1] + 1, rows
    require_memory(8 * math.prod(shape), "This covariance", "Absorb the columns with many levels.")
    return np.empty(shape)


def _clustered(hat: Hat, residuals: Array, ways: tuple[Array, ...]) -> Array:
    """By inclusion and exclusion over the ways. All terms take the factor of the fewest groups."""
    chosen = [some for size in range(len(ways)) for some in combinations(ways, size + 1)]
    groupings = [reduce(crossed_codes, some) for some in chosen]
    sums = [_room_for(int(codes.max()) + 1, hat) for codes in groupings]
    for j, score in enumerate(_scores(hat, residuals)):
        for codes, own in zip(groupings, sums, strict=True):
            own[j] = np.bincount(codes, score)
    terms = (-((-1) ** len(some)) * (S @ S.T) for some, S in zip(chosen, sums, strict=True))
    least = min(cluster_count(codes, hat.problem.weights) for codes in ways)
    return np.asarray(sum(terms) * (least / (least - 1)))


def cluster_count(codes: Array, weights: Array | None) -> int:
    return int(np.count_nonzero(np.bincount(codes, weights)))


def _newey_west(hat: Hat, residuals: Array, kind: Errors) -> Array:
    """Two rows share a number of moving windows that is their Bartlett weight times the width."""
    width = (kind.lags or 0) + 1
    sums = _room_for(len(residuals) + width - 1, hat)
    for j, score in enumerate(_scores(hat, residuals)):
        running = np.cumsum(np.pad(score if kind.order is None else score[kind.order], width))
        sums[j] = running[width:-1] - running[: -width - 1]
    return np.asarray(sums @ sums.T / width)


def resting_on_exact_rows(hat: Hat, residuals: Array, tiny: float) -> Array:
    """Which of the intercept and the coefficients depend on a row of leverage 1.

    Its residual is zero whatever its error is, so a sandwich takes that error to be zero. Only rows
    with a residual below `tiny` are suspects, and leverage is measured only if they matter.
    """
    problem, bread = hat.problem, hat.from_zero(hat.bread())

    def resting(rows: Array) -> Array:
        shares = np.sum((bread @ _by_rows(hat, rows.astype(float))) * bread, axis=1)
        return np.asarray(shares > _RESTING * np.sum(bread**2, axis=1))

    suspects = np.abs(residuals) <= tiny
    if problem.ridge or np.count_nonzero(suspects) <= len(residuals) - problem.rows:
        return np.zeros(len(bread), bool)
    found = resting(suspects)
    return resting(hat.diagonal() > _WHOLE) if found.any() and hat.seconds < math.inf else found


def near_dependencies(K: Array, labels: Labels) -> list[str]:
    """A note for each group of columns whose estimates are inflated, and move together."""
    sizes = lengths(K, axis=1)
    places = (sizes**2 > _INFLATED).nonzero()[0]
    if not places.size:
        return []
    rows = K[places] / sizes[places, None]
    linked = np.abs(rows.dot(rows.T))
    linked.flat[:: len(linked) + 1] = 0
    linked = (linked > 0.5) | (linked >= linked.max(axis=1))
    return [
        f"Nearly dependent columns, whose separate effects are hard to tell: "
        f"{labels.columns(_with_partners(K, sizes, places[group]))} (variance inflation up to "
        f"{sizes[places[group]].max() ** 2:.3g})."
        for group in _connected(linked | linked.T)
    ]


def _connected(linked: Array) -> Iterator[Array]:
    """Flags for each of the first few connected groups, and then for all the rest."""
    left = np.ones(len(linked), bool)
    for _ in range(_MOST_GROUPS - 1):
        before, reached = left.copy(), left.nonzero()[0][:1]
        while reached.size:
            left[reached] = False
            reached = (linked[reached].any(axis=0) & left).nonzero()[0]
        yield before ^ left
        if not np.count_nonzero(left):
            return
    yield left


def _with_partners(K: Array, sizes: Array, members: Array) -> list[int]:
    """Add the columns that explain the worst member, though they are less inflated themselves."""
    worst = members[sizes[members].argmax()]
    together = np.abs(K.dot(K[worst])) > 0.9 * sizes[worst] * sizes
    together[members] = True
    return list(together.nonzero()[0].tolist())
