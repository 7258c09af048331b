import json
import subprocess
import sys

import pytest
import torch
from safetensors import safe_open

from climapred import ModelError, SettingsError, nn
from climapred.nn.hardware import Hardware
from climapred.nn.layers import DropPath
from climapred.nn.predformer import PATTERNS
from climapred.nn.simvp import VARIANTS

GOLDEN = [f"predformer-{name}" for name in PATTERNS] + [f"simvp-{name}" for name in VARIANTS]
WEATHER, TAXI, MNIST = (12, 1, 32, 64), (4, 2, 32, 32), (10, 1, 64, 64)


def golden(shared, name):
    with safe_open(shared / "golden" / f"{name}.safetensors", "pt") as file:
        network = getattr(nn, file.metadata()["network"])(**json.loads(file.metadata()["arguments"]))
        tensors = {key.removeprefix("weights."): file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    return network.eval(), tensors.pop("input"), tensors.pop("output"), tensors


def parameters(network, *args, **options):
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in network(*args, **options).parameters())


@pytest.mark.parametrize("name", GOLDEN)
def test_reference_outputs_are_reproduced(shared, name):
    network, given, expected, weights = golden(shared, name)
    nn.load_reference_weights(network, {f"module.{key}": value for key, value in weights.items()})
    torch.testing.assert_close(network(given), expected, atol=1e-5, rtol=0)
    packed = Hardware.choose("cpu", "float32").predictor(network)
    torch.testing.assert_close(packed(given), expected, atol=1e-5, rtol=0)


def test_weights_that_do_not_fit_are_named_and_change_nothing(shared):
    network, given, _, weights = golden(shared, "predformer-fac-ts")
    before = network(given)
    weights["mlp_head.1.bias"] = torch.zeros(3)
    weights["extra"] = weights.pop("mlp_head.0.bias")
    with pytest.raises(ModelError, match=r"0.bias is missing.*shape \(3,\), not \(32,\).*extra has no place"):
        nn.load_reference_weights(network, weights)
    assert torch.equal(network(given), before)


@pytest.mark.parametrize("variant", PATTERNS)
def test_predformer_has_the_published_sizes(variant):
    family = variant.split("-")[0]
    expected = {
        "full": (5_272_848, 8_434_976, 25_285_952),
        "fac": (5_273_360, 8_435_488, 25_286_464),
        "triplet": (3_959_568, 6_333_216, 25_297_728),
    }.get(family, (5_276_432, 8_438_560, 25_297_728))
    blocks = 6 if family == "triplet" else 8
    assert expected == (
        parameters(nn.PredFormer, WEATHER, variant, blocks=blocks),
        parameters(nn.PredFormer, TAXI, variant, hidden=1024, blocks=blocks),
        parameters(nn.PredFormer, MNIST, variant, patch=8, hidden=1024, blocks=24),
    )


def test_predformer_has_the_published_video_sizes():
    assert parameters(nn.PredFormer, MNIST, "binary-ts", hidden=1024, blocks=24) == 25_273_104
    human = (4, 3, 256, 256)
    assert parameters(nn.PredFormer, human, "quadruplet-tsst", patch=8, hidden=1024, blocks=12) == 12_731_328


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        ("inception", (57_946_113, 13_794_914, 14_666_017)),
        ("original", (57_761_409, 13_776_386, 14_647_489)),
        ("gsta", (46_769_665, 9_961_058, 12_758_305)),
        ("tau", (44_656_001, 9_545_442, 12_219_553)),
    ],
)
def test_simvp_has_the_published_sizes(variant, expected):
    cases = (MNIST, variant, 64, 512, 4, 8), (TAXI, variant), (WEATHER, variant)
    assert tuple(parameters(nn.SimVP, *case) for case in cases) == expected


def test_simvp_has_the_published_video_sizes():
    assert parameters(nn.SimVP, MNIST, "original", 64, 256, 4, 8) == 15_778_433
    assert parameters(nn.SimVP, (4, 3, 256, 256), "inception", 64, 512, 4, 6) == 41_156_355
    assert parameters(nn.SimVP, (10, 3, 128, 160), "inception", 64, 256, 2, 4) == 8_601_923
    assert parameters(nn.SimVP, (10, 1, 128, 128), "inception", 64, 256, 2, 4) == 8_600_641


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.PredFormer((4, 1, 25, 53)), "24 x 52 or 28 x 56"),
        (lambda: nn.PredFormer(TAXI, "triplet-tst"), "such as 6 or 9"),
        (lambda: nn.PredFormer(TAXI, "fac-tss"), "Did you mean 'fac-ts'"),
        (lambda: nn.PredFormer(TAXI, patch=0), "patch is 0"),
        (lambda: nn.SimVP((4, 1, 33, 49), spatial_layers=4), "32 x 48 or 36 x 52"),
        (lambda: nn.SimVP(TAXI, spatial_dim=3), "such as 2 or 4"),
        (lambda: nn.SimVP((3, 1, 8, 8), "inception", spatial_dim=6), "multiples of 8"),
        (lambda: nn.PredFormer(TAXI, blocks=2)(torch.zeros(1, 4, 2, 32, 36)), r"\(batch, 4, 2, 32, 32\)"),
    ],
)
def test_a_size_that_cannot_work_names_those_that_do(build, message):
    with pytest.raises(SettingsError, match=message):
        build()


@pytest.mark.parametrize("variant", PATTERNS)
def test_each_output_patch_comes_from_its_own_token(variant):
    network = nn.PredFormer((3, 1, 8, 12), variant, dim=8, heads=2, head_dim=4, hidden=8, blocks=12)
    for stack in network.stacks:
        stack.blocks = torch.nn.Identity()
    given = torch.zeros(2, 3, 1, 8, 12)
    given[1, 1, 0, 5, 9] = 1
    first, second = network(given)
    changed = ((first - second).abs() > 1e-6).nonzero()
    assert {(t, y // 4, x // 4) for t, _, y, x in changed.tolist()} == {(1, 1, 2)}


@pytest.mark.parametrize("variant", ["inception", "gsta", "tau"])
def test_a_periodic_simvp_has_no_seam(variant):
    torch.manual_seed(0)
    network = nn.SimVP((2, 1, 4, 12), variant, 8, 16, 2, 2, periodic=True).eval()
    given = torch.randn(1, 2, 1, 4, 12)
    torch.testing.assert_close(network(given.roll(4, -1)), network(given).roll(4, -1), atol=1e-4, rtol=0)


def test_drop_path_drops_whole_sequences_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = DropPath(0.25)(torch.zeros(4000, 3, 2), torch.ones_like, torch.zeros(4000, 3, 2)).flatten(1)
    assert torch.equal(dropped.amin(1), dropped.amax(1))
    assert (dropped[:, 0] == 0).float().mean() == pytest.approx(0.25, abs=0.02)
    assert dropped.mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("name", ["predformer-binary-ts", "simvp-gsta"])
def test_bfloat16_stays_close_and_trains(shared, name):
    network, given, expected, weights = golden(shared, name)
    nn.load_reference_weights(network, weights)
    hardware = Hardware.choose(precision="bfloat16")
    with hardware.autocast():
        found = network.to(hardware.device)(given.to(hardware.device)).cpu()
    found.sum().backward()
    assert found.dtype == torch.float32
    assert 0 < (found - expected).norm() / expected.norm() < 0.03
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_a_missing_device_is_refused_with_those_present():
    with pytest.raises(SettingsError, match=r"no device 'cuda:99'.*cpu"):
        Hardware.choose("cuda:99")


def test_the_networks_import_without_xarray():
    code = "import sys, climapred.nn; sys.exit('xarray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
