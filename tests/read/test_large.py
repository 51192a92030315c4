"""A file that is read in pieces gives what it would give if it were read whole."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dyads import InputError
from dyads._read.formats import delimited
from dyads._read.text import large
from support.matrices import rng

X = rng(0).normal(size=(400, 3)).round(4)
LINES = [f"r{i},{a},{b},{c}" for i, (a, b, c) in enumerate(X)]


def text(middle=None, top="name,a,b,c\n", bottom=""):
    lines = LINES if middle is None else [*LINES[:200], middle, *LINES[200:]]
    return top + "\n".join(lines) + "\n" + bottom


def european(text):
    return text.replace(",", ";").replace(".", ",")


PLAIN = {
    "clean": text(),
    "Windows": "\ufeff" + text().replace("\n", "\r\n"),
    "titles and footnotes": text(top="Title\n\nname,a,b,c\n,mm,m,s\n", bottom="\nSource: us\n"),
    "no header": text(top=""),
    "decimal commas": european(text()),
    "blanks": text().replace(",", " "),
    "trailing separators": text().replace("\n", ",\n"),
    "double colons": text().replace(",", "::"),
    "truth values": "a,b\n" + "1.5,true\n2,FALSE\n3,\n" * 200,
    "gaps": text("x,,1,"),
    "a marker that is also a name": text("NA,NA,1,2").replace(LINES[0], "r0,NA,1,2"),
    "quoted": text('"x, y","1.5",2,3'),
}
ODD = {
    "blank row": text(""),
    "row of separators": text(",,,"),
    "new marker": text("x,..,1,2"),
    "a new marker in many pieces": text("x,..,1,2\ny,1,2,3\n" * 300 + "z,1,2,3"),
    "thousands": text('x,"1,200.5",1,2'),
    "thousands points": european(text("x,1@200,1,2")).replace("@", "."),
    "comment": text("# checked"),
    "padded comment": text("# checked,,,"),
    "header again": text("name,a,b,c"),
    "short row": text("x,1"),
    "line break in a name": text('"x' + "\ny" * 400 + '",1,2,3'),
    "blank before a quote": text(' "x",1,2,3'),
    "late decimal comma": "a;b\n" + "1;2\n" * 300 + "1,5;2\n" + "1;2\n" * 300,
    "late remark": text("x,1,2,3@", top="name,a,b,c,note@\n")
    .replace("\n", ",\n")
    .replace("@,\nr200", ",hm\nr200")
    .replace("@,", ""),
    "aligned": text().replace(",", "   "),
    "old Mac": text().replace("\n", "\r"),
}


@pytest.fixture
def in_pieces(monkeypatch):
    def start():
        monkeypatch.setattr(delimited, "LARGE_BYTES", 1)
        for name, size in ("END_BYTES", 300), ("PIECE_BYTES", 700), ("PIECE_BYTES_A_COLUMN", 1):
            monkeypatch.setattr(large, name, size)

    return start


@pytest.mark.parametrize("form", [*PLAIN, *ODD])
def test_size_does_not_matter(form, load, in_pieces, monkeypatch):
    whole = load((PLAIN | ODD)[form])
    in_pieces()
    if form in PLAIN:  # no piece may need the slow way
        monkeypatch.delattr(large, "_carefully")
        monkeypatch.delattr(delimited, "table_of_cells")
    pieced = load((PLAIN | ODD)[form])
    assert_array_equal(pieced.values, whole.values)
    assert pieced.labels == whole.labels


def test_the_values_are_those_written(load, in_pieces):
    in_pieces()
    assert_array_equal(load(text()).values, X)
    assert_array_equal(load(text(), exclude=("b",), transpose=True).values, X[:, ::2].T)
    assert np.isnan(load(text("x,-9.0,1,2"), missing=("-9",)).values[200, 0])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (text("x,1,2O,3"), "line 202, column 'b' is '2O'"),
        (text(bottom="x,1,2O,3\n"), "line 402, column 'b' is '2O'"),
        (text("x,1,2,3,4"), "Line 202.*5 cells"),
        (text("x,1,2,3,4").replace("\n", ",\n"), "Line 202.*cells"),
        (text('"x,1,2,3'), "Line 202.*quote"),
        (text("x,1,2").replace(",", " "), "Line 202.*3 cells"),
        (text("\nA second table\nn,a,b,c").replace("n,a", "m,a"), "--table"),
        ("a;b\n" + "1;2\n" * 300 + "1.200;2\n" + "1;2\n" * 300, "'1.200'.*--decimal"),
        ("a,b\n" + "1,lost\n" * 60 + "1,2.5\n" * 900 + "1,lost\n" * 60, "line 2.*'lost'"),
    ],
    ids=range(9),
)
def test_a_fault_deep_in_the_file_is_named(data, message, load, in_pieces):
    in_pieces()
    with pytest.raises(InputError, match=message):
        load(data)
