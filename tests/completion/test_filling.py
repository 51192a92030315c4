"""Bounds, categories, blocks of gaps and recommendations."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

import dyads
from dyads.estimators import LowRankImputer
from support.matrices import of_rank, rng, with_gaps

pytestmark = pytest.mark.filterwarnings("ignore:Too few cells")

STARS = with_gaps(np.clip(np.round(3 + 1.5 * of_rank(0, 60, 15, 1, 0.3)), 1, 5), 0.4)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def test_ratings_stay_on_their_scale_unless_told_otherwise(tmp_path):
    fit, cells = dyads.complete(STARS, holdout=0), np.indices(STARS.shape)
    dyads.save(fit, tmp_path / "m.npz", rows=False)
    new = dyads.load(tmp_path / "m.npz").transform(STARS)
    for values in fit.filled(), fit.predict(*cells), fit.interval(*cells), new:
        assert (np.min(values), np.max(values)) == (1, 5)
    assert dyads.complete(STARS, bounds=None, holdout=0).filled().max() > 5
    assert dyads.complete(STARS, bounds=(None, 5.1), holdout=0).filled().max() == 5.1


def test_each_column_gets_only_the_bounds_that_it_shows():
    g = rng(1)
    z = g.normal(size=300)
    columns = (
        np.exp(z),
        g.poisson(np.exp(z / 2)),
        z > 0,
        z + g.normal(size=300),
        np.minimum(80 + 15 * z, 100),
    )
    bounds = dyads.complete(with_gaps(np.column_stack(columns), 0.1), 1, holdout=0).bounds
    assert_array_equal(bounds.lower, [0, 0, 0, -np.inf, 0])
    assert_array_equal(bounds.upper, [np.inf, np.inf, 1, np.inf, 100])


def test_an_exact_fit_may_turn_negative():
    truth = np.add.outer(np.arange(8.0), np.arange(6.0)) - 1
    assert_allclose(dyads.complete(np.where(truth < 0, np.nan, truth)).filled(), truth, atol=1e-8)


@pytest.mark.parametrize("bounds", [(5, 1), "wide", 3, (0, [1, 2]), {"age": (0, 1)}, (np.nan, 1)])
def test_bad_bounds_are_refused(bounds):
    with pytest.raises(dyads.InputError, match="bounds"):
        dyads.complete(STARS, bounds=bounds)


def test_a_noisy_model_without_offsets():
    truth = of_rank(2, 50, 30, 2)
    fit = dyads.complete(
        with_gaps(truth + 0.2 * rng(3).normal(size=truth.shape), 0.3), offsets=False
    )
    assert (fit.rank, fit.row_offsets.any(), fit.column_offsets.any()) == (2, False, False)
    assert rms(fit.to_array() - truth) < 0.1


def test_unlike_units_get_their_figures_by_column():
    units = np.logspace(0, 5, 6)
    fit = dyads.complete(with_gaps(of_rank(4, 400, 6, 1, 0.3) * units, 0.1))
    assert_allclose(fit.noise_by_column, 0.3 * units, rtol=0.2)
    assert_allclose(fit.error_by_column, 0.35 * units, rtol=0.5)
    assert "each column's units" in str(fit)


@pytest.fixture(scope="module")
def flowers():
    iris = load_iris(as_frame=True)
    whole = iris.data.assign(kind=pd.Categorical.from_codes(iris.target, iris.target_names[::-1]))
    return whole, whole.mask(rng(5).random(whole.shape) < 0.15)


def test_categories_are_filled_with_their_probabilities(flowers):
    whole, gappy = flowers
    fit, hidden = dyads.complete(gappy, categories=True), gappy.kind.isna()
    filled, chances = (fit.tables()[name] for name in ("filled", "probabilities"))
    assert list(filled.kind[~hidden]) == list(whole.kind[~hidden])
    assert np.mean(filled.kind[hidden] == whole.kind[hidden]) > 0.7
    assert_allclose(chances.sum(axis=1), 1)
    assert list(chances.idxmax(axis=1)) == [f"kind={kind}" for kind in filled.kind]
    assert fit.error_by_column[-1] > 0.1  # it would be less if a level's siblings were not hidden
    assert list(fit.transform(gappy).kind) == list(filled.kind)


def test_the_imputer_returns_a_frame_like_the_one_it_got(flowers):
    gappy = flowers[1].set_axis(range(300, 0, -2))
    imputer = pickle.loads(pickle.dumps(LowRankImputer().fit(gappy)))
    filled = imputer.transform(gappy)
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.where(gappy.notna()), gappy)
    other = imputer.transform(pl.from_pandas(gappy.astype({"kind": object})))
    assert other["kind"].to_list() == list(filled.kind)


@pytest.mark.parametrize("turned", [False, True])
def test_a_block_of_gaps_is_scored_and_calibrated_on_blocks(turned):
    """Each row wanders by itself, so its late years are far harder than scattered cells."""
    truth = of_rank(6, 60, 24, 1, 0.1) + 0.3 * np.cumsum(rng(7).normal(size=(60, 24)), axis=1)
    hidden = np.outer(np.arange(60) < 14, np.arange(24) >= 16)
    truth, hidden = (truth.T, hidden.T) if turned else (truth, hidden)
    fit, cells = dyads.complete(np.where(hidden, np.nan, truth)), np.nonzero(hidden)
    assert fit.blockwise
    assert_allclose(fit.held_out_error, rms(fit.predict(*cells) - truth[hidden]), rtol=0.35)
    lower, upper = fit.interval(*cells)
    assert np.mean((lower < truth[hidden]) & (truth[hidden] < upper)) > 0.8
    mean = fit.mean_interval(*cells, level=0.99)
    assert mean.lower < truth[hidden].mean() < mean.upper


def test_the_interval_for_a_mean_is_calibrated():
    truth = of_rank(8, 300, 30, 2, 0.5)
    fit = dyads.complete(gappy := with_gaps(truth, 0.6), holdout=0)
    inside = []
    for i, gaps in enumerate(np.isnan(gappy)):
        _, lower, upper = fit.mean_interval(i, np.flatnonzero(gaps))
        inside.append(lower < truth[i, gaps].mean() < upper)
    assert not fit.blockwise
    assert 0.85 < np.mean(inside) < 0.95
    assert_allclose(fit.mean_interval(3, 4)[1:], fit.interval(3, 4))


def test_gaps_at_random_are_recommended_by_their_predictions():
    fit = dyads.complete(gappy := with_gaps(of_rank(9, 60, 40, 2, 0.2), 0.6), holdout=0)
    best = np.argsort(-np.where(np.isnan(gappy), fit.to_array(), -np.inf))[:, :3].tolist()
    assert fit.recommend(range(60), 3) == fit.recommend(gappy, 3) == best
    assert sorted(fit.recommend(0, 99)) == np.flatnonzero(np.isnan(gappy[0])).tolist()


def test_recommendations_follow_what_rows_choose_to_rate(tmp_path):
    """Three groups each keep to their own films, and the ratings say nothing of that."""
    g = rng(10)
    user, film = np.nonzero(
        g.random((150, 90))
        < np.where(np.equal.outer(np.arange(150) % 3, np.arange(90) % 3), 0.5, 0.03)
    )
    long = pd.DataFrame(
        {"user": user + 300, "film": film + 600, "stars": g.integers(1, 6, len(user))}
    )
    fit = dyads.complete(long, cells=tuple(long), holdout=0)
    lists = fit.recommend(np.arange(300, 450), 5)
    assert np.mean(np.array(lists) % 3 == np.arange(150)[:, None] % 3) > 0.98
    assert not set(lists[0]) & set(long.film[long.user == 300])
    dyads.save(fit, tmp_path / "m.npz", rows=False)
    bare = dyads.load(tmp_path / "m.npz")
    assert bare.recommend(long[long.user < 302], 5) == lists[:2]
    with pytest.raises(dyads.InputError, match="without its rows"):
        bare.recommend([300])


def test_a_survey_may_mix_short_scales_with_a_long_one():
    taste = of_rank(5, 120, 6, 1, 0.3)
    tops = np.array([1, 5, 5, 10, 10, 10])
    answers = np.clip(np.round(tops * (0.6 + 0.4 * taste / taste.std(axis=0))), tops == 5, tops)
    bounds = dyads.complete(with_gaps(answers, 0.2), holdout=0).bounds
    assert_array_equal(bounds.upper, tops)
    assert_array_equal(bounds.lower, tops == 5)


def test_a_model_with_neither_rows_nor_preferences_recommends_by_its_predictions():
    bare = replace(dyads.complete(STARS, holdout=0, bounds=None)._without_rows(), preferences=None)
    values = np.where(np.isnan(STARS[:1]), bare.transform(STARS[:1]), -np.inf)
    assert bare.recommend(STARS[:1], 2) == [np.argsort(-values[0])[:2].tolist()]
