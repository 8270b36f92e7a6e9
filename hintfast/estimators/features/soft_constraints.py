"""Features with which a network can satisfy its soft constraints.

The soft clip of a linear feature is convex below the mean and concave above it, and ramps have
kinks of both signs. Neither is compatible with convexity, or with shift or scale invariance.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hintfast.data.validation import FloatArray
from hintfast.estimators.features.encoding import (
    MAX_Z_SCORE,
    FeatureKind,
    Features,
    compute_mean_and_std,
)
from hintfast.hints.spec import HintSpec
from hintfast.objectives.links import Link

HINGE_COUNT, LARGE_TABLE_HINGE_COUNT, LARGE_TABLE_ROWS = 7, 15, 5000
HINGE_STD = 0.5  # below a line's, because the hinges of a column are strongly correlated
MIN_RELATIVE_STD = 0.1  # of a hinge to its column; limits the slope of a hinge in a tail
MIN_CLIP, CLIP_FACTOR = 30.0, 4.0  # a hard clip, in feature units and times the largest value
UNIFORM_KNOT_FRACTION, MIN_TAIL_ROWS = 0.3, 5


@dataclass(frozen=True, eq=False)
class SoftColumnConstraints:
    """What the soft constraints require of each column's features.

    Attributes
    ----------
    is_linear : array of bool
        The column has a linear feature without a soft clip, and no ramps or jumps.
    curvatures : array of int
        +1 if the column also has convex hinge features, -1 if concave ones, else 0.
    is_named : array of bool
        A monotonicity or convexity hint lists the column.
    relates_columns : bool
        Some other hint may depend on any column, so every column needs its usual features.
    """

    is_linear: NDArray[np.bool]
    curvatures: NDArray[np.int64]
    is_named: NDArray[np.bool]
    relates_columns: bool

    @classmethod
    def from_specs(cls, specs: Iterable[HintSpec], column_count: int, link: Link) -> Self:
        """Combine the specs of one network's hints."""
        is_linear, is_named, is_convex, is_concave = np.zeros((4, column_count), bool)
        relates_columns = False
        for spec in specs:
            columns = spec.signed_columns
            is_named[columns.indices] = True
            relates_columns |= not len(columns)
            is_global = spec.source in ("around", "data") and spec.weight >= 1
            if spec.kind == "convexity":
                is_linear[columns.indices] = True
                # Hinges constrain the logit of every output, whose curvature a link changes.
                if is_global and link.is_identity and (spec.outputs is None or spec.outputs.all()):
                    is_convex[columns.indices[~columns.is_negated]] = True
                    is_concave[columns.indices[columns.is_negated]] = True
            for transform in spec.transforms if is_global else ():
                if transform.columns is not None:
                    is_linear[transform.columns] = True
        return cls(is_linear, is_convex.astype(np.int64) - is_concave, is_named, relates_columns)

    def adjust_ramp_counts(
        self, ramp_counts: NDArray[np.int64], row_count: int
    ) -> NDArray[np.int64]:
        """Give the linear columns only the ramps that `adapt_features` turns into hinges."""
        hinge_count = HINGE_COUNT if row_count < LARGE_TABLE_ROWS else LARGE_TABLE_HINGE_COUNT
        return np.where(self.is_linear, hinge_count * np.abs(self.curvatures), ramp_counts)

    def adapt_features(
        self,
        features: Features,
        rows: FloatArray,
        weights: FloatArray,
        monotonic_signs: NDArray[np.int8],
    ) -> Features:
        """Remove the soft clip of the linear columns, and replace their ramps by hinges.

        A hinge is ``max(x - knot, 0)`` or ``min(x - knot, 0)``, centered and scaled. Its weight
        has the column's monotonic sign, or +1 if there is none, so the side of the hinge
        determines the curvature.
        """
        encoding, kinds = features.encoding, features.kinds.copy()
        origin, slope, low, high = np.array(
            [encoding.origin, encoding.slope, encoding.low, encoding.high]
        )
        for column in np.flatnonzero(self.curvatures):
            indices = np.flatnonzero((features.columns == column) & (kinds == FeatureKind.RAMP))
            if not len(indices):
                continue
            is_present = ~np.isnan(rows[:, column])
            line = encoding.first[column]
            values = rows[is_present, column] * slope[line] - origin[line] * slope[line]
            is_upper = self.curvatures[column] * (monotonic_signs[column] or 1) > 0
            for index, knot in zip(indices, _select_knots(values, len(indices)), strict=True):
                hinge = np.maximum(values - knot, 0) if is_upper else np.minimum(values - knot, 0)
                mean, std = compute_mean_and_std(hinge, weights[is_present])
                factor = HINGE_STD / max(std, MIN_RELATIVE_STD)
                origin[index] = origin[line] + (knot + mean) / slope[line]
                slope[index] = factor * slope[line]
                low[index] = -mean * factor if is_upper else -MAX_Z_SCORE
                high[index] = MAX_Z_SCORE if is_upper else -mean * factor
            kinds[indices] = FeatureKind.HINGE
        is_linear = self.is_linear[features.columns] & (kinds == FeatureKind.LINEAR)
        softness = np.where(is_linear, 0, encoding.softness)
        # With unbounded features, float32 rounding would exceed the tolerance of monotonicity.
        is_clipped = (is_linear | (kinds == FeatureKind.HINGE)) & monotonic_signs.any()
        for index in np.flatnonzero(is_clipped):
            values = rows[:, features.columns[index]] * slope[index] - origin[index] * slope[index]
            limit = max(MIN_CLIP, CLIP_FACTOR * float(np.fmax.reduce(np.abs(values), initial=0)))
            low[index], high[index] = max(low[index], -limit), min(high[index], limit)
        encoding = replace(
            encoding, origin=origin, slope=slope, low=low, high=high, softness=softness
        )
        return replace(features, encoding=encoding, kinds=kinds)


def _select_knots(values: FloatArray, knot_count: int) -> FloatArray:
    """Space knots equally in a mixture of the Chebyshev rank and of the value itself.

    The ranks alone leave most of a skewed column's range beyond the last knot, where the fit is
    linear. The range excludes `MIN_TAIL_ROWS` rows at each end, so outliers attract no knots.
    A small table has too few knots and too few rows in a tail, so it uses only the ranks.
    """
    ranks = np.linspace(0, 1, 257)
    levels = (1 - np.cos(np.pi * ranks)) / 2
    tail_level = min(MIN_TAIL_ROWS / len(values), levels[len(levels) // 16])
    quantiles = np.quantile(values, levels.clip(tail_level, 1 - tail_level))
    positions = (1 - UNIFORM_KNOT_FRACTION) * ranks
    if knot_count > HINGE_COUNT and (value_range := np.ptp(quantiles)) > 0:
        positions += UNIFORM_KNOT_FRACTION * (quantiles - quantiles[0]) / value_range
    knot_positions = np.linspace(0, positions[-1], knot_count + 2)[1:-1]
    return np.asarray(np.interp(knot_positions, positions, quantiles))
