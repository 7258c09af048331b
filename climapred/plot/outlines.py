"""Coastlines and borders that ship with the package. Made with Natural Earth (public domain)."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np

FILE = Path(__file__).with_name("natural_earth.npz")
_BREAK = np.iinfo(np.int16).max


def pack(lines: Iterable[np.ndarray]) -> np.ndarray:
    """Lines of `(longitude, latitude)` as steps in hundredths of a degree, which compress well."""
    points = np.concatenate(
        [np.vstack([np.rint(100 * line), [_BREAK, _BREAK]]) for line in lines if line.size]
    )
    return np.diff(points.T.astype(np.int16), prepend=np.int16(0))


@cache
def lines(name: str) -> np.ndarray:
    """The longitudes and latitudes of `coast_110m`, `coast_50m` or `borders_50m`, with NaN between lines."""
    with np.load(FILE) as packed:
        points = packed[name].cumsum(axis=1, dtype=np.int16)
    return np.where(points == _BREAK, np.nan, points / 100)
