"""One `partial_fit` call: a linear update, and a refit each time the total weight has doubled."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hintfast.data.columns import UNKNOWN_CODE, ColumnSpec
from hintfast.data.validation import FloatArray
from hintfast.estimators.blas import limit_blas_threads
from hintfast.estimators.categories import MAX_ONE_HOT_CATEGORIES, MAX_UNVALIDATED_CATEGORIES
from hintfast.estimators.incremental.linear_update import (
    compute_log_frequencies,
    estimate_dispersion,
    get_posterior_predictor,
    get_trained_predictor,
    update_linear_weights,
)
from hintfast.estimators.incremental.replay import FitSettings, compute_logits, refit_with_replay
from hintfast.estimators.incremental.soft_constraints import restore_soft_constraints
from hintfast.estimators.incremental.state import (
    Model,
    Totals,
    TrainingState,
    deserialize_state,
    serialize_state,
)
from hintfast.estimators.incremental.version_1 import infer_model_state
from hintfast.estimators.training_data import EXAMPLES_NAME, TrainingData
from hintfast.models.predictor import Predictor
from hintfast.objectives.losses import Loss
from hintfast.training.history import History
from hintfast.training.progress import open_progress_bar

REFIT_GROWTH = 2  # of the total weight, between two refits
DOMINANT_GROWTH = 3  # a call that multiplies the total weight by this refits without validation
CLASS_GROWTH = 2  # so does a class's frequency that grows by this factor
MIN_RELIABLE_ROWS = 50  # and so does a scheduled refit of a model of fewer effective rows
# A column's range has shifted if the weight outside it exceeds all of these: a fraction of its
# present values' weight, a fraction of the total weight, and a number of rows.
OUTSIDE_PRESENT_FRACTION, OUTSIDE_TOTAL_FRACTION, OUTSIDE_ROWS = 0.15, 0.02, 5
VALIDATION_FRACTION, MIN_VALIDATION_ROWS, MAX_VALIDATION_ROWS = 0.2, 20, 4000
COMPARISON_ROWS = 2000
DRIFT_DEGREES_OF_FREEDOM = 30
MAX_HISTORY_ROWS = 4096
MAX_WEIGHT_RATIO = 1e100


def update_predictor(
    predictor: Predictor,
    data: TrainingData,
    columns: Sequence[ColumnSpec],
    max_weight: float,
    settings: FitSettings,
    has_new_hints: bool,
) -> tuple[Predictor, History]:
    """Return a new predictor that has also learned from `data`.

    The rows are encoded by `columns`, which may have more categories than the predictor's, and
    their weights are multiples of `max_weight`. The random numbers depend on the weights of the
    networks alone, so a loaded model continues like the saved one.
    """
    rng = np.random.default_rng(
        [zlib.crc32(part.network.parameters) for part in predictor.networks]
    )
    with limit_blas_threads():
        if predictor.training_state is None:
            model = infer_model_state(predictor, rng)
        else:
            state = deserialize_state(predictor.training_state, len(predictor.networks))
            model = Model(predictor, state)
        ratio = max_weight / model.state.totals.weight_unit
        ratio = min(max(ratio, 1 / MAX_WEIGHT_RATIO), MAX_WEIGHT_RATIO)
        data = replace(data, weights=ratio * data.get_weights(np.arange(len(data.rows))))
        update = _Update(model, tuple(columns), settings, rng)
        updated, history = update.learn_rows(data, has_new_hints)
        predictor, state = restore_soft_constraints(model, updated, settings, rng)
    return replace(predictor, training_state=serialize_state(state)), history


@dataclass(frozen=True, eq=False)
class _Update:
    """Chooses between a linear update and a refit of `model`."""

    model: Model
    columns: tuple[ColumnSpec, ...]
    settings: FitSettings
    rng: np.random.Generator

    @property
    def _is_reliable(self) -> bool:
        totals = self.model.state.totals
        return totals.weight >= MIN_RELIABLE_ROWS * totals.row_weight

    def _find_observed_columns(self) -> list[bool]:
        """Mark the columns of which the model has seen enough values to estimate their effect."""
        state = self.model.state
        present = state.summary.compute_outside_weights()[1]
        return list(present >= MIN_RELIABLE_ROWS * state.totals.row_weight)

    def learn_rows(self, data: TrainingData, has_new_hints: bool) -> tuple[Model, History]:
        """Return the updated model, and the history of the step or of the refit."""
        old = self.model.state.totals
        weight = (new := old.add_data(data)).weight
        is_due = weight >= REFIT_GROWTH * old.refit_weight
        specs = self.model.predictor.columns, self.columns, self._find_observed_columns()
        if (
            has_new_hints
            or _varies_constant_target(self.model.predictor, data)
            or _has_class_grown(new, self.model.predictor.loss)
            or weight >= DOMINANT_GROWTH * old.weight
            or (is_due and not self._is_reliable)
            or any(map(_needs_other_encoding, *specs, strict=True))
        ):
            return self._refit(data)
        training, validation = _split_rows(data, self.rng) if is_due else (data, None)
        best, history = self._update_linearly(self.model, training), self._measure_history(data)
        if _has_range_shifted(best.state, self.columns) and self._is_reliable:
            return self._refit(data)
        if is_due:
            refitted, refit_history = self._refit(training)
            if self._is_refit_better(best, refitted, validation):
                best, history = refitted, refit_history
            if validation is not None:
                best = self._update_linearly(best, validation)
            totals = replace(best.state.totals, refit_weight=weight)
            best = Model(best.predictor, replace(best.state, totals=totals))
        return best, history

    def _refit(self, data: TrainingData) -> tuple[Model, History]:
        teacher = Model(get_posterior_predictor(self.model), self.model.state)
        specs = self.model.predictor.columns, self.columns, self._find_observed_columns()
        columns = tuple(map(_select_refit_spec, *specs, strict=True))
        data = _mask_unstored_codes(data, self.columns, columns)
        return refit_with_replay(teacher, data, columns, self.settings, self.rng)

    def _update_linearly(self, model: Model, data: TrainingData) -> Model:
        columns = list(map(_merge_specs, model.predictor.columns, self.columns, strict=True))
        data = _mask_unstored_codes(data, self.columns, columns)
        with open_progress_bar(self.settings.progress, 1) as advance:
            model = update_linear_weights(model, data, columns, self.settings.orbits, self.rng)
            advance(1)
        return model

    def _is_refit_better(
        self, updated: Model, refitted: Model, validation: TrainingData | None
    ) -> bool:
        """Decide by the validation loss if it differs by a standard error, and else by the drift.

        The drift is the distance between the two models. It is harmless if it is below the error
        that the model still had: the change since the last fit, plus the sampling variance of
        `DRIFT_DEGREES_OF_FREEDOM` parameters.
        """
        first, second = updated.predictor, refitted.predictor
        if validation is not None:
            weights = validation.get_weights(np.arange(len(validation)))
            losses = [self._compute_losses(candidate, validation) for candidate in (first, second)]
            gains = losses[0] - losses[1]
            gain = np.average(gains, weights=weights)
            if abs(gain) * weights.sum() > np.linalg.norm(weights * (gains - gain)):
                return bool(gain > 0)
        rows = updated.state.summary.draw_rows(COMPARISON_ROWS, first.columns, self.rng)
        predictors = get_posterior_predictor(updated), get_trained_predictor(updated)
        target, *others = (
            self._compute_logits(predictor, rows) for predictor in (*predictors, second)
        )
        change, drift = (first.loss.compute_divergence(target, logits) for logits in others)
        totals = updated.state.totals
        variance = estimate_dispersion(updated).mean() * totals.row_weight / totals.weight
        return bool(drift < change + DRIFT_DEGREES_OF_FREEDOM * variance)

    def _compute_logits(self, predictor: Predictor, rows: FloatArray) -> FloatArray:
        """Return logits on the scale of the targets, which a refit may have restandardized."""
        schema, logits = self.model.predictor.create_schema(), compute_logits(predictor, rows)
        offset = (predictor.center - schema.center) / schema.scale
        return offset + predictor.scale / schema.scale * logits

    def _compute_losses(self, predictor: Predictor, data: TrainingData) -> FloatArray:
        """Return each row's mean squared error or log loss."""
        data = _mask_unstored_codes(data, self.columns, predictor.columns)
        logits, targets = self._compute_logits(predictor, data.rows), data.targets
        loss = predictor.loss
        losses = loss.compute_row_losses(logits, loss.expand_targets(targets))
        return losses if loss.is_classification else losses / targets.shape[1]

    def _measure_history(self, data: TrainingData) -> History:
        """Record one step, with the error on the new rows before it, in the units of y."""
        sample = data.select_rows(data.get_active_indices()[:: len(data) // MAX_HISTORY_ROWS + 1])
        predictor, names = self.model.predictor, self.settings.get_soft_constraints()
        loss = np.average(self._compute_losses(predictor, sample), weights=sample.weights)
        with np.errstate(over="ignore", invalid="ignore"):
            errors = {EXAMPLES_NAME: np.full(1, loss * np.mean(predictor.scale**2), np.float64)}
        errors |= {name: np.full(1, np.nan) for name in names}
        visits = {name: np.array([name == EXAMPLES_NAME], np.int64) for name in errors}
        return History(np.ones(1, np.int64), errors, visits)


def _varies_constant_target(predictor: Predictor, data: TrainingData) -> bool:
    """Check for a new value of a target that the predictor holds constant through a scale of 0."""
    return bool(data.targets[:, predictor.scale == 0][data.get_active_indices()].any())


def _has_class_grown(totals: Totals, loss: Loss) -> bool:
    """Check for a class whose frequency has grown by `CLASS_GROWTH` since the last fit."""
    at_fit = replace(totals, target_sums=totals.fit_target_means * totals.weight)
    changes = compute_log_frequencies(totals, loss) - compute_log_frequencies(at_fit, loss)
    return bool((changes > np.log(CLASS_GROWTH)).any())


def _has_range_shifted(state: TrainingState, columns: Sequence[ColumnSpec]) -> bool:
    """Check for a numeric or ordered column that the features no longer cover."""
    outside, present = state.summary.compute_outside_weights()
    totals = state.totals
    minimum = max(OUTSIDE_TOTAL_FRACTION * totals.weight, OUTSIDE_ROWS * totals.row_weight)
    shifted = np.flatnonzero(outside > np.maximum(OUTSIDE_PRESENT_FRACTION * present, minimum))
    return any(columns[j].categories is None or columns[j].ordered for j in shifted.tolist())


def _needs_other_encoding(old: ColumnSpec, new: ColumnSpec, is_observed: bool) -> bool:
    """Check whether a column's new spec needs a refit now, rather than further features."""
    if old is new:
        return False
    if old.categories is None:
        return new.categories is not None
    old_count, new_count = len(old.categories), len(new.categories or ())
    if not old_count:  # a column that a fit has dropped waits for the next scheduled refit
        return bool(new_count) and not is_observed
    limits = MAX_UNVALIDATED_CATEGORIES, MAX_ONE_HOT_CATEGORIES
    return any(old_count <= limit < new_count for limit in limits)


def _merge_specs(stored: ColumnSpec, new: ColumnSpec) -> ColumnSpec:
    """Return the spec for a linear update, which cannot start to store a column's categories."""
    if stored.categories is None:
        return new
    if not stored.categories or len(stored.categories) == len(new.categories or ()):
        return stored
    return new


def _select_refit_spec(old: ColumnSpec, new: ColumnSpec, is_observed: bool) -> ColumnSpec:
    """Keep a dropped column dropped if this call has too few categories for a fit to validate."""
    is_dropped = is_observed and old.categories == ()
    return old if is_dropped and len(new.categories or ()) <= MAX_UNVALIDATED_CATEGORIES else new


def _mask_unstored_codes(
    data: TrainingData, columns: Sequence[ColumnSpec], stored: Sequence[ColumnSpec]
) -> TrainingData:
    """Return the data with `UNKNOWN_CODE` for the categories of `columns` that `stored` lacks."""
    rows = data.rows
    for j, (column, stored_column) in enumerate(zip(columns, stored, strict=True)):
        if (count := len(stored_column.categories or ())) < len(column.categories or ()):
            rows = rows.copy() if rows is data.rows else rows
            rows[rows[:, j] > count - 1 if count else ~np.isnan(rows[:, j]), j] = UNKNOWN_CODE
    return replace(data, rows=rows)


def _split_rows(
    data: TrainingData, rng: np.random.Generator
) -> tuple[TrainingData, TrainingData | None]:
    """Hold out validation rows, if there are enough."""
    count = min(int(VALIDATION_FRACTION * len(data)), MAX_VALIDATION_ROWS)
    if count < MIN_VALIDATION_ROWS:
        return data, None
    indices = data.sample_indices(count, rng)
    weights = data.get_weights(np.arange(len(data.rows)))
    weights[indices] = 0
    training = replace(data, weights=weights, active_indices=np.flatnonzero(weights))
    return training, data.select_rows(indices)
