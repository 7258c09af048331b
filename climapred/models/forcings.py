"""What is known of the future without forecasting it: the calendar and the sun."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from climapred.data.climatology import Cycles
from climapred.grid import Grid
from climapred.task import Task
from climapred.times import phases

_TILT = math.radians(23.44)
_EQUINOX = 79.3 / 365.25  # of March, as a phase of the year


def clock(task: Task, cycles: Cycles, starts: np.ndarray, ahead: int) -> Tensor:
    """For each frame of each window: the phases of day, week and year, then the climatology's regressors."""
    times = task.step.shift(starts[:, None], task.offsets(ahead))
    return torch.from_numpy(
        np.concatenate([np.stack(phases(times), -1), cycles.basis(times)], -1, dtype="f4")
    )


def regressors(clock: Tensor) -> Tensor:
    return clock[..., 3:]


class Forcings(nn.Module):
    """Fields that tell a network where and when it is."""

    latitude: Tensor
    longitude: Tensor

    def __init__(self, grid: Grid, cycles: Cycles) -> None:
        super().__init__()
        self.cycles = cycles
        places = np.nan_to_num(np.radians(grid.places)) if grid.geographic else np.zeros((2, *grid.shape))
        for name, place in zip(("latitude", "longitude"), places, strict=True):
            self.register_buffer(name, torch.tensor(place, dtype=torch.float32), persistent=False)
        # In a single year the date would name the weather, and the sun tells the season well enough.
        self.yearly = cycles.harmonics > 2
        self.dials = 2 + 2 * cycles.weekly + 2 * self.yearly

    def sun(self, clock: Tensor) -> Tensor:
        """The sine of the sun's elevation, `(batch, frame, y, x)`."""
        day, year = clock[..., 0, None, None], clock[..., 2, None, None]
        declination = torch.asin(math.sin(_TILT) * torch.sin(2 * math.pi * (year - _EQUINOX)))
        hour_angle = 2 * math.pi * (day - 0.5) + self.longitude
        return (
            self.latitude.sin() * declination.sin()
            + self.latitude.cos() * declination.cos() * hour_angle.cos()
        )

    def calendar(self, moment: Tensor) -> Tensor:
        """Local time, and the week and the year where the record resolves them, `(batch, dials, y, x)`."""
        day, week, year = (2 * math.pi * moment[:, index, None, None] for index in range(3))
        angles = [day + self.longitude] + [week] * self.cycles.weekly + [year] * self.yearly
        waves = (wave(angle) for angle in angles for wave in (torch.sin, torch.cos))
        return torch.stack(torch.broadcast_tensors(*waves), 1)
