"""PCA of a table with gaps.

A factor model gives each gap a mean and an uncertainty. The components are those of the expected
covariance: that of the filled table, plus what filling with means leaves out. With no gaps that
is ordinary PCA, whatever the model.

That covariance is the E step of EM for a normal sample (Dempster, Laird and Rubin, 1977):
``E[X'X] = E[X]' E[X] + the sum over the rows of Cov(x)``.
"""

from dataclasses import replace

import numpy as np

from dyads._base.arrays import Array
from dyads._base.labels import Labels, counted, listing
from dyads._base.notes import caution
from dyads._base.progress import Meter
from dyads._completion.filling import Filling
from dyads._linalg.factors import descending_eigh
from dyads._matrices.dense import Dense
from dyads._matrices.matrix import Matrix
from dyads._matrices.operator import Operator

FORMED_COLUMNS = 1000  # up to here, forming the gaps' covariance is cheaper than products with it


def caution_unscored(empty: Array, labels: Labels) -> None:
    if rows := np.flatnonzero(empty).tolist():
        names = listing(rows if labels.row_names is None else [labels.row_names[i] for i in rows])
        caution(f"NaN scores were given to {counted(len(rows), 'row')} with no values: {names}.")


def with_gap_covariance(A: Matrix, filling: Filling, divisors: Array) -> Matrix:
    """The centred matrix over more rows, whose Gram matrix is the gaps' covariance."""
    (m, n), W = A.shape, filling.model.loadings
    roots_by_run = filling.roots(min(n, FORMED_COLUMNS // 4) * W.shape[1] // 4)
    factors = np.ldexp(filling.model.noise / divisors, -A.exponent) * ~filling.columns.constant
    if n <= FORMED_COLUMNS:
        H = np.diag(filling.counts)
        for mask, roots in roots_by_run:
            Z = ((roots.mT @ W.T) * mask[:, None]).reshape(-1, n)
            H += Z.T @ Z
        sizes = np.sqrt(H.diagonal())  # so that a small column keeps its digits
        values, vectors = descending_eigh(H / np.outer(*[np.where(sizes > 0, sizes, 1)] * 2))
        more = (vectors * np.sqrt(values)).T * (sizes * factors)
        return Matrix(
            Dense(np.vstack([A.to_array(), more])), A.meter, exponent=A.exponent, norm=A.norm
        )

    rows, pieces, q = replace(A, meter=Meter()), list(roots_by_run), W.shape[1]
    W, own = W * factors[:, None], (np.sqrt(filling.counts) * factors)[:, None]
    cuts = np.cumsum([m, n, *(q * len(mask) for mask, _ in pieces)])

    def forward(V: Array) -> Array:
        pairs, b = (W[:, :, None] * V[:, None]).reshape(n, -1), V.shape[1]
        parts = [
            (roots.mT @ (mask @ pairs).reshape(-1, q, b)).reshape(-1, b) for mask, roots in pieces
        ]
        return np.vstack([rows.product(V), own * V, *parts])

    def adjoint(U: Array) -> Array:
        (top, middle, *parts), b = np.split(U, cuts[:-1]), U.shape[1]
        pairs = sum(
            mask.T @ (roots @ part.reshape(-1, q, b)).reshape(-1, q * b)
            for (mask, roots), part in zip(pieces, parts, strict=True)
        )
        mixed = np.einsum("jq,jqb->jb", W, np.reshape(pairs, (n, q, b))) if pieces else 0
        return rows.adjoint_product(top) + own * middle + mixed

    storage = Operator((int(cuts[-1]), n), A.dtype, forward, adjoint)
    return Matrix(storage, A.meter, exponent=A.exponent, norm=A.norm)
