"""The hints' error formulas, named as in `hintfast.kernels`.

Each returns the error of one example, then its derivative with respect to each network output.
"""

from collections.abc import Callable, Sequence
from math import log

type Formula = Callable[..., tuple[float, ...]]


def examples(g: float, y: float) -> tuple[float, float]:
    residual = g - y
    return residual * residual, 2 * residual


def log_loss(g: float, y: float) -> tuple[float, float]:
    """Compute the binary cross-entropy of the probability g."""
    return -y * log(g) - (1 - y) * log(1 - g), (g - y) / (g * (1 - g))


def softmax_log_loss(g: float, y: float) -> tuple[float, float]:
    """Compute one class's term of the categorical cross-entropy."""
    return -y * log(g), -y / g


def oddness(g: float, g2: float) -> tuple[float, float, float]:
    residual = g + g2
    return residual * residual, 2 * residual, 2 * residual


def probability_oddness(g: float, g2: float) -> tuple[float, float, float]:
    """Penalize deviations from g2 = 1 − g."""
    return oddness(g - 0.5, g2 - 0.5)


def invariance(g: float, g2: float) -> tuple[float, float, float]:
    residual = g - g2
    return residual * residual, 2 * residual, -2 * residual


def monotonicity(g: float, g2: float) -> tuple[float, float, float]:
    """Penalize violations of g ≤ g2."""
    return invariance(g, g2) if g > g2 else (0.0, 0.0, 0.0)


def approximation(g: float, low: float, high: float) -> tuple[float, float]:
    return examples(g, low if g < low else high if g > high else g)


def binary(g: float) -> tuple[float, float]:
    return g * (1 - g), 1 - 2 * g


def convexity(left: float, middle: float, right: float) -> tuple[float, float, float, float]:
    """Penalize an output at the midpoint that is above the chord."""
    violation = max(middle - (left + right) / 2, 0.0)
    return violation * violation, -violation, 2 * violation, -violation


def concavity(left: float, middle: float, right: float) -> tuple[float, ...]:
    error, *derivatives = convexity(-left, -middle, -right)
    return error, *[-derivative for derivative in derivatives]


def compute_mean_error(
    formula: Formula, *arguments: Sequence[float]
) -> tuple[float, list[list[float]]]:
    """Average `formula` over lists of its arguments, as the functions of `hintfast.kernels` do.

    Examples
    --------
    >>> compute_mean_error(monotonicity, [3.0, 0.0], [1.0, 5.0])
    (2.0, [[2.0, 0.0], [-2.0, 0.0]])
    """
    errors, *derivatives = zip(*map(formula, *arguments, strict=True), strict=True)
    count = len(errors)
    return sum(errors) / count, [[value / count for value in column] for column in derivatives]
