"""The training loop: steps, validation, the best weights so far, and checkpoints."""

import copy
import dataclasses
import itertools
import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from climapred import progress
from climapred.errors import Interrupted
from climapred.models.core import Core
from climapred.models.tensorfile import section
from climapred.models.wrappers import Corrected
from climapred.nn.hardware import Hardware
from climapred.training import optimiser
from climapred.training.checkpoints import Checkpoint, catching_signals
from climapred.training.losses import Objective
from climapred.training.options import Recipe
from climapred.training.samples import Batch, Feed
from climapred.training.team import Team

log = logging.getLogger(__name__)

VALIDATIONS = 10
_CHECKPOINT_SECONDS = 300
_AVERAGED = 10  # the running average of the weights spans about the last tenth of the steps


@dataclass(frozen=True)
class Plan:
    """A run ends after `epochs` or `seconds`, whichever comes first, and its schedule ends with it."""

    recipe: Recipe
    batch: int
    epochs: float
    seconds: float
    ahead: int
    seed: int
    closing: float = 0.0  # the work that follows the last step, in validation passes


@dataclass
class State:
    step: int = 0
    seconds: float = 0.0
    budget: float = math.inf  # of `seconds`
    waited: float = 0.0
    progress: float = 0.0
    best: float = math.inf
    curve: list[dict[str, Any]] = field(default_factory=list)


class Trainer:
    """Trains `objective.core`. `judge` gives a core's validation error as a share of persistence's."""

    def __init__(
        self,
        objective: Objective,
        feed: Feed,
        judge: Callable[[Core], float],
        plan: Plan,
        hardware: Hardware,
        team: Team,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.core, self.objective, self.feed, self.judge = objective.core, team.wrap(objective), feed, judge
        self.plan, self.hardware, self.team, self.checkpoint = plan, hardware, team, checkpoint
        # The copies share the tensors that training leaves alone, which on a large grid are the big ones.
        fixed = {id(tensor): tensor for name, tensor in self.core.named_buffers() if ".network." not in name}
        self.average, self.best = (copy.deepcopy(self.core, dict(fixed)).eval() for _ in range(2))
        self.optimisers = optimiser.optimisers(self.core, plan.recipe, hardware.bfloat16)
        self.backward = hardware.backward(self.objective, self._losses)
        self.weights: list[Tensor] = list(self.core.parameters())
        self.averaged: list[Tensor] = list(self.average.parameters())
        self.size = min(plan.batch, len(feed.starts))
        self.per_epoch = len(feed.starts) // self.size
        self.state = State()
        self.loss = torch.zeros((), device=hardware.device)  # summed on the device, which is never waited for
        self.seen = 0

    def run(self, called: float, scale: float) -> Core:
        """Train to the end of the plan, whose clock has run since `called`.

        `scale` turns the loss into a share of persistence's error, for the training curve.
        """
        self._resume()
        state = self.state
        with catching_signals() as caught, progress.bar("Training", 1.0) as update:
            if not state.curve:
                before = time.monotonic()
                self._validate(scale)
                # Time is kept back for the passes that follow training. A slow start cannot take it all.
                spent = time.monotonic() - called + self.plan.closing * (time.monotonic() - before)
                state.budget = max(self.plan.seconds - spent, self.plan.seconds / 3)
            began, saved = time.monotonic() - state.seconds, time.monotonic()
            batches = self._batches()
            while state.progress < 1:
                asked = time.monotonic()
                batch = next(batches)
                state.waited += time.monotonic() - asked
                self._step(*batch)
                state.seconds = time.monotonic() - began
                done = max(state.step / (self.plan.epochs * self.per_epoch), state.seconds / state.budget)
                done, stop = self.team.largest(min(done, 1), max(caught, default=0))
                due = int(done * VALIDATIONS) > int(state.progress * VALIDATIONS)
                state.progress = done
                if due:
                    self._validate(scale)
                    update(description=f"Training: validation error {state.best:.3f} of persistence's")
                update(completed=done)
                if due or stop or time.monotonic() - saved > _CHECKPOINT_SECONDS:
                    self._save()
                    saved = time.monotonic()
                if stop:
                    kept = f"Run it again to resume from {self.checkpoint.path}." if self.checkpoint else ""
                    raise Interrupted(f"Training stopped at {done:.0%}. {kept}".strip(), int(stop))
        return self.best

    def _batches(self) -> Iterator[tuple[np.ndarray, Tensor]]:
        first, skipped = divmod(self.state.step, self.per_epoch)
        for epoch in itertools.count(first):
            batches = self.feed.epoch(self.size, [self.plan.seed, epoch])
            yield from itertools.islice(batches, skipped if epoch == first else 0, self.per_epoch)

    def _step(self, starts: np.ndarray, values: Tensor) -> None:
        core, recipe, state = self.core.train(), self.plan.recipe, self.state
        # Every random choice follows from the step's number, so a resumed run makes the same ones.
        rng = np.random.default_rng([self.plan.seed, state.step, 1])
        torch.manual_seed(int(rng.integers(2**62)) + self.team.rank)
        shift = int(rng.integers(2**20)) * recipe.jitter
        # Each distinct shift is recorded as a graph of its own on a GPU.
        shift = shift % core.stepper.canvas.shifts if isinstance(core.stepper, Corrected) else 0
        steps = self._length(rng)

        mine = self.team.share(len(starts))
        # A process with no sample must still take part, so it works on one that counts for nothing.
        weight = self.team.size / len(starts) if mine.stop > mine.start else 0.0
        mine = mine if weight else slice(1)
        batch = Batch.of(core, self.hardware.put(values[mine]), starts[mine])
        count = len(batch.history)
        losses = self.backward(
            *batch, calls=core.calls(steps), steps=steps, shift=shift, weight=weight * count
        )
        self.loss += losses[1] * count
        self.seen += count

        if recipe.clip:
            torch.nn.utils.clip_grad_norm_(self.weights, 1.0, foreach=True)
        for each in self.optimisers:
            each.param_groups[0]["lr"] = recipe.learning_rate * optimiser.rate(
                recipe.schedule, state.progress, recipe.warm_up
            )
            each.step()
            each.zero_grad()
        state.step += 1
        share = _AVERAGED / (state.step + _AVERAGED - 1) if recipe.average else 1.0
        with torch.no_grad():
            torch._foreach_lerp_(self.averaged, self.weights, share)

    def _losses(self, *part: Tensor, steps: int, shift: int, weight: float) -> Tensor:
        total, squared = self.objective(Batch(*part), steps, shift)
        return torch.stack([total * weight, squared]) / len(part[0])

    def _length(self, rng: np.random.Generator) -> int:
        """Leads to train on in this step. Roll-outs join in the second half, short ones most often."""
        horizon, ahead = self.core.task.horizon, self.plan.ahead
        if ahead <= horizon or self.state.progress < 0.5:
            return horizon
        return min(ahead, horizon * int((ahead / horizon + 1) ** rng.random()))

    def _validate(self, scale: float) -> None:
        state = self.state
        for kept, live in zip(self.average.buffers(), self.core.buffers(), strict=True):
            kept.copy_(live)
        score = self.team.follow(self.judge(self.average))
        if score < state.best:
            state.best = score
            self.best.load_state_dict(self.average.state_dict())
        loss = scale * float(self.loss) / self.seen if self.seen else None
        self.loss.zero_()
        self.seen = 0
        state.curve.append(
            {"step": state.step, "seconds": round(state.seconds, 1), "train": loss, "val": score}
        )
        line = "%3.0f%%  %4.0f s  epoch %4.1f  validation error %.3f (persistence 1.000)"
        log.info(line, 100 * state.progress, state.seconds, state.step / self.per_epoch, score)

    def _save(self) -> None:
        if self.checkpoint is None or not self.team.leads:
            return
        tensors = self.core.state_dict(prefix="live.")
        live = self.core.state_dict()
        for name, core in (("average", self.average), ("best", self.best)):
            own = {key: value for key, value in core.state_dict().items() if not value.is_set_to(live[key])}
            tensors |= {f"{name}.{key}": value for key, value in own.items()}
        for number, each in enumerate(self.optimisers):
            for index, moments in each.state_dict()["state"].items():
                tensors |= {f"optimiser.{number}.{index}.{key}": value for key, value in moments.items()}
        self.checkpoint.save(dataclasses.asdict(self.state), tensors)

    def _resume(self) -> None:
        found = self.team.follow(self.checkpoint.load() if self.checkpoint and self.team.leads else None)
        if found is None:
            return
        self.state, tensors = State(**found[0]), found[1]
        for name, core in (("live", self.core), ("average", self.average), ("best", self.best)):
            core.load_state_dict(section(tensors, "live") | section(tensors, name))
        for number, each in enumerate(self.optimisers):
            groups = each.state_dict()["param_groups"]
            moments = {
                index: section(tensors, f"optimiser.{number}.{index}") for index in groups[0]["params"]
            }
            each.load_state_dict({"state": moments, "param_groups": groups})
        log.info("Resuming at %.0f%%.", 100 * self.state.progress)
