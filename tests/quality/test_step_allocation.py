"""Statistical tests of how the schedules distribute the steps among the hints."""

import numpy as np
import pytest
from scipy import stats

import hintfast as hf
from tests.probes import make_learner
from tests.training.test_schedules import ScheduleRecorder

pytestmark = pytest.mark.quality


def measure_step_fractions(hints, noise_scale=0.3):
    """Return AdaptiveMinimization's fraction of steps on the examples, then on each hint."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4))
    y = np.tanh(X).sum(axis=1) + noise_scale * rng.normal(size=60)
    learner = hf.Learner(hf.Network([4, 16, 16, 1], seed=0), hf.AdaptiveMinimization(), seed=0)
    for hint in hf.Examples(X, y), *hints:
        learner.add(hint)
    learner.run(3000)
    return np.array(list(learner.run(6000).visits.values())) / 6000


def test_duplicate_hints_share_their_steps():
    swap = hf.Invariance(hf.Symmetry(move={0: 1, 1: 0}))
    single, duplicated = (
        measure_step_fractions([hf.Oddness(), *[swap] * count]) for count in (1, 10)
    )
    # The ratio is 1.3 to 1.7 across seeds and instruction sets.
    assert duplicated[2:].sum() < 1.9 * single[2]
    assert duplicated[2:].min() > duplicated[2:].max() / 3


def test_examples_keep_their_steps_among_many_hints():
    assert measure_step_fractions([hf.Approximation(low=-100 - k) for k in range(40)])[0] > 0.3


@pytest.mark.parametrize("noise_scale", [0, 1, 1000])
def test_satisfied_hint_gets_steps_at_any_noise_scale(noise_scale):
    assert measure_step_fractions([hf.Approximation(low=-1e9)], noise_scale)[1] > 0.15


def test_stochastic_rotation_samples_independently_and_reproducibly():
    schedule = hf.WeightedRotation([3, 0, 1], stochastic=True)
    selections = ScheduleRecorder(schedule).run(2000)
    pairs = np.bincount(3 * np.array(selections[::2]) + selections[1::2], minlength=9)
    assert 1 not in selections
    assert stats.chisquare(pairs[[0, 2, 6, 8]], np.array([9, 3, 3, 1]) * 1000 / 16).pvalue > 1e-4
    assert (
        ScheduleRecorder(schedule).run(50)
        == selections[:50]
        != ScheduleRecorder(schedule, seed=1).run(50)
    )


def test_default_estimate_starves_no_hint(rng):
    """The hints include noisy examples, a satisfied hint, and four duplicates."""
    X = rng.normal(size=(100, 3))
    examples = hf.Examples(X, X[:, 0] + 10 * rng.normal(size=100))
    hints = examples, hf.Approximation(low=-1e6), hf.Monotonicity([0]), *[hf.Oddness()] * 4
    learner = make_learner(
        hf.Network([3, 8, 1], seed=0), *hints, schedule=hf.AdaptiveMinimization()
    )
    learner.run(2000)
    visits = learner.run(2000).visits
    assert min(visits.values()) > 2000 / len(hints) / 4
    assert visits["examples"] >= visits["oddness"]
