import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference outputs."""
    if not os.environ.get("CLIMAPRED_TEST_DATA"):
        pytest.skip("CLIMAPRED_TEST_DATA does not name the folder of real data")
    return Path(os.environ["CLIMAPRED_TEST_DATA"]).resolve()


@pytest.fixture(autouse=True)
def _private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("CLIMAPRED_CACHE", str(tmp_path_factory.mktemp("cache")))
