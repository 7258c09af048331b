"""Reading a forecast store that a writer may change meanwhile.

Filling in an earlier start time moves the later ones along, so a chunk's number no longer says which start it
holds. Each read therefore checks that the order still stands, and else finds its starts again.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from climapred.data import files
from climapred.data.conventions import with_fields
from climapred.errors import DataError

FORMAT_KEY = "climapred_forecast_format"
ORDER_FILE = ".zgroup"  # written anew whenever forecasts that readers can see are moved or replaced


def read(path: str) -> list[xr.Dataset]:
    """As `files.read`, but the fields of a forecast store keep to their start times."""
    order = _order(path)  # taken first, so that it is never newer than the metadata
    found = files.read(path)
    if order is None or FORMAT_KEY not in (ds := found[0]).attrs:
        return found
    fields = {}
    for name, field in ds.data_vars.items():
        values = indexing.LazilyIndexedArray(_ByStart(path, order, field, ds.attrs.get("model_identity")))
        fields[name] = xr.Variable(field.dims, values, field.attrs, field.encoding)
    return [with_fields(ds, fields)]


def _order(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        status = Path(path, ORDER_FILE).stat()
        return status.st_ino, status.st_mtime_ns
    return None


class _ByStart(BackendArray):
    """One variable, by start time."""

    def __init__(
        self, path: str, order: tuple[int, int] | None, field: xr.DataArray, model: str | None
    ) -> None:
        self.path, self.name, self.model = path, field.name, model
        self.shape, self.dtype = field.shape, field.dtype
        self.axes = {dim: field[dim].values for dim in field.dims}
        self.state = order, field.variable  # one attribute, because threads share it

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        while True:
            order, field = self.state
            values = field[key].values if order == _order(self.path) else None
            if (now := _order(self.path)) == order and values is not None:
                return values
            self.state = now, self._found_again()

    def _found_again(self) -> xr.Variable:
        stored = files.read(self.path)[0]
        with suppress(KeyError):
            field = stored[self.name].sel(init_time=self.axes["init_time"])
            same = all(np.array_equal(field[dim], axis) for dim, axis in self.axes.items())
            if same and field.shape == self.shape and stored.attrs.get("model_identity") == self.model:
                return field.variable
        raise DataError(f"{self.path} was replaced by other forecasts after it was opened. Open it again.")
