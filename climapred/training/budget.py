"""How a run's time is shared out. Speeds are nominal, never measured, so the same call does the same work."""

import math
from dataclasses import dataclass
from typing import Self

from climapred import times
from climapred.training.material import Material
from climapred.training.options import Options

DEFAULT_SECONDS = 300

_VALUES_A_SECOND = 200_000  # of the budget: fitting the regression to so many takes about a tenth of it
_FEWEST_VALUES, _FEWEST_A_SECOND = 400_000, 26_000  # at 0.25 degrees, five minutes afford eight windows


@dataclass(frozen=True)
class Budget:
    """`limit` ends the run. `seconds` sizes its parts, and is finite even if there is no limit."""

    limit: float
    values: int  # in one frame

    @classmethod
    def of(cls, options: Options, material: Material) -> Self:
        limit = math.inf if options.epochs else DEFAULT_SECONDS
        limit = times.duration_seconds(options.max_time) if options.max_time else limit
        return cls(limit, len(material.task.channels) * material.record.grid.weights.size)

    @property
    def seconds(self) -> float:
        return DEFAULT_SECONDS if math.isinf(self.limit) else self.limit

    @property
    def fewest(self) -> int:
        """The windows that any pass takes: eight, unless the grid is large and the time short."""
        affordable = max(_FEWEST_VALUES, _FEWEST_A_SECOND * self.seconds) / self.values
        return max(2, min(8, math.ceil(affordable)))

    def windows(self, most: int, share: float = 1.0) -> int:
        """`most`, or as many as a pass of the regression can afford, or a `share` of those."""
        return min(most, max(self.fewest, int(share * self.seconds * _VALUES_A_SECOND / self.values)))

    def roll_outs(self, windows: int) -> int:
        """How many long forecasts to fit the fading on, if a validation pass takes `windows`."""
        return max(self.fewest // 2, windows // 8)
