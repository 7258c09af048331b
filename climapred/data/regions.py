"""Boxes on the globe."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from climapred.data.conventions import order_space
from climapred.errors import DataError, SettingsError
from climapred.grid import TOLERANCE, Grid


class Region(NamedTuple):
    """A box in degrees. It runs east from `west` to `east`, so it may cross Greenwich or the date line."""

    south: float
    north: float
    west: float
    east: float

    @classmethod
    def parse(cls, box: str | Sequence[float]) -> "Region":
        """Read `S,N,W,E`, or four numbers."""
        try:
            region = cls(*map(float, box.split(",") if isinstance(box, str) else box))
        except (TypeError, ValueError):
            region = None
        if not region or not -90 <= region.south < region.north <= 90 or not np.abs(region[2:]).max() <= 360:
            raise SettingsError(
                f"{box!r} is not a region. Give south,north,west,east in degrees: 35,70,-10,30."
            )
        return region

    @property
    def width(self) -> float:
        return (self.east - self.west) % 360 or 360

    def holds(self, grid: Grid) -> np.ndarray:
        """Which cells have their centres in the box, `(y, x)`."""
        latitude, longitude = (grid.y[:, None], grid.x) if grid.regular else grid.places
        inside = (latitude >= self.south - TOLERANCE) & (latitude <= self.north + TOLERANCE)
        return inside & ((longitude - self.west + TOLERANCE) % 360 <= self.width + 2 * TOLERANCE)

    def crop(self, ds: xr.Dataset) -> xr.Dataset:
        """The cells whose centres lie in the box. Off a lat-lon grid, the smallest block that holds them."""
        grid = Grid.of(ds)
        inside = self.holds(grid)
        if not inside.any():
            box = ",".join(f"{edge:g}" for edge in self)
            raise DataError(f"The region {box} (south,north,west,east) holds none of the data's {grid}.")
        rows, columns = (np.flatnonzero(inside.any(axis)) for axis in (1, 0))
        whole = not grid.regular or np.ptp(columns) == columns.size - 1
        across = slice(columns[0], columns[-1] + 1) if whole else columns
        return order_space(ds.isel({grid.dims[0]: slice(rows[0], rows[-1] + 1), grid.dims[1]: across}))
