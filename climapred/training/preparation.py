"""What is fitted without gradients: statistics, baselines, and the scales and spread around a network."""

import copy
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from climapred import variables
from climapred.data.climatology import Climatology
from climapred.models.core import Architecture, Core
from climapred.models.wrappers import Corrected
from climapred.nn.hardware import Hardware
from climapred.training import ridge
from climapred.training.budget import Budget
from climapred.training.material import Material
from climapred.training.validation import FLOOR, Examiner


def baselines(
    material: Material, kinds: tuple[str, ...], budget: Budget, device: torch.device, like: Core | None = None
) -> dict[str, Core]:
    """Fit the baselines named. They standardise as `like` does, so that their errors compare with its own."""
    task, grid, statistics = material.task, material.record.grid, material.statistics
    climatology = Climatology.fit(material.record, np.flatnonzero(material.train))
    # A constant field has no spread; any scale will do for it.
    std = np.where(
        statistics.std > 1e-7 * np.abs(statistics.mean), statistics.std, 1 + np.abs(statistics.mean)
    )
    low, high = np.array([variables.bounds(name) for name in task.channels]).T
    # A bound holds in the usual units only, so one that the data clearly breaks is dropped.
    slack = 1e-3 * (statistics.high - statistics.low)
    low = np.where(statistics.low >= low - slack, low, -np.inf)
    high = np.where(statistics.high <= high + slack, high, np.inf)
    # Counts and amounts under any name: they touch zero and never pass it.
    low = np.where(statistics.low == 0, 0, low)
    if not material.bounded:
        low, high = np.full_like(low, -np.inf), np.full_like(high, np.inf)
    scalars = {"mean": statistics.mean, "std": std, "low": low, "high": high}
    shared = {
        name: torch.tensor(values, dtype=torch.float32)[:, None, None] for name, values in scalars.items()
    }
    if like is not None:
        shared |= {"mean": like.mean, "std": like.std}
    coefficients = torch.from_numpy(climatology.coefficients)
    shared["seen"] = coefficients[0].isfinite()
    coefficients[0] -= shared["mean"]
    shared["stepper.coefficients"] = (coefficients / shared["std"]).nan_to_num(0)

    room = statistics.high - statistics.low
    fence = torch.tensor(np.stack([statistics.low - room, statistics.high + room]), dtype=torch.float32)
    shared["fading.fence"] = (fence[..., None, None] - shared["mean"]) / shared["std"]

    cores = {}
    for kind in kinds:
        core = Core(
            Architecture(climatology.cycles, kind, ridge.tile_side(grid, len(task.channels))), task, grid
        )
        core.load_state_dict(shared, strict=False)
        ridge.fit(core, material, budget)
        cores[kind] = core.to(device)
    return cores


@torch.no_grad()
def start_from(core: Core, baseline: Core, statics: Tensor, trained: Examiner, squares: Tensor) -> None:
    """Give a new network the baseline's statistics, and scales that bring what it sees and says near one.

    `squares` are the baseline's errors on `trained`.
    """
    state: Mapping[str, Tensor] = baseline.state_dict()
    core.load_state_dict(
        {key.replace("stepper.", "stepper.baseline."): state[key] for key in state}, strict=False
    )
    wrapper = core.stepper
    if not isinstance(wrapper, Corrected):
        return
    squares = squares[: core.task.horizon]
    # Each cell's own error sets the size of its corrections, within reason.
    by_cell, by_lead = squares.mean(0), squares.mean((2, 3), keepdim=True)
    by_cell = by_cell / by_cell.mean((1, 2), keepdim=True).clamp(min=FLOOR)
    wrapper.unit.copy_((by_lead.clamp(min=FLOOR) * (0.98 * by_cell + 0.02)).sqrt())

    total = torch.zeros_like(wrapper.scales)
    for batch in trained.sample.batches(core, trained.batch_size(core)):
        window = torch.cat([batch.history, batch.future[:, : core.task.horizon]], 1)
        anomaly, normal = wrapper.baseline.split(window, batch.clock[:, : window.shape[1]])
        ahead = (anomaly + normal)[:, core.task.history - 1 :]
        for scale, fields in zip(
            total, (anomaly, anomaly.diff(dim=1), ahead[:, 1:] - ahead[:, :1]), strict=True
        ):
            scale += fields.square().mean((1, 3, 4)).sum(0)[:, None, None]
    wrapper.scales.copy_((total / len(trained.sample)).clamp(min=1e-6).sqrt())

    centred = (statics - statics.nanmean((1, 2), keepdim=True)).nan_to_num(0, 0, 0)
    wrapper.statics.copy_(centred / centred.square().mean((1, 2), keepdim=True).sqrt().clamp(min=1e-30))


@torch.no_grad()
def tempered(core: Core, baseline: Core, held: Examiner) -> Core:
    """A copy that makes only as much of each variable's correction as is best on validation.

    On a short record a network learns some noise, and half of its correction can beat both all and none.
    """
    core = copy.deepcopy(core)
    if isinstance(wrapper := core.stepper, Corrected):
        gain, size = torch.zeros(2, len(wrapper.trust), device=wrapper.trust.device)
        pairs = zip(*(held.misses(each, held.batch_size(core)) for each in (baseline, core)), strict=True)
        for (plain, _), (corrected, _) in pairs:
            change = (plain - corrected)[:, : wrapper.block]
            gain += (change * plain[:, : wrapper.block] * held.areas).nansum((0, 1, 3, 4))
            size += (change.square() * held.areas).nansum((0, 1, 3, 4))
        wrapper.trust *= (gain / size).nan_to_num(0).clamp(0, 1)[:, None, None]
    return core


@torch.no_grad()
def fade(core: Core, material: Material, hardware: Hardware, count: int) -> None:
    """Fit how much of the forecast anomaly holds at each lead past the horizon, on `count` roll-outs."""
    if (fading := core.fading) is None:
        return
    horizon, known = fading.horizon, material.train | material.val
    ahead = len(fading.shares)
    while ahead > horizon and len(material.starts(known, ahead)) < count:
        ahead -= horizon
    fading.shares.fill_(1)
    trial = Examiner.of(material, known, hardware, count, ahead)
    agreement, size = torch.zeros(2, ahead, fading.shares.shape[1], device=hardware.device)
    for batch in trial.sample.batches(core.eval(), trial.batch_size(core)):
        with hardware.autocast():
            forecast = core(batch.history, batch.clock, ahead).mean
        normal = core.normal(batch.clock, ahead)
        said, came = forecast - normal, (batch.future - normal).where(core.seen, torch.nan)
        agreement += (said * came * trial.areas).nansum((0, 3, 4))
        size += (said.square() * trial.areas * came.isfinite()).nansum((0, 3, 4))
    shares = (agreement / size).nan_to_num(0).clamp(0, 1)
    shares[:horizon] = 1
    fading.shares.copy_(fading.extended(shares.cummin(0).values, len(fading.shares)))


@torch.no_grad()
def calibrate(core: Core, trained: Examiner, held: Examiner) -> None:
    """Take the members' patterns from training errors, and their size from validation errors."""
    wrapper = core.stepper
    if not isinstance(wrapper, Corrected):
        return
    found = [miss / block.spread for miss, block in trained.misses(core) if block.spread is not None]
    patterns = torch.cat(found).nan_to_num(0, 0, 0)[: len(wrapper.patterns)]
    # The constant spares a cell that had no error a division by zero.
    patterns[0] += 1e-6
    wrapper.patterns.zero_()[: len(patterns)] = patterns / patterns.square().sum(0).sqrt().clamp(min=1e-20)

    error, variance = torch.zeros(2, *wrapper.calibration.shape, device=patterns.device)
    for miss, block in held.misses(core):
        if block.spread is not None:
            miss = miss[:, : wrapper.block]
            error += (miss.square() * held.areas).nansum((0, 3, 4))[..., None, None]
            variance += (block.spread.square() * held.areas * miss.isfinite()).sum((0, 3, 4))[..., None, None]
    wrapper.calibration *= ((error + FLOOR) / (variance + FLOOR)).sqrt()
