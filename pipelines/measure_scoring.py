"""Time RMSE, MAE, bias and ACC over a forecast store, beside xskillscore and scores.

    python pipelines/measure_scoring.py make FOLDER       # 2.3 GB of made-up data
    python pipelines/measure_scoring.py speed FOLDER
    python pipelines/measure_scoring.py memory FOLDER     # and on a store ten times as long
    python pipelines/measure_scoring.py coverage          # how often the 95% intervals hold the true value

Each timing is a new process on all cores, from opening the stores to numbers in memory, without imports.
The peers get dask arrays, area weights and one `dask.compute` for all four scores, and the best of their
chunkings counts. Their ACC is their own correlation of anomalies.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
import zarr

import climapred as cp
from climapred.grid import Grid

SPACE = {"latitude": np.linspace(-90, 90, 121), "longitude": np.arange(240) * 1.5}
LEADS, STARTS, FRAMES_A_CHUNK = 20, 864, 32  # 6-hourly leads from 12-hourly starts: 2.0 GB
PEERS = ("xskillscore:16", "scores:1", "scores:4", "scores:16")  # with the starts in each dask chunk


def make(folder: Path, starts: int) -> None:
    """Write a forecast, its truth and a climatology; and a forecast and truth that repeat them ten times."""
    rng, shape = da.random.default_rng(0), tuple(map(len, SPACE.values()))

    def field(axes: dict[str, Any], chunks: tuple[int, ...]) -> xr.Dataset:
        noise = rng.standard_normal((*map(len, axes.values()), *shape), (*chunks, *shape), dtype="float32")
        return xr.Dataset({"t2m": ((*axes, *SPACE), 280 + 5 * noise, {"units": "K"})}, axes | SPACE)

    cycles = {"dayofyear": np.arange(1, 367), "hour": np.arange(0, 24, 6)}
    field(cycles, (8, 4)).to_zarr(folder / "climatology.zarr", mode="w", zarr_format=2)
    for size, count in (("small", starts), ("large", 10 * starts)):
        stamps = pd.date_range("2000", periods=2 * count + FRAMES_A_CHUNK, freq="6h")
        axes = {"init_time": stamps[: 2 * count : 2], "lead_time": stamps[1 : LEADS + 1] - stamps[0]}
        stores = {"forecast": field(axes, (1, LEADS)), "truth": field({"time": stamps}, (FRAMES_A_CHUNK,))}
        for name, ds in stores.items():
            shutil.rmtree(path := folder / size / f"{name}.zarr", ignore_errors=True)
            ds.to_zarr(path, zarr_format=2, compute=size == "small")
            # Hard links: the large store is read and decoded in full, but takes no more disk.
            chunks = sorted((folder / "small" / path.name / "t2m").glob("[0-9]*"))
            for n in range(ds.t2m.data.numblocks[0] * (size == "large")):
                os.link(chunks[n % len(chunks)], path / "t2m" / f"{n}{'.0' * (ds.t2m.ndim - 1)}")


def ours(folder: Path, **options: Any) -> dict[str, Any]:
    paths = (folder / "forecast.zarr", folder / "truth.zarr")
    scores = cp.score(*paths, climatology=folder.parent / "climatology.zarr", **options)
    return {
        name: scores[name].sel(model="forecast", variable="t2m") for name in ("rmse", "mae", "bias", "acc")
    }


def peer(folder: Path, library: str, starts_a_chunk: int) -> dict[str, Any]:
    forecast = xr.open_zarr(folder / "forecast.zarr", chunks={"init_time": starts_a_chunk}).t2m
    truth = xr.open_zarr(folder / "truth.zarr").t2m
    table = xr.open_zarr(folder.parent / "climatology.zarr").t2m.load()
    normal = table.sel(dayofyear=truth.time.dt.dayofyear, hour=truth.time.dt.hour).chunk(truth.chunksizes)

    def at_valid_times(record: xr.DataArray) -> xr.DataArray:
        # A rolling view is several times quicker than `sel` with a 2-D index, or than a slice for each lead.
        view = da.lib.stride_tricks.sliding_window_view(
            record.data[1:], LEADS, axis=0, automatic_rechunk=False
        )
        data = view[: 2 * len(forecast) : 2].transpose(0, 3, 1, 2).rechunk(forecast.data.chunks)
        return forecast.copy(data=data)

    observed, normal = at_valid_times(truth), at_valid_times(normal)
    weights = xr.DataArray(Grid.of(truth).weights.astype("float32"), SPACE)
    if library == "xskillscore":
        import xskillscore as xs

        # It needs each reduced dimension in one chunk, so the mean over starts comes after.
        how = {"dim": list(SPACE), "weights": weights.chunk()}
        lazy = {
            "rmse": np.sqrt(xs.mse(forecast, observed, **how).mean("init_time")),
            "mae": xs.mae(forecast, observed, **how).mean("init_time"),
            "bias": xs.me(forecast, observed, **how).mean("init_time"),
            "acc": xs.pearson_r(forecast - normal, observed - normal, **how).mean("init_time"),
        }
    else:
        from scores import continuous

        how = {"preserve_dims": ["lead_time"], "weights": weights}
        lazy = {
            "rmse": continuous.rmse(forecast, observed, **how),
            "mae": continuous.mae(forecast, observed, **how),
            "bias": continuous.additive_bias(forecast, observed, **how),
            "acc": continuous.correlation.pearsonr(
                forecast - normal, observed - normal, preserve_dims=["lead_time"]
            ),
        }
    return dask.compute(lazy)[0]


def run(folder: Path, who: str) -> None:
    """One measurement, printed as JSON. It counts the reads of each stored chunk."""
    import resource

    library, _, setting = who.partition(":")
    __import__({"climapred": "climapred.verification.scoring"}.get(library, library))
    import scipy.special  # noqa: F401

    reads: Counter[str] = Counter()
    get = zarr.storage.LocalStore.get

    async def counted(store: Any, key: str, *args: Any, **options: Any) -> Any:
        reads[f"{store.root.stem}/{key}"] += key.startswith("t2m/") and "/." not in key
        return await get(store, key, *args, **options)

    zarr.storage.LocalStore.get = counted
    began = time.perf_counter()
    if library == "climapred":
        scores = ours(folder, **({} if setting == "defaults" else {"baselines": (), "intervals": False}))
    else:
        scores = peer(folder, library, int(setting))
    seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e6 / 1024
    )
    most = max(count for key, count in reads.items() if not key.startswith("climatology"))
    found = {name: float(score[-1]) for name, score in scores.items()}
    print(json.dumps({"seconds": seconds, "peak_mb": peak, "reads": most} | found))


def measure(folder: Path, who: str) -> dict[str, float]:
    command = [sys.executable, __file__, "run", str(folder), "--who", who]
    found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)
    print(
        f"{who:22} {folder.name}  {found['seconds']:6.2f} s  {found['peak_mb']:6.0f} MB  "
        f"reads of a chunk: {found['reads']}  RMSE {found['rmse']:.6f}  MAE {found['mae']:.6f}",
        flush=True,
    )
    return found


def speed(folder: Path, peers: list[str]) -> None:
    for chunk in (folder / "small").glob("*/t2m/*"):
        chunk.read_bytes()  # nobody pays for a cold disk
    best = min(measure(folder / "small", who)["seconds"] for who in peers)
    for who in ("climapred:same-job", "climapred:defaults"):
        print(f"  = {measure(folder / 'small', who)['seconds'] / best:.2f} of the fastest peer's time")


def coverage(trials: int) -> None:
    """Score red-noise errors of known size. Each trial is a lead, so that one call makes many."""
    rng = np.random.default_rng(0)
    true = {"bias": 0, "rmse": 1, "mae": np.sqrt(2 / np.pi), "rmse_difference": -0.2, "skill": 1 - 1 / 1.2**2}
    print("starts  lag-1  " + "  ".join(true))
    for starts, rho in (
        (30, 0),
        (30, 0.5),
        (100, 0.5),
        (100, 0.8),
        (365, 0),
        (365, 0.8),
        (365, 0.9),
        (1460, 0.95),
    ):
        noise = rng.normal(size=(starts, 2, trials, 1, 1))
        for n in range(1, starts):
            noise[n] = rho * noise[n - 1] + np.sqrt(1 - rho**2) * noise[n]
        errors = {"a": noise[:, 0], "b": 1.2 * (0.8 * noise[:, 0] + 0.6 * noise[:, 1])}
        axes = {"init_time": np.arange(starts) * trials, "lead_time": np.arange(1, trials + 1)}
        forecasts = {name: xr.Dataset({"v": ((*axes, "y", "x"), e)}, axes) for name, e in errors.items()}
        truth = xr.Dataset({"v": (("time", "y", "x"), np.zeros((starts * trials + 1, 1, 1)))})
        scores = cp.score(forecasts, truth, baselines=(), climatology=False).sel(model="a", baseline="b")
        held = {
            name: (scores[f"{name}_low"] <= x) & (x <= scores[f"{name}_high"]) for name, x in true.items()
        }
        print(f"{starts:6}  {rho:5}  " + "  ".join(f"{float(v.mean()):{len(n)}.0%}" for n, v in held.items()))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=["make", "speed", "memory", "coverage", "run"])
    parser.add_argument("folder", type=Path, nargs="?", default=Path("scoring-data"))
    parser.add_argument("--starts", type=int, default=STARTS)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--peers", nargs="+", default=PEERS)
    parser.add_argument(
        "--who", help="for run: climapred:same-job, climapred:defaults or LIBRARY:STARTS_A_CHUNK"
    )
    given = parser.parse_args()
    steps = {
        "make": lambda: make(given.folder, given.starts),
        "speed": lambda: speed(given.folder, given.peers),
        "memory": lambda: [measure(given.folder / size, "climapred:defaults") for size in ("small", "large")],
        "coverage": lambda: coverage(given.trials),
        "run": lambda: run(given.folder, given.who),
    }
    steps[given.step]()


if __name__ == "__main__":
    main()
