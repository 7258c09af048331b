"""Amounts of memory and disk."""

import ctypes
import platform
import re
import shutil
from pathlib import Path

from climapred import cluster
from climapred.errors import SettingsError, StoreError

_SHARE_OF_AVAILABLE = 0.5
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def budget(memory: int | str | None) -> int:
    """Bytes, from a number or from text such as `4GB`. The default is half of what is free."""
    if memory is None:
        return int(_SHARE_OF_AVAILABLE * available_memory())
    from dask.utils import parse_bytes

    try:
        # A bare 4 on the command line is no budget of four bytes.
        clear = not isinstance(memory, str) or re.match(r"\s*(\d{5}|[\d.]+\s*[a-zA-Z])", memory)
        size = parse_bytes(memory) if clear else 0
    except (ValueError, OverflowError):
        size = 0
    if size < 1:
        raise SettingsError(f"{memory!r} is not an amount of memory. Give a number and a unit: 500MB or 4GB.")
    return size


def readable(size: float) -> str:
    """`15.5 MB` for 15,476,000."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def check_room(
    size: float, folder: Path, what: str, advice: str = "Set CLIMAPRED_CACHE to another disk"
) -> None:
    """Refuse to start writing what the disk may not hold."""
    if size > (free := shutil.disk_usage(folder).free):
        raise StoreError(
            f"{what} needs {readable(size)} on disk, but {folder} has {readable(free)} free. "
            f"{advice}, or free some space."
        )


def available_memory() -> int:
    """Free bytes, within the limit of the container if there is one."""
    import psutil

    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    free = psutil.virtual_memory().available
    return min(free, int(limit)) if limit.isdigit() else free


def check_memory(needed: int, what: str, advice: str) -> None:
    """Refuse `what` if it needs more memory than the smallest dask worker has, or than is free here."""
    client = cluster.active_client()
    workers = client.scheduler_info(n_workers=-1)["workers"].values() if client else ()
    free = min(filter(None, (worker["memory_limit"] for worker in workers)), default=available_memory())
    if needed > free:
        raise SettingsError(
            f"{what} needs about {readable(needed)} of memory, but {readable(free)} is free. {advice}."
        )


def give_back_memory() -> None:
    """Return the free parts of every thread's heap to the system. Glibc keeps them unless asked."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
