"""The null space as a table that gives each dependent column in terms of independent ones.

An orthonormal basis would not do. Its entries for unrelated columns are rounding noise instead of
zero, and a change to the user's units can magnify that noise beyond the real entries.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._linalg.factors import pivoted_r, solve_upper
from dyads._linalg.tall import lengths
from dyads._lstsq.rank import Decision

_LARGEST_ENTRY = 100.0  # in the user's units; larger ones would make `shortest` ill-conditioned
_MOST_NOISE = 1e-4
_FAINT = 1e-9  # of the largest term of a relation


@dataclass(frozen=True)
class Relations:
    """``Z[:, free] = Z[:, basic] C``. Every basic column takes part in some relation."""

    basic: Array
    free: Array
    C: Array
    noise: float  # the relative error of C's entries

    def exchanged(self, i: int, j: int) -> "Relations":
        """The same null space, with the roles of ``basic[i]`` and ``free[j]`` swapped."""
        C, basic, free = self.C.copy(), self.basic.copy(), self.free.copy()
        row, column = C[i] / C[i, j], C[:, j].copy()
        touched = np.ix_(np.flatnonzero(column), np.flatnonzero(row))
        new = C[touched] - column[touched[0]] * row[touched[1]]
        C[touched] = np.where(np.abs(new) <= self.noise * np.abs(C[touched]), 0, new)
        C[i], C[:, j] = row, -column / column[i]
        C[i, j], basic[i], free[j] = 1 / column[i], free[j], basic[i]
        return replace(self, basic=basic, free=free, C=C)

    def without_noise(self, *, same_columns: bool = False) -> "Relations":
        """Exchanges leave rounding where entries should cancel, and pass it on.

        With `same_columns`, each column is known to take part, and keeps its clearest entry.
        """
        sizes = np.abs(self.C)
        sizes /= sizes.max(axis=0, initial=1)
        kept = sizes > min(30 * self.noise, _FAINT)
        if same_columns:
            kept |= sizes == sizes.max(axis=1, keepdims=True)
        return _trimmed(self.basic, self.free, np.where(kept, self.C, 0), self.noise)

    def in_units(self, sizes: Array) -> Array:
        """C for columns of the given lengths."""
        return np.asarray(self.C * sizes[self.free] / sizes[self.basic, None])

    def balanced(self, sizes: Array) -> "Relations":
        """With long columns as the basic ones, so that C is moderate in the user's units too.

        Each exchange multiplies the volume of the basic columns by its pivot, so this ends (the
        maxvol algorithm of Goreinov and others, 2010).
        """
        table = self
        with np.errstate(over="ignore"):
            while (entries := np.abs(table.in_units(sizes))).max(initial=0) > _LARGEST_ENTRY:
                table = table.exchanged(*divmod(int(entries.argmax()), len(table.free)))
        return table

    def shortest(self, sizes: Array, Y: Array) -> Array:
        """Y plus the null vector that makes it shortest in the user's units. C must be balanced.

        With U for C in those units, and z for the solution that uses only basic columns, that is
        ``[I; U^H] (I + U U^H)^-1 z``. Both forms below keep the zeros between unrelated columns.
        """
        if not self.C.size:
            return Y
        U, Y = self.in_units(sizes), Y.copy()
        z = (Y[self.basic] + self.C @ Y[self.free]) / sizes[self.basic, None]
        if len(self.basic) <= max(len(self.free), Y.shape[1]):
            z = _solve_shifted(U @ U.conj().T, z)
            rest = U.conj().T @ z
        else:
            rest = _solve_shifted(U.conj().T @ U, U.conj().T @ z)
            z = z - U @ rest
        Y[self.basic], Y[self.free] = z * sizes[self.basic, None], rest * sizes[self.free, None]
        return Y


NO_RELATIONS = Relations(np.empty(0, np.intp), np.empty(0, np.intp), np.empty((0, 0)), 0)


def _solve_shifted(G: Array, B: Array) -> Array:
    R = np.linalg.cholesky(G + np.eye(len(G)), upper=True)
    return solve_upper(R, solve_upper(R, B, adjoint=True))


def _trimmed(basic: Array, free: Array, C: Array, noise: float) -> Relations:
    used = C.any(axis=1)
    return Relations(basic[used], free, C[used], min(noise, _MOST_NOISE))


def from_factor(
    F: Array, places: Array, floors: Array, sizes: Array, decision: Decision
) -> Relations:
    """The relations among the columns of F, which stand at `places` in the matrix.

    They come from QR with column pivoting (Businger and Golub, 1965).
    """
    rank, kept = decision.rank or 0, decision.smallest_kept
    if not rank:
        return Relations(places[:0], places, F[:0], EPS)
    # Pivoting prefers long columns, but never so much that their noise beats a real column.
    least = min(1, 100 * math.sqrt(len(places)) * decision.cutoff / kept)
    priority = floors.min() / floors * np.maximum(sizes[places] / sizes[places].max(), least)
    R, order = pivoted_r(F * priority)
    R, floors = R / priority[order], floors[order]
    R11, R12 = R[:rank, :rank], R[:rank, rank:]
    inverse, C = solve_upper(R11, np.eye(rank)), solve_upper(R11, R12)
    slack = np.hypot(lengths(C * floors[:rank, None]), floors[rank:])
    # Leaving column i out of a relation adds |C[i]| / |row i of the inverse| to its residual.
    needed = np.abs(C) > np.outer(lengths(inverse, axis=1), slack)
    for j in np.flatnonzero(~needed.all(axis=0)).tolist():
        _clean(R11, R12[:, j], C[:, j], needed[:, j], float(slack[j]))
    misfit = lengths(R[rank:, rank:]).max(initial=0) + 8 * EPS
    return _trimmed(places[order[:rank]], places[order[rank:]], C, 4 * misfit / kept)


def _clean(R: Array, target: Array, c: Array, needed: Array, slack: float) -> None:
    """Zero the entries of c that are not needed, in place, if the relation survives that."""
    if np.linalg.norm(R @ np.where(needed, 0, c)) <= 16 * EPS:
        c[~needed] = 0
        return
    refitted = np.linalg.lstsq(R[:, needed], target, rcond=0)[0]
    if np.linalg.norm(R[:, needed] @ refitted - target) <= slack:
        c[needed], c[~needed] = refitted, 0


def from_basis(N: Array, noise: float) -> Relations:
    """From orthonormal columns that span the null space, each right to about `noise`."""
    count = N.shape[1]
    order = pivoted_r(N.conj().T.copy())[1]
    free, basic = order[:count], np.sort(order[count:])
    C = -np.linalg.solve(N[free].T, N[basic].T).T
    C[np.abs(C) <= noise] = 0
    return _trimmed(basic, free, C, noise)
