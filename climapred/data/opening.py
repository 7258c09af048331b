"""`open`: whatever the user has, as one normalised, lazy dataset."""

import logging
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from climapred import times
from climapred.data import arrays, catalogue, conventions, files, stacking, timeline, traffic, video
from climapred.data.chunking import chunked
from climapred.data.joining import join
from climapred.data.regions import Region
from climapred.errors import DataError, unknown
from climapred.variables import listed, short_name

log = logging.getLogger(__name__)

_VAST_STEPS = 10_000


def open(
    source: Any,
    variables: str | Sequence[str] | None = None,
    *,
    period: Any = None,
    bounds: str | Sequence[float] | None = None,
) -> xr.Dataset:
    """Open gridded data, lazily, on `([sequence], time, latitude, longitude)` or `([sequence], time, y, x)`.

    Parameters
    ----------
    source
        A file, folder, glob, URL or source name, an xarray object, or a list of these. Or an array laid out
        as `([sequence], time, [channel], y, x)`. Videos and folders of pictures open as clips.
    variables
        The variables to keep, under any of their names. For a bare array, the names of its channels.
    period
        The times to keep, such as `2013` or `2019-03-01..2019-03-24`.
    bounds
        `(south, north, west, east)` of a grid that has no coordinates, whose first row is northernmost.

    Examples
    --------
    >>> ds = open("sample", variables=["t2m"])
    """
    wanted = listed(variables)
    if isinstance(source, str) and catalogue.is_name(source):
        wanted = catalogue.choose(source, wanted)
    pieces = []
    offered: dict[str, None] = {}
    left_out: dict[str, str] = {}
    for named in _named(_read(source, wanted, period), None if bounds is None else Region.parse(bounds)):
        names = list(map(str, named.data_vars))
        offered |= dict.fromkeys(names)
        left_out |= named.encoding.get("left_out", {})
        unwanted = [name for name in names if wanted and not any(_means(given, name) for given in wanted)]
        if unwanted != names:
            with _blaming(named):
                piece = conventions.order_space(chunked(_trimmed(named.drop_vars(unwanted), period)))
                pieces.append(conventions.convert_units(timeline.order_time(piece)))
    names = _resolve(wanted, list(offered), left_out)
    ds = join(pieces)
    if names != list(ds.data_vars):
        ds = ds[names]
    if isinstance(source, str | os.PathLike):
        ds.encoding["source"] = os.fspath(source)
    return ds if period is None else during(ds, period)


def during(ds: xr.Dataset, period: Any) -> xr.Dataset:
    """The part of a normalised record that lies in a period."""
    if "time" not in ds.dims:
        return ds
    stamps, wanted = ds["time"].values, times.Period.parse(period)
    if not (inside := np.flatnonzero(wanted.holds(stamps))).size:
        raise DataError(
            f"The data covers {times.span(stamps)} and has nothing in {wanted}. Choose another period."
        )
    return ds.isel(time=slice(inside[0], inside[-1] + 1))


def _read(source: Any, wanted: list[str], period: Any) -> Iterator[xr.Dataset]:
    if isinstance(source, xr.DataTree):
        source = source.to_dataset()
    if isinstance(source, xr.DataArray) and all(str(dim).startswith("dim_") for dim in source.dims):
        source = source.data
    if isinstance(source, xr.DataArray):
        name = source.name if source.name is not None else wanted[0] if len(wanted) == 1 else "value"
        source = source.to_dataset(name=name)
    if isinstance(source, xr.Dataset):
        yield source
    elif isinstance(source, list | tuple) and source:
        paths = [item for item in source if _is_path(item)]
        yield from _read_paths(paths)
        for item in source:
            if not _is_path(item):
                yield from _read(item, wanted, period)
    elif hasattr(source, "__array__"):
        yield arrays.from_array(source if hasattr(source, "dask") else np.asanyarray(source), wanted)
    elif _is_path(source):
        if (
            isinstance(source, str)
            and get_close_matches(source, catalogue.SOURCES, cutoff=0.8)
            and not Path(source).exists()
        ):
            raise DataError(
                f"There is no file or folder {source!r}. {unknown('source', source, catalogue.SOURCES)}"
            )
        yield from _read_paths([source])
    elif isinstance(source, str):
        yield from catalogue.read(source, wanted, period)
    else:
        raise DataError(
            f"Cannot open {source!r:.80}. Give a path, a URL, a source name, an xarray object or an array."
        )


def _read_paths(paths: list[Any]) -> Iterator[xr.Dataset]:
    clips = video.find(paths)
    return video.read(clips) if clips else stacking.read(files.locate(paths))


def _is_path(source: Any) -> bool:
    return isinstance(source, os.PathLike) or (isinstance(source, str) and not catalogue.is_name(source))


def _named(raws: Iterator[xr.Dataset], bounds: Region | None) -> list[xr.Dataset]:
    """Everything that needs no arithmetic, so that variables are chosen before any is handed to dask."""
    named, strangers = [], []
    for raw in raws:
        try:
            with _blaming(raw):
                ds = conventions.name_space(timeline.promote_times(raw))
                ds = timeline.name_time(traffic.place(ds, bounds) if bounds else ds)
                named.append(timeline.split_other_axes(conventions.name_variables(ds)))
        except conventions.NotARecord as error:
            strangers.append(error)
    if not named:
        raise strangers[0]
    for stranger in strangers:
        log.warning("Passing over %s", str(stranger).partition(". ")[0] + ".")
    return named


def _trimmed(ds: xr.Dataset, period: Any) -> xr.Dataset:
    """Slices that are free before chunking. After it, each costs a task for every chunk of a vast store."""
    if "latitude" in ds.dims and ds["latitude"].values[0] > ds["latitude"].values[-1]:
        ds = ds.isel(latitude=slice(None, None, -1))
    if period is None or ds.sizes.get("time", 0) < _VAST_STEPS:
        return ds
    if (inside := np.flatnonzero(times.Period.parse(period).holds(ds["time"].values))).size:
        layouts = [field.encoding for field in ds.values()]
        # Whole stored chunks are kept, so that dask's still line up with them.
        length = math.lcm(*((layout.get("preferred_chunks") or {}).get("time", 1) for layout in layouts))
        if not any("file_lengths" in layout for layout in layouts):
            ds = ds.isel(time=slice(inside[0] // length * length, inside[-1] + 1))
    return ds


def _means(given: str, name: str) -> bool:
    return name.lower() in (given.lower(), short_name(given).lower())


def _resolve(wanted: list[str], offered: list[str], left_out: dict[str, str]) -> list[str]:
    if not offered and not wanted:
        reasons = "".join(f" {name} was left out: {reason}." for name, reason in left_out.items())
        raise DataError(f"The data holds no variable on a grid.{reasons}")
    names = []
    for given in wanted:
        matches = [given] if given in offered else [name for name in offered if _means(given, name)]
        if not matches and given in left_out:
            raise DataError(f"{given} cannot be used: {left_out[given]}.")
        if not matches:
            raise DataError(unknown("variable", given, offered))
        names.append(matches[0])
    return list(dict.fromkeys(names)) or offered


@contextmanager
def _blaming(raw: xr.Dataset) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        source = raw.encoding.get("source")
        if source is None or str(source) in str(error):
            raise
        raise type(error)(f"{source}: {error}") from error
