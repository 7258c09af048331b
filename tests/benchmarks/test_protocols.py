import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.transform import resize

import climapred as cp
from climapred.benchmarks import digits
from climapred.benchmarks.protocols import PROTOCOLS, prepare
from climapred.benchmarks.splits import scan_back
from climapred.data import video
from tests.benchmarks import layouts

# One step of a tiny network: these tests are about the data.
BRIEF = {"network": layouts.TINY | {"patch": 16}, "epochs": 0.001, "precision": "float32"}


@pytest.fixture(autouse=True)
def _few_digit_clips(monkeypatch):
    monkeypatch.setattr(digits, "_STORED", 4)
    monkeypatch.setattr(digits, "_HELD", 2)


def splits_of(name, root, variables=None, horizon=None):
    return prepare(name, root, variables, horizon)[1]


def frame_sum_of_copying(clips, history):
    return (
        np.square(clips[:, history:] - clips[:, history - 1, None]).sum()
        / clips[:, history:, 0].shape[1]
        / len(clips)
    )


def copying(result):
    return result["scores"]["last frame"]["papers"]["mse"]


@pytest.mark.parametrize("name", PROTOCOLS)
def test_missing_files_are_named_with_where_to_get_them(name, tmp_path):
    with pytest.raises(cp.DataError, match=rf"needs {tmp_path}.*https?://"):
        cp.benchmark(name, tmp_path)


@given(st.lists(st.integers(0, 60), unique=True), st.integers(2, 6), st.integers(1, 6))
def test_clips_are_unbroken_and_counted_from_the_end(numbers, length, stride):
    numbers = np.array(sorted(numbers))
    firsts = scan_back(numbers, length, stride)
    possible = [n for n in range(len(numbers) - length + 1) if (np.diff(numbers[n : n + length]) == 1).all()]
    assert set(firsts) <= set(possible)
    assert firsts[-1:] == possible[-1:]
    assert (np.diff(firsts) >= stride).all()
    assert all(any(0 <= first - n < stride for first in firsts) for n in possible)


def test_weatherbench_has_the_papers_numbers_of_windows(tmp_path):
    layouts.weatherbench(tmp_path, {"2m_temperature": "t2m"}, range(2009, 2019), None, (2, 4))
    splits = splits_of("weatherbench", tmp_path)
    assert splits.about["train"].startswith("52,559 windows in 2010-01-01T00:00..2015-12-31")
    assert splits.about["test"].startswith("17,495 windows in 2017-01-01T00:00..2018-12-31")
    assert splits.data.time.values[-1] < np.datetime64("2017")


def test_weatherbench_is_scored_as_cp_score_does_and_unweighted_for_the_papers(tmp_path):
    layouts.weatherbench(tmp_path, {"2m_temperature": "t2m"})
    result = cp.benchmark("weatherbench", tmp_path, **BRIEF | {"network": layouts.TINY})
    assert result["test_windows"] == 60 - 25
    truth = cp.open(tmp_path, period="2017")
    starts = truth.time.values[11 : 11 + 35]
    forecast = cp.forecast(truth, result.model, init=starts, precision="float32").compute()
    ours = result["scores"]["fac-ts"]
    weighted = cp.score(forecast, truth, baselines=[])["rmse"].sel(model="forecast").values.ravel()
    np.testing.assert_allclose(ours["by_lead"]["standard"]["rmse"], weighted, rtol=1e-5)
    errors = forecast["t2m"].values - truth["t2m"].sel(time=forecast["valid_time"]).values
    assert ours["papers"]["mse"] == pytest.approx(np.square(errors).mean(), rel=1e-5)
    with pytest.raises(cp.ModelError, match="overlaps the test period"):
        cp.benchmark("weatherbench", tmp_path, cp.train(tmp_path, "persistence"))


def test_weatherbench_has_other_variables(tmp_path):
    winds = {"10m_u_component_of_wind": "u10", "10m_v_component_of_wind": "v10"}
    aloft = {
        "relative_humidity": "r",
        "temperature": "t",
        "u_component_of_wind": "u",
        "v_component_of_wind": "v",
    }
    layouts.weatherbench(tmp_path, winds, shape=(2, 4))
    layouts.weatherbench(tmp_path, aloft, shape=(2, 4), levels=[150, 500, 850, 1000])
    assert list(splits_of("weatherbench", tmp_path, "uv10").test) == ["u10", "v10"]
    assert list(splits_of("weatherbench", tmp_path, "r").test) == ["r1000"]
    result = cp.benchmark("weatherbench", tmp_path, "persistence", variables="mv")
    assert result["task"].endswith("v500, v850 (4 in, 4 out, 6h apart)")
    squares = [errors["mse"] for errors in result["scores"]["persistence"]["by_variable"].values()]
    assert result.table().loc["persistence", "RMSE"] == pytest.approx(
        np.sqrt(np.reshape(squares, (4, 3)).mean(1)).mean()
    )
    with pytest.raises(cp.SettingsError, match="Did you mean 'tcc'"):
        cp.benchmark("weatherbench", tmp_path, variables="tc")


def test_taxibj_is_scored_in_0_to_1_and_validated_apart(tmp_path):
    arrays = layouts.taxibj(tmp_path)
    result = cp.benchmark("taxibj", tmp_path, "tau", epochs=1, network={"spatial_dim": 2, "temporal_dim": 8})
    clips = (np.concatenate([arrays["X_test"], arrays["Y_test"]], 1) + 1) / 2
    assert copying(result) == pytest.approx(frame_sum_of_copying(clips, 4), rel=1e-5)
    assert [about.split()[0] for about in result["split"].values()] == ["15", "2", "5"]
    core = result.model.core
    assert (core.mean == 0).all() and (core.std == 1).all() and core.low.isinf().all()
    assert result["model"]["recipe"]["loss"] == "tau"


def test_taxinyc_tests_on_four_weeks_beside_the_weekly_average(tmp_path):
    flows = layouts.taxinyc(tmp_path)
    result = cp.benchmark("taxinyc", tmp_path, "persistence")
    assert result["test_windows"] == 4 * 168 - 7
    week = flows[: 2 * 168].reshape(2, 168, 2, 8, 8).mean(0)
    squares = np.square(flows - np.tile(week, (10, 1, 1, 1)))[6 * 168 :]
    scores = result["scores"]["hour-of-week average"]["by_lead"]
    assert scores["standard"]["mse"][0] == pytest.approx(squares[4:-3].mean())
    assert scores["papers"]["mse"][3] == pytest.approx(squares[7:].mean() * 128 / flows[: 2 * 168].max() ** 2)
    assert copying(result) == pytest.approx(result.table().loc["persistence", "MSE"], rel=1e-5)


def test_mmnist_reads_the_standard_test_file_time_first(tmp_path):
    clips = layouts.mmnist(tmp_path).swapaxes(0, 1)[:, :, None] / 255
    result = cp.benchmark("mmnist", tmp_path, **BRIEF)
    assert copying(result) == pytest.approx(frame_sum_of_copying(clips, 10), rel=1e-5)
    assert result.table().loc["all black", "MAE"] == pytest.approx(clips[:, 10:].sum() / 30, rel=1e-5)
    assert result["budget"]["steps"] == 3  # of four clips, for a thousandth of 10,000


def test_mmnist_shares_no_digit_between_its_splits(tmp_path):
    shades = np.ones((28, 28)) * np.arange(1, 41)[:, None, None]  # a digit is known by its shade
    layouts.write_digits(tmp_path / "train-images-idx3-ubyte.gz", np.concatenate([shades[:30]] * 2))
    layouts.write_digits(tmp_path / "t10k-images-idx3-ubyte.gz", shades[20:])
    splits = splits_of("mmnist", tmp_path)
    drawn = splits.keywords["draw"](np.random.default_rng(0), 60)
    parts = (drawn, splits.data["grey"][-2:].values, splits.test["grey"][:24].values)
    train, val, test = (set(np.unique(np.rint(255 * part[:, ::5]))) - {0} for part in parts)
    assert train and val and test
    assert not (train & val or train & test or val & test)
    assert max(train | val) <= 20


def test_kth_takes_openstls_clips_and_recurses(tmp_path):
    takes = [
        (1, "boxing", range(1, 66)),
        (2, "running", [*range(1, 34), *range(40, 70)]),
        (17, "walking", range(5, 57)),
    ]
    layouts.kth(tmp_path, takes)
    result = cp.benchmark("kth", tmp_path, **BRIEF)
    assert list(result["split"].values()) == [
        "2 clips of persons 01 to 01",
        "3 clips of persons 02 to 02",
        "1 clips of persons 17 to 17",
    ]
    red = layouts.film(52, 12, 16, 17)[-30:, ..., 0] / 255
    clips = resize(red, (30, 128, 128), order=1, mode="edge")[None, :, None]
    assert copying(result) == pytest.approx(frame_sum_of_copying(clips, 10), rel=1e-4)
    layouts.kth(tmp_path, [(3, "boxing", range(50))])
    longer = cp.benchmark("kth", tmp_path, result.model, horizon=40)
    assert len(longer["scores"]["fac-ts"]["by_lead"]["papers"]["ssim"]) == 40
    assert longer["model"]["multiply_accumulates"] == 2 * result["model"]["multiply_accumulates"]


def test_kth_reads_the_real_video(shared, tmp_path):
    (tmp_path / "boxing").mkdir()
    for person in (1, 2, 17):
        link = tmp_path / "boxing" / f"person{person:02}_boxing_d1_uncomp.avi"
        link.symlink_to(shared / "data" / "video" / "person01_boxing_d1_uncomp.avi")
    test = splits_of("kth", tmp_path).test["grey"]
    assert test.shape == (12, 30, 128, 128)
    last = list(video.decode(link))[-1][..., 0] / 255
    np.testing.assert_allclose(
        test[-1, -1], resize(last, (128, 128), 1, "edge", anti_aliasing=False), atol=1e-5
    )


def test_human_is_read_as_opencv_would_and_validated_apart_from_the_test(tmp_path):
    layouts.human(tmp_path)
    lines = (tmp_path / "human" / "test.txt").read_text()
    (tmp_path / "human" / "test.txt").write_text(lines.replace("\n", "\r\n\r\n"), "utf-8-sig")
    result = cp.benchmark("human36m", tmp_path, **BRIEF)
    assert result["task"].startswith("blue, green, red (4 in, 4 out")
    assert result["split"]["val"] == "1 clips of its last videos"
    assert result["notes"] == ["1 of the 1 test clips share a picture with a clip of train.txt."]
    assert result.example.truth.shape == (4, 256, 256, 3)
    np.testing.assert_allclose(result.example.truth[0, 96, 48 + 192], [0.98, 0.78, 0.12], atol=0.25)
    (tmp_path / "human" / "images" / "S5_Eating.2_000081.jpg").unlink()
    with pytest.raises(cp.DataError, match=r"needs .*S5_Eating\.2_000081\.jpg\."):
        cp.benchmark("human36m", tmp_path)


def test_kitti_trains_within_drives_and_tests_on_caltechs_cache(tmp_path):
    layouts.kitti(tmp_path)
    (tmp_path / "caltech").mkdir()
    np.save(tmp_path / "caltech" / "data_cache.npy", frames := layouts.film(22, 16, 24, 5))
    np.save(tmp_path / "caltech" / "indices_cache.npy", np.array([11, 0], np.int32))
    result = cp.benchmark("kitti-caltech", tmp_path, **BRIEF)
    assert [about.split()[0] for about in result["split"].values()] == ["2", "1", "2"]
    assert copying(result) == pytest.approx(frame_sum_of_copying(frames.reshape(2, 11, 16, 24, 3) / 255, 10))


def test_caltechs_videos_are_thinned_and_shrunk_as_scikit_image_does(tmp_path):
    kitti = layouts.kitti(tmp_path, hickle=5)
    layouts.write_video(tmp_path / "caltech" / "set06" / "V000.avi", frames := layouts.film(34, 144, 192))
    splits = splits_of("kitti-caltech", tmp_path)
    np.testing.assert_allclose(splits.data["red"][:, 0], kitti[[3, 14, 35], ..., 0] / 255, atol=1e-6)
    expected = resize(frames[32, ..., ::-1], (128, 171), preserve_range=True)[:, 5:165]
    np.testing.assert_allclose(
        255 * splits.test.to_dataarray()[:, 0, -1], np.moveaxis(expected, -1, 0), atol=0.51
    )


def test_kitti_and_caltech_may_come_as_arrays(tmp_path):
    for split, firsts in (("train", [22, 11, 0]), ("test", [4])):
        np.save(tmp_path / f"{split}_data.npy", frames := layouts.film(33, 16, 24) / 255)
        np.save(tmp_path / f"{split}_idx.npy", firsts)
    splits = splits_of("kitti-caltech", tmp_path)
    assert splits.keywords == {"val": "1 clips"}
    np.testing.assert_allclose(splits.test["blue"][0], frames[4:15, ..., 2], atol=1e-6)
    np.save(tmp_path / "test_idx.npy", [30])
    with pytest.raises(cp.DataError, match="33 frames, which its list of clips does not fit"):
        splits_of("kitti-caltech", tmp_path)
