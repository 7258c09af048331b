"""The tensors in a file of `torch.save`, without running the code that it names."""

import collections
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from climapred.errors import ModelError


class _Inert:
    """Stands in for each class and function that torch does not trust, and does nothing."""

    def __new__(cls, *arguments: Any) -> "_Inert":
        return super().__new__(cls)

    def __setstate__(self, state: Any) -> None:
        pass


class _InertMapping:
    """torch sets items only in true dictionaries."""

    def __new__(cls, *arguments: Any) -> Any:
        return collections.OrderedDict()


def read_weights(path: Path) -> dict[str, Tensor]:
    """The `state_dict` of a bare, OpenSTL or Lightning checkpoint, without the prefixes of its wrappers."""
    if not path.is_file():
        raise ModelError(f"There is no checkpoint {path}. Check the path.")
    try:
        # Lightning keeps NumPy arrays and other objects beside the weights. None of them is needed.
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
        # torch keeps one name for each stand-in, so each name gets a class of its own.
        stand_ins: list[Any] = [
            (type("StandIn", (_InertMapping if name.lower().endswith("dict") else _Inert,), {}), name)
            for name in names
        ]
        with torch.serialization.safe_globals(stand_ins):
            found = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # an unpickler may raise anything
        raise ModelError(
            f"{path} is damaged, is no PyTorch checkpoint, or cannot be read without running code from it. "
            "Where it was trained, save the weights alone: torch.save(model.state_dict(), path)."
        ) from error
    if isinstance(found, Mapping):
        found = found.get("state_dict", found)
    if not isinstance(found, Mapping) or not found or not all(isinstance(v, Tensor) for v in found.values()):
        raise ModelError(f"{path} holds no state_dict. Save one with torch.save(model.state_dict(), path).")
    return {re.sub(r"^(module\.|model\.)+", "", str(key)): value for key, value in found.items()}
