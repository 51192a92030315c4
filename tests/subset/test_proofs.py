"""Every optimum, bound and ranking that best subset claims, against enumeration."""

import itertools
import re

import mpmath
import numpy as np
import pytest
import scipy.linalg

import dyads
from dyads._base.shortfalls import Shortfall
from dyads._kernels import clock
from dyads._subset import search
from dyads._subset.certify import Rivals, certificate
from dyads._subset.fit import SubsetScore
from dyads._subset.heuristics import local
from dyads._subset.proofs import pairs
from support.matrices import rng
from support.subsets import Case, check, correlated, random_case, spectra, use_trees, weaken

pytestmark = pytest.mark.filterwarnings("ignore::dyads.DataWarning")
stopped_early = pytest.mark.filterwarnings("ignore::dyads.ConvergenceWarning")


def solved(case, seed, **options):
    """Single sizes and paths by turns, each checked; returns the statuses."""
    if seed % 2:
        fits = dyads.subset_path(case.data, case.y, case.k, **case.options, **options).fits
    else:
        fits = [dyads.best_subset(case.data, case.y, case.k, **case.options, **options)]
    for fit in fits:
        check(case, fit)
    return {fit.certificate.status for fit in fits}


def plain_case(X, y, k, kind=correlated, **options):
    return Case(kind, X, X, y, k, [(j,) for j in range(X.shape[1])], options)


@pytest.mark.parametrize("seed", range(21))
def test_enumeration_from_a_random_start(seed, monkeypatch):
    weaken(monkeypatch, seed)
    assert solved(random_case(seed, widest=12), seed) == {"optimal"}


@pytest.mark.parametrize("seed", range(100, 142))
def test_deletion_tree_from_a_random_start(seed, monkeypatch):
    weaken(monkeypatch, seed)
    use_trees(monkeypatch, seed)
    assert solved(random_case(seed, widest=14 if seed % 4 else 34), seed) == {"optimal"}


@pytest.mark.parametrize("seed", range(200, 221))
def test_perspective_tree_from_a_random_start(seed, monkeypatch):
    weaken(monkeypatch, seed)
    use_trees(monkeypatch, seed, dual=True)
    case = random_case(seed, ridge=True, grouped=False, widest=14 if seed % 4 else 34)
    assert solved(case, seed) == {"optimal"}


@stopped_early
@pytest.mark.parametrize("dual", [False, True])
def test_bounds_hold_wherever_the_search_is_interrupted(dual):
    statuses = []
    for seed in range(300, 328):
        with pytest.MonkeyPatch.context() as patch:
            weaken(patch, seed)
            use_trees(patch, seed, dual=dual, rounds=seed % 4)
            kind = {"ridge": True, "grouped": False} if dual else {}
            statuses += solved(random_case(seed, widest=14, **kind), seed)
    assert statuses.count("unfinished") >= 10


@pytest.mark.parametrize("seed", range(400, 421))
def test_local_search_alone_on_a_working_set(seed, monkeypatch):
    monkeypatch.setattr(search, "prepared", lambda problem, *_: problem)
    monkeypatch.setattr(local, "STAGE", 2)
    monkeypatch.setattr(local, "WORKING_TERMS", 4)
    assert "unfinished" not in solved(random_case(seed, widest=14), seed, time_limit=0)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("n_best", [1, 3])
def test_pairs_in_blocks(in_place, n_best, monkeypatch):
    """The best pair is two columns that are useless alone."""
    g = rng(1)
    X, y = g.normal(size=(20, 90)), g.normal(size=20)
    X[:, 70] = X[:, 5] + 0.01 * y + 0.001 * g.normal(size=20)
    monkeypatch.setattr(pairs, "BLOCK_CELLS", 1)
    if in_place:
        monkeypatch.setattr(search, "prepared", lambda problem, *_: problem)
    weaken(monkeypatch, 0)
    fit = dyads.best_subset(X, y, 2, n_best=n_best)
    check(plain_case(X, y, 2, n_best=n_best), fit)
    assert (list(fit.support), fit.certificate.status) == ([5, 70], "optimal")
    assert fit.certificate.method == "enumeration"


def test_a_saturated_orthogonal_design_needs_no_enumeration():
    X, effects = scipy.linalg.hadamard(64)[:, 1:], rng(5).normal(size=63)
    fit = dyads.best_subset(X, X @ effects, 20)
    assert set(fit.support) == set(np.argsort(np.abs(effects))[-20:])
    assert fit.certificate.status == "optimal"


def test_spectra():
    g = rng(2)
    X = spectra(g, 30, 36)
    assert np.diag(np.corrcoef(X.T), 1).min() > 0.9999
    y = X[:, 3] - X[:, 30] + 0.01 * g.normal(size=30)
    assert solved(plain_case(X, y, 3, spectra), 1) == {"optimal"}


def test_coefficients_of_twins_reach_the_true_minimum():
    g = rng(3)
    X, hidden = g.normal(size=(16, 5)), g.normal(size=(16, 2))
    X[:, [1, 4]] = X[:, [0, 3]] + hidden * [1e-9, 1e-7]
    y = hidden.sum(axis=1) + g.normal(size=16)
    with mpmath.workdps(50):
        A = mpmath.matrix(np.c_[np.ones(16), X].tolist())
        least = float(mpmath.qr_solve(A, mpmath.matrix(y.tolist()))[1] ** 2)
    fit = dyads.best_subset(X, y, 5)
    assert fit.certificate.status == "optimal"
    assert fit.certificate.lower_bound <= least
    assert np.sum((y - fit.predict(X)) ** 2) == pytest.approx(least, rel=1e-6)


def hard_problem():
    g = rng(4)
    return correlated(g, 120, 70, 0.5), g.normal(size=120)


def test_the_time_limit_leaves_a_gap_and_a_warning(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(clock, "now", lambda: 0.01 * next(ticks))
    with pytest.warns(dyads.ConvergenceWarning, match="time limit"):
        proof = dyads.best_subset(*hard_problem(), 20, time_limit=1).certificate
    assert proof.status == "unfinished"
    assert 0 < proof.lower_bound < 0.99 * proof.objective
    assert proof.gap == pytest.approx(1 - proof.lower_bound / proof.objective)


def test_progress_shows_the_gap_closing_until_ctrl_c(monkeypatch):
    ticks, gaps = itertools.count(), []
    monkeypatch.setattr(clock, "now", lambda: 0.3 * next(ticks))

    def listen(report):
        gaps.extend(map(float, re.findall(r"gap ([\d.]+)%", report)))
        if len(gaps) == 4:
            raise KeyboardInterrupt

    with pytest.warns(dyads.ConvergenceWarning, match="interrupted"):
        fit = dyads.best_subset(*hard_problem(), 20, time_limit=None, progress=listen)
    assert gaps == sorted(gaps, reverse=True)
    assert 100 * fit.certificate.gap == pytest.approx(gaps[-1], abs=0.01)
    assert gaps[-1] < gaps[0]


@stopped_early
def test_a_spoiled_answer_is_not_certified(monkeypatch):
    weaken(monkeypatch, 0)
    proof = dyads.best_subset(*hard_problem(), 5, time_limit=0).certificate
    assert proof.status == "unfinished"
    assert proof.error > 0.01
    assert proof.claim.startswith("A single swap")


@pytest.mark.parametrize(
    ("challenger", "bound", "gain", "status", "tolerance"),
    [
        (None, 1.0, 0.0, "optimal", 1e-8),
        (None, 0.999, 0.0, "converged", 1e-8),
        (None, 1.0, 0.01, "unfinished", 1e-8),  # a bound does not outvote a better neighbour
        (SubsetScore(1.1, (1,), 1e-5), 1.0, 0.0, "optimal", 1e-8),
        (SubsetScore(1 - 5e-6, (1,), 1e-5), 1.0, 0.0, "optimal", 3e-5),
        (SubsetScore(0.99, (1,), 1e-5), 1.0, 0.0, "converged", 1e-8),
        (SubsetScore(1.01, (1,), 0.2), 1.0, 0.0, "converged", 3e-3),
    ],
)
def test_the_status_follows_from_the_figures(challenger, bound, gain, status, tolerance):
    evidence = Rivals(0, gain, challenger, bound, Shortfall.ROUNDING, "enumeration")
    proof = certificate(SubsetScore(1.0, (0,), 1e-15), evidence, unit=1.0, tol=1e-8, passes=1)
    assert (proof.status, proof.tolerance) == (status, pytest.approx(tolerance))
    assert proof.lower_bound <= (challenger.least if challenger else bound)
