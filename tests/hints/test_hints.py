"""Hints as value objects: names, equality, printing, copying, outputs, and `check_hint`."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

import hintfast as hf
from tests.probes import assert_close, make_learner, make_linear_network, make_random_network

X = np.random.default_rng(0).normal(size=(30, 3))
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def add_noise(X, rng):
    return X + rng.normal(size=X.shape)


class BoundedDifference(hf.Hint):
    """Outputs differ by at most `max_difference`. `corrupt_gradients` injects a gradient error."""

    def __init__(self, max_difference=0.0, corrupt_gradients=None, **options):
        super().__init__(**options)
        self.max_difference, self.corrupt_gradients = max_difference, corrupt_gradients

    def sample(self, n, rng, X):
        return X[rng.integers(len(X), size=n)], rng.normal(size=(n, 3))

    def error(self, g, g2):
        error, gradient = hf.kernels.approximation(
            g - g2, -self.max_difference, self.max_difference
        )
        return error, *(
            self.corrupt_gradients(gradient) if self.corrupt_gradients else (gradient, -gradient)
        )


def make_hints():
    return [
        hf.Examples(X, X[:, 0] > 0),
        hf.Examples(X, X[:, 1] > 0),
        hf.Examples(FRAME, X[:, 0] > 0),
        hf.Examples(X, X[:, 0] > 0, np.arange(30), "log"),
        hf.Oddness(),
        hf.Oddness(name="odd"),
        hf.Oddness(weight=2),
        hf.Oddness(exact=False),
        hf.Oddness(output=0),
        hf.Oddness(hf.Symmetry({"a": "b", "b": "a"}, ["c"]), X),
        hf.Oddness(points=FRAME),
        hf.Oddness(points=pl.DataFrame(2 * X, schema=["a", "b", "c"])),
        hf.Invariance(hf.Shift([0], (0, 1)), hf.Scale("b", (1, 2)), add_noise),
        hf.Invariance(pairs=(X, X + 1)),
        hf.Monotonicity([0], ["b"]),
        hf.Monotonicity(["b"], [0]),
        hf.Monotonicity(["b"], [0], hf.Box({"a": 0}, {"a": 1})),
        hf.Monotonicity(pairs=(X, X + 1)),
        hf.Convexity([0], [1], hf.Box([-3] * 3, [3] * 3)),
        hf.Approximation(0.9),
        hf.Approximation(np.linspace(0, 1, 30), points=X),
        hf.Approximation(np.linspace(0, 1, 30), points="data"),
        hf.Binary(),
        BoundedDifference(0.01),
        BoundedDifference(0.02),
    ]


def train_parameters(hint):
    network = make_random_network([3, 5, 1], output="sigmoid")
    make_learner(network, hf.Examples(FRAME, X[:, 2] > 0), hint).run(6)
    return network.parameters


@pytest.mark.parametrize("index", range(len(make_hints())))
def test_hint_equals_only_its_copies_and_is_reusable(index):
    hint, all_hints = make_hints()[index], make_hints()
    assert [hint == other for other in all_hints] == [i == index for i in range(len(all_hints))]
    assert hint != "oddness"
    parameters = train_parameters(hint)
    for duplicate in hint, copy.copy(hint), clone(hint), pickle.loads(pickle.dumps(hint)):
        assert (duplicate, hash(duplicate), repr(duplicate)) == (
            all_hints[index],
            hash(hint),
            repr(hint),
        )
        np.testing.assert_array_equal(train_parameters(duplicate), parameters)


@pytest.mark.parametrize("hint", make_hints())
def test_repr_is_short_and_evaluates_to_the_hint_unless_it_holds_rows(hint):
    assert len(repr(hint)) < 200
    if "<" not in repr(hint):
        assert eval(repr(hint), vars(hf) | {"BoundedDifference": BoundedDifference}) == hint


def test_hints_are_immutable_and_copy_their_points():
    rows = X.copy()
    hint = hf.Oddness(points=rows)
    rows[:] = 0
    assert hint == hf.Oddness(points=X)
    for instance, name in (hint, "weight"), (hint, "unknown"), (hf.Box([0], [1]), "low"):
        with pytest.raises(AttributeError, match="immutable"):
            setattr(instance, name, 2)
    with pytest.raises(ValueError, match="read-only"):
        hint.points[0] = 0


def test_repeated_default_names_get_a_numeric_suffix():
    hints = (
        hf.Monotonicity(0),
        BoundedDifference(),
        hf.Monotonicity(1),
        hf.Binary(name="b"),
        hf.Monotonicity(2),
    )
    learner = make_learner(hf.Network([3, 1], output="sigmoid"), *hints)
    assert list(learner.hints) == [
        "monotonicity",
        "boundeddifference",
        "monotonicity_2",
        "b",
        "monotonicity_3",
    ]


@pytest.mark.parametrize("output", [1, [2, 0], "q", ["r", "p"]], ids=str)
def test_output_selects_by_index_or_name(output):
    network, y = make_random_network([3, 5, 3]), pd.DataFrame(X**2, columns=["p", "q", "r"])
    indices = [1] if output in (1, "q") else [2, 0]
    g, g2, targets = network.predict(X)[:, indices], network.predict(-X)[:, indices], X[:, indices]
    learner = make_learner(
        network,
        hf.Oddness(points=X, output=output),
        hf.Examples(X, y),
        hf.Examples(X, targets, output=output),
        hf.Approximation(targets, targets, X, output=output),
    )
    residuals = [g + g2, network.predict(X) - X**2, g - targets, g - targets]
    assert_close(
        list(learner.errors().values()), [np.mean(residual**2) for residual in residuals], "float64"
    )


def test_a_softmax_accepts_class_indices():
    network, labels = make_random_network([3, 4], output="softmax"), np.arange(30) % 4
    error, _ = hf.error_and_gradient(network, hf.Examples(X, labels, loss="log"))
    assert error == pytest.approx(-np.log(network.predict(X)[range(30), labels]).mean())


def test_a_sample_weight_counts_as_repeating_the_row():
    network, counts = make_random_network([3, 5, 1]), np.arange(30) % 4
    weighted = hf.error_and_gradient(network, hf.Examples(X, X[:, 0], 7 * counts))
    rows = X.repeat(counts, axis=0)
    repeated = hf.error_and_gradient(network, hf.Examples(rows, rows[:, 0]))
    assert_close(np.hstack(weighted), np.hstack(repeated), "float64")


def test_error_and_gradient_uses_current_parameters_and_holds_no_reference():
    network, rows = make_linear_network([1]), np.ones((1, 1))
    hint = hf.Examples(rows, [0])
    _, gradient = hf.error_and_gradient(network, hint)
    network.parameters = [3, 0]
    np.testing.assert_equal(hf.error_and_gradient(network, hint), (9, [6, 6]))
    np.testing.assert_equal(gradient, [2, 2])
    for y in range(20):  # short-lived hints reuse each other's addresses
        assert hf.error_and_gradient(network, hf.Examples([[1]], [y]))[0] == (3 - y) ** 2
    reference = weakref.ref(rows)
    del rows, hint
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("hint", [*make_hints(), BoundedDifference(1e3)])
def test_check_hint_accepts_a_correct_gradient_and_keeps_the_parameters(hint):
    network = hf.Network([3, 5, 1], "relu", "sigmoid", seed=0)
    before = network.parameters.copy()
    hf.check_hint(hint, network, FRAME)
    np.testing.assert_array_equal(network.parameters, before)


@pytest.mark.parametrize(
    "corrupt_gradients",
    [
        lambda gradient: (-gradient, gradient),
        lambda gradient: (gradient, gradient),
        lambda gradient: (gradient, 0 * gradient),
        lambda gradient: (1.01 * gradient, -gradient),
        lambda gradient: (gradient * len(gradient), -gradient * len(gradient)),
        lambda gradient: (gradient[::-1], -gradient[::-1]),
        lambda gradient: (gradient * np.nan, -gradient),
    ],
    ids=["sign", "second sign", "zero", "one percent", "sum for mean", "order", "NaN"],
)
@pytest.mark.parametrize("scale", [1, 0], ids=["violated", "satisfied"])
def test_check_hint_finds_a_wrong_gradient(corrupt_gradients, scale):
    network = make_random_network([3, 5, 1], dtype="float32")
    network.parameters *= scale
    with pytest.raises(ValueError, match=r"gradient of BoundedDifference .* is wrong"):
        hf.check_hint(BoundedDifference(0.01, corrupt_gradients), network, X)


@pytest.mark.parametrize("scale", [5e-324, 4e307])
def test_only_the_ratios_of_sample_weights_matter(scale):
    rows, weights = [[1], [2], [3]], np.array([1.0, 4, 2])
    hint = hf.Examples(rows, [0, 0, 0], weights * scale)
    error, _ = hf.error_and_gradient(make_linear_network([1]), hint)
    assert error == pytest.approx(np.average([1, 4, 9], weights=weights))


def test_a_hint_with_exact_true_can_still_be_measured_and_checked():
    hint = hf.Approximation(high=0, points=[[2]], exact=True)
    assert hf.error_and_gradient(make_linear_network([1]), hint)[0] == 4
    hf.check_hint(hint, make_linear_network([1]), [[0]])
