"""Forecasts as other tools lay them out: WeatherBench 2, WeatherBench-X, climpred, earth2studio and GRIB."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from climapred import times
from climapred import variables as vocabulary
from climapred.data import archives, conventions, files, timeline
from climapred.data.chunking import chunked
from climapred.errors import DataError, unknown
from climapred.grid import Grid, space_dims
from climapred.verification.cases import check_grids

# Each axis by its CF standard name, then by the names that tools give it.
_AXES = {
    "init_time": ("forecast_reference_time", "init_time", "init", "reftime", "time"),
    "lead_time": ("forecast_period", "lead_time", "prediction_timedelta", "lead", "step", "leadtime"),
    "member": ("realization", "member", "number", "ensemble", "ensemble_member", "member_id"),
}
_CHUNK_BYTES = 20_000_000
_LEAD_MONTHS = {"month": 1, "season": 3, "year": 12}
_LEAD_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": times.DAY, "pentad": 5 * times.DAY}
_LEAD_SECONDS |= {"week": 7 * times.DAY, "s": 1, "min": 60, "h": 3600, "hr": 3600, "d": times.DAY}


def open_forecast(source: Any, variables: str | Sequence[str] | None = None) -> xr.Dataset:
    """Open any tool's forecast, lazily, on `([sequence], init_time, lead_time, [member], y, x)`.

    Space, names and units are as `climapred.open` gives them, and `valid_time` is added.
    """
    wanted = vocabulary.listed(variables)
    pieces: dict[str, list[xr.DataArray]] = defaultdict(list)
    offered: dict[str, None] = {}
    attrs: dict[Hashable, Any] = {}
    for raw in _read(source):
        named = _name_axes(conventions.name_variables(conventions.name_space(raw)))
        offered |= dict.fromkeys(map(str, named.data_vars))
        unwanted = [name for name in named.data_vars if wanted and not _matching([str(name)], wanted)]
        piece = conventions.order_space(_chunked(named.drop_vars(unwanted)))
        piece = conventions.convert_units(piece)
        piece = piece.expand_dims([axis for axis in _AXES if axis in piece.coords and axis not in piece.dims])
        for name, field in piece.data_vars.items():
            pieces[str(name)].append(field)
        attrs = raw.attrs | attrs
    for given in wanted:
        if not _matching(list(offered), [given]):
            raise DataError(unknown("variable in the forecast:", given, offered))
    if not pieces:
        raise DataError("The forecast holds no variable on a grid with a start and a lead time.")
    forecast = _join({name: pieces[name] for name in (_matching(list(pieces), wanted) or pieces)})
    forecast = forecast.squeeze("member", drop=True) if forecast.sizes.get("member") == 1 else forecast
    order = [dim for dim in ("sequence", *_AXES, *space_dims(forecast)) if dim in forecast.dims]
    forecast = forecast.transpose(*order).assign_attrs(attrs)
    if "sequence" in forecast.dims:  # unlabelled runs keep their numbers when some are selected
        forecast = forecast.assign_coords(sequence=forecast["sequence"].values)
    valid = times.valid_times(forecast["init_time"].values, forecast["lead_time"])
    return forecast.assign_coords(valid_time=(("init_time", "lead_time"), valid))


def to_weatherbench2(forecast: Any) -> xr.Dataset:
    """A forecast in WeatherBench 2's layout, still lazy. Save it with `.to_zarr(path, zarr_format=2)`.

    The axes become `(time, prediction_timedelta, [number], [level], longitude, latitude)`, and known
    variables take their long names.
    """
    ds = open_forecast(forecast).drop_vars("valid_time")
    if not Grid.of(ds).regular or ds["lead_time"].dtype.kind != "m" or "sequence" in ds.dims:
        raise DataError(
            "WeatherBench 2's layout needs one run on a latitude-longitude grid, with fixed-length leads. "
            f"This forecast has the axes {tuple(ds.dims)}, and its first lead is {lead_label(ds, 0)}."
        )
    fields: dict[str, xr.DataArray] = {}
    stacks: dict[str, dict[float, xr.DataArray]] = defaultdict(dict)
    for name, field in ds.data_vars.items():
        entry, aloft = vocabulary.known(str(name)), vocabulary.split_level(str(name))
        long = entry.aliases.split()[0] if entry and entry.aliases else str(name)
        if aloft:
            stacks[long][aloft[1]] = field
        else:
            fields[long] = field
    for long, stack in stacks.items():
        levels = np.array(sorted(stack))
        level = xr.DataArray(levels if (levels % 1).any() else levels.astype(int), dims="level", name="level")
        fields[long] = xr.concat([stack[hpa] for hpa in levels], level, combine_attrs="drop_conflicts")
    # All upper-air variables share one level axis there; a level that one lacks is NaN.
    out = xr.merge([field.rename(name) for name, field in fields.items()], join="outer", compat="override")
    out.attrs = dict(ds.attrs)
    out = out.assign_coords(longitude=out["longitude"].copy(data=out["longitude"].values % 360))
    names = {"init_time": "time", "lead_time": "prediction_timedelta", "member": "number"}
    names = {ours: theirs for ours, theirs in names.items() if ours in out.dims}
    for axis in names:
        out = out.assign_coords({axis: out[axis].assign_attrs(standard_name=_AXES[axis][0])})
    out = out.sortby("longitude").rename(names).transpose(*names.values(), ..., "longitude", "latitude")
    return out.drop_encoding().chunk({dim: 1 if dim == "time" else -1 for dim in out.dims})


def lead_label(data: xr.Dataset | xr.DataArray, index: int) -> str:
    """One lead as people write it: `6 h`, `5 d`, `2 months`."""
    numbers, unit = lead_numbers(data)
    return f"{numbers[index]:g} {unit.removesuffix('s') if numbers[index] == 1 else unit}"


def lead_numbers(data: xr.Dataset | xr.DataArray) -> tuple[np.ndarray, str]:
    """The leads as plain numbers, and the unit that suits them."""
    leads = np.atleast_1d(data["lead_time"].values)
    if leads.dtype.kind != "m":
        return leads, data["lead_time"].attrs.get("units", "frames")
    seconds = leads / np.timedelta64(1, "s")
    if seconds.max() > 3 * times.DAY and not (seconds % (times.DAY / 4)).any():
        return seconds / times.DAY, "d"
    return (seconds / 60, "min") if (seconds % 1800).any() else (seconds / 3600, "h")


def _name_axes(ds: xr.Dataset) -> xr.Dataset:
    """Name and decode the start, lead and member axes. Variables that are not forecasts are dropped."""
    init, lead, member = (_find(ds, names) for names in _AXES.values())
    if init not in (None, "time") and lead is None and "time" in ds.coords and ds[init].size == 1:
        ds, lead = ds.assign_coords(lead=ds["time"] - ds[init].squeeze(drop=True)), "lead"  # one CF run
    if init is None or lead is None:
        raise DataError(
            f"A forecast needs a start time and a lead time, but this has the axes {tuple(ds.dims)}. "
            "Name them init_time and lead_time. If this is the truth, give it after the forecast."
        )
    stamps = ds[init].variable
    stamps = xr.Variable("time", np.atleast_1d(stamps.values), stamps.attrs)
    starts = timeline.name_time(xr.Dataset(coords={"time": stamps}))["time"].values
    leads, attrs = _decode_leads(ds[lead], times.calendar(starts) != "none")
    if attrs.get("units") == "months":
        starts = times.month_starts(times.months(starts), starts)
    axes = {"init_time": (init, starts, {}), "lead_time": (lead, leads, attrs)}
    axes |= {"member": (member, np.atleast_1d(ds[member].values), {})} if member else {}
    renamed = {ds[old].dims[0]: axis for axis, (old, _, _) in axes.items() if ds[old].dims}
    kept = {"sequence", "latitude", "longitude", *space_dims(ds)}
    coords: dict[Hashable, Any] = {name: ds.variables[name] for name in ds.coords if name in kept}
    for axis, (old, values, extra) in axes.items():
        coords[axis] = (axis, values, extra) if ds[old].dims else ((), values.reshape(()), extra)
    fields = {}
    for name in ds.data_vars:
        field = ds.variables[name]
        others = [dim for dim in field.dims if dim not in kept and dim not in renamed]
        if any(dim not in field.dims for dim, axis in renamed.items() if axis != "member"):
            continue
        if strays := [dim for dim in others if field.sizes[dim] > 1]:
            raise DataError(
                f"The forecast's {name} has an axis {strays[0]!r} whose purpose is unknown. "
                "Select along it, or rename it to member."
            )
        fields[name] = conventions.with_dims(field.isel(dict.fromkeys(others, 0)), renamed)
    named = xr.Dataset(fields, coords)
    named.encoding = dict(ds.encoding)
    return named


def _read(source: Any) -> Iterator[xr.Dataset]:
    if isinstance(source, xr.DataArray):
        stacked = "variable" in source.dims
        yield source.to_dataset("variable") if stacked else source.to_dataset(name=source.name or "value")
    elif isinstance(source, xr.Dataset):
        yield source
    elif isinstance(source, str | os.PathLike):
        for path in files.locate(source):
            yield from archives.read(path)
    elif isinstance(source, list | tuple):
        for item in source:
            yield from _read(item)
    else:
        raise DataError(f"Cannot open {source!r:.80} as a forecast. Give a path, a URL or an xarray object.")


def _matching(names: list[str], wanted: list[str]) -> list[str]:
    spellings = [(given.lower(), vocabulary.short_name(given).lower()) for given in wanted]
    return [name for ways in spellings for name in names if name.lower() in ways]


def _find(ds: xr.Dataset, names: Sequence[str]) -> Hashable | None:
    axes = [name for name in (*ds.dims, *ds.coords) if ds[name].ndim <= 1]
    marked = [name for name in axes if ds[name].attrs.get("standard_name") == names[0]]
    return next(iter(marked + [name for name in names if name in axes]), None)


def _decode_leads(lead: xr.DataArray, dated: bool) -> tuple[np.ndarray, dict[str, str]]:
    values, units = np.atleast_1d(lead.values), str(lead.attrs.get("units", "")).strip().lower()
    unit = units.removesuffix("s") or units
    if values.dtype.kind == "O":
        values = values.astype("timedelta64[s]")
    if values.dtype.kind == "m" and dated:
        return values.astype("timedelta64[ns]"), {}
    if values.dtype.kind in "iuf":
        if dated and unit in _LEAD_SECONDS:
            seconds = np.rint(values.astype(np.float64) * _LEAD_SECONDS[unit]).astype("timedelta64[s]")
            return seconds.astype("timedelta64[ns]"), {}
        if dated and unit in _LEAD_MONTHS and not (values % 1).any():
            return values.astype(np.int64) * _LEAD_MONTHS[unit], {"units": "months"}
        if not dated and unit in ("", "frame"):
            return values.astype(np.int64), {"units": "frames"}
    raise DataError(
        f"The leads along {lead.name!r} begin {values[:3]} with units {units!r}, and the starts are "
        f"{'dates' if dated else 'plain numbers'}. Leads from dates need a unit: "
        f"`forecast[{lead.name!r}].attrs['units'] = 'hours'`."
    )


def _chunked(ds: xr.Dataset) -> xr.Dataset:
    """Chunk as observations are chunked, by lending the two outer axes their names."""
    lent: dict[Hashable, Any] = {"init_time": "sequence", "lead_time": "time"}
    lent = {"init_time": "time"} if "sequence" in ds.dims else lent
    stand_in = xr.Dataset({name: conventions.with_dims(ds.variables[name], lent) for name in ds.data_vars})
    stand_in.encoding = ds.encoding
    for field in stand_in.variables.values():
        # Many leads share each frame of the truth, so long runs of starts save most of the work on it.
        outer = "sequence" if "sequence" in field.dims else "time"
        stored = field.encoding["preferred_chunks"] = dict(field.encoding.get("preferred_chunks") or {})
        size = stored.get(outer, 1) * field.nbytes // max(1, field.sizes.get(outer, 1))
        if 0 < size <= _CHUNK_BYTES:
            stored |= dict(field.sizes) | {outer: stored.get(outer, 1) * (_CHUNK_BYTES // size)}
    done, back = chunked(stand_in), {theirs: ours for ours, theirs in lent.items()}
    return ds.assign({name: conventions.with_dims(done.variables[name], back) for name in ds.data_vars})


def _join(pieces: dict[str, list[xr.DataArray]]) -> xr.Dataset:
    """Join each variable's files along members, leads and starts."""
    first = next(iter(pieces.values()))[0]
    space = {name: first[name].variable for name in Grid.of(first).coords}
    joined = []
    try:
        for parts in pieces.values():
            for part in parts:
                check_grids(first, part, "rest of its files")
            parts = [part.assign_coords(space) for part in parts]
            for axis, outer in (
                ("member", ("init_time", "lead_time")),
                ("lead_time", ("init_time",)),
                ("init_time", ()),
            ):
                groups = defaultdict(list)
                for part in parts:
                    groups[tuple(tuple(part[dim].values.tolist()) for dim in outer)].append(part)
                parts = (
                    [_concat(group, axis) for group in groups.values()] if axis in parts[0].dims else parts
                )
            joined += parts
        merged = xr.merge(joined, join="exact", compat="override", combine_attrs="override")
        return merged.drop_attrs(deep=False)
    except ValueError as error:
        raise DataError(
            f"The forecast's variables or files ({', '.join(pieces)}) do not all have the same starts, leads "
            "and members. Choose files or variables that do."
        ) from error


def _concat(parts: list[xr.DataArray], axis: str) -> xr.DataArray:
    whole = (
        parts[0]
        if len(parts) == 1
        else xr.concat(parts, axis, coords="minimal", compat="override", join="exact")
    )
    index = whole.get_index(axis)
    if not index.size or index.has_duplicates:
        found = f"has {axis} {index[index.duplicated()][0]} twice" if index.size else f"has no {axis}"
        raise DataError(f"The forecast's {whole.name} {found}. Each must come exactly once.")
    return whole if index.is_monotonic_increasing or axis == "member" else whole.sortby(axis)
