"""From sums to scores. Every function works alike on the whole sample and on resamples of it."""

from typing import NamedTuple

import numpy as np

from climapred.verification.scorecard import SHARED, Key


class Metric(NamedTuple):
    """`power` is that of the data's unit. `worst` is the score of a forecast with a hole."""

    title: str
    convention: str
    power: int
    low: float = 0.0
    high: float = np.inf
    worst: float = np.inf
    dims: tuple[str, ...] = ()


_EVENT = ("threshold",)
METRICS = {
    "rmse": Metric("RMSE", "root of the area-weighted mean square over all cases (root last)", 1),
    "mse": Metric("MSE", "area-weighted mean of squared errors, per cell and not per frame", 2),
    "mae": Metric("MAE", "area-weighted mean of absolute errors", 1),
    "bias": Metric("Bias", "area-weighted mean of forecast minus truth", 1, -np.inf, worst=np.nan),
    "acc": Metric(
        "ACC", "uncentred correlation of anomalies from the climatology (ratio last)", 0, -1, 1, -1
    ),
    "crps": Metric("CRPS", "fair CRPS, with divisor 2M(M-1); the MAE where there is one member", 1),
    "spread": Metric("Spread", "root of the mean member variance, with divisor M-1", 1, worst=np.nan),
    "spread_skill": Metric("Spread/skill", "spread / sqrt(MSE of the mean - variance/M)", 0, worst=np.nan),
    "rank_histogram": Metric(
        "Rank histogram", "area share of each rank of the truth; ties are shared", 0, 0, 1, np.nan, ("rank",)
    ),
    "brier": Metric("Brier score", "mean of (share of members with the event - event)^2", 0, 0, 1, 1, _EVENT),
    "csi": Metric(
        "CSI", "hits / (hits + misses + false alarms); half the members make a yes", 0, 0, 1, 0, _EVENT
    ),
    "fss": Metric(
        "FSS", "fractions skill score over whole square windows (ratio last)", 0, 0, 1, 0, (*_EVENT, "window")
    ),
    "power": Metric(
        "Zonal power", "one-sided power along rows, mean over members", 2, worst=np.nan, dims=("wavenumber",)
    ),
}
TRUTH = {
    "base_rate": Metric("Base rate", "area share of the truth that has the event", 0, 0, 1, dims=_EVENT),
    "truth_power": METRICS["power"]._replace(title="Zonal power of the truth"),
}
BASELINES = ("persistence", "climatology")
SKILLS = {"skill": "mse", "crps_skill": "crps", "brier_skill": "brier"}
COMPARED = ("rmse", "mse", "mae", "bias", "acc", "crps", "brier", "csi", "fss")


def describe(name: str) -> Metric:
    """What any score is, skills, differences and the ends of intervals included."""
    stem, _, side = name.rpartition("_")
    if side in ("low", "high"):
        of = describe(stem)
        return of._replace(title=f"{of.title}, {side} end of the 95% interval")
    if name in SKILLS:
        of = METRICS[SKILLS[name]]
        return Metric(f"{of.title} skill", f"1 - {of.title} / the baseline's", 0, -np.inf, 1, dims=of.dims)
    if name.endswith("_difference"):
        of = METRICS[name.removesuffix("_difference")]
        reach = of.high - of.low
        convention = "the model's minus the baseline's, on the same cases"
        return Metric(f"{of.title} difference", convention, of.power, -reach, reach, dims=of.dims)
    return (METRICS | TRUTH)[name]


def evaluate(sums: dict[Key, np.ndarray], members: dict[str, int]) -> dict[tuple[str, ...], np.ndarray]:
    """All scores, keyed by `(name,)`, `(name, model)` or `(name, model, baseline)`.

    Every model after the first serves as a baseline.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        shared = _of(sums, SHARED)
        own = {model: _scores(_of(sums, model), shared, members[model]) for model in members}
        scores: dict[tuple[str, ...], np.ndarray] = {}
        if "observed" in shared:
            scores["base_rate",] = shared["observed"] / shared["weight"]
        if "power" in shared:
            scores["truth_power",] = shared["power"] / shared["rows"]
        for model, mine in own.items():
            if max(members.values()) > 1:
                mine.setdefault("crps", mine["mae"])
            scores |= {(name, model): value for name, value in mine.items()}
        for model, mine in own.items():
            for baseline, theirs in list(own.items())[1:]:
                if baseline == model:
                    continue
                for name in (name for name in COMPARED if name in mine):
                    scores[f"{name}_difference", model, baseline] = mine[name] - theirs[name]
                for skill, name in ((skill, name) for skill, name in SKILLS.items() if name in mine):
                    scores[skill, model, baseline] = 1 - mine[name] / theirs[name]
    return scores


def _of(sums: dict[Key, np.ndarray], model: str) -> dict[str, np.ndarray]:
    return {name: value for (owner, name), value in sums.items() if owner == model}


def _scores(own: dict[str, np.ndarray], shared: dict[str, np.ndarray], size: int) -> dict[str, np.ndarray]:
    weight = shared["weight"]
    mse = own["error2"] / weight
    scores = {
        "rmse": np.sqrt(mse),
        "mse": mse,
        "mae": own["absolute"] / weight,
        "bias": own["error"] / weight,
    }
    scores["acc"] = np.full_like(mse, np.nan)
    if "cross" in own:
        # The forecast's anomaly is its error plus the truth's anomaly.
        observed = shared["anomaly2"]
        predicted = own["error2"] + 2 * own["cross"] + observed
        acc = (own["cross"] + observed) / np.sqrt(predicted * observed)
        scores["acc"] = np.where(predicted < 1e-12 * observed, 0, acc.clip(-1, 1))
    if size > 1:
        variance = own["variance"] / weight
        scores["crps"] = own["crps"] / weight
        scores["spread"] = np.sqrt(variance)
        scores["spread_skill"] = np.sqrt(variance / np.maximum(mse - variance / size, 0))
        scores["rank_histogram"] = own["ranks"] / weight
    if "brier" in own:
        scores["brier"] = own["brier"] / weight
        scores["csi"] = own["hits"] / (own["alarms"] + shared["observed"] - own["hits"])
    if "fraction_error2" in own:
        scores["fss"] = 1 - own["fraction_error2"] / (own["model_fraction2"] + shared["fraction2"])
    if "power" in own:
        scores["power"] = own["power"] / shared["rows"]
    holed = own["holes"] > 0
    if holed.any():
        return {
            name: np.where(holed & ~np.isnan(value), METRICS[name].worst, value)
            for name, value in scores.items()
        }
    return scores
