"""The penalties of the proximal step that the kernel's training loop applies to a member."""

import numpy as np

from hintfast._kernels.extension import CompiledRegularizer
from hintfast.estimators.features.encoding import FeatureKind, Features
from hintfast.estimators.members.configs import TrainingConfig
from hintfast.models.network import ConstrainedNetwork

# AdamW's coefficient is weight_decay * WEIGHT_DECAY_SCALE * sqrt(batch_size) / row_count.
WEIGHT_DECAY_SCALE = 60
MIN_ROW_COUNT = 100  # smaller tables are regularized like one of this size
CONNECTION_ADAPTIVE_LASSO_STRENGTH = 4


def create_regularizer(
    network: ConstrainedNetwork,
    features: Features,
    config: TrainingConfig,
    batch_size: int,
    row_count: int,
) -> CompiledRegularizer:
    """Create weight decay (not to biases) and three group lassos.

    The groups are the weights of one feature, of one column, and of one connection between a
    column and a first-layer unit. Adam normalizes the gradient, so the drift that label noise
    gives a weight is about sqrt(batch_size / row_count) per unit of learning rate. A lasso's
    strength is a multiple of that drift: it zeroes a group whose z-score is below the strength.
    The adaptive lasso shifts the penalty from the large groups to the small ones.

    Every operation scales weights by a non-negative factor, so sign constraints still hold.
    """
    rates, layout = network.options.rates, network.layout
    assert rates is not None
    group_offsets, is_ramp = features.compute_group_offsets(), features.kinds == FeatureKind.RAMP
    row_count = max(row_count, MIN_ROW_COUNT)
    noise_scale = (batch_size / row_count) ** 0.5
    decay_rates = rates * (config.weight_decay * WEIGHT_DECAY_SCALE * batch_size**0.5 / row_count)
    for layer in layout.get_layers(decay_rates):
        layer[-1] = 0  # the biases
    for block in layout.get_input_weights(decay_rates):
        block[is_ramp] *= config.ramp_decay
    layer_variances, skip_variances = (
        np.square(noise_scale * block) for block in layout.get_input_weights(rates)
    )
    variances = layer_variances.sum(axis=1) + skip_variances.sum(axis=1)
    connection_drifts = np.sqrt(np.add.reduceat(layer_variances, group_offsets[:-1]))
    regularizer = CompiledRegularizer(
        *layout.get_input_weights(network.parameters),
        group_offsets,
        config.feature_lasso * np.sqrt(variances),
        config.column_lasso * np.sqrt(np.add.reduceat(variances, group_offsets[:-1])),
        config.connection_lasso * connection_drifts if config.connection_lasso else None,
        column_adaptivity=config.adaptive_lasso_strength,
        connection_adaptivity=CONNECTION_ADAPTIVE_LASSO_STRENGTH,
    )
    regularizer.set_weight_decay(network.parameters, decay_rates)
    return regularizer
