"""Cross-validation of the rank: each cell of a held-out row is predicted from the row's others.

The other rows give a probabilistic PCA model, whose inverse covariance is proportional to
``P = I - V diag(1 - noise / eigenvalues) V'``. The error in predicting cell i of a row x is then
``(P x)[i] / P[i, i]``, so one product with the held-out rows scores every cell at every rank.

The model is that of Tipping and Bishop (1999). For ways to hold out cells, see Bro, Kjeldahl,
Smilde and Kiers (2008).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dyads._base.arrays import Array
from dyads._base.memory import budget
from dyads._matrices.matrix import Matrix
from dyads._matrices.rows import gathered, row_numbers
from dyads._svd.certify import Triplets

FOLDS = 5
_FOLD_ORDER = (2, 1, 3, 4, 0)  # the most typical first
_ENOUGH_CELLS = 200_000  # once this many have been held out, more folds add nothing
SORTED_ROWS = 100_000  # the most rows outside memory whose lengths are fetched
_GOLDEN = 0.6180339887498949  # its multiples follow no period that the rows may have
_LEAST_ERROR = 1e-10  # of a column's sum of squares
_TIE = 0.25  # an extra factor must gain this share of what a useless one would cost

Solve = Callable[[Matrix, int], Triplets]


def with_equal_noise(A: Matrix, triplets: Triplets, limit: int, solve: Solve) -> Matrix:
    """Scale each column by how well the others predict it. A noisy column is then no factor."""
    A, squares = _rescaled(A, A.column_squares(), triplets, limit)
    if A.shape[0] * A.shape[1] <= _ENOUGH_CELLS:
        A, _ = _rescaled(A, squares, solve(A, limit), limit)
    return A


def held_out_errors(A: Matrix, limit: int, equalised: bool, solve: Solve) -> Array:
    """The squared error at ranks 0 to `limit`, relative to that at rank 0."""
    (m, n), squares = A.shape, A.column_squares()
    fold, folds = _dealt(A), _FOLD_ORDER[: -(-_ENOUGH_CELLS * FOLDS // (m * n))]
    errors = sum(_fold_errors(A, squares, fold == held, limit, solve) for held in folds)
    errors = np.asarray(errors)[:, squares > 0]
    if equalised:  # a column that only its own rows could predict must not outweigh the rest
        best = errors.min(axis=0)
        errors = errors / (best + np.median(best) + 1e-100 * squares.sum())
    return errors.sum(axis=1) / errors[0].sum()


def _dealt(A: Matrix) -> Array:
    """Each row's fold. Dealing by length makes the folds alike, and independent of the order."""
    m, sortable = A.shape[0], max(A.traits.held_rows, min(SORTED_ROWS, budget() / 100))
    if m > sortable:  # so many rows make any folds alike
        return np.floor(row_numbers(A.storage) * _GOLDEN % 1 * FOLDS)
    fold = np.empty(m, int)
    fold[np.argsort(-gathered(A.row_squares()), kind="stable")] = np.arange(m) % FOLDS
    return A.beside(fold)


def _fold_errors(A: Matrix, squares: Array, held: Array, limit: int, solve: Solve) -> Array:
    """By rank and column."""
    test, columns = A.weighted(held.astype(float)), int(np.count_nonzero(squares))
    held_squares = test.column_squares()
    total = max(squares.sum() - held_squares.sum(), 0)
    model = solve(replace(A.weighted(1.0 - held), norm=np.sqrt(total)), limit)
    values, V, product = model.s**2, model.V, test.gram_product(model.V)
    return np.array(
        [
            cell_errors(values[:k], V[:, :k], total, columns, held_squares, product[:, :k])
            for k in range(limit + 1)
        ]
    )


def least_error_rank(errors: Array, shape: tuple[int, int]) -> int:
    """The lowest rank that ties with the best."""
    return int(np.argmax(errors <= errors.min() * (1 + _TIE * (1 / shape[0] + 1 / shape[1]))))


def _rescaled(A: Matrix, squares: Array, triplets: Triplets, limit: int) -> tuple[Matrix, Array]:
    k = min(limit, max(A.shape[0] // 4, 1))  # with more, the rows would be fitted, not predicted
    values, V = triplets.s[:k] ** 2, triplets.V[:, :k]
    columns = int(np.count_nonzero(squares))
    noise = cell_errors(values, V, squares.sum(), columns, squares, V * values)
    noise = np.clip(noise, _LEAST_ERROR * squares, squares)
    weights = np.divide(1, noise, out=np.zeros(len(noise)), where=noise > 0)
    weights *= squares.sum() / (weights @ squares)
    return replace(A.with_columns_times(np.sqrt(weights)), norm=A.norm), squares * weights


def cell_errors(
    values: Array, V: Array, total: float, columns: int, squares: Array, product: Array
) -> Array:
    """Each column's sum of squared errors, for rows X with these column `squares` and ``X'X V``."""
    noise = max((total - values.sum()) / max(columns - len(values), 1), 1e-14 * total, 1e-300)
    shrunk = V * (1 - noise / np.maximum(values, noise))
    change = np.einsum("ij,ij->i", shrunk, shrunk @ (V.T @ product) - 2 * product)
    diagonal = np.maximum(1 - np.einsum("ij,ij->i", shrunk, V), 1e-7)
    return np.maximum(squares + change, 1e-14 * squares) / diagonal**2
