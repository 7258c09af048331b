import numpy as np
import pytest
import torch

import climapred as cp
from climapred.data.record import Record
from climapred.training.samples import Shuffled
from climapred.training.variety import Varied
from tests.records import weather


def test_varied_windows_are_new_but_obey_the_records_physics():
    ds = weather(200, (6, 9))
    ds.t2m[:, 0, 0] = np.nan
    model = cp.train(ds, "climatology", history=1, horizon=1)
    record = Record(ds, ["t2m"])
    feed = Shuffled(record, model.task.starts(record.times), model.task.offsets(), torch.device("cpu"))

    def anomalies(source):
        times, values = next(source.epoch(199, [0, 0]))
        normal = model.core.baseline.normal(model.core.clock(times, 1))
        return (model.core.standardise(values) - normal)[:, :, 0].numpy()

    plain, varied = anomalies(feed), anomalies(Varied(feed, model.core))
    np.testing.assert_array_equal(varied, anomalies(Varied(feed, model.core)))
    np.testing.assert_array_equal(np.isnan(varied), np.isnan(plain))
    assert np.nanstd(varied - plain) > 0.5 * np.nanstd(plain)
    west, east = varied[:, 0, 1:, :-1].ravel(), varied[:, 1, 1:, 1:].ravel()
    assert np.polyfit(west, east, 1)[0] == pytest.approx(0.95, abs=0.08)  # the drift that `weather` has
