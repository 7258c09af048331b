"""Forecast from every start time of a period, then score the archive. Run it again to resume.

python pipelines/hindcast.py era5/ t2m.safetensors 2020 --lead 5d --workers 4
"""

import logging
from pathlib import Path

import cyclopts

import climapred as cp
from climapred.cluster import engine
from climapred.verification import storage, tables


def hindcast(
    data: str,
    model: Path,
    period: str,
    *,
    lead: str | None = None,
    members: int | None = None,
    out: Path = Path("hindcast.zarr"),
    workers: int | None = None,
    scheduler: str | None = None,
) -> None:
    """Write the forecasts to `out` and their scores beside it."""
    with engine(workers, scheduler):
        cp.write(cp.forecast(data, model, init=period, lead=lead, members=members), out)
        scores = cp.score(out, data)
    storage.write(scores, out.with_suffix(".scores.csv"))
    print(tables.summary(scores))


if __name__ == "__main__":  # dask's workers import this file again
    logging.getLogger("climapred").addHandler(logging.StreamHandler())
    logging.getLogger("climapred").setLevel(logging.INFO)
    try:
        cyclopts.run(hindcast)
    except cp.ClimapredError as error:
        logging.getLogger("climapred").error("Error: %s", error)
        raise SystemExit(error.exit_status) from None
