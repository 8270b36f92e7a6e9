"""Detection of the few values of a column that would dominate its scale, such as sentinels."""

import numpy as np
from numpy.typing import NDArray

from hintfast.data.validation import FloatArray
from hintfast.estimators.features.rounding import differ_by_rounding

TRIMMED_FRACTION = 0.01  # at each end, and at least one value
MIN_VALUE_COUNT = 8
MAX_DISTANCE = 100  # from the trimmed range, in multiples of its width


def find_inliers(values: FloatArray) -> NDArray[np.bool]:
    """Mark the finite `values` that lie within `MAX_DISTANCE` widths of their trimmed range.

    All are inliers if the trimmed range is a single value, as in a sparse column.
    """
    if len(values) < MIN_VALUE_COUNT:
        return np.ones(len(values), bool)
    trimmed_count = max(int(TRIMMED_FRACTION * len(values)), 1)
    ranks = [trimmed_count, -1 - trimmed_count]
    low, high = np.partition(values, ranks)[ranks].tolist()
    margin = np.inf if differ_by_rounding(low, high) else MAX_DISTANCE * (high - low)
    return np.asarray((values >= np.float64(low - margin)) & (values <= np.float64(high + margin)))
