"""The input encoding, symmetry group and weight constraints that estimators add to a network.

The compiled binding reads the attributes of both classes by name.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hintfast.data.validation import FloatArray, IndexArray

# The fields of `Encoding` that have one entry per feature, with the values for a feature that is 0.
FEATURE_DEFAULTS = {
    **dict.fromkeys(("origin", "slope", "low", "high", "softness", "missing"), 0),
    "is_hat_basis": False,
    "embedding_offsets": -1,
}


@dataclass(frozen=True, eq=False)
class Encoding:
    """The map from raw float64 columns to the first layer's features.

    Each feature is a function of one column's value x. With
    ``u = clip((x - origin) * slope, low, high)``, it is the first of these that applies:

    - `missing`, if x is NaN;
    - ``x == origin``, if the column is one-hot encoded;
    - ``embedding_values[embedding_offsets + floor(u)]``, if its offset is not negative;
    - ``u / (1 + softness * abs(u))``.

    Attributes
    ----------
    first : array of shape (columns + 1,)
        Offsets: column j has the features ``first[j] <= f < first[j + 1]``.
    one_hot : array of shape (columns,)
        True for a one-hot encoded column.
    origin, slope, low, high, softness, missing : arrays of shape (features,)
        The constants of the formulas above.
    is_hat_basis : array of shape (features,), optional
        Marks a column's last features as hat basis functions. They must be ramps from 0 to 1 over
        consecutive intervals, and each but the last has the next ramp subtracted from it. Only
        training uses this; files and exports hold the equivalent ramps.
    embedding_offsets : array of shape (features,), optional
        The start index of each feature's table in `embedding_values`, or -1 if it has none.
    embedding_values : array, optional
        The concatenated embedding tables.
    """

    first: NDArray[np.int32]
    one_hot: NDArray[np.bool]
    origin: FloatArray
    slope: FloatArray
    low: FloatArray
    high: FloatArray
    softness: FloatArray
    missing: FloatArray
    is_hat_basis: NDArray[np.bool] | None = None
    embedding_offsets: NDArray[np.int32] | None = None
    embedding_values: NDArray[np.float64] | None = None

    def compute_feature_columns(self) -> IndexArray:
        """Return the index of each feature's column."""
        return np.repeat(np.arange(len(self.one_hot)), np.diff(self.first))

    def select_features(self, is_selected: NDArray[np.bool]) -> Encoding:
        """Return the encoding of a subset of the features."""
        fields: dict[str, Any] = {
            name: values[is_selected] for name, values in self._get_feature_fields().items()
        }
        first = np.append(0, np.cumsum(is_selected))[self.first].astype(np.int32)
        return replace(self, first=first, **fields)

    def insert_features(
        self, indices: IndexArray, columns: IndexArray, new_fields: Mapping[str, ArrayLike]
    ) -> Encoding:
        """Return the encoding with new features of `columns`, inserted as by `numpy.insert`.

        Each of `indices` must lie in its column's range of features, or at its end. `new_fields`
        has the new features' constants by attribute name; the others are `FEATURE_DEFAULTS`.
        """
        fields: dict[str, Any] = {
            name: np.insert(values, indices, new_fields.get(name, FEATURE_DEFAULTS[name]))
            for name, values in self._get_feature_fields().items()
        }
        counts = np.bincount(columns, minlength=len(self.one_hot))
        first = (self.first + np.append(0, np.cumsum(counts))).astype(np.int32)
        return replace(self, first=first, **fields)

    def _get_feature_fields(self) -> dict[str, NDArray[Any]]:
        fields = {name: getattr(self, name) for name in FEATURE_DEFAULTS}
        return {name: values for name, values in fields.items() if values is not None}


@dataclass(frozen=True, eq=False)
class NetworkOptions:
    """The parts of a `ConstrainedNetwork` other than its layers.

    Attributes
    ----------
    encoding : Encoding, optional
        If given, ``layers[0]`` is the number of features, and rows may contain NaN.
    discrete : array of shape (columns,), optional
        True for a column of category codes, which sampling never interpolates or perturbs.
    group : array of shape (group_size, columns), optional
        The symmetry group, as the codes of `SignedPermutations` of the raw columns.
    group_signs : array of shape (group_size,), optional
        The output's sign under each permutation. The logits are the mean over the group of this
        sign times the layers' output for the permuted row.
    skip_connection : bool
        Add a linear map from the features to the logits. `ParameterLayout` locates its weights.
    rates : array of shape (member_size,), optional
        The factor on each parameter's learning rate. Required if and only if `signs` is given.
    signs : array of shape (member_size,), optional
        +1 or -1 for a parameter that training keeps non-negative or non-positive, else 0.
    members : int
        The number of ensemble members, whose logits are averaged.
    """

    encoding: Encoding | None = None
    discrete: NDArray[np.bool] | None = None
    group: NDArray[np.int32] | None = None
    group_signs: FloatArray | None = None
    skip_connection: bool = False
    rates: FloatArray | None = None
    signs: FloatArray | None = None
    members: int = 1
