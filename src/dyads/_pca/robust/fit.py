"""Refits on the rows that are within the limits of the fit before, until those stay the same."""

from dataclasses import replace

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted
from dyads._base.notes import note, taking_notes
from dyads._data.pairing import relative_weights
from dyads._matrices.protocol import Storage
from dyads._pca.fit import Fit, Listener, fitted
from dyads._pca.outlying import if_taken_in, limits_of
from dyads._pca.request import Request
from dyads._pca.robust.certify import trimmed
from dyads._pca.robust.start import least_outlying

_LEAST_ROWS = 8
_FREE_ROUNDS = 12  # after these no row comes back, so the refits must end
_START_AXES = 8


def robust_fit(
    storage: Storage, weights: Array | None, labels: Labels, request: Request, listener: Listener
) -> Fit:
    refits = _Refits(storage, weights, labels, request, listener)
    if refits.usable.sum() < (least := max(_LEAST_ROWS, 2 * (request.count or 1) + 2)):
        raise InputError(
            f"To tell which rows are outlying, this takes at least {least:,} rows of positive "
            "weight. Ask for fewer components, or leave out robust."
        )
    with taking_notes(warns=False):
        kept = refits.trusted()
        k = request.count or refits.on(kept, None).fields["k"]
        kept = refits.settled(kept, k)
        if request.count is None and k != (k := refits.on(kept, None).fields["k"]):
            kept = refits.settled(kept, k)
    if request.count is None:
        note(f"The rows that are not outlying call for {counted(k, 'component')}.")
    fit = refits.on(kept, k, final=True)
    return fit._replace(found=trimmed(replace(fit.found, passes=refits.passes), fit.fields))


class _Refits:
    def __init__(
        self,
        storage: Storage,
        weights: Array | None,
        labels: Labels,
        request: Request,
        listener: Listener,
    ) -> None:
        self._storage, self._labels, self._listener = storage, labels, listener
        self._weights = np.ones(storage.shape[0]) if weights is None else weights
        self._request, self.usable, self.passes = request, self._weights > 0, 0

    def on(self, kept: Array, k: int | None, *, final: bool = False) -> Fit:
        request = replace(self._request, count=k)
        request = request if final else replace(request, rotation=None)
        weights = relative_weights(self._weights * kept, self._labels)
        fit = fitted(self._storage, weights, self._labels, request, self._listener)
        self.passes += fit.found.passes
        return fit

    def trusted(self) -> Array:
        """Outliers distort the columns' scales and the model of gaps, so those take two rounds."""
        kept = self.usable
        for _ in range(2):
            fit = self.on(kept, min(_START_AXES, self._storage.shape[1], int(kept.sum()) - 1))
            rows, axes = fit.data.plain, fit.fields["components"].T.astype(float)
            self.usable = self.usable & ~np.isnan(fit.fields["t_squared"])
            kept = least_outlying(rows, self.usable, axes, self._request.options.seed)
            self.passes += rows.meter.passes - fit.found.passes
            if not (fit.data.scale or fit.data.filling):
                break
        return kept

    def settled(self, kept: Array, k: int) -> Array:
        seen: set[bytes] = set()
        free = True
        while True:
            seen.add(np.packbits(kept).tobytes())
            fields = self.on(kept, k).fields
            limits, count = limits_of(fields, robust=True), int(kept.sum())
            lowered = if_taken_in(fields["residual"], fields["t_squared"], count, k)
            residual = np.where(kept, fields["residual"], lowered)
            within = (fields["t_squared"] <= limits.t_squared) & ~(residual > limits.residual)
            within &= self.usable
            free = free and len(seen) < _FREE_ROUNDS and np.packbits(within).tobytes() not in seen
            within = within if free else within & kept
            if np.array_equal(within, kept) or within.sum() < k + 2:
                return kept
            kept = within
