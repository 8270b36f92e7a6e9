"""`hintfast.kernels`, against the reference."""

import numpy as np
import pytest
from scipy.special import expit, log_expit

import hintfast as hf
from hintfast._kernels.extension import OBJECTIVE_KINDS, compute_objective
from hintfast.hints.spec import HintSpec
from hintfast.reference import errors
from tests.kernels.test_array_layouts import SpecHint
from tests.probes import assert_close

ARGUMENT_COUNTS = {
    "examples": 2,
    "oddness": 2,
    "invariance": 2,
    "monotonicity": 2,
    "approximation": 3,
    "binary": 1,
    "convexity": 3,
}


def make_arguments(name, shape, dtype):
    values = np.random.default_rng(0).uniform(size=(ARGUMENT_COUNTS[name], *shape)).astype(dtype)
    if name == "approximation":
        values[1:].sort(axis=0)
    return list(values)


@pytest.mark.parametrize("shape", [(1,), (15,), (17,), (256,), (257,), (5001,), (7, 3), (2, 3, 4)])
@pytest.mark.parametrize("name", ARGUMENT_COUNTS)
def test_kernel_matches_the_reference(name, shape, dtype):
    arguments = make_arguments(name, shape, dtype)
    error, *gradients = getattr(hf.kernels, name)(*arguments)
    expected, expected_gradients = errors.compute_mean_error(
        getattr(errors, name), *[a.ravel().tolist() for a in arguments]
    )
    assert_close(error, expected, dtype)
    for gradient, expected_gradient in zip(gradients, expected_gradients, strict=True):
        assert (gradient.dtype, gradient.shape) == (dtype, shape)
        assert_close(gradient.ravel(), expected_gradient, dtype)


@pytest.mark.parametrize("name", ARGUMENT_COUNTS)
def test_result_is_independent_of_layout_and_arguments_are_unchanged(name):
    kernel, arguments = getattr(hf.kernels, name), make_arguments(name, (9, 4), "float64")
    expected = kernel(*arguments)
    for convert in np.asfortranarray, lambda a: a.repeat(2, axis=1)[:, ::2], np.ndarray.tolist:
        np.testing.assert_equal(kernel(*map(convert, arguments)), expected)
    np.testing.assert_equal(arguments, make_arguments(name, (9, 4), "float64"))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", ARGUMENT_COUNTS)
def test_non_finite_outputs_raise(name, value, dtype):
    arguments = make_arguments(name, (700,), dtype)
    arguments[0][-1] = value
    with pytest.raises(ValueError, match="NaN or infinity"):
        getattr(hf.kernels, name)(*arguments)


def test_scalar_and_infinite_bounds(dtype):
    g = np.linspace(-2, 2, 1001, dtype=dtype)
    error, gradient = hf.kernels.approximation(g, 0, np.inf)
    assert_close(error, np.mean(np.minimum(g, 0) ** 2), dtype)
    assert_close(gradient, 2 * np.minimum(g, 0) / 1001, dtype)


def test_oddness_total_and_concave_options():
    assert hf.kernels.oddness([0.25], [0.5], total=1)[0] == 0.0625
    np.testing.assert_equal(
        hf.kernels.convexity([1.0], [0.0], [3.0], concave=True), [4, [2], [-4], [2]]
    )


def test_the_log_loss_is_accurate_for_any_logit(dtype):
    z, y = np.linspace(-200, 200, 801, dtype=dtype), np.arange(801) % 3 / 2
    error, gradient = hf.kernels.log_loss(z, y)
    assert_close(error, -np.mean(y * log_expit(z) + (1 - y) * log_expit(-z)), dtype)
    assert_close(gradient, (expit(z.astype(float)) - y) / 801, dtype)


def test_a_long_float32_sum_loses_no_accuracy():
    g = np.full(3_000_000, 0.1, np.float32)
    assert hf.kernels.examples(g, 0)[0] == pytest.approx(0.01, rel=1e-6)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("examples", ([1, 2], [[1], [2]]), "different shapes"),
        ("examples", ([], []), "no outputs"),
        ("examples", ([1], [np.nan]), "y contains NaN"),
        ("approximation", ([1], 2, 1), "low at most high"),
        ("approximation", ([1], np.nan, 1), "low at most high"),
        ("binary", ([1.5],), "between 0 and 1"),
        ("log_loss", ([0], [2]), "between 0 and 1"),
    ],
)
def test_invalid_values_raise(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(hf.kernels, name)(*arguments)


@pytest.mark.parametrize("g", [["a"], [1j], [object()]])
def test_invalid_types_raise(g):
    with pytest.raises(TypeError, match="real numbers"):
        hf.kernels.binary(g)


@pytest.mark.parametrize("kind", ["user", "undescribed"])
def test_kind_without_formula_raises(kind):
    with pytest.raises(ValueError, match="no error formula"):
        compute_objective(OBJECTIVE_KINDS[kind], [np.ones(3)], [], None)


def test_unknown_kind_raises():
    with pytest.raises(ValueError, match="kind is unknown, got 'poisson'"):
        hf.Learner(hf.Network([1, 1])).add(SpecHint(HintSpec("poisson")))
    with pytest.raises(TypeError, match="kind=99"):
        compute_objective(99, [np.ones(3)] * 3, [1.0], None)
