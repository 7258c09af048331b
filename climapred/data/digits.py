"""Moving MNIST: two digits that bounce in a 64 x 64 frame."""

import gzip
from pathlib import Path

import numpy as np
import xarray as xr

from climapred.data import files

_CLIPS, _FRAMES, _SIZE, _DIGIT = 10_000, 20, 64, 28
_CLIPS_A_CHUNK = 25
_SPEED = 0.1  # of the free width, per frame


def moving(path: Path) -> xr.Dataset:
    """Clips in 0..1, drawn lazily from a file of MNIST images. They are the same on every call."""
    import dask.array as da

    with files.naming(str(path)):
        digits = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16).reshape(
            -1, _DIGIT, _DIGIT
        )
    rng = np.random.default_rng(0)
    pairs = digits[rng.integers(len(digits), size=(_CLIPS, 2))]
    inputs = (
        da.from_array(item, (_CLIPS_A_CHUNK, -1, -1, -1), name=False) for item in (pairs, _corners(rng))
    )
    chunks = (_CLIPS_A_CHUNK, _FRAMES, _SIZE, _SIZE)
    clips = da.map_blocks(_draw, *inputs, chunks=chunks, meta=np.empty((0,) * 4, np.float32))
    return xr.Dataset({"value": (("sequence", "time", "y", "x"), clips)})


def fixed(path: Path) -> xr.Dataset:
    """The published test clips, in 0..1."""
    return files.read(str(path))[0].astype(np.float32) / 255


def _corners(rng: np.random.Generator) -> np.ndarray:
    """Each digit's top left pixel: `(clip, frame, digit, 2)`."""
    place, angle = rng.random((_CLIPS, 2, 2)), rng.uniform(0, 2 * np.pi, (_CLIPS, 2))
    velocity = _SPEED * np.stack([np.sin(angle), np.cos(angle)], -1)
    path = []
    for _ in range(_FRAMES):
        place = np.clip(place + velocity, 0, 1)
        velocity = np.where((place == 0) | (place == 1), -velocity, velocity)
        path.append(place)
    return (np.stack(path, 1) * (_SIZE - _DIGIT)).astype(np.uint8)


def _draw(pairs: np.ndarray, corners: np.ndarray) -> np.ndarray:
    clips = np.zeros((len(pairs), _FRAMES, _SIZE, _SIZE), np.uint8)
    for clip, frame, digit in np.ndindex(corners.shape[:3]):
        top, left = corners[clip, frame, digit]
        patch = clips[clip, frame, top : top + _DIGIT, left : left + _DIGIT]
        np.maximum(patch, pairs[clip, digit], out=patch)
    return clips / np.float32(255)
