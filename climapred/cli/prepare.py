"""`climapred prepare`."""

from typing import Annotated, Literal

from cyclopts import Parameter

Box = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


def prepare(
    *data: Annotated[str, Parameter(required=True)],
    out: str,
    variables: Annotated[list[str] | None, Parameter(name="--var")] = None,
    period: str | None = None,
    region: Box = None,
    grid: str | None = None,
    step: str | None = None,
    resample: Literal["auto", "sample", "mean", "sum", "min", "max"] = "auto",
    bounds: Box = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> None:
    """Crop, resample, regrid and rechunk data into a training cube, and print its path.

    Example: `climapred prepare era5/ --out cube.zarr --var t2m --region 35,70,-10,30 --grid 1 --step 6h`

    Parameters
    ----------
    data
        Files, folders, globs, URLs or a source name.
    out
        The Zarr folder to write.
    variables
        A variable to keep. Repeat it for more. The default is all.
    period
        The times to keep, such as 2013 or 2019-03-01..2019-03-24.
    region
        South,north,west,east in degrees.
    grid
        A spacing in degrees, or data whose grid to take. The regridding is conservative.
    step
        A multiple of the data's step, such as 6h, 1d or 1mo.
    resample
        How to reach the step. auto adds up precipitation and traffic, averages other fields over a day or
        more, and else samples them.
    bounds
        South,north,west,east of a grid that has no coordinates, whose first row is northernmost.
    overwrite
        Replace an earlier cube, once the new one is complete.
    workers
        Compute on this many new processes.
    scheduler
        Compute on the dask cluster at this address.
    """
    from climapred.data import preparing

    shaping = {"period": period, "region": region, "grid": grid, "step": step, "bounds": bounds}
    source = data[0] if len(data) == 1 else data
    print(
        preparing.prepare(
            source,
            out,
            variables,
            resample=resample,
            overwrite=overwrite,
            workers=workers,
            scheduler=scheduler,
            **shaping,
        )
    )
