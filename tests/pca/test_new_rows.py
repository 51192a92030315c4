"""Outlying rows among new ones, and whose scores `annotate` writes."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import dyads
from support.commands import command
from support.matrices import rng


def factor_rows(m, n):
    g = rng(0)
    return g.normal(size=(m, 3)) @ g.normal(size=(3, n)) + 0.3 * g.normal(size=(m, n)) + 50


@pytest.mark.parametrize(("m", "n"), [(300, 12), (40, 400)])
@pytest.mark.parametrize("form", [np.asarray, np.float32, sp.csr_array])
def test_few_new_rows_are_outlying_but_the_spoiled_ones(m, n, form):
    X = factor_rows(m + 500, n)
    X[m, 0] += 20
    X[m + 1] = 50 + 30 * (X[m + 1] - 50)
    flags = dyads.pca(X[:m].astype((new := form(X[m:])).dtype), 3).is_outlying(new)
    assert flags[:2].all()
    assert flags.mean() < 0.05


@pytest.mark.parametrize(
    "options", [{}, {"rotation": "promax", "whiten": True}, {"nonzeros": 4}, {"robust": True}]
)
def test_apply_measures_rows_as_the_fit_did(tmp_path, options):
    frame = pd.DataFrame(factor_rows(80, 6), columns=list("abcdef"))
    fit = dyads.pca(frame, 2, scale=True, **options)
    dyads.save(fit, tmp_path / "model.npz", rows=False)
    frame.loc[80], frame.loc[81] = [90, 50, np.nan, 50, 50, 50], np.nan
    frame.assign(name=[f"r{i}" for i in range(82)]).to_csv(tmp_path / "new.csv", index=False)
    printed = command(
        "apply", tmp_path / "model.npz", tmp_path / "new.csv", "--out", tmp_path / "o"
    )
    assert "outlying: 'r80'" in printed["finding"]
    found = pd.read_csv(tmp_path / "o" / "outliers.csv")
    assert_allclose(found.t_squared[:80], fit.t_squared, rtol=1e-6)
    assert_allclose(found.residual[:80], fit.residual, rtol=1e-6)
    assert found.outlying[80:].tolist() == [True, False]


def cells(seed):
    data = anndata.AnnData(rng(seed).poisson(3, (40, 8)).astype(float))
    data.var_names = list("abcdefgh")
    return data


def test_other_cells_with_the_same_numbers_are_projected():
    fit, others = dyads.pca(cells(0), 2), cells(1)
    fit.annotate(others)
    assert_allclose(others.obsm["X_pca"], (others.X - fit.mean) @ fit.components.T)


def test_a_fit_to_a_layer_writes_its_own_scores():
    fit = dyads.pca(logs := np.log1p((data := cells(0)).X), 2)
    with pytest.raises(dyads.InputError, match="as a layer"):
        fit.annotate(data)
    data.layers["logs"] = logs
    fit.annotate(data)
    assert_allclose(data.obsm["X_pca"], fit.scores)


def test_measurements_of_cells_are_supplementary_numbers():
    data, counts = cells(0), np.arange(40) % 20
    data.obs = data.obs.assign(depth=data.X.mean(1), genes=counts, well=pd.Categorical(counts))
    fit = dyads.pca(data, 1, supplementary=["depth", "genes", "well"])
    assert fit.supplementary_names[:4] == ("depth", "genes", "well", "well=0")
    expected = np.corrcoef([fit.scores[:, 0], data.obs.depth, counts])[0, 1:]
    assert_allclose(fit.supplementary[:2, 0], expected)


def test_a_file_keeps_its_flags_without_a_gene_and_the_order_of_its_levels(tmp_path):
    (data := cells(0)).var["highly_variable"] = np.arange(8) < 4
    data.obs["dose"] = pd.Categorical(["low", "high"] * 20, ["low", "high"])
    data.write_h5ad(tmp_path / "cells.h5ad")
    fit = dyads.pca(dyads.read(tmp_path / "cells.h5ad", exclude=["b"]), 2, supplementary="dose")
    assert fit.column_names == ("a", "c", "d")
    assert fit.level_names == ("dose=low", "dose=high")
