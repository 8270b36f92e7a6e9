"""The cutting-plane method that projects a model onto its soft constraints."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hintfast.data.validation import FloatArray
from hintfast.estimators.blas import limit_blas_threads
from hintfast.estimators.members.hint_points import sample_domain_rows, sample_hint_points
from hintfast.estimators.members.task import is_enforceable
from hintfast.estimators.projection.cut_search import CutSearch
from hintfast.estimators.projection.quadratic_program import CuttingPlaneProgram, ReferenceRows
from hintfast.estimators.training_data import TrainingData
from hintfast.hints.base import Hint
from hintfast.hints.examples import Examples
from hintfast.hints.table_schema import TableSchema
from hintfast.models.predictor import Predictor

# As fractions of the tolerance. The relaxed target is for when the change nears its limit.
TARGET_VIOLATION, RELAXED_TARGET_VIOLATION = 0.1, 0.55
MAX_EXCESS = 0.3  # over the target; beyond it the basis cannot satisfy the cuts
MAX_ROUNDS = 80
MAX_ROUNDS_AT_LIMIT = 8
# The mean squared change over the mean squared training error: about 30% more RMSE at worst.
MAX_RELATIVE_CHANGE = 0.75
RELAXATION_THRESHOLD = 0.45  # the relative change above which the target is relaxed
MIN_CONTRADICTION = 0.03  # an RMS change of the logits
REFERENCE_ROW_COUNT, DOMAIN_POINT_COUNT = 2000, 1000


@dataclass(frozen=True, eq=False)
class ProjectionResult:
    """The outcome of `project_predictor`.

    Attributes
    ----------
    predictor : Predictor
    is_blocked : bool
        The hints need a change beyond the limit, or one that the output weights cannot make.
    is_contradicted : bool
        They need a change beyond the limit that is also large in absolute terms.
    """

    predictor: Predictor
    is_blocked: bool = False
    is_contradicted: bool = False


def project_predictor(
    predictor: Predictor,
    hints: Mapping[str, Hint],
    schema: TableSchema,
    data: TrainingData,
    rng: np.random.Generator,
    effort: float = 1.0,
    *,
    stops_at_limit: bool = False,
    max_relative_change: float = MAX_RELATIVE_CHANGE,
) -> ProjectionResult:
    """Change the output weights as little as possible so that `hints` hold under `audit`.

    Each round runs the search of `audit`, turns the violating examples into linear constraints,
    and solves for the smallest change on the rows of `data`. That change is limited by
    `max_relative_change`. If the hints require more, they are enforced as far as the limit allows,
    or with `stops_at_limit` the initial predictor is returned. The argument is never modified.
    """
    specs = (schema.create_spec(n, hint) for n, hint in hints.items() if isinstance(hint, Examples))
    example_rows = [spec.points for spec in specs if spec.points is not None]
    hints = {name: hint for name, hint in hints.items() if is_enforceable(hint)}
    if not hints:
        return ProjectionResult(predictor)
    rows, current = sample_domain_rows(data, schema, rng), predictor
    search = CutSearch(hints, schema, rows, rng, effort)
    program: CuttingPlaneProgram | None = None
    rounds_at_limit, max_change, is_relaxed, is_contradicted = 0, 0.0, False, False
    for _ in range(MAX_ROUNDS):
        if not (results := search.find_cuts(current)):
            break
        with limit_blas_threads():
            if program is None:
                reference = _sample_reference_rows(predictor, schema, data, rows, rng)
                for points in example_rows:
                    reference = reference.add_rows(points[:REFERENCE_ROW_COUNT])
                program = CuttingPlaneProgram(predictor, reference)
                max_change = max_relative_change * reference.mean_squared_error
            for cuts in results:
                program.add_cuts(cuts)
            if not is_relaxed:
                program.solve(TARGET_VIOLATION, np.inf)
                threshold = max_change * RELAXATION_THRESHOLD / max_relative_change
                is_relaxed = program.squared_change > threshold or program.max_excess > MAX_EXCESS
            if is_relaxed:
                program.solve(RELAXED_TARGET_VIOLATION, max_change)
        current = program.predictor
        required_change = program.required_squared_change
        if required_change > max_change or program.max_excess > MAX_EXCESS:
            is_contradicted |= required_change > max(max_change, MIN_CONTRADICTION**2)
            if stops_at_limit:
                return ProjectionResult(predictor, True, is_contradicted)
            rounds_at_limit += program.max_excess > MAX_EXCESS
        if rounds_at_limit == MAX_ROUNDS_AT_LIMIT:
            break
    return ProjectionResult(current, rounds_at_limit > 0, is_contradicted)


def _sample_reference_rows(
    predictor: Predictor,
    schema: TableSchema,
    data: TrainingData,
    domain_rows: FloatArray,
    rng: np.random.Generator,
) -> ReferenceRows:
    indices = data.sample_indices(REFERENCE_ROW_COUNT, rng)
    rows, weights = data.rows[indices].astype(np.float64), data.get_weights(indices)
    rows[:, schema.is_categorical] = np.floor(rows[:, schema.is_categorical])
    residuals = (predictor.compute_outputs(rows) - schema.center) / schema.scale - data.targets[
        indices
    ]
    error = float(np.average(np.square(residuals).sum(axis=1), weights=weights))
    domain_points = sample_hint_points(domain_rows, schema, rng)[:DOMAIN_POINT_COUNT]
    return ReferenceRows(rows, weights / weights.sum(), domain_points, error)
