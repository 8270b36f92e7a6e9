"""`ColumnWiseHint`: the base class of the hints on the sign of a difference along a column."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hintfast.data.validation import FloatArray
from hintfast.hints.built_in_hint import BuiltInHint
from hintfast.hints.protocol import ResponseCurves
from hintfast.hints.schema import Schema
from hintfast.hints.signed_indices import SignedColumns
from hintfast.hints.spec import HintSpec
from hintfast.hints.value_objects import ColumnKeys, check_column_keys


class ColumnWiseHint(BuiltInHint):
    """A hint with one list of columns for each sign of a finite difference of the output."""

    # The names of the lists with sign +1 and -1, as constructor parameters and attributes.
    _list_names: ClassVar[tuple[str, str]]
    # 1 or 2. An example has one more point than this, equally spaced along one column.
    _difference_order: ClassVar[int]
    _requires_class = True
    _has_response_marks = True

    def _set_columns(self, positive: ColumnKeys, negative: ColumnKeys) -> None:
        class_name = type(self).__name__
        if isinstance(positive, Mapping) or isinstance(negative, Mapping):
            raise TypeError(
                f"{class_name} takes lists of columns, not a mapping: "
                f"{self._list_names[0]}=[...], {self._list_names[1]}=[...]."
            )
        keys = check_column_keys(positive, class_name), check_column_keys(negative, class_name)
        self._set_attributes(**dict(zip(self._list_names, keys, strict=True)))
        self._check_disjoint(set(keys[0]), set(keys[1]))

    def _check_disjoint(self, positive: set[Any], negative: set[Any]) -> None:
        if common := positive & negative:
            raise ValueError(
                f"{type(self).__name__} lists the column {common.pop()!r} as both "
                f"{' and '.join(self._list_names)}. Remove it from one list."
            )

    def _populate_spec(self, schema: Schema, spec: HintSpec) -> None:
        positive, negative = (
            schema.get_column_indices(getattr(self, list_name), type(self).__name__)
            for list_name in self._list_names
        )
        self._check_disjoint(set(positive), set(negative))
        if indices := positive + negative:
            spec.columns = SignedColumns.encode(indices, np.isin(indices, negative)).codes

    def _complement_spec(self, spec: HintSpec) -> HintSpec:
        return replace(spec, columns=spec.signed_columns.negate().codes)

    def _mark_violations(
        self, spec: HintSpec, curves: ResponseCurves, tolerance: float
    ) -> NDArray[np.bool]:
        if sign := spec.signed_columns.get_sign(curves.column):
            return self._mark_negative_differences(curves.grid, sign * curves.values, tolerance)
        return np.zeros(curves.values.shape, bool)

    def _mark_negative_differences(
        self, grid: FloatArray, values: FloatArray, tolerance: float
    ) -> NDArray[np.bool]:
        """Flag the `values`, of shape (curves, grid_size), that violate the hint with sign +1."""
        raise NotImplementedError(f"{type(self).__name__} has no marks in a response plot.")
