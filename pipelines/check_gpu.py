"""Run the GPU tests, then the benchmark. Needs this checkout, torch and einops.

python pipelines/check_gpu.py [--out speed.json]

Options go to measure_speed.py. The test of `train` and `forecast` runs too if climapred is installed.
"""

import sys
import unittest
from pathlib import Path

import measure_speed
import torch

if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no CUDA device. On a CPU, run pipelines/measure_speed.py.")
    tests = unittest.defaultTestLoader.discover(
        str(Path(__file__).parents[1] / "tests" / "nn"), "test_gpu.py"
    )
    passed = unittest.TextTestRunner(verbosity=2).run(tests).wasSuccessful()
    measure_speed.main(["--rounds", "5", *sys.argv[1:]])
    sys.exit(0 if passed else "The GPU tests failed, so the timings above count for nothing.")
