"""Find files and read them as they are: lazily, with nothing normalised."""

import glob
import hashlib
import os
import re
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xarray as xr

from climapred.data import netcdf, netcdf3
from climapred.data.sizes import check_room
from climapred.errors import ClimapredError, DataError

SUFFIXES = {
    ".nc",
    ".nc4",
    ".nc3",
    ".cdf",
    ".netcdf",
    ".h5",
    ".hdf5",
    ".grib",
    ".grib1",
    ".grib2",
    ".grb",
    ".grb2",
    ".zip",
    ".npz",
    ".npy",
}
_SIGNATURES = {b"CDF": "netcdf", b"\x89HDF": "netcdf", b"PK\x03\x04": "zip", b"\x93NUMPY": "npy"}
ZARR_MARKS = (".zgroup", ".zmetadata", "zarr.json")
CUBE_KEY, CUBE_VERSION = "climapred_cube_version", 1
_SPLIT = re.compile(r"\.npz#\w+$")
_FORMATS = "NetCDF, Zarr, GRIB, traffic HDF5, NumPy, a ZIP of these, video or pictures"


def cache_folder() -> Path:
    """Where downloads and unpacked archives are kept: `$CLIMAPRED_CACHE`, or `~/.cache/climapred`."""
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("CLIMAPRED_CACHE") or f"{home}/climapred").expanduser()


def is_url(source: str) -> bool:
    """Whether `source` names something that fsspec must reach."""
    return "://" in source


def locate(source: Any) -> list[str]:
    """The files and stores behind a path, folder, glob, URL or a list of these. Archives are unpacked."""
    if isinstance(source, list | tuple):
        return list(dict.fromkeys(path for item in source for path in locate(item)))
    text = os.fspath(source).removeprefix("file://")
    if is_url(text):
        from climapred.data import remote

        return [found for path in remote.locate(text) for found in ([path] if is_url(path) else locate(path))]
    path = Path(text).expanduser()
    if _SPLIT.search(text) and not path.exists():
        stem, _, split = text.rpartition("#")
        return [f"{found}#{split}" for found in locate(stem)]
    if not text or not path.exists():
        matches = sorted(glob.glob(str(path), recursive=True)) if text else []  # noqa: PTH207
        # A wide pattern also catches notes and index files.
        matches = [m for m in matches if Path(m).is_dir() or is_data(Path(m))] or matches
        if not matches:
            raise DataError(
                f"There is no file or folder {text!r}. Check the path; it is read from {Path.cwd()}."
            )
        return locate(matches)
    if path.is_dir() and not _is_zarr(path):
        if not (inside := list(walk(path, lambda file: is_data(file) and not _is_unpacked(file)))):
            raise DataError(f"The folder {text} holds no data files. It needs {_FORMATS}.")
        return locate(inside)
    return locate(_unpack(path)) if kind(str(path)) == "zip" else [str(path.absolute())]


def kind(path: str) -> str:
    """`zarr`, `netcdf`, `grib`, `zip`, `npz` or `npy`, by content: downloads often have the wrong suffix."""
    if is_url(path) or Path(path).is_dir():
        return "zarr"
    if _SPLIT.search(path):
        return "npz"
    with naming(path), Path(path).open("rb") as file:
        head = file.read(1024)
    found = next((name for signature, name in _SIGNATURES.items() if head.startswith(signature)), None)
    if found or b"GRIB" in head[:128]:
        return "npz" if found == "zip" and path.lower().endswith(".npz") else found or "grib"
    if b"<html" in head.lower() or b"<!doctype" in head.lower():
        raise DataError(
            f"{path} is a web page, probably an error saved by a failed download. Fetch it again."
        )
    if head.startswith((b"\x1f\x8b", b"BZh")):
        raise DataError(f"{path} is compressed. Unpack it with gunzip, bunzip2 or tar first.")
    if head.startswith(b"version https://git-lfs"):
        raise DataError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull`.")
    if b'".zgroup"' in head or b'"zarr_format"' in head:
        raise DataError(
            f"{path} is only the metadata of a Zarr store, with no values. Open the store's folder."
        )
    found = "is not in a format that can be read" if head else "is empty"
    raise DataError(f"{path} {found}. It needs to be {_FORMATS}.")


def read(path: str) -> list[xr.Dataset]:
    """The datasets in one file or store, lazy but not chunked. GRIB and NetCDF may hold several."""
    form = kind(path)
    with naming(path), warnings.catch_warnings():
        warnings.simplefilter("ignore", xr.SerializationWarning)
        if form == "grib":
            found = _read_grib(path)
        elif form in ("npy", "npz"):
            from climapred.data import arrays, traffic

            stem, _, split = path.rpartition("#") if _SPLIT.search(path) else (path, "", "train")
            windows = traffic.from_windows(stem, split) if form == "npz" else None
            found = [arrays.read(stem) if windows is None else windows]
        elif form == "zarr":
            found = [_read_zarr(path)]
        else:
            found = _read_netcdf(path)
    for ds in found:
        ds.encoding["source"] = path
    return found


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Turn whatever a format's library raises into an error that names the file."""
    try:
        yield
    except (ClimapredError, MemoryError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        advice = (
            "Check the address and the network."
            if is_url(path)
            else "If it is damaged, fetch it again or remove it."
        )
        raise DataError(f"Cannot read {path}: {cause.rstrip('.')}. {advice}") from error


def _decoded(target: Any, **options: Any) -> xr.Dataset:
    options |= {"chunks": None, "cache": False}
    try:
        return xr.open_dataset(target, **options)
    except ValueError as error:
        if "decode time" not in str(error):
            raise
        return xr.open_dataset(target, decode_times=False, **options)  # such as "months since"


def _read_netcdf(path: str) -> list[xr.Dataset]:
    netcdf3.check_length(path)
    texts = netcdf.strings(path)
    ds = _decoded(path, engine="netcdf4", drop_variables=list(texts))
    ds.close()  # it opens again when values are read, and until then others may replace it
    ds = ds.assign_coords(texts)
    if not ds.data_vars:
        groups = xr.open_groups(path, engine="netcdf4", cache=False).values()
        return [group for group in groups if group.data_vars] or [ds]
    if {"data", "date"} <= set(ds.variables) and ds["data"].ndim == 4:
        from climapred.data import traffic

        return [traffic.from_hdf5(ds, path)]
    if (hpa := level_in_name(path)) and "level" not in ds.variables and {"z", "t"} & set(ds.data_vars):
        ds = ds.assign_coords(level=hpa)
    return [ds]


def level_in_name(path: str) -> int | None:
    """The pressure level that WeatherBench 1 gives in a file's name."""
    match = re.search(r"_(\d+)hPa_\d{4}_[\d.]+deg\.nc$", path)
    return int(match[1]) if match else None


def _read_zarr(path: str) -> xr.Dataset:
    if path.endswith(".zarr.part"):
        raise DataError(f"{path} is an unfinished cube, whose run was stopped. Run that again.")
    options = {}
    if is_url(path):
        from climapred.data import remote

        options = {"storage_options": remote.storage_options(path) or None}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Failed to open Zarr store with consolidated metadata")
        ds = _decoded(path, engine="zarr", **options)
    if ds.attrs.get(CUBE_KEY, 0) > CUBE_VERSION:
        raise DataError(
            f"{path} is a cube of version {ds.attrs[CUBE_KEY]}, and this climapred reads version "
            f"{CUBE_VERSION}. Upgrade climapred."
        )
    ds.encoding["remote"] = is_url(path)
    return ds


def _read_grib(path: str) -> list[xr.Dataset]:
    try:
        import cfgrib
    except ImportError as error:
        raise DataError(f"{path} is GRIB, which needs an extra package. Run `pip install cfgrib`.") from error
    options: dict[str, Any] = {"indexpath": "", "errors": "raise"}
    try:
        return [xr.open_dataset(path, engine="cfgrib", cache=False, decode_timedelta=True, **options)]
    except cfgrib.DatasetBuildError:  # fields on unlike levels or times
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            return cfgrib.open_datasets(path, backend_kwargs=options, cache=False, decode_timedelta=True)


def _is_zarr(folder: Path) -> bool:
    return any((folder / mark).exists() for mark in ZARR_MARKS)


def walk(path: Path, wanted: Callable[[Path], bool]) -> Iterator[Path]:
    """The Zarr stores and the `wanted` files at or under `path`, in order. Hidden ones are passed over."""
    if not path.is_dir():
        yield from [path] * wanted(path)
    elif _is_zarr(path):
        yield path
    else:
        for inner in sorted(path.iterdir()):
            if not inner.name.startswith((".", "__MACOSX")):
                yield from walk(inner, wanted)


def is_data(path: Path) -> bool:
    """By its suffix or, for names such as gfs.t00z.pgrb2.0p25.f000 that have none, by its first bytes."""
    if path.suffix.lower() in SUFFIXES:
        return True
    if re.fullmatch(r"\.[a-z~]+", path.suffix.lower()) or not path.is_file():
        return False
    with naming(str(path)), path.open("rb") as file:
        return file.read(4).startswith((b"GRIB", b"CDF", b"\x89HDF"))


def _is_unpacked(path: Path) -> bool:
    """Whether `path` is an archive of dated files that already lie beside it, as WeatherBench's do."""
    if path.suffix.lower() != ".zip" or not zipfile.is_zipfile(path):
        return False
    with naming(str(path)), zipfile.ZipFile(path) as zipped:
        names = zipped.namelist()
    # The CDS gives the files of every download the same names, which prove nothing.
    return all(re.search(r"\d{4}", name) and (path.parent / name).exists() for name in names)


def _unpack(archive: Path) -> Path:
    status = archive.stat()
    key = hashlib.sha256(f"{archive.resolve()} {status.st_size} {status.st_mtime_ns}".encode()).hexdigest()
    target = cache_folder() / "unpacked" / f"{archive.name}-{key[:12]}"
    if target.exists():
        return target
    with naming(str(archive)), zipfile.ZipFile(archive) as zipped:
        target.parent.mkdir(parents=True, exist_ok=True)
        check_room(sum(item.file_size for item in zipped.infolist()), target.parent, f"Unpacking {archive}")
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
            zipped.extractall(f"{scratch}/files")
            try:
                Path(scratch, "files").rename(target)
            except OSError:
                if not target.exists():  # else another process was quicker
                    raise
    return target
