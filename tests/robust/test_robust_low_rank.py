"""Low rank with corrupted cells, and its duality gap, against planted answers and a plain loop."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import dyads
from dyads._robust import solver
from support.commands import command
from support.matrices import of_rank, rng, with_gaps


def planted(m, n, rank, size=50):
    g = rng(1)
    return of_rank(0, m, n, rank), (g.random((m, n)) < 0.05) * g.uniform(-size, size, (m, n))


def objective(A, L, penalty):
    return np.linalg.norm(L, "nuc") + penalty * np.nansum(np.abs(A - L))


def textbook(A, penalty, steps=600):
    """Alternating directions with whole SVDs and a fixed multiplier."""
    seen, A = ~np.isnan(A), np.nan_to_num(A)
    S, Y, mu = 0 * A, 0 * A, 1 / np.abs(A).mean()
    for _ in range(steps):
        U, s, Vt = np.linalg.svd(A - S + Y / mu, full_matrices=False)
        L = U * np.maximum(s - 1 / mu, 0) @ Vt
        R = A - L + Y / mu
        S = np.sign(R) * np.maximum(np.abs(R) - seen * penalty / mu, 0)
        Y += mu * (A - L - S)
    return L


@pytest.mark.parametrize(("shape", "size"), [((90, 70, 2), 1e12), ((200, 220, 3), 50)], ids=str)
def test_planted_parts_come_back_whatever_the_size_of_the_errors(shape, size):
    L, S = planted(*shape, size)
    fit = dyads.robust_low_rank(L + S)
    assert (fit.rank, fit.certificate.status) == (shape[2], "optimal")
    assert_allclose(fit.to_array(), L, atol=1e-4)
    assert_allclose(fit.outliers.toarray(), S, atol=1e-4)
    assert fit.outliers.nnz == np.count_nonzero(S)
    assert_allclose(fit.transform((L + np.roll(S, 1, 0))[:9]) @ fit.right, L[:9], atol=1e-3)


@pytest.mark.filterwarnings("ignore::dyads.DataWarning", "ignore::dyads.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(12))
def test_the_gap_is_true(seed):
    g = rng(seed)
    m, n = g.integers(1, 14, 2)
    A = (of_rank(seed, m, n, 1, g.choice([0, 0.3])) + 9 * (g.random((m, n)) < 0.1)).astype(
        "fd"[seed % 2]
    )
    A, penalty = with_gaps(A, 0.1) if seed % 3 == 0 else A, g.choice([0.2, 0.4, 0.9])
    unit = 2.0 ** g.choice([0, -70, 70])
    best = objective(A, textbook(A.astype(float), penalty), penalty) * unit
    for limit in None, 3:
        fit = dyads.robust_low_rank(A * unit, penalty=penalty, max_passes=limit)
        L, proof = fit.left.astype(float) @ fit.right, fit.certificate
        assert proof.objective == pytest.approx(objective(A * unit, L, penalty), rel=1e-9)
        assert proof.lower_bound <= best * (1 + 1e-12)
        assert limit or proof.status == "optimal"
        if proof.status == "optimal":
            assert proof.objective <= best * (1 + 2 * proof.tolerance)


@pytest.mark.parametrize("part", ["left", "outliers"])
def test_a_spoiled_answer_is_not_certified(part, monkeypatch):
    def spoiled(*arguments, rounded=solver._rounded):
        split, doubt = rounded(*arguments)
        return split._replace(**{part: getattr(split, part) * 1.001}), doubt

    monkeypatch.setattr(solver, "_rounded", spoiled)
    with pytest.warns(dyads.ConvergenceWarning):
        fit = dyads.robust_low_rank(sum(planted(50, 50, 1)), max_passes=60)
    assert fit.certificate.status == "unfinished"


def test_gaps_storage_and_the_input():
    L, S = planted(70, 60, 2)
    A = with_gaps(L + S, 0.1)
    before = A.copy()
    assert_allclose(dyads.robust_low_rank(A).to_array(), L, atol=1e-4)
    assert_allclose(A, before, rtol=0)
    fit = dyads.robust_low_rank(sp.csc_array(L + S, dtype="f4"))
    assert fit.left.dtype == fit.outliers.dtype == np.float32
    assert dyads.robust_low_rank(np.zeros((3, 4))).rank == 0


def test_the_command_its_report_and_its_model(tmp_path):
    L, S = planted(60, 50, 1)
    pd.DataFrame(L + S).add_prefix("c").to_csv(file := tmp_path / "t.csv", index=False)
    printed = command("low-rank", file, "--robust", "--out", tmp_path / "fit")
    assert (printed["rank"], printed["outlier_count"]) == (1, np.count_nonzero(S))
    cells = pd.read_csv(tmp_path / "fit/outliers.csv")
    assert_allclose(cells.outlier, S[cells.row, cells.column.str[1:].astype(int)], atol=1e-4)
    scores = command("apply", tmp_path / "fit/model.npz", file)["scores"]
    assert_allclose(scores @ dyads.load(tmp_path / "fit/model.npz").right, L, atol=1e-3)
    assert "--penalty" in command("low-rank", file, "--robust", "-k2", status=2)


@pytest.mark.parametrize(
    ("A", "options", "message"),
    [(np.eye(3) * 1j, {}, "real"), (np.eye(3), {"penalty": 0}, "penalty"), ([[np.inf]], {}, "inf")],
)
def test_bad_input_is_named(A, options, message):
    with pytest.raises(dyads.InputError, match=message):
        dyads.robust_low_rank(A, **options)


def test_a_row_with_no_values_is_pointed_out():
    A = np.outer(np.arange(20) % 3 + 2.0, np.arange(20) % 2 + 1.0)
    A[3] = np.nan
    with pytest.warns(dyads.DataWarning, match="1 row with no values, first row 3"):
        dyads.robust_low_rank(A)
