"""Categories, supplementary columns, AnnData, and the pictures that show them."""

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import dyads
from dyads._data import schema
from support.commands import command
from support.matrices import rng

_t = rng(0).normal(size=(2, 90))
FRAME = pd.DataFrame(
    {
        "x": _t[0] + 100,
        "size": np.array(["S", "M", "L"])[np.digitize(_t[0] + _t[1] / 2, [-0.5, 1])],
        "y": 1000 * (_t[0] + rng(1).normal(size=90)),
        "shop": np.where(_t[1] > 0.3, "east", "west"),
    }
)


def textbook(frame):
    """The matrix of FAMD, whose Gram matrix over m has the eigenvalues."""
    numbers, levels = frame.select_dtypes("number"), pd.get_dummies(frame.select_dtypes("object"))
    levels = (levels - levels.mean()) / np.sqrt(levels.mean())
    return np.c_[(numbers - numbers.mean()) / numbers.std(ddof=0), levels].astype(float)


@pytest.mark.parametrize("sparse", [False, True])
def test_famd_and_mca_have_the_textbook_values(sparse, monkeypatch):
    frame = FRAME.assign(town=[f"t{i % 15}" for i in range(90)])
    monkeypatch.setattr(schema, "_DENSE_CELLS", 1 if sparse else 10**6)
    for table, divisor in (frame, 1), (frame.select_dtypes("object"), 3):
        U, s, _ = np.linalg.svd(textbook(table) / np.sqrt(divisor * 90), full_matrices=False)
        fit = dyads.pca(table, 2, categories=True)
        assert fit.certificate.status == "optimal"
        assert_allclose(fit.variances, s[:2] ** 2)
        assert_allclose(fit.variance_ratio, s[:2] ** 2 / (s @ s))
        assert_allclose(np.abs(fit.scores), np.abs(U[:, :2] * s[:2]) * 89**0.5, atol=1e-9)
        assert_allclose(fit.transform(pl.DataFrame(table.to_dict("list"))[:3]), fit.scores[:3])
    means = pd.DataFrame(fit.scores).groupby(frame.shop).mean()
    assert_allclose(fit.tables()["levels"].loc[["shop=east", "shop=west"]], means)


def test_codes_weights_and_gaps():
    expected = dyads.pca(FRAME, 2, categories=True)
    coded = FRAME.assign(size=FRAME["size"].map({"S": 1, "M": 2, "L": 10}), shop=FRAME.shop < "f")
    for table, codes in (coded, "size"), (coded.to_numpy(float), [1]):
        fit = dyads.pca(table, 2, categories=codes)
        assert_allclose(fit.variances, expected.variances)
        assert_allclose(fit.transform(table), fit.scores, atol=1e-9)
    times = rng(2).integers(1, 4, 90)
    repeated = dyads.pca(FRAME.loc[FRAME.index.repeat(times)], 2, categories=True)
    assert_allclose(
        dyads.pca(FRAME, 2, categories=True, weights=times).variances, repeated.variances
    )
    gappy = FRAME.assign(size=FRAME["size"].mask(FRAME.index % 20 == 0))
    fit = dyads.pca(gappy, 2, categories=True)
    assert_allclose(fit.variances, expected.variances, rtol=0.05)
    assert_allclose(fit.transform(gappy), fit.scores, atol=1e-6)


def test_the_count_for_categories():
    g = rng(3)
    noise = pd.DataFrame(g.choice(list("abcd"), (400, 6)))
    with pytest.warns(dyads.DataWarning, match="no factor"):
        dyads.pca(noise, categories=True)
    linked = noise.mask(g.random(noise.shape) < 0.5, pd.Series(g.choice(list("abc"), 400)), axis=0)
    assert dyads.pca(linked, categories=True).k == 2


def test_supplementary_columns():
    table = FRAME.assign(z=np.where(np.arange(90) % 9, _t[1], np.nan))
    fit = dyads.pca(table, 2, scale=True, supplementary=["z", "size"])
    assert_allclose(fit.scores, dyads.pca(FRAME, 2, scale=True).scores)
    scores, found = pd.DataFrame(fit.scores), fit.tables()["supplementary"]
    assert_allclose(found.loc["z"], scores.corrwith(table.z))
    assert_allclose(found.loc["size=M"], scores.corrwith(table["size"] == "M"))
    assert_allclose(
        found.loc["size"] ** 2, scores.groupby(table["size"]).transform("mean").var() / scores.var()
    )
    X = rng(4).normal(size=(20, 4))
    fit = dyads.pca(X, 2, supplementary=[1])
    assert_allclose(fit.transform(X), dyads.pca(X[:, [0, 2, 3]], 2).scores)


@pytest.mark.usefixtures("no_plots")
def test_the_command_and_its_model(tmp_path):
    (table := FRAME.assign(grade=np.arange(90) % 3)).to_csv(file := tmp_path / "t.csv", index=False)
    flags = "-k2", "--codes", "grade", "--supplementary", "y,shop", "--out", tmp_path / "fit"
    printed = command("pca", file, *flags)
    fit = dyads.pca(table, 2, categories=["grade"], supplementary=["y", "shop"])
    assert_allclose(printed["supplementary"]["y"], fit.supplementary[0])
    assert_allclose(command("apply", tmp_path / "fit/model.npz", file)["scores"], fit.scores)
    table.assign(size="XL").to_csv(file, index=False)
    assert "'XL'" in command("apply", tmp_path / "fit/model.npz", file, status=2)


def test_levels_and_measurements_in_pictures():
    fit = dyads.pca(FRAME, 2, categories=True, supplementary="y")

    def drawn(kind="scores", **options):
        return dyads.plot(fit, kind, Figure().subplots(), **options)

    for kind in "scores", "levels":
        assert "shop=east" in {text.get_text() for text in drawn(kind).texts}
    for color in "y", FRAME.y, FRAME.y.astype(str):
        assert_allclose(drawn(color=color).collections[0].get_array(), FRAME.y)
    for clusters in pd.Categorical(np.arange(90) % 15), [str(i % 15) for i in range(90)]:
        assert drawn(color=clusters).get_legend()


def test_what_is_refused():
    with pytest.raises(dyads.InputError, match="Did you mean 'shop'"):
        dyads.pca(FRAME, 1, supplementary="shops")
    with pytest.raises(dyads.InputError, match="robust cannot be combined with categories"):
        dyads.pca(FRAME, 1, robust=True, categories=True)
    with pytest.warns(dyads.DataWarning, match="No column holds categories"):
        dyads.pca(FRAME[["x", "y"]], 1, categories=True)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@pytest.mark.parametrize("genes", [list("ABCDEFGH"), list("ABBCCDEF")], ids="".join)
def test_highly_variable_genes_by_every_route(genes, tmp_path):
    X, flags = sp.csr_matrix(rng(5).poisson(1.0, (60, 8)).astype(float)), np.arange(8) % 3 > 0
    cells = anndata.AnnData(X, var=pd.DataFrame({"highly_variable": flags}, genes))
    cells.write_h5ad(file := tmp_path / "cells.h5ad")
    fit, expected = dyads.pca(cells, 2), dyads.pca(X[:, flags], 2)
    assert "highly_variable" in fit.notes[0]
    for other in fit, dyads.pca(file, 2):
        assert_allclose(other.scores, expected.scores)
    assert_allclose(command("pca", file, "-k2")["variances"], expected.variances)
    assert len(dyads.pca(cells, 2, highly_variable=False).mean) == 8
    for some in cells, cells[::-2].copy():
        fit.annotate(some)
        centred = some.X.toarray() - X.toarray().mean(axis=0)
        assert_allclose(some.obsm["X_pca"], centred @ some.varm["PCs"])
        assert not some.varm["PCs"][~flags].any()
    cells.write_h5ad(file)
    with pytest.raises(dyads.InputError, match="genes"):
        fit.annotate(cells[:, :4].copy())


def test_a_bare_model_keeps_no_supplementary_level(tmp_path):
    frame = FRAME.assign(who=["ann@example.org", *["others"] * 89])
    fit = dyads.pca(frame, 2, categories=True, supplementary=["who"])
    assert_allclose(fit.level_scores[fit.level_names.index("who=ann@example.org")], fit.scores[0])
    dyads.save(fit, tmp_path / "model.npz", rows=False)
    model = dyads.load(tmp_path / "model.npz")
    assert model.level_scores is None
    assert model.level_names == model.supplementary_names == ()
    assert_allclose(model.transform(FRAME), fit.scores, atol=1e-12)
