import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import climapred as cp
from climapred.benchmarks import running
from climapred.benchmarks.protocols import NETWORKS, PROTOCOLS, options_for
from climapred.cli import main
from climapred.models.core import NETWORKS as CLASSES
from climapred.training.loop import Trainer
from climapred.training.options import gather, presets
from tests.benchmarks import layouts

SWEEP = runpy.run_path(str(Path(__file__).parents[2] / "pipelines" / "sweep.py"))
SHAPES = {"weatherbench": (12, 1, 32, 64), "taxibj": (4, 2, 32, 32), "mmnist": (10, 1, 64, 64)}
SHAPES |= {"human36m": (4, 3, 256, 256), "kitti-caltech": (10, 3, 128, 160), "kth": (10, 1, 128, 128)}


@pytest.fixture
def data(tmp_path):
    layouts.taxibj(tmp_path)
    return tmp_path


def built(name, model, network=None, small=False):
    options = options_for(name, model, small, None, {"network": network})[1]
    with torch.device("meta"):
        return CLASSES[options.model](SHAPES[name], **options.network.model_dump(exclude_none=True))


@pytest.mark.parametrize(
    ("name", "model", "parameters"),
    [
        ("weatherbench", "predformer", 5_273_360),
        ("weatherbench", "triplet-tst", 3_959_568),
        ("weatherbench", "gsta", 12_758_305),
        ("taxibj", "predformer", 8_438_560),
        ("taxibj", "simvp", 13_794_914),
        ("mmnist", "triplet-sts", 25_297_728),
        ("mmnist", "tau", 44_656_001),
        ("human36m", "predformer", 12_731_328),
        ("human36m", "simvp", 41_156_355),
        ("kitti-caltech", "simvp", 8_601_923),
        ("kth", "inception", 8_600_641),
    ],
)
def test_presets_build_the_authors_networks(name, model, parameters):
    assert sum(weights.numel() for weights in built(name, model).parameters()) == parameters


def test_every_benchmark_has_each_preset():
    assert {name for name, _, _ in presets().values()} == set(PROTOCOLS)
    for preset, (name, family, small) in presets().items():
        options = gather(preset, None, {"epochs": 3})
        assert (options.epochs, options.recipe.corrects, options.recipe.loss == "tau") == (
            3,
            "nothing",
            family == "tau",
        )
        if small and name == "taxibj":
            assert built(name, family, small=True).variant == options.network.variant


def test_the_command_writes_a_labelled_result_and_resumes_after_a_stop(data, monkeypatch, capsys):
    out = data / "runs" / "result.json"
    flags = "--model original --epochs 2 --seed 3 --network.temporal-dim 16 --network.kernels 3,5"
    command = ["benchmark", "taxibj", "--data", str(data), "--out", str(out), *flags.split()]

    def stop(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(running, "_test", stop)
        assert main(command) == 130
    assert {path.suffix for path in out.parent.iterdir()} == {".safetensors", ".checkpoint"}
    trained = cp.load(out.with_suffix(".safetensors"))
    monkeypatch.setattr(Trainer, "_step", stop)
    assert main(command) == 0

    result, table = json.loads(out.read_text()), capsys.readouterr().out
    assert (result["format_version"], result["seed"], result["budget"]["epochs"]) == (1, 3, 2)
    assert (result["model"]["identity"], result["model"]["network"]["kernels"]) == (trained.identity, [3, 5])
    assert {"model": "binary-st", "mse": 0.277}.items() <= result["published"][4].items()
    assert all(
        words in table
        for words in ("last frame", "Published, not measured here", "range of 2", "sequences/s")
    )
    assert {path.suffix for path in out.parent.iterdir()} == {".json", ".safetensors", ".png", ".gif"}
    assert Image.open(out.with_suffix(".gif")).n_frames == 8
    assert main(command) == 2
    assert json.loads(out.read_text()) == result
    again = cp.benchmark("taxibj", data, out.with_suffix(".safetensors"))
    assert (again["scores"], again["budget"]) == (result["scores"], None)


def test_the_test_set_does_not_reach_the_model(data, tmp_path_factory):
    other = tmp_path_factory.mktemp("other")
    arrays = layouts.taxibj(other)
    np.savez(other / "taxibj" / "dataset.npz", **arrays | {"Y_test": -arrays["Y_test"]})
    first, second = (cp.benchmark("taxibj", root, network=layouts.TINY, epochs=2) for root in (data, other))
    assert first.model.identity == second.model.identity
    assert first["scores"] != second["scores"]


def test_a_network_of_ones_own_is_benchmarked(data):
    result = cp.benchmark("taxibj", data, torch.nn.Conv3d(4, 4, 1), epochs=1, test_windows=2)
    assert (result["model"]["parameters"], result["model"]["multiply_accumulates"]) == (20, 16 * 128)
    assert result["split"]["test"] == "5 clips of X_test (2 of them scored)"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "taxi"}, "Did you mean 'taxibj'"),
        ({"model": "fac_ts"}, "Did you mean 'fac-ts'"),
        ({"horizon": 8}, "have 4 frames to predict"),
        ({"variables": "inflow"}, "Only weatherbench"),
        ({"test_windows": 0}, "1 or more"),
        ({"network": {"pach": 2}}, "Did you mean 'patch'"),
        ({"out": "result.csv"}, r"End the name in \.json"),
        ({"config": "run.yaml"}, "sets history, which the benchmark decides"),
    ],
)
def test_bad_settings_are_refused(data, options, message, monkeypatch):
    monkeypatch.chdir(data)
    Path("run.yaml").write_text("history: 2")
    with pytest.raises(cp.SettingsError, match=message):
        cp.benchmark(**{"name": "taxibj", "data": data} | options)


def test_every_ablation_changes_the_network():
    for study, runs in SWEEP["studies"]("taxibj").items():
        assert {model for model, _ in runs.values()} <= set(NETWORKS)
        networks = [built("taxibj", model, network, small=True) for model, network in runs.values()]
        looks = {
            (
                str(net),
                str([getattr(part, key, None) for part in net.modules() for key in ("axis", "rate")]),
                str({k: v for k, v in vars(net).items() if k[0] != "_"}),
                len(list(net.parameters())),
            )
            for net in networks
        }
        assert len(looks) == len(runs), study


def test_a_sweep_resumes_and_keeps_to_its_settings(data, monkeypatch, capsys):
    monkeypatch.setattr(running, "_draw", lambda *arguments: None)
    words = ["taxibj", "--data", str(data), "--study", "scramble", "--out", str(data / "sweep"), "--epochs"]
    SWEEP["main"]([*words, "1"])
    table, written = (
        capsys.readouterr().out,
        {path: path.stat().st_mtime_ns for path in data.glob("sweep/fac-st*")},
    )
    for path in data.glob("sweep/fac-ts*"):
        path.unlink()
    SWEEP["main"]([*words, "1"])
    assert capsys.readouterr().out == table
    assert "fac-st-scrambled" in table and "last frame" in table
    assert written == {path: path.stat().st_mtime_ns for path in written}
    with pytest.raises(cp.StoreError, match="other settings"):
        SWEEP["main"]([*words, "2"])
