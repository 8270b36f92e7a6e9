"""Sampling and mutating the points at which `audit` tests a hint."""

import numpy as np
from numpy.typing import NDArray

from hintfast.data.validation import FloatArray
from hintfast.diagnostics.model_adapter import ModelAdapter
from hintfast.hints.spec import HintSpec

MARGIN = 0.1  # of a column's range, by which probes may leave the data


class ProbeDomain:
    """Samples and mutates points within a hint's domain and each column's valid values.

    Attributes
    ----------
    rows : array
        The rows that points start from.
    is_free : array of bool
        The columns whose values are sampled independently. The others are copied from one row.
    low, high : array
        The bounding box of the rows, or the hint's box.
    lower_limit, upper_limit : array
        The bounds of any mutation.
    levels : dict
        The sorted valid values of each categorical, quantized or low-cardinality integer column.
    """

    def __init__(self, spec: HintSpec, adapter: ModelAdapter, rng: np.random.Generator) -> None:
        self.rng, self._sample_custom, self._is_unbounded = rng, spec.draw, spec.source == "around"
        self.rows = rows = adapter.rows if spec.points is None else spec.points
        self.low, self.high = (
            np.nan_to_num(reduction.reduce(rows).astype(np.float64))
            for reduction in (np.fmin, np.fmax)
        )
        self.is_free = np.full(rows.shape[1], self._is_unbounded)
        formats = adapter.writer.formats
        self.is_float32 = np.array([column_format.is_float32 for column_format in formats])
        self.is_integer = np.array([column_format.is_integer for column_format in formats])
        self.levels: dict[int, FloatArray] = {}
        for column, is_categorical in enumerate(adapter.schema.is_categorical.tolist()):
            if formats[column].is_quantized:
                self._set_levels(column)
            elif is_categorical or self.is_integer[column] or adapter.is_third_party:
                self._find_integer_levels(column, is_categorical)
        if spec.box_low is not None and spec.box_high is not None:
            self._restrict_to_box(spec.box_low, spec.box_high, adapter.schema.is_categorical)
        self.lower_limit, self.upper_limit = self.low, self.high
        if self._is_unbounded:
            self._extend_limits()

    def _find_integer_levels(self, column: int, is_categorical: bool) -> None:
        values = self.rows[:, column]
        if (values[:100] % 1 > 0).any() or (values % 1 > 0).any():
            self.is_integer[column] = False
        else:
            self._set_levels(column, len(values) if is_categorical else len(values) // 2)

    def _set_levels(self, column: int, max_count: float = np.inf) -> None:
        """Restrict a column to its observed values, if there are at most `max_count`."""
        values = self.rows[:, column]
        levels = np.unique(values[~np.isnan(values)]).astype(np.float64)
        if 0 < len(levels) <= max_count:
            self.levels[column] = levels

    def _restrict_to_box(
        self, low: FloatArray, high: FloatArray, is_categorical: NDArray[np.bool]
    ) -> None:
        self.is_free = ~(np.isnan(low) & np.isnan(high))
        self.low = np.where(np.isnan(low), np.fmin(self.low, high), low)
        self.high = np.where(np.isnan(high), np.fmax(self.high, low), high)
        self.is_integer &= ~self.is_free | (np.floor(self.high) > np.ceil(self.low))
        self.is_integer |= self.is_free & is_categorical
        self.low = np.where(self.is_integer, np.ceil(self.low), self.low)
        self.high = np.where(self.is_integer, np.floor(self.high), self.high)
        self.levels = {
            column: levels for column, levels in self.levels.items() if not self.is_free[column]
        }

    def _extend_limits(self) -> None:
        """Add the margin without changing a column's sign, since a model may take its logarithm."""
        ranges = self.high - self.low
        margin = np.where(self.is_integer, 0, np.where(ranges > 0, MARGIN * ranges, 1))
        margin[list(self.levels)] = 0
        lower, upper = self.low - margin, self.high + margin
        self.lower_limit = np.where(self.low >= 0, np.maximum(lower, self.low / 2), lower)
        self.upper_limit = np.where(self.high < 0, np.minimum(upper, self.high / 2), upper)

    def sample_rows(self, count: int) -> FloatArray:
        return self.rows[self.rng.integers(len(self.rows), size=count)].astype(np.float64)

    def sample_uniform(self, count: int, wide: bool = False) -> FloatArray:
        """Sample uniformly in the box, or within the limits if `wide`, with X's missing rates."""
        if self._sample_custom is not None:
            return self._sample_custom(count, self.rng).astype(np.float64)
        rows = self.sample_rows(count)
        low, high = (self.lower_limit, self.upper_limit) if wide else (self.low, self.high)
        points = (
            low - self.is_integer / 2 + self.rng.random(rows.shape) * (high - low + self.is_integer)
        )
        for column, levels in self.levels.items():
            points[:, column] = self.rng.choice(levels, count)
        if self._is_unbounded:
            points[np.isnan(rows)] = np.nan
        return self._project_points(points, rows)

    def sample_typical(self, count: int) -> FloatArray:
        """Sample equal parts of uniform points, interpolated rows, mutated rows and rows."""
        if not self._is_unbounded:
            return self.sample_uniform(count)
        points, quarter = self.sample_rows(count), count // 4
        points[:quarter] = self.sample_uniform(quarter, wide=True)
        interpolated, others = points[quarter : 2 * quarter], self.sample_rows(quarter)
        candidates = interpolated + self.rng.random((quarter, 1)) * np.nan_to_num(
            others - interpolated
        )
        for column in self.levels:
            candidates[:, column] = np.where(
                self.rng.random(quarter) < 0.5, interpolated[:, column], others[:, column]
            )
        interpolated[:] = self._project_points(candidates, interpolated)
        points[2 * quarter : 3 * quarter] = self.mutate_points(points[2 * quarter : 3 * quarter], 1)
        return points

    def mutate_points(self, points: FloatArray, fraction: float) -> FloatArray:
        """Perturb `fraction` of the free cells, with step sizes skewed toward zero."""
        rng, shape = self.rng, points.shape
        step_sizes = (self.upper_limit - self.lower_limit) * rng.random((len(points), 1)) ** 3
        offsets = (rng.random(shape) - 0.5) * step_sizes * (rng.random(shape) < fraction)
        return self._project_points(points + offsets, points)

    def resample_cells(self, points: FloatArray, fraction: float) -> FloatArray:
        """Resample `fraction` of the free cells uniformly."""
        if not self.is_free.any():
            return points
        resampled = self.sample_uniform(len(points), wide=True)
        return np.where(
            self.is_free & (self.rng.random(points.shape) < fraction), resampled, points
        )

    def _project_points(self, points: FloatArray, rows: FloatArray) -> FloatArray:
        points = points.clip(self.lower_limit, self.upper_limit)
        points[:, self.is_integer] = np.rint(points[:, self.is_integer])
        for column, levels in self.levels.items():
            nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, points[:, column])]
            points[:, column] = np.where(np.isnan(points[:, column]), np.nan, nearest)
        points[:, self.is_float32] = points[:, self.is_float32].astype(np.float32)
        return points if self._is_unbounded else np.where(self.is_free, points, rows)

    def get_range(self, column: int) -> float:
        return float(self.upper_limit[column] - self.lower_limit[column])

    def step_values(self, values: FloatArray, column: int, steps: FloatArray) -> FloatArray:
        """Return the nearest valid values at least `steps` away, clipped to the limits."""
        end_values = values + steps
        if column in self.levels:
            levels = self.levels[column]
            above, below = (
                np.searchsorted(levels, end_values),
                np.searchsorted(levels, end_values, "right") - 1,
            )
            end_values = levels[np.where(steps > 0, above, below).clip(0, len(levels) - 1)]
        elif self.is_integer[column]:
            end_values = np.where(steps > 0, np.ceil(end_values), np.floor(end_values))
        end_values = end_values.clip(
            np.minimum(self.lower_limit[column], values),
            np.maximum(self.upper_limit[column], values),
        )
        return (
            end_values.astype(np.float32).astype(np.float64)
            if self.is_float32[column]
            else end_values
        )
