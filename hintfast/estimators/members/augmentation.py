"""Data augmentation with a symmetry group: virtual examples from the orbit of each row."""

import numpy as np

from hintfast.data.validation import IndexArray
from hintfast.estimators.training_data import TrainingData
from hintfast.hints.hard_constraints import OutputConstraints
from hintfast.hints.signed_indices import SignedPermutations
from hintfast.objectives.links import Link

MAX_AUGMENTED_ROWS = 50_000


def augment_with_group(
    data: TrainingData, constraints: OutputConstraints, link: Link
) -> TrainingData:
    """Replace each active row by its transforms under all group elements, consecutively.

    An element with output sign -1 negates a regression target, and complements a probability.
    """
    group_size, row_count = len(constraints.group), len(data)
    repeated = data.select_rows(data.get_active_indices().repeat(group_size))
    permutations = SignedPermutations(np.tile(constraints.group, (row_count, 1)))
    is_odd = np.tile(constraints.signs < 0, row_count)
    negated_targets = link.odd_output_sum - repeated.targets
    return TrainingData(
        permutations.transform_rows(repeated.rows),
        np.where(is_odd[:, np.newaxis], negated_targets, repeated.targets),
        repeated.weights,
    )


def get_augmented_indices(
    data: TrainingData, row_indices: IndexArray | None, group_size: int
) -> IndexArray | None:
    """Map indices of `data` to those of their transforms in `augment_with_group`'s result."""
    if row_indices is None:
        return None
    ranks = np.searchsorted(data.get_active_indices(), row_indices)
    return np.add.outer(ranks * group_size, np.arange(group_size)).ravel()
