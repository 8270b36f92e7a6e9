"""Smoke-test an installed hintfast with NumPy as its only dependency, outside the checkout."""

import ctypes
import importlib.util
import sys
import tempfile
from pathlib import Path

import numpy as np

import hintfast as hf


def main():
    package_directory = Path(hf.__file__).parent
    assert package_directory.is_relative_to(sys.prefix)
    assert importlib.util.find_spec("sklearn") is None

    X = np.linspace(0, 2, 20).reshape(-1, 1)
    network = hf.Network([1, 8, 1], seed=0)
    learner = hf.Learner(network, seed=0)
    learner.add(hf.Examples(X, np.sin(X[:, 0])))
    learner.add(hf.Oddness())
    learner.run(20_000)
    assert abs(network.predict([[-1.0]])[0] - np.sin(-1)) < 0.1
    assert hf.Committee(seed=0).fit(*hf.parity(2)).converged

    with tempfile.TemporaryDirectory() as output_directory:
        assert "model_predict" in hf.export_c(network, output_directory)[0].read_text()
    assert ctypes.CDLL(Path(hf.get_library_dir(), "libhintfast.so")).hf_version
    for relative_path in (
        "include/hintfast.h",
        "c_api.pxd",
        "kernels.pxd",
        "_kernels/objectives/formulas.pxd",
    ):
        assert (package_directory / relative_path).exists()


if __name__ == "__main__":
    main()
