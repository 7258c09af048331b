"""All the tensors of a model, built from a description that JSON can hold."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from climapred.data.climatology import Cycles
from climapred.grid import Grid
from climapred.models import custom, forcings
from climapred.models.baselines import Baseline, Block
from climapred.models.fading import Fading
from climapred.models.wrappers import Canvas, Corrected, Plain
from climapred.nn import PredFormer, SimVP
from climapred.nn.layers import Shape
from climapred.nn.stem import Builder
from climapred.task import Task

NETWORKS = {"predformer": PredFormer, "simvp": SimVP}


@dataclass(frozen=True)
class Architecture:
    """A baseline alone, a network alone (the papers' plain recipe), or a network that corrects a baseline."""

    cycles: Cycles
    baseline: str | None = None
    tile: int = 1
    network: str | None = None
    options: dict[str, Any] = field(default_factory=dict)  # of the network
    wrapping: dict[str, Any] = field(default_factory=dict)  # of `Corrected`

    @classmethod
    def read(cls, saved: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        return replace(cls(**saved), cycles=Cycles(**saved["cycles"]))


class Core(nn.Module):
    """Standardises, rolls out block by block, and keeps each variable within its bounds."""

    mean: Tensor
    std: Tensor
    low: Tensor
    high: Tensor
    seen: Tensor

    def __init__(
        self, architecture: Architecture, task: Task, grid: Grid, source: custom.Source | None = None
    ) -> None:
        super().__init__()
        self.architecture, self.task = architecture, task
        for name in ("mean", "std", "low", "high"):
            self.register_buffer(name, torch.ones(len(task.channels), 1, 1))
        self.register_buffer("seen", torch.ones(len(task.channels), *grid.shape, dtype=torch.bool))
        self.stepper = _stepper(architecture, task, grid, source)
        learns = architecture.baseline == "linear" or isinstance(self.stepper, Corrected)
        self.fading = Fading(task.horizon, len(task.channels)) if learns else None

    def standardise(self, values: Tensor) -> Tensor:
        return (values.to(self.mean) - self.mean) / self.std

    def physical(self, values: Tensor) -> Tensor:
        """The inverse of `standardise`, with NaN in the cells that training never saw."""
        return (values * self.std + self.mean).clamp(self.low, self.high).where(self.seen, torch.nan)

    def bounded(self, values: Tensor) -> Tensor:
        return values.clamp((self.low - self.mean) / self.std, (self.high - self.mean) / self.std)

    @property
    def baseline(self) -> Baseline:
        return next(part for part in self.stepper.modules() if isinstance(part, Baseline))

    def normal(self, clock: Tensor, steps: int) -> Tensor:
        """The standardised climatology at each lead."""
        return self.baseline.normal(clock[:, self.task.history : self.task.history + steps])

    def calls(self, steps: int) -> int:
        """How many blocks cover `steps` frames."""
        return -(-steps // self.stepper.block)

    def clock(self, starts: np.ndarray, steps: int) -> Tensor:
        ahead = self.calls(steps) * self.stepper.block
        clock = forcings.clock(self.task, self.architecture.cycles, starts, ahead)
        return clock.to(self.mean.device, non_blocking=self.mean.is_cuda)

    def forward(
        self, history: Tensor, clock: Tensor, steps: int, noise: Tensor | None = None, shift: int = 0
    ) -> Block:
        """Forecast `steps` standardised frames, not yet bounded. The spread covers the first block only.

        With `noise`, `(member, call, pattern)`, the history is that of one start and members fill the batch.
        """
        count, block = self.task.history, self.stepper.block
        blocks: list[Block] = []
        for call in range(self.calls(steps)):
            if blocks:
                latest = self.bounded(blocks[-1].mean).where(self.seen, torch.nan)
                latest = self.fading.fenced(latest) if self.fading else latest
                history = torch.cat([history.expand(len(latest), -1, -1, -1, -1), latest], 1)[:, -count:]
            window = clock[:, call * block : (call + 1) * block + count].expand(len(history), -1, -1)
            mean, spread = self.stepper(history, window, shift)
            if noise is not None:
                with torch.autocast(noise.device.type, enabled=False):
                    mean = mean + spread * torch.tensordot(
                        noise[:, call], self.stepper.get_buffer("patterns").float(), 1
                    )
            blocks.append(Block(mean, spread))
        mean = torch.cat([block.mean for block in blocks], 1)[:, :steps]
        # Members keep their anomalies: it is their mean that fades, by itself.
        if self.fading and steps > block and noise is None and not self.training:
            mean = self.fading(mean, self.normal(clock, steps))
        return Block(mean, blocks[0].spread)


def _stepper(
    architecture: Architecture, task: Task, grid: Grid, source: custom.Source | None
) -> Baseline | Plain | Corrected:
    options = architecture.options
    multiple = options.get("patch", 4)
    build: Builder = functools.partial(_network, architecture)
    if source is not None:
        multiple = 1 if isinstance(source, nn.Module) else custom.MULTIPLE
        build = functools.partial(custom.Custom, source, headed=architecture.baseline is not None)
    elif architecture.network == "simvp":
        multiple = 2 ** (options.get("spatial_layers", 2) // 2)
    multiple *= 2 if architecture.wrapping.get("stem") else 1
    canvas = Canvas(grid, max(1, multiple))
    if architecture.baseline is None:
        return Plain(task, canvas, build)
    terms = architecture.cycles.basis(np.zeros(1, int)).shape[-1]
    baseline = Baseline(architecture.baseline, task, grid, terms, architecture.tile)
    if architecture.network is None:
        return baseline
    return Corrected(baseline, task, grid, architecture.cycles, canvas, build, **architecture.wrapping)


def _network(architecture: Architecture, shape: Shape, outputs: int) -> nn.Module:
    return NETWORKS[str(architecture.network)](shape, out_channels=outputs, **architecture.options)
