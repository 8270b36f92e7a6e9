"""The monotonicity hint."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hintfast.data.records import Record
from hintfast.data.validation import FloatArray
from hintfast.hints.base import HintOptions
from hintfast.hints.column_wise import ColumnWiseHint
from hintfast.hints.domains import Points
from hintfast.hints.keys import deserialize_keys, serialize_keys
from hintfast.hints.protocol import (
    ColumnLabelTest,
    ConstraintTerms,
    ExampleBatch,
    LabelTest,
    PairLabelTest,
)
from hintfast.hints.registry import register_hint
from hintfast.hints.spec import HintSpec
from hintfast.hints.value_objects import ColumnKey, ColumnKeys


@register_hint
class Monotonicity(ColumnWiseHint):
    """f(x) <= f(x'), with error (g(x) - g(x'))**2 where g(x) > g(x').

    Parameters
    ----------
    increasing, decreasing : columns
        f is non-decreasing, or non-increasing, in each of them while the other columns are fixed.
    points
        The hint's domain, as for `Oddness`. Both points of an example lie in its box or range.
    pairs : (X, X2), optional
        Rows with f(X) <= f(X2), instead of columns and points.
    **options
        `name`, `weight`, `exact` and `output`, as for every `Hint`.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.Monotonicity(increasing=["debt"], decreasing=["income"])
    Monotonicity(increasing=['debt'], decreasing=['income'])
    """

    _kind = "monotonicity"
    _list_names = ("increasing", "decreasing")
    _difference_order = 1
    _has_ordered_pairs = True
    increasing: tuple[ColumnKey, ...] = ()
    decreasing: tuple[ColumnKey, ...] = ()

    def __init__(
        self,
        increasing: ColumnKeys = (),
        decreasing: ColumnKeys = (),
        points: Points = None,
        pairs: Sequence[ArrayLike] | None = None,
        **options: Unpack[HintOptions],
    ) -> None:
        self._set_columns(increasing, decreasing)
        if bool(self.increasing or self.decreasing) == (pairs is not None):
            raise ValueError(
                "Monotonicity needs either increasing or decreasing columns, or pairs."
            )
        self._initialize_hint(points, pairs, options)

    def _complement_spec(self, spec: HintSpec) -> HintSpec:
        if self.pairs is None:
            return super()._complement_spec(spec)
        return replace(spec, points=spec.paired_points, paired_points=spec.points)

    def _supports_hard_constraint(self) -> bool:
        return self._is_global

    def _create_constraint_terms(self, spec: HintSpec, input_count: int) -> ConstraintTerms:
        return ConstraintTerms(monotonic_columns=spec.signed_columns)

    def _measure_violations(self, batch: ExampleBatch) -> FloatArray:
        return np.asarray(batch.outputs[0] - batch.outputs[1])

    def _create_label_test(self, spec: HintSpec) -> LabelTest:
        if self.pairs is not None:
            return PairLabelTest("the labels order its pairs in reverse", is_inequality=True)
        return ColumnLabelTest(
            _generate_contrasts,
            tests_slope=True,
            descriptions={
                1: "the labels decrease as {column} increases",
                -1: "the labels increase as {column} increases",
            },
        )

    def _mark_negative_differences(
        self, grid: FloatArray, values: FloatArray, tolerance: float
    ) -> NDArray[np.bool]:
        # The tolerance applies to the distance below the running maximum, not to a single step.
        is_below_maximum = np.fmax.accumulate(values, axis=1) - values > tolerance
        is_decreasing = (np.diff(values) < 0) & is_below_maximum[:, 1:]
        is_marked = np.zeros(values.shape, bool)
        is_marked[:, 1:] |= is_decreasing
        is_marked[:, :-1] |= is_decreasing
        return is_marked

    def _serialize_arguments(self) -> Record:
        return {
            "increasing": serialize_keys(self.increasing),
            "decreasing": serialize_keys(self.decreasing),
        }

    @classmethod
    def _deserialize_hint(cls, record: Record, **options: Any) -> Self:
        return cls(
            deserialize_keys(record, "increasing"),
            deserialize_keys(record, "decreasing"),
            **options,
        )


def _generate_contrasts(bin_centers: FloatArray) -> Iterator[FloatArray]:
    """Yield, for each pair of bins, lower minus upper, and the same for the tails beyond them."""
    identity = np.eye(len(bin_centers))
    for lower, upper in combinations(range(len(bin_centers)), 2):
        yield identity[lower] - identity[upper]
        yield identity[: lower + 1].mean(axis=0) - identity[upper:].mean(axis=0)
