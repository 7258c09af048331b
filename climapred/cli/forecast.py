"""`climapred forecast`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from climapred.cli.flags import Place, Places, Seed, Variables, Whole, source_of

if TYPE_CHECKING:
    import xarray as xr

log = logging.getLogger(__name__)

STARTER = Path(__file__).parents[1] / "presets" / "starter.safetensors"


def forecast(
    *,
    variables: Variables = None,
    data: Places = None,
    model: Place | None = None,
    init: str | None = None,
    lead: str | None = None,
    members: Whole = None,
    seed: Seed = 0,
    max_time: str = "1m",
    device: str = "auto",
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    workers: Whole = None,
    scheduler: str | None = None,
    out: Place = "forecast.zarr",
    overwrite: bool = False,
) -> None:
    """Forecast from gridded data into a Zarr store.

    With no data, a bundled model forecasts a bundled sample. With no model file, one is fitted and saved
    beside the store first. In both cases a map is drawn too.

    ```sh
    climapred forecast --var t2m
    climapred forecast --data era5/ --var t2m --out first.zarr
    climapred forecast --data era5/ --model t2m.safetensors --out now.zarr
    ```

    Parameters
    ----------
    variables
        A variable to forecast; repeat for more. All, by default.
    data
        Files, a folder, a glob, a URL or a source name.
    model
        A model file, or a name: predformer (the default), simvp, linear, climatology or persistence.
        A name is fitted on the data up to the first start time.
    init
        The time of the last input frame: latest (the default), a time, or a period such as 2020.
    lead
        How far ahead, such as 72h. The model's horizon, by default.
    members
        The size of an ensemble.
    seed
        Decides the members, and the fit of a named model.
    max_time
        How long a named model may train.
    device
        cuda, mps or cpu. The fastest present, by default.
    precision
        By default, bfloat16 where the hardware has it.
    workers
        Compute on this many new dask workers.
    scheduler
        Compute on the dask cluster at this address.
    out
        The store. Start times are added to one that the same model made.
    overwrite
        Replace what is there: the same start times, or all of another model's store.
    """
    import xarray as xr

    from climapred import cluster
    from climapred.data import opening
    from climapred.forecasting import companion, rollout, store
    from climapred.times import Step, span

    source: Any = "sample" if data is None else source_of(data)
    chosen = model or ("predformer" if data else str(STARTER))
    if data is None:
        log.info(
            "This is the sample: NCEP's near-surface air temperature, standing in for 2 m. "
            "For your own data, add --data PATH --out NAME.zarr."
        )
    observed = opening.open(source, variables) if data is None or rollout.is_name(chosen) else None
    hardware: dict[str, Any] = {"device": device, "precision": precision}
    if observed is not None and rollout.is_name(chosen):
        if lead is not None and "time" in observed.dims:
            # A slip is refused before the training, not after.
            Step.of(observed["time"].values).steps_in(lead)
        fitting = {"overwrite": overwrite, "seed": seed, "max_time": max_time, **hardware}
        forecaster = companion.model_for(out, observed, source, chosen, init or "latest", **fitting)
    else:
        forecaster = rollout.resolve(chosen)
    if observed is not None and data is None and init is None:
        # The last start that can be verified, at the longest lead that the sample allows.
        last = observed.sizes["time"] - 1 - rollout.steps_of(forecaster, lead, members)
        init = span(observed["time"].values[[max(last, forecaster.task.history - 1)]])

    with cluster.engine(workers, scheduler, device):
        fields = rollout.forecast(
            source if observed is None else observed,
            forecaster,
            variables=variables,
            init=init or "latest",
            lead=lead,
            members=members,
            seed=seed,
            **hardware,
        )
        written = store.write(fields, out, overwrite=overwrite)
    starts, names = fields["init_time"].values, ", ".join(map(str, fields.data_vars))
    done = f"{'Wrote' if written.added else 'Kept'} {out}: {names} from {span(starts)}"
    log.info("%s, %s steps of %s ahead.", done, fields.sizes["lead_time"], forecaster.task.step)
    if observed is not None:
        stored = xr.open_zarr(Path(out).expanduser(), chunks=None).sel(init_time=starts)
        with cluster.engine():
            _show(stored, observed, Path(out).expanduser().with_suffix(".png"), scored=data is None)


def _show(fields: "xr.Dataset", observed: "xr.Dataset", path: Path, *, scored: bool) -> None:
    from climapred import plot

    verifiable = fields["valid_time"].isin(observed["time"]).any()
    plot.save(plot.maps(fields, observed if verifiable else None), path)
    log.info("Drew %s.", path)
    if scored:
        from climapred.verification import scoring, tables

        scores = scoring.score(fields, observed, baselines=["persistence"], climatology=False)
        print(tables.summary(scores, verdicts=False))
