"""Written with unittest, so that pipelines/check_gpu.py needs only torch and einops."""

import copy
import importlib.util
import unittest
from functools import partial

import torch
from torch.nn.functional import mse_loss

from climapred.nn import Hardware, PredFormer, SimVP

DEVICE = "cuda"
SHAPE = (4, 2, 16, 24)
NETWORKS = [
    partial(
        PredFormer, SHAPE, "binary-ts", dim=64, heads=2, blocks=2, dropout=0.1, drop_path=0.2, local=True
    ),
    partial(SimVP, SHAPE, "inception", 16, 64, 2, 2, periodic=True),
    partial(SimVP, SHAPE, "gsta", 16, 64, 2, 2, drop_path=0.2),
]


def distance(found, expected):
    return float((found.cpu() - expected.cpu()).norm() / expected.norm().cpu())


def gradients(network):
    return torch.cat([weight.grad.flatten() for weight in network.parameters()])


def loss(network, x, y):
    return mse_loss(network(x), y)


@unittest.skipUnless(torch.cuda.is_available(), "There is no CUDA device")
class OnGpu(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.enterContext(self.assertNoLogs("climapred.nn.graphs"))  # it speaks only to give graphs up

    def test_predictions_match_the_cpu_on_every_call(self):
        for make in NETWORKS:
            for precision, tolerance in (("float32", 3e-3), ("auto", 0.03)):
                network = make().eval()
                predict = Hardware.choose(DEVICE, precision).predictor(network)
                batches = [torch.randn(size, *SHAPE) for size in (3, 3, 1, 3, 1, 1, 3)]
                for x, found in [(x, predict(x)) for x in batches]:
                    self.assertLess(distance(found, network(x).detach()), tolerance)

    def test_replayed_training_follows_new_weights_data_and_seeds(self):
        hardware = Hardware.choose(DEVICE)
        for make in NETWORKS:
            network = make().to(hardware.device)
            backward = hardware.backward(network, partial(loss, network))
            optimiser = torch.optim.AdamW(network.parameters(), 3e-3, fused=True)
            for step in range(6):
                x, y = torch.randn(2, 4, *SHAPE, device=hardware.device)
                twin = copy.deepcopy(network)
                torch.manual_seed(step)
                with hardware.autocast():
                    expected = loss(twin, x, y)
                expected.backward()
                torch.manual_seed(step)
                self.assertLess(distance(backward(x, y), expected.detach()), 1e-3)
                self.assertLess(distance(gradients(network), gradients(twin)), 0.02)
                torch.testing.assert_close([*network.buffers()], [*twin.buffers()], atol=1e-3, rtol=1e-3)
                optimiser.step()
                optimiser.zero_grad()

    def test_a_training_step_never_waits_for_the_gpu(self):
        hardware = Hardware.choose(DEVICE)
        network = NETWORKS[0]().to(hardware.device)
        backward = hardware.backward(network, partial(loss, network))
        optimiser = torch.optim.AdamW(network.parameters(), fused=True)
        self.addCleanup(torch.cuda.set_sync_debug_mode, "default")
        for mode in ["default"] * 3 + ["error"] * 2:
            torch.cuda.set_sync_debug_mode(mode)
            found = backward(*torch.randn(2, 4, *SHAPE))
            optimiser.step()
        torch.cuda.set_sync_debug_mode("default")
        self.assertTrue(found.isfinite())

    def test_more_sequences_than_one_launch_holds(self):
        network = PredFormer((2, 1, 8, 8), dim=16, heads=2, head_dim=8, hidden=16, blocks=2, patch=1).eval()
        x = torch.randn(1100, 2, 1, 8, 8)
        found = Hardware.choose(DEVICE).predictor(network)(x)
        self.assertLess(distance(found, network(x).detach()), 0.03)

    @unittest.skipUnless(importlib.util.find_spec("xarray"), "Only the networks can be imported here")
    def test_a_model_learns_on_the_gpu_and_forecasts_alike_on_the_cpu(self):
        import climapred as cp

        data = cp.open("sample")
        for name in ("predformer", "simvp"):
            model = cp.train(data, name, epochs=3, device=DEVICE)
            self.assertLess(model.record["score"], 1)
            options = {"init": data["time"].values[-40:], "lead": 8}
            exact = cp.forecast(data, model, device="cpu", precision="float32", **options)["t2m"].values
            for _ in range(3):
                found = cp.forecast(data, model, device=DEVICE, **options)["t2m"].values
                self.assertLess(((found - exact) ** 2).mean() ** 0.5, 0.05)
