"""Measure the import time, the peak memory of training, and scaling with the workload's size."""

import re
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np
import pytest

import hintfast as hf
from bench.results import HINTFAST, Metric, Result, require_at_most
from bench.workloads import SIZES, Workload

MAPPED_ROW_COUNT, MAPPED_COLUMN_COUNT, TEST_ROW_COUNT = 10_000_000, 16, 10_000
IMPORT_PROGRAM = """
import time, numpy
start = time.perf_counter()
import hintfast
print(time.perf_counter() - start)
"""


def test_import_time(record_metric, tmp_path):
    # An installed package has cached bytecode. Here the first of the nine runs writes that cache.
    command = [sys.executable, "-E", "-X", f"pycache_prefix={tmp_path}", "-c", IMPORT_PROGRAM]
    repository_root = Path(__file__).parents[2]
    seconds = median(float(subprocess.check_output(command, cwd=repository_root)) for _ in range(9))
    record_metric("import hintfast, after NumPy", 1e3 * seconds, require_at_most(30), unit="ms")


def read_peak_memory() -> int:
    """Return the peak resident set size in bytes."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def reset_peak_memory() -> int:
    """Reset the peak resident set size to the current one, and return it in bytes."""
    Path("/proc/self/clear_refs").write_text("5")
    return read_peak_memory()


def run_in_subprocess(function, *arguments):
    """Call `function` in a new process, whose heap has no freed blocks that could hide a copy."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure_training_memory(seed: int) -> tuple[float, int]:
    """Return the increase in peak memory over the data size, and a longer run's further bytes."""
    workload = Workload(*SIZES["tiny"], seed=seed, row_count=4_000_000)
    data_bytes = sum(array.nbytes for array in workload.examples)
    initial_peak = reset_peak_memory()
    learner = workload.make_learner()
    learner.run(100_000)
    short_run_peak = read_peak_memory()
    learner.run(1_000_000)
    return (short_run_peak - initial_peak) / data_bytes, read_peak_memory() - short_run_peak


def test_training_memory(record_metric, seed):
    fraction, growth_bytes = run_in_subprocess(measure_training_memory, seed)
    name = "memory to train on 4,000,000 rows, relative to the data size"
    record_metric(name, 100 * fraction, require_at_most(5), unit="%")
    name = "memory growth in ten times the steps"
    record_metric(name, growth_bytes / 1e6, require_at_most(1), unit="MB")


@pytest.fixture(scope="module")
def mapped_directory(tmp_path_factory, pytestconfig):
    """Write X.npy and y.npy in float32. The last `TEST_ROW_COUNT` rows are the test set."""
    directory = tmp_path_factory.mktemp("mapped")
    seed, row_count = pytestconfig.getoption("seed"), MAPPED_ROW_COUNT + TEST_ROW_COUNT
    X, y = Workload((MAPPED_COLUMN_COUNT, 1), 1, seed=seed, row_count=row_count).examples
    np.save(directory / "X.npy", X)
    np.save(directory / "y.npy", y[:, 0])
    del X, y
    yield directory
    for path in directory.iterdir():
        path.unlink()


def train_learner(X, y):
    """Train for one epoch: the steps on the examples sample ``len(X)`` rows in total."""
    learner = hf.Learner(hf.Network(SIZES["small"][0], "relu", seed=0), batch_size=64, seed=0)
    learner.add(hf.Examples(X, y))
    learner.add(hf.Monotonicity(increasing=[0]))
    learner.run(2 * (len(X) // 64))
    return learner.network


def train_regressor(X, y):
    return hf.HintRegressor([hf.Monotonicity(increasing=[0])], random_state=0).fit(X, y)


TRAINING_FUNCTIONS = {"Learner": train_learner, "HintRegressor": train_regressor}


def measure_mapped_training(train_model, directory, row_count):
    """Return the seconds, the peak bytes beyond the mapped pages, and the test error."""
    X, y = (np.load(directory / f"{name}.npy", mmap_mode="r") for name in "Xy")
    train_model(X[:1000], y[:1000])  # triggers the lazy imports
    X[:row_count].sum(), y[:row_count].sum()  # faults the pages in, to exclude them from the peak
    initial_peak, start = reset_peak_memory(), time.perf_counter()
    model = train_model(X[:row_count], y[:row_count])
    seconds, extra_bytes = time.perf_counter() - start, read_peak_memory() - initial_peak
    test_error = np.mean((model.predict(X[-TEST_ROW_COUNT:]) - y[-TEST_ROW_COUNT:]) ** 2)
    return seconds, extra_bytes, test_error


@pytest.mark.parametrize("interface", TRAINING_FUNCTIONS)
def test_memory_mapped_training(results, record_metric, mapped_directory, interface):
    """Each row count is timed once. A copy of X would take 94% of the data size."""
    name = f"{MAPPED_ROW_COUNT:,} memory-mapped rows, {interface}"
    row_counts = {HINTFAST: MAPPED_ROW_COUNT, "a tenth of the rows": MAPPED_ROW_COUNT // 10}
    seconds, extra_bytes, notes = {}, {}, {}
    for label, row_count in row_counts.items():
        seconds[label], extra_bytes[label], test_error = run_in_subprocess(
            measure_mapped_training, TRAINING_FUNCTIONS[interface], mapped_directory, row_count
        )
        notes[label] = (
            f"peak memory +{extra_bytes[label] / 1e6:.1f} MB, test error {test_error:.4f}"
        )
    metrics = [Metric.from_times(seconds, require_at_most(11))]
    results.append(Result(name, metrics, seconds, "fit", notes))
    percentage = 100 * extra_bytes[HINTFAST] / (MAPPED_ROW_COUNT * (MAPPED_COLUMN_COUNT + 1) * 4)
    name = f"{name}: peak memory relative to the data size"
    record_metric(name, percentage, require_at_most(25), unit="%")


def make_training_call(workload):
    return lambda: workload.make_learner().run(300)


def make_prediction_call(workload):
    return partial(workload.make_network().predict, workload.examples[0])


CALL_FACTORIES = {"set up and train": make_training_call, "predict": make_prediction_call}


@pytest.mark.parametrize("operation", CALL_FACTORIES)
def test_time_scales_linearly_with_rows(compare_times, seed, operation):
    large_call, small_call = (
        CALL_FACTORIES[operation](Workload(*SIZES["small"], seed=seed, row_count=row_count))
        for row_count in [10**6, 10**5]
    )
    name = f"ten times the rows, {operation}"
    compare_times(name, large_call, {"100,000 rows": small_call}, require_at_most(11))


def test_time_scales_linearly_with_steps(compare_times, seed):
    """Each call creates a new learner, so that a slowdown late in a run changes the ratio."""
    workload = Workload(*SIZES["tiny"], seed=seed)

    def run_steps(step_count):
        workload.make_learner().run(step_count)

    compare_times(
        "ten times the steps",
        partial(run_steps, 300_000),
        {"30,000 steps": partial(run_steps, 30_000)},
        require_at_most(11),
    )
