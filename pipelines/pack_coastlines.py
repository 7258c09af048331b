"""Pack Natural Earth's coastlines and borders into the package, so that maps need no download.

    python pipelines/pack_coastlines.py FOLDER_OF_SHAPEFILES

Made with Natural Earth (naturalearthdata.com), which is in the public domain.
"""

import argparse
from pathlib import Path

import numpy as np
import shapefile

from climapred.plot import outlines

SHAPEFILES = {
    "coast_110m": "ne_110m_coastline",
    "coast_50m": "ne_50m_coastline",
    "borders_50m": "ne_50m_admin_0_boundary_lines_land",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    packed = {}
    for name, stem in SHAPEFILES.items():
        with shapefile.Reader(folder / stem) as reader:
            lines = [line for s in reader.shapes() for line in np.split(np.array(s.points), s.parts[1:])]
        packed[name] = outlines.pack(lines)
    np.savez_compressed(outlines.FILE, **packed)
    print(f"{outlines.FILE}: {outlines.FILE.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
