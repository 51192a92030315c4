"""`regress` against statsmodels, NIST's Longley figures and constructions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose

import dyads
from support import frames
from support.matrices import rng


def sample(seed=0, m=80):
    g = rng(seed)
    X = g.normal(size=(m, 3)) * [1, 30, 0.01] + [0, 100, 5]
    return X, X @ [1, 0.02, 20] + g.normal(size=m) * (1 + X[:, 0] ** 2), g.uniform(0.2, 3, m)


@pytest.fixture
def players():
    return frames.players()


@pytest.mark.parametrize("robust", [False, "HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("wrap", [np.array, sp.csr_array])
def test_every_statistic_matches_statsmodels(robust, weighted, intercept, wrap):
    (X, y, w), new = sample(), sample(2, 5)[0]
    w = w if weighted else np.ones(len(y))
    extend = sm.add_constant if intercept else np.array
    peer = sm.WLS(y, extend(X), w / w.mean()).fit(cov_type=robust or "nonrobust", use_t=True)
    fit = dyads.regress(
        wrap(X), y, intercept=intercept, weights=w if weighted else None, robust=robust
    )
    expected = np.c_[peer.params, peer.bse, peer.pvalues, peer.conf_int()]
    assert_allclose(fit.tables()["coefficients"].to_numpy()[:, 1:].astype(float), expected, 1e-7)
    assert_allclose(np.c_[fit.confidence_intervals(0.8)], peer.conf_int(0.2)[intercept:], 1e-7)
    assert_allclose(
        [fit.r2, fit.adjusted_r2, fit.rss], [peer.rsquared, peer.rsquared_adj, peer.ssr]
    )
    assert_allclose(fit.residuals, peer.resid, atol=1e-8)
    predicted = peer.get_prediction(extend(new))
    assert_allclose(fit.predict(new), predicted.predicted_mean)
    assert_allclose(np.c_[fit.interval(new)], predicted.conf_int(obs=True), 1e-7)
    assert_allclose(np.c_[fit.interval(new, of="mean")], predicted.conf_int(), 1e-7)


def test_longley_has_its_certified_values():
    data = sm.datasets.longley.load_pandas()
    fit = dyads.regress(data.exog, data.endog)
    assert_allclose([fit.intercept, fit.coef[0]], [-3482258.63459582, 15.0618722713733], 1e-13)
    assert_allclose(fit.std_errors[0], 84.9149257747669, 1e-10)
    assert any("Nearly dependent" in note and "GNP" in note for note in fit.notes)


def test_a_ridge_spares_the_intercept():
    X, y, _ = sample()
    Z, fit = X - X.mean(axis=0), dyads.regress(X, y, ridge=4)
    inverse = np.linalg.inv(Z.T @ Z + 4 * np.eye(3))
    assert_allclose(fit.coef, inverse @ Z.T @ y)
    assert_allclose(fit.predict(X).mean(), y.mean())
    assert_allclose(fit.std_errors**2, fit.sigma**2 * np.diag(inverse @ Z.T @ Z @ inverse))
    assert np.isnan(fit.p_values).all()


@pytest.mark.parametrize("seed", range(4))
def test_units_and_offsets_change_no_inference(seed):
    X, y, _ = sample(seed)
    units = 10.0 ** rng(seed).integers(-100, 100, 3)
    plain, other = dyads.regress(X, y), dyads.regress((X + 1e4) * units, y + 1e5)
    assert_allclose(other.coef * units, plain.coef, 1e-7)
    assert_allclose(other.p_values, plain.p_values, 1e-6)


def test_float32_with_large_offsets_and_many_rows():
    g = rng(3)
    X = (g.normal(size=(200_000, 3)) + np.array([1e4, 2020, -3e3])).astype(np.float32)
    y = (X @ [1.0, -2, 0.5] + g.normal(size=len(X))).astype(np.float32)
    Z = X - X.mean(axis=0, dtype=float)
    fit = dyads.regress(X, y)
    assert (fit.coef.dtype, fit.certificate.status) == (np.float32, "optimal")
    assert_allclose(fit.coef, np.linalg.lstsq(Z, y - y.mean(dtype=float))[0], 1e-6)


def dependent_table():
    g = rng(4)
    male, inches, a, b = g.integers(0, 2, 90), g.normal(66, 4, 90), *g.normal(size=(2, 90))
    columns = {"male": male, "inches": inches, "a": a, "age": g.normal(size=90), "b": b}
    more = {"female": 1 - male, "mm": 25.4 * inches, "total": a + b, "flat": 7.0}
    return pd.DataFrame(columns | more), a + inches + g.normal(size=90)


@pytest.mark.parametrize("method", ["gram", "qr"])
def test_dependencies_are_equations(method):
    X, y = dependent_table()
    with pytest.warns(dyads.DataWarning, match="not estimable"):
        fit = dyads.regress(X, y, method=method)
    equations = {"male + female = 1", "mm = 25.4 inches", "total = a + b", "flat = 7"}
    assert set(map(str, fit.dependencies)) == equations
    assert X.columns[fit.estimable].tolist() == X.columns[np.isfinite(fit.p_values)].tolist()
    peer = sm.OLS(y, sm.add_constant(X.iloc[:, :5])).fit()
    assert_allclose(fit.p_values[fit.estimable], [peer.pvalues["age"]])
    assert (fit.rank, fit.intercept_estimable) == (5, False)
    assert_allclose(fit.predict(X), peer.fittedvalues)
    for name in "female", "mm", "total", "flat":
        with pytest.warns(dyads.DataWarning, match="does not determine the prediction for 1 row"):
            fit.predict(X[:3].assign(**{name: X[name][:3] + np.array([0, 0.5, 0])}))


def test_timestamps_in_two_units_depend_on_each_other():
    seconds = 1.7e9 + 7.0 * np.arange(300)
    with pytest.warns(dyads.DataWarning):
        fit = dyads.regress(np.c_[seconds, seconds / 86400], np.sin(seconds))
    assert [str(equation) for equation in fit.dependencies] == ["x0 = 86400 x1"]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_text_becomes_dummies_and_gaps_are_counted(players, library):
    cells = players.to_dict("list")
    cells["hits"][3] = cells["Division"][5] = cells["pay"][8] = None
    with pytest.warns(dyads.DataWarning, match="3 rows with gaps"):
        fit = dyads.regress(library(cells), "pay")
    kept = players.drop([3, 5, 8])
    X = np.c_[kept.hits, kept.Division == "E", kept.Division == "W", kept.years]
    assert fit.column_names == ("hits", "Division=E", "Division=W", "years")
    assert fit.row_names == tuple(kept.name)
    assert_allclose(fit.coef, sm.OLS(kept.pay, sm.add_constant(X)).fit().params[1:])
    predicted = fit.predict(library(dict(reversed(cells.items()))))
    assert np.flatnonzero(np.isnan(predicted)).tolist() == [3, 5]
    assert_allclose(predicted[fit.row_numbers], fit.fitted)


def test_one_row_of_a_frame_is_predicted(players):
    fit = dyads.regress(players, "pay")
    assert_allclose(fit.predict(players.iloc[7]), fit.fitted[7])


def test_a_response_left_among_the_predictors_is_left_out(players):
    fit, expected = dyads.regress(players, players.pay), dyads.regress(players, "pay")
    assert_allclose(fit.coef, expected.coef)
    assert_allclose(fit.predict(players), expected.predict(players))
    assert "'pay' was among its own predictors" in " ".join(fit.notes)


def test_bad_input(players):
    fit = dyads.regress(players, "pay")
    for call, message in [
        (lambda: fit.predict(players.assign(Division="N")), "'Division' has the level 'N'"),
        (lambda: fit.predict(players.drop(columns="years")), "years"),
        (lambda: dyads.regress(players, np.ones(59)), "60 rows"),
        (lambda: dyads.regress(players, "Division"), "holds text"),
        (lambda: dyads.regress(players, "pay", weights=-players.years), "weight"),
        (lambda: dyads.regress(players.assign(hits=np.inf), "pay"), "'hits' is inf"),
        (lambda: dyads.regress(players.assign(hits=np.nan), "pay"), "Every row has a gap"),
    ]:
        with pytest.raises(dyads.InputError, match=message):
            call()


@pytest.mark.filterwarnings("ignore::dyads.DataWarning")
@pytest.mark.parametrize("seed", range(12))
def test_dependencies_hold_no_rounding_noise(seed):
    g = rng(seed)
    fit = dyads.regress(1.0 * (g.random((23, 36)) < 0.25), g.normal(size=23))
    for each in fit.dependencies:
        assert 1e-7 < np.abs(each.coefficients).min() <= np.abs(each.coefficients).max() < 1e7
