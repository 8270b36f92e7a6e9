"""Committee training in Numba, with `fastmath` so that the dot products are vectorized."""

import numba
import numpy as np


@numba.njit(fastmath=True, error_model="numpy")
def train_committee(weights, X, y, learning_rate, max_epochs):
    """Update `weights` in place by the inverse-square rule, and return (converged, epochs)."""
    member_count, input_count = len(weights), X.shape[1]
    scores = np.empty(member_count)
    for epoch in range(1, max_epochs + 1):
        error_count = 0
        for row in range(len(X)):
            positive_votes = 0
            for member in range(member_count):
                score = weights[member, input_count]
                for column in range(input_count):
                    score += weights[member, column] * X[row, column]
                scores[member] = score
                positive_votes += score > 0
            is_positive = y[row] > 0
            if (2 * positive_votes > member_count) == is_positive:
                continue
            error_count += 1
            for member in range(member_count):
                if (scores[member] > 0) != is_positive:
                    step_size = learning_rate * y[row] / (1 + abs(scores[member])) ** 2
                    for column in range(input_count):
                        weights[member, column] += step_size * X[row, column]
                    weights[member, input_count] += step_size
        if error_count == 0:
            return True, epoch
    return False, max_epochs
