"""The approximation hint: lower and upper bounds on the output."""

import math
from dataclasses import replace
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hintfast.data.records import Record, get_field
from hintfast.data.validation import FloatArray, check_float_array, make_read_only
from hintfast.hints.base import HintOptions
from hintfast.hints.built_in_hint import BuiltInHint
from hintfast.hints.domains import Points
from hintfast.hints.protocol import (
    BoundsLabelTest,
    ConstraintTerms,
    ExampleBatch,
    LabelTest,
    NotSerializableError,
    ResponseCurves,
)
from hintfast.hints.registry import register_hint
from hintfast.hints.schema import Schema
from hintfast.hints.spec import HintSpec


@register_hint
class Approximation(BuiltInHint):
    """low <= f(x) <= high, with the squared distance from g(x) to that interval as its error.

    Parameters
    ----------
    low, high : number or array
        A number, or one for each row of `points`.
    points
        The hint's domain, as for `Oddness`.
    **options
        `name`, `weight`, `exact` and `output`, as for every `Hint`.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.Approximation(low=0)
    Approximation(low=0.0)
    """

    _kind = "approximation"
    _requires_class = True
    _has_response_marks = True
    low: float | FloatArray = -math.inf
    high: float | FloatArray = math.inf

    def __init__(
        self,
        low: ArrayLike = -math.inf,
        high: ArrayLike = math.inf,
        points: Points = None,
        **options: Unpack[HintOptions],
    ) -> None:
        lower, upper = check_float_array(low, "low"), check_float_array(high, "high")
        self._set_attributes(low=_copy_bound(lower), high=_copy_bound(upper))
        self._initialize_hint(points, None, options)
        shapes = {lower.shape, upper.shape} - {()}
        if len(shapes) > 1 or max(lower.ndim, upper.ndim) > 2:
            raise ValueError(
                f"Approximation's bounds have shapes {lower.shape} and {upper.shape}. low and high "
                "must be numbers, or arrays of one shape: (rows,) or (rows, outputs)."
            )
        if not ((lower < math.inf).all() and (upper > -math.inf).all()):
            raise ValueError("Approximation's bounds must not be NaN, low=inf or high=-inf.")
        if (lower > upper).any():
            raise ValueError(f"Approximation has low above high, by up to {np.max(lower - upper)}.")
        if shapes and not isinstance(self.points, str):
            _check_row_count(shapes.pop()[0], self.points)

    def _reads_training_rows(self) -> bool:
        has_row_bounds = bool(np.ndim(self.low) or np.ndim(self.high))
        return has_row_bounds and isinstance(self.points, str)

    def _populate_spec(self, schema: Schema, spec: HintSpec) -> None:
        bounds: tuple[FloatArray, ...] = np.broadcast_arrays(self.low, self.high)
        if self._reads_training_rows():
            schema.require_examples()
            _check_row_count(len(bounds[0]), schema.data)
            spec.source, spec.points = "rows", schema.encode_rows(schema.data, "X")
            spec.subset = schema.data_subset
        if bounds[0].ndim == 2:
            bounds = tuple(
                self._expand_to_all_outputs(bound, schema, "Each bound") for bound in bounds
            )
        elif bounds[0].ndim == 1:
            bounds = tuple(bound[:, np.newaxis] for bound in bounds)
        spec.lower_bounds, spec.upper_bounds = (
            np.ascontiguousarray((bound - schema.center) / schema.scale) for bound in bounds
        )

    def _complement_spec(self, spec: HintSpec) -> HintSpec:
        lower, upper = _get_bounds(spec)
        return replace(spec, lower_bounds=1 - upper, upper_bounds=1 - lower)

    def _supports_hard_constraint(self) -> bool:
        return self._is_global

    def _create_constraint_terms(self, spec: HintSpec, input_count: int) -> ConstraintTerms:
        return ConstraintTerms(bounds=_get_bounds(spec))

    def _measure_violations(self, batch: ExampleBatch) -> FloatArray:
        lower, upper = map(batch.select_rows, _get_bounds(batch.spec))
        return np.asarray(np.maximum(lower - batch.outputs[0], batch.outputs[0] - upper))

    def _create_label_test(self, spec: HintSpec) -> LabelTest:
        return BoundsLabelTest(*_get_bounds(spec))

    def _mark_violations(
        self, spec: HintSpec, curves: ResponseCurves, tolerance: float
    ) -> NDArray[np.bool]:
        lower, upper = (bound[curves.output] for bound in _get_bounds(spec))
        return np.asarray(np.maximum(lower - curves.values, curves.values - upper) > tolerance)

    def _serialize_arguments(self) -> Record:
        if np.ndim(self.low) or np.ndim(self.high):
            raise NotSerializableError
        # JSON has no infinity.
        return {
            "low": None if self.low == -math.inf else self.low,
            "high": None if self.high == math.inf else self.high,
        }

    @classmethod
    def _deserialize_hint(cls, record: Record, **options: Any) -> Self:
        low, high = (get_field(record, key, float, type(None)) for key in ("low", "high"))
        return cls(-math.inf if low is None else low, math.inf if high is None else high, **options)


def _copy_bound(bound: FloatArray) -> float | FloatArray:
    return make_read_only(bound.copy()) if bound.ndim else float(bound)


def _check_row_count(row_count: int, points: Any) -> None:
    if getattr(points, "shape", (None,))[0] != row_count:
        raise ValueError(
            f"Approximation has bounds for {row_count} rows, so points must be a table of "
            f"{row_count} rows, or 'data' with that many training rows."
        )


def _get_bounds(spec: HintSpec) -> tuple[FloatArray, FloatArray]:
    assert spec.lower_bounds is not None
    assert spec.upper_bounds is not None
    return spec.lower_bounds, spec.upper_bounds
