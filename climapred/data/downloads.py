"""Downloads that leave a whole, checked file or nothing."""

import hashlib
import logging
import os
import zipfile
from pathlib import Path
from typing import Any

from climapred import atomic, progress
from climapred.data.sizes import check_room, readable
from climapred.errors import DataError, TryAgainLater

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 60
RETRY_SECONDS = 0.5
_BUSY = (429, 500, 502, 503, 504)


class Missing(DataError):
    """The server answered, but not with the file."""


def download(
    url: str,
    path: str | os.PathLike[str],
    sha256: str | None = None,
    byte_range: tuple[int, int] | None = None,
) -> Path:
    """Save `url`, or its bytes `[start, stop)`, as `path`.

    Raises `Missing` for a refusal or an error page, and `TryAgainLater` when the network or the server fails.
    """
    import requests
    from urllib3.util import Retry

    headers = {"Accept-Encoding": "identity"}
    if byte_range:
        headers["Range"] = f"bytes={byte_range[0]}-{byte_range[1] - 1}"
    retry = Retry(
        total=2, backoff_factor=RETRY_SECONDS, status_forcelist=_BUSY, respect_retry_after_header=False
    )
    with requests.Session() as session, atomic.replacing(path) as scratch:
        session.mount(url, requests.adapters.HTTPAdapter(max_retries=retry))
        try:
            with session.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
                if response.status_code >= 400:
                    raise Missing(f"{url} is not there: the server answered {response.status_code}.")
                if byte_range and response.status_code != 206:
                    raise DataError(f"The server of {url} cannot send part of a file. Use another mirror.")
                digest = _save(response, url, scratch, Path(path).name, quiet=bool(byte_range))
        except requests.RequestException as error:
            raise TryAgainLater(
                f"The download of {url} failed ({type(error).__name__}), and nothing was kept. "
                "Check the network, and try again."
            ) from error
        if Path(path).suffix == ".zip" and not zipfile.is_zipfile(scratch):
            raise Missing(f"{url} is not there: the server sent something that is no ZIP archive.")
        if sha256 and digest != sha256:
            raise DataError(
                f"{url} arrived with the SHA-256 checksum {digest}, but {sha256} was expected, so it was "
                "not kept. Try again; if this repeats, the file has changed at its source."
            )
    return Path(path)


def _save(response: Any, url: str, scratch: Path, name: str, quiet: bool) -> str:
    size = int(response.headers.get("Content-Length", 0))
    check_room(size, scratch.parent, url)
    log.log(
        logging.DEBUG if quiet else logging.INFO,
        "Downloading %s (%s).",
        url,
        readable(size) if size else "size unknown",
    )
    digest = hashlib.sha256()
    with scratch.open("wb") as file, progress.bar(name, size or None) as update:
        for block in response.iter_content(1 << 20):
            if not file.tell() and block.lstrip().lower().startswith(
                (b"<!doctype", b"<html", b"<?xml", b"<head")
            ):
                raise Missing(f"{url} is not there: the server sent a web page in its place.")
            file.write(block)
            digest.update(block)
            update(advance=len(block))
        if not file.tell():
            raise Missing(f"{url} is not there: the server sent an empty file.")
    return digest.hexdigest()
