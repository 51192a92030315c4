"""Cross-validation of the rank: each cell of a held-out row is predicted from the row's others.

The other rows give a probabilistic PCA model, whose inverse covariance is proportional to
``P = I - V diag(1 - noise / eigenvalues) V'``. The error in predicting cell i of a row x is then
``(P x)[i] / P[i, i]``, so one product with the held-out rows scores every cell at every rank.

The model is that of Tipping and Bishop (1999). For ways to hold out cells, see Bro, Kjeldahl,
Smilde and Kiers (2008).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dyads._base.arrays import Array
from dyads._base.memory import budget
from dyads._linalg.factors import leading_eigh
from dyads._matrices.matrix import Matrix
from dyads._matrices.rows import gathered, row_numbers, squared_lengths
from dyads._rank.table import WHOLE_SPECTRUM

FOLDS = 5
_FOLD_ORDER = (2, 1, 3, 4, 0)  # the most typical first
_ENOUGH_CELLS = 200_000  # once this many have been held out, more folds add nothing
SORTED_ROWS = 100_000  # the most rows outside memory whose lengths are fetched
_GOLDEN = 0.6180339887498949  # its multiples follow no period that the rows may have
_LEAST_ERROR = 1e-10  # of a column's sum of squares
_SURE_HEIGHT = 3  # times the largest eigenvalue of noise
_OPTIMISM = 4.5  # over the rows: how much more a factor gains on fitted cells than on held-out ones
_TIE = 0.25  # an extra factor must gain this share of what a useless one would cost
_SQUARABLE = 1e-12  # the least share of the first eigenvalue that a Gram matrix still gives

Solve = Callable[[Matrix, int], tuple[Array, Array]]  # singular values and right vectors


@dataclass(frozen=True)
class Evened:
    """A table with each column scaled by how well the others predict it. A noisy column is then no
    factor."""

    factors: Array
    cells: Array  # the table itself if it is wide, and otherwise its Gram matrix
    squares: Array
    most: int  # of the vectors that will be asked for

    def times(self, factors: Array) -> "Evened":
        cells = self.cells * factors
        cells = cells if len(cells) < len(factors) else cells * factors[:, None]
        return Evened(self.factors * factors, cells, self.squares * factors**2, self.most)

    @cached_property
    def _eigen(self) -> tuple[Array, Array]:
        X = self.cells
        return leading_eigh(X @ X.T if len(X) < X.shape[1] else X, self.most)

    @property
    def values(self) -> Array:
        """The singular values, with zeros for those that squaring has lost."""
        squares = self._eigen[0]
        return np.sqrt(np.where(squares < 1e-14 * squares[0], 0, squares))

    def vectors(self, k: int) -> Array:
        V, X = self._eigen[1][:, :k], self.cells
        return V if len(V) == X.shape[1] else np.linalg.qr(X.T @ V)[0]


def evened(table: Evened, values: Array, V: Array, shape: tuple[int, int]) -> Evened:
    """From a table's leading singular values and vectors. A small table gets a second round."""
    k = min(V.shape[1], max(shape[0] // 4, 1))  # with more, the rows would be fitted, not predicted
    table = _rescaled(table, values[:k], V[:, :k])
    if shape[0] * shape[1] <= _ENOUGH_CELLS:
        table = _rescaled(table, table.values[:k], table.vectors(k))
    return table


def _rescaled(table: Evened, values: Array, V: Array) -> Evened:
    squares = table.squares
    used = squares > 0
    noise = np.clip(
        fitted_errors(values**2, V, squares)[-1], *np.outer([_LEAST_ERROR, 1], squares[used])
    )
    weights = np.zeros(len(squares))
    weights[used] = 1 / noise
    weights *= squares.sum() / (weights @ squares)
    return table.times(np.sqrt(weights))


def fitted_errors(values: Array, V: Array, squares: Array) -> Array:
    """`cell_errors` on the fitted rows: by rank from 0, and by used column."""
    used = squares > 0
    shrinking = _shrinking(values, squares.sum(), int(used.sum()))
    shares, squares = (V[used] ** 2).T, squares[used]
    errors = squares + (values * shrinking * (shrinking - 2)) @ shares
    return np.maximum(errors, 1e-14 * squares) / np.maximum(1 - shrinking @ shares, 1e-7) ** 2


def all_shared(values: Array, V: Array, squares: Array, rows: float) -> bool:
    """Whether every mixture of these factors is far above noise, once each column is measured by
    how well the others predict it."""
    errors = fitted_errors(values, V, squares)[-1]
    loadings = V[squares > 0] * np.sqrt(values) / np.sqrt(errors)[:, None]
    edge = (1 + np.sqrt(len(errors) / rows)) ** 2
    return bool(np.linalg.eigvalsh(loadings.T @ loadings)[0] > _SURE_HEIGHT * edge)


def expected_errors(values: Array, V: Array, squares: Array, rows: float, equalised: bool) -> Array:
    """What `held_out_errors` would give on many rows: the fitted errors, less their optimism."""
    errors = _pooled(fitted_errors(values, V, squares), equalised)
    return errors * (1 + _OPTIMISM / rows) ** np.arange(len(errors))


def held_out_errors(A: Matrix, squares: Array, limit: int, equalised: bool, solve: Solve) -> Array:
    """The squared error at ranks 0 to `limit`, relative to that at rank 0."""
    m, n = A.shape
    fold, folds = _dealt(A), _FOLD_ORDER[: -(-_ENOUGH_CELLS * FOLDS // (m * n))]
    errors = sum(
        found
        if (found := _small_fold_errors(A, squares, fold == held, limit)) is not None
        else _fold_errors(A, squares, fold == held, limit, solve)
        for held in folds
    )
    return _pooled(np.asarray(errors)[:, squares > 0], equalised)


def _pooled(errors: Array, equalised: bool) -> Array:
    if equalised:  # a column that only its own rows could predict must not outweigh the rest
        best = errors.min(axis=0)
        errors = errors / (best + np.median(best) + 1e-100 * errors[0].sum())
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
    s, V = solve(replace(A.weighted(1.0 - held), norm=np.sqrt(total)), limit)
    return cell_errors(s**2, V, total, columns, held_squares, test.gram_product(V))


def _small_fold_errors(A: Matrix, squares: Array, held: Array, limit: int) -> Array | None:
    """The same from parts of the whole table's Gram matrix. None if that does not serve."""
    if (X := A.cells) is None or limit > len(kept := np.flatnonzero(~held)):
        return None
    test, (m, n) = X[held], X.shape
    if min(m, n) > WHOLE_SPECTRUM:
        return None
    tall = m >= n
    G = A.gram - test.T @ test if tall else A.T.gram[np.ix_(kept, kept)]
    values, V = (x[..., :limit] for x in leading_eigh(G, limit))
    if not values[-1] > _SQUARABLE * squares.sum():
        return None
    V = V if tall else X[kept].T @ (V / np.sqrt(values))
    held_squares, columns = squared_lengths(test, 0), int(np.count_nonzero(squares))
    total = max(squares.sum() - held_squares.sum(), 0)
    return cell_errors(values, V, total, columns, held_squares, test.T @ (test @ V))


def least_error_rank(errors: Array, shape: tuple[int, int]) -> int:
    """The lowest rank that ties with the best."""
    return int(np.argmax(errors <= errors.min() * (1 + _TIE * (1 / shape[0] + 1 / shape[1]))))


def cell_errors(
    values: Array, V: Array, total: float, columns: int, squares: Array, product: Array
) -> Array:
    """Each column's sum of squared errors at each rank from 0, for rows X with these column
    `squares` and ``X'X V``."""
    noise, shrinking = _noise(values, total, columns), _shrinking(values, total, columns)
    change = -2 * shrinking @ (V * product).T
    # At each rank the shrunk vectors are ``P - noise Q``, so their square is three running sums.
    kept, mixed = values > _least_noise(total), product.T @ V
    so_far = np.tri(len(shrinking), len(values), -1)
    P = V.T * kept[:, None]
    Q, mixed = P / np.where(kept, values, 1)[:, None], np.tril(mixed) + np.tril(mixed, -1)
    Pm, Qm = mixed @ P, mixed @ Q
    change += so_far @ (P * Pm) - so_far * noise @ (P * Qm + Q * Pm) + so_far * noise**2 @ (Q * Qm)
    diagonal = np.maximum(1 - shrinking @ (V * V).T, 1e-7)
    return np.maximum(squares + change, 1e-14 * squares) / diagonal**2


def _least_noise(total: float) -> float:
    return max(1e-14 * total, 1e-140)


def _noise(values: Array, total: float, columns: int) -> Array:
    """The mean of the eigenvalues that each rank from 0 leaves, as a column."""
    left = total - np.concatenate([[0], np.cumsum(values)])
    noise = left / np.maximum(columns - np.arange(len(left)), 1)
    return np.asarray(np.maximum(noise, _least_noise(total))[:, None])


def _shrinking(values: Array, total: float, columns: int) -> Array:
    """``1 - noise / values`` for the factors of each rank from 0, and zero for the later ones."""
    k, noise = len(values), _noise(values, total, columns)
    return np.asarray(np.tri(k + 1, k, -1) * (1 - noise / np.maximum(values, noise)))
