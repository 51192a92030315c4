"""Filling the gaps of a dense table: all that other problems ask of completion.

The gaps are modelled by the variational method of `complete`, with each column in its own units and
with its own noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Findings
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._base.memory import require_memory
from dyads._base.notes import caution
from dyads._base.progress import Meter
from dyads._base.shortfalls import passes_or_precision
from dyads._completion.bayes.variational import VariationalAscent
from dyads._completion.blocks import chunks, outer, solve_rows, unpack
from dyads._completion.certify import returned_gain
from dyads._completion.identify import coverage
from dyads._completion.observed import Observed
from dyads._completion.problem import affordable
from dyads._completion.units import ColumnUnits
from dyads._data.cells import present_cells
from dyads._data.incomplete import gaps_in
from dyads._data.table import Table
from dyads._kernels.threads import single_threaded_blas
from dyads._matrices.centring import Columns, measure_cells, measure_columns
from dyads._matrices.dense import Dense
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Storage
from dyads._results.stored import Values, taken

_MOST_FACTORS = 32


class FitOptions(Protocol):
    @property
    def tol(self) -> float: ...
    @property
    def max_passes(self) -> int | None: ...
    @property
    def seed(self) -> int: ...


@dataclass(frozen=True)
class GapModel:
    """A row is ``mean + noise * (loadings @ t + e)``, where t and e are standard normal."""

    mean: Array
    noise: Array  # zero for a constant column
    loadings: Array

    @staticmethod
    def implied(mean: Array, scale: Array, spread: Array, loadings: Array) -> "GapModel":
        """Probabilistic PCA (Tipping and Bishop, 1999), from the loadings of a fit without gaps."""
        n, unit = len(mean), np.abs(loadings).max() or 1.0
        V, s, _ = np.linalg.svd(loadings / unit, full_matrices=False)
        V, s = V[:, : n - 1], s[: n - 1]
        noise = max((np.sum((spread / scale / unit) ** 2) - s @ s) / (n - len(s)), 1e-12)
        return GapModel(
            mean, scale * unit * np.sqrt(noise), V * np.sqrt(np.maximum(s**2 / noise - 1, 0))
        )

    def stored(self) -> Values:
        return {"gap_mean": self.mean, "gap_noise": self.noise, "gap_loadings": self.loadings}

    @staticmethod
    def restored(values: Values) -> "GapModel | None":
        parts = taken(values, "gap_mean gap_noise gap_loadings").values()
        return GapModel(*parts) if parts else None

    def fill(self, X: Array) -> None:
        """Put conditional means in the gaps of X."""
        self._fill(X, Observed.of(present_cells(X), Meter()))

    def draw(self, X: Array, random: np.random.Generator) -> None:
        """Put a draw in each gap of X: a simulated row, moved to agree with the known cells."""
        simulated = random.normal(size=(len(X), self.loadings.shape[1])) @ self.loadings.T
        simulated += random.normal(size=X.shape)
        simulated *= self.noise
        self.fill(moved := X - simulated)
        np.add(moved, simulated, out=X, where=np.isnan(X))

    def _fill(self, X: Array, data: Observed) -> Array:
        """Returns the packed covariances of t."""
        m, q = len(X), self.loadings.shape[1]
        data = ColumnUnits(self.mean, self.noise, shared=False, centred=True).standardised(data)
        sums = data.sums(0, outer(self.loadings)), data.sums(0, self.loadings, data.values)
        found = solve_rows(sums, np.ones(m), (np.eye(q), np.zeros(q)), data.compiled)
        for part in chunks(*X.shape):
            means = self.mean + self.noise * (found.means[part] @ self.loadings.T)
            np.copyto(X[part], means, where=np.isnan(X[part]))
        return found.moments - outer(found.means)


@dataclass(frozen=True)
class Filling:
    """A table whose gaps have been modelled."""

    model: GapModel
    columns: Columns  # of the filled table, with spreads that include the gaps' own variance
    cells: int  # how many were missing
    empty_rows: Array
    empty_columns: Array
    mask: Array  # the gaps of the rows that have any
    covariances: Array  # of those rows' t, packed, times their weights
    counts: Array  # the weight of each column's gaps
    gain: float  # what the model's fit left undone
    out_of_passes: bool  # whether a limit ended that fit

    def beneath(self, found: Findings, subject: str, dtype: np.dtype[Any]) -> Findings:
        """The findings on something that was worked out from this model. Nothing here is global."""
        own = passes_or_precision(self.out_of_passes, dtype)
        return replace(
            found,
            error=float(np.max([found.error + 2 * np.finfo(dtype).eps, self.gain])),
            method=f"variational, {found.method}",
            measured=f"The model of the gaps is stationary to {self.gain:.1e} of its variational "
            f"bound for each cell, and {subject} to {found.error:.1e}",
            proof=None,
            unproven="that the model is the best one is not proven",
            if_missed=found.if_missed if self.gain <= found.tolerance else own,
            obstacle=None,
        )

    def roots(self, cells_a_row: int) -> Iterator[tuple[Array, Array]]:
        """Runs of rows: their gaps as numbers, and square roots of their covariances."""
        for part in chunks(len(self.mask), cells_a_row) if len(self.mask) else ():
            covariances = unpack(self.covariances[part], self.model.loadings.shape[1])
            values, vectors = np.linalg.eigh(covariances)
            yield self.mask[part].astype(float), vectors * np.sqrt(np.maximum(values, 0))[:, None]


def dense_with_gaps(storage: Storage, labels: Labels, meter: Meter) -> Array | None:
    """A copy in float64, if the storage has a gap. A model of gaps needs the table in memory."""
    m, n = storage.shape
    cell = storage.find_non_finite() if m <= storage.traits.held_rows else None
    if cell is None or not np.isnan(cell[2]):
        return None
    advice = "Use fewer rows. For a sparse matrix whose unstored cells are gaps, call complete."
    require_memory(72 * m * n, f"PCA of a {m:,} x {n:,} table with gaps", advice)
    X = Matrix(storage, meter).to_array()
    gaps_in(Table(X, labels))  # refuses an infinity
    return X


def measured(
    storage: Storage,
    weights: Array | None,
    labels: Labels,
    options: FitOptions,
    meter: Meter,
    most: int = _MOST_FACTORS,
    with_gram: bool = False,
) -> tuple[Columns, Filling | None]:
    """The columns' statistics, and a model of at most `most` factors if there are gaps.

    Gaps are looked for only once the scan has met one, so they cost a whole table nothing.
    """
    try:
        return measure_columns(storage, weights, labels, meter, with_gram=with_gram), None
    except InputError:
        if (X := dense_with_gaps(storage, labels, meter)) is None:
            raise
    filling = _modelled(X, Observed.of(present_cells(X), meter), weights, labels, options, most)
    return filling.columns, filling


def _modelled(
    X: Array, data: Observed, weights: Array | None, labels: Labels, options: FitOptions, most: int
) -> Filling:
    """This fills X."""
    empty = data.counts[0] == 0
    weights = ~empty * (1.0 if weights is None else weights)
    if (rows := np.count_nonzero(weights)) < 2:
        raise InputError("PCA needs at least two rows with values and positive weight.")
    weights *= rows / weights.sum()
    used, mask = data.only(0, weights > 0), np.isnan(X)
    blank = used.counts[1] == 0
    if blank.any():
        names = labels.columns(np.flatnonzero(blank).tolist())
        caution(f"Columns with no values, which no component uses: {names}.")
    with single_threaded_blas():
        model, gain, out_of_passes = _fitted(used, weights[weights > 0], options, most)
        covariances = model._fill(X, data)
    if (apart := np.flatnonzero(coverage(used, 1).groups[1] > 0)).size:
        caution(
            f"No row links columns {labels.columns(apart.tolist())} to the others, so the "
            "correlations between those groups are undetermined."
        )

    chosen = (weights > 0) & (data.counts[0] < X.shape[1])
    mask, covariances = mask[chosen], covariances[chosen] * weights[chosen, None]
    counts, hidden = np.zeros(X.shape[1]), np.zeros((X.shape[1], covariances.shape[1]))
    for part in chunks(len(mask), X.shape[1] // 8 + 1):
        counts += weights[chosen][part] @ mask[part]
        hidden += mask[part].T @ covariances[part]
    W = model.loadings
    shared = np.einsum("ja,jab,jb->j", W, unpack(hidden, W.shape[1]), W)
    columns = measure_columns(Dense(X), weights, labels, data.meter)
    spread = np.hypot(columns.spread, model.noise * np.sqrt(np.maximum(counts + shared, 0) / rows))
    columns, cells = replace(columns, spread=spread), X.size - len(data)
    return Filling(
        model, columns, cells, empty, blank, mask, covariances, counts, gain, out_of_passes
    )


def _fitted(
    data: Observed, weights: Array, options: FitOptions, most: int
) -> tuple[GapModel, float, bool]:
    shares, add_up = weights[data.coords(0)], partial(data.totals, 1)
    statistics = measure_cells(data.values, data.coords(1), add_up, add_up(shares), shares)
    units = ColumnUnits(*statistics, shared=False, centred=True)
    ascent = VariationalAscent.start(data, units, options.max_passes, weights)
    ascent.search(affordable(data.shape, most), False, np.random.default_rng(options.seed))
    measure = partial(returned_gain, units=units, dtype=np.dtype(float))  # as GapModel holds it
    gain = ascent.finish(options.tol, False, measure)
    (rows, columns), r = ascent.sides, ascent.rank  # the rows' factors are now standard normal
    second = rows.prior_covariance + np.outer(rows.prior_mean, rows.prior_mean)
    of_loadings = np.einsum("jab,ab->j", columns.covariances(), second)
    noise = np.sqrt(1 / columns.precisions + of_loadings)
    mean = units.centre + units.scale * columns.means[:, r + 1]
    model = GapModel(mean, units.scale * noise, columns.means[:, :r] / noise[:, None])
    return model, gain, ascent.out_of_passes
