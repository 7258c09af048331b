"""The training cube: float32 Zarr in chunks of whole frames, which appears complete or not at all."""

import logging
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from climapred import cluster, progress, times
from climapred.data import files
from climapred.data.chunking import frame_chunks
from climapred.data.sizes import check_room, readable
from climapred.errors import SettingsError, StoreError, TryAgainLater

log = logging.getLogger(__name__)

_BEST_COMPRESSION = 0.25  # a disk with less room than this share of the values is sure to fill


def write(
    ds: xr.Dataset,
    out: str | os.PathLike[str],
    overwrite: bool = False,
    check: Callable[[Path], None] | None = None,
) -> Path:
    """Write under a hidden name, call `check` on that, and rename it to `out`."""
    import filelock

    target = check_target(out, overwrite)
    scratch, old, lock = (target.with_name(f".{target.name}.{end}") for end in ("part", "old", "lock"))
    ds, encoding = _laid_out(ds)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(lock, timeout=0):
            check_target(out, overwrite)
            shutil.rmtree(scratch, ignore_errors=True)  # what a killed run left
            check_room(_BEST_COMPRESSION * ds.nbytes, target.parent, target.name, "Select less")
            log.info(
                "Writing %s of values to %s.", readable(sum(field.nbytes for field in ds.values())), target
            )
            try:
                _store(ds, scratch, encoding)
                if check:
                    check(scratch)
                if target.exists():
                    shutil.rmtree(old, ignore_errors=True)
                    target.rename(old)
                scratch.rename(target)
                shutil.rmtree(old, ignore_errors=True)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except filelock.Timeout as error:
        raise TryAgainLater(f"Another process is writing {target}. Wait for it to finish.") from error
    except OSError as error:
        raise StoreError(f"Cannot write {target}: {error.strerror or error}. Nothing was changed.") from error
    return target


def check_target(out: str | os.PathLike[str], overwrite: bool) -> Path:
    """The path of a cube that may be written. Only a cube is ever replaced."""
    target = Path(out).expanduser()
    if files.is_url(os.fspath(out)) or target.suffix != ".zarr":
        raise SettingsError(
            f"A cube is a Zarr folder on this machine, but out is {os.fspath(out)!r}. Try cube.zarr."
        )
    if target.exists():
        attrs = target / ".zattrs"
        if not attrs.exists() or files.CUBE_KEY not in attrs.read_text("utf-8"):
            raise StoreError(
                f"{target} exists and is not a prepared cube, so it is left alone. Choose another name."
            )
        if not overwrite:
            raise StoreError(f"{target} exists. Choose another name, or replace it with --overwrite.")
    return target


def _laid_out(ds: xr.Dataset) -> tuple[xr.Dataset, dict[Any, dict[str, Any]]]:
    from numcodecs import Blosc

    ds = ds.drop_encoding().astype(np.float32)
    ds = ds.assign({name: field.chunk(frame_chunks(field.variable)) for name, field in ds.data_vars.items()})
    ds = ds.assign_coords({name: ds[name].variable.compute() for name in ds.coords if name not in ds.dims})
    kept = {key: value for key, value in ds.attrs.items() if isinstance(value, str | int | float)}
    ds.attrs = kept | {files.CUBE_KEY: files.CUBE_VERSION}
    # LZ4 decodes several times faster than a network trains, on one core.
    encoding: dict[Any, dict[str, Any]] = {
        name: {"compressors": [Blosc("lz4", 5, Blosc.SHUFFLE)]} for name in ds
    }
    if "time" in ds.dims and times.calendar(ds["time"].values) != "none":
        encoding["time"] = {"units": times.EPOCH, "dtype": "int64"}
    return ds, encoding


def _store(ds: xr.Dataset, scratch: Path, encoding: dict[Any, dict[str, Any]]) -> None:
    import dask
    from dask.callbacks import Callback
    from dask.system import CPU_COUNT

    # Workers may run in another folder.
    job = ds.to_zarr(scratch.resolve(), zarr_format=2, consolidated=True, encoding=encoding, compute=False)
    if cluster.active_client():
        job.compute()
        return
    with progress.bar("Writing", 1.0) as update:

        def advance(key: Any, result: Any, graph: Any, state: dict[str, Any], worker: Any) -> None:
            done = len(state["finished"])
            update(
                completed=done / (done + sum(len(state[part]) for part in ("ready", "waiting", "running")))
            )

        # A pool of our own is waited for, so that no thread writes on after a failure is cleaned up.
        with (
            Callback(posttask=advance),
            ThreadPoolExecutor(dask.config.get("num_workers", None) or CPU_COUNT) as pool,
        ):
            job.compute(pool=pool)
