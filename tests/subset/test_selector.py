"""`BestSubsetRegression` as a feature selector, and on frames with text."""

import pickle

import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import dyads
from dyads.estimators import BestSubsetRegression
from support.frames import farms


def test_it_selects_for_the_next_step():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(BestSubsetRegression(4, positive=True), LinearRegression()).fit(X, y)
    selector = pipeline[0]
    assert list(selector.get_feature_names_out()) == list(selector.result_.support_names)
    assert_allclose(selector.transform(X), X.loc[:, selector.get_support()])
    assert_allclose(pipeline.predict(X), selector.predict(X))
    assert selector.coef_.min() >= 0


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("options", [{"group_dummies": True}, {"ridge": "auto"}])
def test_a_text_column_is_one_feature(library, options):
    X, y = library(farms().drop(columns="crop").to_dict("list")), farms().crop.to_numpy()
    model = pickle.loads(pickle.dumps(BestSubsetRegression(2, **options).fit(X, y)))
    expected = dyads.best_subset(X, y, 2, **options)
    assert_allclose(model.predict(X), expected.predict(X))
    assert (set(model.get_feature_names_out()), model.ridge_) == ({"rain", "soil"}, expected.ridge)
    assert model.set_output(transform="pandas").transform(X).shape == (60, 2)
