"""The status file: how a job's last cycle went, for a monitor to read."""

import datetime
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from climapred import atomic, limits
from climapred.errors import StoreError, TryAgainLater

log = logging.getLogger(__name__)

FORMAT = 1
FORMAT_KEY = "climapred_status_format"
_CARRIED = ("last_success", "newest_input", "newest_forecast", "rmse", "scored")


@contextmanager
def reporting(path: Path | None) -> Iterator[dict[str, Any]]:
    """Yield this cycle's facts. They are saved at the start and at the end, however it ends."""
    facts: dict[str, Any] = {"state": "running", "exit_status": None, "message": None}
    facts |= {"started": _now(), "finished": None, "added": 0, "maps": []}
    _save(path, facts)
    try:
        yield facts
    except BaseException as error:
        facts |= {
            "state": "waiting" if isinstance(error, TryAgainLater) else "failed",
            "exit_status": 130 if isinstance(error, KeyboardInterrupt) else getattr(error, "exit_status", 1),
            "message": str(error) or type(error).__name__,
            "finished": _now(),
        }
        try:
            _save(path, facts)
        except StoreError as second:  # on a full disk, say; the first error is the one to report
            log.warning("%s", second)
        raise
    facts |= {"state": "ok", "exit_status": 0, "finished": _now(), "last_success": _now()}
    _save(path, facts)


def _save(path: Path | None, facts: dict[str, Any]) -> None:
    if path is None:
        return
    before = read(path)
    status = {FORMAT_KEY: FORMAT} | {key: before.get(key) for key in _CARRIED} | facts
    with atomic.replacing(path) as scratch:
        scratch.write_text(json.dumps(status, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def read(path: Path) -> dict[str, Any]:
    """What the status file says, or nothing if there is none yet."""
    try:
        if not path.exists() or not path.stat().st_size:
            return {}
        with path.open("rb") as file:
            status = json.loads(file.read(10 * limits.SETTINGS_BYTES))
        newer = status[FORMAT_KEY] > FORMAT
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise StoreError(
            f"{path} exists and is not a job's status file. Give `status` another path."
        ) from error
    if newer:
        raise StoreError(f"{path} is in status format {status[FORMAT_KEY]}, not {FORMAT}. Upgrade climapred.")
    return status


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
