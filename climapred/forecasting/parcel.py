"""A model on its way to the processes that run it."""

import ctypes
import math
import pickle
import platform
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import cloudpickle
import numpy as np

from climapred.models.forecaster import Forecaster

# One prediction at a time in a process, on all its cores. Dask's other threads read and write meanwhile.
_turn = threading.Lock()
MAX_LANES = 8  # more would queue for the interpreter
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these options


class Parcel:
    """A model that is packed once, and unpacked only where it is run: a scheduler never needs torch."""

    def __init__(self, model: Forecaster | bytes, device: str, precision: str, small: bool = False) -> None:
        self._model = model
        self._placement = (device, precision)
        self._small = small
        self._ready: Forecaster | None = None
        self._lanes: Executor | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        packed = self._model if isinstance(self._model, bytes) else cloudpickle.dumps(self._model)
        return Parcel, (packed, *self._placement)

    def open(self) -> Forecaster:
        """The model, on its device."""
        if self._ready is None:
            model = pickle.loads(self._model) if isinstance(self._model, bytes) else self._model
            self._ready = model.to(*self._placement)
            _settle_on_worker()
        return self._ready

    def predict(self, history: np.ndarray, starts: np.ndarray, *options: Any) -> np.ndarray:
        """As `Forecaster.predict`, in turn with the other threads of this process."""
        if lanes := self._lanes:
            return lanes.submit(self.open().predict, history, starts, *options).result()
        with _turn:
            return self.open().predict(history, starts, *options)

    @contextmanager
    def threads(self, batches: int) -> Iterator[tuple[Executor, int]]:
        """A pool for dask to run `batches` on in this process, and how many it predicts at once.

        On a small grid a network's operations are too brief to share among cores. Whole batches side by side,
        each on its own cores, are faster.
        """
        cores = _cpu_threads(self.open(), self._placement[0]) if self._small else 1
        lanes = cores // math.ceil(cores / min(batches, MAX_LANES))
        if lanes == 1:
            with ThreadPoolExecutor(2, "climapred") as pool:
                yield pool, 1
            return
        import torch

        def join() -> None:
            torch.get_num_threads()  # torch would otherwise set this thread's count again, on first use
            torch.set_num_threads(cores // lanes)

        try:
            # Each thread that runs the network keeps a heap for it, so only the lanes ever do.
            with (
                ThreadPoolExecutor(lanes, "climapred-lane", join) as self._lanes,
                ThreadPoolExecutor(lanes + 1, "climapred") as pool,
            ):
                yield pool, lanes
        finally:
            self._lanes = None
            torch.set_num_threads(cores)


def _cpu_threads(model: Forecaster, device: str) -> int:
    """Torch's threads, if this is one of our own models, which threads can share, and runs on the CPU."""
    if "torch" not in sys.modules:
        return 1
    import torch

    from climapred.models.model import Model
    from climapred.nn.hardware import Hardware

    ours = isinstance(model, Model) and Hardware.choose(device).device.type == "cpu"
    return torch.get_num_threads() if ours else 1


def _settle_on_worker() -> None:
    """Suit a dask worker that has its own process to running a network."""
    if "distributed" not in sys.modules or "torch" not in sys.modules:
        return
    try:
        worker = sys.modules["distributed"].get_worker()
    except ValueError:
        return
    if worker.address.startswith("inproc"):
        return
    sys.modules["torch"].set_num_threads(worker.state.nthreads)
    # Dask tells glibc to hand freed memory back at once, so every layer's output would be mapped afresh.
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((_MMAP_THRESHOLD, 32 << 20), (_TRIM_THRESHOLD, 256 << 20)):
            ctypes.CDLL(None).mallopt(option, size)
