"""The two ways in which a network forecasts: the papers' plain one, and as a correction to a baseline."""

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from climapred.data.climatology import Cycles
from climapred.grid import Grid
from climapred.models.baselines import Baseline, Block
from climapred.models.forcings import Forcings
from climapred.nn.stem import Builder, Stemmed
from climapred.task import Task

_PLACE_CHANNELS = 4
_HEAD_GAIN = 10


class Canvas:
    """Pads a grid to sides that a network can take, and cuts it out again.

    `shift` moves the grid on the canvas, so that in training no cell always lies at a patch's edge.
    """

    def __init__(self, grid: Grid, multiple: int) -> None:
        self.periodic, self.multiple = grid.periodic, multiple
        self.height, self.width = grid.shape
        height, width = (max(2, -(-side // multiple)) * multiple for side in grid.shape)
        self.shape = (height, width)
        self._rows = height - self.height + 1
        self.shifts = self._rows * (multiple if self.periodic else width - self.width + 1)  # distinct ones

    def _corner(self, shift: int) -> tuple[int, int]:
        across, down = divmod(shift % self.shifts, self._rows)
        return down, across

    def pad(self, fields: Tensor, shift: int) -> Tensor:
        top, left = self._corner(shift)
        if self.shape == (self.height, self.width):
            return fields.roll(left, -1) if left else fields
        rows = torch.arange(-top, self.shape[0] - top, device=fields.device).clamp(0, self.height - 1)
        columns = torch.arange(-left, self.shape[1] - left, device=fields.device)
        columns = columns % self.width if self.periodic else columns.clamp(0, self.width - 1)
        cells = (rows[:, None] * self.width + columns).flatten()
        return fields.flatten(-2).gather(-1, cells.expand(*fields.shape[:-2], -1)).unflatten(-1, self.shape)

    def crop(self, fields: Tensor, shift: int) -> Tensor:
        top, left = self._corner(shift)
        if self.periodic and left:
            fields, left = fields.roll(-left, -1), 0
        return fields[..., top : top + self.height, left : left + self.width]


class Plain(nn.Module):
    """Standardised frames in, as many frames out."""

    def __init__(self, task: Task, canvas: Canvas, build: Builder) -> None:
        super().__init__()
        self.block, self.canvas = task.history, canvas
        self.network = build((task.history, len(task.channels), *canvas.shape), len(task.channels))

    def forward(self, history: Tensor, clock: Tensor, shift: int = 0) -> Block:
        return Block(self.canvas.crop(self.network(self.canvas.pad(history.nan_to_num(0, 0, 0), 0)), 0))


class Corrected(nn.Module):
    """A baseline, plus a network's correction that starts at zero, and the spread of what error remains.

    Neighbouring frames are stacked as channels, so that the network sees `frames` of them whatever the
    history and the horizon are.
    """

    scales: Tensor
    unit: Tensor
    statics: Tensor
    calibration: Tensor
    patterns: Tensor
    trust: Tensor

    def __init__(
        self,
        baseline: Baseline,
        task: Task,
        grid: Grid,
        cycles: Cycles,
        canvas: Canvas,
        build: Builder,
        *,
        frames: int,
        stem: int,
        statics: int,
        patterns: int,
        forcings: bool,
    ) -> None:
        super().__init__()
        self.baseline, self.canvas, self.block, self.frames = baseline, canvas, task.horizon, frames
        self.forcings = Forcings(grid, cycles) if forcings else None
        channels = len(task.channels)
        field = (task.horizon, channels, *grid.shape)
        self.register_buffer("scales", torch.ones(3, channels, 1, 1))  # of anomalies, steps and leads
        self.register_buffer("unit", torch.ones(field))  # the baseline's typical error
        self.register_buffer("trust", torch.ones(channels, 1, 1))  # the share of the correction that held up
        self.register_buffer("statics", torch.zeros(statics, *grid.shape))
        self.register_buffer("calibration", torch.ones(task.horizon, channels, 1, 1))
        self.register_buffer(
            "patterns", torch.zeros(patterns, *field).half()
        )  # of past errors, to perturb members
        self.places = nn.Parameter(torch.zeros(_PLACE_CHANNELS, *grid.shape))

        past, future = -(-task.history // frames), -(-task.horizon // frames)
        inputs = 2 * channels * (past + future) + channels + statics + _PLACE_CHANNELS
        inputs += future + self.forcings.dials if self.forcings else 0
        outputs = 2 * channels * future
        shape = (frames, inputs, *canvas.shape)
        self.network = Stemmed(build, shape, outputs, stem, grid.periodic) if stem else build(shape, outputs)
        head = self.network.get_submodule("head")
        for parameter in head.parameters():
            nn.init.zeros_(parameter)
        # Adam moves all of the head's weights alike, so undamped a step would grow with their number.
        self.gain = _HEAD_GAIN / head.get_parameter("weight")[0].numel()

    def forward(self, history: Tensor, clock: Tensor, shift: int = 0) -> Block:
        with torch.autocast(history.device.type, enabled=False):
            anomaly, normal = self.baseline.split(history, clock)
            guess = self.baseline.extend(anomaly, normal)
            features = self.canvas.pad(self._features(anomaly, normal, guess, clock), shift)
        output = self.canvas.crop(self.network(features), shift) * self.gain
        output = rearrange(output, "b s (g k c) h w -> k b (s g) c h w", k=2, c=history.shape[2])
        correction, width = output[:, :, : self.block]
        spread = self.unit * self.calibration * functional.softplus(width)
        return Block(guess + self.trust * self.unit * correction, spread)

    def _features(self, anomaly: Tensor, normal: Tensor, guess: Tensor, clock: Tensor) -> Tensor:
        count = anomaly.shape[1]
        anomaly_scale, step_scale, lead_scale = self.scales
        seen = anomaly + normal[:, :count]
        past = [anomaly / anomaly_scale, anomaly.diff(dim=1, prepend=anomaly[:, :1]) / step_scale]
        future = [
            (guess - seen[:, -1:]) / lead_scale,
            (normal[:, count:] - normal[:, count - 1, None]) / lead_scale,
        ]
        shared = [seen[:, -1], torch.cat([self.statics, self.places]).expand(len(seen), -1, -1, -1)]
        if self.forcings:
            future.append(self.forcings.sun(clock[:, count:])[:, :, None].clamp(min=0) * 2)
            shared.append(self.forcings.calendar(clock[:, count - 1]))
        everywhere = torch.cat(shared, 1)[:, None].expand(-1, self.frames, -1, -1, -1)
        return torch.cat([*map(self._stacked, past + future), everywhere], 2)

    def _stacked(self, fields: Tensor) -> Tensor:
        padded = functional.pad(fields, (0,) * 7 + (-fields.shape[1] % self.frames,))
        return rearrange(padded, "b (s g) c h w -> b s (g c) h w", s=self.frames)
