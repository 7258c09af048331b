"""The normal state of each cell by time of day, day of week and season."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from climapred import variables
from climapred.times import DAY, Step, calendar, phases, to_numbers

if TYPE_CHECKING:
    from climapred.data.record import Record

_MOST_SLOTS = 48  # of a day; finer steps share a slot
_SLICE_BYTES = 4_000_000
_WEEKS_SAMPLED = 12
_WEEKDAY_F = 6.0  # far above what chance gives weather; human activity passes with ease


@dataclass(frozen=True)
class Cycles:
    """Which cycles a record can resolve: slots of the day, days of the week, harmonics of the year."""

    slots: int = 1
    weekly: bool = False
    harmonics: int = 0

    @classmethod
    def of(cls, record: "Record", frames: np.ndarray) -> Self:
        times = np.unique(record.times[frames])
        if calendar(times) == "none" or len(times) < 2:
            return cls()
        step = Step.of(times)
        seconds = step.count * (30 * DAY if step.unit == "month" else 1)
        # An unseen season cannot be fitted, and in a single year the higher harmonics are weather.
        season = np.sort(phases(times).year)
        unseen = np.diff(season, append=season[0] + 1).max()
        harmonics = min(int(0.26 / unseen), 4 if len(times) * seconds > 700 * DAY else 2)
        traffic = any(variables.is_traffic(name) for name in record.variables)
        weekly = seconds <= DAY and (traffic or _follows_the_week(record, frames, seconds))
        return cls(int(np.clip(DAY // seconds, 1, _MOST_SLOTS)), weekly, harmonics)

    def basis(self, times: np.ndarray) -> np.ndarray:
        """The regressors at `times`, `(*times.shape, terms)`. The first is the constant."""
        day, week, year = (phase[..., None] for phase in phases(times))
        terms = [np.ones_like(day)]
        if self.slots > 1:
            terms.append(_slot(day, self.slots))
        if self.weekly:
            terms.append(_slot(week, 7 * self.slots))
        terms.append(_waves(year, self.harmonics))
        if self.slots > 1:
            # The daily cycle swells and shrinks with the season.
            daily, yearly = _waves(day, 2), _waves(year, min(self.harmonics, 2))
            terms += [daily * yearly[..., [index]] for index in range(yearly.shape[-1])]
        return np.concatenate(terms, -1, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Climatology:
    """A least-squares fit of every cell to the cycles. `coefficients` is `(term, channel, y, x)`."""

    cycles: Cycles
    coefficients: np.ndarray

    @classmethod
    def fit(cls, record: "Record", frames: np.ndarray) -> Self:
        """Fit to `frames` of the record, in one pass. A cell that is never seen gets NaN."""
        cycles = Cycles.of(record, frames)
        terms = cycles.basis(record.times[:1]).shape[-1]
        shape = (len(record.variables), *record.grid.shape)
        gram = np.zeros((terms, terms))
        sums, holes = np.zeros((2, terms, int(np.prod(shape))))
        for indices, block in _slices(record, frames):
            basis = cycles.basis(record.times[indices]).astype(np.float64)
            values = block.reshape(len(block), -1).astype(np.float64)
            missing = ~np.isfinite(values)
            if missing.any():
                values[missing] = 0
                holes += basis.T @ missing
            gram += basis.T @ basis
            sums += basis.T @ values
        count = gram[0, 0] - holes[0]
        mean = np.divide(sums[0], count, out=np.full_like(count, np.nan), where=count > 0)
        # Holes count as the cell's mean. The light penalty sends slots that were never seen to the mean too.
        centred = sums - (gram[0][:, None] - holes) * np.nan_to_num(mean)
        penalty = np.diag([0.0] + [0.01] * (terms - 1))
        coefficients = np.linalg.solve(gram + penalty, centred)
        coefficients[0] += mean
        return cls(cycles, coefficients.reshape(terms, *shape).astype(np.float32))

    def at(self, times: np.ndarray) -> np.ndarray:
        """The normal fields, `(*times.shape, channel, y, x)`."""
        return np.tensordot(self.cycles.basis(times), self.coefficients, 1)


def _slices(record: "Record", frames: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The record in pieces whose float64 copies are small."""
    length = max(64, _SLICE_BYTES // record.frame_bytes)
    for indices, block in record.blocks(frames):
        for first in range(0, len(indices), length):
            yield indices[first : first + length], block[first : first + length]


def _slot(phase: np.ndarray, slots: int) -> np.ndarray:
    return np.floor(phase * slots + 1e-6) % slots == np.arange(slots)


def _waves(phase: np.ndarray, harmonics: int) -> np.ndarray:
    angles = 2 * np.pi * phase * np.arange(1, harmonics + 1)
    return np.concatenate([np.cos(angles), np.sin(angles)], -1)


def _follows_the_week(record: "Record", frames: np.ndarray, seconds: int) -> bool:
    """Whether the day-to-day change of some variable's mean depends on the weekday (a one-way F test)."""
    per_day = DAY // seconds
    days = to_numbers(record.times[frames]) // DAY
    recent = days > days[-1] - 7 * _WEEKS_SAMPLED
    distinct, counts = np.unique(days[recent], return_counts=True)
    whole = distinct[counts >= per_day]
    joined = np.diff(whole) == 1
    weekday = whole[1:][joined] % 7
    if np.bincount(weekday, minlength=7).min() < 3:
        return False
    chosen = np.isin(days, whole)
    blocks = record.blocks(frames[chosen])
    means = np.concatenate([np.nan_to_num(block).mean((2, 3), dtype=np.float64) for _, block in blocks])
    daily = np.stack([means[days[chosen] == day].mean(0) for day in whole])
    change = np.diff(daily, axis=0)[joined]
    expected = np.stack([change[weekday == day].mean(0) for day in range(7)])[weekday]
    between = ((expected - change.mean(0)) ** 2).sum(0) / 6
    within = ((change - expected) ** 2).sum(0) / (len(change) - 7)
    return bool((between > _WEEKDAY_F * within).any())
