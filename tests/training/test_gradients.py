"""Compare each hint's error and gradient with the reference and with finite differences."""

import functools
import itertools

import numpy as np
import pytest

import hintfast as hf
from hintfast.models.network import ConstrainedNetwork
from hintfast.models.network_options import NetworkOptions
from hintfast.reference import errors, learning
from hintfast.reference.network import Network as ReferenceNetwork
from tests.probes import (
    assert_close,
    assert_matches_finite_differences,
    make_random_network,
    record_first_step,
)

ACTIVATIONS = ["tanh", "relu", "silu"]
OUTPUT_LAYERS = [
    ("linear", 1),
    ("linear", 3),
    ("sigmoid", 1),
    ("sigmoid", 2),
    ("softmax", 2),
    ("softmax", 5),
]
SWAP = hf.Symmetry(move={0: 1, 1: 0}, negate=[2])

# (layers, row count). These cover each tile, panel and remainder case of the matrix product.
SHAPES = [
    ([1, 1], 1),
    ([5, 3], 7),
    ([3, 1, 2], 9),
    ([8, 16, 1], 32),
    ([2, 2, 2, 2, 2, 1], 15),
    ([17, 33, 15, 1], 23),
    ([16, 64, 64, 1], 64),
    ([9, 48, 80, 17], 47),
    ([131, 50, 3], 31),  # inner dimension larger than one panel
    ([4, 96, 112, 1], 70),
    ([7, 128, 128, 2], 40),  # a weight stride that causes cache conflicts
    ([5, 150, 141, 1], 67),  # several panels in each dimension, with remainders
    ([3, 20, 270, 19, 1], 26),
    ([1100, 2, 70, 3], 19),  # narrow layers whose inner dimension exceeds their panel
    ([3, 52, 49, 1], 300),  # several microbatches
]


def sample_matrix(row_count, width, seed):
    """Sample a float64 matrix whose values are exactly representable in float32."""
    return (
        np.random.default_rng(seed).normal(size=(row_count, width)).astype(np.float32).astype(float)
    )


def is_supported(name, output, output_count):
    if name.startswith("oddness"):
        return output != "softmax" or output_count == 2
    return output != "linear" or name not in ("log", "binary")


def make_deterministic_cases(network, row_count):
    """Map a name to a deterministic hint, and the reference's formula, points and values for it."""
    X, X2 = (sample_matrix(row_count, network.layers[0], seed) for seed in (1, 2))
    y = np.random.default_rng(3).uniform(size=(row_count, network.layers[-1]))
    probabilities = y / y.sum(axis=1, keepdims=True) if network.output == "softmax" else y
    log_loss = errors.softmax_log_loss if network.output == "softmax" else errors.log_loss
    oddness = errors.oddness if network.output == "linear" else errors.probability_oddness
    mirror, mirrored = hf.Symmetry(negate=[0]), np.column_stack([-X[:, 0], X[:, 1:]])
    return {
        "squared": (hf.Examples(X, y), errors.examples, [X], [y]),
        "log": (hf.Examples(X, probabilities, loss="log"), log_loss, [X], [probabilities]),
        "oddness": (hf.Oddness(points=X), oddness, [X, -X], []),
        "oddness_mirror": (hf.Oddness(mirror, X), oddness, [X, mirrored], []),
        "invariance": (hf.Invariance(pairs=(X, X2)), errors.invariance, [X, X2], []),
        "invariance_mirror": (
            hf.Invariance(mirror, points=X),
            errors.invariance,
            [X, mirrored],
            [],
        ),
        "monotonicity": (hf.Monotonicity(pairs=(X, X2)), errors.monotonicity, [X, X2], []),
        "approximation": (hf.Approximation(y, y + 0.3, X), errors.approximation, [X], [y, y + 0.3]),
        "binary": (hf.Binary(X), errors.binary, [X], []),
    }


def make_reference_network(network):
    parameters = network.parameters.tolist()
    return ReferenceNetwork(network.layers, parameters, network.activation, network.output)


def compute_reference_gradient(network, formula, points, reference_values=()):
    return learning.error_and_gradient(
        make_reference_network(network),
        formula,
        [X.tolist() for X in points],
        [y.tolist() for y in reference_values],
    )


def assert_error_and_gradient_close(actual, expected, dtype):
    assert_close(actual[0], expected[0], dtype)
    assert_close(actual[1], expected[1], dtype)


def assert_matches_reference(name, layers, row_count, activation, output):
    network = make_random_network(layers, activation, output)
    hint, *reference_arguments = make_deterministic_cases(network, row_count)[name]
    expected = compute_reference_gradient(network, *reference_arguments)
    for dtype in "float64", "float32":
        network = make_random_network(layers, activation, output, dtype)
        assert_error_and_gradient_close(hf.error_and_gradient(network, hint), expected, dtype)


def combine_with_output_layers(names):
    pairs = itertools.product(names, OUTPUT_LAYERS)
    return [
        (name, *output_layer) for name, output_layer in pairs if is_supported(name, *output_layer)
    ]


@pytest.mark.parametrize(
    ("name", "output", "output_count"),
    combine_with_output_layers(make_deterministic_cases(hf.Network([1, 1]), 1)),
)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradient_matches_reference_for_each_hint(name, activation, output, output_count):
    assert_matches_reference(name, [3, 7, 5, output_count], 21, activation, output)


@pytest.mark.parametrize(("layers", "row_count"), SHAPES, ids=str)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("name", ["squared", "oddness"])
def test_gradient_matches_reference_for_each_shape(name, activation, layers, row_count):
    assert_matches_reference(name, layers, row_count, activation, "linear")


@pytest.mark.parametrize("width", [*range(1, 36), 47, 48, 49, 63, 65, 81, 97, 113, 129])
def test_gradient_matches_reference_for_each_width(width):
    assert_matches_reference(
        "squared", [3, width, 36 - width % 35, 2], 24 + width % 9, "relu", "linear"
    )


@pytest.mark.parametrize("row_count", [*range(1, 19), 255, 256, 257, 513])
def test_gradient_matches_reference_for_each_row_count(row_count):
    assert_matches_reference("oddness", [3, 17, 5, 1], row_count, "tanh", "linear")


@pytest.mark.parametrize(("layers", "row_count"), SHAPES, ids=str)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_prediction_matches_reference_and_is_independent_of_batch(activation, layers, row_count):
    X = sample_matrix(row_count, layers[0], 1)
    expected = make_reference_network(make_random_network(layers, activation)).predict(
        X[:5].tolist()
    )
    for dtype in "float32", "float64":
        network = make_random_network(layers, activation, dtype=dtype)
        batch_outputs = network.predict(X)
        assert_close(batch_outputs.reshape(row_count, -1)[:5], expected, dtype)
        single_row_outputs = np.concatenate([network.predict(row[np.newaxis]) for row in X])
        np.testing.assert_array_equal(batch_outputs, single_row_outputs)


@pytest.mark.parametrize("hidden", [[], [7], [50, 67]], ids=str)
@pytest.mark.parametrize(("output", "output_count"), OUTPUT_LAYERS[::2] + OUTPUT_LAYERS[-1:])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_jacobian_matches_finite_differences(activation, output, output_count, hidden):
    X, layers = sample_matrix(30, 4, 1), [4, *hidden, output_count]
    network = make_random_network(layers, activation, output)
    differences = [
        network.predict(X + offset) - network.predict(X - offset) for offset in 1e-7 * np.eye(4)
    ]
    jacobian = network.jacobian(X)
    np.testing.assert_allclose(
        jacobian, np.stack(differences, -1).reshape(30, -1, 4) / 2e-7, atol=1e-7
    )
    float32_network = make_random_network(layers, activation, output, "float32")
    assert_close(float32_network.jacobian(X), jacobian, "float32")


class FixedPointsHint(hf.Hint):
    """A custom hint that returns the same points at every step."""

    def __init__(self, kernel, *arrays):
        super().__init__()
        self.kernel, self.arrays = kernel, arrays

    def sample(self, n, rng, X):
        return tuple(array[:n] for array in self.arrays)

    def error(self, *g):
        return self.kernel(*g)


def make_sampled_hints(X, output_count):
    """Map a name to a hint whose batches the training loop samples."""
    y = np.random.default_rng(3).uniform(size=(len(X), output_count))
    probabilities = y / y.sum(axis=1, keepdims=True)
    return {
        "squared": hf.Examples(X, y, sample_weight=np.arange(len(X)) % 3),
        "log": hf.Examples(X, probabilities, loss="log"),
        "oddness": hf.Oddness(),
        "oddness_swap": hf.Oddness(SWAP, "data"),
        "group": hf.Invariance(SWAP, hf.Symmetry(negate=[0])),
        "transforms": hf.Invariance(hf.Shift([0, 1], (-1, 1)), hf.Scale([2], (0.5, 2)), SWAP),
        "custom_transform": hf.Invariance(lambda X, rng: X + rng.normal(size=X.shape)),
        "monotonicity": hf.Monotonicity([0, 1], [2]),
        "last_output": hf.Monotonicity(
            [2], [0, 1], hf.Box([-4] * 3, [4] * 3), output=output_count - 1
        ),
        "convexity": hf.Convexity([0, 1], [2]),
        "approximation": hf.Approximation(0.45, 0.5, lambda n, rng: rng.normal(size=(n, 3))),
        "binary": hf.Binary(),
        "custom_hint": FixedPointsHint(
            hf.kernels.invariance, sample_matrix(600, 3, 4), sample_matrix(600, 3, 5)
        ),
    }


def make_step_function(name, output_count, **settings):
    """Return a function from a network to the error and gradient of one step on hint `name`."""
    X = 2 * sample_matrix(40, 3, 1)
    examples, hint = (
        hf.Examples(X, np.zeros((40, output_count))),
        make_sampled_hints(X, output_count)[name],
    )
    return lambda network: record_first_step(network, examples, hint, **settings)


SAMPLED_HINT_NAMES = list(make_sampled_hints(np.eye(3), 1))


@pytest.mark.parametrize(
    ("name", "output", "output_count"), combine_with_output_layers(SAMPLED_HINT_NAMES)
)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_training_step_matches_finite_differences(name, activation, output, output_count):
    network = make_random_network([3, 9, 6, output_count], activation, output)
    assert_matches_finite_differences(
        network, make_step_function(name, output_count, batch_size=37)
    )


@pytest.mark.parametrize("name", SAMPLED_HINT_NAMES)
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_microbatched_step_matches_finite_differences_and_threaded_step(name, activation):
    network = make_random_network([3, 70, 90, 2], activation, "sigmoid")
    make_step = functools.partial(make_step_function, name, 2, batch_size=531)
    assert_matches_finite_differences(network, make_step())
    for dtype in "float32", "float64":
        network = make_random_network([3, 70, 90, 2], activation, "sigmoid", dtype)
        np.testing.assert_equal(make_step(threads=3)(network), make_step()(network))


@pytest.mark.parametrize("violation_count", [0, 1, 7, 30, 59, 60])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_skipping_satisfied_examples_preserves_gradient(activation, violation_count, dtype):
    network = make_random_network([4, 50, 18, 1], activation, dtype=dtype)
    X, X2 = sample_matrix(60, 4, 1), sample_matrix(60, 4, 2)
    should_violate = np.random.default_rng(0).permutation(60) < violation_count
    needs_swap = (network.predict(X) > network.predict(X2)) != should_violate
    X[needs_swap], X2[needs_swap] = X2[needs_swap], X[needs_swap]
    expected = compute_reference_gradient(network, errors.monotonicity, [X, X2])
    assert (expected[0] > 0) == (violation_count > 0)
    assert_error_and_gradient_close(
        hf.error_and_gradient(network, hf.Monotonicity(pairs=(X, X2))), expected, dtype
    )
    custom_hint = FixedPointsHint(hf.kernels.monotonicity, X, X2)
    assert_error_and_gradient_close(
        record_first_step(network, custom_hint, batch_size=60), expected, dtype
    )


@pytest.mark.parametrize("batch_size", [5, 64, 300])
@pytest.mark.parametrize("layers", [[3, 1, 1], [3, 16, 1], [3, 53, 49, 2], [3, 130, 1]], ids=str)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("name", ["oddness", "monotonicity"])
def test_sharing_first_layer_preserves_gradient(name, activation, layers, batch_size, dtype):
    """The trivial group changes no output and no sample, but disables the shared first layer."""
    network = make_random_network(layers, activation, dtype=dtype)
    options = NetworkOptions(group=np.array([[0, 1, 2]], np.int32), group_signs=np.ones(1))
    unshared = ConstrainedNetwork(options, layers, activation, dtype=dtype)
    unshared.parameters = network.parameters
    step_function = make_step_function(name, layers[-1], batch_size=batch_size)
    assert_error_and_gradient_close(step_function(network), step_function(unshared), dtype)


@pytest.mark.parametrize("shift", [-100, -1.5, -0.5, 0, 0.5, 100])
@pytest.mark.parametrize("layers", [[6, 64, 128, 64, 1], [6, 141, 67, 3]], ids=str)
def test_skipping_zero_relu_outputs_preserves_gradient(layers, shift, dtype):
    """`shift` offsets the first layer's biases, so that all, some or none of its outputs are 0."""
    network = make_random_network(layers, "relu", dtype=dtype)
    network.parameters[6 * layers[1] : 7 * layers[1]] += shift
    hint, *reference_arguments = make_deterministic_cases(network, 70)["squared"]
    assert_error_and_gradient_close(
        hf.error_and_gradient(network, hint),
        compute_reference_gradient(network, *reference_arguments),
        dtype,
    )
    X = reference_arguments[1][0]
    # A batch of 8 rows is too small for the sparse code path.
    np.testing.assert_array_equal(network.predict(X)[:8], network.predict(X[:8]))


@pytest.mark.parametrize(
    ("layers", "row_count"),
    [([20, 32, 1], 32), ([2, 17, 530, 1], 33), ([2, 18, 35, 1], 256), ([2, 9, 75, 97, 1], 45)],
    ids=str,
)
@pytest.mark.parametrize("name", ["squared", "oddness"])
def test_partial_sum_tables_of_last_relu_layer_preserve_gradient(name, layers, row_count):
    assert_matches_reference(name, layers, row_count, "relu", "linear")
