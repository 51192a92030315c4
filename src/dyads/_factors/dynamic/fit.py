"""Fitting the dynamic model, and what a fitted one says about a panel.

The estimator is the quasi-maximum likelihood of Doz, Giannone and Reichlin (2012), with gaps and
AR(1) noise as in Bańbura and Modugno (2014).
"""

import contextlib
from dataclasses import replace
from itertools import islice

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Findings
from dyads._base.errors import InputError
from dyads._base.notes import note
from dyads._base.progress import Meter
from dyads._base.shortfalls import Shortfall
from dyads._factors import certify
from dyads._factors.dynamic.em import highest
from dyads._factors.dynamic.starts import starting_points
from dyads._factors.settings import Settings
from dyads._factors.state_space.likelihood import Evaluation, Likelihood
from dyads._factors.state_space.parameters import Parameters, Structure
from dyads._kernels.threads import single_threaded_blas
from dyads._linalg.factors import descending_eigh
from dyads._linalg.signs import sign_factors

_MOST_PASSES = 5000
_DOUBLE_TOL = 1e-8


def fit_dynamic(
    Z: Array,
    units: Array,
    k: int,
    ar1: bool,
    structure: Structure,
    settings: Settings,
    meter: Meter,
) -> tuple[Parameters, Findings]:
    """Z has unit spread, and the result describes ``Z * units``. That sets the factors' basis."""
    limit = meter.passes + (settings.max_passes or _MOST_PASSES)
    tol = aim = settings.tol
    if settings.single:  # leave room for the rounding
        aim = float(np.clip(_DOUBLE_TOL, tol / 1000, tol / 2))
    with single_threaded_blas():  # the products are too small to share
        likelihood = Likelihood(Z, k, settings.lags, ar1, meter, structure)
        starts = starting_points(Z, k, settings.lags, ar1, settings.seed, structure)
        model, behind = highest(likelihood, islice(starts, settings.starts), aim, limit - 2)
        point = likelihood.at(model)
        model = _normalised(point, units / units.max(), structure.members is None)
        reached = settings.single and likelihood.score(point).gain <= tol * likelihood.cells
        point = _in_float32(likelihood, model, units) if settings.single else likelihood.at(model)
        found = certify.dynamic(likelihood, point, tol)
    if any(behind):
        note(
            f"The likelihood seems to have several peaks: {behind.count(0)} of {len(behind)} "
            "starts reached this one, and the others stopped lower. More may find a higher one."
        )
    cause = Shortfall.PASSES if meter.passes >= limit - 2 else Shortfall.FLAT_LIKELIHOOD
    return point.model, replace(found, if_missed=Shortfall.SINGLE_PRECISION if reached else cause)


def _in_float32(likelihood: Likelihood, model: Parameters, units: Array) -> Evaluation:
    for nudge in (0, *2.0 ** np.arange(-23, -10)):
        with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            return likelihood.at(model.rounded(units, nudge))
    raise InputError(
        "The series' variances do not fit in float32. Use scale=True, or pass float64 data."
    )


def _normalised(point: Evaluation, sizes: Array, free: bool) -> Parameters:
    """Give the factors an expected mean square of 1. If they are `free` to turn, make them
    uncorrelated and the loadings orthogonal."""
    f, smoothed = point.smoothed.means, point.smoothed
    second = f.T @ f / len(f) + smoothed.ties.band(smoothed.covariances)[:, 0].mean(axis=0)
    root = np.linalg.cholesky(second) if free else np.diag(np.sqrt(second.diagonal()))
    loadings = point.model.loadings * sizes[:, None] @ root
    turn = descending_eigh(loadings.T @ loadings)[1] if free else np.eye(len(root))
    return point.model.turned(np.linalg.inv(root @ turn * sign_factors(loadings @ turn)))
