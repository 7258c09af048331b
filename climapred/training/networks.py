"""One network's run: build it around the best baseline, train it, and calibrate its spread."""

import copy
import dataclasses
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from climapred.errors import DataError
from climapred.models import fading
from climapred.models.baselines import BASELINES
from climapred.models.core import Architecture, Core
from climapred.models.custom import Source
from climapred.nn.hardware import Hardware
from climapred.training import preparation, sizing, variety
from climapred.training.budget import Budget
from climapred.training.checkpoints import Checkpoint
from climapred.training.loop import Plan, Trainer
from climapred.training.losses import Objective
from climapred.training.material import Material
from climapred.training.options import Options
from climapred.training.samples import Draw, Drawn, Feed, Shuffled
from climapred.training.team import Team
from climapred.training.validation import MOST_WINDOWS, Comparison, Examiner, by_block, relative

log = logging.getLogger(__name__)

_FINE_TUNING_RATE = 0.25


@dataclasses.dataclass(frozen=True)
class Run:
    material: Material
    options: Options
    hardware: Hardware
    team: Team
    called: float
    source: Source | None = None
    draw: Draw | None = None

    def fit(
        self, statics: Tensor, parent: Core | None, checkpoint: str | os.PathLike[str] | None
    ) -> tuple[Core, dict[str, Any]]:
        """The trained core and its record. With a `parent`, training goes on from its weights."""
        material, options, hardware = self.material, self.options, self.hardware
        task, grid, recipe = material.task, material.record.grid, options.recipe
        ahead = max(task.horizon, task.step.steps_in(options.lead or task.horizon))
        starts = material.starts(material.train, ahead)
        if not len(starts):
            raise DataError(
                f"The training period is too short for a lead of {options.lead}: that takes "
                f"{task.history + ahead} usable steps in a row. Give a longer period or a shorter --lead."
            )
        file = Checkpoint(Path(checkpoint).expanduser(), self._identity()) if checkpoint else None
        # Sizes follow the machine, and a run may resume on another.
        stopped = self.team.follow(file.recorded() if file and self.team.leads else {})
        budget = Budget.of(options, material)
        work = sizing.work(hardware, self.team.size, budget.seconds)
        baselines = preparation.baselines(material, BASELINES, budget, hardware.device, like=parent)

        corrects: str | None = recipe.corrects
        if parent is None:
            draft = sizing.architecture(
                baselines["linear"].architecture, options, material, len(statics), work
            )
            if stopped:
                kept = Architecture.read(stopped["network"])
                draft, corrects = dataclasses.replace(kept, baseline=draft.baseline), kept.baseline
            core = Core(draft, task, grid, self.source)
        else:
            core = copy.deepcopy(parent)
            recipe = recipe.model_copy(update={"learning_rate": recipe.learning_rate * _FINE_TUNING_RATE})
        count = sizing.validation_windows(core, work, ahead, budget)
        comparison = Comparison.of(material, baselines, hardware, count, ahead)
        best = min(comparison.scores, key=comparison.scores.__getitem__)
        base = baselines[corrects if corrects in BASELINES else best]
        if parent is None and draft.baseline not in (None, base.architecture.baseline):
            core = Core(
                dataclasses.replace(draft, baseline=base.architecture.baseline), task, grid, self.source
            )
        core.to(hardware.device)
        calls = core.calls(ahead)
        sample = budget.windows(max(32, MOST_WINDOWS // calls), 0.5 / calls)
        trained = Examiner.of(material, material.train, hardware, sample, ahead)
        squares = trained.squares(base)
        errors = trained.pooled(squares)
        if parent is None:
            preparation.start_from(core, base, statics, trained, squares)

        log.info("Validation error of the baselines: %s.", describe(comparison.scores))
        weights = sum(parameter.numel() for parameter in core.parameters())
        log.info("Training %s (%s weights) on %s.", options.model, f"{weights:,}", hardware)
        # The papers' loss is the plain error of standardised values.
        reference = by_block(errors, task.horizon) if core.architecture.baseline else torch.ones_like(errors)
        areas = trained.areas if recipe.area_weights else torch.ones_like(trained.areas)
        feed = self._feed(starts, ahead, core, base)
        epochs = options.epochs or (variety.EPOCHS if isinstance(feed, variety.Varied) else sizing.EPOCHS)
        batch = recipe.batch or stopped.get("batch") or sizing.batch(core, len(starts), epochs, work)
        patterns = min(core.architecture.wrapping.get("patterns", 0), max(count, 2 * budget.fewest))
        roll_outs = budget.roll_outs(count)
        # The last validation, tempering and calibration take five passes, besides these two samples.
        closing = 5 + (patterns + fading.CALLS * roll_outs) / (len(comparison.held.sample) * calls)
        trainer = Trainer(
            Objective(core, reference, areas, recipe.loss == "tau"),
            feed,
            comparison.judge,
            Plan(recipe, batch, epochs, budget.limit, ahead, options.seed, closing),
            hardware,
            self.team,
            file.including(_built(core, batch)) if file else None,
        )
        core = trainer.run(self.called, relative(reference, trained.mse(baselines["persistence"]), core))
        state = trainer.state
        if core.architecture.baseline and parent is None:
            cautious = preparation.tempered(trainer.average, base, comparison.held)
            if (score := self.team.follow(comparison.judge(cautious))) < state.best:
                core, state.best = cautious, score
        if patterns:
            sources = Examiner.of(material, material.train, hardware, patterns)
            preparation.calibrate(core, sources, comparison.held)
        preparation.fade(core, material, hardware, roll_outs)
        return core, {
            "score": state.best,
            "baselines": comparison.scores,
            "curve": state.curve,
            "recipe": options.recipe.model_dump(),
            "lead_steps": ahead,
            "batch": batch,
            "steps": state.step,
            "epochs": round(state.step / trainer.per_epoch, 2),
            "data_wait": state.waited / max(state.seconds, 1e-9),
            "hardware": str(hardware),
        }

    def _feed(self, starts: np.ndarray, ahead: int, core: Core, base: Core) -> Feed:
        windows = (self.material.record, starts, self.material.task.offsets(ahead))
        if self.draw:
            return Drawn(*windows, self.draw)
        feed = Shuffled(*windows, self.hardware.device)
        varied = self.options.recipe.vary and core.architecture.baseline and variety.needed(self.material)
        return variety.Varied(feed, base) if varied else feed

    def _identity(self) -> dict[str, Any]:
        """What a resumed run must share with the one that was stopped."""
        material = self.material
        return self.options.model_dump(exclude={"device", "precision", "memory", "network"}) | {
            "network settings": self.options.network.model_dump(exclude_none=True),
            "task": dataclasses.asdict(material.task),
            "data": [
                str(material.record.grid),
                material.period(material.train),
                material.period(material.val),
                [f"{mean:.6g}" for mean in material.statistics.mean],
            ],
        }


def _built(core: Core, batch: int) -> dict[str, Any]:
    size = sum(float(weights.detach().abs().sum()) for weights in core.parameters())
    return {
        "network": dataclasses.asdict(core.architecture),
        "starting weights": f"{size:.4g}",
        "batch": batch,
    }


def describe(scores: dict[str, float]) -> str:
    return ", ".join(f"{name} {score:.3f}" for name, score in scores.items())
