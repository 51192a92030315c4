"""One table of mixed content has one meaning, by whichever route it reaches a function."""

import gzip

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import dyads
from support.commands import command

pytestmark = pytest.mark.filterwarnings("ignore::dyads.DataWarning")

ROWS, BUDGET = 600, "160kB"  # that makes blocks of under a hundred rows
NUMBERS = ["a", "count", "flag", "c", "w", "y"]


def mixed(gaps):
    """Names, dates typed in two ways, categories, truth values, integers, and an empty column."""
    g, row = np.random.default_rng(0), np.arange(ROWS)
    common = g.normal(size=ROWS).cumsum() / 10
    frame = pd.DataFrame(
        {
            "name": [f"case {i}" for i in row],
            "month": pd.date_range("1950", periods=ROWS, freq="MS").strftime("%b %Y")[::-1],
            "a": common + g.normal(size=ROWS),
            "soil": np.array(["sand", "clay", "loam"])[row % 3],
            "count": g.integers(0, 9, ROWS),
            "visit": np.array(["2024-01-31", "2024-02-29"])[row % 2],
            "flag": g.random(ROWS) < 0.4,
            "c": g.normal(size=ROWS) - common,
            "w": 1 + g.random(ROWS),
        }
    )
    frame["y"] = 2 * frame.a - frame.flag + 3 * (frame.soil == "loam") + g.normal(size=ROWS)
    if gaps:
        frame.loc[::17, "a"] = frame.loc[5::40, "c"] = np.nan
        frame.loc[3::50, "soil"] = None
    return frame


def routes(frame, folder):
    """Each way in, with the budget that it needs."""
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_csv(folder / "european.csv", index=False, sep=";", decimal=",")
    (folder / "t.csv.gz").write_bytes(gzip.compress((folder / "t.csv").read_bytes()))
    (polars := pl.from_pandas(frame)).write_excel(folder / "t.xlsx")
    polars.write_parquet(folder / "t.parquet")
    polars.write_ipc(folder / "t.arrow")
    paths = {path.name: path for path in folder.iterdir()}
    return paths | {
        "text path": str(folder / "t.csv"),
        "Table": dyads.read(folder / "t.xlsx"),
        "to_pandas": dyads.read(folder / "t.csv").to_pandas(),
        "to_polars": dyads.read(folder / "european.csv").to_polars(),
        "polars": polars,
    }


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return routes(mixed(False), tmp_path_factory.mktemp("whole"))


@pytest.fixture(scope="module")
def gappy(tmp_path_factory):
    return routes(mixed(True), tmp_path_factory.mktemp("gappy"))


# Each call, the command that makes it, and the field to compare.
ANYWHERE = {
    "svd": (lambda X, **o: dyads.svd(X, 2, **o), "svd -k2", "s"),
    "low_rank": (lambda X, **o: dyads.low_rank(X, 2, **o), "low-rank -k2", "s"),
    "pca": (lambda X, **o: dyads.pca(X, 2, weights="w", **o), "pca -k2 --weights w", "variances"),
    "choose_rank": (dyads.choose_rank, None, "variance_ratio"),
    "lstsq": (lambda X, **o: dyads.lstsq(X, "y", weights="w", **o), None, "x"),
    "regress": (
        lambda X, **o: dyads.regress(X, "y", weights="w", **o),
        "regress --target y --weights w",
        "coef",
    ),
    "best_subset": (
        lambda X, **o: dyads.best_subset(X, "y", 3, **o),
        "subset --target y -k3",
        "coef",
    ),
    "subset_path": (lambda X, **o: dyads.subset_path(X, "y", **o), "subset --target y", "bic"),
}
IN_MEMORY = {
    "complete": (
        lambda X: dyads.complete(X, 1, holdout=0),
        "complete -k1 --holdout 0",
        "column_offsets",
    ),
    "factor_model": (
        lambda X: dyads.factor_model(X, 1, lags=1, starts=1),
        "factors -k1 --lags 1 --starts 1",
        "r2",
    ),
}
CALLS = ANYWHERE | IN_MEMORY
WITH_GAPS = ["pca", "choose_rank", "regress", "best_subset", "subset_path", *IN_MEMORY]


def assert_one_answer(name, expected, found, route):
    field = CALLS[name][2]
    found = found if isinstance(found, dict) else vars(found)
    assert list(found["column_names"]) == list(expected.column_names), route
    assert_allclose(found[field], getattr(expected, field), rtol=1e-6, atol=1e-9, err_msg=route)


def check(name, frame, routes):
    call, words, _ = CALLS[name]
    expected = call(frame)
    for route, data in routes.items():
        assert_one_answer(name, expected, call(data), route)
    if words:
        first, *flags = words.split()
        assert_one_answer(name, expected, command(first, routes["t.csv"], *flags), "command")
    return expected


@pytest.mark.parametrize("name", ANYWHERE)
def test_whole_and_in_blocks(name, whole):
    expected, (call, words, _) = check(name, mixed(False), whole), CALLS[name]
    assert_one_answer(name, expected, call(dd.from_pandas(mixed(False), 3)), "Dask")
    streamed = call(whole["t.parquet"], memory=BUDGET)
    assert "not read" in streamed.notes[0]
    assert_one_answer(name, expected, streamed, "blocks")
    if words:
        first, *flags = words.split()
        printed = command(first, whole["t.parquet"], *flags, "--memory", BUDGET)
        assert_one_answer(name, expected, printed, "command in blocks")


@pytest.mark.parametrize("name", WITH_GAPS)
def test_with_gaps(name, gappy):
    check(name, mixed(True), gappy)


def test_that_one_answer_is_right():
    frame = mixed(True)
    fit, rows = dyads.regress(frame, "y"), frame.dropna()
    dummies = (rows.soil.to_numpy()[:, None] == ["loam", "sand"]).astype(float)
    X = np.c_[rows.a, dummies, rows[NUMBERS[1:-1]].astype(float), np.ones(len(rows))]
    assert fit.column_names == ("a", "soil=loam", "soil=sand", *NUMBERS[1:-1])
    assert_allclose(fit.coef, np.linalg.lstsq(X, rows.y)[0][:-1])
    model = dyads.factor_model(frame, 1, lags=1, starts=1)
    assert model.forecast().dates == ("Jan 2000",)
    assert_allclose(model.observed[:, -1], frame.y[::-1])


def test_iter_dyads(whole):
    largest = np.linalg.svdvals(mixed(False)[NUMBERS].to_numpy(float))[0]
    for data in whole.values():
        assert next(dyads.iter_dyads(data)).strength == pytest.approx(largest)


def test_new_rows(gappy):
    frame = mixed(True)
    methods = (
        dyads.pca(frame, 2).transform,
        dyads.regress(frame, "y").predict,
        lambda X, fit=dyads.regress(frame, "y"): fit.interval(X)[0],  # noqa: B008
        dyads.best_subset(frame, "y", 3).predict,
        dyads.complete(frame, 1, holdout=0).transform,
    )
    for method in methods:
        expected = method(frame[frame.columns[::-1]])
        for route, data in gappy.items():
            assert_allclose(method(data), expected, rtol=1e-6, atol=1e-9, err_msg=route)


def test_ids_of_a_long_table(tmp_path):
    truth = np.outer(np.arange(1.0, 13), np.arange(1.0, 9))
    rows, columns = np.nonzero(np.random.default_rng(0).random(truth.shape) < 0.8)
    frame = pd.DataFrame({"user": rows + 95, "film": columns + 7, "stars": truth[rows, columns]})
    for route, data in routes(frame, tmp_path).items():
        fit = dyads.complete(data, cells=tuple(frame), holdout=0)
        assert_allclose(fit.to_array(), truth, atol=1e-6, err_msg=route)
        assert_allclose(fit.predict([100, "100", 100.0], [8, "8", 8.0]), 12, err_msg=route)


def test_read_takes_the_flags_as_keywords(tmp_path):
    (path := tmp_path / "t.csv").write_text("site,code,x,y\nA,1,2,-9\nB,2,3,5\nC,1,5,7\nD,2,1,1\n")
    table = dyads.read(path, categories="code", missing=-9, exclude_rows=["D"], header=True)
    assert table.to_polars().rows() == [("A", "1", 2, None), ("B", "2", 3, 5), ("C", "1", 5, 7)]
    assert dyads.regress(dyads.read(path, categories="code"), "y").column_names == ("code=2", "x")
    for options, message in ({"skiprows": 1}, "no option 'skiprows'"), ({"header": "y"}, "True or"):
        with pytest.raises(dyads.InputError, match=message):
            dyads.read(path, **options)
