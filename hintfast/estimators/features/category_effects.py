"""Cross-fitted effects of categories: target encoding with empirical Bayes shrinkage.

The rows are split into blocks 1 to `BLOCK_COUNT` - 1. A table of effects has, for each code from
`UNKNOWN_CODE` on, one entry per block: entry 0 is estimated from all rows, and entry b from the
rows outside block b. A training row reads its block's entry, so it never sees its own target.
Time and memory are linear in the rows plus the categories.
"""

from dataclasses import dataclass

import numpy as np

from hintfast.data.validation import FloatArray, IndexArray

BLOCK_COUNT = 8
TINY = 1e-30


@dataclass(frozen=True, eq=False)
class CategoryEffect:
    """The effect of one column's categories on one response.

    Attributes
    ----------
    table : array of shape ((categories + 1) * BLOCK_COUNT,)
    held_out : array
        Each row's effect, estimated without its block.
    z_score : float
        The covariance of the held-out effects with the response, in standard errors.
    gain : float
        The mean squared error of the response that the held-out effects remove.
    """

    table: FloatArray
    held_out: FloatArray
    z_score: float
    gain: float


class CategoryEffectEstimator:
    """Estimates effects for one column. `codes` are negative where unknown or missing."""

    def __init__(
        self, codes: IndexArray, category_count: int, blocks: IndexArray, weights: FloatArray
    ) -> None:
        self._slots = np.maximum(codes + 1, 0)
        self._cells = self._slots * BLOCK_COUNT + blocks
        self._size = (category_count + 1) * BLOCK_COUNT
        self._weights = weights / weights.mean() * (codes >= 0)
        self._counts = self._sum_by_cell(self._weights)
        self._totals = self._counts.sum(axis=1)
        # Kish's effective sample size of each category.
        squares = np.bincount(self._slots, self._weights**2, category_count + 1)
        self._effective_counts = self._totals**2 / (squares + TINY)

    def _sum_by_cell(self, values: FloatArray) -> FloatArray:
        return np.bincount(self._cells, values, self._size).reshape(-1, BLOCK_COUNT)

    def subtract_category_means(self, values: FloatArray) -> FloatArray:
        """Return each value less the mean of its category; 0 where there is no category."""
        sums = np.bincount(self._slots, self._weights * values, len(self._totals))
        means = sums / (self._totals + TINY)
        return np.asarray((values - means[self._slots]) * (self._slots > 0))

    def estimate(self, response: FloatArray) -> CategoryEffect:
        """Shrink each category's mean response by the ratio of within to between variance."""
        weights, totals = self._weights, self._totals
        total_weight = totals.sum() + TINY
        response = response - np.sum(weights * response) / total_weight
        sums = self._sum_by_cell(weights * response)
        category_sums = sums.sum(axis=1)
        between = np.sum(category_sums**2 / (totals + TINY))
        noise_weight = np.sum(totals / (self._effective_counts + TINY))
        within = max(float(np.sum(weights * response**2) - between), 0.0)
        within /= max(float(total_weight - noise_weight), TINY)
        effect_variance = float(between - noise_weight * within) / float(total_weight)
        prior_weight = (within + TINY) / max(effect_variance, 1e-3 * within, TINY)
        prior_weight = max(
            prior_weight * float(noise_weight / (np.count_nonzero(totals) + TINY)), 1e-6
        )

        table = category_sums[:, np.newaxis] - sums
        table /= totals[:, np.newaxis] - self._counts + prior_weight
        # Each pair of blocks occurs twice among these terms, which doubles the variance.
        terms = sums * table
        z_score = terms.sum() / np.sqrt(2 * np.sum(terms**2) + TINY)
        gain = terms.sum() ** 2 / (np.sum(self._counts * table**2) + TINY) / len(response)
        return CategoryEffect(
            table.ravel(), table.ravel()[self._cells], float(z_score), float(gain)
        )
