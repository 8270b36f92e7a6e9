"""`ParameterLayout` and the operations on it, checked against the compiled forward pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hintfast.models.network import ConstrainedNetwork
from hintfast.models.network_options import Encoding, NetworkOptions
from hintfast.models.parameter_layout import ParameterLayout

ROWS = np.random.default_rng(0).uniform(-1, 1, (20, 3))
WIDTHS = (3, 2), (3, 5, 1), (3, 4, 6, 2)


def create_network(widths, has_skip_connection=True, member_count=2):
    """Create a tanh ensemble with random parameters, whose features equal the columns of `ROWS`."""
    layout, rng = (
        ParameterLayout(widths, has_skip_connection, member_count),
        np.random.default_rng(1),
    )
    zeros, ones = np.zeros(3), np.ones(3)
    first = np.arange(4, dtype=np.int32)
    options = NetworkOptions(
        Encoding(first, np.zeros(3, bool), zeros, ones, -ones, ones, zeros, zeros),
        skip_connection=has_skip_connection,
        rates=rng.random(layout.member_size),
        signs=np.zeros(layout.member_size),
        members=member_count,
    )
    parameters = rng.normal(size=layout.parameter_count)
    return ConstrainedNetwork(options, widths, dtype="float64", parameters=parameters)


def compute_logits(network):
    return network.logits(ROWS).reshape(len(ROWS), -1)


@pytest.mark.parametrize("widths", WIDTHS)
@pytest.mark.parametrize("has_skip_connection", [False, True])
def test_blocks_reproduce_the_compiled_logits(widths, has_skip_connection):
    network, member_logits = create_network(widths, has_skip_connection), []
    for member in network.member_parameters:
        *hidden_layers, output_layer, skip_weights = network.layout.split_blocks(member)
        activations = ROWS
        for layer in hidden_layers:
            activations = np.tanh(activations @ layer[:-1] + layer[-1])
        logits = activations @ output_layer[:-1] + output_layer[-1]
        member_logits.append(logits + ROWS @ skip_weights if has_skip_connection else logits)
    assert_allclose(compute_logits(network), np.mean(member_logits, axis=0), atol=1e-9)


@pytest.mark.parametrize("widths", WIDTHS)
def test_views_of_all_members_scale_and_shift_the_logits(widths):
    network = create_network(widths)
    shifts = np.arange(1, widths[-1] + 1)
    expected = 3 * compute_logits(network) + shifts
    network.layout.scale_logits(network.member_parameters, 3)
    network.layout.get_output_biases(network.member_parameters)[:] += shifts
    assert_allclose(compute_logits(network), expected, atol=1e-9)


def test_zero_input_weights_remove_a_feature():
    network = create_network(WIDTHS[-1])
    expected = network.logits(ROWS * [1, 0, 1])
    for weights in network.layout.get_input_weights(network.member_parameters):
        weights[:, 1] = 0
    assert_allclose(network.logits(ROWS), expected, atol=1e-9)


def test_truncated_member_returns_hidden_activations():
    network = create_network(WIDTHS[-1], member_count=1)
    widths, parameters = network.layout.truncate_member(network.parameters, layer_count=1)
    truncated = ConstrainedNetwork(NetworkOptions(), widths, dtype="float64", parameters=parameters)
    expected = np.tanh(ROWS @ network.parameters[:12].reshape(3, 4) + network.parameters[12:16])
    assert_allclose(truncated.logits(ROWS), expected, atol=1e-9)


@pytest.mark.parametrize("has_skip_connection", [False, True])
def test_inserted_copies_of_features_scale_their_columns(has_skip_connection):
    network, columns = create_network(WIDTHS[-1], has_skip_connection), np.array([2, 0, 2])
    extended = network.insert_features(
        indices=columns + 1,
        columns=columns,
        new_fields={"slope": 1, "low": -1, "high": 1},
        compute_weights=lambda block: block[columns],
        compute_rates_or_signs=lambda block: 0,
    )
    assert_array_equal(extended.encoding.compute_feature_columns(), [0, 0, 1, 2, 2, 2])
    rates = extended.layout.get_input_weights(extended.options.rates)[0]
    assert_array_equal(rates.any(axis=1), [True, False, True, True, False, False])
    assert_allclose(extended.logits(ROWS / [2, 1, 3]), network.logits(ROWS), atol=1e-9)
