"""Each row's best columns among those that it lacks.

The highest predictions go to obscure films that a few people loved. So a column's score is the
chance that the row would have it at all, times the chance that its value would be high. The first
comes from a truncated SVD of the pattern of observed cells (PureSVD: Cremonesi, Koren and Turrin,
2010). Where that pattern cannot be foretold, the predictions alone decide.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from dyads._base.arrays import Array
from dyads._completion.gap_pattern import scattered
from dyads._completion.model import CompletionModel
from dyads._completion.observed import Observed
from dyads._completion.residual import leading_triplets
from dyads._kernels.threads import batched

_RANKS = 1, 3, 6, 12, 24, 48
_TRIAL_SHARE, _TRIAL_ROWS, _TRIAL_LENGTH = 0.2, 1000, 10
_DENSE = 0.5  # a fuller table is one with gaps, and not a record of choices
_SCORES_AT_ONCE = 1 << 20


class Preferences(NamedTuple):
    """What recommending needs, beside the model of the values."""

    directions: Array  # the pattern's leading right vectors; none if it is as good as random
    high: float  # a value above this is a good one
    spread: float  # of a value about its prediction

    @staticmethod
    def of(data: Observed, noise: float) -> "Preferences":
        if not len(data):  # a model of format 1, saved without its rows
            return Preferences(np.empty((data.shape[1], 0)), 0.0, 1.0)
        random = np.random.default_rng(0)
        rank = _best_rank(data, random) if data.density < _DENSE else 0
        directions = _directions(data, rank, random) if rank else np.empty((data.shape[1], 0))
        spread = max(noise, float(data.values.std()) / 2) or 1.0
        return Preferences(directions, float(np.median(data.values)), spread)

    def best(
        self, pattern: Any, means: Array, model: CompletionModel, count: int
    ) -> Iterator[tuple[Array, Array]]:
        """For each row of a CSR array of ones: its best columns, and its predictions in them."""
        V = self.directions
        for part in _runs(pattern):
            scores = values = model.whole_rows(means[part])
            if V.size:  # a little of the first direction, popularity, serves rows with no cells
                chances = np.maximum(pattern[part] @ V @ V.T, 0) + 1e-3 * np.abs(V[:, 0]) + 1e-12
                scores = chances * scipy.special.expit(1.7 * (values - self.high) / self.spread)
            top, lacking = _highest(scores.copy(), pattern[part], count)
            for row, columns, kept in zip(values, top, lacking, strict=True):
                yield columns[kept], row[columns[kept]]


def _runs(pattern: Any) -> list[slice]:
    return batched(pattern.shape[0], max(_SCORES_AT_ONCE // pattern.shape[1], 1))


def _highest(scores: Array, pattern: Any, count: int) -> tuple[Array, Array]:
    """Each row's columns, best first, and which of them it does lack. `scores` is overwritten."""
    scores[pattern.nonzero()] = -np.inf
    count = min(count, scores.shape[1])
    top = np.sort(np.argpartition(scores, -count, axis=1)[:, -count:], axis=1)
    order = np.argsort(-np.take_along_axis(scores, top, 1), axis=1, kind="stable")
    top = np.take_along_axis(top, order, 1)
    return top, np.take_along_axis(scores, top, 1) > -np.inf


def _directions(data: Observed, rank: int, random: np.random.Generator) -> Array:
    return leading_triplets(data, np.ones(len(data)), rank, random)[2]


def _best_rank(data: Observed, random: np.random.Generator) -> int:
    """The one whose lists hold most of some hidden cells, or 0 if chance would do as well."""
    ranks = [rank for rank in _RANKS if 3 * rank <= min(data.extent)]
    if not ranks:
        return 0
    hidden = scattered(data, round(_TRIAL_SHARE * len(data)), random)
    train, test = data.subset(~hidden), data.subset(hidden)
    rows = np.sort(random.permutation(np.flatnonzero(test.counts[0]))[:_TRIAL_ROWS])
    known, wanted = (x.to_sparse(np.ones(len(x))).tocsr()[rows] for x in (train, test))
    V, hits = _directions(train, ranks[-1], random), np.zeros(len(ranks))
    length = min(_TRIAL_LENGTH, max(data.shape[1] // 10, 1))
    for part in _runs(known):
        weights, truth = known[part] @ V, wanted[part].toarray()
        for k, rank in enumerate(ranks):
            top = _highest(weights[:, :rank] @ V[:, :rank].T, known[part], length)[0]
            hits[k] += np.take_along_axis(truth, top, 1).sum()
    luck = length * np.sum(test.counts[0][rows] / (data.shape[1] - train.counts[0][rows]))
    return ranks[hits.argmax()] if hits.max() > 1.2 * luck + 4 * np.sqrt(luck) else 0
