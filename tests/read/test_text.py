"""The same table, however it was saved; or else a message that names the cause."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dyads import InputError

CLEAN = "town,rain,height,frost\nAyr,2.5,1310.5,-4\nBath,1.25,1020,6\nCork,0.5,1750.25,7.5\n"
VALUES = np.array([[2.5, 1310.5, -4], [1.25, 1020, 6], [0.5, 1750.25, 7.5]])
ROWS = CLEAN.partition("\n")[2]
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
    "saved twice by pandas": CLEAN.replace("town", "Unnamed: 0"),
    "R's write.table": '"rain" "height" "frost"\n' + ROWS.replace(",", " "),
    "tabs to align": CLEAN.replace(",", "\t").replace("Ayr", "Ayr\t"),
    "blanks and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "blanks for thousands": SEMICOLONS.replace(".", ",").replace("1310", "1\u202f310"),
    "Swiss thousands": SEMICOLONS.replace("1310", "1'310").replace("1020", "CHF 1'020"),
    "percent": CLEAN.replace("2.5", "2.5%").replace("1.25", "1.25 %").replace(",0.5", ",0.5%"),
    "one unit in the cells": re.sub(r"(?m)^(\w+,[\d.]+)", r"\1 mm", CLEAN),
    "UTF-16": CLEAN.encode("utf-16"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "euros": SEMICOLONS.replace(".", ",").replace("-4", "-4,00 €").replace("2,5", "€2,5"),
    "typographic minus": CLEAN.replace("-4", "−4"),
    "trailing minus": CLEAN.replace("-4", "4-"),
    "Fortran": CLEAN.replace("1310.5", "1.3105D+03").replace("-4", "-40.0E-01"),
    "Markdown": "```\n|town|rain|height|frost|\n|---|--:|:---|---|\n".replace("--:", "---:")
    + "".join(f"| {line.replace(',', ' | ')} |\n" for line in ROWS.split())
    + "```\n",
    "Excel's sep line": "sep=;\n" + SEMICOLONS,
    "end of file mark": CLEAN + "\x1a",
    "title with commas": "Weather, by town, in mm, m, days, and so on\n" + CLEAN,
    "title in the corner of the sheet": ",Weather,,,\n" + re.sub(r"(?m)^(?=.)", ",", CLEAN),
    "export details": "Exported,2024-01-05\nRows,3\nUser,kim\n" + CLEAN,
    "padded export details": "Exported,2024-01-05,,\nRows,3,,\n,,,\n" + CLEAN,
    "numbered columns above": "A,1,2,3\n" + CLEAN,
    "comments": "# made by hand, in 2024\n#\n" + CLEAN.replace("Bath", "# 1,2\nBath") + "# end\n",
    "units": CLEAN.replace("frost\n", "frost\n,mm,m,days\n"),
    "units that are dashes": CLEAN.replace("frost\n", "frost\n,-,-,-\n"),
    "a unit that is a number": CLEAN.replace("frost\n", "frost\n,2002=100,,\n"),
    "double colons": CLEAN.replace(",", "::"),
    "one unit": CLEAN.replace("frost\n", "frost\n,(mm),,\n"),
    "units and multipliers": CLEAN.replace("frost\n", "frost\nUnit:,mm,m,d\nScale:,1,1,1\n"),
    "groups above": ",Weather,,Cold\n" + CLEAN,
    "header repeated": CLEAN.replace("Cork", "town,rain,height,frost\nCork"),
    "empty column": re.sub(r"(?m)^(\w+),", r"\1,,", CLEAN),
    "trailing separators under the header": "town,rain,height,frost\n" + ROWS.replace("\n", ",\n"),
    "padded footnotes": CLEAN + "Source: the stations,,,\n1/ Revised,,,\n",
    "footnote in prose": CLEAN + "Figures for Cork are estimates,,,\n",
    "footnote with commas": CLEAN + "Rain, snow, hail, sleet and fog, measured daily\n",
    "legend": CLEAN + "\nSpecial value,,,\n:,not available,,\nLast updated,2024,,\n",
    "blanks, title and footnote": "Weather in 2024\n" + CLEAN.replace(",", " ") + "Source: us\n",
}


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
        (
            "a,b\n1,ND\n:,..\nn/a,2\n#N/A,-\n",
            [[1, np.nan], [np.nan] * 2, [np.nan, 2], [np.nan] * 2],
        ),
        ("x\n1,5\n2\n3,25\n", [[1.5], [2], [3.25]]),
        ("Rain in 2020\n\nx\n1.5\n2\n", [[1.5], [2]]),
        ("# t x y\n1 2 3\n4 5 7\n", [[1, 2, 3], [4, 5, 7]]),
        ("Weather\n1,2\n4,7\n".replace(",", "\t"), [[1, 2], [4, 7]]),
        ("n,a,b\n#1,5,6\n#2,7,9\n", [[5, 6], [7, 9]]),
        ("n,a,b\nx,,\ny,1,2\nz,,\n", [[np.nan] * 2, [1, 2], [np.nan] * 2]),
        ("n,a,b,c\nx,1\ny,1,2,3\nz,4,5\n", [[1, np.nan, np.nan], [1, 2, 3], [4, 5, np.nan]]),
        ('n,a\nx,"1,200"\ny,"12,34,567"\n', [[1200], [1234567]]),
        ("a\tb\n1.200\t3.145\n2.731\t4.000\n", [[1.2, 3.145], [2.731, 4]]),
        ("a,b\n1900,2000\n500,700\n", [[1900, 2000], [500, 700]]),
        ("from,to\n2001,2005\n2002,2008\n", [[2001, 2005], [2002, 2008]]),
        ("sample,400,410,425\nx,0.5,0.25,0.1\n", [[0.5, 0.25, 0.1]]),
        ("400,410,420,430,440,450\n5,3,4,1,2,1\n", [[5, 3, 4, 1, 2, 1]]),
        ("Model,X2\nYear,2020\n\nname,x\na,1\nb,2\n", [[1], [2]]),
        ("Model,X2\nUser,Kim\nPoints,2\n400,1\n410,2\n", [[400, 1], [410, 2]]),
        (
            "TITLE,x\nMODE,y\nNPOINTS,2\nXYDATA\n400,1\n410,2\n\n[More]\nScans,16\n",
            [[400, 1], [410, 2]],
        ),
        ("n,a\nx,1\nBosnia and Herzegovina,\n", [[1], [np.nan]]),
        ("n,a,b,c\nrs: 1,1,2,1\nrs: 2,,,4\n", [[1, 2, 1], [np.nan, np.nan, 4]]),
        ("q,5%,95%\nx,1,2\ny,3,1\n", [[1, 2], [3, 1]]),
        ("geo\\time\t2020\nAT\t15\nBE\t25\n", [[15], [25]]),
        ("Rain in 2020\nx\n1.5\n2\n", [[1.5], [2]]),
        ("n\ta\nSite 1\t\nSite 2\t5\nSite 3\t\n", [[np.nan], [5], [np.nan]]),
        ("1 2\t4\n5 3\t1\n", [[1, 2, 4], [5, 3, 1]]),
        ("x,10,20,40\ny,30,15,5\n", [[10, 20, 40], [30, 15, 5]]),
        ("Site 1,4\nSite 2,5\n", [[4], [5]]),
        ("year,a\n2001,1\n2002,5\nTotal,6\n", [[2001, 1], [2002, 5]]),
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
        ("지역,인구,면적\n1,2,3\n".encode("cp949"), {}, "--encoding"),
        ("город,население,площадь\n5,1,2\n".encode("cp1251"), {}, "--encoding"),
        ("a,b\n10%,1\n0.1,2\n20%,3\n", {}, "'a' mixes units: line 3"),
        ("a,b\n$10,1\n$4,2\n€20,3\n", {}, "'a' mixes units: line 4"),
        ("a,b\n10 kg,1\n4 lb,2\n20 kg,3\n", {}, "'a' mixes units: line 3"),
        ("a,b\n" + "1,2\n" * 300 + "1,2,3\n", {}, "Line 302.*3 cells"),
        ("a,b\n1,2\n4,5,6\n7,8\n", {}, "Line 3.*3 cells"),
        ('n,a\nx,1\n"y,2\nz,3\n', {}, "Line 3.*quote"),
        ('n,a\nx,1\n"y,2\nv,5\n"z",3\n', {}, "Line 3.*quote"),
        ("1.5,2x,3\n4,5,6\n7,8,9\n", {}, "'2x'.*--no-header"),
        ("0,1,2\n7,5,6\n", {}, "--header or --no-header"),
        ("oil,400,410,425\nx,0.5,0.25,0.1\n", {}, "--header or --no-header"),
        ("a\tb\n1.200\t3\n950\t4\n", {}, "'1.200'.*--decimal"),
        ("a\tb\n1,200\t3\n", {}, "'1,200'.*--decimal"),
        ("a;b\n1,5;2.5\n2,5;3.5\n4,5;1\n", {}, "'2.5'.*--decimal"),
        ("x\n1,5\n2,5\n", {}, "one number or two"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", {}, "2 cells.*have 4"),
        ("a b c\n1 2 3\n4 5\n6 7 8\n", {}, "Line 3.*2 cells"),
        (CLEAN.replace("1310.5", "1,310.5"), {}, "Line 2.*5 cells"),
        ("n,a\nx,oops\ny,1\nz,2\n", {}, "line 2.*'oops'"),
        ("n,a\nx,1\ny,2\nz,oops\n", {}, "line 4.*'oops'"),
        ("n,a,b\nx,1,#DIV/0!\ny,1,2\n", {}, "line 2.*'#DIV/0!'.*--missing"),
        ("a,b\n1,<0.1\n2,<0.1\n3,0.5\n", {}, "line 2.*'<0.1'"),
        ("a,b\n1,lost\n2,lost\n3,lost\n4,0.5\n5,0.7\n", {}, "line 2.*'lost'"),
        ("n\t2020\t2021\nx\t5\t78115 p\ny\t6\t12 p\n", {}, "'78115 p'.*--strip-flags"),
        ("a,b\n1,2\n3,12k\n", {"strip_flags": True}, "'12k'"),
        (CLEAN + "\nname,u,v,w\nEly,1,2,3\n", {}, "line 6.*--skip-footer"),
        (CLEAN + "\nYearly figures\n" + CLEAN, {}, "second table begins at line 6"),
        ("a,b\n1,2\n3,4\n,1O\n", {}, "line 4.*'1O'"),
        ("a,b\nx,y\n", {"transpose": True}, "No column holds numbers"),
        (CLEAN.encode("utf-16"), {"encoding": "utf-8"}, "--encoding"),
        (CLEAN, {"encoding": "klingon"}, "--encoding"),
        (CLEAN, {"sheet": "1"}, "--sheet does not apply"),
        (CLEAN, {"skip_rows": 9}, "empty once"),
        (CLEAN, {"skip_footer": -1}, "at least 0"),
        (CLEAN, {"exclude_rows": ("Ely",)}, "no row has"),
        ("a,b\n1,2\n4,5\n3;4\n", {}, "line 4.*'3;4'"),
        (CLEAN, {"labels": ("hieght",)}, "Did you mean 'height'"),
    ],
)
def test_a_refusal_names_its_cause(text, options, message, load):
    with pytest.raises(InputError, match=message):
        load(text, **options)


@pytest.mark.parametrize(
    ("text", "flag", "options", "values"),
    [
        ("a;b\n1;2\n", "--separator", {"separator": ";"}, [[1, 2]]),
        ("a;b\n1,200;2,5\n", "--decimal", {"decimal": ","}, [[1.2, 2.5]]),
        ("x\n\n1,2\n3,4\n", "--skip-rows", {"skip_rows": 3, "separator": ","}, [[3, 4]]),
        ("a,b\nmm,m\n1,2\n3,4\n", "--header-rows", {"header_rows": 3}, [[3, 4]]),
        ("n,a\nx,1\nSource: y,\n", "--skip-footer", {"skip_footer": 0}, [[1], [np.nan]]),
        ("n,a\nx,1\ny,5\nTotal,6\n", "--keep", {"keep": "Total"}, [[1], [5], [6]]),
        ("a,b\n1,2\n2,5\n4,1\n2,2\n9,10\n", "--skip-footer", {"skip_footer": 3}, [[1, 2], [2, 5]]),
        ("a\n-999.0\n2\n", "--keep", {"keep": "-999"}, [[-999], [2]]),
        (
            "a,b\n1,NA\n2,3\n",
            "--no-default-missing",
            {"default_missing": False, "labels": ("b",)},
            [[1], [2]],
        ),
    ],
)
def test_a_note_names_the_flag_for_its_guess(text, flag, options, values, load):
    if "separator" not in options or "skip_rows" not in options:
        assert flag in " ".join(load(text).labels.notes)
    assert_array_equal(load(text, **options).values, values)


def test_a_clean_file_has_no_notes(load):
    assert load(CLEAN).labels.notes == ()


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (
            ",Men,,Women,\nland,young,old,young,old\n",
            ("Men young", "Men old", "Women young", "Women old"),
        ),
        ("land,2019,,2020,\n,M,F,M,F\n", ("2019 M", "2019 F", "2020 M", "2020 F")),
        (",A,A,B,B\n,x,y,x,y\nland,,,,\n", ("A x", "A y", "B x", "B y")),
        ("land,Census,,Estimates,\n,Count,Base,2010,2011\n", ("Count", "Base", "2010", "2011")),
        ("land,Population,,,\n,2010,2011,2012,2013\n", ("2010", "2011", "2012", "2013")),
        (
            '"Source","WDI",\n\n"Updated","2018-01-25",\n\nland,1960,1961,1962,1963\n',
            ("1960", "1961", "1962", "1963"),
        ),
        ("land,1 d,2 d,5 d,9 d\n", ("1 d", "2 d", "5 d", "9 d")),
        ('land,a,a,,"b\nc"\n', ("a", "a (3)", "column 4", "b c")),
    ],
)
def test_one_name_a_column(header, names, load):
    table = load(header + "Peru,5,1,7,2\nChad,3,9,4,8\n")
    assert (table.labels.column_names, table.labels.row_names) == (names, ("Peru", "Chad"))
    assert_array_equal(table.values, [[5, 1, 7, 2], [3, 9, 4, 8]])


@pytest.mark.parametrize(
    "top",
    [
        "Description,Yield at 1 month,Yield at 1 year\nUnit:,Percent,Percent\nMultiplier:,1,1\n"
        "Currency:,NA,NA\nTime Period,a,b\n",
        "Title,a,b\nCDID,D7G7,D7BT\nPreUnit,,\nUnit,%,%\nRelease,17-01-2024,17-01-2024\nNotes,,\n",
        "Price,a,b\nTicker,X,X\nDate,,\n",
        "TOA5,Station 4,CR1000,1234,OS 27\nTIMESTAMP,a,b\nTS,Volts,Deg C\n,Avg,Smp\n",
        "sasdate,a,b\nfactors,0,1\ntransform,5,2\n",
        "".join(f"Setting {i},{i}\n" for i in range(400)) + "[Data]\ndate,a,b\n",
    ],
)
def test_headers_of_banks_and_instruments(top, load):
    days = np.datetime64("2020-01-01") + np.arange(300)
    table = load(top + "".join(f"{day},{i},0.5\n" for i, day in enumerate(days)))
    assert (table.labels.column_names, table.values.shape) == (("a", "b"), (300, 2))


def test_names_with_blanks_in_aligned_columns(load):
    table = load("city       rain mm  height\nNew York   1.5      10\nRome       2        20\n")
    assert table.labels.row_names == ("New York", "Rome")
    assert table.labels.column_names == ("rain mm", "height")


def test_markers_and_flags(load):
    table = load("n;a;b\nNA;-200;x\ny;-200,0;1,5\nx;3;2\n", missing=("-200", "x"))
    assert_array_equal(table.values, [[np.nan, np.nan], [np.nan, 1.5], [3, 2]])
    assert table.labels.row_names == ("NA", "y", "")
    table = load("n\t2020\t2021\n1a\t: c\t78115 bp\n2b\t1.5(P)\t7*\n", strip_flags=True)
    assert_array_equal(table.values, [[np.nan, 78115], [1.5, 7]])
    assert table.labels.row_names == ("1a", "2b")


def test_choosing_columns(load):
    text = CLEAN.replace("1020", "1O20")
    for options in {"exclude": ("height",)}, {"columns": ("rain, frost",)}, {"labels": ("height",)}:
        table = load(text, **options)
        assert_array_equal(table.values, VALUES[:, [0, 2]])
        assert table.labels.row_names == ("Ayr", "Bath", "Cork")
    assert load(CLEAN, columns=("height:frost",)).labels.column_names == ("height", "frost")
    assert load(",a\n1.5,2\n", columns=("row,a",)).values.shape == (1, 2)


def test_transposing(load):
    text = "kind,name,code,a,b,c\npop,x,7,1,2,3\npop,y,8,4,5,9\npop,z,9,,,\npop,w,1,u,v,w\n"
    table = load(text.replace("pop,w", "w,w"), transpose=True, labels=("code",), exclude=("w",))
    assert_array_equal(table.values, [[1, 4], [2, 5], [3, 9]])
    assert (table.labels.row_names, table.labels.column_names) == (("a", "b", "c"), ("x", "y"))
    assert_array_equal(load(CLEAN, transpose=True, columns=("Cork",)).values, VALUES[2:].T)
    assert_array_equal(load("1 2 4\n3 5 1\n", transpose=True).values, [[1, 3], [2, 5], [4, 1]])
    with pytest.raises(InputError, match="Did you mean 'Cork'"):
        load(CLEAN, transpose=True, exclude=("Corc",))


def test_a_long_run_of_words_at_the_top_is_not_a_header(load):
    text = "t,a,b\n" + "1,lost,\n" * 300 + "".join(f"2,{i},1\n" for i in range(400))
    assert load(text, labels=("a",)).values.shape == (700, 2)
    with pytest.raises(InputError, match="line 2, column 'a' is 'lost'"):
        load(text)
