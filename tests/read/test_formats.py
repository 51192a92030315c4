"""Workbooks, Parquet, arrays, Matrix Market, compression and standard input."""

import bz2
import datetime
import gzip
import io
import lzma
import zipfile

import numpy as np
import polars as pl
import pytest
import scipy.io
import scipy.sparse as sp
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal

import dyads
from dyads import InputError
from support.commands import command

VALUES = np.array([[1 / 3, 1.234, -4], [1.25e-12, 1020, 6], [0.5, 1e22, 7.5]])
FRAME = pl.DataFrame({"town": ["Ayr", "Bath", "Cork"]} | dict(zip("abc", VALUES.T, strict=True)))


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def workbook(**sheets):
    def write(file):
        with xlsxwriter.Workbook(file, {"default_date_format": "d/m/yy"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for i, row in enumerate(rows):
                    sheet.write_row(i + 1, 1, row)
                if name == "hidden":
                    sheet.hide()

    return saved(write)


TEXT, SHEET = saved(FRAME.write_csv), [FRAME.columns, *FRAME.rows()]
TABLES = {
    "t.csv": TEXT,
    "t.csv.gz": gzip.compress(TEXT),
    "t.csv.bz2": bz2.compress(TEXT),
    "t.csv.xz": lzma.compress(TEXT),
    "really text.xls": TEXT.replace(b",", b"\t"),
    "t.XLSX": workbook(data=[["Weather"], [], *SHEET, ["Source: the stations"]]),
    "really a workbook.csv": workbook(data=SHEET),
    "t.parquet": saved(FRAME.write_parquet),
    "t.feather": saved(FRAME.write_ipc),
}
MATRICES = {
    "t.npy": saved(lambda file: np.save(file, VALUES)),
    "t.npz": saved(lambda file: np.savez(file, VALUES)),
    "t.mtx.gz": gzip.compress(saved(lambda file: scipy.io.mmwrite(file, sp.coo_array(VALUES)))),
}


@pytest.mark.parametrize("name", TABLES)
def test_one_table_many_formats(name, load):
    table = load(TABLES[name], name)
    assert_array_equal(table.values, VALUES)
    assert table.labels.column_names == ("a", "b", "c")
    assert table.labels.row_names == ("Ayr", "Bath", "Cork")
    table = load(TABLES[name], name, transpose=True, exclude=("Bath", "c"), missing=("0.50",))
    assert_array_equal(table.values, [[1 / 3, np.nan], [1.234, 1e22]])


@pytest.mark.parametrize("name", [*TABLES, *MATRICES])
def test_standard_input(name):
    assert_allclose(command("svd", "-", text=(TABLES | MATRICES)[name])["s"][0], 1e22)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.XLSX", "t.parquet", "t.feather"])
def test_a_file_cut_short(name, load):
    with pytest.raises(InputError, match="not a whole"):
        load(TABLES[name][:-30], name)


def test_files_that_are_not_read(load, tmp_path):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("data.csv", TEXT)
        archive.writestr("more.csv", TEXT)
    with pytest.raises(InputError, match=r"'data\.csv'.*Unpack"):
        load(file.getvalue(), "t.zip")
    with pytest.raises(InputError, match=r"not \.pkl files"):
        load(b"\x80\x04N.", "t.pkl")
    with pytest.raises(InputError, match="is a folder"):
        dyads.read(tmp_path)


def test_choosing_a_sheet(load):
    other = [["x", "y"], [1, 2], [3, 5]]
    book = workbook(
        about=[["Contents"], ["Table", 1]], empty=[], hidden=other, data=SHEET, more=other
    )
    table = load(book, "t.xlsx")
    assert_array_equal(table.values, VALUES)
    assert "sheet 'data'" in table.labels.notes[0]
    for sheet in "more", "5":
        assert load(book, "t.xlsx", sheet=sheet).labels.column_names == ("x", "y")
    with pytest.raises(InputError, match="'about', 'empty'"):
        load(book, "t.xlsx", sheet="Data2")
    with pytest.raises(InputError, match="empty"):
        load(book, "t.xlsx", sheet="empty")


def test_a_sheet_with_dates_and_numbers_typed_as_text(load):
    days = datetime.date(2024, 2, 1), datetime.date(2024, 3, 1)
    book = workbook(data=[["day", "a", "b"], [days[0], 1.234, "2,5"], [days[1], "..", "1.200"]])
    table = load(book, "t.xlsx")
    assert_array_equal(table.values, [[1.234, 2.5], [np.nan, 1200]])
    assert table.labels.row_names == days
    with pytest.raises(InputError, match="line 4, column 'a' is '1O'"):
        load(workbook(data=[["a", "b"], [1, 2], ["1O", 3]]), "t.xlsx")


def test_the_types_of_parquet(load):
    day = datetime.date(2024, 2, 1)
    frame = pl.DataFrame(
        {
            "day": [day],
            "zip": ["01234"],
            "n": [3],
            "ok": [True],
            "__index_level_0__": [9],
            "v": [[1]],
        }
    )
    with pytest.raises(InputError, match=r"'v'.*--exclude"):
        load(saved(frame.write_parquet), "t.parquet")
    table = load(saved(frame.write_parquet), "[t].parquet", exclude=("v",))
    assert_array_equal(table.values, [[3, 1]])
    assert table.labels.row_names == (day,)
    assert "'zip' is stored as text" in table.labels.notes[0]
    single = FRAME.cast({pl.Float64: pl.Float32})
    assert load(saved(single.write_parquet), "t.parquet").values.dtype == np.float32


def test_choosing_from_a_matrix(load):
    for name, data in MATRICES.items():
        table = load(data, name, transpose=True, exclude=("1",))
        assert_array_equal(sp.coo_array(table.values).toarray(), VALUES[[0, 2]].T)
        assert table.labels.column_names == ("0", "2")
        with pytest.raises(InputError, match="--decimal does not apply"):
            load(data, name, decimal=",")
    assert np.isnan(load(MATRICES["t.npy"], "t.npy", missing=("-4",)).values[0, 2])
    several = saved(lambda file: np.savez(file, X=VALUES, y=VALUES[0]))
    assert_array_equal(load(several, "t.npz", sheet="X").values, VALUES)
    with pytest.raises(InputError, match=r"'X', 'y'.*--sheet"):
        load(several, "t.npz")


SAVERS = {
    "t.npy": np.save,
    "dense.npz": np.savez,
    "sparse.npz": lambda path, A: sp.save_npz(path, sp.csc_array(A)),
    "array.mtx": scipy.io.mmwrite,
    "coordinate.mtx": lambda path, A: scipy.io.mmwrite(path, sp.coo_array(A)),
}


@pytest.mark.parametrize("name", SAVERS)
def test_binary_files_whole_truncated_and_missing(name, tmp_path):
    path = tmp_path / name
    SAVERS[name](path, VALUES)
    assert_array_equal(sp.coo_array(dyads.read(path).values).toarray(), VALUES)
    path.write_bytes(path.read_bytes()[:-25])
    with pytest.raises(InputError, match="not a whole"):
        dyads.read(path)
    path.unlink()
    with pytest.raises(InputError, match="No such file"):
        dyads.read(path)


@pytest.mark.parametrize("name", ["t.npy", "dense.npz"])
def test_nothing_is_unpickled(name, tmp_path):
    SAVERS[name](tmp_path / name, VALUES.astype(object))
    with pytest.raises(InputError, match="not a whole"):
        dyads.read(tmp_path / name)


BANNER = "%%MatrixMarket matrix coordinate real general\n% a comment\n2 2 2\n"


@pytest.mark.parametrize(
    "body", ["1 1 15\n2 2 2.5 ", "1 1 1.5D+01\r\n\r\n2 2 +25e-1\r", " 1\t1  15.\n2 2 2.5\n"]
)
def test_matrix_market_spellings(body, tmp_path):
    (tmp_path / "t.mtx").write_bytes((BANNER + body).encode())
    assert_array_equal(dyads.read(tmp_path / "t.mtx").values.toarray(), [[15, 0], [0, 2.5]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BANNER + "1 1 1,5\n2 2 2\n", "line 4 is '1 1 1,5'"),
        (BANNER + "1 1 1\n2 2 2e", "line 5"),
        (BANNER + "1 1 1 5\n2 2 2\n", "line 4"),
        (BANNER + "1 1 1\n3 2 2\n", "out of bounds"),
        (BANNER.replace("real", "integer") + "1 1 1.9\n2 2 2\n", "line 4"),
        ("%%MatrixMarket matrix array real symmetric\n2 2\n1\n2\n", "promises 3"),
        ("%%MatrixMarket matrix array real general\n0 3\n", "empty"),
        ("", "not a whole"),
    ],
)
def test_a_bad_matrix_market_file(text, message, tmp_path):
    (tmp_path / "t.mtx").write_text(text)
    with pytest.raises(InputError, match=message):
        dyads.read(tmp_path / "t.mtx")
