"""What a container declares is honoured, and labelled things are paired by label or refused."""

import pickle

import anndata
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

import dyads
from dyads.estimators import PCA, BestSubsetRegression, LinearRegression, LowRankImputer

RNG = np.random.default_rng(0)
ROWS = 61
X = pd.DataFrame(RNG.normal(size=(ROWS, 3)), columns=list("abc"))
Y = (2 * X.a + X.b + RNG.normal(size=ROWS) / 10).rename("y")
SLOPES = np.linalg.lstsq(np.c_[X, np.ones(ROWS)], Y)[0][:3]


@pytest.mark.parametrize(
    "call",
    [
        lambda: dyads.regress(X.drop(3), Y.drop(40)),
        lambda: dyads.regress(X, Y[::-1]),
        lambda: dyads.lstsq(X, Y[::-1]),
        lambda: LinearRegression().fit(X.drop(3), Y.drop(40)),
        lambda: LinearRegression().fit(X, Y, Y.abs()[::-1]),
        lambda: BestSubsetRegression(1).fit(X.drop(3), Y.drop(40)),
        lambda: dyads.best_subset(X.drop(3), Y.drop(40), 1),
        lambda: dyads.regress(dd.from_pandas(X.drop(3), 2), Y.drop(40)),
        lambda: dyads.pca(X, 1, weights=Y.abs()[::-1]),
        lambda: dyads.plot(dyads.pca(X, 2), "scores", color=(Y > 0)[::-1]),
        lambda: dyads.regress(anndata.AnnData(X.rename(str)), Y.rename(str)[::-1]),
    ],
)
def test_other_labels_are_refused(call):
    with pytest.raises(dyads.InputError, match="index"):
        call()


def test_the_same_labels_or_none_are_paired():
    order = RNG.permutation(ROWS)
    for y in Y[order], Y[order].to_numpy(), Y[order].astype("Float64").array, pd.Index(Y[order]):
        assert_allclose(dyads.regress(X.loc[order], y).coef, SLOPES)


@pytest.mark.parametrize("index", [range(ROWS), range(100, 100 + ROWS)])
def test_tables_of_rows_join_their_frame(index):
    frame = X.assign(site=[f"site {i}" for i in range(ROWS)]).set_axis(index)
    fit = dyads.pca(frame, 2)
    assert_allclose(frame.join(fit.tables()["scores"][["PC1", "PC2"]]).iloc[:, -2:], fit.scores)


def test_folds_of_a_plain_frame_pair_with_a_named_response():
    assert cross_val_score(LinearRegression(), X, Y.rename("row {}".format), cv=3).min() > 0.99


def test_the_estimators_do_not_look_under_a_mask():
    hidden = RNG.random(X.shape) < 0.05
    masked, gappy = np.ma.array(X.mask(hidden, -9999), mask=hidden), X.mask(hidden).to_numpy()
    assert_allclose(PCA(1).fit(masked).mean_, PCA(1).fit(gappy).mean_)
    assert_allclose(*(LowRankImputer().fit_transform(given) for given in (masked, gappy)))


@pytest.mark.parametrize("model", [PCA(2), LinearRegression(), BestSubsetRegression(2)], ids=repr)
def test_a_pickled_estimator_does_not_grow_with_the_rows(model):
    small = len(pickle.dumps(model.fit(X, Y)))
    content = pickle.dumps(model.fit(np.tile(X, (50, 1)), np.tile(Y, 50)))
    assert len(content) < small + 200
    uses = (getattr(m, "predict", None) or m.transform for m in (model, pickle.loads(content)))
    assert_allclose(*(use(X.to_numpy()) for use in uses))


def test_the_first_declared_category_is_the_baseline():
    arms = pd.Categorical(np.resize(["placebo", "drug"], ROWS), ["placebo", "drug"])
    doses = pd.Categorical(np.resize([5, 10, 20], ROWS), [20, 10, 5], ordered=True)
    fit = dyads.regress(X.assign(arm=arms, dose=doses), Y)
    assert fit.column_names[3:] == ("arm=drug", "dose=10", "dose=5")


def test_names_with_a_few_repeats_and_rare_remarks_are_not_predictors():
    names = [f"name {i % 55}" for i in range(ROWS)]
    remarks = ["late" if i % 20 == 0 else "wet" if i % 21 == 0 else None for i in range(ROWS)]
    assert_allclose(dyads.regress(X.assign(name=names, remark=remarks), Y).coef, SLOPES)
    declared = dyads.regress(X.assign(name=pd.Categorical(names)), Y)
    assert len(declared.coef) == 3 + 54


def test_a_fit_that_gaps_would_empty_names_the_column():
    with pytest.raises(dyads.InputError, match=r"only 10 of 61 rows.*'c'"):
        dyads.regress(X.assign(c=X.c[:10]), Y)


def test_a_fit_that_dummies_would_make_exact_names_them():
    groups = {f"g{j}": [f"x{i}" for i in RNG.permutation(ROWS) % 25] for j in range(3)}
    with pytest.raises(dyads.InputError, match=r"no degrees of freedom.*'g0'"):
        dyads.regress(X.assign(**groups), Y)


@pytest.mark.parametrize(
    ("levels", "options", "dummies"),
    [
        (["north", "south", "?"], {}, ("g=south",)),
        (["north", "south", "NA"], {}, ("g=south",)),
        (["north", "south", "NA"], {"default_missing": False}, ("g=north", "g=south")),
        (["EU", "AS", "NA"], {}, ("g=EU", "g=NA")),
    ],
)
@pytest.mark.filterwarnings("ignore::dyads.DataWarning")
def test_gaps_among_levels(levels, options, dummies, load):
    table = load(X.assign(g=np.resize(levels, ROWS), y=Y).to_csv(index=False), **options)
    assert dyads.regress(table, "y").column_names[3:] == dummies
