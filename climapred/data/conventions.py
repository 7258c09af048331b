"""One form for space, names and units, whatever the file's own. Observations and forecasts share it.

Other dimensions pass through. Chunk lazily read data before `normalise`, or it may be loaded.
"""

import re
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import xarray as xr

from climapred import variables as vocabulary
from climapred.errors import DataError
from climapred.grid import TOLERANCE, space_dims

_PLACE_NAMES = {
    "latitude": ("latitude", "lat", "lats", "nav_lat", "xlat", "tlat", "lat_0", "lat_rho"),
    "longitude": ("longitude", "lon", "lons", "long", "nav_lon", "xlong", "tlong", "lon_0", "lon_rho"),
}
_PLACE_UNITS = {"latitude": r"degrees?_?n(orth)?", "longitude": r"degrees?_?e(ast)?"}
_AXIS_NAMES = {
    "y": ("y", "rlat", "yc", "j", "nj", "nlat", "row", "rows", "height", "h", "northing", "south_north"),
    "x": ("x", "rlon", "xc", "i", "ni", "nlon", "col", "column", "width", "w", "easting", "west_east"),
}
_LEVEL_NAMES = ("level", "pressure_level", "isobaricinhpa", "plev", "lev", "pressure", "isobaric")
_KEPT_ATTRS = ("units", "long_name", "standard_name", "cell_methods", "comment")


class NotARecord(DataError):
    """The file is sound, but is no gridded record. In a folder of records it is passed over."""


def normalise(ds: xr.Dataset) -> xr.Dataset:
    """Space, pressure levels, names and units in one call."""
    return convert_units(order_space(name_variables(name_space(ds))))


def name_space(ds: xr.Dataset) -> xr.Dataset:
    """Name the axes `(latitude, longitude)` or `(y, x)`, and drop variables that are off the grid."""
    latitude, longitude = (_find_place(ds, place) for place in _PLACE_NAMES)
    places: dict[Hashable, xr.Variable] = {}
    if latitude is None or longitude is None:
        axes = dict(zip(_find_axes(ds), "yx", strict=True))
        places = _unproject(ds, *axes)
        if places and places["latitude"].ndim == 1:
            axes = dict(zip(axes, _PLACE_NAMES, strict=True))
    else:
        places = {"latitude": ds.variables[latitude], "longitude": ds.variables[longitude]}
        # WRF repeats its coordinates at every time.
        places = {name: place[(0,) * (place.ndim - 2)] for name, place in places.items()}
        rows, columns = (place.dims for place in places.values())
        if len(rows) == len(columns) == 1 and rows != columns:
            axes = {rows[0]: "latitude", columns[0]: "longitude"}
        elif len(rows) == 2 and set(rows) == set(columns):
            swapped = _is_axis(ds, rows[0], "x") or _is_axis(ds, rows[1], "y")
            axes = dict(zip(rows, "xy" if swapped else "yx", strict=True))
        else:
            raise NotARecord(
                f"This is point data: {latitude} and {longitude} lie along {rows or 'no dimension'}, and a "
                "forecast needs a grid with two spatial axes. Interpolate the points onto a grid first."
            )
    off_grid = [name for name, field in ds.data_vars.items() if not set(axes) <= set(field.dims)]
    fields = {
        name: ds.variables[name] for name in ds.data_vars if name not in (*off_grid, latitude, longitude)
    }
    coords = {name: ds.variables[name] for name in ds.coords if name not in (latitude, longitude)}
    coords = {
        axes.get(name, name): coord
        for name, coord in coords.items()
        if not set(coord.dims) & set(axes) or (name in axes and axes[name] in "yx")
    }
    for dim, axis in axes.items():
        if axis in "yx" and (axis not in coords or coords[axis].dtype.kind not in "iuf"):
            coords[axis] = xr.Variable(dim, np.arange(ds.sizes[dim]))
    bounds = {coord.attrs.get("bounds") for coord in ds.coords.values()}
    named = xr.Dataset(
        {name: with_dims(field, axes) for name, field in fields.items() if name not in bounds},
        {name: with_dims(coord, axes) for name, coord in (coords | places).items()},
        ds.attrs,
    )
    named.encoding = dict(ds.encoding)
    return named


def order_space(ds: xr.Dataset) -> xr.Dataset:
    """Put the spatial axes last and ascending, with longitudes in one range."""
    for dim in space_dims(ds):
        values = ds[dim].values
        if not np.isfinite(values).all():
            raise DataError(f"The {dim} axis has missing values. Give each row and column a coordinate.")
        if dim == "latitude" and np.abs(values).max() > 90 + TOLERANCE:
            raise DataError(
                f"Latitude runs from {values.min():g} to {values.max():g}, but must be in degrees within "
                "-90..90. Swap the names if it is longitude; name the axes y and x if they are projected."
            )
        if dim == "longitude":
            labels, order = _order_longitudes(values)
        else:
            labels, order = np.unique(values, return_index=True)
            if labels.size < values.size:
                raise DataError(f"The {dim} axis repeats a value. Give each row and column its own.")
        if not np.array_equal(order, np.arange(values.size)):
            reverse = np.array_equal(order, np.arange(values.size)[::-1])
            ds = ds.isel({dim: slice(None, None, -1) if reverse else order})
        if dim in _PLACE_NAMES:
            units = "degrees_north" if dim == "latitude" else "degrees_east"
            attrs = {"standard_name": dim, "units": units}
            ds = ds.assign_coords({dim: (dim, labels.astype(np.float64), attrs)})
    last = space_dims(ds)
    in_order = all(item.dims[-2:] == last for item in ds.variables.values() if set(last) <= set(item.dims))
    return ds if in_order else ds.transpose(..., *last)


def name_variables(ds: xr.Dataset) -> xr.Dataset:
    """Give known variables their short names, and make each pressure level a variable of its own."""
    level, hpa = _find_levels(ds)
    # A scalar level says nothing of which variables it belongs to, so surface variables ignore it.
    fields: dict[Hashable, xr.Variable] = {}
    for name in ds.data_vars:
        field, given = ds.variables[name], str(name)
        if level is not None and level in field.dims:
            levels = {
                vocabulary.at_level(given, value): field.isel({level: at}) for at, value in enumerate(hpa)
            }
        elif len(hpa) == 1 and level not in ds.dims and vocabulary.known(vocabulary.at_level(given, hpa[0])):
            levels = {vocabulary.at_level(given, hpa[0]): field}
        else:
            short = vocabulary.short_name(given)
            fits = not field.attrs.get("units") or _conversion(short, field) is not None
            levels = {short if fits and short not in ds.data_vars and short not in fields else name: field}  # type: ignore[dict-item]
        for short, part in levels.items():
            fields[short] = part = part.copy(deep=False)
            if short != name and (entry := vocabulary.known(str(short))) and vocabulary.split_level(short):
                part.attrs["long_name"] = entry.long_name
    return with_fields(ds, fields, without=[level])


def convert_units(ds: xr.Dataset) -> xr.Dataset:
    """Convert to the canonical units, and drop the packing and compression of the source."""
    fields = {}
    for name in ds.data_vars:
        field = ds.variables[name]
        attrs = {key: field.attrs[key] for key in _KEPT_ATTRS if field.attrs.get(key, "unknown") != "unknown"}
        entry, change = vocabulary.known(str(name)), _conversion(str(name), field)
        data = field.data if field.dtype.kind == "f" else field.data.astype(np.float32)
        if change:
            attrs["units"] = entry.units if entry else "K"
            data = data if change == (1, 0) else data * change[0] + change[1]
        if entry and (change or "units" not in attrs):
            attrs.setdefault("long_name", entry.long_name)
            attrs |= {"standard_name": entry.standard_name} if entry.standard_name else {}
        fields[name] = xr.Variable(field.dims, data, attrs)
    return with_fields(ds, fields)


def with_fields(
    ds: xr.Dataset, fields: dict[Hashable, xr.Variable], without: Iterable[Hashable] = ()
) -> xr.Dataset:
    """`ds` with other data variables, and without some coordinates."""
    return ds.drop_vars([*ds.data_vars, *without], errors="ignore").assign(fields)


def with_dims(item: xr.Variable, names: dict[Hashable, Any]) -> xr.Variable:
    """`item` with other dimension names, unread, and still knowing how it is stored."""
    item = item.to_base_variable()
    item.dims = tuple(names.get(dim, dim) for dim in item.dims)
    if chunks := item.encoding.get("preferred_chunks"):
        item.encoding["preferred_chunks"] = {names.get(dim, dim): size for dim, size in chunks.items()}
    return item


def _conversion(name: str, field: xr.Variable) -> tuple[float, float] | None:
    units = str(field.attrs.get("units", ""))
    if entry := vocabulary.known(name):
        change = vocabulary.conversion(units, entry.units) if units else None
    else:
        change = vocabulary.conversion(units, "K")
    if not change or not change[1]:
        return change
    words = f"{name} {field.attrs.get('long_name', '')} {field.attrs.get('standard_name', '')}".lower()
    if re.search("anom|differen|range|deviation|error|bias|change", words):
        return None  # a difference of temperatures takes no offset
    return change if entry or len(units) > 1 or "temp" in words else None  # C is also the coulomb


def _find_place(ds: xr.Dataset, place: str) -> Hashable | None:
    """By standard name, then units, then exact alias. An axis wins over a field that looks the same."""
    ranked = []
    for name, item in ds.variables.items():
        standard_name = item.attrs.get("standard_name", "")
        signs = (
            standard_name == place,
            bool(re.fullmatch(_PLACE_UNITS[place], str(item.attrs.get("units", "")).lower())),
            str(name).lower() in _PLACE_NAMES[place],
        )
        is_edge = re.search("bnds|bounds|vertices", str(name).lower())
        if any(signs) and not is_edge and standard_name != f"grid_{place}" and item.dtype.kind in "iuf":
            ranked.append(((name in ds.dims, name in ds.coords, *signs), name))
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else None


def _unproject(ds: xr.Dataset, y: Hashable, x: Hashable) -> dict[Hashable, xr.Variable]:
    """The cells' latitudes and longitudes, from a CF grid mapping if there is one."""
    mappings = [
        item.attrs for item in ds.variables.values() if {"grid_mapping_name", "crs_wkt"} & set(item.attrs)
    ]
    if len(mappings) != 1 or not {y, x} <= set(ds.coords):
        return {}
    import pyproj

    try:
        crs = pyproj.CRS.from_cf(mappings[0])
    except (pyproj.exceptions.CRSError, KeyError):
        return {}  # it still trains, on its own axes
    if crs.is_geographic and not crs.is_derived:  # a raster whose y and x are degrees
        return {"latitude": ds.variables[y], "longitude": ds.variables[x]}
    globe = crs.source_crs or crs
    scale = 1000 if ds[x].attrs.get("units") == "km" and crs.axis_info[0].unit_name == "metre" else 1
    points = np.meshgrid(ds[x].values * scale, ds[y].values * scale)
    longitude, latitude = pyproj.Transformer.from_crs(crs, globe, always_xy=True).transform(*points)
    if not (np.abs(latitude) <= 90).all():
        return {}
    return {"latitude": xr.Variable((y, x), latitude), "longitude": xr.Variable((y, x), longitude)}


def _is_axis(ds: xr.Dataset, dim: Hashable, axis: str) -> bool:
    attrs = ds.variables[dim].attrs if dim in ds.variables else {}
    return (
        str(dim).lower() in _AXIS_NAMES[axis]
        or attrs.get("axis") == axis.upper()
        or attrs.get("standard_name") == f"projection_{axis}_coordinate"
    )


def _find_axes(ds: xr.Dataset) -> list[Hashable]:
    found = []
    for axis, place in zip("yx", _PLACE_NAMES, strict=True):
        dims = [dim for dim in ds.dims if _is_axis(ds, dim, axis) or str(dim).lower() in _PLACE_NAMES[place]]
        found += sorted(dims, key=lambda dim: str(dim).lower() != axis)[:1]
    if len(found) < 2:
        raise NotARecord(
            f"No grid was found among the dimensions {tuple(ds.dims)}. A forecast needs two spatial axes, "
            "named latitude and longitude, or y and x: rename them. Point data must be gridded first."
        )
    return found


def _find_levels(ds: xr.Dataset) -> tuple[Hashable | None, np.ndarray]:
    """The coordinate of pressure levels, and its values in hPa."""
    for name, coord in ds.coords.items():
        units = str(coord.attrs.get("units", ""))
        if coord.dims not in ((), (name,)) or coord.dtype.kind not in "iuf":
            continue
        if change := vocabulary.conversion(units, "Pa"):
            return name, np.round(np.atleast_1d(coord.values) * change[0] / 100, 3)
        if not units and str(name).lower() in _LEVEL_NAMES:
            values = np.atleast_1d(coord.values)
            counts_layers = values.size > 1 and np.ptp(values) == values.size - 1
            if not counts_layers and values.max() >= 10:
                return name, values / (100 if values.max() > 1100 else 1)
    return None, np.empty(0)


def _order_longitudes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ascending longitudes with no jump inside a region, and where each was. A repeated seam is dropped."""
    wrapped = values.astype(np.float64) % 360
    wrapped[wrapped > 360 - TOLERANCE] = 0
    order = np.argsort(wrapped, kind="stable")
    order = order[np.diff(wrapped[order], prepend=-1) > TOLERANCE / 10]
    labels = wrapped[order]
    gaps = np.diff(labels, prepend=labels[-1] - 360)
    first = int(gaps.argmax()) if gaps.max() > 1.5 * gaps[0] else 0
    if first:
        labels[first:] -= 360
    labels, order = np.roll(labels, -first), np.roll(order, -first)
    # Keep the file's own numbers where they were right, so that they still compare equal.
    return np.where(np.abs(labels - values[order]) < 1e-9, values[order], labels), order
