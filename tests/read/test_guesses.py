"""Ids, years, totals and codes for gaps. Each guess fires where it should, and nowhere else."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dyads
from support.commands import command

pytestmark = pytest.mark.filterwarnings("ignore::dyads.DataWarning")

ROWS = 40
RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(5, 1, (ROWS, 3)).round(3), columns=list("abc"))
COUNT = np.arange(1, ROWS + 1)


@pytest.fixture
def saved(tmp_path):
    def saved(frame, name="t.csv", **options):
        write = frame.to_parquet if name.endswith("parquet") else frame.to_csv
        write(tmp_path / name, **{"index": False} | options)
        return tmp_path / name

    return saved


def beside(name, values):
    return pd.concat([pd.DataFrame({name: values}), DATA], axis=1)


@pytest.mark.parametrize("file", ["t.csv", "t.parquet"])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", RNG.permutation(COUNT)),
        ("PassengerId", COUNT),
        ("customer_id", RNG.integers(1, 9, ROWS)),
        ("Sample code number", RNG.integers(10**6, 10**7, ROWS)),
        ("Year", 1980 + COUNT),
        ("year", np.tile(np.arange(2000, 2010), 4)),
        ("run", COUNT),
    ],
)
def test_an_id_or_a_year_is_not_data_until_it_is_kept(name, values, file, saved):
    path = saved(beside(name, values), file)
    fit = dyads.pca(path, 1)
    assert_allclose(fit.mean, DATA.mean())
    assert "--keep" in " ".join(fit.notes)
    assert dyads.pca(dyads.read(path, keep=name), 1).column_names == (name, *"abc")
    assert len(dyads.pca(beside(name, values), 1).mean) == 4  # a frame is taken as given


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("acid", RNG.integers(1, 50, ROWS)),
        ("humid", RNG.integers(30, 99, ROWS)),
        ("NO", RNG.integers(1, 200, ROWS)),
        ("year", RNG.integers(1, 5, ROWS)),
        ("time", RNG.normal(60, 5, ROWS)),
        ("price", np.sort(RNG.integers(1000, 3000, ROWS))),
        ("income", RNG.integers(10**4, 10**5, ROWS)),
    ],
)
def test_a_measurement_stays(name, values, saved):
    assert dyads.pca(saved(beside(name, values)), 1).column_names == (name, *"abc")


def test_a_year_predicts_and_an_id_does_not(saved):
    path = saved(beside("Year", 1980 + COUNT).assign(id=COUNT**2))
    assert dyads.regress(path, "a").column_names == ("Year", "b", "c")


def test_a_bare_matrix_keeps_its_columns_under_svd(saved):
    path = saved(beside("n", COUNT), header=False)
    assert_allclose(dyads.svd(path).s, np.linalg.svdvals(beside("n", COUNT)))
    assert_allclose(dyads.pca(path, 1).mean, DATA.mean())


@pytest.mark.parametrize("name", ["Total", "TOTAL", "Grand total", "All regions", "World", ""])
@pytest.mark.parametrize("place", [0, ROWS])
def test_a_total_is_left_out(name, place, saved):
    named = beside("site", [f"site {i}" for i in COUNT])
    total = pd.DataFrame([{"site": name, **DATA.sum()}])
    path = saved(pd.concat([named[:place], total, named[place:]]))
    assert_allclose(dyads.pca(path, 1).mean, DATA.mean())
    if name:
        assert dyads.read(path, keep=name).shape == (ROWS + 1, 3)


@pytest.mark.parametrize("name", ["Total Recall", "World", "All", "Mean Girls"])
def test_a_row_that_only_sounds_like_a_total_stays(name, saved):
    names = [*(f"film {i}" for i in COUNT[1:]), name]
    assert dyads.read(saved(beside("film", names))).shape == (ROWS, 3)


@pytest.mark.parametrize(
    ("values", "code"),
    [
        (RNG.normal(0, 3, ROWS), -999),
        (RNG.normal(0, 3, ROWS), -9999.9),
        (RNG.uniform(0, 500, ROWS), -99),
        (RNG.normal(50, 9, ROWS), 9999),
        (RNG.uniform(-10, 10, ROWS), 99),
        (RNG.integers(1, 6, ROWS), 99),
    ],
)
def test_a_code_is_a_gap(values, code, saved):
    coded = np.where(COUNT % 17 == 0, code, values.round(2))
    path = saved(beside("x", coded))
    assert np.flatnonzero(np.isnan(dyads.read(path).values[:, 0])).tolist() == [16, 33]
    assert_allclose(dyads.read(path, keep=str(code)).values[:, 0], coded)


@pytest.mark.parametrize(
    "values",
    [
        RNG.integers(40, 99, ROWS),
        RNG.integers(1, 20, ROWS) * 10 + 9.0,
        RNG.normal(0, 400, ROWS).clip(-990, 990),
    ],
)
@pytest.mark.parametrize("value", [99, 999])
def test_an_honest_nine_stays(values, value, saved):
    if value > 5 * values.max() and values[0] % 10 != 9:
        values = values * 10
    values = np.r_[values[1:], value]
    assert_allclose(dyads.read(saved(beside("x", values))).values[:, 0], values)


def test_a_doubtful_code_is_asked_about(saved):
    values = np.r_[RNG.uniform(0, 40, ROWS - 2), 99, 99]
    with pytest.raises(dyads.InputError, match=r"--missing=99.*--keep=99"):
        dyads.read(saved(beside("x", values)))


@pytest.mark.parametrize(("code", "flags"), [(-200, ["--missing=-200"]), (-999, [])])
def test_apply_reads_as_the_fit_did(code, flags, saved, tmp_path, no_plots):
    path = saved(DATA.assign(b=DATA.b.where(COUNT > 2, code)), sep=";", decimal=",")
    command("pca", path, "-k", 1, *flags, "--out", tmp_path / "fit")
    model, rows = dyads.load(tmp_path / "fit/model.npz"), DATA[:1]
    expected = model.transform(rows.assign(b=np.nan))
    assert_allclose(model.transform(saved(rows.assign(b=code), "new.csv")), expected)


@pytest.mark.parametrize("name", ["Total", "average"])
def test_an_ordinary_row_in_the_middle_stays_whatever_its_name(name, saved):
    frame = beside("firm", [name if i == 20 else f"firm {i}" for i in COUNT])
    frame.iloc[19, 1:] = DATA.mean()
    assert dyads.read(saved(frame)).shape == (ROWS, 3)


@pytest.mark.parametrize("values", [17 + COUNT, COUNT % 8, np.resize([92, 95, 99], ROWS)])
def test_a_planned_variable_stays(values, saved):
    assert_allclose(dyads.pca(saved(DATA.assign(x=values)), 1).mean[3], values.mean())


def test_classes_such_as_age_bands_are_levels(saved):
    path = saved(DATA.assign(age=np.resize(["<25", "25-35", ">35"], ROWS)))
    assert dyads.regress(path, "a").column_names[2:] == ("age=<25", "age=>35")
    path = saved(DATA.assign(age=np.resize(["< 50", ">= 50"], ROWS)))
    assert dyads.regress(path, "a").column_names[2:] == ("age=>= 50",)


def test_rows_of_data_are_not_taken_for_a_header(saved):
    gappy = beside("card", np.resize(["", "joke", "ad"], ROWS)).rename(columns={"c": "None"})
    assert dyads.read(saved(gappy)).shape == (ROWS, 3)
    months = [*np.resize(["May", "June"], 10), *(f"2020-01-{day}" for day in range(1, 31))]
    assert dyads.read(saved(beside("poll", months))).shape == (ROWS, 3)


@pytest.mark.parametrize("codes", [(-999, -9999), (999, 9999), (-888, -999), (88, 99), (1e20,) * 2])
def test_one_code_does_not_hide_another(codes, saved):
    values = dyads.read(saved(beside("x", np.r_[codes, DATA.a[2:]]))).values
    assert np.flatnonzero(np.isnan(values[:, 0])).tolist() == [0, 1]


def test_minus_nine_among_answers_is_asked_about(saved):
    with pytest.raises(dyads.InputError, match="--missing=-9"):
        dyads.read(saved(beside("x", np.r_[-9, -9, COUNT[2:] % 3])))


@pytest.mark.parametrize("diagonal", [-9, -200])
def test_a_negative_diagonal_is_no_code(diagonal, saved):
    matrix = diagonal * np.eye(8) + np.eye(8, k=1) + np.eye(8, k=-1)
    assert_allclose(dyads.read(saved(pd.DataFrame(matrix), header=False)).values, matrix)


@pytest.mark.parametrize(
    ("name", "values", "is_data"),
    [
        ("CASEID", COUNT**2, False),
        ("EmployeeNumber", COUNT**2, False),
        ("index", COUNT * 7 % ROWS, False),
        ("year", 1900 + COUNT + COUNT**2 // 20, False),
        ("student_number", 200 + COUNT * 7 % 30, True),
        ("index", 3000 + COUNT * 701 % 997, True),
        ("NO", 3000 + COUNT * 701 % 997, True),
    ],
)
def test_the_values_settle_a_doubtful_name(name, values, is_data, saved):
    assert (name in dyads.pca(saved(beside(name, values)), 1).column_names) == is_data


def test_na_among_sales_regions_is_a_level(saved):
    path = saved(DATA.assign(region=np.resize(["NA", "EMEA", "APAC"], ROWS)))
    assert "region=NA" in dyads.regress(path, "a").column_names


def test_a_code_of_the_fit_holds_in_its_other_columns(saved):
    fit = dyads.regress(saved(DATA.assign(b=DATA.b.where(COUNT > 2, -999))), "a")
    assert np.isnan(fit.predict(saved(DATA[:1].assign(c=-999), "new.csv"))).all()


def test_a_few_new_rows_do_not_make_99_a_code(saved):
    fit = dyads.regress(saved(DATA.assign(x=60 + COUNT * 7 % 41)), "a")
    with pytest.raises(dyads.InputError, match="--keep=99"):
        fit.predict(saved(DATA[:7].assign(x=[60, 61, 62, 63, 61, 62, 99]), "new.csv"))


@pytest.mark.parametrize(("unit", "other"), [(" kg", " lb"), ("%", ""), (" €", " £")])
def test_new_rows_have_the_units_of_the_fit(unit, other, saved):
    def written(unit):
        return saved(DATA.assign(b=DATA.b.astype(str) + unit))

    fit = dyads.regress(written(unit), "a")
    assert_allclose(fit.predict(written(unit)), fit.fitted)
    with pytest.raises(dyads.InputError, match=f"had '{unit.strip()}' in the fit"):
        fit.predict(written(other))


def test_the_decimal_mark_of_the_fit_settles_a_doubt(saved, tmp_path):
    fit = dyads.regress(saved(DATA.round(2), sep=";", decimal=","), "a")
    (new := tmp_path / "new.csv").write_text("b;c\n5,100;4,200\n")
    assert_allclose(fit.predict(new), fit.predict(pd.DataFrame({"b": [5.1], "c": [4.2]})))


def test_a_model_does_not_name_the_rows_that_were_left_out(saved, tmp_path):
    table = dyads.read(saved(beside("who", [f"p{i}@x" for i in COUNT])), exclude_rows="p3@x")
    dyads.save(dyads.pca(table, 1), tmp_path / "model.npz", rows=False)
    with np.load(tmp_path / "model.npz") as members:
        assert b"@x" not in members["description"].tobytes()
