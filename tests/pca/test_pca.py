"""`pca` against the covariance matrix, scikit-learn, statsmodels and exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from statsmodels.multivariate.factor_rotation import rotate_factors

import dyads
from support.matrices import CONTAINERS, METHODS, orthogonality_loss, rng, with_spectrum

methods = pytest.mark.parametrize("method", METHODS)
containers = pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
WINE = load_wine().data


def same_axes(found, expected, atol=1e-7):
    signs = np.sign(np.sum(found * expected, axis=1, keepdims=True))
    assert_allclose(found * signs, expected, atol=atol)


@containers
@methods
@pytest.mark.parametrize("shape", [(120, 50), (50, 120)])
@pytest.mark.parametrize("scale", [False, True])
def test_the_weighted_covariance(wrap, method, shape, scale):
    g = rng(0)
    X = with_spectrum(0, *shape, 30 / np.arange(1, 51)) * g.uniform(1, 3, shape[1]) + 2
    w = g.random(shape[0]) * (g.random(shape[0]) < 0.8)
    count, mean = np.count_nonzero(w), np.average(X, axis=0, weights=w)
    C = np.cov(X.T, aweights=w, bias=True) * count / (count - 1)
    divisors = np.sqrt(np.diag(C)) if scale else np.ones(shape[1])
    values, vectors = np.linalg.eigh(C / np.outer(divisors, divisors))
    values, V, Z = values[::-1], vectors[:, :-5:-1], (X - mean) / divisors

    fit = dyads.pca(wrap(X), 4, scale=scale, weights=7 * w, method=method, tol=1e-10)
    assert_allclose([fit.mean, fit.scale], [mean, divisors])
    assert_allclose(fit.variances, values[:4])
    assert_allclose(fit.variance_ratio, values[:4] / values.sum())
    same_axes(fit.components, V.T)
    assert_allclose(fit.scores, Z @ fit.components.T, atol=1e-11)
    assert_allclose(fit.transform(wrap(X)), fit.scores, atol=1e-11)
    assert_allclose(fit.t_squared, np.sum((Z @ V) ** 2 / values[:4], axis=1), rtol=1e-6)
    assert_allclose(fit.residual, np.sum((Z - Z @ V @ V.T) ** 2, axis=1), rtol=1e-6)


@pytest.mark.parametrize("whiten", [False, True])
def test_scikit_learn_on_wine(whiten):
    peer, fit = PCA(3, whiten=whiten).fit(WINE), dyads.pca(WINE, 3, whiten=whiten)
    assert_allclose(fit.variances, peer.explained_variance_)
    assert_allclose(fit.scores, peer.transform(WINE), atol=1e-6)
    rebuilt = peer.inverse_transform(peer.transform(WINE))
    assert_allclose(fit.inverse_transform(fit.scores), rebuilt, atol=1e-6)


@pytest.mark.parametrize("wrap", [np.array, np.asfortranarray, sp.csr_array, sp.csc_array])
@methods
@pytest.mark.parametrize(("offset", "dtype"), [(1e8, "f8"), (1e14, "f8"), (1e4, "f4")])
def test_far_from_the_origin(wrap, method, offset, dtype):
    X = (rng(1).normal(size=(200, 4)) * [3, 2, 1, 0.5] + offset).astype(dtype)
    exact = np.array([[Fraction(float(x)) for x in row] for row in X])
    Z = (exact - exact.sum(axis=0) / 200).astype(float)
    fit, rtol = dyads.pca(wrap(X), 3, method=method), 1e-11 if dtype == "f8" else 1e-5
    assert fit.scores.dtype == fit.components.dtype == fit.mean.dtype == dtype
    assert_allclose(fit.variances, np.linalg.svd(Z)[1][:3] ** 2 / 199, rtol=rtol)
    assert_allclose(fit.transform(wrap(X)), Z @ fit.components.T, atol=10 * rtol)


@pytest.mark.parametrize("wrap", [np.array, sp.csr_array])
@methods
def test_with_scale_the_units_do_not_matter(wrap, method):
    units = 10.0 ** rng(2).integers(-250, 250, 13)
    plain, other = (dyads.pca(wrap(X), 4, scale=True, method=method) for X in (WINE, WINE * units))
    assert_allclose(other.scores, plain.scores, atol=1e-6)
    assert_allclose(other.scale, plain.scale * units)
    assert_allclose(other.transform(WINE * units), plain.scores, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_variances_beyond_the_range_are_noted(unit):
    with pytest.warns(dyads.DataWarning, match="standard_deviations"):
        fit = dyads.pca(WINE * unit, 2, whiten=True)
    plain = dyads.pca(WINE, 2, whiten=True)
    assert_allclose(fit.standard_deviations, plain.standard_deviations * unit)
    assert_allclose(fit.transform(WINE * unit), plain.scores, atol=1e-9)


@pytest.mark.parametrize("wrap", [np.array, sp.csr_array])
@pytest.mark.parametrize("scale", [False, True])
@methods
def test_constant_columns_do_no_harm(wrap, scale, method):
    X = np.c_[np.full(178, 0.1), WINE, np.zeros(178), np.full(178, 1e30)]
    fit, plain = (dyads.pca(wrap(x), 3, scale=scale, method=method) for x in (X, WINE))
    assert_allclose(fit.scores, plain.scores, atol=1e-5)
    assert_allclose(fit.variance_ratio, plain.variance_ratio)
    assert_allclose(fit.components[:, [0, -2, -1]], 0, atol=1e-7)
    assert fit.notes == ("Constant columns, which no component uses: 0, 14, 15.",)


def test_scaling_does_not_magnify_rounding_in_a_constant():
    X = np.c_[WINE, np.where(np.arange(178) % 2, 0.3, 0.1 + 0.2)]
    assert_allclose(dyads.pca(X, 3, scale=True).variances, dyads.pca(WINE, 3, scale=True).variances)


def test_nothing_but_constants():
    with pytest.warns(dyads.DataWarning, match="Every column"):
        fit = dyads.pca(np.ones((5, 3)), 2, scale=True)
    assert not fit.scores.any()
    assert not fit.variance_ratio.any()


@methods
@pytest.mark.parametrize(("offset", "dtype"), [(0, "f8"), (1e9, "f8"), (1e3, "f4")])
def test_whitening_leaves_null_directions_at_zero(method, offset, dtype):
    X = (with_spectrum(3, 100, 6, [30.0, 20, 10]) + offset).astype(dtype)
    with pytest.warns(dyads.DataWarning, match="2 components"):
        fit = dyads.pca(X, 5, whiten=True, method=method)
    assert_allclose(np.cov(fit.scores.T), np.diag([1, 1, 1, 0, 0]), atol=1e-5)
    assert not fit.transform(X + 1)[:, 3:].any()


def test_a_small_column_beside_timestamps_is_not_noise():
    g = rng(4)
    X = np.c_[1.7e18 + 1e6 * g.normal(size=100), g.normal(size=100)]
    assert_allclose(dyads.pca(X, 2, whiten=True).scores.std(axis=0, ddof=1), 1)


@methods
@pytest.mark.parametrize("share", [0.2, 0.9, 0.999999, 1])
def test_the_fewest_components_with_a_share_of_the_variance(method, share):
    X = with_spectrum(5, 200, 60, 0.8 ** np.arange(40))
    s = np.linalg.svd(X - X.mean(axis=0))[1][:40]
    expected = min(np.searchsorted(np.cumsum(s**2) / np.sum(s**2), share) + 1, 40)
    assert dyads.pca(X, variance=share, method=method).k == expected


def test_the_default_number_of_components_is_stated():
    k = dyads.choose_rank(WINE, scale=True).k
    assert dyads.pca(WINE, scale=True).notes[0] == f"choose_rank chose {k} components."


def test_signs_survive_ties_and_row_order():
    X = rng(6).normal(size=(60, 2)) @ [[1, 0.7], [0, 0.7]]
    for seed in range(10):
        components = dyads.pca(rng(seed).permutation(X), 2, scale=True).components
        assert_allclose(components * np.sqrt(2), [[1, 1], [1, -1]])


def test_loadings_are_correlations_and_contributions_sum_to_one():
    fit = dyads.pca(WINE, 3, scale=True)
    assert_allclose(fit.loadings, np.corrcoef(WINE.T, fit.scores.T)[:13, 13:])
    assert_allclose(fit.contributions.sum(axis=0), 1)


def test_a_tiny_residual_is_measured():
    X = with_spectrum(7, 80, 6, [1e9, 1e8, 1, 1, 1, 1])
    fit = dyads.pca(X, 2)
    assert_allclose(
        fit.residual, np.sum((X - fit.inverse_transform(fit.scores)) ** 2, 1), rtol=1e-4
    )


def by_strength(loadings):
    return loadings[:, np.argsort(-np.sum(loadings**2, axis=0))].T


def test_rotations_match_statsmodels_and_the_promax_formula():
    L = dyads.pca(WINE, 4, scale=True).loadings
    lengths = np.linalg.norm(L, axis=1, keepdims=True)
    turned = rotate_factors(L / lengths, "varimax", tol=1e-7, max_tries=5000)[0] * lengths
    varimax = dyads.pca(WINE, 4, scale=True, rotation="varimax")
    same_axes(varimax.loadings.T, by_strength(turned), atol=1e-5)
    T = np.linalg.lstsq(turned, turned * np.abs(turned) ** 3)[0]
    T *= np.sqrt(np.diag(np.linalg.inv(T.T @ T)))
    promax = dyads.pca(WINE, 4, scale=True, rotation="promax")
    same_axes(promax.loadings.T, by_strength(turned @ T), atol=1e-5)


@pytest.mark.parametrize("rotation", ["varimax", "promax"])
@pytest.mark.parametrize("whiten", [False, True])
def test_a_rotation_keeps_the_fit(rotation, whiten):
    plain = dyads.pca(WINE, 4, scale=True)
    fit = dyads.pca(WINE, 4, scale=True, rotation=rotation, whiten=whiten)
    assert_allclose(fit.inverse_transform(fit.scores), plain.inverse_transform(plain.scores))
    assert_allclose(fit.transform(WINE), fit.scores, atol=1e-12)
    assert_allclose(fit.scores.var(axis=0, ddof=1), 1 if whiten else fit.variances)
    assert_allclose(np.corrcoef(fit.scores.T), fit.correlations, atol=1e-12)
    assert fit.variance_ratio.sum() == pytest.approx(plain.variance_ratio.sum())
    assert "not its rotation" in fit.certificate.claim


def test_varimax_leaves_a_symmetric_start():
    """The unrotated loadings are the criterion's minimum, where its gradient is zero."""
    X = rng(8).normal(size=(100, 2)) @ [[1, 0.5], [0, 1]]
    loadings = dyads.pca(X, 2, scale=True, rotation="varimax").loadings
    assert np.abs(loadings).max(axis=1).min() > 0.95


def test_large_sparse_data_is_not_densified():
    X = sp.random_array((200_000, 100_000), density=2e-5, format="csr", rng=9)
    X = sp.hstack([1e9 + rng(9).normal(size=(200_000, 1)) * 5, X], format="csr")
    fit = dyads.pca(X, 1)
    assert fit.variances[0] == pytest.approx(X[:, [0]].toarray().var(ddof=1), rel=1e-6)
    assert orthogonality_loss(fit.components.T) < 1e-14
    assert_allclose(fit.transform(X[:50]), fit.scores[:50], atol=1e-6)


def test_nearly_all_the_variance_of_large_sparse_data():
    d = np.r_[3, 2, 1, 1e-5 * np.linspace(1, 0.5, 40)]
    X = sp.csr_array((d, (range(43), range(43))), shape=(9000, 9000))
    assert dyads.pca(X, variance=0.999999, weights=np.arange(9000) % 3 + 1).k == 3


@pytest.mark.parametrize(("offset", "dtype"), [(1e6, "f8"), (1e3, "f4")])
def test_all_the_variance_needs_no_noise(offset, dtype):
    X = (with_spectrum(10, 100, 6, [20.0, 10]) + offset).astype(dtype)
    assert dyads.pca(X, variance=1).k == 2


def test_implicit_centring_does_not_invent_a_direction():
    X = rng(11).normal(size=(60, 400))
    assert dyads.pca(sp.csr_array(X + 80 * X.std(axis=0)), 60).rank == 59


@pytest.mark.parametrize("small", [1e-2, 1e-5])
def test_promax_that_collapses_gives_way_to_varimax(small):
    X = rng(12).normal(size=(100, 2)) @ [[1, 1], [0, 1]] * [1, small]
    with pytest.warns(dyads.DataWarning, match="scale=True"):
        fit = dyads.pca(X, 2, rotation="promax")
    assert fit.rotation == "varimax"
    assert_allclose(fit.loadings, dyads.pca(X, 2, rotation="varimax").loadings)


def test_a_column_is_either_constant_or_used():
    g = rng(13)
    steps, others = g.integers(0, 3, 500), 0.1 * g.normal(size=(500, 2))
    used = dyads.pca(np.c_[2e7 + 2 * steps, others].astype("f4"), 2)
    assert (used.rank, used.notes) == (2, ())
    assert used.variances[0] == pytest.approx(4 * steps.var(ddof=1), rel=1e-3)
    X = np.c_[2e7 + 2 * (steps > 1), others].astype("f4")
    unused, without = dyads.pca(X, 3, scale=True), dyads.pca(others, 2, scale=True)
    assert_allclose(unused.variances[:2], without.variances, rtol=1e-5)
    assert_allclose(unused.transform(X), unused.scores, atol=1e-6)


def test_long_integers_are_noted():
    X = np.c_[1_700_000_000_000_000_000 + 100 * np.arange(50), np.arange(50) % 7]
    assert "2**53" in dyads.pca(X, 1).notes[0]


@pytest.mark.parametrize("wrap", [np.array, sp.csr_array])
def test_a_row_is_transformed_whatever_comes_with_it(wrap):
    fit = dyads.pca(WINE, 2)
    assert_allclose(fit.transform(wrap(np.r_[WINE[:1], 1e20 * WINE[:2]]))[0], fit.scores[0])


def test_rows_of_weight_zero_do_not_shape_the_fit():
    X = with_spectrum(14, 50, 5, [3, 2, 1e-8, 1e-8])
    X[:, 4] = 0
    fit = dyads.pca(np.r_[X, np.full((1, 5), 1e130)], 2, weights=np.r_[np.ones(50), 0])
    assert_allclose(fit.residual[:50], dyads.pca(X, 2).residual, rtol=1e-4)
