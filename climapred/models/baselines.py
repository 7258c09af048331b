"""Persistence, climatology and linear regression, on standardised `(batch, time, channel, y, x)`."""

from typing import NamedTuple

import torch
from einops import rearrange
from torch import Tensor, nn

from climapred.grid import Grid
from climapred.models import blurs, forcings
from climapred.task import Task

BASELINES = ("persistence", "climatology", "linear")

_REACH = 4
_NEAR = [(y, x) for y in range(-2, 3) for x in range(-2, 3) if y or x]
_FAR = [(y, x) for y in (-_REACH, 0, _REACH) for x in (-_REACH, 0, _REACH) if y or x]


class Block(NamedTuple):
    """The frames that one call predicts, and the standard deviation of their error if that is known."""

    mean: Tensor
    spread: Tensor | None = None


class Baseline(nn.Module):
    """One of `BASELINES`. Each knows the climatology, which also stands in for missing input cells."""

    coefficients: Tensor

    def __init__(self, kind: str, task: Task, grid: Grid, terms: int, tile: int) -> None:
        super().__init__()
        self.kind, self.block = kind, task.horizon
        self.register_buffer("coefficients", torch.zeros(terms, len(task.channels), *grid.shape))
        self.regression = Regression(task, grid, tile) if kind == "linear" else None

    def normal(self, clock: Tensor) -> Tensor:
        """The climatology at every time of the clock."""
        with torch.autocast(clock.device.type, enabled=False):
            return torch.tensordot(forcings.regressors(clock), self.coefficients, 1)

    def split(self, history: Tensor, clock: Tensor) -> tuple[Tensor, Tensor]:
        """The anomalies of the history, and the normal state at every time of the clock."""
        normal = self.normal(clock)
        return (history - normal[:, : history.shape[1]]).nan_to_num(0, 0, 0), normal

    def extend(self, anomaly: Tensor, normal: Tensor) -> Tensor:
        """The forecast that follows from `split`'s results."""
        future = normal[:, -self.block :]
        if self.regression is not None:
            return future + anomaly[:, -1:] + self.regression(anomaly)
        if self.kind == "persistence":
            return (anomaly[:, -1:] + normal[:, -self.block - 1, None]).expand_as(future)
        return future

    def forward(self, history: Tensor, clock: Tensor, shift: int = 0) -> Block:
        with torch.autocast(history.device.type, enabled=False):
            return Block(self.extend(*self.split(history, clock)))


class Regression(nn.Module):
    """The change of a cell's anomaly, from its history, its neighbours and the other variables.

    Cells share coefficients within square tiles, which bounds the model's size on any grid.
    """

    weights: Tensor

    def __init__(self, task: Task, grid: Grid, tile: int) -> None:
        super().__init__()
        self.tile, self.periodic, self.shape = tile, grid.periodic, grid.shape
        self.rows, self.columns = (-(-side // tile) for side in grid.shape)
        channels = len(task.channels)
        terms = task.history + 2 * len(_NEAR) + len(_FAR) + 6 * len(blurs.SCALES) + 2 * (channels - 1)
        self.register_buffer("weights", torch.zeros(channels, self.rows * self.columns, terms, task.horizon))
        self.down, self.across = blurs.Blur(grid.shape[0], False), blurs.Blur(grid.shape[1], grid.periodic)

    def regressors(self, anomaly: Tensor, channel: int) -> list[Tensor]:
        """Each `(batch, y, x)`. Differences, so that a heavy penalty leaves the anomaly in place."""
        last = anomaly[:, -1]
        trend = last - anomaly[:, max(-2, -anomaly.shape[1])]
        own = last[:, channel, None]
        terms = [own, anomaly[:, :, channel].diff(dim=1)]
        terms += [
            field[:, others]
            for field in (last, trend)
            for others in (slice(channel), slice(channel + 1, None))
        ]
        terms += [near - own for near in self._neighbours(own, _NEAR + _FAR)]
        terms += self._neighbours(trend[:, channel, None], _NEAR)
        terms += self._surroundings(torch.cat([own, own - anomaly[:, -3:][:, :1, channel]], 1))
        return [term for group in terms for term in group.unbind(1)]

    def forward(self, anomaly: Tensor) -> Tensor:
        return torch.stack([self._change(anomaly, channel) for channel in range(len(self.weights))], 2)

    def _change(self, anomaly: Tensor, channel: int) -> Tensor:
        """Term by term on the grid. A matrix product would need them regrouped, and round by the batch."""
        rows, columns = (torch.arange(side, device=anomaly.device) // self.tile for side in self.shape)
        weights = rearrange(self.weights[channel], "(h w) k l -> k l h w", h=self.rows).contiguous()
        weights = weights[..., columns] if self.tile > 1 else weights
        change = anomaly.new_zeros(len(anomaly), weights.shape[1], *self.shape)
        for term, weight in zip(self.regressors(anomaly, channel), weights, strict=True):
            change.addcmul_(term[:, None], weight.index_select(1, rows) if self.tile > 1 else weight)
        return change

    def _surroundings(self, fields: Tensor) -> list[Tensor]:
        """How the blurred fields differ from the cell, and their slopes, at each scale."""
        fields = fields[:, :, None]
        turned = fields.mT.contiguous()
        blurred, slopes = (self.across(turned, slope).mT.contiguous() for slope in (False, True))
        found = (self.down(blurred) - fields, self.down(slopes), self.down(blurred, slope=True))
        return [each.flatten(1, 2) for each in found]

    def _neighbours(self, field: Tensor, offsets: list[tuple[int, int]]) -> list[Tensor]:
        height, width = self.shape
        rows, columns = (torch.arange(-_REACH, side + _REACH, device=field.device) for side in self.shape)
        columns = columns % width if self.periodic else columns.clamp(0, width - 1)
        padded = field.index_select(2, rows.clamp(0, height - 1)).index_select(3, columns)
        return [padded.narrow(2, _REACH + y, height).narrow(3, _REACH + x, width) for y, x in offsets]
