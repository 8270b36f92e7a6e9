"""Transforms of the inputs, for invariance and oddness."""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hintfast.data.records import Record, get_list
from hintfast.data.validation import FloatArray, check_real
from hintfast.hints.domains import read_sampled_rows
from hintfast.hints.keys import deserialize_key, deserialize_keys, serialize_keys
from hintfast.hints.protocol import NotSerializableError
from hintfast.hints.schema import Schema
from hintfast.hints.signed_indices import SignedPermutations
from hintfast.hints.spec import TransformSpec
from hintfast.hints.value_objects import ColumnKey, ColumnKeys, Immutable, check_column_keys

type Transform = Symmetry | Shift | Scale | Callable[[Any, np.random.Generator], ArrayLike]


class Symmetry(Immutable):
    """A signed permutation of the columns. A hint's symmetries imply the group that they generate.

    Parameters
    ----------
    move : mapping
        From each source column to its destination. The other columns are fixed.
    negate : columns
        The columns that are negated after the permutation.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.Symmetry(move={"home": "away", "away": "home"}, negate=["lead"])
    Symmetry(move={'home': 'away', 'away': 'home'}, negate=['lead'])
    """

    _kind: ClassVar[str] = "symmetry"
    move: Mapping[ColumnKey, ColumnKey] = frozendict()
    negate: tuple[ColumnKey, ...] = ()

    def __init__(self, move: Mapping[Any, Any] | None = None, negate: ColumnKeys = ()) -> None:
        if move is not None and not isinstance(move, Mapping):
            raise TypeError(f"move must map source columns to destinations, got {move!r}.")
        move = move or {}
        sources = check_column_keys(move, "move")
        destinations = check_column_keys(move.values(), "move")
        # A mixture of names and indices can be compared only against a schema.
        has_one_key_type = len(set(map(type, sources + destinations))) < 2
        if len(destinations) < len(sources) or (
            has_one_key_type and set(sources) != set(destinations)
        ):
            raise _create_permutation_error(move)
        self._set_attributes(
            move=frozendict(zip(sources, destinations, strict=True)),
            negate=check_column_keys(negate, "negate"),
        )
        if not self.move and not self.negate:
            raise ValueError("Symmetry needs columns to move or to negate.")

    def _create_permutation(self, schema: Schema) -> SignedPermutations:
        """Resolve the columns, and return the single signed permutation."""
        sources = schema.get_column_indices(self.move, "Symmetry")
        destinations = schema.get_column_indices(self.move.values(), "Symmetry")
        if len(sources) != len(self.move) or sorted(sources) != sorted(destinations):
            raise _create_permutation_error(self.move)
        indices = np.arange(schema.input_count)
        is_negated = np.isin(indices, schema.get_column_indices(self.negate, "Symmetry"))
        indices[destinations] = sources
        return SignedPermutations.encode([indices], is_negated)

    def _serialize_arguments(self) -> Record:
        return {
            "move": list(map(serialize_keys, self.move.items())),
            "negate": serialize_keys(self.negate),
        }

    @classmethod
    def _deserialize_transform(cls, record: Record) -> Self:
        move = {
            deserialize_key(source): deserialize_key(destination)
            for source, destination in record["move"]
        }
        return cls(move, deserialize_keys(record, "negate"))


def _create_permutation_error(move: Mapping[Any, Any]) -> ValueError:
    return ValueError(
        f"Symmetry's move={dict(move)} is not a permutation: each source column must be the "
        "destination of exactly one column. A swap is {a: b, b: a}."
    )


class RandomTransform(Immutable):
    """A transform that applies one amount, uniform in the range `by`, to all its columns."""

    _kind: ClassVar[str]
    columns: tuple[ColumnKey, ...]
    by: tuple[float, float]

    def __init__(self, columns: ColumnKeys, by: tuple[float, float]) -> None:
        class_name = type(self).__name__
        if np.shape(by) != (2,):
            raise TypeError(f"{class_name}'s by must be a pair (low, high), got {by!r}.")
        low, high = (check_real(bound, f"{class_name}'s by") for bound in by)
        if not (low <= high and math.isfinite(high - low)):
            raise ValueError(
                f"{class_name}'s by must be finite, with low at most high, got {by!r}."
            )
        self._set_attributes(columns=check_column_keys(columns, class_name), by=(low, high))
        if not self.columns:
            raise ValueError(f"{class_name} needs at least one column, got columns={columns!r}.")

    def _serialize_arguments(self) -> Record:
        return {"columns": serialize_keys(self.columns), "by": list(self.by)}

    @classmethod
    def _deserialize_transform(cls, record: Record) -> Self:
        return cls(deserialize_keys(record, "columns"), get_list(record, "by", float))


class Shift(RandomTransform):
    """Add one random amount, uniform in ``by=(low, high)``, to all the `columns`.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.Shift(["start", "end"], by=(-1, 1))
    Shift(columns=['start', 'end'], by=[-1.0, 1.0])
    """

    _kind = "shift"


class Scale(RandomTransform):
    """Multiply all the `columns` by one random amount, uniform in ``by=(low, high)``.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.Scale(["debt", "income"], by=(0.5, 2))
    Scale(columns=['debt', 'income'], by=[0.5, 2.0])
    """

    _kind = "scale"


TRANSFORM_TYPES: dict[str, type[Symmetry | RandomTransform]] = {
    transform_type._kind: transform_type for transform_type in (Symmetry, Shift, Scale)
}
# The operation of each RandomTransform, as a function of the values and the amount.
TRANSFORM_OPERATIONS = {Shift._kind: np.add, Scale._kind: np.multiply}


def create_transform_spec(transform: Any, schema: Schema) -> TransformSpec:
    """Resolve a `Shift`, a `Scale` or a function against a model's columns."""
    if isinstance(transform, RandomTransform):
        columns = schema.get_column_indices(transform.columns, type(transform).__name__)
        return TransformSpec(transform._kind, np.array(columns, np.int32), *transform.by)

    def transform_rows(rows: FloatArray, rng: np.random.Generator) -> FloatArray:
        table = transform(schema.decode_rows(rows), rng)
        return read_sampled_rows(len(rows), table, schema, "The result of a transform")

    return TransformSpec("user", function=transform_rows)


def serialize_transform(transform: Any) -> Record:
    """Convert a transform to JSON data. Raise `NotSerializableError` for user-defined code."""
    if type(transform) not in TRANSFORM_TYPES.values():
        raise NotSerializableError
    return {"kind": transform._kind, **transform._serialize_arguments()}


def deserialize_transform(record: Record) -> Any:
    """Invert `serialize_transform`."""
    if record["kind"] not in TRANSFORM_TYPES:
        raise ValueError(f"a transform is of the unknown kind {record['kind']!r}")
    return TRANSFORM_TYPES[record["kind"]]._deserialize_transform(record)
