"""More weather than a short record holds, so that a network cannot learn it by heart."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from climapred.models.core import Core
from climapred.training.material import Material
from climapred.training.samples import Feed

EPOCHS = 36  # varied windows never repeat, so validation error falls for longer

_FEW_WINDOWS, _FEW_VALUES = 50, 100_000
_BLEND, _SCALE, _OFFSET, _CYCLE = 0.6, 0.3, 0.6, 0.5  # standard deviations


def needed(material: Material) -> bool:
    """Whether the record has few windows that do not overlap. A large grid makes up for them in space."""
    task = material.task
    windows = material.train.sum() / (task.history + task.horizon)
    return bool(windows < min(_FEW_WINDOWS, _FEW_VALUES / material.record.grid.weights.size))


class Varied:
    """Another feed's windows, with their anomalies blended, scaled and offset, and their cycle stretched."""

    def __init__(self, feed: Feed, baseline: Core) -> None:
        self.feed, self.starts, self.baseline = feed, feed.starts, baseline

    def epoch(self, size: int, seed: list[int]) -> Iterator[tuple[np.ndarray, Tensor]]:
        for number, (times, values) in enumerate(self.feed.epoch(size, seed)):
            yield times, self._varied(times, values, np.random.default_rng([*seed, number, 3]))

    def _varied(self, times: np.ndarray, values: Tensor, rng: np.random.Generator) -> Tensor:
        core = self.baseline
        count, frames, channels = values.shape[:3]
        normal = core.baseline.normal(core.clock(times, frames - core.task.history)[:, :frames])
        anomaly = core.standardise(values) - normal
        known = anomaly.nan_to_num(0, 0, 0)

        def dice(spread: float, each: int = 1) -> Tensor:
            return torch.from_numpy(rng.normal(0, spread, (count, 1, each, 1, 1))).float().to(normal.device)

        blend = dice(_BLEND)
        anomaly = (anomaly + blend * known.roll(1, 0)) * (1 + blend**2).rsqrt() * dice(_SCALE).exp()
        anomaly += dice(_OFFSET, channels) * known.square().mean((0, 1, 3, 4), keepdim=True).sqrt()
        anomaly += dice(_CYCLE) * (normal - normal.mean(1, keepdim=True))
        return core.physical(normal + anomaly)
