"""When a job forecasts, how far back it looks, and how old its input may be."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from climapred.errors import SettingsError, TryAgainLater
from climapred.forecasting.job import Job
from climapred.models.forecaster import Forecaster
from climapred.task import Task
from climapred.times import DAY, Step, duration_seconds, from_numbers, label, to_numbers

_ROUGH_SECONDS = {"second": 1, "month": 31 * DAY, "frame": DAY}
LIVE_DAYS = 4  # ECMWF's own server keeps only its last few days


@dataclass(frozen=True)
class Schedule:
    """`every`, `catch_up` and `score_window` count the model's steps; `max_age` counts seconds."""

    task: Task
    every: int
    catch_up: int
    score_window: int
    max_age: float | None

    @classmethod
    def of(cls, job: Job, model: Forecaster) -> Self:
        """The job's schedule, with defaults that suit the model's step."""
        step = model.task.step
        seconds = step.count * _ROUGH_SECONDS[step.unit]
        every = step.steps_in(job.every) if job.every else 1
        month = max(30 * DAY // seconds, 12 * every)
        catch_up = LIVE_DAYS * DAY // seconds if job.live else month
        if job.catch_up is not None:
            catch_up = step.steps_in(job.catch_up) if job.catch_up else 0
        # Only the standard calendar can be held against the clock.
        timed = model.calendar == "standard"
        if job.max_age and not timed:
            raise SettingsError(f"max_age needs real dates, but the calendar is {model.calendar}. Remove it.")
        max_age = duration_seconds(job.max_age) if job.max_age else max(DAY, 3 * seconds)
        window = step.steps_in(job.score_window) if job.score_window else month
        return cls(
            model.task, every, catch_up, window, max_age if timed and job.max_age is not False else None
        )

    def due(self, times: np.ndarray) -> np.ndarray:
        """Which of `times` are start times. Cycles count from midnight UTC, or from January."""
        step = self.task.step
        return step.ticks(times) // step.count % self.every == 0

    def back(self, time: Any, steps: int) -> Any:
        """`time`, a number of steps earlier."""
        moment = np.array([time])
        if moment.dtype.kind == "M":
            moment = moment.astype("datetime64[s]")  # in nanoseconds, a long way back would wrap round
        return self.task.step.shift(moment, -steps)[0]

    def check_fresh(self, newest: Any, now: np.datetime64) -> None:
        """Refuse input whose newest whole history ends too long ago."""
        if self.max_age is None:
            return
        age = int(to_numbers(now) - to_numbers(newest))
        if age > self.max_age:
            shown = f"{age / DAY:.1f} days" if age > 3 * DAY else f"{age / 3600:.1f} hours"
            raise TryAgainLater(
                f"The input is stale: its newest whole history ends at {label(newest)}, {shown} ago, and "
                f"max_age is {Step(max(1, int(self.max_age)))}. Check what feeds it, or raise max_age."
            )

    def cycles(self, now: np.datetime64) -> np.ndarray:
        """The times for which live input could be of use, newest first."""
        count = self.task.step.count
        reach = max(self.catch_up, self.every) + int(min(self.max_age or DAY, 30 * DAY)) // count
        newest = to_numbers(now) // count * count
        return from_numbers(newest - count * np.arange(reach + self.task.history), np.array([now]))
