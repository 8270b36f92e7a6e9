"""Build networks and learners for tests, and inspect training steps through the public API."""

import copy

import numpy as np

import hintfast as hf


def make_random_network(layers, activation="tanh", output="linear", dtype="float64", seed=0):
    """Create a network with non-zero biases, whose parameters are equal in both dtypes."""
    initial = hf.Network(layers, seed=seed).parameters
    noise = np.random.default_rng(seed).normal(size=len(initial))
    network = hf.Network(layers, activation, output, dtype)
    network.parameters = np.float32(np.where(initial == 0, 0.3 * noise, 1.5 * initial))
    return network


def make_linear_network(weights):
    """Create a float64 network that computes ``X @ weights``."""
    network = hf.Network([len(weights), 1], dtype="float64")
    network.parameters = [*weights, 0]
    return network


def make_learner(network, *hints, seed=0, **settings):
    learner = hf.Learner(network, seed=seed, **settings)
    for hint in hints:
        learner.add(hint)
    return learner


def make_last_hint_learner(network, *hints, **settings):
    """Create a learner that trains on the last hint only. The other hints supply the data."""
    schedule = hf.WeightedRotation([0] * (len(hints) - 1) + [1])
    return make_learner(network, *hints, schedule=schedule, **settings)


class GradientRecorder:
    """An optimizer that records the gradients of all hints and updates no parameter."""

    def __init__(self):
        self.gradients = []

    def step(self, parameters, gradient):
        self.gradients.append(gradient)

    def __deepcopy__(self, memo):
        # Learner copies its optimizer; returning self keeps `gradients` visible to the test.
        return self


def record_first_step(network, *hints, **settings):
    """Return the last hint's error and gradient on the batch of step 0, which the seed fixes."""
    recorder = GradientRecorder()
    history = make_last_hint_learner(network, *hints, optimizer=recorder, **settings).run(1)
    (gradient,) = recorder.gradients or [np.zeros_like(network.parameters)]
    return list(history.errors.values())[-1][0], gradient


def assert_close(actual, expected, dtype):
    """Assert equality up to rounding in `dtype`, relative to the largest expected magnitude."""
    tolerance = 3e-5 if dtype == "float32" else 1e-12
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_matches_finite_differences(network, compute_error_and_gradient):
    """Compare the gradient with central differences along two random unit vectors.

    ``compute_error_and_gradient(network)`` must be deterministic.
    """
    error, gradient = compute_error_and_gradient(network)
    assert error > 0
    perturbed, step_size = copy.deepcopy(network), 1e-7
    tolerance = 1e-5 * np.sqrt(np.mean(gradient**2)) + 5e-8 * error
    for direction in np.random.default_rng(0).normal(size=(2, len(gradient))):
        direction /= np.linalg.norm(direction)
        errors = []
        for sign in 1, -1:
            perturbed.parameters = network.parameters + sign * step_size * direction
            errors.append(compute_error_and_gradient(perturbed)[0])
        assert abs((errors[0] - errors[1]) / (2 * step_size) - gradient @ direction) <= tolerance
