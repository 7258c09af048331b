"""Where a network runs, in which precision, and on how many samples at a time."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import nn

from climapred.errors import SettingsError, unknown

PRECISIONS = ("auto", "float32", "bfloat16")

# Elements in one layer's output. A CPU is fastest while these stay in its cache; a GPU wants it full.
_ACTIVATIONS = {"cpu": 400_000, "mps": 10_000_000, "cuda": 30_000_000}


@dataclass(frozen=True)
class Hardware:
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

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    def micro_batch(self, module: nn.Module, sample_size: int) -> int:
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
