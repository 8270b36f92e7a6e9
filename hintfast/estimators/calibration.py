"""Matching a model's mean prediction to the targets' mean, or to the class frequencies."""

import numpy as np

from hintfast.data.validation import FloatArray
from hintfast.estimators.members.task import TrainingTask
from hintfast.estimators.training_data import MAX_SAMPLE_ROWS
from hintfast.models.network import ConstrainedNetwork

NEWTON_ITERATIONS = 5
TINY = 1e-30


def calibrate_intercept(
    ensemble: ConstrainedNetwork, task: TrainingTask, rng: np.random.Generator
) -> None:
    """Shift the output biases in place. No hard constraint depends on them.

    Adam damps the large gradient of a rare class or an extreme target, and the Huber loss clips
    it. Either biases the predictions away from the rare values.
    """
    data, outputs = task.data, list(task.outputs)
    sample = data.select_rows(data.sample_indices(MAX_SAMPLE_ROWS, rng))
    logits = ensemble.logits(sample.rows).reshape(len(sample), -1).astype(float)
    targets, means = sample.targets[:, outputs], data.compute_mean_targets()[outputs]
    weights = sample.get_weights(np.arange(len(sample)))[:, np.newaxis]
    fractions = weights / weights.sum()
    loss = task.schema.loss
    if loss.is_quadratic:
        shifts = _estimate_mean_residuals(targets - logits, targets, fractions, means)
    else:
        shifts = np.zeros(len(outputs))
        for _ in range(NEWTON_ITERATIONS):
            probabilities = loss.link.apply(logits + shifts)
            residuals = _estimate_mean_residuals(targets - probabilities, targets, fractions, means)
            # One pseudo-row bounds the step where all probabilities are 0 or 1.
            curvatures = np.sum(fractions * probabilities * (1 - probabilities), axis=0) + 1 / len(
                data
            )
            damping = 0.5 if loss.link.couples_outputs else 1
            shifts += damping * (residuals / curvatures).clip(-1, 1)
    ensemble.layout.get_output_biases(ensemble.member_parameters)[:] += shifts


def _estimate_mean_residuals(
    residuals: FloatArray, targets: FloatArray, fractions: FloatArray, means: FloatArray
) -> FloatArray:
    """Estimate the mean residuals of all rows from a sample, by the regression estimator.

    With heavy tails or a rare class, a sample's mean target has a large error, and so has the part
    of its mean residual that is linear in the targets. The known `means` of all targets correct
    that. A class that is absent from the sample gets a slope of 1.
    """
    sample_means = np.sum(fractions * targets, axis=0)
    variances = np.sum(fractions * (targets - sample_means) ** 2, axis=0)
    slopes = (np.sum(fractions * (targets - sample_means) * residuals, axis=0) + TINY) / (
        variances + TINY
    )
    return np.asarray(
        np.sum(fractions * residuals, axis=0) + slopes.clip(0, 1) * (means - sample_means)
    )
