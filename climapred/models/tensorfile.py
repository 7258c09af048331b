"""Versioned safetensors files with a JSON description. Reading one runs no code."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from climapred import atomic
from climapred.errors import ModelError, StoreError


@dataclass(frozen=True)
class Format:
    kind: str
    version: int

    def write(
        self,
        path: str | os.PathLike[str],
        description: Mapping[str, Any],
        tensors: Mapping[str, torch.Tensor],
        *,
        overwrite: bool,
    ) -> None:
        check_free(path, overwrite)
        metadata = {
            "format": f"climapred {self.kind}",
            "format_version": str(self.version),
            "description": json.dumps(description),
        }
        # Copies, because safetensors refuses weights that are tied to each other.
        plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
        with atomic.replacing(path) as scratch:
            scratch.write_bytes(safetensors.torch.save(plain, metadata))

    def read(self, path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        file = Path(path).expanduser()
        if not file.is_file():
            raise ModelError(
                f"There is no {self.kind} file {file}. Check the path, or make one with `train`."
            )
        try:
            with safetensors.safe_open(file, "pt") as opened:
                metadata = opened.metadata() or {}
                if metadata.get("format") != f"climapred {self.kind}":
                    raise ModelError(
                        f"{file} holds tensors, but is no climapred {self.kind}. `train` makes one."
                    )
                if int(metadata["format_version"]) > self.version:
                    raise ModelError(
                        f"{file} is in {self.kind} format {metadata['format_version']}, and this climapred "
                        f"reads up to {self.version}. Upgrade climapred."
                    )
                names = opened.keys()
                return json.loads(metadata["description"]), {name: opened.get_tensor(name) for name in names}
        except (safetensors.SafetensorError, OSError, KeyError, ValueError) as error:
            raise ModelError(
                f"{file} is damaged, or is no climapred {self.kind} ({error}). Copy it again, or train anew."
            ) from error


def check_free(path: str | os.PathLike[str], overwrite: bool) -> None:
    """Refuse a path that holds a folder, or a file that may not be replaced, or that is unwritable."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise StoreError(f"{target} is a folder. Name a file, such as {target / 'model.safetensors'}.")
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise StoreError(f"Cannot write {target}: {folder} is no folder that can be written to.")
    if target.exists() and not overwrite:
        raise StoreError(
            f"{target} exists already. Choose another name, or pass --overwrite (overwrite=True in Python)."
        )


def section(tensors: Mapping[str, torch.Tensor], name: str) -> dict[str, torch.Tensor]:
    """The tensors under `name.`, without that prefix."""
    return {
        key.removeprefix(f"{name}."): value for key, value in tensors.items() if key.startswith(f"{name}.")
    }
