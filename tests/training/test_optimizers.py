"""Test the optimizers. Each hint has one row, so the reference trains on identical batches."""

import numpy as np
import pytest
from scipy.optimize import minimize

import hintfast as hf
from hintfast.reference import errors, learning
from hintfast.reference.network import Network as ReferenceNetwork
from tests.probes import (
    make_last_hint_learner,
    make_learner,
    make_linear_network,
    make_random_network,
)

X, X2 = [[0.5, -1.0]], [[1.5, 0.25]]
HINTS = [hf.Examples(X, [2]), hf.Oddness(points=X2), hf.Approximation(high=0.5, points=X)]
REFERENCE_BATCHES = [
    (errors.examples, [X], [[[2]]]),
    (errors.oddness, [X2, [[-1.5, -0.25]]], []),
    (errors.approximation, [X], [[[-np.inf]], [[0.5]]]),
]


@pytest.mark.parametrize(
    ("optimizer", "reference_optimizer"),
    [
        (hf.SGD(0.02), learning.SGD(0.02)),
        (hf.SGD(0.01, momentum=0.8), learning.SGD(0.01, 0.8)),
        (hf.Adam(0.01, polyak=False), learning.Adam(0.01)),
        (learning.SGD(0.01, 0.8), learning.SGD(0.01, 0.8)),
    ],
    ids=["sgd", "momentum", "adam", "custom"],
)
def test_training_matches_reference_with_separate_state_per_hint(
    optimizer, reference_optimizer, dtype
):
    network = make_random_network([2, 11, 1], dtype=dtype)
    reference_network = ReferenceNetwork([2, 11, 1], network.parameters.tolist())
    make_learner(network, *HINTS, schedule=hf.SimpleRotation(), optimizer=optimizer).run(90)
    learning.Learner(
        reference_network,
        [lambda batch=batch: batch for batch in REFERENCE_BATCHES],
        reference_optimizer,
    ).run(90)
    tolerance = 1e-4 if dtype == "float32" else 1e-10
    np.testing.assert_allclose(
        network.parameters, reference_network.parameters, atol=tolerance, rtol=0
    )


def compute_update(optimizer, hint, steps=1):
    """Return the change in a linear network's parameters after `steps` steps on `hint`."""
    network = make_linear_network([1, -2])
    make_learner(network, hint, optimizer=optimizer).run(steps)
    return network.parameters - [1, -2, 0]


@pytest.mark.parametrize("violation", [1e-4, 1e-2, 10])
def test_adam_limits_hint_step_to_polyak_step_size(violation):
    hint = hf.Approximation(high=2.5 - violation, points=X)
    error, gradient = hf.error_and_gradient(make_linear_network([1, -2]), hint)
    step_size = min(0.01, error / np.abs(gradient).sum())
    np.testing.assert_allclose(
        compute_update(hf.Adam(0.01), hint), -step_size * np.sign(gradient), rtol=1e-3
    )
    np.testing.assert_allclose(
        abs(compute_update(hf.Adam(0.01, polyak=False), hint)), 0.01, rtol=1e-3
    )


def test_adam_does_not_limit_step_on_examples():
    np.testing.assert_allclose(
        abs(compute_update(hf.Adam(0.01), hf.Examples(X, [2.499]))), 0.01, rtol=1e-3
    )


OPTIMIZERS = [hf.SGD(0.01, 0.9), hf.Adam(0.01), learning.Adam(0.01)]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("weight", [0.25, 3])
def test_hint_weight_scales_update_but_not_reported_error(optimizer, weight):
    hint = hf.Approximation(high=0, points=X, weight=weight)
    unweighted_update = compute_update(optimizer, hf.Approximation(high=0, points=X))
    np.testing.assert_allclose(
        compute_update(optimizer, hint), weight * unweighted_update, atol=1e-15
    )
    learner = make_learner(make_linear_network([1, -2]), hint, optimizer=optimizer)
    assert learner.errors()["approximation"] == learner.run(1).errors["approximation"][0] == 6.25


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_satisfied_hint_does_not_apply_momentum(optimizer):
    learner = make_learner(
        make_linear_network([1, -2]), hf.Approximation(high=0, points=X), optimizer=optimizer
    )
    learner.run(3)
    learner.network.parameters = [-1, 2, 0]
    learner.run(3)
    np.testing.assert_array_equal(learner.network.parameters, [-1, 2, 0])


def test_weight_decay_applies_to_examples_only():
    for hint, decay in (hf.Examples(X, [0]), 0.05), (hf.Approximation(high=0, points=X), 0):
        decay_update = compute_update(hf.Adam(0.1, weight_decay=0.5), hint) - compute_update(
            hf.Adam(0.1), hint
        )
        np.testing.assert_allclose(decay_update, -decay * np.array([1, -2, 0]), atol=1e-15)


def test_cosine_annealing_decays_learning_rate():
    hint, optimizer = hf.Examples(X, [1e9]), hf.Adam(0.01, cosine_steps=10)
    total = sum(0.005 * (1 + np.cos(np.pi * k / 10)) for k in range(10))
    np.testing.assert_allclose(abs(compute_update(optimizer, hint, 10)), total, rtol=1e-6)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_replace_keeps_name_and_optimizer_state(optimizer):
    learner = make_last_hint_learner(
        make_linear_network([1, -2]), hf.Examples(X, [0]), optimizer=optimizer
    )
    learner.run(5)
    learner.replace("examples", hf.Examples(X, [0], name="ignored"))
    assert learner.run(5).visits == {"examples": 5}
    expected = compute_update(optimizer, hf.Examples(X, [0]), 10)
    np.testing.assert_array_equal(learner.network.parameters - [1, -2, 0], expected)


def test_custom_optimizer_instance_is_not_mutated():
    optimizer = learning.Adam(0.01)
    assert compute_update(optimizer, hf.Examples(X, [0]), 3).all()
    assert optimizer.step_count == 0


def test_lbfgs_finds_weighted_least_squares_solution(rng, dtype):
    rows, y, weights = rng.normal(size=(700, 3)), rng.normal(size=700), rng.integers(0, 3, 700)
    network, hint = hf.Network([3, 1], dtype=dtype, seed=0), hf.Examples(rows, y, weights)

    def evaluate_objective(parameters):
        network.parameters = parameters
        return hf.error_and_gradient(network, hint)

    result = minimize(evaluate_objective, network.parameters, jac=True, method="L-BFGS-B")
    root_weights = np.sqrt(weights)
    expected, (residual,), *_ = np.linalg.lstsq(
        np.c_[rows, np.ones(700)] * root_weights[:, None], y * root_weights
    )
    np.testing.assert_allclose(result.x, expected, atol=1e-3)
    assert result.fun == pytest.approx(residual / weights.sum(), rel=1e-5)
