"""Embedding features and fractional category codes in the first layer, against NumPy."""

import gc
from dataclasses import replace

import numpy as np
import pytest

import hintfast as hf
from hintfast.models.network import ConstrainedNetwork
from hintfast.models.network_options import Encoding, NetworkOptions
from tests.kernels.test_augmentation import AugmentedExamples
from tests.probes import assert_close, record_first_step

EXTREME_VALUES = [-np.inf, -1e300, -(2.0**52) - 1, -1.5, 2.0**31, 2.0**52 + 1, 1e300, np.inf]


def create_encoding(feature_count, one_hot=True, **fields):
    """Create the encoding of one column. Fields that are not given are 0."""
    names = "origin", "slope", "low", "high", "softness", "missing"
    arrays = {name: np.zeros(feature_count) + fields.pop(name, 0) for name in names}
    return Encoding(np.array([0, feature_count], np.int32), np.array([one_hot]), **arrays, **fields)


def create_embedding(values, **overrides):
    fields = {"origin": -1, "slope": 8, "high": len(values) - 4, "missing": 0.25} | overrides
    return create_encoding(
        1, embedding_offsets=np.array([3], np.int32), embedding_values=values, **fields
    )


def create_identity_network(encoding):
    """Create a network whose outputs are its features."""
    count = len(encoding.origin)
    network = ConstrainedNetwork(NetworkOptions(encoding), [count, count], dtype="float64")
    network.parameters = np.append(np.eye(count), np.zeros(count))
    return network


@pytest.mark.parametrize("one_hot", [False, True])
def test_embedding_returns_the_indexed_value(one_hot, rng):
    values = rng.normal(size=1_000_003)
    indices = np.append(rng.integers(0, 1_000_000, 501), [0, 999_999])
    x = np.append(indices / 8 - 1, [np.nan, *EXTREME_VALUES])
    expected = [*values[3 + indices], 0.25, *[values[3]] * 4, *[values[-1]] * 4]
    network = create_identity_network(create_embedding(values, one_hot=one_hot))
    np.testing.assert_array_equal(network.predict(x[:, None]), expected)


def test_infinite_input_with_zero_slope_selects_low():
    network = create_identity_network(create_embedding(np.arange(20.0), slope=0, low=2))
    np.testing.assert_array_equal(network.predict([[-np.inf], [1], [np.inf]]), [5, 5, 5])


def test_embedding_values_are_referenced_without_copying():
    values = np.zeros(10_000_000)
    network = create_identity_network(create_embedding(values))
    values[3] = 7
    compiled = network._compiled
    del values, network
    gc.collect()
    assert compiled.compute_outputs(np.array([[-1.0]]), 1) == 7


@pytest.mark.parametrize(
    "fields",
    [
        {"low": -1},
        {"low": 5, "high": 4},
        {"low": np.nan},
        {"high": 17},
        {"high": np.inf},
        {"high": np.nan},
        {"origin": np.inf},
        {"slope": np.nan},
    ],
    ids=str,
)
def test_out_of_bounds_embedding_is_rejected(fields):
    with pytest.raises(ValueError, match="embedding feature 0"):
        create_identity_network(create_embedding(np.zeros(20), **fields))


def test_embedding_without_values_is_rejected():
    with pytest.raises(ValueError, match="embedding_values"):
        create_identity_network(replace(create_embedding(np.zeros(20)), embedding_values=None))


@pytest.mark.parametrize("category_count", [3, 20], ids=["dense", "lookup table"])
def test_one_hot_matches_the_floor_of_the_code(category_count, rng):
    origin = np.arange(category_count) - 1.0
    codes = np.arange(-3, category_count + 1)
    x = np.concatenate([(codes[:, None] + np.arange(8) / 8).ravel(), EXTREME_VALUES, [-1e-20]])
    x = np.append(x, np.nextafter(codes[codes != 0], -np.inf))
    network = create_identity_network(create_encoding(category_count, origin=origin))
    np.testing.assert_array_equal(network.predict(x[:, None]), np.floor(x)[:, None] == origin)


def test_embedding_between_one_hot_features_matches_dense_gradient(dtype, rng):
    values, offsets = rng.normal(size=16), np.where(np.arange(16) == 8, 0, -1).astype(np.int32)
    encoding = create_encoding(
        16,
        origin=np.arange(16),
        slope=1,
        high=7,
        embedding_offsets=offsets,
        embedding_values=values,
    )
    x, y = rng.uniform(0, 16, 300), rng.normal(size=300)
    features = np.float64(np.floor(x)[:, None] == np.arange(16))
    features[:, 8] = values[np.clip(x - 8, 0, 7).astype(int)]
    network = ConstrainedNetwork(NetworkOptions(encoding), [16, 9, 1], dtype=dtype, seed=0)
    dense = ConstrainedNetwork(NetworkOptions(), [16, 9, 1], dtype=dtype, seed=0)
    assert_close(network.predict(x[:, None]), dense.predict(features), dtype)
    _, gradient = record_first_step(network, AugmentedExamples(x[:, None], y))
    assert_close(gradient, record_first_step(dense, hf.Examples(features, y))[1], dtype)
