"""What a model costs, and what it ran on."""

import platform
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from climapred.models.model import Model
from climapred.nn.hardware import Hardware

_CPU_INFO = Path("/proc/cpuinfo")


def multiply_accumulates(module: nn.Module, *arguments: Any) -> int:
    """Those of one call's matrix products and convolutions, which is what the papers call FLOPs."""
    # The counter sees into neither fused attention nor the kernels that run only without gradients.
    # No backward pass follows, so nothing is kept for one.
    forget = torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda _: torch.empty(0))
    with torch.enable_grad(), forget, sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        module.eval()(*arguments)
    return counter.get_total_flops() // 2


def size(model: Model, start: np.ndarray, steps: int) -> dict[str, int]:
    """The weights of `model`, and the arithmetic of one forecast of `steps` frames."""
    core = model.core
    history = torch.zeros(1, model.task.history, len(model.task.channels), *model.grid.shape)
    return {
        "parameters": sum(weights.numel() for weights in core.parameters()),
        "multiply_accumulates": multiply_accumulates(core, history, core.clock(start, steps), steps),
    }


def describe(hardware: Hardware) -> dict[str, Any]:
    if hardware.device.type == "cuda":
        name = torch.cuda.get_device_name(hardware.device)
    else:
        found = re.search(r"model name\s*: (.+)", _CPU_INFO.read_text()) if _CPU_INFO.exists() else None
        name = found[1] if found else platform.processor() or platform.machine()
    return {
        "name": name,
        "device": str(hardware),
        "threads": torch.get_num_threads(),
        "torch": torch.__version__,
    }
