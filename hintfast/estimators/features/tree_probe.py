"""A small regression tree that finds discontinuities, which ramps between quantiles would miss."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from hintfast.data.validation import FloatArray, IndexArray
from hintfast.estimators.features.encoding import Interval

MAX_SAMPLE_CELLS, MIN_SAMPLE_ROWS = 100_000, 1000
MAX_JUMPS = 48
MIN_JUMP_GAIN = 20  # of a split, in units of the tree's residual variance
MIN_ROUGHNESS_Z_SCORE = 5
MIN_DISTINCT_VALUES = 8  # with fewer, each value has its own ramp
WINSORIZED_FRACTION = 0.1  # of the residuals, so that a few outliers do not look like an effect


class TreeProbe:
    """A tree fitted to the given columns of a sample of the rows."""

    def __init__(
        self, rows: FloatArray, columns: list[int], targets: FloatArray, weights: FloatArray
    ) -> None:
        stride = -(-len(rows) // max(MAX_SAMPLE_CELLS // len(columns), MIN_SAMPLE_ROWS))
        rows, targets, weights = rows[::stride, columns], targets[::stride], weights[::stride]
        self._columns = columns
        self._distinct_values, self._ranks = zip(
            *(np.unique(values, return_inverse=True) for values in rows.T), strict=True
        )
        # The tree computes in float32, which holds ranks exactly but not values.
        ranked_rows = np.where(np.isnan(rows), np.nan, np.transpose(self._ranks))
        model = DecisionTreeRegressor(
            max_leaf_nodes=MAX_JUMPS + 1, min_samples_leaf=5, random_state=0
        )
        self._tree = model.fit(ranked_rows, targets, weights / weights.mean()).tree_
        residuals = targets - model.predict(ranked_rows).reshape(targets.shape)
        limits = np.quantile(np.abs(residuals), 1 - WINSORIZED_FRACTION, axis=0)
        self._residuals = residuals.clip(-limits, limits)

    def find_jumps(self) -> dict[int, list[Interval]]:
        """Return, by column, the pairs of adjacent values with a significant split between them."""
        tree = self._tree
        errors, is_split = tree.impurity * tree.weighted_n_node_samples, tree.children_left > 0
        gains = errors - errors[tree.children_left] - errors[tree.children_right]
        min_gain = MIN_JUMP_GAIN * errors[~is_split].sum() / len(self._residuals)
        # An infinite threshold splits the missing values from the others.
        is_jump = is_split & (gains > min_gain) & np.isfinite(tree.threshold)
        jumps: dict[int, list[Interval]] = {}
        for index, rank in zip(
            tree.feature[is_jump].tolist(), tree.threshold[is_jump].astype(int), strict=True
        ):
            low, high = self._distinct_values[index][rank : rank + 2].tolist()
            jumps.setdefault(self._columns[index], []).append((low, high))
        return jumps

    def find_nominal_columns(self) -> list[int]:
        """Return the numeric columns in which each value has its own effect, as a shop ID does.

        The most significant come first.
        """
        z_scores = dict(zip(self._columns, map(self._test_roughness, self._ranks), strict=True))
        nominal = (j for j, z_score in z_scores.items() if z_score > MIN_ROUGHNESS_Z_SCORE)
        return sorted(nominal, key=lambda j: -z_scores[j])

    def _test_roughness(self, ranks: IndexArray) -> float:
        """Return the z-score of an F ratio: the residuals' variance between adjacent values over
        their variance within a value."""
        residuals, counts = self._residuals, np.bincount(ranks)
        row_count, value_count = len(ranks), len(counts)
        if not MIN_DISTINCT_VALUES <= value_count <= row_count / 2:
            return 0.0
        means = np.transpose([np.bincount(ranks, output) / counts for output in residuals.T])
        within = np.square(residuals - means[ranks]).sum() / (row_count - value_count)
        squared_differences = np.square(np.diff(means, axis=0)).sum(axis=1)
        between = np.mean(squared_differences / (1 / counts[1:] + 1 / counts[:-1]))
        standard_error = (3 / (value_count - 1) + 2 / (row_count - value_count)) ** 0.5
        return float((between / (within + 1e-12) - 1) / standard_error)
