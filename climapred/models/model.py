"""The one kind of forecaster that `train` and `load` return."""

import dataclasses
import hashlib
import html
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from climapred import limits
from climapred.errors import ModelError, SettingsError
from climapred.grid import Grid
from climapred.models import tensorfile
from climapred.models.core import Core
from climapred.models.wrappers import Corrected
from climapred.nn.hardware import Hardware
from climapred.task import Task
from climapred.times import to_numbers

FORMAT = tensorfile.Format("model", 1)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted baseline or network. See `Forecaster` for what it does.

    `core` stays on the CPU, so a model can be saved or sent to a worker whatever it runs on.
    """

    name: str
    grid: Grid
    calendar: str
    attrs: Mapping[str, Mapping[str, str]]
    record: Mapping[str, Any]
    core: Core
    device: str = "auto"
    precision: str = "auto"

    @property
    def task(self) -> Task:
        return self.core.task

    @cached_property
    def identity(self) -> str:
        description, tensors = self._contents()
        del description["record"]
        digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
        for _, tensor in sorted(tensors.items()):
            digest.update(tensor.contiguous().numpy().tobytes())
        return digest.hexdigest()[:16]

    def to(self, device: str = "auto", precision: str = "auto") -> Self:
        Hardware.choose(device, precision)
        if (device, precision) == (self.device, self.precision):
            return self
        return dataclasses.replace(self, device=device, precision=precision)

    def check(self, steps: int, members: int | None = None) -> None:
        limits.check_count("The number of lead steps", steps, limits.LEAD_STEPS)
        if members is not None:
            limits.check_count("members", members, limits.MEMBERS)
            if not isinstance(self.core.stepper, Corrected):
                raise ModelError(
                    f"This {self.name} model has learnt no spread, so it cannot make an ensemble. "
                    "Leave out members, or train predformer or simvp with the default recipe."
                )

    @torch.inference_mode()
    def predict(
        self, history: np.ndarray, starts: np.ndarray, steps: int, members: int | None = None, seed: int = 0
    ) -> np.ndarray:
        self.check(steps, members)
        frames = (self.task.history, len(self.task.channels), *self.grid.shape)
        if history.shape != (len(starts), *frames):
            raise ModelError(f"The history has shape {history.shape}, not {(len(starts), *frames)}.")
        core, size, forecast = self._running
        kept = len(self.task.variables)
        result = np.empty((len(starts), steps, members or 1, kept, *self.grid.shape), np.float32)

        def run(part: slice, *noise: Tensor) -> np.ndarray:
            given = torch.tensor(history[part], dtype=torch.float32), core.clock(starts[part], steps)
            return forecast(*given, *noise, steps=steps)[:, :, :kept].cpu().numpy()

        if members is None:
            for first in range(0, len(starts), size):
                result[first : first + size, :, 0] = run(slice(first, first + size))
            return result[:, :, 0]
        # Members share their first call of the network, and within the horizon there is no other.
        size = members if core.calls(steps) == 1 else size
        for index, start in enumerate(to_numbers(starts)):
            noise = self._noise(seed, int(start), members, steps)
            for first in range(0, members, size):
                group = run(slice(index, index + 1), noise[first : first + size])
                result[index, :, first : first + size] = group.swapaxes(0, 1)
        return result

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write one safetensors file. A file that is there already is kept, unless `overwrite` is set."""
        FORMAT.write(path, *self._contents(), overwrite=overwrite)

    def summary(self) -> dict[str, str]:
        """The facts that a person wants to know about this model."""
        task, record = self.task, self.record
        facts = {
            "model": f"{self.name}, {sum(weights.numel() for weights in self.core.parameters()):,} weights",
            "predicts": ", ".join(task.variables),
            "also reads": ", ".join(task.inputs),
            "frames": f"{task.history} in, {task.horizon} out, {task.step} apart",
            "grid": str(self.grid),
            "trained on": record.get("train"),
            "validated on": record.get("val"),
        }
        if record.get("score") is not None:
            others = ", ".join(f"{name} {score:.3f}" for name, score in record["baselines"].items())
            facts["validation MSE"] = f"{record['score']:.3f} of persistence's ({others})"
        return {name: fact for name, fact in facts.items() if fact}

    def __repr__(self) -> str:
        return "\n".join(f"{name:<15} {fact}" for name, fact in self.summary().items())

    def _repr_html_(self) -> str:
        row = '<tr><th>{}</th><td style="text-align: left">{}</td></tr>'
        rows = (row.format(name, html.escape(fact)) for name, fact in self.summary().items())
        return f"<table>{''.join(rows)}</table>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_running"}

    @cached_property
    def _running(self) -> tuple[Core, int, Callable[..., Tensor]]:
        """The core as it is run, how many samples it takes at once, and the function that runs it."""
        hardware = Hardware.choose(self.device, self.precision)
        core = hardware.frozen(self.core)

        def forecast(history: Tensor, clock: Tensor, noise: Tensor | None = None, *, steps: int) -> Tensor:
            return core.physical(core(core.standardise(history), clock, steps, noise).mean)

        size = hardware.micro_batch(core, self.task.history * core.seen.numel())
        return core, size, hardware.inference(core, forecast)

    def _noise(self, seed: int, start: int, members: int, steps: int) -> Tensor:
        if seed < 0:
            raise SettingsError(f"seed is {seed}, but must be 0 or more.")
        shape = (self.core.calls(steps), self.core.architecture.wrapping["patterns"])
        streams = (np.random.default_rng([seed, start % 2**64, member]) for member in range(members))
        return torch.from_numpy(np.stack([stream.standard_normal(shape, np.float32) for stream in streams]))

    def _contents(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        description = {
            "name": self.name,
            "task": dataclasses.asdict(self.task),
            "dims": self.grid.dims,
            "calendar": self.calendar,
            "attrs": self.attrs,
            "architecture": dataclasses.asdict(self.core.architecture),
            "record": self.record,
        }
        axes = {name: getattr(self.grid, name) for name in ("y", "x", "latitude_2d", "longitude_2d")}
        tensors = {f"grid.{name}": torch.tensor(axis) for name, axis in axes.items() if axis is not None}
        return description, tensors | self.core.state_dict(prefix="core.")
