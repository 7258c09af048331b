"""A model on its way to the processes that run it."""

import pickle
import sys
import threading
from typing import Any

import cloudpickle
import numpy as np

from climapred.models.forecaster import Forecaster

# One prediction at a time in a process, on all its cores. Dask's other threads read and write meanwhile.
_turn = threading.Lock()


class Parcel:
    """A model that is packed once, and unpacked only where it is run: a scheduler never needs torch."""

    def __init__(self, model: Forecaster | bytes, device: str, precision: str) -> None:
        self._model = model
        self._placement = (device, precision)
        self._ready: Forecaster | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        packed = self._model if isinstance(self._model, bytes) else cloudpickle.dumps(self._model)
        return Parcel, (packed, *self._placement)

    def open(self) -> Forecaster:
        """The model, on its device."""
        if self._ready is None:
            model = pickle.loads(self._model) if isinstance(self._model, bytes) else self._model
            self._ready = model.to(*self._placement)
            _use_worker_threads()
        return self._ready

    def predict(self, history: np.ndarray, starts: np.ndarray, *options: Any) -> np.ndarray:
        """As `Forecaster.predict`, in turn with the other threads of this process."""
        with _turn:
            return self.open().predict(history, starts, *options)


def _use_worker_threads() -> None:
    """On a dask worker that has its own process, give torch as many threads as the worker was given."""
    if "distributed" not in sys.modules or "torch" not in sys.modules:
        return
    try:
        worker = sys.modules["distributed"].get_worker()
    except ValueError:
        return
    if not worker.address.startswith("inproc"):
        sys.modules["torch"].set_num_threads(worker.state.nthreads)
