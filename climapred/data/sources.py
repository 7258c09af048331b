"""`fetch`: public data into the cache."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from climapred import times
from climapred.data import catalogue, cubes, opening
from climapred.data.checks import survey
from climapred.data.preparing import reshape
from climapred.data.record import Record
from climapred.errors import SettingsError
from climapred.variables import listed

log = logging.getLogger(__name__)

_CHECK_BYTES = 200_000_000


def fetch(
    source: str,
    variables: str | Sequence[str] | None = None,
    *,
    period: Any = None,
    region: str | Sequence[float] | None = None,
    grid: Any = None,
    step: times.Duration | None = None,
) -> Path:
    """Download public data into the cache, unless it is there, and return its path.

    Parameters
    ----------
    source
        A name, such as `weatherbench2`. `climapred fetch` lists them.
    variables
        What to take from a source that has many. The default is t2m.
    period, region, grid, step
        As for `prepare`. They apply to the Zarr sources; the others come as whole files.

    Examples
    --------
    >>> ds = cp.open(cp.fetch("weatherbench2", "t2m", period="2010..2020"))
    """
    name = catalogue.resolve(source)
    wanted = catalogue.choose(name, listed(variables))
    shaping = {"region": region, "grid": grid, "step": step}
    if not catalogue.SOURCES[name].store:
        if given := [key for key, value in (shaping | {"period": period}).items() if value is not None]:
            raise SettingsError(
                f"{name} comes as whole files, so {given[0]} cannot shorten the download. "
                f"Leave it out, or cut a cube with `climapred prepare {name}`."
            )
        paths = catalogue.download(name, wanted)
        return paths[0] if len(paths) == 1 else paths[0].parent
    shaped = any(value is not None for value in shaping.values())
    if not shaped and (cube := catalogue.find_cube(name, wanted, period)):
        if cube == catalogue.cube_path(name, wanted, period):
            return cube
        ds = opening.open(cube, wanted, period=period)
    else:
        ds = reshape(opening.open(catalogue.read_store(name), wanted, period=period), **shaping)
    if catalogue.SOURCES[name].grows and "time" in ds.dims:
        period = times.span(ds["time"].values)
    layout = b"".join(ds[dim].values.astype(str).tobytes() for dim in sorted(map(str, ds.dims)))
    target = catalogue.cube_path(name, wanted, period, f"-{hashlib.sha256(layout).hexdigest()[:8]}" * shaped)
    return target if target.exists() else cubes.write(ds.assign_attrs(source=name), target, check=_check)


def _check(cube: Path) -> None:
    """The public stores have holes, and a variable that is all NaN must not pass for a download."""
    with xr.open_zarr(cube) as stored:
        ds = opening.open(stored)
    if "time" in ds.dims:
        for fault in survey(Record(ds, list(map(str, ds.data_vars)), _CHECK_BYTES)).faults:
            log.warning("%s", fault)
