import shlex
import shutil
import subprocess
import sys

import pytest

import climapred as cp
from climapred.cli import app, main

HEAVY = {"torch", "xarray", "numpy", "pandas", "dask", "matplotlib", "pydantic", "zarr", "scipy"}


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from climapred.cli import COMMANDS, main\n"
        "for words in ([], *([name] for name in COMMANDS)): main([*words, '--help'])\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "climapred.cli.train" in run.stderr.split()
    assert not HEAVY & set(run.stderr.split())


@pytest.mark.parametrize("name", [name for name in app if not name.startswith("-")])
def test_a_command_shows_an_example_and_explains_every_flag(name, capsys):
    assert main([name, "--help"]) == 0
    assert capsys.readouterr().out.count(f"climapred {name}") > 1
    assert all(flag.parameter.help for flag in app[name].assemble_argument_collection(parse_docstring=True))


def test_the_version_is_the_packages(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"climapred {cp.__version__}\n"


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("train era5/", "For example: climapred train --data era5/"),
        ("train --data era5/ --var t2m u10", "'u10' belongs to no flag"),
        ("score --truth era5/ forecast.zarr", "For example: climapred score forecast.zarr --truth"),
        ("trian", 'Did you mean "train"'),
        ("score f --truth t --by season,hours", '"hours" for --by'),
    ],
)
def test_a_slip_is_answered_with_a_line_that_works(line, advice, capsys):
    assert main(shlex.split(line)) == 2
    assert advice in capsys.readouterr().err


@pytest.mark.parametrize("command", ["score", "plot"])
def test_places_stay_as_typed_and_an_expanded_glob_stays_with_its_flag(command):
    bound = app.parse_args([command, "f.zarr", "--truth", "https://host//a.nc", "none", "2020"])[1]
    assert bound.arguments["truth"] == ["https://host//a.nc", "none", "2020"]


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("tr", "train"),
        ("train --max", "--max-time"),
        ("score f.zarr --by se", "season"),
        *(
            (f"{words} er", "era5")
            for words in ("inspect", "train --data", "forecast --data", "plot --truth")
        ),
    ],
)
def test_bash_completes_commands_flags_choices_and_paths(typed, offered, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "era5").mkdir()
    assert main(["--install-completion", "--shell", "bash"]) == 0
    tab = f"COMP_WORDS=(climapred {typed}); COMP_CWORD={len(typed.split())}; _climapred"
    script = f". ~/.bashrc; {tab}; echo ${{COMPREPLY[@]}}"
    found = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert found.stdout.strip().rstrip("/") == offered


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("score f --truth t --by season,hour --by cell", "by", ["season", "hour", "cell"]),
        ("score f --truth t --window 3,5", "windows", [3, 5]),
        ("plot f --lead '6h, 2d'", "lead", ["6h", "2d"]),
        ("train --data d --epochs 1.5", "epochs", 1.5),
    ],
)
def test_a_value_is_read_as_typed(line, name, value):
    assert app.parse_args(shlex.split(line))[1].arguments[name] == value


def test_a_reader_that_has_gone_causes_no_traceback():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "climapred", "fetch"], **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize("words", ["forecast --members 2.5", "train --history 1.5", "score f --window 3,4.5"])
def test_a_fraction_is_not_rounded(words, capsys):
    assert main([*words.split(), "--truth" if "score" in words else "--data", "d"]) == 2
    assert "whole number" in capsys.readouterr().err
