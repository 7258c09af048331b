"""`benchmark`: train under a paper's protocol, and score on its test set."""

import importlib.metadata
import logging
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from climapred import progress
from climapred.benchmarks import cost, metrics, protocols, results
from climapred.benchmarks.results import Result
from climapred.benchmarks.splits import Reference, Request, Splits
from climapred.data.record import Record
from climapred.errors import DataError, ModelError, SettingsError, unknown
from climapred.forecasting import rollout
from climapred.models import custom, files, matching
from climapred.models.baselines import BASELINES
from climapred.models.model import Model
from climapred.models.tensorfile import check_free
from climapred.nn.hardware import Hardware
from climapred.plot.clips import Clip
from climapred.plot.figures import save
from climapred.task import Task
from climapred.times import Duration, Period, Step, calendar, duration_seconds, span
from climapred.training import fitting, team

log = logging.getLogger(__name__)

COPY = "last frame"
_BATCH, _BATCH_BYTES = 100, 64_000_000  # the papers time batches of 100
_SUFFIXES = (".json", ".safetensors", ".png", ".gif", ".checkpoint")


def benchmark(
    name: str,
    data: str | os.PathLike[str] = "data",
    model: str | os.PathLike[str] | Model | custom.Source = "predformer",
    *,
    variables: str | Sequence[str] | None = None,
    horizon: int | None = None,
    size: Literal["paper", "small"] | None = None,
    max_time: Duration | float | None = None,
    epochs: float | None = None,
    seed: int | None = None,
    test_windows: int | None = None,
    device: str | None = None,
    precision: str | None = None,
    memory: int | str | None = None,
    config: str | os.PathLike[str] | None = None,
    network: Mapping[str, Any] | None = None,
    recipe: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> Result:
    """Train a model under a paper's protocol, and score it on the test set beside copying the last frame.

    Parameters
    ----------
    name
        `weatherbench`, `taxibj`, `taxinyc`, `mmnist`, `kth`, `human36m` or `kitti-caltech`.
    data
        OpenSTL's data folder, or the data set's own folder within it.
    model
        `predformer`, `simvp`, one of their variants such as `fac-ts` or `tau`, a baseline, or a network of
        your own as `train` takes it. A trained model, or its file, is scored as it is.
    variables
        For `weatherbench`: `t2m` (the default), `tcc`, `uv10`, `r`, `z500`, `t850`, `tp` or `mv`.
    horizon
        Frames to predict, such as 40 for `kth`.
    size
        `paper` for the paper's network and recipe, which is the default on a GPU. `small` for one that
        learns in minutes, which is the default on a CPU.
    max_time, epochs
        Training ends at whichever comes first. By default it takes the preset's epochs.
    test_windows
        Score only this many, evenly spread over the test set.
    seed, device, precision, memory, config, network, recipe
        As for `train`. They win over the preset.
    out
        A JSON file for the result. The model, the figure and a GIF go beside it, and so does a checkpoint
        from which a stopped run resumes.
    overwrite
        Replace these files, and start afresh unless the run was stopped.

    Examples
    --------
    >>> result = cp.benchmark("mmnist", "data/", model="gsta", max_time="5m")
    >>> result.table()
    """
    protocols.check_name(name)
    if size not in (None, "paper", "small"):
        raise SettingsError(unknown("size", size, ("paper", "small")))
    if test_windows is not None and test_windows < 1:
        raise SettingsError(f"test_windows is {test_windows}, but must be 1 or more.")
    named = isinstance(model, str) and model in (*protocols.NETWORKS, *BASELINES)
    if rollout.is_name(model) and not named:
        raise SettingsError(unknown("model", model, (*protocols.NETWORKS, *BASELINES)))
    trained = files.load(model) if isinstance(model, str | os.PathLike) and not named else model
    budget = {
        "max_time": None if max_time is None else f"{duration_seconds(max_time):f}s",
        "epochs": epochs,
        "seed": seed,
        "network": network,
        "recipe": recipe,
    }
    given = [key for key, value in (budget | {"size": size, "config": config}).items() if value is not None]
    if isinstance(trained, Model) and given:
        raise SettingsError(
            f"A trained model is only scored, so {', '.join(given)} cannot apply. Leave it out."
        )
    paths = _paths(out, overwrite, saves_model=not isinstance(trained, Model))

    small = size == "small" if size else Hardware.choose(device or "auto").device.type == "cpu"
    kind = model if isinstance(model, str) and model in protocols.NETWORKS else "predformer"
    keywords = budget | {"device": device, "precision": precision, "memory": memory}
    preset, options = protocols.options_for(name, kind, small, config, keywords)
    hardware = Hardware.choose(options.device, options.precision)
    request, splits = protocols.prepare(name, data, variables, horizon)
    for split, about in splits.about.items():
        log.info("%-5s %s", split, about)

    leads, spent, origin = team.current().leads, None, "trained before"
    if not isinstance(trained, Model):
        chosen = options.model_dump(exclude_unset=True)
        chosen["epochs"] *= splits.epoch
        chosen |= {"history": request.history, "horizon": request.horizon}
        origin = f"preset {preset}" + ", changed" * bool(network or recipe or config)
        if model != kind:
            origin = "a baseline" if named else f"the recipe of {origin}"
            chosen |= {"model": model, "network": network} | ({"recipe": recipe} if named else {})
        elif small and not size:
            log.info("On a CPU the network is cut down. `--size paper` trains the paper's.")
        if splits.epoch != 1:
            log.info("Progress counts shorter epochs: %g of them make one of the papers'.", splits.epoch)
        trained = fitting.train(splits.data, **chosen, **splits.keywords, checkpoint=paths.get(".checkpoint"))
        spent = _spent(trained, splits) if "curve" in trained.record else None
        if paths and leads:
            trained.save(paths[".safetensors"], overwrite=True)

    running = trained.to(options.device, options.precision)
    label = trained.core.architecture.options.get("variant", trained.name)
    measured, scores, example = _test(running, label, request, splits, test_windows, options.memory)
    whole = f" ({measured['windows']:,} of them scored)" * measured.pop("thinned")
    facts = results.FORMAT | {
        "benchmark": name,
        "task": str(Task(trained.task.variables, trained.task.step, request.history, request.horizon)),
        "model": {"name": label, "settings": origin, "identity": trained.identity}
        | measured["cost"]
        | {"network": trained.core.architecture.options, "recipe": trained.record.get("recipe")},
        "seed": trained.record.get("seed"),
        "budget": spent,
        "split": splits.about | {"test": splits.about["test"] + whole},
        "test_windows": measured["windows"],
        "hardware": cost.describe(hardware),
        "conventions": metrics.conventions(splits),
        "scores": scores,
        "published": results.published(splits.published),
        "notes": list(splits.notes),
        "version": importlib.metadata.version("climapred"),
    }
    result = Result(facts, trained, example)
    if paths and leads:
        _draw(result, paths)
        result.save(paths[".json"])  # last, so that it marks a finished run
        if spent:
            paths[".checkpoint"].unlink(missing_ok=True)
    return result


def _paths(out: str | os.PathLike[str] | None, overwrite: bool, saves_model: bool) -> dict[str, Path]:
    """Where each output goes. What a stopped run left is its own to replace."""
    if out is None:
        return {}
    target = Path(out).expanduser()
    if target.suffix.lower() != ".json":
        raise SettingsError(f"A result is written as JSON, so {out} will not do. End the name in .json.")
    paths = {suffix: target.with_suffix(suffix) for suffix in _SUFFIXES} | {".json": target}
    resumes = saves_model and paths[".checkpoint"].exists()
    for suffix in [".json", ".png", ".gif"] + [".safetensors"] * saves_model:
        check_free(paths[suffix], overwrite or (resumes and suffix != ".json"))
    return paths


def _draw(result: Result, paths: Mapping[str, Path]) -> None:
    save(result.figure(), paths[".png"])
    save(result.animation(), paths[".gif"])


def _spent(model: Model, splits: Splits) -> dict[str, Any]:
    record = model.record
    return {
        "epochs": round(record["epochs"] / splits.epoch, 3),
        "steps": record["steps"],
        "batch": record["batch"],
        "seconds": record["curve"][-1]["seconds"],
        "validation": [point["val"] for point in record["curve"]],
    }


def _test(
    model: Model, label: str, request: Request, splits: Splits, most: int | None, memory: int | str | None
) -> tuple[dict[str, Any], dict[str, Any], Clip]:
    """Run the model and the baselines over the test windows."""
    record = Record(matching.inputs_of(model, splits.test), model.task.channels, memory)
    _check_fair(model, request, splits, record.times)
    task = Task(model.task.variables, Step.of(splits.test["time"].values), request.history, request.horizon)
    starts = everything = task.starts(record.times) if splits.starts is None else splits.starts
    if not len(starts):
        raise DataError(f"The test set has no window of {request.length} frames in a row. Give more data.")
    if most is not None and most < len(starts):
        starts = starts[np.linspace(0, len(starts) - 1, most).round().astype(int)]
    references: dict[str, Reference] = {COPY: lambda history, _, steps: history[:, [-1] * steps]}
    references |= splits.references
    tallies = {name: metrics.Tally(splits, task.variables) for name in (label, *references)}
    size = int(np.clip(_BATCH_BYTES // (record.frame_bytes * request.length), 1, _BATCH))
    seconds = 0.0

    def read(chosen: np.ndarray) -> list[np.ndarray]:
        frames, places = np.unique(chosen[:, None] + task.offsets(), return_inverse=True)
        return np.split(record.read(frames)[places.reshape(len(chosen), -1)], [task.history], 1)

    history, truth = read(starts[:2])
    forecast = model.predict(history, record.times[starts[:2]], task.horizon)  # which also warms it up
    title = f"{label} on the first test window"
    example = Clip.of(
        history[0], truth[0], forecast[0], task.variables, record.grid, title, splits.reversed_colours
    )
    with progress.bar("Testing", len(starts)) as update:
        for chosen in np.split(starts, range(size, len(starts), size)):
            history, truth = read(chosen)
            given = (history, record.times[chosen], task.horizon)
            began = time.perf_counter()
            forecast = model.predict(*given)
            seconds += time.perf_counter() - began
            tallies[label].add(forecast, truth)
            for name, reference in references.items():
                tallies[name].add(reference(*given), truth)
            update(advance=len(chosen))
    spent = cost.size(model, record.times[starts[:1]], task.horizon)
    measured = {
        "cost": spent | {"sequences_per_second": len(starts) / seconds},
        "windows": len(starts),
        "thinned": len(starts) < len(everything),
    }
    return measured, {name: tally.scores() for name, tally in tallies.items()}, example


def _check_fair(model: Model, request: Request, splits: Splits, tested: np.ndarray) -> None:
    """Refuse a model of another task, and one that has seen the test period."""
    task, names = model.task, list(map(str, splits.test.data_vars))
    if (task.history, list(task.channels), task.inputs) != (request.history, names, ()):
        raise ModelError(
            f"The model predicts {task}, but this benchmark gives {request.history} frames of "
            f"{', '.join(names)}. Give a model that was made for it."
        )
    if calendar(tested) != "none":
        for record in (model.record, model.record.get("parent", {})):
            for period in filter(None, map(record.get, ("train", "val"))):
                if Period.parse(period).holds(tested).any():
                    raise ModelError(
                        f"The model has seen {period}, which overlaps the test period, {span(tested)}. "
                        "Train it on earlier data."
                    )
