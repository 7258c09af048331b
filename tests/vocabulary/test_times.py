import datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from climapred import SettingsError
from climapred.task import Task
from climapred.times import Period, Step, duration_seconds, label, phases

HOURS = pd.date_range("2019-12-20", "2020-03-10", freq="5h")
MOMENTS = st.builds(
    lambda moment, length: moment.isoformat()[:length],
    st.datetimes(datetime.datetime(2019, 12, 1), datetime.datetime(2020, 4, 1)),
    st.sampled_from([4, 7, 10, 13, 16]),
)


@given(MOMENTS, MOMENTS)
def test_a_period_holds_what_a_pandas_slice_holds(a, b):
    first, last = sorted([a, b])
    expected = HOURS.to_series().loc[first:last].index
    assert HOURS[Period.parse(f"{first}..{last}").holds(HOURS.values)].equals(expected)


@pytest.mark.parametrize(
    "period", [2020, "2020", " 2020.. ", slice("2020", None), ("2020-1-1", "2020-12"), "20200101..2021"]
)
def test_a_period_may_be_spelt_in_many_ways(period):
    assert Period.parse(period).holds(HOURS.values).tolist() == (HOURS.year == 2020).tolist()


@pytest.mark.parametrize(
    "period", ["2020-13", "last week", "2021..2020", "2019..2020..2021", "03/04/2020", ""]
)
def test_a_wrong_period_is_refused(period):
    with pytest.raises(SettingsError):
        Period.parse(period).holds(HOURS.values)


def test_30_february_exists_in_a_360_day_calendar():
    times = xr.date_range("2001-02-28", periods=5, freq="D", calendar="360_day").values
    assert Period.parse("2001-02-30").holds(times).tolist() == [False, False, True, False, False]
    assert label(Step.of(times).shift(times[:1], 3)[0]) == "2001-03-01T00:00"


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("5m", 300), ("1h30m", 5400), ("2 days", 172_800), ("1.5H", 5400)]
)
def test_durations(text, seconds):
    assert duration_seconds(text) == seconds


@pytest.mark.parametrize("text", ["5", "-3h", "3 parsecs", "h", "5ms"])
def test_a_duration_needs_a_known_unit(text):
    with pytest.raises(SettingsError, match="number and a unit"):
        duration_seconds(text)


def test_months_are_steps_of_their_own():
    times = pd.date_range("2000-01-01", periods=14, freq="MS").values
    step = Step.of(times)
    assert (str(step), step.steps_in("1y")) == ("1mo", 12)
    assert (step.shift(times[:-2], 2) == times[2:]).all()
    with pytest.raises(SettingsError, match="whole number of 1mo steps"):
        step.steps_in("30d")


def test_phases_follow_the_clock_and_the_week():
    found = phases(HOURS.values)
    np.testing.assert_allclose(found.day * 24, HOURS.hour, atol=1e-6)
    np.testing.assert_allclose(found.week * 7, HOURS.day_of_week + HOURS.hour / 24, atol=1e-6)


FRAMES = st.tuples(st.sampled_from([1, 1, 1, 2]), st.booleans() | st.just(True))


@given(st.lists(FRAMES, min_size=1, max_size=30), st.integers(1, 3), st.integers(1, 3))
def test_windows_are_exactly_the_unbroken_runs(frames, history, horizon):
    gaps, usable = map(np.array, zip(*frames, strict=True))
    times = gaps.cumsum()
    expected = [
        start
        for start in range(history - 1, len(times) - horizon)
        if usable[start - history + 1 : start + horizon + 1].all()
        and times[start + horizon] - times[start - history + 1] == history + horizon - 1
    ]
    assert Task(("x",), Step(1, "frame"), history, horizon).starts(times, usable).tolist() == expected


@pytest.mark.parametrize("between", ["..", "...", " .. ", "-", " - ", " to ", ":", "/", "\N{EN DASH}"])
def test_a_period_is_read_as_people_type_it(between):
    assert Period.parse(f"1990{between}2019") == Period("1990", "2019")


def test_a_date_is_never_taken_for_two_years_and_a_wrong_one_is_refused_at_once():
    days = np.arange("2019-02-27", "2019-03-04", dtype="datetime64[D]")
    assert Period.parse("2019-0301").holds(days).tolist() == [False, False, True, False, False]
    assert Period.parse("2019/02/28..2019/03/01").holds(days).tolist() == [False, True, True, False, False]
    with pytest.raises(SettingsError, match=r"'2019-13' is not a UTC time.*1990\.\.2019"):
        Period.parse("2019-13..")
