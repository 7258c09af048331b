"""`climapred fetch`."""

from climapred.cli.flags import Degrees, Place, Variables


def fetch(
    source: str | None = None,
    /,
    *,
    variables: Variables = None,
    period: str | None = None,
    region: Degrees = None,
    grid: Place | None = None,
    step: str | None = None,
) -> None:
    """Download public data into the cache, and print its path.

    ```sh
    climapred fetch weatherbench2 --var t2m,z500 --period 2010..2020
    climapred fetch weatherbench2 --region 35,70,-10,30 --step 1d
    climapred fetch
    ```

    Parameters
    ----------
    source
        The name of the data. Leave it out for a list.
    variables
        The variables to take, such as t2m,z500. The default is t2m.
    period
        The times to take, such as 2020 or 2010..2020.
    region
        South,north,west,east in degrees, such as 35,70,-10,30.
    grid
        A spacing in degrees, or data whose grid to take.
    step
        A longer time step, such as 6h or 1d.
    """
    from climapred.data import catalogue, sources

    if source is None:
        print("\n".join(f"{name:<20}{entry.about}" for name, entry in catalogue.SOURCES.items()))
    else:
        print(sources.fetch(source, variables, period=period, region=region, grid=grid, step=step))
