"""Build and run the example extension that cimports hintfast."""

import shutil
import sys

from tests.c.building import EXAMPLES, run

TEST_PROGRAM = """
import numpy as np, curves, hintfast as hf
y = np.linspace(0, 1, 50) + np.random.default_rng(0).normal(0, 0.2, 50)
g = y.copy()
curves.fit_increasing_curve(y, g, 500)
assert curves.compute_monotonicity_error(y) == hf.kernels.monotonicity(y[:-1], y[1:])[0]
assert curves.compute_monotonicity_error(g) < curves.compute_monotonicity_error(y) / 1000
"""


def build_and_run_extension(package_directory, build_directory):
    """Build in `build_directory` against the hintfast in `package_directory`."""
    shutil.copytree(EXAMPLES, build_directory, dirs_exist_ok=True)
    options = {"cwd": build_directory, "PYTHONPATH": package_directory.parent}
    run(sys.executable, "build_curves.py", "build_ext", "--inplace", CFLAGS="-O0", **options)
    run(sys.executable, "-c", TEST_PROGRAM, **options)
