"""`HintSpec`: a hint resolved against one model's columns, in the form that the kernels read."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hintfast.data.validation import FloatArray
from hintfast.hints.signed_indices import SignedColumns

# A type alias is lazy, whereas a dataclass evaluates its annotations and would import numpy.random.
type RandomFunction[Argument] = Callable[[Argument, np.random.Generator], FloatArray]

# The fields of HintSpec whose last axis is the output.
PER_OUTPUT_FIELDS = "targets", "lower_bounds", "upper_bounds", "output_sums", "outputs"


@dataclass(frozen=True, eq=False)
class TransformSpec:
    """A random transform of an `Invariance`, other than a `Symmetry`.

    Attributes
    ----------
    kind : {"shift", "scale", "user"}
    columns, low, high
        For a shift or a scale: the column indices, and the range of the uniform amount.
    function
        For a user-defined transform: maps raw rows to transformed raw rows.
    """

    kind: str
    columns: NDArray[np.int32] | None = None
    low: float = 0.0
    high: float = 0.0
    function: RandomFunction[FloatArray] | None = None


@dataclass(eq=False)
class HintSpec:
    """Rows are raw rows, and output values are in the network's units.

    Attributes
    ----------
    kind : str
        The name of the error formula in the kernels. The default is a placeholder for a hint that
        cannot be resolved until the learner has examples.
    source : {"around", "data", "rows", "box", "user"}
        Where points are sampled: on and around the training rows, on the training rows, on
        `points`, in the box, or by `draw`.
    weight : float
        The factor on the gradient.
    points, paired_points : array of shape (rows, inputs)
        Explicit rows, and the second row of each explicit pair.
    targets : array of shape (rows, outputs)
        The labels of `Examples`.
    lower_bounds, upper_bounds : array of shape (rows, outputs) or (outputs,)
        The bounds of an `Approximation`.
    output_sums : array of shape (outputs,)
        The value of g(x) + g(Sx) for `Oddness`; None for probabilities, whose sum is 1.
    sample_weights : array of shape (rows,)
    subset : array of int64
        The indices of the rows to sample; None for all.
    mixup_fraction : float
        The fraction of examples that are interpolated with a second example.
    jitter : array of shape (inputs,)
        The scale of the noise that is added to each column of an example.
    huber_delta : float
        The residual beyond which the squared error becomes linear; 0 disables this.
    box_low, box_high : array of shape (inputs,)
        The corners of the box, with NaN where a bound comes from the training rows.
    outputs : array of bool, shape (outputs,)
        The outputs that the hint applies to; None for all.
    columns : array of int32
        The `SignedColumns` codes of a column-wise hint.
    generators : array of int32, shape (generators, inputs)
        The `SignedPermutations` codes of the hint's symmetries.
    transforms : tuple of TransformSpec
    points_per_example : int
        For a custom hint, the number of tables that its `sample` returns.
    draw : callable
        ``draw(example_count, rng)`` returns raw rows; a custom hint's tables are concatenated.
    error : callable
        For a custom hint, maps the outputs at those rows to the error and its gradients.
    """

    kind: str = "undescribed"
    source: str = "around"
    weight: float = 1.0
    points: FloatArray | None = None
    paired_points: FloatArray | None = None
    targets: FloatArray | None = None
    lower_bounds: FloatArray | None = None
    upper_bounds: FloatArray | None = None
    output_sums: FloatArray | None = None
    sample_weights: NDArray[np.float64] | None = None
    subset: NDArray[np.int64] | None = None
    mixup_fraction: float = 0.0
    jitter: FloatArray | None = None
    huber_delta: float = 0.0
    box_low: FloatArray | None = None
    box_high: FloatArray | None = None
    outputs: NDArray[np.bool] | None = None
    columns: NDArray[np.int32] | None = None
    generators: NDArray[np.int32] | None = None
    transforms: tuple[TransformSpec, ...] = ()
    points_per_example: int = 0
    draw: RandomFunction[int] | None = None
    error: Callable[[FloatArray], tuple[float, FloatArray]] | None = None

    @property
    def reference_values(self) -> FloatArray | None:
        """The kernel's one operand for `targets`, `lower_bounds` or `output_sums`."""
        candidates = self.targets, self.lower_bounds, self.output_sums
        return next((values for values in candidates if values is not None), None)

    @property
    def signed_columns(self) -> SignedColumns:
        """The decoded `columns`; empty if the hint is not column-wise."""
        return SignedColumns(() if self.columns is None else self.columns)
