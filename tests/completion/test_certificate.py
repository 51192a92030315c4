"""The figures of `complete`, and of `pca` with gaps, recomputed from the returned arrays."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import dyads
from dyads._completion.blocks import unpack
from support.oracles import any_of, extended, quietly


@st.composite
def tables(draw, noises):
    g = np.random.default_rng(draw(st.integers(0, 2**32)))
    (m, n), rank = any_of([(30, 8), (12, 20), (25, 25)], g), any_of([1, 2], g)
    M = g.normal(size=(m, rank)) @ g.normal(size=(rank, n))
    M = (M + any_of(noises, g) * g.normal(size=(m, n))) * any_of([1, 1e-4, 1e6], g)
    M[g.random((m, n)) < any_of([0.1, 0.3], g)] = np.nan
    return M.astype(any_of("fd", g)), rank, any_of([None, None, 12], g), any_of([True, False], g)


def stored_cells(M):
    seen = np.nonzero(~np.isnan(M))
    return sp.coo_array((M[seen], seen), M.shape)


@settings(max_examples=25)
@given(tables([0, 0, 0.1]))
def test_least_squares(table):
    M, rank, passes, sparse = table
    data = stored_cells(M) if sparse else M
    fit = quietly(dyads.complete, data, rank, shrink=False, holdout=0, max_passes=passes)
    U, Vt, proof = fit.left.astype(float), fit.right.astype(float), fit.certificate
    R = np.nan_to_num(M - extended(U) @ Vt).astype(float)
    size = np.sqrt(np.nansum(M.astype(float) ** 2))
    if proof.status == "optimal":
        assert np.linalg.norm(R) <= proof.error * size * (1 + 1e-6)
    slopes = np.linalg.qr(U)[0].T @ R, R @ np.linalg.qr(Vt.T)[0]
    assert max(map(np.linalg.norm, slopes)) <= proof.error * size * (1 + 1e-6)


def row_gain(M, fit):
    """What the variational bound gains, for each cell, when each row's mean is the best one.

    With the other blocks held, the bound is a quadratic in that mean.
    """
    model, r = fit.model, fit.rank
    scale, centre = model.scale[:-1], model.centre[:-1]
    known = model.columns.means[:-1, r]  # 1 if the rows have offsets
    z = np.c_[fit.right.T / scale[:, None], known, (fit.column_offsets - centre) / scale]
    x = np.c_[fit.left, model.rows.means[:-1, r], np.ones(len(M))]
    x[:, r] = fit.row_offsets / scale[0] if known[0] else x[:, r]
    own = model.columns.means[:-1]
    moments = unpack(model.column_moments, r + 2) - own[:, :, None] * own[:, None]
    moments += z[:, :, None] * z[:, None]
    prior, gain = np.linalg.inv(model.rows.covariances[-1, :-1, :-1]), 0
    for row, mean, noise in zip((M - centre) / scale, x, model.rows.noise, strict=False):
        weights = ~np.isnan(row) / (noise * model.columns.noise[:-1])
        H = np.tensordot(weights, moments, 1)
        slope = ((weights * np.nan_to_num(row)) @ z - H @ mean)[:-1]
        slope -= prior @ (mean - model.rows.means[-1])[:-1]
        gain += slope @ np.linalg.solve(H[:-1, :-1] + prior, slope) / 2
    return gain / np.sum(~np.isnan(M))


@settings(max_examples=20)
@given(tables([0.05, 0.5]))
def test_the_variational_figure_covers_the_gain_that_is_left(table):
    M, rank, passes, sparse = table
    data = stored_cells(M) if sparse else M
    fit = quietly(dyads.complete, data, rank, shrink=True, holdout=0, max_passes=passes)
    assert row_gain(M, fit) <= fit.certificate.error * (1 + 1e-6) + 1e-14
    if fit.certificate.status == "converged" and fit.rank:
        assert row_gain(M, replace(fit, left=1.05 * fit.left)) > fit.certificate.tolerance


@settings(max_examples=15)
@given(tables([0.05, 0.5]))
def test_pca_with_gaps_covers_the_gain_from_moving_its_means(table):
    """The rows' scores come from the returned model, so its mean residuals show what is left."""
    M, rank, passes, _ = table
    fit = quietly(dyads.pca, M, rank, max_passes=passes, tol=1e-4)
    model, seen = fit.gap_model, ~np.isnan(M)
    W, Z, totals = model.loadings, (M - model.mean) / model.noise, np.zeros(M.shape[1])
    for z, has in zip(Z, seen, strict=True):
        t = np.linalg.solve(W[has].T @ W[has] + np.eye(W.shape[1]), W[has].T @ z[has])
        totals[has] += z[has] - W[has] @ t
    gain = np.sum(totals**2 / seen.sum(axis=0)) / 2 / seen.sum()
    assert fit.certificate.status != "optimal"
    assert gain <= fit.certificate.error + 1 / len(M) ** 2  # the priors pull by 1 / rows


def test_running_out_of_passes_asks_for_more_passes():
    g = np.random.default_rng(0)
    M = np.where(g.random((40, 30)) < 0.5, g.normal(size=(40, 3)) @ g.normal(size=(3, 30)), np.nan)
    with pytest.warns(dyads.ConvergenceWarning, match="Raise max_passes") as caught:
        dyads.complete(M, 3, shrink=False, max_passes=10, holdout=0)
    assert "shrink" not in str(caught[0].message)


@pytest.mark.parametrize("shape", [(4, 3), (6, 5), (30, 20)])
@pytest.mark.parametrize("seed", range(3))
def test_shrinking_an_exact_dyad_ends_early(shape, seed):
    g = np.random.default_rng(seed)
    M = np.outer(*(g.normal(size=size) for size in shape))
    M[g.random(shape) < 0.2] = np.nan
    proof = quietly(dyads.complete, M, 1, shrink=True, holdout=0).certificate
    assert proof.status == "converged"
    assert proof.passes < 10_000
