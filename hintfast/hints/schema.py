"""Resolving a hint's column keys, output keys and tables for one model."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hintfast.data.names import ColumnNames, find_index, get_column_names, list_column_names
from hintfast.data.validation import (
    FloatArray,
    IndexArray,
    check_finite_matrix,
    check_real,
    make_read_only,
)
from hintfast.hints.value_objects import ClassIndex, ColumnKey
from hintfast.objectives.links import get_link
lazy from hintfast.data.reader import align_columns, read_numeric_table


class MissingExamplesError(ValueError):
    """The hint depends on examples that have not been added yet."""


class Schema:
    """The inputs and outputs of a `Learner`'s network, which uses the user's values unchanged.

    Attributes
    ----------
    names, output_names : tuple or None
        The names of the input columns and of the outputs.
    center, scale : array of shape (output_count,)
        The user's value of an output is center + scale * the network's value.
    data : table or None
        The training inputs, in the form that a custom hint receives.
    data_subset : array or None
        The indices of the rows of `data` with positive weight, or None if that is all of them.
    awaits_examples : bool
        Whether examples may still be added, so that a hint that depends on them is deferred.
    """

    def __init__(self, input_count: int, output_count: int, link_name: str) -> None:
        self.input_count, self.output_count = input_count, output_count
        self.link = get_link(link_name)
        self.names: ColumnNames = None
        self.output_names: ColumnNames = None
        self.center: FloatArray = np.zeros(output_count)
        self.scale: FloatArray = np.ones(output_count)
        self.data: Any = None
        self.data_subset: IndexArray | None = None
        self._active_rows: FloatArray | None = None
        self.awaits_examples = False

    def set_data(self, rows: FloatArray | None, weights: FloatArray | None) -> None:
        self.data, self._active_rows = None if rows is None else make_read_only(rows), None
        self.data_subset = None if weights is None or weights.all() else np.flatnonzero(weights)

    def get_active_data(self) -> Any:
        """Return `data` without its rows of weight 0, which is copied on the first call."""
        if self.data_subset is not None and self._active_rows is None:
            self._active_rows = make_read_only(self.data[self.data_subset])
        return self.data if self.data_subset is None else self._active_rows

    def require_examples(self) -> None:
        """Raise `MissingExamplesError` if examples may still be added."""
        if self.awaits_examples:
            raise MissingExamplesError

    def get_column_index(self, key: ColumnKey, owner: str) -> int:
        """Resolve a column's name or index. `owner` identifies the hint in error messages."""
        if self.names is None:  # even an integer may be a name in the examples
            self.require_examples()
        return find_index(key, self.names, self.input_count, f"{owner} names the column", "X")

    def get_column_indices(self, keys: Iterable[ColumnKey], owner: str) -> list[int]:
        return list(dict.fromkeys(self.get_column_index(key, owner) for key in keys))

    def get_output_indices(self, output: Any, owner: str) -> list[int]:
        """Resolve a hint's `output=`, keeping its order."""
        if output is None:
            return list(range(self.output_count))
        self.require_examples()
        indices = []
        for key in output if isinstance(output, tuple) else (output,):
            if isinstance(key, ClassIndex):
                raise ValueError(
                    f"{owner} has output={key!r}, but the model has no classes_. Use an output's "
                    "name or index."
                )
            context = f"{owner} names the output"
            indices.append(find_index(key, self.output_names, self.output_count, context, "y"))
        return list(dict.fromkeys(indices))

    def encode_value(self, column: int, value: object, argument_name: str) -> float:
        """Convert one of the user's values for a column to its value in a raw row."""
        return check_real(value, argument_name)

    def align_rows(self, rows: FloatArray, names: ColumnNames, argument_name: str) -> FloatArray:
        """Convert a numeric table whose columns have `names` to raw rows."""
        return align_columns(rows, names, self.names, argument_name)

    def encode_rows(self, table: object, argument_name: str) -> FloatArray:
        """Convert a user's table to raw rows."""
        if get_column_names(table):
            self.require_examples()
        rows = read_numeric_table(table, argument_name, self.input_count)
        return self.align_rows(
            check_finite_matrix(rows, argument_name), list_column_names(table), argument_name
        )

    def decode_rows(self, rows: FloatArray) -> Any:
        """Convert raw rows to the table that a user's callback receives."""
        return rows
