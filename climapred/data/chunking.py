"""Hand lazily read fields to dask, in chunks that suit reading whole frames."""

import math
import os
import uuid
from typing import Any

import numpy as np
import xarray as xr

from climapred.data.conventions import with_fields
from climapred.data.files import naming
from climapred.grid import space_dims

CHUNK_BYTES = 4_000_000  # large enough to hide dask's cost per task, small enough to shuffle
DEFAULT_FILL = 9.969209968386869e36  # what NetCDF puts in masked and unwritten cells
_LARGEST_BYTES = 128_000_000
_MOST_FILES = 32  # in a chunk: to read one frame of it, all are opened


def chunked(ds: xr.Dataset) -> xr.Dataset:
    """Back each field that is still on disk by dask. Fields in memory or in dask stay as they are."""
    source = str(ds.encoding.get("source", "the data"))
    fields = {name: ds.variables[name] for name in ds.data_vars}
    lazy = {name: field for name, field in fields.items() if field.chunks is None and not field._in_memory}
    if not lazy:
        return ds
    import dask.array as da

    for name, field in lazy.items():
        data = da.from_array(
            _Named(field, source),
            _chunks(field, space_dims(ds)),
            name=f"read-{name}-{uuid.uuid4().hex}",
            meta=np.empty((0,) * field.ndim, field.dtype),
            fancy=False,
        )
        fields[name] = xr.Variable(field.dims, data, field.attrs)
    ds = with_fields(ds, fields)
    stored = max(lazy.values(), key=lambda field: field.ndim).encoding.get("preferred_chunks")
    ds.encoding = ds.encoding | {"stored_chunks": stored}
    return ds


def frame_chunks(field: xr.Variable) -> dict[Any, int]:
    """The chunks of a training cube: whole frames, and whole sequences where they are short."""
    return _grown(field, dict(field.sizes) | dict.fromkeys(field.dims[:-2], 1))


def _nbytes(field: xr.Variable, sizes: dict[Any, int]) -> int:
    return field.dtype.itemsize * math.prod(sizes.values())


def _grown(field: xr.Variable, sizes: dict[Any, int]) -> dict[Any, int]:
    for dim in ("time", "sequence"):
        if dim in sizes:
            sizes[dim] = min(
                field.sizes[dim], sizes[dim] * max(1, CHUNK_BYTES // max(1, _nbytes(field, sizes)))
            )
    return sizes


def _chunks(field: xr.Variable, space: tuple[str, str]) -> tuple[Any, ...]:
    """Whole frames, in a multiple of the stored chunks, so that none of those is decoded twice."""
    stored = field.encoding.get("preferred_chunks") or {}
    sizes: dict[Any, Any] = dict(field.sizes)
    for dim in ("sequence", "time"):
        if dim in sizes:
            sizes[dim] = min(sizes[dim], stored.get(dim, 1))

    if _nbytes(field, sizes) > _LARGEST_BYTES:  # stored for time series at points
        sizes |= {dim: min(sizes[dim], stored[dim]) for dim in space if dim in stored}
    sizes = _grown(field, sizes)
    if lengths := field.encoding.get("file_lengths"):
        return tuple(_within_files(lengths, size) if dim == "time" else size for dim, size in sizes.items())
    return tuple(sizes.values())


def _within_files(lengths: list[int], most: int) -> tuple[int, ...]:
    """Chunks that begin again with each file, as its stored chunks do. Short files share a chunk."""
    chunks, sharing = [0], 0
    for length in lengths:
        if chunks[-1] + length <= most and sharing < _MOST_FILES:
            chunks[-1] += length
            sharing += 1
        else:
            chunks += [min(most, length - at) for at in range(0, length, most)]
            sharing = 1
    return tuple(filter(None, chunks))


class _Named:
    """A field whose read errors name their file, though they come long after opening."""

    def __init__(self, field: xr.Variable, source: str | os.PathLike[str]) -> None:
        self.field, self.source = field, str(source)
        self.shape, self.dtype, self.ndim = field.shape, field.dtype, field.ndim

    def __getitem__(self, key: Any) -> np.ndarray:
        with naming(self.source):
            values = self.field[key].values
        # xarray masks only a fill value that the file declares.
        if values.dtype.kind == "f" and values.itemsize > 2 and (unwritten := values == DEFAULT_FILL).any():
            return np.where(unwritten, np.nan, values)
        return values
