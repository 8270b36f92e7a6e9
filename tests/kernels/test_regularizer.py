"""The proximal step inside the training loop, against NumPy."""

import numpy as np
import pytest

import hintfast as hf
from hintfast._kernels.extension import CompiledRegularizer
from tests.probes import make_learner

FEATURE_COUNT, WIDTH = 30, 20  # more parameters than one block of the weight decay


def create_regularized_learner(decay_rates, feature_penalty, interval, step_scale):
    """Create a learner whose only hint is satisfied, so that only the regularizer has an effect."""
    network = hf.Network([FEATURE_COUNT, WIDTH], seed=0)
    hint = hf.Approximation(high=1e9, points=np.ones((1, FEATURE_COUNT)))
    learner = make_learner(network, hint, optimizer=hf.Adam(0.01, cosine_steps=40))
    regularizer = CompiledRegularizer(
        network.parameters[:-WIDTH].reshape(FEATURE_COUNT, WIDTH),
        np.zeros((FEATURE_COUNT, 1), np.float32),
        [0, FEATURE_COUNT],
        np.full(FEATURE_COUNT, feature_penalty, np.float32),
        np.zeros(1, np.float32),
        None,
    )
    regularizer.set_weight_decay(network.parameters, np.float32(decay_rates))
    learner._compiled.set_regularizer(regularizer, interval, step_scale)
    return learner


def sum_step_sizes(steps, step_scale):
    return step_scale * 0.01 * np.sum(np.cos(np.pi / 2 * np.array(steps) / 40) ** 2)


def test_weight_decay_follows_the_interval_and_the_cosine_schedule(rng):
    decay_rates = rng.uniform(0, 10, (FEATURE_COUNT + 1) * WIDTH)
    learner = create_regularized_learner(decay_rates, 0, interval=7, step_scale=3)
    expected = learner.network.parameters * np.exp(-sum_step_sizes([7, 14, 21], 3) * decay_rates)
    learner.run(10)
    learner.run(17)
    np.testing.assert_allclose(learner.network.parameters, expected, rtol=1e-5)


def test_group_lasso_subtracts_the_summed_step_sizes_from_each_norm():
    learner = create_regularized_learner(np.zeros((FEATURE_COUNT + 1) * WIDTH), 10, 5, 3)
    weights = learner.network.parameters[:-WIDTH].reshape(FEATURE_COUNT, WIDTH)
    expected = np.maximum(np.linalg.norm(weights, axis=1) - 10 * sum_step_sizes([5, 10, 15], 3), 0)
    learner.run(15)
    assert expected.any()
    np.testing.assert_allclose(np.linalg.norm(weights, axis=1), expected, atol=1e-5)


def test_interval_of_zero_raises():
    with pytest.raises(ValueError, match="interval must be at least 1"):
        create_regularized_learner(np.zeros((FEATURE_COUNT + 1) * WIDTH), 0, 0, 1)
