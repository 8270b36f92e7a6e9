"""NumPy baseline: manual backpropagation, in place wherever that saves an allocation."""

from itertools import pairwise

import numpy as np

from bench.baselines import numpy_errors
from bench.workloads import LEARNING_RATE, Workload


def split_parameters(parameters, layers):
    """Return views of each layer's weights and biases in a flat array in hintfast's order."""
    shapes = [(fan_in + 1, fan_out) for fan_in, fan_out in pairwise(layers)]
    segments = np.split(parameters, np.cumsum([height * width for height, width in shapes])[:-1])
    blocks = map(np.reshape, segments, shapes, strict=True)
    return [(block[:-1], block[-1]) for block in blocks]


def apply_silu(z):
    sigmoid = 0.5 + 0.5 * np.tanh(0.5 * z)
    z *= sigmoid
    return sigmoid


# Pairs of an activation and its derivative. The activation overwrites the preactivations z. The
# derivative takes the outputs and the activation's return value, which only SiLU needs.
ACTIVATIONS = {
    "relu": (lambda z: np.maximum(z, 0, out=z), lambda outputs, _: outputs > 0),
    "tanh": (lambda z: np.tanh(z, out=z), lambda outputs, _: 1 - outputs * outputs),
    "silu": (apply_silu, lambda outputs, sigmoid: sigmoid + outputs * (1 - sigmoid)),
}


class Network:
    def __init__(self, workload: Workload) -> None:
        self.parameters = workload.make_initial_parameters()
        self.gradient = np.empty_like(self.parameters)
        self.layers = split_parameters(self.parameters, workload.layers)
        self.layer_gradients = split_parameters(self.gradient, workload.layers)
        self.apply_activation, self.compute_derivative = ACTIVATIONS[workload.activation]

    def predict(self, X, cache=None):
        """Compute the outputs, and append each layer's inputs to the list `cache`, if given."""
        intermediate = None
        for layer_index, (weights, biases) in enumerate(self.layers):
            if layer_index:
                intermediate = self.apply_activation(X)
            if cache is not None:
                cache.append((X, intermediate))
            X = X.dot(weights)
            X += biases
        return X

    def predict_in_blocks(self, X):
        """Predict 500 rows at a time, which keeps the hidden activations in the CPU cache."""
        return np.concat([self.predict(X[start : start + 500]) for start in range(0, len(X), 500)])

    def backpropagate_layer(self, deltas, layer_index, cache):
        deltas = deltas.dot(self.layers[layer_index][0].T)
        if layer_index:
            deltas *= self.compute_derivative(*cache[layer_index])
        return deltas

    def error_and_gradient(self, error_function, points, targets=()):
        """Compute what `hintfast.error_and_gradient` does, on a list of batches `points`."""
        cache = []
        g = self.predict(np.concat(points) if len(points) > 1 else points[0], cache)
        error, *output_gradients = error_function(*g.reshape(len(points), -1, g.shape[1]), *targets)
        deltas = np.concat(output_gradients)
        for layer_index in reversed(range(len(self.layers))):
            weight_gradient, bias_gradient = self.layer_gradients[layer_index]
            np.dot(cache[layer_index][0].T, deltas, out=weight_gradient)
            deltas.sum(axis=0, out=bias_gradient)
            if layer_index:
                deltas = self.backpropagate_layer(deltas, layer_index, cache)
        return error, self.gradient

    def jacobian(self, X):
        """Compute what `hintfast.Network.jacobian` does, with one backward pass per output."""
        cache = []
        g = self.predict(X, cache)
        input_gradients = []
        for weights in self.layers[-1][0].T:
            deltas = weights * self.compute_derivative(*cache[-1])
            for layer_index in reversed(range(len(self.layers) - 1)):
                deltas = self.backpropagate_layer(deltas, layer_index, cache)
            input_gradients.append(deltas)
        return np.stack(input_gradients, axis=1).reshape(*g.shape, -1)


class Adam:
    def __init__(self) -> None:
        self.step_count = 0

    def step(self, parameters, gradient):
        if not self.step_count:
            buffers = np.zeros((3, len(parameters)), parameters.dtype)
            self.first_moments, self.second_moments, self.scratch = buffers
        self.step_count += 1
        # The factors 1 − beta1 and 1 − beta2 are folded into these scalars, which saves two passes.
        first_scale = 0.1 * LEARNING_RATE / (1 - 0.9**self.step_count)
        second_scale = (0.001 / (1 - 0.999**self.step_count)) ** 0.5
        self.first_moments *= 0.9
        self.first_moments += gradient
        self.second_moments *= 0.999
        self.second_moments += np.square(gradient, out=self.scratch)
        update = np.sqrt(self.second_moments, out=self.scratch)
        update += 1e-8 / second_scale
        np.divide(self.first_moments, update, out=update)
        update *= first_scale / second_scale
        parameters -= update


def shift_first_column(X, increments):
    shifted = X.copy()
    shifted[:, 0] += increments
    return shifted


class Trainer:
    def __init__(self, workload: Workload, rotation_count: int) -> None:
        self.network, self.optimizer = Network(workload), Adam()
        self.examples = workload.examples
        self.samples = workload.pregenerate_samples(rotation_count)

    def run_step(self, *batch) -> None:
        _, gradient = self.network.error_and_gradient(*batch)
        self.optimizer.step(self.network.parameters, gradient)

    def run_rotations(self) -> None:
        X, y = self.examples
        for row_indices, increments in zip(*next(self.samples), strict=True):
            x, x_odd, x_low = X.take(row_indices, axis=0)
            self.run_step(numpy_errors.examples, [x], [y.take(row_indices[0], axis=0)])
            self.run_step(numpy_errors.oddness, [x_odd, -x_odd])
            self.run_step(numpy_errors.monotonicity, [x_low, shift_first_column(x_low, increments)])

    def get_parameters(self) -> np.ndarray:
        return self.network.parameters
