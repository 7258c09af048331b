"""`climapred fetch`."""

from typing import Annotated

from cyclopts import Parameter


def fetch(
    source: str | None = None,
    /,
    *,
    variables: Annotated[list[str] | None, Parameter(name="--var")] = None,
    period: str | None = None,
    region: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    grid: str | None = None,
    step: str | None = None,
) -> None:
    """Download public data into the cache, and print its path.

    Example: `climapred fetch weatherbench2 --var t2m --period 2010..2020`

    Parameters
    ----------
    source
        The name of the data. Leave it out for a list.
    variables
        A variable to take. Repeat it for more. The default is t2m.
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
