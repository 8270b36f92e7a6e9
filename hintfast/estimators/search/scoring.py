"""Validation losses, temperature scaling and ensemble selection for the trials."""

from collections.abc import Sequence

import numpy as np

from hintfast.data.validation import FloatArray
from hintfast.estimators.members.task import TrainingTask
from hintfast.estimators.search.folds import Fold

INDIVIDUAL_LOSS_WEIGHT = 0.3  # of a candidate's own loss in ensemble selection
PRUNING_ENSEMBLE_SIZE, RUNNER_UP_COUNT, MAX_RUNNER_UP_LOSS_RATIO = 12, 4, 2.0
TEMPERATURE_PRIOR_ROWS, TEMPERATURE_ITERATIONS = 8, 5


class ValidationScorer:
    """Scores logits of shape (candidates, rows, outputs) on the concatenated validation rows."""

    def __init__(self, task: TrainingTask, folds: Sequence[Fold]) -> None:
        validation_sets = [fold.validation for fold in folds]
        self._loss = task.schema.loss
        self._scales_temperature = self._loss.is_classification and task.allows_temperature_scaling
        self._targets: FloatArray = np.concatenate(
            [data.targets[:, task.outputs] for data in validation_sets]
        )
        self._weights = np.concatenate(
            [data.get_weights(np.arange(len(data))) for data in validation_sets]
        )
        self._weights /= self._weights.sum()
        self._targets = self._loss.expand_targets(self._targets)
        if self._loss.is_classification:
            # Label smoothing worth one row (Platt, 1999). On separable validation rows, the most
            # overconfident candidate would otherwise have the lowest loss.
            row_count, class_count = self._targets.shape
            counts = row_count * self._targets.astype(float) + 1 / class_count
            self._targets = counts / (row_count + 1)

    def _compute_row_losses(self, logits: FloatArray) -> FloatArray:
        return self._loss.compute_row_losses(logits, self._targets)

    def _average_rows(self, values: FloatArray) -> FloatArray:
        """Average without a matrix product, whose rounding could depend on the BLAS threads."""
        return np.asarray(np.sum(values * self._weights, axis=-1))

    def compute_losses(self, logits: FloatArray) -> FloatArray:
        """Return each candidate's mean loss after temperature scaling."""
        scaled_logits = logits * self.fit_inverse_temperatures(logits)
        return self._average_rows(self._compute_row_losses(scaled_logits))

    def fit_inverse_temperatures(self, logits: FloatArray) -> FloatArray:
        """Return the factor on each candidate's logits, with shape (candidates, 1, 1).

        Long training often ranks the rows well but is overconfident. Newton's method minimizes the
        log loss plus a quadratic prior at 1 that is worth `TEMPERATURE_PRIOR_ROWS` rows.
        """
        factors, precision = np.ones(len(logits)), TEMPERATURE_PRIOR_ROWS / len(self._weights)
        output_count = logits.shape[-1]
        for _ in range(TEMPERATURE_ITERATIONS if self._scales_temperature else 0):
            probabilities = self._loss.link.apply(logits * factors[:, None, None])
            means = np.vecdot(probabilities, logits)
            target_logits = np.vecdot(logits, self._targets[:, -output_count:])
            gradients = self._average_rows(means - target_logits)
            hessians = self._average_rows(np.vecdot(probabilities, logits**2) - means**2)
            steps = (gradients + precision * (factors - 1)) / (np.maximum(hessians, 0) + precision)
            factors = np.clip(factors - steps, factors / 2, factors * 2)
        return factors[:, None, None]

    def select_ensemble(
        self, logits: FloatArray, member_count: int, rng: np.random.Generator
    ) -> list[int]:
        """Select candidates greedily with replacement (ensemble selection; Caruana et al., 2004).

        Each step draws Bayesian bootstrap weights, so that near ties are shared. A candidate's own
        loss is included, or a poor one could be selected for cancelling the others' noise.
        """
        selected: list[int] = []
        individual_losses = INDIVIDUAL_LOSS_WEIGHT * self._compute_row_losses(logits)
        for size in range(1, member_count + 1):
            mean_logits = (logits[selected].sum(axis=0) + logits) / size
            losses = self._compute_row_losses(mean_logits) + individual_losses / size
            bootstrap_weights = rng.exponential(size=losses.shape[1])
            selected.append(int(self._average_rows(losses * bootstrap_weights).argmin()))
        return selected

    def prune_candidates(self, logits: FloatArray, rng: np.random.Generator) -> list[int]:
        """Return the candidates that ensemble selection uses, and those with the lowest losses."""
        logits = logits * self.fit_inverse_temperatures(logits)
        losses = self._average_rows(self._compute_row_losses(logits))
        best = np.argsort(losses, kind="stable")[:RUNNER_UP_COUNT]
        runners_up = best[losses[best] <= MAX_RUNNER_UP_LOSS_RATIO * losses.min()]
        selected = self.select_ensemble(logits, PRUNING_ENSEMBLE_SIZE, rng)
        return sorted({*selected, *runners_up.tolist()})
