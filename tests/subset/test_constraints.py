"""Subsets without negative coefficients, against enumeration with SciPy's NNLS."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from numpy.testing import assert_allclose

import dyads
from dyads._subset import fit as subset_fit
from dyads._subset import search
from dyads._subset.heuristics import local
from support.matrices import rng
from support.oracles import quietly
from support.subsets import Case, check, correlated, random_case, use_trees, weaken

pytestmark = pytest.mark.filterwarnings("ignore::dyads.DataWarning")


@pytest.mark.parametrize("seed", range(28))
def test_what_a_positive_subset_claims_is_true(seed, monkeypatch):
    """By enumeration, by either tree, and by the local search alone."""
    way = seed % 4
    kind = {"ridge": True, "grouped": False} if way == 2 else {}
    case = random_case(seed, widest=11, **kind)
    case.options |= {"positive": True, "time_limit": 0 if way == 3 else 60}
    if way < 3:
        weaken(monkeypatch, seed)
    if way in (1, 2):
        use_trees(monkeypatch, seed, dual=way == 2)
    if seed % 5 == 0:
        monkeypatch.setattr(search, "prepared", lambda problem, *_: problem)
    if seed % 3:
        fits = [dyads.best_subset(case.data, case.y, case.k, **case.options)]
    else:
        fits = dyads.subset_path(case.data, case.y, case.k, **case.options).fits
    for fit in fits:
        check(case, fit)
        assert fit.coef.min() >= 0
        assert fit.certificate.status in ("optimal", "converged" if way == 3 else "optimal")
    if fits[-1].k < case.k:  # then no larger subset does better
        everything = sorted(set(range(case.X.shape[1])) - set(case.options.get("exclude", ())))
        least = case.objectives([everything])[0][0]
        assert fits[-1].certificate.objective <= least * (1 + 1e-5) + 1e-14 * (case.y @ case.y)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array, np.float32])
def test_the_path_ends_at_the_fit_on_all_columns(store):
    g = rng(0)
    X = correlated(g, 80, 40)
    y = X[:, :10] @ g.normal(size=10) + g.normal(size=80)
    expected = scipy.optimize.nnls(X, y)[0]
    path = dyads.subset_path(store(X), y, 40, positive=True, intercept=False)
    assert path.certificate.status == "optimal"
    assert_allclose(path.fits[-1].coef, expected, atol=1e-5)
    assert f"capped at {np.count_nonzero(expected)}" in path.notes[0]


def test_a_column_is_no_copy_of_its_negative():
    X = rng(1).normal(size=(30, 3))
    fit = dyads.best_subset(np.c_[X, -X], X[:, 0] - X[:, 1], 2, positive=True)
    assert (list(fit.support), fit.rss) == ([0, 4], 0)


def test_nothing_is_chosen_if_every_column_leans_the_wrong_way():
    X = rng(2).normal(size=(50, 3))
    for fit in (
        dyads.best_subset(X, -X.sum(1), 2, positive=True),
        dyads.subset_path(X, -X.sum(1), positive=True),
    ):
        assert (fit.k, fit.certificate.status) == (0, "optimal")


@pytest.mark.parametrize("trees", [False, True])
def test_a_dependent_column_can_stand_in_for_a_forced_one(trees, monkeypatch):
    g = rng(3)
    X = g.normal(size=(30, 8))
    X[:, 7] = -X[:, 0] - X[:, 1]
    y = X[:, 2] - 2 * X[:, 0] - X[:, 1] + X[:, 3:6].sum(axis=1) / 3 + 0.1 * g.normal(size=30)
    options = {"positive": True, "force": [0, 1]}
    weaken(monkeypatch, 0)
    if trees:
        use_trees(monkeypatch, 0)
    for k in 3, 4:
        fit = dyads.best_subset(X, y, k, **options)
        check(Case(correlated, X, X, y, k, [(j,) for j in range(8)], options), fit)
        assert (7 in fit.support, fit.certificate.status) == (True, "optimal")


def test_spoiled_answers_are_not_certified(monkeypatch):
    g = rng(4)
    X = g.normal(size=(60, 30))
    y = X @ np.resize([1.0, -2], 30)
    with monkeypatch.context() as patch:
        weaken(patch, 0)
        patch.setattr(local, "nonnegative_optimum", lambda *_: None)
        proof = quietly(dyads.best_subset, X, y, 4, positive=True, time_limit=0).certificate
        assert (proof.status, proof.error > 0.01) == ("unfinished", True)
    monkeypatch.setattr(subset_fit, "_nonnegative", lambda _, fit: fit)
    fit = quietly(dyads.best_subset, X, y, 2, positive=True, force=[1], time_limit=0)
    assert (fit.coef.min() < 0, fit.certificate.status) == (True, "unfinished")
