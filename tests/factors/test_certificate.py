"""The figures of `factor_model`, recomputed from the returned arrays by a textbook filter."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dyads
from support.oracles import any_of, quietly
from support.panels import PLAIN, dense_kalman, simulate, state_space


@st.composite
def panels(draw):
    g = np.random.default_rng(seed := draw(st.integers(0, 2**32)))
    k, noise, missing = any_of([1, 2], g), any_of([1, 0.3, 1e-3], g), any_of([0, 0.2], g)
    X = simulate(seed, 40, 5, k, noise, missing=missing)[1] + any_of([0, 5, 1000], g)
    X = (X * 10 ** g.uniform(-2, 2, 5)).astype(any_of("fd", g))
    options = {"scale": any_of([True, False], g), "lags": any_of([1, 2], g), "starts": 1}
    return X, k, PLAIN | options | {"noise": any_of(["white", "ar1"], g)}


def standardised(X, fit):
    return (X.astype(float) - fit.mean) / fit.scale


def loglik(X, fit, loadings=0):
    A, Q, C = (part.astype(float) for part in state_space(fit))
    C[:, : fit.k] += loadings
    return dense_kalman(A, Q, C, standardised(X, fit))[0]


@settings(max_examples=15)
@given(panels())
def test_a_dynamic_fit_is_what_its_fields_say(panel):
    X, k, options = panel
    fit, cells = quietly(dyads.factor_model, X, k, **options), np.sum(~np.isnan(X))
    assert fit.loadings.dtype == X.dtype
    here = loglik(X, fit)
    assert here == pytest.approx(fit.loglik, abs=1e-6 * cells)
    if (fit.noise_variance / np.nanvar(standardised(X, fit), axis=0)).min() > 1e-2:  # off the floor
        step = 1e-4 * fit.loadings * np.random.default_rng(0).normal(size=fit.loadings.shape)
        up, down = loglik(X, fit, step), loglik(X, fit, -step)
        newton_gain = (up - down) ** 2 / 8 / abs(2 * here - up - down) / cells
        assert newton_gain <= 10 * fit.certificate.error + 1e-11


@settings(max_examples=15)
@given(panels())
def test_no_factors_fit_better_than_optimal_static_ones(panel):
    X, k, options = panel
    fit = quietly(dyads.factor_model, X, k, scale=options["scale"])
    assert (fit.certificate.status == "optimal") == (not np.isnan(X).any())
    if fit.certificate.status == "optimal":
        Z = standardised(X, fit)
        excess = np.linalg.norm(Z - fit.factors @ fit.loadings.T)
        excess -= np.linalg.norm(np.linalg.svdvals(Z)[k:])
        rounding = np.finfo(X.dtype).eps * np.linalg.norm(X / fit.scale)
        assert excess <= fit.certificate.tolerance * np.linalg.norm(Z) + rounding


def test_loglik_belongs_to_the_rounded_parameters_of_a_nearly_constant_factor():
    X = (simulate(5, 60, 6, 2, 1e-3, persistence=0)[1] + 5).astype(np.float32)
    fit = quietly(dyads.factor_model, X, 3, lags=1, center=False, scale=False, starts=1, **PLAIN)
    assert loglik(X, fit) == pytest.approx(fit.loglik, abs=0.01)


def test_variances_beyond_float32_are_refused():
    X = (1e25 * simulate(0, 40, 5, 1)[1]).astype(np.float32)
    with pytest.raises(dyads.InputError, match="do not fit in float32"):
        dyads.factor_model(X, 1, lags=1, scale=False)
    assert dyads.factor_model(X, 1, lags=1).certificate.status == "converged"
