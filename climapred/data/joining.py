"""Normalised pieces into one record, with one frame for each time stamp. No value is read."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from climapred import times
from climapred.errors import DataError
from climapred.grid import Grid, space_dims
from climapred.variables import is_traffic

_FIXED = ("lsm", "orography", "z", "slt")  # the CDS stamps these with a time, though they have none


def join(pieces: Sequence[xr.Dataset]) -> xr.Dataset:
    """Join along time and merge variables.

    The result's `encoding` holds what the checks report: `repeated`, the stamps that came more than once, and
    `shifted`, the first monthly stamp whose hour differs from the one before.
    """
    first = pieces[0]
    if len(pieces) == 1 and ("time" not in first.dims or _is_tidy(first["time"].values)):
        return first
    _check_alike(pieces)
    runs = defaultdict(list)
    for piece in pieces:
        runs[piece.encoding.get("run")].append(piece)
    shared = runs.pop(None, [])
    if (
        len(runs) > 1
        and len({frozenset(name for piece in run for name in piece) for run in runs.values()}) == 1
    ):
        return _as_sequences([join(run + shared) for run in runs.values()])
    sequenced = [piece for piece in pieces if "time" in piece.dims or "sequence" in piece.dims]
    for piece in sequenced[1:]:
        _check_equal("numbers of sequences", sequenced[0], piece, lambda item: item.sizes.get("sequence", 1))
    holders = defaultdict(list)
    for piece in pieces:
        for name in piece.data_vars:
            holders[name].append(piece)
    encoding = dict(first.encoding)
    fields, axes = {}, {}
    for name, holding in holders.items():
        timed = [piece for piece in holding if "time" in piece[name].dims]
        if not timed:
            fields[name] = holding[0].variables[name]
        elif name in _FIXED and len(timed) == timed[0].sizes["time"] == 1 and len(pieces) > 1:
            fields[name] = timed[0].variables[name].isel(time=0)
        else:
            fields[name], axes[name] = _join_variable(name, timed, encoding)
    coords = {name: first.variables[name] for name in first.coords if name != "time"}
    if axes:
        stamps = next(iter(axes.values()))
        if not all(np.array_equal(stamps, axis) for axis in axes.values()):
            stamps = np.unique(np.concatenate(list(axes.values())))
            for name, axis in axes.items():
                fields[name] = xr.DataArray(fields[name], {"time": axis}).reindex(time=stamps).variable
        coords["time"] = xr.Variable("time", stamps)
    joined = xr.Dataset(fields, coords, first.attrs)
    joined.encoding = encoding
    return joined


def _as_sequences(runs: list[xr.Dataset]) -> xr.Dataset:
    """Independent runs, such as clips or ensemble members, side by side. A short one is padded with NaN."""
    timed = [name for name in runs[0].data_vars if "time" in runs[0][name].dims]
    grid = {
        name: coord for name, coord in runs[0].coords.variables.items() if name not in ("time", "sequence")
    }
    parts = [run[timed].assign_coords(grid).drop_vars("sequence", errors="ignore").chunk() for run in runs]
    stacked = xr.concat(parts, "sequence", data_vars="all", coords="minimal", compat="override", join="outer")
    stacked = stacked.assign(
        {name: runs[0].variables[name] for name in runs[0].data_vars if name not in timed}
    )
    stacked.encoding = {key: value for key, value in runs[0].encoding.items() if key != "run"}
    return stacked


def _is_tidy(stamps: np.ndarray) -> bool:
    return bool((stamps[1:] > stamps[:-1]).all()) and np.array_equal(stamps, _month_starts(stamps))


def _month_starts(stamps: np.ndarray) -> np.ndarray:
    """Monthly stamps moved to the start of their month; any others as they are."""
    if times.calendar(stamps) == "none":
        return stamps
    sample = np.unique(stamps[:64])
    if len(sample) > 2 and np.median(np.diff(times.to_numbers(sample))) < 27 * times.DAY:
        return stamps
    gaps = np.diff(np.unique(times.to_numbers(stamps)))
    months = times.months(stamps)
    # Copies of one month may differ by hours. Steps of exactly 30 days drift through the months.
    if (
        not gaps.size
        or (gaps >= 28 * times.DAY).sum() != np.unique(months).size - 1
        or gaps.max() < 28 * times.DAY
    ):
        return stamps
    drifts = gaps.size > 2 and np.ptp(gaps) == 0 and gaps[0] < 360 * times.DAY
    if gaps.size >= 2 * np.unique(months).size or (drifts and times.calendar(stamps) != "360_day"):
        return stamps
    return times.month_starts(months, stamps)


def _origin(piece: xr.Dataset) -> str:
    return str(piece.encoding.get("source", "one dataset"))


def _check_alike(pieces: Sequence[xr.Dataset]) -> None:
    first, grid = pieces[0], Grid.of(pieces[0])
    for piece in pieces[1:]:
        if difference := grid.difference(Grid.of(piece)):
            raise DataError(
                f"{_origin(first)} and {_origin(piece)} are on different grids: {difference}. "
                "Open them apart, or bring them to one grid with `climapred prepare`."
            )
    timed = [piece for piece in pieces if "time" in piece.dims]
    for piece in timed[1:]:
        _check_equal("calendars", timed[0], piece, lambda item: times.calendar(item["time"].values))


def _check_equal(what: str, first: xr.Dataset, other: xr.Dataset, read: Callable[[xr.Dataset], Any]) -> None:
    if read(first) != read(other):
        raise DataError(
            f"{_origin(first)} and {_origin(other)} have different {what}: {read(first)} against "
            f"{read(other)}. Open them apart."
        )


def _join_variable(
    name: Hashable, pieces: list[xr.Dataset], encoding: dict[str, Any]
) -> tuple[xr.Variable, np.ndarray]:
    import dask.array as da

    pieces = sorted(pieces, key=lambda piece: piece["time"].values.min())
    units = {piece[name].attrs["units"]: piece for piece in pieces if "units" in piece[name].attrs}
    if len(units) > 1:
        found = " and ".join(f"{unit!r} in {_origin(piece)}" for unit, piece in units.items())
        raise DataError(f"{name} has units that cannot be converted: {found}. Convert one to the other.")
    field = pieces[0].variables[name]
    axis = field.get_axis_num("time")
    data = da.concatenate([da.asarray(piece.variables[name].data) for piece in pieces], axis)
    given = np.concatenate([piece["time"].values for piece in pieces])
    stamps = _month_starts(given)
    if stamps is not given:
        # Mid-month stamps fall at 00 or 12 by the month's length; any other change is worth a word.
        moved = np.flatnonzero(np.diff(times.to_numbers(given) % (times.DAY // 2)))
        encoding |= {"shifted": times.label(given[moved[0] + 1])} if moved.size else {}
    if not (stamps[1:] > stamps[:-1]).all():
        order = np.argsort(stamps, kind="stable")
        stamps, firsts, counts = np.unique(stamps[order], return_index=True, return_counts=True)
        picks = order[firsts]
        if (repeated := np.flatnonzero(counts > 1)).size:
            last = counts[repeated] - 1
            copies = [order[firsts[repeated] + np.minimum(copy, last)] for copy in range(counts.max())]
            whole = dict.fromkeys((field.get_axis_num(dim) for dim in space_dims(pieces[0])), -1)
            stack = da.stack([take(data, frames, axis) for frames in copies]).rechunk(
                {0: -1} | {dim + 1: size for dim, size in whole.items()}
            )
            settled = stack.map_blocks(_settle, is_traffic(str(name)), drop_axis=0, meta=data._meta)
            picks[repeated] = data.shape[axis] + np.arange(repeated.size)
            data = da.concatenate([data, settled], axis)
            encoding["repeated"] = np.union1d(encoding.get("repeated", stamps[:0]), stamps[repeated])
        data = take(data, picks, axis)
    return xr.Variable(field.dims, data, field.attrs), stamps


def take(data: Any, frames: np.ndarray, axis: int) -> Any:
    """Frames of a dask array. A few long runs are cut as slices, which keeps to the source's chunks."""
    import dask.array as da

    runs = np.split(frames, np.flatnonzero(np.diff(frames) != 1) + 1)
    if len(runs) > 4 * data.numblocks[axis]:
        return da.take(data, frames, axis)
    return da.concatenate([data[(slice(None),) * axis + (slice(run[0], run[-1] + 1),)] for run in runs], axis)


def _settle(copies: np.ndarray, counts: bool) -> np.ndarray:
    """One frame from its copies: equal ones collapse, an empty one yields, and a conflict leaves NaN."""
    space = (-2, -1)
    if counts:
        empty = ~np.nan_to_num(copies).any(space, keepdims=True)
        copies = np.where(empty & ~empty.all(0), np.nan, copies)
    low, high = np.fmin.reduce(copies), np.fmax.reduce(copies)
    spread = np.fmax.reduce(high, space, keepdims=True) - np.fmin.reduce(low, space, keepdims=True)
    # Two packings of one field differ by rounding; two counts do not.
    slack = 0 if counts else 1e-3 * spread + 1e-6 * np.abs(high)
    settled = np.where(np.isnan(copies[0]), low, copies[0])
    return np.where((high - low > slack).any(space, keepdims=True), np.nan, settled)
