"""The certificate of a subset, recomputed from the returned coefficients and by enumeration."""

import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import dyads
from support.oracles import any_of, extended, quietly
from support.subsets import Case, correlated, independent


@given(st.integers(0, 2**32))
def test_what_a_subset_claims_is_true(seed):
    g = np.random.default_rng(seed)
    kind, dtype = any_of([independent, correlated], g), any_of("fd", g)
    (n, p), k = any_of([(8, 10), (12, 9), (60, 8)], g), any_of([1, 2, 4], g)
    X = (kind(g, n, p) + any_of([0, 100], g)).astype(dtype)
    y = (X[:, 0] - X[:, 1] + any_of([1, 1e-2], g) * g.normal(size=n)).astype(dtype)
    options = {"ridge": any_of([0, 0, 0.1], g), "intercept": any_of([True, False], g)}
    data, limit = any_of([np.array, np.asfortranarray, sp.csr_array], g)(X), any_of([0, 60], g)
    fit = quietly(dyads.best_subset, data, y, k, time_limit=limit, **options)

    proof, coef = fit.certificate, extended(fit.coef)
    rss = float(np.sum((y - extended(X) @ coef - fit.intercept) ** 2))
    objective = rss + options["ridge"] * float(coef @ coef)
    assert (fit.rss, proof.objective) == pytest.approx((rss, objective), rel=1e-7)
    case = Case(kind, X, X.astype(float), y.astype(float), k, [(j,) for j in range(p)], options)
    objectives = case.objectives(subsets := case.subsets(k))[0]
    swaps = objectives[[len(set(fit.support) - set(subset)) <= 1 for subset in subsets]]
    assert proof.lower_bound <= objectives.min() * (1 + 1e-8)
    assert 1 - swaps.min() / objective <= proof.error + 1e-7
    if proof.status == "optimal":
        assert 1 - objectives.min() / objective <= proof.tolerance + 1e-8
        assert not [note for note in fit.notes if "proof" in note]


@pytest.mark.parametrize("noise", [0, 1])
def test_only_a_size_without_a_proof_says_that_none_was_tried(noise):
    g = np.random.default_rng(0)
    X = g.normal(size=(30, 700))
    path = dyads.subset_path(X, X[:, :5].sum(axis=1) + noise * g.normal(size=30), 6, time_limit=1)
    for fit in path.fits:
        said = any("none was tried" in note for note in fit.notes)
        assert not (said and fit.certificate.status == "optimal")
    assert path.fits[0].certificate.status == "optimal"


@pytest.mark.parametrize("seed", range(8))
def test_the_tolerance_covers_the_swaps_that_rounding_hides(seed):
    g = np.random.default_rng(seed)
    X = g.normal(size=(40, 7))
    X[:, 1] = X[:, 0] + 1e-12 * X[:, 1]
    y = (X[:, 1] - X[:, 0]) / np.std(X[:, 1] - X[:, 0]) + 0.1 * g.normal(size=40)
    fit = quietly(dyads.best_subset, X, y, 3, intercept=False)

    def exact(columns):
        with mpmath.workdps(60):
            A, b = mpmath.matrix(X[:, sorted(columns)].tolist()), mpmath.matrix(y.tolist())
            return float(mpmath.qr_solve(A, b)[1] ** 2)

    chosen, proof = set(fit.support.tolist()), fit.certificate
    best = min(exact(chosen - {i} | {j}) for i in chosen for j in set(range(7)) - chosen)
    assert proof.status != "unfinished"
    assert best >= proof.objective * (1 - proof.tolerance)


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_covers_a_copy_that_differs_in_its_last_digit(seed):
    g = np.random.default_rng(seed)
    X = g.normal(size=(12, 4)) + 8192
    X[:, 1] = X[:, 0] + np.spacing(X[:, 0]) * g.integers(-1, 2, 12)
    y = (X[:, 0] - 8192) + (X[:, 2] - 8192) + 1e-7 * g.normal(size=12)
    fit = dyads.best_subset(X, y, 2)
    assert "copies" in " ".join(fit.notes)
    for first in 0, 1:
        rival = np.linalg.lstsq(np.c_[X[:, [first, 2]] - 8192, np.ones(12)], y)[1][0]
        assert fit.certificate.lower_bound <= rival * (1 + 1e-7)
