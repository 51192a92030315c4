"""The principal dyads of a posterior, and what each is worth."""

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.blocks import by_chunks, forms
from dyads._completion.observed import Pair
from dyads._completion.posterior import Side, Sides
from dyads._linalg.factors import descending_eigh
from dyads._linalg.signs import sign_factors


def principal_maps(sides: Sides) -> Pair:
    """The basis in which the factors are centred, uncorrelated and strongest first.

    The rows' factors have unit variance, and their offsets average zero. x becomes ``T x``,
    and z becomes ``T^-T z``.
    """
    (rows, columns), r = sides, sides[0].rank
    shift_rows, shift_columns, turn = np.eye(r + 2), np.eye(r + 2), np.eye(r + 2)
    shift_rows[: r + 1, r + 1] = -rows.prior_mean[: r + 1]
    shift_columns[r, :r] = columns.prior_mean[:r]
    if r:
        values, Q = descending_eigh(rows.prior_covariance[:r, :r])
        root = Q * np.sqrt(np.maximum(values, 1e-15 * values[0]))
        Q = descending_eigh(root.T @ columns.prior_covariance[:r, :r] @ root)[1]
        signs = sign_factors((columns.means - columns.prior_mean)[:, :r] @ root @ Q)
        turn[:r, :r] = np.linalg.inv(root @ Q) * signs[:, None]
    T = turn @ shift_columns @ shift_rows
    return T, np.linalg.inv(T).T


def worth_keeping(sides: Sides, long_axis: int, forced: bool) -> Array:
    """Which of the principal dyads have not faded and, unless `forced`, raise the bound."""
    worth, alive = worth_of(sides, long_axis)
    kept = alive & (forced | (worth > 0))
    if (alive & ~kept).any():  # once the weakest have gone, the others may be worth more
        kept |= alive & (worth > 0.5 * worth[alive].min())
    return kept


def worth_of(sides: Sides, long_axis: int) -> Pair:
    """About what each principal dyad adds to the bound, and whether it has not faded.

    That is the evidence for it on the long axis (the Savage-Dickey ratio: Dickey, 1971), less
    what its posterior costs on the short one.
    """
    r, maps = sides[0].rank, principal_maps(sides)
    worth, alive = np.zeros(r), np.ones(r, bool)
    for side, T in zip(sides, (maps[0][:r], maps[1][:r]), strict=True):
        prior = np.sum(T @ side.prior_covariance * T, axis=1)
        squares, terms = _terms(side, T, prior, side.axis == long_axis)
        worth += side.weights @ terms / 2
        alive &= side.weights @ squares > 1e-3 * prior * side.weights.sum()
    return worth, alive


def _terms(side: Side, T: Array, prior: Array, long: bool) -> Pair:
    """For each row and dyad: its squared mean, and twice its part of the worth."""
    squares, terms, form = (side.means @ T.T) ** 2, np.empty((len(side.means), len(T))), forms(T).T

    def fill(part: slice) -> None:
        own = np.maximum(side.moments[part] @ form - squares[part], 1e-15 * squares[part] + 1e-300)
        terms[part] = np.log(own / prior) + long * squares[part] / own

    by_chunks(fill, *side.moments.shape)
    return squares, terms
