"""Crowd and taxi flows: raw TaxiBJ-style HDF5, and OpenSTL's windows."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from climapred.data.arrays import from_array
from climapred.errors import DataError, SettingsError, unknown

log = logging.getLogger(__name__)

FLOWS = ("inflow", "outflow")
_SLOTS_A_DAY = (24, 48, 72, 96)


def from_hdf5(raw: xr.Dataset, path: str) -> xr.Dataset:
    """Flows from `data (time, 2, y, x)` and `date` (YYYYMMDD and a slot of the day), on the local clock."""
    data = raw.variables["data"]
    if data.shape[1] != len(FLOWS) or raw["date"].shape != data.shape[:1]:
        raise DataError(
            f"{path} has data of shape {data.shape} and {raw['date'].size} dates, but traffic needs "
            "(time, 2, y, x), with inflow and outflow, and one date for each time."
        )
    fields = {}
    for channel, name in enumerate(FLOWS):
        field = fields[name] = data[:, channel]
        stored = field.encoding.get("preferred_chunks", {}).get(field.dims[0], 1)
        field.dims = ("time", "y", "x")
        field.attrs, field.encoding = {"units": "vehicles"}, {"preferred_chunks": {"time": stored}}
    return xr.Dataset(fields, {"time": _stamps(raw["date"].values.astype(str), path)}, {"clock": "local"})


def from_windows(path: str, split: str) -> xr.Dataset | None:
    """One split of OpenSTL's `dataset.npz`, a window to a sequence, scaled to 0..1 as its scores are."""
    with np.load(path, allow_pickle=False) as stored:
        splits = [name[2:] for name in stored.files if name[:2] == "X_" and f"Y_{name[2:]}" in stored.files]
        if not splits:
            return None
        if split not in splits:
            raise SettingsError(unknown("split", split, splits))
        windows = np.concatenate([stored[f"{side}_{split}"].astype(np.float32) for side in "XY"], axis=1)
    if windows.ndim != 5 or windows.shape[2] != len(FLOWS):
        raise DataError(f"{path} has windows of shape {windows.shape}, but needs (window, time, 2, y, x).")
    if windows.min() < -1.001 or windows.max() > 1.001:
        raise DataError(
            f"{path} runs from {windows.min():g} to {windows.max():g}, but OpenSTL's windows lie in -1..1. "
            "Load it with NumPy, and pass one array of whole windows."
        )
    log.info("Reading the %s split of %s. Name another as %s#test.", split, path, Path(path).name)
    windows += 1
    windows /= 2
    ds = from_array(windows, FLOWS)
    for name in FLOWS:
        ds[name].attrs["units"] = "1"
    return ds.assign_attrs(split=split)


def place(ds: xr.Dataset, bounds: Sequence[float]) -> xr.Dataset:
    """Give a `(y, x)` grid the cell centres of a box `(south, north, west, east)`. Row 0 is northernmost."""
    if "y" not in ds.dims or "latitude" in ds.coords:
        raise SettingsError(
            "Bounds were given, but the data has its own latitudes and longitudes. Leave them out."
        )
    south, north, west, east = bounds
    rows, columns = ((np.arange(ds.sizes[dim]) + 0.5) / ds.sizes[dim] for dim in "yx")
    width = (east - west) % 360 or 360
    ds = ds.rename(y="latitude", x="longitude")
    return ds.assign_coords(latitude=north - rows * (north - south), longitude=west + columns * width)


def _stamps(dates: np.ndarray, path: str) -> np.ndarray:
    text = pd.Series(dates).str.strip()
    days = pd.to_datetime(text.str[:8], format="%Y%m%d", errors="coerce")
    if (bad := days.isna() | ~text.str.fullmatch(r"\d{9,11}")).any():
        raise DataError(
            f"{path} has the date {text[bad].iloc[0]!r}, but needs YYYYMMDD and a slot: 2013070101."
        )
    slots = text.str[8:].astype(int).to_numpy()
    if named := re.search(r"_T(\d+)_", Path(path).name):
        per_day = 1440 // max(1, int(named[1]))
    else:
        per_day = next((count for count in _SLOTS_A_DAY if slots.max() <= count), int(slots.max()))
    # A file with neither slot 0 nor the day's last slot counts from 1, as TaxiBJ does.
    slots = slots - (slots.min() > 0)
    if slots.max() >= per_day:
        raise DataError(
            f"{path} has {slots.max() + 1} slots a day, but {per_day} were expected. "
            "Put the minutes of a slot in its name, as in BJ13_M32x32_T30_InOut.h5."
        )
    return days.to_numpy("datetime64[ns]") + slots * np.timedelta64(86_400 // per_day, "s")
