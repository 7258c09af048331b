"""The forecast archive: a Zarr store in which a reader finds whole forecasts, in order, at any moment.

Chunks are staged beside the store and moved into slots past its end, where no reader looks. Replacing the
consolidated metadata then commits them. A change to slots that readers can see is made in a second folder
of hard links, which takes the store's place in one step.
"""

import copy
import json
import logging
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import filelock
import numpy as np
import psutil
import xarray as xr

from climapred import progress
from climapred.data import archives, sizes
from climapred.errors import StoreError, TryAgainLater
from climapred.forecasting import folders, schema, staging
from climapred.times import Duration, duration_seconds, from_numbers, label, to_numbers, valid_times

log = logging.getLogger(__name__)

_BUCKET_MOUNTS = ("s3fs", "gcsfuse", "mountpoint-s3", "goofys", "geesefs", "blobfuse", "rclone")


class Written(NamedTuple):
    """How many start times were written, and how many were there already."""

    added: int
    skipped: int


def write(
    forecast: xr.Dataset,
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    wait: Duration | float = "10s",
) -> Written:
    """Add a forecast to the Zarr store at `path`, which is made if need be.

    Start times that are there already are skipped, so a rerun is harmless, and a hindcast that was stopped
    goes on from its last commit. The work runs on dask's threads, or on the active client.

    Parameters
    ----------
    forecast
        What `climapred.forecast` returned, or a selection from it.
    path
        A folder on a file system. Object stores are refused.
    overwrite
        Replace the start times that are there already. If the store holds another model, grid, lead axis or
        set of variables, replace all of it.
    wait
        How long to wait for another writer before raising `TryAgainLater`.

    Examples
    --------
    >>> cp.write(cp.forecast(data, model, init="2020"), "hindcast.zarr")
    Written(added=1464, skipped=0)
    """
    forecast = schema.tidy(forecast)
    with ForecastStore(path, wait) as store:
        return store.add(forecast, overwrite=overwrite)


class ForecastStore:
    """The only code that writes a forecast. Entering it takes the lock."""

    def __init__(self, path: str | os.PathLike[str], wait: Duration | float = 0) -> None:
        self.path = _local(path)
        self._wait = duration_seconds(wait)
        self._lock = filelock.FileLock(self.path.with_name(f".{self.path.name}.lock"))
        self._work = self.path.with_name(f".{self.path.name}.work")
        self._aside = self._work / "old"

    def __enter__(self) -> Self:
        with self._reporting():
            if not Path(self._lock.lock_file).exists() and not self._work.exists():
                schema.read_metadata(self.path)  # so that not even a lock is put beside a stranger's folder
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(timeout=self._wait)
            except filelock.Timeout as error:
                raise TryAgainLater(
                    f"{self.path} is locked: another process is writing to it. Try again when it has "
                    "finished. The lock goes with that process, so there is no file to remove."
                ) from error
            try:
                self._recover()
            except BaseException:
                self._lock.release()
                raise
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def read(self) -> xr.Dataset | None:
        """The committed forecasts, lazily and without dask, or None if there are none."""
        if schema.read_metadata(self.path) is None:
            return None
        return xr.open_dataset(self.path, engine="zarr", consolidated=True, zarr_format=2, cache=False)

    def add(self, forecast: xr.Dataset, *, overwrite: bool = False) -> Written:
        """Add the start times of `forecast` that the store lacks, committing as it goes. See `write`."""
        if not self._lock.is_locked:
            raise StoreError("A ForecastStore is written inside `with ForecastStore(path) as store:`.")
        forecast = schema.tidy(forecast)
        with self._reporting():
            try:
                return self._add(forecast, overwrite)
            finally:
                self._recover()

    def _add(self, forecast: xr.Dataset, overwrite: bool) -> Written:
        stored = self.read()
        if stored is not None and (difference := schema.difference(stored, forecast)):
            if not overwrite:
                raise StoreError(
                    f"{self.path} holds forecasts with {difference}. "
                    "Write to another path, or replace all that is there with --overwrite."
                )
            log.warning("Replacing all %d forecasts in %s.", stored.sizes["init_time"], self.path)
            stored = None
        held = np.empty(0, np.int64) if stored is None else to_numbers(stored.init_time.values)
        wanted = overwrite | ~np.isin(to_numbers(forecast.init_time.values), held)
        summary = Written(int(wanted.sum()), int((~wanted).sum()))
        if stored is not None and summary.skipped:
            _report_skipped(stored, forecast, summary.skipped)
        if not summary.added:
            return summary

        files = schema.empty_store(forecast) if stored is None else {}
        metadata = (
            schema.read_metadata(self.path) if not files else json.loads(files[schema.INDEX])["metadata"]
        )
        arrays = schema.fields(metadata or {})
        each = sum(4 * forecast[name].size // len(wanted) + 4096 for name in arrays)
        sizes.check_room(summary.added * each, self.path.parent, "The forecast", "Ask for fewer start times")

        stage = self._work / uuid.uuid4().hex  # workers that outlive an earlier run have another name
        stage.mkdir(parents=True)
        draft = _Draft(stage, metadata or {}, forecast, held)
        rounds = staging.rounds(forecast, wanted, arrays, stage)
        with progress.bar("Forecasting", summary.added) as update, closing(rounds):
            done = 0
            for pieces in rounds:
                self._commit(draft, pieces, files)
                files, done = {}, done + len({piece.start for piece in pieces})
                update(completed=done)
                if done < summary.added:
                    log.info("Committed %d of %d start times.", done, summary.added)
        return summary

    def _commit(self, draft: "_Draft", pieces: list[staging.Piece], files: dict[str, bytes]) -> None:
        if not files and min(piece.start for piece in pieces) > draft.held[-1]:
            draft.fill(self.path, pieces, len(draft.held))
            return
        twin = draft.stage / "twin"
        twin.mkdir()
        for key, content in files.items():
            (twin / key).parent.mkdir(exist_ok=True)
            folders.put(twin / key, content)
        if not files:
            draft.link(self.path, twin, pieces)
        draft.fill(twin, pieces, 0)
        for folder, _, _ in os.walk(twin):
            folders.sync(Path(folder))
        if self.path.exists():
            folders.swap(twin, self.path, self._aside)
        else:
            folders.move(twin, self.path)
            folders.sync(self.path.parent)

    def _recover(self) -> None:
        """Undo what an unfinished write left."""
        if not self._work.exists():
            return
        if self._aside.exists() and not self.path.exists():
            folders.move(self._aside, self.path)
        if metadata := schema.read_metadata(self.path):
            _mirror(self.path, metadata, self._work)
        shutil.rmtree(self._work, ignore_errors=True)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"Could not finish writing {self.path}: {error}. The forecasts in it are whole. "
                "Once the cause is mended, the same command goes on from there."
            ) from error


class _Draft:
    """The next state of a store: its metadata and its start times, and the steps that put them on disk."""

    def __init__(
        self, stage: Path, metadata: schema.Metadata, forecast: xr.Dataset, held: np.ndarray
    ) -> None:
        self.stage, self.held = stage, held
        self._metadata = copy.deepcopy(metadata)
        self._arrays = schema.growing(metadata)
        self._like, self._leads = forecast.init_time.values[:1], forecast.lead_time.variable

    def link(self, store: Path, twin: Path, pieces: list[staging.Piece]) -> None:
        """Link all of `store` into `twin`, with each chunk in the slot that it has once `pieces` are in."""
        slots = np.searchsorted(self._with(pieces), self.held).tolist()
        fields = schema.fields(self._metadata)
        shutil.copytree(
            store,
            twin,
            symlinks=True,
            ignore=lambda folder, _: list(fields) if Path(folder) == store else [],
            copy_function=folders.link,
            dirs_exist_ok=True,
        )
        _replace(twin / archives.ORDER_FILE, (store / archives.ORDER_FILE).read_bytes(), self.stage)
        for name, array in fields.items():
            (twin / name).mkdir()
            shutil.copymode(store / name, twin / name)
            for entry in os.scandir(store / name):
                parts = entry.name.split(".")
                if len(parts) == len(array.chunks) and all(map(str.isdecimal, parts)):
                    slot = int(parts.pop(array.axis))
                    if slot < len(slots):  # later ones are left over from a write that never committed
                        folders.link(entry.path, f"{twin}/{name}/{array.key(slots[slot], tuple(parts))}")
                else:
                    folders.link(entry.path, f"{twin}/{name}/{entry.name}")

    def fill(self, root: Path, pieces: list[staging.Piece], first: int) -> None:
        """Move `pieces` into their slots under `root`, write the times from slot `first` on, and commit."""
        starts = self._with(pieces)
        slots = np.searchsorted(starts, [piece.start for piece in pieces]).tolist()
        for piece, slot in zip(pieces, slots, strict=True):
            key = self._arrays[piece.array].key(slot, piece.rest)
            folders.move(f"{self.stage}/{piece.file}", f"{root}/{piece.array}/{key}")
        for name in ("init_time", "valid_time"):
            array = self._arrays[name]
            rows = array.chunks[0]
            for number in range(first // rows, -(-len(starts) // rows)):
                values = starts[number * rows : (number + 1) * rows]
                if name == "valid_time":
                    values = to_numbers(valid_times(from_numbers(values, self._like), self._leads))
                key = array.key(number, (0,) * (values.ndim - 1))
                _replace(root / name / key, array.encode(values), self.stage)
        for name, array in self._arrays.items():
            folders.sync(root / name)
            self._metadata[f"{name}/.zarray"]["shape"][array.axis] = len(starts)
        index = {"metadata": self._metadata, "zarr_consolidated_format": 1}
        _replace(root / schema.INDEX, json.dumps(index).encode(), self.stage)
        folders.sync(root)
        self.held = starts
        _mirror(root, self._metadata, self.stage)

    def _with(self, pieces: list[staging.Piece]) -> np.ndarray:
        return np.union1d(self.held, [piece.start for piece in pieces])


def _replace(path: Path, content: bytes, scratch: Path) -> None:
    source = scratch / uuid.uuid4().hex
    folders.put(source, content)
    folders.move(source, path)


def _mirror(root: Path, metadata: schema.Metadata, scratch: Path) -> None:
    """Bring each array's own metadata up to the commit, for readers that ignore the consolidated copy."""
    for name in schema.growing(metadata):
        path, spec = root / name / ".zarray", metadata[f"{name}/.zarray"]
        if json.loads(path.read_bytes())["shape"] != spec["shape"]:
            _replace(path, json.dumps(spec).encode(), scratch)


def _report_skipped(stored: xr.Dataset, forecast: xr.Dataset, count: int) -> None:
    before, now = stored.attrs.get("source"), forecast.attrs.get("source")
    what = f"{count} start times are" if count > 1 else "1 start time is"
    if count == 1 == forecast.sizes["init_time"]:
        what = f"The forecast from {label(forecast.init_time.values[0])} is"
    if before == now:
        log.info("%s in the store already, and kept.", what)
    else:
        log.warning(
            "%s in the store already, and kept, though the store was begun from %s and this input is %s. "
            "Use --overwrite to replace.",
            *(what, before, now),
        )


def _local(path: str | os.PathLike[str]) -> Path:
    """The store's real path, so that every way of naming it meets the same lock."""
    refusal = (
        f"{path} is not on a plain file system. A forecast store needs locks and atomic renames, which "
        "object stores lack. Write to a local or shared disk, then copy the store."
    )
    # pathlib squeezes `s3://bucket` into `s3:/bucket`.
    scheme, found, _ = os.fspath(path).partition(":/")
    if found and len(scheme) > 1 and "/" not in scheme:
        raise StoreError(refusal)
    real = Path(path).expanduser().resolve()
    if not real.name or real == Path.cwd():
        raise StoreError(f"{str(path)!r} cannot be replaced by a store. Name a new folder: forecast.zarr.")
    mounts = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
    mount = max(mounts, key=lambda mount: len(mount.mountpoint), default=None)
    if mount and any(name in f"{mount.device} {mount.fstype}" for name in _BUCKET_MOUNTS):
        raise StoreError(refusal)
    return real
