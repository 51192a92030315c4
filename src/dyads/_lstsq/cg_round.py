"""Conjugate gradients on the normal equations (Hestenes and Stiefel, 1952), with no restart."""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg

from dyads._base.arrays import Array
from dyads._linalg.tall import lengths
from dyads._lstsq.measure import Measured
from dyads._lstsq.problem import LstsqProblem

PROBES = 3
GONE = 1e-4  # three Gaussian starts all this short in a null direction: probability 5e-13


class Start(NamedTuple):
    """As much of a `Measured` as a round needs."""

    Y: Array
    G: Array
    residual: Array


class Round(NamedTuple):
    step: Array
    gain: Array  # the length of its image
    effort: Array  # see `cg._singular_bound`
    largest: float  # singular values, from within
    smallest: float


def eased(goal: float, tol: float, smallest: float) -> float:
    """The goal is far below `tol` for the sake of weak directions. With none below `smallest`, a
    coarser one already puts the solution within `tol` of the exact one."""
    return max(goal, tol * min(smallest**2, 1 / 30))


def one_round(
    problem: LstsqProblem,
    state: Measured | Start,
    pending: Array,
    short_enough: Array | float,
    goal: float,
    deadline: float,
    tol: float = 0,
) -> Round:
    """A step for each pending column. With `tol`, the last ones are probes, which ease the goal."""
    Z, penalty = problem.Z, problem.penalty
    reach = np.hypot(1, penalty)
    G, step = np.asfortranarray(state.G / reach), np.zeros_like(state.Y, order="F")
    Y = np.asfortranarray(state.Y)
    residual, effort, weight = state.residual**2, np.zeros(len(pending)), np.ones(len(pending))
    P, slope, gain = G.copy(order="F"), dots(G, G), np.zeros(len(pending))
    first_slope, history = slope, []
    curvature, size = np.zeros(len(pending)), lengths(Y)
    while pending.any() and Z.meter.passes < deadline:
        on = slice(np.flatnonzero(pending)[-1] + 1)  # the rest are done
        D = P[:, on] / reach if problem.ridge else P[:, on]
        H = Z.gram_product(D)
        if problem.ridge:
            H = (H + penalty * (penalty * D)) / reach
        curvature[on] = dots(P[:, on], H)
        pending = pending & (curvature > 0)
        alpha = np.divide(slope, curvature, out=np.zeros(len(slope)), where=pending)
        G[:, on] -= np.multiply(alpha[on], H, out=H)
        step[:, on] += np.multiply(alpha[on], D, out=H)
        size[on] = np.sqrt(dots(np.add(Y[:, on], step[:, on], out=H), H))
        gain, before, slope = gain + alpha * slope, slope, slope.copy()
        slope[on] = dots(G[:, on], G[:, on])
        beta = np.divide(slope, before, out=np.zeros(len(slope)), where=pending)
        P[:, on] *= beta[on]
        P[:, on] += G[:, on]
        effort, weight = effort + alpha * weight, 1 + beta * weight
        history += [(alpha[-1], beta[-1])] * bool(pending[-1])
        left = np.maximum(residual - gain, 1e-12 * residual)  # below that the difference is noise
        if tol and (size[-PROBES:] < GONE).all():
            goal = eased(goal, tol, 1 / math.sqrt(max(2 * effort[-PROBES:].max(), 1)))
        pending &= slope > goal**2 * np.maximum(left, first_slope)
        pending &= (left > (goal * size) ** 2) & ~(size < short_enough)
        worst = np.max(slope / np.maximum(first_slope, 1e-300))
        Z.meter.report(f"conjugate gradients: gradient at {math.sqrt(worst):.0e}")
    return Round(step, np.sqrt(gain), effort, *_extremes(np.array(history)))


def dots(X: Array, Y: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", X.conj(), Y).real)


def _extremes(history: Array) -> tuple[float, float]:
    """The largest and the least singular value that the steps met, from their Lanczos matrix."""
    if not history.size:
        return math.nan, math.nan
    alpha, beta = history.T
    diagonal = 1 / alpha + np.r_[0, beta[:-1] / alpha[:-1]]
    values = scipy.linalg.eigvalsh_tridiagonal(diagonal, np.sqrt(beta[:-1]) / alpha[:-1])
    return math.sqrt(values[-1]), math.sqrt(max(values[0], 1e-16 * values[-1]))
