"""Time a network's predictions, Jacobians and full-batch gradients against NumPy and JAX."""

from functools import partial

import numpy as np
import pytest

import hintfast as hf
from bench.baselines import jax_network, numpy_errors, numpy_network
from bench.results import require_at_least
from bench.workloads import SIZES, Workload


def assert_close_in_norm(actual, expected):
    """Compare by norm, since float32 rounding can flip the sign of a ReLU input near zero."""
    actual, expected = np.ravel(actual), np.ravel(expected)
    assert np.linalg.norm(actual - expected) <= 1e-2 * np.linalg.norm(expected)


def compare_with_numpy(compare_times, name, run_hintfast, run_numpy, min_speedup):
    target = require_at_least(min_speedup)
    compare_times(name, run_hintfast, {"NumPy": run_numpy}, target, total_seconds=0.4)


@pytest.mark.parametrize(("size", "min_speedup"), [("small", 1.5), ("wide", 1)])
def test_predict_batch(compare_times, seed, size, min_speedup):
    workload = Workload(*SIZES[size], seed=seed, row_count=10**5)
    X, _ = workload.examples
    run_hintfast = partial(workload.make_network().predict, X)
    baselines = {
        "JAX": jax_network.make_predictor(workload),
        "NumPy": partial(numpy_network.Network(workload).predict_in_blocks, X),
    }
    for run_baseline in baselines.values():
        assert_close_in_norm(run_hintfast(), run_baseline())
    compare_times(
        f"predict, 100,000 rows, {size}",
        run_hintfast,
        baselines,
        require_at_least(min_speedup),
        unit_count=len(X),
        unit="row",
    )


@pytest.mark.parametrize("size", ["tiny", "small"])
def test_predict_one_row(compare_times, seed, size):
    workload = Workload(*SIZES[size], seed=seed, row_count=1)
    X, _ = workload.examples
    run_hintfast = partial(workload.make_network().predict, X)
    run_numpy = partial(numpy_network.Network(workload).predict, X[0])
    assert_close_in_norm(run_hintfast(), run_numpy())
    name = f"predict, one row, {size}"
    compare_with_numpy(compare_times, name, run_hintfast, run_numpy, min_speedup=3)


@pytest.mark.parametrize("row_count", [1, 1000])
@pytest.mark.parametrize("layers", [(16, 64, 64, 1), (64, 128, 128, 5)], ids=str)
def test_jacobian(compare_times, seed, layers, row_count):
    workload = Workload(layers, row_count, "tanh", seed, row_count)
    X, _ = workload.examples
    run_hintfast = partial(workload.make_network().jacobian, X)
    run_numpy = partial(numpy_network.Network(workload).jacobian, X)
    assert_close_in_norm(run_hintfast(), run_numpy())
    name = f"jacobian, {workload}"
    compare_with_numpy(compare_times, name, run_hintfast, run_numpy, min_speedup=1)


@pytest.mark.parametrize("hint_name", ["examples", "monotonicity"])
@pytest.mark.parametrize(("size", "row_count"), [("tiny", 100), ("small", 2000), ("medium", 2000)])
def test_error_and_gradient(compare_times, seed, size, row_count, hint_name):
    workload = Workload(*SIZES[size], seed=seed, row_count=row_count)
    X, y = workload.examples
    pairs = X, numpy_network.shift_first_column(X, 0.5)
    hint, *numpy_arguments = {
        "examples": (hf.Examples(X, y), numpy_errors.examples, [X], [y]),
        "monotonicity": (hf.Monotonicity(pairs=pairs), numpy_errors.monotonicity, pairs),
    }[hint_name]
    run_hintfast = partial(hf.error_and_gradient, workload.make_network(), hint)
    run_numpy = partial(numpy_network.Network(workload).error_and_gradient, *numpy_arguments)
    for actual, expected in zip(run_hintfast(), run_numpy(), strict=True):
        assert_close_in_norm(actual, expected)
    name = f"error_and_gradient, {hint_name}, {row_count:,} rows, {size}"
    compare_with_numpy(compare_times, name, run_hintfast, run_numpy, min_speedup=1)
