"""Time `Learner.run` on the four standard sizes, against baselines and against other settings."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import hintfast as hf
from bench import report
from bench.baselines import numpy_network, python_network, torch_network
from bench.results import HINTFAST, Metric, require_at_least, require_at_most
from bench.speed.training_comparison import JAX_BASELINES, Implementation, compare_training
from bench.workloads import SIZES, Workload

MIN_SPEEDUP_OVER_JAX = {"tiny": 6, "small": 2, "medium": 2, "wide": 2}
MIN_SPEEDUP_OVER_JAX_ON_AVX2 = {"tiny": 1.5, "small": 1.5, "medium": 1, "wide": 1}
MIN_SPEEDUP_OF_TWO_THREADS = {"tiny": 1, "small": 1, "medium": 1.8, "wide": 1.8}
# The steps before the errors are measured. The slowest baseline takes a few seconds for them.
STEP_COUNTS = {"tiny": 6000, "small": 300, "medium": 300, "wide": 96}

# xla_cpu_max_isa does not apply to XLA's two matrix libraries. YNNPACK has no equivalent setting,
# so it is disabled and oneDNN computes the products, which may slow JAX by up to a quarter.
# A processor without AVX-512 needs none of these variables, and gives the fairer comparison.
AVX2_ENVIRONMENT = {
    "HINTFAST_SIMD": "avx2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2 --xla_cpu_experimental_ynn_fusion_type=",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


@pytest.fixture(params=SIZES)
def size(request):
    return request.param


@pytest.fixture
def workload(size, seed):
    return Workload(*SIZES[size], seed=seed)


def compare_with_default_learner(
    compare_times, name, learner, baseline_name, workload, target, **options
):
    """Time `learner` against the learner with the default settings of `workload`."""
    step_count = 3 * workload.estimate_rotation_count()
    return compare_times(
        name,
        partial(learner.run, step_count),
        {baseline_name: partial(workload.make_learner().run, step_count)},
        target,
        unit_count=step_count,
        unit="step",
        **options,
    )


def test_relu(compare_times, pytestconfig, size, workload):
    baselines, targets = dict(JAX_BASELINES), [require_at_least(MIN_SPEEDUP_OVER_JAX[size])]
    if not pytestconfig.getoption("jax_only"):
        baselines["PyTorch"] = Implementation(torch_network.Trainer, is_slow=True)
        baselines["NumPy"] = Implementation(numpy_network.Trainer, is_slow=True)
        if size in ("tiny", "small"):
            baselines["pure Python"] = Implementation(python_network.Trainer, is_slow=True)
            targets.append(require_at_least(2000, "pure Python"))
    compare_training(
        compare_times,
        f"training, {size}",
        workload,
        baselines,
        *targets,
        step_count=STEP_COUNTS[size],
        total_seconds=3,
    )


def test_tanh(compare_times, size, workload):
    compare_training(
        compare_times,
        f"training, {size}, tanh",
        replace(workload, activation="tanh"),
        JAX_BASELINES,
        require_at_least(2 if max(workload.layers) <= 128 else 1.2),
        step_count=STEP_COUNTS[size],
    )


def test_avx2(results, size, seed, tmp_path):
    """Run `test_relu` in a subprocess, because libraries select an instruction set on import."""
    instruction_set = hf.build_info()["simd"]
    if instruction_set not in ("avx512", "avx2"):
        pytest.skip("requires AVX2")
    command = [sys.executable, "-m", "pytest", f"{__file__}::test_relu[{size}]"]
    subprocess.run(
        [*command, "--jax-only", f"--seed={seed}", f"--report={tmp_path}"],
        env=os.environ | (AVX2_ENVIRONMENT if instruction_set == "avx512" else {}),
        cwd=Path(__file__).parents[2],
        check=True,
    )
    (result,) = report.read_json(tmp_path / "bench.json")
    metric = Metric.from_times(result.seconds, require_at_least(MIN_SPEEDUP_OVER_JAX_ON_AVX2[size]))
    results.append(replace(result, name=f"{result.name}, AVX2", metrics=[metric]))


def test_two_threads(compare_times, size, workload):
    name, learner = f"two threads, {size}", workload.make_learner(threads=2)
    target = require_at_least(MIN_SPEEDUP_OF_TWO_THREADS[size])
    compare_with_default_learner(
        compare_times, name, learner, "one thread", workload, target, core_count=2
    )


def test_float64(compare_times, size, workload):
    name, learner = f"float64, {size}", replace(workload, dtype="float64").make_learner()
    target = require_at_most(2.2)
    compare_with_default_learner(compare_times, name, learner, "float32", workload, target)


@pytest.mark.parametrize(
    "schedule",
    [hf.MaximumError(), hf.MaximumWeightedError([1, 10, 100]), hf.AdaptiveMinimization()],
    ids=lambda schedule: type(schedule).__name__,
)
def test_adaptive_schedule(compare_times, seed, schedule):
    workload = Workload(*SIZES["small"], seed=seed)
    name, learner = f"{type(schedule).__name__}, small", workload.make_learner(schedule=schedule)
    result = compare_with_default_learner(
        compare_times, name, learner, "SimpleRotation", workload, require_at_most(1.3)
    )
    # A step on pairs costs more than a step on examples, so the time depends on these fractions.
    visits = learner.run(3000).visits
    result.notes[HINTFAST] = ", ".join(f"{hint} {n / 3000:.0%}" for hint, n in visits.items())
