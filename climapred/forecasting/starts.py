"""Which start times can be forecast from: those whose history has no gap and no blank frame."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from climapred.errors import DataError
from climapred.task import Task
from climapred.times import Period, Step, label, span

log = logging.getLogger(__name__)

SCAN_BYTES = 256_000_000  # a blank end longer than this is padding, and is searched by sampling
PROBES = 32


def is_latest(init: Any) -> bool:
    return isinstance(init, str) and init.strip().lower() == "latest"


def choose(data: xr.Dataset, task: Task, init: Any) -> np.ndarray:
    """The starts that `init` names, as ascending indices into the data's time axis."""
    times = data.time.values
    if len(times) < task.history:
        raise DataError(
            f"The data has {len(times)} time steps, but the model reads the last {task.history}. "
            "Give a longer record."
        )
    if is_latest(init):
        start = latest(data, task)
        if start is None:
            raise DataError(
                f"The data ({span(times)}) has no {_need(task)}. "
                "`climapred inspect` lists gaps and blank steps."
            )
        if start < len(times) - 1:
            log.warning(
                "The data runs to %s, but the newest start with a whole history is %s.",
                *map(label, times[[-1, start]]),
            )
        return np.array([start])
    wanted = named(times, init)
    starts = whole(data, task, wanted)
    if not starts.size:
        raise DataError(
            f"No forecast can start in {span(times[wanted])}: {fault(data, task, wanted[-1])}. "
            f"A start needs {_need(task)}. Choose another time, or `latest`."
        )
    if (left := np.setdiff1d(wanted, starts)).size:
        log.warning(
            "Left out %d of %d start times for want of a whole history; at %s, %s.",
            *(left.size, wanted.size, label(times[left[-1]]), fault(data, task, left[-1])),
        )
    return starts


def named(times: np.ndarray, init: Any) -> np.ndarray:
    """The indices of `times` that lie in a period, or that a list or an array of times holds."""
    listed = not isinstance(init, tuple) and np.ndim(init) == 1
    parts = list(np.asarray(init, object if isinstance(init, list) else None)) if listed else [init]
    exact = {label(time): index for index, time in enumerate(times)} if listed else {}
    chosen = np.zeros(len(times), bool)
    for part in parts:
        if label(part) in exact:
            chosen[exact[label(part)]] = True
            continue
        period = Period.parse(part.values if isinstance(part, xr.DataArray) else part)
        inside = period.holds(times)
        if not inside.any():
            raise DataError(
                f"The data has no time step in {period}; it covers {span(times)}. "
                "A start time is that of the last input frame. Choose one in the data, or `latest`."
            )
        chosen |= inside
    if not parts:
        raise DataError("The list of start times is empty. Give a time, a period or `latest`.")
    return np.flatnonzero(chosen)


def whole(data: xr.Dataset, task: Task, wanted: np.ndarray) -> np.ndarray:
    """Those of the starts `wanted` that have a whole history. Only their frames are read."""
    times = data.time.values
    candidates = np.intersect1d(task.starts(times, ahead=0), wanted)
    frames = np.unique(candidates[:, None] + task.offsets(0))
    usable = np.zeros(len(times), bool)
    usable[frames] = filled(data, task.channels, frames)
    return np.intersect1d(task.starts(times, usable, ahead=0), candidates)


def last_filled(data: xr.Dataset) -> int | None:
    """The newest frame in which every variable has values."""
    return latest(data, Task(tuple(map(str, data.data_vars)), Step(1), 1, 1)) if data.sizes["time"] else None


def latest(data: xr.Dataset, task: Task, allowed: np.ndarray | None = None) -> int | None:
    """The newest start with a whole history, among those `allowed`, found by reading back from the end."""
    times = data.time.values
    candidates = task.starts(times, ahead=0)
    candidates = candidates if allowed is None else candidates[allowed[candidates]]
    budget = max(2 * task.history, SCAN_BYTES * len(times) // max(1, data[list(task.channels)].nbytes))
    usable = np.zeros(len(times), bool)
    stop, count, sampled = candidates[-1] + 1 if candidates.size else 0, task.history, False
    while stop > 0:
        frames = np.arange(max(0, stop - count), stop)
        usable[frames] = filled(data, task.channels, frames)
        if (found := np.intersect1d(task.starts(times, usable, ahead=0), candidates, True)).size:
            return int(found[-1])
        stop, count = frames[0], min(2 * count, budget)
        if not sampled and not usable.any() and candidates[-1] - stop > budget:
            stop, count, sampled = _end_of_values(data, task.channels, stop), task.history, True
    return None


def filled(data: xr.Dataset, channels: Sequence[str], frames: np.ndarray) -> np.ndarray:
    """For each of `frames`, whether every channel has at least one value, in every sequence."""
    result = np.ones(len(frames), bool)
    if len(frames):
        for present in _present(data, channels, frames).values():
            result &= present.values
    return result


def fault(data: xr.Dataset, task: Task, start: int) -> str:
    """Why no forecast can start at `start`."""
    times = data.time.values
    needed = task.step.shift(times[[start]], task.offsets(0))
    absent = needed[~np.isin(task.step.ticks(needed), task.step.ticks(times))]
    if absent.size:
        return f"the step {label(absent[-1])} is missing"
    frames = start + task.offsets(0)
    for name, present in _present(data, task.channels, frames).items():
        if not present.all():
            blank = frames[~np.broadcast_to(present.values, frames.shape)]
            return f"{name} is all NaN at {label(times[blank[-1]])}"
    return f"the steps before it are not {task.step} apart"


def select(data: xr.Dataset, frames: np.ndarray) -> xr.Dataset:
    """The ascending `frames` of the data; by a slice where possible, which dask hands on to the file."""
    unbroken = frames[-1] - frames[0] + 1 == len(frames)
    return data.isel(time=slice(int(frames[0]), int(frames[-1]) + 1) if unbroken else frames)


def _present(data: xr.Dataset, channels: Sequence[str], frames: np.ndarray) -> xr.Dataset:
    fields = select(data[list(channels)], frames).reset_coords(drop=True)
    space = [dim for dim in fields.dims if dim not in ("sequence", "time")]
    present = fields.map(np.isfinite).any(space)
    return (present.all("sequence") if "sequence" in present.dims else present).compute()


def _end_of_values(data: xr.Dataset, channels: Sequence[str], stop: int) -> int:
    """Where the blank padding that runs to `stop` begins, give or take a few frames."""
    first = 0
    while stop - first > PROBES:
        probes = np.unique(np.linspace(first, stop - 1, PROBES).astype(int))
        found = np.flatnonzero(filled(data, channels, probes))
        if not found.size:
            break
        # One blank probe may have hit a hole in the record, so it takes several to mark the end.
        first, stop = probes[found[-1]], probes[min(found[-1] + 4, len(probes) - 1)] + 1
    return stop


def _need(task: Task) -> str:
    return f"{task.history} frames in a row, {task.step} apart and none of them all NaN"
