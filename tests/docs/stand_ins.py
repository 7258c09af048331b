"""Small made-up files under the names that the manual uses."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import torch
import xarray as xr

import climapred as cp
from climapred.nn import SimVP
from climapred.nn.reference import _simvp_keys
from tests.benchmarks import layouts
from tests.docs.pages import ROOT
from tests.records import weather

NCEP = "cache/ncep-air/air_temperature.nc"
TAXIS = "NYC14_Taxi_M16x8_T60_InOut.h5"
# Mean, spread and unit.
FIELDS = {
    "t2m": (275, 1, "K"),
    "msl": (101_000, 200, "Pa"),
    "u10": (0, 1, "m s**-1"),
    "v10": (0, 1, "m s**-1"),
    "z500": (54_000, 200, "m**2 s**-2"),
    "t850": (270, 1, "K"),
}
# A few weeks stand for each stretch of years that the manual names: first day, and steps.
PIECES = {"2018-12-01": 60, "2019-12-07": 124, "2020-02-29": 12, "2024-01-01": 24}
PIECES |= {"2025-06-01": 28}


def era5():
    """ERA5 as the CDS delivers it, over Europe."""
    fields = {}
    for seed, (name, (mean, spread, unit)) in enumerate(FIELDS.items()):
        parts = [weather(steps, (8, 9), start=start, seed=seed).t2m for start, steps in PIECES.items()]
        fields[name] = (mean + spread * (xr.concat(parts, "time") - 280)).assign_attrs(units=unit)
    ds = xr.Dataset(fields).assign_coords(latitude=35 + 5.0 * np.arange(8), longitude=5.0 * np.arange(9) - 10)
    ds["lsm"] = (ds.t2m[0].drop_vars("time") > 275).astype("float32").assign_attrs(units="1")
    return ds.isel(latitude=slice(None, None, -1)).rename(time="valid_time")


def weatherbench2():
    """A global store under WeatherBench 2's names."""
    ds = era5().rename(valid_time="time").isel(longitude=slice(8))
    ds = ds.assign_coords(latitude=78.75 - 22.5 * np.arange(8), longitude=45.0 * np.arange(8))
    aloft = xr.DataArray([1.0, 1.0], {"level": [500, 850]})
    names = {"t2m": "2m_temperature", "msl": "mean_sea_level_pressure", "lsm": "land_sea_mask"}
    ds = ds.assign(geopotential=ds.z500 * aloft, temperature=ds.t850 * aloft).drop_vars(["z500", "t850"])
    return ds.rename(names).transpose(..., "longitude", "latitude")


def write_traffic(folder):
    """The days that the examples train on and forecast, and eight weeks later those that are tested."""
    days = {"2014-05-18": 16, "2014-07-01": 2, "2014-07-29": 2}
    stamps = pd.DatetimeIndex(
        np.concatenate([pd.date_range(day, periods=24 * n, freq="h") for day, n in days.items()])
    )
    flows = np.random.default_rng(0).poisson(20 + stamps.hour.values, (2, 8, 8, len(stamps)))
    with h5py.File(folder / TAXIS, "w") as file:
        file["data"] = np.moveaxis(flows, -1, 0).astype(float)
        file["date"] = np.array(stamps.strftime("%Y%m%d%H"), "S10")


def write_inputs(folder):
    """What a user brings, or has downloaded."""
    for name in ("era5", "data/taxinyc", "cache/ncep-air"):
        (folder / name).mkdir(parents=True)
    era5().to_netcdf(folder / "era5" / "download.nc")
    weather(140, start="2013-12-17").rename(t2m="air").to_netcdf(folder / NCEP)
    write_traffic(folder / "data/taxinyc")
    layouts.taxibj(folder / "data")
    layouts.mmnist(folder / "data")
    for seed in range(3):
        layouts.write_video(folder / f"clips/{seed}.avi", layouts.film(21, 16, 16, seed))
    network = SimVP((4, 2, 8, 8), spatial_dim=8, temporal_dim=16, temporal_layers=2)
    theirs = {_simvp_keys(network, key)[0]: weights for key, weights in network.state_dict().items()}
    torch.save(theirs, folder / "checkpoint.pth")
    shutil.copytree(ROOT / "configs", folder / "configs")
    shutil.copy(ROOT / "configs" / "own-data.yaml", folder)


def use_real_inputs(folder, data):
    """Put the real records in place of the notebooks' stand-ins, cut to the days that these cover."""
    shutil.copyfile(data / "formats/newcds_era5_sfc_norway_6h.nc", folder / "era5/download.nc")
    air = xr.open_zarr(data / "weather/ncep_air_sig995_namerica_6h_2013-2014.zarr").drop_encoding()
    air.sel(time=slice("2013-12-17", "2014-01-20")).to_netcdf(folder / NCEP)
    shutil.copyfile(
        data / "video/t10k-images-idx3-ubyte.gz", folder / "data/moving_mnist/train-images-idx3-ubyte.gz"
    )
    with (
        h5py.File(data / "traffic" / TAXIS) as real,
        h5py.File(folder / "data/taxinyc" / TAXIS, "r+") as file,
    ):
        kept = np.flatnonzero(np.isin(real["date"], file["date"]))
        for name in ("data", "date"):
            del file[name]
            file[name] = real[name][:][kept]


def write_results():
    """What a page takes to have been made already, in the current folder."""
    ds = cp.open("era5", "t2m").load()
    model = cp.train(ds, train="..2019")
    model.save("t2m.safetensors")
    cp.write(cp.forecast(ds, model, init="2020", lead="1d", members=2), "forecast.zarr")
    for name, baseline in {"a": "linear", "b": "persistence"}.items():
        cp.write(cp.forecast(ds, cp.train(ds, baseline, train="..2019"), init="2020"), f"{name}.zarr")
    cp.score("forecast.zarr", ds, spectra=True).to_netcdf("scores.nc")
    Path("job.yaml").write_text(
        "data: era5\nmodel: t2m.safetensors\nout: forecasts.zarr\nmax_age: off\nmaps: off\n"
    )
