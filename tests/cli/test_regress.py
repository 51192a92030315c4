"""`dyads regress`."""

import json

import numpy as np
from numpy.testing import assert_allclose

import dyads
from support import commands, frames


def test_the_command(tmp_path):
    players = frames.players()
    players.to_csv(file := str(tmp_path / "players.csv"), index=False)

    def run(flags):
        return commands.run("regress", file, *flags.split())

    assert "Division=W" in run("--target pay").stdout
    flags = "--target pay --columns hits --weights years --ridge 9 --no-intercept --json"
    w, x = players.years / players.years.mean(), players.hits
    expected = (w * x) @ players.pay / ((w * x) @ x + 9)
    assert_allclose(json.loads(run(flags).stdout)["coef"], [expected])
    for flags in "--target pya", "--target hits --columns pai":
        refused = run(flags)
        assert refused.exit_code == 2
        assert "Did you mean 'pay'" in refused.stderr
    players.assign(pay=np.nan).to_csv(file, index=False)
    assert "Every row has a gap (60 in 'pay')" in run("--target pay").stderr


def test_a_formula_with_effects_is_tested_reported_and_applied(tmp_path, no_plots):
    players = frames.players().assign(team_id=np.arange(60) % 7 + 100)
    players.to_csv(file := str(tmp_path / "players.csv"), index=False)
    formula, out = "pay ~ hits + I(years**2) + Division | team_id", tmp_path / "fit"
    expected = dyads.regress(players, formula=formula, cluster="team_id")
    flags = "--cluster", "team_id", "--test", "Division", "--json", "--out", str(out)
    printed = json.loads(commands.run("regress", file, "--formula", formula, *flags).stdout)
    assert_allclose(printed["covariance"], expected.covariance)
    assert_allclose(printed["test"]["p_value"], expected.test("Division").p_value)
    assert {"effects_team_id.csv", "influence.csv"} < {path.name for path in out.iterdir()}
    assert "Test of Division" in (out / "report.html").read_text("utf-8")
    applied = json.loads(commands.run("apply", str(out / "model.npz"), file, "--json").stdout)
    assert_allclose(applied["prediction"], expected.fitted)
    flags = "--target", "pay", "--columns", "hits", "--absorb", "team_id,Division", "--json"
    assert json.loads(commands.run("regress", file, *flags).stdout)["column_names"] == ["hits"]
