import netCDF4
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import climapred as cp
from climapred.data import netcdf3
from tests.records import weather


def values(path):
    with netCDF4.Dataset(path) as file:
        return [item[...].tolist() for item in file.variables.values()]


@given(
    form=st.sampled_from(["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]),
    unlimited=st.booleans(),
    fields=st.lists(
        st.tuples(st.sampled_from(["i1", "i2", "f4", "f8"]), st.booleans()), min_size=1, max_size=3
    ),
    width=st.integers(2, 5),
)
def test_a_file_is_refused_exactly_when_the_library_would_read_other_values(
    tmp_path_factory, form, unlimited, fields, width
):
    path = tmp_path_factory.mktemp("classic") / "a.nc"
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.createDimension("time", None if unlimited else 3)
        file.createDimension("x", width)
        file.history = "x" * width
        for number, (dtype, timed) in enumerate(fields):
            item = file.createVariable("v" * (number + 1), dtype, ("time", "x")[not timed :])
            item.valid = np.arange(width, dtype=dtype)
            item[:] = np.full((3, width)[not timed :], 1.1)  # its last byte is not zero in any type
    whole, expected = path.read_bytes(), values(path)
    for lost in range(5):
        path.write_bytes(whole[: len(whole) - lost])
        if values(path) == expected:
            netcdf3.check_length(str(path))
        else:
            with pytest.raises(cp.DataError, match="cut short"):
                netcdf3.check_length(str(path))


@pytest.mark.parametrize("files", [1, 3])
def test_a_file_that_lacks_one_byte_is_named(tmp_path, files):
    for number in range(files):
        path = tmp_path / f"{number}.nc"
        weather(4, start=f"{2000 + number}").to_netcdf(path, format="NETCDF3_CLASSIC")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(cp.DataError, match=f"{path.name} is cut short"):
        cp.open(tmp_path)
