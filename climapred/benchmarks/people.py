"""KTH and Human3.6M: people in motion, as folders of frames."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
import xarray as xr
from torch.nn import functional

from climapred.benchmarks.splits import Request, Splits, clip_splits, hold_out, lazy_clips, require, scan_back
from climapred.data import files, video
from climapred.data.arrays import COLOURS, GREY
from climapred.errors import DataError

_ACTIONS = ("boxing", "handclapping", "handwaving", "walking", "jogging", "running")
_BRISK, _BRISK_STRIDE = ("jogging", "running"), 3
_KTH_SIDE, _LAST_TRAINED = 128, 16
_KTH = (
    "The frames are in https://github.com/chengtan9907/OpenSTL/releases/download/v0.1.0/kth_action.zip, "
    "and the videos, which serve too, at https://www.csc.kth.se/cvap/actions/."
)
_HUMAN_SIDE, _HUMAN_STEP = 256, 5
_HUMAN = (
    "Human3.6M is licensed at http://vision.imar.ro/human3.6m. OpenSTL's "
    "tools/prepare_data/download_human3.6m.sh makes the pictures and copies the two lists."
)


class _Take(NamedTuple):
    """One KTH video. `frame` gives the first colour channel of a frame, by position."""

    person: int
    numbers: np.ndarray
    frame: Callable[[int], np.ndarray]
    brisk: bool


def kth(request: Request) -> Splits:
    folder = request.folder("kth")
    paths = [path for place in (*_ACTIONS, ".") for path in (folder / place).glob("person[0-9][0-9]_*")]
    paths = [path for path in paths if path.is_dir() or path.suffix == ".avi"]
    require(paths or [folder / "boxing" / "person01_boxing_d1_uncomp"], _KTH)
    paths = [path for path in paths if path.is_dir() or not path.with_suffix("").is_dir()]
    takes = [_take(path) for path in sorted(paths, key=lambda path: path.name)]
    clips = [
        (take, first)
        for take in takes
        for first in scan_back(take.numbers, request.length, _BRISK_STRIDE if take.brisk else request.length)
    ]
    trained = [clip for clip in clips if clip[0].person <= _LAST_TRAINED]
    tested = clips[len(trained) :]
    if not trained or not tested:
        raise DataError(
            f"{folder} has {len(trained)} clips of {request.length} frames of persons 01 to 16, to train on, "
            f"and {len(tested)} of persons 17 to 25, to test on. {_KTH}"
        )

    def dataset(chosen: Sequence[tuple[_Take, int]]) -> xr.Dataset:
        def read(number: int) -> np.ndarray:
            take, first = chosen[number]
            frames = map(take.frame, range(first, first + request.length))
            return np.stack([_resized(frame[None], _KTH_SIDE, "bilinear") for frame in frames])

        return lazy_clips(read, len(chosen), GREY)

    held = hold_out([take.person for take, _ in trained], "of persons 01 to 16")
    parts = (trained[:-held], trained[-held:], tested)
    origins = [f"of persons {part[0][0].person:02} to {part[-1][0].person:02}" for part in parts]
    notes = []
    if absent := [action for action in _ACTIONS if not any(f"_{action}_" in path.name for path in paths)]:
        notes.append(f"There is no video of {', '.join(absent)}, so these are not the papers' clips.")
    if not all(path.is_dir() for path in paths):
        notes.append("Whole videos were read. Their clips may differ from those of OpenSTL's frames.")
    published = f"kth {request.horizon}"
    return clip_splits(
        dataset(trained), held, dataset(tested), origins, published=published, notes=tuple(notes)
    )


def _take(path: Path) -> _Take:
    person, brisk = int(path.name[6:8]), any(f"_{action}_" in path.name for action in _BRISK)
    if path.is_file():
        stored = video.cached(path, "red", lambda: (frame[..., 0] for frame in video.decode(path)))
        return _Take(person, np.arange(len(stored)), stored.read, brisk)
    named = ((re.fullmatch(r"image.(\d+)", file.stem), file) for file in path.iterdir())
    frames = sorted((int(match[1]), file) for match, file in named if match)
    numbers = np.array([number for number, _ in frames])
    return _Take(person, numbers, lambda at: video.picture(frames[at][1])[..., 0], brisk)


def human36m(request: Request) -> Splits:
    folder = request.folder("human")
    require([folder / name for name in ("train.txt", "test.txt", "images")], _HUMAN)
    trained, tested = sorted(_listed(folder / "train.txt")), _listed(folder / "test.txt")

    @functools.cache
    def names(clip: tuple[str, int]) -> list[str]:
        return [f"{clip[0]}{clip[1] + at * _HUMAN_STEP:06}.jpg" for at in range(request.length)]

    seen, unseen = ({name for clip in clips for name in names(clip)} for clips in (trained, tested))
    require([folder / name for name in sorted(seen | unseen)], _HUMAN)
    split = len(trained) - hold_out([prefix for prefix, _ in trained], "video")
    held = [clip for clip in trained[split:] if unseen.isdisjoint(names(clip))]
    if not held:
        raise DataError(
            f"Every clip of the last videos in {folder / 'train.txt'} overlaps a test clip. {_HUMAN}"
        )

    def dataset(clips: Sequence[tuple[str, int]]) -> xr.Dataset:
        def read(number: int) -> np.ndarray:
            frames = (np.moveaxis(video.picture(folder / name), -1, 0)[::-1] for name in names(clips[number]))
            frames = (np.broadcast_to(frame, (3, *frame.shape[1:])) for frame in frames)
            return np.stack([_resized(frame, _HUMAN_SIDE, "bicubic").clip(0, 1) for frame in frames])

        return lazy_clips(read, len(clips), COLOURS[::-1])  # OpenCV's order, which weights depend on

    shared = sum(not seen.isdisjoint(names(clip)) for clip in tested)
    note = f"{shared:,} of the {len(tested):,} test clips share a picture with a clip of train.txt."
    origins = ("of train.txt", "of its last videos", "of test.txt")
    data = dataset(trained[:split] + held)
    return clip_splits(
        data, len(held), dataset(tested), origins, published="human36m", notes=(note,) * bool(shared)
    )


def _listed(path: Path) -> list[tuple[str, int]]:
    with files.naming(str(path)):
        lines = path.read_text("utf-8-sig").splitlines()
    clips = []
    for number, line in enumerate(lines, 1):
        if match := re.fullmatch(r"([^,]+),\s*([0-9]+)\s*(,.*)?", line.strip()):
            clips.append((match[1].strip(), int(match[2])))
        elif line.strip():
            raise DataError(
                f"{path}, line {number}, is {line[:80]!r}, but must be prefix,start,end. {_HUMAN}"
            )
    if not clips:
        raise DataError(f"{path} lists no clips. {_HUMAN}")
    return clips


def _resized(planes: np.ndarray, side: int, mode: Literal["bilinear", "bicubic"]) -> np.ndarray:
    """Without smoothing first, as OpenCV does it. Pillow would smooth."""
    if planes.shape[1:] == (side, side):
        return planes
    return functional.interpolate(torch.from_numpy(planes.copy())[None], (side, side), mode=mode)[0].numpy()
