"""Time training against JAX on random architectures, which the kernels cannot be tuned for."""

from statistics import median

import numpy as np
import pytest

from bench.results import require_at_least
from bench.speed.training_comparison import JAX_BASELINES, compare_training
from bench.workloads import Workload

RESULT_PREFIX = "shape "


def sample_workload(seed: int, shape_index: int) -> Workload:
    """Sample 1 to 4 hidden layers, widths from 3 to 600, and a batch size from 1 to 1,000.

    Sizes are log-uniform. A width exceeds 128 if and only if `shape_index` is odd.
    """
    rng = np.random.default_rng([seed, shape_index])

    def sample_size(low, high):
        return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))

    is_wide = shape_index % 2
    widths = [sample_size(3, 600 if is_wide else 128) for _ in range(1 + rng.integers(1, 5))]
    if is_wide:
        widths[rng.integers(len(widths))] = sample_size(129, 600)
    output_count = int(rng.choice([1, 1, 1, 2, 3, 5, 10]))
    activation = ["relu", "tanh", "silu"][shape_index % 3]
    return Workload((*widths, output_count), sample_size(1, 1000), activation, seed)


def pytest_generate_tests(metafunc):
    if "shape_index" in metafunc.fixturenames:
        metafunc.parametrize("shape_index", range(metafunc.config.getoption("shapes")))


def test_random_shape(compare_times, seed, shape_index):
    workload = sample_workload(seed, shape_index)
    min_speedup = 2 if max(workload.layers) <= 128 and workload.batch_size >= 20 else 1.2
    compare_training(
        compare_times,
        f"{RESULT_PREFIX}{shape_index}: {workload}",
        workload,
        JAX_BASELINES,
        require_at_least(min_speedup),
        step_count=6 * workload.estimate_rotation_count(),
        total_seconds=0.7,
        show_in_chart=False,
    )


def test_median_and_minimum_speedup(results, record_metric, seed):
    speedups = [
        result.metrics[0].value for result in results if result.name.startswith(RESULT_PREFIX)
    ]
    if not speedups:
        pytest.skip("test_random_shape did not run")
    name = f"speedup over JAX on {len(speedups)} random shapes, seed {seed}"
    record_metric(f"{name}: median", median(speedups), require_at_least(2))
    record_metric(f"{name}: minimum", min(speedups), require_at_least(1.2))
