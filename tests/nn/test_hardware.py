import copy
from functools import partial

import pytest
import torch
from torch.nn.functional import mse_loss

from climapred import SettingsError
from climapred.nn import Hardware, PredFormer, SimVP, graphs

SHAPE = (2, 1, 16, 20)
EXACT, FAST = (Hardware.choose("cpu", precision) for precision in ("float32", "bfloat16"))


class Stranger(torch.nn.Module):
    """Layers that climapred does not know, one of which reads its parts' weights directly."""

    def __init__(self):
        super().__init__()
        self.conv = torch.nn.utils.parametrizations.weight_norm(torch.nn.Conv2d(2, 2, 3, padding=1))
        self.mix = torch.nn.TransformerEncoderLayer(20, 2, 8, dropout=0, batch_first=True)

    def forward(self, x):
        return self.mix(self.conv(x[:, :, 0]).view(len(x), -1, 20)).view(x.shape)


NETWORKS = {
    "predformer": partial(PredFormer, SHAPE, "triplet-sts", 2, 16, 2, 8, 16, 3, local=True),
    "inception": partial(SimVP, SHAPE, "inception", 8, 32, 2, 2, kernels=(3, 9), periodic=True, groups=1),
    "gsta": partial(SimVP, SHAPE, "gsta", 8, 16, 2, 2, mlp_ratio=2),
    "stranger": Stranger,
}


def made(name, **options):
    torch.manual_seed(0)
    return NETWORKS[name](**options), *torch.randn(2, 5, *SHAPE)


def gradients(network):
    return torch.cat([weight.grad.flatten() for weight in network.parameters()])


@pytest.fixture
def in_pairs(monkeypatch):
    monkeypatch.setattr(Hardware, "micro_batch", lambda *_: 2)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(("chosen", "tolerance"), [(EXACT, 1e-5), (FAST, 0.02)])
def test_a_predictor_is_the_network_as_it_was(in_pairs, name, chosen, tolerance):
    network, x, _ = made(name)
    predict = chosen.predictor(network)
    assert network.training
    expected = network.eval()(x).detach()
    for weight in network.parameters():
        weight.data.zero_()
    assert (predict(x) - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(("chosen", "tolerance"), [(EXACT, 1e-4), (FAST, 0.1)])
def test_gradients_in_parts_are_those_of_the_whole_batch(in_pairs, name, chosen, tolerance):
    network, x, y = made(name)
    for part in network.modules():
        part.rate = 0  # gSTA always drops a little
    twin = copy.deepcopy(network)
    expected = mse_loss(twin(x), y)
    expected.backward()
    found = chosen.backward(network, lambda x, y: mse_loss(network(x), y))(x, y)
    assert found.item() == pytest.approx(expected.item(), rel=tolerance / 10)
    assert (gradients(network) - gradients(twin)).norm() < tolerance * gradients(twin).norm()


@pytest.mark.parametrize("frames", [3, 12])
def test_a_sample_is_rounded_alike_in_any_batch(frames):
    torch.manual_seed(0)
    network = PredFormer((frames, 1, 12, 20), dim=32, heads=3, hidden=64, blocks=2)
    for weight in network.parameters():
        weight.data.normal_(std=0.2)
    predict, x = FAST.predictor(network), torch.randn(9, frames, 1, 12, 20)
    torch.testing.assert_close(torch.cat([predict(one) for one in x.split(1)]), predict(x), atol=1e-5, rtol=0)


def test_each_step_rounds_the_weights_afresh(in_pairs):
    network, x, _ = made("predformer")
    backward = FAST.backward(network, lambda x: network.stacks[0].blocks[1].qkv(x[..., :16]).square().mean())
    assert backward(x) > 0
    network.stacks[0].blocks[1].qkv.weight.data.zero_()
    assert backward(x) == 0


@pytest.mark.parametrize(("variant", "patch"), [("fac-ts", 8), ("full", 17)])
def test_attention_over_a_quarter_degree_grid_is_refused_with_a_patch_that_works(variant, patch):
    with pytest.raises(SettingsError, match=f"Set patch to {patch} or more"):
        PredFormer((4, 1, 721, 1440), variant)
    padded = [-(-side // patch) * patch for side in (721, 1440)]
    assert PredFormer((4, 1, *padded), variant, patch, dim=2, blocks=2).patch == patch


class Rehearsal:
    """Stands in for CUDA. It can go wrong in the ways that a real recording can."""

    fault = None
    replays = 0

    def __init__(self, device):
        self.same_draws = partial(torch.random.fork_rng, [])

    def rehearse(self, function, tensors):
        return function(*tensors), self.fault == "waits"

    def record(self, function, tensors):
        if self.fault == "fails":
            function(*tensors)
            raise RuntimeError("operation not permitted when stream is capturing")
        blank = [torch.zeros_like(tensor) for tensor in tensors]

        def replay(*given):
            Rehearsal.replays += 1
            return function(*(blank if self.fault == "stale" else given))

        return replay


@pytest.mark.parametrize(("fault", "replays"), [(None, 4), ("waits", 0), ("fails", 0), ("stale", 1)])
def test_graphs_change_no_result_even_when_they_go_wrong(monkeypatch, caplog, fault, replays):
    def trained(graphed):
        network, _, _ = made("gsta", drop_path=0.5)
        monkeypatch.setattr(graphs, "suit", lambda *_: graphed)
        backward = EXACT.backward(network, lambda x, y, scale: scale * mse_loss(network(x), y))
        optimiser = torch.optim.SGD(network.parameters(), 0.1)
        for scale in (1, 1, 1, 2, 1, 1):
            backward(*torch.randn(2, 3, *SHAPE), scale=scale)
            optimiser.step()
            optimiser.zero_grad()
        return network.state_dict()

    monkeypatch.setattr(graphs, "Recorder", Rehearsal)
    monkeypatch.setattr(Rehearsal, "fault", fault)
    monkeypatch.setattr(Rehearsal, "replays", 0)
    torch.testing.assert_close(trained(True), trained(False))
    assert Rehearsal.replays == replays
    assert ("without CUDA graphs" in caplog.text) == bool(fault)


def test_only_known_layers_without_hooks_are_recorded():
    cuda, network = torch.device("cuda"), NETWORKS["gsta"]()
    assert graphs.suit(network, cuda)
    assert not graphs.suit(Stranger(), cuda)
    network.head.register_forward_hook(print)
    assert not graphs.suit(network, cuda)
