"""WeatherBench, in its own yearly files."""

import numpy as np

from climapred.benchmarks.splits import Request, Splits
from climapred.data import opening
from climapred.errors import DataError, SettingsError, unknown
from climapred.grid import Grid
from climapred.task import Task
from climapred.times import Period, Step, span

_ALOFT = {
    "r": "relative_humidity",
    "t": "temperature",
    "u": "u_component_of_wind",
    "v": "v_component_of_wind",
}
_MANY = {f"{name}{level}": folder for name, folder in _ALOFT.items() for level in (150, 500, 850)}
_FOLDERS = {
    "t2m": "2m_temperature",
    "tcc": "total_cloud_cover",
    "u10": "10m_u_component_of_wind",
    "v10": "10m_v_component_of_wind",
    "r1000": "relative_humidity",
    "z500": "geopotential_500",
    "t850": "temperature_850",
    "tp": "total_precipitation",
}
_SHORTHANDS = {"uv10": ["u10", "v10"], "r": ["r1000"], "z": ["z500"]}
_WHERE = "WeatherBench 1 is at https://mediatum.ub.tum.de/1524895; `climapred fetch weatherbench1` tries it."
_PUBLISHED_WINDOWS = (52_559, 17_495)


def weatherbench(request: Request) -> Splits:
    many = request.variables == ("mv",)
    names = [name for given in request.variables or ["t2m"] for name in _SHORTHANDS.get(given, [given])]
    if not many and (strangers := [name for name in names if name not in _FOLDERS]):
        raise SettingsError(unknown("WeatherBench variable", strangers[0], [*_FOLDERS, *_SHORTHANDS, "mv"]))
    folders = _MANY if many else {name: _FOLDERS[name] for name in names}
    root, paths = request.folder("weather_5_625deg", "weather"), []
    for folder in dict.fromkeys(folders.values()):
        if not (found := sorted(root.glob(f"{folder}/{folder}*.nc")) or sorted(root.glob(f"{folder}*.nc"))):
            raise DataError(f"This benchmark needs {root / folder / folder}*.nc, for 2010 to 2018. {_WHERE}")
        paths += found
    years = {"train": "1979..2015" if many else "2010..2015", "val": "2016", "test": "2017..2018"}
    ds = opening.open(paths, list(folders), period=f"{years['train'][:4]}..2018")
    stamps, hours = ds["time"].values, 6 if many else 1
    task = Task(tuple(folders), Step(hours * 3600, "second"), request.history, request.horizon)
    on_step = stamps.astype("datetime64[h]").astype(int) % hours == 0
    frames: dict[str, np.ndarray] = {}
    windows = {}
    for split, period in years.items():
        # OpenSTL drops each split's last hour, and then makes no window that ends on the new last step.
        inside = np.flatnonzero(Period.parse(period).holds(stamps))[:-1]
        if split == "val" and inside.size:  # it takes those steps over, so that the record has no gap
            inside = np.arange(frames["train"][-1] + 1, inside[-1] + 1)
        frames[split] = inside[on_step[inside]][:-1]
        windows[split] = (
            len(task.starts(stamps[frames[split]])) if len(frames[split]) >= request.length else 0
        )
        if not windows[split]:
            raise DataError(
                f"The files cover {span(stamps)}, and have no {request.length} steps of {task.step} in a row "
                f"in {period}, which is the {split} period. {_WHERE}"
            )
    periods = {split: span(stamps[frames[split]]) for split in years}
    # Pictures need a range. A year or so of training frames, spread over the period, gives one.
    sample = ds.isel(time=frames["train"][:: 1 + len(frames["train"]) // 8000])
    low, high = sample.min().compute(), sample.max().compute()
    notes = ["For SSIM and PSNR, which the papers do not give here, the training range counts as 0..1."]
    if len({ds[name].attrs.get("units") for name in folders}) > 1:
        notes.append("Pooled errors mix these variables' units. The JSON file has each under by_variable.")
    if not many and request.horizon == 12 and (windows["train"], windows["test"]) != _PUBLISHED_WINDOWS:
        notes.append("The papers have {:,} training and {:,} test windows.".format(*_PUBLISHED_WINDOWS))
    shape = "x".join(map(str, Grid.of(ds).shape))
    return Splits(
        ds.isel(time=np.concatenate([frames["train"], frames["val"]])),
        ds.isel(time=frames["test"]),
        {split: periods[split] for split in ("train", "val")},
        {split: f"{windows[split]:,} windows in {periods[split]}" for split in years},
        published=f"{'+'.join(folders)} {shape} {request.horizon}",
        notes=tuple(notes),
        limits={name: (float(low[name]), float(high[name])) for name in folders},
        summed=False,
        groups=len(_ALOFT) if many else 1,
    )
