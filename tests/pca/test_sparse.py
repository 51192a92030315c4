"""Sparse components and their certificate, against enumeration."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import dyads
from dyads._pca.sparse import fit as sparse_fit
from dyads._pca.sparse import gram, search
from dyads._pca.sparse.local import evaluated
from support.commands import command
from support.matrices import rng, with_gaps

TABLES = {
    "noise": lambda g, m, n: g.normal(size=(m, n)),
    "factors": lambda g, m, n: (
        g.normal(size=(m, 2)) @ g.normal(size=(2, n)) + g.normal(size=(m, n))
    ),
    "units": lambda g, m, n: g.normal(size=(m, n)).cumsum(axis=1) * g.lognormal(0, 1, n),
    "copies": lambda g, m, n: g.integers(-2, 3, (m, 4))[:, g.integers(4, size=n)] * 1.0,
}


def best_value(C, size):
    S = np.array(list(combinations(range(len(C)), size)))
    return np.linalg.eigvalsh(C[S[:, :, None], S[:, None]])[:, -1].max()


def check(X, fit, size, weights=None):
    """Each component against every support, in what the earlier ones leave."""
    C = np.cov(X.astype(float).T, aweights=weights, bias=True) * len(X) / (len(X) - 1)
    C /= np.outer(fit.scale, fit.scale.astype(float))
    total, shortfall, proof = np.trace(C), 0, fit.certificate
    for v, variance in zip(fit.components.astype(float), fit.variances, strict=True):
        assert np.count_nonzero(v) <= size
        v /= np.linalg.norm(v)
        assert variance == pytest.approx(v @ C @ v, abs=proof.tolerance * total)
        shortfall += best_value(C, size) - v @ C @ v
        C = (P := np.eye(len(C)) - np.outer(v, v)) @ C @ P
    rounding = total * (1e-6 if X.dtype == np.float32 else 1e-12)
    assert proof.objective == pytest.approx(np.trace(C), abs=rounding)
    assert shortfall <= proof.objective - proof.lower_bound + 1e-12 * total
    if proof.status == "optimal":
        assert shortfall <= proof.tolerance * proof.objective + rounding


def poor_start(G, size, hints, deadline):
    return evaluated(G, np.arange(size)), np.inf


@pytest.mark.parametrize("seed", range(48))
def test_the_tree_finds_and_proves_the_best_support(seed, monkeypatch):
    g = rng(seed)
    m, n = g.choice([6, 40]), g.integers(5, 13)
    X, size = list(TABLES.values())[seed % 4](g, m, n), int(g.integers(1, n + 1))
    X = (X * 10.0 ** g.choice([0, -8, 8])).astype(g.choice(["f8", "f8", "f4"]))
    weights = g.uniform(1, 3, m) if seed % 5 == 0 else None
    monkeypatch.setattr(search, "best_found", poor_start)
    monkeypatch.setattr(search, "climbed", lambda G, support, *_: evaluated(G, support))
    monkeypatch.setattr(search, "_MANY_COLUMNS", seed % 3 * 100)
    options = {"nonzeros": size, "scale": seed % 7 < 3, "weights": weights}
    fit = dyads.pca(X, 2, tol=1e-3 if X.dtype == np.float32 else None, **options)
    assert fit.certificate.status == "optimal"
    check(X, fit, size, weights)


@pytest.mark.filterwarnings("ignore::dyads.ConvergenceWarning")
@pytest.mark.parametrize(("limit", "status"), [(0, "converged"), (1e-9, "unfinished")])
def test_without_time_the_gap_is_true(limit, status, monkeypatch):
    monkeypatch.setattr(search, "best_found", poor_start)
    fit = dyads.pca(X := rng(0).normal(size=(30, 12)), 1, nonzeros=4, time_limit=limit)
    assert fit.certificate.status == status
    check(X, fit, 4)


@pytest.mark.filterwarnings("ignore::dyads.ConvergenceWarning")
@pytest.mark.parametrize("spoil", [np.flip, lambda V: V + 1e-3 * (V != 0), lambda V: V + 1e-9])
def test_a_spoiled_answer_is_not_certified(spoil, monkeypatch):
    def spoiled(*arguments, find=sparse_fit._components):
        V, *rest = find(*arguments)
        return spoil(V), *rest

    monkeypatch.setattr(sparse_fit, "_components", spoiled)
    fit = dyads.pca(TABLES["factors"](rng(1), 40, 9), 1, nonzeros=3)
    assert fit.certificate.status == "unfinished"


@pytest.mark.parametrize("rows", [12, 200])
def test_a_table_too_wide_for_its_gram_matrix(rows, monkeypatch):
    X = TABLES["factors"](rng(2), rows, 40) * 0.8 ** np.arange(40)
    monkeypatch.setattr(gram, "_MOST_FORMED", 25)
    monkeypatch.setattr(search, "_MANY_COLUMNS", 25)
    fit = dyads.pca(sp.csr_array(X), 2, nonzeros=3)
    assert fit.certificate.status == "optimal"
    check(X, fit, 3)
    with pytest.warns(dyads.ConvergenceWarning, match="out of reach"):
        fit = dyads.pca(X, 1, nonzeros=3, scale=True)
    check(X, fit, 3)


def test_overlapping_components_add_up_and_apply():
    X = TABLES["factors"](rng(3), 50, 6)
    fit, centred = dyads.pca(X, 3, nonzeros=4), X - X.mean(axis=0)
    assert_allclose(fit.transform(X), fit.scores, atol=1e-12)
    assert_allclose(np.sum((X - fit.inverse_transform(fit.scores)) ** 2, axis=1), fit.residual)
    assert_allclose(fit.variance_ratio.sum(), 1 - fit.residual.sum() / np.sum(centred**2))
    precision = np.linalg.inv(np.cov(fit.scores.T))
    assert_allclose(fit.t_squared, np.sum(fit.scores @ precision * fit.scores, axis=1))
    assert dyads.pca(with_gaps(X, 0.1), 1, nonzeros=2).certificate.status == "converged"


def test_the_command(tmp_path):
    X = pd.DataFrame(TABLES["factors"](rng(4), 30, 5), columns=list("abcde"))
    X.to_csv(tmp_path / "t.csv", index=False)
    printed = command("pca", tmp_path / "t.csv", "-k1", "--nonzeros", 2, "--time-limit", 5)
    assert_allclose(printed["components"], dyads.pca(X, 1, nonzeros=2).components)


@pytest.mark.parametrize(
    "options",
    [{"nonzeros": 0}, {"time_limit": -1}, {"rotation": "varimax"}, {"robust": True}],
    ids=str,
)
def test_what_is_refused(options):
    with pytest.raises(dyads.InputError, match=next(iter(options))):
        dyads.pca(np.eye(4), 2, **{"nonzeros": 2, **options})


def test_columns_beside_a_huge_one_do_not_pass_for_rounding():
    X = np.random.default_rng(0).normal(size=(50, 6)) * [1e8, 1, 1, 1, 1, 1]
    with pytest.warns(dyads.ConvergenceWarning):
        assert dyads.pca(X, 2, nonzeros=2).certificate.status != "optimal"
