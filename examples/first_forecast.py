"""Train on a year of public reanalysis, forecast a month of the next, score it and draw it.

Takes about two minutes, and downloads 8 MB. Pass a path to use a copy of the record instead.
"""

import logging
import sys

import climapred as cp

logging.basicConfig(level="INFO", format="%(message)s")

ds = cp.open(sys.argv[1] if len(sys.argv) > 1 else "ncep-air")
model = cp.train(ds, train="2013", max_time="1m")
forecast = cp.forecast(ds, model, init="2014-01", lead="2d", members=8).compute()

scores = cp.score(forecast, ds)
print(scores["rmse"].sel(variable="air").to_pandas().T)
cp.plot.save(cp.plot.skill(scores), "skill.png")
cp.plot.save(cp.plot.maps(forecast, ds), "maps.png")
