"""What the tests that recompute certificates share."""

import warnings

import numpy as np
import pytest

import dyads

needs_long_double = pytest.mark.skipif(
    np.finfo(np.longdouble).eps > 1e-18, reason="the oracle needs extended precision"
)
LAPACK_ERROR = 32 * np.finfo(float).eps  # of the rival's own values, over the largest
TOLERANCES = [None, None, 1e-2, 1e-6, 1e-13]


def extended(X, unit=1):
    return np.asarray(X).astype(np.clongdouble if np.iscomplexobj(X) else np.longdouble) / unit


def column_lengths(X):
    return np.sqrt(np.sum(np.abs(X) ** 2, axis=0))


def departure(Q):
    """From orthonormal columns."""
    return np.abs(Q.conj().T @ Q - np.eye(Q.shape[1])).max(initial=0)


def singular_values(A):
    return np.linalg.svdvals(A.astype(complex))


def power_of_two(A):
    return np.ldexp(np.longdouble(1), np.frexp(np.abs(A).max())[1])


def quietly(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dyads.ConvergenceWarning)
        warnings.simplefilter("ignore", dyads.DataWarning)
        return function(*arguments, **options)


def any_of(choices, random):
    """Hypothesis favours first choices, and a few examples have to cross them all."""
    choices = list(choices)
    return choices[random.integers(len(choices))]
