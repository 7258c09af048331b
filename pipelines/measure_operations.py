"""The fault checks in full, and the speed and memory figures of docs/archives.md and docs/clusters.md.

Run from the checkout, with the test extra installed: python -m pipelines.measure_operations --help
"""

import logging
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cyclopts
import numpy as np
import torch
import xarray as xr

import climapred as cp
from climapred import cluster
from climapred.models.forecaster import Forecaster
from climapred.nn.hardware import Hardware
from tests.forecasting import faults
from tests.forecasting.models import Drift
from tests.records import weather

app = cyclopts.App(help=__doc__)
SHAPE = (32, 64)
_BRIEFLY = {"epochs": 1, "train": "..2020-01-07T00", "val": "2020-01-07T06.."}
MODELS: dict[str, dict[str, Any]] = {
    "default": {"history": 4, "horizon": 4, "epochs": 1},
    "predformer": {"preset": "weatherbench-predformer", **_BRIEFLY},
    "simvp": {"preset": "weatherbench-simvp", **_BRIEFLY},
}
# The kernel's count of the peak starts afresh in a new program, which `getrusage` does not.
HINDCAST = """
import pathlib, re, sys, climapred as cp
from tests.forecasting.models import Drift
data, model, starts, out = cp.open(sys.argv[1]), *sys.argv[2:]
model = Drift.on(data, history=4, horizon=4) if model == "none" else cp.load(model)
times = data.time.values
assert cp.write(cp.forecast(data, model, init=(times[3], times[int(starts) + 2])), out).added == int(starts)
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


@app.command
def writes(changes: tuple[str, ...] = tuple(faults.CHANGES)) -> None:
    """Put a death, an I/O error and a full disk at every write of every kind of change."""
    with tempfile.TemporaryDirectory() as folder:
        for change in changes:
            for fault in ("death", "error", "full disk"):
                trials = faults.break_every_write(Path(folder), change, fault)
                print(f"{change}, {fault}: passed at all {trials} writes", flush=True)


@app.command
def kills(count: int = 200, seed: int = 0) -> None:
    """SIGKILL a hindcast at random moments."""
    with tempfile.TemporaryDirectory() as folder:
        left = faults.kill_at_random(Path(folder), count, seed)
    print(
        f"{len(left)} kills passed. Left: {min(left)} to {max(left)} start times, in {len(set(left))} ways."
    )


@app.command
def races(rounds: int = 25) -> None:
    """Race four writers, and then kill a dask worker in mid-hindcast."""
    with tempfile.TemporaryDirectory() as folder:
        faults.race(Path(folder), rounds)
        print(f"{rounds} races of four writers passed.")
        with cluster.engine(workers=2, device="cpu"):
            unpackings = faults.kill_a_worker(Path(folder))
        print(f"With a worker killed the result is the same. Model unpackings by process: {unpackings}")


@app.command
def full_disk(folder: Path) -> None:
    """Really fill `folder`, a file system of at most 64 MB such as a tmpfs, under a writer."""
    print(f"{faults.fill_small_disk(folder)} writes ran out of room, and all passed.")


@app.command
def prepare(folder: Path) -> None:
    """Make the record and the models that the timings use. Their skill does not matter here."""
    folder.mkdir(parents=True, exist_ok=True)
    data = weather(10_010, SHAPE)
    data = data.assign_coords(latitude=np.arange(-87.1875, 90, 5.625), longitude=np.arange(0, 360, 5.625))
    data.to_netcdf(folder / "data.nc")
    for name, options in MODELS.items():
        model = cp.train(data.isel(time=slice(100 if name == "default" else 60)), **options)
        model.save(folder / f"{name}.safetensors", overwrite=True)


@app.command
def memory(folder: Path, models: tuple[str, ...] = ("none", "default")) -> None:
    """Peak resident memory of a hindcast of 100 and of 10,000 start times. `none` loads no torch."""
    for name in models:
        peaks = []
        for starts in (100, 10_000):
            model = name if name == "none" else folder / f"{name}.safetensors"
            with tempfile.TemporaryDirectory(dir=folder) as out:
                command = [sys.executable, "-c", HINDCAST, folder / "data.nc", model, starts, f"{out}/f.zarr"]
                peaks.append(int(subprocess.check_output(list(map(str, command)))) * 1024 / 1e6)
        print(
            f"{name}: {peaks[0]:.0f} MB, then {peaks[1]:.0f} MB ({peaks[1] / peaks[0] - 1:+.0%})", flush=True
        )


@app.command
def growth(folder: Path, repeats: int = 15) -> None:
    """The cost of adding one start time as the archive grows, beside xarray's unprotected append."""
    data = cp.open(folder / "data.nc").load()
    model = Drift.on(data, history=4, horizon=4)
    forecast = cp.forecast(data, model, init=(data.time.values[3], None)).compute()
    with tempfile.TemporaryDirectory(dir=folder) as out:
        ours, theirs, held = f"{out}/ours.zarr", f"{out}/theirs.zarr", 1
        clock = {"units": "seconds since 1970-01-01", "dtype": "int64"}
        layout = {"t2m": {"chunks": (1, 4, *SHAPE)}, "init_time": clock | {"chunks": (8192,)}}
        layout["valid_time"] = clock | {"chunks": (2048, 4)}
        forecast.isel(init_time=[1]).to_zarr(theirs, zarr_format=2, encoding=layout)
        for size in (20, 100, 1_000, 10_000):
            bulk = forecast.isel(init_time=slice(held, size - repeats))
            cp.write(bulk, ours)
            bulk.to_zarr(theirs, append_dim="init_time")
            pairs = []
            for index in range(size - repeats, size):
                one = forecast.isel(init_time=[index])
                pairs.append([timed(cp.write, one, ours), timed(one.to_zarr, theirs, append_dim="init_time")])
            held, (mine, plain) = size, np.median(pairs, axis=0) * 1000
            print(f"{size:>6} start times: {mine:.1f} ms; xarray {plain:.1f} ms", flush=True)
        print(f"Filling in an earlier one: {timed(cp.write, forecast.isel(init_time=[0]), ours):.2f} s")


@app.command
def throughput(
    folder: Path, name: str = "default", starts: int = 1_000, repeats: int = 3, workers: int | None = None
) -> None:
    """Start times a second: the bare network on arrays in memory, against NetCDF to Zarr in two ways.

    The default recipe's network only corrects a regression, so there the whole model stands for it.
    """
    model, source = cp.load(folder / f"{name}.safetensors"), folder / "data.nc"
    history, horizon = model.task.history, model.task.horizon
    data = xr.load_dataset(source).isel(time=slice(starts + history - 1))
    times = data.time.values[history - 1 :]
    windows = data.t2m.values[np.arange(starts)[:, None] + np.arange(history), None]
    network = Hardware.choose().predictor(model.core.get_submodule("stepper.network"))
    standardised = model.core.standardise(torch.from_numpy(windows))

    def bare(_: Path) -> None:
        for part in (slice(first, first + 64) for first in range(0, starts, 64)):
            if name == "default":
                model.predict(windows[part], times[part], horizon)
            else:
                network(standardised[part])

    ways: dict[str, Callable[[Path], object]] = {
        "bare": bare,
        "climapred": lambda out: cp.write(cp.forecast(source, model, init=(times[0], times[-1])), out),
    }
    if name == "default":
        ways["xarray by hand"] = lambda out: by_hand(source, model, starts, out)
    else:
        network(standardised[:4])
    seconds: dict[str, list[float]] = {way: [] for way in ways}
    with tempfile.TemporaryDirectory(dir=folder) as out:
        cp.write(cp.forecast(source, model, init=times[:4]), Path(out, "warm.zarr"))
        for repeat in range(repeats):
            for way, work in ways.items():
                seconds[way].append(timed(work, Path(out, f"{way}-{repeat}.zarr")))
        if workers:
            with cluster.engine(workers):  # the first run also starts torch on each worker
                runs = [
                    timed(ways["climapred"], Path(out, f"{repeat}.zarr")) for repeat in range(repeats + 1)
                ]
            seconds[f"climapred on {workers} workers"] = runs[1:]
    for way, taken in seconds.items():
        shares = np.divide(seconds["bare"], taken)  # round by round, since a shared machine's speed drifts
        print(
            f"{name}, {way}: {starts / statistics.median(taken):.4g} a second, "
            f"{np.median(shares):.0%} of the bare rate ({shares.min():.0%} to {shares.max():.0%})"
        )


def by_hand(source: Path, model: Forecaster, starts: int, out: Path) -> None:
    """What one would write without climapred: batches of 64, appended in the same chunks, with no checks."""
    with xr.open_dataset(source) as data:
        for first in range(0, starts, 64):
            frames = data.t2m.isel(time=slice(first, min(first + 64, starts) + 3))
            times = frames.time.values[3:]
            windows = frames.values[np.arange(len(times))[:, None] + np.arange(4), None]
            values = model.predict(windows, times, 4)[:, :, 0]
            batch = xr.Dataset({"t2m": (("init_time", "lead_time", "y", "x"), values)}, {"init_time": times})
            options = (
                {"append_dim": "init_time"} if first else {"encoding": {"t2m": {"chunks": values[:1].shape}}}
            )
            batch.to_zarr(out, zarr_format=2, **options)


def timed(work: Callable[..., object], *arguments: object, **options: object) -> float:
    began = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - began


if __name__ == "__main__":
    logging.getLogger("climapred").setLevel(logging.ERROR)
    app()
