"""Test `Learner.run`: history, callbacks, divergence, and concurrent use of one network."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hintfast as hf
from tests.probes import make_learner, make_linear_network, make_random_network

X = np.random.default_rng(0).normal(size=(50, 3))
y = X[:, 0] * X[:, 1]


def create_learner(**settings):
    return make_learner(make_random_network([3, 6, 1]), hf.Examples(X, y), hf.Oddness(), **settings)


def test_parameters_are_a_writable_view_in_documented_order(rng, dtype):
    network = hf.Network([3, 4, 2], "relu", dtype=dtype)
    arrays = W, b, V, c = [rng.normal(size=shape) for shape in [(3, 4), 4, (4, 2), 2]]
    view = network.parameters
    network.parameters = np.concatenate([array.ravel() for array in arrays])
    np.testing.assert_allclose(network.predict(X), np.maximum(X @ W + b, 0) @ V + c, atol=1e-5)
    view[:] = 0
    assert not network.predict(X).any()
    del network
    gc.collect()
    assert (view.dtype, view.tolist()) == (dtype, [0] * 26)


@pytest.mark.parametrize("steps", [0, 1, 17, 1000, 54_321])
def test_history_covers_whole_run_with_bounded_length(steps):
    learner = create_learner(batch_size=1)
    learner.run(5)
    history = learner.run(steps)
    assert history.visits == {"examples": steps // 2, "oddness": steps - steps // 2}
    assert len(history.steps) <= 500
    assert [5, *history.steps][-1] == learner.step == 5 + steps
    interval_steps = sum(history.visits_between.values())
    np.testing.assert_array_equal(np.diff([5, *history.steps]), interval_steps)
    for errors in history.errors.values():
        assert errors.shape == history.steps.shape
        assert (errors > 0).all()


def test_history_evaluates_hint_without_steps():
    hints = hf.Examples([[1]], [2]), hf.Oddness(points=[[1]])
    learner = make_learner(make_linear_network([0]), *hints, schedule=hf.WeightedRotation([1, 0]))
    recorded_errors = learner.run(200).errors["oddness"]
    assert recorded_errors[-1] == pytest.approx((2 * learner.network.parameters[1]) ** 2)
    assert (np.diff(recorded_errors) > 0).all()


def test_errors_estimate_mean_over_hint_points():
    hints = hf.Approximation(high=0, points=hf.Box([0], [3])), hf.Examples([[1], [2]], [0, 0])
    errors = make_learner(make_linear_network([1]), *hints).errors()
    assert errors == {"approximation": pytest.approx(3, rel=0.05), "examples": 2.5}


def test_callback_receives_learner_and_step_and_can_stop_run():
    class CallRecorder(list):  # falsy while it is empty, which must not disable the callback
        def __call__(self, learner, step):
            self.append((learner, step))
            return step >= 45

    learner, calls = create_learner(), CallRecorder()
    assert sum(learner.run(25, callback=calls, callback_every=10).visits.values()) == 25
    history = learner.run(1000, callback=calls, callback_every=10)
    assert calls == [(learner, step) for step in (10, 20, 35, 45)]
    assert (sum(history.visits.values()), history.steps[-1]) == (20, 45)


def test_callback_can_replace_and_free_training_rows():
    def replace_hints(learner, step):
        rows = np.tile(X, (2000, 1))  # large enough to be unmapped when freed
        learner.replace("examples", hf.Examples(rows, np.full(len(rows), 3)))
        learner.replace("oddness", hf.Convexity(0, points=rows, weight=0))  # enlarges the workspace

    learner = create_learner(optimizer=hf.Adam(0.02))
    learner.run(1000, callback=replace_hints, callback_every=200)
    np.testing.assert_allclose(learner.network.predict(X), 3, atol=0.3)


def test_callback_cannot_add_hint_nest_run_or_resize_arrays():
    rows = X.copy()
    learner = make_learner(make_random_network([3, 6, 1]), hf.Examples(rows, y))
    for operation, error_type in [
        (lambda: learner.add(hf.Oddness()), RuntimeError),
        (lambda: learner.run(1), RuntimeError),
        (lambda: rows.resize((1, 1)), ValueError),
        (lambda: learner.network.parameters.resize(1), ValueError),
    ]:
        with pytest.raises(error_type, match=r"during a run|resize"):
            learner.run(10, callback=lambda *_, operation=operation: operation(), callback_every=5)
    assert learner.run(2).visits == {"examples": 2}


@pytest.mark.parametrize(
    "operation",
    [
        lambda learner: learner.replace("examples", hf.Examples(X[:2], y[:2])),
        lambda learner: learner.add(hf.Oddness()),
        lambda learner: learner.errors(),
        lambda learner: learner.run(1),
    ],
    ids=["replace", "add", "errors", "run"],
)
def test_reentrant_call_during_step_raises(operation):
    learner = create_learner()
    learner.add(hf.Invariance(lambda X, rng: operation(learner)))
    for call in lambda: learner.run(3), learner.errors:
        with pytest.raises(RuntimeError, match=r"middle of a step|during a run"):
            call()
    learner.replace("invariance", hf.Oddness())
    assert sum(learner.run(3).visits.values()) == 3


def test_transform_can_keep_and_overwrite_its_argument():
    received_arrays = []

    def shift_and_overwrite(X, rng):
        received_arrays.append(X)
        shifted, X[:] = X + 1, np.nan
        return shifted

    final_parameters = []
    for transform in shift_and_overwrite, lambda X, rng: X + 1:
        learner = create_learner()
        learner.add(hf.Invariance(transform))
        learner.run(9)
        final_parameters.append(learner.network.parameters)
    np.testing.assert_array_equal(*final_parameters)
    assert np.isnan(received_arrays).all()


@pytest.mark.parametrize(
    ("layers", "batch_size", "threads"), [([3, 6, 1], 64, 1), ([3, 128, 128, 1], 256, 2)], ids=str
)
def test_divergence_error_names_hint_and_step_and_parameters_stay_finite(
    layers, batch_size, threads, dtype
):
    network = make_random_network(layers, "relu", dtype=dtype)
    initial_parameters = network.parameters.copy()
    hints = hf.Approximation(high=1e30, weight=0), hf.Examples(X, y, name="labels")
    settings = {"optimizer": hf.SGD(1e4, 0.5), "batch_size": batch_size, "threads": threads}
    learner = make_learner(network, *hints, schedule=hf.WeightedRotation([0, 1]), **settings)
    with pytest.raises(FloatingPointError, match=r"'labels' at step \d+") as exception_info:
        learner.run(5000)
    assert f"step {learner.step}:" in str(exception_info.value)
    assert np.isfinite(network.parameters).all()
    network.parameters = initial_parameters
    learner.replace("labels", hf.Examples(X, y, weight=1e-8))
    learner.run(20)
    assert np.abs(network.parameters - initial_parameters).max() < 1


@pytest.mark.parametrize("schedule", [hf.SimpleRotation(), hf.AdaptiveMinimization()], ids=repr)
def test_float32_overflow_raises_and_parameters_stay_finite(schedule):
    for examples in hf.Examples(X * 1e40, y), hf.Examples(X, y * 1e25):
        learner = make_learner(hf.Network([3, 6, 1], seed=0), examples, schedule=schedule)
        with pytest.raises(FloatingPointError, match="standardize"):
            learner.run(100)
        assert np.isfinite(learner.network.parameters).all()


def test_concurrent_inference_matches_sequential_inference(rng):
    network, rows = make_random_network([3, 64, 64, 1], "relu"), rng.normal(size=(8, 2000, 3))
    hint = hf.Oddness(points=rows[0])

    def evaluate_batch(batch):
        return network.predict(batch), network.jacobian(batch), hf.error_and_gradient(network, hint)

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(
            list(pool.map(evaluate_batch, rows)), list(map(evaluate_batch, rows))
        )


def test_concurrent_training_raises_and_does_not_affect_run():
    learner, control = create_learner(), create_learner()
    other_learner = make_learner(learner.network, hf.Examples(X, -y))
    barrier = threading.Barrier(2, timeout=60)

    def wait_for_main_thread(*_):
        barrier.wait()
        barrier.wait()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(learner.run, 100, callback=wait_for_main_thread, callback_every=60)
        barrier.wait()
        for operation in [
            lambda: learner.run(1),
            lambda: other_learner.run(1),
            lambda: learner.add(hf.Oddness()),
            lambda: learner.replace("examples", hf.Oddness()),
            lambda: setattr(learner.network, "parameters", control.network.parameters),
            learner.errors,
        ]:
            with pytest.raises(RuntimeError, match="Another thread"):
                operation()
        barrier.wait()
        future.result()
    control.run(100)
    np.testing.assert_array_equal(learner.network.parameters, control.network.parameters)


def make_hints_strategy(input_count, output_count):
    """Return a Hypothesis strategy for lists of up to four built-in hints."""
    column, output = st.integers(0, input_count - 1), st.none() | st.integers(0, output_count - 1)
    rows = np.random.default_rng(1).normal(size=(7, input_count))
    points = st.sampled_from(
        [None, "data", rows, hf.Box({0: -1}, {0: 1}), lambda n, rng: rng.random((n, input_count))]
    )
    mirror = st.builds(hf.Symmetry, negate=column)
    transforms = mirror | st.builds(hf.Shift, column, st.just((0, 1))) | st.just(lambda X, rng: -X)
    common_arguments = {"points": points, "output": output, "weight": st.sampled_from([0, 1, 2.5])}
    return st.lists(
        st.builds(hf.Oddness, st.none() | mirror, **common_arguments)
        | st.builds(hf.Invariance, transforms, transforms, **common_arguments)
        | st.builds(hf.Monotonicity, decreasing=column, increasing=st.just(()), **common_arguments)
        | st.builds(hf.Convexity, column, **common_arguments)
        | st.builds(hf.Approximation, st.just(0.6), **common_arguments)
        | st.builds(hf.Binary, **common_arguments),
        max_size=4,
    )


@given(
    layers=st.lists(st.integers(1, 70), min_size=2, max_size=4),
    activation=st.sampled_from(["tanh", "relu", "silu"]),
    dtype=st.sampled_from(["float32", "float64"]),
    batch_size=st.integers(1, 600),
    schedule=st.sampled_from([hf.SimpleRotation(), hf.MaximumError(), hf.AdaptiveMinimization()]),
    data=st.data(),
)
def test_random_hints_give_identical_parameters_in_one_run_or_two(
    layers, activation, dtype, batch_size, schedule, data
):
    rng = np.random.default_rng(0)
    examples = hf.Examples(rng.normal(size=(9, layers[0])), rng.random((9, layers[-1])))
    hints = data.draw(
        st.permutations([examples, *data.draw(make_hints_strategy(layers[0], layers[-1]))])
    )
    final_parameters = []
    for step_counts, threads in ([10], 1), ([3, 7], 2):
        network = make_random_network(layers, activation, "sigmoid", dtype)
        settings = {"schedule": schedule, "batch_size": batch_size, "threads": threads}
        learner = make_learner(network, *hints, **settings)
        assert [sum(learner.run(steps).visits.values()) for steps in step_counts] == step_counts
        final_parameters.append(network.parameters)
    np.testing.assert_array_equal(*final_parameters)
    assert np.isfinite(final_parameters).all()
