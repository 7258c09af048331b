"""Break writers in every way, and check the store with plain xarray after each break.

The tests run a few trials of each kind; `pipelines/measure_operations.py` runs them in full.
Writers are forked from this process, so a trial costs no start-up.
"""

import errno
import gc
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import distributed
import numpy as np
import xarray as xr

from climapred import cluster
from climapred.data import sizes
from climapred.errors import ClimapredError, StoreError
from climapred.forecasting import batching, folders, rollout, staging
from climapred.forecasting.store import write
from tests.forecasting.models import Drift, Logged, held, read
from tests.records import weather

DATA = weather(120)
# What is there, what is written, and whether it may overwrite.
CHANGES = {
    "create": ([], [10, 11], False),
    "append": ([10, 11], [11, 12, 13], False),
    "fill in": ([10, 13], [9, 11, 14], False),
    "fill in, without exchange": ([10, 13], [11], False),
    "overwrite": ([10, 11, 12], [11], True),
}
_EVENTS = ("os.rename", "os.link", "os.mkdir", "os.remove", "os.rmdir", "os.chmod", "fsync")
_fork = multiprocessing.get_context("fork")


def made(starts, batch=64):
    with mock.patch.object(batching, "BATCH_SAMPLES", batch):
        return rollout.forecast(DATA, Drift.on(DATA), init=DATA.time.values[list(starts)])


def started(work, *arguments):
    """Run `work` in a child whose exit status is that of the command line."""

    def child():
        gc.disable()  # a collection would copy every page that is shared with the parent
        try:
            os._exit(work(*arguments) or 0)
        except ClimapredError as error:
            os._exit(error.exit_status)

    process = _fork.Process(target=child)
    process.start()
    return process


def finished(process):
    process.join(60)
    process.kill()
    return process.exitcode


def fresh(folder, starts=()):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if starts:
        write(made(starts), folder / "f.zarr")
    return folder / "f.zarr"


def check_next_run(path, forecast, expected):
    """The next run completes, for readers of either kind of metadata, and leaves no litter."""
    write(forecast, path, wait=0)
    assert held(path, DATA) == expected
    assert read(path, chunks=None, consolidated=False).sizes["init_time"] == len(expected)
    assert {entry.name for entry in path.parent.iterdir()} == {path.name, f".{path.name}.lock"}


def _write_until(point, fault, forecast, path, overwrite, exchange):
    """Write, with `fault` at the `point`th change to the file system. Returns the count if it never comes."""
    count, fsync = 0, os.fsync

    def hook(event, arguments):
        nonlocal count
        if event in _EVENTS or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            count += 1
            if fault == "death" and count == point:
                os._exit(9)
            if fault == "error" and count == point:
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            if fault == "full disk" and count >= point and event not in ("os.remove", "os.rmdir"):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    # Python's own audit events see every write, whichever code makes it.
    sys.addaudithook(hook)
    os.fsync = lambda descriptor: (sys.audit("fsync"), fsync(descriptor))
    if not exchange:
        folders._exchange = lambda *_: False
    write(forecast, path, overwrite=overwrite)
    return count if fault is None else 0


def break_every_write(folder, change, fault, sample=None, seed=0):
    """Put `fault` at each write of `change`, or at a `sample` of them. Returns the number of trials."""
    before, added, overwrite = CHANGES[change]
    after, forecast = sorted({*before, *added}), made(added)
    exchange = "without exchange" not in change
    original, path = fresh(folder / "original", before), folder / "trial" / "f.zarr"
    write(forecast, fresh(folder / "warm"))

    def trial(point, fault):
        shutil.rmtree(path.parent, ignore_errors=True)
        shutil.copytree(original.parent, path.parent)
        return finished(started(_write_until, point, fault, forecast, path, overwrite, exchange))

    points = np.arange(1, trial(0, None) + 1)
    assert len(points) > 20
    if sample:
        points = np.random.default_rng(seed).choice(points, sample, replace=False)
    for point in points:
        status = trial(point, fault)
        assert status == 9 if fault == "death" else status in (0, 2), (point, status)
        found = held(path, DATA)
        between_renames = not exchange and not path.exists()
        assert found == after or (status != 0 and (found == before or between_renames)), (point, found)
        check_next_run(path, forecast, after)
    return len(points)


def kill_at_random(folder, kills, seed=0):
    """SIGKILL a hindcast of many commits at random moments. Returns how many starts each kill left."""
    rng = np.random.default_rng(seed)
    before, everything = [20, 21], list(range(2, 50))
    forecast = made(everything, batch=2)  # it fills in first, and then appends
    original, path = fresh(folder / "original", before), folder / "trial" / "f.zarr"

    def hindcast():
        staging.ROUND_SECONDS = 0
        write(forecast, path)

    def begin():
        shutil.rmtree(path.parent, ignore_errors=True)
        shutil.copytree(original.parent, path.parent)
        return started(hindcast)

    process, began = begin(), time.perf_counter()
    assert finished(process) == 0
    whole, left = time.perf_counter() - began, []
    while len(left) < kills:
        process = begin()
        time.sleep(rng.uniform(0, whole))
        process.kill()
        if finished(process) != -signal.SIGKILL:  # it had finished
            whole *= 0.95
            continue
        found = held(path, DATA)
        assert set(before) <= set(found)
        check_next_run(path, forecast, everything)
        left.append(len(found))
    return left


def race(folder, rounds, seed=0):
    """Four writers at once on a store that is not there yet, with start times that overlap and interleave."""
    rng = np.random.default_rng(seed)
    for _ in range(rounds):
        path = fresh(folder)
        shares = [sorted(rng.choice(np.arange(2, 14), 4, replace=False).tolist()) for _ in range(4)]
        forecasts = [made(share) for share in shares]
        writers = [started(lambda f=f, path=path: 100 + write(f, path, wait=50).added) for f in forecasts]
        added = [finished(writer) - 100 for writer in writers]
        expected = sorted({start for share in shares for start in share})
        assert min(added) >= 0 and sum(added) == len(expected)  # each start was written exactly once
        check_next_run(path, forecasts[0], expected)


def cut_writes_short(folder, largest):
    """The kernel stops every file at `largest` bytes, leaving half-written files as a full disk does."""
    path, forecast = fresh(folder, [10]), made([11, 12])

    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest, largest))
        write(forecast, path)

    assert finished(started(limited)) == 2
    assert held(path, DATA) == [10]
    check_next_run(path, forecast, [10, 11, 12])


def fill_small_disk(folder):
    """On a file system of at most 64 MB, write with ever more room until it fits. Returns the refusals."""
    assert shutil.disk_usage(folder).total <= 64 * 2**20, "this fills the file system; give a small one"
    ballast, forecast = folder / "ballast", made([9, 11, 12])
    for room in range(1000):
        path = fresh(folder / "store", [10])
        ballast.write_bytes(bytes(shutil.disk_usage(folder).free - 4096 * room))
        # As when the disk fills up after the job has checked it.
        with mock.patch.object(sizes, "check_room"), suppress(StoreError):
            write(forecast, path)
        ballast.unlink()
        found = held(path, DATA)
        assert found in ([10], [9, 10, 11, 12])
        check_next_run(path, forecast, [9, 10, 11, 12])
        if len(found) > 1:
            return room
    raise AssertionError("the forecast never fitted")


class Doomed(Logged):
    """Kills the first worker that reaches the middle of the hindcast."""

    def predict(self, history, starts, *options):
        if DATA.time.values[60] in starts:
            with suppress(FileExistsError):
                (self.record["log"].parent / "killed").touch(exist_ok=False)
                assert distributed.get_worker()
                os.kill(os.getpid(), signal.SIGKILL)
        return super().predict(history, starts, *options)


def kill_a_worker(folder):
    """A hindcast on the active cluster, one of whose workers dies. Returns the unpackings by process."""
    assert cluster.active_client()
    path, log = fresh(folder), Path(folder, "log")
    log.mkdir()
    with mock.patch.object(batching, "BATCH_SAMPLES", 4), mock.patch.object(staging, "ROUND_SECONDS", 0):
        write(rollout.forecast(DATA, Doomed.on(DATA, record={"log": log}), init="2020", members=2), path)
    assert (folder / "killed").exists()
    alone = rollout.forecast(DATA, Drift.on(DATA), init="2020", members=2).compute(scheduler="synchronous")
    xr.testing.assert_equal(read(path, chunks=None), alone)
    return [len(file.read_text().split()) for file in log.iterdir()]
