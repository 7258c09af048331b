"""Make a global training cube on WeatherBench's 32 x 64 grid, and report on it.

python pipelines/prepare_weatherbench.py --out cube.zarr                   # downloads WeatherBench 2
python pipelines/prepare_weatherbench.py --out cube.zarr --data 5.625deg/  # from your own files
"""

import logging
from typing import Annotated

import cyclopts

import climapred as cp


def main(
    *,
    out: str,
    data: str | None = None,
    variables: Annotated[tuple[str, ...], cyclopts.Parameter(name="--var")] = ("t2m", "z500", "t850", "lsm"),
    period: str = "1979..2018",
    step: str | None = None,
) -> None:
    """Write the cube `out` from `data`, or from WeatherBench 2 by way of the cache."""
    source = data or cp.fetch("weatherbench2", variables, period=period)
    print(cp.inspect(cp.prepare(source, out, variables, period=period, grid=5.625, step=step)))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        cyclopts.run(main)
    except cp.ClimapredError as error:
        raise SystemExit(f"Error: {error}") from error
