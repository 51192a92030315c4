"""Cross-validation of the size, with the whole search repeated in each fold."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._data.pairing import relative_weights
from dyads._matrices.intake import storage_of
from dyads._matrices.matrix import Matrix
from dyads._subset.criteria import charging
from dyads._subset.fit import refit
from dyads._subset.request import Request
from dyads._subset.search import search
from dyads._subset.standard import Standardisation, standardised

_WIDEST_UNITS = 145  # as a power of ten


class Fold(NamedTuple):
    standard: Standardisation  # of the other rows
    held: Array
    shares: Array  # of each held row in the mean squared error over all folds
    meter: Meter


class Validation(NamedTuple):
    sizes: range
    errors: Array  # the mean squared error on held-out rows, for each size
    supports: Sequence[Sequence[Array]]  # for each fold and size

    @property
    def best(self) -> int:
        return self.sizes[int(self.errors.argmin())]

    def errors_at(self, sizes: Array) -> Array:
        return self.errors[sizes - self.sizes.start]

    def frequency(self, size: int, predictors: int) -> Array:
        """The share of the folds that took each predictor at this size."""
        taken = np.concatenate([own[self.sizes.index(size)] for own in self.supports])
        return np.bincount(taken, minlength=predictors) / len(self.supports)


def folds_of(request: Request, folds: int, meter: Meter) -> Iterator[Fold]:
    storage, labels = storage_of(request.values), Labels()
    weights = np.ones(len(request.y)) if request.weights is None else request.weights
    rows = np.random.default_rng(request.options.seed).permutation(np.flatnonzero(weights))
    if len(rows) < 3:
        raise InputError("Cross-validation needs at least three rows of positive weight.")
    for number, held in enumerate(np.array_split(rows, min(folds, len(rows))), 1):
        training, inner = weights.copy(), _prefixed(meter, f"fold {number}, ")
        training[held] = 0
        fold = replace(request, weights=relative_weights(training, labels))
        standard = standardised(fold, storage, labels, inner)
        if standard.y_length and abs(math.log10(standard.y_length)) > _WIDEST_UNITS:
            raise InputError("The squared errors of y are out of range. Change its units.")
        yield Fold(standard, held, weights[held] / len(rows), inner)


def cross_validation(request: Request, sizes: range, folds: int, meter: Meter) -> Validation:
    """Groups of dummies are charged as by AIC, which estimates the same error (Stone, 1977)."""
    storage, errors, supports = storage_of(request.values), np.zeros(len(sizes)), []
    seconds = request.options.time_limit / min(folds, len(request.y))
    options = replace(request.options, n_best=1, time_limit=seconds)
    for standard, held, shares, inner in folds_of(request, folds, meter):
        problem = charging(standard.problem, "aic", request)
        outcome = search(problem, sizes, options, inner)
        if outcome.interrupted:
            raise KeyboardInterrupt
        found = (outcome.rankings[min(size, max(outcome.rankings))] for size in sizes)
        fits = [refit(outcome.problem, ranking.scores[0].terms) for ranking in found]
        models = [standard.model(fit.columns, fit.x) for fit in fits]
        coefs, intercepts = map(np.array, zip(*models, strict=True))
        predicted = Matrix(storage, inner).product(coefs.T)[held] + intercepts
        errors += shares @ (request.y[held, None] - predicted) ** 2
        supports.append([standard.support(fit.score.terms) for fit in fits])
    return Validation(sizes, errors, supports)


class Replay(NamedTuple):
    """What a later validation needs. X is not copied, so its columns' lengths vouch for it."""

    request: Request
    lengths: Array
    folds: int

    def validation(self, sizes: range) -> Validation:
        now = standardised(self.request, storage_of(self.request.values), Labels(), Meter())
        if not np.allclose(now.lengths, self.lengths, 1e-9, 0):
            raise InputError(
                "X has changed since the path was found. Call subset_path again, with "
                "criterion='cv'."
            )
        return cross_validation(self.request, sizes, self.folds, Meter())


def _prefixed(meter: Meter, prefix: str) -> Meter:
    listener = meter.listener
    return Meter(None if listener is None else lambda text: listener(prefix + text))
