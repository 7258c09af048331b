"""`climapred score`."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from climapred.cli.flags import COMMAS, WHOLE, Place, Seed, Variables, Whole
from climapred.errors import SettingsError

log = logging.getLogger(__name__)

USAGE = "FORECAST... --truth DATA... [OPTIONS]"


def score(
    forecast: list[Place],
    /,
    *,
    truth: Annotated[list[Place], Parameter(consume_multiple=True)],
    out: list[Path] | None = None,
    variables: Variables = None,
    baselines: Annotated[
        list[Literal["persistence", "climatology", "none"]] | None, Parameter(name="--baseline"), COMMAS
    ] = None,
    climatology: Place | None = None,
    by: Annotated[list[Literal["region", "season", "month", "hour", "cell"]] | None, COMMAS] = None,
    regions: Annotated[list[str] | None, Parameter(name="--region", allow_leading_hyphen=True)] = None,
    thresholds: Annotated[list[str] | None, Parameter(name="--threshold")] = None,
    windows: Annotated[list[int] | None, Parameter(name="--window"), WHOLE] = None,
    spectra: bool = False,
    seed: Seed = 0,
    workers: Whole = None,
    scheduler: str | None = None,
) -> None:
    """Score forecasts against the truth, beside persistence and climatology.

    ```sh
    climapred score forecast.zarr --truth era5/ --out report.html
    climapred score new=a.zarr old=b.zarr --truth era5/ --by season
    climapred score forecast.zarr --truth era5/ --threshold 't2m<273.15'
    ```

    Parameters
    ----------
    forecast
        A forecast from this or another tool. Give several to compare them; NAME=PATH names one.
    truth
        Observations or analyses on the forecast's grid.
    out
        Where to save the scores: .csv, .json, .nc, or .html for a report. May be repeated.
    variables
        The variables to score, such as t2m,msl. The default is all that the truth has too.
    baselines
        What stands beside the forecast. The default is both.
    climatology
        Normals by day of year and hour, or a long record to fit them to, or `none`. By default they are
        fitted to the truth outside the verified period.
    by
        Split the scores. Season, month and hour are those of the start.
    regions
        A region to score: a name such as europe or tropics, or NAME=S,N,W,E.
    thresholds
        An event for the Brier score, CSI and FSS, in quotes and in the data's units: 't2m<273.15'.
    windows
        The width of an FSS neighbourhood, in cells. The default is 3.
    spectra
        Add zonal power spectra, which show blurring.
    seed
        Decides the resamples behind the intervals.
    workers
        Compute on this many new dask workers.
    scheduler
        Compute on the dask cluster at this address.
    """
    from climapred import cluster
    from climapred.data import opening
    from climapred.verification import scoring, storage, tables

    sources = _named(forecast)
    for path in out or ():
        if path.suffix.lower() not in (*storage.SUFFIXES, ".html"):
            raise SettingsError(f"Cannot write scores to {path}. End the name in .csv, .json, .nc or .html.")
        if path.suffix.lower() == ".html" and "cell" in (by or ()):
            from climapred.plot.page import NOT_BY_CELL

            raise SettingsError(NOT_BY_CELL)
        storage.check_replaceable(path)
    chosen = scoring.BASELINES if baselines is None else [name for name in baselines if name != "none"]
    normals: Any = False if climatology == "none" else climatology
    with cluster.engine(workers, scheduler, device="cpu"):
        observed = opening.open(truth, variables)
        scores = scoring.score(
            sources,
            observed,
            variables=variables,
            baselines=chosen,
            climatology=normals,
            by=by or (),
            regions=regions,
            thresholds=thresholds,
            windows=windows,
            spectra=spectra,
            seed=seed,
        )
        print(tables.summary(scores, verdicts=True))
        for path in out or ():
            if path.suffix.lower() == ".html":
                from climapred.plot import report

                report(scores, path, forecast=next(iter(sources.values())), truth=observed)
            else:
                storage.write(scores, path)
            log.info("Wrote %s.", path)


def _named(arguments: list[str]) -> dict[str, str]:
    """Each forecast under its given name, or else its file's."""
    named: list[tuple[str, str]] = []
    for text in arguments:
        name, _, source = text.partition("=")
        if not source or "/" in name or Path(text).exists():
            name, source = Path(text).stem if len(arguments) > 1 else "forecast", text
            if (
                name in ("persistence", "climatology")
                or [Path(other).stem for other in arguments].count(name) > 1
            ):
                name = text if text != name else f"./{text}"
        named.append((name, source))
    if len(dict(named)) < len(named):
        raise SettingsError("Two forecasts have the same name. Name each: new=a.zarr old=b.zarr.")
    return dict(named)
