"""A seed gives bitwise identical results with split runs, threads, callbacks and progress bars."""

import copy
import pickle

import numpy as np
import pytest

import hintfast as hf
from hintfast.reference.learning import SGD
from tests.probes import make_learner

X = np.random.default_rng(0).normal(size=(90, 4))
y = np.tanh(X[:, 0]) - X[:, 1] ** 2


class BoundsHint(hf.Hint):
    def sample(self, n, rng, X):
        return (X[rng.integers(len(X), size=n)],)

    def error(self, g):
        return hf.kernels.approximation(g, -0.5, 0.5)


class GreedySchedule:
    def choose(self, step, errors):
        return int(np.argmax(errors * (1 + np.arange(len(errors)) == step % 7)))


BUILT_IN_HINTS = [
    hf.Oddness(),
    hf.Monotonicity([0], [1]),
    hf.Convexity([2], points="data"),
    hf.Invariance(hf.Symmetry({2: 3, 3: 2}), hf.Shift(3, (0, 1)), points=hf.Box({0: 0}, {})),
]
CUSTOM_HINTS = [BoundsHint(), hf.Invariance(lambda X, rng: X + rng.normal(size=X.shape))]
SETTINGS = {
    "default": {},
    "deterministic": {"schedule": hf.WeightedRotation([5, 0, 1, 2, 3, 1, 0.1])},
    "stochastic": {"schedule": hf.WeightedRotation([5, 1, 1, 2, 3, 1, 1], stochastic=True)},
    "varying": {"schedule": hf.WeightedRotation(lambda step: [step, *[9] * 6])},
    "maximum": {"schedule": hf.MaximumError(), "optimizer": hf.SGD(0.01, 0.9)},
    "adaptive": {"schedule": hf.AdaptiveMinimization(), "optimizer": hf.Adam(cosine_steps=120)},
    "custom": {"schedule": GreedySchedule(), "optimizer": SGD(0.01, 0.5)},
}


def create_learner(*hints, layers=(4, 9, 1), dtype="float32", activation="tanh", **settings):
    hints = hints or (hf.Examples(X, y), *BUILT_IN_HINTS, *CUSTOM_HINTS)
    return make_learner(hf.Network(layers, activation, dtype=dtype, seed=1), *hints, **settings)


def train_parameters(learner, steps=120, **options):
    """Run `learner`, and return its network's parameters as bytes."""
    learner.run(steps, **options)
    return learner.network.parameters.tobytes()


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_split_runs_and_callbacks_give_identical_parameters(settings):
    expected = train_parameters(create_learner(**settings))
    split_learner = create_learner(**settings)
    for steps in 1, 0, 2, 17, 64:
        split_learner.errors()
        split_learner.run(steps)
    assert train_parameters(split_learner, 36) == expected

    def evaluate_learner(learner, step):
        learner.errors()
        learner.network.predict(X)

    assert (
        train_parameters(create_learner(**settings), callback=evaluate_learner, callback_every=49)
        == expected
    )


def test_progress_bar_counts_steps_and_gives_identical_parameters(capsys):
    assert train_parameters(create_learner(), progress=True) == train_parameters(create_learner())
    assert "120/120" in capsys.readouterr().err


def test_different_seeds_and_none_give_different_parameters():
    assert len({train_parameters(create_learner(seed=seed), 7) for seed in (0, 1, None, None)}) == 4
    assert len({hf.Network([2, 1], seed=s).parameters.tobytes() for s in (0, 1, None, None)}) == 4


@pytest.mark.parametrize("name", ["default", "adaptive"])
@pytest.mark.parametrize(
    ("layers", "activation", "batch_size"),
    [([4, 130, 67, 1], "relu", 601), ([4, 160, 160, 1], "tanh", 128), ([4, 9, 1], "silu", 700)],
    ids=str,
)
def test_training_is_identical_for_any_thread_count(layers, activation, batch_size, name, dtype):
    configuration = {
        "layers": layers,
        "activation": activation,
        "dtype": dtype,
        "batch_size": batch_size,
    }
    learners = [create_learner(**configuration, **SETTINGS[name], threads=n) for n in (1, 2, 5)]
    assert len({train_parameters(learner, 14) for learner in learners}) == 1


def test_inference_is_identical_for_any_thread_count(rng, dtype):
    network, rows = (
        hf.Network([4, 100, 100, 3], "relu", "softmax", dtype),
        rng.normal(size=(3001, 4)),
    )
    for method in network.predict, network.jacobian:
        np.testing.assert_array_equal(method(rows, threads=3), method(rows))
        np.testing.assert_array_equal(method(rows[-1:]), method(rows)[-1:])


@pytest.mark.parametrize("loss", ["squared", "log"])
def test_zero_sample_weight_drops_row_and_unit_weights_have_no_effect(loss, dtype):
    is_kept, lower_bounds = np.arange(90) % 3 > 0, np.linspace(0, 1, 90)
    X_with_outliers = np.where(is_kept[:, None], X, 1e6)

    def train_on_rows(rows, weights):
        network = hf.Network([4, 9, 1], output="sigmoid", dtype=dtype, seed=0)
        examples = hf.Examples(X_with_outliers[rows], y[rows] > 0, weights, loss)
        bounds = hf.Approximation(lower_bounds[rows], points="data")
        return train_parameters(
            make_learner(network, examples, bounds, *BUILT_IN_HINTS, *CUSTOM_HINTS)
        )

    assert (
        train_on_rows(slice(None), is_kept)
        == train_on_rows(is_kept, np.ones(60))
        == train_on_rows(is_kept, None)
    )
    assert (
        train_on_rows(slice(None), is_kept * lower_bounds)
        == train_on_rows(is_kept, lower_bounds[is_kept])
        != train_on_rows(is_kept, None)
    )


def test_copied_network_is_equal_and_independent(dtype):
    network = hf.Network([4, 9, 2], "silu", "softmax", dtype)
    hf.error_and_gradient(network, hf.Binary(X))
    expected = network.predict(X)
    for duplicate in (
        copy.copy(network),
        copy.deepcopy(network),
        pickle.loads(pickle.dumps(network)),
    ):
        assert repr(duplicate) == repr(network)
        np.testing.assert_array_equal(duplicate.predict(X), expected)
        duplicate.parameters[:] = 0
        np.testing.assert_array_equal(network.predict(X), expected)
