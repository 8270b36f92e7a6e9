"""Training on a hint reduces its violation, as measured with NumPy on a test set."""

import numpy as np
import pytest
from sklearn.datasets import load_diabetes

import hintfast as hf
from tests.probes import make_learner

pytestmark = pytest.mark.quality

X_TEST = np.random.default_rng(99).uniform(-2, 2, size=(1000, 2))
DOMAIN = hf.Box([-2, -2], [2, 2])
OFFSET = np.array([0.4, 0])


def train_network(X, y, *hints, seed, steps=3000, hidden=(16, 16), output="linear", **settings):
    """Train a network for `steps` steps per hint, and return its `predict` method."""
    network = hf.Network([X.shape[1], *hidden, 1], output=output, seed=seed)
    learner = make_learner(network, hf.Examples(X, y), *hints, seed=seed, **settings)
    learner.run(steps * (1 + len(hints)))
    return network.predict


def select_interior_rows(X):
    """Select the rows that stay within `DOMAIN` when they are shifted by `OFFSET`."""
    return X[np.abs(X[:, 0]) < 1.6]


# A target function, a hint that it satisfies, and that hint's violation by a function g at rows X.
PROBLEMS = {
    "oddness": (
        lambda X: np.sin(X[:, 0]) + X[:, 1] ** 3 / 4,
        hf.Oddness(),
        lambda g, X: g(X) + g(-X),
    ),
    "symmetry": (
        lambda X: X[:, 0] * X[:, 1],
        hf.Invariance(hf.Symmetry({0: 1, 1: 0}), hf.Symmetry(negate=[0, 1])),
        lambda g, X: g(X) - g(-X[:, ::-1]),
    ),
    "shift": (
        lambda X: np.sin(X[:, 0] - X[:, 1]),
        hf.Invariance(hf.Shift([0, 1], (-1, 1))),
        lambda g, X: g(X) - g(X + 0.5),
    ),
    "monotonicity": (
        lambda X: np.tanh(3 * X[:, 0]) + np.cos(2 * X[:, 1]),
        hf.Monotonicity([0], points=DOMAIN),
        lambda g, X: np.maximum(
            g(select_interior_rows(X)) - g(select_interior_rows(X) + OFFSET), 0
        ),
    ),
    "convexity": (
        lambda X: np.abs(X[:, 0]) + np.sin(2 * X[:, 1]),
        hf.Convexity([0], points=DOMAIN),
        lambda g, X: np.maximum(
            2 * g(select_interior_rows(X))
            - g(select_interior_rows(X) + OFFSET)
            - g(select_interior_rows(X) - OFFSET),
            0,
        ),
    ),
    "approximation": (
        lambda X: np.maximum(X[:, 0] * X[:, 1], 0),
        hf.Approximation(low=0, points=DOMAIN),
        lambda g, X: np.minimum(g(X), 0),
    ),
}


def measure_hint_effect(target, hint, compute_violation):
    """Return medians over seeds: the violation ratio with to without `hint`, and the test error."""
    results = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-2, 2, size=(20, 2))
        y = target(X) + 0.1 * rng.normal(size=20)
        predict_with_hint, predict_without_hint = (
            train_network(X, y, hint, seed=seed),
            train_network(X, y, seed=seed),
        )
        violations = [
            np.mean(compute_violation(g, X_TEST) ** 2)
            for g in (predict_with_hint, predict_without_hint)
        ]
        test_error = np.mean((predict_with_hint(X_TEST) - target(X_TEST)) ** 2)
        results.append([violations[0] / violations[1], test_error])
    return np.median(results, axis=0)


@pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)
def test_hint_is_learned_without_underfitting(problem):
    target = problem[0]
    violation_ratio, error = measure_hint_effect(*problem)
    assert violation_ratio < 0.2
    assert error < target(X_TEST).var() / 2


@pytest.mark.parametrize(
    "schedule",
    [
        hf.SimpleRotation(),
        hf.WeightedRotation([1, 1], stochastic=True),
        hf.MaximumError(),
        hf.MaximumWeightedError([1, 10]),
        hf.AdaptiveMinimization(),
    ],
    ids=repr,
)
def test_oddness_extrapolates_under_every_schedule(schedule):
    X = np.linspace(0, 3, 30)[:, None]
    y = np.sin(X[:, 0])
    predict_with_hint = train_network(X, y, hf.Oddness(), seed=0, schedule=schedule)
    predict_without_hint = train_network(X, y, seed=0)
    baseline_error = np.mean((predict_without_hint(-X) + y) ** 2)
    assert np.mean((predict_with_hint(-X) + y) ** 2) < baseline_error / 10


def test_binary_hint_moves_probabilities_towards_zero_or_one():
    X = X_TEST[:10]
    binary_errors = []
    for hints in [hf.Binary(DOMAIN)], []:
        predict = train_network(X, X[:, 0] > 0, *hints, seed=0, steps=500, output="sigmoid")
        probabilities = predict(X_TEST)
        binary_errors.append(np.mean(probabilities * (1 - probabilities)))
        assert np.mean((probabilities > 0.5) == (X_TEST[:, 0] > 0)) > 0.8
    assert binary_errors[0] < binary_errors[1] / 2


def test_monotonicity_is_learned_on_diabetes_dataset():
    """Diabetes progresses with body mass, blood pressure and triglycerides."""
    X, y = ((a - a.mean(axis=0)) / a.std(axis=0) for a in load_diabetes(return_X_y=True))
    increasing_columns, results = [2, 3, 8], []
    for hints in [hf.Monotonicity(increasing_columns)], []:
        g = train_network(X[:150], y[:150], *hints, seed=0, steps=5000, hidden=(32, 32))
        decreases = [
            np.maximum(g(X[150:]) - g(X[150:] + np.eye(10)[j] / 2), 0) for j in increasing_columns
        ]
        results.append([np.mean(np.square(decreases)), np.mean((g(X[150:]) - y[150:]) ** 2)])
    violation_ratio, error_ratio = np.divide(*results)
    assert violation_ratio < 0.1
    assert error_ratio < 1
