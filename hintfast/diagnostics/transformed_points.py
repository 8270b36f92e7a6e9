"""Computation of the second point of an oddness or invariance example."""

from collections.abc import Sequence

import numpy as np

from hintfast.data.validation import FloatArray, IndexArray
from hintfast.hints.signed_indices import SignedPermutations
from hintfast.hints.spec import TransformSpec
from hintfast.hints.transforms import TRANSFORM_OPERATIONS


def count_transforms(transforms: Sequence[TransformSpec], permutations: SignedPermutations) -> int:
    """Count the alternatives of `transform_points`. All permutations together count as one."""
    return len(transforms) + bool(len(permutations))


def transform_points(
    points: FloatArray,
    transforms: Sequence[TransformSpec],
    permutations: SignedPermutations,
    choices: FloatArray,
    amounts: FloatArray,
    rng: np.random.Generator,
) -> FloatArray:
    """Apply one transform or permutation to each point.

    Parameters
    ----------
    choices : array of shape (points,), in [0, 1]
        Selects one of the `count_transforms` alternatives; the permutations are the last.
    amounts : array of shape (points,), in [0, 1]
        Selects the amount in a shift's or a scale's range, or else the permutation.
    """
    transform_indices = _select_indices(choices, count_transforms(transforms, permutations))
    transformed = points.copy()
    for index, transform in enumerate(transforms):
        selection = np.flatnonzero(transform_indices == index)
        if not len(selection):
            continue
        if transform.function is not None:
            transformed[selection] = transform.function(points[selection], rng)
            continue
        assert transform.columns is not None
        amount = transform.low + amounts[selection, np.newaxis] * (transform.high - transform.low)
        cells = selection[:, np.newaxis], transform.columns
        transformed[cells] = TRANSFORM_OPERATIONS[transform.kind](points[cells], amount)
    if len(permutations):
        selection = np.flatnonzero(transform_indices == len(transforms))
        selected = permutations[_select_indices(amounts[selection], len(permutations))]
        transformed[selection] = selected.transform_rows(points[selection])
    return transformed


def _select_indices(fractions: FloatArray, count: int) -> IndexArray:
    """Map values in [0, 1] uniformly to the indices 0 to `count` - 1."""
    return np.minimum((fractions * count).astype(np.intp), count - 1)
