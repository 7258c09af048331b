"""The time and memory of every command, on a small input and on one that is large in each direction in turn.

python pipelines/measure_commands.py make DIR
python pipelines/measure_commands.py commands DIR     # or startup, or functions
"""

import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cyclopts

app = cyclopts.App(help=__doc__)


class Size(NamedTuple):
    """A global, 6-hourly record, and the forecasts that start in its last `starts` steps."""

    shape: tuple[int, int] = (32, 64)
    variables: int = 1
    steps: int = 400
    steps_a_file: int = 1_460
    starts: int = 100
    members: int = 0


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int


SIZES = {
    "small": Size(),
    "grid": Size(shape=(721, 1440), steps=60, starts=20),
    "variables": Size(variables=20),
    "starts": Size(steps=14_600, starts=10_000),
    "members": Size(members=50),
    "files": Size(steps=2_920, steps_a_file=1),
}
NAMES = ["t2m", "msl", *(f"{name}{hpa}" for hpa in (850, 500, 250) for name in "tzuvwr")]
# In this order: later commands read what earlier ones wrote.
COMMANDS = {
    "inspect": "inspect data",
    "prepare": "prepare data --out cube.zarr --grid 11.25 --overwrite",
    "train": "train --data data --history 4 --horizon 4 --max-time 5s --out trained.safetensors --overwrite",
    "forecast, newest start": "forecast {model} --out newest.zarr --overwrite",
    "forecast, all starts": "forecast {model} --init {first}.. --out forecast.zarr --overwrite",
    "score to CSV": "score forecast.zarr --truth data --out scores.csv",
    "score to HTML": "score forecast.zarr --truth data --out report.html",
    "score by cell": "score forecast.zarr --truth data --by cell --out cells.nc",
    "plot maps": "plot forecast.zarr --truth data --out map.png",
    "plot GIF": "plot forecast.zarr --truth data --out map.gif",
    "plot one place": "plot forecast.zarr --truth data --at 51.5,0 --out place.png",
    "run, one new start": "run job.yaml",
    "run, nothing new": "run job.yaml",
}


@app.command
def make(folder: Path, sizes: tuple[str, ...] = tuple(SIZES)) -> None:
    """Write each size's record, and a PredFormer with the default settings. Its skill does not matter."""
    import numpy as np
    import xarray as xr

    import climapred as cp

    for name in sizes:
        size, home = SIZES[name], folder / name
        shutil.rmtree(home / "data", ignore_errors=True)
        (home / "data").mkdir(parents=True)
        rng = np.random.default_rng(0)
        times = np.datetime64("2000", "ns") + np.timedelta64(6, "h") * np.arange(size.steps)
        latitude, longitude = np.linspace(90, -90, size.shape[0]), np.arange(0, 360, 360 / size.shape[1])
        waves = np.sin(np.radians(3 * longitude + 5 * np.arange(size.steps)[:, None, None]), dtype="f4")
        signal = 270 + (20 + 5 * waves) * np.cos(np.radians(latitude), dtype="f4")[:, None]
        fields = {
            variable: (("time", "latitude", "longitude"), signal + rng.standard_normal(signal.shape, "f4"))
            for variable in NAMES[: size.variables]
        }
        record = xr.Dataset(fields, {"time": times, "latitude": latitude, "longitude": longitude})
        for first in range(0, size.steps, size.steps_a_file):
            part = record.isel(time=slice(first, first + size.steps_a_file))
            clock = {"time": {"units": "hours since 2000-01-01"}}
            part.to_netcdf(home / "data" / f"{first:05}.nc", encoding=clock)
        model = cp.train(record.isel(time=slice(min(100, size.steps // 3))), history=4, horizon=4, epochs=1)
        model.save(home / "model.safetensors", overwrite=True)
        print(f"Made {home}.", flush=True)


@app.command
def commands(
    folder: Path, sizes: tuple[str, ...] = tuple(SIZES), only: tuple[str, ...] = (), prefix: str = ""
) -> None:
    """Run each command in a new process. `only` picks titles by their start; `prefix` is a profiler."""
    for name in sizes:
        size, home = SIZES[name], folder / name
        model = "--data data --model model.safetensors" + f" --members {size.members}" * bool(size.members)
        for title, command in COMMANDS.items():
            if only and not title.startswith(only):
                continue
            if title == "run, one new start":
                _lay_out_job(home, size)
            cost = run(command.format(model=model, first=_first_start(size)), home, prefix)
            print(
                f"{name:<10} {title:<23} {cost.seconds:6.1f} s, {cost.cpu_seconds:6.1f} s of CPU, "
                f"{cost.peak_bytes / 1e6:6,.0f} MB",
                flush=True,
            )


@app.command
def functions(folder: Path, sizes: tuple[str, ...] = tuple(SIZES)) -> None:
    """What Python users wait for apart from the commands' work. The second of two calls, after `commands`."""
    import climapred as cp

    def of(home: Path, size: Size) -> dict[str, Callable[[], object]]:
        data, model = cp.open(home / "data"), cp.load(home / "model.safetensors")
        init, members = f"{_first_start(size)}..", size.members or None
        scores = cp.score(cp.open_forecast(home / "forecast.zarr").isel(init_time=slice(20)), data)
        return {
            "open": lambda: cp.open(home / "data"),
            "load": lambda: cp.load(home / "model.safetensors"),
            "forecast (lazy)": lambda: cp.forecast(data, model, init=init, members=members),
            "open_forecast": lambda: cp.open_forecast(home / "forecast.zarr"),
            "to_weatherbench2 (lazy)": lambda: cp.to_weatherbench2(home / "forecast.zarr"),
            "plot.skill, saved": lambda: cp.plot.save(cp.plot.skill(scores), home / "skill.png"),
        }

    for name in sizes:
        for title, call in of(folder / name, SIZES[name]).items():
            call()
            began = time.perf_counter()
            call()
            print(f"{name:<10} {title:<23} {time.perf_counter() - began:6.2f} s", flush=True)


@app.command
def startup(repeats: int = 5) -> None:
    """The median time of the commands that a new user types first, each in an empty folder."""
    for command in ("--help", "forecast --help", "fetch", "forecast --var t2m"):
        seconds = []
        for _ in range(repeats):
            with tempfile.TemporaryDirectory() as folder:
                seconds.append(run(command, Path(folder)).seconds)
        print(f"{command:<20} {statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})")


def run(command: str, folder: Path, prefix: str = "") -> Cost:
    """The cost of one `climapred` command, from the start of its process to the end."""
    words = [*shlex.split(prefix), sys.executable, "-m", "climapred", *shlex.split(command)]
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        process = subprocess.Popen(words, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            sys.exit(f"`climapred {command}` failed:\n{output.read()}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit)


def _first_start(size: Size) -> str:
    hours = 6 * (size.steps - size.starts)
    return time.strftime("%Y-%m-%dT%H:%M", time.gmtime(946_684_800 + 3600 * hours))


def _lay_out_job(home: Path, size: Size) -> None:
    """A job whose archive holds the hindcast, all but its newest start."""
    for old in home.glob("archive.*"):
        shutil.rmtree(old) if old.is_dir() else old.unlink()
    copy = (
        "import climapred as cp, xarray as xr; "
        "cp.write(xr.open_zarr('forecast.zarr', chunks=None).isel(init_time=slice(-1)), 'archive.zarr')"
    )
    subprocess.run([sys.executable, "-c", copy], cwd=home, check=True)
    job = {"data": "data", "model": "model.safetensors", "out": "archive.zarr", "max_age": "off"}
    (home / "job.yaml").write_text(json.dumps(job | {"members": size.members or None}), encoding="utf-8")


if __name__ == "__main__":
    app()
