"""Updating the embedding tables of columns with very many categories."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hintfast.data.columns import ColumnSpec
from hintfast.data.validation import FloatArray
from hintfast.estimators.training_data import TrainingData
from hintfast.models.network import ConstrainedNetwork
from hintfast.objectives.losses import get_loss

DIFFERENCE_STEP, MAX_STEP = 0.1, 5.0  # in standard deviations of a table's entries


def measure_embedding_curvatures(network: ConstrainedNetwork, rows: FloatArray) -> FloatArray:
    """Return the mean Gauss-Newton curvature of a row's loss in its entry of each table."""
    logits = network.logits(rows).reshape(len(rows), -1)
    curvatures = [
        get_loss(network.link).compute_directional_curvatures(logits, slopes).mean()
        for _, _, slopes in _differentiate_tables(network, rows)
    ]
    return np.array(curvatures, np.float64)


def update_embeddings(
    network: ConstrainedNetwork,
    data: TrainingData,
    columns: Sequence[ColumnSpec],
    unit_curvatures: FloatArray,
    dispersion: float,
) -> ConstrainedNetwork:
    """Take one Newton step in each table entry that `data` reads, table by table.

    An entry's prior precision is its category's weight in `columns` times the table's
    `unit_curvatures`, plus `dispersion` (the noise variance times a row's weight), which
    corresponds to a standard normal prior on the standardized entries.
    """
    encoding = network.encoding
    assert encoding.embedding_values is not None
    values, weights = encoding.embedding_values.copy(), data.get_weights(np.arange(len(data)))
    logits = network.logits(data.rows).reshape(len(data), -1).astype(np.float64)
    tables = _differentiate_tables(network, data.rows)
    for (column, offset, slopes), curvature in zip(tables, unit_curvatures, strict=True):
        is_known = data.rows[:, column] >= 0
        codes, inverse = np.unique(data.rows[is_known, column].astype(np.intp), return_inverse=True)
        residuals = data.targets - network.link.apply(logits)
        gradients = np.bincount(inverse, (weights * np.vecdot(slopes, residuals))[is_known])
        row_curvatures = weights * get_loss(network.link).compute_directional_curvatures(
            logits, slopes
        )
        old_weights = np.take(columns[column].category_weights or (), codes)
        precisions = np.bincount(inverse, row_curvatures[is_known]) + curvature * old_weights
        steps = np.clip(gradients / (precisions + dispersion), -MAX_STEP, MAX_STEP)
        values[offset + 1 + codes] += steps
        logits[is_known] += slopes[is_known] * steps[inverse, np.newaxis]
    encoding = replace(encoding, embedding_values=values)
    return network.create_copy(encoding=encoding)


def _differentiate_tables(
    network: ConstrainedNetwork, rows: FloatArray
) -> Iterator[tuple[int, int, FloatArray]]:
    """Yield each table's column and offset, and the logits' gradient with respect to its entries.

    A column that a symmetry moves is skipped, since its tables also read other columns' codes.
    """
    encoding, group = network.encoding, network.options.group
    if encoding.embedding_offsets is None or encoding.embedding_values is None:
        return
    logits, columns = network.logits(rows), encoding.compute_feature_columns()
    for feature in np.flatnonzero(encoding.embedding_offsets >= 0):
        column, offset = int(columns[feature]), int(encoding.embedding_offsets[feature])
        if group is None or (group[:, column] == column).all():
            values = encoding.embedding_values.copy()
            values[offset : offset + int(encoding.high[feature]) + 1] += DIFFERENCE_STEP
            shifted = replace(encoding, embedding_values=values)
            differences = network.create_copy(encoding=shifted).logits(rows)
            yield column, offset, (differences - logits).reshape(len(rows), -1) / DIFFERENCE_STEP
