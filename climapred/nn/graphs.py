"""CUDA graphs. A small network spends its time launching kernels, and a graph launches them all at once."""

import contextlib
import logging
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

log = logging.getLogger(__name__)

Results = tuple[Tensor, ...]
Function = Callable[..., Results]

_MOST_GRAPHS = 128
_TOLERANCE = 0.02  # kernels that add in any order differ by rounding alone
_one_at_a_time = threading.RLock()


def suit(module: nn.Module, device: torch.device) -> bool:
    """A replay skips all Python, so unknown layers and hooks, which may depend on it, rule graphs out."""
    known = ("climapred.", "torch.nn.modules.")
    return device.type == "cuda" and all(
        type(part).__module__.startswith(known) and not (part._forward_hooks or part._forward_pre_hooks)
        for part in module.modules()
    )


class Replayed:
    """`function(*tensors, **settings)`, replayed from the third call with the same shapes and settings.

    The first call shows that it never waits for the GPU. The second records it, and checks the recording
    against an ordinary call. If either fails, ordinary calls go on for good.

    Args:
        state: Tensors that the function changes in place.
    """

    def __init__(self, function: Function, device: torch.device, state: Sequence[Tensor] = ()) -> None:
        self.function, self.state, self.recorder = function, state, Recorder(device)
        self.replays: dict[Hashable, Function | None] = {}
        self.trusted = True

    def __call__(self, *tensors: Tensor, **settings: Hashable) -> Results:
        def function(*tensors: Tensor) -> Results:
            return self.function(*tensors, **settings)

        key = (*((tensor.shape, tensor.dtype) for tensor in tensors), *settings.items())
        with _one_at_a_time:
            if replay := self.replays.get(key):
                return replay(*tensors)
            if not self.trusted or (key not in self.replays and len(self.replays) >= _MOST_GRAPHS):
                return function(*tensors)
            if key not in self.replays:
                results, waited = self.recorder.rehearse(function, tensors)
                self.replays[key] = None
                if waited:
                    self._give_up("the network waits for the GPU")
                return results
            return self._record(key, function, tensors)

    def _record(self, key: Hashable, function: Function, tensors: Sequence[Tensor]) -> Results:
        try:
            with self._undone():
                replay = self.recorder.record(function, tensors)
            with self._undone():
                replayed = replay(*tensors)
        except RuntimeError as error:
            self._give_up(str(error))
            return function(*tensors)
        results = function(*tensors)
        if all(map(_agree, replayed, results)):
            self.replays[key] = replay
        else:
            self._give_up("a replay gave other numbers")
        return results

    @contextlib.contextmanager
    def _undone(self) -> Iterator[None]:
        before = [tensor.clone() for tensor in self.state]
        try:
            with self.recorder.same_draws():
                yield
        finally:
            for tensor, value in zip(self.state, before, strict=True):
                tensor.copy_(value)

    def _give_up(self, reason: str) -> None:
        log.warning("Going on without CUDA graphs, which is slower: %s.", reason)
        self.trusted = False
        self.replays.clear()


class Recorder:
    """Every call to CUDA that `Replayed` makes."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.stream = device, torch.cuda.Stream(device)
        # Graphs can share their memory, as they never overlap and their results are copied out at once.
        self.pool = torch.cuda.graph_pool_handle()

    def same_draws(self) -> contextlib.AbstractContextManager[Any]:
        return torch.random.fork_rng([self.device])

    def rehearse(self, function: Function, tensors: Sequence[Tensor]) -> tuple[Results, bool]:
        """Call on the recording stream, for libraries to set themselves up. Also, whether the call waited."""
        mode = torch.cuda.get_sync_debug_mode()
        torch.cuda.synchronize(self.device)
        with torch.cuda.stream(self.stream), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                results = function(*tensors)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        torch.cuda.synchronize(self.device)
        return results, any("called a synchronizing" in str(warning.message) for warning in caught)

    def record(self, function: Function, tensors: Sequence[Tensor]) -> Function:
        # Blank inputs, so that a graph which ignored its arguments would fail the check.
        inputs, graph = [torch.zeros_like(tensor) for tensor in tensors], torch.cuda.CUDAGraph()
        with torch.cuda.device(self.device), torch.cuda.graph(graph, self.pool, self.stream, "thread_local"):
            outputs = function(*inputs)

        def replay(*tensors: Tensor) -> Results:
            for kept, tensor in zip(inputs, tensors, strict=True):
                kept.copy_(tensor)
            with torch.cuda.device(self.device):
                graph.replay()
            return tuple(output.clone() for output in outputs)

        return replay


def _agree(found: Tensor, expected: Tensor) -> bool:
    gap, size = ((tensor.float().nan_to_num(0, 0, 0)).norm() for tensor in (found - expected, expected))
    return torch.equal(found.isfinite(), expected.isfinite()) and bool(gap <= _TOLERANCE * size)
