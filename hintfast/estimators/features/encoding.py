"""Construction of the first layer's features from the distribution of a sample of the rows."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hintfast.data.columns import UNKNOWN_CODE, ColumnSpec
from hintfast.data.validation import FloatArray
from hintfast.estimators.features.category_effects import BLOCK_COUNT
from hintfast.estimators.features.outliers import find_inliers
from hintfast.estimators.features.rounding import differ_by_rounding, is_constant_up_to_rounding
from hintfast.estimators.members.configs import TrainingConfig
from hintfast.hints.signed_indices import SignedPermutations
from hintfast.models.network import ConstrainedNetwork
from hintfast.models.network_options import Encoding, NetworkOptions

MIN_SOFTNESS, MAX_SOFTNESS = 0.05, 0.4  # of the soft clip, for light and for heavy tails
MAX_Z_SCORE = 1e6  # the hard clip of a linear feature, far into the soft clip's saturation
MAX_KURTOSIS_Z_SCORE = 30
# A slope is the reciprocal of a scale. It must be finite, and not subnormal, which the kernels
# flush to 0.
MIN_SCALE, MAX_SCALE = 1e-300, 4e307
MIN_RELATIVE_KNOT_SPACING = 1e-3  # of a hat basis, as a fraction of the median spacing

UNUSED_CODE = UNKNOWN_CODE - 1  # the origin of a missing-value indicator; no category has this code

type Interval = tuple[float, float]


class FeatureKind(IntEnum):
    """The function of its column's value x that a feature computes."""

    LINEAR = 0  # the z-score of x, with a soft clip
    RAMP = 1  # increases linearly by 1 between two quantiles, and is constant elsewhere
    JUMP = 2  # a ramp between two adjacent values, at a discontinuity of the targets
    CONSTANT = 3  # the linear feature of a constant column; only `partial_fit` can train it
    CATEGORY = 4  # the one-hot indicator of a category
    MISSING = 5  # the indicator of NaN
    HAT = 6  # a hat basis function: 1 at one value, and 0 at the adjacent values
    EMBEDDING = 7  # a standardized effect, looked up by category code
    HINGE = 8  # max(x - knot, 0) or min(x - knot, 0), for the skip connection only


INCREASING_KINDS = (
    *(FeatureKind.LINEAR, FeatureKind.RAMP, FeatureKind.JUMP),
    *(FeatureKind.CONSTANT, FeatureKind.HINGE),
)
UNIT_INTERVAL_KINDS = FeatureKind.CATEGORY, FeatureKind.MISSING, FeatureKind.HAT, FeatureKind.HINGE


class _Feature(NamedTuple):
    """One feature's kind, and its constants in the order of `Encoding`'s fields."""

    kind: FeatureKind
    origin: float = 0.0
    slope: float = 0.0
    low: float = 0.0
    high: float = 0.0
    softness: float = 0.0
    missing: float = 0.0


@dataclass(frozen=True, eq=False)
class Features:
    """An encoding, with the metadata that training needs.

    Attributes
    ----------
    encoding : Encoding
    columns, kinds : arrays of shape (features,)
        Each feature's column index and `FeatureKind`.
    informative_columns : frozenset of int
        The columns that screened configs read. Empty if the table is not screened.
    """

    encoding: Encoding
    columns: NDArray[np.intp]
    kinds: NDArray[np.intp]
    informative_columns: frozenset[int] = frozenset()

    def get_monotonic_signs(self, column_signs: NDArray[np.int8]) -> NDArray[np.int8]:
        """Return its column's sign for each feature that increases with its column, else 0."""
        return np.where(np.isin(self.kinds, INCREASING_KINDS), column_signs[self.columns], 0)

    def compute_rate_factors(self, config: TrainingConfig) -> FloatArray:
        """Return the factor on each feature's learning rate, which is 0 if `config` omits it."""
        factors, is_ramp = np.ones(len(self.kinds)), self.kinds == FeatureKind.RAMP
        factors[is_ramp | (self.kinds == FeatureKind.HINGE)] = config.ramp_rate
        factors[self.kinds == FeatureKind.JUMP] = config.jump_rate
        factors[self.kinds == FeatureKind.HAT] = config.hat_rate
        if config.form == "rules":
            has_ramps = np.bincount(self.columns, is_ramp)[self.columns] > 0
            factors[has_ramps & (self.kinds == FeatureKind.LINEAR)] = 0
        if config.screened:
            factors *= np.isin(self.columns, list(self.informative_columns))
        return factors

    def find_used_features(self, config: TrainingConfig) -> NDArray[np.bool]:
        """Return the mask of the features that `config` trains."""
        return self.compute_rate_factors(config) > 0

    def select_features(self, is_selected: NDArray[np.bool]) -> Features:
        """Return a subset of the features."""
        return replace(
            self,
            encoding=self.encoding.select_features(is_selected),
            columns=self.columns[is_selected],
            kinds=self.kinds[is_selected],
        )

    def compute_group_offsets(self) -> NDArray[np.int32]:
        """Return the start index of each group lasso's features, followed by the feature count.

        A column's hat basis is one group, and its other features are another.
        """
        groups = 2 * self.columns + (self.kinds == FeatureKind.HAT)
        return np.flatnonzero(np.diff(groups, prepend=-1, append=-1)).astype(np.int32)

    def compute_bounds(self) -> FloatArray:
        """Return the nominal lower and upper bounds, with shape (2, features).

        A standardized feature counts as ranging from -1 to 1.
        """
        bounds = np.clip([self.encoding.low, self.encoding.high], -1, 1)
        bounds[:, np.isin(self.kinds, UNIT_INTERVAL_KINDS)] = [[0], [1]]
        bounds[:, self.kinds == FeatureKind.EMBEDDING] = [[-1], [1]]
        return np.asarray(bounds)

    def compute_column_stds(self) -> FloatArray:
        """Return each column's standard deviation, or 0 if it has no linear feature."""
        is_linear = self.kinds == FeatureKind.LINEAR
        stds = np.zeros(len(self.encoding.one_hot))
        stds[self.columns[is_linear]] = 1 / self.encoding.slope[is_linear]
        return stds


def compute_mean_and_std(
    values: FloatArray, weights: FloatArray, assume_zero_mean: bool = False
) -> tuple[float, float]:
    """Return the weighted mean and standard deviation, without overflow at any scale."""
    scale = max(float(np.abs(values).max()), MIN_SCALE)
    scaled, fractions = np.divide(values, scale, dtype=np.float64), weights / weights.sum()
    # Summing differences from the first value makes the mean of equal values exact.
    mean = 0.0 if assume_zero_mean else scaled[0] + np.sum((scaled - scaled[0]) * fractions)
    return float(mean * scale), float(np.sum((scaled - mean) ** 2 * fractions) ** 0.5 * scale)


def compute_features(encoding: Encoding, rows: FloatArray) -> FloatArray:
    """Return the features of raw rows, through a network whose only layer is the identity."""
    feature_count = len(encoding.origin)
    network = ConstrainedNetwork(
        NetworkOptions(encoding),
        (feature_count, feature_count),
        dtype="float64",
        parameters=np.eye(feature_count + 1, feature_count).ravel(),
    )
    return network.logits(rows).reshape(-1, feature_count)


def build_features(
    columns: Sequence[ColumnSpec],
    rows: FloatArray,
    weights: FloatArray,
    group: NDArray[np.int32],
    ramp_counts: int | NDArray[np.int64],
    jumps: Mapping[int, Sequence[Interval]] = {},
    hat_columns: Container[int] = (),
    embeddings: Mapping[int, FloatArray] = {},
) -> Features:
    """Create at least one feature for each column.

    Parameters
    ----------
    columns : sequence of ColumnSpec
    rows, weights : arrays of shapes (n, columns) and (n,)
        A sample of the raw rows, and its sample weights.
    group : array of shape (group_size, columns)
        The symmetry group. A column's features are fitted to the values of its whole orbit.
    ramp_counts : int or array of shape (columns,)
        The maximum number of quantile ramps of a numeric column.
    jumps : mapping
        By column index, the intervals that get a jump feature.
    hat_columns : container of int
        The numeric columns that also get a hat basis function for each distinct value.
    embeddings : mapping
        By column index, the tables, of shape (table_count, entry_count), that replace a one-hot
        encoding.
    """
    permutations = SignedPermutations(group)
    column_ramp_counts = np.broadcast_to(ramp_counts, len(columns))
    features_by_column = []
    for j, column in enumerate(columns):
        values = permutations.get_orbit(j).select_values(rows)
        is_present = ~np.isnan(values)
        features: list[_Feature] = []
        if j in embeddings:
            last_index = embeddings[j].shape[1] - 1
            embedding = _Feature(FeatureKind.EMBEDDING, UNKNOWN_CODE, BLOCK_COUNT, 0, last_index)
            features += [embedding] * len(embeddings[j])
        elif column.categories is not None and not column.ordered:
            codes = range(len(column.categories))
            features += (_Feature(FeatureKind.CATEGORY, code) for code in codes)
        elif is_present.any():
            value_weights = np.broadcast_to(weights[:, np.newaxis], values.shape)[is_present]
            features += _generate_numeric_features(
                values[is_present], value_weights, column_ramp_counts[j], jumps.get(j, ())
            )
        if not is_present.all() or not features:
            # The indicator of an entirely missing column is 0, so that it is not a second bias.
            features.append(
                _Feature(FeatureKind.MISSING, origin=UNUSED_CODE, missing=float(is_present.any()))
            )
        if j in hat_columns:
            features += _generate_hat_basis(values[is_present])
        features_by_column.append(features)
    tables = [table for j in sorted(embeddings) for table in embeddings[j]]
    return _assemble_features(features_by_column, tables)


def _assemble_features(
    features_by_column: Sequence[Sequence[_Feature]], embedding_tables: Sequence[FloatArray]
) -> Features:
    """Convert the features to arrays. `embedding_tables` has one table per embedding feature."""
    all_features = [feature for features in features_by_column for feature in features]
    kinds, *constants = np.array(all_features).T.copy()
    first = np.cumsum([0, *map(len, features_by_column)]).astype(np.int32)
    one_hot = kinds[first[:-1]] == FeatureKind.CATEGORY
    encoding = replace(Encoding(first, one_hot, *constants), is_hat_basis=kinds == FeatureKind.HAT)
    if embedding_tables:
        offsets = np.full(len(kinds), -1, np.int32)
        offsets[kinds == FeatureKind.EMBEDDING] = np.cumsum([0, *map(len, embedding_tables[:-1])])
        encoding = replace(
            encoding, embedding_offsets=offsets, embedding_values=np.concatenate(embedding_tables)
        )
    return Features(encoding, encoding.compute_feature_columns(), kinds.astype(np.intp))


def _generate_hat_basis(values: FloatArray) -> Iterator[_Feature]:
    """Yield one ramp up to each distinct value, which the kernels difference into hat functions.

    Values that are nearly equal, or that differ only by rounding, share a knot.
    """
    knots = np.unique(values)
    knots = knots[[True, *(not differ_by_rounding(*pair) for pair in pairwise(knots.tolist()))]]
    if len(knots) < 2:
        return
    quarter_spacings = np.diff(knots / 4)  # the full differences could overflow
    median = np.median(quarter_spacings)
    knots = knots[np.append(True, quarter_spacings > median * MIN_RELATIVE_KNOT_SPACING)].tolist()
    for start, end in pairwise([knots[0] - 4 * float(median), *knots]):
        if MIN_SCALE < end - start < MAX_SCALE:
            yield _Feature(FeatureKind.HAT, start, 1 / (end - start), 0, 1)


def _generate_numeric_features(
    values: FloatArray, weights: FloatArray, ramp_count: int, jumps: Sequence[Interval]
) -> Iterator[_Feature]:
    """Yield a column's linear feature, then its ramps and jumps. `values` contains no NaN."""
    is_inlier = find_inliers(values)
    values, weights = values[is_inlier], weights[is_inlier]
    mean, std = compute_mean_and_std(values, weights)
    if std < MIN_SCALE or is_constant_up_to_rounding(values):
        slope = 1 / min(max(abs(mean), 1), MAX_SCALE)
        yield _Feature(FeatureKind.CONSTANT, mean, slope, -MAX_Z_SCORE, MAX_Z_SCORE, MAX_SOFTNESS)
        return
    z_scores = (values / std - mean / std).clip(-MAX_KURTOSIS_Z_SCORE, MAX_KURTOSIS_Z_SCORE)
    kurtosis = np.average(np.square(z_scores**2), weights=weights)
    # A normal distribution has kurtosis 3, and so gets MIN_SOFTNESS.
    softness = float(np.clip(MIN_SOFTNESS * (kurtosis - 2), MIN_SOFTNESS, MAX_SOFTNESS))
    slope = 1 / min(std, MAX_SCALE)
    yield _Feature(FeatureKind.LINEAR, mean, slope, -MAX_Z_SCORE, MAX_Z_SCORE, softness)
    if ramp_count:
        yield from _generate_ramps(values, weights, ramp_count, jumps)


def _generate_ramps(
    values: FloatArray, weights: FloatArray, ramp_count: int, jumps: Sequence[Interval]
) -> Iterator[_Feature]:
    """Yield ramps with a weighted mean of 0: between adjacent quantiles, then across `jumps`."""
    order = np.argsort(values)
    values, fractions = values[order], weights[order] / weights.sum()
    quantile_indices = np.searchsorted(np.cumsum(fractions), np.linspace(0, 1, ramp_count + 1))
    knots = np.unique(values[np.minimum(quantile_indices, len(values) - 1)])
    if len(knots) == 2 and np.isin(values, knots).all():
        return  # the ramp of a binary column would duplicate its linear feature
    intervals = dict.fromkeys(pairwise(knots.tolist()), FeatureKind.RAMP)
    intervals |= {jump: FeatureKind.JUMP for jump in sorted(jumps) if jump not in intervals}
    for (start, end), kind in intervals.items():
        if MIN_SCALE < (width := end - start) < MAX_SCALE and not differ_by_rounding(start, end):
            mean = float(np.sum((values.clip(start, end) - start) / width * fractions))
            yield _Feature(kind, start + mean * width, 1 / width, -mean, 1 - mean)
