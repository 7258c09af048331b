"""Where a network runs, in which precision, and on how many samples at a time."""

import contextlib
import copy
import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn

from climapred.errors import SettingsError, unknown
from climapred.nn import graphs, kernels
from climapred.nn.layers import Conv, Linear

Module = TypeVar("Module", bound=nn.Module)

PRECISIONS = ("auto", "float32", "bfloat16")

# Elements in one layer's output. A CPU is fastest while these stay in its cache; a GPU wants it full.
_ACTIVATIONS = {"cpu": 1_100_000, "mps": 10_000_000, "cuda": 30_000_000}
_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")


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
        run, size = (
            self.inference(frozen, frozen),
            functools.cache(functools.partial(self.micro_batch, frozen)),
        )
        return lambda x: torch.cat([run(part) for part in x.split(size(x.shape[1:].numel()))])

    def backward(self, network: nn.Module, loss: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """Make `f(*batch)`, which does what `loss(*batch).backward()` does and returns the loss.

        Args:
            network: Must be on the device already.
            loss: Runs `network` on some samples of the batch's tensors and gives their mean loss, from
                nothing but its arguments. If it gives several values, the first is minimised.
        """
        return _Backward(self, network, loss)

    def inference(self, frozen: nn.Module, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """`function(*tensors, **settings)`, which runs `frozen`, with its tensors brought to the device."""

        def run(*tensors: Tensor, **settings: Hashable) -> graphs.Results:
            with self.autocast():
                return (function(*tensors, **settings),)

        fast = graphs.Replayed(run, self.device) if graphs.suit(frozen, self.device) else run
        return torch.inference_mode()(
            lambda *tensors, **settings: fast(*map(self.put, tensors), **settings)[0]
        )

    def put(self, tensor: Tensor) -> Tensor:
        """On the device. A copy to a GPU takes its place in the queue, and nothing waits for it."""
        if tensor.is_cpu and self.device.type == "cuda":
            return torch.empty_like(tensor, pin_memory=True).copy_(tensor).to(self.device, non_blocking=True)
        return tensor.to(self.device)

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
        # A graph must round the weights itself, or it would go on using those from when it was recorded.
        cached = self.device.type != "cuda"
        with torch.autocast(self.device.type, torch.bfloat16, self.bfloat16, cached), kernels.enabled():
            yield

    def micro_batch(self, module: nn.Module, sample_size: int) -> int:
        """How many samples, of `sample_size` values each, to pass through `module` at once."""
        widest = max(sample_size // 4, *(getattr(part, "activations", 1) for part in module.modules()))
        return max(1, _ACTIVATIONS[self.device.type] // widest)

    def __str__(self) -> str:
        return f"{self.device} in {'bfloat16' if self.bfloat16 else 'float32'}"


class _Backward:
    """See `Hardware.backward`. Keywords go to the loss, but for `calls`: how often it runs the network."""

    def __init__(self, hardware: Hardware, network: nn.Module, loss: Callable[..., Tensor]) -> None:
        self.hardware, self.network, self.loss = hardware, network, loss
        self.weights = [weight for weight in network.parameters() if weight.requires_grad]
        self.size = functools.cache(functools.partial(hardware.micro_batch, network))
        # Batch normalisation takes its statistics from the whole batch.
        self.whole = any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in network.modules())
        self.replayed = None
        if graphs.suit(network, hardware.device):
            state = [tensor for name, tensor in network.named_buffers() if name.endswith(_STATISTICS)]
            self.replayed = graphs.Replayed(self._gradients, hardware.device, state)

    def __call__(self, *batch: Tensor, calls: int = 1, **settings: Hashable) -> Tensor:
        count = len(batch[0])
        size = count if self.whole else max(1, self.size(batch[0][0].numel()) // calls)
        pieces = math.ceil(count / size)
        parts = zip(*(self.hardware.put(tensor).tensor_split(pieces) for tensor in batch), strict=True)
        losses = []
        # Autocast keeps the rounded weights until its outermost block ends.
        with kernels.enabled(), torch.autocast(self.hardware.device.type, enabled=False):
            for number, part in enumerate(parts, 1):
                pending = number < pieces and hasattr(self.network, "no_sync")
                with self.network.no_sync() if pending else contextlib.nullcontext():  # type: ignore[operator]
                    losses.append(self._add(*part, share=len(part[0]) / count, **settings))
        return torch.stack(losses).sum(0)

    def _add(self, *part: Tensor, **settings: Any) -> Tensor:
        if self.replayed is None or not self.network.training:
            loss = self._loss(*part, **settings)
            loss.flatten()[0].backward()
            return loss.detach()
        loss, gradients = self.replayed(*part, **settings)
        for weight, flat in zip(
            self.weights, gradients.split([w.numel() for w in self.weights]), strict=True
        ):
            gradient = flat.view(weight.shape)
            weight.grad = gradient if weight.grad is None else weight.grad.add_(gradient)
        return loss

    def _gradients(self, *part: Tensor, **settings: Any) -> graphs.Results:
        loss = self._loss(*part, **settings)
        gradients = torch.autograd.grad(loss.flatten()[0], self.weights, materialize_grads=True)
        return loss.detach(), torch.cat([gradient.flatten() for gradient in gradients])

    def _loss(self, *part: Tensor, share: float, **settings: Hashable) -> Tensor:
        with self.hardware.autocast():
            return self.loss(*part, **settings) * share


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Emulated bf16 is several times slower than float32.
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
