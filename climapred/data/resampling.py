"""A longer time step, lazily and in any calendar."""

from typing import Any

import numpy as np
import xarray as xr

from climapred import times
from climapred.data.joining import take
from climapred.errors import DataError, SettingsError, unknown
from climapred.variables import is_traffic

METHODS = ("auto", "sample", "mean", "sum", "min", "max")
_REDUCERS = {"mean": np.add, "sum": np.add, "min": np.minimum, "max": np.maximum}
_ACCUMULATED = ("tp", "tisr")  # over the step that ends at the stamp
_LARGEST_BYTES = 64_000_000


def resample(ds: xr.Dataset, step: times.Duration, method: str = "auto") -> xr.Dataset:
    """Normalised data at a longer step. An interval that lacks a frame is left out, never half filled.

    `auto` adds up precipitation and traffic, averages other fields over a day or more, and else samples them.
    """
    if method not in METHODS:
        raise SettingsError(unknown("way to resample", method, METHODS))
    if "time" not in ds.dims:
        return ds
    stamps = ds["time"].values
    old, new = times.Step.of(stamps), times.Step.parse(step)
    if old == new:
        return ds
    into_months = old.unit == "second" and new.unit == "month" and times.DAY % old.count == 0
    if not into_months and (old.unit != new.unit or new.count % old.count):
        twice = times.Step(2 * old.count, old.unit)
        raise SettingsError(f"The data's step is {old}, and {new} is not a multiple of it. Try {twice}.")
    fields = {}
    for name, field in ds.data_vars.items():
        if "time" in field.dims:
            fields[name] = _resampled(
                field, old, new, _method(str(name), new) if method == "auto" else method
            )
    aligned = xr.align(*fields.values(), join="inner", copy=False)
    if not aligned[0].sizes["time"]:
        raise DataError(f"The data ({times.span(stamps)}) holds no whole {new} interval. Use a shorter step.")
    return ds.drop_dims("time").assign(dict(zip(fields, aligned, strict=True)))[list(ds.data_vars)]


def _is_long(step: times.Step) -> bool:
    return step.unit == "month" or (step.unit == "second" and step.count >= times.DAY)


def _method(name: str, step: times.Step) -> str:
    if name in _ACCUMULATED or is_traffic(name):
        return "sum"
    return "mean" if _is_long(step) else "sample"


def _resampled(field: xr.DataArray, old: times.Step, new: times.Step, method: str) -> xr.DataArray:
    import dask.array as da

    stamps, axis = field["time"].values, field.get_axis_num("time")
    ends = field.name in _ACCUMULATED and method != "sample" and not _is_long(old)
    moments = old.shift(stamps, -1) if ends else stamps
    bins, firsts, counts = np.unique(new.ticks(moments) // new.count, return_index=True, return_counts=True)
    lower, upper = (
        (times.month_starts if new.unit == "month" else times.from_numbers)((bins + side) * new.count, stamps)
        for side in (0, 1)
    )
    if method == "sample":
        whole = old.ticks(stamps[firsts]) - old.ticks(lower) < old.count
        frames, labels = firsts[whole], stamps[firsts[whole]]
    else:
        whole = counts == (old.ticks(upper) - old.ticks(lower)) // old.count
        frames = np.flatnonzero(np.repeat(whole, counts))
        # Rain to 06:00 keeps ERA5's stamp, 06:00; a day's rain goes under its own date.
        labels = (upper if ends and not _is_long(new) else lower)[whole]
    if not frames.size:
        return field.isel(time=frames)
    data, attrs = take(da.asarray(field.data), frames, axis), dict(field.attrs)
    if method != "sample":
        data = _reduce(data, counts[whole], axis, method)
        attrs["cell_methods"] = f"time: { {'min': 'minimum', 'max': 'maximum'}.get(method, method) }"
    coords = {name: coord for name, coord in field.coords.items() if name != "time"}
    return xr.DataArray(data, coords | {"time": labels}, field.dims, attrs=attrs)


def _reduce(data: Any, counts: np.ndarray, axis: int, method: str) -> Any:
    """Reduce runs of `counts` frames."""
    import dask.array as da

    edges = np.concatenate([[0], np.cumsum(counts)])
    frame_bytes = data.itemsize * np.prod(data.chunksize) / data.chunksize[axis]
    if counts.max() * frame_bytes > _LARGEST_BYTES:  # one interval is too much to hold
        wide = data.astype(np.float64)
        runs = (wide[(slice(None),) * axis + (slice(a, a + n),)] for a, n in zip(edges, counts, strict=False))
        return da.stack([getattr(run, method)(axis) for run in runs], axis).astype(data.dtype)
    each = max(1, data.chunksize[axis] // int(counts.max()))
    groups = [counts[at : at + each] for at in range(0, len(counts), each)]
    data = data.rechunk({axis: tuple(int(group.sum()) for group in groups)})
    chunks = (*data.chunks[:axis], tuple(map(len, groups)), *data.chunks[axis + 1 :])
    return data.map_blocks(_reduce_block, counts, each, axis, method, chunks=chunks, meta=data._meta)


def _reduce_block(
    values: np.ndarray, counts: np.ndarray, each: int, axis: int, method: str, block_id: tuple[int, ...] = ()
) -> np.ndarray:
    counts = counts[block_id[axis] * each :][:each]
    runs = np.split(values, np.cumsum(counts)[:-1], axis)
    reduced = [
        _REDUCERS[method].reduce(run, axis, np.float64) / (run.shape[axis] if method == "mean" else 1)
        for run in runs
    ]
    return np.stack(reduced, axis).astype(values.dtype)
