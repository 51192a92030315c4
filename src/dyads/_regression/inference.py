"""The covariance of a regression's estimates, and the columns that inflate it.

Robust covariances are the sandwich ``(X'X)^-1 X' diag(v) X (X'X)^-1``, where v holds the squared
residuals (HC0: White, 1980), or those corrected for leverage or for the degrees of freedom (HC1 to
HC3: MacKinnon and White, 1985).
"""

import math

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.labels import Labels
from dyads._kernels.threads import batched
from dyads._linalg.factors import descending_eigh
from dyads._linalg.tall import lengths
from dyads._lstsq.problem import LstsqProblem
from dyads._matrices.protocol import constant_column
from dyads._matrices.rows import remembered, squared_lengths

ROBUST = ("HC0", "HC1", "HC2", "HC3")

_INFLATED = 100  # the variance inflation of a column that the others explain to 99%
_SQUARABLE = 1e3  # the condition up to which a Gram matrix may be formed before it is whitened
_VECTORS_AT_ONCE = 32
_MOST_GROUPS = 5


def used_freedom(problem: LstsqProblem, K: Array) -> float:
    """The trace of the hat matrix: the rank, less what a ridge takes, and 1 for an intercept."""
    taken = float(np.sum((problem.penalty * K) ** 2)) if problem.ridge else 0
    return K.shape[1] - taken + (problem.columns is not None)


def covariance_root(
    problem: LstsqProblem,
    K: Array,
    residuals: Array,
    freedom: float,
    robust: str | None,
    condition: float,
) -> Array:
    """L with ``L L' `` the covariance of the fit at the means (row 0) and of Y (the other rows).

    In the coordinates that K whitens, that is the sum over the rows of their error variance times
    ``u u'``. `condition` is that of the unit columns.
    """
    (n, rank), count = K.shape, problem.rows
    bread = np.zeros((n + 1, rank + 1))
    bread[0, 0], bread[1:, 1:] = (problem.columns is not None) / math.sqrt(count), K
    if robust is None:
        bread *= math.sqrt(residuals @ residuals / freedom)
        if not problem.ridge:
            return bread
        meat, taken = np.eye(rank + 1), problem.penalty * K
        meat[1:, 1:] -= taken.T @ taken
    else:
        ones = (
            constant_column(problem.stored) if problem.weights is None else np.sqrt(problem.weights)
        )
        ones *= bread[0, 0]
        variances = residuals**2 * (count / freedom if robust == "HC1" else 1)
        if robust in ("HC2", "HC3"):
            room = 1 - ones**2 - _leverages(problem, K)
            # A row that is fitted exactly says nothing about its variance.
            variances /= np.where(room > 1e-9, room, np.inf) ** (int(robust[2]) - 1)
        meat = _meat(problem, K, ones, variances, condition > _SQUARABLE)
    squares, V = descending_eigh(meat)
    return np.asarray(bread @ (V * np.sqrt(squares)))


def _leverages(problem: LstsqProblem, K: Array) -> Array:
    total = constant_column(problem.stored, 0)
    for part in batched(K.shape[1], _VECTORS_AT_ONCE):
        problem.Z.meter.report("measuring leverage")
        total += squared_lengths(problem.Z.product(K[:, part]), axis=1)
    return total


def _meat(problem: LstsqProblem, K: Array, ones: Array, variances: Array, ill: bool) -> Array:
    (n, rank), Z = K.shape, problem.Z.weighted(remembered(variances))
    meat = np.empty((rank + 1, rank + 1))
    meat[0, 0] = ones**2 @ variances
    meat[0, 1:] = meat[1:, 0] = K.T @ problem.Z.adjoint_product((ones * variances)[:, None])[:, 0]
    if not ill and n <= Z.shape[0]:
        meat[1:, 1:] = K.T @ Z.gram @ K
    else:
        meat[1:, 1:] = Z.gram_of(lambda block: block @ K)
    return meat


def near_dependencies(K: Array, labels: Labels) -> list[str]:
    """A note for each group of columns whose estimates are inflated, and move together."""
    sizes = lengths(K, axis=1)
    places = np.flatnonzero(sizes**2 > _INFLATED)
    if not places.size:
        return []
    rows = K[places] / sizes[places, None]
    linked = np.abs(rows @ rows.T)
    np.fill_diagonal(linked, 0)
    linked = (linked > 0.5) | (linked >= linked.max(axis=1))
    group = sp.csgraph.connected_components(sp.csr_array(linked), directed=False)[1]
    groups = [places[group == g] for g in range(group.max() + 1)]
    if len(groups) > _MOST_GROUPS:
        groups[_MOST_GROUPS - 1 :] = [np.concatenate(groups[_MOST_GROUPS - 1 :])]
    return [
        f"Nearly dependent columns, whose separate effects are hard to tell: "
        f"{labels.columns(_with_partners(K, members).tolist())} (variance inflation up to "
        f"{sizes[members].max() ** 2:.3g})."
        for members in groups
    ]


def _with_partners(K: Array, members: Array) -> Array:
    """Add the columns that explain the worst member, though they are less inflated themselves."""
    sizes = lengths(K, axis=1)
    worst = members[np.argmax(sizes[members])]
    together = np.abs(K @ K[worst]) > 0.9 * sizes * sizes[worst]
    return np.union1d(members, np.flatnonzero(together))
