"""`climapred inspect`."""

from typing import Annotated

from cyclopts import Parameter

from climapred.cli.flags import Place, Variables, source_of


def inspect(
    *data: Annotated[Place, Parameter(required=True)],
    variables: Variables = None,
    period: str | None = None,
    full: bool = False,
) -> None:
    """Say what is in the data, and what is wrong with it.

    ```sh
    climapred inspect sample
    climapred inspect era5/ --var t2m --period 2020
    climapred inspect t2m.safetensors
    ```

    Parameters
    ----------
    data
        Files, folders, globs, URLs or a source name. Or a model file, to see what it was trained on.
    variables
        The variables to look at, such as t2m,msl. The default is all.
    period
        The times to look at, such as 2013 or 2019-03-01..2019-03-24.
    full
        Read the values even if there are over 10 GB of them, or 200 MB across a network.
    """
    if len(data) == 1 and data[0].endswith(".safetensors"):
        from climapred.models.files import load

        print(load(data[0]))
        return
    from climapred.data import inspection

    print(inspection.inspect(source_of(data), variables, period=period, full=full))
