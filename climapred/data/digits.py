"""Moving MNIST: two digits that bounce in a 64 x 64 frame."""

import gzip
from pathlib import Path

import numpy as np
import xarray as xr

from climapred.data import files

_CLIPS, _FRAMES, _SIZE, _DIGIT = 10_000, 20, 64, 28
_CLIPS_A_CHUNK = 25
_SPEED = 0.1  # of the free width, per frame


def read(path: Path) -> np.ndarray:
    """The images `(digit, y, x)` of an IDX file, or of a gzipped CSV file with a label after each."""
    with files.naming(str(path)), (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        if ".csv" in path.suffixes:
            return np.loadtxt(file, np.uint8, delimiter=",", ndmin=2)[:, :-1].reshape(-1, _DIGIT, _DIGIT)
        return np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, _DIGIT, _DIGIT)


def clips(digits: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
    """New clips of `digits` in 0..1, `(clip, frame, y, x)`."""
    return _draw(digits[rng.integers(len(digits), size=(count, 2))], _corners(rng, count))


def moving(path: Path) -> xr.Dataset:
    """Clips in 0..1, drawn lazily from a file of MNIST images. They are the same on every call."""
    import dask.array as da

    digits = read(path)
    rng = np.random.default_rng(0)
    pairs = digits[rng.integers(len(digits), size=(_CLIPS, 2))]
    inputs = (
        da.from_array(item, (_CLIPS_A_CHUNK, -1, -1, -1), name=False)
        for item in (pairs, _corners(rng, _CLIPS))
    )
    chunks = (_CLIPS_A_CHUNK, _FRAMES, _SIZE, _SIZE)
    drawn = da.map_blocks(_draw, *inputs, chunks=chunks, meta=np.empty((0,) * 4, np.float32))
    return xr.Dataset({"value": (("sequence", "time", "y", "x"), drawn)})


def fixed(path: Path) -> xr.Dataset:
    """The published test clips, in 0..1."""
    return files.read(str(path))[0].astype(np.float32) / 255


def _corners(rng: np.random.Generator, count: int) -> np.ndarray:
    """Each digit's top left pixel: `(clip, frame, digit, 2)`."""
    place, angle = rng.random((count, 2, 2)), rng.uniform(0, 2 * np.pi, (count, 2))
    velocity = _SPEED * np.stack([np.sin(angle), np.cos(angle)], -1)
    path = []
    for _ in range(_FRAMES):
        place = np.clip(place + velocity, 0, 1)
        velocity = np.where((place == 0) | (place == 1), -velocity, velocity)
        path.append(place)
    return (np.stack(path, 1) * (_SIZE - _DIGIT)).astype(np.uint8)


def _draw(pairs: np.ndarray, corners: np.ndarray) -> np.ndarray:
    drawn = np.zeros((len(pairs), _FRAMES, _SIZE, _SIZE), np.uint8)
    for clip, frame, digit in np.ndindex(corners.shape[:3]):
        top, left = corners[clip, frame, digit]
        patch = drawn[clip, frame, top : top + _DIGIT, left : left + _DIGIT]
        np.maximum(patch, pairs[clip, digit], out=patch)
    return drawn / np.float32(255)
