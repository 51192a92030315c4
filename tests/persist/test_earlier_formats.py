"""The files in tests/saved open in this release, and their models still give the right answers.

A failure here means that users' files would break. Mend the code, and never the files.
"""

import datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dyads
from support.results import DATES, FORMATS, GAPPY, KINDS, SAVED, X, Y, example, frame

U, S, VT = np.linalg.svd(X, full_matrices=False)
GAPS = np.isnan(GAPPY)
SINCE_FORMAT_2 = ("pca_mixed", "pca_robust", "robust_low_rank", "nowcast", "news")
NOISE = 0.3  # the largest in a cell of X


@pytest.fixture(params=FORMATS)
def saved(request):
    def load(kind):
        if request.param == FORMATS[0] and kind in SINCE_FORMAT_2:
            pytest.skip("that format had no such result")
        return dyads.load(SAVED / request.param / f"{kind}.npz")

    return load


def fitted_by(*columns):
    design = np.column_stack([np.ones(len(X)), *columns])
    return design @ np.linalg.lstsq(design, Y)[0]


@pytest.mark.parametrize("kind", KINDS)
def test_it_opens_prints_and_saves_again(saved, kind, tmp_path):
    result = saved(kind)
    assert type(result) is type(example(kind))
    assert result.certificate.status in repr(result).lower()
    assert kind == "dyad" or {*result.tables()} ^ {*example(kind).tables()} <= {"influence"}
    dyads.save(result, tmp_path / "again.npz")
    assert repr(dyads.load(tmp_path / "again.npz")) == repr(result)


def test_decompositions(saved):
    left, s, right = saved("svd")
    assert_allclose((left * s) @ right, X)
    strength, left, right = saved("dyad")
    assert_allclose(strength * np.outer(left, right), S[0] * np.outer(U[:, 0], VT[0]))
    assert_allclose(saved("low_rank").to_array(), (U[:, :2] * S[:2]) @ VT[:2])
    variances = np.linalg.svdvals(X - X.mean(axis=0)) ** 2
    choice = saved("rank_choice")
    assert_allclose(choice.variance_ratio, (variances / variances.sum())[: choice.max_k])
    assert choice.by_rule == example("rank_choice").by_rule


def test_principal_components(saved):
    fit, centred = saved("pca"), X - X.mean(axis=0)
    V = np.linalg.svd(centred)[2][:2]
    assert_allclose(fit.inverse_transform(fit.transform(frame())), X.mean(0) + centred @ V.T @ V)
    assert fit.row_names == tuple(DATES)
    fit = saved("pca_with_gaps")
    assert_allclose(fit.transform(frame(GAPPY)), fit.scores, atol=1e-9)


def test_regressions(saved):
    dependent = np.c_[X, X[:, 0] + X[:, 1]]
    assert_allclose(saved("lstsq").x, np.linalg.pinv(dependent) @ Y)
    assert_allclose(dependent @ saved("lstsq").null_space(), 0, atol=1e-12)
    fit, site = saved("regression"), np.arange(len(X)) % 3
    table = frame(np.c_[X, 2 * X[:, 0]], "abcde", site=np.array(["north", "south", "west"])[site])
    assert_allclose(np.mean(fit.interval(table), axis=0), fitted_by(X, site == 1, site == 2))
    assert str(fit.dependencies[0]) == "e = 2 a"
    for kind in "subset", "subset_path":
        assert_allclose(saved(kind).predict(frame()), fitted_by(X[:, [0, 2]]))


def test_gaps_are_filled(saved):
    fit = saved("completion")
    lower, upper = fit.interval(*np.nonzero(GAPS), 0.999)
    assert np.all((lower < X[GAPS]) & (X[GAPS] < upper))
    for filled in fit.filled(), fit.transform(frame(GAPPY)), saved("static_factors").filled():
        assert_allclose(filled, X, atol=4 * NOISE)


def test_forecasts(saved):
    fit, forecast = saved("dynamic_factors"), saved("forecast")
    assert_allclose(fit.forecast(3).upper, forecast.upper)
    later = fit.update(frame(X[:1], date=[datetime.date(2022, 1, 1)]))
    assert later.forecast(1).dates == forecast.dates[1:2] == (datetime.date(2022, 2, 1),)
    assert_allclose(saved("backtest").actual[:, 0], GAPPY[-3:])
