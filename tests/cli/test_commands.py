"""The commands: what they print, and their exit statuses."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dyads
from support import commands
from support.commands import run
from support.matrices import rng

ELNINO = Path(__file__).parents[2] / "examples" / "elnino.csv"
TABLE = np.loadtxt(ELNINO, delimiter=",", skiprows=1)
X = TABLE[:, 1:]


def printed(name, *flags):
    return commands.command(name, ELNINO, *flags)


def test_svd():
    fields = printed("svd", "--labels", "YEAR", "-k", 3, "--method", "lanczos", "--prove")
    assert_allclose(fields["s"], np.linalg.svd(X)[1][:3])
    assert (fields["shape"], fields["column_names"][0], fields["rank"]) == ([61, 12], "JAN", 3)
    assert fields["certificate"]["status"] == "optimal"
    assert "U" not in fields


def test_low_rank():
    s = np.linalg.svd(X)[1]
    fields = printed("low-rank", "--labels", "YEAR", "--rank", 2)
    assert fields["frobenius_error"] == pytest.approx(np.linalg.norm(s[2:]))
    assert printed("low-rank", "--labels", "YEAR", "--relative-error", 1e-9)["rank"] == 12
    assert "--rank" in printed("low-rank")["notes"][-1]


def test_pca_with_a_weight_column():
    fields = printed("pca", "--weights", "YEAR", "--scale", "-k", 2, "--rotation", "varimax")
    expected = dyads.pca(X, 2, scale=True, weights=TABLE[:, 0], rotation="varimax")
    assert_allclose(fields["variances"], expected.variances)
    assert fields["shape"] == [61, 12]


def test_what_is_not_finite_is_null(tmp_path):
    np.save(tmp_path / "x.npy", X * 1e200)
    assert json.loads(run("pca", tmp_path / "x.npy", "-k", 1, "--json").stdout)["variances"] == [
        None
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["-k", 99], "12 or fewer"), (["-k", "two"], "whole number"), (["--weights", "YAER"], "YEAR")],
)
def test_bad_flags_exit_with_2(flags, message):
    done = run("pca", ELNINO, *flags)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_gap_is_named_by_its_line(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n\n3,\n")
    done = run("svd", tmp_path / "t.csv")
    assert done.exit_code == 2
    assert "line 4, column 'b'" in done.stderr


def test_unfinished_exits_with_3_and_still_prints(tmp_path):
    np.save(tmp_path / "x.npy", rng(0).normal(size=(300, 200)))
    done = run("svd", tmp_path / "x.npy", "-k", 5, "--method", "lanczos", "--max-passes", 3)
    assert done.exit_code == 3
    assert "Certificate: unfinished" in done.stdout


def test_a_small_file_loads_no_compiler_and_prints_no_progress_to_a_pipe():
    command = [sys.executable, "-X", "importtime", "-m", "dyads", "pca", ELNINO]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("PCA of 61 rows")
    assert "numba" not in done.stderr
    assert all(line.startswith("import time") for line in done.stderr.splitlines())


def test_progress_shows_on_a_terminal():
    leader, follower = pytest.importorskip("pty").openpty()
    command = [sys.executable, "-m", "dyads", "svd", ELNINO, "--json"]
    environment = os.environ | {"TERM": "xterm"}
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=follower, env=environment)
    os.close(follower)
    shown = os.read(leader, 1 << 16)
    os.close(leader)
    assert b"(pass " in shown
    assert json.loads(done.stdout)["rank"] == 12
