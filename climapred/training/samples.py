"""Windows as tensors on the training device."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from climapred.data.record import Record
from climapred.errors import DataError
from climapred.models.core import Core
from climapred.training.material import Material

_SAMPLE_BYTES = 200_000_000

Draw = Callable[[np.random.Generator, int], np.ndarray]
"""Generates so many windows, `(window, frame, channel, y, x)`, in the data's units."""


class Batch(NamedTuple):
    """Standardised frames before and after each start, NaN where missing, and their clock."""

    history: Tensor
    future: Tensor
    clock: Tensor

    @classmethod
    def of(cls, core: Core, values: Tensor, starts: np.ndarray) -> "Batch":
        values, count = core.standardise(values), core.task.history
        return cls(values[:, :count], values[:, count:], core.clock(starts, values.shape[1] - count))

    def part(self, samples: slice) -> "Batch":
        return Batch(*(tensor[samples] for tensor in self))


class Sample:
    """At most `count` windows, spread evenly over a split and held in memory for repeated passes."""

    def __init__(self, material: Material, split: np.ndarray, count: int, ahead: int | None = None) -> None:
        record, starts = material.record, material.starts(split, ahead)
        offsets = material.task.offsets(ahead)
        room = min(_SAMPLE_BYTES, record.memory // 8) // record.frame_bytes
        while True:
            chosen = _spread(starts, count)
            frames, places = np.unique(chosen[:, None] + offsets, return_inverse=True)
            if len(frames) <= room or count <= 4:
                break
            count = min(count, len(starts)) * 3 // 4
        self.times = record.times[chosen]
        self.places = torch.from_numpy(places.reshape(len(chosen), -1))
        self.frames = torch.from_numpy(record.read(frames))

    def __len__(self) -> int:
        return len(self.times)

    def batches(self, core: Core, size: int) -> Iterator[Batch]:
        for first in range(0, len(self), size):
            part = slice(first, first + size)
            yield Batch.of(core, self.frames[self.places[part]], self.times[part])


class Feed(Protocol):
    starts: np.ndarray

    def epoch(self, size: int, seed: list[int]) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Yield the start times and the values of each training batch."""


class Shuffled:
    """The record's own windows: cut on the device if the record fits there, else streamed to it."""

    def __init__(self, record: Record, starts: np.ndarray, offsets: np.ndarray, device: torch.device) -> None:
        self.record, self.starts, self.offsets = record, starts, offsets
        self.resident = None if record.resident is None else torch.from_numpy(record.resident)
        if self.resident is not None and device.type == "cuda":
            free, _ = torch.cuda.mem_get_info(device)
            self.resident = self.resident.to(device if self.resident.nbytes < free // 2 else "cpu")

    def epoch(self, size: int, seed: list[int]) -> Iterator[tuple[np.ndarray, Tensor]]:
        if self.resident is None:
            for starts, values in self.record.windows(self.starts, self.offsets, size, seed):
                yield self.record.times[starts], torch.from_numpy(values)
            return
        order = np.random.default_rng(seed).permutation(self.starts)
        frames = torch.from_numpy(order[:, None] + self.offsets).to(self.resident.device)
        for first in range(0, len(order), size):
            yield self.record.times[order[first : first + size]], self.resident[frames[first : first + size]]


class Drawn:
    """Training batches that are generated afresh. The record gives only their times and their number."""

    def __init__(self, record: Record, starts: np.ndarray, offsets: np.ndarray, draw: Draw) -> None:
        self.record, self.starts, self.offsets, self.draw = record, starts, offsets, draw

    def epoch(self, size: int, seed: list[int]) -> Iterator[tuple[np.ndarray, Tensor]]:
        frame = self.record.read(self.starts[:1]).shape[1:]
        for first in range(0, len(self.starts), size):
            times = self.record.times[self.starts[first : first + size]]
            values = np.asarray(self.draw(np.random.default_rng([*seed, first, 2]), len(times)), np.float32)
            if values.shape != (wanted := (len(times), len(self.offsets), *frame)):
                raise DataError(f"`draw` gave the shape {values.shape}, but must give {wanted}.")
            yield times, torch.from_numpy(values)


def _spread(starts: np.ndarray, count: int) -> np.ndarray:
    """One start from each of `count` stretches; at random, lest all share an hour of the day."""
    if len(starts) <= count:
        return starts
    edges = np.linspace(0, len(starts), count + 1).astype(int)
    return starts[np.random.default_rng(0).integers(edges[:-1], edges[1:])]
