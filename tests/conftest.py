import logging
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Workers that each took every core would spend their time waiting for each other.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference outputs."""
    if not os.environ.get("CLIMAPRED_TEST_DATA"):
        pytest.skip("CLIMAPRED_TEST_DATA does not name the folder of real data")
    return Path(os.environ["CLIMAPRED_TEST_DATA"]).resolve()


@pytest.fixture(autouse=True)
def _quiet_log():
    """A command leaves its log handler behind, which the next test must not inherit."""
    yield
    log = logging.getLogger("climapred")
    log.handlers.clear()
    log.setLevel(logging.NOTSET)


@pytest.fixture(autouse=True)
def _private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("CLIMAPRED_CACHE", str(tmp_path_factory.mktemp("cache")))
