"""Stopping a run and taking it up again."""

import contextlib
import json
import os
import signal
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from climapred.errors import StoreError
from climapred.models import tensorfile

FORMAT = tensorfile.Format("checkpoint", 1)


@dataclass(frozen=True)
class Checkpoint:
    """One file that belongs to the run described by `run`, and to no other."""

    path: Path
    run: Mapping[str, Any]

    def save(self, state: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        FORMAT.write(self.path, {"run": self.run, "state": state}, tensors, overwrite=True)

    def including(self, facts: Mapping[str, Any]) -> "Checkpoint":
        return Checkpoint(self.path, {**self.run, **facts})

    def recorded(self) -> dict[str, Any]:
        """All that the stopped run said of itself, or nothing if there was none."""
        return self._read()[0]["run"] if self.path.exists() else {}

    def load(self) -> tuple[dict[str, Any], dict[str, Tensor]] | None:
        if not self.path.exists():
            return None
        description, tensors = self._read()
        return description["state"], tensors

    def _read(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        description, tensors = FORMAT.read(self.path)
        run = json.loads(json.dumps(self.run))
        # Only what was recorded is compared, so a setting that a later release adds does not block resuming.
        if changed := [key for key, value in description["run"].items() if run.get(key, value) != value]:
            raise StoreError(
                f"{self.path} is the checkpoint of another run: it differs in {', '.join(changed)}. "
                "Repeat that run's settings to resume it, or delete the file to start afresh."
            )
        return description, tensors


@contextlib.contextmanager
def catching_signals() -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM, so that the loop can stop between steps. A second one acts at once."""
    caught: list[int] = []
    wanted = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.getsignal(number) for number in wanted}

    def note(number: int, frame: object) -> None:
        # torchrun passes on a Ctrl-C that its workers have had already.
        if caught and "TORCHELASTIC_RUN_ID" not in os.environ:
            raise KeyboardInterrupt
        caught.append(number)

    for number in before:
        signal.signal(number, note)
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
