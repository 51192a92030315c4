"""`dyads apply`: a saved model on a new file, against plain NumPy."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from statsmodels.api import OLS, add_constant
from typer.testing import CliRunner

import dyads
from dyads._cli.app import app
from support.commands import command
from support.results import X, Y, example, frame

NEW = X[:3] * [1.1, 0.9, 1, 2]
SHUFFLED = frame(NEW, name=["p", "q", "r"]).select("d", "name", "b", "c", "a", spare=pl.lit(7))


@pytest.fixture
def apply(tmp_path, no_plots):
    def run(model, table, *flags, status=0):
        dyads.save(model, tmp_path / "model.npz")
        (tmp_path / "new.csv").write_text(table if isinstance(table, str) else table.write_csv())
        return command("apply", tmp_path / "model.npz", tmp_path / "new.csv", *flags, status=status)

    return run


def test_scores_match_columns_by_name(apply):
    fit, Vt = example("pca"), example("svd").Vt
    printed = apply(fit, SHUFFLED)
    assert_allclose(printed["scores"], (NEW - X.mean(axis=0)) @ fit.components.T)
    assert printed["row_names"] == ["p", "q", "r"]
    assert "says nothing of these rows" in printed["certificate"]["claim"]
    assert_allclose(apply(example("svd"), SHUFFLED)["scores"], NEW @ Vt.T)


def test_a_missing_column_is_named(apply):
    for kind in "pca", "svd", "subset", "completion":
        assert "lacks: 'c'" in apply(example(kind), SHUFFLED.drop("c"), status=2)


def test_a_bad_cell_matters_only_in_a_column_that_is_used(apply):
    table = "a,b,c,d\n1,2,3,4\n2,1O,1,0\n3,4,2,2\n"
    assert len(apply(example("subset"), table)["prediction"]) == 3
    assert "line 3, column 'b'" in apply(example("pca"), table, status=2)


def test_predictions_and_intervals_are_those_of_statsmodels(apply):
    expected = OLS(Y, add_constant(X)).fit().get_prediction(np.c_[np.ones(3), NEW])
    printed = apply(dyads.regress(frame(), Y), SHUFFLED, "--level", 0.8)
    assert_allclose(printed["prediction"], expected.predicted_mean)
    assert_allclose(np.c_[printed["lower"], printed["upper"]], expected.conf_int(True, 0.2))


def test_codes_stay_levels_and_a_row_with_a_gap_is_noted(apply):
    codes = ["01", "02", "10"] * 8
    fit = dyads.regress(frame(X[:, :1], "a", code=pl.Series(codes, dtype=pl.Categorical)), Y)
    printed = apply(fit, "code,a\n02,1\n01,1\n10,\n")
    assert printed["prediction"][0] - printed["prediction"][1] == pytest.approx(fit.coef[0])
    assert (printed["prediction"][2], "line 4" in printed["notes"][-1]) == (None, True)
    assert "'11'" in apply(fit, "code,a\n11,1\n", status=2)


def test_subsets_need_only_their_columns(apply):
    coef = np.linalg.lstsq(np.c_[np.ones(len(X)), X[:, [0, 2]]], Y)[0]
    for kind in "subset", "subset_path":
        printed = apply(example(kind), SHUFFLED.select("c", "a"))
        assert_allclose(printed["prediction"], coef[0] + NEW[:, [0, 2]] @ coef[1:])


def test_one_row_with_an_empty_column_is_completed(apply):
    fit = dyads.complete(frame(np.outer([1, 2, 3, 5], [1.0, 2, 3, 4])), 1, shrink=False)
    assert_allclose(apply(fit, "d,c,b,a\n40,,20,\n")["filled"], [[10, 20, 30, 40]])


def test_pairs_of_ids_are_predicted_whatever_their_type(apply):
    users, items = np.indices((4, 3)).reshape(2, -1)[:, :-1] + [[100], [1]]
    long = pd.DataFrame({"user": users, "item": items, "stars": (users - 99.0) * items})
    fit = dyads.complete(long, 1, shrink=False, cells=("user", "item", "stars"))
    printed = apply(fit, "item,user\n3,103\n1,999\n")
    assert printed["prediction"][0] == pytest.approx(12)
    assert "'999'" in printed["notes"][-1]
    assert "'user', 'item'" in apply(fit, "a,b\n1,2\n", status=2)


def test_a_factor_model_is_updated_and_forecasts_again(apply, tmp_path):
    fit, table = example("dynamic_factors"), "date,d,c,b,a\n1/1/2022,1,5,,11\n2/1/2022,0,4,,12\n"
    apply(fit, table, "--dates", "month-first", "--forecast", 2, "--out", tmp_path / "out")
    updated = dyads.load(tmp_path / "out/model.npz")
    assert_allclose(updated.observed[-2:], [[11, np.nan, 5, 1], [12, np.nan, 4, 0]])
    assert_allclose(updated.loadings, fit.loadings, rtol=0)
    assert pl.read_csv(tmp_path / "out/forecast.csv")["date"][0] == "2022-03-01"
    again = "date,a,b,c,d\n2022-02-01,12,0,4,0\n"
    assert "already has" in apply(updated, again, status=2)
    assert "overwrite an input" in apply(updated, again, "--revise", "--out", tmp_path, status=2)
    assert "factor models" in apply(example("pca"), again, "--revise", status=2)


def test_without_names_columns_go_by_position(apply):
    for fit, header in (dyads.lstsq(X, Y), True), (dyads.lstsq(frame(), Y), False):
        printed = apply(fit, frame(NEW).write_csv(include_header=header))
        assert_allclose(printed["prediction"], NEW @ np.linalg.lstsq(X, Y)[0])
        assert "by position" in printed["notes"][-1]
    assert "4 columns" in apply(example("low_rank"), SHUFFLED, status=2)


def test_names_that_are_not_text_match_their_spelling(apply):
    fit = dyads.pca(pd.DataFrame(X, columns=[2001, 2002, 2003, 2004]), 1)
    table = frame(NEW[:, ::-1], ["2004", "2003", "2002", "2001"])
    assert_allclose(apply(fit, table, "--header")["scores"], fit.transform(NEW))


def test_a_complex_model_takes_a_real_file(apply):
    fit = dyads.svd(X * [1, 1j, 1, 1], 2)
    assert_allclose(np.array(apply(fit, frame(NEW))["scores"]) @ [1, 1j], NEW @ fit.Vt.conj().T)


def test_out_writes_the_table_and_a_report_and_spares_the_model(apply, tmp_path):
    apply(example("subset"), SHUFFLED, "--out", tmp_path)
    written = pl.read_csv(tmp_path / "predictions.csv")
    assert written.columns == ["name", "prediction"]
    assert_allclose(written["prediction"], dyads.load(tmp_path / "model.npz").predict(NEW))
    assert "<h1>Predictions for 3 rows." in (tmp_path / "report.html").read_text("utf-8")


def test_what_is_not_a_model_is_refused(apply, tmp_path):
    assert "not a model that can be applied" in apply(example("dyad"), SHUFFLED, status=2)
    swapped = ["apply", str(tmp_path / "new.csv"), str(tmp_path / "model.npz")]
    done = CliRunner().invoke(app, swapped, catch_exceptions=False)
    assert (done.exit_code, "not a model that dyads saved" in done.stderr) == (2, True)
