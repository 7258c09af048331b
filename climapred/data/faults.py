"""What can be wrong with a record, judged from its time axis and a few numbers for each frame.

A frame that is flagged is lost to training, so each test asks for a break that weather cannot make.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from climapred import times
from climapred.data.chunking import DEFAULT_FILL
from climapred.data.record import Record
from climapred.variables import bounds, is_traffic

_SHOWN = 3
_FILL_VALUES = (-999, -999.9, -9999, -9999.9, -99999, -32767, -32768, -9.99e8, 1e20, DEFAULT_FILL)
_SCALE_JUMP = np.log(5)  # kelvin to Celsius, or geopotential to height, is a factor of 7 at least


class Sums(NamedTuple):
    """For each frame: its cells with values, their mean, squared deviations and extremes, and a few cells."""

    count: np.ndarray  # type: ignore[assignment]
    mean: np.ndarray
    squares: np.ndarray
    low: np.ndarray
    high: np.ndarray
    sample: np.ndarray


def in_times(ds: xr.Dataset) -> list[str]:
    """Sentences on gaps, irregular steps and repeated stamps."""
    stamps, found = ds["time"].values, []
    if len(stamps) > 1:
        step = times.Step.of(stamps)
        gaps = np.diff(step.ticks(stamps))
        uneven = gaps % step.count != 0
        if (before := np.flatnonzero(~uneven & (gaps > step.count))).size:
            firsts, lasts = step.shift(stamps[before], 1), step.shift(stamps[before + 1], -1)
            spans = [times.span(np.array(ends)) for ends in zip(firsts[:_SHOWN], lasts, strict=False)]
            missing = int((gaps[before] // step.count - 1).sum())
            where = f"{_count(before.size, 'gap')}: {_listed(spans, before.size)}"
            found.append(f"{_count(missing, 'step')} missing, in {where}.")
        if (after := np.flatnonzero(uneven) + 1).size:
            labels = [times.label(stamp) for stamp in stamps[after[:_SHOWN]]]
            found.append(
                f"Irregular times: the step is {step}, but not before {_listed(labels, after.size)}."
            )
    if shifted := ds.encoding.get("shifted"):
        found.append(
            f"Irregular times: the hour of the monthly stamps changes at {shifted}. Each counts as its month."
        )
    if (repeated := np.flatnonzero(_repeated(ds))).size:
        labels = [times.label(stamp) for stamp in stamps[repeated[:_SHOWN]]]
        found.append(
            f"{_count(repeated.size, 'duplicate time stamp')}: {_listed(labels, repeated.size)}. "
            "Equal copies count once, and an empty copy yields."
        )
    return found


def in_values(name: str, sums: Sums, record: Record) -> Iterator[tuple[np.ndarray, str]]:
    """Yield the bad frames of one variable, with a sentence, for each kind of fault."""
    empty = sums.count == 0
    conflict = empty & np.tile(_repeated(record.ds), record.sequences)
    filled = (~empty).reshape(record.sequences, -1)
    begun, ended = filled.cumsum(1) > 0, filled[:, ::-1].cumsum(1)[:, ::-1] == 0
    padding = ((~begun | ended) & filled.any(1, keepdims=True)).ravel() & ~conflict
    infinite = np.isinf(sums.low) | np.isinf(sums.high)
    kinds = {
        "has copies that conflict, which count as a gap,": conflict,
        "is padded with NaN at the ends,": padding,
        "is all NaN": empty & ~conflict & ~padding,
        "has infinite values": infinite,
    }
    sound = ~empty & ~infinite
    for fill in _FILL_VALUES:
        extremes = np.where(sound, sums.low if fill < 0 else sums.high, 0)
        if np.float32(fill) == extremes[np.abs(extremes).argmax()]:
            kinds[f"has the fill value {fill:g}, which its _FillValue must declare,"] = marked = (
                extremes == np.float32(fill)
            )
            sound &= ~marked
    kinds["is constant"] = constant = _constant(name, sums, sound)
    sound &= ~constant
    if record.sequences == 1 or times.calendar(record.times) != "none":  # unrelated clips may jump
        kinds["jumps in size, as if its units changed,"] = rescaled = _rescaled(sums, sound)
        if record.grid.geographic:
            kinds["is upside down"] = _upside_down(sums.sample, sound & ~rescaled)
    for words, flagged in kinds.items():
        if (frames := np.flatnonzero(flagged)).size:
            yield frames, f"{name} {words} at {_count(frames.size, 'step')}: {_where(frames, record)}."


def _repeated(ds: xr.Dataset) -> np.ndarray:
    stamps = ds["time"].values
    if "repeated" not in ds.encoding:
        return np.zeros(len(stamps), bool)
    return np.isin(times.to_numbers(stamps), times.to_numbers(ds.encoding["repeated"]))


def _constant(name: str, sums: Sums, sound: np.ndarray) -> np.ndarray:
    """Frames of one value, unless the field rests there: no rain, no sun, a black picture."""
    flat = sound & (sums.low == sums.high)
    varied = sound & ~flat
    if not flat.any() or not varied.any():
        return flat & False
    if is_traffic(name):
        # A city that is never near standstill does not stop for exactly one slot: the feed did.
        return flat & (np.quantile((sums.mean * sums.count)[varied], 0.05) > 50)
    low, high = sums.low[varied], sums.high[varied]
    if np.median((sums.count)[varied]) < 4:
        return flat & False
    slack = 1e-3 * (high.max() - low.min())  # packing moves zero a little in each file
    rests = [edge for edge in bounds(name) if np.isfinite(edge)]
    for extremes, rest in ((low, low.min()), (high, high.max())):
        if (np.abs(extremes - rest) <= slack).sum() > max(1, 0.05 * len(extremes)):
            rests.append(rest)
    resting = np.zeros(len(flat), bool)
    for rest in rests:
        resting |= np.abs(sums.low - rest) <= slack
    return flat & ~resting


def _rescaled(sums: Sums, sound: np.ndarray) -> np.ndarray:
    """Stretches whose magnitude jumps away from the rest of the record's and stays apart from it."""
    flagged = np.zeros(len(sound), bool)
    frames = np.flatnonzero(sound & (sums.low != sums.high))
    if len(frames) < 4:
        return flagged
    size = np.log(sums.mean[frames] ** 2 + sums.squares[frames] / sums.count[frames]) / 2
    change = np.abs(np.diff(size))
    jumps = np.flatnonzero(change > max(_SCALE_JUMP, 20 * np.quantile(change, 0.6))) + 1
    if not jumps.size:
        return flagged
    stretch = np.searchsorted(jumps, np.arange(len(frames)), side="right")
    level = (np.bincount(stretch, size) / np.bincount(stretch))[stretch]
    apart = np.abs(level - np.quantile(level, 0.5, method="higher")) > _SCALE_JUMP
    outside = (size < size[~apart].min() - np.log(2)) | (size > size[~apart].max() + np.log(2))
    flagged[frames] = apart & (np.bincount(stretch, outside) == np.bincount(stretch))[stretch]
    return flagged


def _upside_down(sample: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """Stretches that join their neighbours only when flipped, and lean against the rest of the record."""
    flagged = np.zeros(len(sound), bool)
    frames = np.flatnonzero(sound)
    if len(frames) < 4:
        return flagged
    half = sample.shape[1] // 2
    # The north-south contrast, which a flip negates.
    lean = np.nan_to_num(sample[frames, :half] - sample[frames, : half - 1 : -1]).reshape(len(frames), -1)
    same, flipped = (np.square(change).sum(1) for change in (lean[1:] - lean[:-1], lean[1:] + lean[:-1]))
    usual = np.median(flipped)
    if usual <= 4 * np.median(same):  # too changeable to tell
        return flagged
    turns = np.flatnonzero((same > 4 * flipped) & (same > usual / 4) & (same > 9 * np.median(same))) + 1
    if not turns.size:
        return flagged
    stretch = np.searchsorted(turns, np.arange(len(frames)), side="right")
    odd = stretch % 2 == 1
    # Turns come in pairs around a fault. The commoner way up is taken as right.
    minority = odd if odd.mean() <= 0.5 else ~odd
    agreement = np.bincount(stretch, lean @ lean[~minority].mean(0))[stretch]
    brief = np.bincount(stretch)[stretch] <= 0.1 * len(frames)
    enclosed = (stretch > 0) & (stretch < turns.size)
    flagged[frames] = minority & ((agreement < 0) | (brief & enclosed))
    return flagged


def _where(frames: np.ndarray, record: Record) -> str:
    breaks = np.flatnonzero((np.diff(frames) != 1) | (frames[1:] % record.steps == 0)) + 1
    spans = []
    for run in np.split(frames, breaks[:_SHOWN])[:_SHOWN]:
        sequence = f" of sequence {run[0] // record.steps}" if record.sequences > 1 else ""
        spans.append(times.span(record.times[run]) + sequence)
    return _listed(spans, breaks.size + 1)


def _listed(shown: list[str], total: int) -> str:
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"
