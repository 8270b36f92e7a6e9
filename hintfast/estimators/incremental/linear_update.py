"""Updating a model's output weights and embeddings from new rows, with its hidden layers fixed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hintfast.data.columns import ColumnSpec
from hintfast.data.reader import iterate_row_chunks
from hintfast.data.validation import FloatArray
from hintfast.estimators.incremental.embeddings import (
    measure_embedding_curvatures,
    update_embeddings,
)
from hintfast.estimators.incremental.new_features import add_features
from hintfast.estimators.incremental.posterior import (
    Batch,
    create_posterior,
    discount_precision,
    update_posterior,
)
from hintfast.estimators.incremental.state import (
    Model,
    NetworkState,
    Totals,
    add_category_weights,
)
from hintfast.estimators.members.output_basis import (
    OutputBasis,
    add_random_members,
    select_basis_indices,
)
from hintfast.estimators.training_data import TrainingData
from hintfast.models.network import ConstrainedNetwork
from hintfast.models.predictor import OutputNetwork, Predictor
from hintfast.objectives.losses import Loss, get_loss

BLOCK_SIZE = 4096
PRIOR_ROW_COUNT = 2048
# The curvature of the log loss depends on the coefficients. It is recomputed from synthetic rows
# when a class's log frequency, smoothed by PSEUDO_COUNT rows, has changed by this much.
MAX_FREQUENCY_CHANGE, PSEUDO_COUNT = 0.15, 5
RENEWED_FRACTION = 0.9  # the rest keeps the curvature in directions that only real rows span


def update_linear_weights(
    model: Model,
    data: TrainingData,
    columns: Sequence[ColumnSpec],
    orbits: Sequence[Sequence[int]],
    rng: np.random.Generator,
) -> Model:
    """Return the model at the posterior mean given `data`, whose rows `columns` has encoded."""
    state, has_missing = model.state.add_data(data), _find_missing_values(data)
    frequencies = compute_log_frequencies(state.totals, model.predictor.loss)
    networks, network_states = [], []
    for index, part in enumerate(model.predictor.networks):
        network, network_state = _prepare_network(model, index, columns, has_missing, rng)
        prior_rows = None
        change = np.abs(frequencies - network_state.class_frequencies).max(initial=0)
        if not network_state.posterior.row_weight or change > MAX_FREQUENCY_CHANGE:
            prior_rows = model.state.summary.draw_rows(
                PRIOR_ROW_COUNT, model.predictor.columns, rng
            )
            network_state = replace(
                network_state,
                class_frequencies=frequencies,
                embedding_curvatures=measure_embedding_curvatures(network, prior_rows),
                posterior=discount_precision(network_state.posterior, RENEWED_FRACTION),
            )
        network, network_state = _update_network(
            network, network_state, data, part.outputs, columns, prior_rows, model.state.totals
        )
        networks.append(OutputNetwork(network, part.outputs))
        network_states.append(network_state)
    columns = add_category_weights(columns, data, orbits, state.totals.category_weight_unit)
    predictor = replace(model.predictor, columns=columns, networks=tuple(networks))
    return Model(predictor, replace(state, networks=tuple(network_states)))


def _find_missing_values(data: TrainingData) -> NDArray[np.bool]:
    """Mark the columns that have a missing value in an active row."""
    active, has_missing = data.get_active_indices(), np.zeros(data.rows.shape[1], bool)
    for chunk in iterate_row_chunks(data.rows[: len(active)]):
        has_missing |= np.isnan(data.rows[active[chunk]]).any(axis=0)
    return has_missing


def _prepare_network(
    model: Model,
    index: int,
    columns: Sequence[ColumnSpec],
    has_missing: NDArray[np.bool],
    rng: np.random.Generator,
) -> tuple[ConstrainedNetwork, NetworkState]:
    """Add the features that the rows need. A changed basis starts a new estimation."""
    old_network = model.predictor.networks[index].network
    network = add_features(old_network, model.predictor.columns, columns, has_missing)
    if not model.state.networks:
        network = add_random_members(network, rng)
    elif network.layers == old_network.layers:
        return network, model.state.networks[index]
    else:
        old_network = get_posterior_predictor(model).networks[index].network
        network = add_features(old_network, model.predictor.columns, columns, has_missing)
    indices = select_basis_indices(network)
    coefficients = OutputBasis(network, indices).get_coefficients()
    posterior = create_posterior(coefficients, model.state.totals.weight)
    frequencies = compute_log_frequencies(model.state.totals, model.predictor.loss)
    return network, NetworkState(indices, coefficients, frequencies, np.empty(0), posterior)


def _update_network(
    network: ConstrainedNetwork,
    state: NetworkState,
    data: TrainingData,
    outputs: tuple[int, ...],
    columns: Sequence[ColumnSpec],
    prior_rows: FloatArray | None,
    totals: Totals,
) -> tuple[ConstrainedNetwork, NetworkState]:
    """Update the posterior block by block, and then the embeddings.

    `prior_rows`, if given, represent the earlier rows, whose sums are `totals`.
    """
    basis, posterior = OutputBasis(network, state.basis_indices), state.posterior
    active, loss, synthetic = data.get_active_indices(), get_loss(network.link), None
    if prior_rows is not None:
        design, logits = basis.evaluate(prior_rows, posterior.mean)
        fraction = RENEWED_FRACTION if posterior.row_weight else 1
        weights = np.full(len(prior_rows), fraction * totals.weight / len(prior_rows))
        synthetic = Batch(design, logits, loss.link.apply(logits), weights)
    block_count = -(-len(active) // BLOCK_SIZE)
    for start in range(block_count):
        block = data.select_rows(active[start::block_count])  # strided, since rows may be sorted
        assert block.weights is not None
        design, logits = basis.evaluate(block.rows, posterior.mean)
        real = Batch(design, logits, block.targets[:, outputs], block.weights)
        posterior = update_posterior(posterior, real, None if start else synthetic, basis, loss)
    network = basis.create_network(posterior.mean)
    if len(state.embedding_curvatures):
        network = update_embeddings(
            network,
            replace(data, targets=data.targets[:, outputs]).select_rows(active),
            columns,
            state.embedding_curvatures * totals.category_weight_unit,
            totals.row_weight * float(posterior.estimate_dispersion(loss).mean()),
        )
    return network, replace(state, posterior=posterior)


def estimate_dispersion(model: Model) -> FloatArray:
    """Return each output's noise variance for the squared loss, and 1 for the log loss."""
    dispersions = np.empty(len(model.predictor.center))
    for part, state in zip(model.predictor.networks, model.state.networks, strict=True):
        dispersions[list(part.outputs)] = state.posterior.estimate_dispersion(model.predictor.loss)
    return dispersions


def get_posterior_predictor(model: Model) -> Predictor:
    """Return the predictor at the posterior mean, which soft constraints have not adjusted."""
    return replace_coefficients(model, [state.posterior.mean for state in model.state.networks])


def get_trained_predictor(model: Model) -> Predictor:
    """Return the predictor with the output weights that it had before the linear updates."""
    return replace_coefficients(
        model, [state.trained_coefficients for state in model.state.networks]
    )


def replace_coefficients(model: Model, coefficients: Sequence[FloatArray]) -> Predictor:
    """Return the predictor with the given coefficients for each network, if there are any."""
    if not coefficients:
        return model.predictor
    networks = (
        replace(
            part,
            network=OutputBasis(part.network, network_state.basis_indices).create_network(values),
        )
        for part, network_state, values in zip(
            model.predictor.networks, model.state.networks, coefficients, strict=True
        )
    )
    return replace(model.predictor, networks=tuple(networks))


def compute_log_frequencies(totals: Totals, loss: Loss) -> FloatArray:
    """Return the classes' smoothed log frequencies, or an empty array for a regressor."""
    if not loss.is_classification:
        return np.empty(0)
    sums = loss.expand_targets(totals.target_sums, totals.weight)
    sums = np.maximum(sums, 0) + PSEUDO_COUNT * totals.row_weight
    return np.asarray(np.log(sums / sums.sum()))
