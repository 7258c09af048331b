"""Videos and folders of frames, as clips in 0..1."""

import glob
import hashlib
import logging
import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from climapred import atomic, limits
from climapred.data import files
from climapred.data.arrays import COLOURS, GREY
from climapred.data.chunking import CHUNK_BYTES
from climapred.data.sizes import check_room
from climapred.errors import DataError, SettingsError

log = logging.getLogger(__name__)

VIDEOS = {".avi", ".gif", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"}
PICTURES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_CHANGES = re.compile(r"#((?:\d{1,9}x\d{1,9}|gr[ea]y)(?:,(?:\d{1,9}x\d{1,9}|gr[ea]y))?)$")
_CACHE_VERSION = 1


class Source(NamedTuple):
    """One clip: a video file, or pictures in order. `size` and `grey` are what follows a `#` in its path."""

    paths: list[Path]
    size: tuple[int, int] | None
    grey: bool


@dataclass(frozen=True)
class Decoded:
    """Frames as bytes in the cache. The file opens for each read, so this is small to send to a worker."""

    path: Path
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, places: Any) -> np.ndarray:
        """Those frames, in 0..1."""
        with files.naming(str(self.path)):
            return np.memmap(self.path, np.uint8, "r", shape=self.shape)[places] / np.float32(255)


def find(sources: Sequence[str | os.PathLike[str]]) -> list[Source]:
    """The clips behind paths, folders or globs. There are none beside other data, which pictures may show."""
    clips = defaultdict(set)
    for text in (os.fspath(source) for source in sources):
        if not text or files.is_url(text):
            return []
        changes = None if Path(text).exists() else _CHANGES.search(text)
        path = Path(text[: changes.start()] if changes else text).expanduser()
        matches = [path] if path.exists() else map(Path, glob.iglob(str(path), recursive=True))  # noqa: PTH207
        file = None
        for file in (file for match in matches for file in files.walk(match, _is_wanted)):
            if file.suffix.lower() not in VIDEOS | PICTURES:
                return []
            home = file if file.suffix.lower() in VIDEOS else file.parent
            clips[home, changes[1] if changes else ""].add(file)
        if file is None:
            return []
    return [
        Source(sorted(clips[home, asked], key=_naturally), _size(asked), "gr" in asked)
        for home, asked in sorted(clips, key=lambda key: _naturally(key[0]))
    ]


def read(sources: Sequence[Source]) -> Iterator[xr.Dataset]:
    """One lazy dataset for each clip. Grey clips among coloured ones get three equal channels."""
    clips = [_clip(source) for source in sources]
    names = GREY if all(values.shape[1] == 1 for values, _ in clips) else COLOURS
    for source, (values, numbers) in zip(sources, clips, strict=True):
        origin = str(source.paths[0] if len(source.paths) == 1 else source.paths[0].parent)
        if values.shape[2:] != clips[0][0].shape[2:]:
            sizes = ["{} x {}".format(*each.shape[2:]) for each in (values, clips[0][0])]
            raise DataError(
                f"{origin} has frames of {sizes[0]}, and the first clip of {sizes[1]}. "
                "Bring all to one size by ending the path in its rows and columns, as in clips#64x64."
            )
        fields = {
            name: (("time", "y", "x"), values[:, at % values.shape[1]], {"units": "1"})
            for at, name in enumerate(names)
        }
        ds = xr.Dataset(fields, {"time": numbers})
        ds.encoding = {"source": origin, "run": object()}
        yield ds


def decode(path: Path) -> Iterator[np.ndarray]:
    """The frames of a video file, upright, as RGB bytes on `(y, x, 3)`."""
    try:
        import av
    except ImportError as error:
        raise DataError(f"{path} is a video, which needs an extra package. Run `pip install av`.") from error
    # FFmpeg gets an open file and no protocol, so that neither a name nor a playlist can lead it elsewhere.
    alone = {"protocol_whitelist": "none"}
    with (
        files.naming(str(path)),
        path.open("rb") as file,
        av.open(file, "r", container_options=alone) as container,
    ):
        if not container.streams.video:
            raise DataError(f"{path} has no pictures in it. Give a video.")
        for frame in container.decode(container.streams.video[0]):
            yield np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))


def picture(path: Path) -> np.ndarray:
    """A picture as `(y, x, 1 or 3)` in 0..1, upright."""
    from PIL import Image, ImageOps

    with files.naming(str(path)), Image.open(path) as stored:
        image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I;16"):
            return np.asarray(image, np.float32)[..., None] / 65_535
        if image.mode in ("I", "F"):
            raise DataError(
                f"{path} holds 32-bit values, whose range is unknown. Save them as one .npy file."
            )
        grey = image.mode in ("1", "L", "LA")
        return np.atleast_3d(np.asarray(image.convert("L" if grey else "RGB"), np.float32)) / 255


def cached(path: Path, treatment: str, frames: Callable[[], Iterator[np.ndarray]]) -> Decoded:
    """The bytes that `frames` yields, as one array on disk. They are kept, since video is slow to seek in."""
    state = (path.resolve(), path.stat().st_size, path.stat().st_mtime_ns)
    key = hashlib.sha256(f"{_CACHE_VERSION} {treatment} {state}".encode()).hexdigest()[:20]
    folder = files.cache_folder() / "decoded"
    if not (found := next(folder.glob(f"{key}-*.uint8"), None)):
        log.info("Decoding %s into %s.", path, folder)
        stream = frames()
        if (first := next(stream, None)) is None:
            raise DataError(f"{path} has no frames to read. If it is damaged, fetch it again or remove it.")
        found = folder / f"{key}-{'x'.join(map(str, first.shape))}.uint8"
        with atomic.replacing(found) as scratch, scratch.open("wb") as file:
            file.write(first.tobytes())
            for frame in stream:
                if frame.shape != first.shape:
                    raise DataError(f"{path} changes size midway. End its path in one, as in #64x64.")
                advice = "Shrink it by ending its path in #64x64, set CLIMAPRED_CACHE to another disk"
                check_room(100 * frame.nbytes, folder, f"Decoding more of {path}", advice)
                file.write(frame.tobytes())
    shape = tuple(map(int, found.stem.partition("-")[2].split("x")))
    return Decoded(found, (found.stat().st_size // math.prod(shape), *shape))


def _size(asked: str) -> tuple[int, int] | None:
    if not (sides := re.search(r"(\d+)x(\d+)", asked)):
        return None
    if not 0 < int(sides[1]) * int(sides[2]) <= limits.GRID_CELLS:
        raise SettingsError(f"Frames cannot be made {sides[0]}. Give rows and columns, as in #64x64.")
    return int(sides[1]), int(sides[2])


def _is_wanted(path: Path) -> bool:
    return path.suffix.lower() in VIDEOS | PICTURES or files.is_data(path)


def _naturally(path: Path) -> list[Any]:
    """Puts frame2 before frame10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", str(path)))]


def _clip(source: Source) -> tuple[Any, np.ndarray]:
    """A dask array on `(time, channel, y, x)`, and the numbers of its frames."""
    import dask.array as da

    paths = source.paths
    if paths[0].suffix.lower() in VIDEOS:

        def frames() -> Iterator[np.ndarray]:
            for frame in decode(paths[0]):
                yield np.rint(_changed(frame.astype(np.float32), source)).astype(np.uint8)

        reader: Any = cached(paths[0], f"{source.size} {source.grey}", frames)
        numbers, shape = np.arange(len(reader)), reader.shape[1:]
    else:
        numbers, shape = _numbers(paths), _changed(picture(paths[0]), source).shape
        reader = _Pictures(source, shape)
    places = da.arange(len(numbers), chunks=max(1, CHUNK_BYTES // (4 * math.prod(shape))))
    chunks, meta = (*places.chunks, *shape), np.empty((0,) * 4, np.float32)
    return da.map_blocks(reader.read, places, chunks=chunks, new_axis=[1, 2, 3], meta=meta), numbers


class _Pictures(NamedTuple):
    source: Source
    shape: tuple[int, ...]

    def read(self, places: np.ndarray) -> np.ndarray:
        out = np.empty((len(places), *self.shape), np.float32)
        for frame, path in zip(out, (self.source.paths[place] for place in places), strict=True):
            values = _changed(picture(path), self.source)
            if values.shape not in (self.shape, (1, *self.shape[1:])):
                raise DataError(
                    f"{path} has {values.shape} channels, rows and columns, but the first picture has "
                    f"{self.shape}. Remove it, or make all alike by ending the path in #64x64,grey."
                )
            frame[:] = values
        return out


def _changed(frame: np.ndarray, source: Source) -> np.ndarray:
    """`(y, x, channel)` as `(channel, y, x)`, at the size and in the colours that were asked for."""
    from PIL import Image

    if source.grey and frame.shape[-1] == 3:
        frame = frame @ np.array([[0.299], [0.587], [0.114]], np.float32)  # ITU-R BT.601
    planes = np.moveaxis(frame, -1, 0)
    if source.size is None:
        return planes
    images = (Image.fromarray(each).resize(source.size[::-1], Image.Resampling.BOX) for each in planes)
    return np.stack([np.asarray(image) for image in images])


def _numbers(paths: Sequence[Path]) -> np.ndarray:
    """Frame numbers from 0. Where the names count frames and skip some, so do these."""
    endings = [re.fullmatch(r"(.*?)([0-9]{1,9})", path.stem) for path in paths]
    if len(paths) > 1 and len({ending and ending[1] for ending in endings}) == 1 and all(endings):
        numbers = np.array([int(ending[2]) for ending in endings if ending])
        gaps = np.diff(numbers)
        if (step := gaps.min()) > 0 and not (gaps % step).any() and np.median(gaps) == step:
            return (numbers - numbers[0]) // step
    return np.arange(len(paths))
