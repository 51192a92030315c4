"""`dyads factors`."""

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
    assert "last_value" in run(tmp_path / "short.csv", *flags, "--out", tmp_path / "o").stdout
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
