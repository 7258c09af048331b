"""The model that `climapred forecast` fits by itself, and keeps beside the store."""

import dataclasses
import hashlib
import logging
from typing import Any

import xarray as xr

from climapred.errors import StoreError
from climapred.forecasting import rollout, starts, store
from climapred.models import files, tensorfile
from climapred.models.forecaster import Forecaster
from climapred.times import Period

log = logging.getLogger(__name__)


def model_for(
    out: str, observed: xr.Dataset, source: object, name: str, init: str, *, overwrite: bool, **options: Any
) -> Forecaster:
    """Fit and save the model `name`, or load the one that the same request saved before.

    Whatever would keep the result from being saved is refused before training starts.
    """
    rollout.check_name(name)
    with store.ForecastStore(out) as archive:
        taken = archive.read() is not None
    path = archive.path.with_suffix(".safetensors")
    asked = (source, name, list(observed.data_vars), options["seed"], options["max_time"])
    request = hashlib.sha256(repr(asked).encode()).hexdigest()[:16]
    if path.is_file() and not overwrite:
        saved = files.load(path)
        if saved.record.get("request") == request and not _has_seen(saved, observed, init):
            log.info("Using %s, which was fitted to this data before. --overwrite fits it anew.", path)
            return saved
    if taken and not overwrite:
        raise StoreError(
            f"{out} holds the forecasts of another model. Name a new store with --out, "
            "or replace this one with --overwrite."
        )
    tensorfile.check_free(path, overwrite)
    fitted: Any = rollout.fit(observed, name, init, **options)
    fitted = dataclasses.replace(fitted, record={**fitted.record, "request": request})
    fitted.save(path, overwrite=overwrite)
    log.info(
        "%s\nSaved the model as %s. Use it again with --model; `climapred train` trains longer.", fitted, path
    )
    return fitted


def _has_seen(model: Forecaster, observed: xr.Dataset, init: str) -> bool:
    """Whether the model learnt from anything after the first start time."""
    times = observed["time"].values
    first = starts.choose(observed, model.task, init)[0]
    learnt = Period("", Period.parse(model.record["val"] or model.record["train"]).last)
    return bool(learnt.holds(times)[first + 1 :].any()) or not Period(learnt.last).holds(times)[-1]
