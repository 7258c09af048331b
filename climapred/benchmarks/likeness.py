"""SSIM and PSNR of pictures in 0..1."""

from collections.abc import Sequence

import numpy as np

WINDOW = 7
_LEAST_ERROR = 1e-10  # so that one perfect frame counts as 100 dB, and does not make a mean infinite


def ssim(first: np.ndarray, second: np.ndarray, ranges: Sequence[float]) -> np.ndarray:
    """The structural similarity (Wang et al. 2004) of `(..., y, x)`, on `(..., range)`.

    The window is scikit-image's: uniform, with sample covariances, and wholly inside the picture.
    """
    if min(first.shape[-2:]) < WINDOW:
        return np.full((*first.shape[:-2], len(ranges)), np.nan)
    # In terms of the sum and the difference, four window means do the work of five.
    both, apart = first + second, first - second
    level, gap = _window_mean(both) ** 2, _window_mean(apart) ** 2
    unbiased = WINDOW**2 / (WINDOW**2 - 1)
    spread, discord = unbiased * (_window_mean(both**2) - level), unbiased * (_window_mean(apart**2) - gap)
    scores = []
    for size in ranges:
        bright, varied = level + 2 * (0.01 * size) ** 2, spread + 2 * (0.03 * size) ** 2
        local = (bright - gap) * (varied - discord) / ((bright + gap) * (varied + discord))
        scores.append(local.mean((-2, -1), dtype=np.float64))
    return np.stack(scores, -1)


def psnr(mse: np.ndarray) -> np.ndarray:
    """The peak signal-to-noise ratio, in dB, of a mean squared error."""
    return -10 * np.log10(np.maximum(mse, _LEAST_ERROR))


def _window_mean(fields: np.ndarray) -> np.ndarray:
    for _ in "yx":
        twos = fields[..., :-1, :] + fields[..., 1:, :]
        fours = twos[..., :-2, :] + twos[..., 2:, :]
        fields = (fours[..., :-3, :] + twos[..., 4:-1, :] + fields[..., 6:, :]).swapaxes(-1, -2)
    return fields / WINDOW**2
