"""Prepare the series, standardise, choose k, and fit."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Certificate, announced
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted
from dyads._base.notes import caution, note
from dyads._base.progress import Meter
from dyads._completion.filling import measured
from dyads._data.table import Table
from dyads._factors.choices import chosen, chosen_noise, credible_share
from dyads._factors.dynamic.fit import fit_dynamic
from dyads._factors.grid import Grid
from dyads._factors.model import PanelModel, structure_of
from dyads._factors.settings import AUTO, Settings
from dyads._factors.state_space.parameters import Parameters
from dyads._factors.static import Components, fit_static
from dyads._factors.transforms import rounding
from dyads._matrices.centring import measure_with_gaps
from dyads._matrices.dense import Dense
from dyads._rank.api import choose_rank
from dyads._rank.choice import at_least_one

_SPARE_FACTORS = 2  # in the model that fills the gaps
_DATES_PER_COEFFICIENT = 15  # that an automatic k must leave
_LEAST_SIZE = 1e-100  # of an unscaled series beside the largest, so that its square is a number

Listener = Callable[[str], object] | None


class TooFewDates(InputError):
    """The caller knows the series' names and dates, and adds them."""


def fitted(
    grid: Grid, labels: Labels, settings: Settings, listener: Listener
) -> tuple[PanelModel, Certificate]:
    for asked in settings, _unchosen(settings):  # the choices can leave nothing that varies
        preparation, lags = chosen(grid, asked), settings.lags
        Y = preparation.stationary(grid)
        seen, floor = ~np.isnan(Y), rounding(grid.values, preparation.names, settings.eps)
        counts, dates = seen.sum(axis=0), int(np.count_nonzero(seen.any(axis=1)))
        mean, spread, used = _units(Y, counts, floor, settings)
        if used.any() and dates >= _least_dates(settings.k or 1, lags):
            break
    _require_dates(dates, settings.k or 1, lags)
    if not used.any():
        raise InputError("Every series is constant or empty, so there are no factors to find.")
    drifting = used & (preparation.orders > 0) & (np.array(settings.transform) == AUTO)
    if drifting.any():
        mean[drifting] *= credible_share(mean[drifting] / spread[drifting], counts[drifting])

    def standardised(rows: Array | slice) -> tuple[Array, Array]:
        sizes = np.ones(used.sum()) if settings.scale else spread[used] / spread[used].max()
        return (Y[rows][:, used] - mean[used]) / spread[used], np.maximum(sizes, _LEAST_SIZE)

    meter, k, choosing = Meter(listener), settings.k, 0
    dated = np.asarray(seen[:, used].any(axis=1))
    labels = Labels(None, tuple(compress(labels.column_names or range(len(used)), used)))
    most = max(dates // (_DATES_PER_COEFFICIENT * lags), 1) if lags else dates
    if k is None and most > 1:
        table = Table(np.multiply(*standardised(dated)), labels)
        choice = choose_rank(table, center=settings.center, seed=settings.seed, progress=listener)
        k, choosing = min(at_least_one(choice, "factor"), most), choice.certificate.passes
        if choice.k > most:  # each factor's equation has k * lags coefficients
            note(f"The dates allow only {counted(most, 'factor')}, not {choice.k}.")
    k = k or 1
    core: Components | Parameters
    if lags:
        ar1 = settings.noise == "ar1" or (
            settings.noise == AUTO and chosen_noise(standardised(slice(None))[0], k, lags) == "ar1"
        )
        # So few cells would be fitted exactly, and would then dictate the factors on their dates.
        few = used & (counts <= k + 1 + ar1)
        if not (used := used & ~few).any():
            raise InputError(f"No series that varies has enough values for {counted(k, 'factor')}.")
        mean[few], spread[few], _ = _units(Y[:, few], counts[few], np.zeros(few.sum()), None)
        structure = structure_of(settings, preparation, used)
        if structure.members is None:
            k = _lowered(k, int(used.sum()), "usable series")
        elif k > used.sum() or not structure.members.any(axis=0).all():
            raise InputError("A block has no series with enough values that vary. Leave it out.")
        if settings.single:  # the likelihood is that of the panel as the result standardises it
            mean, spread = (x.astype(np.float32).astype(float) for x in (mean, spread))
        Z, sizes = standardised(slice(None))
        units = sizes if settings.scale or not settings.single else spread[used]
        core, found = fit_dynamic(Z, units, k, ar1, structure, settings, meter)
    else:
        Z, sizes = standardised(dated)
        k = _lowered(k, min(Z.shape), "usable series and dates")
        gaps = None
        if np.isnan(Z).any():
            gaps = measured(Dense(Z), None, labels, settings, meter, k + _SPARE_FACTORS)[1]
        core, found = fit_static(Z, sizes, gaps, k, settings, meter)
    certificate = announced(replace(found, passes=meter.passes + choosing))
    return PanelModel(settings, preparation, mean, spread, used, core, counts), certificate


def _unchosen(settings: Settings) -> Settings:
    names = tuple("level" if name == AUTO else name for name in settings.transform)
    return replace(settings, transform=names, seasons=settings.seasons * settings.all_seasonal)


def _least_dates(k: int, lags: int) -> int:
    """An autoregression needs dates to start from, for its coefficients, and for its shocks."""
    return (k + 1) * (lags + 1) if lags else 2


def _require_dates(dates: int, k: int, lags: int) -> None:
    if dates < (least := _least_dates(k, lags)):
        raise TooFewDates(
            f"{counted(dates, 'date')} with values, where k={k} and lags={lags} need at least "
            f"{least:,}. Use fewer lags or factors."
        )


def _units(
    Y: Array, counts: Array, rounding: Array, settings: Settings | None
) -> tuple[Array, Array, Array]:
    """Each series' centre, its spread about that (divisor T - 1), and whether the fit uses it."""
    (mean, spread), correction = measure_with_gaps(Y), np.sqrt(counts / np.maximum(counts - 1, 1))
    used = spread * correction > rounding
    if settings and not settings.center:
        used = used if settings.lags else used | (np.abs(mean) > rounding)
        spread, mean = np.hypot(spread, mean), np.where(used, 0, mean)
    return mean, np.where(used, spread * correction, 0), used


def _lowered(k: int, most: int, what: str) -> int:
    if k > most:
        caution(f"The {what} allow only {counted(most, 'factor')}, not {k}.")
    return min(k, most)
