"""`BuiltInHint`: the base class of the hints whose sampler and error run in the kernels."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hintfast.data.records import Record
from hintfast.data.validation import FloatArray
from hintfast.hints.base import Hint, HintOptions
from hintfast.hints.domains import Points, add_points_to_spec, check_pairs, check_points
from hintfast.hints.protocol import ConstraintTerms, ResponseCurves
from hintfast.hints.schema import Schema
from hintfast.hints.spec import HintSpec
from hintfast.hints.value_objects import Immutable


class BuiltInHint(Immutable, Hint):
    """A subclass sets `_kind`, implements `_measure_violations`, and overrides what else applies.

    `_kind` names the hint's formula in the kernels and its records in model files, so it must
    never change.
    """

    _kind: ClassVar[str]
    # The hint implements `_mark_violations`.
    _has_response_marks: ClassVar[bool] = False
    points: Any = None
    pairs: tuple[Any, Any] | None = None

    def _initialize_hint(
        self, points: Points, pairs: Sequence[ArrayLike] | None, options: HintOptions
    ) -> None:
        """Validate and store the constructor arguments that all built-in hints share."""
        if points is not None and pairs is not None:
            raise ValueError(f"{type(self).__name__} takes points or pairs, not both.")
        self._set_attributes(points=check_points(points))
        if pairs is not None:
            self._set_attributes(pairs=check_pairs(pairs))
        Hint.__init__(self, **options)

    @property
    def _is_global(self) -> bool:
        """Whether the hint applies to every input."""
        return self.points is None and self.pairs is None

    def _reads_training_rows(self) -> bool:
        """Return whether `_create_spec` needs `schema.data`, which an estimator must copy."""
        return False

    def _create_spec(self, schema: Schema) -> HintSpec:
        spec = HintSpec(kind=self._kind, weight=self.weight)
        output_indices = schema.get_output_indices(self.output, type(self).__name__)
        if len(output_indices) < schema.output_count:
            spec.outputs = np.isin(np.arange(schema.output_count), output_indices)
        self._populate_spec(schema, spec)
        if self.pairs is not None:
            spec.source = "rows"
            spec.points, spec.paired_points = (
                schema.encode_rows(table, "pairs") for table in self.pairs
            )
        elif spec.points is None:
            add_points_to_spec(self.points, schema, spec)
        return spec

    def _populate_spec(self, schema: Schema, spec: HintSpec) -> None:
        """Set the fields of `spec` that are specific to this kind of hint."""

    def _expand_to_all_outputs(
        self, values: FloatArray, schema: Schema, argument_name: str
    ) -> FloatArray:
        """Expand an array of shape (rows, selected outputs) to all outputs, with zeros."""
        output_indices = schema.get_output_indices(self.output, type(self).__name__)
        if values.shape[1] != len(output_indices):
            raise ValueError(
                f"{argument_name} has {values.shape[1]} column(s), but the hint applies to "
                f"{len(output_indices)} output(s)."
            )
        if output_indices == list(range(schema.output_count)):
            return values
        expanded = np.zeros((len(values), schema.output_count), values.dtype)
        expanded[:, output_indices] = values
        return expanded

    def _create_constraint_terms(self, spec: HintSpec, input_count: int) -> ConstraintTerms:
        """Express the hint as hard constraints. Required if `_supports_hard_constraint`."""
        raise NotImplementedError(f"{type(self).__name__} cannot be a hard constraint.")

    def _mark_violations(
        self, spec: HintSpec, curves: ResponseCurves, tolerance: float
    ) -> NDArray[np.bool]:
        """Flag the entries of `curves.values` that violate the hint by more than `tolerance`."""
        raise NotImplementedError(f"{type(self).__name__} has no marks in a response plot.")

    def _serialize_arguments(self) -> Record:
        """Convert the arguments other than `points` and the options to JSON data.

        Raise `NotSerializableError` if they hold code or rows.
        """
        raise NotImplementedError(f"{type(self).__name__} defines no serialization.")

    @classmethod
    def _deserialize_hint(cls, record: Record, **options: Any) -> Self:
        """Construct the hint from `_serialize_arguments`' keys. `options` includes `points`."""
        raise NotImplementedError(f"{cls.__name__} defines no serialization.")
