"""The outcome of a benchmark: as JSON, as a table and as pictures."""

import html
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from climapred import atomic
from climapred.benchmarks.metrics import NAMES
from climapred.models.model import Model

if TYPE_CHECKING:
    from matplotlib.animation import Animation
    from matplotlib.figure import Figure

    from climapred.plot.clips import Clip

FORMAT = {"format": "climapred benchmark", "format_version": 1}
_PUBLISHED = Path(__file__).with_name("published.csv")


@dataclass(frozen=True, repr=False)
class Result:
    """`facts` is what the JSON file holds, and `result["scores"]` looks into it."""

    facts: Mapping[str, Any]
    model: Model
    example: "Clip"

    def __getitem__(self, key: str) -> Any:
        return self.facts[key]

    def table(self, convention: str = "papers") -> pd.DataFrame:
        """The pooled scores of the model and the baselines, in the `papers` or the `standard` convention."""
        rows = {name: scores[convention] for name, scores in self["scores"].items()}
        return pd.DataFrame.from_dict(rows, "index", float).rename(columns=str.upper)

    def figure(self) -> "Figure":
        """The papers' figure of the first test window: input, target, prediction and error."""
        return self.example.figure()

    def animation(self) -> "Animation":
        """The same window in motion."""
        return self.example.animation()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the JSON file."""
        with atomic.replacing(path) as scratch:
            scratch.write_text(json.dumps(self.facts, indent=1, allow_nan=False) + "\n")

    def __repr__(self) -> str:
        model, budget, hardware = self["model"], self["budget"], self["hardware"]
        spent = "none in this run"
        if budget:
            spent = "{epochs:g} epochs, {steps:,} steps of {batch}, {seconds:,.0f} s".format(**budget)
        facts = {
            "benchmark": f"{self['benchmark']}: {self['task']}",
            "model": f"{model['name']} ({model['settings']}), seed {self['seed']}",
            "cost": f"{model['parameters']:,} parameters, {model['multiply_accumulates'] / 1e6:,.1f} M "
            f"multiply-accumulates, {model['sequences_per_second']:,.1f} sequences/s",
            "training": spent,
            "hardware": "{name}, {device}, {threads} threads".format(**hardware),
            **self["split"],
        }
        parts = ["\n".join(f"{name:<10} {fact}" for name, fact in facts.items())]
        for kind, meaning in self["conventions"].items():
            title = "The papers' convention" if kind == "papers" else "The standard convention"
            parts.append(f"{title}: {meaning}\n{_text(self.table(kind))}")
        leads = pd.DataFrame(self["scores"][model["name"]]["by_lead"]["papers"], dtype=float)
        leads.index += 1
        parts.append(f"By lead, in the papers' convention\n{_text(leads.rename(columns=str.upper))}")
        if self["published"]:
            rows = {"{model}, {epochs} epochs ({source})".format(**row): row for row in self["published"]}
            table = pd.DataFrame.from_dict(rows, "index")[list(NAMES)].astype(float).dropna(axis=1, how="all")
            parts.append(
                "Published, not measured here. Their weights were chosen on the test set, and ours are not.\n"
                + table.rename(columns=str.upper).to_string(float_format="{:g}".format, na_rep="-")
            )
        return "\n\n".join(parts + [f"Note: {note}" for note in self["notes"]])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def published(task: str | None) -> list[dict[str, Any]]:
    """The scores that the papers and OpenSTL's model zoo give for a task, in the papers' convention."""
    rows = pd.read_csv(_PUBLISHED)
    return json.loads(rows[rows.pop("task") == task].to_json(orient="records"))


def _text(table: pd.DataFrame) -> str:
    def digits(value: float) -> str:
        return f"{value:,.0f}" if value >= 999.95 else f"{value:#.4g}"

    return table.to_string(float_format=digits, na_rep="-")
