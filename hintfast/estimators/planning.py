"""Selection of an ensemble's features and layer widths from a sample of the training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hintfast.data.validation import FloatArray, IndexArray
from hintfast.estimators.features.encoding import FeatureKind, Interval, build_features
from hintfast.estimators.features.screening import select_informative_columns
from hintfast.estimators.features.soft_constraints import SoftColumnConstraints
from hintfast.estimators.features.tree_probe import TreeProbe
from hintfast.estimators.members.architecture import Architecture
from hintfast.estimators.members.configs import MIN_WIDE_COLUMN_COUNT
from hintfast.estimators.members.task import TrainingTask
from hintfast.estimators.search.budget import select_hidden_widths, select_ramp_counts
from hintfast.estimators.search.folds import Fold
from hintfast.hints.hard_constraints import OutputConstraints

MAX_HAT_FEATURES, MAX_HAT_COLUMNS = 1024, 3
MAX_INFORMATIVE_FRACTION = 1 / 3  # of the columns; above it, the table is not screened


def plan_architecture(
    task: TrainingTask,
    sample_indices: IndexArray,
    constraints: OutputConstraints,
    fold: Fold,
    embeddings: Mapping[int, FloatArray] = {},
) -> Architecture:
    """Select the features, hidden widths and initial biases of the ensemble for `constraints`.

    The features are fitted to the rows at `sample_indices`. `fold` shows whether a column's values
    recur in validation rows. `embeddings` is as in `build_features`.
    """
    data, schema, output_count = task.data, task.schema, len(constraints.outputs)
    rows, weights = data.rows[sample_indices], data.get_weights(sample_indices)
    targets, column_count = data.targets[sample_indices][:, constraints.outputs], rows.shape[1]
    soft_constraints = SoftColumnConstraints.from_specs(
        task.create_hint_specs().values(), column_count, schema.link
    )
    informative_columns = _screen_columns(task, constraints, soft_constraints)
    probe = TreeProbe(rows, sorted(informative_columns or range(column_count)), targets, weights)
    jumps = probe.find_jumps()
    ramp_counts = _plan_ramp_counts(task, jumps, informative_columns)
    features = build_features(
        schema.column_specs,
        rows,
        weights,
        constraints.group,
        soft_constraints.adjust_ramp_counts(ramp_counts, len(data)),
        {j: intervals for j, intervals in jumps.items() if not soft_constraints.is_linear[j]},
        _select_hat_columns(task, constraints, soft_constraints, probe, rows, fold),
        embeddings,
    )
    features = soft_constraints.adapt_features(features, rows, weights, constraints.monotonic_signs)
    if informative_columns:  # screening tests an embedded column's codes, not its effects
        features = replace(features, informative_columns=informative_columns.union(embeddings))
    biases: FloatArray = np.zeros(output_count)
    if not schema.link.is_identity:  # standardized targets have mean 0
        biases = schema.link.invert(data.compute_mean_targets())
    hidden_widths = select_hidden_widths(len(data), output_count)
    return Architecture(features, constraints, hidden_widths, biases)


def _screen_columns(
    task: TrainingTask, constraints: OutputConstraints, soft_constraints: SoftColumnConstraints
) -> frozenset[int]:
    """Return the informative columns if they are a small fraction of a wide table, else none.

    A symmetry, or a soft constraint that relates columns, requires every column.
    """
    column_count = len(constraints.monotonic_signs)
    relates_columns = soft_constraints.relates_columns or len(constraints.group) > 1
    if relates_columns or column_count < MIN_WIDE_COLUMN_COUNT:
        return frozenset()
    columns = select_informative_columns(task.data, task.data.active_indices, constraints.outputs)
    return columns if len(columns) <= MAX_INFORMATIVE_FRACTION * column_count else frozenset()


def _plan_ramp_counts(
    task: TrainingTask, jumps: Mapping[int, Sequence[Interval]], informative_columns: frozenset[int]
) -> NDArray[np.int64]:
    """Return each column's ramp count. Informative columns are treated as a table of their own."""
    row_count, is_numeric = len(task.data), ~task.schema.is_categorical
    jump_counts = [len(jumps.get(j, ())) if is_numeric[j] else 0 for j in range(len(is_numeric))]
    is_informative = np.isin(np.arange(len(is_numeric)), list(informative_columns))
    return np.where(
        is_informative,
        select_ramp_counts(row_count, is_informative & is_numeric, jump_counts),
        select_ramp_counts(row_count, is_numeric, jump_counts),
    )


def screen_folds(task: TrainingTask, architecture: Architecture, folds: list[Fold]) -> list[Fold]:
    """Repeat the screening on each fold's training rows, so that validation rows do not leak."""
    features = architecture.features
    if not features.informative_columns:
        return folds
    embedded_columns = features.columns[features.kinds == FeatureKind.EMBEDDING].tolist()
    return [
        replace(
            fold,
            informative_columns=select_informative_columns(
                task.data, fold.training, task.outputs
            ).union(embedded_columns),
        )
        for fold in folds
    ]


def _select_hat_columns(
    task: TrainingTask,
    constraints: OutputConstraints,
    soft_constraints: SoftColumnConstraints,
    probe: TreeProbe,
    rows: FloatArray,
    fold: Fold,
) -> list[int]:
    """Return the numeric columns that get a hat basis: nominal ones that no hint constrains."""
    if soft_constraints.relates_columns:  # its sampled points would rarely lie on the knots
        return []
    is_fixed_by_group = (constraints.group == np.arange(rows.shape[1])).all(axis=0)
    has_hint = ~is_fixed_by_group | (constraints.monotonic_signs != 0) | soft_constraints.is_named
    is_eligible = ~has_hint & ~task.schema.is_categorical
    columns, remaining_count = [], MAX_HAT_FEATURES
    for j in probe.find_nominal_columns():
        value_count = len(np.unique(rows[:, j]))
        if is_eligible[j] and value_count <= remaining_count and _has_shared_values(task, fold, j):
            columns.append(j)
            remaining_count -= value_count
    return columns[:MAX_HAT_COLUMNS]


def _has_shared_values(task: TrainingTask, fold: Fold, column: int) -> bool:
    """Check that most validation values occur in training, which a split by groups may prevent."""
    training_indices = slice(None) if fold.training is None else fold.training
    validation_values = fold.validation.rows[:, column]
    shared_count = np.isin(validation_values, task.data.rows[training_indices, column]).sum()
    return bool(2 * shared_count > np.isfinite(validation_values).sum())
