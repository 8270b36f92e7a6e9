"""Cutting planes at the examples where the search of `audit` finds a hint violated."""

import copy
from dataclasses import dataclass
from typing import override

import numpy as np
from numpy.typing import NDArray

from hintfast.data.validation import FloatArray, IndexArray
from hintfast.diagnostics.hint_evaluator import HintEvaluator
from hintfast.diagnostics.model_adapter import ModelAdapter
from hintfast.diagnostics.violation_search import search_violations
from hintfast.estimators.members.hint_points import BoundaryDomain
from hintfast.hints.base import Hint
from hintfast.hints.table_schema import TableSchema
from hintfast.models.predictor import Predictor

MAX_NEW_CUTS = 120  # per hint and search
MIN_CUT_VIOLATION = 0.5  # as a fraction of the tolerance
HILL_CLIMBING_STEPS = 8
RANDOM_START_STEPS, MIN_RANDOM_START_COLUMNS = 30, 4
DIFFERENCE_STEP = 1e-3  # as a fraction of the tolerance


@dataclass(frozen=True, eq=False)
class Cuts:
    """Linearized violations, ``offsets + sum(gradients * outputs(points))``, one per example.

    Violations are fractions of the hint's tolerance, and outputs are in the user's units.

    Attributes
    ----------
    points : array of shape (examples, points per example, columns)
    gradients : array of shape (examples, points per example, outputs)
    offsets : array of shape (examples,)
    max_violation : float
        The largest violation when the cuts were created.
    """

    points: FloatArray
    gradients: FloatArray
    offsets: FloatArray
    max_violation: float

    def select_examples(self, mask: NDArray[np.bool]) -> Cuts:
        return Cuts(self.points[mask], self.gradients[mask], self.offsets[mask], self.max_violation)


def create_adapter(predictor: Predictor, schema: TableSchema, rows: FloatArray) -> ModelAdapter:
    """Present `predictor` to the search as a function from raw rows to the user's units."""
    adapter = ModelAdapter(predictor.compute_outputs, rows)
    adapter.schema = copy.copy(schema)  # type: ignore[assignment]
    adapter.schema.center = np.zeros(schema.output_count)
    adapter.schema.scale = np.ones(schema.output_count)
    return adapter


class CutGenerator(HintEvaluator):
    """Keeps the violating examples of every batch that the search scores.

    The tolerance is that of `audit`, divided by the squared weight if the weight is below 1.
    """

    def __init__(
        self, adapter: ModelAdapter, name: str, hint: Hint, rng: np.random.Generator
    ) -> None:
        super().__init__(adapter, name, hint, None, rng)
        if self.spec.error is None:
            self.domain = BoundaryDomain(self.spec, adapter, rng)
        self._tolerances = self.tolerance / min(hint.weight, 1) ** 2
        self._batches: list[tuple[FloatArray, FloatArray, IndexArray, FloatArray]] = []

    @override
    def record_examples(
        self, points: FloatArray, outputs: FloatArray, row_indices: IndexArray | None = None
    ) -> FloatArray:
        scores = super().record_examples(points, outputs, row_indices)
        violations = (scores + 1) * min(self.hint.weight, 1) ** 2
        indices = np.flatnonzero(violations > MIN_CUT_VIOLATION)
        indices = indices[np.argsort(-violations[indices], kind="stable")[:MAX_NEW_CUTS]]
        if len(indices):
            rows = indices if row_indices is None else row_indices[indices]
            self._batches.append(
                (points[:, indices], outputs[:, indices], rows, violations[indices])
            )
        return scores

    def search_domain(self, sample_count: int) -> Cuts | None:
        """Run the search of `audit`, and return cuts at the violating examples."""
        self._batches = []
        search_violations(self, sample_count)
        return self._select_cuts()

    def search_neighborhoods(self, examples: FloatArray) -> Cuts | None:
        """Hill-climb from each of `examples`, which is shaped like `Cuts.points`.

        A cut tends to move its violation to a nearby example. Unlike the search of `audit`, which
        converges on the worst example, this finds many local maxima at once.
        """
        if self.spec.error is not None or not self.domain.is_free.any():
            return None
        base_points = examples[:, (examples.shape[1] - 1) // 2]
        choices, amounts = self._infer_parameters(examples)
        return self._run_hill_climbing(base_points, choices, amounts, HILL_CLIMBING_STEPS)

    def search_random_starts(self, start_count: int) -> Cuts | None:
        """Hill-climb from random examples with long steps.

        With many columns, violations occupy small regions near the corners of the domain, which
        sampling rarely reaches.
        """
        if self.spec.error is not None or self.domain.is_free.sum() < MIN_RANDOM_START_COLUMNS:
            return None
        base_points = self.domain.sample_uniform(start_count, wide=True)
        choices = self.rng.integers(max(self.choice_count, 1), size=start_count)
        amounts = self.rng.random(start_count)
        return self._run_hill_climbing(base_points, choices, amounts, RANDOM_START_STEPS)

    def _run_hill_climbing(
        self, base_points: FloatArray, choices: IndexArray, amounts: FloatArray, step_count: int
    ) -> Cuts | None:
        """Improve each example independently, and return cuts at the results."""
        domain, rng = self.domain, self.rng
        points = self.create_examples(base_points, choices, amounts)
        scores = self._compute_objectives(points)
        mutation_rate = min(1, 3 / domain.is_free.sum())
        for step in range(step_count):
            new_base_points = domain.mutate_points(base_points, mutation_rate)
            half = slice(step % 2, None, 2)
            new_base_points[half] = domain.resample_cells(base_points[half], mutation_rate / 2)
            new_amounts = np.clip(amounts + rng.uniform(-1, 1, len(amounts)) ** 5, 0, 1)
            new_points = self.create_examples(new_base_points, choices, new_amounts)
            new_scores = self._compute_objectives(new_points)
            is_better = new_scores > scores
            base_points = np.where(is_better[:, np.newaxis], new_base_points, base_points)
            amounts = np.where(is_better, new_amounts, amounts)
            points[:, is_better], scores[is_better] = (
                new_points[:, is_better],
                new_scores[is_better],
            )
        self._batches = []
        self.score_examples(points)
        return self._select_cuts()

    def _compute_objectives(self, points: FloatArray) -> FloatArray:
        """Return the excess over `MIN_CUT_VIOLATION`; a negative one is relative to the step.

        Where a hint holds strictly, the violation itself is maximal at a step of length 0.
        """
        excesses = self.score_examples(points) + 1 - MIN_CUT_VIOLATION
        if not self.signed_columns:
            return excesses
        steps = self._measure_steps(points.swapaxes(0, 1)).max(axis=1).clip(1e-6)
        return np.where(excesses > 0, excesses, excesses / steps**self.difference_order)

    def _measure_steps(self, examples: FloatArray) -> FloatArray:
        """Return each example's step along each of the hint's columns, relative to its range."""
        columns = [column for column, _ in self.signed_columns]
        ranges = np.array([self.domain.get_range(column) or 1 for column in columns])
        return np.nan_to_num(np.abs(examples[:, -1, columns] - examples[:, 0, columns]) / ranges)

    def _infer_parameters(self, examples: FloatArray) -> tuple[IndexArray, FloatArray]:
        """Return the choices and amounts of steps along columns; draw those of other examples."""
        count = len(examples)
        if not self.signed_columns:
            return self.rng.integers(max(self.choice_count, 1), size=count), self.rng.random(count)
        steps = self._measure_steps(examples)
        return steps.argmax(axis=1), np.cbrt(steps.max(axis=1))

    def _select_cuts(self) -> Cuts | None:
        if not self._batches:
            return None
        points, outputs, row_indices, violations = zip(*self._batches, strict=True)
        # The examples within a batch of the search are similar, so take the worst of every batch.
        ranks = np.concatenate([np.arange(len(batch)) for batch in violations])
        selection = np.lexsort([-np.concatenate(violations), ranks])[:MAX_NEW_CUTS]
        return self._linearize_violations(
            np.concatenate(points, axis=1)[:, selection],
            np.concatenate(outputs, axis=1)[:, selection],
            np.concatenate(row_indices)[selection],
        )

    def _linearize_violations(
        self, points: FloatArray, outputs: FloatArray, row_indices: IndexArray
    ) -> Cuts:
        """Differentiate the violations with respect to the outputs by forward differences."""

        def compute_violations(values: FloatArray) -> FloatArray:
            violations = self.measure_violations(points, values, row_indices)
            return np.asarray(np.max(violations / self._tolerances, axis=1))

        violations, gradients = compute_violations(outputs), np.zeros_like(outputs)
        for point in range(len(points)):
            for output, tolerance in zip(self.output_indices, self.tolerance, strict=True):
                step, shifted = DIFFERENCE_STEP * tolerance, outputs.copy()
                shifted[point, :, output] += step
                gradients[point, :, output] = (compute_violations(shifted) - violations) / step
        offsets = violations - np.sum(gradients * outputs, axis=(0, 2))
        return Cuts(
            points.swapaxes(0, 1), gradients.swapaxes(0, 1), offsets, float(violations.max())
        )
