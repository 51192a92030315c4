"""Every command takes the flags for reading, and gives one answer for one table."""

import gzip

import numpy as np
import pytest

from support import commands
from support.matrices import rng

X = (rng(0).normal(size=(12, 4)) * 900).round(1)
DAYS = np.datetime64("2021-01-25") + np.arange(12)
CLEAN = "day,a,b,c,d\n" + "".join(
    f"{day},{','.join(map(str, row))}\n" for day, row in zip(DAYS, X, strict=True)
)
MESSY = "Météo;;\r\n\r\nday;a;b;c;d;junk\r\n;mm;mm;m;m;\r\n" + "".join(
    f"{day:%d/%m/%Y};"
    + "".join(f"{x} p;".replace(".", ",") for x in row)
    + f"{'1O1'[: 1 + i % 2]}\r\n"
    for i, (day, row) in enumerate(zip(DAYS.tolist(), X, strict=True))
)
FLAGS = "--encoding", "cp1252", "--strip-flags", "--exclude", "junk"


def printed(*arguments, text):
    found = commands.command(*arguments, "-", text=text)
    return {name: x for name, x in found.items() if name != "notes"}


@pytest.mark.parametrize(
    "command",
    [
        "svd",
        "low-rank -k 1",
        "pca -k 2",
        "regress --target a",
        "subset --target a -k 2",
        "factors -k 1",
        "apply",
    ],
)
def test_a_messy_file_on_standard_input(command, tmp_path):
    arguments = command.split()
    if command == "apply":
        printed("regress", "--target", "a", "--out", tmp_path, text=CLEAN)
        arguments.append(tmp_path / "model.npz")
    messy = gzip.compress(f"{MESSY}Source: nous\r\n".encode("cp1252"))
    found, expected = printed(*arguments, *FLAGS, text=messy), printed(*arguments, text=CLEAN)
    if command == "apply":  # it hands the labels back as they were typed
        expected["row_names"] = [f"{day:%d/%m/%Y}" for day in DAYS.tolist()]
    assert found == expected


def test_the_target_and_the_weights_need_not_be_among_the_columns():
    fields = printed("regress", "--target", "a", "--columns", "c:d", text=CLEAN)
    assert fields["column_names"] == ["c", "d"]
    fields = printed("pca", "--weights", "w", "--columns", "a", text="w,a,b\n1,2,3\n2,5,1\n1,3,3\n")
    assert (fields["column_names"], fields["mean"]) == (["a"], [3.75])


def test_the_letter_case_of_a_header_may_differ(tmp_path):
    expected = printed("regress", "--target", "a", "--out", tmp_path, text=CLEAN)
    assert printed("regress", "--target", "a", text=CLEAN.upper())["coef"] == expected["coef"]
    lower, upper = (
        printed("apply", tmp_path / "model.npz", text=x) for x in (CLEAN, CLEAN.upper())
    )
    assert lower["prediction"] == upper["prediction"]


def test_a_bad_flag_exits_with_2():
    done = commands.run("complete", "-", "--dates", "us", text=CLEAN)
    assert (done.exit_code, "day-first" in done.stderr) == (2, True)
