"""Keeping soft constraints through linear updates, whose posterior mean may violate them."""

import math

import numpy as np

from hintfast.estimators.incremental.linear_update import replace_coefficients
from hintfast.estimators.incremental.replay import FitSettings
from hintfast.estimators.incremental.state import Model
from hintfast.estimators.members.output_basis import OutputBasis
from hintfast.estimators.projection.solver import MAX_RELATIVE_CHANGE, project_predictor
from hintfast.estimators.training_data import TrainingData

PROJECTION_GROWTH = 1.1  # of the total weight, between two projections
DOMAIN_ROW_COUNT = 2000
RESIDUAL_FACTOR = 1.1 / MAX_RELATIVE_CHANGE**0.5


def restore_soft_constraints(
    previous: Model, updated: Model, settings: FitSettings, rng: np.random.Generator
) -> Model:
    """Project `updated` onto the soft constraints, or give it the output weights of `previous`.

    A projection costs far more than a linear update, so it runs only when the total weight passes
    a power of `PROJECTION_GROWTH` or the basis has changed. The posterior keeps the new rows.
    """
    if not (hints := settings.get_soft_constraints()):
        return updated
    predictor, state = updated
    old_level, new_level = (
        math.floor(math.log(model.state.totals.weight, PROJECTION_GROWTH))
        for model in (previous, updated)
    )
    if old_level == new_level and _has_same_basis(previous, updated):
        coefficients = [
            OutputBasis(part.network, network_state.basis_indices).get_coefficients()
            for part, network_state in zip(previous.predictor.networks, state.networks, strict=True)
        ]
        return Model(replace_coefficients(updated, coefficients), state)
    schema = predictor.create_schema()
    schema.training_rows = rows = state.summary.draw_rows(DOMAIN_ROW_COUNT, predictor.columns, rng)
    # The residuals limit a projection's change, here to about the distance from `previous`. That
    # suffices if `previous` satisfied the hints, and protects its predictions if it did not.
    outputs = predictor.compute_outputs(rows)
    residuals = RESIDUAL_FACTOR * (previous.predictor.compute_outputs(rows) - outputs)
    targets = (outputs + residuals - schema.center) / schema.scale
    data = TrainingData(rows, targets.astype(np.float32))
    result = project_predictor(predictor, hints, schema, data, rng, settings.effort)
    return updated._replace(predictor=result.predictor)


def _has_same_basis(first: Model, second: Model) -> bool:
    """Check that no refit and no new feature has replaced the trained coefficients."""
    return len(first.state.networks) == len(second.state.networks) > 0 and all(
        first_state.trained_coefficients is second_state.trained_coefficients
        for first_state, second_state in zip(
            first.state.networks, second.state.networks, strict=True
        )
    )
