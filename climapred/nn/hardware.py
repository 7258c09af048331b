"""Where a network runs, in which precision, and on how many samples at a time."""

import contextlib
import copy
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self, TypeVar

import torch
from torch import Tensor, nn

from climapred.errors import SettingsError, unknown
from climapred.nn import kernels
from climapred.nn.layers import Conv, Linear

Module = TypeVar("Module", bound=nn.Module)

PRECISIONS = ("auto", "float32", "bfloat16")

# Elements in one layer's output. A CPU is fastest while these stay in its cache; a GPU wants it full.
_ACTIVATIONS = {"cpu": 400_000, "mps": 10_000_000, "cuda": 30_000_000}


@dataclass(frozen=True)
class Hardware:
    """Runs any network as fast as this device allows, as `train` and `forecast` do."""

    device: torch.device
    bfloat16: bool

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Self:
        """CUDA, else MPS, else the CPU; and bf16 wherever the hardware itself multiplies in it."""
        if precision not in PRECISIONS:
            raise SettingsError(unknown("precision", precision, PRECISIONS))
        present = [
            "cuda",
            *(f"cuda:{n}" for n in range(torch.cuda.device_count())),
        ] * torch.cuda.is_available()
        present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
        if device not in ("auto", *present):
            raise SettingsError(
                f"There is no device {device!r} here. Choose from: auto, {', '.join(present)}."
            )
        chosen = torch.device(present[0] if device == "auto" else device)
        return cls(chosen, _has_bfloat16(chosen) if precision == "auto" else precision == "bfloat16")

    def predictor(self, network: nn.Module) -> Callable[[Tensor], Tensor]:
        """The network as it is now, for inference on batches of any size. Later training has no effect."""
        frozen = self.frozen(copy.deepcopy(network))

        @torch.inference_mode()
        def predict(x: Tensor) -> Tensor:
            parts = x.to(self.device).split(self.micro_batch(frozen, x.shape[1:].numel()))
            with self.autocast():
                return torch.cat([frozen(part) for part in parts])

        return predict

    def backward(
        self, network: nn.Module, loss: Callable[[slice], Tensor], x: Tensor, calls: int = 1
    ) -> Tensor:
        """Add a batch's gradients to those of `network`, a few samples at a time, and return its loss.

        Args:
            loss: Runs the network on these samples of the batch, and gives their part of the loss.
            x: The batch.
            calls: How often `loss` runs the network.
        """
        count, size = len(x), max(1, self.micro_batch(network, x[0].numel(), training=True) // calls)
        if any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in network.modules()):
            size = count  # its statistics are those of the whole batch
        size = math.ceil(count / math.ceil(count / size))
        total = torch.zeros((), device=self.device)
        # Autocast keeps the rounded weights until its outermost block ends.
        with kernels.enabled(), torch.autocast(self.device.type, enabled=False):
            for first in range(0, count, size):
                pending = first + size < count and isinstance(network, nn.parallel.DistributedDataParallel)
                with network.no_sync() if pending else contextlib.nullcontext():  # type: ignore[operator]
                    with self.autocast():
                        part = loss(slice(first, first + size))
                    part.backward()
                total += part.detach()
        return total

    def frozen(self, module: Module) -> Module:
        """A copy that packs its weights on first use. On a CPU it shares them, so they must not change."""
        tensors = itertools.chain(module.parameters(), module.buffers())
        shared = {id(tensor): tensor for tensor in tensors if tensor.is_cpu and self.device.type == "cpu"}
        frozen = copy.deepcopy(module, shared).to(self.device).eval()
        for layer in frozen.modules():
            if isinstance(layer, Conv | Linear):
                layer.packs = {}
        return frozen

    @contextlib.contextmanager
    def autocast(self) -> Iterator[None]:
        """Within this block, networks use the chosen precision and the device's best kernels."""
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16), kernels.enabled():
            yield

    def micro_batch(self, module: nn.Module, sample_size: int, training: bool = False) -> int:
        """How many samples, of `sample_size` values each, to pass through `module` at once."""
        widest = max(sample_size // 4, *(getattr(part, "activations", 1) for part in module.modules()))
        return max(1, _ACTIVATIONS[self.device.type] // widest)

    def __str__(self) -> str:
        return f"{self.device} in {'bfloat16' if self.bfloat16 else 'float32'}"


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Emulated bf16 is several times slower than float32.
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
