"""Adding features for new categories and missing values, without changing known predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hintfast.data.columns import ColumnSpec
from hintfast.data.validation import FloatArray
from hintfast.estimators.features.encoding import UNUSED_CODE
from hintfast.models.network import ConstrainedNetwork


def add_features(
    network: ConstrainedNetwork,
    old_columns: Sequence[ColumnSpec],
    new_columns: Sequence[ColumnSpec],
    has_missing: NDArray[np.bool],
) -> ConstrainedNetwork:
    """Return a network that reads `new_columns`, or `network` itself if it already does.

    A new category starts with the average effect. A column that `has_missing` gets an indicator
    if it lacks one.
    """
    encoding = network.encoding
    columns = encoding.compute_feature_columns()
    has_indicator = np.bincount(columns, encoding.missing != 0, len(old_columns)) > 0
    # A column that was all missing has no feature of its values, so an indicator would be constant.
    has_values = np.bincount(columns, encoding.slope != 0, len(old_columns)) + encoding.one_hot > 0
    lacks_indicator = has_missing & has_values & ~has_indicator
    for j, (old, new) in enumerate(zip(old_columns, new_columns, strict=True)):
        old_count, new_count = len(old.categories or ()), len(new.categories or ())
        if new_count > old_count and encoding.one_hot[j]:
            network = _insert_indicators(network, j, old, np.arange(old_count, new_count))
        elif new_count > old_count:
            network = _extend_embeddings(network, j, new_count - old_count)
        if lacks_indicator[j]:
            network = _insert_indicators(network, j, old, np.array([UNUSED_CODE]))
    return network


def _insert_indicators(
    network: ConstrainedNetwork, column: int, spec: ColumnSpec, codes: NDArray[Any]
) -> ConstrainedNetwork:
    """Insert an indicator for each code, where `UNUSED_CODE` stands for a missing value."""
    start, end = network.encoding.first[column : column + 2]
    is_one_hot = network.encoding.one_hot[column]
    frequencies = compute_category_frequencies(spec) if is_one_hot else np.empty(0)
    categories_end = start + len(frequencies)

    def average_categories(block: FloatArray) -> FloatArray:
        return np.asarray(frequencies @ block[start:categories_end])

    return network.insert_features(
        indices=np.full(len(codes), end if codes[0] == UNUSED_CODE else categories_end),
        columns=np.full(len(codes), column),
        new_fields={"origin": codes, "missing": codes == UNUSED_CODE},
        compute_weights=average_categories,
        compute_rates_or_signs=average_categories,
    )


def compute_category_frequencies(spec: ColumnSpec) -> FloatArray:
    """Return the stored categories' weights, scaled to a sum of 1."""
    weights = np.array(spec.category_weights or np.ones(len(spec.categories or ())))
    return np.asarray(weights / weights.sum() if weights.any() else weights + 1 / len(weights))


def _extend_embeddings(network: ConstrainedNetwork, column: int, count: int) -> ConstrainedNetwork:
    """Append `count` entries of 0, the effect of an unknown category, to the column's tables."""
    encoding = network.encoding
    if encoding.embedding_offsets is None or encoding.embedding_values is None:
        return network
    offsets = encoding.embedding_offsets
    is_extended = (offsets >= 0) & (encoding.compute_feature_columns() == column)
    ends = (offsets + encoding.high.astype(np.int64, casting="unsafe") + 1)[is_extended]
    encoding = replace(
        encoding,
        high=encoding.high + count * is_extended,
        embedding_offsets=(offsets + count * np.searchsorted(ends, offsets, "right")).astype("i4"),
        embedding_values=np.insert(encoding.embedding_values, ends.repeat(count), 0),
    )
    return network.create_copy(encoding=encoding)
