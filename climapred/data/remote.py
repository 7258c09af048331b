"""Data behind fsspec URLs. Zarr is read where it lies; files are copied into the cache."""

import hashlib
import re
import shutil
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import fsspec

from climapred import atomic
from climapred.data import downloads, files
from climapred.errors import DataError

# Looking for credentials is slow, and fails for users who have none.
_PUBLIC_BUCKETS = (
    "weatherbench2",
    "gcp-public-data-arco-era5",
    "cmip6",
    "cmip6-pds",
    "ecmwf-open-data",
    "ecmwf-forecasts",
    "noaa-gfs-bdp-pds",
)
_VERSION_KEYS = ("ETag", "etag", "Last-Modified", "LastModified", "mtime", "updated", "created")


def storage_options(url: str) -> dict[str, Any]:
    """What fsspec needs for `url`: anonymous access to the public buckets, and the proxy for HTTP."""
    parts = urlsplit(url)
    if parts.scheme in ("http", "https"):
        return {"client_kwargs": {"trust_env": True}}
    if parts.netloc not in _PUBLIC_BUCKETS:
        return {}
    return {"anon": True} if parts.scheme == "s3" else {"token": "anon"}


def locate(url: str) -> list[str]:
    """The URLs of the Zarr stores at `url`, and local copies of its other files."""
    with files.naming(url):
        try:
            fs, path = fsspec.url_to_fs(url, **storage_options(url))
        except ImportError as error:
            raise DataError(f"{url} needs an extra package. {error}: `pip install gcsfs s3fs`.") from error
        web = url.startswith("http")
        if "*" in urlsplit(url).path:
            found = fs.glob(path)
        elif re.search(r"\.zarr[^/]*/?$", path):
            return [url.rstrip("/")]
        elif PurePosixPath(urlsplit(url).path).suffix.lower() in files.SUFFIXES:
            return [_copy(fs, path, url)]
        elif any(fs.exists(f"{path.rstrip('/')}/{mark}") for mark in files.ZARR_MARKS):
            return [url.rstrip("/")]
        elif url.endswith("/") or (not web and fs.isdir(path)):
            listed = fs.ls(path, detail=False) if web else fs.find(path)
            found = [item for item in listed if PurePosixPath(item).suffix.lower() in files.SUFFIXES]
        else:
            return [_copy(fs, path, url)]
    if not found:
        raise DataError(f"No data files were found at {url}. Check the address.")
    return [place for item in sorted(found) for place in locate(item if web else fs.unstrip_protocol(item))]


def _copy(fs: Any, path: str, url: str) -> str:
    """A copy in the cache, which is used again only while the server says that the file is the same."""
    try:
        info = fs.info(path)
    except FileNotFoundError as error:
        raise DataError(f"Nothing could be read at {url}. Check the address and the network.") from error
    version = [str(info[key]) for key in _VERSION_KEYS if key in info]
    folder = files.cache_folder() / "downloads" / hashlib.sha256(url.encode()).hexdigest()[:12]
    stamp = hashlib.sha256(f"{info.get('size')} {version}".encode()).hexdigest()[:8]
    target = folder / stamp / (PurePosixPath(urlsplit(url).path).name or "data")
    if version and target.exists():
        return str(target)
    stale = [old for old in folder.glob("*") if old != target.parent]
    if url.startswith("http"):
        downloads.download(url, target)
    else:
        with atomic.replacing(target) as scratch:
            fs.get_file(path, str(scratch))
    for old in stale:
        shutil.rmtree(old, ignore_errors=True)
    return str(target)
