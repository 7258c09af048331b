import re
from pathlib import Path
from typing import Literal

import pydantic
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from climapred import settings
from climapred.errors import SettingsError


class Network(pydantic.BaseModel, extra="forbid"):
    variant: Literal["gsta", "tau"] = "gsta"
    options: dict[str, object] = {}


class Schema(pydantic.BaseModel, extra="forbid"):
    data: str | list[str]
    train: str | None = None
    out: Path | None = None
    epochs: int = pydantic.Field(1, ge=1)
    rate: float = 0.1
    shuffle: bool = True
    network: Network = Network()
    lead: int | str | None = None
    max_time: str | None = None
    names: list[str] = []
    maps: str | Literal[False] | None = None


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "s.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return settings.read(tmp_path / "s.yaml", Schema)

    return load


@pytest.mark.parametrize(
    "text", ["2018", "6h", "12:00", "2019-03-01", "007", "3.10", "1e3", "no", "2018..2020"]
)
def test_a_text_field_gets_what_was_typed(load, text):
    found = load(f"data: [{text}]\ntrain: {text}\nout: {text}")
    assert (found.data, found.train, found.out) == ([text], text, Path(text))


def test_numbers_switches_and_blanks_are_typed(load):
    found = load(
        "data: a\nepochs: 010\nrate: 1e-3\nshuffle: no\ntrain:\nnetwork: {options: {dim: 8, x: true}}"
    )
    assert (found.epochs, found.rate, found.shuffle, found.train) == (10, 0.001, False, None)
    assert found.network.options == {"dim": 8, "x": True}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("network:\n\tvariant: tau", {"network": {"variant": "tau"}}),
        ("network:\n\xa0\xa0variant:\xa0tau", {"network": {"variant": "tau"}}),
        ("epochs:\t3\t# passes\n\t\n", {"epochs": 3}),
        ("network: {Variant: TAU}", {"network": {"variant": "tau"}}),
        ("max-time: 5 min", {"max_time": "5 min"}),
        ("max_time: None", {}),
        ("network:\n  # variant: tau\nnames:\n  # - a", {}),
        ("names: [\u201ca\u201d, \u2018b\u2019, none, no]", {"names": ["a", "b", "none", "no"]}),
        ("maps: yes", {}),
        ("maps: none", {"maps": "none"}),
        ("epochs: 1e3", {"epochs": 1000}),
        ("lead: 72", {"lead": "72"}),  # not 72 steps: as on the command line, it then needs its unit
    ],
)
def test_a_file_as_people_type_it_means_what_they_meant(load, typed, meant):
    assert load(f"data: a\n{typed}") == Schema(data="a", **meant)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    assert load("data: C:\\données\\é.nc\r\nepochs: 3\r\n".encode(encoding)).data == "C:\\données\\é.nc"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: a\nepoch: 3", "line 2: Unknown key 'epoch'. Did you mean 'epochs'?"),
        ("dta: a", "line 1: Unknown key 'dta'. Did you mean 'data'?"),
        ("data: a\nnetwrk:\n  variant: tau", "line 2: Unknown key 'netwrk'. Did you mean 'network'?"),
        ("data: a\nnetwork:\n  varient: tau", "line 3: Unknown key 'varient'. Did you mean 'variant'?"),
        ("data: a\nnetwork:\n  variant: gst", "line 3: Unknown network.variant 'gst'. Did you mean 'gsta'?"),
        ("data: a\nepochs: many", "line 2: epochs is 'many', but must be a whole number."),
        ("data: a\nepochs: true", "line 2: epochs is 'true', but must be a whole number."),
        ("data: a\nepochs: 0", "epochs is 0, but must be greater than or equal to 1."),
        ("data:", "data is empty, but must be text."),
        ("# nothing", "data is missing"),
        ("", "is empty. Check that it was saved."),
        (
            "data: a\nvariant: tau",
            "line 2: Unknown key 'variant' here. Put 'variant', indented, under `network:`",
        ),
        ("data: a\nmax: 5m", "Did you mean 'max_time'?"),
        ("data: a\nmax-time: 5m\nmax_time: 1h", "line 3: 'max_time' is set twice"),
        ('data: "C:\\temp\\new"', "line 1: in double quotes, a backslash"),
        ("data: a\nepochs: 1\nepochs: 2", "line 3: 'epochs' is set twice"),
        ("data: a\n\tepochs: 1", "line 2: this is not YAML"),
        ("network:\n\tvariant: tau\n  options: {}", "Do not mix tabs with spaces"),
        ("data: *.nc", "single quotes"),
        ("data:a", "a space after each colon"),
        ("data: &a [*a]", "nested without end"),
        ("data: " + "[" * 600, "nested without end"),
        ("data: {{ path }}", "a key must be a plain name"),
        (b"data: donn\xe9es", "not UTF-8"),
        ("#" * 1_000_001, "larger than the 1,000,000 bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(SettingsError, match=re.escape(message)):
        load(text)


def test_aliases_cannot_blow_a_small_file_up(load):
    lines = ["a0: &a0 x", *(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(12))]
    with pytest.raises(SettingsError, match="more than 100,000 values"):
        load("\n".join(lines))


def test_a_python_tag_builds_no_object(load):
    assert load("data: !!python/object/apply:builtins.len [abc]").data == ["abc"]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SettingsError, match=r"Cannot read .*gone\.yaml"):
        settings.read(tmp_path / "gone.yaml", Schema)


def test_a_mapping_is_checked_alike_and_left_as_it_was():
    mapping = {"data": [Path("a"), 2018], "train": 2018, "lead": 3}
    found = settings.check(mapping, Schema, "the preset")
    assert (found.data, found.train, found.lead) == (["a", "2018"], "2018", 3)
    assert mapping == {"data": [Path("a"), 2018], "train": 2018, "lead": 3}
    with pytest.raises(SettingsError, match=r"the preset: Unknown key 'trian'\. Did you mean 'train'"):
        settings.check({"data": "a", "trian": 1}, Schema, "the preset")


@given(
    st.text(st.characters(categories="LNP"), min_size=1),
    st.integers(1, 10**9),
    st.floats(allow_nan=False, allow_infinity=False),
)
def test_what_pyyaml_writes_is_read_back(tmp_path_factory, data, epochs, rate):
    path = tmp_path_factory.mktemp("yaml") / "s.yaml"
    path.write_text(yaml.safe_dump({"data": data, "epochs": epochs, "rate": rate}))
    assert settings.read(path, Schema) == Schema(data=data, epochs=epochs, rate=rate)
