"""One pass over a record: which frames can be used, what is wrong, and the sums behind the statistics."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from climapred import progress, times
from climapred.data import faults as find
from climapred.data.faults import Sums
from climapred.data.record import Record
from climapred.errors import DataError

_SLICE_BYTES = 500_000  # float64 copies of this much stay in the cache
_SAMPLE_SHAPE = (8, 4)


class Statistics(NamedTuple):
    """Float64, one value for each channel. Missing cells are left out."""

    mean: np.ndarray
    std: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Survey:
    """What one pass found. `sound` is `(frame, channel)`; `faults` are sentences for people."""

    variables: tuple[str, ...]
    sound: np.ndarray
    faults: list[str]
    sums: Sums

    @property
    def usable(self) -> np.ndarray:
        """The frames in which every channel is sound."""
        return np.logical_and.reduce(self.sound, 1)

    def statistics(self, frames: np.ndarray) -> Statistics:
        """The statistics of the usable frames among `frames`, and of no others."""
        frames = np.arange(len(self.sound))[frames]
        frames = frames[self.usable[frames]]
        if not frames.size:
            raise DataError(f"No usable time step is left. {' '.join(self.faults)} Choose another period.")
        count, means = self.sums.count[frames], self.sums.mean[frames]
        # Offsets from one frame's mean keep a constant field exact.
        mean = means[0] + (count * (means - means[0])).sum(0) / count.sum(0)
        squares = (self.sums.squares[frames] + count * (means - mean) ** 2).sum(0)
        low, high = self.sums.low[frames].min(0), self.sums.high[frames].max(0)
        return Statistics(mean, np.sqrt(squares / count.sum(0)), low, high)


def survey(record: Record, *, strict: bool = True) -> Survey:
    """Read the record once and check it. If `strict`, a variable with no values at all is refused."""
    sums = _add_up(record)
    sound = np.ones(sums.count.shape, bool)
    faults = find.in_times(record.ds)
    for channel, name in enumerate(record.variables):
        own = Sums(*(item[:, channel] for item in sums))
        if not own.count.any():
            fault = f"{name} has no values: it is NaN throughout {times.span(record.times)}."
            advice = "Choose another variable or period, or fetch it again."
            if "repeated" in record.ds.encoding:
                fault = f"{name} has no values in {times.span(record.times)}: its copies conflict or are NaN."
                advice = "If the files are different runs or scenarios, open one of them."
            if strict:
                raise DataError(f"{fault} {advice}")
            sound[:, channel] = False
            faults.append(fault)
        elif not record.static[channel]:
            for frames, fault in find.in_values(name, own, record):
                sound[frames, channel] = False
                faults.append(fault)
    return Survey(record.variables, sound, faults, sums)


def _add_up(record: Record) -> Sums:
    shape = (len(record), len(record.variables))
    height, width = record.grid.shape
    # Rows in mirrored pairs, so that the sample of an upside-down frame is the sample upside down.
    upper = np.unique(np.linspace(0, height / 2, _SAMPLE_SHAPE[0] // 2, endpoint=False).astype(int))
    rows = np.concatenate([upper, height - 1 - upper[::-1]])
    columns = np.unique(((np.arange(_SAMPLE_SHAPE[1]) + 0.5) * width / _SAMPLE_SHAPE[1]).astype(int))
    sample = np.empty((*shape, len(rows), len(columns)), np.float32)
    sums = Sums(*(np.empty(shape) for _ in range(5)), sample)  # type: ignore[call-arg]
    length = max(1, _SLICE_BYTES // record.frame_bytes)
    with progress.bar("Checking the data", len(record)) as update, np.errstate(invalid="ignore"):
        for frames, values in record.blocks(np.arange(len(record))):
            sample[frames] = values[:, :, rows[:, None], columns]
            for at in range(0, len(frames), length):
                cells = values[at : at + length].reshape(-1, shape[1], height * width)
                for total, part in zip(sums, _sums_of(cells), strict=False):
                    total[frames[at : at + length]] = part
            update(advance=len(frames))
    return sums


def _sums_of(cells: np.ndarray) -> tuple[np.ndarray | int, ...]:
    wide = cells.astype(np.float64)
    count, total = cells.shape[-1], wide.sum(-1)
    if missing := bool(np.isnan(total).any()):
        holes = np.isnan(cells)
        wide[holes] = 0
        count, total = count - np.count_nonzero(holes, axis=-1), wide.sum(-1)
    mean = total / count
    wide -= mean[..., None]
    if missing:
        wide[holes] = 0
    low, high = (
        (np.fmin.reduce(cells, -1), np.fmax.reduce(cells, -1)) if missing else (cells.min(-1), cells.max(-1))
    )
    return count, mean, np.einsum("fci,fci->fc", wide, wide), low, high
