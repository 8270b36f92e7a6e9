"""Resolving hints for an estimator, whose table may hold categories and whose y may be classes."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hintfast.data.columns import ColumnSpec, describe_column, get_spec_names
from hintfast.data.names import ColumnNames
from hintfast.data.validation import FloatArray, IndexArray, make_read_only
from hintfast.hints.base import Hint
from hintfast.hints.built_in_hint import BuiltInHint
from hintfast.hints.schema import Schema
from hintfast.hints.spec import HintSpec
from hintfast.hints.value_objects import ClassIndex
from hintfast.objectives.losses import get_loss
lazy from hintfast.data.categories import decode_categories
lazy from hintfast.data.cells import convert_to_label
lazy from hintfast.data.reader import TableReader


def find_column_orbits(
    hints: Iterable[Hint], names: ColumnNames, column_count: int
) -> list[list[int]]:
    """Partition the columns into the sets that the hints' symmetries permute."""
    schema = Schema(column_count, 1, "linear")
    schema.names = names
    orbit_ids = np.arange(column_count)
    for symmetry in (symmetry for hint in hints for symmetry in hint._list_symmetries()):
        for keys in symmetry.move.items():
            first, second = (orbit_ids[schema.get_column_index(key, "Symmetry")] for key in keys)
            orbit_ids[orbit_ids == second] = first
    orbits: dict[int, list[int]] = {}
    for column, orbit_id in enumerate(orbit_ids.tolist()):
        orbits.setdefault(orbit_id, []).append(column)
    return list(orbits.values())


class TableSchema(Schema):
    """An estimator's schema. With two classes, the one output is the second class's probability.

    Attributes
    ----------
    column_specs : tuple of ColumnSpec
    is_categorical : bool array of shape (input_count,)
    class_labels : list or None
        The sorted classes, or None for a regressor.
    training_rows : array
        The raw rows being fitted.
    active_indices : array or None
        The indices of the training rows with positive weight, or None if that is all of them.
    is_constant_target : bool array of shape (output_count,)
        Whether a regression target equals `center` in all training rows.
    """

    training_rows: FloatArray
    active_indices: IndexArray | None = None

    def __init__(
        self,
        columns: Sequence[ColumnSpec],
        output_count: int,
        classes: NDArray[Any] | None = None,
        target_names: ColumnNames = None,
    ) -> None:
        link_name = "linear" if classes is None else "sigmoid" if output_count == 1 else "softmax"
        super().__init__(len(columns), output_count, link_name)
        self.loss = get_loss(self.link)
        self.column_specs = tuple(columns)
        self.is_categorical = np.array([column.categories is not None for column in columns])
        self.class_labels: list[Any] | None = None if classes is None else classes.tolist()
        self.is_constant_target = np.zeros(output_count, bool)
        self.names, self.output_names = get_spec_names(columns), target_names

    def get_class_indices(self, output: Any, owner: str) -> list[int]:
        """Resolve a hint's `output=` among the classes.

        A key is a `ClassIndex` or a label. An integer that is not a label is an index.
        """
        labels, indices = self.class_labels, []
        assert labels is not None
        for key in output if isinstance(output, tuple) else (output,):
            index = key.index if isinstance(key, ClassIndex) else key
            if key in labels:
                indices.append(labels.index(key))
            elif type(index) is int and 0 <= index < len(labels):
                indices.append(index)
            else:
                raise ValueError(
                    f"{owner} names the class {key!r}, but the classes are {labels[:20]}. "
                    "cross_val_predict, voting, stacking and bagging relabel y as 0 to k - 1; "
                    "with those, use output=hintfast.ClassIndex(i), where i is the class's index "
                    "among the sorted labels."
                )
        return list(dict.fromkeys(indices))

    def get_output_indices(self, output: Any, owner: str) -> list[int]:
        if self.class_labels is None or output is None:
            return super().get_output_indices(output, owner)
        class_indices = self.get_class_indices(output, owner)
        return class_indices if self.output_count > 1 else [0]

    def encode_value(self, column: int, value: object, argument_name: str) -> float:
        spec = self.column_specs[column]
        if spec.categories is None:
            return super().encode_value(column, value, argument_name)
        if not spec.ordered or (label := convert_to_label(value)) not in spec.codes:
            raise ValueError(
                f"{argument_name} must be a label of an ordered category, not {value!r}."
            )
        return spec.codes[label]

    def align_rows(self, rows: FloatArray, names: ColumnNames, argument_name: str) -> FloatArray:
        return self.encode_rows(super().align_rows(rows, names, argument_name), argument_name)

    def encode_rows(self, table: object, argument_name: str) -> FloatArray:
        """Convert a hint's table. One without names may hold seconds, as `decode_rows` returns."""
        reader = TableReader(table, argument_name)
        return reader.encode_rows(self.column_specs, accepts_seconds=reader.names is None)

    def decode_rows(self, rows: FloatArray) -> Any:
        return decode_categories(self.column_specs, rows)

    def copy_for_hint(self, hint: Hint) -> TableSchema:
        """Copy the schema, and decode the training rows into `data` only if the hint reads them."""
        schema = copy.copy(self)
        if not isinstance(hint, BuiltInHint):
            rows = (
                self.training_rows
                if self.active_indices is None
                else self.training_rows[self.active_indices]
            )
            schema.data = make_read_only(self.decode_rows(rows))
        elif hint._reads_training_rows():
            schema.data = self.decode_rows(self.training_rows)
        return schema

    def create_spec(self, name: str, hint: Hint) -> HintSpec:
        """Resolve and validate a hint, in the network's outputs and units."""
        is_complement = self.is_about_first_class(name, hint)
        spec = hint._create_spec(self.copy_for_hint(hint))
        self._check_categories(name, hint, spec)
        if spec.targets is not None:
            spec.targets = (spec.targets - self.center) / self.scale
        return hint._complement_spec(spec) if is_complement else spec

    def is_about_first_class(self, name: str, hint: Hint) -> bool:
        """Validate the hint's class, and return whether it is the first of two."""
        if (labels := self.class_labels) is None:
            return False
        hint._check_class_count(name, len(labels))
        if hint.output is None:
            if hint._requires_class and labels not in ([0, 1], [-1, 1]):
                raise ValueError(
                    f"The hint {name!r} does not say which of the classes {labels[:20]} it is "
                    "about. Pass that class's label as output=, or its index in this list as "
                    "output=hintfast.ClassIndex(i)."
                )
            return False
        class_indices = self.get_class_indices(hint.output, type(hint).__name__)
        if hint._requires_class and len(class_indices) == len(labels) == 2:
            raise ValueError(f"The hint {name!r} names both classes. Name one with output=.")
        return self.output_count == 1 and class_indices == [0]

    def _check_categories(self, name: str, hint: Hint, spec: HintSpec) -> None:
        """Reject a step along unordered categories, and arithmetic on any categories."""
        for column, _ in spec.signed_columns:
            if self.is_categorical[column] and not self.column_specs[column].ordered:
                raise ValueError(
                    f"The hint {name!r} needs an order on "
                    f"{describe_column(self.column_specs, column)}, but its categories have none. "
                    "Make it an ordered categorical, or a number."
                )
        is_changed = np.any(hint._list_generators(spec, self.input_count).is_negated, axis=0)
        for transform in spec.transforms:
            if transform.columns is not None:
                is_changed[transform.columns] = True
        for column in np.flatnonzero(is_changed & self.is_categorical).tolist():
            raise ValueError(
                f"The hint {name!r} negates, shifts or scales "
                f"{describe_column(self.column_specs, column)}, but that holds categories. List "
                "only numeric columns in its Symmetry or transform."
            )
