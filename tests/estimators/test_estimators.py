"""The estimators against scikit-learn's own classes and checks."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, decomposition, linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks

import dyads
from dyads import estimators
from dyads.estimators import (
    PCA,
    BestSubsetRegression,
    LinearRegression,
    LowRankImputer,
    TruncatedSVD,
)
from support.matrices import rng

X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
NAMES = datasets.load_diabetes().feature_names
STORAGES = pytest.mark.parametrize("store", [np.asarray, sp.csr_array], ids=["dense", "sparse"])


def assert_same_attributes(ours, theirs):
    for name, value in vars(theirs).items():
        if name.endswith("_") and not name.startswith("_"):
            assert np.shape(getattr(ours, name)) == np.shape(value), name
            assert_allclose(getattr(ours, name), value, rtol=1e-6, atol=1e-7, err_msg=name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", estimators.__all__)
def test_scikit_learn_accepts_it(name):
    quick = {"max_passes": 10} if name == "LowRankImputer" else {}
    estimator = getattr(estimators, name)(**quick)
    checks.check_estimator(estimator)
    checks.check_dataframe_column_names_consistency(name, estimator)
    if hasattr(estimator, "transform"):
        checks.check_set_output_transform(name, estimator)
        checks.check_set_output_transform_pandas(name, estimator)
        checks.check_set_output_transform_polars(name, estimator)
        checks.check_global_output_transform_pandas(name, estimator)
        checks.check_transformer_get_feature_names_out(name, estimator)
        checks.check_transformer_get_feature_names_out_pandas(name, estimator)
        checks.check_get_feature_names_out_error(name, estimator)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_components": 3, "whiten": True},
        {"n_components": 0.99, "svd_solver": "full"},
        {"n_components": 4, "svd_solver": "covariance_eigh", "copy": False},
        {"svd_solver": "arpack", "random_state": np.random.RandomState(0)},
        {"n_components": 2, "svd_solver": "randomized", "iterated_power": 9, "random_state": 1},
    ],
)
def test_pca_needs_only_another_import(options):
    ours, theirs = PCA(**options), decomposition.PCA(**options)
    scores = ours.fit_transform(X)
    assert_allclose(scores, theirs.fit_transform(X.copy()), atol=1e-6)
    assert_same_attributes(ours, theirs)
    assert_allclose(ours.transform(X[:5] * 2), theirs.transform(X[:5] * 2), atol=1e-6)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-6)
    assert ours.score(X) == pytest.approx(theirs.score(X))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_pca_of_sparse_and_of_wide_data():
    for data in sp.csr_array(X), X[:6]:
        assert_same_attributes(PCA(3).fit(data), decomposition.PCA(3).fit(data))


def test_pca_follows_components_that_the_user_has_flipped():
    model = PCA(2, whiten=True)
    scores = model.fit_transform(X)
    model.components_[1] *= -1
    assert_allclose(model.transform(X), scores * [1, -1], atol=1e-9)
    assert_allclose(model.result_.transform(X), scores, atol=1e-9)


def test_pca_takes_gaps():
    gappy = np.where(rng(0).random((80, 10)) < 0.05, np.nan, X[:80])
    assert_allclose(PCA(2).fit(gappy).transform(gappy), dyads.pca(gappy, 2).scores, atol=1e-6)


@STORAGES
def test_truncated_svd_needs_only_another_import(store):
    ours, theirs = (
        kind(3, n_iter=7, random_state=42) for kind in (TruncatedSVD, decomposition.TruncatedSVD)
    )
    assert_allclose(ours.fit_transform(store(X)), theirs.fit_transform(store(X)), atol=1e-6)
    assert_same_attributes(ours, theirs)
    assert "n_iter=7" in ours.result_.notes[-1]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [None, 3.0, np.arange(len(y)) % 4], ids=["none", "one", "many"])
@pytest.mark.parametrize("target", [y, y[:, None], np.c_[y, y**0.5]], ids=["flat", "one", "two"])
def test_linear_regression_needs_only_another_import(intercept, weights, target):
    ours, theirs = (
        kind(fit_intercept=intercept, n_jobs=1).fit(X, target, sample_weight=weights)
        for kind in (LinearRegression, linear_model.LinearRegression)
    )
    assert_same_attributes(ours, theirs)
    assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.filterwarnings("ignore::dyads.DataWarning")
@pytest.mark.parametrize(
    "design",
    [
        np.c_[X, X[:, 0] - X[:, 2]],
        X[:6],
        np.vander(np.linspace(1, 2, 40), 7),
        X * np.logspace(0, 9, 10),
    ],
    ids=["dependent", "wide", "ill-conditioned", "units"],
)
def test_singular_values_of_hard_designs(design):
    model = LinearRegression().fit(design, y[: len(design)])
    expected = np.linalg.svdvals(design - design.mean(axis=0))
    assert_allclose(model.singular_[: model.rank_], expected[: model.rank_], rtol=1e-6)
    assert_allclose(model.singular_[model.rank_ :], expected[model.rank_ :], atol=1e-9)


def test_sparse_regression_has_no_singular_values():
    model = LinearRegression(tol=1e-10).fit(sp.csr_array(X), y)
    assert_allclose(model.coef_, linear_model.LinearRegression().fit(X, y).coef_)
    assert model.result_.certificate.tolerance == 1e-10
    assert not hasattr(model, "singular_")


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (PCA(11), "n_components=11"),
        (PCA(svd_solver="lobpcg"), "svd_solver"),
        (TruncatedSVD(11), "n_components=11"),
        (LinearRegression(tol=0.01), "tol=0.01"),
        (BestSubsetRegression(2, criterion="bic"), "criterion"),
    ],
    ids=str,
)
def test_what_cannot_be_honoured_is_refused_by_name(estimator, name):
    with pytest.raises(ValueError, match=name):
        estimator.fit(X, y)


def test_best_subset_finds_the_published_model_and_keeps_no_data():
    frame = pd.DataFrame(X, columns=NAMES)
    model = BestSubsetRegression().fit(frame, y)
    assert model.result_.support_names == ("sex", "bmi", "bp", "s3", "s5")
    refit = linear_model.LinearRegression().fit(X[:, model.support_], y)
    assert_allclose(model.predict(frame), refit.predict(X[:, model.support_]))
    assert len(pickle.dumps(model)) < X.nbytes / 2
    assert BestSubsetRegression(2, force=["age"]).fit(frame, y).support_[0]


def test_the_imputer_recovers_new_rows_of_an_exact_matrix():
    random = rng(1)
    M = random.normal(size=(60, 2)) @ random.normal(size=(2, 12))
    gappy = np.where(random.random(M.shape) < 0.2, np.nan, M)
    imputer = LowRankImputer().fit(gappy[:40])
    assert imputer.rank_ == 2
    assert_allclose(imputer.transform(gappy[40:]), M[40:], atol=1e-6)


def test_a_parallel_search_over_a_pipeline_of_all_five():
    random = rng(2)
    factors = random.normal(size=(90, 3)) * [5, 3, 1]
    frame = pd.DataFrame(factors @ random.normal(size=(3, 10)), columns=NAMES)
    frame = frame.mask(random.random(frame.shape) < 0.05)
    steps = LowRankImputer(3), TruncatedSVD(3), PCA(), LinearRegression()
    pipeline = make_pipeline(*steps).set_output(transform="pandas")
    grid = [{"pca__n_components": [1, 3]}, {"linearregression": [BestSubsetRegression(1)]}]
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise")
    search.fit(frame, factors.sum(axis=1))
    assert search.best_params_["pca__n_components"] == 3
    assert search.best_score_ == pytest.approx(1)
    assert search.best_estimator_[-1].result_.column_names == ("pca0", "pca1", "pca2")
