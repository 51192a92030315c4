"""What `--out` writes: labels stay text, files appear whole, and inputs are left alone."""

import csv
import io
import os
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dyads
from dyads._results import csv as csv_output
from dyads._results.csv import write_csv
from dyads._results.tables import ResultTable
from support.commands import run
from support.results import X, example, frame


@pytest.fixture
def data(tmp_path, no_plots):
    frame(site=[f"site {i}" for i in range(len(X))]).write_csv(tmp_path / "t.csv")
    return tmp_path / "t.csv"


def written(table):
    write_csv(table, file := io.BytesIO())
    return file.getvalue()


def cells(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("label", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "\uff1d1"])
def test_a_formula_is_written_as_text(label):
    rows = cells(written(ResultTable(label, [label], [label], np.array([[-1.5]]))))
    assert rows == [[f"'{label}"] * 2, [f"'{label}", "-1.5"]]


def test_other_labels_are_written_as_they_are():
    labels = ["-3", "a=b", 'say "x", then\ny', "Zoë", "007"]
    content = written(ResultTable("row", labels, ["x"], np.ones((5, 1))))
    assert [row[0] for row in cells(content)[1:]] == labels
    assert content.startswith(b"\xef\xbb\xbf")
    assert written([("x", np.array([1.0, np.nan])), ("x", ["a", None])]) == b"x,x\n1,a\n,\n"


def test_numbers_read_back_exactly_across_blocks(twenty_cells_at_once):
    values = X * np.logspace(-300, 300, len(X))[:, None]
    head, *rows = cells(written(ResultTable("row", None, list("ab"), values.view(complex))))
    assert head == ["row", "a real", "a imag", "b real", "b imag"]
    assert_array_equal(np.array(rows, float), np.c_[range(len(X)), values])


def test_the_folder_holds_each_table_the_report_and_the_model(data, tmp_path):
    done = run("pca", data, "-k", 2, "--out", out := tmp_path / "new/out")
    model = dyads.load(out / "model.npz")
    fit = dyads.pca(data, 2)
    tables = (f"{name}.csv" for name in fit.tables())
    assert set(contents(out)) == {".dyads.json", "report.html", "model.npz", *tables}
    head, *rows = cells((out / "scores.csv").read_bytes())
    assert (head, rows[3][0]) == (["site", "PC1", "PC2"], "site 3")
    assert_array_equal(np.array(rows)[:, 1:].astype(float), fit.scores)
    assert_array_equal(model.components, fit.components)
    assert "report.html" in done.stdout


@pytest.mark.parametrize("link", [os.rename, os.link, os.symlink])
def test_an_input_is_never_overwritten(link, data, tmp_path):
    link(data, tmp_path / "scores.csv")
    before = contents(tmp_path)
    done = run("pca", data if data.exists() else tmp_path / "scores.csv", "--out", tmp_path)
    assert (done.exit_code, contents(tmp_path)) == (2, before)
    assert "overwrite an input" in done.stderr


def test_a_failed_run_leaves_earlier_output(data, tmp_path, monkeypatch):
    run("pca", data, "-k", 1, "--out", out := tmp_path / "out")
    before = contents(out)
    assert run("pca", data, "-k", 9, "--out", out).exit_code == 2

    def fill_the_disk(table, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(csv_output, "write_csv", fill_the_disk)
    done = run("pca", data, "-k", 2, "--out", out)
    assert (done.exit_code, contents(out)) == (2, before)
    assert "No space left" in done.stderr


def test_a_folder_that_cannot_be_made_is_refused_before_the_file_is_read(data):
    done = run("pca", data.with_name("absent.csv"), "--out", data / "out")
    assert (done.exit_code, "not a folder" in done.stderr) == (2, True)


def test_saving_keeps_a_link_and_a_private_mode(tmp_path):
    (target := tmp_path / "v1.npz").touch(0o600)
    (link := tmp_path / "latest.npz").symlink_to(target)
    dyads.save(example("svd"), link)
    assert link.is_symlink()
    assert (target.stat().st_mode & 0o777, dyads.load(target).rank) == (0o600, 4)


@pytest.mark.filterwarnings("ignore::dyads.DataWarning")
def test_labels_cannot_send_codes_to_a_terminal():
    names = ["\x1b[2J", "b\x9b", "\u202ec", "d", "twice\x07"]
    table = frame(np.c_[X, 2 * X[:, 0]], names, site=[f"\x1b]0;{i}" for i in range(len(X))])
    for result in (
        dyads.pca(table, 2),
        dyads.regress(table, "d"),
        dyads.best_subset(table, names[1], 2),
    ):
        assert repr(result).replace("\n", "").isprintable()


@pytest.mark.parametrize("name", ["scores.csv", "report.html", "model.npz"])
def test_a_file_of_the_users_is_never_replaced(name, data, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / name).write_text("mine")
    done = run("pca", data, "-k", 2, "--out", out)
    assert (done.exit_code, contents(out)) == (2, {name: b"mine"})
    assert name in done.stderr


def test_a_second_fit_replaces_the_first_whole(data, tmp_path):
    run("pca", data, "-k", 2, "--out", out := tmp_path / "out")
    (out / "mine.txt").write_text("mine")
    (out / "variance.csv").write_text("edited")
    run("regress", data, "--target", "a", "--out", out)
    run("regress", data, "--target", "a", "--out", fresh := tmp_path / "fresh")
    assert set(contents(out)) == {*contents(fresh), "mine.txt", "variance.csv"}
    assert (out / "variance.csv").read_text() == "edited"


def test_a_table_that_is_the_next_input_stays(data, tmp_path):
    run("pca", data, "-k", 3, "--out", out := tmp_path / "out")
    scores = (out / "scores.csv").read_bytes()
    assert run("regress", out / "scores.csv", "--target", "PC1", "--out", out).exit_code == 0
    assert (out / "scores.csv").read_bytes() == scores


def test_apply_leaves_the_fit_in_its_folder(data, tmp_path):
    run("pca", data, "-k", 2, "--out", out := tmp_path / "out")
    before = contents(out)
    del before[".dyads.json"]
    for _ in range(2):
        assert run("apply", out / "model.npz", data, "--out", out).exit_code == 0
    assert before.items() < contents(out).items()
    assert (out / "applied_scores.csv").exists()


@pytest.mark.parametrize(
    "flags",
    [["pca"], ["svd"], ["low-rank"], ["complete"], ["regress", "--target", "a"],
     ["subset", "--target", "a"]],
    ids=lambda flags: flags[0],
)  # fmt: skip
def test_a_model_holds_no_rows(flags, tmp_path, no_plots):
    rows, rng = 211, np.random.default_rng(0)
    values = rng.normal(size=(rows, 2)) @ rng.normal(size=(2, 4)) + rng.normal(size=(rows, 4)) / 9
    people = {"name": [f"person {i}" for i in range(rows)]}
    frame(values, **people, mail=[f"{i}@example.org" for i in range(rows)]).write_csv(
        file := tmp_path / "people.csv"
    )
    run(flags[0], file, *flags[1:], "--out", out := tmp_path / "out")
    with np.load(out / "model.npz") as members:
        assert not any(rows in members[name].shape for name in members)
        assert not re.search(b"person|example.org", members["description"].tobytes())
    assert "example.org" not in (out / "report.html").read_text("utf-8")
    assert run("apply", out / "model.npz", file).exit_code == 0
