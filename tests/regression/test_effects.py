"""Absorbed effects against pyfixest, statsmodels and explicit dummies."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import dyads
from dyads._base.labels import Labels
from dyads._lstsq.bounds import Hints
from dyads._regression import certify
from dyads._regression.dummies import Dummies, Within
from dyads._regression.groups import grouped
from support.matrices import rng


def panel(seed=0, m=400, apart=False):
    """Unbalanced, with some workers who are seen once. `apart` makes two separate markets."""
    g = rng(seed)
    worker, year = (g.random(m) ** 2 * 90).astype(int), g.integers(2001, 2009, m)
    firm = g.integers(0, 12, m) + apart * 12 * (worker % 2)
    a, b = g.normal(size=(2, m)) + np.sin(firm)
    y = a - b + np.cos(worker) + firm / 5 + g.normal(size=m) * (1 + a**2)
    columns = {"a": a, "b": b, "y": y, "w": g.uniform(0.2, 3, m)}
    return pd.DataFrame(columns | {"worker": worker, "firm": firm, "year": year})


def with_dummies(data, effects):
    return np.hstack([data[["a", "b"]], *(pd.get_dummies(data[e], dtype=float) for e in effects)])


@pytest.mark.parametrize(
    ("effects", "errors", "weights", "apart"),
    [
        ("worker", "iid", None, False),
        ("worker + firm", "HC1", "w", False),
        ("firm + worker", "firm", "w", True),
        ("worker + firm + year", "worker + year", None, True),
        ("worker + firm^year", "firm", "w", False),
    ],
)
def test_it_matches_pyfixest(effects, errors, weights, apart):
    data, formula = panel(apart=apart), f"y ~ a + b | {effects}"
    clustered = errors not in ("iid", "HC1")
    with warnings.catch_warnings(action="ignore"):
        import pyfixest

        vcov = {"CRV1": errors} if clustered else errors
        peer = pyfixest.feols(formula, data, vcov=vcov, weights=weights)
    cluster = errors.split(" + ") if clustered else None
    fit = dyads.regress(
        data, formula=formula, weights=weights, robust=errors == "HC1", cluster=cluster
    )
    assert (fit.rows, fit.certificate.status) == (peer._N, "optimal")
    expected = np.c_[peer.coef(), peer.se(), peer.pvalue(), peer.confint()]
    assert_allclose(fit.tables()["coefficients"], expected, rtol=1e-4, atol=1e-12)
    assert_allclose(
        [fit.r2, fit.adjusted_r2, fit.within_r2], [peer._r2, peer._adj_r2, peer._r2_within], 1e-6
    )


@pytest.mark.parametrize("effects", [["worker"], ["firm", "worker"], ["year", "worker", "firm"]])
@pytest.mark.parametrize("robust", ["nonrobust", "HC3"])
def test_it_matches_statsmodels_with_dummies(effects, robust):
    data = panel(1)
    fit = dyads.regress(
        data[["a", "b", "y", "w", *effects]],
        "y",
        absorb=effects,
        weights="w",
        robust=robust == "HC3" and robust,
    )
    kept = data.iloc[fit.row_numbers]
    X, roots = with_dummies(kept, effects), np.sqrt(kept.w / kept.w.mean()).to_numpy()
    with warnings.catch_warnings(action="ignore"):
        peer = sm.OLS(kept.y.to_numpy() * roots, X * roots[:, None]).fit(cov_type=robust)
        aic = sm.WLS(kept.y, X, kept.w).fit().aic
    assert_allclose(fit.covariance, peer.cov_params()[:2, :2])
    assert_allclose(fit.fitted, peer.fittedvalues / roots)
    assert_allclose(fit.leverage, peer.get_influence().hat_matrix_diag)
    assert_allclose(fit.aic, aic)
    parts = (fit.tables()[f"effects_{e}"].effect[kept[e]].to_numpy() for e in effects)
    assert_allclose(kept[["a", "b"]] @ fit.coef + sum(parts), fit.fitted)


@given(
    st.integers(0, 10**6),
    st.sampled_from([["firm"], ["worker", "firm"], ["worker", "firm", "year"]]),
    st.sampled_from([1, 1e-6, 0]),
    st.sampled_from([None, 3]),
    st.sampled_from(["f8", "f4"]),
)
def test_what_it_claims_is_true(seed, effects, noise, passes, dtype):
    data = panel(seed, 200, seed % 2)
    X = (data[["a", "b"]].to_numpy() * [1, 1e4] + [100, 0]).astype(dtype)
    y, w = (X[:, 0] + data.firm + noise * data.y).to_numpy(dtype), data.w.to_numpy() ** 4
    with warnings.catch_warnings(action="ignore", category=dyads.ConvergenceWarning):
        fit = dyads.regress(X, y, absorb=data[effects], weights=w, max_passes=passes)
    rows, proof, tables = fit.row_numbers, fit.certificate, fit.tables()
    kept, y, roots = data.iloc[rows], y[rows].astype(float), (w[rows] / w[rows].mean()) ** 0.5
    M = np.c_[X[rows], with_dummies(kept, effects)[:, 2:]] * roots[:, None]
    x = np.concatenate([fit.coef, *(tables[f"effects_{e}"]["effect"] for e in effects)])
    r, sizes = y * roots - M @ x, np.linalg.norm(M, axis=0)
    U, s, _ = np.linalg.svd(M / sizes, full_matrices=False)
    excess, total = np.sum((U[:, s > 1e-11].T @ r) ** 2), np.sum((y * roots) ** 2)
    assert passes or proof.status == "optimal"
    assert proof.objective == pytest.approx(r @ r, rel=1e-6, abs=1e-24 * total)
    assert proof.lower_bound <= max(r @ r - excess, 0)
    assert excess <= proof.gap * max(r @ r, proof.tolerance * total) * (1 + 1e-6)
    backward = (U.T @ r) * s / np.hypot(s * np.linalg.norm(x * sizes), np.linalg.norm(r))
    assert np.linalg.norm(backward) <= 1.01 * proof.error


@pytest.mark.parametrize("spoiled", ["nothing", "coefficient", "effects"])
def test_a_spoiled_answer_is_rejected_on_a_weakly_connected_panel(spoiled):
    g, worker = rng(2), np.repeat(np.arange(60), 4)
    firm, X, y = worker + np.tile([0, 0, 1, 1], 60), g.normal(size=(240, 1)), g.normal(size=240)
    D = Dummies([grouped("firm", firm, Labels()), grouped("worker", worker, Labels())], None)
    dummies, within = D.times(np.eye(121)), Within(D, X, y)
    within.subtract(np.linalg.lstsq(dummies, within.V)[0])
    x = np.linalg.lstsq(np.c_[X, dummies], y)[0]
    x[0] += 1e-3 * (spoiled == "coefficient")
    x[1:] += 1e-2 * (spoiled == "effects") * np.r_[np.arange(61), -np.arange(60) - 0.5]
    hints = Hints(root=1 / np.linalg.norm(within.V[:, :1], keepdims=True))
    for offered in hints, replace(hints, root=hints.root / 1e6):
        verdict = certify.judge(within, x[:1], x[1:], offered, 1e-8)
        assert spoiled == "nothing" or min(verdict.worst_gap, verdict.error) > 1e-8
    assert spoiled != "nothing" or certify.judge(within, x[:1], x[1:], hints, 1e-8).worst_gap < 1e-8


def test_columns_that_the_effects_explain_are_named():
    data = panel().drop(columns=["w", "firm"])
    plain = dyads.regress(data, "y", absorb=["worker", "year"])
    more = data.assign(age=data.year - 1950.5 - data.worker / 7, c=data.b + np.sin(data.worker))
    with pytest.warns(dyads.DataWarning, match="the effects or other columns explain"):
        fit = dyads.regress(more, "y", absorb=["worker", "year"])
    tail = " = a sum of the effects of worker and year"
    assert list(map(str, fit.dependencies)) == [f"age{tail}", f"b - c{tail}"]
    assert (fit.estimable.tolist(), fit.certificate.status) == (
        [True, False, False, False],
        "optimal",
    )
    assert_allclose(fit.tables()["contrasts"].loc["b + c"], plain.tables()["coefficients"].loc["b"])


def test_text_with_very_many_levels_gives_the_answer_of_its_dummies():
    g = rng(3)
    unit = g.integers(0, 700, 1500)
    data = pl.DataFrame({"unit": [f"u{i}" for i in unit], "x": g.normal(size=1500) + unit / 700})
    data = data.with_columns(y=pl.col("x") + g.normal(size=1500))
    fit, dummies = dyads.regress(data, "y"), dyads.regress(data, "y", absorb=False)
    assert (fit.absorbed, dummies.absorbed) == (("unit",), ())
    assert_allclose([*fit.p_values, fit.bic], [dummies.p_values[-1], dummies.bic])
    assert_allclose(fit.predict(data), dummies.fitted, atol=1e-12)
    assert "\nx " in repr(dummies)
    assert dyads.regress(data, formula="y ~ unit + x").absorbed == ("unit",)


@pytest.mark.parametrize("effects", [["worker"], ["firm", "worker"], ["worker", "firm", "year"]])
def test_intervals_are_those_of_dummies(effects, tmp_path):
    data = panel().groupby("worker").filter(lambda rows: len(rows) > 1)
    data = data.assign(a=data.a + 1e3, w=data.w / data.w.mean())
    fit = dyads.regress(data[["a", "b", "y", "w", *effects]], "y", weights="w", absorb=effects)
    columns = pd.get_dummies(data[["a", "b", *effects]], columns=effects, drop_first=True)
    X = sm.add_constant(columns.astype(float))
    peer = sm.WLS(data.y, X, data.w).fit().get_prediction(X.assign(b=3.0), weights=1)
    dyads.save(fit, tmp_path / "m.npz")
    new = data.assign(b=np.r_[np.nan, np.full(len(data) - 1, 3.0)])
    for of in "value", "mean":
        ends = np.transpose(dyads.load(tmp_path / "m.npz").interval(new, of=of))
        assert np.isnan(ends[0]).all()
        assert_allclose(ends[1:], peer.conf_int(obs=of == "value")[1:], atol=1e-6)


def test_no_interval_takes_effects_to_have_robust_errors():
    fit = dyads.regress(panel(), formula="y ~ a | firm", cluster="worker")
    with pytest.raises(dyads.InputError, match="no robust errors"):
        fit.interval(panel(), of="mean")
    with pytest.warns(dyads.DataWarning, match="no effect"):
        assert np.isnan(fit.interval(panel()[:2].assign(firm=99))).all()


def test_a_derived_series_does_not_stand_for_the_column_of_its_name():
    data = panel()[["a", "year", "firm", "y"]]
    assert "year" in dyads.regress(data, "y", cluster=data.year // 2).column_names
    assert "year" not in dyads.regress(data, "y", cluster=data.year).column_names
    fit = dyads.regress(data[["a", "y"]], "y", absorb=[data.firm // 3, data.firm % 3])
    assert len(fit.absorbed) == 2


def test_predictions_survive_saving_and_say_what_is_unknown(tmp_path):
    data = panel(apart=True).drop(columns=["w", "year"]).astype({"firm": "category"})
    data = data.assign(worker="w" + data.worker.astype(str)).set_index("worker")
    fit = dyads.regress(data, "y", absorb=["worker", "firm"])
    dyads.save(fit, tmp_path / "m.npz", rows=False)
    model, kept = dyads.load(tmp_path / "m.npz"), data.iloc[fit.row_numbers]
    assert_allclose(model.predict(kept.reset_index()), fit.fitted)
    with pytest.warns(dyads.DataWarning, match="no effect of 'firm' for 2 rows"):
        assert np.isnan(model.predict(kept[:2].assign(firm=99))).all()
    with pytest.warns(dyads.DataWarning, match="does not determine the prediction for 1 row"):
        model.predict(kept[:1].assign(firm=(kept.firm.iloc[0] + 12) % 24))
    assert_allclose(model.interval(kept.reset_index()), fit.interval(kept.reset_index()))


def test_a_model_without_rows_keeps_no_mean_of_one_row(tmp_path):
    unit = np.r_[0, np.arange(1200) // 2 + 1].astype(str)
    x, y = rng(0).normal(size=(2, len(unit)))
    data = pd.DataFrame({"unit": pd.Categorical(unit), "x": x, "y": y})
    dyads.save(dyads.regress(data, "y"), tmp_path / "m.npz", rows=False)
    lower = dyads.load(tmp_path / "m.npz").interval(data)[0]
    assert np.flatnonzero(np.isnan(lower)).tolist() == [0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"absorb": "frim"}, "Did you mean 'firm'"),
        ({"absorb": "a"}, "fit every row exactly"),
        ({"absorb": "firm", "ridge": 1}, "cannot be absorbed under a ridge"),
        ({"absorb": np.arange(30)}, "400 rows"),
        ({"absorb": np.arange(400.0) // 9 * 1e16}, "too large to tell apart"),
        ({"cluster": panel().firm[::-1]}, "another order"),
        ({"cluster": np.zeros(400)}, "one cluster"),
        ({"cluster": "firm", "robust": "HC3"}, "robust already"),
        ({"lags": 2}, "HAC"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(dyads.InputError, match=message):
        dyads.regress(panel(), "y", **arguments)


@pytest.mark.parametrize("arguments", [{"absorb": "firm"}, {"cluster": "firm"}, {"robust": "HAC"}])
def test_blocks_are_refused(tmp_path, arguments):
    panel(m=20_000).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(
        dyads.InputError, match=f"{next(iter(arguments))}.* needs the data in memory"
    ):
        dyads.regress(tmp_path / "t.parquet", "y", memory="1MB", **arguments)
