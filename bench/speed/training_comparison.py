"""Time hintfast and the baselines on a training workload, and report their final errors."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

import hintfast as hf
from bench.baselines import jax_network, numpy_errors, numpy_network
from bench.results import HINTFAST, Result, Target
from bench.speed.peak_throughput import measure_peak_throughput
from bench.timing import TimedCall
from bench.workloads import Workload


class Trainer(Protocol):
    def run_rotations(self) -> None:
        """Train for the `rotation_count` rotations that were passed to the constructor."""

    def get_parameters(self) -> np.ndarray:
        """Return the weights and biases in hintfast's order."""


class Implementation(NamedTuple):
    """A trainer's constructor. If `is_slow`, a timed call runs a single rotation."""

    create_trainer: Callable[[Workload, int], Trainer]
    is_slow: bool = False


JAX_BASELINES = {
    f"JAX ({name})": Implementation(partial(jax_network.Trainer, **layout))
    for name, layout in jax_network.LAYOUTS.items()
}


class HintfastTrainer:
    def __init__(self, workload: Workload, rotation_count: int) -> None:
        self.learner, self.step_count = workload.make_learner(), 3 * rotation_count

    def run_rotations(self) -> None:
        self.learner.run(self.step_count)

    def get_parameters(self) -> np.ndarray:
        return self.learner.network.parameters


def describe_errors(workload: Workload, parameters: np.ndarray) -> str:
    """Format the three hints' errors, from the same code and points for every implementation."""
    network = numpy_network.Network(workload)
    network.parameters[:] = parameters
    X, y = (array[:2000] for array in workload.examples)
    g = network.predict(X)
    X_shifted = numpy_network.shift_first_column(X, np.linspace(0, 1, len(X)))
    errors = {
        "examples": numpy_errors.examples(g, y),
        "oddness": numpy_errors.oddness(g, network.predict(-X)),
        "monotonicity": numpy_errors.monotonicity(g, network.predict(X_shifted)),
    }
    return ", ".join(f"{name} {error:.1e}" for name, (error, *_) in errors.items())


def compare_training(
    compare_times,
    name: str,
    workload: Workload,
    baselines: dict[str, Implementation],
    *targets: Target,
    step_count: int,
    **options,
) -> Result:
    """Train each implementation for about `step_count` steps, record its errors, then time it.

    All start from the same parameters. The errors are measured before the timing, during which
    faster implementations run more steps.
    """
    rotations_per_call = min(workload.estimate_rotation_count(), step_count // 3)
    total_rotations = rotations_per_call * max(1, round(step_count / (3 * rotations_per_call)))
    implementations = {HINTFAST: Implementation(HintfastTrainer)} | baselines
    calls, errors = {}, {}
    for label, (create_trainer, is_slow) in implementations.items():
        rotation_count = 1 if is_slow else rotations_per_call
        trainer = create_trainer(workload, rotation_count)
        for _ in range(total_rotations // rotation_count):
            trainer.run_rotations()
        calls[label] = TimedCall(trainer.run_rotations, 3 * rotation_count)
        errors[label] = describe_errors(workload, trainer.get_parameters())
    result = compare_times(name, calls.pop(HINTFAST), calls, *targets, unit="step", **options)
    peak_throughput = measure_peak_throughput()
    for label, seconds in result.seconds.items():
        utilization = workload.multiply_adds_per_step / seconds / peak_throughput
        result.notes[label] = (
            f"{utilization:4.0%} of peak; after {3 * total_rotations} steps: {errors[label]}"
        )
    result.footnote = (
        f"Peak throughput: {peak_throughput / 1e9:.0f} billion float32 multiply-adds per second"
        f" on one core, with {hf.build_info()['simd']}. The percentages count the matrix products"
        " of standard backpropagation, so an implementation that skips work can exceed 100%."
    )
    return result
