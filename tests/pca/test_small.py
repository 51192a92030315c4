"""The short route of a small table."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets

import dyads
from dyads._pca import small
from support.matrices import rng, with_spectrum
from support.oracles import quietly

REQUESTS = [{"k": 3}, {"k": 40}, {"k": 39}, {"variance": 0.9}, {"k": 3, "whiten": True}]


def assert_alike(short, general, atol):
    assert (short.notes, short.rank) == (general.notes, general.rank)
    assert (short.certificate.status, short.certificate.passes) == ("optimal", 4)
    for name, value in vars(general).items():
        if isinstance(value, np.ndarray):
            own, signal = getattr(short, name), ...
            if name in ("components", "projection"):  # any vectors without variance will do
                signal = np.s_[: short.rank] if name == "components" else np.s_[:, : short.rank]
            assert own.dtype == value.dtype
            size = max(np.abs(value).max(initial=0), 1)
            assert_allclose(own[signal], value[signal], atol=atol * size, err_msg=name)


@pytest.mark.parametrize("options", [*REQUESTS, {"k": 3, "scale": True}], ids=str)
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(("rows", "level"), [(200, 3), (1000, 3), (1000, 0.05)])
def test_it_changes_nothing(options, dtype, rows, level):
    X = (rng(5).normal(size=(rows, 40)) / np.arange(1, 41) + level).astype(dtype)
    X[:, 7] = 0
    short, general = (dyads.pca(X, **options, method=x) for x in ("auto", "gram"))
    assert_alike(short, general, 1e-9 if dtype == "f8" else 1e-4)
    assert_allclose(short.components @ short.components.T, np.eye(short.k), atol=1e-6)
    assert_allclose(short.transform(X), short.scores, atol=1e-12 if dtype == "f8" else 1e-4)


@pytest.mark.parametrize("name", ["wine", "breast_cancer", "digits"])
def test_columns_in_unlike_units_keep_their_small_components(name):
    X = getattr(datasets, f"load_{name}")().data
    fit, exact = dyads.pca(X, X.shape[1]), np.linalg.svdvals(X - X.mean(axis=0))
    assert_alike(fit, dyads.pca(X, X.shape[1], method="direct"), 1e-7)
    assert_allclose(fit.variances[: fit.rank], exact[: fit.rank] ** 2 / (len(X) - 1), rtol=1e-9)


def test_the_rows_of_a_wide_table_lie_in_the_span_of_its_components():
    X = rng(0).normal(size=(8, 30))
    fit, short = dyads.pca(X, 7), dyads.pca(X, 6)
    assert_allclose(fit.inverse_transform(fit.scores), X, atol=1e-12)
    assert not fit.residual.any()
    assert_allclose(short.residual, fit.scores[:, 6] ** 2, atol=1e-12)


def test_two_rows_get_a_second_component_that_is_orthogonal():
    for X in rng(0).normal(size=(300, 2, 2)) + 1e6:
        assert dyads.pca(X, 2, method="gram").certificate.status == "optimal"


def test_no_two_fields_share_memory():
    arrays = [
        x for x in vars(dyads.pca(rng(0).normal(size=(100, 6)), 2)).values() if hasattr(x, "T")
    ]
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2))


def test_a_huge_constant_column_raises_no_warning():
    X = np.c_[rng(0).normal(size=(100, 3)), np.full(100, 2.0**600)]
    assert_allclose(dyads.pca(X, 2).variances, dyads.pca(X[:, :3], 2).variances)


def test_a_column_that_only_seems_near_zero_loses_no_digits():
    X = rng(0).normal(size=(160_000, 2)) * [1e-3, 1] + [1e3, 0]
    X[::10_000, 0] += 150  # the rows that are sampled
    exact = np.linalg.svdvals(X - X.mean(axis=0)) ** 2 / (len(X) - 1)
    assert_allclose(dyads.pca(X, 2).variances, exact, rtol=1e-12)


@pytest.mark.parametrize("rows", [100, 3000])
@pytest.mark.parametrize("spoil", ["turned", "skipped"])
def test_spoiled_vectors_are_not_returned(monkeypatch, rows, spoil):
    def spoiled(G, k):
        values, V = (x[..., ::-1] for x in np.linalg.eigh(G))
        return values, V + 1e-6 * np.roll(V, 5, axis=1) if spoil == "turned" else V[:, 1:]

    monkeypatch.setattr(small, "leading_eigh", spoiled)
    X = rng(0).normal(size=(rows, 13)) * 0.8 ** np.arange(13)
    exact = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][:3]
    assert_allclose(np.abs(quietly(dyads.pca, X, 3).components), np.abs(exact), atol=1e-10)


def test_a_repeated_variance_is_not_missed():
    half = with_spectrum(3, 200, 160, np.r_[1, 1, 1, 0.5 ** np.arange(1, 158)])
    assert_allclose(dyads.pca(np.r_[half, -half], 3).variances, np.full(3, 2 / 399))


@pytest.mark.parametrize("method", ["auto", "gram"])
def test_later_ratios_wait_until_they_are_read_or_saved(tmp_path, method):
    X = rng(1).normal(size=(400, 160)) / np.arange(1, 161)
    squares = np.linalg.svdvals(X - X.mean(axis=0)) ** 2
    fits = [dyads.pca(X, 2, method=method) for _ in range(3)]
    X[:] = 0
    dyads.save(fits[0], tmp_path / "fit.npz")
    for fit in dyads.load(tmp_path / "fit.npz"), pickle.loads(pickle.dumps(fits[1])), fits[2]:
        assert_allclose(fit.later_ratios, squares[2:] / squares.sum(), atol=1e-14)


def test_a_pickle_holds_no_gram_matrix():
    X = rng(1).normal(size=(400, 300)) / np.arange(1, 301)
    assert len(pickle.dumps(dyads.pca(X, 2))) < X.nbytes / 10
