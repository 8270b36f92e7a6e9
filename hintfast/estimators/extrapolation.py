"""Linear extrapolation of a trained ensemble's trends beyond the range of the training data.

The features and the hidden units saturate, so a trained network is nearly constant outside that
range. Where its slope along a column keeps one sign over the outer half of the range, additional
ramp features continue the slope. They are 0 within the range, and their weights have the signs of
the column's other weights, so every hard constraint still holds.

A profile is the logit as a function of one column, with the other columns fixed.
"""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from hintfast.data.reader import iterate_row_chunks
from hintfast.data.validation import FloatArray, IndexArray
from hintfast.estimators.features.encoding import MAX_SCALE, MIN_SCALE, compute_features
from hintfast.estimators.features.rounding import differ_by_rounding
from hintfast.estimators.members.task import TrainingTask
from hintfast.estimators.training_data import TrainingData
from hintfast.hints.signed_indices import SignedColumns
from hintfast.models.network import ConstrainedNetwork
from hintfast.models.network_options import Encoding

# Positions are distances past an edge, as fractions of the column's range.
INNER_POSITIONS = np.linspace(-1, 0, 25)
KNOTS = np.array([0, 0.25, 0.6])
SOFT_CONSTRAINT_MARGIN = 0.1  # soft constraints are trained and audited up to this position
OUTER_FRACTION = 0.25  # of the range, over which a ramp's initial weights are measured
MAX_SLOPE_RATIO = 3  # of the extrapolated slope to the smallest slope in the outer half
MIN_SLOPE = 0.2  # in logits per range; a regressor's logit is in standard deviations of y
MIN_TREND_FRACTION = 0.5  # of the outer quarter's slope, that must remain after MAX_SLOPE_RATIO
MIN_ZERO_CROSSINGS = 4  # of an oscillating profile's residuals from its least-squares line
MAX_OUTER_RESIDUAL = 2.5  # of an oscillating profile, in standard deviations of the inner residuals
MAX_COLUMNS, PROBE_ROW_COUNT = 64, 12


@dataclass(frozen=True, eq=False)
class _Edge:
    """A column's minimum or maximum `value`. `span` is its range, negated for the minimum."""

    column: int
    value: float
    span: float

    def compute_values(self, positions: FloatArray) -> FloatArray:
        """Convert positions past this edge to raw values of the column."""
        return self.value + self.span * positions


def extend_trends(
    network: ConstrainedNetwork, task: TrainingTask, sample_indices: IndexArray
) -> ConstrainedNetwork:
    """Return the ensemble with ramp features that extrapolate its trends, if it has any."""
    probe_indices = sample_indices[:: len(sample_indices) // PROBE_ROW_COUNT + 1]
    rows = task.data.rows[probe_indices].astype(np.float64)
    if edges := _find_edges(network, task, sample_indices):
        coarse = _compute_profiles(network, rows[::3], edges[1::2], INNER_POSITIONS[::12])
        has_effect = np.ptp(coarse, axis=1).mean(axis=1).max(axis=1) > MIN_SLOPE / 2
        edges = list(compress(edges, has_effect.repeat(2)))
    if not edges:
        return network
    # The profile towards a lower edge is the reverse of that towards the upper edge.
    ascending = _compute_profiles(network, rows, edges[1::2], INNER_POSITIONS)
    profiles = np.stack([ascending[:, ::-1], ascending], axis=1).reshape(-1, *ascending.shape[1:])
    slopes, has_trend = _estimate_slopes(profiles)
    if not has_trend.any():
        return network
    edges = list(compress(edges, has_trend))
    knots = np.maximum(KNOTS, SOFT_CONSTRAINT_MARGIN * bool(task.hints))
    extended, new_indices = _add_ramps(network, edges, knots)
    # The hidden units still saturate, so the skip connection corrects the mean increments.
    expected = slopes[has_trend].mean(axis=1)[:, np.newaxis] * np.diff(KNOTS)[:, np.newaxis]
    actual = np.diff(_compute_profiles(extended, rows, edges, KNOTS).mean(axis=2), axis=1)
    corrections = (expected - actual) * np.sign([edge.span for edge in edges])[:, None, None]
    assert extended.options.signs is not None
    signs = extended.layout.get_skip_weights(extended.options.signs)
    for weights in extended.layout.get_skip_weights(extended.member_parameters):
        weights[new_indices] += corrections
        weights[weights * signs < 0] = 0
    return extended


def _find_edges(
    network: ConstrainedNetwork, task: TrainingTask, sample_indices: IndexArray
) -> list[_Edge]:
    """Return the lower and then the upper edge of the numeric columns with the largest weights."""
    encoding, data, group = network.encoding, task.data, network.options.group
    is_eligible = ~task.schema.is_categorical & (np.diff(encoding.first) > 0)
    for name, hint in task.hints.items():
        spec = task.schema.create_spec(name, hint)
        if spec.columns is None or spec.source not in ("around", "data"):
            return []  # this hint may constrain the predictions outside the data's range
        if spec.kind != "monotonicity":
            is_eligible[spec.signed_columns.indices] = False
    norms = _compute_column_norms(network)
    ranked = [j for j in np.argsort(-norms, kind="stable").tolist() if is_eligible[j] and norms[j]]
    candidates = ranked[: 2 * MAX_COLUMNS]
    columns = [j for j in candidates if _has_interior_value(data.rows[sample_indices, j])]
    extremes = _compute_column_extremes(data)
    edges = []
    for j in columns[:MAX_COLUMNS]:
        values = SignedColumns([j] if group is None else group[:, j]).select_values(extremes)
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        is_representable = high - low > 100 * MIN_SCALE and max(high, -low) < MAX_SCALE / 4
        if is_representable and not differ_by_rounding(low, high):
            edges += [_Edge(j, low, low - high), _Edge(j, high, high - low)]
    return edges


def _compute_column_norms(network: ConstrainedNetwork) -> FloatArray:
    """Return the L1 norm of each column's first-layer and skip weights, over all members."""
    magnitudes = np.abs(network.member_parameters).sum(axis=0)
    feature_norms = np.hstack(network.layout.get_input_weights(magnitudes)).sum(axis=1)
    cumulative_norms = np.append(0, np.cumsum(feature_norms, dtype=np.float64))
    return np.asarray(np.diff(cumulative_norms[network.encoding.first]))


def _compute_column_extremes(data: TrainingData) -> FloatArray:
    """Return the minima and maxima over the rows with positive weight, with shape (2, columns)."""
    extremes = np.full((2, data.rows.shape[1]), np.nan)
    for chunk in iterate_row_chunks(data.rows):
        rows = data.rows[chunk]
        if data.weights is not None:
            rows = rows[data.weights[chunk] > 0]
        extremes[0] = np.fmin(extremes[0], np.fmin.reduce(rows, initial=np.nan))
        extremes[1] = np.fmax(extremes[1], np.fmax.reduce(rows, initial=np.nan))
    return extremes


def _has_interior_value(values: FloatArray) -> bool:
    """Check for a value strictly between the extremes, which a binary column does not have."""
    return bool(((values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))).any())


def _compute_profiles(
    network: ConstrainedNetwork, rows: FloatArray, edges: list[_Edge], positions: FloatArray
) -> FloatArray:
    """Return the logits along each edge's column, of shape (edges, positions, rows, outputs)."""
    points = np.tile(rows, (len(edges), len(positions), 1, 1))
    for edge_points, edge in zip(points, edges, strict=True):
        edge_points[..., edge.column] = edge.compute_values(positions)[:, np.newaxis]
    logits = network.logits(points.reshape(-1, rows.shape[1]))
    return logits.reshape(*points.shape[:3], -1).astype(np.float64)


def _estimate_slopes(profiles: FloatArray) -> tuple[FloatArray, NDArray[np.bool]]:
    """Return the extrapolated slopes, of shape (edges, rows, outputs), and a mask of trends.

    A profile that oscillates about a line continues that line. Any other continues the slope of its
    outer quarter, limited by the smallest slope among the four segments of its outer half.
    """
    midpoint = len(INNER_POSITIONS) // 2
    segment_slopes = 8 * np.diff(profiles[:, midpoint :: midpoint // 4], axis=1)
    outer_slopes = segment_slopes[:, -2:].mean(axis=1)
    signs = np.sign(outer_slopes)
    min_slopes = np.maximum(np.min(segment_slopes * signs[:, np.newaxis], axis=1), 0)
    slopes = signs * np.minimum(np.abs(outer_slopes), MAX_SLOPE_RATIO * min_slopes)
    slopes[_compute_magnitudes(slopes) < MIN_TREND_FRACTION * _compute_magnitudes(outer_slopes)] = 0
    line_slopes, is_oscillating = _detect_oscillation(profiles.mean(axis=2))
    slopes = np.where(is_oscillating[:, np.newaxis], line_slopes[:, np.newaxis], slopes)
    return slopes, _compute_magnitudes(slopes) > MIN_SLOPE


def _compute_magnitudes(slopes: FloatArray) -> FloatArray:
    """Return each edge's mean absolute slope over the rows, for the output where it is largest."""
    return np.asarray(np.abs(slopes).mean(axis=1).max(axis=1))


def _detect_oscillation(profiles: FloatArray) -> tuple[FloatArray, NDArray[np.bool]]:
    """Fit lines to profiles of shape (edges, positions, outputs), and test their residuals.

    Return the slopes, and a mask of the profiles that oscillate about their line: both halves have
    a similar slope, the residuals change sign often, and the outer quarter has no outlier.
    """
    midpoint = len(INNER_POSITIONS) // 2
    outer_start = -midpoint // 2
    slopes, residuals = _fit_lines(profiles)
    halves = profiles[:, : midpoint + 1], profiles[:, midpoint:]
    half_slopes = 2 * np.array([_fit_lines(half)[0] for half in halves])
    inner_stds = residuals[:, :outer_start].std(axis=1)
    return slopes, (
        (np.abs(half_slopes - slopes).max(axis=0) < 0.5 * np.abs(slopes))
        & (np.count_nonzero(np.diff(residuals > 0, axis=1), axis=1) >= MIN_ZERO_CROSSINGS)
        & (np.abs(residuals[:, outer_start:]).max(axis=1) < MAX_OUTER_RESIDUAL * inner_stds)
    )


def _fit_lines(profiles: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the least-squares slopes and the residuals, taking axis 1 to have length 1."""
    x = np.linspace(-0.5, 0.5, profiles.shape[1])[:, np.newaxis]
    slopes = np.sum(x * profiles, axis=1) / np.sum(x**2)
    return slopes, profiles - profiles.mean(axis=1, keepdims=True) - x * slopes[:, np.newaxis]


def _compute_ramp_coefficients(encoding: Encoding, edges: list[_Edge]) -> FloatArray:
    """Express the new ramps' weights as non-negative combinations of the features' weights.

    With these, what a column adds to the first layer and to the skip connection keeps the slope
    that it has over the outer `OUTER_FRACTION` of the range. The shape is (ramps, features).
    """
    positions = np.append(-OUTER_FRACTION, KNOTS)
    points = np.zeros((len(edges), len(positions), len(encoding.one_hot)))
    for edge_points, edge in zip(points, edges, strict=True):
        edge_points[:, edge.column] = edge.compute_values(positions)
    features = compute_features(encoding, points.reshape(-1, points.shape[2]))
    increments = np.abs(np.diff(features.reshape(*points.shape[:2], -1), axis=1))
    expected = increments[:, :1] * (np.diff(KNOTS) / OUTER_FRACTION)[:, np.newaxis]
    return np.asarray(np.maximum(expected - increments[:, 1:], 0).reshape(-1, features.shape[1]))


def _add_ramps(
    network: ConstrainedNetwork, edges: list[_Edge], knots: FloatArray
) -> tuple[ConstrainedNetwork, IndexArray]:
    """Insert a ramp between adjacent knots. Also return their indices, of shape (edges, ramps)."""
    encoding = network.encoding
    is_used = np.isin(encoding.compute_feature_columns(), [edge.column for edge in edges])
    coefficients = _compute_ramp_coefficients(encoding.select_features(is_used), edges)
    # The ramps of a lower edge are reversed, so that each column's ramps stay sorted by origin.
    is_upper = np.array([[edge.span > 0] for edge in edges])
    ramp_indices = np.arange(len(coefficients)).reshape(len(edges), -1)
    order = np.where(is_upper, ramp_indices, ramp_indices[:, ::-1]).ravel()
    ramp_count = len(knots) - 1
    knot_values = np.array([edge.compute_values(knots) for edge in edges])
    columns = np.repeat([edge.column for edge in edges], ramp_count)
    indices = np.repeat([_find_insertion_index(encoding, edge) for edge in edges], ramp_count)
    upper_bounds = np.repeat(is_upper, ramp_count).astype(np.float64)
    extended = network.insert_features(
        indices,
        columns,
        new_fields={
            "origin": knot_values[:, :-1].ravel()[order],
            "slope": 1 / np.abs(np.diff(knot_values)).ravel()[order],
            "low": upper_bounds - 1,
            "high": upper_bounds,
        },
        compute_weights=lambda block: np.einsum("ij,jk", coefficients, block[is_used])[order],
        compute_rates_or_signs=lambda block: block[encoding.first[columns]],
    )
    preceding_insertion_counts = np.argsort(np.argsort(indices, kind="stable"))
    return extended, (indices + preceding_insertion_counts)[order].reshape(len(edges), -1)


def _find_insertion_index(encoding: Encoding, edge: _Edge) -> int:
    """Return the feature index before the column's sorted ramps, or after them for an upper edge.

    The kernels then look up the old and the new ramps in one table.
    """
    start, end = encoding.first[edge.column : edge.column + 2].tolist()
    candidates = slice(start + 1, end)  # the linear feature comes first
    is_ascending = np.diff(encoding.origin[candidates], prepend=-np.inf) > 0
    sorted_ramp_count = int(np.cumprod((encoding.slope[candidates] > 0) & is_ascending).sum())
    return int(candidates.start + (sorted_ramp_count if edge.span > 0 else 0))
