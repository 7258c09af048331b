"""Bare NumPy arrays, in memory or in files, as datasets."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from climapred.data.chunking import CHUNK_BYTES
from climapred.errors import DataError

log = logging.getLogger(__name__)

COLOURS, GREY = ("red", "green", "blue"), ("grey",)
_MOST_CHANNELS = 4
_LEAST_PICTURE_SIDE = 16


def from_array(array: Any, names: Sequence[str] | None = None) -> xr.Dataset:
    """A dataset from `([sequence], time, [channel], y, x)`, with frame numbers for times.

    Of four axes, the second is channels if it has at most four entries or one for each of `names`.
    A last axis of one or three holds the colours of pictures, whose bytes are scaled to 0..1.
    """
    import dask.array as da

    shape = array.shape
    if array.ndim not in (3, 4, 5) or array.dtype.kind not in "iufb" or not array.size:
        raise DataError(
            f"The array has shape {shape} and type {array.dtype}, but numbers laid out as "
            "([sequence], time, [channel], y, x) are needed."
        )
    pictures = array.ndim > 3 and shape[-1] in (1, 3) and min(shape[-3:-1]) >= _LEAST_PICTURE_SIDE
    if pictures:
        array = np.moveaxis(array, -1, -3)
        shape = array.shape
        if not names or len(names) != shape[-3] or set(names) == set(COLOURS):
            names = COLOURS if shape[-3] == 3 else GREY
    has_channels = array.ndim == 5 or (
        array.ndim == 4 and (shape[1] <= _MOST_CHANNELS or shape[1] == len(names or ()))
    )
    dims = ("sequence", "time", "y", "x")[-(array.ndim - has_channels) :]
    if array.ndim == 4 and not pictures:
        axes = "time, channel" if has_channels else "sequence, time"
        log.info("Reading the array %s as (%s, y, x). Give it five axes to say otherwise.", shape, axes)
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(np.float32), np.nan)
    if isinstance(array, np.memmap) or array.dtype.kind != "f":  # convert a chunk at a time
        rows = max(1, CHUNK_BYTES // (4 * array[0].size))
        array = da.from_array(_Uncopied(array), (rows, *shape[1:]), name=False, meta=np.asarray(array[:0]))
    if pictures and array.dtype == np.uint8:
        array = array / np.float32(255)
    fields = [array[..., at, :, :] for at in range(shape[-3])] if has_channels else [array]
    if not names or len(names) != len(fields):
        names = [f"channel{at}" for at in range(len(fields))] if len(fields) > 1 else ["value"]
    return xr.Dataset({name: (dims, field) for name, field in zip(names, fields, strict=True)})


def read(path: str) -> xr.Dataset:
    """A `.npy` file, or a `.npz` file that holds one array."""
    found = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(found, np.ndarray):
        # Moving MNIST's test set is stored time first.
        return from_array(found.swapaxes(0, 1) if found.shape == (20, 10_000, 64, 64) else found)
    with found:
        if len(found.files) == 1:
            return from_array(found[found.files[0]])
        raise DataError(
            f"{path} holds the arrays {', '.join(found.files)}, and it is unclear which is the record. "
            "Load it with NumPy and pass that one."
        )


class _Uncopied:
    """An array that dask slices where it lies. Given the array itself, dask would copy all of it."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim

    def __getitem__(self, key: Any) -> np.ndarray:
        return np.array(self.array[key])
