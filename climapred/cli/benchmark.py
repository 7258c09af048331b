"""`climapred benchmark`."""

import logging
from pathlib import Path
from typing import Any, Literal

from climapred.cli.flags import Place, Variables, Whole

log = logging.getLogger(__name__)

Name = Literal["weatherbench", "taxibj", "taxinyc", "mmnist", "kth", "human36m", "kitti-caltech"]


def benchmark(
    name: Name,
    /,
    *,
    data: Path = Path("data"),
    model: Place = "predformer",
    variables: Variables = None,
    horizon: Whole = None,
    size: Literal["paper", "small"] | None = None,
    max_time: str | None = None,
    epochs: float | None = None,
    seed: Whole = None,
    test_windows: Whole = None,
    device: str | None = None,
    precision: Literal["auto", "float32", "bfloat16"] | None = None,
    memory: str | None = None,
    config: Path | None = None,
    network: dict[str, str] | None = None,
    recipe: dict[str, str] | None = None,
    out: Path = Path("result.json"),
    overwrite: bool = False,
) -> None:
    """Rerun an experiment of the PredFormer or SimVP paper, and score it beside the published figures.

    A run that is stopped resumes when the same command is given again.

    ```sh
    climapred benchmark taxibj --data data/ --model gsta --max-time 5m
    ```

    Parameters
    ----------
    name
        The benchmark.
    data
        OpenSTL's data folder, or the data set's own folder within it.
    model
        predformer, simvp, a variant such as fac-ts or tau, or a baseline. A model file is only scored.
    variables
        For weatherbench: t2m (the default), tcc, uv10, r, z500, t850, tp or mv.
    horizon
        Frames to predict, such as 40 for kth.
    size
        The paper's network and recipe (the default on a GPU), or a small one (the default on a CPU).
    max_time
        The longest that training may take.
    epochs
        The most passes over the training set; may be a fraction. The preset's, by default.
    seed
        Decides the first weights and the order of the samples.
    test_windows
        Score only this many, evenly spread over the test set.
    device
        cuda, mps or cpu. The fastest present, by default.
    precision
        By default, bfloat16 where the hardware has it.
    memory
        The budget for data, such as 4GB. More is streamed.
    config
        A YAML file of training settings. It wins over the preset, and flags win over it.
    network
        A setting of the network, such as --network.patch 4 or --network.kernels 3,5.
    recipe
        A setting of the training, such as --recipe.learning_rate 0.002.
    out
        The JSON file to write. The model, a figure and a GIF go beside it.
    overwrite
        Replace these files if they exist.
    """
    from climapred.benchmarks import running
    from climapred.training import team

    leads = team.current().leads
    if not leads:
        logging.getLogger("climapred").setLevel(logging.ERROR)
    result = running.benchmark(
        name,
        data,
        model,
        variables=variables,
        horizon=horizon,
        size=size,
        max_time=max_time,
        epochs=epochs,
        seed=seed,
        test_windows=test_windows,
        device=device,
        precision=precision,
        memory=memory,
        config=config,
        network=section(network),
        recipe=section(recipe),
        out=out,
        overwrite=overwrite,
    )
    if leads:
        print(result)
        log.info("Wrote %s, and its pictures beside it.", out)


def section(flags: dict[str, str] | None) -> dict[str, Any] | None:
    """Flags such as `--network.drop-path 0.1` as settings. Checking them turns the text into numbers."""
    settings: dict[str, Any] = {key.replace("-", "_"): text for key, text in (flags or {}).items()}
    if "kernels" in settings:
        settings["kernels"] = settings["kernels"].strip("[]").split(",")
    return settings or None
