"""The certificate of `pca`, recomputed from the returned arrays and the exactly centred table."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import dyads
from dyads._kernels import sums
from dyads._matrices.intake import storage_of
from dyads._matrices.protocol import Adjustment
from dyads._svd import gram
from support.matrices import CONTAINERS, METHODS, rng, with_spectrum
from support.oracles import (
    LAPACK_ERROR,
    TOLERANCES,
    any_of,
    column_lengths,
    departure,
    extended,
    needs_long_double,
    power_of_two,
    quietly,
    singular_values,
)

pytestmark = needs_long_double

SHAPES = [(2, 2), (9, 1), (40, 14), (14, 40), (33, 31), (4000, 3), (2500, 14)]
IN_MEMORY = {name: wrap for name, wrap in CONTAINERS.items() if name != "operator"}

TABLES = {
    "normal": lambda g, m, n: g.normal(size=(m, n)) * 0.8 ** np.arange(n),
    "sparse": lambda g, m, n: g.normal(size=(m, n)) * (g.random((m, n)) < 0.2),
    "two values": lambda g, m, n: 0.2 * (g.random((m, n)) < 0.5),
    "sorted": lambda g, m, n: np.sort(0.2 * g.integers(0, 3, (m, n)), axis=0),
    "units": lambda g, m, n: g.normal(size=(m, n)) * 10 ** g.uniform(-4, 4, n),
    "rank 2": lambda g, m, n: g.normal(size=(m, 2)) @ g.normal(size=(2, n)),
}


def two_values(m, n=2):
    """Sums of these drift one way, and the mean is just too small to be subtracted first."""
    return 9.3 + 0.2 * (rng(3).random((m, n)) < 0.5)


@st.composite
def problems(draw):
    """A table, the same in a container, a number of components, and the other arguments."""
    g = rng(draw(st.integers(0, 2**32)))
    (m, n), dtype = any_of(SHAPES, g), np.dtype(any_of("fd", g))
    X, limits = any_of(TABLES.values(), g)(g, m, n), np.finfo(dtype)
    X += any_of([0, 9.3, 90, 1e4, 1 / limits.eps], g) * X.std(axis=0) * (g.random(n) < 0.5)
    scale = any_of([False, True], g)
    sizes = [1, 1, 1, 1e-30, 1e30] + [limits.tiny] * (not scale or dtype == np.float32)
    X = (extended(X) / power_of_two(X) * any_of(sizes, g)).astype(dtype)
    weights = any_of([None, None, g.uniform(1, 2, m), 1e-3 ** g.random(m) * (np.arange(m) != 2)], g)
    options = {"method": any_of(METHODS, g), "tol": any_of(TOLERANCES, g)}
    options |= {"scale": scale, "weights": weights}
    extreme = scale and dtype == np.float32 and np.abs(X).max() < 1e-20  # refused for an operator
    wrap = any_of((IN_MEMORY if extreme else CONTAINERS).values(), g)
    return X, wrap(X), int(g.integers(1, min(m, n, 6) + 1)), options


def standardised(X, fit, scale, weights):
    """The weighted table, its unit, and the factors that take the scores to the same terms."""
    w = np.ones(len(X), np.longdouble) if weights is None else extended(weights)
    count = np.count_nonzero(w)
    w *= count / w.sum()
    Z = np.asfortranarray(extended(X) - extended(X[0]))
    for _ in range(2):
        Z -= np.sum(Z * w[:, None], axis=0) / count
    Z *= np.sqrt(w)[:, None]
    if scale:  # the scale of a column that was left out is 1, and the claim then says so
        spread = column_lengths(Z) / np.sqrt(np.longdouble(count - 1))
        unused = ~fit.projection.any(axis=1) & (fit.scale == 1)
        assert not spread[unused].any() or "leaves out" in fit.certificate.claim
        assert not spread[unused].any() or fit.certificate.status != "optimal"
        assert (
            np.abs(fit.scale[~unused] / spread[~unused] - 1).max(initial=0) <= fit.certificate.error
        )
        Z /= np.where(unused, np.inf, spread)
    unit = power_of_two(Z)
    return Z / unit, unit / np.sqrt(np.longdouble(count - 1)), np.sqrt(w)[:, None] / unit


def check(X, fit, scale=False, weights=None, **_):
    Z, unit, factors = standardised(X, fit, scale, weights)
    V, s = extended(fit.components).T, extended(fit.standard_deviations, unit)
    certificate, values = fit.certificate, singular_values(Z)
    error, scores, covered = certificate.error, extended(fit.scores) * factors, slice(None)
    if fit.whiten:
        scores *= extended(fit.standard_deviations)
        covered = scores.any(axis=0) if "whitening" in certificate.claim else covered
    assert departure(V) <= error
    assert column_lengths(Z @ V - scores)[covered].max(initial=0) <= error * values[0]
    # Z'Z v - s^2 v = Z'(Z v - s u) + s (Z'u - s v), and each of the two is within the error.
    assert column_lengths(Z.T @ (Z @ V) - V * s**2).max() <= 2 * error * values[0] ** 2
    assert (certificate.status == "unfinished") == (error > certificate.tolerance)
    if certificate.status != "unfinished" and values[0]:
        assert np.abs(fit.variance_ratio - s**2 / np.sum(Z**2)).max() <= 2 * error
    if certificate.status == "optimal":
        allowed = certificate.tolerance + np.sqrt(fit.k) * error + LAPACK_ERROR
        assert (values[: fit.k] - s).max() <= allowed * values[0]


@settings(max_examples=3 * settings().max_examples)
@given(problems(), st.booleans())
def test_components_scores_and_variances(problem, whiten):
    X, given, k, options = problem
    check(X, quietly(dyads.pca, given, k, whiten=whiten, **options), **options)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_the_two_passes_of_a_large_table(kernels, table, dtype):
    for seed, k in enumerate((1, 2, 5, 13, 13)):
        g = rng(seed)
        X = TABLES[table](g, 700 + seed, 13)
        X += any_of([0, 9.3, 1e4], g) * X.std(axis=0) * (g.random(13) < 0.5)
        X[:, 3] = any_of([X[:, 3], 0, 7], g)
        X, scale, whiten = X.astype(dtype, order=any_of("CF", g)), seed % 2 == 1, seed > 2
        fit = quietly(dyads.pca, X, k, scale=scale, whiten=whiten, method="gram")
        check(X, fit, scale)
        assert fit.certificate.status == "optimal"
        rest = (X - fit.inverse_transform(fit.scores).astype(float)) / fit.scale
        size = (np.abs(X / fit.scale).max() * 100 * np.finfo(dtype).eps) ** 2
        atol = 1e-6 * fit.variances[0] + size + np.sqrt(size * fit.residual.max())
        np.testing.assert_allclose(fit.residual, np.sum(rest**2, axis=1), atol=atol)


@pytest.mark.parametrize(
    "options", [{"k": 3}, {"variance": 0.9}, {}, {"k": 4, "rotation": "promax"}]
)
def test_two_passes_give_what_the_svd_gives(options):
    X = TABLES["normal"](rng(0), 70_000, 6) @ rng(1).normal(size=(6, 16))
    X += 0.1 * rng(2).normal(size=X.shape) + 5
    fit, other = dyads.pca(X, **options), dyads.pca(X, method="direct", **options)
    assert (fit.certificate.passes, fit.certificate.status) == (2, "optimal")
    for name in ("components", "scores", "variances", "t_squared", "residual"):
        np.testing.assert_allclose(getattr(fit, name), getattr(other, name), atol=1e-7)


@pytest.mark.parametrize("spoil", ["turned", "skipped"])
def test_two_passes_reject_spoiled_vectors(kernels, monkeypatch, spoil):
    def spoiled(G, k):
        values, V = np.linalg.eigh(G)
        values, V = values[::-1], V[:, ::-1]
        if spoil == "turned":
            return values, V + 1e-6 * np.roll(V, 5, axis=1)
        return np.roll(values, -1), np.roll(V, -1, axis=1)

    monkeypatch.setattr(gram, "leading_eigh", spoiled)
    X = TABLES["normal"](rng(0), 700, 13)
    fit = quietly(dyads.pca, X, 3, method="gram")
    check(X, fit)
    assert fit.certificate.passes > 2


@given(problems(), st.sampled_from(["varimax", "promax"]))
def test_a_rotated_fit_is_as_close_as_the_best_of_its_rank(problem, rotation):
    X, given, k, options = problem
    fit = quietly(dyads.pca, given, k, rotation=rotation, **options)
    Z, _, factors = standardised(X, fit, options["scale"], options["weights"])
    values, certificate = np.r_[singular_values(Z), 0], fit.certificate
    rest = Z - (extended(fit.scores) * factors) @ extended(fit.components)
    if certificate.status == "optimal":
        allowed = 2 * np.sqrt(k) * certificate.error + LAPACK_ERROR
        allowed += certificate.tolerance * (k < min(X.shape))
        assert singular_values(rest)[0] <= values[k] + allowed * values[0]


@pytest.mark.parametrize("wrap", IN_MEMORY.values(), ids=IN_MEMORY)
@pytest.mark.parametrize("compiled", [False, True])
def test_long_sums_do_not_drift(wrap, compiled, request):
    if compiled:
        request.getfixturevalue("kernels")
    X = two_values(70_001, 3)
    found = storage_of(wrap(X)).moments(Adjustment(left=np.ones(len(X))))
    exact = [[math.fsum(column) for column in (X**power).T] for power in (1, 2)]
    np.testing.assert_allclose(found, exact, rtol=sums.depth(len(X)) * 2.0**-53)


@pytest.mark.parametrize("wrap", [np.array, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("tol", [None, 1e-12])
def test_the_error_of_the_means_and_scales_is_counted(wrap, scale, tol):
    X = two_values(30_000)
    fit = dyads.pca(wrap(X), 1, scale=scale, tol=tol)
    assert fit.certificate.status == "optimal"
    check(X, fit, scale)


def test_the_default_tolerance_measures_the_columns_once():
    messages = []
    dyads.pca(sp.csr_array(two_values(30_000)), 1, scale=True, progress=messages.append)
    assert sum("measuring" in message for message in messages) == 1


@pytest.mark.parametrize("scale", [False, True])
def test_a_file(scale, tmp_path):
    np.save(tmp_path / "X.npy", X := np.sort(two_values(30_000), axis=0))
    fit = dyads.pca(tmp_path / "X.npy", 1, scale=scale, memory="1MB")
    assert fit.certificate.status == "optimal"
    check(X, fit, scale)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_device(sparse):
    tensor = pytest.importorskip("torch").tensor(X := two_values(30_000))
    fit = dyads.pca(tensor.to_sparse() if sparse else tensor, 1, scale=True)._on_host()
    assert fit.certificate.status == "optimal"
    check(X, fit, scale=True)


def test_a_wide_sparse_table_with_an_offset_is_certified_in_its_own_type():
    X = TABLES["sparse"](rng(0), 12, 50).astype(np.float32)
    X[:, 7] += 5000
    check(X, dyads.pca(sp.csr_array(X), 2))


def last_digit(m=50):
    steps = np.arange(m) % 2
    return np.c_[3e7 + 2 * steps, 0.01 * (steps + rng(0).normal(size=m))].astype(np.float32)


def test_a_column_that_varies_in_its_last_digit_is_used_where_it_matters():
    fit = dyads.pca(X := last_digit(), 1)
    assert fit.variances[0] == pytest.approx(50 / 49, rel=1e-3)
    check(X, fit)


def test_such_a_column_is_constant_where_it_does_not_matter():
    fit = dyads.pca(X := last_digit() * np.float32([1, 1e10]), 1)
    assert fit.certificate.status == "optimal"
    assert fit.notes == ("Constant columns, which no component uses: 0.",)
    check(X, fit)


def test_standardising_without_such_a_column_proves_no_optimum():
    certificate = dyads.pca(last_digit(), 1, scale=True).certificate
    assert certificate.status == "converged"
    assert "only in their last digit (0)" in certificate.claim


def test_scores_that_whitening_sets_to_zero_are_not_claimed():
    with pytest.warns(dyads.DataWarning, match="zero scores"):
        fit = dyads.pca(X := last_digit(), 2, whiten=True)
    check(X, fit)


def test_a_spread_that_underflows_is_not_taken_for_none():
    X = np.c_[np.arange(20) == 0, np.zeros(20)] * 5e-324
    assert quietly(dyads.pca, X, 1).certificate.status == "unfinished"


def test_scales_below_the_range_of_float32_keep_their_digits():
    X = (rng(0).normal(size=(30, 3)) * 1e-42).astype(np.float32)
    fit = dyads.pca(X, 2, scale=True)
    assert fit.certificate.status == "optimal"
    check(X, fit, scale=True)
    with pytest.raises(dyads.InputError, match="limits of float32"):
        dyads.pca(CONTAINERS["operator"](X), 2, scale=True)


@pytest.mark.parametrize("rows", [300, 30_000])
@pytest.mark.parametrize(("last", "level"), [(0.5, 0), (3e-2, 9.3), (1e-4, 1e4)])
def test_many_scores_are_as_orthogonal_as_claimed(rows, last, level):
    """Their products may have been bounded, and never taken."""
    X = with_spectrum(4, rows, 40, np.geomspace(1, last, 40)) * math.sqrt(rows) + level
    check(X, fit := dyads.pca(X, 30))
    scores = extended(fit.scores)
    assert departure(scores / column_lengths(scores)) <= fit.certificate.error <= 1e-8
