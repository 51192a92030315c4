"""`dyads regress`."""

import json

import numpy as np
from numpy.testing import assert_allclose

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
