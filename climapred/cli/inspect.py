"""`climapred inspect`."""

from typing import Annotated

from cyclopts import Parameter


def inspect(
    *data: Annotated[str, Parameter(required=True)],
    variables: Annotated[list[str] | None, Parameter(name="--var")] = None,
    period: str | None = None,
    full: bool = False,
) -> None:
    """Say what is in the data, and what is wrong with it.

    Example: `climapred inspect era5/ --var t2m`

    Parameters
    ----------
    data
        Files, folders, globs, URLs or a source name.
    variables
        A variable to look at. Repeat it for more. The default is all.
    period
        The times to look at, such as 2013 or 2019-03-01..2019-03-24.
    full
        Read the values even if there are over 10 GB of them, or 200 MB across a network.
    """
    from climapred.data import inspection

    print(inspection.inspect(data[0] if len(data) == 1 else data, variables, period=period, full=full))
