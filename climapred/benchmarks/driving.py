"""Train on KITTI and test on Caltech Pedestrian: views from cars."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy import ndimage

from climapred.benchmarks.splits import Request, Splits, clip_splits, hold_out, lazy_clips, require, scan_back
from climapred.data import files, video
from climapred.data.arrays import COLOURS
from climapred.errors import DataError

_HEIGHT, _WIDTH, _EVERY = 128, 160, 3
_KITTI = (
    "KITTI's files are in https://www.dropbox.com/s/rpwlnn6j39jjme4/kitti_data.zip, from PredNet's authors."
)
_CALTECH = "Caltech's videos, set06 to set10, are at https://data.caltech.edu/records/f6rph-90m20."
_NOTE = "As in OpenSTL, the test clips keep OpenCV's blue, green, red, though training has red, green, blue."


def kitti_caltech(request: Request) -> Splits:
    root, length = request.root, request.length
    ready = request.folder("kitticaltech_npy")
    if not (root / "kitti_hkl").exists() and (ready != root or (root / "train_data.npy").exists()):
        paths = [ready / f"{split}_{part}.npy" for split in ("train", "test") for part in ("data", "idx")]
        require(paths, "They hold the frames in 0..1, and the first frame of each clip.")
        frames, firsts = _array(paths[0]), np.sort(_array(paths[1]))
        data, test = _clips(frames, firsts, length, paths[0]), _stored(paths[2], paths[3], length)
        # No file says where a video ends, but a clip that does not overlap the last may begin a new one.
        held = hold_out(np.cumsum(np.diff(firsts, prepend=firsts[0]) >= length).tolist(), "stretch of video")
        origins = ("of train_data.npy", "at its end", "of test_data.npy")
        return clip_splits(data, held, test, origins, published="kitti-caltech")

    paths = [root / "kitti_hkl" / name for name in ("X_train.hkl", "sources_train.hkl")]
    require(paths, _KITTI)
    frames, sources = _hickled(paths[0]), _hickled(paths[1])
    drives = np.cumsum(np.r_[0, (sources[1:] != sources[:-1]).reshape(len(sources) - 1, -1).any(1)])
    # A jump in the numbering at each new drive keeps clips within one.
    firsts = np.array(scan_back(np.arange(len(drives)) + drives, length, length), int)
    held = hold_out(drives[firsts].tolist(), "drive")
    origins = ("of KITTI", "of its last drives", "of Caltech")
    more: dict[str, Any] = {"published": "kitti-caltech", "notes": (_NOTE,), "reversed_colours": True}
    data = _clips(frames, firsts, length, paths[0])
    return clip_splits(data, held, _caltech(root / "caltech", length), origins, **more)


def _caltech(folder: Path, length: int) -> xr.Dataset:
    if (folder / "data_cache.npy").exists():
        require([folder / "indices_cache.npy"], "OpenSTL writes it beside data_cache.npy.")
        return _stored(folder / "data_cache.npy", folder / "indices_cache.npy", length)
    paths = sorted(path for path in folder.glob("*/[!.]*") if path.suffix.lower() in {".seq", *video.VIDEOS})
    require(paths or [folder / "set06" / "V000.seq"], f"{_CALTECH} OpenSTL's data_cache.npy serves too.")
    videos = [video.cached(path, "caltech", functools.partial(_shrunk, path)) for path in paths]
    clips = [(each, first) for each in videos for first in scan_back(np.arange(len(each)), length, length)]
    if not clips:
        raise DataError(f"No video in {folder} has {length * _EVERY} frames. {_CALTECH}")

    def read(number: int) -> np.ndarray:
        frames, first = clips[number]
        return np.moveaxis(frames.read(slice(first, first + length)), -1, 1)

    return lazy_clips(read, len(clips), COLOURS)


def _shrunk(path: Path) -> Iterator[np.ndarray]:
    """Every third frame in OpenCV's colours, shrunk as scikit-image does it, and cut to its middle."""
    for frame in itertools.islice(video.decode(path), _EVERY - 1, None, _EVERY):
        width = round(frame.shape[1] * _HEIGHT / frame.shape[0])
        if width < _WIDTH:
            raise DataError(f"{path} has frames of {frame.shape[:2]}, too narrow for Caltech's. {_CALTECH}")
        zoom, left = np.array([_HEIGHT, width]) / frame.shape[:2], (width - _WIDTH) // 2
        blur = ((1 / zoom - 1) / 2).clip(0)
        planes = [
            ndimage.gaussian_filter(frame[..., at].astype(float), blur, mode="mirror") for at in (2, 1, 0)
        ]
        planes = [ndimage.zoom(plane, zoom, order=1, mode="mirror", grid_mode=True) for plane in planes]
        yield np.rint(np.stack(planes, -1)[:, left : left + _WIDTH]).astype(np.uint8)


def _stored(frames: Path, firsts: Path, length: int) -> xr.Dataset:
    return _clips(_array(frames), np.sort(_array(firsts)), length, frames)


def _clips(frames: np.ndarray, firsts: np.ndarray, length: int, path: Path) -> xr.Dataset:
    if frames.ndim != 4 or frames.shape[-1] != 3:
        raise DataError(f"{path} has the shape {frames.shape}, but needs (frame, y, x, 3).")
    if firsts.dtype.kind not in "iu" or not firsts.size or firsts[0] < 0 or firsts[-1] + length > len(frames):
        raise DataError(
            f"{path} has {len(frames):,} frames, which its list of clips does not fit. Fetch both again."
        )
    white = np.float32(255 if frames.dtype.kind in "iu" else 1)
    return lazy_clips(
        lambda n: np.moveaxis(frames[firsts[n] : firsts[n] + length], -1, 1) / white, len(firsts), COLOURS
    )


def _array(path: Path) -> np.ndarray:
    with files.naming(str(path)):
        return np.load(path, mmap_mode="r", allow_pickle=False)


def _hickled(path: Path) -> np.ndarray:
    """The array or list in a hickle file. hickle itself would unpickle parts of it."""
    try:
        import h5py
    except ImportError as error:
        raise DataError(f"{path} is HDF5, which needs an extra package. Run `pip install h5py`.") from error
    with files.naming(str(path)), h5py.File(path) as file:
        item = file["data" if "data" in file else "data_0"]
        if isinstance(item, h5py.Dataset):
            return item[()]
        # Since hickle 4 each entry of a list is stored by itself, or refers to an equal one.
        entries = (item[name][()] for name in sorted(item, key=lambda name: int(name.lstrip("dat_"))))
        entries = (file[entry][()] if isinstance(entry, h5py.Reference) else entry for entry in entries)
        return np.array([np.asarray(entry).tobytes() for entry in entries])
