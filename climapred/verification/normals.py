"""The climatology that scores are measured against: the user's, or one fitted outside the verified period."""

import os
import uuid
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr

from climapred import times
from climapred.data import conventions, files, opening
from climapred.data.climatology import Climatology
from climapred.data.record import Record
from climapred.errors import DataError
from climapred.verification.cases import check_calendars, check_grids, check_units
from climapred.verification.sweep import TASK_VALUES, Normals

FEWEST_FRAMES = 8
MOST_YEARS = 30
MOST_VALUES = 500_000_000  # of a variable; a longer record is thinned to evenly spaced days
_YEAR = 365 * times.DAY
_CYCLES = ("dayofyear", "month", "hour")


@dataclass(frozen=True)
class Normal:
    """Each variable's normals, if there are any; where they come from; and what a reader should know."""

    fields: dict[str, Normals]
    origin: str
    caveat: str = ""


def normal_for(source: Any, truth: xr.Dataset, verified: np.ndarray) -> Normal:
    """The climatology that `source` asks for: None to fit it from the truth, False for none, or data."""
    if source is False:
        return Normal({}, "none")
    if source is None:
        return _fitted(truth, verified, "truth")
    raws: list[Any] = [source] if isinstance(source, xr.Dataset | xr.DataArray) else []
    if isinstance(source, str | os.PathLike):
        raws = files.read(files.locate(source)[0])
    names = [str(name) for name in truth.data_vars]
    if raws and not any(raws[0].sizes.get(dim, 1) > 1 for dim in ("time", "valid_time")):
        raw = (
            raws[0].to_dataset(name=raws[0].name or names[0])
            if isinstance(raws[0], xr.DataArray)
            else raws[0]
        )
        return _looked_up(raw, truth)
    record = opening.open(source, names)
    check_grids(truth, record, "climatology")
    check_units(truth, record, "climatology")
    check_calendars(verified, record["time"].values, "climatology")
    normal = _fitted(record, verified, "given record")
    if not normal.fields:
        raise DataError(normal.caveat)
    return normal


def _fitted(record: xr.Dataset, verified: np.ndarray, what: str) -> Normal:
    stamps = record["time"].values
    now, (first, last) = times.to_numbers(stamps), times.to_numbers(verified[[0, -1]])
    dated = times.calendar(stamps) != "none"
    distance = np.maximum(first - now, now - last)
    chosen = distance > 0
    if dated and chosen.any():
        chosen &= distance <= distance[chosen].min() + MOST_YEARS * _YEAR
    step = np.median(np.diff(now)) if now.size > 1 else 1
    # A few days of January are no normal for a whole year, and would flatter both skill and ACC.
    needed = max(FEWEST_FRAMES, int(min(last - first, _YEAR) / step / 2))
    if chosen.sum() < needed:
        return Normal(
            {},
            "none",
            f"No climatology, and so no ACC: the {what} has {chosen.sum()} times outside the verified "
            f"period, and {needed} are needed. Give a longer one, or a climatology.",
        )
    values = chosen.sum() * next(iter(record.data_vars.values())).size / now.size
    if (stride := int(values // MOST_VALUES) + 1) > 1:
        stride += stride % 7 == 0  # so that every weekday is seen
        days = np.unique(now // times.DAY if dated else now, return_inverse=True)[1]
        chosen &= (days - days[chosen][0]) % stride == 0
    frames = np.flatnonzero(np.tile(chosen, record.sizes.get("sequence", 1)))
    names = [str(name) for name in record.data_vars]
    # A budget below the record's size makes it stream, and leaves the verified period unread.
    fit = Climatology.fit(Record(record, names, memory=min(64_000_000, max(1, record.nbytes // 4))), frames)
    fields: dict[str, Normals] = {
        name: partial(_evaluate, Climatology(fit.cycles, fit.coefficients[:, [channel]]))
        for channel, name in enumerate(names)
    }
    sides = (stamps[chosen & side] for side in (now < first, now > last))
    origin = f"fitted to the {what} of {' and '.join(times.span(side) for side in sides if side.size)}"
    length = (distance > 0).sum() * step
    count = round(length / times.DAY, int(length < 10 * times.DAY))
    short = f"The climatology rests on only {count:g} days, so it is a recent mean, not a normal."
    return Normal(fields, origin, short if dated and length < _YEAR / 2 else "")


def _evaluate(fit: Climatology, stamps: np.ndarray) -> da.Array:
    shape = fit.coefficients.shape[2:]
    model = dask.delayed(fit, name=f"climatology-{uuid.uuid4().hex}", traverse=False)
    lazy = da.from_array(stamps, max(1, TASK_VALUES // int(np.prod(shape))), name=False)
    chunks, meta = (lazy.chunks[0], *shape), np.empty((0, 0, 0), np.float32)
    name = f"normals-{uuid.uuid4().hex}"
    return da.map_blocks(_at, lazy, model, chunks=chunks, new_axis=(1, 2), meta=meta, name=name)


def _at(stamps: np.ndarray, fit: Climatology) -> np.ndarray:
    return fit.at(stamps)[:, 0]


def _looked_up(raw: xr.Dataset, truth: xr.Dataset) -> Normal:
    table = conventions.normalise(raw.chunk())
    check_grids(truth, table, "climatology")
    fields: dict[str, Normals] = {}
    for name in map(str, truth.data_vars):
        if name not in table:
            raise DataError(f"The climatology lacks {name}: it has {', '.join(map(str, table.data_vars))}.")
        others = [dim for dim in table[name].dims[:-2] if dim not in _CYCLES]
        if any(table.sizes[dim] > 1 for dim in others):
            raise DataError(
                f"The climatology's {name} has the axes {table[name].dims}. Beside the grid, it may have "
                f"{', '.join(_CYCLES)}, or else time."
            )
        fields[name] = partial(_select, table[name].squeeze(others, drop=True))
    check_units(truth, table[list(fields)], "climatology")
    return Normal(fields, "given")


def _select(table: xr.DataArray, stamps: np.ndarray) -> da.Array:
    cycles = [str(dim) for dim in table.dims[:-2]]
    if cycles and times.calendar(stamps) == "none":
        raise DataError(
            f"The climatology goes by {cycles[0]}, but the data has no dates. Give a single field."
        )
    flat = np.zeros(stamps.size, int)
    for dim in cycles:
        wanted = getattr(xr.DataArray(stamps).dt, dim).values
        where = table.get_index(dim).get_indexer(wanted)
        if (where < 0).any():
            raise DataError(
                f"The climatology has no {dim} {wanted[where < 0][0]}, at which the forecast is valid."
            )
        flat = flat * table.sizes[dim] + where
    fields = table.data.rechunk({-2: -1, -1: -1}).reshape(-1, *table.shape[-2:])
    # Slicing would copy a field for each time into one chunk; small chunks keep that bounded.
    size = max(1, TASK_VALUES // int(np.prod(table.shape[-2:])))
    return da.concatenate([fields[flat[at : at + size]].rechunk(-1) for at in range(0, flat.size, size)])
