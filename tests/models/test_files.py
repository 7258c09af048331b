import json
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch

import climapred as cp
from tests.records import TINY, weather


@pytest.fixture(scope="module")
def ds():
    return weather(80)


@pytest.fixture
def saved(ds, tmp_path):
    cp.train(ds, "linear").save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def rewrite(path, **changes):
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata()
    tensors = {name: tensor.clone() for name, tensor in safetensors.torch.load_file(path).items()}
    safetensors.torch.save_file(
        tensors, path, metadata | {key: change(metadata[key]) for key, change in changes.items()}
    )


@pytest.mark.parametrize("name", ["persistence", "climatology", "linear", "predformer", "simvp"])
def test_a_model_comes_back_whole_from_a_file_and_from_a_pickle(ds, tmp_path, name):
    model = cp.train(ds, name, epochs=1, network=TINY.get(name))
    model.save(tmp_path / "model.safetensors")
    expected = cp.forecast(ds, model, lead=6).t2m.values
    for again in (cp.load(tmp_path / "model.safetensors"), pickle.loads(pickle.dumps(model))):
        assert (again.identity, again.task, again.record) == (model.identity, model.task, model.record)
        np.testing.assert_array_equal(cp.forecast(ds, again, lead=6).t2m, expected)


def test_a_model_is_never_overwritten_unasked(ds, saved):
    other = cp.train(ds, "persistence")
    with pytest.raises(cp.StoreError, match="--overwrite"):
        other.save(saved)
    assert cp.load(saved).name == "linear"
    other.save(saved, overwrite=True)
    assert cp.load(saved).name == "persistence"


def test_a_newer_format_is_refused_by_name(saved):
    rewrite(saved, format_version=lambda _: "99")
    with pytest.raises(cp.ModelError, match=r"format 99.*Upgrade"):
        cp.load(saved)


def test_damage_is_named(saved):
    def longer(text):
        description = json.loads(text)
        description["task"]["history"] += 1
        return json.dumps(description)

    rewrite(saved, description=longer)
    with pytest.raises(cp.ModelError, match="do not fit together"):
        cp.load(saved)
    saved.write_bytes(saved.read_bytes()[:-100])
    with pytest.raises(cp.ModelError, match="damaged"):
        cp.load(saved)


def test_a_pickle_is_refused_and_not_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save(Marker(), tmp_path / "model.pth")
    with pytest.raises(cp.ModelError, match="no climapred model"):
        cp.load(tmp_path / "model.pth")
    assert not (tmp_path / "ran").exists()


def test_the_notebook_summary_keeps_names_as_text(ds):
    page = cp.train(ds.rename(t2m="<b>x"), "linear")._repr_html_()
    assert "&lt;b&gt;x" in page
    assert "of persistence" in page
