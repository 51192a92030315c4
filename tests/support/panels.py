"""Simulated panels, and the dynamic factor model written out in full."""

from dataclasses import replace

import numpy as np
import scipy.linalg

PLAIN = {"noise": "white", "transform": "level", "seasonal": False, "outliers": "keep"}


def exact(fit):
    """The model with its parameters taken as known, as those of format 1 are."""
    return replace(fit, model=replace(fit.model, counts=None))


def simulate(seed, periods, series, k, noise=0.5, persistence=0.7, carry=0.0, missing=0.0):
    """The factors, the panel with gaps, and the panel without."""
    random = np.random.default_rng(seed)
    F, E = random.normal(size=(periods, k)), noise * random.normal(size=(periods, series))
    for t in range(1, periods):
        F[t] += persistence * F[t - 1]
        E[t] += carry * E[t - 1]
    X = F @ random.normal(size=(k, series)) + E
    return F, np.where(random.random(X.shape) < missing, np.nan, X), X


def state_space(fit):
    """From the public fields alone. The state is the lagged factors, then every series' noise."""
    k, size, n = fit.k, fit.k * fit.lags, len(fit.loadings)
    companion = np.eye(size, k=-k)
    companion[:k] = np.hstack(fit.transition)
    A = scipy.linalg.block_diag(companion, np.diag(fit.noise_persistence))
    Q = scipy.linalg.block_diag(
        fit.shock_covariance, np.zeros((size - k, size - k)), np.diag(fit.noise_variance)
    )
    return A, Q, np.hstack([fit.loadings, np.zeros((n, size - k)), np.eye(n)])


def dense_kalman(A, Q, C, Z):
    """The textbook filter and smoother: the log likelihood, and the states' means."""
    a, P, loglik, steps = np.zeros(len(A)), scipy.linalg.solve_discrete_lyapunov(A, Q), 0.0, []
    for z in Z:
        H = C[~np.isnan(z)]
        v, S = z[~np.isnan(z)] - H @ a, H @ P @ H.T
        loglik -= (np.linalg.slogdet(2 * np.pi * S)[1] + v @ np.linalg.solve(S, v)) / 2
        pull = H.T @ np.linalg.inv(S)
        carry = A - A @ P @ pull @ H
        steps.append((a, P, pull @ v, carry))
        a, P = A @ (a + P @ pull @ v), A @ P @ carry.T + Q
    r, means = np.zeros(len(A)), []
    for a, P, news, carry in reversed(steps):
        r = news + carry.T @ r
        means.append(a + P @ r)
    return loglik, np.array(means[::-1])


def joint_covariance(A, Q, C, periods):
    """Of all the cells, in the order of ``Z.ravel()``."""
    P, blocks = scipy.linalg.solve_discrete_lyapunov(A, Q), []
    for _ in range(periods):
        blocks.append(C @ P @ C.T)
        P = A @ P
    by_lag = np.array([block.T for block in blocks[:0:-1]] + blocks)
    lags = np.subtract.outer(range(periods), range(periods)) + periods - 1
    return by_lag[lags].swapaxes(1, 2).reshape(periods * len(C), -1)
