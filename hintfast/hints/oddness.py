"""The oddness hint."""

from typing import Any, Self, Unpack

import numpy as np

from hintfast.data.records import Record
from hintfast.data.validation import FloatArray
from hintfast.hints.base import HintOptions
from hintfast.hints.built_in_hint import BuiltInHint
from hintfast.hints.domains import Points
from hintfast.hints.protocol import ConstraintTerms, ExampleBatch, LabelTest, PairLabelTest
from hintfast.hints.registry import register_hint
from hintfast.hints.schema import Schema
from hintfast.hints.signed_indices import SignedPermutations
from hintfast.hints.spec import HintSpec
from hintfast.hints.transforms import Symmetry, deserialize_transform, serialize_transform


@register_hint
class Oddness(BuiltInHint):
    """f(Sx) = -f(x), with error (g(x) + g(Sx))**2. For probabilities, p(Sx) = 1 - p(x).

    Parameters
    ----------
    symmetry : Symmetry, optional
        S. By default it negates every column.
    points : None, "data", table, Box or callable
        The hint's domain: every input, the training rows, exactly these rows, a box, or the rows
        that ``points(n, rng)`` samples.
    **options
        `name`, `weight`, `exact` and `output`, as for every `Hint`.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.Oddness(hf.Symmetry(negate=["displacement"]))
    Oddness(symmetry=Symmetry(negate=['displacement']))
    """

    _kind = "oddness"
    _has_one_example_per_point = True
    symmetry: Symmetry | None = None

    def __init__(
        self,
        symmetry: Symmetry | None = None,
        points: Points = None,
        **options: Unpack[HintOptions],
    ) -> None:
        if symmetry is not None and not isinstance(symmetry, Symmetry):
            raise TypeError(f"Oddness takes a Symmetry or None as symmetry, got {symmetry!r}.")
        self._set_attributes(symmetry=symmetry)
        self._initialize_hint(points, None, options)

    def _populate_spec(self, schema: Schema, spec: HintSpec) -> None:
        if self.symmetry is not None:
            spec.generators = self.symmetry._create_permutation(schema).codes
        if schema.link.is_identity:
            # f = center + scale * g, so f(x) + f(Sx) = 0 fixes the sum of the two outputs g.
            spec.output_sums = -2 * schema.center / schema.scale

    def _check_class_count(self, name: str, class_count: int) -> None:
        if class_count > 2:
            raise ValueError(
                f"The hint {name!r} means p(Sx) = 1 - p(x), which {class_count} classes cannot "
                "all satisfy. Use it with two classes only."
            )

    def _list_symmetries(self) -> tuple[Symmetry, ...]:
        return () if self.symmetry is None else (self.symmetry,)

    def _list_generators(self, spec: HintSpec, input_count: int) -> SignedPermutations:
        if spec.generators is None:
            return SignedPermutations.create_identity(input_count).negate()
        return SignedPermutations(spec.generators)

    def _supports_hard_constraint(self) -> bool:
        return self._is_global

    def _create_constraint_terms(self, spec: HintSpec, input_count: int) -> ConstraintTerms:
        generators = self._list_generators(spec, input_count)
        return ConstraintTerms(generators=generators, output_sign=-1)

    def _measure_violations(self, batch: ExampleBatch) -> FloatArray:
        return np.abs(batch.outputs.sum(axis=0) - _get_output_sum(batch.spec))

    def _create_label_test(self, spec: HintSpec) -> LabelTest:
        description = "rows x and Sx do not have opposite labels"
        return PairLabelTest(description, sign=-1, offset=_get_output_sum(spec))

    def _serialize_arguments(self) -> Record:
        return {"symmetry": self.symmetry and serialize_transform(self.symmetry)}

    @classmethod
    def _deserialize_hint(cls, record: Record, **options: Any) -> Self:
        return cls(record["symmetry"] and deserialize_transform(record["symmetry"]), **options)


def _get_output_sum(spec: HintSpec) -> FloatArray | float:
    """Return the required value of g(x) + g(Sx), which is 1 for probabilities."""
    return 1.0 if spec.output_sums is None else spec.output_sums
