"""Moving MNIST: clips drawn afresh for every batch, and the standard test file."""

import dataclasses
from pathlib import Path

import numpy as np
import xarray as xr

from climapred.benchmarks.splits import HELD_OUT, Request, Splits, clip_splits, lazy_clips, require
from climapred.data import digits, files
from climapred.data.arrays import GREY
from climapred.errors import DataError

_EPOCH = _TEST_CLIPS = 10_000
_STORED, _HELD = 400, 256  # clips for the statistics, and for validation
_TRAINING = ("train-images-idx3-ubyte.gz", "train-images-idx3-ubyte", "mnist_5k.csv.gz")
_TEST = ("mnist_test_seq.npy", "t10k-images-idx3-ubyte.gz", "t10k-images-idx3-ubyte")
_WHERE = (
    "`climapred fetch mnist` and `climapred fetch mnist#test` download the two into one folder, from "
    "https://storage.googleapis.com/cvdf-datasets/mnist/ and http://www.cs.toronto.edu/~nitish/unsupervised_video/."
)


def mmnist(request: Request) -> Splits:
    folder = request.folder("moving_mnist", "mnist")
    source, target = (
        next((folder / name for name in names if (folder / name).exists()), folder / names[0])
        for names in (_TRAINING, _TEST)
    )
    require([source, target], _WHERE)
    pool, notes = np.unique(digits.read(source), axis=0), []
    if target.suffix == ".npy":
        test, origin = _standard(target), f"of {target.name}"
    else:
        unseen = digits.read(target)
        taken = {digit.tobytes() for digit in unseen}
        pool = pool[[digit.tobytes() not in taken for digit in pool]]
        test = lazy_clips(lambda n: _clips(unseen, np.random.default_rng([n, 1]), 1)[0], _TEST_CLIPS, GREY)
        origin = f"of the {len(unseen):,} digits in {target.name}, none of which is trained on"
        notes.append(f"There is no {_TEST[0]}, so the test clips are generated, and are not the papers'.")
    if len(pool) < 2:
        raise DataError(f"{source} has {len(pool)} digits that are not test digits. {_WHERE}")
    rng = np.random.default_rng(0)
    held, pool = np.split(rng.permutation(pool), [max(1, round(HELD_OUT * len(pool)))])
    stored = np.concatenate([_clips(pool, rng, _STORED), _clips(held, rng, _HELD)])
    data = xr.Dataset({GREY[0]: (("sequence", "time", "y", "x"), stored[:, :, 0], {"units": "1"})})
    splits = clip_splits(data, _HELD, test, ("", f"of {len(held):,} other digits", origin))
    return dataclasses.replace(
        splits,
        keywords=splits.keywords | {"draw": lambda rng, count: _clips(pool, rng, count)},
        about=splits.about
        | {"train": f"{_EPOCH:,} new clips an epoch, of {len(pool):,} digits in {source.name}"},
        published="mmnist",
        notes=tuple(notes),
        epoch=_EPOCH / _STORED,
        references={"all black": lambda history, _, steps: np.zeros_like(history[:, [0] * steps])},
    )


def _clips(pool: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
    return digits.clips(pool, rng, count)[:, :, None]


def _standard(path: Path) -> xr.Dataset:
    with files.naming(str(path)):
        stored = np.load(path, mmap_mode="r", allow_pickle=False)
    if stored.ndim != 4 or (stored.shape[0], *stored.shape[2:]) != (20, 64, 64) or stored.dtype != np.uint8:
        raise DataError(
            f"{path} holds {stored.dtype} of shape {stored.shape}, not uint8 of (20, clips, 64, 64)."
        )
    return lazy_clips(lambda n: stored[:, n, None] / np.float32(255), stored.shape[1], GREY)
