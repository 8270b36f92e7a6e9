"""Compare `ConstrainedNetwork` under each combination of `NetworkOptions` with NumPy."""

import itertools
import pickle

import numpy as np
import pytest
from scipy.special import expit

import hintfast as hf
from hintfast.models.network import ConstrainedNetwork
from hintfast.models.network_options import Encoding, NetworkOptions
from tests.probes import (
    assert_close,
    assert_matches_finite_differences,
    make_learner,
    record_first_step,
)

# Column 0 has a soft-clipped feature and ten ramps, column 1 a clipped feature, and column 2 a
# one-hot encoding of three categories.
ENCODING = Encoding(
    first=np.array([0, 11, 12, 15], np.int32),
    one_hot=np.array([False, False, True]),
    origin=np.array([0.2, *np.linspace(-2, 2, 10), -0.3, 0, 1, 2]),
    slope=np.array([0.7, *[2.5] * 10, 1.5, 1, 1, 1]),
    low=np.array([-1e3, *[0] * 10, -2, 0, 0, 0]),
    high=np.array([1e3, *[1] * 10, 2, 1, 1, 1]),
    softness=np.array([0.3, *[0] * 14]),
    missing=np.linspace(-1, 1, 15),
)
OPTIONS = {
    "encoding": {"encoding": ENCODING},
    "group": {
        "group": np.array([[0, 1, 2], [1, 0, 2], [~0, ~1, 2], [~1, ~0, 2]], np.int32),
        "group_signs": np.array([1.0, 1, -1, -1]),
    },
    "skip_connection": {"skip_connection": True},
    "members": {"members": 3},
}
COMBINATIONS = [c for size in range(5) for c in itertools.combinations(OPTIONS, size)]


def make_constrained_network(
    option_names,
    hidden=(18, 6),
    output_count=2,
    dtype="float64",
    activation="mixed",
    **extra_options,
):
    options = NetworkOptions(
        **{k: v for name in option_names for k, v in OPTIONS[name].items()}, **extra_options
    )
    layers = [15 if options.encoding else 3, *hidden, output_count]
    network = ConstrainedNetwork(options, layers, activation, "sigmoid", dtype)
    network.parameters = np.float32(
        np.random.default_rng(0).normal(0, 0.4, network.parameters.size)
    )
    return network


def sample_inputs(row_count=130):
    rng = np.random.default_rng(1)
    return np.column_stack([rng.normal(0, 2, (row_count, 2)), rng.integers(0, 4, row_count)])


def encode_features(encoding, X):
    column_indices = np.repeat(np.arange(X.shape[1]), np.diff(encoding.first))
    x = X[:, column_indices]
    clipped = np.clip((x - encoding.origin) * encoding.slope, encoding.low, encoding.high)
    matches = np.floor(x) == encoding.origin
    values = np.where(
        encoding.one_hot[column_indices], matches, clipped / (1 + encoding.softness * abs(clipped))
    )
    return np.where(np.isnan(x), encoding.missing, values)


def apply_mixed(preactivations):
    is_unbounded = np.arange(preactivations.shape[1]) % 4 == 3
    return np.where(
        is_unbounded, (preactivations + np.hypot(preactivations, 1)) / 2, np.tanh(preactivations)
    )


def apply_soft_sort(preactivations):
    a, b = preactivations[:, ::2], preactivations[:, 1::2]
    soft_distance = np.hypot(a - b, 1) - 1
    return (
        np.stack([a + b + soft_distance, a + b - soft_distance], axis=-1).reshape(
            preactivations.shape
        )
        / 2
    )


ACTIVATIONS = {
    "mixed": apply_mixed,
    "sorted": apply_soft_sort,
    "silu": lambda preactivations: preactivations * expit(preactivations),
}


def compute_member_logits(network, parameters, features):
    activations = features
    for layer_index, (fan_in, fan_out) in enumerate(itertools.pairwise(network.layers)):
        if layer_index:
            activations = ACTIVATIONS[network.activation](activations)
        weights, biases, parameters = np.split(
            parameters, [fan_in * fan_out, fan_in * fan_out + fan_out]
        )
        activations = activations @ weights.reshape(fan_in, fan_out) + biases
    return (
        activations + features @ parameters.reshape(-1, fan_out)
        if network.options.skip_connection
        else activations
    )


def compute_logits(network, X):
    options, terms = network.options, []
    has_group = options.group is not None
    group, signs = (options.group, options.group_signs) if has_group else ([np.arange(3)], [1])
    for element, sign in zip(group, signs, strict=True):
        transformed = X[:, np.maximum(element, ~element)] * np.where(element < 0, -1, 1)
        features = (
            encode_features(options.encoding, transformed) if options.encoding else transformed
        )
        for parameters in np.split(network.parameters.astype(float), options.members):
            terms.append(sign * compute_member_logits(network, parameters, features))
    return np.mean(terms, axis=0)


@pytest.mark.parametrize("option_names", COMBINATIONS, ids="+".join)
@pytest.mark.parametrize(
    ("hidden", "output_count", "activation"),
    [
        ((18, 6), 2, "mixed"),
        ((33,), 1, "mixed"),
        ((), 1, "mixed"),
        ((34, 2, 16), 1, "sorted"),
        ((18, 6), 2, "silu"),
    ],
)
def test_outputs_match_numpy(option_names, hidden, output_count, activation, dtype):
    network, X = (
        make_constrained_network(option_names, hidden, output_count, dtype, activation),
        sample_inputs(),
    )
    if "encoding" in option_names:
        X[np.random.default_rng(2).random(X.shape) < 0.2] = np.nan
    expected = compute_logits(network, X).squeeze()
    assert_close(network.logits(X), expected, dtype)
    assert_close(network.predict(X), expit(expected), dtype)
    duplicate = pickle.loads(pickle.dumps(network))
    np.testing.assert_array_equal(duplicate.predict(X[-1:]), network.predict(X)[-1:])


@pytest.mark.parametrize(
    "option_names", [c for c in COMBINATIONS if "members" not in c], ids="+".join
)
@pytest.mark.parametrize("output_count", [1, 2])
@pytest.mark.parametrize(
    "hint", [hf.Binary(), hf.Monotonicity([0], [1]), hf.Oddness(hf.Symmetry(negate=0))], ids=repr
)
@pytest.mark.parametrize("activation", ["mixed", "sorted"])
def test_gradients_match_finite_differences(option_names, output_count, hint, activation):
    examples = hf.Examples(sample_inputs(), np.zeros((130, output_count)))
    assert_matches_finite_differences(
        make_constrained_network(option_names, output_count=output_count, activation=activation),
        lambda net: record_first_step(net, examples, hint, batch_size=100),
    )


def test_sorted_activation_is_precise_beside_large_input():
    network = ConstrainedNetwork(NetworkOptions(), [2, 2, 2], "sorted")
    network.parameters = np.tile([1, 0, 0, 1, 0, 0], 2)
    X = np.column_stack([np.full(200, 1e7), np.linspace(-1, 1, 200)])
    np.testing.assert_allclose(network.predict(X)[:, 1], X[:, 1] + 0.5, atol=1e-6)


def test_sorted_activation_requires_even_widths():
    with pytest.raises(ValueError, match="even widths"):
        make_constrained_network([], hidden=(4, 3), activation="sorted")


@pytest.mark.parametrize("optimizer", [hf.SGD(5.0), hf.Adam(0.5, weight_decay=0.1)], ids=repr)
def test_rates_scale_updates_and_signs_clip_parameters_at_zero(optimizer, dtype, rng):
    unconstrained = make_constrained_network(["skip_connection"], dtype=dtype)
    initial = unconstrained.parameters.copy()
    rates = rng.choice([0, 0.3, 1], len(initial))
    signs = np.sign(initial) * rng.integers(0, 2, len(initial))
    constrained = make_constrained_network(
        ["skip_connection"], dtype=dtype, rates=rates, signs=signs
    )
    for network in unconstrained, constrained:
        make_learner(
            network, hf.Examples(sample_inputs(), np.zeros((130, 2))), optimizer=optimizer
        ).run(1)
    updated = initial + rates * (unconstrained.parameters - initial)
    assert (updated * signs < 0).any()
    assert_close(constrained.parameters, np.where(updated * signs < 0, 0, updated), dtype)


def test_sampling_does_not_interpolate_discrete_column():
    batches = []
    network = make_constrained_network(
        ["encoding"], output_count=1, discrete=np.array([False, False, True])
    )
    recording_hint = hf.Invariance(lambda X, rng: batches.append(X) or X)
    make_learner(network, hf.Examples(sample_inputs(), np.zeros(130)), recording_hint).run(20)
    assert set(np.concatenate(batches)[:, 2]) == {0, 1, 2, 3}


def test_learner_rejects_network_with_several_members():
    with pytest.raises(ValueError, match="one by one"):
        hf.Learner(make_constrained_network(["members"]))
