"""The data that hints exchange with the audit, the plots and the hard constraints."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hintfast.data.validation import FloatArray, IndexArray
from hintfast.hints.signed_indices import SignedColumns, SignedPermutations
from hintfast.hints.spec import HintSpec


@dataclass(frozen=True, eq=False)
class ExampleBatch:
    """Examples of one hint, with a model's outputs on them.

    Attributes
    ----------
    hint_name : str
    spec : HintSpec
    points : array of shape (points_per_example, examples, inputs)
    outputs : array of shape (points_per_example, examples, outputs)
    row_indices : array of shape (examples,), or None
        Each example's index in `spec.points`, if the hint has explicit rows.
    """

    hint_name: str
    spec: HintSpec
    points: FloatArray
    outputs: FloatArray
    row_indices: IndexArray | None

    def select_rows(self, values: FloatArray | None) -> FloatArray:
        """Index a per-row field of the spec by example. A per-output field is returned as is."""
        assert values is not None
        return values[self.row_indices] if values.ndim == 2 else values


@dataclass(frozen=True, eq=False)
class ResponseCurves:
    """One output of a model as a function of one column, for several rows.

    Attributes
    ----------
    column, output : int
    grid : array of shape (grid_size,)
        The column's values, in increasing order.
    values : array of shape (curves, grid_size)
        NaN outside the hint's domain.
    """

    column: int
    output: int
    grid: FloatArray
    values: FloatArray


@dataclass(frozen=True, eq=False)
class ColumnLabelTest:
    """Test contrasts of the mean labels in the bins of each of the hint's columns.

    Attributes
    ----------
    generate_contrasts : callable
        Maps the bins' centers to weight vectors whose dot product with the bins' means is at
        most 0 if the hint holds on a column of sign +1.
    tests_slope : bool
        Also test the sign of the column's linear regression coefficient.
    descriptions : dict
        By the column's sign: the description of a conflict, with a ``{column}`` placeholder.
    """

    generate_contrasts: Callable[[FloatArray], Iterator[FloatArray]]
    tests_slope: bool
    descriptions: dict[int, str]


@dataclass(frozen=True, eq=False)
class BoundsLabelTest:
    """Test the mean label against bounds of shape (rows, outputs) or (outputs,)."""

    lower_bounds: FloatArray
    upper_bounds: FloatArray


@dataclass(frozen=True, eq=False)
class PairLabelTest:
    """Test ``f(x) - sign * f(x') = offset`` on the hint's pairs, or ``<=`` if `is_inequality`.

    `offset` is a number, or one number for each output. `description` describes a conflict.
    """

    description: str
    sign: int = 1
    offset: FloatArray | float = 0.0
    is_inequality: bool = False


type LabelTest = ColumnLabelTest | BoundsLabelTest | PairLabelTest


@dataclass(frozen=True, eq=False)
class ConstraintTerms:
    """What one hint contributes to a model's hard constraints.

    Attributes
    ----------
    monotonic_columns : SignedColumns or None
    generators : SignedPermutations or None
        Symmetries S with f(Sx) = output_sign * f(x), before the link.
    output_sign : {1, -1}
    bounds : pair of arrays of shape (outputs,), or None
        The lower and the upper bounds.
    """

    monotonic_columns: SignedColumns | None = None
    generators: SignedPermutations | None = None
    output_sign: int = 1
    bounds: tuple[FloatArray, FloatArray] | None = None


class NotSerializableError(TypeError):
    """The hint holds code or rows, which model files do not store."""
