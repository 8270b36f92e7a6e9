"""A fixed-size model of the training rows' distribution, from which synthetic rows are drawn.

Each column has a histogram. The dependence between columns is a Gaussian mixture copula: a mixture
fitted to the normal scores of the histogram bins, whose samples are mapped back by rank. The bin
edges are fixed when the summary is created, so later rows only add to weighted counts and sums.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from hintfast.data.columns import UNKNOWN_CODE, ColumnSpec
from hintfast.data.validation import FloatArray, IndexArray
from hintfast.estimators.features.outliers import find_inliers

QUANTILE_COUNT = 32
MIN_ROWS_PER_QUANTILE = 3
OUTER_EDGES = np.array([1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 16, 64])  # in ranges, beyond either end
EDGE_COUNT = QUANTILE_COUNT + 2 * len(OUTER_EDGES)
# Bin 2i is the open interval below edge i, bin 2i + 1 is edge i itself, and the last bin is NaN.
BIN_COUNT = 2 * EDGE_COUNT + 2
MAX_PIVOT_COLUMNS = 32  # covariances are kept between these columns and all others
MAX_COMPONENTS, MIN_ROWS_PER_COMPONENT, MAX_COVARIANCE_CELLS = 16, 40, 1 << 13
K_MEANS_ITERATIONS = 4
MAX_VALUE = 1e305  # 129 times the range between two such values is finite


@dataclass(frozen=True, eq=False)
class RowSummary:
    """Weighted statistics of raw rows with d columns, for a mixture of k components.

    Attributes
    ----------
    edges : array of shape (d, EDGE_COUNT)
        Non-decreasing. An edge equals a training value only if that value recurs.
    bin_weights, bin_scores : arrays of shape (d, BIN_COUNT)
    component_weights : array of shape (k,)
    score_sums, squared_score_sums : arrays of shape (k, d)
    product_sums : array of shape (k, d, pivots)
    """

    edges: FloatArray
    bin_weights: FloatArray
    bin_scores: FloatArray
    component_weights: FloatArray
    score_sums: FloatArray
    squared_score_sums: FloatArray
    product_sums: FloatArray

    def add_rows(self, rows: FloatArray, weights: FloatArray) -> RowSummary:
        """Return the summary that includes `rows`, each in its nearest component."""
        bins = _find_bins(self.edges, rows)
        scores = self.bin_scores.ravel()[bins]
        means = self.score_sums / self.component_weights[:, np.newaxis]
        moments = _sum_moments(scores, weights, _assign_components(scores, means), len(means))
        return replace(
            self,
            bin_weights=self.bin_weights + _sum_bin_weights(bins, weights),
            component_weights=self.component_weights + moments[0],
            score_sums=self.score_sums + moments[1],
            squared_score_sums=self.squared_score_sums + moments[2],
            product_sums=self.product_sums + moments[3],
        )

    def compute_outside_weights(self) -> tuple[FloatArray, FloatArray]:
        """Return each column's weight outside its initial range, and that of all present values."""
        present, outer_bin_count = self.bin_weights[:, :-1], 2 * len(OUTER_EDGES) + 1
        inner_edges = self.edges[:, [len(OUTER_EDGES), -1 - len(OUTER_EDGES)]]
        outside = present[:, :outer_bin_count].sum(axis=1) + present[:, -outer_bin_count:].sum(
            axis=1
        )
        # All the edges of a constant column coincide, and its value is counted at the first.
        outside -= present[:, 1] * (inner_edges[:, 0] == inner_edges[:, 1])
        return outside, present.sum(axis=1)

    def draw_rows(
        self, row_count: int, columns: Sequence[ColumnSpec], rng: np.random.Generator
    ) -> FloatArray:
        """Draw raw rows whose marginals are stratified samples of the histograms."""
        ranks = self._draw_scores(row_count, rng).argsort(axis=0).argsort(axis=0)
        levels = (ranks + rng.random(ranks.shape)) / row_count
        rows = np.empty(ranks.shape)
        for j, column in enumerate(columns):
            weights = self.bin_weights[j].copy()
            if column.categories is None:
                weights[[0, -2]] = 0  # the unbounded bins
                bounds = np.concatenate([self.edges[j, :1], self.edges[j].repeat(2)])
                bounds = np.concatenate([bounds, [bounds[-1], np.nan]])
                bins, fractions = _invert_cdf(weights, levels[:, j])
                rows[:, j] = bounds[bins] + fractions * (bounds[bins + 1] - bounds[bins])
            else:
                codes = np.arange(len(column.categories)) if column.categories else [UNKNOWN_CODE]
                frequencies = np.array(column.category_weights or np.ones(len(codes)))
                frequencies = frequencies if frequencies.any() else np.ones(len(codes))
                present_weights = frequencies / frequencies.sum() * weights[:-1].sum()
                weights = np.append(present_weights, weights[-1])
                rows[:, j] = np.append(codes, np.nan)[_invert_cdf(weights, levels[:, j])[0]]
        return rows

    def _draw_scores(self, row_count: int, rng: np.random.Generator) -> FloatArray:
        """Draw the pivot columns jointly, and the others from their regression on the pivots."""
        column_count = len(self.edges)
        pivots = _select_pivots(column_count)
        levels = (rng.permutation(row_count) + rng.random(row_count)) / row_count
        components = _invert_cdf(self.component_weights, levels)[0]
        scores = rng.standard_normal((row_count, column_count))
        for k, weight in enumerate(self.component_weights):
            mean = self.score_sums[k] / weight
            covariance = self.product_sums[k] / weight - np.outer(mean, mean[pivots])
            eigenvalues, eigenvectors = np.linalg.eigh(covariance[pivots])
            loadings = covariance @ eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-6))
            variances = self.squared_score_sums[k] / weight - mean**2 - np.sum(loadings**2, axis=1)
            is_member = components == k
            factors = rng.standard_normal((is_member.sum(), len(pivots)))
            noise = scores[is_member] * np.sqrt(np.maximum(variances, 1e-6))
            scores[is_member] = mean + factors @ loadings.T + noise
        return scores


def summarize_rows(rows: FloatArray, weights: FloatArray, rng: np.random.Generator) -> RowSummary:
    """Summarize a random sample of raw rows, whose positive `weights` sum to that of all rows."""
    edges = np.array([_compute_edges(values, weights) for values in rows.T])
    bins = _find_bins(edges, rows)
    bin_weights = _sum_bin_weights(bins, weights)
    # One further row, spread over the bins, gives distinct finite scores to those that are empty.
    fractions = bin_weights / weights.sum() + 1 / (len(rows) * BIN_COUNT)
    fractions /= fractions.sum(axis=1, keepdims=True)
    bin_scores = ndtri(fractions.cumsum(axis=1) - fractions / 2)
    scores = bin_scores.ravel()[bins]
    components = _cluster_scores(scores[:, _select_pivots(len(edges))], len(edges), rng)
    moments = _sum_moments(scores, weights, components, int(components.max()) + 1)
    return RowSummary(edges, bin_weights, bin_scores, *moments)


def _compute_edges(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Return bin edges at weighted quantiles, denser in the tails, and beyond both ends."""
    is_used = ~np.isnan(values)
    is_used[is_used] = find_inliers(values[is_used])
    distinct, inverse, counts = np.unique(
        _clip_values(values[is_used]), return_inverse=True, return_counts=True
    )
    if len(distinct) < 2:
        return np.full(EDGE_COUNT, distinct.sum())
    quantile_count = int(np.clip(len(inverse) // MIN_ROWS_PER_QUANTILE, 2, QUANTILE_COUNT))
    levels = (1 - np.cos(np.linspace(0, np.pi, quantile_count))) / 2
    indices = _invert_cdf(np.bincount(inverse, weights[is_used]), levels)[0]
    indices[[0, -1]] = 0, len(distinct) - 1
    # A value that does not recur moves by a quarter of the gap to its neighbour, outward at an end.
    gaps = np.diff(distinct)
    shifts = np.concatenate([-gaps[:1], gaps[1:], gaps[-1:]]) / 4
    inner = (distinct + shifts * (counts < MIN_ROWS_PER_QUANTILE))[indices]
    inner = np.concatenate([inner, np.full(QUANTILE_COUNT - quantile_count, inner[-2])])
    low, high = inner.min(), inner.max()
    outer = OUTER_EDGES * (high - low)
    return _clip_values(np.sort(np.concatenate([low - outer, inner, high + outer])))


def _clip_values(values: FloatArray) -> FloatArray:
    return np.asarray(values, np.float64).clip(-MAX_VALUE, MAX_VALUE)


def _find_bins(edges: FloatArray, rows: FloatArray) -> IndexArray:
    """Return each cell's index into a flattened (d, BIN_COUNT) array."""
    values = _clip_values(rows)
    if len(rows) == 1:  # avoids a Python loop over the columns
        indices = np.sum(edges < values.T, axis=1)[np.newaxis]
    else:
        indices = np.transpose(list(map(np.searchsorted, edges, values.T, strict=True)))
    column_indices = np.arange(len(edges))
    is_on_edge = edges[column_indices, np.minimum(indices, EDGE_COUNT - 1)] == values
    bins = np.where(np.isnan(values), BIN_COUNT - 1, 2 * indices + is_on_edge)
    return np.asarray(bins + BIN_COUNT * column_indices)


def _sum_bin_weights(bins: IndexArray, weights: FloatArray) -> FloatArray:
    column_count = bins.shape[1]
    sums = np.bincount(bins.ravel(), weights.repeat(column_count), column_count * BIN_COUNT)
    return sums.astype(np.float64).reshape(column_count, BIN_COUNT)


def _invert_cdf(weights: FloatArray, levels: FloatArray) -> tuple[IndexArray, FloatArray]:
    """Return the bin of each quantile level in [0, 1], and its fractional position in that bin."""
    if not weights.any():
        return np.full(len(levels), len(weights) - 1), np.zeros(len(levels))
    nonempty = np.flatnonzero(weights)
    cumulative = np.append(0, np.cumsum(weights[nonempty]))
    positions = np.interp(levels * cumulative[-1], cumulative, np.arange(len(cumulative)))
    indices = np.minimum(positions.astype(np.intp), len(nonempty) - 1)
    return nonempty[indices], positions - indices


def _select_pivots(column_count: int) -> IndexArray:
    pivot_count = min(column_count, MAX_PIVOT_COLUMNS)
    return np.arange(pivot_count) * column_count // pivot_count


def _assign_components(scores: FloatArray, means: FloatArray) -> IndexArray:
    return np.asarray(np.argmax(scores @ means.T - np.sum(means**2, axis=1) / 2, axis=1))


def _cluster_scores(scores: FloatArray, column_count: int, rng: np.random.Generator) -> IndexArray:
    """Run k-means, and return component indices among which none is unused."""
    limits = (
        MAX_COMPONENTS,
        len(scores) // MIN_ROWS_PER_COMPONENT,
        MAX_COVARIANCE_CELLS // (column_count * scores.shape[1]),
    )
    means = scores[rng.choice(len(scores), max(min(limits), 1), replace=False)]
    for _ in range(K_MEANS_ITERATIONS):
        used, components = np.unique(_assign_components(scores, means), return_inverse=True)
        membership = 1.0 * (components == np.arange(len(used))[:, np.newaxis])
        means = membership @ scores / membership.sum(axis=1, keepdims=True)
    return components


def _sum_moments(
    scores: FloatArray, weights: FloatArray, components: IndexArray, component_count: int
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return the last four fields of a `RowSummary`."""
    pivots = _select_pivots(scores.shape[1])
    membership = weights * (components == np.arange(component_count)[:, np.newaxis])
    products = np.zeros((component_count, scores.shape[1], len(pivots)))
    for k in np.unique(components):
        members = scores[components == k]
        products[k] = (members.T * weights[components == k]) @ members[:, pivots]
    return membership.sum(axis=1), membership @ scores, membership @ scores**2, products
