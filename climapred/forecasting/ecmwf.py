"""ECMWF's open data: step 0 of each IFS run, which serves as an analysis. Licensed CC BY 4.0.

Beside each GRIB file lies an index of JSON lines that gives the bytes of each field.
"""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from climapred.data import opening
from climapred.data.downloads import Missing, download
from climapred.errors import DataError, ModelError
from climapred.times import Step, label
from climapred.variables import split_level

STEP = Step(6 * 3600)
CREDIT = "ECMWF open data (CC BY 4.0)"
# Sums over time, such as precipitation, are left out: at step 0 they are zero.
_SURFACE = {"t2m": "2t", "d2m": "2d", "u10": "10u", "v10": "10v", "u100": "100u", "v100": "100v"} | {
    name: name for name in ("skt", "msl", "sp", "tcwv", "tcc", "lsm")
}
_ALOFT = {"z": "gh"} | {name: name for name in ("t", "u", "v", "w", "q", "r", "vo")}
_ONE_STREAM = np.datetime64("2026-05-12")  # before this, the 06 and 18 UTC runs had a stream of their own


def field_of(name: str) -> tuple[str, str, str | None]:
    """The `param`, `levtype` and `levelist` by which the index lists a variable."""
    if name in _SURFACE:
        return _SURFACE[name], "sfc", None
    if (aloft := split_level(name)) and aloft[0] in _ALOFT:
        return _ALOFT[aloft[0]], "pl", f"{aloft[1]:g}"
    raise ModelError(
        f"The model reads {name}, which ECMWF's analyses do not give. They have {', '.join(_SURFACE)}, and "
        f"{', '.join(_ALOFT)} on pressure levels, as in z500. Give a field that never changes as `static`, "
        "or train a model without it."
    )


def address(root: str, cycle: np.datetime64) -> str:
    """Where a cycle's files are, without the suffix."""
    when = cycle.astype("datetime64[s]").item()
    stream = "scda" if when.hour % 12 and cycle < _ONE_STREAM else "oper"
    return f"{root.rstrip('/')}/{when:%Y%m%d/%H}z/ifs/0p25/{stream}/{when:%Y%m%d%H}0000-0h-{stream}-fc"


def analysis(root: str, cycle: np.datetime64, names: Sequence[str]) -> xr.Dataset:
    """The variables `names` at one cycle, normalised and in memory. Only their bytes are downloaded."""
    stem, fields = address(root, cycle), []
    with tempfile.TemporaryDirectory(prefix="climapred-") as folder:
        index = _index(download(f"{stem}.index", Path(folder, "index")), stem)
        for name in names:
            if field_of(name) not in index:
                raise Missing(f"{stem}.index does not list {name}.")
            first, length = index[field_of(name)]
            path = download(
                f"{stem}.grib2", Path(folder, f"{name}.grib2"), byte_range=(first, first + length)
            )
            try:
                field = opening.open(path, variables=name).load()
            except DataError as error:
                raise Missing(f"The bytes of {name} in {stem}.grib2 are not that field: {error}") from error
            if list(field.time.values) != [cycle]:
                raise Missing(f"{stem}.grib2 holds {name} for {label(field.time.values[0])}.")
            if field[name].isnull().all():
                raise Missing(f"{name} is all NaN in {stem}.grib2.")
            fields.append(field)
    return opening.open(fields)


def _index(path: Path, stem: str) -> dict[tuple[str, str, str | None], tuple[int, int]]:
    try:
        rows = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        return {
            (row["param"], row["levtype"], row.get("levelist")): (int(row["_offset"]), int(row["_length"]))
            for row in rows
        }
    except (ValueError, KeyError, TypeError) as error:
        raise Missing(f"{stem}.index is cut short, or is no index.") from error
