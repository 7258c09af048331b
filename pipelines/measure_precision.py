"""Check on trained models and real data that bfloat16 costs no skill.

python pipelines/measure_precision.py air_temperature.nc

Models are trained on 2013 in each precision and tested on 2014. They are kept in --work, so a run resumes.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import climapred as cp

STARTER = Path(cp.__file__).parent / "presets" / "starter.safetensors"
LEADS = 12
PRECISIONS = ("float32", "bfloat16")
PAPERS = {
    "corrects": "nothing",
    "average": False,
    "optimiser": "adamw",
    "schedule": "one-cycle",
    "learning_rate": 0.003,
    "weight_decay": 0.01,
    "batch": 4,
}
SIMVP = {"spatial_dim": 16, "temporal_layers": 2}
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "PredFormer": ("predformer", {"dim": 96, "heads": 3, "hidden": 192, "blocks": 4}),
    "SimVP Inception": ("simvp", SIMVP | {"variant": "inception", "temporal_dim": 64, "groups": 2}),
    "SimVP gSTA": ("simvp", SIMVP | {"variant": "gsta", "temporal_dim": 64, "mlp_ratio": 4}),
}


def report(label: str, model: Any, test: xr.Dataset) -> None:
    """Compare forecasts in the two precisions, from every seventh start."""
    truth, times = test["air"].values[:, None], test["time"].values
    starts = model.task.starts(times, ahead=LEADS)[::7]
    history, future = np.split(truth[starts[:, None] + model.task.offsets(LEADS)], [model.task.history], 1)
    exact, fast = (model.to(precision=name).predict(history, times[starts], LEADS) for name in PRECISIONS)
    errors = rms(exact - future)
    print(
        f"{label}: RMSE over four leads {errors[:4].mean():.4f} K.",
        f"bfloat16 moves the first lead by {rms(fast - exact)[0]:.4f} K,",
        f"and RMSE at any of {LEADS} leads by at most {np.abs(rms(fast - future) / errors - 1).max():.3%}",
        flush=True,
    )


def rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(values**2, (0, 2, 3, 4), dtype=float))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("record", help="NCEP's air temperature over North America, 2013 and 2014")
    parser.add_argument("--work", type=Path, default=Path("precision"))
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    train, test = (cp.open(arguments.record, "air", period=year).load() for year in ("2013", "2014"))

    report("starter", cp.load(STARTER), test)
    for seed in range(arguments.seeds):
        for label, (name, network) in MODELS.items():
            for precision in PRECISIONS:
                path = arguments.work / f"{label}-{precision}-{arguments.epochs}-{seed}.safetensors"
                if not path.exists():
                    options = {"network": network, "recipe": PAPERS, "precision": precision, "seed": seed}
                    cp.train(train, name, history=4, horizon=4, epochs=arguments.epochs, **options).save(path)
                report(f"{label}, seed {seed}, trained in {precision}", cp.load(path), test)


if __name__ == "__main__":
    main()
