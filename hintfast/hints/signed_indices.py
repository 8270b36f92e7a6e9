"""Column indices with a sign. Column c is encoded as c if positive, and as ~c = -c - 1 if negative.

The kernels, the model files and the exported C code all read this encoding as int32 arrays.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hintfast._kernels.extension import generate_group
from hintfast.data.validation import FloatArray


class SignedIndices:
    """An array of signed column indices.

    Attributes
    ----------
    codes : array of int32
        The encoded values.
    """

    def __init__(self, codes: ArrayLike) -> None:
        self.codes: NDArray[np.int32] = np.ascontiguousarray(codes, np.int32)

    @classmethod
    def encode(cls, indices: ArrayLike, is_negated: ArrayLike) -> Self:
        """Combine column indices with their sign flags, which are broadcast."""
        indices = np.asarray(indices, np.int32)
        return cls(np.where(is_negated, ~indices, indices))

    @property
    def indices(self) -> NDArray[np.int32]:
        """The column indices, without their signs."""
        return np.maximum(self.codes, ~self.codes)

    @property
    def is_negated(self) -> NDArray[np.bool]:
        """True where the sign is negative."""
        return self.codes < 0

    @property
    def signs(self) -> NDArray[np.int64]:
        """+1 or -1 for each entry."""
        return np.where(self.is_negated, -1, 1)

    def negate(self) -> Self:
        """Flip every sign."""
        return type(self)(~self.codes)

    def __len__(self) -> int:
        return len(self.codes)


class SignedColumns(SignedIndices):
    """A list of signed columns, such as the increasing (+1) and decreasing (-1) columns of a hint.

    Examples
    --------
    >>> list(SignedColumns.encode([2, 0], [False, True]))
    [(2, 1), (0, -1)]
    """

    def __iter__(self) -> Iterator[tuple[int, int]]:
        """Yield (column index, sign) pairs."""
        return zip(self.indices.tolist(), self.signs.tolist(), strict=True)

    def get_sign(self, column: int) -> int:
        """Return the sign of `column`, or 0 if it is not listed."""
        return dict(self).get(column, 0)

    def select_values(self, rows: FloatArray) -> FloatArray:
        """Return these columns of `rows` times their signs, as float64."""
        return rows[:, self.indices] * self.signs.astype(np.float64)


class SignedPermutations(SignedIndices):
    """Signed permutations of the columns, of shape (permutation_count, column_count).

    Permutation p maps a row x to x', where ``x'[j] = signs[p, j] * x[indices[p, j]]``.

    Examples
    --------
    >>> rotation = SignedPermutations.encode([[1, 0]], [[True, False]])
    >>> rotation.transform_rows(np.array([[1.0, 2.0]]))
    array([[-2.,  1.]])
    >>> len(rotation.generate_group())
    4
    """

    @classmethod
    def create_identity(cls, column_count: int) -> Self:
        """Create the single permutation that changes nothing."""
        return cls([np.arange(column_count)])

    @classmethod
    def concatenate(cls, parts: Iterable[SignedPermutations], column_count: int) -> Self:
        """Join the permutations of `parts`, which may be empty, in order."""
        empty = np.empty((0, column_count), np.int32)
        return cls(np.concatenate([empty, *(part.codes for part in parts)]))

    def __getitem__(self, selection: slice | NDArray[Any]) -> Self:
        return type(self)(self.codes[selection])

    def transform_rows(self, rows: FloatArray) -> FloatArray:
        """Apply permutation i to row i, or a single permutation to every row."""
        values = np.take_along_axis(rows, self.indices, axis=1)
        return np.where(self.is_negated, 0.0 - values, values)  # -values would turn 0.0 into -0.0

    def compose(self, second: SignedPermutations) -> Self:
        """Return, for each i, permutation i followed by permutation i of `second`."""
        codes = np.take_along_axis(self.codes, second.indices, axis=1)
        return type(self)(np.where(second.is_negated, ~codes, codes))

    def generate_group(self) -> Self | None:
        """List the generated group, identity first. Return None above `MAX_GROUP_SIZE` elements."""
        elements = generate_group(self.codes)
        return None if elements is None else type(self)(elements)

    def get_orbit(self, column: int) -> SignedColumns:
        """Return the distinct signed columns that the permutations map to `column`."""
        return SignedColumns(np.unique(self.codes[:, column]))

    def append_output_sign(self, sign: int) -> Self:
        """Append a fixed column with this sign, so that composition tracks the output's sign."""
        extra_column = SignedIndices.encode(np.full(len(self), self.codes.shape[1]), sign < 0)
        return type(self)(np.column_stack([self.codes, extra_column.codes]))

    def split_output_signs(self) -> tuple[Self, FloatArray]:
        """Invert `append_output_sign`: return the permutations and their output signs."""
        return type(self)(self.codes[:, :-1]), self.signs[:, -1].astype(np.float64)
