import numpy as np
import pytest

from climapred import StoreError, atomic
from climapred.grid import Grid


def grid(latitude, longitude):
    return Grid(("latitude", "longitude"), np.asarray(latitude, float), np.asarray(longitude, float))


def test_weights_match_weatherbench():
    weights = grid(np.linspace(-87.1875, 87.1875, 32), np.arange(64) * 5.625).weights[:, 0]
    assert weights[[0, 16]] == pytest.approx([0.077044, 1.568274], abs=1e-6)
    assert grid(np.linspace(-90, 90, 121), [0]).weights[0, 0] == pytest.approx(0.005183, abs=1e-6)


def test_a_crop_is_weighted_by_cosine_on_either_kind_of_grid():
    regular = grid(np.arange(40, 61), np.arange(5))
    cosine = np.cos(np.radians(regular.places[0]))
    curvilinear = Grid(("y", "x"), np.arange(21.0), np.arange(5.0), *regular.places)
    for each in (regular, curvilinear):
        np.testing.assert_allclose(each.weights, cosine / cosine.mean(), rtol=1e-3)


def test_only_a_whole_circle_is_periodic():
    assert grid([0], np.arange(0, 360, 2.5)).periodic
    assert not grid([0], np.arange(0, 357.5, 2.5)).periodic


def test_rounding_is_no_difference_but_a_shift_is_named():
    axis = np.arange(10) * 0.1 + 300
    assert grid([1], axis).difference(grid([1], axis.astype("float32"))) is None
    assert "longitude 300 against 300.05" in grid([1], axis).difference(grid([1], axis + 0.05))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (target := tmp_path / "scores.csv").write_text("old")
    with pytest.raises(StoreError, match="No space"), atomic.replacing(target) as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
