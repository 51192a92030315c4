"""A posterior as one vector, for Anderson's mixing. `axis` is that of the short side."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.blocks import outer, pack, unpack
from dyads._completion.posterior import NOISE_CELLS, Sides


def flattened(sides: Sides, axis: int) -> Array:
    """All that the next sweep depends on, as one vector."""
    short = sides[axis]
    parts = [short.means]
    for side in sides:
        parts += [np.log(side.precisions), side.prior_mean, pack(side.prior_covariance)]
    covariances = outer(short.means)
    np.subtract(short.moments, covariances, out=covariances)
    return np.concatenate([part.ravel() for part in (*parts, covariances)])


def metric(sides: Sides, axis: int, whole: bool) -> Array:
    """For each number of `flattened`, about the root of its Fisher information.

    Unless `whole`, it ends before the covariances: they are most of the numbers, and little of a
    noisy fit's step.
    """

    def inverse_roots(variances: Array) -> Array:
        return 1 / np.sqrt(np.where(variances > 1e-12 * variances.max(), variances, np.inf))

    short, diagonal = sides[axis], pack(np.eye(sides[0].rank + 2)) > 0
    spreads = short.moments[:, np.flatnonzero(diagonal)] - short.means**2
    own = inverse_roots(np.maximum(spreads, 1e-12 * short.means**2))
    parts = [own]
    for side in sides:
        prior, root = (
            inverse_roots(side.prior_covariance.diagonal()),
            math.sqrt(side.weights.sum()),
        )
        parts += [
            np.sqrt(side.counts + NOISE_CELLS),
            root * prior,
            root * pack(np.outer(prior, prior)),
        ]
    parts += [outer(own)] if whole else []
    return np.concatenate([part.ravel() for part in parts])


def unflattened(vector: Array, like: Sides, axis: int) -> Sides:
    def take(*shape: int) -> Array:
        nonlocal vector
        part, vector = vector[: math.prod(shape)], vector[math.prod(shape) :]
        return part.reshape(shape)

    short, d = like[axis], like[0].rank + 2
    means = take(*short.means.shape)
    moments = outer(means)
    moments += vector[-moments.size :].reshape(moments.shape)
    sides = []
    for side in like:
        precisions = np.exp(np.clip(take(len(side.weights)), -200, 200))
        mean, covariance = take(d), unpack(take(d * (d + 1) // 2), d)
        mean[side.known[0]] = side.known[1]
        more: dict[str, Any] = {"means": means, "moments": moments} if side is short else {}
        prior: dict[str, Any] = {"prior_mean": mean, "prior_covariance": covariance}
        sides.append(replace(side, precisions=precisions, **prior, **more))
    return sides[0], sides[1]
