"""The static and the dynamic factor model, against dense references and constructions."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import dyads
from dyads._base.progress import Meter
from dyads._factors import certify
from dyads._factors.dynamic.starts import starting_points
from dyads._factors.state_space.likelihood import Likelihood
from dyads._factors.state_space.parameters import Structure
from support.panels import PLAIN, dense_kalman, exact, joint_covariance, simulate, state_space

noises = pytest.mark.parametrize("noise", ["white", "ar1"])
pytestmark = pytest.mark.filterwarnings("ignore:These series trend")


def plain(X, k, **options):
    """With nothing chosen, and the quarterly of `ragged` as the value of its own date."""
    return dyads.factor_model(X, k, **PLAIN | {"aggregation": "last", "bounds": None} | options)


def ragged(seed=0, periods=50, series=7, k=2):
    """Scattered gaps, a late start, an early end, a long hole, an empty date, a quarterly."""
    X = simulate(seed, periods, series, k, carry=0.5, missing=0.15)[1]
    X[:12, 0] = X[-6:, 1] = X[15:31, 2] = X[20] = X[-1, 4] = np.nan
    X[np.arange(periods) % 3 > 0, 3] = np.nan
    return 10 + X * np.arange(1, series + 1)


@noises
@pytest.mark.parametrize(("k", "lags", "scale"), [(1, 1, True), (2, 3, False), (5, 1, True)])
def test_likelihood_and_smoother_match_a_dense_kalman_filter(noise, k, lags, scale):
    X = ragged(series=9)
    fit = plain(X, k, lags=lags, noise=noise, scale=scale, starts=1, tol=1e-3)
    A, Q, C = state_space(fit)
    loglik, states = dense_kalman(A, Q, C, (X - fit.mean) / fit.scale)
    assert_allclose(fit.loglik, loglik, rtol=1e-8)
    assert_allclose(fit.factors, states[:, :k], atol=1e-6)
    assert_allclose(fit.filled(), fit.mean + fit.scale * (states @ C.T), atol=1e-5)
    assert_array_equal(fit.filled()[~np.isnan(X)], X[~np.isnan(X)])


@noises
def test_the_gradient_is_that_of_the_objective(noise):
    Z = simulate(1, 30, 5, 2, missing=0.4)[1]
    likelihood = Likelihood(Z, 2, 2, noise == "ar1", Meter())
    model = next(starting_points(Z, 2, 2, noise == "ar1", 0, Structure()))
    x = model.flat()
    slopes = [
        np.subtract(*(likelihood.at(model.like(x + h * e)).objective for h in (1e-6, -1e-6))) / 2e-6
        for e in np.eye(len(x))
    ]
    assert_allclose(likelihood.score(likelihood.at(model)).gradient, slopes, atol=1e-5)


@noises
def test_no_nearby_model_has_a_higher_dense_likelihood(noise):
    X = simulate(2, 60, 6, 1, carry=0.4, missing=0.1)[1]
    fit, random = dyads.factor_model(X, 1, lags=2, noise=noise), np.random.default_rng(0)
    assert fit.certificate.status == "converged"
    for name in "loadings", "transition", "shock_covariance", "noise_variance", "noise_persistence":
        value = getattr(fit, name)
        change = 1e-3 * value * random.normal(size=value.shape)
        for other in (replace(fit, **{name: value + sign * change}) for sign in (1, -1)):
            loglik = dense_kalman(*state_space(other), (X - fit.mean) / fit.scale)[0]
            assert loglik < fit.loglik + 1e-6


def test_the_likelihood_reaches_that_of_statsmodels():
    from statsmodels.tsa.api import DynamicFactor

    X = simulate(3, 80, 4, 1, missing=0.05)[1]
    fit = dyads.factor_model(X, 1, lags=1)
    peer = DynamicFactor((X - fit.mean) / fit.scale, k_factors=1, factor_order=1)
    assert_allclose(fit.loglik, peer.fit(disp=False, maxiter=300).llf, atol=1e-3)


@noises
@pytest.mark.parametrize("name", ["loadings", "noise", "transition", "shocks"])
def test_the_certificate_rejects_a_spoiled_model(noise, name):
    X = ragged()
    model = plain(X, 1, lags=1, noise=noise, starts=1).model
    likelihood = Likelihood(model.standardised(X), 1, 1, noise == "ar1", Meter())
    assert certify.dynamic(likelihood, likelihood.at(model.core), 1e-8).status == "converged"
    spoiled = replace(model.core, **{name: 0.99 * getattr(model.core, name)})
    assert certify.dynamic(likelihood, likelihood.at(spoiled), 1e-8).status == "unfinished"


@pytest.mark.parametrize("passes", [1, 6])
def test_running_out_of_passes_is_reported(passes):
    with pytest.warns(dyads.ConvergenceWarning, match="max_passes"):
        fit = dyads.factor_model(ragged(), 2, lags=1, max_passes=passes)
    assert fit.certificate.status == "unfinished"
    assert fit.certificate.passes <= max(passes, 3)


def test_parameters_are_recovered():
    X = simulate(4, 3000, 10, 1, persistence=0.8, carry=-0.4, missing=0.2)[1]
    fit = dyads.factor_model(X, 1, lags=2, noise="ar1", scale=False, starts=1)
    assert_allclose(fit.transition.ravel(), [0.8, 0], atol=0.05)
    assert_allclose(fit.noise_persistence, -0.4, atol=0.08)
    assert_allclose(fit.noise_variance, 0.25, rtol=0.15)


def test_more_starts_find_the_tight_group_that_components_miss():
    random = np.random.default_rng(0)
    broad, tight = random.normal(size=(2, 200, 1))
    X = np.c_[broad + random.normal(size=(200, 16)), tight + 0.03 * random.normal(size=(200, 4))]
    one, many = (dyads.factor_model(X, 1, lags=1, starts=starts) for starts in (1, 8))
    assert many.loglik > one.loglik + 100
    assert "several peaks" in many.notes[0]


@noises
@pytest.mark.parametrize(
    "X",
    [
        np.outer(np.sin(np.arange(60) / 5) + 2, [1, -2, 0.5]),
        simulate(0, 80, 5, 1, noise=0)[1],
        simulate(0, 80, 3, 1)[1][:, [0, 0, 1, 2]],
        simulate(0, 80, 1, 1)[1],
        simulate(0, 80, 5, 0)[1],
        simulate(0, 80, 5, 2)[1].cumsum(axis=0),
        np.exp(np.outer(np.arange(60), [0.05, 0.04, 0.06])),
        simulate(0, 8, 30, 1)[1],
    ],
    ids=["sine", "exact", "twins", "single", "noise", "walks", "explosive", "short"],
)
def test_degenerate_panels_converge(X, noise):
    fit = dyads.factor_model(X, 1, lags=2, noise=noise, starts=1)
    forecast = fit.forecast(2)
    assert fit.certificate.status == "converged"
    assert np.all((forecast.lower < forecast.mean) & (forecast.mean < forecast.upper))


@pytest.mark.parametrize("lags", [0, 1])
def test_units_offsets_and_the_order_of_series_do_not_matter(lags):
    X, order = simulate(5, 60, 6, 2, missing=0.1 * lags)[1], [3, 1, 5, 0, 2, 4]
    units = np.array([1e-200, 1e200, 1, 1e-3, 1e5, 7])
    first = dyads.factor_model(X, 2, lags=lags)
    moved = dyads.factor_model(((X + 1e4) * units)[:, order], 2, lags=lags)
    assert_allclose(moved.factors, first.factors, atol=1e-5)
    assert_allclose(moved.filled(), ((first.filled() + 1e4) * units)[:, order], rtol=1e-8)


@pytest.mark.parametrize(("center", "scale"), [(1, 1), (1, 0), (0, 1), (0, 0)])
def test_static_factors_are_principal_components(center, scale):
    X = 3 + simulate(6, 40, 9, 3)[1]
    fit, Z = dyads.factor_model(X, 3, center=center, scale=scale), X - center * X.mean(axis=0)
    Z = Z / np.sqrt((Z * Z).sum(axis=0) / 39) ** scale
    U, s, Vt = np.linalg.svd(Z, full_matrices=False)
    common = U[:, :3] * s[:3] @ Vt[:3]
    assert_allclose(fit.factors.T @ fit.factors / 40, np.eye(3), atol=1e-12)
    assert_allclose(fit.factors @ fit.loadings.T, common, atol=1e-12)
    assert_allclose(fit.mean + fit.scale * Z, X)
    assert_allclose(fit.variance_ratio, s[:3] ** 2 / (s @ s))
    assert_allclose(fit.r2, (common**2).sum(axis=0) / (Z * Z).sum(axis=0))
    assert fit.certificate.status == "optimal"
    assert fit.loglik is None


@pytest.mark.parametrize(("k", "center"), [(1, False), (2, True), (2, False)])
def test_gaps_in_exact_mixes_are_filled_exactly(k, center):
    _, X, whole = simulate(7, 60, 4 * k, k, noise=0, missing=0.1)
    fit = dyads.factor_model(X + 5 * center, k, center=center, scale=center)
    assert_allclose(fit.filled(), whole + 5 * center, atol=1e-6)
    assert fit.certificate.status == "converged"


@pytest.mark.parametrize("lags", [0, 1])
def test_constant_and_empty_series_are_noted_and_change_nothing(lags):
    X = simulate(8, 50, 5, 1)[1]
    more = np.c_[X, np.full(50, 0.1), np.full(50, np.nan)]
    more[3, 5] = np.nan
    with pytest.warns(dyads.DataWarning) as caught:
        fit = dyads.factor_model(more, 1, lags=lags)
    assert [str(warning.message)[-2] for warning in caught] == ["6", "5"]
    assert_allclose(fit.factors, dyads.factor_model(X, 1, lags=lags).factors, atol=1e-9)
    assert_allclose(fit.filled()[3, 5:], [0.1, np.nan])
    assert not fit.loadings[5:].any()
    if lags:
        assert_allclose(fit.forecast().upper[0, 5:], [0.1, np.nan])


def test_a_series_with_two_values_does_not_dictate_the_factors():
    X = simulate(8, 50, 5, 1)[1]
    X[2:, 0] = np.nan
    with pytest.warns(dyads.DataWarning, match="too few values"):
        fit = dyads.factor_model(X, 1, lags=1)
    assert_allclose(fit.forecast().mean[0, 0], X[:2, 0].mean())
    assert np.all(fit.forecast().upper[0, 0] > X[:2, 0])


def test_an_automatic_k_leaves_dates_for_the_dynamics():
    fit = dyads.factor_model(simulate(0, 64, 30, 4)[1], lags=2, starts=1, tol=1e-3)
    assert fit.k == 2
    assert "The dates allow only 2 factors, not 4." in fit.notes


def test_factors_past_the_rank_are_zero():
    with pytest.warns(dyads.DataWarning, match="rank is 1"):
        fit = dyads.factor_model(simulate(0, 30, 4, 1, noise=0)[1], 3)
    assert_allclose(fit.variance_ratio, [1, 0, 0], atol=1e-12)


@noises
@pytest.mark.parametrize("order", [0, 1, 2])
def test_forecasts_are_conditional_moments_of_the_joint_normal(noise, order):
    """Two series stop early, so their sums start inside the panel."""
    periods, steps, n = 30, 4, 5
    Y = simulate(9, periods, n, 2, carry=0.6)[1]
    Y[-3:, 0] = Y[-1:, 1] = np.nan
    X = Y.copy()
    for _ in range(order):
        X = X.cumsum(axis=0)
    Y[:order] = np.nan
    fit = exact(plain(X, 2, lags=2, noise=noise, transform=order + 1, starts=1, tol=1e-3))
    z = ((np.vstack([Y, np.full((steps, n), np.nan)]) - fit.mean) / fit.scale).ravel()
    S, seen = joint_covariance(*state_space(fit), periods + steps), ~np.isnan(z)
    gain = np.linalg.solve(S[seen][:, seen], S[seen]).T
    sums = np.linalg.matrix_power(np.tri(periods + steps), order)
    sums[:, :order] = 0
    mean = sums @ (fit.mean + fit.scale * (gain @ z[seen]).reshape(-1, n))
    start = X[:order] - mean[:order]
    mean += 0 if not order else start[0] + np.outer(range(len(mean)), start[-1] - start[0])
    M = np.kron(sums, np.diag(fit.scale))[periods * n :]
    spread = np.sqrt(np.diag(M @ (S - gain @ S[seen]) @ M.T)).reshape(-1, n)
    forecast = fit.forecast(steps, level=0.8)
    assert_allclose(forecast.mean, mean[periods:], atol=1e-5)
    assert_allclose(forecast.upper - forecast.mean, norm.ppf(0.9) * spread, rtol=1e-5)
    assert_allclose(forecast.mean - forecast.lower, norm.ppf(0.9) * spread, rtol=1e-5)


def test_far_forecasts_of_the_factors_reach_their_stationary_spread():
    fit = dyads.factor_model(simulate(0, 80, 6, 2)[1], 2, lags=2, starts=1)
    A, Q, _ = state_space(fit)
    forecast, S = fit.forecast(300), joint_covariance(A, Q, np.eye(2, len(A)), 1)
    first = fit.transition[0] @ fit.factors[-1] + fit.transition[1] @ fit.factors[-2]
    assert_allclose(forecast.factor_mean[0], first)
    assert_allclose(forecast.factor_upper[-1], norm.ppf(0.95) * np.sqrt(S.diagonal()))


@noises
def test_update_runs_the_same_parameters_over_more_dates(noise):
    X = ragged(periods=60)
    old = plain(X[:45], 2, lags=1, noise=noise, starts=1, tol=1e-3)
    new = old.update(X[45:58]).update(X[58]).update(list(X[59]))
    loglik, states = dense_kalman(*state_space(old), (X - old.mean) / old.scale)
    assert_array_equal(new.loadings, old.loadings)
    assert_allclose(new.loglik, loglik, rtol=1e-8)
    assert_allclose(new.factors, states[:, :2], atol=1e-6)
    assert len(old.factors) == 45
    assert new.certificate.claim.count("have not seen") == 1


def test_a_static_update_projects_the_new_rows():
    _, X, whole = simulate(1, 80, 12, 2, noise=0.05, missing=0.2)
    old = dyads.factor_model(whole[:60], 2)
    new = old.update(np.r_[whole[:5], X[60:]])
    assert_allclose(new.factors[:65], np.r_[old.factors, old.factors[:5]])
    assert_allclose(new.filled()[65:], whole[60:], atol=0.4)


def test_a_backtest_cannot_see_the_future():
    X = simulate(2, 60, 6, 1)[1]
    changed = np.r_[X[:55], 30 * X[55:] + 100]
    a, b = (
        dyads.factor_model(x, lags=1, starts=1).backtest(2, origins=8, refit_every=4)
        for x in (X, changed)
    )
    assert_array_equal(a.forecasts[:4], b.forecasts[:4])
    assert_allclose(a.forecasts[0], dyads.factor_model(X[:52], lags=1, starts=1).forecast(2).mean)
    misses = np.r_[X[52:] - X[51:-1], X[53:] - X[51:-2]]
    assert_allclose(a.last_value_error, np.sqrt((misses**2).mean(axis=0)))
    assert_allclose(a.forecast_error**2, np.nanmean((a.forecasts - a.actual) ** 2, axis=(0, 1)))


def test_a_backtest_shows_who_wins():
    shared = dyads.factor_model(simulate(3, 160, 8, 1, noise=1.5)[1], 1, lags=1, starts=1)
    smooth = plain(simulate(3, 160, 8, 0)[1].cumsum(axis=0), 1, lags=1, starts=1)
    wins, loses = shared.backtest(), smooth.backtest(gap=3)
    assert max(wins.forecast_ratio, wins.fill_ratio) < 1 < 1.5 < loses.forecast_ratio
    assert 0.8 < wins.coverage[0] < 0.97
    assert "Fills: the model wins" in " ".join(str(wins).split())
    assert loses.forecast_method in ("last_value", "drift", "ar1")
    assert "interpolation wins" in " ".join(str(loses).split())


def test_a_static_backtest_scores_fills_only():
    trial = dyads.factor_model(simulate(3, 80, 8, 1, noise=0.1, persistence=0)[1], 1).backtest()
    assert trial.fill_ratio < 0.5
    assert np.isnan(trial.forecast_ratio)
    assert "Forecasts" not in str(trial)


@pytest.mark.parametrize("lags", [0, 1])
def test_float32_stays_float32_and_the_input_is_not_changed(lags):
    X = ragged().astype(np.float32)[21:]
    X.flags.writeable = False
    fit = dyads.factor_model(X, 1, lags=lags)
    assert {x.dtype for x in (fit.factors, fit.loadings, fit.filled(), fit.r2)} == {X.dtype}


def test_float32_is_not_certified_past_its_precision():
    with pytest.warns(dyads.ConvergenceWarning):
        fit = dyads.factor_model(simulate(0, 40, 6, 1)[1].astype(np.float32), 1, tol=1e-10)
    assert fit.certificate.status == "unfinished"


def test_overlapping_long_gaps_are_refused_before_any_work():
    X = np.random.default_rng(0).normal(size=(1600, 700))
    for j in range(700):
        X[50 + j : 800 + j, j] = np.nan
    with pytest.raises(dyads.InputError, match='noise="white"'):
        dyads.factor_model(X, 8, lags=1, noise="ar1")
