"""Test the reference, which is the oracle for the kernels, against closed-form values."""

from dataclasses import replace
from math import log

import numpy as np
import pytest

from hintfast.reference import errors
from hintfast.reference.committee import train_committee
from hintfast.reference.learning import SGD, Adam, Learner, error_and_gradient
from hintfast.reference.network import Network

ROW_COUNT, LAYERS, PARAMETER_COUNT = 12, [3, 5, 4, 2], 54

# For each formula: the number of points per example, and the values of its other arguments.
FORMULAS = {
    errors.examples: (1, [0.3]),
    errors.log_loss: (1, [0.3]),
    errors.softmax_log_loss: (1, [0.3]),
    errors.oddness: (2, []),
    errors.probability_oddness: (2, []),
    errors.invariance: (2, []),
    errors.monotonicity: (2, []),
    errors.approximation: (1, [0.49, 0.51]),
    errors.binary: (1, []),
    errors.convexity: (3, []),
    errors.concavity: (3, []),
}
CASES = [
    (formula, output)
    for formula in FORMULAS
    for output in ["linear", "sigmoid", "softmax"]
    if output != "linear" or "log_loss" not in formula.__name__
]


@pytest.mark.parametrize(
    ("formula", "arguments", "expected"),
    [
        (errors.examples, (3, 1), 4),
        (errors.log_loss, (0.25, 0), log(4 / 3)),
        (errors.log_loss, (0.25, 1), log(4)),
        (errors.softmax_log_loss, (0.25, 1), log(4)),
        (errors.oddness, (3, -1), 4),
        (errors.probability_oddness, (0.75, 0.75), 0.25),
        (errors.invariance, (1, 4), 9),
        (errors.monotonicity, (4, 1), 9),
        (errors.monotonicity, (1, 4), 0),
        (errors.approximation, (-2, 0, 1), 4),
        (errors.approximation, (0.5, 0, 1), 0),
        (errors.approximation, (4, 0, 1), 9),
        (errors.binary, (0.25,), 0.1875),
        (errors.convexity, (0, 4, 2), 9),
        (errors.convexity, (0, -4, 2), 0),
        (errors.concavity, (0, -4, 2), 25),
        (errors.concavity, (0, 4, 2), 0),
    ],
)
def test_error_of_one_example(formula, arguments, expected):
    assert formula(*arguments)[0] == pytest.approx(expected)


@pytest.mark.parametrize("activation", ["tanh", "relu", "silu"])
@pytest.mark.parametrize(("formula", "output"), CASES)
def test_gradient_matches_finite_differences(formula, output, activation):
    rng = np.random.default_rng(0)
    parameters = rng.normal(scale=0.6, size=PARAMETER_COUNT)
    network = Network(LAYERS, parameters.tolist(), activation, output)
    point_count, constants = FORMULAS[formula]
    points = rng.normal(size=(point_count, ROW_COUNT, LAYERS[0])).tolist()
    reference_values = [
        np.full((ROW_COUNT, LAYERS[-1]), constant).tolist() for constant in constants
    ]

    def compute_error(offset):
        perturbed = replace(network, parameters=(parameters + offset).tolist())
        return error_and_gradient(perturbed, formula, points, reference_values)[0]

    _, gradient = error_and_gradient(network, formula, points, reference_values)
    differences = [
        (compute_error(offset) - compute_error(-offset)) / 2e-6
        for offset in 1e-6 * np.eye(PARAMETER_COUNT)
    ]
    assert np.abs(gradient).max() > 1e-4
    np.testing.assert_allclose(gradient, differences, atol=1e-7)


def test_parameters_are_row_major_weights_then_biases():
    rng = np.random.default_rng(0)
    w, b, w2, b2 = (rng.normal(size=shape) for shape in [(3, 4), 4, (4, 2), 2])
    X = rng.normal(size=(5, 3))
    network = Network([3, 4, 2], np.concat([w, b, w2, b2], axis=None).tolist())
    np.testing.assert_allclose(network.predict(X.tolist()), np.tanh(X @ w + b) @ w2 + b2)


def test_only_softmax_cross_entropy_is_summed_over_outputs():
    uniform = Network([1, 4], [0.0] * 8, output="softmax")
    batch = [[[1.0], [2.0]]], [[[1, 0, 0, 0], [0, 0, 1, 0]]]
    assert error_and_gradient(uniform, errors.softmax_log_loss, *batch)[0] == pytest.approx(log(4))
    assert error_and_gradient(uniform, errors.examples, *batch)[0] == pytest.approx(0.75 / 4)


@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        (SGD(0.1), -0.6),
        (SGD(0.1, momentum=0.5), -0.7),
        (Adam(0.1), -0.1 - 0.1 * (0.58 / 0.19) / (0.019996 / 0.001999) ** 0.5),
    ],
)
def test_two_optimizer_steps(optimizer, expected):
    parameters = [0.0]
    optimizer.step(parameters, [2.0])
    optimizer.step(parameters, [4.0])
    assert parameters == pytest.approx([expected])


def test_rotation_finds_line_determined_by_both_hints():
    network = Network([1, 1], [0.0, 1.0])
    hints = [
        lambda: (errors.examples, [[[1.0]]], [[[2.0]]]),
        lambda: (errors.oddness, [[[1.0]], [[-1.0]]], []),
    ]
    learner = Learner(network, hints, SGD(0.1))
    for _ in range(200):
        learner.run(1)
    assert network.parameters == pytest.approx([2, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("argument", "value"), [("activation", "gelu"), ("activation", "softmax"), ("output", "relu")]
)
def test_network_rejects_unknown_function(argument, value):
    with pytest.raises(ValueError, match=f"{argument} must be one of .* got '{value}'"):
        Network([1, 1], [0.0, 0.0], **{argument: value})


def test_committee_rejects_unknown_rule_even_if_no_row_needs_correction():
    with pytest.raises(ValueError, match=r"rule must be .* got 'nearest'"):
        train_committee([[1.0, 0.0]], [[1.0]], [1], "nearest", 1.0, 1)
