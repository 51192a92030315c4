"""The same table, however it was saved; or else a message that names the cause."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from dyads import InputError
from dyads._files.options import ReadOptions
from dyads._files.read import read

CLEAN = "town,rain,height,frost\nAyr,2.5,1310.5,-4\nBath,1.25,1020,6\nCork,0.5,1750.25,7.5\n"
VALUES = np.array([[2.5, 1310.5, -4], [1.25, 1020, 6], [0.5, 1750.25, 7.5]])
SEMICOLONS = CLEAN.replace(",", ";")

SPELLINGS = {
    "clean": CLEAN,
    "no last newline": CLEAN.strip(),
    "Excel": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "points for thousands": SEMICOLONS.replace(".", ",").replace("1020", "1.020"),
    "quoted thousands": CLEAN.replace("1310.5", '"1,310.5"').replace("1020", '"1,020"'),
    "currency": CLEAN.replace("2.5", "$2.5").replace("-4", "($4)"),
    "padded": CLEAN.replace(",", " , "),
    "aligned with blanks": CLEAN.replace(",", "   "),
    "all quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.split()),
    "title": "Weather, 2024\n\n" + CLEAN,
    "padded title and blank rows": "Weather,,,\n,,,\n" + CLEAN.replace("Bath", "\nBath") + ",,,\n",
    "footnote": CLEAN + "\nSource: the stations\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "R's row names": CLEAN.removeprefix("town,"),
    "unnamed row names": CLEAN.removeprefix("town"),
}


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(tmp_path / "t.csv", ReadOptions(**options))

    return load


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_one_table_many_spellings(spelling, load):
    table = load(SPELLINGS[spelling])
    assert_array_equal(table.values, VALUES)
    assert table.labels.column_names == ("rain", "height", "frost")
    assert table.labels.row_names == ("Ayr", "Bath", "Cork")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1,2,3\n4,5,6\n", [[1, 2, 3], [4, 5, 6]]),
        ("a,1,2,3\nb,4,5,9\n", [[1, 2, 3], [4, 5, 9]]),
        (",2.5\n4,5\n", [[np.nan, 2.5], [4, 5]]),
        ("1,,\n4,5,6\n7,8,9\n", [[1, np.nan, np.nan], [4, 5, 6], [7, 8, 9]]),
        (",0,1\n0,5,6\n1,7,8\n", [[5, 6], [7, 8]]),
        ("a,b\n1,2\n# checked\n3,4\n", [[1, 2], [3, 4]]),
        ("1.5\n2.5\n", [[1.5], [2.5]]),
        ("x\n1.5\n2\n3.25\n", [[1.5], [2], [3.25]]),
        (",a,b\n0,5,6\n1,7,8\n", [[5, 6], [7, 8]]),
        ("0,1,2\n0.5,6,7\n", [[0.5, 6, 7]]),
        ("land,2001,2002\nx,5,6\ny,7,8\n", [[5, 6], [7, 8]]),
        ("# a,b\n5e0,6e0\n", [[5, 6]]),
        ("a,b\nTRUE,2\nFALSE,3\n", [[1, 2], [0, 3]]),
        ("a,b,c\n1,,NA\n2,,3\n", [[1, np.nan], [2, 3]]),
        ('n,a\n"two\nlines",1\nx,2\n', [[1], [2]]),
    ],
)
def test_headers_and_columns(text, values, load):
    assert_array_equal(load(text).values, values)


def test_each_guess_can_be_overridden(load):
    assert load("1,2\n3,4\n", header=True).labels.column_names == ("1", "2")
    assert load("2001,2002\n3,4\n", header=False).values.shape == (2, 2)
    assert load("a;b\n1.200;3\n", decimal=",").values[0, 0] == 1200
    assert load("id,a\n007,3\n", labels=("id",)).labels.row_names == ("007",)
    assert load("é,a\n1,2\n".encode("cp1252"), encoding="cp1252").labels.column_names[0] == "é"
    assert load("a:b\n1:2\n", separator=":").values.shape == (1, 2)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "empty"),
        ("a,b\n", {}, "no rows"),
        ("a,b\nx,y\n", {}, "No column holds numbers"),
        ("Title\n\n" + CLEAN.replace("1020", "1O20"), {}, "line 5, column 'height' is '1O20'"),
        ("a;b\n1.200;3\n", {}, "'1.200'.*--decimal"),
        ("é,a\n1,2\n".encode("cp1252"), {}, "--encoding"),
        ("a,b\n" + "1,2\n" * 300 + "1,2,3\n", {}, "Line 302.*3 cells"),
        ("a,b\n1,2\n4,5,6\n7,8\n", {}, "Line 3.*3 cells"),
        ('n,a\nx,1\n"y,2\nz,3\n', {}, "Line 3.*quote"),
        ('n,a\nx,1\n"y,2\nv,5\n"z",3\n', {}, "Line 3.*quote"),
        ("1.5,2x,3\n4,5,6\n7,8,9\n", {}, "'2x'.*--no-header"),
        ("0,1,2\n7,5,6\n", {}, "--header or --no-header"),
        ("sample,400,410,425\nx,0.5,0.25,0.1\n", {}, "--header or --no-header"),
        ("a,b\n1,2\n4,5\n3;4\n", {}, "line 4.*'3;4'"),
        ("%%MatrixMarket matrix array real general\n1 1\n1\n", {}, "mtx"),
        (CLEAN, {"labels": ("hieght",)}, "Did you mean 'height'"),
    ],
)
def test_a_refusal_names_its_cause(text, options, message, load):
    with pytest.raises(InputError, match=message):
        load(text, **options)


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
    assert_array_equal(sp.coo_array(read(path, ReadOptions()).values).toarray(), VALUES)
    path.write_bytes(path.read_bytes()[:-25])
    with pytest.raises(InputError, match="not a whole"):
        read(path, ReadOptions())
    path.unlink()
    with pytest.raises(InputError, match="No such file"):
        read(path, ReadOptions())


@pytest.mark.parametrize("name", ["t.npy", "dense.npz"])
def test_nothing_is_unpickled(name, tmp_path):
    SAVERS[name](tmp_path / name, VALUES.astype(object))
    with pytest.raises(InputError, match="not a whole"):
        read(tmp_path / name, ReadOptions())


BANNER = "%%MatrixMarket matrix coordinate real general\n% a comment\n2 2 2\n"


@pytest.mark.parametrize(
    "body", ["1 1 15\n2 2 2.5 ", "1 1 1.5D+01\r\n\r\n2 2 +25e-1\r", " 1\t1  15.\n2 2 2.5\n"]
)
def test_matrix_market_spellings(body, tmp_path):
    (tmp_path / "t.mtx").write_bytes((BANNER + body).encode())
    assert_array_equal(
        read(tmp_path / "t.mtx", ReadOptions()).values.toarray(), [[15, 0], [0, 2.5]]
    )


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
        read(tmp_path / "t.mtx", ReadOptions())
