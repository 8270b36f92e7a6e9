"""Detection of labels that contradict a hint.

Labels are noisy and columns are correlated, so single rows are no evidence. A conflict must be
both statistically significant and a substantial fraction of the labels' standard deviation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import assert_never

import numpy as np
from numpy.typing import NDArray

from hintfast.data.row_groups import MIN_GROUP_COUNT, find_duplicate_rows, infer_row_groups
from hintfast.data.validation import FloatArray, IndexArray
from hintfast.diagnostics.label_model import LabelModel
from hintfast.diagnostics.label_tests import (
    find_bounds_conflicts,
    find_column_conflicts,
    has_pair_conflict,
    sample_pairs,
)
from hintfast.hints.base import Hint
from hintfast.hints.protocol import BoundsLabelTest, ColumnLabelTest, LabelTest, PairLabelTest
from hintfast.hints.schema import Schema
from hintfast.hints.spec import HintSpec
from hintfast.hints.table_schema import TableSchema

MIN_ROWS = 20
MAX_ROWS = 3000
# Copies and groups are detected in a sample of this size, from which the test's rows are taken.
MAX_SCANNED_ROWS, MAX_SCANNED_CELLS = 10 * MAX_ROWS, 1 << 22
DOMAIN_SAMPLE_SIZE = 1024
MAX_MAGNITUDE = 1e300  # a larger value is treated as missing, because differences would overflow


@dataclass(frozen=True)
class LabelConflict:
    """One way in which the labels contradict a hint.

    Attributes
    ----------
    output : int
    column : int or None
        The contradicted column, if the hint is column-wise.
    description : str
        A clause for a message, which names the column but not the output.
    """

    output: int
    column: int | None
    description: str


def find_label_conflicts(
    hint: Hint,
    rows: FloatArray,
    targets: FloatArray,
    schema: Schema,
    is_categorical: NDArray[np.bool] | None = None,
    spec: HintSpec | None = None,
    groups: IndexArray | None = None,
) -> list[LabelConflict]:
    """List every output and column on which the labels contradict a hint.

    An empty list does not confirm the hint. It is also the result if fewer than `MIN_ROWS`
    distinct rows lie in the hint's domain, or if the hint has no label test. Exact copies of a row
    count once, and standard errors allow for groups of rows. The result is deterministic.

    Parameters
    ----------
    hint : Hint
    rows : array of shape (rows, inputs)
        Raw rows, without those of weight 0.
    targets : array of shape (rows,) or (rows, outputs)
        In the user's units. For a classifier, 1 where the row has that output's class, else 0.
    schema : Schema
    is_categorical : array of bool, optional
        The columns that hold category codes.
    spec : HintSpec, optional
        By default the hint is resolved against `schema`, without a complement for the first class.
    groups : array of shape (rows,), optional
        Each row's group index. If there are none or too few, groups are inferred from the rows.

    Examples
    --------
    >>> import hintfast as hf
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> y, schema = X[:, 0] - X[:, 1], Schema(2, 1, "linear")
    >>> find_label_conflicts(hf.Monotonicity(increasing=[0, 1]), X, y, schema)
    [LabelConflict(output=0, column=1, description='the labels decrease as column 1 increases')]
    >>> find_label_conflicts(hf.Oddness(), X, y, schema)
    []
    """
    spec, rng = spec or hint._create_spec(schema), np.random.default_rng(0)
    if (test := hint._create_label_test(spec)) is None or len(rows) < MIN_ROWS:
        return []
    if is_categorical is None:
        is_categorical = np.zeros(schema.input_count, bool)
    targets = np.reshape(targets, (len(rows), -1))
    indices, groups = _sample_distinct_rows(rows, targets, is_categorical, groups, rng)
    selection = np.flatnonzero(_flag_rows_in_domain(test, spec, rows, indices, rng))[:MAX_ROWS]
    if len(selection) < MIN_ROWS:
        return []
    indices, groups = indices[selection], np.unique_inverse(groups[selection]).inverse_indices
    sample = _read_rows(rows, indices, is_categorical)
    labels = (targets[indices] - schema.center) / schema.scale
    conflicts: list[LabelConflict] = []
    for output in schema.get_output_indices(hint.output, type(hint).__name__):
        model = LabelModel(sample, labels[:, output], is_categorical, groups)
        match test:
            case ColumnLabelTest():
                for column, sign in find_column_conflicts(test, spec.signed_columns, model):
                    name = f"column {schema.names[column] if schema.names else column!r}"
                    description = test.descriptions[sign].format(column=name)
                    conflicts.append(LabelConflict(output, column, description))
            case BoundsLabelTest():
                conflicts += (
                    LabelConflict(output, None, description)
                    for description in find_bounds_conflicts(
                        test, model.regroup_rows(), indices, output
                    )
                )
            case PairLabelTest():
                pairs = sample_pairs(hint, spec, sample, rng)
                if has_pair_conflict(test, model.regroup_rows(), *pairs, output):
                    conflicts.append(LabelConflict(output, None, test.description))
            case _:
                assert_never(test)
    return conflicts


def describe_label_conflicts(conflicts: Sequence[LabelConflict], schema: TableSchema) -> str:
    """Join the descriptions. If the model has several outputs, name each conflict's outputs."""
    output_names = schema.class_labels or schema.output_names or range(schema.output_count)
    outputs_by_description: dict[str, list[str]] = {}
    for conflict in conflicts:
        outputs = outputs_by_description.setdefault(conflict.description, [])
        noun = "class" if schema.class_labels else "output"
        outputs.append(f"{noun} {output_names[conflict.output]!r}")
    text = "; ".join(
        description if schema.output_count == 1 else f"{description} ({', '.join(outputs)})"
        for description, outputs in outputs_by_description.items()
    )
    return text if conflicts[0].column is None else f"with the other columns fixed, {text}"


def _read_rows(
    rows: FloatArray, indices: IndexArray, is_categorical: NDArray[np.bool]
) -> FloatArray:
    """Copy rows as float64, without the cross-fitting fractions of category codes."""
    sample = np.asarray(rows[indices], np.float64)
    sample[np.abs(sample) > MAX_MAGNITUDE] = np.nan
    return np.floor(sample, out=sample, where=is_categorical)


def _sample_distinct_rows(
    rows: FloatArray,
    targets: FloatArray,
    is_categorical: NDArray[np.bool],
    groups: IndexArray | None,
    rng: np.random.Generator,
) -> tuple[IndexArray, IndexArray]:
    """Sample rows in random order, without exact copies. Return their indices and their groups."""
    max_row_count = min(
        len(rows), MAX_SCANNED_ROWS, max(MAX_SCANNED_CELLS // rows.shape[1], MAX_ROWS)
    )
    indices = rng.choice(len(rows), max_row_count, replace=False)
    sample = _read_rows(rows, indices, is_categorical)
    # Rows that agree on a continuous label are copies, even if all their inputs are discrete.
    originals = find_duplicate_rows(np.hstack([sample, targets[indices]]), targets[indices])
    if originals is not None:
        is_original = originals == np.arange(len(indices))
        indices, sample = indices[is_original], sample[is_original]
    if groups is not None and len(np.unique(groups[indices])) >= MIN_GROUP_COUNT:
        return indices, groups[indices]
    inferred = infer_row_groups(sample, is_categorical)
    return indices, np.arange(len(indices)) if inferred is None else inferred


def _flag_rows_in_domain(
    test: LabelTest, spec: HintSpec, rows: FloatArray, indices: IndexArray, rng: np.random.Generator
) -> NDArray[np.bool]:
    """Flag the `rows[indices]` whose labels are evidence about the hint."""
    if isinstance(test, PairLabelTest):  # the second point of a pair may lie anywhere
        return np.ones(len(indices), bool)
    low, high, points = spec.box_low, spec.box_high, spec.points
    if spec.draw is not None:
        points = spec.draw(DOMAIN_SAMPLE_SIZE, rng)
    if isinstance(test, BoundsLabelTest) and spec.source == "rows":
        assert points is not None
        # Bounds on explicit rows can be compared only with the labels of those rows.
        is_same_table = points.shape == rows.shape and np.array_equal(
            points[indices], rows[indices], equal_nan=True
        )
        return np.full(len(indices), is_same_table)
    if points is not None:
        low, high = np.fmin.reduce(points), np.fmax.reduce(points)
    if low is None or high is None:
        return np.ones(len(indices), bool)
    return np.asarray(~((rows[indices] < low) | (rows[indices] > high)).any(axis=1))
