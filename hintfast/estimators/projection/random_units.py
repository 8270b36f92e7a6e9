"""Random hidden units that enlarge the basis of the projection without changing the model."""

from dataclasses import replace

import numpy as np

from hintfast.data.validation import FloatArray
from hintfast.models.network import ConstrainedNetwork

TOTAL_UNIT_COUNT = 384  # of the last hidden layer, over all members
COVARIANCE_RIDGE = 1e-4  # relative to the mean variance
MAX_THRESHOLD = 4  # in standard deviations of the preactivation


def add_random_units(
    ensemble: ConstrainedNetwork, rows: FloatArray, rng: np.random.Generator
) -> ConstrainedNetwork:
    """Widen the last hidden layer by random units whose output weights are 0.

    Their weights are isotropic in the whitened activations of the previous layer on `rows`, so
    they respond most at points unlike the training data, where the violations are. They repeat the
    sign constraints of the existing units, so hard constraints still hold.
    """
    options, layers, layout = ensemble.options, ensemble.layers, ensemble.layout
    assert options.rates is not None
    assert options.signs is not None
    fan_in, width, output_count = layers[-3:]
    copy_count = max(TOTAL_UNIT_COUNT // (options.members * width), 2)

    def repeat_units(values: FloatArray) -> list[FloatArray]:
        """Return the blocks of `values`, with `copy_count` copies of the last hidden units."""
        *earlier_layers, hidden_layer, output_layer, skip_weights = layout.split_blocks(values)
        output_layer = np.vstack([np.tile(output_layer[:-1], (copy_count, 1)), output_layer[-1]])
        return [*earlier_layers, np.tile(hidden_layer, copy_count), output_layer, skip_weights]

    signs = repeat_units(options.signs)[-3][:-1, width:]
    # An unconstrained unit must not read a unit that has a monotonic constraint.
    is_connected = ~signs.any(axis=1, keepdims=True) | signs.any(axis=0)
    reader_options = replace(
        options,
        group=None,
        group_signs=None,
        skip_connection=False,
        rates=None,
        signs=None,
        members=1,
    )
    members = []
    for member in ensemble.member_parameters:
        reader_layers, parameters = layout.truncate_member(member, len(layers) - 3)
        reader = ConstrainedNetwork(
            reader_options, reader_layers, ensemble.activation, parameters=parameters
        )
        activations = reader.logits(rows).astype(np.float64)
        covariance = np.cov(activations.T)
        covariance += np.eye(fan_in) * (COVARIANCE_RIDGE * covariance.diagonal().mean() + 1e-12)
        weights = np.linalg.solve(np.linalg.cholesky(covariance).T, rng.normal(size=signs.shape))
        weights = np.where(signs, np.abs(weights) * signs, weights) * is_connected
        weights /= np.sqrt(np.sum(weights * (covariance @ weights), axis=0)).clip(1e-3)
        biases = -activations.mean(axis=0) @ weights
        biases -= rng.uniform(0, MAX_THRESHOLD, len(biases))
        blocks = repeat_units(member)
        *_, hidden_layer, output_layer, _ = blocks
        hidden_layer[:, width:] = np.vstack([weights, biases])
        output_layer[width:-1] = 0
        members.append(layout.join_blocks(blocks))
    return ensemble.create_copy(
        np.array(members),
        (*layers[:-2], copy_count * width, output_count),
        rates=layout.join_blocks(repeat_units(options.rates)),
        signs=layout.join_blocks(repeat_units(options.signs)),
    )
