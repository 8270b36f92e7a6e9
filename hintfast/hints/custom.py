"""The adapter between a custom hint's `sample` and `error` methods and the kernels."""

from typing import TYPE_CHECKING

import numpy as np

from hintfast.data.validation import FloatArray, check_float_array
from hintfast.hints.domains import read_sampled_rows
from hintfast.hints.schema import Schema

if TYPE_CHECKING:
    from hintfast.hints.base import Hint


class CustomHintAdapter:
    """Calls a custom hint in the user's units, and validates what it returns."""

    def __init__(self, hint: Hint, schema: Schema) -> None:
        self.hint, self.schema, self.class_name = hint, schema, type(hint).__name__
        self.output_indices = schema.get_output_indices(hint.output, self.class_name)
        self.is_rescaled = bool(schema.center.any() or (schema.scale != 1).any())
        self.points_per_example = len(self.sample_tables(2, np.random.default_rng(0)))

    def sample_tables(self, example_count: int, rng: np.random.Generator) -> list[FloatArray]:
        """Sample examples, as one array of raw rows for each point of an example."""
        tables = self.hint.sample(example_count, rng, self.schema.get_active_data())
        if not isinstance(tables, tuple | list) or not tables:
            raise TypeError(
                f"{self.class_name}.sample must return a tuple of tables, such as (X,)."
            )
        argument_name = f"A table from {self.class_name}.sample"
        return [
            read_sampled_rows(example_count, table, self.schema, argument_name) for table in tables
        ]

    def sample_rows(self, example_count: int, rng: np.random.Generator) -> FloatArray:
        """Sample examples, and concatenate their tables."""
        tables = self.sample_tables(example_count, rng)
        if len(tables) != self.points_per_example:
            raise ValueError(
                f"{self.class_name}.sample must always return the same number of tables, but "
                f"returned {self.points_per_example} and then {len(tables)}."
            )
        return np.concatenate(tables)

    def compute_error(self, outputs: FloatArray) -> tuple[float, FloatArray]:
        """Compute the error and its gradients from the outputs on the rows of `sample_rows`."""
        schema, indices = self.schema, self.output_indices
        if self.is_rescaled:
            outputs = schema.center + schema.scale * outputs
        blocks = outputs.reshape(self.points_per_example, -1, schema.output_count)
        selection = indices[0] if len(indices) == 1 else indices
        arguments = [block[:, selection] for block in blocks]
        result = self.hint.error(*arguments)
        method_name = f"{self.class_name}.error"
        if not isinstance(result, tuple | list) or len(result) != len(blocks) + 1:
            raise ValueError(f"{method_name} must return the error and {len(blocks)} gradient(s).")
        if result[0] is None or np.ndim(result[0]):
            raise ValueError(f"{method_name} must return the mean error first, as a number.")
        gradients = np.zeros_like(blocks)
        for block, gradient in zip(gradients, result[1:], strict=True):
            if np.shape(gradient) != arguments[0].shape:
                raise ValueError(
                    f"{method_name} returned a gradient of shape {np.shape(gradient)} "
                    f"for outputs of shape {arguments[0].shape}."
                )
            block[:, selection] = check_float_array(gradient, f"A gradient from {method_name}")
        if not self.is_rescaled:
            return float(result[0]), gradients
        # Divide by the targets' variance, so that the error is comparable with the other hints'.
        target_variance = float(np.mean(schema.scale[indices] ** 2))
        return float(result[0]) / target_variance, gradients * (schema.scale / target_variance)
