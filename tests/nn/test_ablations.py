import pytest
import torch
from torch.nn import functional

from climapred import SettingsError, nn
from climapred.nn.layers import DropPath

SHAPE = (2, 1, 8, 8)


def predformer(**options):
    return nn.PredFormer(SHAPE, dim=8, heads=2, head_dim=4, hidden=12, **{"blocks": 2} | options)


def simvp(variant="original", **options):
    return nn.SimVP(SHAPE, variant, 8, 16, 2, 2, **options)


def parts(network, kind):
    return [part for part in network.modules() if isinstance(part, kind)]


def test_a_plain_feed_forward_layer_has_no_gate():
    block = predformer(feed_forward="mlp").stacks[0].blocks[0]
    torch.nn.init.zeros_(block.qkv.weight)
    x = torch.randn(3, 5, 8)
    expected = (
        x + functional.gelu(functional.layer_norm(x, [8]) @ block.widen.weight.T) @ block.narrow.weight.T
    )
    torch.testing.assert_close(block(x), expected)


def test_learned_positions_are_trained_and_saved():
    network = predformer(positions="learned")
    network(torch.randn(1, *SHAPE)).square().sum().backward()
    assert network.positions.grad.abs().min() > 0
    assert network.state_dict().keys() - predformer().state_dict().keys() == {"positions"}


@pytest.mark.parametrize("variant", ["fac-ts", "binary-ts"])
def test_drop_path_can_rise_with_depth(variant):
    network = predformer(variant=variant, blocks=4, drop_path=0.3, drop_path_schedule="linear")
    assert [part.rate for part in parts(network, DropPath)] == pytest.approx([0, 0.1, 0.2, 0.3])


@pytest.mark.parametrize("variant", ["original", "gsta"])
@pytest.mark.parametrize("skip", [True, False])
def test_only_the_spatial_skip_passes_the_translator(variant, skip):
    network = simvp(variant, spatial_skip=skip).eval()
    network.translator.register_forward_hook(lambda *call: torch.ones_like(call[-1]))
    assert torch.equal(network(torch.randn(1, *SHAPE)), network(torch.randn(1, *SHAPE))) != skip


@pytest.mark.parametrize("skip", [True, False])
def test_only_the_temporal_skip_passes_the_deepest_module(skip):
    translator = simvp(temporal_skip=skip).translator
    translator.down[-1].register_forward_hook(lambda *call: torch.ones_like(call[-1]))
    assert torch.equal(translator(torch.randn(1, 16, 4, 4)), translator(torch.randn(1, 16, 4, 4))) != skip


def test_groups_and_norms_reach_every_layer():
    branch = simvp(groups=4).translator.up[1].branches[2]
    assert (branch[0].groups, branch[1].num_groups) == (4, 4)
    for norm, expected in {"group": (20, 0), "batch": (0, 20), "none": (0, 0)}.items():
        network = simvp(norm=norm)
        assert (
            len(parts(network, torch.nn.GroupNorm)),
            len(parts(network, torch.nn.BatchNorm2d)),
        ) == expected
        assert network(torch.randn(2, *SHAPE)).shape == (2, *SHAPE)


def test_a_scrambled_network_paints_tokens_where_the_reference_does():
    network = nn.PredFormer((12, 1, 32, 64), "fac-st", dim=8, heads=2, hidden=8, blocks=2, scrambled=True)
    for stack in network.stacks:
        stack.blocks = torch.nn.Identity()
    given = torch.zeros(2, 12, 1, 32, 64)
    given[1, 5, 0, 37 // 16 * 4, 37 % 16 * 4] = 1
    changed = (network(given).diff(dim=0)[0].abs() > 1e-6).nonzero().tolist()
    assert {(t, y // 4 * 16 + x // 4) for t, _, y, x in changed} == {(3, 65)}


@pytest.mark.parametrize(("layers", "sides"), [(1, [8]), (3, [4, 8, 8]), (4, [4, 4, 8, 8])])
@pytest.mark.parametrize("variant", ["original", "inception"])
def test_the_decoder_mirrors_an_encoder_of_any_depth(variant, layers, sides):
    network, seen = nn.SimVP(SHAPE, variant, 8, 16, layers, 2), []
    for layer in network.decoder:
        layer.register_forward_hook(lambda *call: seen.append(call[-1].shape[-1]))
    assert network(torch.randn(1, *SHAPE)).shape == (1, *SHAPE)
    assert seen == sides


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: predformer(feed_forward="glu"), "swiglu"),
        (lambda: predformer(positions="learnt"), "learned"),
        (lambda: predformer(drop_path_schedule="cosine"), "linear"),
        (lambda: simvp(norm="layer"), "batch"),
        (lambda: simvp(groups=16), "multiples of 16"),
        (lambda: simvp(groups=0), "groups is 0"),
        (lambda: simvp("gsta", groups=4), "inception or original"),
    ],
)
def test_an_ablation_that_cannot_work_is_refused(build, message):
    with pytest.raises(SettingsError, match=message):
        build()
