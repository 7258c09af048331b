"""`prepare`: any data as a training cube."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from climapred import cluster, times
from climapred.data import cubes, opening, regridding, resampling
from climapred.data.regions import Region
from climapred.grid import Grid


def prepare(
    data: Any,
    out: str | os.PathLike[str],
    variables: str | Sequence[str] | None = None,
    *,
    period: Any = None,
    region: str | Sequence[float] | None = None,
    grid: Any = None,
    step: times.Duration | None = None,
    resample: str = "auto",
    bounds: str | Sequence[float] | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Path:
    """Crop, resample, regrid and rechunk `data` into the Zarr cube `out`, and return its path.

    Parameters
    ----------
    data, variables, period, bounds
        As for `open`.
    region
        `(south, north, west, east)` in degrees.
    grid
        A spacing in degrees, or data whose grid to take. The regridding is conservative.
    step
        A multiple of the data's step, such as `6h`, `1d` or `1mo`.
    resample
        `sample`, `mean`, `sum`, `min` or `max`. `auto` adds up precipitation and traffic, averages other
        fields over a day or more, and else samples them.
    overwrite
        Replace an earlier cube, once the new one is complete.
    workers, scheduler
        Compute on a new local dask cluster, or on the one at this address.

    Examples
    --------
    >>> prepare("era5/", "cube.zarr", "t2m", region=(35, 70, -10, 30), grid=1.0, step="6h")
    """
    cubes.check_target(out, overwrite)
    ds = opening.open(data, variables, period=period, bounds=bounds)
    ds = reshape(ds, region=region, grid=grid, step=step, resample=resample)
    with cluster.engine(workers, scheduler, device="cpu"):
        return cubes.write(ds, out, overwrite)


def reshape(ds: xr.Dataset, region: Any, grid: Any, step: Any, resample: str = "auto") -> xr.Dataset:
    """What `prepare` would write, lazily."""
    box = None if region is None else Region.parse(region)
    if box and grid is None:
        ds = box.crop(ds)
    if step is not None:
        ds = resampling.resample(ds, step, resample)
    if grid is None:
        return ds
    target = _grid(grid, Grid.of(ds))
    # Cropping the new grid, not the data, leaves the cells on the rim their whole area.
    return regridding.regrid(ds, Grid.of(box.crop(xr.Dataset(coords=target.coords))) if box else target)


def _grid(grid: Any, source: Grid) -> Grid:
    if isinstance(grid, Grid):
        return grid
    try:
        spacing = float(grid)
    except (TypeError, ValueError):
        return Grid.of(opening.open(grid))
    return regridding.lattice(source, spacing)
