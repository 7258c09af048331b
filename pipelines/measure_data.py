"""Measure opening, streaming, regridding and training memory, on generated data of WeatherBench's size.

    python pipelines/measure_data.py generate FOLDER    # once; 3.6 GB
    python pipelines/measure_data.py opening FOLDER     # or batches, formats, regridding, training

Each peer runs in the same process as climapred, in turn, with the files in the page cache.
"""

import functools
import itertools
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cyclopts
import numpy as np
import xarray as xr

import climapred as cp
from climapred.data import regridding as regridder
from climapred.data.record import Record
from climapred.grid import Grid

app = cyclopts.App(help=__doc__)
HISTORY = HORIZON = 12
BATCH = 32


@app.command
def generate(folder: Path) -> None:
    """Write 40 yearly NetCDF files, six of the years as Zarr, and two days at 0.25 degrees."""
    rng = np.random.default_rng(0)
    latitude, longitude = np.linspace(-87.1875, 87.1875, 32), np.arange(64) * 5.625
    (folder / "years").mkdir(parents=True, exist_ok=True)
    for year in range(1979, 2019):
        stamps = xr.date_range(f"{year}-01-01", f"{year}-12-31T23", freq="h")
        sun = np.cos(np.radians(15 * np.asarray(stamps.hour)[:, None, None] + longitude))
        values = rng.random((len(stamps), 32, 64), np.float32)
        values += (250 + 3 * sun).astype(np.float32) + 50 * np.cos(np.radians(latitude, dtype=np.float32))[
            :, None
        ]
        field = xr.DataArray(
            values, {"time": stamps, "lat": latitude, "lon": longitude}, attrs={"units": "K"}
        )
        field.to_dataset(name="t2m").to_netcdf(folder / "years" / f"2m_temperature_{year}_5.625deg.nc")
    years = cp.open(folder / "years", period="2010..2015")
    years.chunk(time=100).to_zarr(folder / "six-years.zarr", mode="w", zarr_format=2)
    axes = {"time": stamps[:48], "latitude": np.linspace(-90, 90, 721), "longitude": np.arange(1440) / 4}
    fine = xr.DataArray(280 + rng.random((48, 721, 1440), np.float32), axes)
    fine.to_dataset(name="t2m").chunk(time=1).to_zarr(folder / "fine.zarr", mode="w", zarr_format=2)


@app.command
def opening(folder: Path) -> None:
    """Open 40 yearly files."""
    pattern = f"{folder}/years/*.nc"
    race(
        {"climapred": lambda: cp.open(pattern), "open_mfdataset": lambda: xr.open_mfdataset(pattern).close()},
        7,
    )


@app.command
def batches(folder: Path, seconds: float = 5) -> None:
    """Draw shuffled windows from Zarr: one epoch streamed, against `seconds` of xbatcher."""
    import xbatcher

    store, length = folder / "six-years.zarr", HISTORY + HORIZON
    ds = cp.open(store)
    began, record = time.perf_counter(), Record(ds, ["t2m"], ds.t2m.nbytes // 10)
    starts, offsets = np.arange(HISTORY - 1, len(record) - HORIZON), np.arange(length) - HISTORY + 1
    ours = sum(len(values) for _, values in record.windows(starts, offsets, BATCH, seed=0))
    ours /= time.perf_counter() - began
    print(f"climapred, streaming under a tenth of the record: {ours:,.0f} samples/s")
    for chunks in ({}, None):
        field = xr.open_zarr(store, chunks=chunks).t2m
        sizes = dict(field.sizes) | {"time": length}
        windows = xbatcher.BatchGenerator(field, sizes, input_overlap={"time": length - 1})
        order = iter(np.random.default_rng(0).permutation(len(windows)).tolist())
        count, began = 0, time.perf_counter()
        while time.perf_counter() - began < seconds:
            count += len(np.stack([windows[index].values for index in itertools.islice(order, BATCH)]))
        theirs = count / (time.perf_counter() - began)
        print(f"xbatcher, chunks={chunks}: {theirs:,.0f} samples/s; climapred is {ours / theirs:.1f}x")


@app.command
def formats(folder: Path) -> None:
    """Read two years, 144 MB, from each format."""
    ds = cp.open(folder / "years", period="2010..2011").load()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        paths = {"climapred": f"{scratch}/cube.zarr", "Zarr 3": f"{scratch}/3.zarr"}
        paths |= {"NetCDF 4": f"{scratch}/4.nc", "memory map": f"{scratch}/map.npy"}
        cp.prepare(ds, paths["climapred"])
        ds.chunk(time=500).to_zarr(paths["Zarr 3"], zarr_format=3, consolidated=False)
        ds.to_netcdf(paths["NetCDF 4"])
        np.save(paths["memory map"], ds.t2m.values)

        def load(path: str) -> object:
            opened = cp.open(path)
            return Record(opened, list(map(str, opened))).resident

        race({name: functools.partial(load, path) for name, path in paths.items()}, 3)


@app.command
def regridding(folder: Path) -> None:
    """Read 48 fields at 0.25 degrees and regrid them to 5.625."""
    import xarray_regrid  # noqa: F401

    ds = cp.open(folder / "fine.zarr")
    grid = regridder.lattice(Grid.of(ds), 5.625)
    target = xr.Dataset(coords=grid.coords)
    runs = {
        "climapred": lambda: regridder.regrid(ds, grid).compute(),
        "xarray-regrid": lambda: ds.regrid.conservative(target, latitude_coord="latitude").compute(),
    }
    race(runs, 3)


@app.command
def training(folder: Path, memory: tuple[str, ...] = ("3GB", "280MB"), max_time: str = "40s") -> None:
    """Train on all 350,640 steps (2.87 GB) under each budget, in a process of its own."""
    for budget in memory:
        subprocess.run([sys.executable, __file__, "train-once", folder, budget, max_time], check=True)


@app.command(show=False)
def train_once(folder: Path, memory: str, max_time: str) -> None:
    began = time.perf_counter()
    model = cp.train(folder / "years", history=HISTORY, horizon=HORIZON, memory=memory, max_time=max_time)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    figures = {"budget": memory, "peak_GB": round(peak / 1e9, 2), "data_wait": model.record["data_wait"]}
    print(json.dumps(figures | {"seconds": round(time.perf_counter() - began)}))


def race(runs: dict[str, Callable[[], object]], repeats: int) -> None:
    """Print the median seconds of each run, taken in turn after one round that is not counted."""
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for _, (name, run) in itertools.product(range(repeats + 1), runs.items()):
        began = time.perf_counter()
        run()
        seconds[name].append(time.perf_counter() - began)
    medians = {name: statistics.median(taken[1:]) for name, taken in seconds.items()}
    for name, median in medians.items():
        print(f"{name}: {median:.3f} s, {median / medians['climapred']:.1f}x climapred's time")


if __name__ == "__main__":
    app()
