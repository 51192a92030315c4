"""Dates in their many spellings, and what is done when they can be read in two ways."""

import warnings
from datetime import date, datetime

import pytest
from numpy.testing import assert_array_equal

from dyads import DataWarning, InputError, factor_model
from support.commands import command

DAYS = date(1999, 12, 30), date(1999, 12, 31), date(2000, 1, 1)
MONTHS = date(1999, 11, 1), date(1999, 12, 1), date(2000, 1, 1)
QUARTERS = date(1999, 7, 1), date(1999, 10, 1), date(2000, 1, 1)
YEARS = date(1998, 1, 1), date(1999, 1, 1), date(2000, 1, 1)


def spelled(form, dates):
    return [day.strftime(form.replace("%q", str(day.month // 3 + 1))) for day in dates]


def as_series(table):
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return factor_model(table, 1)


def column(cells, heading="date"):
    return f"{heading};a\n" + "".join(f"{cell};{i * i}\n" for i, cell in enumerate(cells))


DAILY = "%Y-%m-%d|%Y/%m/%d|%d/%m/%Y|%m/%d/%y|%d.%m.%Y|%d %b %Y|%d-%b-%y|%B %d, %Y|%d%b%Y|%Y%m%d"
MIDNIGHTS = "%Y-%m-%d 00:00:00|%Y-%m-%dT00:00:00.000Z|%Y-%m-%d 00:00:00-05:00|%m/%d/%Y 12:00 AM"
FORMS = [
    *((form, DAYS) for form in f"{DAILY}|{MIDNIGHTS}".split("|")),
    *(
        (form, MONTHS)
        for form in [
            "%Y-%m",
            "%YM%m",
            "%Y-M%m",
            "%Y %b",
            "%b %Y",
            "%b-%y",
            "%m/%Y",
            "%Y:%m",
            "%Y%m",
            "%m/%d/%Y",
        ]
    ),
    *((form, QUARTERS) for form in ["%YQ%q", "%Y-Q%q", "%Y Q%q", "Q%q %Y", "%qQ%Y", "%Y:Q%q"]),
    *((form, YEARS) for form in ["%Y", "X%Y", "%Y [YR%Y]", "%Y-01-01"]),
]


@pytest.mark.parametrize(("form", "dates"), FORMS, ids=[form for form, _ in FORMS])
def test_spellings_down_a_column_and_across_a_header(form, dates, load):
    cells = spelled(form, dates)
    assert as_series(load(column(cells))).row_names == dates
    wide = as_series(load(f"name;{';'.join(cells)}\nx;5;1;7\ny;2;9;4\n", transpose=True))
    assert (wide.row_names, wide.column_names) == (dates, ("x", "y"))


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (column([36524, 36525]), DAYS[0]),
        (column(["2020-W01", "2020-W02"]), date(2019, 12, 30)),
        (column(["2010-11", "2011-12"]), date(2010, 1, 1)),
        (column(["1/1/59", "1/1/60"]), date(1959, 1, 1)),
        (column(["1. März 2020", "2. März 2020"]), date(2020, 3, 1)),
        (column(["2020-03-01T01:30+01:00", "2020-03-01T02:30+01:00"]), datetime(2020, 3, 1, 0, 30)),
        (column([1998, 1999, 2000], "t"), YEARS[0]),
        ("Year,Month,a\n1999,11,5\n1999,12,7\n", MONTHS[0]),
        ("year,quarter,a\n1999,3,5\n1999,4,7\n", QUARTERS[0]),
        ("Date;Time;a\n13/03/2004;18.00.00;2\n13/03/2004;19.00.00;3\n", datetime(2004, 3, 13, 18)),
        ("site,day,a\nx,1999-12-30,5\nx,1999-12-31,7\n", DAYS[0]),
    ],
)
def test_other_ways_to_date_a_series(text, first, load):
    table = as_series(load(text))
    assert (table.row_names[0], table.column_names) == (first, ("a",))


def test_only_a_series_has_its_periods_turned_into_dates(load):
    assert load(column(spelled("%d %b %Y", DAYS))).labels.row_names == DAYS
    assert load(column(["2020Q1", "2020Q2"])).labels.row_names == ("2020Q1", "2020Q2")
    assert load(column([2001, 2002], "year")).labels.column_names == ("year", "a")
    assert as_series(load(column([1990, 2050, 1850], "x"))).row_names is None
    assert load(column(DAYS), dates="none").labels.row_names[0] == "1999-12-30"


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_the_evenly_spaced_reading_wins(form, load):
    months = [date(2020 + i // 12, 1 + i % 12, 1) for i in range(30)]
    for dates in months, months[:7] + months[8:], months[::-1]:
        labels = as_series(load(column(spelled(form, dates))))
        assert labels.row_names == tuple(sorted(dates))
        assert "evenly" in labels.notes[1]


def test_a_doubtful_order_is_refused_only_where_it_matters(load):
    text = column(["1/2/2020", "1/3/2020", "1/4/2020"])
    with pytest.raises(InputError, match=r"'1/2/2020'.*--dates day-first"):
        as_series(load(text))
    assert as_series(load(text, dates="day-first")).row_names[0] == date(2020, 2, 1)
    assert load(text, dates="month-first").labels.row_names[0] == date(2020, 1, 2)
    assert load(text).labels.row_names[0] == "1/2/2020"


@pytest.mark.parametrize("bad", ["2021-02-30", "2O21-02-03", "2021Q1", ""])
def test_a_bad_date_is_named(bad, load):
    with pytest.raises(InputError, match=f"'{bad}' at line 3"):
        as_series(load(column(["2021-02-01", bad, "2021-02-05", "2021-02-06"])))


def test_the_transform_row_reaches_a_series_and_nothing_else(load):
    text = "sasdate,a,b\nTransform:,5,2\n12/1/1959,1,2\n1/1/1960,3,4\n2/1/1960,6,5\n,,\n"
    table = as_series(load(text))
    assert (table.row_names[0], table.transform) == (date(1959, 12, 1), ("log_diff", "diff"))
    assert_array_equal(load(text).values, [[1, 2], [3, 4], [6, 5]])


@pytest.mark.parametrize("cells", [("1/2/2020", "1/3/2020"), ("2020-01", "2020-02"), DAYS[:2]])
def test_repeated_dates_do_not_become_dummies(cells):
    text = "when,x,y\n" + "".join(f"{cells[i % 2]},{i * i},{i}\n" for i in range(8))
    assert command("regress", "-", "--target", "y", text=text)["column_names"] == ["x"]
