"""Run the papers' ablations on one benchmark, and tabulate them. Run it again to resume.

python pipelines/sweep.py taxinyc --data data/ --study variants scramble --seeds 0 1 2 --out sweep/
"""

import argparse
import json
import logging
import sys
from pathlib import Path
from typing import Any

import pandas as pd

import climapred as cp
from climapred import atomic
from climapred.nn.predformer import PATTERNS
from climapred.nn.simvp import VARIANTS
from climapred.training.options import gather

Runs = dict[str, tuple[str, dict[str, Any]]]  # by name: the model, and its changes to the preset's network


def studies(benchmark: str) -> dict[str, Runs]:
    paper = gather(f"{benchmark}-predformer", None, {}).network
    dropout, drop_path, patch = paper.dropout or 0.1, paper.drop_path or 0.1, paper.patch or 4
    both = {"dropout": dropout, "drop_path": drop_path}

    def of(model: str, changes: dict[str, dict[str, Any]]) -> Runs:
        return {name: (model, network) for name, network in changes.items()}

    kernels = {f"kernel-{side}": {"kernels": [side]} for side in (3, 5, 7, 11)}
    return {
        "variants": {name: (name, {}) for name in (*PATTERNS, *VARIANTS)},
        "scramble": {
            "fac-ts": ("fac-ts", {}),
            "fac-st": ("fac-st", {}),
            "fac-st-scrambled": ("fac-st", {"scrambled": True}),
        },
        "patch": of(
            "predformer", {f"patch-{side}": {"patch": side} for side in (patch // 2, patch, 2 * patch)}
        ),
        "depth": of("predformer", {f"blocks-{count}": {"blocks": count} for count in (4, 8, 12, 24)}),
        "layers": of(
            "predformer",
            {"predformer": {}, "mlp": {"feed_forward": "mlp"}, "learned-positions": {"positions": "learned"}},
        ),
        "regularisation": of(
            "predformer",
            {
                "unregularised": {"dropout": 0, "drop_path": 0},
                "dropout": both | {"drop_path": 0},
                "uniform-drop-path": both | {"dropout": 0},
                "dropout-linear-drop-path": both | {"drop_path_schedule": "linear"},
                "dropout-uniform-drop-path": both,
            },
        ),
        "simvp": of(
            "original",
            {
                "original": {},
                "no-spatial-skip": {"spatial_skip": False},
                "no-temporal-skip": {"temporal_skip": False},
                "groups-1": {"groups": 1},
                "groups-4": {"groups": 4},
                "batch-norm": {"norm": "batch"},
            },
        ),
        "kernels": of("original", {"original": {}} | kernels),
    }


def summary(results: dict[tuple[str, int], dict[str, Any]]) -> pd.DataFrame:
    """The papers' scores of each run and baseline: the mean over seeds, and the range of the MSE."""
    rows, baselines = [], {}
    for (run, _), result in results.items():
        own, *others = result["scores"].items()
        baselines |= dict(others)
        cost = {key: result["model"][key] for key in ("parameters", "multiply_accumulates")}
        rows.append({"run": run} | own[1]["papers"] | cost)
    rows += [{"run": name} | scores["papers"] for name, scores in baselines.items()]
    runs = pd.DataFrame(rows).set_index("run").astype(float).groupby("run", sort=False)
    return runs.mean().assign(seeds=runs.size(), mse_low=runs["mse"].min(), mse_high=runs["mse"].max())


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", help="the benchmark")
    parser.add_argument("--data", default="data")
    parser.add_argument("--study", nargs="+", choices=list(studies("mmnist")), default=["variants"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--out", type=Path, default=Path("sweep"), help="a folder for this sweep alone")
    parser.add_argument("--var", dest="variables")
    for flag, kind in {
        "size": str,
        "epochs": float,
        "horizon": int,
        "test-windows": int,
        "config": str,
    }.items():
        parser.add_argument(f"--{flag}", type=kind, help="as for `climapred benchmark`")
    shared = vars(parser.parse_args(arguments))
    chosen, seeds, out = (shared.pop(key) for key in ("study", "seeds", "out"))

    runs = {name: run for study in chosen for name, run in studies(shared["name"])[study].items()}
    own = gather(None, shared["config"], {}).model_dump(exclude_unset=True)
    settings, kept = shared | {"data": None, "config": own}, out / "settings.json"
    if kept.exists() and json.loads(kept.read_text()) != settings and any(out.glob("*.seed*")):
        raise cp.StoreError(f"{out} holds a sweep with other settings, which {kept} gives. Change --out.")
    with atomic.replacing(kept) as scratch:
        scratch.write_text(json.dumps(settings))

    results = {}
    for seed in seeds:
        for name, (model, network) in runs.items():
            path = out / f"{name}.seed{seed}.json"
            if not path.exists():
                logging.info("%s, seed %d", name, seed)
                cp.benchmark(**shared, model=model, network=network or None, seed=seed, out=path)
            results[name, seed] = json.loads(path.read_text())
    table = summary(results)
    with atomic.replacing(out / "summary.csv") as scratch:
        table.to_csv(scratch)
    print(table.to_string(float_format="{:.5g}".format, na_rep="-"))


if __name__ == "__main__":
    logging.basicConfig(level="INFO", format="%(message)s")
    try:
        main()
    except (cp.ClimapredError, KeyboardInterrupt) as stop:
        print(stop, file=sys.stderr)
        sys.exit(getattr(stop, "exit_status", 130))
