"""Anderson acceleration of a fixed-point iteration (Walker and Ni, 2011)."""

import numpy as np

from dyads._base.arrays import Array

_DEPTH = 8
_MOST_NUMBERS = 1 << 24  # in the history; very large problems get a shorter one


class Anderson:
    """Mixes the last few images of a map, so that their residuals cancel as well as they can."""

    def __init__(self, size: int, weights: Array | None = None) -> None:
        """With `weights`, residuals are measured on as many leading coordinates, so weighted."""
        self._weights = 1.0 if weights is None else weights
        self._depth = depth = min(max(_MOST_NUMBERS // (2 * size), 3), _DEPTH)
        self._images = np.empty((depth, size))
        self._residuals = np.empty((depth, size if weights is None else len(weights)))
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
        measured = slice(self._residuals.shape[1])
        np.subtract(image[measured], point[measured], out=self._residuals[slot])
        self._residuals[slot] *= self._weights
        products = self._residuals[:kept] @ self._residuals[slot]
        self._gram[slot, :kept] = self._gram[:kept, slot] = products
        gram = self._gram[:kept, :kept]
        if kept < 2 or not gram.diagonal().min() > 0:
            return None
        shares = np.linalg.solve(gram + 1e-9 * np.diag(gram.diagonal()), np.ones(kept))
        return (shares / shares.sum()) @ self._images[:kept]
