"""A feed-forward network: the forward pass and backpropagation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched, pairwise
from math import exp, sumprod, tanh

type Vector = Sequence[float]
type Matrix = Sequence[Vector]


def sigmoid(z: float) -> float:
    return 1 / (1 + exp(-z)) if z >= 0 else exp(z) / (1 + exp(z))


def softmax(z: Vector) -> Vector:
    maximum = max(z)
    exponentials = [exp(v - maximum) for v in z]
    total = sum(exponentials)
    return [value / total for value in exponentials]


def backpropagate_softmax(z: Vector, gradient: Vector) -> Vector:
    g = softmax(z)
    average = sumprod(g, gradient)
    return [p * (d - average) for p, d in zip(g, gradient, strict=True)]


ACTIVATIONS = "tanh", "relu", "silu"
OUTPUTS = "linear", "sigmoid", "softmax"

# For one row of preactivations z, FORWARD computes the activations. BACKWARD maps the gradient with
# respect to the activations to the gradient with respect to z.
FORWARD: dict[str, Callable[[Vector], Vector]] = {
    "tanh": lambda z: [tanh(v) for v in z],
    "relu": lambda z: [v if v > 0 else 0.0 for v in z],
    "silu": lambda z: [v * sigmoid(v) for v in z],
    "linear": lambda z: z,
    "sigmoid": lambda z: [sigmoid(v) for v in z],
    "softmax": softmax,
}
BACKWARD: dict[str, Callable[[Vector, Vector], Vector]] = {
    "tanh": lambda z, gradient: [d * (1 - tanh(v) ** 2) for v, d in zip(z, gradient, strict=True)],
    "relu": lambda z, gradient: [d if v > 0 else 0.0 for v, d in zip(z, gradient, strict=True)],
    "silu": lambda z, gradient: [
        d * sigmoid(v) * (1 + v * sigmoid(-v)) for v, d in zip(z, gradient, strict=True)
    ],
    "linear": lambda z, gradient: gradient,
    "sigmoid": lambda z, gradient: [
        d * sigmoid(v) * sigmoid(-v) for v, d in zip(z, gradient, strict=True)
    ],
    "softmax": backpropagate_softmax,
}


def transpose(matrix: Matrix) -> Matrix:
    return list(zip(*matrix, strict=True))


def multiply_by_transpose(left: Matrix, right: Matrix) -> Matrix:
    """Multiply `left` by the transpose of `right`."""
    return [[sumprod(a, b) for b in right] for a in left]


@dataclass
class Network:
    """A network whose `parameters` are ordered as those of `hintfast.Network`.

    Each layer contributes its weights, of shape (inputs, outputs) in row-major order, then its
    biases. The biases are thus one more row of weights, for a constant input of 1.

    Examples
    --------
    >>> Network([2, 1], [3.0, 4.0, 0.5]).predict([[1.0, 2.0]])
    [[11.5]]
    """

    layers: Sequence[int]
    parameters: list[float]
    activation: str = "tanh"
    output: str = "linear"

    def __post_init__(self) -> None:
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"activation must be one of {ACTIVATIONS}, got {self.activation!r}.")
        if self.output not in OUTPUTS:
            raise ValueError(f"output must be one of {OUTPUTS}, got {self.output!r}.")

    def split_layers(self) -> list[tuple[Matrix, str]]:
        """Return each layer's weight matrix, with the biases as its last row, and activation."""
        matrices, end = [], 0
        for fan_in, fan_out in pairwise(self.layers):
            start, end = end, end + (fan_in + 1) * fan_out
            matrices.append(list(batched(self.parameters[start:end], fan_out, strict=True)))
        activations = [self.activation] * (len(matrices) - 1) + [self.output]
        return list(zip(matrices, activations, strict=True))

    def forward(self, X: Matrix) -> tuple[Matrix, list[tuple[Matrix, Matrix]]]:
        """Compute the outputs, and cache each layer's inputs and preactivations for `backward`."""
        cache: list[tuple[Matrix, Matrix]] = []
        for weights, activation in self.split_layers():
            inputs = [[*x, 1.0] for x in X]
            preactivations = multiply_by_transpose(inputs, transpose(weights))
            cache.append((inputs, preactivations))
            X = list(map(FORWARD[activation], preactivations))
        return X, cache

    def backward(self, cache: list[tuple[Matrix, Matrix]], output_gradients: Matrix) -> list[float]:
        """Backpropagate `output_gradients` to the gradient with respect to `parameters`."""
        gradient: list[float] = []
        for layer_index, (weights, activation) in reversed(list(enumerate(self.split_layers()))):
            inputs, preactivations = cache[layer_index]
            deltas = list(map(BACKWARD[activation], preactivations, output_gradients, strict=True))
            layer_gradient = multiply_by_transpose(transpose(inputs), transpose(deltas))
            gradient[:0] = [value for row in layer_gradient for value in row]
            if layer_index:
                output_gradients = multiply_by_transpose(deltas, weights[:-1])
        return gradient

    def predict(self, X: Matrix) -> Matrix:
        """Return a row of outputs for each row of `X`."""
        return self.forward(X)[0]
