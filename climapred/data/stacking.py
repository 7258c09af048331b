"""Many NetCDF files of one layout as one lazy dataset.

Building an xarray dataset for each file costs several times as much as reading its header. So xarray opens
one file of each layout, and of the others only the headers and the times are read.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import cftime
import numpy as np
import xarray as xr
from xarray.backends import BackendArray, CachingFileManager
from xarray.backends.lru_cache import LRUCache
from xarray.core import indexing

from climapred import times
from climapred.data import files, netcdf, netcdf3

_MEANING = ("units", "standard_name", "coordinates")  # packing may differ from file to file
# Few, because each open file has a cache of chunks that no memory budget sees.
_OPEN: LRUCache = LRUCache(2, on_evict=lambda _, file: file.close())


class _File(NamedTuple):
    path: str
    seconds: np.ndarray


class _Layout(NamedTuple):
    """What files must share to be stacked."""

    dim: str
    calendar: str
    level: int | None
    member: str
    variables: tuple[Any, ...]


def read(paths: list[str]) -> Iterator[xr.Dataset]:
    """The raw datasets of `paths`, with NetCDF files that differ only in time already joined."""
    stacks = defaultdict(list)
    for path in paths:
        header = _header(path) if len(paths) > 1 and files.kind(path) == "netcdf" else None
        if header is None:
            yield from files.read(path)
        else:
            stacks[header[0]].append(_File(path, header[1]))
    for layout, members in stacks.items():
        yield _stack(layout, sorted(members, key=lambda member: member.seconds[0]))


def _header(path: str) -> tuple[_Layout, np.ndarray] | None:
    """A file's layout and its times, or None if these need xarray's reading."""
    with files.naming(path), netcdf.peek(path) as file:
        items = file.variables
        attrs = {name: item.__dict__ for name, item in items.items()}
        dated = [
            name for name in items if items[name].ndim == 1 and " since " in str(attrs[name].get("units"))
        ]
        if (
            len(dated) != 1
            or items[dim := dated[0]].dimensions != (dim,)
            or "valid_time" in set(items) - {dim}
        ):
            return None
        calendar = str(attrs[dim].get("calendar", "standard"))
        values, clock = items[dim][:], _clock(attrs[dim]["units"], calendar)
        plain = values.dtype.kind in "iuf" and values.size and "scale_factor" not in attrs[dim]
        if clock is None or not plain or not max(-float(values.min()), values.max()) < 1e11 / clock[1]:
            return None
        edges = items.get(attrs[dim].get("bounds"))
        if (
            edges is not None
            and edges.ndim == 2
            and edges[0, -1] == values[0]
            and np.ptp(edges[0]) * clock[1] > 20 * times.DAY
        ):
            return None  # monthly means stamped at their end
        if values.dtype == np.float32 and (values % 1).any():
            return None
        if file.data_model.startswith("NETCDF3"):
            netcdf3.check_length(path)
        member = str(getattr(file, "variant_label", ""))
        variables = tuple(
            (
                name,
                item.dimensions,
                str(item.dtype),
                tuple(attrs[name]),
                tuple(str(attrs[name].get(key)) for key in _MEANING),
                item.shape[1:] if item.dimensions[:1] == (dim,) else item.shape,
                # Coordinates, and static fields.
                None if dim in item.dimensions or item.ndim > 2 else hash(np.asarray(item[...]).tobytes()),
            )
            for name, item in items.items()
            if name != dim
        )
    offsets = (
        np.rint(values * np.float64(clock[1])) if values.dtype.kind == "f" else values * np.int64(clock[1])
    )
    return _Layout(dim, calendar, files.level_in_name(path), member, variables), clock[0] + offsets.astype(
        np.int64, copy=False
    )


@lru_cache
def _clock(units: str, calendar: str) -> tuple[int, int] | None:
    """When CF `units` begin, in seconds since 1970, and the seconds in one of them."""
    try:
        zero, one = cftime.date2num(cftime.num2date([0, 1], units, calendar), times.EPOCH, calendar)
    except ValueError:
        return None
    return (int(zero), int(one - zero)) if one - zero >= 1 and not units.startswith("month") else None


def _stack(layout: _Layout, members: list[_File]) -> xr.Dataset:
    first, dim = files.read(members[0].path)[0], layout.dim
    if len(members) == 1:
        return first
    lengths = [len(member.seconds) for member in members]
    fields = {}
    for name in first.data_vars:
        field = first.variables[name]
        if dim in field.dims and field.dtype.kind in "iuf":
            array = _Stacked([member.path for member in members], lengths, str(name), field, dim)
            encoding = field.encoding | {"file_lengths": lengths}
            fields[name] = xr.Variable(field.dims, indexing.LazilyIndexedArray(array), field.attrs, encoding)
    seconds, like = np.concatenate([member.seconds for member in members]), first[dim].values
    in_range = like.dtype.kind == "M" and seconds.max() < 9e9  # nanoseconds end in 2262
    stamps = (
        (seconds * 10**9).view("M8[ns]")
        if in_range
        else cftime.num2date(seconds, times.EPOCH, layout.calendar)
    )
    stacked = first.drop_dims(dim).assign(fields).assign_coords({dim: stamps})
    stacked.encoding = {"source": f"{members[0].path} (and {len(members) - 1} more like it)"}
    return stacked


class _Stacked(BackendArray):
    """One variable across files."""

    def __init__(self, paths: list[str], lengths: list[int], name: str, like: xr.Variable, dim: str) -> None:
        self.paths, self.name, self.dims, self.axis = paths, name, like.dims, like.get_axis_num(dim)
        self.files = [
            CachingFileManager(netcdf.open_raw, path, mode="r", lock=netcdf.LOCK, cache=_OPEN)
            for path in paths
        ]
        self.edges = np.concatenate([[0], np.cumsum(lengths)])
        self.shape, self.dtype = tuple((dict(like.sizes) | {dim: sum(lengths)}).values()), like.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        cuts = [cut if isinstance(cut, slice) else slice(cut, cut + 1) for cut in key]
        frames = np.arange(*cuts[self.axis].indices(self.shape[self.axis]))
        owners = np.searchsorted(self.edges, frames, side="right") - 1
        parts = []
        for owner in np.unique(owners) if frames.size else [0]:
            own = frames[owners == owner] - self.edges[owner]
            step = key[self.axis].step if isinstance(key[self.axis], slice) else None
            cuts[self.axis] = slice(own[0], own[-1] + 1, step) if own.size else slice(0)
            with files.naming(self.paths[owner]), netcdf.LOCK:
                file = self.files[owner].acquire(needs_lock=False)
                stored = xr.Variable(self.dims, file[self.name][tuple(cuts)], file[self.name].__dict__)
            decoded = xr.conventions.decode_cf_variable(
                self.name, stored, decode_times=False, decode_timedelta=False
            )
            parts.append(decoded.values.astype(self.dtype, copy=False))
        values = parts[0] if len(parts) == 1 else np.concatenate(parts, self.axis)
        return values[tuple(slice(None) if isinstance(cut, slice) else 0 for cut in key)]
