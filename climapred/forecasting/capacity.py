"""Refuse, before it starts, a job that cannot fit in memory."""

import ctypes
import platform

from climapred import cluster
from climapred.data import sizes
from climapred.errors import SettingsError

SMALLER = "Ask for a shorter lead, fewer members or variables, or a smaller region"


def memory() -> int:
    """The bytes that one computing process may use: the smallest worker's limit, or what is free here."""
    if client := cluster.active_client():
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        if allowed := [worker["memory_limit"] for worker in workers if worker["memory_limit"]]:
            return min(allowed)
    return sizes.available_memory()


def give_back_memory() -> None:
    """Return the free parts of every thread's heap to the system. Glibc keeps them unless asked."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def check_memory(needed: int, what: str, advice: str = SMALLER) -> None:
    """Refuse `what` if it needs more memory than there is."""
    if needed > (free := memory()):
        raise SettingsError(
            f"{what} needs about {sizes.readable(needed)} of memory, but {sizes.readable(free)} is free. "
            f"{advice}."
        )
