"""The processes that train together under torchrun. Without torchrun the team is this process alone."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed, nn


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes files."""
        return self.rank == 0

    def share(self, count: int) -> slice:
        """This process's part of a batch."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def largest(self, *values: float) -> list[float]:
        """The largest of each value over the team, so that all keep one schedule and stop together."""
        if self.size == 1:
            return list(values)
        agreed = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(agreed, distributed.ReduceOp.MAX)
        return agreed.tolist()

    def follow(self, value: Any) -> Any:
        """The leader's `value`."""
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]

    def wrap(self, module: nn.Module) -> nn.Module:
        if self.size == 1:
            return module
        return nn.parallel.DistributedDataParallel(module, broadcast_buffers=False)


def current() -> Team:
    return (
        Team(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))) if _launched() else Team()
    )


@contextlib.contextmanager
def joined() -> Iterator[Team]:
    """Join the process group that torchrun describes, and take this process's GPU."""
    team = current()
    starting = team.size > 1 and not distributed.is_initialized()
    if starting:
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield team
    finally:
        if starting:
            distributed.destroy_process_group()


def _launched() -> bool:
    return distributed.is_available() and distributed.is_torchelastic_launched()
