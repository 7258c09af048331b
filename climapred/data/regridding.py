"""Conservative regridding between lat-lon grids.

On the sphere, the overlap of two cells is their overlap in sin(latitude) times their overlap in longitude. So
the whole map is two small sparse matrices, and area means are kept exactly.
"""

from typing import Any

import numpy as np
import xarray as xr

from climapred import limits
from climapred.errors import DataError, SettingsError
from climapred.grid import TOLERANCE, Grid, cell_edges
from climapred.variables import is_traffic

_LEAST_COVER = 0.5 - 1e-6


def regrid(ds: xr.Dataset, grid: Grid) -> xr.Dataset:
    """Normalised data on another grid, lazily. A cell is NaN unless values cover half of it.

    Each new cell holds the area mean of the old ones, or their sum if they count traffic.
    """
    source = Grid.of(ds)
    if source.difference(grid) is None:
        return ds.assign_coords(grid.coords)
    for item in (source, grid):
        _check_regular(item)
    rows, columns = _overlaps(source, grid)
    if not rows.nnz or not columns.nnz:
        raise DataError(f"The data ({source}) does not overlap the new grid ({grid}). Choose another region.")
    # Only the block under the new grid is read.
    used = [slice(matrix.indices.min(), matrix.indices.max() + 1) for matrix in (rows, columns)]
    old_sizes, new_sizes = ([np.diff(edges) for edges in _edges(item)] for item in (source, grid))
    fields = {}
    for name, field in ds.data_vars.items():
        counts = is_traffic(str(name))
        weights = [
            (matrix / (old[None] if counts else new[:, None])).tocsr()[:, cut]
            for matrix, old, new, cut in zip((rows, columns), old_sizes, new_sizes, used, strict=True)
        ]
        data = field.variable.transpose(..., *source.dims).data[..., used[0], used[1]]
        if isinstance(data, np.ndarray):
            data = _apply(data, weights, counts)
        else:
            data = data.rechunk({-2: -1, -1: -1})
            meta = np.empty((0,) * data.ndim, data.dtype)
            data = data.map_blocks(
                _apply, weights, counts, chunks=(*data.chunks[:-2], *grid.shape), meta=meta
            )
        fields[name] = (
            (*(dim for dim in field.dims if dim not in source.dims), *grid.dims),
            data,
            field.attrs,
        )
    return ds.drop_dims(source.dims).assign_coords(grid.coords).assign(fields)


def lattice(source: Grid, spacing: float) -> Grid:
    """The cells of WeatherBench's global grid at this spacing that `source` covers by half or more."""
    _check_regular(source)
    if not 0 < spacing <= 90:
        raise SettingsError(f"The grid spacing is {spacing:g}, but must be above 0 and at most 90 degrees.")
    if source.periodic and abs(360 / spacing - round(360 / spacing)) > 1e-6:
        raise SettingsError(
            f"{spacing:g} degrees does not divide the globe. Try {360 / round(360 / spacing):.10g}."
        )
    sines, (west, *_, east) = _edges(source)
    south, north = np.degrees(np.arcsin(sines[[0, -1]]))
    if (north - south) * (east - west) / spacing**2 > limits.GRID_CELLS:
        raise SettingsError(
            f"A {spacing:g}-degree grid has over {limits.GRID_CELLS:,} cells here. Use a coarser one."
        )
    rows = np.arange(np.ceil((south + 90) / spacing - 0.5), np.floor((north + 90) / spacing - 0.5) + 1)
    columns = np.arange(np.ceil(west / spacing), np.floor(east / spacing) + 1)
    columns = np.arange(round(360 / spacing)) if source.periodic else columns
    if min(rows.size, columns.size) < 2:
        raise DataError(
            f"A {spacing:g}-degree grid has under 2 x 2 cells on the data's {source}. Use a finer one."
        )
    return Grid(source.dims, np.round((rows + 0.5) * spacing - 90, 9), np.round(columns * spacing, 9))


def _check_regular(grid: Grid) -> None:
    if not grid.regular or min(grid.shape) < 2:
        raise DataError(
            f"Regridding needs latitude and longitude axes of two cells or more, but the grid is {grid}. "
            "Train on its own grid, or regrid it with xESMF or CDO."
        )


def _edges(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Cell edges in sin(latitude) and in longitude."""
    latitude, longitude = cell_edges(grid.y), cell_edges(grid.x)
    # A Gaussian grid stops just short of the poles.
    reach = np.diff(latitude)[[0, -1]] / 2 if grid.periodic else TOLERANCE
    latitude[[0, -1]] = np.where([90, 90] + latitude[[0, -1]] * [1, -1] < reach, [-90, 90], latitude[[0, -1]])
    return np.sin(np.radians(np.clip(latitude, -90, 90))), longitude


def _overlaps(source: Grid, target: Grid) -> tuple[Any, Any]:
    (old_rows, old_columns), (new_rows, new_columns) = _edges(source), _edges(target)
    turns = [_overlap(old_columns + turn, new_columns) for turn in (-360, 0, 360)]
    return _overlap(old_rows, new_rows), turns[0] + turns[1] + turns[2]


def _overlap(old: np.ndarray, new: np.ndarray) -> Any:
    """The length that each new interval shares with each old one, `(new, old)`."""
    from scipy import sparse

    cuts = np.union1d(old, new)
    middles, lengths = (cuts[1:] + cuts[:-1]) / 2, np.diff(cuts)
    shared = (middles > max(old[0], new[0])) & (middles < min(old[-1], new[-1])) & (lengths > 1e-12)
    places = tuple(np.searchsorted(edges, middles[shared]) - 1 for edges in (new, old))
    return sparse.csr_array((lengths[shared], places), shape=(len(new) - 1, len(old) - 1))


def _apply(values: np.ndarray, weights: list[Any], counts: bool) -> np.ndarray:
    frames = values.reshape(-1, *values.shape[-2:])
    rows, columns = (matrix.astype(values.dtype) for matrix in weights)

    def spread(stack: np.ndarray) -> np.ndarray:
        if stack[0].size > 20_000:  # a large frame is worth a call of its own, and needs no transposed copy
            fewer = np.stack([rows @ frame for frame in stack])
        else:
            fewer = (rows @ stack.swapaxes(0, 1).reshape(stack.shape[1], -1)).reshape(
                -1, len(stack), stack.shape[2]
            )
            fewer = fewer.swapaxes(0, 1)
        return (columns @ fewer.reshape(-1, stack.shape[2]).T).T.reshape(len(stack), rows.shape[0], -1)

    shape = (*values.shape[:-2], rows.shape[0], columns.shape[0])
    if not frames.size:
        return np.empty(shape, values.dtype)
    total = spread(frames)
    if counts:
        return total.reshape(shape)
    cover = np.outer(rows.sum(1), columns.sum(1))
    if np.isnan(total).any():
        valid = ~np.isnan(frames)
        total, cover = spread(np.where(valid, frames, 0)), spread(valid.astype(values.dtype))
    return (total / np.where(cover >= _LEAST_COVER, cover, np.nan)).reshape(shape)
