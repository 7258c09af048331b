import sys

import numpy as np
import pytest
from PIL import Image

import climapred as cp
from tests.benchmarks import layouts


def pixels(ds):
    return np.moveaxis(ds.to_dataarray().values, 0, -1) * 255


def test_a_video_a_folder_of_frames_and_an_array_open_alike(tmp_path):
    frames = layouts.film(12, 16, 24)
    layouts.write_video(tmp_path / "take #1: é.avi", frames)
    layouts.write_pictures(tmp_path / "frames", frames, [f"Frame {n}.PNG" for n in range(1, 13)])
    (tmp_path / "frames" / "notes.txt").write_text("twelve frames")
    (tmp_path / "frames" / "._Frame 1.PNG").write_text("what macOS leaves")
    np.save(tmp_path / "clip.npy", frames)
    listed = sorted(map(str, tmp_path.glob("frames/F*")))
    for source in ("take #1: é.avi", "frames", "frames/F*.PNG", "clip.npy", listed):
        ds = cp.open(source if source is listed else tmp_path / source)
        assert (list(ds), ds.time.values.tolist()) == (["red", "green", "blue"], list(range(12)))
        np.testing.assert_allclose(pixels(ds), frames, atol=1e-4)


def test_a_path_can_ask_for_smaller_grey_frames(tmp_path):
    frames = layouts.film(3, 16, 24)
    layouts.write_video(tmp_path / "a.mkv", frames)
    layouts.write_pictures(tmp_path / "b", frames.repeat(2, 1), ["0.png", "1.png", "2.png"])
    with pytest.raises(cp.DataError, match=r"32 x 24.*16 x 24.*#64x64"):
        cp.open(tmp_path)
    expected = (frames @ [0.299, 0.587, 0.114]).reshape(3, 8, 2, 6, 4).mean((2, 4))
    np.testing.assert_allclose(cp.open(f"{tmp_path}#8x6,grey")["grey"] * 255, [expected] * 2, atol=0.51)


def test_missing_frames_are_a_gap_and_deep_grey_keeps_its_range(tmp_path):
    frames = np.full((5, 4, 4), 65_535, np.uint16)
    layouts.write_pictures(tmp_path, frames, [f"{n:04}.png" for n in (10, 15, 20, 35, 40)])
    ds = cp.open(tmp_path)
    assert ds.time.values.tolist() == [0, 1, 2, 5, 6]
    assert (ds["grey"] == 1).all()


def test_pictures_beside_other_data_are_not_clips(tmp_path):
    np.save(tmp_path / "record.npy", np.ones((3, 4, 5)))
    Image.new("RGB", (8, 8)).save(tmp_path / "map.png")
    assert list(cp.open(tmp_path)) == ["value"]


def test_a_changed_video_is_decoded_again_and_a_bad_one_is_named(tmp_path, monkeypatch):
    path = tmp_path / "clip.mp4"
    for count in (3, 5):
        layouts.write_video(path, layouts.film(count, 16, 16), "mpeg4", "yuv420p")
        assert cp.open(path).sizes["time"] == count
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(cp.DataError, match=r"Cannot read .*clip\.mp4"):
        cp.open(path)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(cp.DataError, match="pip install av"):
        cp.open(path)


def test_clips_of_unlike_lengths_train_forecast_score_and_plot(tmp_path):
    films = [layouts.film(count, 16, 16, count) for count in (9, 12, 10)]
    for number, frames in enumerate(films):
        layouts.write_video(tmp_path / "clips" / f"{number}.avi", frames)
    model = cp.train(tmp_path / "clips", "persistence", history=2, horizon=2)
    forecast = cp.forecast(tmp_path / "clips", model, init=5)
    scores = cp.score(forecast, tmp_path / "clips")
    expected = np.mean([np.square((film[6, ..., 0] / 255) - film[5, ..., 0] / 255) for film in films])
    assert float(scores["mse"].sel(model="forecast", variable="red")[0]) == pytest.approx(expected, rel=1e-4)
    figure = cp.plot.frames(forecast, tmp_path / "clips", sequence=1)
    rows = {ax.get_ylabel(): ax.images[0].get_array() for ax in figure.axes if ax.images}
    np.testing.assert_allclose(rows["Target"], films[1][6] / 255, atol=1e-5)
    np.testing.assert_allclose(rows["Prediction"], films[1][5] / 255, atol=1e-5)
