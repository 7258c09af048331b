"""`forecast`: from data and a model to a lazy dataset."""

import logging
import os
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from climapred import cluster, limits
from climapred.data import opening, sizes
from climapred.errors import DataError, ModelError, SettingsError, unknown
from climapred.forecasting import batching, layout, starts
from climapred.forecasting.parcel import Parcel
from climapred.models.forecaster import Forecaster
from climapred.models.matching import inputs_of
from climapred.times import Duration, Step, label, to_numbers
from climapred.variables import listed, short_name

log = logging.getLogger(__name__)


def forecast(
    data: Any,
    model: Forecaster | str | os.PathLike[str] = "predformer",
    *,
    variables: str | Sequence[str] | None = None,
    init: Any = "latest",
    lead: Duration | int | None = None,
    members: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    max_time: Duration | float | None = None,
) -> xr.Dataset:
    """Forecast from `data`. The result is lazy: the model runs when it is computed or written.

    Parameters
    ----------
    data
        Anything that `climapred.open` takes.
    model
        A model, a model file, or a name. A name is fitted on the data up to the first start time.
    variables
        Which of the model's variables to return. All, by default.
    init
        `latest`, a time, a period such as `2020` or `2020-01..2020-03`, or a list of times. A start time is
        that of the last input frame. Starts whose history has a gap or an all-NaN frame are left out.
    lead
        How far ahead: a duration such as `72h`, or a number of steps. The model's horizon, by default.
    members
        The size of an ensemble.
    seed
        Decides the members, and the fit of a named model.
    device, precision
        Where the model runs, and in what precision.
    max_time
        How long a named model may train.

    Returns
    -------
    xarray.Dataset
        Float32 fields on `([sequence], init_time, lead_time, [member], latitude, longitude)`.

    Examples
    --------
    >>> cp.forecast("era5/", "t2m.safetensors", init="2020", lead="3d")
    """
    if members is not None:
        limits.check_count("members", members, limits.MEMBERS)
    if seed < 0:
        raise SettingsError(f"seed is {seed}, but must not be negative.")
    if is_name(model):
        options: dict[str, Any] = {"seed": seed, "max_time": max_time}
        data = opening.open(data, variables)
        model = fit(data, str(model), init, device=device, precision=precision, **options)
    model = resolve(model)
    outputs = outputs_of(model, variables)
    steps = steps_of(model, lead, members)
    each = batching.sample_bytes(model, steps, members)
    smaller = "Ask for a shorter lead, fewer members or variables, or a smaller region"
    sizes.check_memory(batching.COPIES * each, "One start time", smaller)
    observed = inputs_of(model, data)
    chosen = starts.choose(observed, model.task, init)
    _check_axes(observed.time.values[chosen], model.task.step, steps)

    parcel = Parcel(model, device, precision, small=8 * each <= batching.BATCH_BYTES)
    if not cluster.active_client():
        parcel.open()  # a wrong device is refused now, not in mid-computation
    fields = batching.fields(parcel, model, observed, chosen, outputs, (steps, members, seed))
    coords = layout.time_coords(observed.time.values[chosen], model.task.step, steps)
    coords |= layout.member_coords(members) | model.grid.coords
    if "sequence" in observed.dims:
        coords["sequence"] = observed["sequence"].values
    attrs = {
        "Conventions": "CF-1.11",
        "model": model.name,
        "model_identity": model.identity,
        "source": _describe(data, observed),
        "climapred_version": version("climapred"),
        **({"training_period": str(model.record["train"])} if model.record.get("train") else {}),
        **({"validation_period": str(model.record["val"])} if model.record.get("val") else {}),
        **({"seed": int(seed)} if members else {}),
    }
    return xr.Dataset(fields, coords, attrs)


def fit(
    data: Any,
    name: str,
    init: Any = "latest",
    *,
    variables: str | Sequence[str] | None = None,
    **options: Any,
) -> Forecaster:
    """Train the model `name` on the data up to the first start time of `init`, and on nothing later.

    `options` go to `climapred.train`; those that are None keep its defaults.
    """
    from climapred.training.fitting import train

    check_name(name)
    options = {key: value for key, value in options.items() if value is not None}
    names = listed(variables)
    observed = opening.open(data, names and names + listed(options.get("inputs")))
    if "time" not in observed.dims:
        raise DataError("The data has no time axis. A forecast needs a record of several time steps.")
    times = observed.time.values
    if starts.is_latest(init):
        last = starts.last_filled(observed)
        last = len(times) - 1 if last is None else last  # training names what is blank
    else:
        last = int(starts.named(times, init)[0])
    while True:
        log.info("Fitting %s on the data up to %s.", name, label(times[last]))
        try:
            model = train(observed.isel(time=slice(last + 1)), name, variables=names or None, **options)
        except DataError as error:
            if starts.is_latest(init):
                raise
            raise DataError(
                f"{error}\nA model given by name learns only from the data up to the first start time, "
                f"{label(times[last])}. Start later, or give a model file."
            ) from error
        # Only now is the length of the history known. A late gap can push the newest start back.
        first = starts.latest(observed, model.task) if starts.is_latest(init) else None
        if first is None or first >= last:
            return model
        last = first


def check_name(name: str) -> None:
    """Refuse a name that `fit` does not know."""
    from climapred.training.fitting import MODELS

    if name.lower() not in MODELS:
        raise SettingsError(f"{unknown('model', name, MODELS)} Or give the path of a model file.")


def is_name(model: object) -> bool:
    """Whether `model` names a kind of model, as opposed to being one or a file."""
    return isinstance(model, str) and model.replace("-", "_").isidentifier() and not Path(model).is_file()


def resolve(model: Any) -> Forecaster:
    """`model` itself, or the one in that file."""
    if isinstance(model, str | os.PathLike):
        from climapred.models.files import load

        return load(model)
    if not isinstance(model, Forecaster):
        raise ModelError(
            f"The model is a {type(model).__name__}. Give the data first, then a trained model, a model file "
            "or a name such as 'predformer'."
        )
    return model


def outputs_of(model: Forecaster, variables: str | Sequence[str] | None) -> list[str]:
    """The model's names for `variables`."""
    known = model.task.variables
    names = [name if name in known else short_name(name) for name in listed(variables) or known]
    for name in names:
        if name not in known:
            raise ModelError(f"The model does not forecast {name}. {unknown('variable', name, known)}")
    return list(dict.fromkeys(names))


def steps_of(model: Forecaster, lead: Duration | int | None, members: int | None) -> int:
    """The number of steps in `lead`, if the model can make such a forecast."""
    steps = model.task.horizon if lead is None else model.task.step.steps_in(lead)
    limits.check_count(f"The number of {model.task.step} steps in the lead", steps, limits.LEAD_STEPS)
    model.check(steps, members)
    return steps


def _check_axes(times: np.ndarray, step: Step, steps: int) -> None:
    axes = len(times) * steps * (120 if times.dtype.kind == "O" else 24)
    sizes.check_memory(axes, "The forecast's time axes", "Forecast a shorter period at a time")
    # NumPy wraps round silently where dates and durations in nanoseconds run out.
    wrapped = to_numbers(step.shift(times[-1:], steps)) < to_numbers(times[-1:])
    if wrapped or (step.unit == "second" and steps * step.count >= 2**63 // 10**9):
        raise SettingsError(
            f"{steps:,} steps of {step} reach past the dates that NumPy holds. Ask for fewer."
        )


def _describe(data: Any, observed: xr.Dataset) -> str:
    """Where the input came from, without any password or token that a URL holds."""
    source = data if isinstance(data, str | os.PathLike) else observed.encoding.get("source")
    scheme, separator, rest = str(source or observed.attrs.get("source") or "an xarray object").partition(
        "://"
    )
    return scheme + separator + rest.partition("?")[0].rpartition("@")[2]
