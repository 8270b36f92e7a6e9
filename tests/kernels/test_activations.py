"""Accuracy of the activation and link functions over the range of each dtype."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import hintfast as hf

ACTIVATIONS = {"tanh": np.tanh, "relu": lambda z: np.maximum(z, 0), "silu": lambda z: z * expit(z)}
DERIVATIVES = {
    "tanh": lambda z: 1 - np.tanh(z) ** 2,
    "relu": lambda z: z > 0,
    "silu": lambda z: expit(z) * (1 + z * expit(-z)),
}


def make_full_range(dtype):
    magnitudes = np.concatenate(
        [np.geomspace(1e-30, np.finfo(dtype).max / 4, 4000), np.linspace(0, 20, 20001), range(800)]
    )
    return np.concatenate([magnitudes, -magnitudes]).astype(dtype).astype(float)


def make_single_unit_network(activation, dtype):
    network = hf.Network([1, 1, 1], activation, dtype=dtype)
    network.parameters = [1, 0, 1, 0]
    return network


def assert_accurate(actual, expected, dtype):
    """Compare to 8 ULP, down to values near the smallest normal number of the dtype."""
    absolute_tolerance = 1e-32 if dtype == "float32" else 1e-295
    np.testing.assert_allclose(
        actual, expected, rtol=8 * np.finfo(dtype).eps, atol=absolute_tolerance
    )


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activation(activation, dtype):
    z = make_full_range(dtype)
    assert_accurate(
        make_single_unit_network(activation, dtype).predict(z[:, None]),
        ACTIVATIONS[activation](z),
        dtype,
    )


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_derivative(activation, dtype):
    z = make_full_range(dtype)
    derivatives = make_single_unit_network(activation, dtype).jacobian(z[:, None]).ravel()
    np.testing.assert_allclose(
        derivatives, DERIVATIVES[activation](z), atol=32 * np.finfo(dtype).eps, rtol=0
    )


def test_tanh_is_exactly_odd_and_bounded(dtype):
    z, unit = make_full_range(dtype)[:, None], make_single_unit_network("tanh", dtype)
    np.testing.assert_array_equal(unit.predict(-z), -unit.predict(z))
    assert unit.predict(z).max() == 1


def test_sigmoid(dtype):
    z, network = make_full_range(dtype), hf.Network([1, 1], output="sigmoid", dtype=dtype)
    network.parameters = [1, 0]
    p = network.predict(z[:, None])
    assert_accurate(p, expit(z), dtype)
    assert 0 <= p.min() < p.max() <= 1


def test_softmax(dtype):
    z, network = make_full_range(dtype), hf.Network([1, 3], output="softmax", dtype=dtype)
    network.parameters = [1, 0, -1, 0, 0, 0]
    assert_accurate(network.predict(z[:, None]), softmax(np.outer(z, [1, 0, -1]), axis=1), dtype)


@pytest.mark.parametrize("z", [30, 200, 1e4, 1e20])
def test_log_loss_of_confident_misclassification_equals_logit(z, dtype):
    for output, parameters in ("sigmoid", [1, 0]), ("softmax", [0, 1, 0, 0]):
        network = hf.Network([1, len(parameters) // 2], output=output, dtype=dtype)
        network.parameters = parameters
        error, gradient = hf.error_and_gradient(network, hf.Examples([[z]], [0], loss="log"))
        assert (error, gradient[-1]) == pytest.approx((z, 1), rel=1e-6)
