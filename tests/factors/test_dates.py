"""Dates, transforms and bad input of factor models."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import dyads
from dyads._factors.transforms import NAMES, restored, transformed
from support.panels import simulate

X = simulate(0, 48, 4, 1)[1]
LEVELS = 100 * np.exp(0.01 * (X + 1).cumsum(axis=0))
MONTHS = pd.date_range("2020-01-01", periods=60, freq="MS", name="month")
HOURS = pd.date_range("2020-03-02", periods=99, freq="6h")


def frame(values=X, index=MONTHS):
    return pd.DataFrame(values, index=index[: len(values)], columns=list("abcd"))


def quick(panel, **options):
    return dyads.factor_model(panel, **{"k": 1, "lags": 1, "starts": 1} | options)


def periods(freq):
    return pd.period_range("2020-01-01", periods=60, freq=freq)


def stamps(freq, **options):
    return pd.date_range("2020-03-02", periods=60, freq=freq, **options)


@pytest.mark.parametrize(
    "index",
    [
        *map(stamps, ["D", "B", "W", "2W", "4W", "MS", "ME", "QS", "QE", "YS", "YE", "h", "15min"]),
        *map(
            stamps, ["BME", "BMS", "BQE", "WOM-3FRI", pd.offsets.LastWeekOfMonth(weekday=3), "bh"]
        ),
        stamps(pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu")),
        stamps(pd.offsets.CustomBusinessDay(weekmask="Mon Wed Sat")),
        stamps(pd.offsets.BusinessHour(start=["09:30", "13:00"], end=["11:30", "15:00"])),
        stamps("bh", tz="America/New_York"),
        HOURS[HOURS.weekday < 5][:60],
        stamps("D", tz="Europe/Paris"),
        pd.date_range("2020-10-23 01:00", periods=60, freq="h", tz="Europe/Paris"),
        *map(periods, "MQYWD"),
        periods("M").astype(str),
        periods("Q").astype(str),
        periods("D").astype(str),
        MONTHS.strftime("%YM%m"),
        MONTHS.strftime("%Y%m").astype(int),
        pd.Index(range(1960, 2020)),
        pd.Index(range(5, 305, 5)),
    ],
    ids=lambda index: str(index[1]),
)
def test_dates_are_continued(index):
    forecast = quick(frame(index=index), tol=1e-2).forecast(12)
    assert list(forecast.dates) == list(index[48:])
    assert list(forecast.tables()["forecast"].index) == list(index[48:])


def test_dates_may_be_a_column_and_rows_without_dates_are_numbered():
    table = pl.DataFrame({"who": ["x"] * 48, "day": MONTHS[:48].date.tolist()}).hstack(
        pl.DataFrame(X)
    )
    assert quick(table).forecast().tables()["forecast"]["day"].to_list() == [date(2024, 1, 1)]
    assert quick(X).forecast(2).dates == (48, 49)


@pytest.mark.parametrize("form", ["%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y"])
def test_the_order_of_day_and_month_is_the_one_that_spaces_them_evenly(form):
    fit = quick(frame(index=MONTHS.strftime(form)), tol=1e-2)
    assert fit.forecast().dates == (date(2024, 1, 1),)


def test_dates_that_are_not_understood_are_refused_and_other_labels_are_taken_in_order():
    with pytest.raises(dyads.InputError, match="day or the month first"):
        quick(frame(X[:6], ["1/2/2020", "3/4/2021", "5/6/2022"] * 2))
    assert "not read as dates" in quick(frame(X[:6], list("uvwxyz"))).notes[0]


@pytest.mark.parametrize("lags", [0, 1])
def test_unsorted_dates_are_sorted(lags):
    with pytest.warns(dyads.DataWarning, match="sorted"):
        fit = quick(frame().sample(frac=1, random_state=0), lags=lags)
    assert_allclose(fit.factors, quick(X, lags=lags).factors)
    assert fit.row_names == tuple(MONTHS[:48])


def test_what_is_left_of_row_numbers_is_not_sorted():
    assert_allclose(quick(frame(index=np.arange(48)[::-1] % 30)).factors, quick(X).factors)


def test_a_skipped_date_is_an_empty_date():
    empty = frame().mask(np.tile(np.arange(48)[:, None] == 20, 4))
    fit = quick(empty.dropna())
    assert_allclose(fit.factors, np.delete(quick(empty).factors, 20, axis=0))
    assert "1 date with no row, the first after 2021-08-01" in fit.notes[0]


def test_a_holiday_is_no_gap_and_uneven_dates_are_noted():
    assert not quick(frame(index=stamps("B").delete(7))).notes
    with pytest.warns(dyads.DataWarning, match="unevenly"):
        quick(frame(index=pd.to_datetime(np.arange(48) ** 2, unit="D")))


def test_update_takes_dates_and_matches_names():
    whole = frame()
    old = quick(whole[:40])
    new = old.update(whole.iloc[40:46, ::-1]).update(whole.iloc[46]).update(X[47:])
    assert new.row_names == tuple(whole.index)
    assert_allclose(new.factors, old.update(X[40:]).factors)
    assert_allclose(old.update(whole[30:], revise=True).factors, new.factors)
    assert old.update(whole[42:]).forecast().dates == (MONTHS[48],)
    with pytest.raises(dyads.InputError, match=r"already has the date 2023-04-01.*revise=True"):
        old.update(whole[39:])
    with pytest.raises(dyads.InputError, match="next is 2023-05-01"):
        old.update(frame(X[:3], pd.date_range("2024-01-01", periods=3)))
    assert old.update(frame(X[:1], ["5/1/2023"])).row_names[-1] == MONTHS[40]
    with pytest.raises(dyads.InputError, match="'soon' is not one"):
        old.update(frame(X[:1], ["soon"]))
    with pytest.raises(dyads.InputError, match="lacks: 'd'"):
        old.update(whole.iloc[40:, :3])


@pytest.mark.filterwarnings("ignore:These series trend")
@pytest.mark.parametrize("code", range(1, 8))
def test_each_transform_is_that_of_fred_md(code):
    x, logs = frame(LEVELS), np.log(frame(LEVELS))
    by_hand = (
        x,
        x.diff(),
        x.diff().diff(),
        logs,
        logs.diff(),
        logs.diff().diff(),
        x.pct_change().diff(),
    )
    fit = quick(x, transform=code, noise="ar1", seasonal=False)
    assert fit.transform == (NAMES[code - 1],) * 4
    assert_allclose(
        fit.loglik,
        quick(by_hand[code - 1], transform=1, noise="ar1", seasonal=False).loglik,
        rtol=1e-7,
    )
    forecast = fit.forecast(3)
    assert_allclose(forecast.mean, np.tile(LEVELS[-1], (3, 1)), rtol=0.2)
    assert np.all((forecast.lower < forecast.mean) & (forecast.mean < forecast.upper))


@pytest.mark.parametrize("name", NAMES)
def test_true_changes_restore_the_true_levels(name):
    levels = LEVELS * ([1, -1, 1, 1] if name == "growth_diff" else 1)
    levels[22:, 2] *= -1 if name == "growth_diff" else 1
    gappy = levels.copy()
    gappy[:5, 0] = gappy[-4:, 1] = gappy[20:25, 2] = gappy[10:40:2, 3] = np.nan
    changes = np.nan_to_num(transformed(levels, (name,) * 4, np.ones(4, int)))
    assert_allclose(restored(gappy, changes, (name,) * 4, [1] * 4), levels, rtol=1e-9)


@pytest.mark.parametrize("order", [1, 2])
def test_fills_bridge_to_the_next_known_value_by_least_squares(order):
    random = np.random.default_rng(0)
    x, changes = random.normal(size=(2, 40))
    x[gaps := random.random(40) < 0.6] = np.nan
    D = np.diff(np.eye(40), order, axis=0)
    best = np.linalg.lstsq(D[:, gaps], changes[order:] - D[:, ~gaps] @ x[~gaps])[0]
    assert_allclose(restored(x[:, None], changes[:, None], (NAMES[order],), [1])[gaps, 0], best)


def test_transforms_by_series_and_their_spellings():
    wanted = ("log_diff", "diff2", "level", "log_diff2")
    panel = frame(LEVELS).assign(c=X[:, 2])
    for transform in (
        ["log difference", "second difference", None, 6],
        {"a": "log-diff", "b": 3.0, "c": 1, "d": "log_diff2"},
        pd.Series({"d": 6, "c": 1, "b": 3, "a": 5}),
        {0: 5, 1: 3, 2: 1, 3: 6},
    ):
        assert quick(panel, transform=transform, tol=1e-2).transform == wanted


def test_trends_are_noted_until_they_are_transformed_away():
    with pytest.warns(dyads.DataWarning, match="trend.*'a', 'c'.*log_diff"):
        quick(frame(LEVELS), transform={"b": 5, "d": 5}, lags=0)
    assert not quick(frame(LEVELS), transform="log_diff", lags=0).notes


def test_a_straight_line_is_constant_after_differencing():
    panel = frame(LEVELS).assign(d=0.1 * np.arange(48))
    with pytest.warns(dyads.DataWarning, match="constant.*'d'"):
        assert_allclose(quick(panel, transform="diff").forecast(2).lower[:, 3], [4.8, 4.9])


def test_a_frame_may_keep_the_transform_row():
    codes = pd.DataFrame([[5, 5, 2, 6]], index=["Transform:"], columns=list("abcd"))
    fit = quick(pd.concat([codes, frame(LEVELS, MONTHS.astype(str))]))
    assert_allclose(fit.factors, quick(LEVELS, transform=[5, 5, 2, 6]).factors)
    assert "Transform: row was applied" in fit.notes[0]


def spoiled(value):
    panel = frame(LEVELS.copy())
    panel.iloc[5, 2] = value
    return panel


@pytest.mark.parametrize(
    ("panel", "options", "message"),
    [
        (spoiled(0), {"transform": "log"}, "'c' at 2020-06-01 is 0"),
        (spoiled(-3), {"transform": 5}, "'c' at 2020-06-01 is -3"),
        (spoiled(0), {"transform": 7}, "'c' at 2020-06-01 is 0"),
        (spoiled(np.inf), {}, "'c' at 2020-06-01 is inf"),
        (frame(index=MONTHS.insert(3, MONTHS[9])), {}, "2020-10-01 is repeated.*'a'"),
        (frame(index=MONTHS.insert(3, pd.NaT)), {}, "no date at row 3"),
        (frame(X[:5]), {"lags": 4}, "Too few dates.*'a'.*2020-01-01.*at least 10"),
        (X, {"lags": 10**9}, "Too few dates"),
        (X[:1], {"lags": 0}, "Too few dates"),
        (np.ones((9, 3)), {}, "constant or empty"),
        (X, {"k": 5}, "4 or fewer"),
        (X, {"k": 0}, "whole number"),
        (X, {"lags": -1}, "whole number"),
        (X, {"noise": "pink"}, "white, ar1"),
        (X, {"noise": "ar1", "lags": 0}, "lags=1"),
        (X, {"transform": "sqrt"}, "log_diff"),
        (X, {"transform": 8}, "1 to 7"),
        (X, {"transform": -2}, "1 to 7"),
        (X, {"transform": [1, 2]}, "2 entries"),
        (frame(), {"transform": {"e": 2}}, "no column 'e'"),
        (X * 1j, {}, "real"),
    ],
)
def test_bad_input_is_named(panel, options, message):
    with pytest.raises(dyads.InputError, match=message):
        quick(panel, **options)


def test_bad_requests_of_a_model_are_named():
    fit = quick(frame())
    for call, message in (
        (lambda: quick(X, lags=0).forecast(), "lags=1"),
        (lambda: fit.forecast(0), "steps"),
        (lambda: fit.forecast(10**9), "at most"),
        (lambda: fit.forecast(99_999), "9999"),
        (lambda: fit.forecast(level=90), "level"),
        (lambda: fit.backtest(origins=47), "fewer origins"),
        (lambda: fit.update(X[:, :2]), "4 columns"),
    ):
        with pytest.raises(dyads.InputError, match=message):
            call()
