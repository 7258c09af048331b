"""One network's run: build it around the best baseline, train it, and calibrate its spread."""

import copy
import dataclasses
import json
import logging
import math
import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from climapred import times
from climapred.errors import DataError
from climapred.models.baselines import BASELINES
from climapred.models.core import Core
from climapred.models.custom import Source
from climapred.nn.hardware import Hardware
from climapred.training import preparation, sizing, variety
from climapred.training.checkpoints import Checkpoint
from climapred.training.loop import Plan, Trainer
from climapred.training.losses import Objective
from climapred.training.material import Material
from climapred.training.options import Options
from climapred.training.samples import Draw, Drawn, Feed
from climapred.training.team import Team
from climapred.training.validation import Comparison, Examiner, by_block, relative

log = logging.getLogger(__name__)

DEFAULT_SECONDS = 300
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
        seconds = math.inf if options.epochs else DEFAULT_SECONDS
        seconds = times.duration_seconds(options.max_time) if options.max_time else seconds
        work = sizing.work(hardware, self.team.size, DEFAULT_SECONDS if math.isinf(seconds) else seconds)
        baselines = preparation.baselines(material, BASELINES, hardware.device, like=parent)

        if parent is None:
            draft = sizing.architecture(
                baselines["linear"].architecture, options, material, len(statics), work
            )
            core = Core(draft, task, grid, self.source)
        else:
            core = copy.deepcopy(parent)
            recipe = recipe.model_copy(update={"learning_rate": recipe.learning_rate * _FINE_TUNING_RATE})
        count = sizing.validation_windows(core, work, ahead)
        comparison = Comparison.of(material, baselines, hardware, count, ahead)
        best = min(comparison.scores, key=comparison.scores.__getitem__)
        base = baselines[recipe.corrects if recipe.corrects in BASELINES else best]
        if parent is None and draft.baseline not in (None, base.architecture.baseline):
            core = Core(
                dataclasses.replace(draft, baseline=base.architecture.baseline), task, grid, self.source
            )
        core.to(hardware.device)
        trained = Examiner.of(material, material.train, hardware, 128 // core.calls(ahead) + 8, ahead)
        errors = trained.mse(base)
        if parent is None:
            preparation.start_from(core, base, statics, Examiner.of(material, material.train, hardware, 256))

        log.info("Validation error of the baselines: %s.", describe(comparison.scores))
        weights = sum(parameter.numel() for parameter in core.parameters())
        log.info("Training %s (%s weights) on %s.", options.model, f"{weights:,}", hardware)
        # The papers' loss is the plain error of standardised values.
        reference = by_block(errors, task.horizon) if core.architecture.baseline else torch.ones_like(errors)
        areas = trained.areas if recipe.area_weights else torch.ones_like(trained.areas)
        epochs = options.epochs or sizing.EPOCHS
        batch = recipe.batch or sizing.batch(core, len(starts), epochs, work)
        windows = (material.record, starts, task.offsets(ahead))
        feed = Drawn(*windows, self.draw) if self.draw else Feed(*windows, hardware.device)
        if recipe.vary and core.architecture.baseline and not self.draw and variety.needed(material):
            feed = variety.Varied(feed, base)
        trainer = Trainer(
            Objective(core, reference, areas, recipe.loss == "tau"),
            feed,
            comparison.judge,
            Plan(recipe, batch, epochs, seconds, ahead, options.seed),
            hardware,
            self.team,
            Checkpoint(Path(checkpoint).expanduser(), self._identity(core)) if checkpoint else None,
        )
        core = trainer.run(self.called, relative(reference, trained.mse(baselines["persistence"]), core))
        state = trainer.state
        if core.architecture.baseline and parent is None:
            cautious = preparation.tempered(trainer.average, base, comparison.held)
            if (score := self.team.follow(comparison.judge(cautious))) < state.best:
                core, state.best = cautious, score
        if patterns := core.architecture.wrapping.get("patterns"):
            sample = Examiner.of(material, material.train, hardware, min(patterns, max(count, 16)))
            preparation.calibrate(core, sample, comparison.held)
        preparation.fade(core, material, hardware, max(4, count // 8))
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

    def _identity(self, core: Core) -> dict[str, Any]:
        """What a resumed run must share with the one that was stopped."""
        material = self.material
        size = sum(float(weights.detach().abs().sum()) for weights in core.parameters())
        facts = self.options.model_dump(exclude={"device", "precision", "memory"}) | {
            "task": dataclasses.asdict(material.task),
            "network": dataclasses.asdict(core.architecture),
            "starting weights": f"{size:.4g}",
            "data": [
                str(material.record.grid),
                material.period(material.train),
                material.period(material.val),
                [f"{mean:.6g}" for mean in material.statistics.mean],
            ],
        }
        return json.loads(json.dumps(facts))


def describe(scores: dict[str, float]) -> str:
    return ", ".join(f"{name} {score:.3f}" for name, score in scores.items())
