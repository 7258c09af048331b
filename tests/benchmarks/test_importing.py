import argparse
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open

import climapred as cp
from climapred.benchmarks import shapes
from climapred.benchmarks.pickles import read_weights
from climapred.cli import main
from climapred.nn.predformer import PATTERNS
from climapred.nn.simvp import VARIANTS
from tests.benchmarks import layouts


class AttributeDict(dict):
    """As Lightning keeps its hyperparameters."""


def touch(path):
    Path(path).touch()


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return touch, (str(self.path),)


def golden(shared, variant):
    family = "predformer" if variant in PATTERNS else "simvp"
    with safe_open(shared / "golden" / f"{family}-{variant}.safetensors", "pt") as file:
        tensors = {key.removeprefix("weights."): file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        return json.loads(file.metadata()["arguments"]), tensors.pop("input"), tensors.pop("output"), tensors


@pytest.mark.parametrize("variant", [*PATTERNS, *VARIANTS])
def test_sizes_are_read_from_the_weights(shared, variant):
    arguments, _, _, weights = golden(shared, variant)
    shape, given = arguments.pop("shape"), {"heads": arguments["heads"]} if "heads" in arguments else {}
    given |= {"variant": variant} if variant.startswith(("fac", "quad")) else {}
    arguments.pop("drop_path", None)
    assert arguments.items() <= shapes.architecture(weights, shape, given)[1].items()


@pytest.mark.parametrize("variant", ["fac-st", "quadruplet-stts", "original", "tau"])
def test_an_imported_model_forecasts_as_the_authors_code(shared, tmp_path, variant):
    arguments, given, expected, weights = golden(shared, variant)
    frames, channels, height, width = arguments["shape"]
    if variant == "fac-st":  # the stored output is unscrambled, and the authors' is not
        tokens = expected.unfold(3, 4, 4).unfold(4, 4, 4).permute(0, 3, 4, 1, 2, 5, 6)
        tokens = tokens.reshape(-1, frames, height // 4, width // 4, channels, 4, 4)
        expected = tokens.permute(0, 1, 4, 2, 5, 3, 6).reshape(expected.shape)
    torch.save(
        {"state_dict": {f"model.{key}": value for key, value in weights.items()}}, tmp_path / "best.ckpt"
    )
    record = np.random.default_rng(0).normal(280, 9, (12, channels, height, width)).astype(np.float32)
    network = {"heads": arguments["heads"]} if "heads" in arguments else None
    options = {"history": frames, "scaling": "standardised", "train": "0..9", "network": network}
    cp.import_checkpoint(tmp_path / "best.ckpt", record, variant=variant, **options).save(
        tmp_path / "m.safetensors"
    )
    mean, std = (statistic(record[:10], (0, 2, 3))[:, None, None] for statistic in (np.mean, np.std))
    model = cp.load(tmp_path / "m.safetensors").to("cpu", "float32")
    found = model.predict(given.numpy() * std + mean, np.zeros(len(given), int), frames)
    np.testing.assert_allclose((found - mean) / std, expected, atol=2e-4)


def test_what_does_not_fit_is_named_and_poor_weights_are_not_passed_in_silence(shared, tmp_path, capsys):
    *_, weights = golden(shared, "fac-ts")
    layouts.taxibj(tmp_path)
    path, out = tmp_path / "checkpoint.pth", tmp_path / "model.safetensors"
    command = ["import", str(path), "--benchmark", "taxibj", "--data", str(tmp_path), "--out", str(out)]
    whole = [*command, "--variant", "fac-ts", "--network.heads", "2"]
    faulty = weights | {"mlp_head.1.bias": torch.zeros(3), "extra": torch.zeros(1)}
    for stored, words, message in [
        (weights, command, "both fac-ts and fac-st"),
        (weights, whole[:-2], "--network.heads"),
        (faulty, whole, "mlp_head.1.bias has shape (3,), not (32,); extra has no place"),
        ({"cell.weight": torch.zeros(1)}, whole, "not weights of PredFormer or SimVP"),
        ([1, 2], whole, "holds no state_dict"),
    ]:
        torch.save(stored, path)
        assert main(words) == 2
        assert message in capsys.readouterr().err
        assert not out.exists()
    torch.save(weights, path)
    assert main(whole) == 0
    assert "Do not trust them" in capsys.readouterr().err
    assert (cp.load(out).core.std == 1).all()
    assert cp.benchmark("taxibj", tmp_path, out)["model"]["name"] == "fac-ts"


def test_weights_are_read_past_other_objects_whose_code_never_runs(tmp_path):
    layer = torch.nn.Linear(2, 2)
    optimiser = torch.optim.Adam(layer.parameters())
    checkpoint = {
        "state_dict": {f"module.{key}": value for key, value in layer.state_dict().items()},
        "scheduler": torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.1, 5),
        "hyper_parameters": AttributeDict(
            test_mean=np.ones((1, 2)), std=np.float32(2), args=argparse.Namespace(a=1)
        ),
        "hook": Touch(tmp_path / "ran"),
    }
    torch.save(checkpoint, tmp_path / "last.ckpt")
    torch.testing.assert_close(read_weights(tmp_path / "last.ckpt"), dict(layer.state_dict()))
    torch.save(checkpoint, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(cp.ModelError, match="without running code"):
        read_weights(tmp_path / "old.pth")
    assert not (tmp_path / "ran").exists()
