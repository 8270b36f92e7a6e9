"""Validating the arguments of `fit`, and encoding them for the networks."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from hintfast.data.columns import ColumnSpec, get_spec_names
from hintfast.data.names import get_target_names
from hintfast.data.reader import TableReader, iterate_row_chunks
from hintfast.data.sample_weights import normalize_sample_weights
from hintfast.data.targets import (
    align_targets,
    encode_classes,
    find_classes,
    read_class_labels,
    read_targets,
)
from hintfast.data.validation import FloatArray, IndexArray
from hintfast.estimators.features.encoding import compute_mean_and_std
from hintfast.hints.base import Hint, assign_hint_name
from hintfast.hints.table_schema import TableSchema, find_column_orbits

EXAMPLES_NAME = "examples"  # the name of the training data among the hints
MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 1000, 20_000
MAX_SAMPLE_CELLS = 1 << 21
MAX_SCALED_TARGET = 1e15  # its square is finite in float32


def name_hints(hints: Any) -> dict[str, Hint]:
    """Convert an estimator's `hints` parameter to a mapping from unique names."""
    hint_list = [hints] if isinstance(hints, Hint) else () if hints is None else hints
    if not isinstance(hint_list, list | tuple):
        raise TypeError(f"hints must be a list of hints, not {hints!r}.")
    hints_by_name: dict[str, Hint] = {}
    for hint in hint_list:
        hints_by_name[assign_hint_name(hint, {EXAMPLES_NAME, *hints_by_name})] = hint
    return hints_by_name


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Raw rows and encoded targets. `active_indices` lists the rows of positive weight."""

    rows: FloatArray
    targets: NDArray[np.float32]
    weights: NDArray[np.float64] | None = None
    active_indices: IndexArray | None = None

    def __len__(self) -> int:
        return len(self.rows if self.active_indices is None else self.active_indices)

    def get_active_indices(self) -> IndexArray:
        return np.arange(len(self.rows)) if self.active_indices is None else self.active_indices

    def get_weights(self, indices: IndexArray) -> NDArray[np.float64]:
        return np.ones(len(indices)) if self.weights is None else self.weights[indices]

    def compute_mean_targets(self) -> FloatArray:
        sums, total = np.zeros(self.targets.shape[1]), 0.0
        for chunk in iterate_row_chunks(self.targets):
            targets = self.targets[chunk]
            weights = np.ones(len(targets)) if self.weights is None else self.weights[chunk]
            sums += np.sum(weights[:, np.newaxis] * targets, axis=0)
            total += weights.sum()
        return sums / total

    def sample_indices(self, max_count: int, rng: np.random.Generator) -> IndexArray:
        return _sample_indices(len(self), self.active_indices, max_count, rng)

    def select_rows(self, indices: IndexArray) -> TrainingData:
        return TrainingData(self.rows[indices], self.targets[indices], self.get_weights(indices))


def _sample_indices(
    count: int, active_indices: IndexArray | None, max_count: int, rng: np.random.Generator
) -> IndexArray:
    """Sample at most `max_count` of the `count` active rows, and return their sorted indices."""
    indices = np.sort(rng.choice(count, min(count, max_count), replace=False))
    return indices if active_indices is None else active_indices[indices]


class FitInputs:
    """A table with its targets and weights. Rows of weight 0 affect nothing that is inferred.

    Attributes
    ----------
    y : array
        Class labels, or regression targets in the user's units.
    weights : array or None
        The sample weights divided by `max_weight`, or None if all are equal.
    """

    def __init__(
        self, X: Any, y: Any, sample_weight: Any, is_classification: bool, argument_name: str = "X"
    ) -> None:
        self.table = TableReader(X, argument_name)
        row_count, column_count = self.table.shape
        if not row_count or not column_count:
            raise ValueError(
                f"{argument_name} has 0 {'feature' if row_count else 'sample'}(s) "
                f"(shape={self.table.shape}) while a minimum of 1 is required."
            )
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        suffix = argument_name.removeprefix("X")
        self._target_argument, self.target_names = f"y{suffix}", get_target_names(y)
        self.y: NDArray[Any]
        if is_classification:
            labels = read_class_labels(y, self._target_argument)
            self.y = labels if labels.ndim == 1 else column_or_1d(labels, warn=True)
        else:
            self.y = read_targets(y, self._target_argument)
        if len(self.y) != row_count:
            raise ValueError(
                f"{argument_name} has {row_count} rows, but y{suffix} has {len(self.y)}."
            )
        self.weights, self.active_indices = normalize_sample_weights(
            sample_weight, row_count, f"sample_weight{suffix}"
        )
        self.max_weight = 1.0 if sample_weight is None else float(np.asarray(sample_weight).max())

    def find_classes(self, declared: Any = None) -> NDArray[Any]:
        """Return the sorted classes of the active rows, or those in `declared`."""
        if declared is None:
            return find_classes(self.y, self.active_indices)
        return find_classes(read_class_labels(declared, "classes", False), None, "classes")

    def create_schema(self, hints: Mapping[str, Hint], classes: NDArray[Any] | None) -> TableSchema:
        """Infer the column specs, and encode the rows. The targets are not scaled yet."""
        orbits = find_column_orbits(hints.values(), self.table.names, self.table.shape[1])
        columns = self.table.infer_columns(self.active_indices, orbits)
        if classes is None:
            schema = TableSchema(columns, self.y[0].size, None, self.target_names)
        else:
            schema = TableSchema(columns, len(classes) if len(classes) > 2 else 1, classes)
        return self.bind_schema(schema)

    def extend_columns(
        self, columns: Sequence[ColumnSpec], hints: Mapping[str, Hint], owner: str = "the model"
    ) -> tuple[ColumnSpec, ...]:
        """Add these rows' new categories to a model's specs; see `TableReader.extend_columns`."""
        orbits = find_column_orbits(hints.values(), get_spec_names(columns), len(columns))
        return self.table.extend_columns(columns, self.active_indices, orbits, owner)

    def bind_schema(self, schema: TableSchema, owner: str = "the model") -> TableSchema:
        """Copy `schema`, with this table encoded as its training rows."""
        schema = copy.copy(schema)
        schema.training_rows = self.table.encode_rows(schema.column_specs, owner)
        schema.active_indices = self.active_indices
        return schema

    def sample_indices(self, rng: np.random.Generator) -> IndexArray:
        """Sample the rows from which scales and quantiles are estimated."""
        max_count = np.clip(
            MAX_SAMPLE_CELLS // self.table.shape[1], MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS
        )
        active_count = len(self.y if self.active_indices is None else self.active_indices)
        return _sample_indices(active_count, self.active_indices, int(max_count), rng)

    def fit_target_scaling(
        self, schema: TableSchema, sample: IndexArray, odd_outputs: set[int]
    ) -> None:
        """Set the schema's `center`, `scale` and `is_constant_target`. Odd outputs center on 0."""
        weights = np.ones(len(sample)) if self.weights is None else self.weights[sample]
        for output, values in enumerate(self.y.reshape(len(self.y), -1).T):
            center, deviation = compute_mean_and_std(values[sample], weights, output in odd_outputs)
            schema.center[output], schema.scale[output] = center, deviation or abs(center) or 1
            if not deviation:  # the sample may have missed the other values
                active = values if self.active_indices is None else values[self.active_indices]
                schema.is_constant_target[output] = (active == center).all()

    def create_training_data(self, schema: TableSchema) -> TrainingData:
        """Encode the targets: standardized for a regressor, and one-hot for a classifier."""
        if schema.class_labels is None and self.y[0].size != schema.output_count:
            raise ValueError(
                f"{self._target_argument} has {self.y[0].size} target(s), but the model has "
                f"{schema.output_count}."
            )
        targets = np.empty((len(self.y), schema.output_count), np.float32)
        for chunk in iterate_row_chunks(targets):
            targets[chunk] = self._encode_targets(chunk, schema)
        return TrainingData(schema.training_rows, targets, self.weights, self.active_indices)

    def _encode_targets(self, chunk: slice, schema: TableSchema) -> FloatArray:
        y, argument_name = self.y[chunk], self._target_argument
        if schema.class_labels is not None:
            is_active = None if self.weights is None else self.weights[chunk] > 0
            return encode_classes(
                y, schema.class_labels, schema.output_count, is_active, argument_name
            )
        values = align_targets(
            y.reshape(len(y), -1), self.target_names, schema.output_names, argument_name
        )
        scaled: FloatArray = (values - schema.center) / schema.scale
        return scaled.clip(-MAX_SCALED_TARGET, MAX_SCALED_TARGET)
