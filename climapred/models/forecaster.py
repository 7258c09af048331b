"""What every model can do, baseline or network."""

import os
from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from climapred.grid import Grid
from climapred.task import Task


@runtime_checkable
class Forecaster(Protocol):
    """History in, forecast out, in physical units. A forecaster can be pickled, to reach dask workers."""

    @property
    def name(self) -> str: ...

    @property
    def task(self) -> Task: ...

    @property
    def grid(self) -> Grid: ...

    @property
    def calendar(self) -> str: ...

    @property
    def attrs(self) -> Mapping[str, Mapping[str, str]]:
        """`units`, `long_name` and `standard_name` of each of the task's channels, where known."""

    @property
    def record(self) -> Mapping[str, Any]:
        """How it was trained. `train` and `val` are periods, and `curve` is a list of dicts."""

    @property
    def identity(self) -> str:
        """A digest of all that decides its forecasts. Saving and loading keep it."""

    def to(self, device: str = "auto", precision: str = "auto") -> "Forecaster":
        """The same model, running on `device` in `precision`."""

    def predict(
        self, history: np.ndarray, starts: np.ndarray, steps: int, members: int | None = None, seed: int = 0
    ) -> np.ndarray:
        """Forecast `steps` frames, rolling out past the horizon.

        `history` is `(batch, task.history, task.channels, y, x)`, NaN where missing, and `starts` holds
        the times of its last frames. The result is float32, `(batch, steps, [members], task.variables,
        y, x)`. A member depends on the seed, its start time and its number, and never on the batch.
        """

    def check(self, steps: int, members: int | None = None) -> None:
        """Refuse, before any work, a forecast that this model cannot make."""

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write one safetensors file."""
