"""Anderson acceleration of a fixed-point iteration (Walker and Ni, 2011)."""

import numpy as np

from dyads._base.arrays import Array

_DEPTH = 8
_MOST_NUMBERS = 1 << 24  # in the history; very large problems get a shorter one


class Anderson:
    """Mixes the last few images of a map, so that their residuals cancel as well as they can."""

    def __init__(self, size: int, weights: Array | float = 1.0) -> None:
        """The residuals can be measured with a weight for each coordinate."""
        self._weights = weights
        self._depth = depth = min(max(_MOST_NUMBERS // (2 * size), 3), _DEPTH)
        self._images, self._residuals = np.empty((2, depth, size))
        self._gram = np.empty((depth, depth))
        self._seen = 0

    @property
    def last_step(self) -> float:
        """The squared length of the last residual, with its weights."""
        slot = (self._seen - 1) % self._depth
        return float(self._gram[slot, slot])

    def proposal(self, point: Array, image: Array) -> Array | None:
        """A better point than `image`, once there is a history to make one from."""
        slot, kept = self._seen % self._depth, min(self._seen + 1, self._depth)
        self._seen += 1
        self._images[slot] = image
        np.subtract(image, point, out=self._residuals[slot])
        self._residuals[slot] *= self._weights
        products = self._residuals[:kept] @ self._residuals[slot]
        self._gram[slot, :kept] = self._gram[:kept, slot] = products
        gram = self._gram[:kept, :kept]
        if kept < 2 or not gram.diagonal().min() > 0:
            return None
        shares = np.linalg.solve(gram + 1e-9 * np.diag(gram.diagonal()), np.ones(kept))
        return (shares / shares.sum()) @ self._images[:kept]
