import importlib
import re

import pytest

from climapred import cluster, limits, settings
from climapred.nn import predformer
from climapred.plot import curves, fields
from climapred.verification import storage
from pipelines import write_reference
from tests.docs import pages

FORMATS = (pages.ROOT / "docs/formats.md").read_text("utf-8")


def test_the_reference_is_in_step_with_the_code():
    written = write_reference.PAGE.read_text("utf-8")
    assert written == write_reference.page(), "run `python pipelines/write_reference.py`"


def test_every_limit_is_stated():
    stated = FORMATS.partition("## Limits")[2]
    general = [value for name, value in vars(limits).items() if name.isupper()]
    others = [settings.MAX_VALUES, cluster.MAX_WORKERS, curves.MOST_PANELS, fields.MOST_COLUMNS]
    others += [predformer.MOST_TOKENS, storage.MOST_VALUES]
    assert not [limit for limit in general + others if not re.search(rf"(?<![\d,]){limit:,}(?!,?\d)", stated)]


@pytest.mark.parametrize(
    ("row", "module", "version"),
    [
        ("Model", "models.model", lambda found: found.FORMAT.version),
        ("Checkpoint", "training.checkpoints", lambda found: found.FORMAT.version),
        ("Forecast store", "forecasting.schema", lambda found: found.FORMAT),
        ("Training cube", "data.files", lambda found: found.CUBE_VERSION),
        ("Scores", "verification.scoring", lambda found: found.FORMAT_VERSION),
        ("Job status", "forecasting.status", lambda found: found.FORMAT),
        ("Benchmark result", "benchmarks.results", lambda found: found.FORMAT["format_version"]),
    ],
)
def test_every_format_has_its_version_stated(row, module, version):
    stated = re.search(rf"^\| \[?{row}\b.*\| (\d+) \|$", FORMATS, re.M)[1]
    assert int(stated) == version(importlib.import_module(f"climapred.{module}"))


def test_the_files_that_the_architecture_names_exist():
    text = (pages.ROOT / "docs/architecture.md").read_text("utf-8")
    named = re.findall(r"`([\w/]+(?:\.pyi?|/))`", text)
    assert len(named) > 20
    assert not [
        name for name in named if not any((pages.ROOT / top / name).exists() for top in ("", "climapred"))
    ]
