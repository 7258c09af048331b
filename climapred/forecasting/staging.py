"""Compute a forecast in rounds. Each worker writes its own chunks, under names that no reader sees."""

import itertools
import math
import time
import uuid
import warnings
from collections import ChainMap
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull
from dask.task_spec import DataNode, Task, TaskRef

from climapred import cluster
from climapred.data import sizes
from climapred.errors import DataError, StoreError
from climapred.forecasting import folders, schema
from climapred.forecasting.parcel import Parcel
from climapred.times import label, to_numbers

ROUND_SECONDS = 20.0  # the work that a crash can cost
FIRST_ROUND = 4  # batches for each worker or lane
BLOCK_BYTES = 32_000_000


class Piece(NamedTuple):
    """A staged chunk: its start time, its array, its number along the other axes, and its file."""

    start: int
    array: str
    rest: tuple[int, ...]
    file: str


def rounds(
    forecast: xr.Dataset, wanted: np.ndarray, arrays: dict[str, schema.Array], folder: Path
) -> Generator[list[Piece], None, None]:
    """Stage the start times marked in `wanted` under `folder`, in order, and yield each round's pieces."""
    blocks = _aligned(forecast, arrays)
    graph = _graph(list(blocks.values()))
    starts = forecast.init_time.values
    first = next(iter(arrays.values()))
    edges = np.cumsum([0, *blocks[first.name].chunks[first.axis]])
    batches = []
    for batch, (low, high) in enumerate(itertools.pairwise(edges)):
        if (rows := np.flatnonzero(wanted[low:high])).size:
            batches.append((batch, rows, starts[low:high][rows]))

    def tasks(batch: int, rows: np.ndarray, when: np.ndarray) -> Iterator[Task]:
        for name, array in arrays.items():
            runs = np.cumsum([0, *blocks[name].chunks[0][:-1]]) // array.chunks[0] if array.axis else [0]
            for block, offset in enumerate(runs):
                place = (block, batch)[1 - array.axis :] + (0,) * (len(array.chunks) - array.axis - 1)
                source = TaskRef((blocks[name].name, *place))
                key = (f"write-{folder.name}", name, block, batch)
                yield Task(key, _stage, source, rows, when, int(offset), array, str(folder))

    with _scheduler(graph, len(batches)) as (get, lanes):
        size = FIRST_ROUND * lanes
        while batches:
            if len(batches) > size:
                sizes.give_back_memory()
            began = time.monotonic()
            now, batches = batches[:size], batches[size:]
            writes = {task.key: task for batch in now for task in tasks(*batch)}
            needed, _ = cull(ChainMap(writes, graph), list(writes))
            yield list(itertools.chain(*get(needed, list(writes))))
            growth = min(8, ROUND_SECONDS / (time.monotonic() - began + 1e-9))
            size = max(FIRST_ROUND * lanes, int(size * growth) // lanes * lanes)


def _aligned(forecast: xr.Dataset, arrays: dict[str, schema.Array]) -> dict[str, da.Array]:
    """Each variable in blocks that hold whole chunks of the store, cut alike along `init_time`."""
    first = next(iter(arrays.values()))
    field = forecast[first.name]
    chunks: dict[Any, Any] = dict.fromkeys(field.dims, -1)
    chunks["init_time"] = field.chunksizes.get("init_time") or max(
        1, BLOCK_BYTES * field.sizes["init_time"] // field.nbytes
    )
    if first.axis:
        chunks["sequence"] = first.chunks[0]
    return {name: forecast[name].variable.chunk(chunks).data for name in arrays}


def _graph(blocks: list[da.Array]) -> dict[Any, Any]:
    merged = HighLevelGraph.merge(*(block.dask for block in blocks))
    keys = [block.__dask_keys__() for block in blocks]
    return dict(blocks[0].__dask_optimize__(merged, keys))


@contextmanager
def _scheduler(graph: dict[Any, Any], batches: int) -> Iterator[tuple[Callable[..., Any], int]]:
    """Dask's current `get`, and how many batches it computes at once."""
    nodes = {key: node for key, node in graph.items() if isinstance(node, DataNode)}
    parcels = {key: node.value for key, node in nodes.items() if isinstance(node.value, Parcel)}
    if client := cluster.active_client():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # it is sent once, which is the cure
            graph |= {key: client.get({key: nodes[key]}, key, sync=False) for key in parcels}
        yield client.get, max(1, len(client.nthreads()))
    elif (get := dask.base.get_scheduler() or dask.threaded.get) is not dask.threaded.get:
        yield get, 1
    else:
        # Leaving the block waits for running tasks, so that nothing is written once the lock is gone.
        with ExitStack() as stack:
            if len(parcels) == 1:
                pool, lanes = stack.enter_context(parcels.popitem()[1].threads(batches))
            else:
                pool, lanes = stack.enter_context(ThreadPoolExecutor(2, "climapred")), 2
            yield partial(get, pool=pool), lanes


def _stage(
    block: np.ndarray, rows: np.ndarray, starts: np.ndarray, offset: int, array: schema.Array, folder: str
) -> list[Piece]:
    """Write the chunks of some `rows` of a block. A task that runs twice never shares a file name."""
    if not Path(folder).is_dir():
        raise StoreError(
            f"A dask worker cannot see {folder}. Workers write their own chunks, so the store must be on a "
            "file system that they all mount at the same path."
        )
    token = uuid.uuid4().hex
    pieces: list[Piece] = []
    each = np.moveaxis(block, array.axis, 0)
    shape = array.chunks[: array.axis] + array.chunks[array.axis + 1 :]
    cuts = {
        (place[0] + offset, *place[1:]): tuple(
            slice(i * n, (i + 1) * n) for i, n in zip(place, shape, strict=True)
        )
        for place in np.ndindex(*-(-np.array(each.shape[1:]) // shape))
    }
    for row, start, number in zip(rows.tolist(), starts, to_numbers(starts).tolist(), strict=True):
        values = each[row]
        if not (math.isfinite(values.flat[0]) or np.isfinite(values).any()):
            raise DataError(
                f"The forecast of {array.name} from {label(start)} has no values, only NaN, so it is not "
                "stored. Check the input and the model."
            )
        for place, cut in cuts.items():
            pieces.append(Piece(number, array.name, place, f"{token}-{len(pieces)}"))
            chunk = values[(*cut[: array.axis], None, *cut[array.axis :])]
            folders.put(f"{folder}/{pieces[-1].file}", array.encode(chunk), wait=False)
    for piece in pieces:
        folders.sync(f"{folder}/{piece.file}")
    return pieces
