"""The dask graph of a forecast: batches of start times, each one task."""

import itertools
import math
import uuid
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.task_spec import DataNode, List, Task, TaskRef

from climapred.forecasting import starts
from climapred.forecasting.parcel import Parcel
from climapred.grid import Grid
from climapred.models.forecaster import Forecaster

# A batch is sized by the job alone, never by the machine, so every engine computes the same numbers.
BATCH_SAMPLES = 32
BATCH_BYTES = 32_000_000
COPIES = 4  # of a batch in memory at once: being predicted, being written, and one spare for each


def sample_bytes(model: Forecaster, steps: int, members: int | None) -> int:
    """The input and the output of one start time."""
    task = model.task
    frames = task.history * len(task.channels) + steps * (members or 1) * len(task.variables)
    return 4 * frames * math.prod(model.grid.shape)


def fields(
    parcel: Parcel,
    model: Forecaster,
    observed: xr.Dataset,
    chosen: np.ndarray,
    outputs: list[str],
    options: tuple[int, int | None, int],
) -> dict[str, xr.Variable]:
    """The lazy forecast of each of `outputs`. A task cuts its windows from the chunks that it overlaps."""
    task, grid = model.task, model.grid
    steps, members, _ = options
    windows = chosen[:, None] + task.offsets(0)
    frames = np.unique(windows)
    windows, times = np.searchsorted(frames, windows), observed.time.values[chosen]
    observed = starts.select(observed, frames)

    samples = int(np.clip(BATCH_BYTES // sample_bytes(model, steps, members), 1, BATCH_SAMPLES))
    runs = observed.sizes.get("sequence", 1)
    batches = da.core.normalize_chunks((max(1, samples // len(chosen)), samples), (runs, len(chosen)))
    channels = [_blocks(observed[name].variable, grid, batches[0]) for name in task.channels]
    chunk_starts = [np.cumsum([0, *channel.chunks[1]]) for channel in channels]

    token = uuid.uuid4().hex
    name, model_key = f"forecast-{token}", f"model-{token}"
    graph: dict[Any, Any] = {model_key: DataNode(model_key, parcel)}
    for channel in channels:
        graph.update(channel.__dask_optimize__(channel.dask, channel.__dask_keys__()))
    for run, (batch, first) in itertools.product(
        range(len(batches[0])), enumerate(range(0, len(chosen), samples))
    ):
        needed, places = np.unique(windows[first : first + samples], return_inverse=True)
        parts = []
        for index, (channel, edges) in enumerate(zip(channels, chunk_starts, strict=True)):
            rows = needed if "time" in observed[task.channels[index]].dims else np.zeros(1, int)
            homes = np.searchsorted(edges, rows, "right") - 1
            cuts = []
            for home in np.unique(homes).tolist():
                source = TaskRef((channel.name, min(run, channel.numblocks[0] - 1), home, 0, 0))
                key: tuple[Any, ...] = (f"frames-{token}", run, batch, index, home)
                graph[key] = Task(key, np.take, source, rows[homes == home] - edges[home], 1)
                cuts.append(TaskRef(key))
            parts.append(List(*cuts))
        key = (name, run, batch, *[0] * (5 if members else 4))
        when = times[first : first + samples]
        graph[key] = Task(key, _predict, TaskRef(model_key), List(*parts), places, when, *options)

    inner = (steps, *([members] if members else []), len(task.variables), *grid.shape)
    chunks = (*batches, *((size,) for size in inner))
    values = da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), np.float32))
    dims = ("sequence", "init_time", "lead_time", *(["member"] if members else []), *grid.dims)
    lone = "sequence" not in observed.dims
    return {
        output: xr.Variable(
            dims[lone:],
            values[0 if lone else slice(None), ..., task.variables.index(output), :, :],
            dict(model.attrs.get(output, {})),
        )
        for output in outputs
    }


def _blocks(field: xr.Variable, grid: Grid, runs: tuple[int, ...]) -> da.Array:
    """A field as `(sequence, time, y, x)` in whole frames. An axis that it lacks has length one."""
    chunks: dict[Any, Any] = dict.fromkeys(grid.dims, -1) | {"sequence": runs, "time": "auto"}
    if field.chunks:
        del chunks["time"]
    field = field.chunk({dim: size for dim, size in chunks.items() if dim in field.dims})
    axes = ("sequence", "time", *grid.dims)
    values = field.transpose(*axes, missing_dims="ignore").data
    return values[tuple(slice(None) if axis in field.dims else None for axis in axes)]


def _predict(
    parcel: Parcel, parts: list[list[np.ndarray]], places: np.ndarray, times: np.ndarray, *options: Any
) -> np.ndarray:
    """One batch. `parts` holds each channel's frames, and `places` says which make up each window."""
    channels = np.broadcast_arrays(*(np.concatenate(cuts, axis=1) for cuts in parts))
    frames = np.stack(channels, axis=2, dtype=np.float32)
    frames[np.isinf(frames)] = np.nan
    history = frames[:, places.reshape(len(times), -1)]
    values = parcel.predict(history.reshape(-1, *history.shape[2:]), np.tile(times, len(frames)), *options)
    return values.reshape(len(frames), len(times), *values.shape[1:])
