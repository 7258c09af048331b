"""Which frame of the truth belongs to each start and lead, and how starts are grouped."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from climapred import times
from climapred.errors import DataError
from climapred.grid import Grid
from climapred.variables import conversion

ABSENT = -1
GROUPINGS = ("season", "month", "hour")
SEASONS = ("DJF", "MAM", "JJA", "SON")


class NoOverlap(DataError):
    """The truth has none of the forecast's valid times."""


@dataclass(frozen=True)
class Cases:
    """A forecast's starts against the truth's frames. In both, sequences are laid end to end.

    `start` is `(case,)` and `valid` is `(case, lead)`; each holds frame numbers, or ABSENT.
    """

    init_times: np.ndarray
    valid_times: np.ndarray
    start: np.ndarray
    valid: np.ndarray

    @classmethod
    def match(cls, forecast: xr.Dataset, truth: xr.Dataset) -> Self:
        """Pair a normalised forecast with normalised truth, or say why they cannot be paired."""
        if static := [name for name, field in truth.data_vars.items() if "time" not in field.dims]:
            raise DataError(
                f"The truth's {static[0]} has no time axis. Give a record that covers the forecast."
            )
        check_grids(forecast, truth, "truth")
        check_units(forecast, truth)
        init, valid, time = forecast.init_time.values, forecast.valid_time.values, truth.time.values
        check_calendars(init, time, "truth")
        firsts = _sequences(forecast, truth) * time.size
        start, ahead = (_frames(wanted, time, firsts) for wanted in (init, valid))
        if (ahead == ABSENT).all():
            raise NoOverlap(
                f"The forecast is valid at {times.span(np.sort(valid, axis=None))}, but the truth "
                f"({times.span(time)}) has none of its times. Give truth that covers them."
            )
        return cls(np.tile(init, firsts.size), np.tile(valid, (firsts.size, 1)), start, ahead)

    @property
    def verified(self) -> np.ndarray:
        """The distinct valid times that have truth, in order."""
        return np.unique(self.valid_times[self.valid != ABSENT])

    def with_known_start(self) -> Self:
        """Only the cases whose start the truth has too, as persistence needs."""
        valid = np.where(self.start[:, None] == ABSENT, ABSENT, self.valid)
        return type(self)(self.init_times, self.valid_times, self.start, valid)

    @property
    def order(self) -> np.ndarray:
        """A number for each case that ascends with time. Runs that share a calendar share their numbers."""
        if times.calendar(self.init_times) == "none":
            return np.arange(self.init_times.size)
        return times.to_numbers(self.init_times)

    def overlaps(self, chosen: np.ndarray) -> np.ndarray:
        """At each lead, how many of the `chosen` starts fall within one forecast's length."""
        starts = np.unique(times.to_numbers(self.init_times[chosen]))
        spans = times.to_numbers(self.valid_times[0]) - times.to_numbers(self.init_times[:1])
        if starts.size < 2:
            return np.ones(spans.size)
        return np.clip(spans / np.median(np.diff(starts)), 1, starts.size)

    def groups(self, by: list[str]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The flat group number of each case, and the labels along each grouping."""
        if by and times.calendar(self.init_times) == "none":
            raise DataError(f"The forecast counts frames and has no dates, so it cannot be split by {by[0]}.")
        number, labels = np.zeros(self.init_times.size, int), {}
        for name in by:
            month, hour = (
                times.months(self.init_times) % 12 + 1,
                times.to_numbers(self.init_times) // 3600 % 24,
            )
            values = {"season": month % 12 // 3, "month": month, "hour": hour}[name]
            distinct, which = np.unique(values, return_inverse=True)
            labels[name] = np.array(SEASONS, object)[distinct] if name == "season" else distinct
            number = number * distinct.size + which
        return number, labels


def check_grids(forecast: xr.Dataset | xr.DataArray, other: xr.Dataset | xr.DataArray, name: str) -> None:
    difference = Grid.of(forecast).difference(Grid.of(other))
    if difference:
        raise DataError(
            f"The forecast and the {name} are on different grids: {difference}. "
            "Bring one to the other's grid with `climapred prepare --region ... --grid ...`."
        )


def check_units(forecast: xr.Dataset, other: xr.Dataset, name: str = "truth") -> None:
    for variable, field in other.data_vars.items():
        mine, theirs = (str(item.attrs.get("units", "")) for item in (forecast[variable], field))
        if mine and theirs and (1, 0) not in (conversion(mine, theirs), conversion(theirs, mine)):
            raise DataError(
                f"The forecast's {variable} is in {mine}, and the {name}'s in {theirs}. Convert one."
            )


def check_calendars(mine: np.ndarray, theirs: np.ndarray, name: str) -> None:
    first, second = (
        times.calendar(axis).replace("proleptic_gregorian", "standard") for axis in (mine, theirs)
    )
    if first != second:
        raise DataError(
            f"The forecast's calendar is {first!r} and the {name}'s is {second!r}, so their times do not "
            "correspond. Convert one with xarray's `convert_calendar`."
        )


def _sequences(forecast: xr.Dataset, truth: xr.Dataset) -> np.ndarray:
    """Where each of the forecast's sequences lies among the truth's."""
    if "sequence" not in truth.dims:
        return np.zeros(forecast.sizes.get("sequence", 1), int)
    if "sequence" not in forecast.coords:
        if truth.sizes["sequence"] == 1:
            return np.zeros(1, int)
        raise DataError(
            f"The truth has {truth.sizes['sequence']} sequences (runs), and the forecast names none. "
            "Choose one with `truth.isel(sequence=0)`."
        )
    position = {label: index for index, label in enumerate(truth["sequence"].values.tolist())}
    wanted = np.atleast_1d(forecast["sequence"].values).tolist()
    if lacking := [label for label in wanted if label not in position]:
        raise DataError(
            f"The truth lacks the forecast's sequence {lacking[0]!r}. Give the truth of the same runs."
        )
    return np.array([position[label] for label in wanted])


def _frames(wanted: np.ndarray, time: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    have, want = times.to_numbers(time), times.to_numbers(wanted)
    where = np.searchsorted(have, want).clip(max=have.size - 1)
    frames = np.where(have[where] == want, np.add.outer(firsts, where), ABSENT)
    return frames.reshape(-1, *wanted.shape[1:])
