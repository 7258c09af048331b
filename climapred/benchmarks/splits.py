"""What a protocol hands over, and the pieces from which the protocols are made."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from climapred.data.chunking import CHUNK_BYTES
from climapred.errors import DataError

Reference = Callable[[np.ndarray, np.ndarray, int], np.ndarray]
"""A forecast that needs no network. It is called as `Model.predict` is."""

HELD_OUT = 0.1


@dataclass(frozen=True)
class Request:
    root: Path
    history: int
    horizon: int
    variables: tuple[str, ...] = ()

    @property
    def length(self) -> int:
        return self.history + self.horizon

    def folder(self, *names: str) -> Path:
        """The first of OpenSTL's folders that is there. Failing these, the root is taken to be it."""
        return next((self.root / name for name in names if (self.root / name).is_dir()), self.root)


@dataclass(frozen=True)
class Splits:
    """`data` holds training and validation, which `keywords` tell apart for `train`, and never `test`."""

    data: xr.Dataset
    test: xr.Dataset
    keywords: dict[str, Any]
    about: dict[str, str]  # what `train`, `val` and `test` are, in words
    published: str | None = None  # the key of the published scores of this task
    notes: tuple[str, ...] = ()
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # what counts as 0 and as 1
    summed: bool = True  # whether the papers add errors up over a frame
    groups: int = 1  # of channels, each with its own root in the papers' RMSE
    epoch: float = 1  # how many passes over `data` make one of the papers' epochs
    starts: np.ndarray | None = None  # of the test windows, if some are left out
    references: Mapping[str, Reference] = field(default_factory=dict)
    reversed_colours: bool = False  # the test clips have blue where training has red


def require(paths: Sequence[Path], where: str) -> None:
    """Name the files that are missing, and where to get them."""
    if missing := [str(path) for path in paths if not path.exists()]:
        more = f" and {len(missing) - 6:,} more" if len(missing) > 6 else ""
        raise DataError(f"This benchmark needs {', '.join(missing[:6])}{more}. {where}")


def lazy_clips(read: Callable[[int], np.ndarray], count: int, channels: Sequence[str]) -> xr.Dataset:
    """`count` clips that are read when needed. `read` gives one, as `(time, channel, y, x)` in 0..1."""
    import dask.array as da

    shape = read(0).shape
    (sizes,) = da.core.normalize_chunks(max(1, CHUNK_BYTES // (4 * int(np.prod(shape)))), (count,))
    values = da.map_blocks(
        lambda numbers: np.stack([read(number) for number in numbers.tolist()], dtype=np.float32),
        da.arange(count, chunks=(sizes,)),
        chunks=(sizes, *shape),
        new_axis=[1, 2, 3, 4],
        meta=np.empty((0,) * 5, np.float32),
        name=f"clips-{uuid.uuid4().hex}",
    )
    dims = ("sequence", "time", "y", "x")
    return xr.Dataset({name: (dims, values[:, :, at], {"units": "1"}) for at, name in enumerate(channels)})


def scan_back(numbers: np.ndarray, length: int, stride: int) -> list[int]:
    """Where the clips of one video begin. As in OpenSTL, they are counted from its end.

    `numbers` are those of its frames, and no clip spans a gap in them.
    """
    firsts, first = [], len(numbers) - length
    while first >= 0:
        whole = numbers[first + length - 1] - numbers[first] == length - 1
        firsts += [first] * bool(whole)
        first -= stride if whole else 1
    return firsts[::-1]


def hold_out(sources: Sequence[Any], kind: str) -> int:
    """How many of the last clips to validate on: about a tenth, and whole sources, such as videos."""
    edges = [at for at in range(1, len(sources)) if sources[at] != sources[at - 1]]
    if not edges:
        raise DataError(
            f"The training clips come from {len(set(sources))} {kind}, but validation needs one of its own. "
            "Give the whole data set."
        )
    return len(sources) - min(edges, key=lambda at: abs(at - (1 - HELD_OUT) * len(sources)))


def clip_splits(data: xr.Dataset, held: int, test: xr.Dataset, origins: Sequence[str], **more: Any) -> Splits:
    """The splits of clips whose last `held` validate. `origins` says where each split comes from."""
    counts = (data.sizes["sequence"] - held, held, test.sizes["sequence"])
    words = (f"{count:,} clips {origin}" for count, origin in zip(counts, origins, strict=True))
    about = dict(zip(("train", "val", "test"), words, strict=True))
    return Splits(data, test, {"val": f"{held} clips"}, about, **more)
