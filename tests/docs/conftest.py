import contextlib
import shutil

import distributed
import pytest

from climapred.benchmarks import digits
from climapred.data import catalogue
from climapred.plot import figures, page
from climapred.training import fitting, options, sizing
from tests.data.conftest import server as server
from tests.docs import stand_ins
from tests.records import TINY


class ThreadWorker(distributed.Worker):
    def __init__(self, *address, env, **options):
        super().__init__(*address, **options)


@pytest.fixture(scope="package", autouse=True)
def _small_budgets():
    """Whatever an example asks for, it trains a tiny network for a step or two, and starts no process."""

    def gather(*sources):
        asked = options.gather(*sources)
        tiny = {key: size for key, size in TINY.get(asked.model, {}).items() if key != "blocks"}
        if asked.network.blocks:
            tiny["blocks"] = {"t": 3, "q": 4}.get((asked.network.variant or "")[:1], 2)
        small = {"epochs": 0.01, "max_time": None, "network": asked.network.model_copy(update=tiny)}
        if asked.model not in TINY:  # a baseline, or a file whose network stays
            del small["network"]
        return asked.model_copy(update=small)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "gather", gather)
        patch.setattr(sizing, "validation_windows", lambda *_: 4)
        patch.setattr(digits, "_STORED", 4)
        patch.setattr(digits, "_HELD", 2)
        patch.setattr(figures, "DPI", 40)
        patch.setattr(page, "MOST_DRAWN", 1)
        patch.setattr(distributed, "Nanny", ThreadWorker)
        yield


@pytest.fixture(scope="package")
def originals(tmp_path_factory, _small_budgets):
    """One folder with a user's inputs, one with results too, and one with a public store."""
    inputs, results, store = (tmp_path_factory.mktemp(name) for name in ("inputs", "results", "store"))
    stand_ins.write_inputs(inputs)
    shutil.copytree(inputs, results, dirs_exist_ok=True)
    with contextlib.chdir(results):
        stand_ins.write_results()
    stand_ins.weatherbench2().to_zarr(store, zarr_format=2)
    return {"inputs": inputs, "results": results, "store": store}


@pytest.fixture
def desk(originals, server, tmp_path, monkeypatch, caplog):
    """`desk(kind)` fills the current folder. Every public host is a server on this machine."""
    served = server.root / catalogue.SOURCES["weatherbench2"].store.partition("://")[2]
    served.parent.mkdir(parents=True)
    served.symlink_to(originals["store"])
    caplog.set_level("WARNING", "climapred")  # and puts back the level that an example changes
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CLIMAPRED_CACHE", str(tmp_path / "cache"))
    return lambda kind: shutil.copytree(originals[kind], tmp_path, dirs_exist_ok=True)
