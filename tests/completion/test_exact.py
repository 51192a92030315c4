"""Exact completion: recovery, what the pattern determines, and the certificate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dyads
from dyads._base.progress import Meter
from dyads._completion import certify
from dyads._completion.observed import Observed
from dyads._data.cells import present_cells
from support.matrices import of_rank, rng, with_gaps, with_spectrum

M = of_rank(0, 40, 30, 2)
X = with_gaps(M, 0.5)
ROW, COLUMN = np.indices(M.shape)


def complete(*arguments, holdout=0, **options):
    return dyads.complete(*arguments, holdout=holdout, **options)


def error(fit, truth):
    return np.abs(fit.to_array() - truth).max() / np.abs(truth).max()


def sampled(truth, rank, oversampling):
    """So many times the degrees of freedom, with more than `rank` cells in each line."""
    n, order = len(truth), rng(1).random(truth.shape)
    for shift in range(rank + 1):
        order[np.arange(n), np.roll(np.arange(n), shift)] = -1
    seen = order < np.sort(order, axis=None)[int(oversampling * rank * (2 * n - rank))]
    return np.where(seen, truth, np.nan)


@pytest.mark.parametrize(("condition", "oversampling"), [(10, 1.4), (1e5, 1.6)])
def test_recovery_near_the_information_limit(condition, oversampling):
    truth = with_spectrum(0, 200, 200, np.geomspace(condition, 1, 4))
    fit = complete(sampled(truth, 4, oversampling), 4, shrink=False)
    assert error(fit, truth) < 1e-10
    assert (fit.certificate.status, fit.identifiable) == ("optimal", True)


@pytest.mark.parametrize(
    ("truth", "rank"),
    [
        (M, 2),
        (M.T, 2),
        (M + 1e6, 3),
        (M * np.logspace(-3, 3, 30), 2),
        (M * 1e200, 2),
        (M * 1e-200, 2),
        (np.full((9, 7), 3.0), 1),
    ],
)
def test_exact_data_comes_back_exact_with_no_settings(truth, rank):
    fit = complete(with_gaps(truth, 0.4))
    assert (fit.rank, fit.shrink, fit.certificate.status) == (rank, False, "optimal")
    assert error(fit, truth) < 1e-11


def test_float32_gives_float32():
    fit = complete(X.astype(np.float32))
    assert fit.left.dtype == fit.filled().dtype == fit.predict([0], [0]).dtype == np.float32
    assert (fit.rank, fit.certificate.status) == (2, "optimal")
    assert error(fit, M) < 1e-6


def test_a_rank_that_is_too_high_is_lowered():
    fit = complete(X, 4, shrink=False)
    assert fit.rank == 2
    assert error(fit, M) < 1e-12
    assert "Rank 2 already fits exactly" in fit.notes[0]


def test_a_column_of_totals_gives_back_single_gaps():
    parts = rng(2).normal(10, 1, (80, 4))
    truth = np.c_[parts, parts.sum(axis=1)]
    gappy = with_gaps(truth, 0.15)
    with pytest.warns(dyads.DataWarning, match="undetermined"):
        fit = complete(gappy)
    several = np.isnan(gappy).sum(axis=1) > 1
    assert_array_equal(fit.undetermined_rows, np.flatnonzero(several))
    assert_allclose(fit.filled()[~several], truth[~several], rtol=1e-10)


PATTERNS = {
    "blocks that share two rows": (ROW < 22) & (COLUMN < 15) | (ROW >= 20) & (COLUMN >= 15),
    "band": abs(ROW * 0.75 - COLUMN) < 4,
    "two edges": (ROW < 3) | (COLUMN < 3),
    "staircase": (ROW // 8 == COLUMN // 6) | ((ROW - 3) // 8 == COLUMN // 6),
}


@pytest.mark.parametrize("seen", PATTERNS.values(), ids=PATTERNS)
def test_patterns_in_clumps(seen):
    fit = complete(np.where(seen, M, np.nan))
    assert (fit.rank, fit.identifiable) == (2, True)
    assert error(fit, M) < 1e-10


def test_lines_with_too_few_cells_are_named_and_the_rest_is_right():
    gappy = X.copy()
    gappy[7], gappy[11], gappy[:, 4] = np.nan, np.nan, np.nan
    gappy[11, 0], gappy[3, 4] = M[11, 0], M[3, 4]
    with pytest.warns(dyads.DataWarning, match=r"2 rows \(7, 11\) and 1 column \(4\)"):
        fit = complete(gappy, 2, shrink=False)
    assert (list(fit.undetermined_rows), list(fit.undetermined_columns)) == ([7, 11], [4])
    assert fit.identifiable is False
    sure = ~np.isin(ROW, [7, 11]) & (COLUMN != 4)
    assert_allclose(fit.to_array()[sure], M[sure], atol=1e-10)
    lower, upper = fit.interval(ROW, COLUMN, 0.999)
    assert np.all((lower < M) & (upper > M))
    assert np.max((upper - lower)[sure]) < 1e-8


def test_a_line_that_rests_on_an_undetermined_one_is_undetermined():
    gappy = M.copy()
    gappy[0, 2:], gappy[1:, 0] = np.nan, np.nan  # row 0 has two cells, but one is all of column 0
    with pytest.warns(dyads.DataWarning):
        fit = complete(gappy, 2, shrink=False)
    assert (list(fit.undetermined_rows), list(fit.undetermined_columns)) == ([0], [0])


def test_cells_in_columns_that_repeat_each_other_count_once():
    gappy = np.c_[M, 2 * M[:, 0]]
    gappy[5, 1:-1] = np.nan
    with pytest.warns(dyads.DataWarning, match=r"1 row \(5\)"):
        assert complete(gappy, 2, shrink=False).identifiable is False


def test_a_disconnected_pattern_is_right_within_its_blocks():
    seen = (ROW < 24) == (COLUMN < 18)
    with pytest.warns(dyads.DataWarning, match="disconnected"):
        fit = complete(with_gaps(np.where(seen, M, np.nan), 0.2))
    assert (fit.rank, fit.identifiable) == (2, False)
    assert_array_equal(fit.undetermined_rows, np.arange(24, 40))
    assert_array_equal(fit.undetermined_columns, np.arange(18, 30))
    assert_allclose(fit.to_array()[seen], M[seen], atol=1e-10)
    lower, upper = fit.interval(ROW[~seen], COLUMN[~seen])
    assert np.mean((lower < M[~seen]) & (M[~seen] < upper)) > 0.8


def jacobian_lacks(seen, rank):
    """How far the Jacobian at a random point is from full rank, by a dense SVD."""
    (m, n), g = seen.shape, rng(0)
    U, V = g.normal(size=(m, rank)), g.normal(size=(n, rank))
    J = [
        np.r_[np.kron(np.eye(m)[i], V[j]), np.kron(np.eye(n)[j], U[i])]
        for i, j in np.argwhere(seen)
    ]
    return rank * (m + n - rank) - np.linalg.matrix_rank(J)


@pytest.mark.filterwarnings("ignore::dyads.DataWarning")
@pytest.mark.parametrize("seed", range(8))
def test_identifiable_agrees_with_the_rank_of_the_jacobian(seed):
    shared, (row, column) = seed % 4, np.indices((14, 12))
    seen = (row < 7 + shared) & (column < 6) | (row >= 7) & (column >= 6)
    seen &= rng(seed).random(seen.shape) > 0.1
    fit = complete(np.where(seen, of_rank(seed, 14, 12, 2), np.nan), 2, shrink=False)
    assert fit.certificate.status == "optimal"
    assert fit.identifiable is bool(jacobian_lacks(seen, 2) == 0)


def test_fewer_cells_than_degrees_of_freedom():
    gappy = np.where(np.eye(4) + np.eye(4, k=1) + np.eye(4, k=-3), M[:4, :4], np.nan)
    with pytest.warns(dyads.DataWarning, match="12 degrees of freedom, and 8 cells"):
        assert complete(gappy, 2, shrink=False).identifiable is False


def test_a_table_with_no_gaps_gets_its_truncated_svd():
    noisy = of_rank(3, 20, 12, 3, 0.3)
    U, s, Vt = np.linalg.svd(noisy, full_matrices=False)
    fit = complete(noisy, 2, shrink=False)
    assert_allclose(fit.to_array(), U[:, :2] * s[:2] @ Vt[:2], atol=1e-6)
    assert_allclose(fit.certificate.objective, s[2:] @ s[2:])


@pytest.mark.parametrize("offset", [0, 1e4])
def test_a_noisy_fit_is_stationary_and_claims_no_more(offset):
    gappy = with_gaps(of_rank(4, 40, 30, 2, 1e-3), 0.4) + offset
    fit = complete(gappy, 2 + bool(offset), shrink=False)
    R = np.nan_to_num(gappy - fit.to_array())
    P, Q = np.linalg.qr(fit.left)[0], np.linalg.qr(fit.right.T)[0]
    slope = np.hypot(np.linalg.norm(R @ Q), np.linalg.norm(P.T @ R))
    assert fit.certificate.status == "converged"
    assert slope < 1e-8 * np.nanstd(gappy) * np.sqrt(np.sum(~np.isnan(gappy)))
    assert_allclose(fit.certificate.objective, np.sum(R**2))


def test_the_certificate_rejects_spoiled_answers():
    data, fit = Observed.of(present_cells(X), Meter()), complete(X)
    goal, U, V = certify.ResidualGoal.of(data, 1e-8, X.dtype), fit.left, fit.right.T

    def status(U, V, rank=2):
        return certify.least_squares(data, U, V, rank, goal, 1.0).status

    assert status(U, V) == "optimal"
    assert status(U * (1 + 1e-6), V) == "unfinished"
    assert status(U * np.nan, V) == "unfinished"
    best = complete(X, 1, shrink=False)
    assert status(best.left, best.right.T, rank=1) == "converged"
    assert status(best.left, best.right.T, rank=2) == "unfinished"  # a saddle of the wider problem


@pytest.mark.parametrize("shrink", [False, True, "auto"])
def test_running_out_of_passes_is_said(shrink):
    with pytest.warns(dyads.ConvergenceWarning, match="the passes ran out"):
        fit = complete(
            with_gaps(M + rng(5).normal(size=M.shape), 0.3), 2, shrink=shrink, max_passes=30
        )
    assert fit.certificate.status == "unfinished"
    assert fit.identifiable is not True


def test_new_rows_are_completed_exactly():
    fit = complete(X[:30], 2, shrink=False)
    assert_allclose(fit.transform(X[30:]), M[30:], atol=1e-10)
    with pytest.warns(dyads.DataWarning, match="1 new row undetermined"):
        blank = fit.transform(np.full((1, 30), np.nan))
    assert_allclose(blank[0], M[:30].mean(axis=0), atol=1e-10)


def test_held_out_cells_of_exact_data():
    fit = complete(X, holdout=0.1)
    assert fit.held_out_cells > 30
    assert fit.held_out_error < 1e-12 < 1 < min(fit.offsets_error, fit.column_means_error)


def test_cells_that_just_determine_the_given_rank():
    fit = dyads.complete([[1, 2, 3], [2, np.nan, np.nan], [3, np.nan, np.nan]], 1)
    assert_allclose(fit.filled(), np.outer([1, 2, 3], [1, 2, 3]))
    assert any("none can check" in note for note in fit.notes)
    assert np.ptp(fit.interval([1], [1])) > 1


@pytest.mark.filterwarnings("ignore::dyads.DataWarning")
@pytest.mark.parametrize(("seed", "decimals"), [(1, 6), (2, 7), (3, 5), (4, 6)])
def test_rounding_is_not_taken_for_more_dyads(seed, decimals):
    table = with_gaps(of_rank(seed, 12, 8, 2).round(decimals), 0.15)
    assert dyads.complete(table, holdout=0).rank == 2


def test_rounding_near_the_tolerance_is_not_fitted_away():
    random = rng(2)
    table = (random.normal(size=(12, 2)) @ random.normal(size=(2, 8))).round(7)
    table[random.random(table.shape) < 0.15] = np.nan
    assert dyads.complete(table, holdout=0).rank == 2
