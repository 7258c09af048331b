"""TaxiBJ in OpenSTL's windows, and TaxiNYC from its raw files."""

import numpy as np

from climapred.benchmarks.splits import HELD_OUT, Request, Splits, clip_splits, require
from climapred.data import catalogue, opening
from climapred.data.checks import survey
from climapred.data.record import Record
from climapred.data.traffic import FLOWS
from climapred.errors import DataError
from climapred.task import Task
from climapred.times import Step, span, to_numbers

_FOUR_WEEKS = np.timedelta64(28, "D")
_WEEK_SECONDS = 7 * 86_400


def taxibj(request: Request) -> Splits:
    path = request.root if request.root.is_file() else request.folder("taxibj") / "dataset.npz"
    require([path], f"It is in {catalogue.SOURCES['taxibj'].file}, which `climapred fetch taxibj` downloads.")
    windows, test = (opening.open(f"{path}#{split}") for split in ("train", "test"))
    # Neighbouring windows share frames, so those that touch the validation windows are left out.
    count, held = windows.sizes.get("sequence", 1), max(1, round(HELD_OUT * windows.sizes.get("sequence", 1)))
    if (kept := count - held - request.length + 1) < 1 or "sequence" not in test.dims:
        raise DataError(f"{path} has {count} training windows, too few to validate on some. Fetch it again.")
    data = windows.isel(sequence=np.r_[:kept, count - held : count])
    return clip_splits(
        data, held, test, ("of X_train", "at the end of X_train", "of X_test"), published="taxibj"
    )


def taxinyc(request: Request) -> Splits:
    folder = request.folder("taxinyc", "TaxiNYC", "traffic")
    paths = [folder] if folder.is_file() else sorted(folder.glob("NYC*_Taxi_*.h5"))
    require(
        paths or [folder / "NYC14_Taxi_M16x8_T60_InOut.h5"],
        "It and the files of 2010 to 2013 are in https://github.com/UNIMIBInside/Smart-Mobility-Prediction.",
    )
    ds = opening.open(paths, FLOWS).load()
    stamps = ds["time"].values
    tested, held = (stamps > stamps[-1] - count * _FOUR_WEEKS for count in (1, 2))
    if held.all():
        raise DataError(f"The files cover {span(stamps)}, but the last eight weeks are held out. Give more.")
    trained, held = ~held, held & ~tested
    record = Record(ds, FLOWS)
    usable = survey(record).usable
    task = Task(FLOWS, Step.of(stamps), request.history, request.horizon)

    def slot(times: np.ndarray) -> np.ndarray:
        return to_numbers(times) % _WEEK_SECONDS // task.step.count

    values, slots = record.read(np.flatnonzero(trained & usable)), slot(stamps[trained & usable])
    if len(np.unique(slots)) < _WEEK_SECONDS // task.step.count:
        raise DataError(f"Training on {span(stamps[trained])} would not see a whole week. Give more.")
    week = np.stack([values[slots == each].mean(0, dtype=np.float64) for each in np.unique(slots)])

    def weekly(history: np.ndarray, starts: np.ndarray, steps: int) -> np.ndarray:
        return week[slot(task.step.shift(starts[:, None], np.arange(1, steps + 1)))]

    masks = {"train": trained, "val": held, "test": tested}
    periods = {name: span(stamps[mask]) for name, mask in masks.items() if mask.any()}
    if "val" not in periods:
        raise DataError(f"The files have nothing in the four weeks before {periods['test']}, to validate on.")
    return Splits(
        ds.isel(time=slice(int((~tested).sum()))),
        ds.isel(time=tested),
        {name: periods[name] for name in ("train", "val")},
        {
            name: f"{len(task.starts(stamps, mask & usable)):,} windows in {periods[name]}"
            for name, mask in masks.items()
        },
        notes=(
            "TaxiNYC is in neither paper. Their convention scales it as TaxiBJ, by the training maximum.",
        ),
        limits=dict.fromkeys(FLOWS, (0.0, float(values.max()))),
        starts=task.starts(stamps[tested], usable[tested]),
        references={"hour-of-week average": weekly},
    )
