"""Write docs/reference.md from the commands' flags and the functions' docstrings.

python pipelines/write_reference.py
"""

import inspect
import re
import textwrap
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import climapred as cp
from climapred.cli import app
from climapred.cluster import engine
from climapred.models.model import Model

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"

_HEAD = """\
# Command and API reference

This page is made from the code by `python pipelines/write_reference.py`. `climapred COMMAND --help` and
`help(cp.NAME)` add examples. A flag and its keyword share a name, in the plural where the flag repeats, and
`--var` is `variables`.

## Exit status and errors
"""
_OTHER_EXITS = "| 130, 143 | `KeyboardInterrupt` | Ctrl-C or SIGTERM stopped the work. |"


def page() -> str:
    return "\n".join([_HEAD, *_errors(), *_commands(), *_functions()]) + "\n"


def _errors() -> Iterator[str]:
    yield from ("| Status | In Python | Meaning |", "|---|---|---|", "| 0 | | Done. |")
    for error in (cp.ClimapredError, *cp.ClimapredError.__subclasses__()):
        if error.__name__ in cp.__all__:
            yield _row(error.exit_status, f"`cp.{error.__name__}`", _summary(error))
    yield _OTHER_EXITS


def _commands() -> Iterator[str]:
    yield "\n## Commands"
    for name in (name for name in app if not name.startswith("-")):
        yield f"\n### climapred {name}\n\n{_summary(app[name].default_command)}\n"
        yield from ("| Flag | Meaning |", "|---|---|")
        for flag in app[name].assemble_argument_collection(parse_docstring=True):
            field = flag.field_info
            label = flag.name if field.kind is field.KEYWORD_ONLY else field.name.upper()
            remarks = [flag.parameter.help]
            if choices := _choices(field.annotation):
                remarks.append(f"One of {', '.join(f'`{choice}`' for choice in choices)}.")
            if field.default is field.empty:
                remarks.append("Required.")
            elif field.default is not None and field.default is not False:
                remarks.append(f"Default: `{field.default}`.")
            yield _row(f"`{label}`", " ".join(map(str, remarks)))


def _functions() -> Iterator[str]:
    def public(module: Any) -> dict[str, Any]:
        found = {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
        return {
            re.sub(r"^climapred(?!\.nn)", "cp", name): item
            for name, item in found.items()
            if callable(item) and not (inspect.isclass(item) and issubclass(item, Exception))
        }

    methods = {f"model.{name}": getattr(Model, name) for name in ("save", "summary")}
    sections = {
        "Functions": public(cp) | {"climapred.cluster.engine": engine} | methods,
        "Pictures": public(cp.plot),
        "Networks": public(cp.nn),
    }
    for title, items in sections.items():
        yield f"\n## {title}"
        for name, item in items.items():
            yield f"\n### {name}\n\n```text\n{_call(name, item)}\n```\n\n{_summary(item)}"
            documented = (inspect.getdoc(item) or "").partition("Parameters\n----------\n")[2]
            if rows := re.findall(r"^(\w.*)\n((?: {4}.*\n?)+)", documented.partition("\n\n")[0], re.M):
                yield "\n| Argument | Meaning |\n|---|---|"
                yield from (_row(re.sub(r"(\w+)", r"`\1`", names), text) for names, text in rows)


def _call(name: str, item: Any) -> str:
    signature = inspect.signature(item)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return textwrap.fill(f"{name}{inspect.Signature(bare)}", 100, subsequent_indent="    ")


def _choices(annotation: Any) -> list[str]:
    inner = typing.get_args(annotation)
    if typing.get_origin(annotation) is typing.Literal:
        return list(inner)
    return [choice for kind in inner for choice in _choices(kind)]


def _summary(item: Any) -> str:
    """A docstring's prose, up to its first section or example."""
    return re.split(r"^(?:\w+\n-+$|```|>>>)", inspect.getdoc(item) or "", flags=re.M)[0].strip()


def _row(*cells: Any) -> str:
    return "| " + " | ".join(" ".join(str(cell).split()).replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
