"""Slower series, blocks, nowcasts and news, against the joint normal written out in full."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse as sp
from scipy.stats import norm

import dyads
from dyads._base.progress import Meter
from dyads._factors import certify
from dyads._factors.dynamic.starts import starting_points
from dyads._factors.state_space.likelihood import Likelihood
from dyads._factors.state_space.parameters import Structure
from support.panels import PLAIN, exact, joint_covariance, simulate, state_space

pytestmark = pytest.mark.filterwarnings("ignore:These series trend")

MONTHS = pd.period_range("2010-01", periods=72, freq="M")
LEAD, AHEAD = 24, 7
THIRDS = np.ones(3) / 3
WEIGHTS = {
    "mean": THIRDS,
    "summed": np.array([1, 2, 3, 2, 1]) / 3,
    "growth": np.array([1, 2, 3, 2, 1]) / 3,
    "last": np.ones(3),
    "year": np.ones(12) / 12,
}
OPTIONS = PLAIN | {
    "transform": {**dict.fromkeys(["a", "b", "c", "d", *WEIGHTS], 1), "summed": 2, "last": 2},
    "aggregation": {"growth": "growth", "last": "last"},
    "starts": 1,
    "lags": 1,
}
BLOCKS = {"all": ["a", "b", "c", "d", *WEIGHTS], "some": ["a", "b", "mean", "last"]}


def mixed(seed=0):
    """With a ragged end, and a gap in a monthly and in two quarterly series."""
    latent = simulate(seed, 72, 9, 2, carry=0.4)[1]
    panel = pd.DataFrame(latent, MONTHS, ["a", "b", "c", "d", *WEIGHTS])
    for name, weights in WEIGHTS.items():
        every = 12 if name == "year" else 3
        panel[name] = np.convolve(panel[name], weights)[:72]
        panel[name] = panel[name].where(MONTHS.month % every == 0)
    panel[["summed", "last"]] = panel[["summed", "last"]].cumsum()
    panel.iloc[20, 1] = panel.iloc[29, 4] = panel.iloc[35, 6] = np.nan
    panel.iloc[-1, 2:] = panel.iloc[-2, 3] = np.nan
    return panel


@functools.cache
def fitted(noise, blocked):
    blocks = BLOCKS if blocked else None
    return dyads.factor_model(mixed(), 2, **OPTIONS | {"noise": noise, "blocks": blocks})


def joint(fit, panel):
    """The transformed cells over more dates, standardised, and their covariance."""
    periods, n = len(panel) + AHEAD, panel.shape[1]
    Y = panel.assign(summed=panel.summed.diff(3), last=panel["last"].diff(3)).to_numpy()
    z = (np.vstack([Y, np.full((AHEAD, n), np.nan)]) - fit.mean) / fit.scale
    sums = np.zeros((periods, n, LEAD + periods, n))
    for j, name in enumerate(panel):
        for back, weight in enumerate(WEIGHTS.get(name, [1])):
            sums[np.arange(periods), j, LEAD + np.arange(periods) - back, j] = weight
    sums = sp.csr_array(sums.reshape(z.size, -1))
    return z.ravel(), sums @ joint_covariance(*state_space(fit), LEAD + periods) @ sums.T


def loglik(fit, panel):
    z, S = joint(fit, panel)
    z, S = z[seen := ~np.isnan(z)], S[seen][:, seen]
    return -(np.linalg.slogdet(2 * np.pi * S)[1] + z @ np.linalg.solve(S, z)) / 2


def conditional(z, S):
    seen = ~np.isnan(z)
    gain = np.linalg.solve(S[seen][:, seen], S[seen]).T
    return gain @ z[seen], S - gain @ S[seen]


kinds = pytest.mark.parametrize(("noise", "blocked"), [("white", False), ("ar1", True)])


@kinds
def test_likelihood_fills_and_intervals_are_those_of_the_joint_normal(noise, blocked):
    fit, panel = exact(fitted(noise, blocked)), mixed()
    assert fit.periods == (1, 1, 1, 1, 3, 3, 3, 3, 12)
    assert_allclose(fit.loglik, loglik(fit, panel), rtol=1e-8)
    mean, S = conditional(*joint(fit, panel))
    mean, ahead = fit.mean + fit.scale * mean.reshape(-1, 9), fit.forecast(AHEAD, 0.8)
    spread, levels = (
        norm.ppf(0.9) * fit.scale * np.sqrt(abs(S.diagonal())).reshape(-1, 9),
        [0, 1, 2, 3, 4, 6, 8],
    )
    assert_allclose(np.r_[fit.filled(), ahead.mean][:, levels], mean[:, levels], atol=1e-6)
    assert_allclose((ahead.upper - ahead.mean)[:, levels], spread[72:, levels], rtol=1e-5)
    for name, row in ("b", 20), ("mean", 29), ("d", 70), ("year", 71):
        found, j = fit.nowcast(name, MONTHS[row], 0.8), list(panel).index(name)
        assert_allclose([found.mean, found.upper], mean[row, j] + [0, spread[row, j]], rtol=1e-5)
    for name, j in ("summed", 5), ("last", 7):
        found, rows = fit.nowcast(name, "2016Q2", 0.8), np.array([71, 74, 77])
        reach = norm.ppf(0.9) * fit.scale[j] * np.sqrt(S[np.ix_(*[9 * rows + j] * 2)].sum())
        level = panel[name].iloc[68] + mean[rows, j].sum()
        assert_allclose([found.mean, found.upper], [level, level + reach], rtol=1e-5)
        assert_allclose([ahead.mean[5, j], ahead.upper[5, j]], [level, level + reach], rtol=1e-5)


@pytest.mark.parametrize(("seed", "k", "ar1"), [(0, 1, True), (1, 2, False), (2, 2, True)])
def test_the_gradient_covers_slower_series(seed, k, ar1):
    Z = simulate(seed, 45, 4, 2, missing=0.2)[1]
    Z[:12] = Z[np.arange(45) % 3 > 0, :2] = Z[np.arange(45) % 4 > 0, 2] = np.nan
    structure = Structure({0: THIRDS, 1: WEIGHTS["growth"], 2: np.ones(4)})
    likelihood = Likelihood(Z, k, 2, ar1, Meter(), structure)
    model = next(starting_points(Z, k, 2, ar1, 0, structure))
    x = model.flat()
    slopes = [
        np.subtract(*(likelihood.at(model.like(x + h * e)).objective for h in (1e-6, -1e-6))) / 2e-6
        for e in np.eye(len(x))
    ]
    assert_allclose(likelihood.score(likelihood.at(model)).gradient, slopes, atol=1e-5)


@pytest.mark.parametrize("name", ["loadings", "noise_variance", "noise_persistence", "transition"])
def test_no_step_gains_more_than_the_certificate_says(name):
    fit, panel = fitted("ar1", True), mixed()
    assert fit.certificate.status == "converged"
    value = getattr(fit, name)
    step = 1e-4 * value * np.random.default_rng(0).normal(size=value.shape)
    step[: 4 * (name != "transition")] = 0  # the slower series alone
    up, down = (loglik(replace(fit, **{name: value + x}), panel) for x in (step, -step))
    gain = (up - down) ** 2 / 8 / abs(2 * fit.loglik - up - down)
    assert gain <= fit.certificate.tolerance * panel.count().sum()


@pytest.mark.parametrize("name", ["loadings", "noise", "fisher_z"])
def test_the_certificate_rejects_a_spoiled_slower_series(name):
    fit = fitted("ar1", True)
    model = fit.model
    Z = model.standardised(model.preparation.stationary(fit._grid()))
    likelihood, values = (
        Likelihood(Z, 2, 1, True, Meter(), model.structure),
        getattr(model.core, name).copy(),
    )
    assert certify.dynamic(likelihood, likelihood.at(model.core), 1e-8).status == "converged"
    values[5] *= 0.9
    spoiled = likelihood.at(replace(model.core, **{name: values}))
    assert certify.dynamic(likelihood, spoiled, 1e-8).status == "unfinished"


def test_blocks_have_their_own_factors():
    fit = fitted("ar1", True)
    assert list(fit.tables()["loadings"]) == ["all", "some"]
    assert_array_equal(fit.loadings[:, 1] != 0, mixed().columns.isin(BLOCKS["some"]))
    assert fit.transition[0, 0, 1] == fit.transition[0, 1, 0] == fit.shock_covariance[0, 1] == 0


@kinds
@pytest.mark.parametrize(("target", "row"), [("summed", 74), ("growth", 71), ("d", 73), ("c", 71)])
def test_impacts_are_the_terms_of_the_projection_on_the_news(noise, blocked, target, row):
    fit, old = fitted(noise, blocked), mixed()
    revised = old.reindex(pd.period_range("2010-01", periods=73, freq="M"))
    revised.iloc[68, [0, 5]] += 0.5
    new, cells = revised.copy(), ([70, 71, 71, 71, 72], [3, 2, 4, 7, 0])
    for i, j in zip(*cells, strict=True):
        new.iloc[i, j] = 0.3 * j - 1
    news, j = fit.news(new, target, MONTHS[0] + row), list(old).index(target)
    z, S = joint(fit, revised)
    (mean, P), places = conditional(z, S), 9 * np.array(cells[0]) + cells[1]
    weights = np.linalg.solve(P[np.ix_(places, places)], P[places, 9 * row + j])
    surprises = joint(fit, new)[0][places] - mean[places]
    assert_allclose(news.impacts, fit.scale[j] * weights * surprises, atol=1e-7)
    assert_allclose(news.old + news.revisions, fit.mean[j] + fit.scale[j] * mean[9 * row + j])
    assert_allclose(news.old + news.revisions + news.impacts.sum(), news.new)
    assert_allclose(news.weights * (news.actual - news.expected), news.impacts, atol=1e-10)
    assert news.released == ("d", "c", "mean", "last", "a")


def test_quarters_dated_by_their_first_month_mean_the_same():
    fit, panel = fitted("white", False), mixed()
    early = panel.assign(summed=panel.summed.shift(-2), year=panel.year.shift(-11))
    other = dyads.factor_model(early, 2, **OPTIONS)
    assert any("cover all of it" in note for note in other.notes)
    assert_allclose(other.loglik, fit.loglik)
    assert_allclose(other.filled()[early.notna()], early.to_numpy()[early.notna()])
    ours, theirs = other.nowcast("summed"), fit.nowcast("summed", "2015Q4")
    assert (ours.date, theirs.date) == (MONTHS[69], MONTHS[71])
    assert_allclose([ours.mean, ours.upper], [theirs.mean, theirs.upper])
    assert_allclose(other.forecast(4).upper[3, 5], fit.forecast(6).upper[5, 5])


def test_a_saved_model_keeps_it_all(tmp_path):
    dyads.save(fit := fitted("ar1", True), tmp_path / "m.npz", rows=False)
    loaded = dyads.load(tmp_path / "m.npz")
    assert loaded.blocks == ("all", "some")
    assert_allclose(loaded.nowcast("summed", "2016Q1").upper, fit.nowcast("summed", "2016Q1").upper)


def test_a_known_value_has_no_interval_and_bad_requests_are_named():
    fit, panel = fitted("white", False), mixed()
    known = fit.nowcast("summed", "2015-08-15")
    assert known.lower == known.upper == panel.summed.iloc[68]
    stray = pd.DataFrame(1.0, [MONTHS[-1] + 1], list(panel))
    for call, message in (
        (lambda: fit.nowcast("gdp"), "no column 'gdp'"),
        (lambda: fit.nowcast("a", "2015Q4"), "several values"),
        (lambda: fit.nowcast("a", "soon"), "not understood"),
        (lambda: fit.nowcast("a", "2001-01"), "before the panel"),
        (lambda: fit.update(stray), "once in 3 dates"),
        (lambda: dyads.factor_model(panel, 1).nowcast("a"), "lags=1"),
        (lambda: dyads.factor_model(panel, blocks=BLOCKS), "lags=1"),
        (lambda: dyads.factor_model(panel, 3, lags=1, blocks=BLOCKS), "k is 2"),
        (lambda: dyads.factor_model(panel, lags=1, blocks={"x": []}), "no series"),
        (lambda: dyads.factor_model(panel, lags=1, aggregation={"a": "mean"}), "not a slower"),
        (lambda: dyads.factor_model(panel, lags=1, aggregation="sum"), "mean, last, growth"),
    ):
        with pytest.raises(dyads.InputError, match=message):
            call()
