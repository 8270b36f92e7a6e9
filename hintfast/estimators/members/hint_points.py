"""The points at which members train on the hints that apply everywhere."""

from typing import override

import numpy as np

from hintfast.data.reader import iterate_row_chunks
from hintfast.data.validation import FloatArray
from hintfast.diagnostics.model_adapter import ModelAdapter
from hintfast.diagnostics.probe_domain import ProbeDomain
from hintfast.estimators.training_data import MAX_SAMPLE_ROWS, TrainingData
from hintfast.hints.spec import HintSpec
from hintfast.hints.table_schema import TableSchema

MIN_POINT_COUNT, MAX_POINT_COUNT, MAX_POINT_CELLS = 1000, 8000, 1 << 20


class BoundaryDomain(ProbeDomain):
    """Samples the faces and corners of the bounding box often, since violations peak there."""

    @override
    def sample_uniform(self, count: int, wide: bool = False) -> FloatArray:
        """Sample uniformly, then move every second point twice as far from the center and clip."""
        points, low, high = super().sample_uniform(count, wide), self.lower_limit, self.upper_limit
        is_moved = self.is_free & ~self.is_integer
        is_moved[list(self.levels)] = False
        moved = np.clip(points[::2] + (points[::2] - (low / 2 + high / 2)), low, high)
        points[::2] = np.where(is_moved, moved, points[::2])
        return points


def sample_domain_rows(
    data: TrainingData, schema: TableSchema, rng: np.random.Generator
) -> FloatArray:
    """Sample training rows, with integer category codes and each numeric column's full range."""
    max_count = np.clip(2 * MAX_POINT_CELLS // schema.input_count, MIN_POINT_COUNT, MAX_SAMPLE_ROWS)
    rows = data.rows[data.sample_indices(int(max_count), rng)].astype(np.float64)
    if len(rows) < len(data):
        extremes = rows[:2].copy()
        for chunk in iterate_row_chunks(data.rows):
            is_active = slice(None) if data.weights is None else data.weights[chunk] > 0
            values = np.vstack([extremes, data.rows[chunk][is_active]])
            extremes = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
        rows = np.vstack([rows, np.where(schema.is_categorical, rows[:2], extremes)])
    return np.where(schema.is_categorical, np.floor(rows), rows)


def sample_hint_points(
    rows: FloatArray, schema: TableSchema, rng: np.random.Generator
) -> FloatArray:
    """Sample the domain that `audit` searches around `rows`, in random order."""
    adapter = ModelAdapter(lambda table: np.zeros(len(table)), rows)
    adapter.schema = schema  # type: ignore[assignment]
    domain = BoundaryDomain(HintSpec(source="around"), adapter, rng)
    count = int(np.clip(MAX_POINT_CELLS // schema.input_count, MIN_POINT_COUNT, MAX_POINT_COUNT))
    uniform = domain.sample_uniform(count // 4, wide=True)
    return rng.permutation(np.vstack([domain.sample_typical(count - len(uniform)), uniform]))
