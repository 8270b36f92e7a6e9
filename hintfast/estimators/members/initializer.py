"""A member's sign constraints, learning-rate factors and initial weights under one config.

With monotonic constraints, each hidden layer has free units and monotone units. A free unit reads
only unconstrained features and free units, with weights of any sign. A monotone unit is monotone
in each constrained column, in the direction of the output, and has non-negative outgoing weights.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hintfast.data.validation import FloatArray
from hintfast.estimators.features.encoding import FeatureKind
from hintfast.estimators.members.architecture import Architecture
from hintfast.estimators.members.configs import TrainingConfig
from hintfast.hints.table_schema import TableSchema
from hintfast.models.network import ConstrainedNetwork
from hintfast.models.network_options import NetworkOptions

# Each pair is indexed by `TrainingConfig.is_deep`.
FIRST_LAYER_FREE_FRACTIONS, LATER_LAYER_FREE_FRACTIONS = (0.625, 0.1875), (0.5, 0.25)
OUTPUT_LAYER_GAIN, SIGNED_WEIGHT_GAINS = 0.2, (2.1, 5)  # factors on the Glorot range
BIAS_RANGE = 1.2
CONDITIONS_PER_RULE = 3


class MemberInitializer:
    """Creates members that omit the features which `config` does not train, to save time.

    Attributes
    ----------
    architecture : Architecture
        That of the created members. `expand_features` restores the ensemble's features.
    """

    def __init__(
        self, architecture: Architecture, schema: TableSchema, config: TrainingConfig
    ) -> None:
        self.config, self._base_architecture, self._schema = config, architecture, schema
        self._full_architecture = architecture.apply_config(config)
        self.architecture = self._full_architecture.select_features(config)
        self._rates, self._signs, self._ranges = (
            np.concatenate(blocks, axis=None, dtype=np.float32)
            for blocks in zip(*self._generate_blocks(), strict=True)
        )
        constraints = architecture.constraints
        has_symmetry = len(constraints.group) > 1
        self._options = NetworkOptions(
            encoding=self.architecture.features.encoding,
            discrete=schema.is_categorical,
            group=constraints.group if has_symmetry else None,
            group_signs=constraints.signs if has_symmetry else None,
            skip_connection=True,
            rates=self._rates,
            signs=self._signs,
        )

    def _generate_blocks(self) -> Iterator[tuple[FloatArray, FloatArray, FloatArray]]:
        """Yield the rates, signs and initial ranges of each block of parameters, in order."""
        config, features = self.config, self.architecture.features
        *hidden_widths, output_count = self.architecture.widths[1:]
        column_signs = self.architecture.constraints.monotonic_signs
        feature_signs = features.get_monotonic_signs(column_signs).astype(float)
        # The units' roles depend on all the ensemble's features, so members agree on their signs.
        all_feature_signs = self._full_architecture.features.get_monotonic_signs(column_signs)
        feature_rates = features.compute_rate_factors(config)
        uses_hidden_layers = config.form != "additive"
        zero_initialized_kinds = [FeatureKind.CONSTANT, FeatureKind.HAT, FeatureKind.HINGE]
        input_gains = 1.0 * ~np.isin(features.kinds, zero_initialized_kinds)
        if config.form != "rules":
            input_gains[features.kinds == FeatureKind.RAMP] = config.ramp_gain
            input_gains[features.kinds == FeatureKind.JUMP] = 0
        is_hinge = features.kinds == FeatureKind.HINGE  # a hidden unit would not keep its curvature
        input_signs, input_rates, gain = feature_signs, feature_rates * ~is_hinge, config.gain
        for layer, width in enumerate([*hidden_widths, output_count]):
            is_output = layer == len(hidden_widths)
            fractions = LATER_LAYER_FREE_FRACTIONS if layer else FIRST_LAYER_FREE_FRACTIONS
            # An even count, so that no sorted pair mixes a monotone unit with a free one.
            free_count = 2 * int(width * fractions[config.is_deep] / 2)
            if is_output or all_feature_signs.all():
                free_count = 0
            is_monotone_unit = (np.arange(width) >= free_count) & all_feature_signs.any()
            is_connected = np.outer(input_signs == 0, ~is_monotone_unit) | is_monotone_unit
            if is_output:
                gain = OUTPUT_LAYER_GAIN * uses_hidden_layers
            glorot_range = np.sqrt(6 / (np.square(input_gains).sum() + width))
            ranges = is_connected * input_gains[:, np.newaxis] * gain * glorot_range
            weight_rates = is_connected * input_rates[:, np.newaxis] * uses_hidden_layers
            yield weight_rates, np.outer(input_signs, is_monotone_unit), ranges
            yield np.ones(width), np.zeros(width), np.full(width, BIAS_RANGE)
            input_signs, gain = 1.0 * is_monotone_unit, 1
            input_rates, input_gains = np.ones(width), np.ones(width)
        skip_rates = feature_rates.repeat(output_count) * (config.form != "rules")
        skip_signs = np.where(is_hinge & (feature_signs == 0), 1, feature_signs)
        yield skip_rates, skip_signs.repeat(output_count), np.zeros_like(skip_rates)

    def create_member(self, rng: np.random.Generator) -> ConstrainedNetwork:
        """Create a randomly initialized network with the features of `architecture`."""
        layout = self.architecture.layout
        uniform, magnitudes = rng.random((2, len(self._ranges)), np.float32)
        # Skewed magnitudes: with similar weights of one sign, all monotone units would be alike.
        gain = SIGNED_WEIGHT_GAINS[self.config.is_deep]
        signed_weights = gain * np.square(magnitudes**2) * self._signs * uniform
        parameters = self._ranges * np.where(self._signs, signed_weights, 2 * uniform - 1)
        layout.get_output_biases(parameters)[:] = self.architecture.initial_biases
        if self.config.form == "rules":
            layout.get_layers(parameters)[0][:] = self._create_rule_layer(rng)
        return self._create_network(self._options, layout.widths, parameters)

    def _create_rule_layer(self, rng: np.random.Generator) -> FloatArray:
        """Create a first layer, biases last, of conjunctions and disjunctions of thresholds."""
        widths, gain = self.architecture.widths, self.config.gain
        is_connected, signs = (
            self.architecture.layout.get_input_weights(values)[0]
            for values in (self._ranges > 0, self._signs)
        )
        selected = np.argsort(rng.random(signs.shape) - is_connected, axis=0)[:CONDITIONS_PER_RULE]
        indices = selected, np.arange(widths[1])
        directions = np.where(signs[indices], signs[indices], rng.choice([-1, 1], selected.shape))
        layer = np.zeros((widths[0] + 1, widths[1]))
        layer[indices] = gain * directions * is_connected[indices]
        bounds = self.architecture.features.compute_bounds()[:, selected] * layer[indices]
        max_sums, min_sums = bounds.max(axis=0).sum(axis=0), bounds.min(axis=0).sum(axis=0)
        is_conjunction = rng.random(widths[1]) < 0.5
        layer[-1] = -np.where(is_conjunction, max_sums - gain / 2, min_sums + gain / 2)
        return layer

    def expand_features(self, member: ConstrainedNetwork) -> ConstrainedNetwork:
        """Return a network that computes the same function from all the ensemble's features."""
        architecture, unscreened = self._full_architecture, self
        if self.config.screened:  # later updates need the signs of the screened-out features too
            config = replace(self.config, screened=False)
            unscreened = MemberInitializer(self._base_architecture, self._schema, config)
        parameters = self._expand_values(member.parameters)
        rates, signs = map(unscreened._expand_values, (unscreened._rates, unscreened._signs))
        _convert_hats_to_ramps(architecture, parameters, rates)
        encoding = replace(architecture.features.encoding, is_hat_basis=None)
        options = replace(self._options, encoding=encoding, rates=rates, signs=signs)
        return self._create_network(options, architecture.widths, parameters)

    def _expand_values(self, values: FloatArray) -> FloatArray:
        """Insert zeros into per-parameter `values` for the features that the config omits."""
        architecture = self._full_architecture
        is_present = np.ones(architecture.layout.member_size, bool)
        is_used = architecture.features.find_used_features(self.config)
        for block in architecture.layout.get_input_weights(is_present):
            block[~is_used] = False
        expanded = np.zeros(len(is_present), np.float32)
        expanded[is_present] = values
        return expanded

    def _create_network(
        self, options: NetworkOptions, widths: tuple[int, ...], parameters: FloatArray
    ) -> ConstrainedNetwork:
        activation = self.architecture.activation
        return ConstrainedNetwork(
            options, widths, activation, self._schema.link.name, parameters=parameters
        )


def _convert_hats_to_ramps(
    architecture: Architecture, parameters: FloatArray, rates: FloatArray
) -> None:
    """Difference the hat basis functions' weights in place, which makes them weights of ramps.

    The ramps get rate 0, because gradient steps on so many of them would accumulate.
    """
    hat_indices = np.flatnonzero(architecture.features.kinds == FeatureKind.HAT)
    later_indices = np.setdiff1d(hat_indices, architecture.features.compute_group_offsets())
    for weights in architecture.layout.get_input_weights(parameters):
        weights[later_indices] -= weights[later_indices - 1]
    for block in architecture.layout.get_input_weights(rates):
        block[hat_indices] = 0
