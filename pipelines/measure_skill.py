"""Measure the default recipe on four real records, and what each part of it is worth.

python pipelines/measure_skill.py table DATA      # test periods; five minutes a run, three seeds
python pipelines/measure_skill.py ablation DATA   # validation periods only
python pipelines/measure_skill.py extras DATA     # a 30-second budget, the ensemble, and 10-day forecasts

DATA holds the files that `RECORDS` names. Models and results are kept in --work, so a run resumes.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

import climapred as cp


class Record(NamedTuple):
    path: str
    frames: int
    train: str
    test: str


RECORDS = {
    "ncep": Record("weather/ncep_air_sig995_namerica_6h_2013-2014.zarr", 4, "2013", "2014"),
    "uk": Record("weather/era5_t2m_uk_1h_2019-03.nc", 12, "2019-03-01..2019-03-24", "2019-03-25..2019-03-31"),
    "msl": Record(
        "weather/era5_msl_2025-2026_djf_2.5x2.5.zarr", 4, "2025-12-01..2026-02-10", "2026-02-11..2026-02-28"
    ),
    "taxi": Record("traffic", 4, "..2014-12-03", "2014-12-04..2014-12-31"),
}
TABLE = [
    ("ncep", "predformer"),
    ("ncep", "simvp"),
    ("uk", "predformer"),
    ("msl", "predformer"),
    ("taxi", "predformer"),
]


class Change(NamedTuple):
    """One part taken out, on the record that has most use for it."""

    record: str
    recipe: dict[str, Any] | None = None
    network: dict[str, Any] | None = None
    model: str = "predformer"
    precision: str = "auto"


ABLATIONS = {
    "AdamW, not Muon": Change("ncep", {"optimiser": "adamw", "learning_rate": 0.003}),
    "no convolutions around PredFormer": Change("ncep", {"stem": 0}, {"patch": 3}),
    "no convolutions around SimVP": Change("ncep", {"stem": 0}, model="simvp"),
    "correct persistence": Change("ncep", {"corrects": "persistence"}),
    "no mixing of neighbouring patches": Change("ncep", network={"local": False}),
    "no weight averaging": Change("ncep", {"average": False}),
    "no weight averaging of SimVP": Change("ncep", {"average": False}, model="simvp"),
    "float32": Change("ncep", precision="float32"),
    "no jitter of the patches": Change("msl", {"jitter": False}),
    "no area weights": Change("msl", {"area_weights": False}),
    "no sun or calendar": Change("taxi", {"forcings": False}),
    "no varied windows": Change("uk", {"vary": False}),
}
# The smallest networks, so that each run is long enough to show over-fitting.
SMALL: dict[str, dict[str, Any]] = {
    "predformer": {"dim": 64, "heads": 4, "head_dim": 16, "hidden": 128, "blocks": 4},
    "simvp": {"spatial_dim": 16, "temporal_dim": 32, "temporal_layers": 2},
}
EPOCHS_AND_PATCH = {"ncep": (10, 2), "msl": (8, 4), "uk": (12, 2), "taxi": (2, 1)}


class Bench:
    def __init__(self, data: Path, work: Path) -> None:
        self.data, self.work = data, work

    def model(self, record: str, name: str, label: str, **options: Any) -> Any:
        """The model trained under this label, from the work folder if it is there."""
        path = self.work / f"{record}-{name}-{label}.safetensors"
        if not path.exists():
            source, frames, period, _ = RECORDS[record]
            cp.train(self.data / source, name, history=frames, horizon=frames, train=period, **options).save(
                path
            )
        return cp.load(path)

    def kept(self, key: str, measure: Callable[[], Any]) -> Any:
        path = self.work / f"{key}.json"
        if not path.exists():
            path.write_text(json.dumps(measure()))
        return json.loads(path.read_text())

    def forecast(self, record: str, model: Any, lead: int, every: int = 1, **options: Any) -> tuple[Any, Any]:
        """Forecasts from every window that lies wholly in the test period, and their truth."""
        test = cp.open(self.data / RECORDS[record].path, period=RECORDS[record].test).load()
        starts = test["time"].values[model.task.starts(test["time"].values, ahead=lead)][::every]
        forecast = cp.forecast(test, model, init=starts, lead=lead, **options).compute()
        return forecast.to_array().astype(float), test.sel(time=forecast["valid_time"]).to_array()

    def mse(self, record: str, model: Any, lead: int | None = None, every: int = 1) -> list[float]:
        forecast, truth = self.forecast(record, model, lead or RECORDS[record].frames, every)
        return by_lead((forecast - truth) ** 2).tolist()


def by_lead(values: xr.DataArray) -> np.ndarray:
    """The cosine-weighted mean, worked out here so that it checks the product's own scores."""
    weights = np.cos(np.radians(values["latitude"])) if "latitude" in values.dims else xr.DataArray(1.0)
    return values.weighted(weights).mean([dim for dim in values.dims if dim != "lead_time"]).values


def tested(bench: Bench, record: str, name: str, label: str, **options: Any) -> dict[str, Any]:
    def measure() -> dict[str, Any]:
        model = bench.model(record, name, label, **options)
        return {"mse": bench.mse(record, model), "seconds": model.record["seconds"]}

    return bench.kept(f"{record}-{name}-{label}", measure)


def table(bench: Bench, seeds: int) -> None:
    for seed in range(seeds):
        for record, name in TABLE:
            runs = [tested(bench, record, name, str(each), seed=each) for each in range(seed + 1)]
            errors = np.array([run["mse"] for run in runs])
            others = {
                kind: tested(bench, record, kind, "0") for kind in ("persistence", "climatology", "linear")
            }
            print(
                f"{record} {name}: median {np.median(errors.mean(1)):.5g} of {errors.mean(1).round(3)}",
                f"in {[run['seconds'] for run in runs]} s;",
                f"worst lead {(errors / others['persistence']['mse']).max():.2f} of persistence;",
                *(f"{kind} {np.mean(run['mse']):.5g}" for kind, run in others.items()),
                flush=True,
            )


def validated(bench: Bench, label: str, change: Change, seed: int) -> float:
    epochs, patch = EPOCHS_AND_PATCH[change.record]
    network = SMALL[change.model] | ({"patch": patch} if change.model == "predformer" else {})
    options = {"network": network | (change.network or {}), "recipe": {"stem": 16} | (change.recipe or {})}
    options |= {"epochs": epochs, "seed": seed, "precision": change.precision}
    return bench.model(change.record, change.model, f"{label}-{seed}", **options).record["score"]


def ablation(bench: Bench, seeds: int) -> None:
    for label, change in ABLATIONS.items():
        changed, whole = (
            np.median([validated(bench, name, each, seed) for seed in range(seeds)])
            for name, each in ((label, change), ("whole", Change(change.record, model=change.model)))
        )
        print(
            f"{label}: {change.record} {changed:.4f} against {whole:.4f} ({changed / whole - 1:+.1%})",
            flush=True,
        )


def extras(bench: Bench, seeds: int) -> None:
    quick = [
        tested(bench, "ncep", "predformer", f"quick{seed}", seed=seed, max_time="28s")
        for seed in range(seeds)
    ]
    print("ncep, 28 s:", [(round(np.mean(run["mse"]), 3), run["seconds"]) for run in quick], flush=True)
    for seed in range(seeds):
        model = bench.model("ncep", "predformer", str(seed), seed=seed)
        single, truth = bench.forecast("ncep", model, 4, every=3)
        members, _ = bench.forecast("ncep", model, 4, every=3, members=16)
        ranked = members.copy(data=np.sort(members, members.get_axis_num("member")))
        ranks = xr.DataArray(2 * np.arange(16) - 15, dims="member")
        crps = by_lead(abs(members - truth).mean("member") - (ranks * ranked).sum("member") / (16 * 15))
        variance = by_lead(members.var("member", ddof=1))
        ratio = np.sqrt(variance / (by_lead((members.mean("member") - truth) ** 2) - variance / 16))
        print(
            f"ncep, 16 members: CRPS/MAE {(crps / by_lead(abs(single - truth))).round(3)},",
            f"spread/skill {ratio.round(3)}",
        )
    for record, every in (("ncep", 13), ("msl", 1)):
        default = bench.model(record, "predformer", "0")
        normal = np.array(bench.mse(record, bench.model(record, "climatology", "0"), 40, every))
        path = bench.work / f"{record}-rolled.safetensors"
        if not path.exists():
            data = bench.data / RECORDS[record].path
            cp.train(data, default, train=RECORDS[record].train, lead="10d", max_time="1m").save(path)
        for label, model in (("default", default), ("fine-tuned", cp.load(path))):
            ratio = np.sqrt(bench.mse(record, model, 40, every) / normal)
            print(
                f"{record}, {label}: RMSE/climatology's by day {ratio[3::4].round(2)},",
                f"worst {ratio.max():.3f}",
                flush=True,
            )


def main() -> None:
    parts = {"table": table, "ablation": ablation, "extras": extras}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path("skill"))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    parts[arguments.part](Bench(arguments.data, arguments.work), arguments.seeds)


if __name__ == "__main__":
    main()
