"""Values for training and climatology, from memory if they fit and from dask if they do not."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr

from climapred.data import sizes, streaming
from climapred.errors import DataError
from climapred.grid import Grid

_BLOCK_BYTES = 32_000_000


class Record:
    """Normalised data as `(frame, channel, y, x)` float32.

    Sequences are laid end to end on the frame axis, and a static variable is repeated in every frame.
    `memory` is the budget for values: bytes, or text such as `4GB`. The default is half of what is free.
    """

    def __init__(self, ds: xr.Dataset, variables: Sequence[str], memory: int | str | None = None) -> None:
        if "time" not in ds.dims:
            raise DataError(
                f"{', '.join(variables)} has no time axis, but a forecast needs a record in time."
            )
        self.ds, self.variables, self.grid = ds, tuple(variables), Grid.of(ds)
        self.memory = sizes.budget(memory)
        self.steps, self.sequences = ds.sizes["time"], ds.sizes.get("sequence", 1)
        self.times = np.tile(ds["time"].values, self.sequences)
        self.frame_shape = (len(self.variables), *self.grid.shape)
        self.frame_bytes = 4 * int(np.prod(self.frame_shape))
        self.static = np.array(["time" not in ds[name].dims for name in self.variables])

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def resident(self) -> np.ndarray | None:
        """All values, loaded on first use, or None if they do not fit the budget."""
        return self.load(np.arange(len(self))) if len(self) * self.frame_bytes <= self.memory else None

    def read(self, frames: np.ndarray) -> np.ndarray:
        """The values of ascending `frames`. Reads only their chunks, unless the record is already loaded."""
        loaded = self.__dict__.get("resident")
        return self.load(np.asarray(frames)) if loaded is None else loaded[frames]

    def blocks(self, frames: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield `(frames, values)` in order, a bounded number at a time."""
        groups = self._groups(np.asarray(frames))
        if self.resident is None:
            return streaming.prefetched((group, self.load(group)) for group in groups)
        return ((group, self.read(group)) for group in groups)

    def windows(
        self, starts: np.ndarray, offsets: np.ndarray, batch: int, seed: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield `(starts, values[batch, offset, channel, y, x])`: each start once, shuffled if seeded."""
        starts, offsets = np.asarray(starts), np.asarray(offsets)
        rng = None if seed is None else np.random.default_rng(seed)
        if (values := self.resident) is None:
            return streaming.windows(self, starts, offsets, batch, rng)
        order = starts if rng is None else rng.permutation(starts)
        batches = (order[at : at + batch] for at in range(0, len(order), batch))
        return ((chosen, values[chosen[:, None] + offsets]) for chosen in batches)

    def edges(self, least: int) -> np.ndarray:
        """Frame numbers that cut the record, between its chunks, into pieces of at least `least` frames."""
        cuts = [0]
        for edge in range(0, len(self), least) if self._chunk_edges is None else self._chunk_edges.tolist():
            if edge - cuts[-1] >= least and edge < len(self):
                cuts.append(edge)
        return np.array([*cuts, len(self)])

    def load(self, frames: np.ndarray) -> np.ndarray:
        """Read ascending `frames` from the source."""
        out = np.empty((len(frames), *self.frame_shape), np.float32)
        done = 0
        for group in self._groups(frames):
            self._fill(out[done : done + len(group)], group)
            done += len(group)
        return out

    @cached_property
    def _fields(self) -> list[Any]:
        """Each variable's NumPy or dask array, on `([sequence], [time], y, x)`. Static ones are read once."""
        fields = (self.ds.variables[name] for name in self.variables)
        return [field.data if "time" in field.dims else field.values for field in fields]

    @cached_property
    def _chunk_edges(self) -> np.ndarray | None:
        """Where the chunks of the most coarsely chunked variable end, on the frame axis."""
        layouts = [self.ds.variables[name].chunksizes for name in self.variables]
        found = []
        for chunks in (layout for layout in layouts if "time" in layout):
            if max(chunks.get("sequence", [1])) > 1:
                found.append(np.cumsum(chunks["sequence"]) * self.steps)
            else:
                found.append(
                    (np.arange(self.sequences)[:, None] * self.steps + np.cumsum(chunks["time"])).ravel()
                )
        return min(found, key=len, default=None)

    @cached_property
    def _block_edges(self) -> np.ndarray:
        return self.edges(max(1, min(_BLOCK_BYTES, self.memory // 4) // self.frame_bytes))

    def _groups(self, frames: np.ndarray) -> Iterator[np.ndarray]:
        """`frames` in groups of about a block, cut only between chunks."""
        edges = self._block_edges
        cuts, begun = np.unique(np.searchsorted(frames, edges)), 0
        for cut, following in zip(cuts, [*cuts[1:], np.inf], strict=True):
            if cut > begun and following - begun > edges[1]:
                yield frames[begun:cut]
                begun = cut

    def _fill(self, out: np.ndarray, frames: np.ndarray) -> None:
        places, parts = [], []
        for at, sequences, steps in self._boxes(frames):
            shape = (sequences.stop - sequences.start, steps.stop - steps.start, *self.frame_shape)
            box = out[at : at + shape[0] * shape[1]].reshape(shape)
            for channel, (name, field) in enumerate(zip(self.variables, self._fields, strict=True)):
                dims = self.ds.variables[name].dims
                key = tuple(cut for dim, cut in (("sequence", sequences), ("time", steps)) if dim in dims)
                places.append(box[:, :, channel])
                parts.append(
                    field[key][:, None] if dims[:2] == ("sequence", self.grid.dims[0]) else field[key]
                )
        if self._chunk_edges is not None:
            import dask

            parts = dask.compute(*parts)
        for place, part in zip(places, parts, strict=True):
            place[...] = part

    def _boxes(self, frames: np.ndarray) -> Iterator[tuple[int, slice, slice]]:
        """Cover `frames` with boxes of sequences and steps. Each comes with its place in `frames`."""
        breaks = [0, *(np.flatnonzero(np.diff(frames) != 1) + 1).tolist(), len(frames)]
        for at, end in pairwise(breaks):
            while at < end:
                sequence, step = divmod(int(frames[at]), self.steps)
                whole = 0 if step else (end - at) // self.steps
                count, length = (whole, self.steps) if whole else (1, min(end - at, self.steps - step))
                yield at, slice(sequence, sequence + count), slice(step, step + length)
                at += count * length
