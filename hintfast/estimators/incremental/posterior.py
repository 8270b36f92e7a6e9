"""Recursive Bayesian estimation of the coefficients of an `OutputBasis`.

For each output, the rows seen so far contribute the loss d'Gd / 2 - b'd, where d is the distance
of the coefficients from a prior mean. This is exact for the squared loss and a Laplace
approximation for the log loss. Synthetic rows represent the rows that preceded the prior mean.
A ridge penalty on d, chosen by marginal likelihood, limits overfitting.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, eigh, solve_triangular
from scipy.linalg.lapack import dtrtri
from scipy.optimize import nnls

from hintfast.data.validation import FloatArray, IndexArray
from hintfast.estimators.members.output_basis import OutputBasis
from hintfast.objectives.losses import Loss

RIDGE_GRID = 10.0 ** np.arange(1, -6.1, -0.25)  # per unit of total weight
RIDGE_LOG_PRIOR = -0.15 * np.arange(len(RIDGE_GRID))
RIDGE_SELECTION_GROWTH = 1.5  # of the real rows' weight, between two selections
RIDGE_SELECTION_STEPS = 0, 2  # of Newton's method
GROUP_ITERATIONS, GROUP_DAMPING = 4, 0.5
MAX_NEWTON_STEPS, LOGIT_TOLERANCE, MAX_LOGIT_STEP = 20, 0.25, 4.0


class Batch(NamedTuple):
    """Rows' basis functions (n, D), logits at `Posterior.mean`, targets (n, outputs), weights."""

    design: FloatArray
    logits: FloatArray
    targets: FloatArray
    weights: FloatArray


@dataclass(frozen=True, eq=False)
class Posterior:
    """The state of the estimation, for K outputs and D basis functions.

    Attributes
    ----------
    prior_mean, mean : arrays of shape (K, D)
    precision, information : arrays of shapes (K, D, D) and (K, D)
        G and b, without the ridge penalty.
    squared_residuals : array of shape (K,)
        The weighted sum of squares at `prior_mean`, for the squared loss.
    ridge : array of shape (K, D)
        The penalty per unit of total weight.
    prior_weight, row_weight, squared_row_weight : float
        The weight of the synthetic rows, and the sums of the real rows' weights and their squares.
    selection_weight : float
        `row_weight` when `ridge` was last selected.
    """

    prior_mean: FloatArray
    mean: FloatArray
    precision: FloatArray
    information: FloatArray
    squared_residuals: FloatArray
    ridge: FloatArray
    prior_weight: float
    row_weight: float = 0.0
    squared_row_weight: float = 0.0
    selection_weight: float = 0.0

    def estimate_dispersion(self, loss: Loss) -> FloatArray:
        """Return each output's noise variance for the squared loss, and 1 for the log loss."""
        if not loss.is_quadratic:
            return np.ones(len(self.mean))
        explained = np.vecdot(self.information, self.mean - self.prior_mean)
        return np.asarray(np.maximum((self.squared_residuals - explained) / self.row_weight, 1e-12))


def create_posterior(mean: FloatArray, prior_weight: float) -> Posterior:
    """Return the posterior of no rows. Its first update must include synthetic rows."""
    output_count, size = mean.shape
    precision, information = np.zeros((output_count, size, size)), np.zeros_like(mean)
    ridge = np.full_like(mean, RIDGE_GRID[0])
    return Posterior(
        mean, mean, precision, information, np.zeros(output_count), ridge, prior_weight
    )


def discount_precision(posterior: Posterior, fraction: float) -> Posterior:
    """Remove a fraction of G while keeping the loss's gradient at the mean.

    Synthetic rows must then replace that fraction, with the curvature at the present mean.
    """
    gradient_shift = np.matvec(posterior.precision, posterior.mean - posterior.prior_mean)
    return replace(
        posterior,
        precision=(1 - fraction) * posterior.precision,
        information=posterior.information - fraction * gradient_shift,
    )


def update_posterior(
    posterior: Posterior, real: Batch, synthetic: Batch | None, basis: OutputBasis, loss: Loss
) -> Posterior:
    """Add rows by damped Newton steps, keeping the coefficients to the signs of `basis`."""
    batches = [real] if synthetic is None else [real, synthetic]
    residuals = real.targets - real.logits + real.design @ (posterior.mean - posterior.prior_mean).T
    start = replace(
        posterior,
        squared_residuals=posterior.squared_residuals + real.weights @ residuals**2,
        row_weight=posterior.row_weight + float(real.weights.sum()),
        squared_row_weight=posterior.squared_row_weight + real.weights @ real.weights,
    )
    selects_ridge = start.row_weight >= RIDGE_SELECTION_GROWTH * start.selection_weight
    if selects_ridge:
        start = replace(start, selection_weight=start.row_weight)
    mean = start.mean
    for iteration in range(MAX_NEWTON_STEPS):
        result = _add_quadratic_loss(start, batches, mean, loss)
        if selects_ridge and iteration in RIDGE_SELECTION_STEPS:
            start = replace(start, ridge=_select_ridge(result, basis.groups, loss))
        step = _solve_mean(result, start.ridge, basis.signs) - mean
        change = max(np.abs(batch.design @ step.T).max() for batch in batches)
        if loss.is_quadratic or change < LOGIT_TOLERANCE:
            return replace(result, mean=mean + step, ridge=start.ridge)
        mean = mean + step * min(1, MAX_LOGIT_STEP / change)
    return replace(result, mean=mean, ridge=start.ridge)


def _add_quadratic_loss(
    posterior: Posterior, batches: Sequence[Batch], mean: FloatArray, loss: Loss
) -> Posterior:
    """Add the second-order expansion of the batches' loss at `mean`. The first batch is real."""
    precision, information = posterior.precision.copy(), posterior.information.copy()
    output_count = len(mean)
    for index, (design, logits, targets, weights) in enumerate(batches):
        predictions = loss.link.apply(logits + design @ (mean - posterior.mean).T)
        curvatures = loss.compute_curvatures(predictions)
        if not loss.is_quadratic and index == 0:
            # Averaging with the empirical Fisher information keeps the expectation, and limits
            # the influence of a real row whose class had a very low probability.
            curvatures = (curvatures + (targets - predictions) ** 2) / 2
        if loss.link.couples_outputs:  # the diagonal blocks understate the curvature so much
            curvatures *= output_count / (output_count - 1)
        shifts = design @ (mean - posterior.prior_mean).T
        information += ((targets - predictions + curvatures * shifts).T * weights) @ design
        for k in range(1 if loss.is_quadratic else output_count):
            weighted = design * np.sqrt(weights * curvatures[:, k])[:, np.newaxis]
            precision[slice(None) if loss.is_quadratic else k] += np.dot(weighted.T, weighted)
    return replace(posterior, precision=precision, information=information)


def _select_ridge(posterior: Posterior, groups: IndexArray, loss: Loss) -> FloatArray:
    """Maximize the marginal likelihood of the real rows (MacKay, 1992) for each output.

    The synthetic rows' part of G is taken to be proportional to their weight. A grid search finds
    one penalty for all coefficients, and a few damped fixed-point steps adapt it to each group.
    """
    total_weight = posterior.prior_weight + posterior.row_weight
    prior_fraction = posterior.prior_weight / total_weight
    ridge = np.empty_like(posterior.ridge)
    for k, information in enumerate(posterior.information):
        precision = posterior.precision[k]
        penalty, dispersion = _search_ridge_grid(posterior, k, loss)
        penalties = np.full(len(precision), penalty)
        for _ in range(GROUP_ITERATIONS):
            root = _invert_cholesky_factor(precision + np.diag(penalties))
            prior_root = _invert_cholesky_factor(prior_fraction * precision + np.diag(penalties))
            # The two sums are equal where the marginal likelihood is stationary.
            expected = np.bincount(groups, penalties * np.sum(prior_root**2 - root**2, axis=1))
            observed = np.bincount(groups, penalties * (root @ (information @ root)) ** 2)
            ratios = (expected + GROUP_DAMPING) / (observed / dispersion + GROUP_DAMPING)
            penalties = (penalties * ratios[groups]).clip(*total_weight * RIDGE_GRID[[-1, 0]])
        ridge[k] = penalties / total_weight
    return ridge


def _search_ridge_grid(posterior: Posterior, output: int, loss: Loss) -> tuple[float, float]:
    """Return the best common penalty, and the noise variance times the weight of a row."""
    total_weight = posterior.prior_weight + posterior.row_weight
    dispersions = np.full(len(RIDGE_GRID), posterior.squared_row_weight / posterior.row_weight)
    penalties = total_weight * RIDGE_GRID[:, np.newaxis]
    eigenvalues, eigenvectors = eigh(posterior.precision[output], driver="evd")
    eigenvalues = np.maximum(eigenvalues, 0)
    projections = posterior.information[output] @ eigenvectors
    gains = np.sum(projections**2 / (eigenvalues + penalties), axis=1)
    prior_eigenvalues = eigenvalues * posterior.prior_weight / total_weight
    scores = -np.log((eigenvalues + penalties) / (prior_eigenvalues + penalties)).sum(axis=1)
    if loss.is_quadratic:  # the noise variance is profiled out
        squares = max(posterior.squared_residuals[output], 1e-100 * posterior.row_weight)
        variances = np.maximum(squares - gains, 1e-12 * squares) / posterior.row_weight
        scores -= posterior.row_weight / dispersions * np.log(variances)
        dispersions *= variances
    else:
        scores += gains / dispersions
    best = np.argmax(scores / 2 + RIDGE_LOG_PRIOR)
    return penalties[best, 0], dispersions[best]


def _invert_cholesky_factor(matrix: FloatArray) -> FloatArray:
    """Return the upper triangular R for which R R' is the inverse of `matrix`."""
    return np.asarray(dtrtri(cholesky(matrix.T, overwrite_a=True, check_finite=False))[0])


def _solve_mean(posterior: Posterior, ridge: FloatArray, signs: FloatArray) -> FloatArray:
    """Minimize the penalized quadratic loss subject to ``signs * mean >= 0``.

    With the constrained coefficients ordered last, the trailing block of the Cholesky factor
    defines a non-negative least squares problem in them alone.
    """
    order, free_count = np.argsort(signs != 0, kind="stable"), np.count_nonzero(signs == 0)
    constrained, total_weight = order[free_count:], posterior.prior_weight + posterior.row_weight
    mean = posterior.prior_mean.copy()
    for k, precision in enumerate(posterior.precision):
        matrix = precision[order][:, order] if len(constrained) else precision.copy()
        is_intercept = order == 0
        penalties = np.where(is_intercept, RIDGE_GRID[-1], ridge[k, order])
        matrix.flat[:: len(order) + 1] += total_weight * penalties
        factor = cholesky(matrix.T, overwrite_a=True, check_finite=False)
        step = cho_solve((factor, False), posterior.information[k, order], check_finite=False)
        solution = mean[k, order] + step
        magnitudes = solution[free_count:] * signs[constrained]
        if (magnitudes < 0).any():
            block = factor[free_count:, free_count:] * signs[constrained]
            feasible = nnls(block, block @ magnitudes, maxiter=100 * len(block))[0]
            residual = np.append(np.zeros(free_count), block @ (feasible - magnitudes))
            solution += solve_triangular(factor, residual, check_finite=False)
            solution[free_count:] = feasible * signs[constrained]
        mean[k, order] = solution
    return mean
