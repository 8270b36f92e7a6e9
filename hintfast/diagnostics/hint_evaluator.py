"""Construction and scoring of one hint's examples on a model."""

from dataclasses import dataclass, replace

import numpy as np

from hintfast.data.validation import FloatArray, IndexArray
from hintfast.diagnostics.model_adapter import ModelAdapter
from hintfast.diagnostics.probe_domain import ProbeDomain
from hintfast.diagnostics.transformed_points import count_transforms, transform_points
from hintfast.hints.base import Hint
from hintfast.hints.column_wise import ColumnWiseHint
from hintfast.hints.protocol import ExampleBatch

# The default tolerances, as fractions of the targets' and of the predictions' standard deviation.
HARD_CONSTRAINT_TOLERANCE = 1e-5
SOFT_CONSTRAINT_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class ScoredExample:
    """A batch of one example, with its index in the hint's explicit rows if there are any."""

    points: FloatArray
    row_indices: IndexArray | None
    score: float


class HintEvaluator:
    """Creates and scores examples, and keeps the worst ones.

    An example is determined by a base point, a choice (the index of a column or a transform), and
    an amount in [0, 1]. A batch of examples has shape (points_per_example, examples, inputs). An
    example's score is the largest normalized excess of its violations over the tolerance.

    Attributes
    ----------
    output_indices : array
        The outputs that the hint applies to.
    tolerance : array
        For each of those outputs, the largest violation that is accepted.
    signed_columns : list of (column, sign)
        Empty unless the examples are steps along columns.
    difference_order : int
        The number of steps in such an example; else 0.
    choice_count : int
        The number of columns or transforms; 0 if the base point is the whole example.
    probe_count : int
        The number of examples scored so far.
    worst_example : ScoredExample or None
    """

    def __init__(
        self,
        adapter: ModelAdapter,
        name: str,
        hint: Hint,
        tolerance: float | None,
        rng: np.random.Generator,
    ) -> None:
        self.adapter, self.name, self.hint, self.rng = adapter, name, hint, rng
        schema = adapter.schema
        self.spec = spec = schema.create_spec(name, hint)
        # The spec of a hint on the first of two classes is for the second, with reversed pairs.
        self.is_reversed = hint._has_ordered_pairs and schema.is_about_first_class(name, hint)
        if schema.link.couples_outputs:
            hint._check_class_count(name, schema.output_count)
        self.output_indices = np.array(schema.get_output_indices(hint.output, type(hint).__name__))
        self.domain = ProbeDomain(replace(spec, draw=None) if spec.error else spec, adapter, rng)
        self._permutations = hint._list_permutations(spec, schema.input_count)
        adapter.check_exchanges(name, self._permutations)
        self.signed_columns = list(spec.signed_columns)
        self.difference_order = 0
        self.choice_count = count_transforms(spec.transforms, self._permutations)
        if isinstance(hint, ColumnWiseHint) and self.signed_columns:
            self.difference_order = hint._difference_order
            self.choice_count = len(self.signed_columns)
        self.is_guaranteed = adapter.is_guaranteed(hint)
        self.tolerance = self._resolve_tolerance(tolerance)[self.output_indices]
        # An explicit tolerance is the same for all outputs, so they are compared unscaled.
        self._score_unit = self.tolerance if tolerance is None else 1.0
        self.probe_count = 0
        self.worst_example: ScoredExample | None = None
        self._worst_by_column: dict[int, ScoredExample] = {}

    def _resolve_tolerance(self, tolerance: float | None) -> FloatArray:
        """Return the tolerance for each of the model's outputs."""
        adapter = self.adapter
        output_std = adapter.output_std
        if len(adapter.rows) < 2:
            points = self.domain.sample_uniform(100, wide=True)
            output_std = adapter.predict_outputs(points).std(axis=0)
        if tolerance is not None:
            return np.full_like(output_std, tolerance)
        default = SOFT_CONSTRAINT_TOLERANCE * output_std
        if self.is_guaranteed and adapter.predictor:
            default = HARD_CONSTRAINT_TOLERANCE * adapter.predictor.scale
        rounding_error = np.maximum(adapter.output_precision, 1e-15 * (output_std == 0))
        return np.asarray(np.maximum(default, rounding_error))

    def create_examples(
        self, base_points: FloatArray, choices: IndexArray, amounts: FloatArray
    ) -> FloatArray:
        """Create a batch with one example for each base point, choice and amount."""
        if not self.choice_count:
            return base_points[np.newaxis]
        if not self.signed_columns:
            fractions = (choices + 0.5) / self.choice_count
            transformed = transform_points(
                base_points, self.spec.transforms, self._permutations, fractions, amounts, self.rng
            )
            return np.stack([base_points, transformed])
        points = np.stack([base_points] * (self.difference_order + 1))
        for choice in np.unique(choices).tolist():
            selection = np.flatnonzero(choices == choice)
            column, sign = self.signed_columns[choice]
            values = base_points[selection, column]
            # The cube favors short steps, which find local violations; long ones find slow drifts.
            steps = self.domain.get_range(column) * (1e-6 + amounts[selection] ** 3)
            if self.difference_order == 1:
                points[:, selection, column] = self._create_pairs(values, column, sign * steps)
            else:
                points[:, selection, column] = self._create_triples(values, column, steps / 2)
        return points

    def _create_pairs(
        self, values: FloatArray, column: int, steps: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Step forward from `values`, or backward where they are at the end of the range."""
        starts = self.domain.step_values(values, column, -steps)
        if self.is_reversed:
            return starts, values
        ends = self.domain.step_values(values, column, steps)
        return np.where((ends == values) & self.domain.is_free[column], starts, values), ends

    def _create_triples(
        self, values: FloatArray, column: int, steps: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Step equally far to both sides of `values`, or not at all if an end would be invalid."""
        domain = self.domain
        radii = np.minimum(
            values - domain.step_values(values, column, -steps),
            domain.step_values(values, column, steps) - values,
        )
        ends = values + np.outer([-1, 1], radii)
        if domain.is_float32[column]:
            ends = ends.astype(np.float32).astype(np.float64)
        if column in domain.levels:
            ends = np.where(np.isin(ends, domain.levels[column]).all(axis=0), ends, values)
        return ends[0], values, ends[1]

    def score_examples(
        self, points: FloatArray, row_indices: IndexArray | None = None
    ) -> FloatArray:
        """Predict and record a batch. A positive score is a violation; -inf is a step of length 0.

        `row_indices` are the examples' indices in the hint's explicit rows, if it has any.
        """
        if not self.signed_columns:
            return self.record_examples(points, self.predict_outputs(points), row_indices)
        scores = np.full(points.shape[1], -np.inf)
        is_valid = (np.abs(np.diff(points, axis=0)) > 0).any(axis=2).all(axis=0)
        points = points[:, is_valid]
        scores[is_valid] = self.record_examples(points, self.predict_outputs(points))
        return scores

    def predict_outputs(self, points: FloatArray) -> FloatArray:
        """Predict a batch. The result has shape (points_per_example, examples, outputs)."""
        outputs = self.adapter.predict_outputs(points.reshape(-1, points.shape[2]))
        return outputs.reshape(*points.shape[:2], outputs.shape[1])

    def measure_violations(
        self, points: FloatArray, outputs: FloatArray, row_indices: IndexArray | None
    ) -> FloatArray:
        """Return the violations in the outputs' units, of shape (examples, output_indices)."""
        batch = ExampleBatch(self.name, self.spec, points, outputs, row_indices)
        return self.hint._measure_violations(batch)[:, self.output_indices]

    def record_examples(
        self, points: FloatArray, outputs: FloatArray, row_indices: IndexArray | None = None
    ) -> FloatArray:
        """Score a batch whose outputs are known, and update the worst examples."""
        if not points.shape[1]:
            return np.empty(0)
        violations = self.measure_violations(points, outputs, row_indices)
        scores: FloatArray = self._score_violations(violations).max(axis=1)
        self.probe_count += len(scores)

        def select_worse(previous: ScoredExample | None, index: int) -> ScoredExample:
            if previous is not None and scores[index] <= previous.score:
                return previous
            indices = None if row_indices is None else row_indices[[index]]
            return ScoredExample(points[:, [index]], indices, scores[index])

        self.worst_example = select_worse(self.worst_example, int(scores.argmax()))
        if self.signed_columns:
            violating = np.flatnonzero(scores > 0)
            columns = (np.abs(points[-1, violating] - points[0, violating]) > 0).argmax(axis=1)
            for column in np.unique(columns).tolist():
                indices = violating[columns == column]
                self._worst_by_column[column] = select_worse(
                    self._worst_by_column.get(column), indices[scores[indices].argmax()]
                )
        return scores

    def _score_violations(self, violations: FloatArray) -> FloatArray:
        return np.asarray((violations - self.tolerance) / self._score_unit)

    def confirm_worst_violation(self) -> tuple[float, float]:
        """Predict the worst example again, and return its violation and the tolerance."""
        if self.worst_example is None:
            raise ValueError(
                f"The hint {self.name!r} has no example to check: at all its points, its columns "
                "are missing or cannot change. Pass other points, such as a Box."
            )
        return self._confirm_violation(self.worst_example)

    def confirm_violated_columns(self) -> list[int]:
        """List the columns whose worst example is a violation when it is predicted again."""
        results = {
            column: self._confirm_violation(self._worst_by_column[column])
            for column in sorted(self._worst_by_column)
        }
        return [
            column for column, (violation, tolerance) in results.items() if violation > tolerance
        ]

    def _confirm_violation(self, example: ScoredExample) -> tuple[float, float]:
        """Return the violation and the tolerance of the example's worst output."""
        outputs = self.predict_outputs(example.points)
        (violations,) = self.measure_violations(example.points, outputs, example.row_indices)
        index = self._score_violations(violations).argmax()
        return max(0.0, float(violations[index])), float(self.tolerance[index])
