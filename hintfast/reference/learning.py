"""Learning from hints: a hint's gradient, SGD, Adam, and a learner with the simple rotation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched, chain
from math import sqrt

from hintfast.reference.errors import Formula, compute_mean_error, softmax_log_loss
from hintfast.reference.network import Matrix, Network, Vector


def error_and_gradient(
    network: Network,
    formula: Formula,
    points: Sequence[Matrix],
    reference_values: Sequence[Matrix] = (),
) -> tuple[float, list[float]]:
    """Compute a hint's error E on a batch, and its gradient with respect to the parameters.

    E is the mean over examples and outputs, except that a softmax's cross-entropy is summed over
    the classes.

    Parameters
    ----------
    network : Network
    formula : callable
        An error formula of `hintfast.reference.errors`.
    points : sequence of matrices
        The inputs for each output argument of `formula`: ``[X]``, or ``[X, X2]`` for pairs.
    reference_values : sequence of matrices
        The other arguments of `formula`, of shape (examples, outputs): ``[y]`` or ``[low, high]``.

    Examples
    --------
    >>> from hintfast.reference.errors import examples
    >>> error_and_gradient(Network([1, 1], [2.0, 0.0]), examples, [[[3.0]]], [[[5.0]]])
    (1.0, [6.0, 2.0])
    """
    output_count = network.layers[-1]
    g, cache = network.forward(list(chain(*points)))
    arguments = [*batched(g, len(points[0]), strict=True), *reference_values]
    error, derivatives = compute_mean_error(
        formula, *[list(chain(*matrix)) for matrix in arguments]
    )
    output_gradients = list(batched(chain(*derivatives), output_count, strict=True))
    gradient = network.backward(cache, output_gradients)
    if formula is softmax_log_loss:
        return error * output_count, [value * output_count for value in gradient]
    return error, gradient


@dataclass
class SGD:
    """Gradient descent with momentum."""

    learning_rate: float
    momentum: float = 0.0
    velocity: list[float] = field(default_factory=list, init=False)

    def step(self, parameters: list[float], gradient: Vector) -> None:
        self.velocity = self.velocity or [0.0] * len(parameters)
        for i, derivative in enumerate(gradient):
            self.velocity[i] = self.momentum * self.velocity[i] + derivative
            parameters[i] -= self.learning_rate * self.velocity[i]


@dataclass
class Adam:
    """Adam (Kingma and Ba, 2015), with their default constants and bias correction."""

    learning_rate: float
    step_count: int = field(default=0, init=False)
    first_moments: list[float] = field(default_factory=list, init=False)
    second_moments: list[float] = field(default_factory=list, init=False)

    def step(self, parameters: list[float], gradient: Vector) -> None:
        if not self.step_count:
            self.first_moments = [0.0] * len(parameters)
            self.second_moments = [0.0] * len(parameters)
        self.step_count += 1
        step_size = self.learning_rate / (1 - 0.9**self.step_count)
        bias_correction = 1 - 0.999**self.step_count
        for i, derivative in enumerate(gradient):
            self.first_moments[i] = m = 0.9 * self.first_moments[i] + 0.1 * derivative
            self.second_moments[i] = v = (
                0.999 * self.second_moments[i] + 0.001 * derivative * derivative
            )
            parameters[i] -= step_size * m / (sqrt(v / bias_correction) + 1e-8)


# A hint is a function that samples a batch: the formula, points and reference values.
type Hint = Callable[[], tuple[Formula, Sequence[Matrix], Sequence[Matrix]]]


class Learner:
    """Train `network` on one batch per hint in round-robin order, each with a copy of `optimizer`.

    A hint's entry in `weights` scales its learning rate, and a hint of weight 0 gets no steps.
    """

    def __init__(
        self,
        network: Network,
        hints: Sequence[Hint],
        optimizer: SGD | Adam,
        weights: Vector | None = None,
    ) -> None:
        weights = [1.0] * len(hints) if weights is None else weights
        if not any(weights):
            raise ValueError(f"At least one hint needs a positive weight, got weights={weights}.")
        self.network = network
        self.hints = [hint for hint, weight in zip(hints, weights, strict=True) if weight]
        self.optimizers = [
            replace(optimizer, learning_rate=weight * optimizer.learning_rate)
            for weight in weights
            if weight
        ]
        self.step_count = 0

    def run(self, steps: int) -> None:
        for _ in range(steps):
            hint_index = self.step_count % len(self.hints)
            _, gradient = error_and_gradient(self.network, *self.hints[hint_index]())
            if any(gradient):  # momentum must not change the parameters if the hint is satisfied
                self.optimizers[hint_index].step(self.network.parameters, gradient)
            self.step_count += 1
