"""An ensemble's logits as a linear function of its output-layer and skip-connection weights."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hintfast.data.validation import FloatArray, IndexArray
from hintfast.models.network import ConstrainedNetwork

RANDOM_MEMBER_COUNT = 4
RANDOM_GAINS = 0.8, 0.8  # of the first and the later layers' preactivations
RANDOM_FAN_IN = 5  # the expected number of features that a random first-layer unit reads
MAX_BASIS_SIZE, MAX_PRECISION_CELLS = 512, 1 << 20
RAMP_SCALE, HIDDEN_SCALE = 0.15, 2.0  # prior standard deviations, relative to a linear feature's


class OutputBasis:
    """Basis functions whose coefficients are an ensemble's last weights.

    The candidates are, in order: the intercept, the encoded features (the skip connection), and
    each member's last hidden activations. All are averaged over the symmetry group like the
    logits. `indices` selects the D candidates in use. Coefficients have shape (outputs, D).

    Attributes
    ----------
    signs : array of shape (D,)
        The sign that each coefficient must keep for the monotonic constraints, or 0.
    groups : array of shape (D,)
        Coefficients of one group share a prior variance: a column's ramps, its other features,
        and all hidden units.
    """

    def __init__(self, network: ConstrainedNetwork, indices: IndexArray) -> None:
        self._network, self._indices = network, indices
        self._members = network.member_parameters
        hidden_scales = np.full(len(self._members) * network.layers[-2], HIDDEN_SCALE)
        feature_scales = np.where(find_ramps(network), RAMP_SCALE, 1)
        self._scales = np.concatenate([[1], feature_scales, hidden_scales])[indices]
        feature_groups = 2 + 2 * network.encoding.compute_feature_columns() + find_ramps(network)
        self.groups = np.concatenate([[0], feature_groups, np.ones(len(hidden_scales), int)])[
            indices
        ]
        signs = np.tile(np.asarray(network.options.signs), (len(self._members), 1))
        self.signs = np.sign(self._gather(signs)[indices, 0])

    def _split_output_weights(self, members: FloatArray) -> tuple[FloatArray, ...]:
        """Return views of the output biases, the skip weights and the output layers' weights."""
        *_, output_layers, skip_weights = self._network.layout.split_blocks(members)
        return output_layers[:, -1:], skip_weights, output_layers[:, :-1]

    def _gather(self, members: FloatArray) -> FloatArray:
        """Return the ensemble's weight of every candidate, with shape (candidates, outputs)."""
        biases, skip_weights, hidden = self._split_output_weights(members)
        shared = np.concatenate([biases, skip_weights], axis=1)
        hidden = np.divide(hidden, len(members), dtype=np.float64)
        return np.vstack([shared.mean(axis=0, dtype=np.float64), *hidden])

    def get_coefficients(self) -> FloatArray:
        """Return the network's present coefficients."""
        return np.asarray(self._gather(self._members)[self._indices].T / self._scales)

    def create_network(self, coefficients: FloatArray) -> ConstrainedNetwork:
        """Return a copy of the network with other coefficients."""
        members, weights = self._members.copy(), self._gather(self._members)
        weights[self._indices] = (coefficients * self._scales).T
        biases, skip_weights, hidden = self._split_output_weights(members)
        hidden_start = 1 + self._network.layers[0]
        biases[:], skip_weights[:] = weights[:1], weights[1:hidden_start]
        hidden[:] = weights[hidden_start:].reshape(hidden.shape) * len(members)
        return self._network.create_copy(members)

    def evaluate(self, rows: FloatArray, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the basis functions (n, D) at raw rows, and the logits under `coefficients`."""
        design = self.compute_design(rows)
        logits = self._network.logits(rows).reshape(len(rows), -1)
        return design, logits + design @ (coefficients - self.get_coefficients()).T

    def compute_design(self, rows: FloatArray) -> FloatArray:
        """Read the basis functions as the logits of networks whose output layer is an identity."""
        network, indices = self._network, self._indices
        feature_count, *_, width, _ = network.layers
        options = replace(network.options, members=1, skip_connection=False, rates=None, signs=None)
        shared = indices[indices <= feature_count]
        selection = np.zeros((feature_count + 1, len(shared)), np.float32)
        selection[shared - 1, np.arange(len(shared))] = 1  # index 0 wraps to the bias row
        reader = ConstrainedNetwork(
            options, (feature_count, len(shared)), parameters=selection.ravel()
        )
        blocks = [reader.logits(rows).reshape(len(rows), -1)]
        member_indices, units = np.divmod(indices[len(shared) :] - feature_count - 1, width)
        reader_members = np.unique(member_indices)
        for m in reader_members:
            layers, parameters = network.layout.truncate_member(
                self._members[m], len(network.layers) - 2
            )
            if (
                m == reader_members[0]
            ):  # compiling copies the encoding, so the members share one network
                reader = ConstrainedNetwork(
                    options, layers, network.activation, parameters=parameters
                )
            reader.parameters[:] = parameters
            blocks.append(reader.logits(rows).reshape(len(rows), -1)[:, units[member_indices == m]])
        return np.asarray(np.hstack(blocks) * self._scales)


def find_ramps(network: ConstrainedNetwork) -> NDArray[np.bool]:
    """Mark the features that are clipped to a range of length 1."""
    encoding = network.encoding
    return np.abs(encoding.high - encoding.low - 1) < 1e-6


def select_basis_indices(network: ConstrainedNetwork) -> IndexArray:
    """Select as many candidates as the size of the precision matrices allows.

    Features other than ramps have priority over ramps, and those with large weights over others.
    """
    feature_count, *_, output_count = network.layers
    hidden_count = network.options.members * network.layers[-2]
    size = min(MAX_BASIS_SIZE, math.isqrt(MAX_PRECISION_CELLS // output_count)) - 1
    used_features = min(feature_count, max(size - hidden_count, size // 2))
    used_hidden = min(hidden_count, size - used_features)
    squares = np.square(network.member_parameters).sum(axis=0)
    layer_squares, skip_squares = network.layout.get_input_weights(squares)
    norms = layer_squares.sum(axis=1) + skip_squares.sum(axis=1)
    features = np.sort(np.lexsort((-norms, find_ramps(network)))[:used_features])
    hidden = np.arange(used_hidden) * hidden_count // max(used_hidden, 1)
    return np.concatenate([[0], 1 + features, 1 + feature_count + hidden])


def add_random_members(network: ConstrainedNetwork, rng: np.random.Generator) -> ConstrainedNetwork:
    """Return the same function with further members, whose output weights are 0.

    Their hidden units are random features (Rahimi and Recht, 2007). They span interactions that
    the regularization has removed from the trained members for lack of evidence.
    """
    member_count, layout = network.options.members, network.layout
    signs = layout.get_layers(np.asarray(network.options.signs))
    members = np.zeros((member_count + RANDOM_MEMBER_COUNT, layout.member_size))
    members[:member_count] = network.member_parameters
    is_ramp = find_ramps(network)
    feature_odds = np.where(is_ramp, 0.2 * (~is_ramp).sum() / max(int(is_ramp.sum()), 1), 1.0)
    for depth, layer in enumerate(layout.get_layers(members[member_count:])[:-1]):
        shape, layer_signs = layer[:, :-1].shape, signs[depth][:-1]
        # An unconstrained unit must not read a feature or a unit that has a monotonic constraint.
        is_allowed = ~layer_signs.any(axis=1, keepdims=True) | layer_signs.any(axis=0)
        odds = is_allowed * (feature_odds[:, np.newaxis] if depth == 0 else 1.0)
        is_read = rng.random(shape) * odds.sum(axis=0) < RANDOM_FAN_IN * odds
        weights = rng.standard_normal(shape) * is_read * RANDOM_GAINS[depth > 0]
        weights = np.where(layer_signs, np.abs(weights) * layer_signs, weights) / RANDOM_FAN_IN**0.5
        layer[:, :-1], layer[:, -1] = weights, rng.uniform(-1, 1, layer[:, -1].shape)
    layout.scale_logits(members, len(members) / member_count)
    return network.create_copy(members, members=len(members))
