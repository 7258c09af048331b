"""The manual as data: its pages, their blocks and their links."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("examples/*.ipynb"))

_MARKDOWN = MarkdownIt("commonmark").enable("table")


class Block(NamedTuple):
    """A fenced block. It is `excused` from running by a comment `<!-- not run: REASON -->` above it."""

    language: str
    text: str
    where: str
    excused: bool


def cells(notebook, kind):
    return [cell for cell in json.loads(notebook.read_text("utf-8"))["cells"] if cell["cell_type"] == kind]


def prose(path):
    if path.suffix == ".ipynb":
        return "\n\n".join("".join(cell["source"]) for cell in cells(path, "markdown"))
    return path.read_text("utf-8")


def blocks(text, name):
    tokens = _MARKDOWN.parse(text)
    return [
        Block(token.info, token.content, f"{name}:{token.map[0] + 1}", "<!-- not run:" in before.content)
        for before, token in zip([tokens[0], *tokens], tokens, strict=False)
        if token.type == "fence"
    ]


def links(path):
    inline = (child for token in _MARKDOWN.parse(prose(path)) for child in token.children or ())
    return [target for child in inline if (target := child.attrGet("href") or child.attrGet("src"))]


def anchors(path):
    """The headings' anchors, as GitHub makes them."""
    tokens = _MARKDOWN.parse(prose(path))
    titles = (tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}
