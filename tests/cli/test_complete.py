"""`dyads complete`."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import dyads
from dyads._cli.commands import complete as complete_command
from support.commands import run
from support.matrices import of_rank, with_gaps
from support.ratings import CELLS, LONG, M


def test_the_command_keeps_labels_and_observed_values(tmp_path, no_plots):
    frame = pd.DataFrame(with_gaps(of_rank(1, 20, 5, 1, 0.1).round(6), 0.1), columns=list("abcde"))
    frame.insert(2, "site", [f"site {k}, north" for k in range(20)])
    frame.to_csv(tmp_path / "in.csv", index=False)
    done = run("complete", tmp_path / "in.csv", "--rank", 1, "--out", tmp_path / "out", "--json")
    assert (done.exit_code, json.loads(done.stdout)["rank"]) == (0, 1)
    filled = pd.read_csv(tmp_path / "out/filled.csv")
    pd.testing.assert_frame_equal(filled.where(frame.notna()), frame, check_exact=True)
    intervals = pd.read_csv(tmp_path / "out/intervals.csv")
    assert len(intervals) == frame.isna().to_numpy().sum()
    for site, column, prediction, lower, upper in intervals.itertuples(index=False):
        assert lower < prediction < upper
        assert_allclose(filled.set_index("site").loc[site, column], prediction)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_command_predicts_just_the_pairs_asked_for(tmp_path, no_plots, suffix):
    file, pairs = tmp_path / f"long.{suffix}", tmp_path / "pairs.csv"
    getattr(pl.DataFrame(LONG), f"write_{suffix}")(file)
    pairs.write_text("film,user\n1000,NA\n5,007\n10,new\n", "utf-8")
    done = run("complete", file, "--cells", *CELLS, "--predict", pairs, "--out", tmp_path / "out")
    assert "never had 1 row id" in " ".join(done.stdout.split())
    found = pl.read_csv(tmp_path / "out/predictions.csv")
    assert found.columns == ["user", "film", "prediction", "lower", "upper"]
    assert found["user"].to_list() == ["NA", "007", "new"]
    assert_allclose(found["prediction"], [15, 0, 5], atol=1e-9)
    assert not (tmp_path / "out/filled.csv").exists()


def test_the_command_widens_a_long_table_unless_it_is_too_large(tmp_path, no_plots, monkeypatch):
    pl.DataFrame(LONG).write_csv(tmp_path / "long.csv")
    run("complete", tmp_path / "long.csv", "--cells", *CELLS, "--out", tmp_path / "small")
    filled = pl.read_csv(tmp_path / "small/filled.csv")
    assert filled.columns == ["user", "5", "10", "200", "1000"]
    assert_allclose(filled.drop("user"), M, atol=1e-12)
    monkeypatch.setattr(complete_command, "_WRITTEN_UNASKED", (10, 1))
    done = run("complete", tmp_path / "long.csv", "--cells", *CELLS, "--out", tmp_path / "large")
    assert "--predict" in done.stdout
    assert (tmp_path / "large/model.npz").exists()
    assert not (tmp_path / "large/filled.csv").exists()
    run("complete", tmp_path / "long.csv", "--cells", *CELLS, "--filled", "--out", tmp_path / "all")
    assert pl.read_csv(tmp_path / "all/filled.csv").equals(filled)


def test_the_command_names_the_lines_of_a_duplicate(tmp_path):
    (tmp_path / "long.csv").write_text("user,film,stars\na,x,1\nb,x,2\na,x,3\n")
    done = run("complete", tmp_path / "long.csv", "--cells", *CELLS)
    assert done.exit_code == 2
    assert "line 2 and line 4" in done.stderr


def test_categories_are_filled_by_the_command_and_by_its_model(tmp_path, no_plots):
    kind = np.arange(60) % 2
    frame = pd.DataFrame(5 * kind[:, None] + of_rank(2, 60, 3, 0, 0.5), columns=list("abc"))
    frame.insert(1, "size", np.array(["small", "large"])[kind])
    frame.mask(np.eye(60, 4, dtype=bool)).to_csv(file := tmp_path / "in.csv", index=False)
    run("complete", file, "--categories", "--bounds", "a=1:", "--out", tmp_path / "fit")
    run("apply", tmp_path / "fit/model.npz", file, "--out", tmp_path / "new")
    fitted, applied = (pd.read_csv(tmp_path / name / "filled.csv") for name in ("fit", "new"))
    assert list(fitted) == list(frame)
    assert list(fitted["size"]) == list(applied["size"]) == list(frame["size"])
    assert fitted.a[0] == applied.a[0] == 1
    assert pd.read_csv(tmp_path / "fit/probabilities.csv")["size=large"][1] > 0.9


def test_recommendations_for_fitted_rows_and_for_new_ones(tmp_path, no_plots):
    pl.DataFrame(LONG).write_csv(file := tmp_path / "long.csv")
    run("complete", file, "--cells", *CELLS, "--recommend", 2, "--out", tmp_path / "fit")
    found = pl.read_csv(tmp_path / "fit/recommendations.csv")
    assert found.columns == ["user", "film", "rank", "prediction"]
    assert found["film"].to_list() == [5, 10, 200, 1000]  # each of four users lacks one
    (new := tmp_path / "new.csv").write_text("user,film,stars\nDi,5,2\n")
    run("apply", tmp_path / "fit/model.npz", new, "--recommend", 2, "--out", tmp_path / "new")
    found = pl.read_csv(tmp_path / "new/recommendations.csv")
    assert found.columns == ["user", "film", "rank", "prediction"]
    assert_allclose(found.drop("user"), [[200, 1, 8], [1000, 2, 6]])
    assert "--out" in run("complete", file, "--cells", *CELLS, "--recommend", 2).stderr


def test_the_penalty_flag(tmp_path):
    np.save(tmp_path / "in.npy", X := with_gaps(of_rank(3, 20, 12, 2, 0.3), 0.3))
    done = run("complete", tmp_path / "in.npy", "--penalty", 2, "--no-offsets", "--json")
    proof = json.loads(done.stdout)["certificate"]
    assert proof["status"] == "optimal"
    assert_allclose(
        proof["objective"], dyads.complete(X, penalty=2, offsets=False).certificate.objective
    )
