"""The smallest change of a model's output weights that satisfies a set of cutting planes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve, cholesky, solve_triangular

from hintfast.data.validation import FloatArray
from hintfast.estimators.members.output_basis import OutputBasis, select_basis_indices
from hintfast.estimators.projection.cuts import Cuts
from hintfast.models.predictor import OutputNetwork, Predictor

# The objective is the mean squared change of the logits on the training rows, plus these terms.
# They are multiples of the training error, so that a precise model keeps its precision.
RIDGE, DOMAIN_WEIGHT, MAX_DOMAIN_WEIGHT = 1e-3, 100, 1
MIN_ERROR = 1e-5  # lower bound on that training error
PENALTY, MAX_PENALTY = 1, 0.02  # per squared tolerance by which a cut is violated
PENALTY_DIVISOR, MAX_PENALTY_REDUCTIONS = 3, 20

MIN_CURVATURE = 0.01  # added to the log loss's p (1 - p)
MAX_LOGIT_STEP = 1.0  # the trust region of a link's linearization
MAX_KEPT_CUTS = 800
SIGN_ROW_NORM = 1e3  # makes the sign constraints far stiffer than the cuts
MAX_NEWTON_STEPS, LINE_SEARCH_BISECTIONS = 40, 20


@dataclass(frozen=True, eq=False)
class ReferenceRows:
    """The rows on which a change of the model is measured.

    Attributes
    ----------
    rows, weights : array
        Training rows, and their weights, which sum to 1.
    domain_points : array
        Points throughout the hints' domain. Penalizing the change there keeps it local.
    mean_squared_error : float
        Of the model on `rows`: in standardized units, or of the probabilities.
    """

    rows: FloatArray
    weights: FloatArray
    domain_points: FloatArray
    mean_squared_error: float

    def add_rows(self, rows: FloatArray) -> ReferenceRows:
        """Add the rows of an `Examples` hint, which together weigh as much as the training rows."""
        weights = np.append(self.weights, np.full(len(rows), 1 / len(rows)))
        return replace(self, rows=np.vstack([self.rows, rows]), weights=weights)


class _WhitenedBasis:
    """One network's output basis, transformed so that the objective is a squared norm."""

    def __init__(self, part: OutputNetwork, reference: ReferenceRows, weights: FloatArray) -> None:
        self.outputs = part.outputs
        self._basis = OutputBasis(part.network, select_basis_indices(part.network))
        self._coefficients = self._basis.get_coefficients()
        self.variable_count = self._coefficients.size
        error = max(reference.mean_squared_error, MIN_ERROR)
        design = self._basis.compute_design(reference.rows) * np.sqrt(weights)[:, np.newaxis]
        self._data_gram = design.T @ design
        design = self._basis.compute_design(reference.domain_points)
        domain_weight = min(DOMAIN_WEIGHT * error, MAX_DOMAIN_WEIGHT) * weights.sum()
        metric = self._data_gram + design.T @ design * (domain_weight / len(design))
        identity = np.eye(len(metric))
        metric += identity * (RIDGE * error + 1e-12 * metric.diagonal().max())
        self._whitening: FloatArray = solve_triangular(cholesky(metric), identity)

    def compute_design(self, points: FloatArray) -> FloatArray:
        """Evaluate the whitened basis functions along the last axis of `points`."""
        design = self._basis.compute_design(points.reshape(-1, points.shape[-1]))
        return np.asarray(design @ self._whitening).reshape(*points.shape[:-1], -1)

    def create_sign_constraints(self) -> tuple[FloatArray, FloatArray]:
        """Return A and b such that ``A @ variables + b <= 0`` keeps the coefficients' signs."""
        is_signed = self._basis.signs != 0
        rows = self._whitening[is_signed]
        scales = -SIGN_ROW_NORM * self._basis.signs[is_signed] / np.linalg.norm(rows, axis=1)
        matrix = np.kron(np.eye(len(self.outputs)), scales[:, np.newaxis] * rows)
        return matrix, np.ravel(scales * self._coefficients[:, is_signed])

    def _compute_changes(self, variables: FloatArray) -> FloatArray:
        return np.asarray(variables.reshape(len(self.outputs), -1) @ self._whitening.T)

    def compute_squared_change(self, variables: FloatArray) -> float:
        """Return the weighted mean squared change of the logits on the reference rows."""
        changes = self._compute_changes(variables)
        return float(np.sum(changes @ self._data_gram * changes))

    def create_network(self, variables: FloatArray) -> OutputNetwork:
        coefficients = self._coefficients + self._compute_changes(variables)
        coefficients[coefficients * self._basis.signs < 0] = 0
        return OutputNetwork(self._basis.create_network(coefficients), self.outputs)


class CuttingPlaneProgram:
    """Minimizes the change of the logits, subject to cuts and to the weights' sign constraints.

    The logits are linear in the output weights, so this is a quadratic program. Each constraint
    has a quadratic penalty, which keeps the program feasible. A link is linearized at the latest
    solution.

    Attributes
    ----------
    predictor : Predictor
        The latest solution.
    squared_change : float
        Its mean squared change from the initial predictor on the reference rows.
    required_squared_change : float
        The same before the penalty was reduced to limit the change.
    max_excess : float
        The most by which a cut's violation exceeds the target.
    """

    def __init__(self, predictor: Predictor, reference: ReferenceRows) -> None:
        self.predictor = predictor
        self.squared_change = self.required_squared_change = self.max_excess = 0.0
        self._penalty = min(PENALTY * max(reference.mean_squared_error, MIN_ERROR), MAX_PENALTY)
        weights = reference.weights
        if not predictor.loss.is_quadratic:
            curvatures = predictor.loss.compute_curvatures(
                predictor.compute_outputs(reference.rows)
            )
            weights = weights * (np.mean(curvatures, 1) + MIN_CURVATURE)
        self._bases = [_WhitenedBasis(part, reference, weights) for part in predictor.networks]
        *self._split_indices, count = np.cumsum([basis.variable_count for basis in self._bases])
        self._variables = np.zeros(count)
        matrices, offsets = zip(*(b.create_sign_constraints() for b in self._bases), strict=True)
        self._sign_matrix, self._sign_offsets = block_diag(*matrices), np.concatenate(offsets)
        # With each set of cuts, each network's design matrix at its points.
        self._cuts: list[tuple[Cuts, list[FloatArray]]] = []

    def add_cuts(self, cuts: Cuts) -> None:
        self._cuts.append((cuts, [basis.compute_design(cuts.points) for basis in self._bases]))

    def solve(self, target_violation: float, max_squared_change: float) -> None:
        """Update the attributes. The penalty is reduced until the change is within its limit."""
        jacobian, offsets = self._linearize_cuts(target_violation)
        matrix = np.vstack([jacobian, self._sign_matrix])
        all_offsets = np.append(offsets, self._sign_offsets)
        scales = np.ones(len(matrix))
        for reduction in range(MAX_PENALTY_REDUCTIONS):
            scales[: len(offsets)] = (self._penalty / PENALTY_DIVISOR**reduction) ** 0.5
            self._variables = minimize_squared_hinge(
                matrix * scales[:, np.newaxis], all_offsets * scales, self._variables
            )
            parts = list(
                zip(self._bases, np.split(self._variables, self._split_indices), strict=True)
            )
            self.squared_change = sum(basis.compute_squared_change(part) for basis, part in parts)
            if not reduction:
                self.required_squared_change = self.squared_change
            if self.squared_change <= max_squared_change:
                break
        networks = tuple(basis.create_network(part) for basis, part in parts)
        self.predictor = replace(self.predictor, networks=networks)
        excesses = jacobian @ self._variables + offsets
        self.max_excess = float(excesses.max())
        self._prune_cuts(excesses)

    def _linearize_cuts(self, target_violation: float) -> tuple[FloatArray, FloatArray]:
        """Return A and b such that the cuts exceed the target by ``A @ variables + b``."""
        predictor, jacobians, excesses = self.predictor, [], []
        for cuts, designs in self._cuts:
            outputs = predictor.compute_outputs(cuts.points.reshape(-1, cuts.points.shape[2]))
            outputs = outputs.reshape(cuts.gradients.shape)
            terms = cuts.gradients * outputs
            excess = cuts.offsets + terms.sum(axis=(1, 2)) - target_violation
            gradients = predictor.link.backpropagate(outputs, cuts.gradients * predictor.scale)
            if not predictor.link.is_identity:
                excess = np.minimum(excess, MAX_LOGIT_STEP * np.abs(gradients).sum(axis=(1, 2)))
            blocks = [
                np.einsum("cpk,cpd->ckd", gradients[..., basis.outputs], design)
                for basis, design in zip(self._bases, designs, strict=True)
            ]
            jacobians.append(np.hstack([block.reshape(len(block), -1) for block in blocks]))
            excesses.append(excess)
        jacobian = np.vstack(jacobians)
        return jacobian, np.concatenate(excesses) - jacobian @ self._variables

    def _prune_cuts(self, excesses: FloatArray) -> None:
        """Keep the `MAX_KEPT_CUTS` cuts that are most violated or closest to being active."""
        is_kept = np.zeros(len(excesses), bool)
        is_kept[np.argsort(-excesses, kind="stable")[:MAX_KEPT_CUTS]] = True
        ends = np.cumsum([len(cuts.offsets) for cuts, _ in self._cuts])
        self._cuts = [
            (cuts.select_examples(mask), [design[mask] for design in designs])
            for (cuts, designs), mask in zip(self._cuts, np.split(is_kept, ends[:-1]), strict=True)
            if mask.any()
        ]


def minimize_squared_hinge(
    matrix: FloatArray, offsets: FloatArray, start: FloatArray
) -> FloatArray:
    """Minimize ``|u|^2 + |max(matrix @ u + offsets, 0)|^2`` by Newton's method from `start`.

    Each step solves the ridge regression of the active rows, followed by an exact line search
    (Keerthi and DeCoste, 2005).
    """
    solution, residuals = start, matrix @ start + offsets
    for _ in range(MAX_NEWTON_STEPS):
        is_active = residuals > 0
        direction = _solve_ridge(matrix[is_active], -offsets[is_active]) - solution
        slopes = matrix @ direction
        if np.array_equal(residuals + slopes > 0, is_active):
            return solution + direction
        # The derivative along the direction is piecewise linear and increasing.
        lower, upper = 0.0, 1.0
        intercept, curvature = solution @ direction, direction @ direction
        for _ in range(LINE_SEARCH_BISECTIONS):
            step = (lower + upper) / 2
            derivative = intercept + step * curvature
            derivative += np.maximum(residuals + step * slopes, 0) @ slopes
            lower, upper = (lower, step) if derivative > 0 else (step, upper)
        solution, residuals = solution + upper * direction, residuals + upper * slopes
    return solution


def _solve_ridge(matrix: FloatArray, targets: FloatArray) -> FloatArray:
    """Minimize ``|u|^2 + |matrix @ u - targets|^2`` through the smaller of the Gram matrices."""
    is_dual = len(matrix) < matrix.shape[1]
    gram = matrix @ matrix.T if is_dual else matrix.T @ matrix
    gram[np.diag_indices(len(gram))] += 1 + 1e-12 * gram.diagonal()
    solution = cho_solve(
        cho_factor(gram, check_finite=False),
        targets if is_dual else targets @ matrix,
        check_finite=False,
    )
    return np.asarray(solution @ matrix if is_dual else solution)
