"""Refitting on new rows together with synthetic rows that the model labels (generative replay)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hintfast.data.columns import ColumnSpec
from hintfast.data.validation import FloatArray
from hintfast.estimators.features.encoding import compute_mean_and_std
from hintfast.estimators.incremental.state import Model, create_training_state
from hintfast.estimators.plan import create_fit_plan
from hintfast.estimators.search.folds import (
    find_row_groups,
    make_default_folds,
    merge_duplicate_rows,
)
from hintfast.estimators.soft_symmetries import add_soft_symmetries
from hintfast.estimators.training_data import MAX_SAMPLE_ROWS, MAX_SCALED_TARGET, TrainingData
from hintfast.hints.base import Hint
from hintfast.hints.hard_constraints import derive_hard_constraints
from hintfast.models.predictor import Predictor
from hintfast.training.history import History

# Synthetic rows per earlier row. A fit regularizes less as the row count grows, so with many more
# it would reproduce the teacher's noise and overfit the new rows.
OVERSAMPLING = 4
MAX_REPLAY_ROWS, MIN_REPLAY_ROWS, MAX_REPLAY_CELLS = 20_000, 2000, 1 << 22
ROWS_PER_CATEGORY = 10  # raises the limit for a column of very many categories


@dataclass(frozen=True, eq=False)
class FitSettings:
    """The estimator's parameters. `orbits` are the sets of columns that symmetries exchange."""

    hints: Mapping[str, Hint]
    hard_constraint_names: tuple[str, ...]
    orbits: Sequence[Sequence[int]]
    effort: float
    schedule: Any
    n_jobs: int | None
    progress: bool

    def get_soft_constraints(self) -> dict[str, Hint]:
        return {
            name: hint
            for name, hint in self.hints.items()
            if name not in self.hard_constraint_names
        }


def compute_logits(predictor: Predictor, rows: FloatArray) -> FloatArray:
    """Return the logits with shape (n, outputs). They are 0 for a constant target."""
    logits = np.empty((len(rows), len(predictor.center)))
    for each in predictor.networks:
        logits[:, each.outputs] = predictor.unknown_mixtures.compute_logits(each.network, rows)
    return np.where(predictor.scale == 0, 0, logits)


def refit_with_replay(
    teacher: Model,
    data: TrainingData,
    columns: Sequence[ColumnSpec],
    settings: FitSettings,
    rng: np.random.Generator,
) -> tuple[Model, History]:
    """Fit a new model to `data`, whose rows `columns` has encoded, and to the teacher's outputs."""
    replay = _append_synthetic_rows(teacher, data, rng)
    merged = merge_duplicate_rows(replay)[0]
    predictor = replace(
        teacher.predictor,
        columns=tuple(replace(column, category_weights=None) for column in columns),
    )
    predictor, history = _fit_predictor(predictor, merged, settings, rng)
    totals = teacher.state.totals.add_data(data)
    state = create_training_state(replay, totals.weight_unit, len(merged))
    totals = replace(state.totals, squared_weight=totals.squared_weight)
    return Model(predictor, replace(state, totals=totals)), history


def _append_synthetic_rows(
    teacher: Model, data: TrainingData, rng: np.random.Generator
) -> TrainingData:
    """Return the active rows, followed by synthetic ones that carry the teacher's weight."""
    (predictor, state), active = teacher, data.get_active_indices()
    weights, totals = data.get_weights(active), state.totals
    limit = max(
        np.clip(MAX_REPLAY_CELLS // len(predictor.columns), MIN_REPLAY_ROWS, MAX_REPLAY_ROWS),
        ROWS_PER_CATEGORY * max(len(column.categories or ()) for column in predictor.columns),
    )
    row_count = round(min(OVERSAMPLING * totals.weight / totals.row_weight, limit))
    rows = state.summary.draw_rows(row_count, predictor.columns, rng)
    targets = predictor.link.apply(compute_logits(predictor, rows))
    return TrainingData(
        np.concatenate([data.rows[active], rows]),
        np.concatenate([data.targets[active], targets], dtype=np.float32),
        np.concatenate([weights, np.full(row_count, totals.weight / row_count)]),
    )


def _fit_predictor(
    predictor: Predictor, data: TrainingData, settings: FitSettings, rng: np.random.Generator
) -> tuple[Predictor, History]:
    """Fit anew to `data`, whose targets are on the scale of `predictor`."""
    schema = predictor.create_schema()
    schema.training_rows, schema.active_indices = data.rows, data.active_indices
    old_scale, scale = schema.scale, predictor.scale.copy()
    schema.center, schema.scale = np.zeros_like(schema.center), np.ones_like(schema.scale)
    constraints = derive_hard_constraints(settings.hints, schema)
    if settings.schedule is None:
        constraints = add_soft_symmetries(constraints, settings.hints, schema)
    weights, targets = data.get_weights(np.arange(len(data.rows))), data.targets.copy()
    for each in constraints.output_constraints if predictor.link.is_identity else ():
        for k in each.outputs:
            mean, std = compute_mean_and_std(targets[:, k], weights, each.is_odd)
            standardized = (targets[:, k].astype(np.float64) - mean) / (std or 1)
            targets[:, k] = standardized.clip(-MAX_SCALED_TARGET, MAX_SCALED_TARGET)
            schema.center[k] = predictor.center[k] + old_scale[k] * mean
            schema.scale[k] = old_scale[k] * (std or 1)
            scale[k] = schema.scale[k] if std else scale[k]
    data = replace(data, targets=targets, weights=weights / weights.max())
    groups = find_row_groups(data, schema.is_categorical)
    plan = create_fit_plan(
        data,
        schema,
        settings.hints,
        constraints,
        rng,
        sample=data.sample_indices(MAX_SAMPLE_ROWS, rng),
        folds=make_default_folds(data, schema.loss, rng, groups),
        groups=groups,
        effort=settings.effort,
        schedule=settings.schedule,
    )
    template = replace(predictor, center=schema.center, scale=scale)
    return plan.train_predictor(template, rng, settings.n_jobs, settings.progress)
