"""Steps, periods and calendars.

A time axis is a NumPy array of datetime64, of cftime dates, or of integers (frame numbers).
Only this module tells them apart.
"""

import datetime
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import cftime
import numpy as np
from numpy.typing import ArrayLike

from climapred.errors import DataError, SettingsError

if TYPE_CHECKING:
    import xarray as xr

DAY = 86_400
EPOCH = "seconds since 1970-01-01"

_SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), DAY),
    **dict.fromkeys(("w", "week"), 7 * DAY),
}
_MONTHS = {"mo": 1, "month": 1, "y": 12, "yr": 12, "year": 12}
_YEAR_DAYS = {"360_day": 360.0, "noleap": 365.0, "all_leap": 366.0, "julian": 365.25}
_AMOUNT = r"(\d+\.?\d*)\s*([a-z]+?)(?:(?<=[a-z]{2})s)?(?![a-z])\s*"
_MOMENT = re.compile(
    r"(\d{4})(?:-?(\d\d)(?:-?(\d\d)(?:[T ]?(\d\d)(?::?(\d\d)(?::?(\d\d)(?:\.0+)?)?)?)?)?)?(?:Z|\+00:?00)?"
)
# What people put between the ends of a period. A hyphen or a colon is plain only between two years.
_TO = re.compile(
    r"\.{2,3}|[\N{EN DASH}\N{HORIZONTAL ELLIPSIS}]|\s(?:to|-)\s|(?<=^\d{4})[-:/](?=(?:1[3-9]|2\d)\d\d$)"
)

Duration = str | datetime.timedelta | np.timedelta64


def duration_seconds(duration: Duration | float) -> float:
    """The length of `90s`, `1h30m` or a timedelta. In Python, a plain number counts seconds."""
    if isinstance(duration, datetime.timedelta):
        return duration.total_seconds()
    if isinstance(duration, np.timedelta64):
        return float(duration / np.timedelta64(1, "s"))
    if not isinstance(duration, str):
        return float(duration)
    text = duration.strip().lower()
    amounts = re.findall(_AMOUNT, text) if re.fullmatch(f"(?:{_AMOUNT})+", text) else []
    if not amounts or any(unit not in _SECONDS for _, unit in amounts):
        raise SettingsError(f"{duration!r} is not a duration. Give a number and a unit: 90s, 5m, 6h or 3d.")
    return sum(float(number) * _SECONDS[unit] for number, unit in amounts)


def calendar(times: ArrayLike) -> str:
    """The CF calendar of `times`: `standard` for datetime64, and `none` for frame numbers."""
    values = np.asarray(times)
    if values.dtype.kind == "O":
        return values.flat[0].calendar
    return "standard" if values.dtype.kind == "M" else "none"


def to_numbers(times: ArrayLike) -> np.ndarray:
    """Int64 seconds since 1970 in the times' own calendar. Frame numbers stay as they are."""
    values = np.asarray(times)
    if values.dtype.kind == "O" and values.size:
        values = np.asarray(cftime.date2num(values, EPOCH, calendar(values)))
    elif values.dtype.kind == "M":
        values = values.astype("datetime64[s]")
    return values.astype(np.int64)


def from_numbers(numbers: ArrayLike, like: np.ndarray) -> np.ndarray:
    """The inverse of `to_numbers`, in the calendar and dtype of `like`."""
    values = np.asarray(numbers, np.int64)
    if like.dtype.kind == "O":
        return np.asarray(cftime.num2date(values, EPOCH, calendar(like)))
    return values.astype("datetime64[s]").astype(like.dtype) if like.dtype.kind == "M" else values


def label(time: Any) -> str:
    """One time as people write it, and as `Period.parse` reads it: `2019-03-25T06:00`."""
    if isinstance(time, np.ndarray):
        time = time[()]
    if isinstance(time, np.datetime64):
        return str(np.datetime_as_string(time, "s")).removesuffix(":00")
    return time.isoformat().removesuffix(":00") if hasattr(time, "isoformat") else str(time)


def months(times: ArrayLike) -> np.ndarray:
    """Whole months since January 1970."""
    values = np.asarray(times)
    if values.dtype.kind == "M":
        return values.astype("datetime64[M]").astype(np.int64)
    return np.vectorize(lambda date: (date.year - 1970) * 12 + date.month - 1, otypes=[np.int64])(values)


def month_starts(numbers: ArrayLike, like: np.ndarray) -> np.ndarray:
    """The first moment of each month since January 1970, in the calendar and dtype of `like`."""
    if like.dtype.kind == "M":
        return np.asarray(numbers, np.int64).astype("datetime64[M]").astype(like.dtype)
    date = type(like.flat[0])
    return np.vectorize(lambda n: date(1970 + n // 12, n % 12 + 1, 1), otypes=[object])(numbers)


class Phases(NamedTuple):
    """How far through the day, the week (from Monday) and the year each time is, from 0 to 1."""

    day: np.ndarray
    week: np.ndarray
    year: np.ndarray


def phases(times: ArrayLike) -> Phases:
    """The phases of `times`. Frame numbers have no clock, so theirs are all zero."""
    name = calendar(times)
    days = to_numbers(times) / DAY * (name != "none")
    monday = 3 * (name != "none")  # 1970 began on a Thursday
    return Phases(days % 1, (days + monday) / 7 % 1, days / _YEAR_DAYS.get(name, 365.2425) % 1)


@dataclass(frozen=True)
class Step:
    """The time between two frames."""

    count: int
    unit: Literal["second", "month", "frame"] = "second"

    @classmethod
    def parse(cls, step: Duration) -> Self:
        """Read `6h`, `1mo`, `1frame` or a timedelta."""
        match = re.fullmatch(r"(\d+)\s*([a-z]+?)s?", str(step).strip().lower())
        if match and match[2] in _MONTHS:
            found = cls(int(match[1]) * _MONTHS[match[2]], "month")
        elif match and match[2] == "frame":
            found = cls(int(match[1]), "frame")
        else:
            found = cls(round(duration_seconds(step)))
        if found.count < 1:
            raise SettingsError(f"{step!r} is no time at all. Give a positive duration, such as 6h.")
        return found

    @classmethod
    def of(cls, times: np.ndarray) -> Self:
        """The commonest step of an ascending time axis."""
        if len(times) < 2:
            raise DataError(f"The data has {len(times)} time step, but a forecast needs a record of several.")
        gap = _commonest(np.diff(to_numbers(times)))
        if calendar(times) == "none":
            return cls(gap, "frame")
        if gap >= 28 * DAY and np.diff(months(times)).min() > 0:
            return cls(_commonest(np.diff(months(times))), "month")
        return cls(gap)

    def __str__(self) -> str:
        if self.unit != "second":
            return f"{self.count}{'mo' if self.unit == 'month' else 'frame'}"
        unit = next(unit for unit in ("d", "h", "min", "s") if self.count % _SECONDS[unit] == 0)
        return f"{self.count // _SECONDS[unit]}{unit}"

    def ticks(self, times: ArrayLike) -> np.ndarray:
        """`times` as int64 in this step's unit, so that neighbours differ by `count`."""
        return months(times) if self.unit == "month" else to_numbers(times)

    def shift(self, times: np.ndarray, steps: ArrayLike) -> np.ndarray:
        """`times` moved by a number of steps. The two broadcast."""
        ticks = self.ticks(times) + np.asarray(steps) * self.count
        return month_starts(ticks, times) if self.unit == "month" else from_numbers(ticks, times)

    def leads(self, steps: int) -> np.ndarray:
        """The first leads: timedelta64, or whole months or frames, which have no fixed length."""
        leads = np.arange(1, steps + 1) * self.count
        return leads.astype("timedelta64[s]").astype("timedelta64[ns]") if self.unit == "second" else leads

    def steps_in(self, span: Duration | int) -> int:
        """How many steps make `span`. In Python, a plain integer is already a number of steps."""
        if isinstance(span, int | np.integer) and not isinstance(span, np.timedelta64):
            return int(span)
        length = self.parse(span)
        if length.unit != self.unit or length.count % self.count:
            twice = Step(2 * self.count, self.unit)
            raise SettingsError(f"{span} is not a whole number of {self} steps. Try {self} or {twice}.")
        return length.count // self.count


@dataclass(frozen=True)
class Period:
    """An inclusive stretch of time, as in xarray: `2013`, `2019-03-01..2019-03-24`, `2020..`."""

    first: str = ""
    last: str = ""

    @classmethod
    def parse(cls, period: Any) -> Self:
        """Read `A`, `A..B`, a year, a date, a slice or a pair."""
        if isinstance(period, cls):
            return period
        if isinstance(period, slice):
            period = (period.start, period.stop)
        ends = period if isinstance(period, tuple | list) else _TO.split(label(period).strip())
        if len(ends) not in (1, 2) or period == "":
            raise SettingsError(f"{period!r} is not a period. Write 2013, or 2019-03-01..2019-03-24.")
        first, last = ("" if end is None else label(end).strip() for end in (ends[0], ends[-1]))
        for end in (first, last):
            if end and not end.isdecimal():  # a bare number may count frames
                _key(end, 0)
        return cls(first, last)

    def __str__(self) -> str:
        return self.first if self.first == self.last else f"{self.first}..{self.last}"

    def holds(self, times: np.ndarray) -> np.ndarray:
        """Which of `times` lie in the period."""
        if calendar(times) == "none":
            keys, low, high = times, _frame(self.first or "0"), _frame(self.last or str(2**62))
        else:
            keys, low, high = _sort_keys(times), _key(self.first or "0000", 0), _key(self.last or "9999", 99)
        if low > high:
            raise SettingsError(f"The period {self} ends before it begins. Put the earlier time first.")
        return (keys >= low) & (keys <= high)


def span(times: np.ndarray) -> str:
    """The period from the first to the last of `times`, for messages and records."""
    return str(Period(label(times[0]), label(times[-1])))


def valid_times(starts: np.ndarray, leads: "xr.Variable | xr.DataArray") -> np.ndarray:
    """The time at which each lead of each start holds, `(init_time, lead_time)`."""
    if leads.dtype.kind == "m":
        return Step(1).shift(starts[:, None], leads.values // np.timedelta64(1, "s"))
    unit = Step(1, "month") if leads.attrs.get("units") == "months" else Step(1, "frame")
    return unit.shift(starts[:, None], leads.values)


def _commonest(values: np.ndarray) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _sort_keys(times: np.ndarray) -> np.ndarray:
    """YYYYMMDDhhmmss as integers. These compare alike in every calendar, 30 February included."""
    month = months(times)
    distinct, which = np.unique(month, return_inverse=True)
    day, second = np.divmod(to_numbers(times) - to_numbers(month_starts(distinct, times))[which], DAY)
    date = (1970 + month // 12) * 10_000 + (month % 12 + 1) * 100 + day + 1
    return date * 1_000_000 + second // 3600 * 10_000 + second // 60 % 60 * 100 + second % 60


def _key(text: str, unstated: int) -> int:
    match = _MOMENT.fullmatch(re.sub(r"(?<=[-T ])(\d)(?!\d)", r"0\1", text.replace("/", "-")))
    ranges = ((0, 9999), (1, 12), (1, 31), (0, 23), (0, 59), (0, 59))
    if not match or any(
        part and not low <= int(part) <= high
        for part, (low, high) in zip(match.groups(), ranges, strict=True)
    ):
        raise SettingsError(
            f"{text!r} is not a UTC time. Write 2019-03-25 or 2019-03-25T06:00, or a period: 1990..2019."
        )
    return int("".join(part or f"{unstated:02}" for part in match.groups()))


def _frame(text: str) -> int:
    if not text.isdecimal():
        raise SettingsError(
            f"The data counts frames and has no dates, so {text!r} cannot be used. Try 0..99."
        )
    return int(text)
