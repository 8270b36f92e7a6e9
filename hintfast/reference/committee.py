"""Committee training on lists of floats. A member is a list of weights, with the bias last."""

import math
from collections.abc import Callable, Sequence
from functools import partial

# A function from a wrong member's distance |score| to its fraction of the learning rate.
type DistanceFunction = Callable[[float], float]
# A function from the distances of all wrong members to those fractions, both by member index.
type CorrectionRule = Callable[[dict[int, float]], dict[int, float]]


def map_distances(function: DistanceFunction, distances: dict[int, float]) -> dict[int, float]:
    return {index: function(distance) for index, distance in distances.items()}


CORRECTION_RULES: dict[str, CorrectionRule] = {
    "least_wrong": lambda distances: {min(distances, key=distances.__getitem__): 1.0},
    "most_wrong": lambda distances: {max(distances, key=distances.__getitem__): 1.0},
    "exponential": partial(map_distances, lambda distance: math.exp(-distance)),
    "inverse": partial(map_distances, lambda distance: 1 / (1 + distance)),
    "inverse_square": partial(map_distances, lambda distance: 1 / (1 + distance) ** 2),
}


def get_correction_rule(rule: str | DistanceFunction) -> CorrectionRule:
    if callable(rule):
        return partial(map_distances, rule)
    if rule not in CORRECTION_RULES:
        raise ValueError(f"rule must be callable or one of {list(CORRECTION_RULES)}, got {rule!r}.")
    return CORRECTION_RULES[rule]


def compute_scores(weights: list[list[float]], x: Sequence[float]) -> list[float]:
    """Compute the dot product of each member's weights with (x, 1)."""
    scores = []
    columns = range(len(x))
    for member in weights:
        score = member[-1]
        for column in columns:
            score += member[column] * x[column]
        scores.append(score)
    return scores


def predict_label(weights: list[list[float]], x: Sequence[float]) -> int:
    """Return the majority vote, −1 or +1."""
    positive_votes = sum(score > 0 for score in compute_scores(weights, x))
    return 1 if 2 * positive_votes > len(weights) else -1


def correct_members(
    weights: list[list[float]],
    x: Sequence[float],
    label: float,
    correction_rule: CorrectionRule,
    learning_rate: float,
) -> bool:
    """Update `weights` in place if the majority misclassifies x, and return whether it did."""
    distances = {
        index: abs(score)
        for index, score in enumerate(compute_scores(weights, x))
        if (score > 0) != (label > 0)
    }
    if 2 * len(distances) < len(weights):
        return False
    for index, fraction in correction_rule(distances).items():
        member, step_size = weights[index], learning_rate * label * fraction
        for column in range(len(x)):
            member[column] += step_size * x[column]
        member[-1] += step_size
    return True


def train_committee(
    weights: list[list[float]],
    X: Sequence[Sequence[float]],
    y: Sequence[float],
    rule: str | DistanceFunction,
    learning_rate: float,
    max_epochs: int,
) -> tuple[bool, int]:
    """Update `weights` in place on the rows in their given order; return (converged, epochs)."""
    correction_rule = get_correction_rule(rule)
    for epoch in range(1, max_epochs + 1):
        error_count = 0
        for x, label in zip(X, y, strict=True):
            error_count += correct_members(weights, x, label, correction_rule, learning_rate)
        if error_count == 0:
            return True, epoch
    return False, max_epochs
