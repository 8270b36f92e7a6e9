"""Validating and normalizing sample weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hintfast.data.validation import FloatArray, IndexArray, check_float_array


def check_sample_weights(
    sample_weight: Any, row_count: int, argument_name: str = "sample_weight"
) -> FloatArray:
    """Return finite, non-negative weights of shape (row_count,), at least one of them positive."""
    weights = check_float_array(sample_weight, argument_name)
    if weights.shape != (row_count,):
        raise ValueError(f"X has {row_count} rows, but {argument_name} has shape {weights.shape}.")
    if not (weights.min() >= 0 and 0 < weights.max() < np.inf):
        raise ValueError(
            f"{argument_name} must be finite, not negative, and not all zero, but ranges from "
            f"{weights.min()} to {weights.max()}."
        )
    return weights


def normalize_sample_weights(
    sample_weight: Any, row_count: int, argument_name: str = "sample_weight"
) -> tuple[NDArray[np.float64] | None, IndexArray | None]:
    """Scale weights, or one weight for all rows, to a maximum of 1.

    Returns
    -------
    weights : array or None
        None if all are equal.
    active_indices : array or None
        The rows of positive weight, or None if that is all of them.
    """
    if sample_weight is None:
        return None, None
    values = check_float_array(sample_weight, argument_name)
    values = values if values.ndim else np.broadcast_to(values, row_count)
    values = check_sample_weights(values, row_count, argument_name)
    if values.min() == values.max():
        return None, None
    weights = np.divide(values, values.max(), dtype=np.float64)
    return weights, None if weights.all() else np.flatnonzero(weights)
