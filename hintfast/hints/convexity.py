"""The convexity hint."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from hintfast.data.records import Record
from hintfast.data.validation import FloatArray
from hintfast.hints.base import HintOptions
from hintfast.hints.column_wise import ColumnWiseHint
from hintfast.hints.domains import Points
from hintfast.hints.keys import deserialize_keys, serialize_keys
from hintfast.hints.protocol import ColumnLabelTest, ExampleBatch, LabelTest
from hintfast.hints.registry import register_hint
from hintfast.hints.spec import HintSpec
from hintfast.hints.value_objects import ColumnKey, ColumnKeys


@register_hint
class Convexity(ColumnWiseHint):
    """f is convex, or concave, in each listed column while the other columns are fixed.

    The error is the squared distance of g above its chord at the midpoint (below, if concave).

    Parameters
    ----------
    convex, concave : columns
    points
        The hint's domain, as for `Oddness`. All points of an example lie in its box or range.
    **options
        `name`, `weight`, `exact` and `output`, as for every `Hint`.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.Convexity(concave=["dose"])
    Convexity(concave=['dose'])
    """

    _kind = "convexity"
    _list_names = ("convex", "concave")
    _difference_order = 2
    convex: tuple[ColumnKey, ...] = ()
    concave: tuple[ColumnKey, ...] = ()

    def __init__(
        self,
        convex: ColumnKeys = (),
        concave: ColumnKeys = (),
        points: Points = None,
        **options: Unpack[HintOptions],
    ) -> None:
        self._set_columns(convex, concave)
        if not (self.convex or self.concave):
            raise ValueError("Convexity needs convex or concave columns.")
        self._initialize_hint(points, None, options)

    def _measure_violations(self, batch: ExampleBatch) -> FloatArray:
        points, outputs, signed_columns = batch.points, batch.outputs, batch.spec.signed_columns
        columns = (points[2] > points[0]).argmax(axis=1)
        start, middle, end = points[:, np.arange(len(columns)), columns, np.newaxis]
        # The middle point is the exact midpoint only up to rounding, so interpolate.
        chord = outputs[0] + (outputs[2] - outputs[0]) * (middle - start) / (end - start)
        is_concave = np.isin(columns, signed_columns.indices[signed_columns.is_negated])
        signs = np.where(is_concave, -1.0, 1.0)
        return np.asarray(signs[:, np.newaxis] * (outputs[1] - chord))

    def _create_label_test(self, spec: HintSpec) -> LabelTest:
        return ColumnLabelTest(
            _generate_contrasts,
            tests_slope=False,
            descriptions={
                1: "the labels are not convex in {column}",
                -1: "the labels are not concave in {column}",
            },
        )

    def _mark_negative_differences(
        self, grid: FloatArray, values: FloatArray, tolerance: float
    ) -> NDArray[np.bool]:
        is_marked = np.zeros(values.shape, bool)
        for offset in range(1, (len(grid) + 1) // 2):
            start, middle, end = slice(-2 * offset), slice(offset, -offset), slice(2 * offset, None)
            fraction = (grid[middle] - grid[start]) / (grid[end] - grid[start])
            chord = (1 - fraction) * values[:, start] + fraction * values[:, end]
            is_marked[:, middle] |= values[:, middle] - chord > tolerance
        return is_marked

    def _serialize_arguments(self) -> Record:
        return {"convex": serialize_keys(self.convex), "concave": serialize_keys(self.concave)}

    @classmethod
    def _deserialize_hint(cls, record: Record, **options: Any) -> Self:
        return cls(
            deserialize_keys(record, "convex"), deserialize_keys(record, "concave"), **options
        )


def _generate_contrasts(bin_centers: FloatArray) -> Iterator[FloatArray]:
    """Yield, for each triple of bins, the middle bin minus the chord through the other two."""
    identity = np.eye(len(bin_centers))
    for triple in combinations(range(len(bin_centers)), 3):
        start, middle, end = bin_centers[list(triple)]
        fraction = (middle - start) / (end - start)
        yield np.array([fraction - 1, 1, -fraction]) @ identity[list(triple)]
