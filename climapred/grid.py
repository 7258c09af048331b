"""Where the cells are."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from climapred import limits
from climapred.errors import DataError

TOLERANCE = 1e-3  # degrees; far above float32's rounding, far below any grid's spacing


@dataclass(frozen=True, eq=False)
class Grid:
    """The two spatial axes of normalised data.

    `dims` is `(latitude, longitude)` on a lat-lon grid and `(y, x)` on any other. A `(y, x)` grid is
    geographic when it has 2-D latitudes and longitudes.
    """

    dims: tuple[str, str]
    y: np.ndarray
    x: np.ndarray
    latitude_2d: np.ndarray | None = None
    longitude_2d: np.ndarray | None = None

    @classmethod
    def of(cls, data: xr.Dataset | xr.DataArray) -> Self:
        """The grid of normalised observations or of a forecast."""
        dims = space_dims(data)
        y, x = (np.asarray(data[dim], np.float64) for dim in dims)
        if y.size * x.size > limits.GRID_CELLS:
            raise DataError(
                f"The grid has {y.size} x {x.size} cells; the limit is {limits.GRID_CELLS:,}. Crop it."
            )
        if dims == ("y", "x") and {"latitude", "longitude"} <= set(data.coords):
            places = (data[name].variable.set_dims({"y": y.size, "x": x.size}) for name in _PLACES)
            return cls(dims, y, x, *(np.array(place.values, np.float64) for place in places))
        return cls(dims, y, x)

    @property
    def shape(self) -> tuple[int, int]:
        return self.y.size, self.x.size

    @property
    def regular(self) -> bool:
        """Whether the axes themselves are latitude and longitude."""
        return self.dims == _PLACES

    @property
    def geographic(self) -> bool:
        return self.regular or self.latitude_2d is not None

    @property
    def periodic(self) -> bool:
        """Whether the last column neighbours the first."""
        if not self.regular or self.x.size < 3:
            return False
        gaps = np.diff(self.x, append=self.x[0] + 360)
        return bool(np.ptp(gaps) < 0.05 * gaps.mean())

    @property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """The latitude and longitude of each cell, `(y, x)` each."""
        if self.latitude_2d is not None and self.longitude_2d is not None:
            return self.latitude_2d, self.longitude_2d
        if not self.regular:
            raise DataError(f"The grid ({self}) has no latitudes and longitudes. Add them as coordinates.")
        latitude, longitude = np.meshgrid(self.y, self.x, indexing="ij")
        return latitude, longitude

    @cached_property
    def weights(self) -> np.ndarray:
        """Cell areas scaled to a mean of one, `(y, x)`. Equal off the globe."""
        areas = np.ones(self.shape)
        if self.regular and self.y.size > 1:
            edges = np.clip(cell_edges(self.y), -90, 90)
            areas *= np.abs(np.diff(np.sin(np.radians(edges))))[:, None]
        elif self.geographic and min(self.shape) > 1:
            along_y, along_x = np.gradient(on_sphere(*self.places), axis=(0, 1))
            areas = np.nan_to_num(np.linalg.norm(np.cross(along_y, along_x), axis=-1))
        return areas / areas.mean()

    @property
    def coords(self) -> dict[str, Any]:
        """Coordinates for an xarray object on this grid, with their CF attributes."""
        coords = {
            dim: (dim, axis, dict(_ATTRS.get(dim, {})))
            for dim, axis in zip(self.dims, (self.y, self.x), strict=True)
        }
        if self.geographic and not self.regular:
            pairs = zip(_PLACES, self.places, strict=True)
            return coords | {name: (self.dims, place, dict(_ATTRS[name])) for name, place in pairs}
        return coords

    def difference(self, other: "Grid") -> str | None:
        """How `other` differs from this grid, as `mine against theirs`, or None if it does not."""
        if (self.dims, self.shape, self.geographic) != (other.dims, other.shape, other.geographic):
            return f"{self} against {other}"
        theirs = other.coords
        # Where cells have their own places, the axes are mere labels.
        for name in _PLACES if self.geographic else self.dims:
            a, b = self.coords[name][1], theirs[name][1]
            gap = (a - b + 180) % 360 - 180 if name == "longitude" else a - b
            off = np.flatnonzero(np.abs(gap) > TOLERANCE + 1e-6 * np.abs(a))
            if off.size:
                return f"{name} {a.flat[off[0]]:g} against {b.flat[off[0]]:g}, on {self} against {other}"
        return None

    def __str__(self) -> str:
        size = f"{self.y.size} x {self.x.size} cells"
        if not self.geographic:
            return size
        latitude, longitude = (self.y, self.x) if self.regular else self.places
        return (
            f"{size}{'' if self.regular else ' (curvilinear)'}, "
            f"latitude {np.nanmin(latitude):.5g} to {np.nanmax(latitude):.5g}, "
            f"longitude {np.nanmin(longitude):.5g} to {np.nanmax(longitude):.5g}"
        )


def space_dims(data: xr.Dataset | xr.DataArray) -> tuple[str, str]:
    """The two spatial dimensions of normalised data."""
    return _PLACES if "latitude" in data.dims else ("y", "x")


def cell_edges(axis: np.ndarray) -> np.ndarray:
    """Midway between centres. The outer edges lie half a cell out, as in WeatherBench-X."""
    padded = np.pad(axis, 1, mode="reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def on_sphere(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Places as unit vectors, `(..., 3)`."""
    latitude, longitude = np.radians(latitude), np.radians(longitude)
    radius = np.cos(latitude)
    return np.stack([radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)], axis=-1)


_PLACES = ("latitude", "longitude")
_ATTRS = {
    "latitude": {"standard_name": "latitude", "units": "degrees_north"},
    "longitude": {"standard_name": "longitude", "units": "degrees_east"},
}
