"""One pass over forecasts and truth, as a dask graph in which each chunk is read once."""

import itertools
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from climapred import progress
from climapred.verification.cases import ABSENT, Cases
from climapred.verification.scorecard import SHARED, Scorecard
from climapred.verification.sums import Batch, Recipe

TASK_VALUES = 1_000_000  # enough to hide dask's cost per task
BATCH_VALUES = 65_536  # few enough that float64 scratch arrays stay in cache
FAN_IN = 8

Normals = Callable[[np.ndarray], da.Array]  # times -> (time, y, x)


def as_frames(field: xr.DataArray, leading: Sequence[str]) -> da.Array:
    """`field` as a dask array whose chunks hold whole maps, with those of `leading` that it has laid end to end."""
    merged = sum(dim in field.dims for dim in leading)
    array = field.data
    if not isinstance(array, da.Array):
        array = field.variable.chunk(dict.fromkeys(field.dims[:merged], "auto"), name=uuid.uuid4().hex).data
    whole = [field.get_axis_num(dim) for dim in ("member", *field.dims[-2:]) if dim in field.dims]
    if any(array.numblocks[axis] > 1 for axis in whole):
        array = array.rechunk({axis: -1 if axis in whole else "auto" for axis in range(array.ndim)})
    return array.reshape(-1, *array.shape[merged:]) if merged > 1 else array


def sweep(
    recipe: Recipe,
    forecasts: Sequence[xr.DataArray],
    truth: xr.DataArray,
    normals: Normals | None,
    cases: Cases,
    rows: np.ndarray,
) -> Delayed:
    """The Scorecard of one variable. `rows`, on `(case, lead)`, says which row each case adds to."""
    blocks = [as_frames(field, ("sequence", "init_time")) for field in forecasts]
    chunks = _task_chunks(blocks)
    blocks = [block.rechunk(dict(enumerate(chunks))) for block in blocks]
    observed = as_frames(truth, ("sequence", "time"))
    verified = cases.verified
    normal = normals(verified) if normals else None
    name, graph = f"score-{uuid.uuid4().hex}", {}
    for (i, starts), (j, leads) in itertools.product(*(enumerate(_slices(sizes)) for sizes in chunks)):
        valid = cases.valid[starts, leads]
        fields = np.flatnonzero(valid != ABSENT)
        if not fields.size:
            continue
        wanted = [valid.flat[fields]]
        if "persistence" in recipe.members:
            wanted.append(cases.start[starts][fields // valid.shape[1]])
        frames, frame_keys = _Gather.plan(observed, np.stack(wanted))
        usual, usual_keys = None, []
        if normal is not None:
            usual, usual_keys = _Gather.plan(
                normal, np.searchsorted(verified, cases.valid_times[starts, leads].flat[fields])
            )
        keys = [(block.name, i, j, *[0] * (block.ndim - 2)) for block in blocks]
        work = _Work(recipe, fields, rows[starts, leads].flat[fields], frames, usual)
        graph[name, 0, len(graph)] = (work, keys, frame_keys, usual_keys)
    level = list(graph)
    while len(level) > 1:
        depth = level[0][1] + 1
        parts = {(name, depth, n): level[n : n + FAN_IN] for n in range(0, len(level), FAN_IN)}
        graph |= {key: (Scorecard.total, part) for key, part in parts.items()}
        level = list(parts)
    arrays = [*blocks, observed, *([] if normal is None else [normal])]
    return Delayed(level[0], HighLevelGraph.from_collections(name, graph, arrays), layer=name)


def compute(sweeps: Sequence[Delayed]) -> tuple[Scorecard, ...]:
    """Run sweeps together, so that a forecast that is still lazy is made once for all its variables."""
    with progress.bar("Scoring", 1) as update, Callback(posttask=partial(_advance, update)):
        return dask.compute(*sweeps)


def _advance(
    update: Callable[..., None], _key: Any, _result: Any, graph: Any, state: Any, _worker: Any
) -> None:
    update(completed=len(state["finished"]) / len(graph))


@dataclass(frozen=True)
class _Gather:
    """How to pick frames out of the chunks that hold them. `index` points into what is picked."""

    picks: list[np.ndarray]
    index: np.ndarray

    @classmethod
    def plan(cls, array: da.Array, frames: np.ndarray) -> tuple["_Gather", list[Any]]:
        distinct, index = np.unique(frames, return_inverse=True)
        firsts = np.cumsum((0, *array.chunks[0]))
        holder = np.searchsorted(firsts, distinct, side="right") - 1
        holders = np.unique(holder).tolist()
        picks = [distinct[holder == n] - firsts[n] for n in holders]
        return cls(picks, index.reshape(frames.shape)), [(array.name, n, 0, 0) for n in holders]

    def __call__(self, chunks: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The frames as `(frame, cell)`, and whether each is free of gaps."""
        parts = [_rows(chunk, pick) for chunk, pick in zip(chunks, self.picks, strict=True)]
        values = np.concatenate(parts) if len(parts) > 1 else parts[0]
        values = values.reshape(len(values), -1)
        return values, np.isfinite(values).all(axis=1)


@dataclass(frozen=True)
class _Work:
    """The sums of one chunk of the forecasts. `fields` numbers its (start, lead) pairs that have truth."""

    recipe: Recipe
    fields: np.ndarray
    rows: np.ndarray
    frames: _Gather
    usual: _Gather | None

    def __call__(
        self, blocks: list[np.ndarray], chunks: list[np.ndarray], normals: list[np.ndarray]
    ) -> Scorecard:
        recipe = self.recipe
        frames, whole = self.frames(chunks)
        # Each model is scored only where the truth and every baseline have a value.
        sources = [(frames, whole, index) for index in self.frames.index]
        if self.usual:
            sources.append((*self.usual(normals), self.usual.index))
        cells = frames.shape[1]
        blocks = [block.reshape(block.shape[0] * block.shape[1], -1, cells) for block in blocks]
        card = Scorecard.zeros(self.rows, recipe.widths, recipe.places.count)
        size = max(1, BATCH_VALUES // (cells * max(recipe.members.values())))
        for part in _slices([size] * -(-self.fields.size // size)):
            known = [_rows(values, index[part]) for values, _, index in sources]
            gappy = [
                k for k, (_, flags, index) in zip(known, sources, strict=True) if not flags[index[part]].all()
            ]
            present = np.logical_and.reduce([np.isfinite(values) for values in gappy]) if gappy else None
            batch = Batch(recipe, known[0], known[-1] if self.usual else None, present)
            forecasts = iter(_rows(block, self.fields[part]) for block in blocks)
            sums = np.zeros((len(known[0]), *card.sums.shape[1:]))
            columns = card.split(sums)
            for model in (SHARED, *recipe.members):
                if model == SHARED:
                    found = batch.shared()
                elif model in ("persistence", "climatology"):
                    found = batch.model(known[1 if model == "persistence" else -1][:, None])
                else:
                    found = batch.model(next(forecasts))
                for statistic, value in found:
                    columns[model, statistic][...] = value[:, None] if value.ndim == 2 else value
            card.add(self.rows[part], sums)
        return card


def _rows(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`values[index]`, without a copy where the rows follow one another."""
    first = int(index[0])
    return values[first : first + index.size] if (np.diff(index) == 1).all() else values[index]


def _slices(sizes: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def _task_chunks(blocks: list[da.Array]) -> list[tuple[int, ...]]:
    """The first forecast's chunks along start and lead, with small ones joined."""
    starts, leads = blocks[0].chunks[:2]
    field = sum(int(np.prod(block.shape[2:])) for block in blocks)
    leads = _joined(leads, TASK_VALUES // (field * max(starts)))
    return [_joined(starts, TASK_VALUES // (field * max(leads))), leads]


def _joined(sizes: Sequence[int], least: int) -> tuple[int, ...]:
    joined = [0]
    for size in sizes:
        if joined[-1] >= max(least, 1):
            joined.append(0)
        joined[-1] += size
    return tuple(joined)
