"""Direct use of the NetCDF library, where going through xarray is slow or unsafe."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xarray as xr
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

LOCK = NETCDF4_PYTHON_LOCK  # the library is not thread-safe, and xarray calls it under this lock


def open_raw(path: str, mode: Literal["r"] = "r", memory: mmap.mmap | None = None) -> Any:
    """A handle that reads values as they are stored. Hold `LOCK` while using it."""
    import netCDF4

    file = netCDF4.Dataset(path, mode, memory=memory)
    file.set_auto_maskandscale(False)
    return file


@contextmanager
def peek(path: str) -> Iterator[Any]:
    """A brief, raw look at a file. NetCDF 4 is mapped: given its path, the library first reads 4 MB."""
    memory = None
    with suppress(OSError), Path(path).open("rb") as stored:
        if stored.read(4) == b"\x89HDF":
            memory = mmap.mmap(stored.fileno(), 0, access=mmap.ACCESS_READ)
    with LOCK, open_raw(path, memory=memory) as file:
        yield file


def strings(path: str) -> dict[str, xr.Variable]:
    """The variables of text, such as the CDS's `expver`.

    HDF5 can crash once text has been read from a file that is open twice (Unidata/netcdf-c#2510), as it is
    when a notebook holds it too. A mapped file shares nothing with other handles.
    """
    with peek(path) as file:
        texts = {name: item for name, item in file.variables.items() if item.dtype is str}
        return {
            name: xr.Variable(item.dimensions, np.asarray(item[...], str)) for name, item in texts.items()
        }
