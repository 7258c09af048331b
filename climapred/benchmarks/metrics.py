"""One forecaster's scores on a test set, in the papers' convention and in the standard one."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from climapred.benchmarks import likeness
from climapred.benchmarks.splits import Splits
from climapred.grid import Grid
from climapred.verification.metrics import evaluate
from climapred.verification.regions import Places
from climapred.verification.scorecard import SHARED
from climapred.verification.sums import Batch, Recipe

NAMES = ("mse", "mae", "rmse", "ssim", "psnr")
_PAPERS, _STANDARD = 0, 1
_SSIM_RANGES = (2, 1)  # scikit-image up to 0.19, which the papers used, takes floats to span -1..1
_SLICE_VALUES = 100_000  # float64 copies of this many stay in the cache


def conventions(splits: Splits) -> dict[str, str]:
    """What each set of scores means."""
    errors = "summed over a frame in 0..1" if splits.summed else "per cell, in the data's units, unweighted"
    weights = ", weighted by area" * Grid.of(splits.test).geographic
    return {
        "papers": f"MSE and MAE {errors}; SSIM with a range of 2; PSNR averaged over frames",
        "standard": f"MSE and MAE per cell, in the data's units{weights}; SSIM with a range of 1; "
        "PSNR of the pooled error",
    }


class Tally:
    """Sums by lead and channel, so that no score depends on the batches."""

    def __init__(self, splits: Splits, variables: Sequence[str]) -> None:
        grid = Grid.of(splits.test)
        weights = np.stack([np.ones(grid.weights.size), grid.weights.ravel()], axis=1)
        self.recipe = Recipe(grid, Places(("papers", "standard"), weights), {"model": 1})
        self.splits, self.variables, self.frames = splits, list(variables), 0
        low, high = np.array([splits.limits.get(name, (0, 1)) for name in variables], np.float32).T
        self.low, self.span = low[:, None, None], np.where(high > low, high - low, 1)[:, None, None]
        self.sums: dict[tuple[str, str], Any] = defaultdict(float)
        self.pictures: dict[str, Any] = defaultdict(float)

    def add(self, forecast: np.ndarray, truth: np.ndarray) -> None:
        """Both are `(window, lead, channel, y, x)`."""
        size = max(1, _SLICE_VALUES // truth[0].size)
        for first in range(0, len(truth), size):
            self._add(forecast[first : first + size], truth[first : first + size])

    def scores(self) -> dict[str, Any]:
        """The pooled scores of both conventions, then the same by lead, and the standard ones by variable."""
        leads = [self._scores([lead]) for lead in range(len(self.pictures["psnr"]))]
        by_lead = {kind: {name: [lead[kind][name] for lead in leads] for name in NAMES} for kind in leads[0]}
        everything = list(range(len(leads)))
        errors = self._errors(everything)
        by_variable = {
            variable: {name: _number(errors[name][at, _STANDARD]) for name in errors}
            for at, variable in enumerate(self.variables)
        }
        return self._scores(everything) | {"by_lead": by_lead, "by_variable": by_variable}

    def _add(self, forecast: np.ndarray, truth: np.ndarray) -> None:
        shape, cells = truth.shape[:3], math.prod(truth.shape[3:])
        batch = Batch(self.recipe, truth.reshape(-1, cells), None, None)
        for owner, sums in ((SHARED, batch.shared()), ("model", batch.model(forecast.reshape(-1, 1, cells)))):
            for name, values in sums:
                self.sums[owner, name] += (
                    np.broadcast_to(values, (math.prod(shape), 2)).reshape(*shape, 2).sum(0)
                )
        said, came = ((fields.astype(np.float32) - self.low) / self.span for fields in (forecast, truth))
        said = said.clip(0, 1)
        squared = np.square(said - came).mean((2, 3, 4), dtype=np.float64)
        self.pictures["ssim"] += likeness.ssim(said, came, _SSIM_RANGES).mean(2).sum(0)
        self.pictures["psnr"] += likeness.psnr(squared).sum(0)
        self.pictures["squared"] += squared.sum(0)
        self.frames += len(truth)

    def _errors(self, leads: list[int]) -> dict[str, np.ndarray]:
        """Each on `(channel, convention)`."""
        sums = {("model", "holes"): np.zeros(1)} | {
            key: value[leads].sum(0) for key, value in self.sums.items()
        }
        found = evaluate(sums, self.recipe.members)
        return {name: found[name, "model"] for name in ("mse", "mae", "rmse")}

    def _scores(self, leads: list[int]) -> dict[str, dict[str, float | None]]:
        errors, span = self._errors(leads), self.span.ravel().astype(np.float64)
        (mse, weighted_mse), (mae, weighted_mae) = errors["mse"].T, errors["mae"].T
        if self.splits.summed:
            values = self.recipe.grid.weights.size * len(span)
            mse, mae = mse * values / span**2, mae * values / span
        ssim, psnr, squared = (self.pictures[key][leads].mean(0) / self.frames for key in self.pictures)
        rmse = np.sqrt(mse.reshape(self.splits.groups, -1).mean(1)).mean()
        papers = (mse.mean(), mae.mean(), rmse, ssim[_PAPERS], psnr)
        pooled = weighted_mse.mean()
        standard = (pooled, weighted_mae.mean(), np.sqrt(pooled), ssim[_STANDARD], likeness.psnr(squared))
        return {
            kind: dict(zip(NAMES, map(_number, scores), strict=True))
            for kind, scores in (("papers", papers), ("standard", standard))
        }


def _number(value: Any) -> float | None:
    """JSON has no infinity, which is the error of a forecast with a hole."""
    return float(value) if np.isfinite(value) else None
