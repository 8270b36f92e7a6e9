"""Lookup tables for ramps, one-hot features and hat functions, against a dense matrix product."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hintfast as hf
from hintfast.models.network import ConstrainedNetwork
from hintfast.models.network_options import Encoding, NetworkOptions
from tests.kernels.test_augmentation import AugmentedExamples
from tests.models.test_network_options import encode_features
from tests.probes import assert_close, record_first_step


def make_ramps(rng, count):
    """Return consecutive ramps, some adjacent and some separated by a gap."""
    starts = np.cumsum(spacings := rng.uniform(0.1, 1, count)) - spacings - 3
    widths, lows = spacings * rng.choice([1, 1, 0.3], count), -rng.random(count)
    return [
        (s - m * w, 1 / w, m, m + 1, 0, 0) for s, w, m in zip(starts, widths, lows, strict=True)
    ]


def make_column(rng, kind, count):
    """Return one column's features as (origin, slope, low, high, softness, missing)."""
    line, indicator = (0.2, 0.7, -1e3, 1e3, 0.3, 0), (-1, 0, 0, 0, 0, 1)
    if kind == "one-hot":
        return [*((category, 0, 0, 0, 0, 0) for category in range(count)), indicator]
    if kind == "ramps":
        return [line, *make_ramps(rng, count), *make_ramps(rng, count // 2), indicator]
    features = np.array(make_ramps(rng, count))
    features[rng.integers(count), rng.integers(6)] *= rng.choice([-1, 0, 3])
    features[rng.integers(count), rng.integers(6)] += 0.5
    return features.tolist()


COLUMNS = st.tuples(st.sampled_from(["one-hot", "ramps", "perturbed ramps"]), st.integers(1, 40))


@given(
    columns=st.lists(COLUMNS, min_size=1, max_size=4),
    hidden=st.lists(st.integers(1, 120), max_size=2),
    outputs=st.sampled_from([1, 1, 3, 19]),
    activation=st.sampled_from(["mixed", "relu", "silu"]),
    batch_size=st.sampled_from([1, 7, 64, 700]),
    seed=st.integers(0, 1000),
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_outputs_and_gradients_match_dense_product(
    dtype, columns, hidden, outputs, activation, batch_size, seed
):
    rng = np.random.default_rng(seed)
    column_features = [make_column(rng, *each) for each in columns]
    encoding = Encoding(
        np.cumsum([0, *map(len, column_features)]).astype(np.int32),
        np.array([kind == "one-hot" for kind, _ in columns]),
        *np.concatenate(column_features).T,
    )
    X = rng.uniform(-4, 25, (150, len(columns)))
    X[:100] = X[:100].round()
    X[rng.random(X.shape) < 0.1] = np.nan
    features, y = encode_features(encoding, X), rng.normal(size=(150, outputs))

    options, shape = (
        NetworkOptions(skip_connection=True),
        ([features.shape[1], *hidden, outputs], activation),
    )
    dense = ConstrainedNetwork(options, *shape, "linear", dtype)
    dense.parameters = rng.normal(0, 0.2, dense.parameters.size)
    network = ConstrainedNetwork(replace(options, encoding=encoding), *shape, "linear", dtype)
    network.parameters = dense.parameters
    assert_close(network.predict(X), dense.predict(features), dtype)
    np.testing.assert_array_equal(network.predict(X[-1:]), network.predict(X)[-1:])
    _, gradient = record_first_step(network, AugmentedExamples(X, y), batch_size=batch_size)
    _, expected = record_first_step(dense, hf.Examples(features, y), batch_size=batch_size)
    assert_close(gradient, expected, dtype)


@pytest.mark.parametrize("one_hot", [False, True])
def test_extreme_values_index_within_the_table(one_hot, rng):
    features = np.array(make_column(rng, "one-hot" if one_hot else "ramps", 20))
    encoding = Encoding(np.array([0, len(features)], np.int32), np.array([one_hot]), *features.T)
    network = ConstrainedNetwork(
        NetworkOptions(encoding), [len(features), 1], dtype="float64", seed=0
    )
    X = np.array([[-1e300], [-(2.0**31)], [-1], [0.5], [19], [20], [2.0**32 + 3], [1e300]])
    assert_close(
        network.predict(X), encode_features(encoding, X) @ network.parameters[:-1], "float64"
    )


@pytest.mark.parametrize("count", [1, 2, 30])
def test_hat_function_is_ramp_minus_next_ramp(count, dtype, rng):
    knots = np.sort(rng.uniform(-2, 2, count + 1))
    line, constant_fields = [(0, 1, -9, 9, 0, 0)], np.tile([0, 1, 0, 0], (count, 1))
    fields = np.vstack([line, np.column_stack([knots[:-1], 1 / np.diff(knots), constant_fields])]).T
    encoding = Encoding(
        np.array([0, count + 1]), np.array([False]), *fields, np.arange(count + 1) > 0
    )
    x, y = np.append(rng.uniform(-3, 3, 200), knots), rng.normal(size=201 + count)
    features = np.transpose([x, *(np.interp(x, knots, peak) for peak in np.eye(count + 1)[1:])])
    x[0], features[0] = np.nan, 0

    dense = ConstrainedNetwork(NetworkOptions(), [count + 1, 9, 1], dtype=dtype, seed=0)
    network = ConstrainedNetwork(NetworkOptions(encoding), dense.layers, dtype=dtype, seed=0)
    assert_close(network.predict(x[:, None]), dense.predict(features), dtype)
    gradient = record_first_step(network, AugmentedExamples(x[:, None], y))[1]
    assert_close(gradient, record_first_step(dense, hf.Examples(features, y))[1], dtype)
