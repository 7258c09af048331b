"""`climapred train`."""

import logging
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from climapred.cli.flags import Place, Variables, Whole, source_of

log = logging.getLogger(__name__)


def train(
    *,
    data: Annotated[list[Place], Parameter(consume_multiple=True)],
    variables: Variables = None,
    inputs: Annotated[list[str] | None, Parameter(name="--input")] = None,
    model: Place | None = None,
    preset: str | None = None,
    config: Path | None = None,
    history: Whole = None,
    horizon: Whole = None,
    lead: str | None = None,
    train: str | None = None,
    val: str | None = None,
    max_time: str | None = None,
    epochs: float | None = None,
    seed: Whole = None,
    device: str | None = None,
    precision: Literal["auto", "float32", "bfloat16"] | None = None,
    memory: str | None = None,
    out: Path = Path("model.safetensors"),
    overwrite: bool = False,
) -> None:
    """Fit a model to gridded data, and save it.

    A run that is stopped resumes when the same command is given again.

    ```sh
    climapred train --data era5/ --var t2m --train 1990..2019 --max-time 10m
    climapred train --data era5/ --var u10,v10 --input msl --out wind.safetensors
    climapred train --data era5/ --config own-data.yaml --out own.safetensors
    ```

    Parameters
    ----------
    data
        Files, a folder, a glob, a URL or a source name.
    variables
        The variables to predict, such as t2m,msl. The default is all.
    inputs
        Variables to read but not to forecast.
    model
        predformer (the default), simvp, linear, climatology or persistence; or a model file to fine-tune.
    preset
        A paper's settings, such as weatherbench-predformer.
    config
        A YAML file of settings. Flags win over it.
    history
        Frames in: 12 for steps of up to an hour, and otherwise 4.
    horizon
        Frames out, with the same default.
    lead
        Also train through roll-outs this long, such as 10d.
    train
        The training period, such as 1990..2019. All the data, by default.
    val
        The validation period. By default, the last tenth of the training period.
    max_time
        The longest that training may take. 5m, unless --epochs is given.
    epochs
        The most passes over the training period; may be a fraction.
    seed
        Decides the first weights and the order of the samples.
    device
        cuda, mps or cpu. The fastest present, by default.
    precision
        By default, bfloat16 where the hardware has it.
    memory
        The budget for data, such as 4GB. A larger record is streamed.
    out
        The model file to write.
    overwrite
        Replace the model file if it exists.
    """
    from climapred.models.tensorfile import check_free
    from climapred.training import fitting, team

    check_free(out, overwrite)
    leads = team.current().leads
    if not leads:
        logging.getLogger("climapred").setLevel(logging.ERROR)
    checkpoint = out.expanduser().with_name(f"{out.name}.checkpoint")
    fitted = fitting.train(
        source_of(data),
        model,
        variables=variables,
        inputs=inputs,
        history=history,
        horizon=horizon,
        lead=lead,
        train=train,
        val=val,
        max_time=max_time,
        epochs=epochs,
        seed=seed,
        device=device,
        precision=precision,
        memory=memory,
        preset=preset,
        config=config,
        checkpoint=checkpoint,
    )
    if leads:
        fitted.save(out, overwrite=overwrite)
        log.info("Saved the model as %s.", out)
        checkpoint.unlink(missing_ok=True)
        print(fitted)
