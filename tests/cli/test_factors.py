"""`dyads factors`."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dyads
from support import commands

MACRO = Path(__file__).parents[2] / "examples" / "macro.csv"
TABLE = pd.read_csv(MACRO, index_col=0)
CODES, LEVELS = TABLE.iloc[0], TABLE.iloc[1:]


run, printed = partial(commands.run, "factors"), partial(commands.command, "factors")


def test_the_transform_row_is_applied_and_a_forecast_implies_one_lag():
    found = printed(MACRO, "-k", 1, "--forecast", 2, "--starts", 1, "--level", 0.8)
    fit = dyads.factor_model(LEVELS.to_numpy(), 1, lags=1, transform=list(CODES), starts=1)
    assert (found["shape"], found["lags"]) == ([203, 9], 1)
    assert any("Transform: row was applied" in note for note in found["notes"])
    assert found["forecast"]["row_names"] == ["2009-10-01", "2010-01-01"]
    assert_allclose(found["forecast"]["upper"], fit.forecast(2, 0.8).upper)


def test_one_series_in_each_row_and_dates_in_reverse(tmp_path):
    LEVELS[::-1].T.rename_axis("series").to_csv(tmp_path / "wide.csv")
    found = printed(tmp_path / "wide.csv", "--transpose", "-k", 2, "--transform", "diff")
    assert found["column_names"] == list(LEVELS)
    assert any("sorted" in note for note in found["notes"])
    assert_allclose(found["r2"], dyads.factor_model(LEVELS.diff()[1:], 2).r2)


def test_a_named_transform_overrides_only_its_series():
    found = printed(MACRO, "-k", 1, "--transform", "prices=log_diff", "--transform", "money=5")
    assert found["transform"] == ["log_diff"] * 7 + ["diff"] * 2


def test_the_forecast_and_the_backtest_are_written(tmp_path):
    LEVELS.iloc[:40, :4].to_csv(tmp_path / "short.csv")
    flags = "-k", 1, "--starts", 1, "--transform", 5, "--forecast", 3, "--backtest"
    assert "Forecasts from" in run(tmp_path / "short.csv", *flags, "--out", tmp_path / "o").stdout
    written = pd.read_csv(tmp_path / "o" / "forecast.csv", index_col=0)
    assert list(written.index) == ["1969-01-01", "1969-04-01", "1969-07-01"]
    assert_allclose(written, dyads.load(tmp_path / "o" / "model.npz").forecast(3).mean)
    assert np.isfinite(pd.read_csv(tmp_path / "o" / "backtest.csv", index_col=0)["forecast"]).all()


@pytest.mark.parametrize(
    ("old", "new", "flags", "message"),
    [
        ("1959Q3,2775.488", "1959Q3,-1", [], "'gdp' at 1959-07-01 (line 5)"),
        ("1959Q3", "1959Q1", [], "1959-01-01 is repeated, at lines 3 and 5"),
        ("Transform:,5", "Transform:,9", [], "'gdp' is '9'"),
        ("", "", ["--lags", 150], "Too few dates"),
        ("", "", ["--lags", 0, "--forecast", 2], "--lags 0"),
        ("", "", ["--forecast", 0], "--forecast"),
        ("", "", ["--transform", "gpd=log"], "Did you mean 'gdp'"),
    ],
)
def test_bad_input_is_named(tmp_path, old, new, flags, message):
    (tmp_path / "bad.csv").write_text(MACRO.read_text().replace(old, new))
    done = run(tmp_path / "bad.csv", "-k", 1, *flags)
    assert done.exit_code == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    "blocks",
    [
        "series,frequency,all,rates\n"
        + "".join(f"{x},q,1,{int(i > 6)}\n" for i, x in enumerate(CODES.index)),
        "series;block\n"
        + "".join(f"{x};{'rates' if i > 6 else 'all'}\n" for i, x in enumerate(CODES.index)),
        json.dumps({"all": list(CODES.index), "rates": list(CODES.index[7:])}),
    ],
    ids=["marks", "pairs", "json"],
)
def test_blocks_come_from_a_file(tmp_path, blocks):
    (tmp_path / "blocks").write_text(blocks)
    found = printed(MACRO, "--blocks", tmp_path / "blocks", "--starts", 1, "--tol", 0.01)
    groups = {"all": CODES.index[: 7 if ";" in blocks else 9], "rates": CODES.index[7:]}
    fit = dyads.factor_model(TABLE, lags=1, blocks=groups, starts=1, tol=0.01)
    assert found["blocks"] == ["all", "rates"]
    assert_allclose(found["loglik"], fit.loglik)


def test_a_nowcast_from_a_long_table_and_its_news(tmp_path):
    panel = LEVELS.iloc[-61:-3, :3].rename_axis(index="date", columns="name")
    panel["gdp"] = panel.gdp.rolling(4).mean().where(panel.index.str.endswith("Q4"))
    long = panel.stack().dropna().rename("value").reset_index()
    long[:-3].to_csv(tmp_path / "old.csv", index=False)
    long[-3:].to_csv(tmp_path / "new.csv", index=False)
    flags = "--cells", *long, "-k", 1, "--starts", 1, "--nowcast", "gdp", "--out", tmp_path / "fit"
    old = printed(tmp_path / "old.csv", *flags, "--transform", 5, "--seasonal", "no")
    assert (old["periods"], old["nowcast"]["date"]) == ([1, 4, 1], "2008-10-01")
    assert old["nowcast"]["lower"] < panel.gdp.iloc[-1] * 1.01 < 1.02 * old["nowcast"]["upper"]
    files = tmp_path / "fit/model.npz", tmp_path / "new.csv", "--out", tmp_path / "later"
    new = commands.command("apply", *files)
    news = new["news"]
    assert_allclose(new["nowcast"]["mean"], panel.gdp.iloc[-1])
    assert_allclose(news["new"] - news["old"], np.log(panel.gdp.iloc[-1] / old["nowcast"]["mean"]))
    assert_allclose(news["new"] - news["old"], sum(news["impacts"]))
    assert "What moved the nowcast" in (tmp_path / "later/report.html").read_text()
