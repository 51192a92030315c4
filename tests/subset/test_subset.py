"""`best_subset` and `subset_path` as users call them."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

import dyads
from dyads._subset import problem as subset_problem
from dyads._subset import search
from support.frames import farms
from support.matrices import rng
from support.subsets import correlated

DIABETES = load_diabetes(as_frame=True, scaled=False).frame


def planted(n, p, k, noise=0.3, seed=0, rho=0.5):
    g = rng(seed)
    X, support = correlated(g, n, p, rho), np.sort(g.choice(p, k, replace=False))
    return X, X[:, support] @ g.choice([-1, 1], k) + noise * g.normal(size=n), list(support)


def test_the_fit_is_the_regression_on_its_support():
    X, y, support = planted(40, 12, 3)
    weights = rng(2).lognormal(size=40)
    fit = dyads.best_subset(X, y, 3, weights=weights)
    peer = sm.WLS(y, sm.add_constant(X[:, support]), weights / weights.mean()).fit()
    assert list(fit.support) == support == list(np.flatnonzero(fit.coef))
    assert_allclose([fit.intercept, *fit.coef[support]], peer.params)
    assert_allclose([fit.rss, fit.r2], [peer.ssr, peer.rsquared])
    assert_allclose(fit.predict(X), peer.fittedvalues)


def test_the_ridge_is_in_the_objective_and_not_in_rss():
    X, y, _ = planted(40, 12, 3)
    fit = dyads.best_subset(X, y, 3, ridge=5.0)
    assert fit.rss == pytest.approx(np.sum((y - fit.predict(X)) ** 2))
    assert fit.certificate.objective == pytest.approx(fit.rss + 5 * fit.coef @ fit.coef)


@pytest.mark.parametrize("seed", range(3))
def test_units_offsets_and_row_order_do_not_matter(seed):
    X, y, _ = planted(30, 14, 5, noise=2, seed=seed)
    g = rng(seed)
    units, rows = 10.0 ** g.integers(-100, 100, 14), g.permutation(30)
    fit = dyads.best_subset(X, y, 4)
    other = dyads.best_subset(((X + 1e4) * units)[rows], 1e50 * y[rows], 4)
    assert (list(other.support), other.certificate.status) == (list(fit.support), "optimal")
    assert_allclose(other.coef * units / 1e50, fit.coef, rtol=1e-8)


@pytest.mark.parametrize("shape", [(40, 12), (30, 300)])
@pytest.mark.parametrize("store", [np.asfortranarray, sp.csr_array, sp.csc_matrix, np.float32])
def test_storage_does_not_matter(store, shape, monkeypatch):
    monkeypatch.setattr(search, "DENSE_CELLS", 0)
    X, y, support = planted(*shape, 2)
    stored = store(X)
    fit = dyads.best_subset(stored, y.astype(stored.dtype), 2)
    assert (list(fit.support), fit.certificate.status) == (support, "optimal")
    assert fit.rss == pytest.approx(sm.OLS(y, sm.add_constant(X[:, support])).fit().ssr, rel=1e-5)
    assert fit.coef.dtype == fit.predict(stored).dtype == stored.dtype


@pytest.mark.parametrize("twin_distance", [1, 1e-6])
def test_tall_data_is_compressed_without_losing_digits(twin_distance, monkeypatch):
    monkeypatch.setattr(search, "DENSE_CELLS", 0)
    monkeypatch.setattr(subset_problem, "SMALL_QR", 0)
    X, y, support = planted(2000, 10, 2)
    X = np.c_[X, X[:, support[0]] + twin_distance * (y + rng(5).normal(size=2000))]
    fit = dyads.best_subset(X, y, 3)
    triples = combinations(range(11), 3)
    least = min(sm.OLS(y, sm.add_constant(X[:, list(c)])).fit().ssr for c in triples)
    assert fit.certificate.status == "optimal"
    assert fit.certificate.lower_bound <= least == pytest.approx(fit.rss, rel=1e-9)


def test_constants_and_copies_are_left_out_and_cap_k():
    X, y, _ = planted(30, 4, 2)
    messy = np.c_[X, np.full(30, 0.1), 32 + 1.8 * X[:, 0], X[:, 1] + X[:, 2]]
    fit = dyads.best_subset(messy, y, 7)
    assert (fit.k, fit.certificate.status) == (4, "optimal")
    assert fit.rss == pytest.approx(sm.OLS(y, sm.add_constant(X)).fit().ssr)
    for words in ("constant", "copies", "k=7 was capped at 4"):
        assert any(words in note for note in fit.notes)


def test_the_smallest_problems():
    X, y, support = planted(20, 6, 2, noise=0)
    empty = dyads.best_subset(X, y, 0)
    assert (empty.support.size, empty.certificate.status) == (0, "optimal")
    assert_allclose(empty.predict(X), y.mean())
    exact = dyads.best_subset(X, y, 2)
    assert (list(exact.support), exact.rss, exact.certificate.status) == (support, 0, "optimal")
    assert dyads.subset_path(X, y).k == 2
    assert dyads.best_subset(X[:1], y[:1], 2, intercept=False).rss == 0
    assert dyads.best_subset(np.ones((20, 2)), y, 1).k == 0
    with pytest.warns(dyads.DataWarning, match="y is constant"):
        assert not dyads.best_subset(X, np.ones(20), 2).coef.any()


@pytest.mark.parametrize("ridge", [0, 1e-4])
def test_a_proof_out_of_reach_is_not_tried(ridge):
    X, y, support = planted(60, 3000, 6)
    fit = dyads.best_subset(X, y, 6, ridge=ridge, time_limit=None)
    assert (list(fit.support), fit.certificate.status) == (support, "converged")
    assert fit.certificate.method == "local search"
    assert "which gives a bound" in fit.notes[-1]


def test_a_ridge_brings_a_proof_on_wide_data():
    X, y, support = planted(100, 3000, 5, rho=0)
    fit = dyads.best_subset(X, y, 5, ridge=40.0)
    assert (list(fit.support), fit.certificate.status) == (support, "optimal")


def test_supports_too_large_for_greedy_steps_are_found():
    problems = [planted(100, 1000, 18, seed=seed, rho=0) for seed in range(6)]
    found = [list(dyads.best_subset(X, y, 18, time_limit=0).support) == s for X, y, s in problems]
    assert sum(found) >= 5


def test_the_same_call_gives_the_same_result():
    X, y, _ = planted(40, 600, 10, noise=3)
    first, second = (dyads.best_subset(X, y, 8, time_limit=0) for _ in range(2))
    assert np.array_equal(first.coef, second.coef)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_dummies_alone_and_in_groups(library):
    table = library(farms().to_dict("list"))
    alone = dyads.best_subset(table, "crop", 3)
    assert alone.support_names == ("rain", "sun", "soil=loam")
    grouped = dyads.best_subset(table, "crop", 2, group_dummies=True)
    assert (grouped.k, grouped.support_names) == (2, ("rain", "soil=loam", "soil=sand"))
    assert isinstance(grouped.tables()["coefficients"], library)
    assert_allclose(grouped.predict(table[["soil", "rain"]]), grouped.predict(table))


def test_force_and_exclude_by_name_or_index():
    def names(**options):
        return dyads.best_subset(farms(), "crop", 3, **options).support_names

    assert names(force="wind") == names(force=[2]) == ("rain", "wind", "soil=loam")
    assert names(force=["soil"]) == ("rain", "soil=loam", "soil=sand")
    assert names(exclude=["soil"]) == names(exclude=np.array([3, -1])) == ("rain", "sun", "wind")


def test_gaps_cost_rows_unless_their_column_is_excluded():
    table = farms().assign(name=[f"farm {i}" for i in range(60)])
    table.loc[:9, "wind"], table.loc[50:, "soil"] = np.nan, None
    with pytest.warns(dyads.DataWarning, match="20 rows with gaps"):
        assert dyads.best_subset(table, "crop", 2).rows == 40
    fit = dyads.best_subset(table, "crop", 2, exclude=["wind", "soil", "name"])
    assert (fit.rows, fit.support_names) == (60, ("rain", "sun"))
    numbers = sp.csr_array(table[["rain", "wind", "sun"]].to_numpy())
    assert dyads.best_subset(numbers, table.crop, 2, exclude=1).rss == pytest.approx(fit.rss)
    assert table.wind.isna().sum() == 10


def test_the_path_on_the_diabetes_data():
    path = dyads.subset_path(DIABETES, "target")
    assert list(path.sizes) == list(range(1, 11))
    assert path.certificate.status == "optimal"
    assert path.best().support_names == ("sex", "bmi", "bp", "s3", "s5")
    peers = [
        sm.OLS(DIABETES.target, sm.add_constant(DIABETES[list(fit.support_names)])).fit()
        for fit in path.fits
    ]
    assert_allclose(path.rss, [peer.ssr for peer in peers])
    assert_allclose(path.adjusted_r2, [peer.rsquared_adj for peer in peers])
    assert_allclose(np.diff(path.bic), np.diff([peer.bic for peer in peers]))
    assert_allclose(path.aic - path.bic, [peer.aic - peer.bic for peer in peers])
    assert_allclose(path.ebic - path.bic, [2 * math.log(math.comb(10, k)) for k in path.sizes])
    assert_allclose(path.cp, path.rss / peers[-1].scale - 442 + 2 * (path.sizes + 1))
    assert [path.best(rule).k for rule in ("bic", "cp", "adjusted_r2")] == [5, 6, 8]
    assert list(path.tables()["path"].index) == [0, *path.sizes]
    for summary in (str(path), str(path.best()), path._repr_html_()):
        assert "p-values" in summary


def test_cp_counts_the_rank_of_dependent_columns():
    X, y, _ = planted(40, 5, 2)
    path = dyads.subset_path(np.c_[X, X[:, 0] + X[:, 1]], y)
    assert path.cp[-1] == pytest.approx(6)


def test_wide_paths_choose_by_extended_bic():
    X, y, support = planted(50, 400, 3)
    path = dyads.subset_path(X, y, 6, time_limit=0)
    assert (path.criterion, list(path.best().support)) == ("ebic", support)
    assert path.best("bic").k > 3
    assert "--ridge auto" in " ".join(str(path).split())
    with pytest.raises(dyads.InputError, match="Cp needs"):
        path.best("cp")


def test_cross_validation_repeats_the_search_in_each_fold():
    X, y, _ = planted(12, 5, 2, noise=1)
    errors = np.zeros(3)
    for i in range(12):
        fits = dyads.subset_path(np.delete(X, i, 0), np.delete(y, i), 3).fits
        errors += [(y[i] - fit.predict(X[[i]])[0]) ** 2 / 12 for fit in fits]
    assert_allclose(dyads.subset_path(X, y, 3, criterion="cv", folds=12).cv, errors)
    later, changed = (dyads.subset_path(X, y, 3, folds=12) for _ in range(2))
    assert later.best("cv").k == errors.argmin() + 1
    X[0, 0] += 1
    with pytest.raises(dyads.InputError, match="X has changed"):
        changed.best("cv")


def test_ctrl_c_in_cross_validation_keeps_the_path():
    def listen(report):
        if report.startswith("fold 2"):
            raise KeyboardInterrupt

    with pytest.warns(dyads.DataWarning, match="interrupted"):
        path = dyads.subset_path(DIABETES, "target", criterion="cv", progress=listen)
    assert (path.criterion, path.k, path.certificate.status) == ("bic", 5, "optimal")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": -1}, "k must"),
        ({"k": 1.5}, "k must"),
        ({"k": 1, "force": ["sun", "wind"]}, "2 forced columns"),
        ({"force": ["rainn"]}, "Did you mean 'rain'"),
        ({"exclude": [5]}, "from 0 to 4"),
        ({"force": np.array([True, False])}, "mask"),
        ({"force": ["sun"], "exclude": [1]}, "both"),
        ({"n_best": 0}, "n_best"),
        ({"n_best": 10**6}, "at most 1,000"),
        ({"ridge": -1}, "ridge"),
        ({"time_limit": math.nan}, "time_limit"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(dyads.InputError, match=message):
        dyads.best_subset(farms(), "crop", **{"k": 2} | options)
