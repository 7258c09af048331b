import h5py
import numpy as np
import pytest

import climapred as cp


def save(path, dates, values):
    with h5py.File(path, "w") as file:
        file["date"], file["data"] = np.array(dates, "S"), values
    return path


def flows(count, seed=0):
    return np.random.default_rng(seed).integers(1, 99, (count, 2, 4, 3)).astype(float)


@pytest.mark.parametrize(
    ("name", "slots", "first", "last"),
    [
        ("BJ13_M32x32_T30_InOut.h5", range(1, 49), "00:00", "23:30"),
        ("NYC_M16x8_T60_InOut.h5", range(24), "00:00", "23:00"),
        ("renamed.h5", range(1, 25), "00:00", "23:00"),
        ("renamed.h5", range(48), "00:00", "23:30"),
        ("BJ13_M32x32_T30_InOut.h5", range(3, 9), "01:00", "03:30"),
    ],
)
def test_slots_count_from_zero_or_one(tmp_path, name, slots, first, last):
    values = flows(len(slots))
    ds = cp.open(save(tmp_path / name, [f"20130701{slot:02}" for slot in slots], values))
    assert ds.time.dt.strftime("%d %H:%M").values[[0, -1]].tolist() == [f"01 {first}", f"01 {last}"]
    np.testing.assert_array_equal(ds.to_dataarray().transpose("time", ...), values)


def test_files_out_of_order_join_and_copies_are_settled(tmp_path):
    values = flows(4)
    save(
        tmp_path / "a_T60_.h5",
        [f"20140101{slot:02}" for slot in (3, 1, 0, 2)],
        [*values[[3, 1, 0]], 0 * values[2]],
    )
    save(
        tmp_path / "b_T60_.h5",
        [f"20140101{slot:02}" for slot in range(4)],
        [values[0], 0 * values[1], values[2], values[3] + 1],
    )
    with h5py.File(tmp_path / "BJ_Meteorology.h5", "w") as file:
        file["date"], file["Temperature"] = np.array(["2014010101"], "S"), [3.0]
    values[3] = np.nan
    np.testing.assert_array_equal(cp.open(tmp_path).inflow, values[:, 0])
    assert cp.inspect(tmp_path).usable.tolist() == [True, True, True, False]


def test_bounds_put_the_first_row_in_the_north(tmp_path):
    values = flows(2)
    ds = cp.open(save(tmp_path / "a.h5", ["2014010100", "2014010101"], values), bounds="40,44,-75,-72")
    assert ds.latitude.values.tolist() == [40.5, 41.5, 42.5, 43.5]
    assert ds.longitude.values.tolist() == [285.5, 286.5, 287.5]
    np.testing.assert_array_equal(ds.outflow.sel(latitude=43.5), values[:, 1, 0])


def test_a_bad_date_is_named(tmp_path):
    with pytest.raises(cp.DataError, match="2014133101"):
        cp.open(save(tmp_path / "a.h5", ["2014010100", "2014133101"], flows(2)))


def test_openstl_windows_open_one_split_at_a_time(tmp_path):
    rng = np.random.default_rng(0)
    parts = {
        f"{side}_{split}": rng.uniform(-1, 1, (n, 4, 2, 8, 8))
        for side in "XY"
        for split, n in (("train", 5), ("test", 2))
    }
    np.savez(tmp_path / "dataset.npz", **parts)
    train, test = cp.open(tmp_path), cp.open(f"{tmp_path}/dataset.npz#test")
    assert dict(train.inflow.sizes) == {"sequence": 5, "time": 8, "y": 8, "x": 8}
    np.testing.assert_allclose(test.outflow[:, 4:], (parts["Y_test"][:, :, 1] + 1) / 2, atol=1e-6)
    with pytest.raises(cp.SettingsError, match="train, test"):
        cp.open(f"{tmp_path}/dataset.npz#val")


def test_real_taxi_files_match_a_plain_reading(shared):
    copies = {}
    for path in sorted((shared / "data/traffic").glob("NYC*.h5")):
        with h5py.File(path) as file:
            for date, frame in zip(file["date"][:], file["data"][:, 1], strict=True):
                copies.setdefault(date.decode(), []).append(frame)
    expected = []
    for _, frames in sorted(copies.items()):
        filled = [frame for frame in frames if frame.any()] or frames
        expected.append(
            filled[0] if all((frame == filled[0]).all() for frame in filled) else filled[0] * np.nan
        )
    ds = cp.open(shared / "data/traffic")
    assert ds.time.dt.strftime("%Y%m%d%H").values.tolist() == sorted(copies)
    np.testing.assert_array_equal(ds.outflow, expected)
