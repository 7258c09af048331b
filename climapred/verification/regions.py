"""Where a score is averaged: over the grid, over regions, or at each cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from climapred.data import conventions
from climapred.data.regions import Region
from climapred.errors import DataError, SettingsError, unknown
from climapred.grid import Grid

# South, north, west, east.
NAMED = {
    "global": (-90, 90, 0, 360),
    "northern-extratropics": (20, 90, 0, 360),
    "tropics": (-20, 20, 0, 360),
    "southern-extratropics": (-90, -20, 0, 360),
    "arctic": (60, 90, 0, 360),
    "antarctic": (-90, -60, 0, 360),
    "europe": (35, 75, -12.5, 42.5),
    "north-america": (25, 60, -120, -75),
    "east-asia": (25, 60, 102.5, 150),
    "australia-new-zealand": (-45, -12.5, 120, 175),
}
ZONES = tuple(NAMED)[:4]

Regions = str | Sequence[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Places:
    """Area weights on `(cell, place)`. With `each_cell`, they are one row of ones, and nothing is summed."""

    names: tuple[str, ...]
    weights: np.ndarray
    each_cell: bool = False

    @classmethod
    def whole(cls, grid: Grid) -> Self:
        return cls((), grid.weights.reshape(-1, 1))

    @classmethod
    def cells(cls, grid: Grid) -> Self:
        return cls((), np.ones((1, grid.weights.size)), each_cell=True)

    @classmethod
    def regions(cls, grid: Grid, regions: Regions | None) -> Self:
        """The given regions, or else those of the latitude zones that the grid reaches."""
        masks = {name: _mask(grid, region) for name, region in _by_name(regions or ZONES).items()}
        empty = [name for name, mask in masks.items() if not mask.any()]
        if regions and empty:
            raise SettingsError(f"The region {empty[0]!r} holds no cell of the grid ({grid}). Give S,N,W,E.")
        names = tuple(name for name in masks if name not in empty)
        return cls(names, np.stack([(grid.weights * masks[name]).ravel() for name in names], axis=1))

    @property
    def count(self) -> int:
        return self.weights.shape[1]

    @cached_property
    def areas(self) -> np.ndarray:
        return self.weights.sum(axis=0)

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many cells each place has."""
        return (self.weights > 0).sum(axis=0)

    def sum(self, values: np.ndarray) -> np.ndarray:
        """The weighted sums of `(..., cell)`, on `(..., place)`."""
        if self.each_cell:
            return values.astype(np.float64)
        if self.count == 1 and values.size == self.weights.size:
            # BLAS would spread a lone dot product over threads, which then fight with dask's.
            return np.einsum("...c,cp->...p", values, self.weights)
        return values @ self.weights

    def tally(self, flags: np.ndarray) -> np.ndarray:
        """How many of `flags`, on `(..., cell)`, are set in each place."""
        return self.sum(flags) if self.each_cell else flags @ (self.weights > 0).astype(np.float64)


def _by_name(regions: Regions) -> dict[str, Any]:
    if isinstance(regions, Mapping):
        return {str(name): region for name, region in regions.items()}
    texts = [regions] if isinstance(regions, str) else regions
    if not all(isinstance(text, str) for text in texts):
        raise SettingsError("Give each region a name: regions={'alps': (43, 49, 5, 17)}.")
    parts = (text.rpartition("=") for text in texts)
    return {(name or region).strip(): region for name, _, region in parts}


def _mask(grid: Grid, region: Any) -> np.ndarray:
    if isinstance(region, xr.DataArray):
        mask = conventions.normalise(region.astype(float).to_dataset(name="region"))["region"]
        difference = grid.difference(Grid.of(mask))
        if difference or mask.ndim != 2:
            raise DataError(
                f"A region's mask must be one field on the forecast's grid: {difference or mask.dims}."
            )
        return mask.values > 0
    if isinstance(region, str) and "," not in region:
        if region.strip().lower() not in NAMED:
            raise SettingsError(f"{unknown('region', region, NAMED)} Or give a box: alps=43,49,5,17.")
        region = NAMED[region.strip().lower()]
    return Region.parse(region).holds(grid)
