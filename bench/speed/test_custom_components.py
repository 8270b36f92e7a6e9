"""Time training with custom hints, schedules, optimizers, domains and symmetries against NumPy."""

from functools import partial

import numpy as np
import pytest

import hintfast as hf
from bench.baselines import numpy_errors, numpy_network
from bench.results import require_at_least
from bench.workloads import SIZES, Workload

STEP_COUNT = 120


class Evenness(hf.Hint):
    def sample(self, n, rng, X):
        x = X.take(rng.integers(len(X), size=n), axis=0)
        return x, -x

    def error(self, g, g2):
        return numpy_errors.invariance(g, g2)


class RoundRobinSchedule:
    def choose(self, step, errors):
        return step % len(errors)


class NumpyTrainer:
    """A NumPy training loop that alternates between the examples and one other hint.

    Each ``sample_*`` method returns the arguments of `error_and_gradient` for one batch.
    """

    def __init__(self, workload: Workload) -> None:
        self.network = numpy_network.Network(workload)
        self.X, self.y = workload.examples
        self.batch_size = workload.batch_size
        self.rng = np.random.default_rng(workload.seed)
        self.column_permutation = np.array([1, 0, *range(2, workload.layers[0])])
        self.optimizer, self.schedule = numpy_network.Adam(), RoundRobinSchedule()
        self.custom_hint = Evenness()

    def sample_row_indices(self):
        return self.rng.integers(len(self.X), size=self.batch_size)

    def sample_examples(self):
        indices = self.sample_row_indices()
        return numpy_errors.examples, [self.X.take(indices, axis=0)], [self.y.take(indices, axis=0)]

    def sample_oddness(self):
        x = self.X.take(self.sample_row_indices(), axis=0)
        return numpy_errors.oddness, [x, -x]

    def sample_evenness(self):
        return self.custom_hint.error, self.custom_hint.sample(self.batch_size, self.rng, self.X)

    def sample_box(self):
        x = 4 * self.rng.random((self.batch_size, self.X.shape[1]), np.float32) - 2
        increments = (2 - x[:, 0]) * self.rng.random(self.batch_size, np.float32)
        return numpy_errors.monotonicity, [x, numpy_network.shift_first_column(x, increments)]

    def sample_symmetry(self):
        x = self.X.take(self.sample_row_indices(), axis=0)
        transformed = x.take(self.column_permutation, axis=1)
        transformed[:, 2] *= -1
        return numpy_errors.invariance, [x, transformed]

    def run_steps(self, sample_hint) -> None:
        samplers, errors = [self.sample_examples, partial(sample_hint, self)], np.zeros(2)
        for step in range(STEP_COUNT):
            hint_index = self.schedule.choose(step, errors)
            errors[hint_index], gradient = self.network.error_and_gradient(*samplers[hint_index]())
            self.optimizer.step(self.network.parameters, gradient)


# For each component: a function from the input count to the options of `Workload.make_learner`,
# and the NumPy sampler of the same hint.
COMPONENTS = {
    "custom hint": (lambda _: {"hints": [Evenness()]}, NumpyTrainer.sample_evenness),
    "custom schedule": (
        lambda _: {"hints": [hf.Oddness()], "schedule": RoundRobinSchedule()},
        NumpyTrainer.sample_oddness,
    ),
    "custom optimizer": (
        lambda _: {"hints": [hf.Oddness()], "optimizer": numpy_network.Adam()},
        NumpyTrainer.sample_oddness,
    ),
    "Box": (
        lambda n: {"hints": [hf.Monotonicity(increasing=[0], points=hf.Box([-2] * n, [2] * n))]},
        NumpyTrainer.sample_box,
    ),
    "Symmetry": (
        lambda _: {"hints": [hf.Invariance(hf.Symmetry(move={0: 1, 1: 0}, negate=[2]))]},
        NumpyTrainer.sample_symmetry,
    ),
}


@pytest.mark.parametrize("size", ["tiny", "medium"])
@pytest.mark.parametrize("component", COMPONENTS)
def test_training_with_component(compare_times, seed, component, size):
    workload = Workload(*SIZES[size], seed=seed)
    make_options, sample_hint = COMPONENTS[component]
    compare_times(
        f"training with {component}, {size}",
        partial(workload.make_learner(**make_options(workload.layers[0])).run, STEP_COUNT),
        {"NumPy": partial(NumpyTrainer(workload).run_steps, sample_hint)},
        require_at_least(1),
        unit_count=STEP_COUNT,
        unit="step",
        total_seconds=0.4,
    )
