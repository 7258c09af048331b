"""One pass over forecasts and truth, as a dask graph in which each chunk is read once."""

import itertools
import threading
import uuid
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import dask.array as da
import dask.local
import dask.threaded
import numpy as np
import xarray as xr
from dask.base import get_scheduler
from dask.optimization import cull
from dask.system import CPU_COUNT

from climapred import cluster, progress
from climapred.data.sizes import give_back_memory
from climapred.verification.cases import ABSENT, Cases
from climapred.verification.scorecard import SHARED, Scorecard
from climapred.verification.sums import SLAB_VALUES, Batch, Recipe

TASK_VALUES = 1_000_000  # enough to hide dask's cost per task
FAN_IN = 4
WAVE_TASKS_A_THREAD = 12
_IN_THIS_PROCESS = (None, dask.threaded.get, dask.local.get_sync)
_adding = threading.Lock()

Normals = Callable[[np.ndarray], da.Array]  # times -> (time, y, x)


def as_frames(field: xr.DataArray, leading: Sequence[str]) -> da.Array:
    """`field` in dask chunks that hold whole maps, with its `leading` axes laid end to end."""
    merged = sum(dim in field.dims for dim in leading)
    array = field.data
    if not isinstance(array, da.Array):
        array = field.variable.chunk(dict.fromkeys(field.dims[:merged], "auto"), name=uuid.uuid4().hex).data
    whole = [field.get_axis_num(dim) for dim in ("member", *field.dims[-2:]) if dim in field.dims]
    if any(array.numblocks[axis] > 1 for axis in whole):
        array = array.rechunk({axis: -1 if axis in whole else "auto" for axis in range(array.ndim)})
    return array.reshape(-1, *array.shape[merged:]) if merged > 1 else array


class Task(NamedTuple):
    """The work on one chunk of the forecasts, which begins at case `first`, and the chunks that it reads."""

    first: int
    work: "_Work"
    forecasts: list[Any]
    truth: list[Any]
    normals: list[Any]


class Plan(NamedTuple):
    """One variable's tasks, and the dask arrays that their keys belong to."""

    tasks: list[Task]
    arrays: list[da.Array]
    card: Scorecard


def plan(
    recipe: Recipe,
    forecasts: Sequence[xr.DataArray],
    truth: xr.DataArray,
    normals: Normals | None,
    cases: Cases,
    rows: np.ndarray,
) -> Plan:
    """How to score one variable. `rows`, on `(case, lead)`, says which Scorecard row each case adds to."""
    blocks = [as_frames(field, ("sequence", "init_time")) for field in forecasts]
    chunks = _task_chunks(blocks)
    blocks = [block.rechunk(dict(enumerate(chunks))) for block in blocks]
    observed, verified = as_frames(truth, ("sequence", "time")), cases.verified
    normal = normals(verified) if normals else None
    card = Scorecard.zeros(rows[cases.valid != ABSENT], recipe.widths, recipe.places.count)
    # A card by cell is many times the size of the chunk that it sums, so threads share one.
    shared = card if recipe.places.each_cell and get_scheduler() in _IN_THIS_PROCESS else None
    tasks = []
    for (i, starts), (j, leads) in itertools.product(*(enumerate(_slices(sizes)) for sizes in chunks)):
        valid = cases.valid[starts, leads]
        fields = np.flatnonzero(valid != ABSENT)
        if not fields.size:
            continue
        wanted = [valid.flat[fields]]
        if "persistence" in recipe.members:
            wanted.append(cases.start[starts][fields // valid.shape[1]])
        frames, frame_keys = _Gather.plan(observed, np.stack(wanted))
        when = np.searchsorted(verified, cases.valid_times[starts, leads].flat[fields])
        usual, usual_keys = (None, []) if normal is None else _Gather.plan(normal, when)
        keys = [(block.name, i, j, *[0] * (block.ndim - 2)) for block in blocks]
        work = _Work(recipe, fields, rows[starts, leads].flat[fields], frames, usual, shared)
        tasks.append(Task(starts.start, work, keys, frame_keys, usual_keys))
    return Plan(tasks, [*blocks, observed, *([] if normal is None else [normal])], card)


def compute(plans: Sequence[Plan]) -> list[Scorecard]:
    """The Scorecard of each plan.

    Given one big graph, dask roams the record and holds ever more of the truth. So the starts go in waves.
    A wave has all variables, so that a forecast that is still lazy is made only once.
    """
    graph: dict[Any, Any] = {}
    for array in (array for item in plans for array in item.arrays):
        graph.update(array.__dask_graph__())
    get: Any = get_scheduler() or dask.threaded.get
    client = cluster.active_client()
    threads = sum(client.nthreads().values()) if client else CPU_COUNT
    waves = _waves(plans, WAVE_TASKS_A_THREAD * max(1, threads))
    held: dict[Any, np.ndarray] = {}
    with progress.bar("Scoring", len(waves)) as update:
        for wave, following in itertools.pairwise([*waves, []]):
            name = f"score-{uuid.uuid4().hex}"
            own: dict[Any, Any] = {}
            totals = {
                n: _add_up(own, f"{name}-{n}", [task for m, task in wave if m == n]) for n in dict(wave)
            }
            # Truth that straddles two waves is handed on. On a cluster, reading it again costs less.
            shared = [] if client else list(_truth_keys(wave) & _truth_keys(following))
            needed = cull(ChainMap(own, held, graph), [*totals.values(), *shared])[0]
            found, values = get(needed, [list(totals.values()), shared])
            held = dict(zip(shared, values, strict=True))
            for n, card in zip(totals, found, strict=True):
                if card is not None:
                    plans[n].card.add(card.rows, card.sums)
            if following:
                give_back_memory()
            update(advance=1)
    return [item.card for item in plans]


def _waves(plans: Sequence[Plan], size: int) -> list[list[tuple[int, Task]]]:
    """Each task with its plan's number, in the order of the starts, cut only between starts."""
    tasks = sorted(
        ((n, task) for n, item in enumerate(plans) for task in item.tasks), key=lambda t: t[1].first
    )
    waves: list[list[tuple[int, Task]]] = [[]]
    for _, together in itertools.groupby(tasks, lambda pair: pair[1].first):
        if len(waves[-1]) >= size:
            waves.append([])
        waves[-1] += together
    return waves


def _truth_keys(wave: list[tuple[int, Task]]) -> set[Any]:
    return {key for _, task in wave for key in (*task.truth, *task.normals)}


def _add_up(graph: dict[Any, Any], name: str, tasks: list[Task]) -> Any:
    """Put `tasks` and a tree of sums into `graph`, and return the key of the total."""
    level = {(name, 0, n): tuple(task[1:]) for n, task in enumerate(tasks)}
    while len(level) > 1:
        graph |= level
        keys = list(level)
        parts = range(0, len(keys), FAN_IN)
        level = {(name, keys[0][1] + 1, n): (_total, keys[n : n + FAN_IN]) for n in parts}
    graph |= level
    return next(iter(level))


def _total(cards: list[Any]) -> Scorecard | None:
    return None if cards[0] is None else Scorecard.total(cards)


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
    """The sums of one chunk of the forecasts, returned or else added to `shared`.

    `fields` numbers the chunk's (start, lead) pairs that have truth.
    """

    recipe: Recipe
    fields: np.ndarray
    rows: np.ndarray
    frames: _Gather
    usual: _Gather | None
    shared: Scorecard | None

    def __call__(
        self, blocks: list[np.ndarray], chunks: list[np.ndarray], normals: list[np.ndarray]
    ) -> Scorecard | None:
        recipe = self.recipe
        frames, whole = self.frames(chunks)
        blocks = [block.reshape(block.shape[0] * block.shape[1], -1, frames.shape[1]) for block in blocks]
        sources = {"truth": (frames, whole, self.frames.index[0])}
        if "persistence" in recipe.members:
            sources["persistence"] = (frames, whole, self.frames.index[1])
        if self.usual:
            sources["climatology"] = (*self.usual(normals), self.usual.index)
        forecasts = dict(zip(recipe.members, blocks, strict=False))
        card = self.shared or Scorecard.zeros(self.rows, recipe.widths, recipe.places.count)
        for part in self._batches(frames.shape[1]):
            # Fields that are valid at one time share one frame of truth, and all the arithmetic on it.
            known = {
                name: _rows(values, index[part], share=True) for name, (values, _, index) in sources.items()
            }
            # Each model is scored only where the truth and every baseline have a value.
            gaps = [
                np.isfinite(known[name])
                for name, (_, flags, index) in sources.items()
                if not flags[index[part]].all()
            ]
            present = reduce(np.logical_and, gaps) if gaps else None
            batch = Batch(recipe, known["truth"], known.get("climatology"), present)
            sums = np.zeros((0 if self.shared else part.size, *card.sums.shape[1:]))
            for model in (SHARED, *recipe.members):
                if model in forecasts:
                    found = batch.model(_rows(forecasts[model], self.fields[part]))
                else:
                    found = batch.shared() if model == SHARED else batch.model(known[model][:, None])
                for statistic, value in found:
                    value = value[:, None] if value.ndim == 2 else value
                    if self.shared:
                        with _adding:
                            card.add_to((model, statistic), self.rows[part], value)
                    else:
                        sums[:, card.columns[model, statistic]] = value
            if not self.shared:
                card.add(self.rows[part], sums)
        return None if self.shared else card

    def _batches(self, cells: int) -> list[np.ndarray]:
        """The fields in small groups: by valid time, unless that would make the groups too small."""
        valid = self.frames.index[0]
        most = max(1, SLAB_VALUES // (cells * max(self.recipe.members.values())))
        groups = [np.arange(valid.size)]
        if valid.size > np.unique(valid).size * most / 4:
            order = np.argsort(valid, kind="stable")
            groups = np.split(order, np.flatnonzero(np.diff(valid[order])) + 1)
        return [part for group in groups for part in np.array_split(group, -(-group.size // most))]


def _rows(values: np.ndarray, index: np.ndarray, share: bool = False) -> np.ndarray:
    """`values[index]`, as a view where it can be. With `share`, a row that serves for all comes once."""
    numbers = index.tolist()
    first, step = numbers[0], numbers[min(1, len(numbers) - 1)] - numbers[0]
    if step > 0 and numbers == list(range(first, numbers[-1] + 1, step)):
        return values[first : numbers[-1] + 1 : step]
    return values[first : first + 1] if len(set(numbers) if share else numbers) == 1 else values[index]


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
