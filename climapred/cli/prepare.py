"""`climapred prepare`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from climapred.cli.flags import Degrees, Place, Variables, Whole, source_of


def prepare(
    *data: Annotated[Place, Parameter(required=True)],
    out: Place,
    variables: Variables = None,
    period: str | None = None,
    region: Degrees = None,
    grid: Place | None = None,
    step: str | None = None,
    resample: Literal["auto", "sample", "mean", "sum", "min", "max"] = "auto",
    bounds: Degrees = None,
    overwrite: bool = False,
    workers: Whole = None,
    scheduler: str | None = None,
) -> None:
    """Crop, resample, regrid and rechunk data into a training cube, and print its path.

    ```sh
    climapred prepare era5/ --var t2m --step 1d --out daily.zarr
    climapred prepare era5/ --region 35,70,-10,30 --grid 2.5 --out europe.zarr
    ```

    Parameters
    ----------
    data
        Files, folders, globs, URLs or a source name.
    out
        The Zarr folder to write.
    variables
        The variables to keep, such as t2m,msl. The default is all.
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
    source = source_of(data)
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
