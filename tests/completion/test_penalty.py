"""Completion under a nuclear-norm penalty, and its proof."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import dyads
from dyads._base.progress import Meter
from dyads._completion.observed import Observed
from dyads._completion.penalised.certify import duality_gap
from dyads._completion.problem import CompletionProblem
from dyads._data.cells import present_cells
from dyads._svd import bound
from support.matrices import of_rank, rng, with_gaps
from support.oracles import any_of, quietly

Y = of_rank(0, 40, 30, 3, 0.5) + rng(1).normal(size=(40, 1)) + 2
X = with_gaps(Y, 0.4)


def objective(M, low, offsets, penalty):
    return np.nansum((M - low - offsets) ** 2) / 2 + penalty * np.linalg.norm(low, "nuc")


def soft_impute(M, penalty, offsets, steps=400):
    """Dense proximal steps. The best offsets of a whole matrix are its row and column means."""
    model = np.zeros(M.shape)
    for _ in range(steps):
        Z = np.where(np.isnan(M), model, M)
        level = (Z.mean(axis=0) + Z.mean(axis=1, keepdims=True) - Z.mean()) * offsets
        U, s, Vt = np.linalg.svd(Z - level, full_matrices=False)
        low = U * np.maximum(s - penalty, 0) @ Vt
        model = low + level
    return model, objective(M, low, level, penalty)


@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_the_bound_holds_and_optimal_means_optimal(seed):
    g = np.random.default_rng(seed)
    shape, unit = any_of([(14, 6), (5, 12), (9, 9)], g), any_of([1, 1e-6, 1e5], g)
    M = unit * (of_rank(seed, *shape, 2, any_of([0, 0.3], g)) + any_of([0, 5], g))
    M = np.where(g.random(shape) < 0.25, np.nan, M).astype(any_of("fd", g))
    penalty, offsets = unit * any_of([0.5, 2, 50], g), any_of([True, False], g)
    passes = any_of([None, None, 60], g)
    fit = quietly(dyads.complete, M, penalty=penalty, offsets=offsets, max_passes=passes, holdout=0)
    proof, M = fit.certificate, M.astype(float)
    levels = fit.row_offsets[:, None].astype(float) + fit.column_offsets
    own = objective(M, fit.left.astype(float) @ fit.right, levels, penalty)
    best = soft_impute(M, penalty, offsets)[1]
    assert_allclose(proof.objective, own, rtol=1e-10)
    assert proof.lower_bound <= best * (1 + 1e-13)
    assert proof.status == "optimal" or passes
    assert proof.status != "optimal" or own - best <= proof.tolerance * own


@pytest.fixture(scope="module")
def fit():
    return dyads.complete(X, penalty=3.0)


def test_the_answer_is_that_of_soft_thresholding(fit):
    assert_allclose(fit.to_array(), soft_impute(X, 3.0, True)[0], atol=1e-5)
    assert "under a penalty of 3" in str(fit)


def test_the_certificate_rejects_a_spoiled_answer(fit):
    data = Observed.of(present_cells(X), Meter())
    problem = CompletionProblem(data, 1.0, X.dtype, 1e-8, None, 0)
    lower = dyads.complete(X, 2, penalty=3.0, holdout=0)  # stationary, but short of dyads
    assert lower.certificate.status == "converged"
    assert lower.certificate.lower_bound < fit.certificate.objective < lower.certificate.objective
    for answer, status in (
        (fit, "optimal"),
        (lower, "unfinished"),
        (replace(fit, left=1.001 * fit.left), "unfinished"),
        (replace(fit, row_offsets=fit.row_offsets + 0.001), "unfinished"),
    ):
        factors = answer.left, answer.right, answer.row_offsets, answer.column_offsets
        assert duality_gap(problem, factors, 3.0, False).status == status


def test_a_matrix_with_no_short_side_gets_a_randomized_proof(monkeypatch):
    monkeypatch.setattr(bound, "_GRAM_SECONDS", 0)
    gappy = with_gaps(of_rank(2, 90, 100, 2, 0.3), 0.5)
    proof = dyads.complete(gappy, penalty=8.0, holdout=0).certificate
    assert proof.status == "optimal"
    assert "randomized" in proof.claim


def test_a_penalty_that_keeps_every_dyad_out_is_proven_with_no_short_side(monkeypatch):
    monkeypatch.setattr(bound, "_GRAM_SECONDS", 0)
    noise = with_gaps(rng(3).normal(size=(90, 100)), 0.5)
    penalty = 1.02 * np.linalg.norm(np.nan_to_num(noise), 2)
    found = dyads.complete(noise, penalty=penalty, offsets=False, holdout=0)
    assert (found.rank, found.certificate.status) == (0, "optimal")


@pytest.mark.filterwarnings("ignore::dyads.ConvergenceWarning")
def test_a_high_level_does_not_shrink_the_reported_gap():
    raised = (X + 1e6).astype(np.float32)
    proof = dyads.complete(raised, penalty=3.0, holdout=0, max_passes=600).certificate
    assert_allclose(proof.gap, 1 - proof.lower_bound / proof.objective, rtol=1e-6)
    assert proof.status == "unfinished"


def test_a_saved_model_fills_the_fitted_rows_as_the_fit_did(fit, tmp_path):
    dyads.save(fit, tmp_path / "m.npz", rows=False)
    assert_allclose(dyads.load(tmp_path / "m.npz").transform(X), fit.filled(), atol=1e-6)


def test_the_chosen_penalty_is_near_the_best():
    def error(found):
        return np.linalg.norm((found.to_array() - Y)[np.isnan(X)])

    chosen = dyads.complete(X, penalty="auto")
    assert chosen.certificate.status == "optimal"
    assert error(chosen) < 1.05 * min(
        error(dyads.complete(X, penalty=p, holdout=0)) for p in (0.7, 1.5, 3, 6)
    )
    lower, upper = chosen.interval(*np.indices(X.shape))
    assert 0.8 < np.mean(((lower < Y) & (upper > Y))[np.isnan(X)]) < 0.98


@pytest.mark.parametrize("penalty", [0, -1.0, np.nan, "best", True])
def test_a_bad_penalty_is_refused(penalty):
    with pytest.raises(dyads.InputError, match="penalty must be"):
        dyads.complete(X, penalty=penalty)
