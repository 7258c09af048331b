"""Small data sets in OpenSTL's layouts."""

import gzip

import av
import h5py
import numpy as np
import pandas as pd
import xarray as xr
from PIL import Image

TINY = {"dim": 8, "heads": 1, "head_dim": 8, "hidden": 8, "blocks": 2, "variant": "fac-ts"}


def film(count, height, width, seed=0):
    """A bright square that drifts over a coloured ramp, as bytes on `(time, y, x, 3)`."""
    ramp = np.linspace(0, 1, width)[:, None] * np.random.default_rng(seed).uniform(40, 160, 3)
    frames = np.broadcast_to(ramp, (count, height, width, 3)).astype(np.uint8)
    for time, frame in enumerate(frames):
        frame[height // 4 : height // 2, (seed + time) % width :][:, : width // 4] = (250, 200, 30)
    return frames


def write_video(path, frames, codec="ffv1", pixels="bgr0", form=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", form) as container:
        stream = container.add_stream(
            codec, 25, height=frames.shape[1], width=frames.shape[2], pix_fmt=pixels
        )
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def write_pictures(folder, frames, names):
    folder.mkdir(parents=True, exist_ok=True)
    for frame, name in zip(frames, names, strict=True):
        Image.fromarray(frame).save(folder / name)


def weatherbench(root, folders, years=(2015, 2016, 2017), hours=60, shape=(8, 16), levels=None):
    """`folders` maps each to its variable. With no `hours`, the years are whole."""
    rng = np.random.default_rng(0)
    space = {
        "lat": (np.arange(shape[0]) + 0.5) * 180 / shape[0] - 90,
        "lon": np.arange(shape[1]) * 360 / shape[1],
    }
    for folder, name in folders.items():
        (place := root / "weather_5_625deg" / folder).mkdir(parents=True)
        for year in years:
            stamps = pd.date_range(str(year), f"{year}-12-31T23", freq="h")[:hours]
            coords = {"time": stamps} | ({"level": levels} if levels else {}) | space
            values = 280 + rng.random([len(axis) for axis in coords.values()], np.float32)
            xr.DataArray(values, coords, name=name).to_netcdf(place / f"{folder}_{year}_5.625deg.nc")


def taxibj(root, side=8):
    rng = np.random.default_rng(0)
    sizes = {"train": 24, "test": 5}
    arrays = {
        f"{xy}_{split}": rng.uniform(-1, 1, (n, 4, 2, side, side))
        for split, n in sizes.items()
        for xy in "XY"
    }
    (root / "taxibj").mkdir()
    np.savez(root / "taxibj" / "dataset.npz", **arrays)
    return arrays


def taxinyc(root, weeks=10):
    stamps = pd.date_range("2014-03-01", periods=weeks * 168, freq="h")
    rng = np.random.default_rng(0)
    flows = rng.poisson(20 + stamps.hour.values + 5 * stamps.day_of_week.values, (2, 8, 8, len(stamps)))
    flows = np.moveaxis(flows, -1, 0).astype(float)
    with h5py.File(root / "NYC14_Taxi_M16x8_T60_InOut.h5", "w") as file:
        file["data"], file["date"] = flows, np.array(stamps.strftime("%Y%m%d%H"), "S10")
    return flows


def write_digits(path, digits):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(bytes(16) + digits.astype(np.uint8).tobytes()))


def mmnist(root):
    rng = np.random.default_rng(0)
    write_digits(root / "moving_mnist" / "train-images-idx3-ubyte.gz", rng.integers(256, size=(20, 28, 28)))
    clips = rng.integers(256, size=(20, 3, 64, 64), dtype=np.uint8)
    np.save(root / "moving_mnist" / "mnist_test_seq.npy", clips)
    return clips


def kth(root, takes):
    """`takes` holds each video's person, action and frame numbers."""
    for person, action, numbers in takes:
        folder = root / "kth" / action / f"person{person:02}_{action}_d1_uncomp"
        write_pictures(folder, film(len(numbers), 12, 16, person), [f"image_{n:04}.png" for n in numbers])


def human(root):
    lists = {
        "train": [("S1_Walking.1_", 1), ("S5_Eating.2_", 1), ("S5_Eating.2_", 41)],
        "test": [("S5_Eating.2_", 46)],
    }
    for seed, prefix in enumerate(("S1_Walking.1_", "S5_Eating.2_")):
        write_pictures(
            root / "human" / "images",
            film(17, 16, 16, seed),
            [f"{prefix}{1 + 5 * n:06}.jpg" for n in range(17)],
        )
    for split, clips in lists.items():
        lines = "".join(f"images/{prefix},{start},{start + 70}\n" for prefix, start in clips)
        (root / "human" / f"{split}.txt").write_text(lines)


def kitti(root, hickle=3, shape=(16, 24)):
    """Drives of 25, 10 and 11 frames."""
    frames, drives = film(46, *shape), [b"city-1"] * 25 + [b"road-2"] * 10 + [b"residential-3"] * 11
    (root / "kitti_hkl").mkdir()
    with h5py.File(root / "kitti_hkl" / "X_train.hkl", "w") as file:
        file["data_0" if hickle == 3 else "data"] = frames
    with h5py.File(root / "kitti_hkl" / "sources_train.hkl", "w") as file:
        if hickle == 3:
            file["data_0"] = drives
        for at, drive in enumerate(drives * (hickle == 5)):
            first = drives.index(drive)
            file[f"data/data{at}"] = (
                np.frombuffer(drive, "S1")[None] if at == first else file[f"data/data{first}"].ref
            )
    return frames
