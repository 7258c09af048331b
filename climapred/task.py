"""What is predicted from what."""

from dataclasses import dataclass

import numpy as np

from climapred import limits
from climapred.times import Step


@dataclass(frozen=True)
class Task:
    """Predict `horizon` frames of `variables` from `history` frames of them and of `inputs`.

    A window is named by its start: the index of its last input frame.
    """

    variables: tuple[str, ...]
    step: Step
    history: int
    horizon: int
    inputs: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        limits.check_count("history", self.history, limits.WINDOW_STEPS)
        limits.check_count("horizon", self.horizon, limits.WINDOW_STEPS)

    def __str__(self) -> str:
        return f"{', '.join(self.variables)} ({self.history} in, {self.horizon} out, {self.step} apart)"

    @property
    def channels(self) -> tuple[str, ...]:
        """Everything that a model reads, in channel order: the predicted variables come first."""
        return self.variables + self.inputs

    def offsets(self, ahead: int | None = None) -> np.ndarray:
        """Each frame of a window relative to its start, with `ahead` future frames (the horizon)."""
        return np.arange(1 - self.history, 1 + (self.horizon if ahead is None else ahead))

    def starts(
        self, times: np.ndarray, usable: np.ndarray | None = None, ahead: int | None = None
    ) -> np.ndarray:
        """The starts of all windows whose frames are all usable and exactly one step apart.

        Pass a split as `usable`, and no window leaves it. Sequences laid end to end are kept apart too,
        because time steps back between them.
        """
        length = len(self.offsets(ahead))
        usable = np.ones(len(times), bool) if usable is None else usable
        joined = (np.diff(self.step.ticks(times)) == self.step.count) & usable[1:] & usable[:-1]
        breaks = np.concatenate([[0], np.cumsum(~joined)])
        first = np.arange(len(times) - length + 1)
        whole = usable[first] & (breaks[first] == breaks[first + length - 1])
        return first[whole] + self.history - 1
