"""What a job makes from its archive: maps and scores."""

import hashlib
import logging
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from climapred import atomic, plot
from climapred.forecasting import starts, status
from climapred.forecasting.job import Job
from climapred.forecasting.schedule import Schedule
from climapred.times import label, span, to_numbers
from climapred.verification import scoring, storage

log = logging.getLogger(__name__)


def owe_maps(folder: Path, times: np.ndarray) -> None:
    """Note that these forecasts will need maps, before they are stored: a killed cycle then loses none."""
    for time in times:
        with atomic.replacing(folder / f".{_stamp(time)}.owed") as scratch:
            scratch.touch()


def draw_maps(folder: Path, stored: xr.Dataset) -> list[str]:
    """Draw each variable of the forecasts that are owed, and of the newest. Returns the new files."""
    stamps, drawn = [_stamp(time) for time in stored.init_time.values], []
    owed = {note.stem[1:]: note for note in folder.glob(".*.owed")}
    for index, stamp in enumerate(stamps):
        for name in stored.data_vars if stamp in owed or stamp == stamps[-1] else ():
            path = folder / f"{name}_{stamp}.png"
            if stamp in owed or not path.exists():
                plot.save(plot.maps(stored[[name]].isel(init_time=[index])), path)
                drawn.append(str(path))
        if stamp in owed:
            owed[stamp].unlink()
    for name in stored.data_vars:
        _copy(folder / f"{name}_{stamps[-1]}.png", folder / f"{name}_latest.png")
    if drawn:
        log.info("Drew %d map%s in %s.", len(drawn), "s" * (len(drawn) > 1), folder)
    return drawn


def score(job: Job, schedule: Schedule, stored: xr.Dataset, truth: xr.Dataset) -> dict[str, Any]:
    """Score the last `score_window` of forecasts whose truth has come. Returns facts for the status file."""
    # The window ends where the truth does, which may be months behind the forecasts.
    times, numbers = to_numbers(truth.time.values), to_numbers(stored.init_time.values)
    last = starts.last_filled(truth)
    verified = numbers < times[last] if last is not None else np.zeros(len(numbers), bool)
    if verified.any():
        end = stored.init_time.values[verified][-1]
        verified &= numbers > to_numbers(np.array([schedule.back(end, schedule.score_window)]))
    recent = stored.isel(init_time=np.flatnonzero(verified))
    if not (verified.any() and np.isin(to_numbers(recent.valid_time.values), times).any()):
        log.info("No forecast can be scored yet: the truth has not arrived.")
        return {}
    path, period = Path(str(job.scores)), span(recent.init_time.values)
    task = (job.truth or job.data, job.scores, stored.attrs, numbers[verified].tolist(), len(times), last)
    digest = hashlib.sha256(repr(task).encode()).hexdigest()[:16]
    if job.status and path.exists() and status.read(Path(job.status)).get("scored") == digest:
        return {}  # most cycles have nothing new, and the climatology would read the whole record again
    scores = scoring.score(recent, truth)
    if path.suffix.lower() == ".html":
        plot.report(scores, path, forecast=recent, truth=truth)
    else:
        storage.write(scores, path)
    log.info("Scored the forecasts of %s: %s", period, path)
    rmse = scores["rmse"].sel(model="forecast").round(6)
    rows = zip(rmse["variable"].values, rmse.values.tolist(), strict=True)
    return {
        "scored": digest,
        "rmse": {name: [x if np.isfinite(x) else None for x in row] for name, row in rows},
    }


def _stamp(time: Any) -> str:
    return label(time).replace(":", "")


def _copy(source: Path, target: Path) -> None:
    content = source.read_bytes()
    if not target.exists() or target.read_bytes() != content:
        with atomic.replacing(target) as scratch:
            scratch.write_bytes(content)
