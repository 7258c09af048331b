"""One cycle of a scheduled job. Each step does only what is still undone, so a cycle can be rerun at will."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from climapred import atomic, cluster
from climapred.errors import SettingsError, StoreError, TryAgainLater
from climapred.forecasting import feeds, rollout, schema, starts, status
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
        data, fault = self._input()
        newest, later_fault = self._newest(data)
        fault = fault or later_fault
        time = data.time.values[newest]
        self.facts["newest_input"] = label(time)
        try:
            # `every` can put the newest start well behind input that is perfectly fresh.
            fresh = newest if self.schedule.every == 1 else starts.latest(data, self.model.task)
            self.schedule.check_fresh(data.time.values[fresh], self.now)
        except TryAgainLater as error:
            raise TryAgainLater(f"{error} {fault or ''}".strip()) from None

        with cluster.engine(self.job.workers, self.job.scheduler, self.job.device):
            added = self._forecast(data, newest)
            stored = self.store.read()
            if stored is not None:
                self.facts["newest_forecast"] = label(stored.init_time.values[-1])
                self._draw(stored, added)
                self._score(stored, data)
        if fault and not added.size:
            raise TryAgainLater(f"There is nothing new to forecast from. {fault}")
        done = f"Added {added.size} to {self.store.path}: {span(added)}." if added.size else "Nothing new."
        self.facts["message"] = f"{done} {fault or ''}".strip()
        log.log(logging.WARNING if fault else logging.INFO, "%s", self.facts["message"])

    def _input(self) -> tuple[xr.Dataset, str | None]:
        job, schedule, task = self.job, self.schedule, self.model.task
        if not job.live:
            data, failure = feeds.from_files(job, self.model), None
        else:
            feeds.check_live(job, self.model)

            def enough(held: np.ndarray, cycle: np.datetime64) -> bool:
                whole = held[task.starts(held, ahead=0)] if held.size else held
                whole = whole[schedule.due(whole)]
                return bool(whole.size) and cycle < schedule.back(self._earliest(whole[-1]), task.history - 1)

            cycles = schedule.cycles(self.now)
            since = schedule.back(cycles[-1], schedule.score_window + self.steps)
            data, failure = feeds.from_ecmwf(job, self.model, cycles, enough, since)
        if self.replay and data.time.dtype.kind == "M":
            data = data.sel(time=slice(None, self.now))
        if data.sizes["time"] < task.history:
            raise TryAgainLater(
                f"The input has {data.sizes['time']} time steps so far, but the model reads {task.history}."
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
            self.facts["added"] = self.store.add(
                rollout.forecast(data, self.model, init=owed, **options)
            ).added
        return owed

    def _draw(self, stored: xr.Dataset, added: np.ndarray) -> None:
        """A map of each variable for each new forecast, and a copy of the newest under a fixed name."""
        if not self.job.maps:
            return
        times = stored.init_time.values
        new = np.isin(to_numbers(times), to_numbers(added))
        for name in self.names:
            for index in np.union1d(np.flatnonzero(new), len(times) - 1):
                path = Path(self.job.maps, f"{name}_{label(times[index]).replace(':', '')}.png")
                if new[index] or not path.exists():
                    from climapred import plot

                    plot.save(plot.maps(stored[[name]].isel(init_time=[index])), path)
                    self.facts["maps"].append(str(path))
            _copy(path, path.with_name(f"{name}_latest.png"))

    def _score(self, stored: xr.Dataset, data: xr.Dataset) -> None:
        """Score the forecasts of the last `score_window` for which truth has come."""
        if not self.job.scores:
            return
        from climapred.verification import scoring, tables

        try:
            truth = feeds.truth(self.job, self.model, self.names) if self.job.truth else data[self.names]
        except TryAgainLater as error:
            log.warning("Nothing is scored. %s", error)
            return
        if self.replay and truth.time.dtype.kind == "M":
            truth = truth.sel(time=slice(None, self.now))
        # The window ends where the truth does, which may be months behind the forecasts.
        times, numbers = truth.time.values, to_numbers(stored.init_time.values)
        last = starts.last_filled(truth)
        verified = numbers < to_numbers(times)[last] if last is not None else np.zeros(len(numbers), bool)
        if verified.any():
            end = stored.init_time.values[verified][-1]
            verified &= numbers > to_numbers(np.array([self.schedule.back(end, self.schedule.score_window)]))
        recent = stored.isel(init_time=np.flatnonzero(verified))
        if not (verified.any() and np.isin(to_numbers(recent.valid_time.values), to_numbers(times)).any()):
            log.info("No forecast can be scored yet: the truth has not arrived.")
            return
        scores = scoring.score(recent, truth)
        tables.write(scores, self.job.scores)
        rmse = scores["rmse"].sel(model="forecast")
        self.facts["rmse"] = {
            name: [
                round(value, 6) if np.isfinite(value) else None for value in rmse.sel(variable=name).values
            ]
            for name in self.names
        }
        log.info("Scored the forecasts of %s: %s", span(recent.init_time.values), self.job.scores)


def _copy(source: Path, target: Path) -> None:
    content = source.read_bytes()
    if not target.exists() or target.read_bytes() != content:
        with atomic.replacing(target) as scratch:
            scratch.write_bytes(content)


def _moment(now: Any) -> np.datetime64:
    try:
        moment = (
            pd.Timestamp.now("UTC") if now is None else pd.to_datetime(label(now), utc=True, format="ISO8601")
        )
        return np.datetime64(moment.strftime("%Y-%m-%dT%H:%M:%S"))
    except (ValueError, AttributeError) as error:
        raise SettingsError(f"now is {now!r}, but must be a UTC time such as 2026-03-25T06:00.") from error
