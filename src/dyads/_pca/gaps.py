"""PCA of a table with gaps.

A factor model gives each gap a mean and an uncertainty. The components are those of the expected
covariance: that of the filled table, plus what filling with means leaves out. With no gaps that
is ordinary PCA, whatever the model.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Certificate, status_from
from dyads._base.errors import ConvergenceWarning, InputError, noted, warn
from dyads._base.labels import Labelled, Labels, counted, listing
from dyads._base.memory import require_memory
from dyads._base.progress import Meter
from dyads._completion.bayes.variational import Ascent
from dyads._completion.blocks import chunks, outer, solve_lines, unpack
from dyads._completion.certify import remedy, returned_gain
from dyads._completion.fit import affordable
from dyads._completion.identify import coverage
from dyads._completion.intake import from_table
from dyads._completion.observed import Observed
from dyads._completion.units import Units, column_statistics
from dyads._kernels.threads import single_threaded_blas
from dyads._linalg.factors import descending_eigh
from dyads._matrices.centring import Columns, measure_columns
from dyads._matrices.dense import Dense
from dyads._matrices.matrix import Matrix
from dyads._matrices.operator import Operator
from dyads._matrices.protocol import Storage, is_placed
from dyads._svd.solver import SVDOptions

_MOST_FACTORS = 32
_FORMED_COLUMNS = 1000  # up to here, forming the gaps' covariance is cheaper than products with it


@dataclass(frozen=True)
class GapModel:
    """A row is ``mean + noise * (loadings @ t + e)``, where t and e are standard normal."""

    mean: Array
    noise: Array  # zero for a constant column
    loadings: Array

    def fill(self, X: Array, data: Observed) -> Array:
        """Put conditional means in the gaps of X. Returns the packed covariances of t."""
        m, q = len(X), self.loadings.shape[1]
        data = Units(self.mean, self.noise, shared=False, centred=True).standardised(data)
        sums = data.sums(0, outer(self.loadings)), data.sums(0, self.loadings, data.values)
        found = solve_lines(sums, np.ones(m), (np.eye(q), np.zeros(q)), data.compiled)
        for part in chunks(*X.shape):
            means = self.mean + self.noise * (found.means[part] @ self.loadings.T)
            np.copyto(X[part], means, where=np.isnan(X[part]))
        return found.moments - outer(found.means)


def gappy_table(storage: Storage, labels: Labels, meter: Meter) -> tuple[Array, Observed] | None:
    """A dense copy and its observed cells, if the storage has a gap."""
    if is_placed(storage):  # a model of the gaps needs the table in memory
        return None
    if (cell := storage.find_non_finite()) is None or not np.isnan(cell[2]):
        return None
    m, n = storage.shape
    advice = "Use fewer rows. For a sparse matrix whose unstored cells are gaps, call complete."
    require_memory(72 * m * n, f"PCA of a {m:,} x {n:,} table with gaps", advice)
    X = Matrix(storage, meter).to_array()
    return X, from_table(Labelled(X, labels), meter).data


def unscored(empty: Array, labels: Labels) -> list[str]:
    """The note on the rows that have no values."""
    if not empty.any():
        return []
    rows = np.flatnonzero(empty).tolist()
    names = listing(rows if labels.row_names is None else [labels.row_names[i] for i in rows])
    return [noted(f"NaN scores were given to {counted(len(rows), 'row')} with no values: {names}.")]


@dataclass(frozen=True)
class Gaps:
    """A table whose gaps have been modelled."""

    model: GapModel
    columns: Columns  # of the filled table, with spreads that include the gaps' own variance
    empty_rows: Array
    empty_columns: Array
    mask: Array  # the gaps of the rows that have any
    covariances: Array  # of those rows' t, packed, times their weights
    counts: Array  # the weight of each column's gaps
    gain: float  # what the model's fit left undone
    out_of_passes: bool  # whether a limit ended that fit
    notes: list[str]

    def stacked(self, A: Matrix, divisors: Array) -> Matrix:
        """The centred matrix over more rows, whose Gram matrix is the gaps' covariance."""
        (m, n), W = A.shape, self.model.loadings
        factors = np.ldexp(self.model.noise / divisors, -A.exponent) * ~self.columns.constant
        if n <= _FORMED_COLUMNS:
            H = np.diag(self.counts)
            for mask, roots in self._roots():
                Z = ((roots.mT @ W.T) * mask[:, None]).reshape(-1, n)
                H += Z.T @ Z
            sizes = np.sqrt(H.diagonal())  # so that a small column keeps its digits
            values, vectors = descending_eigh(H / np.outer(*[np.where(sizes > 0, sizes, 1)] * 2))
            more = (vectors * np.sqrt(values)).T * (sizes * factors)
            return Matrix(
                Dense(np.vstack([A.to_array(), more])), A.meter, exponent=A.exponent, norm=A.norm
            )

        rows, pieces, q = replace(A, meter=Meter()), list(self._roots()), W.shape[1]
        W, own = W * factors[:, None], (np.sqrt(self.counts) * factors)[:, None]
        cuts = np.cumsum([m, n, *(q * len(mask) for mask, _ in pieces)])

        def forward(V: Array) -> Array:
            pairs, b = (W[:, :, None] * V[:, None]).reshape(n, -1), V.shape[1]
            parts = [
                (roots.mT @ (mask @ pairs).reshape(-1, q, b)).reshape(-1, b)
                for mask, roots in pieces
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

    def _roots(self) -> Iterator[tuple[Array, Array]]:
        """Runs of rows: their gaps as numbers, and square roots of their covariances."""
        n, q = self.model.loadings.shape
        for part in (
            chunks(len(self.mask), min(n, _FORMED_COLUMNS // 4) * q // 4) if len(self.mask) else ()
        ):
            values, vectors = np.linalg.eigh(unpack(self.covariances[part], q))
            yield self.mask[part].astype(float), vectors * np.sqrt(np.maximum(values, 0))[:, None]

    def certificate(self, axes: Certificate, dtype: np.dtype) -> Certificate:
        """`axes` is that of the expected covariance's eigenvectors. Nothing here is global."""
        tol = axes.tolerance
        error = float(np.max([axes.error + 2 * np.finfo(dtype).eps, self.gain]))
        status = status_from(error, tol, proven=False)
        if status == "unfinished" and axes.status != status:
            advice = remedy(self.out_of_passes and not self.gain <= tol, dtype)
            warn(
                f"The model of the gaps stopped with an error of {error:.1e}, above "
                f"tol={tol:.1e}. {advice}.",
                ConvergenceWarning,
            )
        rest = (
            "that the model is the best one is not proven"
            if status == "converged"
            else f"that misses the tolerance of {tol:.1e}, and nothing is proven"
        )
        claim = (
            f"The model of the gaps is stationary to {self.gain:.1e} of its variational bound for "
            f"each cell, and the components fit its expected covariance to {axes.error:.1e}; "
            f"{rest}."
        )
        method = f"variational, {axes.method}"
        return replace(axes, status=status, claim=claim, error=error, method=method)


def measured(
    storage: Storage,
    weights: Array | None,
    labels: Labels,
    options: SVDOptions,
    meter: Meter,
    most: int = _MOST_FACTORS,
) -> tuple[Columns, Gaps | None]:
    """Gaps are looked for only once the scan has met one, so they cost a whole table nothing."""
    try:
        return measure_columns(storage, weights, labels, meter), None
    except InputError:
        if (table := gappy_table(storage, labels, meter)) is None:
            raise
    gaps = model_gaps(*table, weights, labels, options, most)
    return gaps.columns, gaps


def model_gaps(
    X: Array, data: Observed, weights: Array | None, labels: Labels, options: SVDOptions, most: int
) -> Gaps:
    """This fills X, by a model of at most `most` factors."""
    empty, notes = data.counts[0] == 0, list[str]()
    weights = ~empty * (1.0 if weights is None else weights)
    if (rows := np.count_nonzero(weights)) < 2:
        raise InputError("PCA needs at least two rows with values and positive weight.")
    weights *= rows / weights.sum()
    used, mask = data.only(0, weights > 0), np.isnan(X)
    blank = used.counts[1] == 0
    if blank.any():
        names = labels.columns(np.flatnonzero(blank).tolist())
        notes.append(noted(f"Columns with no values, which no component uses: {names}."))
    with single_threaded_blas():
        model, gain, out_of_passes = _fitted(used, weights[weights > 0], options, most)
        covariances = model.fill(X, data)
    q, cells = model.loadings.shape[1], counted(X.size - len(data), "missing cell")
    notes.insert(
        0,
        f"The gaps ({cells}, {1 - len(data) / X.size:.1%}) were modelled with "
        f"{counted(q, 'factor')}.",
    )
    if (apart := np.flatnonzero(coverage(used, 1).groups[1] > 0)).size:
        notes.append(
            noted(
                f"No row links columns {labels.columns(apart.tolist())} to the others, so the "
                "correlations between those groups are undetermined."
            )
        )

    chosen = (weights > 0) & (data.counts[0] < X.shape[1])
    mask, covariances = mask[chosen], covariances[chosen] * weights[chosen, None]
    counts, hidden = np.zeros(X.shape[1]), np.zeros((X.shape[1], covariances.shape[1]))
    for part in chunks(len(mask), X.shape[1] // 8 + 1):
        counts += weights[chosen][part] @ mask[part]
        hidden += mask[part].T @ covariances[part]
    shared = np.einsum("ja,jab,jb->j", model.loadings, unpack(hidden, q), model.loadings)
    columns = measure_columns(Dense(X), weights, labels, data.meter)
    spread = np.hypot(columns.spread, model.noise * np.sqrt(np.maximum(counts + shared, 0) / rows))
    columns = replace(columns, spread=spread)
    return Gaps(model, columns, empty, blank, mask, covariances, counts, gain, out_of_passes, notes)


def _fitted(
    data: Observed, weights: Array, options: SVDOptions, most: int
) -> tuple[GapModel, float, bool]:
    """Each column is standardised and has its own noise, so that units do not matter."""
    units = Units(*column_statistics(data, weights), shared=False, centred=True)
    ascent = Ascent.start(data, units, options.max_passes, weights)
    ascent.search(affordable(data.shape, most), True, np.random.default_rng(options.seed))
    measure = partial(returned_gain, units=units, dtype=np.dtype(float))  # as GapModel holds it
    gain = ascent.finish(options.tol, True, measure)
    (rows, columns), r = ascent.sides, ascent.rank  # the rows' factors are now standard normal
    second = rows.prior_covariance + np.outer(rows.prior_mean, rows.prior_mean)
    doubt = np.einsum("jab,ab->j", columns.covariances(), second)
    noise = np.sqrt(1 / columns.precisions + doubt)
    mean = units.centre + units.scale * columns.means[:, r + 1]
    model = GapModel(mean, units.scale * noise, columns.means[:, :r] / noise[:, None])
    return model, gain, ascent.out_of_passes


def implied_model(mean: Array, scale: Array, spread: Array, loadings: Array) -> GapModel:
    """Probabilistic PCA (Tipping and Bishop, 1999), from the loadings of a fit without gaps."""
    n, unit = len(mean), np.abs(loadings).max() or 1.0
    V, s, _ = np.linalg.svd(loadings / unit, full_matrices=False)
    V, s = V[:, : n - 1], s[: n - 1]
    noise = max((np.sum((spread / scale / unit) ** 2) - s @ s) / (n - len(s)), 1e-12)
    return GapModel(
        mean, scale * unit * np.sqrt(noise), V * np.sqrt(np.maximum(s**2 / noise - 1, 0))
    )
