"""Errors, tests and diagnostics against statsmodels."""

import contextlib
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import dyads
from support.matrices import rng


@pytest.fixture
def data():
    g = rng(0)
    a, b, noise = g.normal(size=(3, 120)).cumsum(axis=1) / 5 + g.normal(size=(3, 120))
    return pd.DataFrame({"a": a, "b": b + 50, "site": [*"pqr"] * 40, "y": a + noise})


def matrix(data):
    return np.c_[np.ones(len(data)), data.a, data.b, data.site == "q", data.site == "r"]


FIRM, YEAR = np.arange(120) // 5, np.arange(120) % 5
KINDS = {
    "classical": ({}, {}),
    "clustered": ({"cluster": FIRM}, {"cov_type": "cluster", "cov_kwds": {"groups": FIRM}}),
    "Newey-West": (
        {"robust": "HAC", "lags": 3},
        {"cov_type": "HAC", "cov_kwds": {"maxlags": 3, "use_correction": True}},
    ),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weights", [None, rng(1).uniform(0.2, 3, 120)], ids=["plain", "weighted"])
def test_errors_and_tests(data, kind, weights):
    fit = dyads.regress(data, "y", weights=weights, **KINDS[kind][0])
    model = sm.WLS(data.y.to_numpy(), matrix(data), 1.0 if weights is None else weights)
    peer = model.fit(use_t=True, **KINDS[kind][1])
    expected = np.c_[peer.params, peer.bse, peer.pvalues, peer.conf_int()]
    assert_allclose(fit.tables()["coefficients"], expected)
    assert_allclose(fit.covariance, peer.cov_params()[1:, 1:])
    assert_allclose([fit.aic, fit.bic], [peer.aic, peer.bic])
    for ours, theirs in [
        (["a = b"], "x1 = x2"),
        (["site"], "x3 = 0, x4 = 0"),
        (["site=q = site=r = 0", "site=q"], "x3 = 0, x4 = 0"),
        (
            ["(intercept) + 50 b = 1", "(a - `site=q`) / 2 = 0.4"],
            "const + 50 * x2 = 1, x1 - x3 = 0.8",
        ),
    ]:
        found, wanted = fit.test(*ours), peer.f_test(theirs)
        assert_allclose([found.statistic, found.p_value], [wanted.fvalue, wanted.pvalue])


def test_two_way_clusters_keep_a_covariance_that_is_not_positive(data):
    data = data.assign(year=[f"y{year}" for year in YEAR], y=rng(1).normal(size=120))
    X = np.c_[matrix(data), np.eye(5)[YEAR, 1:]]
    scores = X @ np.linalg.inv(X.T @ X) * sm.OLS(data.y, X).fit().resid.to_numpy()[:, None]
    sums = [pd.DataFrame(scores).groupby(groups).sum().to_numpy() for groups in (FIRM, YEAR)]
    V = (sums[0].T @ sums[0] + sums[1].T @ sums[1] - scores.T @ scores) * 5 / 4 * 119 / 111
    with pytest.warns(dyads.DataWarning, match="negative variance"):
        fit = dyads.regress(data, "y", cluster=[FIRM, YEAR])
    assert_allclose(fit.std_errors**2, np.where(np.diag(V) > 0, np.diag(V), np.nan)[1:])
    assert_allclose(fit.covariance[:2, :2], V[1:3, 1:3])


def test_newey_west_follows_the_dates(data):
    data.index = pd.date_range("2020", periods=120)
    shuffled = data.sample(frac=1, random_state=0)
    assert_allclose(*(dyads.regress(x, "y", robust="HAC").std_errors for x in (data, shuffled)))


def test_influence_is_kept_by_saving_and_pickling(data, tmp_path):
    expected = sm.OLS(data.y, matrix(data)).fit().get_influence()
    dyads.save(dyads.regress(data, "y"), tmp_path / "m.npz")
    for fit in dyads.load(tmp_path / "m.npz"), pickle.loads(pickle.dumps(dyads.regress(data, "y"))):
        assert_allclose(fit.leverage, expected.hat_matrix_diag)
        assert_allclose(fit.cooks_distance, expected.cooks_distance[0])
    dyads.save(fit, tmp_path / "m.npz", rows=False)
    assert not any("influence" in name for name in np.load(tmp_path / "m.npz"))


def test_leverage_is_not_read_from_changed_data():
    X = rng(2).normal(size=(30, 2))
    fit = dyads.regress(X, X[:, 0] ** 2)
    X[3] += 1
    with pytest.raises(dyads.InputError, match="changed in place"):
        _ = fit.leverage


@pytest.mark.parametrize("errors", [{"robust": "HC1"}, {"robust": "HC3"}, {"cluster": FIRM}])
@pytest.mark.parametrize(("level", "lost"), [("z", [0, 0, 0, 0, 1]), ("a", [0, 0, 1, 1, 1])])
def test_a_level_with_one_row_has_no_robust_error(data, errors, level, lost):
    data.loc[7, "site"] = level
    with pytest.warns(dyads.DataWarning, match="rests on a row that is fitted exactly"):
        fit = dyads.regress(data, "y", **errors)
    assert np.isnan(fit.std_errors).tolist() == lost
    with pytest.raises(dyads.InputError, match="no standard error"):
        fit.test("site")


def test_a_constant_of_the_users_own_changes_nothing(data):
    plain = dyads.regress(data, "y")
    with pytest.warns(dyads.DataWarning):
        both = dyads.regress(data.assign(one=2.0), "y")
    assert_allclose(both.intercept_std_error, plain.intercept_std_error)
    for X in matrix(data), np.c_[matrix(data)[:, 1:], data.site == "p"]:
        own = dyads.regress(X, data.y, intercept=False)
        assert_allclose([own.r2, own.adjusted_r2], [plain.r2, plain.adjusted_r2])


def test_a_dummy_trap_shows_its_contrast(data):
    data = data.drop(columns="site").assign(male=YEAR < 2)
    plain = dyads.regress(data, "y", robust=True)
    with pytest.warns(dyads.DataWarning):
        fit = dyads.regress(data.assign(female=YEAR >= 2), "y", robust=True)
    found = fit.tables()["contrasts"].loc["male - female"]
    assert_allclose(found, plain.tables()["coefficients"].loc["male"])
    assert_allclose(fit.test("male = female").p_value, plain.p_values[-1])
    assert "male - female" in repr(fit)
    with pytest.raises(dyads.InputError, match=r"since male \+ female = 1"):
        fit.test("male = 0")


@pytest.mark.parametrize(
    ("restrictions", "message"),
    [
        (["a * b = 0"], "cannot be read"),
        (["aa = 0"], "Did you mean 'a'"),
        (["a = 0", "a = 1"], "contradict"),
        (["1 = 1"], "no coefficient"),
        ([], "as text"),
    ],
)
def test_bad_restrictions(data, restrictions, message):
    with pytest.raises(dyads.InputError, match=message):
        dyads.regress(data, "y").test(*restrictions)


def test_newey_west_follows_a_column_of_dates():
    x, y = np.random.default_rng(0).normal(size=(2, 80)).cumsum(axis=1)
    data = pd.DataFrame({"date": pd.date_range("2000-01-01", periods=80), "x": x, "y": y})
    expected = dyads.regress(x[:, None], y, robust="HAC").std_errors
    shuffled = data.sample(frac=1, random_state=0)
    for table in shuffled, shuffled.astype({"date": str}):
        assert_allclose(dyads.regress(table, "y", robust="HAC").std_errors, expected)
    with pytest.raises(dyads.InputError, match="Dates repeat"):
        dyads.regress(pd.concat([data, data], ignore_index=True), "y", robust="HAC")


@pytest.mark.parametrize("arguments", [{}, {"ridge": 30.0}, {"positive": True}])
def test_leverage_is_never_that_of_rows_that_were_moved_after_the_fit(arguments):
    X = np.random.default_rng(0).normal(size=(50, 4))
    y = X[:, 0] + np.sin(np.arange(50))
    read, unread = (dyads.regress(X, y, **arguments) for _ in range(2))
    expected = read.leverage
    X[:] = X[::-1].copy()
    with contextlib.suppress(dyads.InputError):  # unless the fit has a copy
        assert_allclose(unread.leverage, expected)
