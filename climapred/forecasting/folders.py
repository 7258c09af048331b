"""File-system steps that a crash or a power cut cannot leave half done."""

# ruff: noqa: PTH105, PTH123
# These run for every chunk, where building a Path costs as much as the call itself.

import ctypes
import errno
import os
import shutil
import sys
from pathlib import Path


def put(path: str | Path, content: bytes, *, wait: bool = True) -> None:
    """Write a new file, through to the disk. Without `wait`, that is sure only after `sync(path)`."""
    with open(path, "xb") as file:
        file.write(content)
        file.flush()
        if wait or not hasattr(os, "posix_fadvise"):
            os.fsync(file.fileno())
        else:  # this sets the disk going, so that many files share one wait
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def move(source: str | Path, target: str | Path) -> None:
    """Give a file or a folder another name in one step, in place of any file of that name."""
    os.replace(source, target)


def link(source: str, target: str) -> None:
    """Give a file a second name, or a copy where the file system has no hard links."""
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
            raise
        put(target, Path(source).read_bytes())


def sync(path: str | Path) -> None:
    """Put a file, or the names in a folder, on the disk."""
    if os.name == "nt":  # where a folder cannot be opened
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def swap(new: Path, target: Path, aside: Path) -> None:
    """Put the folder `new` in the place of `target`, and delete what was there.

    Where the two cannot be exchanged in one step, as on NFS, the old one waits at `aside` for an instant.
    """
    shutil.copymode(target, new)
    if not _exchange(new, target):
        move(target, aside)
        move(new, target)
        move(aside, new)  # what lies at `aside` may be put back, so it must never be half deleted
    sync(target.parent)
    shutil.rmtree(new, ignore_errors=True)


def _exchange(first: Path, second: Path) -> bool:
    """Exchange two names atomically, if the system can. Python has no call for this."""
    if sys.platform not in ("linux", "darwin"):
        return False
    system = ctypes.CDLL(None)
    here, exchange = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS
    if hasattr(system, "renameat2"):
        return system.renameat2(here, bytes(first), here, bytes(second), exchange) == 0
    return hasattr(system, "renamex_np") and system.renamex_np(bytes(first), bytes(second), exchange) == 0
