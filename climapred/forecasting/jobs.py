"""One cycle of a scheduled job. Each step does only what is still undone, so a cycle can be rerun at will."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from climapred import cluster
from climapred.errors import SettingsError, StoreError, TryAgainLater
from climapred.forecasting import feeds, products, rollout, schema, starts, status
from climapred.forecasting.job import Job
from climapred.forecasting.schedule import Schedule
from climapred.forecasting.store import ForecastStore
from climapred.models.forecaster import Forecaster
from climapred.models.matching import inputs_of
from climapred.times import label, span, to_numbers

log = logging.getLogger(__name__)


def run(job: str | os.PathLike[str] | Mapping[str, Any], *, now: Any = None) -> dict[str, Any]:
    """Do one cycle: forecast from the newest input and any that was missed, draw maps, and score.

    Parameters
    ----------
    job
        A YAML job file, or a mapping with the same keys.
    now
        Run as if it were this UTC time, and ignore later input.

    Returns
    -------
    dict
        What the status file says of this cycle.

    Raises
    ------
    TryAgainLater
        If the input is absent, stale or blank, or another process holds the store's lock.

    Examples
    --------
    >>> cp.run({"data": "incoming/", "model": "t2m.safetensors", "out": "forecasts.zarr", "lead": "3d"})
    """
    settings, clock = Job.read(job), _moment(now)
    with (
        status.reporting(Path(settings.status) if settings.status else None) as facts,
        ForecastStore(settings.out) as store,
    ):
        _Cycle(settings, store, facts, clock, replay=now is not None).run()
    return facts


class _Cycle:
    def __init__(
        self, job: Job, store: ForecastStore, facts: dict[str, Any], now: np.datetime64, replay: bool
    ) -> None:
        self.job, self.store, self.facts, self.now, self.replay = job, store, facts, now, replay
        self.model: Forecaster = rollout.resolve(job.model)
        self.names = rollout.outputs_of(self.model, job.variables)
        self.steps = rollout.steps_of(self.model, job.lead, job.members)
        self.schedule = Schedule.of(job, self.model)
        stored = store.read()
        self.held = np.empty(0) if stored is None else stored.init_time.values

    def run(self) -> None:
        data, failure = self._input()
        newest, later_fault = self._newest(data)
        fault = " ".join(filter(None, (later_fault, failure)))
        time = data.time.values[newest]
        self.facts["newest_input"] = label(time)
        try:
            # `every` can put the newest start well behind input that is perfectly fresh.
            fresh = newest if self.schedule.every == 1 else starts.latest(data, self.model.task)
            self.schedule.check_fresh(data.time.values[fresh], self.now)
        except TryAgainLater as error:
            raise TryAgainLater(f"{error} {fault}".strip()) from None

        with cluster.engine(self.job.workers, self.job.scheduler, self.job.device):
            added = self._forecast(data, newest)
            done = (
                f"Added {added.size} to {self.store.path}: {span(added)}." if added.size else "No new start."
            )
            log.info("%s", done)  # at once, so that the log of a killed cycle has it
            stored = self.store.read()
            if stored is not None:
                self.facts["newest_forecast"] = label(stored.init_time.values[-1])
                if self.job.maps:
                    self.facts["maps"] = products.draw_maps(Path(self.job.maps), stored)
                if self.job.scores:
                    self._score(stored, data)
        if fault and not added.size:
            raise TryAgainLater(f"There is nothing new to forecast from. {fault}")
        self.facts["message"] = f"{done} {fault}".strip()
        if fault:
            log.warning("%s", fault)

    def _input(self) -> tuple[xr.Dataset, str | None]:
        job, schedule, task = self.job, self.schedule, self.model.task
        if not job.live:
            data, failure = feeds.from_files(job, self.model)
        else:
            feeds.check_live(job, self.model)

            def enough(held: np.ndarray, cycle: np.datetime64) -> bool:
                whole = held[task.starts(held, ahead=0)] if held.size else held
                whole = whole[schedule.due(whole)]
                return bool(whole.size) and cycle < schedule.back(self._earliest(whole[-1]), task.history - 1)

            cycles = schedule.cycles(self.now)
            since = schedule.back(cycles[-1], schedule.score_window + self.steps)
            data, failure = feeds.from_ecmwf(job, self.model, cycles, enough, since)
        data = self._so_far(data)
        if data.sizes["time"] < task.history:
            raise TryAgainLater(
                f"The input has {data.sizes['time']} time steps so far, but the model reads {task.history}. "
                f"{failure or ''}".strip()
            )
        return inputs_of(self.model, data), failure

    def _newest(self, data: xr.Dataset) -> tuple[int, str | None]:
        """The newest start that can be made, and what is wrong with any newer one."""
        task, times = self.model.task, data.time.values
        due = self.schedule.due(times)
        newest = starts.latest(data, task, due)
        # A store may be laid out ahead of time; its future is no fault.
        arrived = np.flatnonzero(due & (times <= self.now) if times.dtype.kind == "M" else due)
        fault = None
        if arrived.size and (newest is None or newest < arrived[-1]):
            cause = starts.fault(data, task, arrived[-1])
            fault = f"No forecast can start at {label(times[arrived[-1]])}: {cause}."
        if newest is None:
            raise TryAgainLater(fault or f"The input ({span(times)}) has not reached a start time yet.")
        return newest, fault

    def _earliest(self, newest: Any) -> Any:
        """The oldest start that is owed. None is owed from before the archive began."""
        if not self.held.size:
            return newest
        return min(newest, max(self.held[0], self.schedule.back(newest, self.schedule.catch_up)))

    def _forecast(self, data: xr.Dataset, newest: int) -> np.ndarray:
        job, times = self.job, data.time.values
        options: dict[str, Any] = {"variables": self.names, "lead": self.steps, "members": job.members}
        options |= {"seed": job.seed, "device": job.device, "precision": job.precision}
        forecast = rollout.forecast(data, self.model, init=times[[newest]], **options)
        stored = self.store.read()
        if stored is not None and (difference := schema.difference(stored, forecast)):
            raise StoreError(
                f"{self.store.path} holds forecasts with {difference}. Give `out` a new path in the job."
            )
        earliest = self._earliest(times[newest])
        numbers, first = to_numbers(times), to_numbers(np.array([earliest]))[0]
        lacking = self.schedule.due(times) & ~np.isin(numbers, to_numbers(self.held))
        lacking[newest + 1 :] = False
        if self.held.size and (lost := lacking & (times > self.held[-1]) & (numbers < first)).any():
            log.warning(
                "The missed cycles %s lie further back than catch_up. "
                "`climapred forecast --init` fills them in.",
                span(times[lost]),
            )
        owed = times[starts.whole(data, self.model.task, np.flatnonzero(lacking & (numbers >= first)))]
        if owed.size:
            if job.maps:
                products.owe_maps(Path(job.maps), owed)
            forecast = rollout.forecast(data, self.model, init=owed, **options)
            self.facts["added"] = self.store.add(forecast).added
        return owed

    def _score(self, stored: xr.Dataset, data: xr.Dataset) -> None:
        try:
            truth = feeds.truth(self.job, self.model, self.names) if self.job.truth else data[self.names]
        except TryAgainLater as error:
            log.warning("Nothing is scored. %s", error)
            return
        self.facts |= products.score(self.job, self.schedule, stored, self._so_far(truth))

    def _so_far(self, data: xr.Dataset) -> xr.Dataset:
        return data.sel(time=slice(None, self.now)) if self.replay and data.time.dtype.kind == "M" else data


def _moment(now: Any) -> np.datetime64:
    try:
        moment = (
            pd.Timestamp.now("UTC") if now is None else pd.to_datetime(label(now), utc=True, format="ISO8601")
        )
        return np.datetime64(moment.strftime("%Y-%m-%dT%H:%M:%S"))
    except (ValueError, AttributeError) as error:
        raise SettingsError(f"now is {now!r}, but must be a UTC time such as 2026-03-25T06:00.") from error
