"""Forecasts as lazy datasets: batches of start times, each one dask task."""

import itertools
import logging
import math
import os
import uuid
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.task_spec import DataNode, List, Task, TaskRef

from climapred import cluster, limits
from climapred.data import opening
from climapred.errors import DataError, ModelError, SettingsError, unknown
from climapred.forecasting import capacity, layout, starts
from climapred.forecasting.parcel import Parcel
from climapred.grid import Grid
from climapred.models.forecaster import Forecaster
from climapred.models.matching import inputs_of
from climapred.times import Duration, Step, label, to_numbers
from climapred.variables import listed, short_name

log = logging.getLogger(__name__)

# A batch is sized by the job alone, never by the machine, so every engine computes the same numbers.
BATCH_SAMPLES = 32
BATCH_BYTES = 32_000_000
COPIES = 4  # of a batch in memory at once: being predicted, being written, and one spare for each


def forecast(
    data: Any,
    model: Forecaster | str | os.PathLike[str] = "predformer",
    *,
    variables: str | Sequence[str] | None = None,
    init: Any = "latest",
    lead: Duration | int | None = None,
    members: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    max_time: Duration | float | None = None,
) -> xr.Dataset:
    """Forecast from `data`. The result is lazy: the model runs when it is computed or written.

    Parameters
    ----------
    data
        Anything that `climapred.open` takes.
    model
        A model, a model file, or a name. A name is fitted on the data up to the first start time.
    variables
        Which of the model's variables to return. All, by default.
    init
        `latest`, a time, a period such as `2020` or `2020-01..2020-03`, or a list of times. A start time is
        that of the last input frame. Starts whose history has a gap or an all-NaN frame are left out.
    lead
        How far ahead: a duration such as `72h`, or a number of steps. The model's horizon, by default.
    members
        The size of an ensemble.
    seed
        Decides the members, and the fit of a named model.
    device, precision
        Where the model runs, and in what precision.
    max_time
        How long a named model may train.

    Returns
    -------
    xarray.Dataset
        Float32 fields on `([sequence], init_time, lead_time, [member], latitude, longitude)`.

    Examples
    --------
    >>> cp.forecast("era5/", "t2m.safetensors", init="2020", lead="3d")
    """
    if members is not None:
        limits.check_count("members", members, limits.MEMBERS)
    if seed < 0:
        raise SettingsError(f"seed is {seed}, but must not be negative.")
    if is_name(model):
        options: dict[str, Any] = {"seed": seed, "max_time": max_time}
        data = opening.open(data, variables)
        model = fit(data, str(model), init, device=device, precision=precision, **options)
    model = resolve(model)
    outputs = outputs_of(model, variables)
    steps = steps_of(model, lead, members)
    capacity.check_memory(COPIES * _sample_bytes(model, steps, members), "One start time")
    observed = inputs_of(model, data)
    chosen = starts.choose(observed, model.task, init)
    _check_axes(observed.time.values[chosen], model.task.step, steps)

    small = 8 * _sample_bytes(model, steps, members) <= BATCH_BYTES
    parcel = Parcel(model, device, precision, small)
    if not cluster.active_client():
        parcel.open()  # a wrong device is refused now, not in mid-computation
    fields = _fields(parcel, model, observed, chosen, outputs, (steps, members, seed))
    coords = layout.time_coords(observed.time.values[chosen], model.task.step, steps)
    coords |= layout.member_coords(members) | model.grid.coords
    if "sequence" in observed.dims:
        coords["sequence"] = observed["sequence"].values
    attrs = {
        "Conventions": "CF-1.11",
        "model": model.name,
        "model_identity": model.identity,
        "source": _describe(data, observed),
        "climapred_version": version("climapred"),
        **({"training_period": str(model.record["train"])} if model.record.get("train") else {}),
        **({"validation_period": str(model.record["val"])} if model.record.get("val") else {}),
        **({"seed": int(seed)} if members else {}),
    }
    return xr.Dataset(fields, coords, attrs)


def fit(
    data: Any,
    name: str,
    init: Any = "latest",
    *,
    variables: str | Sequence[str] | None = None,
    **options: Any,
) -> Forecaster:
    """Train the model `name` on the data up to the first start time of `init`, and on nothing later.

    `options` go to `climapred.train`; those that are None keep its defaults.
    """
    from climapred.training.fitting import train

    options = {key: value for key, value in options.items() if value is not None}
    names = listed(variables)
    observed = opening.open(data, names and names + listed(options.get("inputs")))
    if "time" not in observed.dims:
        raise DataError("The data has no time axis. A forecast needs a record of several time steps.")
    times = observed.time.values
    if starts.is_latest(init):
        last = starts.last_filled(observed)
        last = len(times) - 1 if last is None else last  # training names what is blank
    else:
        last = int(starts.named(times, init)[0])
    while True:
        log.info("Fitting %s on the data up to %s.", name, label(times[last]))
        try:
            model = train(observed.isel(time=slice(last + 1)), name, variables=names or None, **options)
        except DataError as error:
            if starts.is_latest(init):
                raise
            raise DataError(
                f"{error}\nA model given by name learns only from the data up to the first start time, "
                f"{label(times[last])}. Start later, or give a model file."
            ) from error
        # Only now is the length of the history known. A late gap can push the newest start back.
        first = starts.latest(observed, model.task) if starts.is_latest(init) else None
        if first is None or first >= last:
            return model
        last = first


def is_name(model: object) -> bool:
    """Whether `model` names a kind of model, as opposed to being one or a file."""
    return isinstance(model, str) and model.replace("-", "_").isidentifier() and not Path(model).is_file()


def resolve(model: Any) -> Forecaster:
    """`model` itself, or the one in that file."""
    if isinstance(model, str | os.PathLike):
        from climapred.models.files import load

        return load(model)
    if not isinstance(model, Forecaster):
        raise ModelError(
            f"The model is a {type(model).__name__}. Give the data first, then a trained model, a model file "
            "or a name such as 'predformer'."
        )
    return model


def outputs_of(model: Forecaster, variables: str | Sequence[str] | None) -> list[str]:
    """The model's names for `variables`."""
    known = model.task.variables
    names = [name if name in known else short_name(name) for name in listed(variables) or known]
    for name in names:
        if name not in known:
            raise ModelError(f"The model does not forecast {name}. {unknown('variable', name, known)}")
    return list(dict.fromkeys(names))


def steps_of(model: Forecaster, lead: Duration | int | None, members: int | None) -> int:
    """The number of steps in `lead`, if the model can make such a forecast."""
    steps = model.task.horizon if lead is None else model.task.step.steps_in(lead)
    limits.check_count(f"The number of {model.task.step} steps in the lead", steps, limits.LEAD_STEPS)
    model.check(steps, members)
    return steps


def _sample_bytes(model: Forecaster, steps: int, members: int | None) -> int:
    task = model.task
    frames = task.history * len(task.channels) + steps * (members or 1) * len(task.variables)
    return 4 * frames * math.prod(model.grid.shape)


def _check_axes(times: np.ndarray, step: Step, steps: int) -> None:
    axes = len(times) * steps * (120 if times.dtype.kind == "O" else 24)
    capacity.check_memory(axes, "The forecast's time axes", "Forecast a shorter period at a time")
    # NumPy wraps round silently where dates and durations in nanoseconds run out.
    wrapped = to_numbers(step.shift(times[-1:], steps)) < to_numbers(times[-1:])
    if wrapped or (step.unit == "second" and steps * step.count >= 2**63 // 10**9):
        raise SettingsError(
            f"{steps:,} steps of {step} reach past the dates that NumPy holds. Ask for fewer."
        )


def _fields(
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

    samples = int(np.clip(BATCH_BYTES // _sample_bytes(model, steps, members), 1, BATCH_SAMPLES))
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


def _describe(data: Any, observed: xr.Dataset) -> str:
    """Where the input came from, without any password or token that a URL holds."""
    source = data if isinstance(data, str | os.PathLike) else observed.encoding.get("source")
    scheme, separator, rest = str(source or observed.attrs.get("source") or "an xarray object").partition(
        "://"
    )
    return scheme + separator + rest.partition("?")[0].rpartition("@")[2]
