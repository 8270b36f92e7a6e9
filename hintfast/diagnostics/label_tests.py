"""The three statistical tests of a hint against a `LabelModel`: by column, bound and pair."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hintfast.data.validation import FloatArray, IndexArray
from hintfast.diagnostics.label_model import MIN_Z_SCORE, LabelModel
from hintfast.diagnostics.transformed_points import transform_points
from hintfast.hints.base import Hint
from hintfast.hints.protocol import BoundsLabelTest, ColumnLabelTest, PairLabelTest
from hintfast.hints.signed_indices import SignedColumns
from hintfast.hints.spec import HintSpec

# Effects are in standard deviations of the labels.
MIN_EFFECT = 0.25
MIN_BOUND_EFFECT = MIN_EFFECT / 2
# Once one column contradicts a hint, the other significant ones are listed down to this effect.
MIN_LISTED_EFFECT = 0.05

MAX_BINS = 6
MIN_GROUPS_PER_BIN = 15
MIN_SUBSET_GROUPS = 10
MAX_SUBSET_HALVINGS = 8
MAX_PAIRS = 1000
NEIGHBOR_SAMPLE_SIZE = 200


def find_column_conflicts(
    test: ColumnLabelTest, signed_columns: SignedColumns, model: LabelModel
) -> list[tuple[int, int]]:
    """List the (column, sign) pairs that the labels contradict, with the other columns fixed."""
    effects = {
        (column, sign): _measure_column_conflict(test, column, sign, model)
        for column, sign in signed_columns
        if column in model.columns
    }
    if max(effects.values(), default=0) <= MIN_EFFECT:
        return []
    return [
        signed_column for signed_column, effect in effects.items() if effect > MIN_LISTED_EFFECT
    ]


def _measure_column_conflict(
    test: ColumnLabelTest, column: int, sign: int, model: LabelModel
) -> float:
    """Measure the largest significant effect against the hint along one column.

    The means of bins inherit monotonicity and convexity, whereas a fitted curve may overshoot.
    """
    values = model.rows[:, column]
    z_scores = np.nan_to_num((values - model.center[column]) / model.scale[column])
    bins = _assign_bins(values, model.groups)
    contrasts = list(test.generate_contrasts(z_scores @ bins / bins.sum(axis=0)))
    if not contrasts:
        return 0.0
    effect = model.measure_effect(column, bins, sign * np.array(contrasts))
    if test.tests_slope and effect <= MIN_EFFECT:
        return max(effect, _measure_reversed_slope(column, sign, z_scores, model))
    return effect


def _measure_reversed_slope(
    column: int, sign: int, z_scores: FloatArray, model: LabelModel
) -> float:
    """Test a single slope, which has more power than bins if the columns are correlated."""
    # The effect is the change over two standard deviations of the column.
    arguments = column, z_scores[:, np.newaxis], np.array([[-2.0 * sign]])
    if (effect := model.measure_effect(*arguments)) > MIN_EFFECT:
        return effect
    # The features of correlated columns inflate the slope's standard error. If the correlation
    # with the labels and a linear fit both contradict the hint, they need only confirm the sign.
    if (
        -sign * float(np.mean(z_scores * model.labels)) > model.label_std / 2
        and model.measure_effect(*arguments, linear_controls=True) > MIN_EFFECT
        and (confirmed := model.measure_effect(*arguments, min_z_score=MIN_Z_SCORE / 3))
        > MIN_EFFECT
    ):
        return confirmed
    return effect


def _assign_bins(values: FloatArray, groups: IndexArray) -> NDArray[np.bool]:
    """Return indicators of quantile bins, of shape (rows, bins). A missing value is in no bin."""
    is_present = ~np.isnan(values)
    present = values[is_present]
    if not len(present):
        return np.empty((len(values), 0), bool)
    group_count = len(np.unique(groups[is_present]))
    # Groups limit the power, but even a few need three bins for a test of curvature.
    min_bins = 3 if len(present) >= 3 * MIN_GROUPS_PER_BIN else 2
    bin_count = int(np.clip(group_count // MIN_GROUPS_PER_BIN, min_bins, MAX_BINS))
    edges = np.quantile(present, np.arange(1, bin_count) / bin_count, method="lower")
    # A value that is frequent enough to fill a bin, such as a count of 0, gets its own bin.
    frequent = edges[(present[:, np.newaxis] == edges).mean(axis=0) >= 1 / bin_count]
    indices = np.searchsorted(edges, values) + np.searchsorted(frequent, values, side="right")
    return np.asarray(
        np.where(is_present, indices, -1)[:, np.newaxis] == np.unique(indices[is_present])
    )


def find_bounds_conflicts(
    test: BoundsLabelTest, model: LabelModel, row_indices: IndexArray, output: int
) -> Iterator[str]:
    """Describe each bound that the mean label of some subset of the rows exceeds.

    Noise can move single labels past a true bound, but not the mean of rows that were selected
    without their labels. The subsets are the rows with the largest predicted violations.
    """
    predictions = model.predict_out_of_group()
    for bounds, sign, description in (
        (test.lower_bounds, 1, "the labels lie below the lower bound"),
        (test.upper_bounds, -1, "the labels lie above the upper bound"),
    ):
        bound = bounds[row_indices, output] if bounds.ndim == 2 else bounds[output]
        violations = sign * (bound - model.labels)
        order = np.argsort(-sign * (bound - predictions))[: np.isfinite(violations).sum()]
        subsets = (order[: len(order) >> halving] for halving in range(MAX_SUBSET_HALVINGS))
        if any(_is_mean_positive(violations[s], model.groups[s], model) for s in subsets):
            yield f"{description}, by more than noise explains"


def _is_mean_positive(violations: FloatArray, groups: IndexArray, model: LabelModel) -> bool:
    """Test the mean of `violations`, with a cluster-robust standard error."""
    sizes = np.bincount(groups)
    if np.count_nonzero(sizes) < MIN_SUBSET_GROUPS:
        return False
    mean, row_count = violations.mean(), len(violations)
    effective_group_count = row_count**2 / (sizes @ sizes)  # Kish's formula
    group_sums = np.bincount(groups, violations - mean)
    variance = group_sums @ group_sums / row_count**2 / (1 - 1 / effective_group_count)
    # A subset with a single class label has zero variance, although it is only a sample.
    variance = max(variance, model.residuals.var() / 4 / effective_group_count)
    standard_error = variance**0.5 * (1 + 10 / effective_group_count)  # small-sample correction
    return model.select_significant_effect(mean, standard_error) > MIN_BOUND_EFFECT


def sample_pairs(
    hint: Hint, spec: HintSpec, rows: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Sample up to `MAX_PAIRS` examples (x, x'), with x from `rows` if the hint has no points."""
    if spec.draw is not None:
        rows = spec.draw(MAX_PAIRS, rng)
    elif spec.box_low is not None and spec.box_high is not None:
        rows = rows[~((rows < spec.box_low) | (rows > spec.box_high)).any(axis=1)]
    elif spec.points is not None:
        rows = spec.points
    indices = rng.choice(len(rows), min(len(rows), MAX_PAIRS), replace=False)
    points = np.asarray(rows[indices], np.float64)
    if spec.paired_points is not None:
        return points, spec.paired_points[indices]
    permutations = hint._list_permutations(spec, rows.shape[1])
    choices, amounts = rng.random((2, len(indices)))
    return points, transform_points(points, spec.transforms, permutations, choices, amounts, rng)


def has_pair_conflict(
    test: PairLabelTest, model: LabelModel, first: FloatArray, second: FloatArray, output: int
) -> bool:
    """Find the pairs on which the model violates the hint, then verify them by nearby labels."""
    sign, feature_count = test.sign, model.features.shape[1]
    first_features, second_features = model.encode_rows(first), model.encode_rows(second)
    differences = model.predict(first_features) - sign * model.predict(second_features)
    differences -= test.offset if isinstance(test.offset, float) else test.offset[output]
    violations = differences if test.is_inequality else np.abs(differences)
    degrees_of_freedom = max(len(model.rows) - feature_count, 1)
    noise_std = (model.residuals @ model.residuals / degrees_of_freedom) ** 0.5
    feature_differences = first_features - sign * second_features
    leverages = np.abs(model.compute_leverages(feature_differences))
    thresholds = np.maximum(2.5 * noise_std * np.sqrt(leverages), 2 * MIN_EFFECT * model.label_std)
    # The model cannot predict a missing value in a column that has none in the sample.
    is_complete = ~np.isnan(model.rows).any(axis=0)
    is_predictable = ~np.isnan(np.stack([first, second]))[..., is_complete].any(axis=(0, 2))
    candidates = np.flatnonzero((violations > thresholds) & is_predictable)
    if len(candidates) < max(MIN_SUBSET_GROUPS, len(differences) // 20):
        return False

    first_neighbors, first_distances = _find_nearest_rows(model, first[candidates])
    second_neighbors, second_distances = _find_nearest_rows(model, second[candidates])
    is_near = np.maximum(first_distances, second_distances) <= _estimate_neighbor_radius(model)
    candidates = candidates[is_near]
    neighbors = first_neighbors[is_near], second_neighbors[is_near]
    group_count = min(len(np.unique(model.groups[indices])) for indices in neighbors)
    if group_count < MIN_SUBSET_GROUPS:
        return False

    # If the hint is true and the model is wrong, the residuals cancel most of the violation.
    residual_differences = model.residuals[neighbors[0]] - sign * model.residuals[neighbors[1]]
    directions = np.sign(differences[candidates])
    corrections = -directions * residual_differences
    violation, correction = violations[candidates].mean(), corrections.mean()
    if correction > violation / 4:
        return False
    standard_error = max(corrections.std(), noise_std) / group_count**0.5
    # An overfitted model has residuals that are too small to cancel much.
    standard_error *= 1 + 3 * feature_count / model.group_count
    # The mean violation is a linear function of the coefficients, which have their own error.
    mean_features = directions @ feature_differences[candidates] / len(candidates)
    standard_error = np.hypot(
        standard_error, noise_std * model.compute_leverages(mean_features) ** 0.5
    )
    return model.select_significant_effect(violation - correction, standard_error) > MIN_EFFECT


def _compute_squared_distances(model: LabelModel, points: FloatArray) -> FloatArray:
    """Compute the squared distances, in z-scores, of shape (points, rows)."""
    rows, points = model.standardize_rows(model.rows), model.standardize_rows(points)
    point_norms = np.vecdot(points, points)[:, np.newaxis]
    return np.asarray(np.vecdot(rows, rows) - 2 * points @ rows.T + point_norms)


def _find_nearest_rows(model: LabelModel, points: FloatArray) -> tuple[IndexArray, FloatArray]:
    """Return the index of each point's nearest labeled row, and the squared distance to it."""
    distances = _compute_squared_distances(model, points)
    return distances.argmin(axis=1), distances.min(axis=1)


def _estimate_neighbor_radius(model: LabelModel) -> float:
    """Estimate the 0.9 quantile of the squared distance to the nearest row of another group."""
    distances = _compute_squared_distances(model, model.rows[:NEIGHBOR_SAMPLE_SIZE])
    distances[model.groups[:NEIGHBOR_SAMPLE_SIZE, np.newaxis] == model.groups] = np.inf
    return float(np.quantile(distances.min(axis=1), 0.9)) + 1e-6
