"""Forward univariate feature selection for wide tables.

Among hundreds of irrelevant columns, a network has too few steps and rows to find the relevant.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hintfast.data.validation import FloatArray, IndexArray
from hintfast.estimators.training_data import MAX_SAMPLE_ROWS, TrainingData

BIN_COUNT, QUARTILE_SAMPLE_ROWS = 4, 500
MAX_ROUNDS, MAX_COLUMNS_PER_ROUND = 4, 8
MAX_SAMPLE_CELLS = 1 << 22  # a cell counts once for each output


def select_informative_columns(
    data: TrainingData, indices: IndexArray | None, outputs: Sequence[int]
) -> frozenset[int]:
    """Select columns by a chi-squared test of their quartiles on the residuals of earlier ones.

    `indices` are the rows to use; None stands for all.
    """
    indices = np.arange(len(data.rows)) if indices is None else indices
    max_rows = np.clip(MAX_SAMPLE_CELLS // (data.rows.shape[1] * len(outputs)), 1, MAX_SAMPLE_ROWS)
    indices = indices[:: -(-len(indices) // max_rows)]
    bins = _QuartileBins(data.rows[indices])
    residuals = data.targets[indices].T[list(outputs)].astype(float)
    selected = [int(bins.compute_scores(residuals).argmax())]
    for _ in range(MAX_ROUNDS):
        bins.subtract_bin_means(residuals, selected)
        scores = bins.compute_scores(residuals)
        scores[selected] = 0
        if not (significant := _select_significant(scores)):
            break
        selected += significant
    # A column that only multiplies another changes the size of the residuals, not their mean.
    return frozenset(selected + _select_significant(bins.compute_scores(np.abs(residuals))))


def _select_significant(scores: FloatArray) -> list[int]:
    return [j for j in np.argsort(-scores)[:MAX_COLUMNS_PER_ROUND].tolist() if scores[j] > 1]


class _QuartileBins:
    """Each cell's quartile; a missing cell is in the lowest. Residuals are outputs x rows."""

    def __init__(self, rows: FloatArray) -> None:
        cells = np.ascontiguousarray(np.where(np.isnan(rows), -np.inf, rows).T)
        ordered = np.sort(cells[:, :: -(-len(rows) // QUARTILE_SAMPLE_ROWS)])
        low, median, high = (ordered[:, [ordered.shape[1] * k // BIN_COUNT]] for k in (1, 2, 3))
        offsets = BIN_COUNT * np.arange(len(cells))[:, np.newaxis]
        self._bins: NDArray[np.intp] = offsets + (cells >= low) + (cells > median) + (cells > high)
        self._counts = np.bincount(self._bins.ravel(), minlength=BIN_COUNT * len(cells))

    def compute_scores(self, residuals: FloatArray) -> FloatArray:
        """Return each column's chi-squared statistic over its critical value.

        About one of all the columns would exceed the critical value by chance.
        """
        residuals = residuals - residuals.mean(axis=1, keepdims=True)
        column_count, bin_count = len(self._bins), len(self._counts)
        sums = [
            np.bincount(self._bins.ravel(), np.tile(output, column_count), bin_count)
            for output in residuals
        ]
        gains = np.square(sums).sum(axis=0) / np.maximum(self._counts, 1)
        used_bin_counts = np.count_nonzero(self._counts.reshape(-1, BIN_COUNT), axis=1)
        degrees_of_freedom = np.maximum(used_bin_counts - 1, 1)
        # The chi-squared quantile of Wilson and Hilferty (1931).
        z = (2 * np.log(column_count)) ** 0.5 - 0.5
        variance = 2 / (9 * degrees_of_freedom * len(residuals))
        quantiles = degrees_of_freedom * (1 - variance + z * variance**0.5) ** 3
        critical_values = quantiles * residuals.var(axis=1).sum()
        return np.asarray(gains.reshape(-1, BIN_COUNT).sum(axis=1) / (critical_values + 1e-30))

    def subtract_bin_means(self, residuals: FloatArray, columns: list[int]) -> None:
        """Backfit the columns' bin means in place, twice, since columns may be correlated."""
        for bins in self._bins[columns * 2]:
            for output in residuals:
                output -= np.bincount(bins, output)[bins] / self._counts[bins]
