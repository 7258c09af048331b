"""How a forecast lies in Zarr (format 2), and whether it may join those that are there."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import xarray as xr

from climapred import times
from climapred.data.archives import FORMAT_KEY
from climapred.errors import DataError, StoreError
from climapred.forecasting import layout
from climapred.grid import Grid

FORMAT = 1
INDEX = ".zmetadata"  # all metadata in one file; readers believe it, so replacing it is the commit
CHUNK_BYTES = 16_000_000
TIMES_PER_CHUNK = 8_192
COMPRESSOR = {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1, "blocksize": 0}
_CODEC = numcodecs.get_codec(COMPRESSOR)

Metadata = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Array:
    """One Zarr array that grows along `init_time`."""

    name: str
    axis: int
    chunks: tuple[int, ...]
    dtype: str

    def encode(self, values: np.ndarray) -> bytes:
        """The file of one chunk. Zarr stores a chunk at the edge at full size."""
        if values.shape != self.chunks:
            values = np.pad(values, [(0, a - b) for a, b in zip(self.chunks, values.shape, strict=True)])
        return bytes(_CODEC.encode(np.ascontiguousarray(values, self.dtype)))

    def key(self, slot: int, rest: tuple[Any, ...]) -> str:
        """The name of a chunk, from its number along `init_time` and along the other axes."""
        return ".".join(map(str, (*rest[: self.axis], slot, *rest[self.axis :])))


def growing(metadata: Metadata) -> dict[str, Array]:
    """The arrays that have an `init_time` axis."""
    arrays = {}
    for key, spec in metadata.items():
        name = key.removesuffix("/.zarray")
        dims = metadata.get(f"{name}/.zattrs", {}).get("_ARRAY_DIMENSIONS", []) if name != key else []
        if "init_time" in dims:
            arrays[name] = Array(name, dims.index("init_time"), tuple(spec["chunks"]), spec["dtype"])
    return arrays


def fields(metadata: Metadata) -> dict[str, Array]:
    """The forecast variables."""
    return {name: a for name, a in growing(metadata).items() if name not in ("init_time", "valid_time")}


def tidy(forecast: Any) -> xr.Dataset:
    """`forecast` with its axes in the store's order and its start times ascending."""
    if isinstance(forecast, xr.DataArray):
        raise DataError("A single variable does not say which model made it. Write `forecast[[name]]`.")
    needed = {"init_time", "lead_time"}
    if not isinstance(forecast, xr.Dataset) or not needed <= set(forecast.coords) or not forecast.data_vars:
        raise DataError(
            "This is not a forecast: it needs the coordinates init_time and lead_time, and a variable. "
            "Write what `climapred.forecast` returns."
        )
    forecast = forecast.drop_vars("valid_time", errors="ignore").drop_encoding()
    forecast = forecast.expand_dims(sorted(needed - set(forecast.dims)))
    dims = set(forecast.dims)
    on_grid = {"latitude", "longitude"} <= dims or {"y", "x"} <= dims
    if dims - set(layout.DIMS) or not on_grid or any(set(v.dims) != dims for v in forecast.values()):
        raise DataError(
            f"The forecast has the axes {', '.join(map(str, forecast.dims))}, but each variable needs "
            "([sequence], init_time, lead_time, [member], latitude, longitude). Use `to_zarr` for others."
        )
    if 0 in forecast.sizes.values():
        raise DataError(f"The forecast is empty: its sizes are {dict(forecast.sizes)}. Check the selection.")
    for name in map(str, forecast.variables):
        if name.startswith(".") or set(name) & set("/\\"):
            raise DataError(f"The variable name {name!r} cannot name a folder. Rename it.")
    index = forecast.get_index("init_time")
    if not index.is_unique:
        twice = times.label(forecast.init_time.values[index.duplicated()][0])
        raise DataError(f"The start time {twice} comes twice in the forecast. Keep one.")
    if extra := [
        name for name, c in forecast.coords.items() if "init_time" in c.dims and name != "init_time"
    ]:
        raise DataError(f"The store cannot hold the coordinate {extra[0]!r}, which varies by start. Drop it.")
    forecast = forecast if index.is_monotonic_increasing else forecast.sortby("init_time")
    return forecast.transpose(*layout.DIMS, missing_dims="ignore")


def empty_store(forecast: xr.Dataset) -> dict[str, bytes]:
    """The files of a store for `forecast` that holds no start time yet."""
    name = times.calendar(forecast.init_time.values)
    # Fixed units: left to itself, xarray would count in days from the first start, and misread 06 UTC.
    clock = {"units": times.EPOCH, "calendar": name} if name != "none" else {}
    if forecast.init_time.dtype.kind == "M":
        clock["calendar"] = "proleptic_gregorian"
    leads = forecast.sizes["lead_time"]
    shell = forecast.isel(init_time=slice(0)).drop_vars("init_time")
    variables = {
        key: (field.dims, np.empty(field.shape, np.float32), field.attrs) for key, field in shell.items()
    }
    coords = {key: coord.variable.compute() for key, coord in shell.coords.items()} | {
        "init_time": ("init_time", np.empty(0, np.int64), layout.INIT_ATTRS | clock),
        "valid_time": (
            ("init_time", "lead_time"),
            np.empty((0, leads), np.int64),
            layout.VALID_ATTRS | clock,
        ),
    }
    chunks = dict.fromkeys(variables, _chunks(forecast))
    chunks |= {"init_time": (TIMES_PER_CHUNK,), "valid_time": (max(1, TIMES_PER_CHUNK // leads), leads)}
    files: dict[str, Any] = {}
    xr.Dataset(variables, coords, forecast.attrs | {FORMAT_KEY: FORMAT}).to_zarr(
        files,
        zarr_format=2,
        consolidated=True,
        encoding={key: {"chunks": sizes, "compressors": [_CODEC]} for key, sizes in chunks.items()},
    )
    return {key: content.to_bytes() for key, content in files.items()}


def read_metadata(path: Path) -> Metadata | None:
    """The committed metadata of the store at `path`, or None if nothing is there. Refuses all else."""
    try:
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            return None
        metadata = json.loads((path / INDEX).read_bytes())["metadata"]
        found = metadata[".zattrs"][FORMAT_KEY]
        if found > FORMAT:
            raise StoreError(
                f"{path} is in forecast format {found}, but this version of climapred knows only format "
                f"{FORMAT}. Upgrade climapred."
            )
        # xarray's `to_zarr` copies the attributes of a store, but not the way it is laid out.
        if _is_laid_out(metadata):
            return metadata
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        pass
    raise StoreError(
        f"{path} exists and is not a forecast store that climapred wrote, so it is left alone, even with "
        "overwrite. Choose another path, or remove it yourself."
    )


def difference(stored: xr.Dataset, new: xr.Dataset) -> str | None:
    """Why `new` cannot join `stored`, as `what (stored against new)`, or None if it can."""
    if (a := _model(stored)) != (b := _model(new)) or _identity(stored) != _identity(new):
        return f"another model ({a} against {b})"
    if set(stored.data_vars) != set(new.data_vars):
        return "other variables ({} against {})".format(*(", ".join(map(str, d)) for d in (stored, new)))
    if grids := Grid.of(stored).difference(Grid.of(new)):
        return f"another grid ({grids})"
    for dim, what in (
        ("lead_time", "lead axis"),
        ("member", "set of members"),
        ("sequence", "set of sequences"),
    ):
        a, b = _axis(stored, dim), _axis(new, dim)
        if a != b or (dim in new.dims and not np.array_equal(stored[dim], new[dim])):
            return f"another {what} ({a} against {b})"
    scalars = [{k: c.item() for k, c in d.coords.items() if not c.ndim} for d in (stored, new)]
    facts: dict[str, list[Any]] = {
        "seed": [d.attrs.get("seed") for d in (stored, new)],
        "calendar": [times.calendar(d.init_time.values) for d in (stored, new)],
        "selection": scalars,
        **{f"unit of {name}": [d[name].attrs.get("units") for d in (stored, new)] for name in new.data_vars},
    }
    return next((f"another {what} ({a} against {b})" for what, (a, b) in facts.items() if a != b), None)


def _is_laid_out(metadata: Metadata) -> bool:
    arrays = growing(metadata)
    specs = [metadata[f"{name}/.zarray"] for name in arrays]
    plain = all(
        (spec["compressor"], spec["order"], spec.get("dimension_separator", ".")) == (COMPRESSOR, "C", ".")
        and not spec["filters"]
        for spec in specs
    )
    clocks = [metadata[f"{name}/.zattrs"].get("units", times.EPOCH) for name in ("init_time", "valid_time")]
    return (
        plain
        and clocks == [times.EPOCH] * 2
        and arrays["init_time"].chunks == (TIMES_PER_CHUNK,)
        and arrays["valid_time"].chunks[1] == metadata["valid_time/.zarray"]["shape"][1]
        and all(array.chunks[array.axis] == 1 for array in fields(metadata).values())
    )


def _chunks(forecast: xr.Dataset) -> tuple[int, ...]:
    """One start time a chunk, so that adding one touches no other; then as much as fits, maps first."""
    dims = next(iter(forecast.values())).dims
    sizes: list[int] = []
    for dim in reversed(dims):
        room = max(1, CHUNK_BYTES // (4 * math.prod(sizes)))
        sizes.append(1 if dim == "init_time" else min(forecast.sizes[dim], room))
    return tuple(reversed(sizes))


def _identity(forecast: xr.Dataset) -> str:
    return str(forecast.attrs.get("model_identity", ""))


def _model(forecast: xr.Dataset) -> str:
    return f"{forecast.attrs.get('model', 'unnamed')} {_identity(forecast)[:12]}".strip()


def _axis(forecast: xr.Dataset, dim: str) -> str:
    if dim not in forecast.dims:
        return "none"
    ends: Any = forecast[dim].values[[0, -1]]
    if ends.dtype.kind == "m":
        ends = [times.Step(int(end // np.timedelta64(1, "s"))) for end in ends]
    return f"{forecast.sizes[dim]} from {ends[0]} to {ends[1]} {forecast[dim].attrs.get('units', '')}".strip()
