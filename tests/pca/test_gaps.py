"""PCA of tables with gaps, against the whole table and against maximum likelihood."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dyads
from dyads._pca import gaps as pca_gaps
from support.matrices import of_rank, rng, with_gaps

Y = rng(0).normal(size=(400, 3)) * [5, 3, 2] @ rng(1).normal(size=(3, 16)) + 100
Y += rng(2).normal(0, 0.4, Y.shape)
X = with_gaps(Y, 0.3)
ROW, COLUMN = np.indices(Y.shape)


@pytest.fixture(scope="module")
def fit():
    return dyads.pca(X, 3)


def covariance(fit):
    return fit.loadings @ fit.loadings.T


GAPS = {
    "some": np.isnan(X),
    "heavy": rng(3).random(Y.shape) < 0.7,
    "a missing block": (ROW > 80) & (COLUMN > 7),
    "two forms that overlap": np.where(ROW < 200, COLUMN > 9, COLUMN < 6),
    "no complete row": ROW % 3 == COLUMN % 3,
    "depends on an observed value": (Y[:, [0]] > 100) & (COLUMN > 7),
}


@pytest.mark.filterwarnings("ignore:NaN scores")
@pytest.mark.parametrize("hidden", GAPS.values(), ids=GAPS)
def test_the_axes_and_variances_are_those_of_the_whole_table(hidden):
    whole, gappy = dyads.pca(Y, 3), dyads.pca(np.where(hidden, np.nan, Y), 3)
    assert_allclose(gappy.components @ gappy.components.T, np.eye(3), atol=1e-12)
    assert np.linalg.svd(whole.components @ gappy.components.T)[1].min() > 0.998
    assert_allclose(gappy.variances, whole.variances, rtol=0.05)
    assert_allclose(gappy.variance_ratio.sum(), whole.variance_ratio.sum(), atol=0.002)
    assert_allclose(gappy.mean, whole.mean, atol=0.3)
    assert gappy.certificate.status == "converged"


def test_two_columns_give_the_closed_form_estimate():
    """With gaps in one column, maximum likelihood is a regression on the other (Anderson, 1957)."""
    table = rng(4).multivariate_normal([1, 2], [[4, 2], [2, 3]], 600)
    x, y, seen = *table.T, table[:, 0] < 1.5
    line = np.polyfit(x[seen], y[seen], 1)
    expected = np.var(x, ddof=1) * np.outer([1, line[0]], [1, line[0]])
    expected[1, 1] += np.var(y[seen] - np.polyval(line, x[seen]), ddof=1)
    table[~seen, 1] = np.nan
    fit = dyads.pca(table, 2)
    assert_allclose(covariance(fit), expected, rtol=0.03)
    assert_allclose(fit.mean, [x.mean(), np.polyval(line, x.mean())], atol=0.03)


@pytest.mark.filterwarnings("ignore:NaN scores")
@pytest.mark.parametrize("n", [1, 2, 3])
def test_noise_keeps_its_variance_in_few_columns(n):
    table = rng(n).normal(size=(1500, n)) * [3, 2, 1][:n]
    gappy = dyads.pca(with_gaps(table, 0.4), n)
    assert_allclose(gappy.variances, dyads.pca(table, n).variances, rtol=0.08)


def test_one_gap_changes_next_to_nothing():
    gappy = Y.copy()
    gappy[0, 0] = np.nan
    assert_allclose(dyads.pca(gappy, 16).variances, dyads.pca(Y, 16).variances, rtol=2e-3)


def test_a_wide_table_gives_the_same_by_products(monkeypatch):
    wide = with_gaps(of_rank(5, 20, 60, 2, 0.5), 0.3)
    formed = dyads.pca(wide, 2)
    monkeypatch.setattr(pca_gaps, "FORMED_COLUMNS", 8)
    assert_allclose(covariance(dyads.pca(wide, 2)), covariance(formed), atol=1e-7)


def test_transform_gives_the_fitted_scores(fit):
    assert_allclose(fit.transform(X), fit.scores, atol=1e-9)
    assert np.std(fit.scores - fit.transform(Y)) < 0.05 * np.std(fit.scores)


def test_a_fit_without_gaps_transforms_rows_with_gaps():
    """The expected scores under probabilistic PCA, from its covariance matrix."""
    whole, gaps = dyads.pca(Y, 3), np.isnan(X[0])
    values, vectors = np.linalg.eigh(np.cov(Y.T))
    values[:-3] = values[:-3].mean()
    C = vectors * values @ vectors.T
    expected = C[:, ~gaps] @ np.linalg.solve(C[~gaps][:, ~gaps], (X[0] - whole.mean)[~gaps])
    assert_allclose(whole.transform(X[:1])[0], whole.components @ expected)


def test_rows_and_columns_with_no_values():
    frame = pd.DataFrame(X[:60, :6], [f"r{i}" for i in range(60)], list("abcdef"))
    frame.loc["r7"], frame["f"] = np.nan, np.nan
    with pytest.warns(dyads.DataWarning) as caught:
        fit = dyads.pca(frame, 2)
    assert ["'f'" in str(caught[0].message), "'r7'" in str(caught[1].message)] == [True, True]
    assert list(np.flatnonzero(np.isnan(fit.scores).any(axis=1))) == [7]
    assert_allclose(
        fit.variances, dyads.pca(frame.drop(index="r7", columns="f"), 2).variances, 1e-4
    )
    with pytest.warns(dyads.DataWarning, match="NaN scores"):
        assert np.isnan(fit.inverse_transform(fit.transform(frame[7:8]))).all()


def test_scaling_removes_units_and_offsets():
    moved = dyads.pca(X * np.logspace(-6, 6, 16) + 1, 3, scale=True)
    assert_allclose(moved.scores, dyads.pca(X, 3, scale=True).scores, atol=1e-3)


def test_weights_count_rows_again():
    counts = np.arange(400) % 3
    weighted, repeated = dyads.pca(X, 3, weights=counts), dyads.pca(X.repeat(counts, axis=0), 3)
    assert_allclose(weighted.variance_ratio, repeated.variance_ratio, atol=1e-3)
    assert_allclose(weighted.components, repeated.components, atol=1e-3)


def test_a_share_of_the_variance(fit):
    assert dyads.pca(X, variance=fit.variance_ratio[:2].sum() - 1e-4).k == 2


def test_columns_that_no_row_links_are_warned_about():
    with pytest.warns(dyads.DataWarning, match="No row links"):
        dyads.pca(np.where((ROW < 40) == (COLUMN < 3), Y, np.nan)[:80, :6], 1, tol=1e-4)


def test_running_out_of_passes_is_said():
    with pytest.warns(dyads.ConvergenceWarning, match="model of the gaps"):
        assert dyads.pca(X, 3, max_passes=60).certificate.status == "unfinished"


@pytest.mark.filterwarnings("ignore:NaN scores")
def test_one_row_with_values_is_refused():
    with pytest.raises(dyads.InputError, match="at least two rows"):
        dyads.pca([[1, 2], [np.nan, np.nan]], 1)
