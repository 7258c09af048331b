"""`climapred import`."""

import logging
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from climapred.cli.benchmark import Name, section
from climapred.cli.flags import Place, Variables, Whole, source_of
from climapred.errors import SettingsError

log = logging.getLogger(__name__)


def import_(
    checkpoint: Path,
    /,
    *,
    data: Annotated[list[Place], Parameter(consume_multiple=True)],
    benchmark: Name | None = None,
    variant: str | None = None,
    variables: Variables = None,
    history: Whole = None,
    horizon: Whole = None,
    train: str | None = None,
    scaling: Literal["standardised", "none"] | None = None,
    network: dict[str, str] | None = None,
    out: Path = Path("model.safetensors"),
    overwrite: bool = False,
) -> None:
    """Turn a checkpoint of OpenSTL or PredFormer into a model file. No code in it is run.

    ```sh
    climapred import checkpoint.pth --benchmark taxibj --data data/
    ```

    Parameters
    ----------
    checkpoint
        A .pth or .ckpt file.
    data
        What the weights were trained on, which gives the grid and the statistics.
    benchmark
        The benchmark that this data belongs to. It settles --history, --train and --scaling.
    variant
        fac-ts or fac-st, quadruplet-tsst or quadruplet-stts. The others are known by their keys.
    variables
        A channel of the network; repeat for more, in its order.
    history
        Frames in.
    horizon
        Frames out. As many as go in, by default.
    train
        The period whose mean and standard deviation the weights were trained with. All, by default.
    scaling
        Whether the network saw standardised values, or the data's own.
    network
        A setting that shapes do not show, such as --network.heads 4.
    out
        The model file to write.
    overwrite
        Replace the model file if it exists.
    """
    from climapred.benchmarks import importing
    from climapred.models.tensorfile import check_free

    check_free(out, overwrite)
    if benchmark and len(data) > 1:
        raise SettingsError(f"--data names {len(data)} places, but a benchmark's files lie in one folder.")
    model = importing.import_checkpoint(
        checkpoint,
        source_of(data),
        benchmark=benchmark,
        variant=variant,
        variables=variables,
        history=history,
        horizon=horizon,
        train=train,
        scaling=scaling,
        network=section(network),
    )
    model.save(out, overwrite=overwrite)
    log.info("Saved the model as %s.", out)
    print(model)
