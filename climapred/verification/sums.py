"""The arithmetic on fields: from forecasts and truth to the sums that a Scorecard keeps."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from climapred.grid import Grid
from climapred.verification.events import Event
from climapred.verification.regions import Places
from climapred.verification.scorecard import SHARED, Key

SLAB_VALUES = 262_144  # few enough that float64 scratch arrays stay in cache

Sums = Iterator[tuple[str, np.ndarray]]


@dataclass(frozen=True)
class Recipe:
    """What is summed for one variable. `members` gives each model's size, baselines included."""

    grid: Grid
    places: Places
    members: dict[str, int]
    anomalies: bool = False
    events: tuple[Event, ...] = ()
    windows: tuple[int, ...] = ()
    spectra: bool = False

    @cached_property
    def widths(self) -> dict[Key, int]:
        """How many columns each statistic takes."""
        events, waves = len(self.events), (self.grid.shape[1] // 2 + 1) * self.spectra
        scales = events * len(self.windows)
        shared = {"weight": 1, "values": 1, "cases": 1, "anomaly2": int(self.anomalies)}
        shared |= {"observed": events, "fraction2": scales, "rows": int(self.spectra), "power": waves}
        widths = {(SHARED, name): width for name, width in shared.items()}
        for model, size in self.members.items():
            own = {"holes": 1, "error": 1, "error2": 1, "absolute": 1, "cross": int(self.anomalies)}
            own |= {"crps": 1, "variance": 1, "ranks": size + 1} if size > 1 else {}
            own |= {"brier": events, "hits": events, "alarms": events, "power": waves}
            own |= {"model_fraction2": scales, "fraction_error2": scales}
            widths |= {(model, name): width for name, width in own.items()}
        return {key: width for key, width in widths.items() if width}


class Batch:
    """The truth at a few valid times, `(field, cell)`, against which each model is summed in turn.

    `present` says which values count; None means all. The rest are made zero in truth and forecast alike,
    so that they add nothing to any error. Wherever one field serves for all, it may be given once.
    """

    def __init__(
        self, recipe: Recipe, truth: np.ndarray, normal: np.ndarray | None, present: np.ndarray | None
    ) -> None:
        self.recipe, self.present, self.sum = recipe, present, recipe.places.sum
        self.stored = self._masked(truth)
        self.truth = self.stored.astype(np.float64)
        self.anomaly = None if normal is None else self.truth - self._masked(normal)
        self.observed = [self._masked(event(self.stored)) for event in recipe.events]
        self.fractions = [self._fractions(seen) for seen in self.observed]

    def shared(self) -> Sums:
        """The sums that all models have in common, each on `(field, [column], place)`."""
        places = self.recipe.places
        if self.present is None:
            yield "weight", places.areas
            yield "values", places.sizes
            yield "cases", np.ones(1)
        else:
            values = places.tally(self.present)
            yield "weight", self.sum(self.present)
            yield "values", values
            yield "cases", values > 0
        if self.anomaly is not None:
            yield "anomaly2", self.sum(np.square(self.anomaly))
        if self.observed:
            yield "observed", self._each(self.observed)
        if self.observed and self.recipe.windows:
            yield "fraction2", self._each([scale**2 for scales in self.fractions for scale in scales])
        if self.recipe.spectra:
            yield "rows", self._row_weights.sum(axis=1)
            yield "power", self._power(self.truth[:, None])

    def model(self, members: np.ndarray) -> Sums:
        """The sums of one model's `(field, member, cell)`."""
        if self.present is not None:
            members = np.where(self.present[:, None], members, 0)
        error = self._error(members)
        bias = self.sum(error)
        if not np.isfinite(bias).all():
            # Holes are counted, and `metrics` gives them the worst score. Filling keeps other places whole.
            finite = np.isfinite(members).all(axis=1)
            yield "holes", self.recipe.places.tally(~finite)
            members = np.where(finite[:, None], members, self.stored[:, None])
            error = self._error(members)
            bias = self.sum(error)
        yield "error", bias
        scratch = np.square(error)
        yield "error2", self.sum(scratch)
        yield "absolute", self.sum(np.abs(error, out=scratch))
        if self.anomaly is not None:
            yield "cross", self.sum(np.multiply(error, self.anomaly, out=scratch))
        if members.shape[1] > 1:
            yield from self._ensemble(members, error)
        if self.observed:
            yield from self._events(members)
        if self.recipe.spectra:
            yield "power", self._power(members)

    def _masked(self, values: np.ndarray) -> np.ndarray:
        return values if self.present is None else np.where(self.present, values, 0)

    def _each(self, fields: list[np.ndarray]) -> np.ndarray:
        return np.stack([self.sum(field) for field in fields], axis=1)

    def _error(self, members: np.ndarray) -> np.ndarray:
        one = members.shape[1] == 1
        mean = members[:, 0].astype(np.float64) if one else members.mean(axis=1, dtype=np.float64)
        return np.subtract(mean, self.truth, out=mean if len(mean) >= len(self.truth) else None)

    def _ensemble(self, members: np.ndarray, error: np.ndarray) -> Sums:
        size = members.shape[1]
        crps, variance = np.empty((2, *error.shape))
        below, ties = np.empty((2, *error.shape), np.int16)
        step = max(1, SLAB_VALUES // (size * len(error)))
        for first in range(0, error.shape[1], step):
            cells = np.s_[..., first : first + step]
            errors = np.sort(members[cells].swapaxes(1, 2), axis=-1) - self.truth[cells][..., None]
            # Over sorted members, the sum of all pairs' distances is one dot product.
            distance = errors @ ((2 * np.arange(size) + 1 - size) / (size * (size - 1)))
            crps[cells] = np.abs(errors) @ np.full(size, 1 / size) - distance
            errors -= error[cells][..., None]
            variance[cells] = np.einsum("...m,...m->...", errors, errors) / (size - 1)
            below[cells] = (members[cells] < self.stored[cells][:, None]).sum(axis=1, dtype=np.int16)
            ties[cells] = (members[cells] == self.stored[cells][:, None]).sum(axis=1, dtype=np.int16)
        yield "crps", self.sum(crps)
        yield "variance", self.sum(variance)
        # A truth that equals some members (no rain in either) is shared among the ranks that it could take.
        share, top = self._masked(1 / (ties + 1)), below + ties
        yield "ranks", np.stack([self.sum(share * ((below <= r) & (r <= top))) for r in range(size + 1)], 1)

    def _events(self, members: np.ndarray) -> Sums:
        chances = [self._masked(event(members).mean(axis=1)) for event in self.recipe.events]
        pairs = list(zip(chances, self.observed, strict=True))
        yield "brier", self._each([(chance - seen) ** 2 for chance, seen in pairs])
        yield "hits", self._each([(chance >= 0.5) * seen for chance, seen in pairs])
        yield "alarms", self._each([chance >= 0.5 for chance in chances])
        if self.recipe.windows:
            mine = [scale for chance in chances for scale in self._fractions(chance)]
            theirs = [scale for scales in self.fractions for scale in scales]
            yield "model_fraction2", self._each([scale**2 for scale in mine])
            yield "fraction_error2", self._each([(a - b) ** 2 for a, b in zip(mine, theirs, strict=True)])

    def _fractions(self, field: np.ndarray) -> list[np.ndarray]:
        """The share of each cell's neighbourhood that has the event, for each window."""
        counts = [self._neighbours(field, window) for window in self.recipe.windows]
        pairs = zip(counts, self._neighbourhoods, strict=True)
        return [self._masked(count / np.maximum(cells, 1)) for count, cells in pairs]

    @cached_property
    def _neighbourhoods(self) -> list[np.ndarray | int]:
        present, windows = self.present, self.recipe.windows
        return [window**2 if present is None else self._neighbours(present, window) for window in windows]

    def _neighbours(self, field: np.ndarray, window: int) -> np.ndarray:
        """Sums over each square window, at its centre; zero where the window would leave the grid."""
        grid, half = self.recipe.grid, window // 2
        total = field.reshape(-1, *grid.shape).astype(np.float64)
        if grid.periodic:
            total = np.pad(total, ((0, 0), (0, 0), (half, half)), mode="wrap")
        for _ in "yx":
            running = np.cumulative_sum(total, axis=2, include_initial=True)
            total = (running[..., window:] - running[..., :-window]).swapaxes(1, 2)
        rim = 0 if grid.periodic else half
        return np.pad(total, ((0, 0), (half, half), (rim, rim))).reshape(field.shape)

    @cached_property
    def _row_weights(self) -> np.ndarray:
        """Each row's weight in each place, `(field, row, place)`. A row with a gap has no spectrum."""
        shape = self.recipe.grid.shape
        weights = self.recipe.places.weights.reshape(*shape, -1).sum(axis=1)
        if self.present is None:
            return weights[None]
        return weights * self.present.reshape(-1, *shape).all(axis=2, keepdims=True)

    def _power(self, members: np.ndarray) -> np.ndarray:
        """One-sided power along the rows, scaled so that its sum is the rows' mean square."""
        grid = self.recipe.grid
        width = grid.shape[1]
        rows = members.reshape(*members.shape[:2], *grid.shape).astype(np.float64)
        mean = rows.mean(axis=-1, keepdims=True)
        rows -= mean
        if not grid.periodic:
            # The jump between a row's two ends would put power at every scale, and hide any blurring.
            taper = np.hanning(width + 2)[1:-1]
            rows *= taper / np.sqrt(np.mean(taper**2))
        power = np.abs(np.fft.rfft(rows, norm="forward")) ** 2
        power[..., :1] = mean**2
        power[..., 1 : (width + 1) // 2] *= 2
        return power.mean(axis=1).swapaxes(1, 2) @ self._row_weights
