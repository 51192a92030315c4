"""How a path chooses: size 0, groups of dummies, the tuned ridge, and the folds."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.linear_model import LassoCV, Ridge

import dyads
from support.matrices import rng
from support.subsets import Case, correlated, use_trees, weaken


def factors(seed):
    """A few numbers and factors, weak ones among them; the last factor may lie within the first."""
    g = rng(seed)
    n, p = int(g.choice([30, 60, 200])), int(g.integers(2, 6))
    X = correlated(g, n, p, 0.5)
    data = pd.DataFrame(X, columns=[f"x{j}" for j in range(p)])
    y, units = X @ (g.normal(size=p) * 3 / n**0.5) + g.normal(size=n), [(j,) for j in range(p)]
    codes = [g.permutation(np.arange(n) % levels) for levels in g.choice([3, 4, 6, 14], 3)]
    codes.append(codes[0] // 2 if g.random() < 0.5 else g.permutation(np.arange(n) % 3))
    for name, own in zip("abcd", codes, strict=True):
        data[name] = [f"{name}{level:02}" for level in own]
        dummies = pd.get_dummies(data[name], drop_first=True).to_numpy(float)
        units.append(tuple(range(X.shape[1], X.shape[1] + dummies.shape[1])))
        X, y = np.c_[X, dummies], y + g.choice([0, 0.5]) * g.normal(size=14)[own]
    options = {"group_dummies": True, "positive": g.random() < 0.2, "n_best": int(g.choice([1, 2]))}
    if g.random() < 0.3:
        options["force"] = list(units[g.choice([0, -1])])
    return Case(correlated, data, X, y, int(g.choice([3, len(units)])), units, options)


@pytest.mark.parametrize("seed", range(9))
def test_each_criterion_reaches_its_minimum_over_all_groups(seed, monkeypatch):
    case = factors(seed)
    if seed % 2:
        use_trees(monkeypatch, seed)
    if seed % 4 > 1:
        weaken(monkeypatch, seed)
    path = dyads.subset_path(case.data, case.y, case.k, **case.options)
    forced, n = int("force" in case.options), len(case.y)
    sizes, subsets = zip(
        *((k, s) for k in range(forced, case.k + 1) for s in case.subsets(k)), strict=True
    )
    (rss, rank), sizes = case.fits(subsets), np.array(sizes)
    spare = np.where(rank < n - 1, n - 1 - rank, np.nan)
    choices = np.log([math.comb(len(case.units) - forced, k - forced) for k in sizes])
    deviance = n * np.log(rss + 1e-300) + 0 * spare
    figures = {
        "aic": deviance + 2 * rank,
        "bic": deviance + math.log(n) * rank,
        "adjusted_r2": np.log(rss / spare + 1e-300),
    }
    whole, _, top, _ = np.linalg.lstsq(A := np.c_[np.ones(n), case.X], case.y)
    if top < n:
        figures["cp"] = rss * (n - top) / np.sum((case.y - A @ whole) ** 2) + 2 * rank
    if (
        rank.max() == case.X.shape[1]
    ):  # else a term that adds nothing may lower the count of choices
        figures["ebic"] = figures["bic"] + 2 * choices
    for name, values in figures.items():
        own = values[subsets.index(tuple(path.best(name).support))]
        assert own <= np.nanmin(values) + 1e-6, name
    assert path.certificate.status == "optimal"
    for fit in path.other_fits if rank.max() == case.X.shape[1] else ():
        own = subsets.index(tuple(fit.support))
        least = rss[(sizes == fit.k) & (rank <= rank[own])].min()
        assert (fit.rss, fit.certificate.status) == (pytest.approx(least), "optimal")
        assert fit.certificate.lower_bound <= least * (1 + 1e-9)


@pytest.mark.parametrize("criterion", ["bic", "aic", "cp", "cv"])
def test_a_factor_of_noise_hides_no_real_column(criterion, tmp_path):
    g = rng(0)
    data = pd.DataFrame(g.normal(size=(300, 3)), columns=["a", "b", "c"])
    y = data @ [1, 0.3, 0.3] + g.normal(size=300)
    data["state"] = [f"s{i}" for i in g.integers(0, 50, 300)]
    path = dyads.subset_path(data, y, group_dummies=True, criterion=criterion, folds=4)
    assert "state=s1" in path.fits[2].support_names  # by RSS alone
    dyads.save(path, tmp_path / "m.npz", rows=False)
    for one in path, dyads.load(tmp_path / "m.npz"):
        assert one.support_names == one.best().support_names == ("a", "b", "c")
        assert one.best("ebic").support_names == ("a", "b", "c")
        assert one.tables()["path"].loc[3, "columns"] == "a, b, c"


def test_columns_within_a_factor_are_found_beyond_the_size_that_spans_them():
    g = rng(1)
    state, traits = np.arange(400) % 40, g.normal(size=(40, 3))
    data = pd.DataFrame(traits[state], columns=["a", "b", "c"]).assign(
        state=[*map("s{}".format, state)]
    )
    path = dyads.subset_path(data, traits[state].sum(1) + g.normal(size=400), group_dummies=True)
    assert (path.support_names, path.certificate.status) == (("a", "b", "c"), "optimal")


@pytest.mark.parametrize("options", [{}, {"criterion": "cv"}, {"criterion": "aic"}])
def test_noise_gets_no_column(options, tmp_path):
    g = rng(6)
    X, y = g.normal(size=(200, 4)), 3 + g.normal(size=200)
    path = dyads.subset_path(X, y, **options)
    assert (path.k, path.fits[0].k, path.best().r2) == (0, 1, 0)
    assert "no column at all" in str(path)
    assert not path.selection_frequency.any()
    dyads.save(path, tmp_path / "m.npz")
    assert_allclose(dyads.load(tmp_path / "m.npz").predict(X), y.mean())
    assert dyads.subset_path(X, y, force=[2], **options).k == 1


def test_the_frequency_counts_the_folds(tmp_path):
    g = rng(2)
    X = correlated(g, 14, 5, 0.99)
    y = X[:, 1] + X[:, 3] + g.normal(size=14)
    for criterion in "bic", "cv":
        path = dyads.subset_path(X, y, 3, criterion=criterion, folds=14)
        left_out = [(np.delete(X, i, 0), np.delete(y, i)) for i in range(14)]
        expected = np.mean([dyads.best_subset(*x, path.k).coef != 0 for x in left_out], axis=0)
        assert (expected % 1).any()
        assert_allclose(path.selection_frequency, expected)
    dyads.save(path, tmp_path / "m.npz")
    assert_allclose(dyads.load(tmp_path / "m.npz").selection_frequency, expected)
    assert path.tables()["selection"]["frequency"][0] == expected.max()


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_the_errors_of_a_tuned_ridge_are_those_of_forward_selection(store):
    g = rng(3)
    X, weights = 2 + g.normal(size=(8, 34)), g.lognormal(size=8)
    y, errors = X[:, :6].sum(axis=1), np.zeros(3)
    path = dyads.subset_path(store(X), y, 3, ridge="auto", folds=8, weights=weights, force=[9])
    for (i,) in combinations(range(8), 1):
        w, rest, held = np.delete(weights, i), np.delete(np.c_[X, y], i, 0), [9]
        w = w / w.mean()
        case = Case(
            None, None, rest[:, :-1], rest[:, -1], 0, [], {"ridge": path.ridge, "weights": w}
        )
        for size in range(3):
            peer = Ridge(path.ridge).fit(case.X[:, held], case.y, w)
            errors[size] += weights[i] * (y[i] - peer.predict(X[[i]][:, held])[0]) ** 2
            larger = [[*held, j] for j in range(34) if j not in held]
            held = larger[case.objectives(larger)[0].argmin()]
    assert_allclose(path.cv, errors / weights.sum())
    assert path.k == errors.argmin() + 1


def test_a_tuned_ridge_predicts_about_as_well_as_the_lasso():
    g = rng(4)
    X = correlated(g, 600, 150, 0.5)
    y = X[:, ::6].sum(axis=1) + 2 * g.normal(size=600)
    old, new = (X[:70], y[:70]), slice(70, None)
    tuned, lasso = dyads.subset_path(*old, ridge="auto"), LassoCV(tol=1e-2).fit(*old)
    errors = [np.mean((fit.predict(X[new]) - y[new]) ** 2) for fit in (tuned, lasso)]
    assert errors[0] < 1.2 * errors[1]
    assert tuned.sizes[-1] > 70 / math.log(150)
    assert (tuned.criterion, tuned.best().ridge) == ("cv", tuned.ridge)
    scaled = dyads.subset_path(1e3 * old[0], 1e-5 * old[1], ridge="auto")
    assert (scaled.ridge, list(scaled.support)) == (
        pytest.approx(1e6 * tuned.ridge),
        list(tuned.support),
    )


@pytest.mark.parametrize("options", [{}, {"group_dummies": True}, {"positive": True}])
def test_a_tuned_ridge_on_few_columns_has_its_proof(options):
    case = factors(3)
    options = options | {"ridge": "auto"}
    path = dyads.subset_path(case.data, case.y, 3, folds=3, **options)
    fixed = dyads.best_subset(case.data, case.y, 2, **options)
    assert path.certificate.status == fixed.certificate.status == "optimal"
    again = dyads.best_subset(case.data, case.y, 2, **options | {"ridge": fixed.ridge})
    assert_allclose(again.coef, fixed.coef)


def test_a_tuned_path_keeps_copies_and_survives_a_fold_without_columns():
    g = rng(5)
    X = np.tile(g.normal(size=(30, 12)), 3)
    assert len(dyads.subset_path(X, X[:, 0] + g.normal(size=30), 36, ridge="auto").cv) >= 12
    assert dyads.subset_path(np.eye(30)[:, :1], np.arange(30), ridge="auto").ridge == 0


def test_groups_do_not_use_up_the_rows_of_wide_data():
    g = rng(7)
    data = pd.DataFrame(g.normal(size=(40, 6)), columns=list("abcdef"))
    y = 2 * data.a + g.normal(size=40)
    for name in "uv":
        data[name] = [f"{name}{level}" for level in g.permutation(np.arange(40) % 18)]
    path = dyads.subset_path(data, y, group_dummies=True)
    assert path.support_names == ("a",)
    assert any("over 26 coefficients" in note for note in path.notes)


@pytest.mark.parametrize(
    ("rows", "columns", "true"), [(1500, 90, 47), (700, 900, 36), (400, 90, 5)]
)
def test_a_default_path_goes_on_while_columns_clearly_gain(rows, columns, true):
    g = np.random.default_rng(0)
    X = g.normal(size=(rows, columns))
    path = dyads.subset_path(X, X[:, :true].sum(1) + g.normal(size=rows), time_limit=0)
    assert set(range(true)) <= set(path.support)
    assert path.k <= true + 2
    assert len(path.fits) == 30 if true < 30 else true < len(path.fits) <= true + 15
