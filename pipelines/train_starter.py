"""Train the model that `climapred forecast` runs when it is given no data.

python pipelines/train_starter.py air_temperature.nc
"""

import argparse
import logging
from pathlib import Path

import climapred as cp

STARTER = Path(__file__).parents[1] / "climapred" / "presets" / "starter.safetensors"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", help="NCEP's air temperature over North America, 2013 and 2014")
    parser.add_argument("--out", type=Path, default=STARTER)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")

    # The sample is from 2014, which the model must never see.
    record = cp.open(arguments.record, "air", period="2013").rename(air="t2m")
    record["t2m"].attrs = cp.open("sample")["t2m"].attrs
    # Narrower than the default, to keep the file under 3 MB.
    sizes = {"dim": 48, "heads": 3, "head_dim": 16, "hidden": 96, "blocks": 2, "patch": 2}
    model = cp.train(record, epochs=6, network=sizes, recipe={"stem": 24})
    model.save(arguments.out, overwrite=True)
    print(model)


if __name__ == "__main__":
    main()
