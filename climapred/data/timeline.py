"""One form for time and the other leading axes: `([sequence], time)`."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from climapred import times
from climapred.data.conventions import NotARecord, with_fields
from climapred.errors import DataError
from climapred.grid import space_dims
from climapred.variables import is_traffic

_TIME_NAMES = (
    "time",
    "valid_time",
    "date",
    "datetime",
    "times",
    "t",
    "timestep",
    "time_counter",
    "frame",
    "frames",
    "step",
    "year",
)
_LEAD_NAMES = ("lead_time", "prediction_timedelta", "lead", "leadtime", "forecast_period", "forecastmonth")
_SEQUENCE_NAMES = (
    "sequence",
    "number",
    "member",
    "member_id",
    "realization",
    "ensemble",
    "ens",
    "sample",
    "batch",
    "clip",
    "run",
)
_CHANNEL_NAMES = ("channel", "channels", "band", "variable")


def promote_times(ds: xr.Dataset) -> xr.Dataset:
    """Take what is needed from times that are stored as data, before those are dropped as off the grid."""
    edges = ds.variables.get(ds.variables["time"].attrs.get("bounds")) if "time" in ds.coords else None
    if edges is not None and edges.ndim == 2 and edges.size and edges.dtype.kind in "MO":
        begin, end = edges.transpose("time", ...).values.T
        # CESM stamps January's mean with 1 February.
        if (end == ds["time"].values).all() and min(
            np.diff(times.to_numbers([begin, end]), axis=0).flat
        ) >= 27 * times.DAY:
            ds = ds.assign_coords(time=begin)
    names = [
        name for name in ds.data_vars if ds.variables[name].ndim == 1 and str(name).lower() in _TIME_NAMES
    ]
    return ds.set_coords(names) if names else ds


def name_time(ds: xr.Dataset) -> xr.Dataset:
    """Name the leading axes `time` and `sequence`, and decode the times. Reads no field."""
    ds = _without_leads(_without_zone(ds))
    dim = _find_time(ds)
    if dim is None:
        stamps = [name for name in ("valid_time", "time") if name in ds.coords and ds[name].ndim == 0]
        if stamps and stamps != ["time"]:
            ds = ds.drop_vars("time", errors="ignore").rename_vars(valid_time="time")
    else:
        # A GRIB `time` is when the run started; `valid_time` is when the field holds.
        along = [
            name for name in ("valid_time", dim, *ds.coords) if name in ds.coords and ds[name].dims == (dim,)
        ]
        dated = [name for name in along if _is_dated(ds.variables[name])]
        named = [name for name in along if name == dim or str(name).lower() in _TIME_NAMES]
        values = _decode(ds[[*dated, *named, dim][0]].variable)
        ds = ds.drop_vars([*along, "time"], errors="ignore")
        ds = (ds if dim == "time" else ds.rename_dims({dim: "time"})).assign_coords(time=values)
        if not dated and not named:  # frames counted from 0 in each file: separate clips
            ds.encoding = ds.encoding | {"run": object()}
    if "variant_label" in ds.attrs and "time" in ds.dims:  # CMIP's ensemble members
        ds.encoding = ds.encoding | {"run": ds.attrs["variant_label"]}
    for dim in list(ds.dims):
        if str(dim).lower() in _SEQUENCE_NAMES and "sequence" not in ds.dims and ds.sizes[dim] > 1:
            ds = ds.rename({dim: "sequence"})
    return ds


def split_other_axes(ds: xr.Dataset) -> xr.Dataset:
    """Make each channel, depth or height a variable of its own. A variable with a stray axis is left out."""
    kept = {"sequence", "time", "expver", *space_dims(ds)}
    fields: dict[Hashable, xr.Variable] = {}
    left_out = dict(ds.encoding.get("left_out", {}))
    for name in ds.data_vars:
        field = ds.variables[name]
        if single := {dim: 0 for dim in field.dims if dim not in kept and field.sizes[dim] == 1}:
            field = field.isel(single)
        others = [dim for dim in field.dims if dim not in kept]
        if field.dtype.kind not in "iufb":
            left_out[name] = "it does not hold numbers"
        elif not others:
            fields[name] = field
        elif len(others) == 1 and (labels := _labels(ds, others[0])):
            prefix = "" if others[0] == "variable" else f"{name}_"
            fields |= {f"{prefix}{label}": field.isel({others[0]: at}) for at, label in enumerate(labels)}
        else:
            left_out[name] = f"it has the unknown axes {tuple(others)}; select one entry along them"
    strays = [name for name in ds.coords if name not in (*kept, "latitude", "longitude")]
    ds = with_fields(ds, fields, without=strays)
    ds.encoding = ds.encoding | ({"left_out": left_out} if left_out else {})
    return ds


def order_time(ds: xr.Dataset) -> xr.Dataset:
    """Merge ERA5's experiment versions, and put `([sequence], time)` first. Chunk lazy data beforehand."""
    if "expver" in ds.dims:
        versions = [ds.isel(expver=at, drop=True) for at in np.argsort(ds["expver"].values.astype(int))]
        merged = versions[0]
        for later in versions[1:]:  # the final 1 before the preliminary 5
            merged = merged.fillna(later)
        merged.encoding, ds = ds.encoding, merged
    ds = ds.drop_vars("expver", errors="ignore")
    if "time" in ds.coords and "time" not in ds.dims:
        ds = ds.drop_vars("time").expand_dims(time=_decode(ds["time"].variable.set_dims("time")))
    order = [dim for dim in ("sequence", "time", *space_dims(ds)) if dim in ds.dims]
    in_order = all(list(item.dims) == [d for d in order if d in item.dims] for item in ds.variables.values())
    return ds if in_order else ds.transpose(*order)


def _labels(ds: xr.Dataset, dim: Hashable) -> list[str]:
    if dim not in ds.coords:
        return [str(at) for at in range(ds.sizes[dim])] if str(dim).lower() in _CHANNEL_NAMES else []
    labels = [f"{value:g}" if isinstance(value, float) else str(value) for value in ds[dim].values.tolist()]
    return labels if len(set(labels)) == len(labels) <= 200 and "nan" not in labels else []


def _is_dated(item: xr.Variable) -> bool:
    if item.dtype.kind == "O" and item.size:
        return hasattr(item.values.flat[0], "calendar")
    return item.dtype.kind == "M" or " since " in str(item.attrs.get("units", ""))


def _find_time(ds: xr.Dataset) -> Hashable | None:
    dims = [dim for dim in ds.dims if dim not in space_dims(ds)]
    if "time" in dims:
        return "time"
    dated = [coord.dims[0] for coord in ds.coords.values() if coord.ndim == 1 and _is_dated(coord.variable)]
    named = [dim for name in _TIME_NAMES for dim in dims if str(dim).lower() == name]
    marked = [dim for dim in dims if dim in ds.coords and ds[dim].attrs.get("axis") == "T"]
    return next(iter(dated + named + marked), None)


def _without_zone(ds: xr.Dataset) -> xr.Dataset:
    """Weather goes by UTC, and traffic by the local clock."""
    for name in list(ds.coords):
        if isinstance(ds.variables[name].dtype, pd.DatetimeTZDtype):
            stamps = ds[name].to_index()
            local = any(is_traffic(str(field)) for field in ds.data_vars)
            ds = ds.assign_coords(
                {name: (ds[name].dims, stamps.tz_localize(None) if local else stamps.tz_convert(None))}
            )
    return ds


def _without_leads(ds: xr.Dataset) -> xr.Dataset:
    """Refuse a forecast. ERA5's accumulations only look like one: their short runs tile the time axis."""
    for dim in list(ds.dims):
        is_span = dim in ds.coords and ds[dim].dtype.kind == "m"
        if dim == "time" or not (is_span or str(dim).lower() in _LEAD_NAMES):
            continue
        if dim == "step" and "valid_time" in ds.coords:
            if ds.sizes[dim] == 1:
                return ds.isel(step=0)
            valid = ds["valid_time"]
            if valid.dims == ("time", "step") and ds[dim].values.min() > np.timedelta64(0):
                stamps = valid.values.ravel()
                if np.unique(np.diff(stamps)).size == 1:
                    runs = ds.drop_vars(["time", "step", "valid_time"]).chunk(time=8)
                    flat = runs.stack(frame=("time", "step"), create_index=False)
                    return flat.rename_dims(frame="time").assign_coords(time=stamps)
        raise NotARecord(
            f"This is a forecast: it has {ds.sizes[dim]} lead times along {dim!r}, and a record of "
            "observations or analyses is needed. Give it to `climapred score`, or select one lead."
        )
    return ds


def _decode(stamps: xr.Variable) -> np.ndarray:
    """Datetime64 to the second, cftime dates, or frame numbers."""
    values, units = stamps.values, str(stamps.attrs.get("units", ""))
    if not values.size:
        raise DataError("The time axis is empty. Check the period that was selected or downloaded.")
    if pd.isna(values).any():
        raise DataError("The time axis has missing values. Drop those steps, or give them their times.")
    try:
        if values.dtype.kind in "iuf" and " since " in units:
            values = _decode_offsets(values, units, stamps.attrs.get("calendar", "standard"))
        elif values.dtype.kind in "iu" and values.min() >= 18000101 and values.max() <= 23001231:
            dates = pd.to_datetime(values.astype(str), format="%Y%m%d", errors="coerce")  # CDS monthly means
            values = values if dates.hasnans else dates.values
        elif values.dtype.kind in "SUO" and not _is_dated(stamps):
            text = np.char.replace(values.astype(str), "_", "T")
            values = pd.to_datetime(text, format="ISO8601", utc=True).tz_localize(None).values
    except (ValueError, OverflowError) as error:
        raise DataError(
            f"The times cannot be read: the first is {values[0]!r}, with units {units!r}. "
            "Give them as ISO dates, or with CF units such as 'hours since 2000-01-01'."
        ) from error
    if np.float32 in (stamps.dtype, stamps.encoding.get("dtype")) and times.calendar(values) != "none":
        values = _rounded(values)
    if values.dtype.kind == "O":
        standard = times.calendar(values) in ("standard", "proleptic_gregorian")
        if not (standard and values.min().year > 1678 and values.max().year < 2262):
            return values
        values = times.to_numbers(values).astype("datetime64[s]")
    if values.dtype == "M8[ns]" and not (values.view(np.int64) % 10**9).any():
        return values
    if values.dtype.kind == "M":
        # Fractions of a day, stored as floats, land a hair before the hour.
        seconds = (values + np.timedelta64(500, "ms")).astype("datetime64[s]")
        fits = seconds.min() > np.datetime64("1678") and seconds.max() < np.datetime64("2262")
        return seconds.astype("datetime64[ns]") if fits else seconds
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    if (values != np.round(values)).any():
        raise DataError(
            f"The times are fractions ({values[:3]}) with no date in their units. "
            "Give them CF units such as 'days since 2000-01-01', or number the frames."
        )
    return values.astype(np.int64)


def _rounded(values: np.ndarray) -> np.ndarray:
    """Times that float32 has blurred, back on the hours or minutes that they all lie close to."""
    seconds = times.to_numbers(values)
    for unit in (3600, 1800, 600, 60):
        nearest = (seconds + unit // 2) // unit * unit
        if (
            np.abs(nearest - seconds).max() <= unit / 10
            and np.unique(nearest).size == np.unique(seconds).size
        ):
            return times.from_numbers(nearest, values)
    return values


def _decode_offsets(values: np.ndarray, units: str, calendar: str) -> np.ndarray:
    if match := re.match(r"(month|year)s? since (\d+)-(\d+)", units):
        first = (int(match[2]) - 1970) * 12 + int(match[3]) - 1
        months = first + np.floor(values * (12 if match[1] == "year" else 1) + 1e-3)
        return times.month_starts(months, np.empty(0, "datetime64[s]"))
    encoded = xr.Variable("time", values, {"units": units, "calendar": calendar})
    return (
        xr.coders.CFDatetimeCoder(time_unit="us")
        .decode(encoded.astype(np.float64) if values.dtype.kind == "f" else encoded)
        .values
    )
