"""The part of a record that a run may use, split into training and validation."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from climapred.data import sizes
from climapred.data.checks import Statistics, survey
from climapred.data.record import Record
from climapred.errors import DataError
from climapred.task import Task
from climapred.times import Period, calendar, span
from climapred.training.options import Options, held_clips

log = logging.getLogger(__name__)

HELD_OUT = 0.1
_FEWEST_HELD_WINDOWS = 4
_COPIES = 30  # of a window, in the climatology, the features and the gradients


@dataclass(frozen=True)
class Material:
    """`train` and `val` mark the usable frames of each split. Nothing outside the two is ever read."""

    record: Record
    task: Task
    train: np.ndarray
    val: np.ndarray
    statistics: Statistics
    left_out: int
    bounded: bool  # whether forecasts are to keep physical bounds

    @classmethod
    def of(cls, ds: xr.Dataset, task: Task, options: Options, *, validated: bool) -> Self:
        """Split and check `ds`. Unless `validated`, nothing is held out that the user did not ask for."""
        train, val = _periods(ds["time"].values, options)
        kept = np.flatnonzero(train | val)
        unbroken = kept[-1] - kept[0] + 1 == len(kept)  # a slice keeps the file's own chunks
        part = ds.isel(time=slice(kept[0], kept[-1] + 1) if unbroken else kept)
        record = Record(part, task.channels, options.memory)
        _check_memory(record, task)
        train, val = (np.tile(mask[kept], record.sequences) for mask in (train, val))
        found = survey(record)
        for fault in found.faults:
            log.warning("%s", fault)
        if clips := held_clips(options.val):
            val = _last_clips(record, clips)
        elif validated and not val.any():
            val = _end(record, task, found.usable)
        train &= ~val
        left_out = 0
        for name, split in (("training", train), ("validation", val)):
            if validated or (name == "validation" and split.any()):
                left_out += _check_windows(name, record, task, split, found.usable)
        if left_out:
            log.warning("Left out %s windows that span a gap or a bad step.", f"{left_out:,}")
        train, val = train & found.usable, val & found.usable
        statistics = found.statistics(np.flatnonzero(train))
        if not options.recipe.standardise:
            statistics = statistics._replace(mean=0 * statistics.mean, std=np.ones_like(statistics.std))
        return cls(record, task, train, val, statistics, left_out, options.recipe.bounds)

    def starts(self, split: np.ndarray, ahead: int | None = None) -> np.ndarray:
        return self.task.starts(self.record.times, split, ahead)

    def period(self, split: np.ndarray) -> str | None:
        return span(np.unique(self.record.times[split])) if split.any() else None


def _check_memory(record: Record, task: Task) -> None:
    """Refuse at once a grid on which even one window cannot be worked on."""
    needed = record.frame_bytes * _COPIES * (task.history + task.horizon)
    if needed > (free := sizes.available_memory()):
        raise DataError(
            f"Learning {task} on {record.grid.weights.size:,} cells needs over {sizes.readable(needed)} of "
            f"memory, but {sizes.readable(free)} is free. Take fewer variables or frames, or shrink the grid "
            "with `climapred prepare`."
        )


def _periods(times: np.ndarray, options: Options) -> tuple[np.ndarray, np.ndarray]:
    def select(name: str, period: str) -> np.ndarray:
        inside = Period.parse(period).holds(times)
        if not inside.any():
            raise DataError(f"The data covers {span(times)} and has nothing in {period}. Change --{name}.")
        return inside

    val = np.zeros(len(times), bool)
    if options.val and not held_clips(options.val):
        val = select("val", options.val)
    # What follows a validation period is commonly kept for testing, so it is used only if asked for.
    train = select("train", options.train) & ~val if options.train else np.cumsum(val) == 0
    if not train.any():
        raise DataError(f"Validating on {options.val} leaves nothing to train on. Set --train or move --val.")
    return train, val


def _last_clips(record: Record, count: int) -> np.ndarray:
    if count >= record.sequences:
        raise DataError(f"The data has {record.sequences} clips, so {count} cannot be held out. Lower --val.")
    return np.arange(len(record)) >= (record.sequences - count) * record.steps


def _end(record: Record, task: Task, usable: np.ndarray) -> np.ndarray:
    """The frames to hold out: the last tenth in time, or whole clips if the record is made of short ones."""
    window = task.history + task.horizon
    step = np.arange(len(record)) % record.steps
    if record.sequences > 1 and (calendar(record.times) == "none" or record.steps < 3 * window):
        return _last_clips(record, max(1, round(HELD_OUT * record.sequences)))
    firsts = np.unique(step[task.starts(record.times, usable)]) - task.history + 1
    count = max(_FEWEST_HELD_WINDOWS, round(HELD_OUT * len(firsts)))
    if len(firsts) < count + window:
        raise DataError(
            f"The record is too short: {span(record.times)} has {record.steps} steps of {task.step}, "
            f"{len(np.unique(step[usable]))} of them usable. Training and validating with {task.history} in "
            f"and {task.horizon} out takes at least {2 * window + _FEWEST_HELD_WINDOWS - 1} in a row. "
            "Give a longer record, or a smaller --history and --horizon."
        )
    return step >= firsts[-count]


def _check_windows(name: str, record: Record, task: Task, split: np.ndarray, usable: np.ndarray) -> int:
    """Refuse a split without a window, and count the windows that gaps and bad steps cost it."""
    window = task.history + task.horizon
    whole = len(task.starts(record.times, split & usable))
    if not whole:
        raise DataError(
            f"The {name} period is too short: it has {(split & usable).sum()} usable steps, but "
            f"{task.history} in and {task.horizon} out takes {window} in a row, {task.step} apart. "
            "Give a longer period, or a smaller --history and --horizon."
        )
    ticks = task.step.ticks(record.times)
    edges = np.flatnonzero(np.diff(split.reshape(record.sequences, -1), prepend=False, append=False))
    first, stop = (edges - edges // (record.steps + 1)).reshape(-1, 2).T
    possible = (ticks[stop - 1] - ticks[first]) // task.step.count + 2 - window
    return max(0, int(possible.clip(0).sum()) - whole)
