"""A job's input: a growing folder or store, or ECMWF's analyses, kept on the model's grid."""

import glob
import hashlib
import logging
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import xarray as xr

from climapred import atomic
from climapred.data import catalogue, files, opening
from climapred.data.downloads import Missing
from climapred.data.regridding import regrid
from climapred.errors import DataError, ModelError, SettingsError, TryAgainLater
from climapred.forecasting import ecmwf
from climapred.forecasting.job import Job
from climapred.grid import Grid
from climapred.models.forecaster import Forecaster
from climapred.times import label

log = logging.getLogger(__name__)


def from_files(job: Job, model: Forecaster) -> tuple[xr.Dataset, str | None]:
    """What has arrived so far, and why any file of it cannot be read."""
    static = _static(job, model)
    arrived, fault = _open(job.data, [name for name in model.task.channels if name not in static])
    if job.regrid:
        arrived = _on_grid(arrived, model.grid, job.regrid)
    return _joined(arrived, static, ", ".join(job.data)), fault


def truth(job: Job, model: Forecaster, names: list[str]) -> xr.Dataset:
    """The job's separate record of what happened."""
    arrived, fault = _open(job.truth or [], names)
    if fault:
        log.warning("%s", fault)
    return _on_grid(arrived, model.grid, job.regrid) if job.regrid else arrived


def from_ecmwf(
    job: Job,
    model: Forecaster,
    cycles: np.ndarray,
    enough: Callable[[np.ndarray, np.datetime64], bool],
    since: np.datetime64,
) -> tuple[xr.Dataset, str | None]:
    """The analyses kept from `since` on, and why the server gave no newer one, if it failed.

    `cycles` are tried in order, until `enough(times held, next cycle)` says that none is needed.
    """
    static = _static(job, model)
    names = [name for name in model.task.channels if name not in static]
    method = job.regrid or "conservative"
    # Another model may come to use this folder, and must never get analyses made for the last.
    recipe = repr((names, method, model.grid.y.tolist(), model.grid.x.tolist()))
    folder = Path(str(job.analyses), hashlib.sha256(recipe.encode()).hexdigest()[:12])

    def path_of(cycle: np.datetime64) -> Path:
        return folder / f"{np.datetime_as_string(cycle, 'h')}.nc"

    held: list[np.datetime64] = []
    absent = failure = None
    for cycle in cycles:
        if enough(np.array(held[::-1], cycles.dtype), cycle):
            break
        try:
            if not path_of(cycle).exists():
                fields = _on_grid(ecmwf.analysis(job.ecmwf_url, cycle, names), model.grid, method)
                with atomic.replacing(path_of(cycle)) as scratch:
                    fields.drop_encoding().assign_attrs(source=ecmwf.CREDIT).to_netcdf(scratch)
                log.info("Fetched ECMWF's analysis for %s.", label(cycle))
            held.append(cycle)
        except Missing as error:
            log.info("No analysis for %s: %s", label(cycle), error)
            # The newest cycles are never out yet; it is a gap further back that explains a failure.
            absent = str(error) if held or not absent else absent
        except TryAgainLater as error:
            failure = str(error)
            log.warning("%s", failure)
            break
    stamps = sorted(np.datetime64(path.stem) for path in folder.glob("????-??-??T??.nc"))
    kept = np.array([stamp for stamp in stamps if since <= stamp <= cycles[0]], cycles.dtype)
    if not kept.size or not model.task.starts(kept, ahead=0).size:
        raise TryAgainLater(
            f"The model needs {model.task.history} analyses in a row, but {kept.size} have come from "
            f"{job.ecmwf_url} since {label(cycles[-1])}. {failure or absent or ''}".strip()
        )
    return _joined(opening.open([path_of(stamp) for stamp in kept]), static, ecmwf.CREDIT), failure


def _on_grid(data: xr.Dataset, grid: Grid, method: str) -> xr.Dataset:
    """`data` on `grid`: by area means, as `prepare` does it, or bilinearly, as WeatherBench 1 did."""
    source = Grid.of(data)
    if method == "conservative" or not (source.regular and grid.regular):
        return regrid(data, grid)  # which refuses a grid without such axes
    if source.periodic:
        seam = data.isel(longitude=[0]).assign_coords(longitude=source.x[:1] + 360)
        data = xr.concat([data, seam], "longitude", data_vars="minimal")
    places = {"latitude": grid.y, "longitude": (grid.x - source.x[0]) % 360 + source.x[0]}
    return data.interp(places).astype(np.float32).assign_coords(grid.coords)


def _open(paths: list[str], names: list[str]) -> tuple[xr.Dataset, str | None]:
    """The record, in which a file that is half written or damaged is a gap; and what is wrong with it."""
    try:
        return opening.open(paths, variables=names), None
    except DataError:
        faults = {path: _fault(path) for given in paths for path in _entries(given)}
        if not (found := list(filter(None, faults.values()))):  # so waiting would not help
            raise
    fault = found[-1] + f" {len(found) - 1} more files cannot be read." * (len(found) > 1)
    try:
        return opening.open([path for path in faults if not faults[path]], variables=names), fault
    except DataError as error:
        raise TryAgainLater(f"The input is not ready. {fault}") from error


def _entries(source: str) -> list[str]:
    """The files and stores in a folder or a glob, unopened; or else `source` itself."""
    found: list[Path] = []
    for path in map(Path, glob.glob(source, recursive=True)):  # noqa: PTH207
        if path.is_dir() and not any((path / mark).exists() for mark in files.ZARR_MARKS):
            found += files.walk(path, files.is_data)
        elif path.is_dir() or files.is_data(path):
            found.append(path)
    return sorted(map(str, found)) or [source]


def _fault(source: str) -> str | None:
    try:
        for path in [] if catalogue.is_name(source) else files.locate(source):
            files.read(path)
    except DataError as error:
        return str(error)
    return None


def _static(job: Job, model: Forecaster) -> xr.Dataset:
    if not job.static:
        return xr.Dataset()
    given = opening.open(job.static)
    names = [name for name in model.task.inputs if name in given and "time" not in given[name].dims]
    if not names:
        raise SettingsError(
            f"static holds no unchanging field that the model reads ({', '.join(model.task.channels)}). "
            "Name the file that held them in training, or remove the key."
        )
    return _on_grid(given[names], model.grid, job.regrid or "conservative")


def _joined(arrived: xr.Dataset, static: xr.Dataset, source: str) -> xr.Dataset:
    if "time" not in arrived.dims:
        raise DataError(f"{source} has no time axis. A job needs a record that grows.")
    joined = opening.open([arrived, static]) if static else arrived.copy()
    joined.encoding["source"] = source
    return joined


def check_live(job: Job, model: Forecaster) -> None:
    """Refuse a model that ECMWF's analyses cannot feed."""
    step = model.task.step
    if model.calendar != "standard" or step.unit != "second" or step.count % ecmwf.STEP.count:
        raise ModelError(
            f"ECMWF's analyses come every {ecmwf.STEP} in the standard calendar, but the model needs a "
            f"step of {step} in the {model.calendar} calendar. "
            "Train one on data from `climapred prepare --step 6h`."
        )
    if not model.grid.regular:
        raise ModelError(f"ECMWF's analyses need a model on latitude and longitude axes, not {model.grid}.")
    for name in sorted(set(model.task.channels) - set(_static(job, model))):
        ecmwf.field_of(name)
    if not find_spec("cfgrib"):
        raise SettingsError("ECMWF's files are GRIB, which needs an extra package. Run `pip install cfgrib`.")
