"""Time the networks at the papers' sizes, as climapred runs them and in plain float32.

python pipelines/measure_speed.py                     # everything; needs only torch and einops
python pipelines/measure_speed.py --only SimVP --tasks train
python pipelines/measure_speed.py --precision float32

"Plain" is the same network called directly on the whole batch, in float32, with torch's default AdamW.
The ceiling is the best rate of a large matrix product in the precision used. Work is counted as in the
plain network, so shortcuts that skip products can pass 100% of it.
"""

import argparse
import copy
import importlib.util
import json
import statistics
import sys
import time
import types
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import mse_loss
from torch.utils.flop_counter import FlopCounterMode

# On a machine with nothing but torch and einops, the networks are taken straight from this checkout.
if not importlib.util.find_spec("lazy_loader"):
    sys.modules["climapred"] = types.ModuleType("climapred")
    sys.modules["climapred"].__path__ = [str(Path(__file__).resolve().parents[1] / "climapred")]

from climapred.nn import Hardware, PredFormer, SimVP

WEATHER, TAXI = (12, 1, 32, 64), (4, 2, 32, 32)
NETWORKS = {
    "PredFormer WeatherBench": partial(PredFormer, WEATHER, dropout=0.1, drop_path=0.25),
    "PredFormer TaxiBJ": partial(
        PredFormer, TAXI, "triplet-sts", hidden=1024, blocks=6, dropout=0.1, drop_path=0.1
    ),
    "SimVP Inception WeatherBench": partial(SimVP, WEATHER, "inception"),
    "SimVP Inception TaxiBJ": partial(SimVP, TAXI, "inception"),
    "SimVP gSTA WeatherBench": partial(SimVP, WEATHER, "gsta", drop_path=0.1),
    "SimVP gSTA TaxiBJ": partial(SimVP, TAXI, "gsta", drop_path=0.1),
}
TASKS = {"infer-1": 1, "infer-16": 16, "train": 16}
PAPER_STEPS = 50 * (52_559 // 16)  # of the PredFormer paper's WeatherBench run

Job = Callable[[], object]


def seconds(job: Job, device: torch.device, least: float = 0.2) -> float:
    """The mean time of as many calls as fill `least` seconds."""
    wait = getattr(torch, device.type).synchronize
    wait()
    began, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - began < least:
        job()
        calls += 1
    wait()
    return (time.perf_counter() - began) / calls


def ceiling(hardware: Hardware) -> float:
    """Operations a second. On a CPU a 1 x 1 convolution may beat a product, so both are tried."""
    side = 2048 if hardware.device.type == "cpu" else 8192
    x = torch.randn(side, side, device=hardware.device).to(
        torch.bfloat16 if hardware.bfloat16 else torch.float32
    )
    jobs = [lambda: x @ x]
    if hardware.device.type == "cpu":
        image = x.view(1, 32, -1, side).permute(0, 3, 1, 2)
        jobs.append(lambda: torch.conv2d(image, x[..., None, None]))
    return 2 * side**3 / min(seconds(job, hardware.device, 0.1) for job in jobs * 5)


def operations(network: nn.Module, x: Tensor) -> int:
    """Of one sample's forward pass."""
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network.eval()(x[:1])
    return counter.get_total_flops()


def inference(hardware: Hardware, network: nn.Module, x: Tensor) -> tuple[Job, Job]:
    return torch.no_grad()(partial(network.eval(), x)), partial(hardware.predictor(network), x)


def training(hardware: Hardware, network: nn.Module, x: Tensor) -> tuple[Job, Job]:
    twin, y = copy.deepcopy(network.train()), torch.randn_like(x)

    def step(backward: Job, optimiser: torch.optim.Optimizer) -> None:
        backward()
        optimiser.step()
        optimiser.zero_grad()

    fast = hardware.backward(twin, lambda x, y: mse_loss(twin(x), y))
    return (
        partial(step, lambda: mse_loss(network(x), y).backward(), torch.optim.AdamW(network.parameters())),
        partial(step, partial(fast, x, y), torch.optim.AdamW(twin.parameters(), fused=True)),
    )


def measure(hardware: Hardware, name: str, task: str, rounds: int) -> dict[str, float]:
    network = NETWORKS[name]().to(hardware.device)
    x = torch.randn(TASKS[task], *network.shape, device=hardware.device)
    work = operations(network, x) * len(x) * (3 if task == "train" else 1)
    plain, ours = (training if task == "train" else inference)(hardware, network, x)
    for job in (plain, ours, ours, ours):  # to pack weights and record graphs
        job()
    # Taking turns spreads any drift of the machine over both.
    times = [(seconds(plain, hardware.device), seconds(ours, hardware.device)) for _ in range(rounds)]
    slow, fast = map(statistics.median, zip(*times, strict=True))
    return {
        "plain": slow,
        "ours": fast,
        "gain": statistics.median(a / b for a, b in times),
        "rate": work / fast,
    }


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto", choices=["auto", "float32", "bfloat16"])
    parser.add_argument("--only", default="", help="the networks whose names contain this")
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--out", type=Path, help="a JSON file for the figures")
    arguments = parser.parse_args(words)
    names = [name for name in NETWORKS if arguments.only.lower() in name.lower()]
    if not names or arguments.rounds < 1:
        parser.error(f"--rounds must be 1 or more, and --only part of one of: {', '.join(NETWORKS)}")

    torch.manual_seed(0)
    hardware = Hardware.choose(arguments.device, arguments.precision)
    best, results = ceiling(hardware), {}
    cuda = hardware.device.type == "cuda"
    machine = torch.cuda.get_device_name(hardware.device) if cuda else f"{torch.get_num_threads()} threads"
    print(f"torch {torch.__version__}, {hardware}, {machine}. Ceiling: {best / 1e9:,.0f} GFLOP/s.\n")
    print("| Network | Task | Plain, ms | climapred, ms | Gain | Share of ceiling |\n" + "|---" * 6 + "|")
    for name in names:
        for task in arguments.tasks:
            row = results[f"{name}, {task}"] = measure(hardware, name, task, arguments.rounds)
            times = f"{1000 * row['plain']:,.1f} | {1000 * row['ours']:,.1f}"
            print(
                f"| {name} | {task} | {times} | {row['gain']:.1f}x | {row['rate'] / best:.0%} |", flush=True
            )
    if row := results.get("PredFormer WeatherBench, train"):
        print(f"\n50 WeatherBench epochs, without validation: {PAPER_STEPS * row['ours'] / 60:,.0f} min.")
    if arguments.out:
        figures = {"hardware": f"{hardware}, {machine}", "ceiling": best, "cases": results}
        arguments.out.write_text(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
