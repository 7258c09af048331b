"""95% intervals from a circular block bootstrap over start times.

Plain percentile intervals are too narrow when neighbouring errors are alike. Here the blocks grow with the
errors' memory, and the interval is stretched for the two things that blocks still miss: the correlation
across their ends, and there being few of them.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

LEVEL = 0.95
RESAMPLES = 1000
FEWEST = 16  # start times
FEWEST_BLOCKS = 3
METHOD = f"{LEVEL:.0%}, from a circular block bootstrap over start times ({RESAMPLES} resamples); paired"


@dataclass(frozen=True)
class Bootstrap:
    """How often each resample draws each bin of start times, `(resample, bin)`."""

    draws: np.ndarray
    stretch: float

    @classmethod
    def of(cls, series: np.ndarray, overlap: float, seed: int) -> Self | None:
        """Resamples that suit `series`, on `(bin, any)`, or None if it is too short.

        `overlap` is how many bins one forecast spans: so many neighbours share their weather.
        """
        size = len(series)
        if size < max(FEWEST, FEWEST_BLOCKS * overlap):
            return None
        from scipy.special import ndtri, stdtrit

        memory = _memory(series)
        block = round(min(max(np.sqrt(size), 4 * memory, overlap), size / FEWEST_BLOCKS))
        # The share of the true variance that such blocks see, were the errors red noise.
        seen = (1 - block / size) * max(0.5, 1 - (memory - 1 / memory) / (2 * block))
        quantile = (1 + LEVEL) / 2
        stretch = stdtrit(1.5 * (size / block - 1), quantile) / ndtri(quantile) / np.sqrt(seen)
        return cls(_draws(size, block, seed), float(stretch))

    def resample(self, sums: np.ndarray) -> np.ndarray:
        """The total of `sums`, on `(bin, ...)`, in each resample."""
        # The resamples of each number lie side by side in memory, where they sort twice as fast.
        return np.moveaxis(np.tensordot(sums, self.draws, axes=(0, 1)), -1, 0)

    def interval(self, estimate: np.ndarray, resampled: np.ndarray, least: float, most: float) -> np.ndarray:
        """The two ends for a score that lies in `least..most`. Resamples that lack it are passed over."""
        ordered = np.sort(np.moveaxis(resampled, 0, -1), axis=-1)
        last = np.full((*ordered.shape[:-1], 1), RESAMPLES - 1)
        if np.isnan(ordered[..., -1]).any():  # NaN sorts last
            last = np.maximum(last - np.isnan(ordered).sum(axis=-1, keepdims=True), 0)
        picks = np.rint(last * np.array([1 - LEVEL, 1 + LEVEL]) / 2).astype(int)
        low, high = np.moveaxis(np.take_along_axis(ordered, picks, axis=-1), -1, 0)
        centre = np.where(np.isfinite(estimate), estimate, np.nan)
        ends = np.stack([np.minimum(low, centre), np.maximum(high, centre)])
        with np.errstate(all="ignore"):
            stretched = centre + self.stretch * (ends - centre)
            if np.isfinite(least) != np.isfinite(most):
                # A score with one limit is skewed away from it, so it is stretched by ratio.
                limit = least if np.isfinite(least) else most
                ratio = (ends - limit) / (centre - limit)
                stretched = np.where(ratio > 0, limit + (centre - limit) * ratio**self.stretch, stretched)
        return stretched.clip(least, most)


@lru_cache(maxsize=8)
def _draws(size: int, block: int, seed: int) -> np.ndarray:
    lengths = np.diff(np.r_[0:size:block, size])
    firsts = np.random.default_rng(seed).integers(size, size=(RESAMPLES, lengths.size))
    # Mark where each block begins and ends on two laps of the circle; a running sum counts the draws.
    lap = 2 * size * np.arange(RESAMPLES)[:, None]
    begins, ends = (
        np.bincount((lap + at).ravel(), None, 2 * size * RESAMPLES) for at in (firsts, firsts + lengths)
    )
    return (begins - ends).cumsum().reshape(RESAMPLES, 2, size).sum(axis=1, dtype=np.float64)


def _memory(series: np.ndarray) -> float:
    """How many neighbours count as one independent case, in the series where that is most.

    This is the sum of autocorrelations, over the first pairs of lags that stay positive (Geyer's rule).
    """
    size = len(series)
    centred = series - series.mean(axis=0)
    centred = centred[:, np.abs(centred).max(axis=0) > 1e-9 * np.abs(series).max(axis=0)]
    if not centred.size:
        return 1.0
    covariance = np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * size, axis=0)) ** 2, axis=0)[: size // 2 * 2]
    pairs = (covariance[0::2] + covariance[1::2]) / covariance[0]
    memory = 2 * np.minimum.accumulate(pairs.clip(min=0), axis=0).sum(axis=0) - 1
    return max(1.0, float(memory.max()))
