"""Formulas against those of statsmodels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import dyads
from support.matrices import rng


@pytest.fixture
def data():
    g = rng(0)
    columns = {name: g.uniform(1, 3, 150) for name in ("y", "x", "z")}
    columns |= {"site": g.choice([*"pqr"], 150), "kids": g.integers(0, 3, 150)}
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    "formula",
    [
        "np.log(y) ~ x * z + I(x**2) + np.sqrt(z)",
        "y ~ x * site + C(kids, Treatment(reference=1))",
        "y ~ 0 + site + C(kids)",
        "y ~ site:C(kids)",
        "y ~ x:site + kids:z",
        "y ~ site / x + (x + z + C(kids))**2",
        "y ~ I(1.0 * (site == 'q')) + I(x * ((x > 2) & (z <= 2)))",
    ],
)
def test_it_spans_what_statsmodels_does(data, formula, tmp_path):
    peer, fit = smf.ols(formula, data).fit(), dyads.regress(data, formula=formula)
    assert len(fit.coef) + fit.has_intercept == len(peer.params)
    assert_allclose([fit.r2, fit.aic], [peer.rsquared, peer.aic])
    dyads.save(fit, tmp_path / "m.npz", rows=False)
    new = pl.from_pandas(data[:9].drop(columns="y"))
    expected = peer.get_prediction(data[:9]).conf_int(obs=True)
    assert_allclose(np.c_[dyads.load(tmp_path / "m.npz").interval(new)], expected)


@pytest.mark.parametrize("baseline", ["base='q'", "Treatment('q')", "contr.treatment(base='q')"])
def test_names_and_baselines(data, baseline):
    data = data.rename(columns={"x": "floor area", "z": "lot.size"})
    fit = dyads.regress(
        data, formula=f"y ~ log(`floor area`) * C(site, {baseline}) + I(lot.size ** 2)"
    )
    logs = "log(floor area)"
    assert fit.column_names == (
        logs,
        "site=p",
        "site=r",
        "I(lot.size**2)",
        f"{logs}:site=p",
        f"{logs}:site=r",
    )
    assert_allclose(fit.test("I(lot.size ** 2) = 0").p_value, fit.p_values[3])


def test_a_dot_is_the_other_columns(data):
    fit = dyads.regress(data, formula="log(y) ~ . - z | kids")
    assert fit.column_names == ("x", "site=q", "site=r")


def test_only_the_gaps_of_its_columns_count(data):
    data.loc[0, "x"] = data.loc[1, "site"] = data.loc[2, "z"] = None
    with pytest.warns(dyads.DataWarning, match="2 rows with gaps"):
        fit = dyads.regress(data, formula="y ~ I(x > 2) * site")
    assert np.flatnonzero(np.isnan(fit.predict(data))).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ I(x + len(open('made', 'w').name))", "cannot hold"),
        ("open('made', 'w') ~ .", "cannot hold"),
        ("y ~ np.load(x)", "cannot hold"),
        ("y ~ {[a for a in x]}", "cannot hold"),
        ("y ~ C(site, open('made', 'w'))", "takes a column and a baseline"),
        ("y ~ I(x^2)", r"with \*\* for powers"),
        ("y ~ log(kids)", "is -inf at row"),
        ("y ~ log(site)", "holds text"),
        ("y ~ C(site, base='s')", "not a level"),
        ("y ~ C(x)", "No two rows share"),
        ("y ~ kid", "Did you mean 'kids'"),
        ("y ~ (x", "cannot be read"),
        ("x + z", "one response"),
        ("y ~ x | log(z)", "needs columns"),
    ],
)
def test_bad_formulas(data, formula, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(dyads.InputError, match=message):
        dyads.regress(data, formula=formula)
    assert not any(tmp_path.iterdir())


def test_a_saved_formula_is_no_program_either(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit = dyads.regress(data, formula="y ~ x")
    terms = replace(fit.predictor.terms, variables=(("x", "open('made', 'w')", False),))
    dyads.save(replace(fit, predictor=fit.predictor._replace(terms=terms)), "m.npz")
    with pytest.raises(dyads.InputError, match="cannot hold"):
        dyads.load("m.npz").predict(data)
    assert not (tmp_path / "made").exists()


def test_a_formula_may_use_the_column_of_weights():
    x, y, w = np.random.default_rng(0).uniform(1, 2, (3, 30))
    data = pd.DataFrame({"x": x, "y": y, "w": w})
    fit = dyads.regress(data, formula="log(y / w) ~ .", weights="w")
    assert_allclose(fit.coef, dyads.regress(x[:, None], np.log(y / w), weights=w).coef)


@pytest.mark.parametrize("power", ["x**2", "x^2"])
def test_a_bare_power_is_not_dropped_in_silence(power):
    with pytest.raises(dyads.InputError, match=r"write I\(x\*\*2\)"):
        dyads.regress(pd.DataFrame({"x": [1, 2, 4], "y": [1, 0, 3]}), formula=f"y ~ x + {power}")
