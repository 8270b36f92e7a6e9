"""Time `hintfast.kernels` in float32 against NumPy and the pure-Python reference."""

from functools import partial

import numpy as np
import pytest

import hintfast as hf
from bench.baselines import numpy_errors
from bench.results import require_at_least
from bench.timing import TimedCall
from hintfast.reference import errors

# The number of array arguments of each kernel, and the scalar arguments that follow them.
KERNEL_ARGUMENTS = {
    "examples": (2, ()),
    "oddness": (2, ()),
    "invariance": (2, ()),
    "monotonicity": (2, ()),
    "approximation": (1, (0.25, 0.75)),
    "binary": (1, ()),
}
TARGETS_BY_LENGTH = {
    32: [require_at_least(1, "NumPy")],
    10**6: [require_at_least(3, "NumPy"), require_at_least(100, "pure Python")],
}


@pytest.mark.parametrize("kernel", KERNEL_ARGUMENTS)
@pytest.mark.parametrize("length", TARGETS_BY_LENGTH)
def test_kernel(compare_times, seed, kernel, length):
    array_count, scalars = KERNEL_ARGUMENTS[kernel]
    arrays = np.random.default_rng(seed).random((array_count, length), np.float32)
    run_kernel = partial(getattr(hf.kernels, kernel), *arrays, *scalars)
    run_numpy = partial(getattr(numpy_errors, kernel), *arrays, *scalars)
    for actual, expected in zip(run_kernel(), run_numpy(), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-6 / length)

    # Short lists fit in the CPU cache, which favors pure Python.
    list_length = min(length, 10_000)
    lists = [*arrays[:, :list_length].tolist(), *([scalar] * list_length for scalar in scalars)]
    run_python = partial(errors.compute_mean_error, getattr(errors, kernel), *lists)
    compare_times(
        f"kernels.{kernel}, {length:,} values",
        run_kernel,
        {"NumPy": run_numpy, "pure Python": TimedCall(run_python, list_length)},
        *TARGETS_BY_LENGTH[length],
        unit_count=length,
        unit="value",
        total_seconds=0.4,
    )
