"""`dyads subset`."""

import json
from functools import partial

import pytest

from support.commands import run
from support.frames import farms


@pytest.fixture
def command(tmp_path):
    farms().to_csv(file := tmp_path / "farms.csv", index=False)
    return partial(run, "subset", file, "--target", "crop")


def test_the_command(command):
    flags = "-k", "2", "--force", "wind", "--exclude", "rain,soil=loam", "--n-best", "2"
    fields = json.loads(command(*flags, "--json").stdout)
    assert fields["support_names"][1] == "wind"
    assert not {"rain", "soil=loam"} & set(fields["support_names"])
    assert fields["runners_up"][0]["rss"] > fields["rss"]
    assert "Number 2" in command(*flags).stdout
    path = json.loads(command("--max-k", "3", "--json").stdout)
    assert [fit["k"] for fit in path["fits"]] == path["sizes"] == [1, 2, 3]
    assert "BIC chooses size 4" in command().stdout


def test_a_tuned_positive_path_is_reported_and_applied(command, tmp_path):
    flags = "--ridge", "auto", "--positive", "--group-dummies", "--folds", "3"
    fields = json.loads(command(*flags, "--json", "--out", tmp_path / "fit").stdout)
    assert (fields["criterion"], max(fields["selection_frequency"])) == ("cv", 1)
    assert min(fields["coef"]) >= 0 <= fields["ridge"]
    assert "of the folds" in (tmp_path / "fit" / "report.html").read_text("utf-8")
    done = run("apply", tmp_path / "fit" / "model.npz", tmp_path / "farms.csv", "--json")
    assert len(json.loads(done.stdout)["prediction"]) == 60


@pytest.mark.parametrize(
    "flags",
    [
        ("--ridge", "big"),
        ("--time-limit", "soon"),
        ("-k", "-1"),
        ("-k", "2", "--max-k", "3"),
        ("--force", "snow"),
        ("--criterion", "x"),
    ],
)
def test_bad_flags(command, flags):
    done = command(*flags)
    assert (done.exit_code, done.stdout) == (2, "")
    assert done.stderr.startswith("dyads: ")
