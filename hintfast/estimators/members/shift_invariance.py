"""Input weights under which a member is exactly invariant to the shifts among its hints.

A shifted column has one unclipped linear feature, so a shift moves the features along a fixed
direction. A network whose input weights are orthogonal to that direction does not respond to it.
"""

from collections.abc import Callable

import numpy as np

from hintfast.data.validation import FloatArray
from hintfast.estimators.features.encoding import FeatureKind
from hintfast.estimators.members.architecture import Architecture
from hintfast.estimators.members.task import TrainingTask
from hintfast.hints.spec import TransformSpec
from hintfast.hints.transforms import Shift
from hintfast.models.network import ConstrainedNetwork

# In standard deviations. Under a smaller shift, the tolerance of `audit` allows a relevant slope.
MIN_SHIFT_RANGE = 0.25


def create_shift_projection(
    task: TrainingTask, architecture: Architecture
) -> Callable[[ConstrainedNetwork], None] | None:
    """Return a function that projects a member's input weights in place, if any shift allows it."""
    if task.schedule is not None or len(architecture.constraints.group) > 1:
        return None
    directions = [
        direction
        for spec in task.create_hint_specs().values()
        if spec.source == "around" and spec.weight >= 1
        if spec.outputs is None or spec.outputs.all()
        for transform in spec.transforms
        if (direction := _compute_direction(architecture, transform)) is not None
    ]
    if not directions:
        return None
    indices = np.flatnonzero(np.any(directions, axis=0))
    matrix = np.array(directions)[:, indices]
    projector = np.eye(len(indices)) - np.linalg.pinv(matrix) @ matrix

    def project_weights(member: ConstrainedNetwork) -> None:
        for weights in member.layout.get_input_weights(member.parameters):
            weights[indices] = projector @ weights[indices]

    return project_weights


def _compute_direction(architecture: Architecture, transform: TransformSpec) -> FloatArray | None:
    """Return the direction in which a shift moves the features, or None if it is not projected."""
    columns, features = transform.columns, architecture.features
    if transform.kind != Shift._kind or columns is None:
        return None
    if architecture.constraints.monotonic_signs[columns].any():
        return None  # the projection could violate a sign constraint
    is_shifted = np.isin(features.columns, columns) & (features.kinds == FeatureKind.LINEAR)
    slopes = features.encoding.slope[is_shifted]
    if len(slopes) < len(columns):
        return None
    if (transform.high - transform.low) * float(slopes.min()) < MIN_SHIFT_RANGE:
        return None
    return np.asarray(np.where(is_shifted, features.encoding.slope, 0) / slopes.max())
