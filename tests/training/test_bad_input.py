"""Invalid input raises a descriptive error, and leaves the learner usable."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy import inf, nan

import hintfast as hf
from tests.probes import make_learner, make_random_network

X = np.random.default_rng(0).normal(size=(6, 2))
y = X[:, 0]
FRAME = pd.DataFrame(X, columns=["weight", "age"])
BOX = hf.Box([0, 0], [1, 1])


def replace_last_value(values, invalid_value):
    result = values.copy()
    result.flat[-1] = invalid_value
    return result


def create_learner(*hints, **settings):
    return make_learner(make_random_network([2, 4, 1]), hf.Examples(FRAME, y), *hints, **settings)


def make_cases(error_type, *rows):
    """Create parameters from rows of (function, message pattern) that raise `error_type`."""
    return [pytest.param(error_type, *row, id=row[-1]) for row in rows]


INVALID_HINTS = make_cases(
    ValueError,
    (lambda: hf.Examples(replace_last_value(X, nan), y), "X contains NaN in row 5, column 1"),
    (lambda: hf.Examples(replace_last_value(X, -inf), y), "X contains infinity"),
    (lambda: hf.Examples(np.ma.masked_greater(X, 1), y), "X contains NaN"),
    (lambda: hf.Examples(X, replace_last_value(y, nan)), "y contains NaN"),
    (lambda: hf.Examples(FRAME.convert_dtypes().mask(FRAME > 1), y), "X contains NaN in row"),
    (lambda: hf.Examples([[1, 10**400]], [1]), "too large for float64"),
    (lambda: hf.Oddness(weight=10**400), "weight is too large"),
    (lambda: hf.Oddness(points=[[1, 2], [3]]), "rows differ in length"),
    (lambda: hf.Oddness(points=hf.Box({"age": 0, 1: -1}, {})), "twice"),
    (lambda: hf.Examples(X, y[:-1]), "6 rows, but y"),
    (lambda: hf.Examples(y, y), "table of rows by columns"),
    (lambda: hf.Examples([[1, 2], [3]], [1, 2]), "rectangular"),
    (lambda: hf.Examples(X[:0], y[:0]), "no rows"),
    (lambda: hf.Examples(X[:, :1], y), "1 columns, but the network takes 2"),
    (lambda: hf.Examples(X, X), "y has 2 column"),
    (lambda: hf.Examples(X, y, np.ones(5)), "but sample_weight"),
    (lambda: hf.Examples(X, y, np.zeros(6)), "not all zero"),
    (lambda: hf.Examples(X, y, replace_last_value(np.ones(6), -1)), "not negative"),
    (
        lambda: hf.Examples(X, y, replace_last_value(np.ones(6), nan)),
        "sample_weight must be finite",
    ),
    (lambda: hf.Examples(X, y, loss="huber"), "'squared', 'log'"),
    (lambda: hf.Examples(X, y > 0, loss="log"), "needs probabilities"),
    (lambda: hf.Examples(FRAME.rename(columns={"age": "year"}), y), r"Unknown: \['year'\]"),
    (lambda: hf.Monotonicity(["wieght"]), "Did you mean 'weight'"),
    (lambda: hf.Monotonicity([2]), "indices are 0 to 1"),
    (lambda: hf.Monotonicity([-1]), "column -1"),
    (lambda: hf.Monotonicity([0], [0]), "both increasing and decreasing"),
    (lambda: hf.Monotonicity([1], ["age"]), "as both increasing"),
    (lambda: hf.Monotonicity(), "columns, or pairs"),
    (lambda: hf.Monotonicity([0], pairs=(X, X)), "needs either increasing"),
    (lambda: hf.Monotonicity(pairs=(X, X[1:])), "sides of pairs"),
    (lambda: hf.Monotonicity(pairs=(X, replace_last_value(X, nan))), "pairs contains NaN"),
    (lambda: hf.Convexity([0], [0]), "both convex and concave"),
    (lambda: hf.Convexity(), "convex or concave"),
    (lambda: hf.Approximation(1, 0), "low above high"),
    (lambda: hf.Approximation(y, 0, X), "has low above"),
    (lambda: hf.Approximation(nan), "must not be NaN"),
    (lambda: hf.Approximation(y), "bounds for 6 rows"),
    (lambda: hf.Approximation(y[1:], points="data"), "bounds for 5 rows"),
    (lambda: hf.Binary(), "sigmoid or a softmax"),
    (lambda: hf.Invariance(), "transforms or pairs"),
    (lambda: hf.Invariance(points=X, pairs=(X, X)), "points or pairs"),
    (lambda: hf.Invariance(hf.Shift([5], (0, 1))), "Shift names the column 5"),
    (lambda: hf.Invariance(hf.Scale([0], (2, 1))), "low at most high"),
    (lambda: hf.Invariance(hf.Symmetry({0: 1})), "not a permutation"),
    (lambda: hf.Invariance(hf.Symmetry({0: "age"})), "is not a permutation"),
    (lambda: hf.Oddness(hf.Symmetry()), "to move or to negate"),
    (lambda: hf.Oddness(points="everywhere"), "it must be 'data'"),
    (lambda: hf.Oddness(points=X[:0]), "one or more rows"),
    (lambda: hf.Oddness(points=X.T), "points has 6 columns"),
    (lambda: hf.Oddness(points=replace_last_value(X, inf)), "points contains infinity"),
    (lambda: hf.Oddness(points=hf.Box([1, 0], [0, 1])), "low above high for column 0"),
    (lambda: hf.Oddness(points=hf.Box({"age": 1}, {1: 0})), "box_low must not exceed box_high"),
    (lambda: hf.Oddness(points=hf.Box([0], [1])), "Box has 1 bounds"),
    (lambda: hf.Oddness(points=hf.Box([0, 0], [1, inf])), "high must be finite"),
    (lambda: hf.Oddness(output=1), "names the output 1"),
    (lambda: hf.Oddness(name="examples"), "already a hint named"),
    (lambda: hf.Oddness(weight=-1), "weight must be"),
    (lambda: hf.Oddness(weight=nan), "weight must be finite"),
    (lambda: hf.Oddness(exact=True), "supports only soft constraints"),
) + make_cases(
    TypeError,
    (lambda: hf.Oddness, "Expected a hint"),
    (lambda: hf.Hint(), "must define sample"),
    (lambda: hf.Examples(X.astype(str), y), "must hold real numbers"),
    (lambda: hf.Examples(X * 1j, y), "not complex"),
    (lambda: hf.Examples(scipy.sparse.csr_array(X), y), "not csr_array. Make it dense"),
    (lambda: hf.Examples(X, None), "y must hold real numbers, not NoneType"),
    (lambda: hf.Examples(FRAME.assign(age="old"), y), "real numbers"),
    (lambda: hf.Monotonicity([[0]]), "index or name"),
    (lambda: hf.Monotonicity([True, False]), "not True"),
    (lambda: hf.Monotonicity({"weight": 1, "age": -1}), "not a mapping"),
    (lambda: hf.Invariance([hf.Shift(0, (0, 1))]), "A transform must be"),
    (lambda: hf.Oddness([0]), "takes a Symmetry"),
    (lambda: hf.Oddness(points=3), "points must be"),
    (lambda: hf.Oddness(wieght=2), "wieght"),
)


@pytest.mark.parametrize(("error_type", "make_hint", "message"), INVALID_HINTS)
def test_invalid_hint_raises_and_leaves_learner_unchanged(error_type, make_hint, message):
    learner, control = create_learner(hf.Oddness()), create_learner(hf.Oddness())
    with pytest.raises(error_type, match=message):
        learner.add(make_hint())
    if "already" not in message:
        with pytest.raises(error_type, match=message):
            learner.replace("oddness", make_hint())
    assert learner.run(6).visits == control.run(6).visits
    np.testing.assert_array_equal(learner.network.parameters, control.network.parameters)


def add_hint_to_network(output, output_count, hint):
    return hf.Learner(hf.Network([2, output_count], output=output)).add(hint)


INVALID_CALLS = make_cases(
    ValueError,
    (lambda _: hf.Network([3]), "2 to 65 widths"),
    (lambda _: hf.Network([3, 0, 1]), "at least 1"),
    (lambda _: hf.Network([3, 1], "gelu"), "'tanh', 'relu', 'silu', not"),
    (lambda _: hf.Network([3, 1], output="softmax"), "two or more outputs"),
    (lambda _: hf.Network([3, 1], dtype=np.float16), "dtype must be"),
    (lambda _: hf.Network([3, 1], dtype=None), "'float64', not None"),
    (lambda _: hf.Adam(cosine_steps=2**70), "cosine_steps must be below"),
    (lambda _: hf.WeightedRotation([1e308, 1e308]), "frequencies must be finite"),
    (lambda _: hf.MaximumError().choose(0, [nan, 1]), "errors must not contain NaN"),
    (lambda _: hf.MaximumError().choose(0, X), "errors must be a sequence"),
    (lambda _: hf.Network([3, 1], seed=-1), "seed must be"),
    (lambda learner: learner.network.predict(replace_last_value(X, nan)), "NaN in row 5"),
    (lambda learner: learner.network.jacobian(replace_last_value(X, inf)), "infinity in row 5"),
    (lambda learner: learner.network.predict(X.T), "6 columns, but the model takes 2"),
    (lambda learner: learner.network.predict(X[0]), r"reshape\(1, -1\)"),
    (
        lambda learner: learner.network.predict(FRAME.rename(columns={"age": "x"})),
        r"Unknown: \['x'\]",
    ),
    (lambda _: hf.Network([2, 1]).predict(X * 1e300), "too large for float32"),
    (lambda learner: setattr(learner.network, "parameters", [1]), r"shape \(17,\)"),
    (
        lambda learner: setattr(learner.network, "parameters", np.full(17, nan)),
        "parameters must be finite",
    ),
    (lambda learner: hf.Learner(learner.network, batch_size=0), "batch_size"),
    (lambda learner: hf.Learner(learner.network).run(1), "no hints"),
    (
        lambda learner: make_learner(learner.network, hf.Oddness()).run(1),
        "'oddness' .* add Examples",
    ),
    (
        lambda learner: make_learner(learner.network, hf.Oddness(points="data")).errors(),
        "add Examples",
    ),
    (lambda learner: learner.run(-1), "steps must be at least 0"),
    (lambda learner: learner.run(1, callback_every=0), "callback_every"),
    (lambda learner: learner.replace("exmaples", hf.Oddness()), "no hint named"),
    (lambda _: add_hint_to_network("softmax", 3, hf.Oddness()), "three or more classes"),
    (
        lambda _: add_hint_to_network("softmax", 3, hf.Examples(X, np.arange(6), loss="log")),
        r"classes are \[0, 1, 2\]",
    ),
    (
        lambda _: add_hint_to_network("softmax", 2, hf.Examples(X, np.ones((6, 2)), loss="log")),
        "sum to 1",
    ),
    (
        lambda _: add_hint_to_network("sigmoid", 1, hf.Examples(X, np.sign(y), loss="log")),
        "between 0 and 1",
    ),
    (lambda _: hf.WeightedRotation([0, 0]), "not all zero"),
    (lambda _: hf.MaximumWeightedError([1, -1]), r"non-negative .* got \[1, -1\]"),
    (lambda _: create_learner(schedule=hf.WeightedRotation([1, 2])).run(1), "one for each hint"),
    (lambda _: create_learner(schedule=hf.MaximumWeightedError({"x": 1})).run(1), "'examples'"),
    (lambda _: hf.SGD(0), "learning_rate"),
    (lambda _: hf.SGD(0.1, momentum=1), "momentum"),
    (lambda _: hf.Adam(weight_decay=nan), "weight_decay"),
    (
        lambda learner: hf.error_and_gradient(learner.network, hf.Oddness(points=BOX)),
        "explicit points",
    ),
    (
        lambda learner: hf.error_and_gradient(learner.network, hf.Monotonicity(0, points=X)),
        "give it pairs",
    ),
) + make_cases(
    TypeError,
    (lambda _: hf.Network(3), "list the widths"),
    (lambda _: hf.Network([3, 1.5]), "must be an integer"),
    (lambda _: hf.Learner("network"), "hintfast Network"),
    (lambda _: hf.error_and_gradient(None, hf.Oddness(points=X)), "must be a hintfast Network"),
    (lambda learner: hf.Learner(learner.network, hf.MaximumError), "schedule must be"),
    (lambda learner: hf.Learner(learner.network, optimizer="adam"), "optimizer must be"),
    (lambda learner: learner.run(1e3), "steps must be an integer"),
    (lambda learner: learner.run(1, callback=3), "callback must be"),
)


@pytest.mark.parametrize(("error_type", "call", "message"), INVALID_CALLS)
def test_invalid_call_raises_and_leaves_learner_unchanged(error_type, call, message):
    learner = create_learner()
    with pytest.raises(error_type, match=message):
        call(learner)
    np.testing.assert_array_equal(
        learner.network.parameters, make_random_network([2, 4, 1]).parameters
    )
    assert learner.run(2).visits == {"examples": 2}


def test_hint_added_before_examples_is_validated_by_run_and_replaceable():
    learner = make_learner(hf.Network([2, 1]), hf.Monotonicity("aeg"), hf.Examples(FRAME, y))
    with pytest.raises(ValueError, match="Did you mean 'age'"):
        learner.run(2)
    learner.replace("monotonicity", hf.Monotonicity("age"))
    assert learner.run(2).visits == {"monotonicity": 1, "examples": 1}


def test_conflicting_hints_are_accepted():
    hints = hf.Monotonicity(0), hf.Monotonicity((), 0), hf.Approximation(low=5), hf.Examples(X, y)
    learner = make_learner(hf.Network([2, 4, 1], output="sigmoid", seed=0), *hints)
    assert list(learner.run(600).visits.values()) == [100, 100, 100, 300]
    assert learner.errors()["approximation"] > 16


class Callbacks(hf.Hint):
    """Implements all callbacks. The one named `faulty_callback` applies `fault` to its result."""

    faulty_callback = fault = None

    def inject_fault(self, callback_name, result):
        return self.fault(result) if callback_name == self.faulty_callback else result

    def sample(self, n, rng, X):
        return self.inject_fault("sample", (np.ones((n, 2)),))

    def error(self, g):
        return self.inject_fault("error", hf.kernels.examples(g, 5))

    def step(self, parameters, gradient):
        return self.inject_fault("step", parameters)

    def __deepcopy__(self, memo):
        return self

    def choose(self, step, errors):
        return self.inject_fault("choose", step % len(errors))

    def create_learner(self, callback_name):
        schedule = {
            "frequencies": hf.WeightedRotation(lambda _: self.inject_fault(callback_name, [1] * 4)),
            "estimate": hf.AdaptiveMinimization(lambda _: self.inject_fault(callback_name, 0)),
        }.get(callback_name, self)
        return create_learner(
            self,
            hf.Oddness(points=lambda n, rng: self.inject_fault("points", np.ones((n, 2)))),
            hf.Invariance(lambda X, rng: self.inject_fault("transform", X)),
            schedule=schedule,
            optimizer=self,
        )


def make_raising_fault(error_type):
    def raise_error(result):
        raise error_type("injected")

    return raise_error


CALLBACK_NAMES = [
    "sample",
    "error",
    "points",
    "transform",
    "step",
    "choose",
    "frequencies",
    "estimate",
]


@pytest.mark.parametrize(
    ("callback_name", "fault", "error_type", "message"),
    [
        *[
            (name, make_raising_fault(error_type), error_type, "injected")
            for name in CALLBACK_NAMES
            for error_type in (KeyError, KeyboardInterrupt)
        ],
        ("sample", lambda result: result[0], TypeError, "tuple of tables"),
        ("sample", lambda result: result * 2, ValueError, "same number of tables"),
        ("sample", lambda result: (result[0][1:],), ValueError, "63 rows, but 64"),
        ("error", lambda result: result[0], ValueError, "error and 1 gradient"),
        ("error", lambda result: result[::-1], ValueError, "mean error first"),
        ("error", lambda result: (result[0], result[1][:, None]), ValueError, "gradient of shape"),
        ("error", lambda result: (nan, result[1]), FloatingPointError, "'callbacks'"),
        ("points", lambda result: result * nan, ValueError, "result of points contains NaN"),
        ("points", lambda result: result[:, :1], ValueError, "result of points has 1 columns"),
        ("transform", lambda result: None, TypeError, "result of a transform"),
        ("transform", lambda result: np.tile(result, (9, 1)), ValueError, "576 rows, but 64"),
        ("step", lambda result: result - 1, TypeError, "in place"),
        ("step", lambda result: result.fill(inf), FloatingPointError, "'examples'"),
        ("choose", lambda result: 4, ValueError, "returned index 4"),
        ("choose", lambda result: -1, ValueError, "at least 0"),
        ("choose", lambda result: "callbacks", TypeError, "integer"),
        ("frequencies", lambda result: result[1:], ValueError, "one for each hint"),
        ("estimate", lambda result: nan, ValueError, "NaN"),
    ],
)
def test_callback_error_propagates_and_learner_remains_usable(
    callback_name, fault, error_type, message
):
    callbacks = Callbacks()
    learner = callbacks.create_learner(callback_name)
    learner.run(4)
    callbacks.faulty_callback, callbacks.fault = callback_name, fault
    with pytest.raises(error_type, match=message):
        learner.run(4)
    callbacks.faulty_callback = None
    assert sum(learner.run(8).visits.values()) == 8
    np.testing.assert_array_equal(
        learner.network.parameters, make_random_network([2, 4, 1]).parameters
    )
