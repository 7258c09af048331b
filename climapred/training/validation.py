"""A model's errors on held windows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from climapred.models.baselines import Block
from climapred.models.core import Core
from climapred.nn.hardware import Hardware
from climapred.training.material import Material
from climapred.training.samples import Sample

MOST_WINDOWS = 256
FLOOR = 1e-10  # of a standardised squared error; below it a forecast is perfect but for rounding


@dataclass(frozen=True)
class Examiner:
    """Runs models over one sample."""

    sample: Sample
    areas: Tensor
    hardware: Hardware

    @classmethod
    def of(
        cls, material: Material, split: np.ndarray, hardware: Hardware, count: int, ahead: int | None = None
    ) -> Self:
        areas = torch.tensor(material.record.grid.weights, dtype=torch.float32, device=hardware.device)
        return cls(Sample(material, split, count, ahead), areas, hardware)

    def batch_size(self, core: Core) -> int:
        frames = self.sample.places.shape[1]
        return self.hardware.micro_batch(core, frames * core.seen.numel())

    @torch.no_grad()
    def misses(self, core: Core, size: int | None = None) -> Iterator[tuple[Tensor, Block]]:
        """For each batch, the errors (NaN where there is no truth) and the forecast behind them."""
        for batch in self.sample.batches(core.eval(), size or self.batch_size(core)):
            with self.hardware.autocast():
                block = core(batch.history, batch.clock, batch.future.shape[1])
            known = batch.future.isfinite() & core.seen
            yield (core.bounded(block.mean) - batch.future).where(known, torch.nan), block

    def squares(self, core: Core) -> Tensor:
        """The mean squared error of each cell, `(lead, channel, y, x)`. Missing truth adds none."""
        total = sum(self._squared(miss, block) for miss, block in self.misses(core))
        return torch.as_tensor(total) / len(self.sample)

    def mse(self, core: Core) -> Tensor:
        return self.pooled(self.squares(core))

    def pooled(self, squares: Tensor) -> Tensor:
        """The area-weighted mean, `(lead, channel)`."""
        return (squares * self.areas).mean((2, 3)).clamp(min=FLOOR)

    @staticmethod
    def _squared(miss: Tensor, block: Block) -> Tensor:
        # A forecast that has blown up must not pass for one without errors.
        return miss.square().nan_to_num(0).where(block.mean.isfinite(), torch.inf).sum(0)


@dataclass(frozen=True)
class Comparison:
    """`scores` holds each baseline's validation MSE as a share of persistence's, which is `reference`."""

    held: Examiner
    reference: Tensor
    scores: dict[str, float]

    @classmethod
    def of(
        cls, material: Material, baselines: dict[str, Core], hardware: Hardware, count: int, ahead: int
    ) -> Self:
        """Compare on at most `count` windows, out to `ahead` leads or as far as the period allows."""
        while ahead > material.task.horizon and len(material.starts(material.val, ahead)) < 4:
            ahead -= 1
        held = Examiner.of(material, material.val, hardware, count, ahead)
        errors = {name: held.mse(core) for name, core in baselines.items()}
        reference = errors["persistence"]
        return cls(
            held, reference, {name: relative(errors[name], reference, baselines[name]) for name in errors}
        )

    def judge(self, core: Core) -> float:
        return relative(self.held.mse(core), self.reference, core)


def by_block(mse: Tensor, horizon: int) -> Tensor:
    """`(lead, channel)` with each lead's value replaced by the mean of its horizon-long block."""
    return torch.cat([block.mean(0).expand_as(block) for block in mse.split(horizon)])


def relative(mse: Tensor, reference: Tensor, core: Core) -> float:
    """What models are chosen by: MSE as a share of the reference's, averaged over variables."""
    return float((mse / by_block(reference, core.task.horizon))[:, : len(core.task.variables)].mean())
