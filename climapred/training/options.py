"""Everything that can be set about a training run, from keywords, a settings file or a preset."""

import functools
import itertools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from climapred import settings
from climapred.errors import SettingsError, unknown
from climapred.models.baselines import BASELINES
from climapred.times import Period, duration_seconds

PRESETS = Path(__file__).parents[1] / "presets"
FAMILIES = ("predformer", "simvp", "gsta", "tau", "original")

Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Count = Annotated[int, Field(ge=1, le=65_536)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Network(Section):
    """Arguments of `PredFormer` or `SimVP`. Those left out are chosen from the data and the budget."""

    variant: str | None = None
    drop_path: Rate | None = None
    patch: Count | None = None
    dim: Count | None = None
    heads: Count | None = None
    head_dim: Count | None = None
    hidden: Count | None = None
    blocks: Count | None = None
    dropout: Rate | None = None
    feed_forward: str | None = None
    positions: str | None = None
    drop_path_schedule: str | None = None
    scrambled: bool | None = None
    local: bool | None = None
    spatial_dim: Count | None = None
    temporal_dim: Count | None = None
    spatial_layers: Count | None = None
    temporal_layers: Count | None = None
    mlp_ratio: Count | None = None
    kernels: list[Count] | None = None
    spatial_skip: bool | None = None
    temporal_skip: bool | None = None
    groups: Count | None = None
    norm: str | None = None
    periodic: bool | None = None


class Recipe(Section):
    """How a network is wrapped and trained. docs/skill.md measures what each default is worth."""

    corrects: Literal["best", "linear", "persistence", "climatology", "nothing"] = "best"
    frames: Count = 1
    stem: Annotated[int, Field(ge=0, le=4096)] | None = None
    standardise: bool = True
    bounds: bool = True
    forcings: bool = True
    jitter: bool = True
    vary: bool = True
    area_weights: bool = True
    average: bool = True
    loss: Literal["mse", "tau"] = "mse"
    optimiser: Literal["muon", "adamw"] = "muon"
    schedule: Literal["linear", "cosine", "one-cycle"] = "linear"
    warm_up: Rate = 0.0
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.012
    weight_decay: Annotated[float, Field(ge=0, le=10)] = 0.3
    clip: bool = True
    batch: Count | None = None


class Options(Section):
    """The keywords of `train`, which are also the keys of its settings file."""

    model: str = "predformer"
    variables: Names = []
    inputs: Names = []
    history: int | None = None
    horizon: int | None = None
    lead: int | str | None = None
    train: str | None = None
    val: str | None = None
    max_time: str | None = None
    epochs: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    device: str = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    memory: int | str | None = None
    network: Network = Network()
    recipe: Recipe = Recipe()

    @field_validator("model")
    @classmethod
    def _any_case(cls, model: str) -> str:
        return model.lower() if model.lower() in ("predformer", "simvp", *BASELINES) else model

    @field_validator("train", "val", mode="before")
    @classmethod
    def _a_pair(cls, period: Any) -> Any:
        return str(Period.parse(period)) if isinstance(period, list) else period

    @field_validator("max_time")
    @classmethod
    def _some_time(cls, duration: str | None) -> str | None:
        if duration is not None and duration_seconds(duration) <= 0:
            raise ValueError("must be more than zero, such as 5m.")
        return duration

    @field_validator("train", "val")
    @classmethod
    def _a_period(cls, period: str | None) -> str | None:
        return period if not period or held_clips(period) else str(Period.parse(period))


def held_clips(val: str | None) -> int:
    """The number in a `val` such as `500 clips`, or 0 if it is a period."""
    match = re.fullmatch(r"(\d+) *clips?", val or "")
    return int(match[1]) if match else 0


class _Presets(Section):
    """One file of presets. A network's section adds to `shared`, and a small one to that."""

    shared: Options = Options()
    predformer: Options = Options()
    simvp: Options = Options()
    gsta: Options = Options()
    tau: Options = Options()
    original: Options = Options()
    small_predformer: Options = Options()
    small_simvp: Options = Options()


def presets() -> dict[str, tuple[str, str, bool]]:
    """The data set and the network of each preset, and whether it is cut down for a CPU."""
    sets = sorted(path.stem for path in PRESETS.glob("*.yaml") if path.stem != "papers")
    kinds = itertools.product(sets, FAMILIES, (False, True))
    return {f"{name}-{family}{'-small' * small}": (name, family, small) for name, family, small in kinds}


@functools.cache
def _preset_file(stem: str) -> _Presets:
    return settings.read(PRESETS / f"{stem}.yaml", _Presets)


def _preset_layers(preset: str) -> list[Options]:
    if preset not in (known := presets()):
        raise SettingsError(unknown("preset", preset, [name for name in known if not known[name][2]]))
    name, family, small = known[preset]
    both = [_preset_file("papers"), _preset_file(name)]
    sections = ["shared", family] + [f"small_{getattr(both[0], family).model}"] * small
    return [getattr(file, section) for section in sections for file in both]


def gather(preset: str | None, config: str | os.PathLike[str] | None, keywords: Mapping[str, Any]) -> Options:
    """Merge the three sources. Keywords win over the file, and the file over the preset."""
    layers = [] if preset is None else _preset_layers(preset)
    layers += [settings.read(config, Options)] if config else []
    given = {key: value for key, value in keywords.items() if value is not None}
    layers.append(settings.check(given, Options, "train"))
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.model_dump(exclude_unset=True).items():
            merged[key] = merged.get(key, {}) | value if isinstance(value, dict) else value
    return Options(**merged)
