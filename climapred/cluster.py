"""Where dask computes: its own threads, a new cluster on this machine, or one that is already running."""

import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from climapred import limits
from climapred.errors import ClimapredError, SettingsError, TryAgainLater

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"  # whoever can reach a dask scheduler can run code on it
CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 120
MAX_WORKERS = 1_024


@contextmanager
def engine(workers: int | None = None, scheduler: str | None = None, device: str = "auto") -> Iterator[None]:
    """Compute on `workers` new processes, or on the cluster at the address `scheduler`.

    With neither, dask uses the active client if there is one, and its own threads if not.
    New workers share out the cores, and each GPU gets one worker. Pass `device="cpu"` for work that
    needs no GPU, so that the number of GPUs does not cap the number of workers.

    Examples
    --------
    >>> with engine(workers=4):
    ...     cp.write(cp.forecast(data, model, init="2020"), "hindcast.zarr")
    """
    import dask.threaded

    if workers is None and scheduler is None:
        # Unless a scheduler is named, dask imports distributed to look for a client, which is slow.
        undecided = "distributed" not in sys.modules and not dask.config.get("scheduler", None)
        with dask.config.set({"scheduler": dask.threaded.get} if undecided else {}):
            yield
        return
    if workers is not None and scheduler is not None:
        raise SettingsError("workers starts a new cluster and scheduler joins a running one. Give only one.")
    if workers is not None:
        limits.check_count("workers", workers, MAX_WORKERS)

    import distributed

    with ExitStack() as stack:
        if workers is None:
            client = stack.enter_context(_connect(str(scheduler)))
        else:
            specs = worker_specs(workers, gpus() if device.startswith(("auto", "cuda")) else [])
            # Numerical libraries size their thread pools when first imported, before any task runs.
            pools = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
            threads = {f"distributed.nanny.pre-spawn-environ.{name}": specs[0]["nthreads"] for name in pools}
            stack.enter_context(_own_environment())
            stack.enter_context(dask.config.set(threads))
            place = {"host": LOOPBACK, "port": 0, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
            cluster = distributed.SpecCluster(
                workers={index: {"cls": distributed.Nanny, "options": s} for index, s in enumerate(specs)},
                scheduler={"cls": distributed.Scheduler, "options": place},
                silence_logs=logging.ERROR,
            )
            client = stack.enter_context(distributed.Client(stack.enter_context(cluster)))
        try:
            client.wait_for_workers(1 if workers is None else len(specs), timeout=WORKER_WAIT_SECONDS)
        except TimeoutError as error:
            raise TryAgainLater(
                f"No dask worker joined {client.scheduler.address} in {WORKER_WAIT_SECONDS} s. Start some."
            ) from error
        log.info("Computing on %d dask workers.", len(client.nthreads()))
        try:
            yield
        except distributed.KilledWorker as error:
            raise ClimapredError(
                "Worker after worker died on the same task, most likely for lack of memory. "
                "Use fewer workers, so that each has more."
            ) from error


def worker_specs(workers: int, devices: list[str]) -> list[dict[str, Any]]:
    """The options of each local worker: a share of the cores and memory, and one of the GPUs `devices`."""
    from dask.system import CPU_COUNT
    from distributed.system import MEMORY_LIMIT

    room, what = (len(devices), "GPUs") if devices else (max(CPU_COUNT, 2), "cores")
    if workers > room:
        log.warning("Starting %d workers, not %d: there are no more %s.", room, workers, what)
        workers = room
    return [
        {
            "host": LOOPBACK,
            "dashboard": False,
            "dashboard_address": f"{LOOPBACK}:0",
            "nthreads": max(1, CPU_COUNT // workers),
            "memory_limit": MEMORY_LIMIT // workers,
            "silence_logs": logging.ERROR,
            "env": {"CUDA_VISIBLE_DEVICES": devices[index]} if devices else {},
        }
        for index in range(workers)
    ]


def gpus() -> list[str]:
    """The NVIDIA GPUs that this process may use, as `CUDA_VISIBLE_DEVICES` names them."""
    if not shutil.which("nvidia-smi"):
        return []
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        names = os.environ["CUDA_VISIBLE_DEVICES"].replace(",", " ").split()
        return names[: names.index("-1")] if "-1" in names else names
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    found = subprocess.run(query, capture_output=True, text=True, check=False)
    return found.stdout.split() if found.returncode == 0 else []


def active_client() -> Any:
    """The dask.distributed client that dask would compute on now, or None."""
    if "distributed" not in sys.modules:  # and so there is none; importing it takes a while
        return None
    from dask.base import get_scheduler

    owner = getattr(get_scheduler(), "__self__", None)
    return owner if isinstance(owner, sys.modules["distributed"].Client) else None


def _connect(address: str) -> Any:
    import distributed

    try:
        distributed.comm.get_address_host_port(address, strict=False)
        return distributed.Client(address, timeout=CONNECT_SECONDS)
    except ValueError as error:
        raise SettingsError(f"{address!r} is not a scheduler's address. Write tcp://HOST:PORT.") from error
    except OSError as error:
        raise TryAgainLater(
            f"No dask scheduler answered at {address} in {CONNECT_SECONDS} s. "
            "Check the address, and that `dask scheduler` is running."
        ) from error


@contextmanager
def _own_environment() -> Iterator[None]:
    """Dask passes settings to workers through this process's environment, and leaves them there."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in set(os.environ) - set(before):
            del os.environ[name]
        os.environ.update(before)
