"""Curves, and the report that gathers them."""

from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import climapred as cp
from climapred.cli import main
from climapred.verification import storage
from tests.records import weather
from tests.verification.forecasts import forecast_of, own

TRUTH = weather(90)
ENSEMBLE = forecast_of(TRUTH, range(60, 85), members=4)
SCORES = cp.score(ENSEMBLE, TRUTH, thresholds=281, spectra=True)


def curves(ax):
    return {line.get_gid(): line.get_xydata() for line in ax.lines}


def test_skill_curves_show_each_model_with_its_interval():
    (ax,) = cp.plot.skill(SCORES, "rmse").axes
    for model in ("forecast", "persistence", "climatology"):
        assert_allclose(curves(ax)[model].T, [[6, 12, 18], own(SCORES, model).rmse])
    band = ax.collections[0].get_paths()[0].vertices
    assert_allclose(np.unique(band[band[:, 0] == 12, 1]), [own(SCORES).rmse_low[1], own(SCORES).rmse_high[1]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Lead time (h)", "RMSE (K)")


def test_the_default_curves_are_those_that_the_scores_have():
    titles = [ax.get_title("left") for ax in cp.plot.skill(SCORES).axes]
    assert titles[:4] == ["t2m: RMSE", "t2m: ACC", "t2m: CRPS", "t2m: Spread/skill"]
    assert titles[-1] == "t2m: FSS, >=281, 3 cells wide"
    with pytest.raises(cp.SettingsError, match="Did you mean 'rmse'"):
        cp.plot.skill(SCORES, "rsme")


def test_scores_by_cell_are_drawn_as_maps():
    figure = cp.plot.skill(cp.score(ENSEMBLE, TRUTH, by="cell", intervals=False), "bias")
    shown = [image for ax in figure.axes for image in ax.images]
    assert len(shown) == 3 * 3
    assert sum(shown[0].get_clim()) == 0


def test_ranks_and_spectra_draw_the_scores():
    last = own(SCORES).isel(lead_time=-1)
    assert_allclose([bar.get_height() for bar in cp.plot.ranks(SCORES).axes[-1].patches], last.rank_histogram)
    assert_allclose(curves(cp.plot.spectra(SCORES).axes[-1])["truth"][:, 1], last.truth_power[1:])
    with pytest.raises(cp.SettingsError, match="need an ensemble"):
        cp.plot.ranks(SCORES.drop_vars("rank_histogram"))


def test_a_plume_shows_the_members_and_the_truth_at_the_nearest_cell():
    (ax,) = cp.plot.plume(ENSEMBLE, TRUTH, at=(44.3, 9.8)).axes
    assert "44°N 10°E" in ax.get_title("left")
    assert [line.get_gid() for line in ax.lines].count("members") == 4
    assert_allclose(curves(ax)["ensemble mean"][:, 1], ENSEMBLE.t2m[-1, :, :, 2, 5].mean("member"))
    assert_allclose(curves(ax)["truth"].T, [[-6, 0, 6, 12, 18], TRUTH.t2m[83:88, 2, 5]])
    with pytest.raises(cp.SettingsError, match="outside the grid"):
        cp.plot.plume(ENSEMBLE, at="10,44")


def test_a_plume_of_the_future_shows_the_past():
    (ax,) = cp.plot.plume(ENSEMBLE.isel(init_time=-1), TRUTH.isel(time=slice(85)), at=(44, 10)).axes
    assert curves(ax)["truth"][:, 0].tolist() == [-6, 0]


def test_training_curves_stand_beside_the_baselines():
    points = [(0, 0.0, None, 1.0), (50, 120.0, 0.5, 0.6), (100, 240.0, 0.3, 0.4)]
    curve = [dict(zip(("step", "seconds", "train", "val"), point, strict=True)) for point in points]
    ax, close = cp.plot.training(SimpleNamespace(record={"curve": curve, "baselines": {"linear": 0.7}})).axes
    assert curves(ax)["validation"].tolist() == [[0, 1], [2, 0.6], [4, 0.4]]
    assert close.get_ylim()[0] > ax.get_ylim()[0] == 0
    assert curves(ax)["training"].tolist() == [[2, 0.5], [4, 0.3]]
    assert (curves(ax)["persistence"][0, 1], curves(ax)["linear"][0, 1]) == (1, 0.7)
    with pytest.raises(cp.ModelError, match="no training curve"):
        cp.plot.training(SimpleNamespace(record={}))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_opens_with_the_verdict_and_keeps_names_as_text(tmp_path):
    name = '<script>alert("x")</script>{{ 7*7 }}'
    forecast, truth = (ds.rename(t2m=name) for ds in (ENSEMBLE.mean("member"), TRUTH))
    scores = cp.score(forecast.assign_attrs(model="<b>bold</b>"), truth)
    cp.plot.report(scores, tmp_path / "r.html", forecast=forecast, truth=truth)
    page = Page(tmp_path / "r.html")
    assert not {"script", "b", "link", "a"} & {tag for tag, _ in page.tags}
    pictures = [attrs for tag, attrs in page.tags if tag == "img"]
    assert [picture["src"][:22] for picture in pictures] == ["data:image/png;base64,"] * 5
    assert all(name in picture["alt"] for picture in pictures)
    order = [name, "The forecast beats persistence at every lead, out to 18 h", "Scorecard", "Curves", "Maps"]
    positions = [page.text.index(words) for words in order]
    assert positions == sorted(positions)
    assert sum(attrs.get("class") == "better" for tag, attrs in page.tags if tag == "td") == 6


def test_the_commands_write_a_report_on_one_start_and_draw_saved_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRUTH.isel(time=slice(58, 64)).to_netcdf("truth.nc")
    ENSEMBLE.isel(init_time=[0], lead_time=[0], member=0).to_netcdf("f.nc")
    assert main(["score", "f.nc", "--truth", "truth.nc", "--out", "r.html"]) == 0
    text = Page(tmp_path / "r.html").text
    assert "No climatology" in text
    assert "No intervals" in text
    storage.write(SCORES, "s.nc")
    assert main(["plot", "s.nc", "--metric", "crps", "--out", "skill.pdf"]) == 0
    assert (tmp_path / "skill.pdf").read_bytes().startswith(b"%PDF")
