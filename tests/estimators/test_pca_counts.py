"""The numbers of components that only the estimator has."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import decomposition

from dyads.estimators import PCA
from support.matrices import rng


@pytest.mark.parametrize("seed", range(12))
def test_minkas_choice_is_that_of_scikit_learn(seed):
    g = rng(seed)
    X = g.normal(size=(40, n := g.integers(2, 12))) * g.lognormal(0, g.choice([0.1, 1]), n)
    assert PCA("mle").fit(X).n_components_ == decomposition.PCA("mle").fit(X).n_components_


def test_minkas_choice_at_the_edges():
    X = rng(0).normal(size=(30, 4))
    assert PCA("mle").fit(np.c_[X, X.sum(axis=1)]).n_components_ == 4
    with pytest.raises(ValueError, match="n_samples >= n_features"):
        PCA("mle").fit(X.T)


def test_no_components():
    X = rng(1).normal(size=(30, 4)) + 5
    ours, theirs = PCA(0).fit(X), decomposition.PCA(0).fit(X)
    assert ours.transform(X).shape == PCA(0).fit_transform(X).shape == (30, 0)
    assert_allclose(ours.get_covariance(), theirs.get_covariance())
