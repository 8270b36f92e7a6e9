"""Mixup, jitter and the Huber gradient in the training loop."""

from dataclasses import replace

import numpy as np
import pytest

import hintfast as hf
from hintfast.models.network import ConstrainedNetwork
from hintfast.models.network_options import Encoding, NetworkOptions
from tests.probes import (
    assert_close,
    make_learner,
    make_linear_network,
    make_random_network,
    record_first_step,
)


class AugmentedExamples(hf.Hint):
    """Examples that may contain NaN, with `spec_fields` overriding fields of their HintSpec."""

    def __init__(self, X, y, weights=None, **spec_fields):
        super().__init__()
        self._examples, self._spec_fields = hf.Examples(np.nan_to_num(X), y, weights), spec_fields
        self._rows = np.asarray(X, float)

    def _create_spec(self, schema):
        return replace(self._examples._create_spec(schema), points=self._rows, **self._spec_fields)


def compute_training_error(network, hint):
    return record_first_step(network, hint, batch_size=20_000)[0]


@pytest.mark.parametrize("outputs", [1, 3])
def test_mixup_interpolates_targets_with_rows(rng, dtype, outputs):
    X = rng.normal(size=(200, 4))
    errors = []
    for hidden in [], [9]:  # only a linear network is consistent with mixed targets
        network = make_random_network([4, *hidden, outputs], dtype=dtype)
        hint = AugmentedExamples(X, network.predict(X), mixup_fraction=1)
        errors.append(compute_training_error(network, hint))
    assert errors[0] < 1e-10
    assert errors[1] > 1e-3


@pytest.mark.parametrize("fraction", [0.3, 1])
def test_mixup_interpolates_given_fraction_up_to_halfway(fraction):
    # Half of the examples are mixed with a target 2 away; a fraction p gives 1 - 2p.
    hint = AugmentedExamples([[0], [0]], [-1, 1], mixup_fraction=fraction)
    expected = 1 - fraction / 2 * (1 - 1 / 3)
    assert compute_training_error(make_linear_network([0]), hint) == pytest.approx(
        expected, rel=0.02
    )


def test_mixup_respects_sample_weights():
    hint = AugmentedExamples([[0], [0]], [0, 100], [1, 1e-12], mixup_fraction=1)
    assert compute_training_error(make_linear_network([0]), hint) < 1e-6


def test_mixup_keeps_codes_and_missing_values():
    # The features are: code 0, code 1, and whether the number is missing.
    zeros = np.zeros(3)
    fields = np.array([0.0, 1, -1]), zeros, zeros, zeros, zeros, np.array([0.0, 0, 1])
    encoding = Encoding(np.array([0, 2, 3], np.int32), np.array([True, False]), *fields)
    # The output is 0 only for an integer code, with the number missing exactly for code 0.
    network = ConstrainedNetwork(NetworkOptions(encoding, np.array([True, False])), [3, 1])
    network.parameters = [2, 1, -1, -1]
    hint = AugmentedExamples([[0, np.nan], [1, 5]], [0, 0], mixup_fraction=1)
    assert compute_training_error(network, hint) == 0
    network = ConstrainedNetwork(NetworkOptions(encoding), [3, 1], parameters=network.parameters)
    assert compute_training_error(network, hint) > 0.1


def test_jitter_has_given_half_width_in_training_only(rng):
    X, network = rng.normal(size=(50, 3)), make_linear_network([1, 2, 5])
    hint = AugmentedExamples(X, network.predict(X), jitter=np.array([0.3, 0.6, 0]))
    assert compute_training_error(network, hint) == pytest.approx((0.3**2 + 1.2**2) / 3, rel=0.03)
    assert list(make_learner(network, hint).errors().values()) == [pytest.approx(0)]


@pytest.mark.parametrize("fraction", [-0.1, 1.5, np.nan])
def test_invalid_mixup_fraction_raises(fraction):
    with pytest.raises(ValueError, match="mixup_fraction"):
        make_learner(
            make_linear_network([0]), AugmentedExamples([[0]], [0], mixup_fraction=fraction)
        )


@pytest.mark.parametrize("weights", [None, [1, 3, 0.5]])
def test_huber_delta_clips_gradient_but_not_error(weights, dtype):
    X, network = np.eye(3), hf.Network([3, 1], dtype=dtype)
    network.parameters = np.zeros(4)
    error, gradient = record_first_step(
        network, AugmentedExamples(X, [40, 0.2, -7], weights, huber_delta=0.5)
    )
    unclipped_error, _ = record_first_step(network, AugmentedExamples(X, [40, 0.2, -7], weights))
    _, expected = record_first_step(network, AugmentedExamples(X, [0.5, 0.2, -0.5], weights))
    assert error == unclipped_error
    assert expected.all()
    assert_close(gradient, expected, dtype)


@pytest.mark.parametrize("huber_delta", [-1, np.nan])
def test_invalid_huber_delta_raises(huber_delta):
    with pytest.raises(ValueError, match="huber_delta"):
        make_learner(
            make_linear_network([0]), AugmentedExamples([[0]], [0], huber_delta=huber_delta)
        )
